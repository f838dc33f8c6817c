"""Going back through the history."""

from collections.abc import Iterable
from dataclasses import replace

from reconciler.documents.values import Json
from reconciler.engine.apply.execute import execute
from reconciler.engine.apply.transaction import UNDONE, Run
from reconciler.engine.machine.live import Live
from reconciler.engine.machine.sources import Sources
from reconciler.engine.model.changes import Effects
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Location, Target
from reconciler.engine.plan.phases import phases_of
from reconciler.engine.stage.rollback import plan_rollback
from reconciler.engine.stage.schedule import make_schedule
from reconciler.engine.store import unchecked
from reconciler.engine.store.history import History, Record, runs_in_force
from reconciler.engine.store.saved import SavedFolders
from reconciler.engine.store.state import State
from reconciler.pi import files, locate
from reconciler.planning.plan import sources_as_applied
from reconciler.planning.planned import Rehearsal
from reconciler.report.view import PlanView, view_of
from reconciler.sections.registry import stands_alone
from reconciler.system.errors import Notice, ReconcileError, failure
from reconciler.system.progress import Progress
from reconciler.system.wording import counted
from reconciler.workflows.run import Planner, Work, recover_only


def undo_interrupted(targets: Iterable[Target], progress: Progress, *, dry_run: bool) -> PlanView:
    """A run that was cut short is the newest, so a plain rollback undoes that one and no other.

    The view is in sync where there is no such run.
    """
    if dry_run:
        return PlanView("pending" if any(map(_was_cut_short, targets)) else "in-sync")
    recovered = [notice for target in targets for notice in recover_only(target, progress)]
    return PlanView("rolled-back" if UNDONE in recovered else "in-sync", warnings=recovered)


def _was_cut_short(target: Target) -> bool:
    """Whether no part of a killed run was committed."""
    history = History(State(target.root))
    killed = history.journal()
    if killed is None or killed.id in history.paths():
        return False
    return killed.transaction != history.state.own_ledger().transaction


def rolling_back(
    number: int | None,
    effects: Effects,
    *,
    force: bool = False,
    after: Run | None = None,
    began: int = 0,
    rehearsal: Rehearsal | None = None,
) -> Planner:
    """Go back to before run `number`, by default the newest apply in force.

    `after` is a run that undoes itself. That pauses no healing, and no link can have made its files sources since.
    """

    def planner(ledger: Ledger, live: Live, warnings: list[Notice]) -> Work:
        undone = _runs_to_undo(History(State(live.root)), number, warnings)
        sources = Sources(live) if after else sources_as_applied(live, ledger)[0]
        plan, staged = plan_rollback(undone, ledger, live, _is_usable, sources, force=force)
        undoes = tuple(each.id for each in undone)
        if rehearsal:
            rehearsal.sources = staged.disk
            # The run itself names those that are left at its end.
            hint = "the rollback puts it back if it is an edit of an npm package that returns to that version"
            warnings = [*warnings, *SavedFolders(live.state_dir).notices(undoes, hint)]
        view = view_of(plan.with_notices(warnings=warnings), staged.drafts, live, ledger)
        view.has_pi = locate.find_pi(live.target.agent_dir) is not None
        view.status = "failed" if view.errors else view.status

        def carry_out(run: Run) -> None:
            ledger_after = replace(staged.ledger, paused=after.first_ledger.paused if after else "a rollback")
            phases = phases_of(plan, undoes_an_apply=undone[0].returns_to_before is None)
            schedule = make_schedule(plan, phases, staged.steps, ledger_after, live.documents, sources)
            outcome = execute(run, schedule, live, effects._replace(undoes=undoes))
            unchecked.clear_if_void(run.state)
            view.conclude(plan, run.record, *outcome)
            view.status = "partial" if view.errors else "rolled-back"

        return Work(view, carry_out, undone[0].profile, undoes=undone[0].id, began=began)

    return planner


def _is_usable(location: Location, remainder: Json) -> bool:
    """Whether pi can use what is left of a unit. We can judge only providers and servers, so all else passes."""
    return location.file not in (files.MODELS, files.MCP) or stands_alone(location, remainder)


def _no_history(warnings: list[Notice], number: int | None) -> ReconcileError:
    message = "there is no apply to roll back" if number is None else f"there is no run {number}"
    if moved := next((each for each in warnings if each.code == "state-elsewhere"), None):
        return failure("no-history", f"{message}; {moved.message}", hint=moved.hint)
    return failure("no-history", message, hint="" if number is None else "`reconcile history` lists them")


def _runs_to_undo(history: History, number: int | None, warnings: list[Notice]) -> list[Record]:
    """Oldest first. What the history lacks is added to `warnings`."""
    by_id = {record.id: record for record in history.each(warnings)}
    if (killed := history.journal()) and killed.transaction == history.state.own_ledger().transaction:
        by_id[killed.id] = killed  # The run itself would file it first.
    records = list(by_id.values())
    in_force = runs_in_force((record.id, record.returns_to_before) for record in records)
    if number is None and not in_force:
        raise _no_history(warnings, number)
    target = by_id.get(number or in_force[-1])
    if target is None:
        raise _no_history(warnings, number)
    if target.returns_to_before is None and target.id not in in_force:
        hint = "to have it back, roll back the rollback that undid it; `reconcile history` lists the runs"
        raise failure("no-history", f"run {number} is already undone", hint=hint)
    if gone := sorted(set(range(target.id, records[-1].id)) - by_id.keys()):
        message = f"the history no longer holds {counted(len(gone), 'later run')}, whose changes stay"
        warnings.append(Notice("expired", message))
    undoable = by_id.keys() if target.returns_to_before else set(in_force)
    return [each for each in records if each.id >= target.id and each.id in undoable]
