"""An apply from start to end: our lock, recovery, the plan, the work and the health check."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from reconciler.engine.apply.execute import postponed
from reconciler.engine.apply.transaction import Run, recover
from reconciler.engine.installations import Effects
from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Action, Plan
from reconciler.engine.model.contents import MovedError
from reconciler.engine.stage.staging import stage
from reconciler.engine.store.history import History
from reconciler.engine.store.state import State
from reconciler.errors import Notice, ReconcileError, failure
from reconciler.folders import is_within
from reconciler.pi import locate
from reconciler.pi.sources import parse_source
from reconciler.progress import Progress, silently
from reconciler.report.view import PlanView
from reconciler.sections.context import Context, Network
from reconciler.sections.packages import local_folders
from reconciler.sections.secret_references import MISSING_SECRET
from reconciler.sections.settings import resource_array
from reconciler.workflows import rollback, running
from reconciler.workflows.heal_policy import sweeping_rules
from reconciler.workflows.plan import Prepared, Request, prepare, with_verdict
from reconciler.workflows.selection import Selection, commit_of, switch_refusal

_ATTEMPTS = 20
_CAN_STOP_PI = ("pi", "packages", "extensions", "patches")


def converge(
    request: Request, show: Callable[[PlanView], None] = lambda _view: None, progress: Progress = silently
) -> PlanView:
    """`show` gets each plan before it is applied. There is a second only if the machine moved under the first."""
    request, state = replace(request, applying=True), State(request.agent_dir)
    effects = Effects(request.network is Network.OFFLINE, progress)
    with state.locked(progress):
        warnings = recover(state, Live(request.agent_dir))
        ledger, state_warnings = state.load_ledger()
        if request.unattended and ledger.paused:
            raise failure("paused", f"healing is paused after {ledger.paused}", hint="run `reconcile` to go on")
        run: Run | None = None
        for _ in range(_ATTEMPTS):
            prepared = prepare(request, run.ledger if run else ledger, warnings + state_warnings)
            refusal = switch_refusal(prepared.selection, Selection.from_json(ledger.selection))
            if refusal and not request.choice.switch:
                raise ReconcileError(refusal)
            view = with_verdict(request, prepared)
            show(view)
            if view.errors or view.conflicts:
                view.status = "failed"
                return view
            if any(notice.code == "state-damaged" for notice in state_warnings) and run is None:
                state.set_damaged_aside(state.ledger_path)
            commit = commit_of(prepared.selection) if prepared.plan.changes else None
            run = run or running.start_run(state, ledger, prepared.selection.name, commit)
            try:
                return _apply(request, prepared, view, run, effects)
            except MovedError as error:
                request, moved = (
                    replace(request, selection=prepared.selection, network=_settled(request.network)),
                    error,
                )
        raise failure("unsettled", f"another program keeps changing {moved}", hint="try again when it is done")


def _settled(network: Network) -> Network:
    return Network.IF_MISSING if network is Network.REFRESH else network


def _apply(request: Request, prepared: Prepared, view: PlanView, run: Run, effects: Effects) -> PlanView:
    plan, live, staged = prepared.plan, prepared.context.live, prepared.staged
    if later := postponed(plan):
        staged = stage(plan.without(later), prepared.observed.documents, prepared.context.ledger, live)
    # What `watch` held back must still count as a change of the profile next time.
    holds_back = not prepared.selection.repo or any(notice.code == "held-back" for notice in plan.warnings)
    keeps_sweeps = request.unattended and holds_back and run.ledger.selection
    sweeps = run.ledger.selection.get("sweeps", []) if keeps_sweeps else sweeping_rules(prepared.context)
    remembered = prepared.selection.to_json() | {"sweeps": sweeps, "sources": _sources(request, prepared.context)}
    staged.ledger = replace(staged.ledger, selection=remembered, paused="")
    view.warnings += running.set_clones_aside(run, plan, live, prepared.observed.local_work)
    checks_health = request.health_check and _can_stop_pi(plan, prepared.context)
    started = _complaint(request.agent_dir, effects) is None if checks_health and prepared.context.installed else None
    view.errors += running.carry_out(run, plan, staged, prepared.observed.documents, live, effects)
    view.errors += [notice for notice in view.warnings if notice.code == MISSING_SECRET]
    running.conclude(view, plan, run)
    complaint = _complaint(request.agent_dir, effects) if checks_health and run.record.changes else None
    if complaint and started is False:
        view.warnings.append(
            Notice("pi-unhealthy", f"pi did not start before this run, and does not now:\n{complaint}")
        )
    elif complaint:
        view.status = "rolled-back"
        hint = "fix or drop what it names; --no-health-check applies it all the same"
        view.errors.append(
            Notice("health-check", f"pi does not start, so this run was rolled back:\n{complaint}", hint=hint)
        )
        undone = rollback.roll_back_locked(
            run.state, request.agent_dir, run.record.id, effects, why="a failed health check"
        )
        view.warnings += [notice for notice in undone.warnings if notice.code != "not-undone"]
        left = undone.errors + undone.conflicts + [notice for notice in undone.warnings if notice.code == "not-undone"]
        view.errors += [notice._replace(code="not-undone", message=f"not undone: {notice.message}") for notice in left]
    History(run.state).expire()
    return view


def _sources(request: Request, context: Context) -> dict[str, str]:
    """The commit that each git source is at after this run. One that was filtered out stays where it was."""
    reached = {commit for address, commit in context.commit_behind.items() if request.scope.touches(address)}
    before = context.applied_commits
    return {key: commit if commit in reached else before.get(key, commit) for key, commit in context.commits.items()}


def _can_stop_pi(plan: Plan, context: Context) -> bool:
    listed = (parse_source(entry, context.agent_dir).name for entry in resource_array(context, "extensions"))
    code = [context.live.path("extensions"), *listed, *local_folders(context)]
    return any(
        change.address[0] in _CAN_STOP_PI
        or (
            change.address[0] == "files"
            and any(is_within(context.live.path(change.location.file), each) for each in code)
        )
        or change.address[:2] == ("settings", "extensions")
        for change in plan.shown
        if change.action is not Action.RELEASE and not change.traits.blocker
    )


def _complaint(agent_dir: str, effects: Effects) -> str | None:
    """What pi says where it does not start; None where it does, or where there is no pi to ask."""
    from reconciler.pi.probe import look

    if (pi := locate.find_pi(agent_dir)) is None:
        return None
    with effects.progress("Checking that pi starts"):
        sight = look(pi, agent_dir)
    return None if sight.started else sight.last_words or "it said nothing"
