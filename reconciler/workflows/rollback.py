"""The history as users see it, and going back through it."""

from dataclasses import replace
from typing import NamedTuple

from reconciler.documents.values import Json
from reconciler.engine.apply.execute import execute, recover_installs
from reconciler.engine.apply.transaction import Run, recover
from reconciler.engine.installers.base import Effects
from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Plan
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Location, Target
from reconciler.engine.model.step import MovedError
from reconciler.engine.plan.phases import phases_of
from reconciler.engine.stage.rollback import plan_rollback
from reconciler.engine.stage.schedule import make_schedule
from reconciler.engine.stage.staging import Staged
from reconciler.engine.store import unchecked
from reconciler.engine.store.history import History, Record, runs_in_force
from reconciler.engine.store.project_state import state_of
from reconciler.engine.store.state import State, unfinished_run
from reconciler.pi import files, locate
from reconciler.planning.plan import sources_as_applied
from reconciler.planning.planned import PROFILE
from reconciler.report.view import PlanView, Show, view_of
from reconciler.sections.registry import stands_alone
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, ReconcileError, failure
from reconciler.system.wording import counted


class _WayBack(NamedTuple):
    first_undone: Record
    ledger: Ledger
    plan: Plan
    staged: Staged
    view: PlanView


def preview_rollback(target: Target, number: int | None, *, force: bool) -> PlanView:
    state = state_of(target)
    view = _way_back(state, Live(target), number, force, spares_sources=True).view
    view.warnings += unfinished_run(state)
    return view


def roll_back(target: Target, number: int | None, effects: Effects, *, force: bool, show: Show) -> PlanView:
    state = state_of(target)
    with state.locked(effects.progress):
        recover(state, Live(target))
        recover_installs(Live(target), state.own_ledger())
        return roll_back_locked(state, target, number, effects, force=force, show=show, spares_sources=True)


def roll_back_locked(
    state: State,
    target: Target,
    number: int | None,
    effects: Effects,
    *,
    force: bool = False,
    show: Show = lambda _view: None,
    paused: str = "a rollback",
    spares_sources: bool = False,
) -> PlanView:
    """Set `spares_sources` for any but a run that has just ended, since links may have made its files sources."""
    live = Live(target)
    first_undone, ledger, plan, staged, view = _way_back(state, live, number, force, spares_sources=spares_sources)
    show(view)
    if view.errors or view.conflicts:
        view.status = "failed"
        return view
    run = Run(state, ledger, first_undone.profile, None, first_undone.id)
    ledger_after = replace(staged.ledger, paused=paused)
    phases = phases_of(plan, undoes_an_apply=first_undone.returns_to_before is None)
    schedule = make_schedule(plan, phases, staged.steps, ledger_after, live.documents, live)
    try:
        warnings, failures = execute(run, schedule, live, effects)
    except MovedError as error:
        message = f"{error} changed during the rollback, so no file was restored"
        raise failure("unsettled", message, hint="run it again") from None
    unchecked.clear_if_void(state)
    view.conclude(plan, run.record, warnings, failures)
    view.status = "partial" if view.errors else "rolled-back"
    return view


def _is_usable(location: Location, remainder: Json) -> bool:
    """Whether pi can use what is left of a unit. We can judge only providers and servers, so all else passes."""
    return location.file not in (files.MODELS, files.MCP) or stands_alone(location, remainder)


def _no_history(warnings: list[Notice], number: int | None) -> ReconcileError:
    message = "there is no apply to roll back" if number is None else f"there is no run {number}"
    if moved := next((each for each in warnings if each.code == "state-elsewhere"), None):
        return failure("no-history", f"{message}; {moved.message}", hint=moved.hint)
    return failure("no-history", message, hint="" if number is None else "`reconcile history` lists them")


def _way_back(state: State, live: Live, number: int | None, force: bool, *, spares_sources: bool) -> _WayBack:
    ledger, warnings = state.load_ledger()
    records, damaged = History(state).load()
    by_id = {record.id: record for record in records}
    in_force = runs_in_force((record.id, record.returns_to_before) for record in records)
    if number is None and not in_force:
        raise _no_history(warnings, number)
    target = by_id.get(number or in_force[-1])
    if target is None:
        raise _no_history(warnings, number)
    if target.returns_to_before is None and target.id not in in_force:
        hint = "to have it back, roll back the rollback that undid it; `reconcile history` lists the runs"
        raise failure("no-history", f"run {number} is already undone", hint=hint)
    undoable = by_id.keys() if target.returns_to_before else set(in_force)
    later = [each for each in records if each.id >= target.id and each.id in undoable]
    sources = sources_as_applied(live.target, ledger) if spares_sources else set()

    def is_source(path: str, address: Address) -> bool:
        # What `keep` or `add` wrote into the profile is undone like anything else.
        return address[:1] != (PROFILE,) and not sources.isdisjoint(folders.upwards(path))

    plan, staged = plan_rollback(later, ledger, live, _is_usable, is_source, force=force)
    warnings += damaged
    if gone := sorted(set(range(target.id, records[-1].id)) - by_id.keys()):
        message = f"the history no longer holds {counted(len(gone), 'later run')}, whose changes stay"
        warnings.append(Notice("expired", message))
    plan = plan.with_notices(warnings=warnings)
    view = view_of(plan, staged.drafts, live, ledger)
    view.has_pi = locate.find_pi(live.target.agent_dir) is not None
    view.status = "failed" if view.errors else view.status
    return _WayBack(target, ledger, plan, staged, view)
