"""An apply: its plan, its work and the health check."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from reconciler.disk import REAL
from reconciler.engine.apply.execute import execute
from reconciler.engine.apply.transaction import Run
from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Action, Effects, Plan
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Kind
from reconciler.engine.model.step import PROFILE, MovedError
from reconciler.engine.store import unchecked
from reconciler.engine.store.project_state import state_of
from reconciler.engine.store.unchecked import Unchecked
from reconciler.pi import locate
from reconciler.pi.probe import ProbeResult, look
from reconciler.pi.project import is_trusted
from reconciler.planning.plan import prepare
from reconciler.planning.planned import Planned, Request
from reconciler.planning.review import Reviewer, hidden_in_installed
from reconciler.planning.scheduling import schedule_of
from reconciler.planning.selection import Selection, commit_of, followed, select, switch_refusal
from reconciler.report.outline import summary
from reconciler.report.text import plan_lines
from reconciler.report.view import PlanView, Show
from reconciler.sections.context import Context, Network
from reconciler.sections.registry import SECTIONS
from reconciler.sections.secret_references import MISSING_SECRET
from reconciler.system.errors import Notice, ReconcileError, failure
from reconciler.system.progress import Progress, silently
from reconciler.workflows import run as frame
from reconciler.workflows.questions import DECLINED, Answers, Question, Topic
from reconciler.workflows.setbacks import HEALTH_CHECK, note_outcome, pause_of


def converge(
    request: Request,
    show: Show = lambda _view: None,
    progress: Progress = silently,
    plan: Callable[[Request, Ledger, Live, Sequence[Notice]], Planned] = prepare,
) -> PlanView:
    """Plan and apply. `show` gets each plan first; there is more than one only if the machine changes meanwhile."""
    request = replace(request, applying=True)
    effects = Effects(request.network is Network.OFFLINE, progress)

    def planner(ledger: Ledger, live: Live, warnings: list[Notice]) -> frame.Work:
        nonlocal request
        if request.unattended and ledger.paused:
            raise ReconcileError(pause_of(ledger))
        planned = plan(request, ledger, live, warnings)
        refusal = switch_refusal(planned.selection, Selection.of(ledger.last_apply), ledger, planned.desired.claims)
        if refusal and not request.choice.switch:
            raise ReconcileError(refusal)
        # Any next plan is for the same commits, so no remote is asked again.
        request = replace(request, selection=planned.selection, network=request.network.once_asked)
        view = planned.view()
        return frame.Work(
            view,
            lambda run: _apply(planned, view, run, effects),
            planned.selection.name,
            lambda: commit_of(planned.selection) if planned.plan.changes else None,
            despite_conflicts=request.unattended,
            began=request.began,
        )

    if request.rehearsal:
        return frame.preview(request.target, planner, request.rehearsal.sources)
    return frame.run(request.target, planner, show, progress)


def with_consent(request: Request, answers: Answers, *, force: bool = False) -> Request:
    """Ask before a profile first changes this machine. What is shown is a dry run, so none of its code has run.

    The request that is returned stays with the commits that were shown.
    """
    ledger = state_of(request.target).load_ledger()[0]
    last = followed(request.target, ledger)  # A new setup of a profile that is here already needs no consent.
    if (last or ledger.last_apply) and not (
        last and request.choice.switch and not select(request.choice, last).continues(last)
    ):
        return request
    dry = replace(request, for_review=True, force=force or request.force)
    planned = prepare(dry, ledger, Live(request.target, request.rehearsal.sources if request.rehearsal else None))
    if planned.plan.shown and not (planned.plan.errors or planned.plan.conflicts):
        view = planned.reviewed(Reviewer(may_fetch=False)).view().without_allowed()
        heading = f"{planned.selection.name} was never applied here. This is what it would do:\n"
        content = repr([(each.location, each.before, each.after) for each in planned.plan.shown])
        answer = answers.to(Question(Topic.FIRST_APPLY, heading, content, [*plan_lines(view), (summary(view), "bold")]))
        answers.require_all()
        if answer.letter != "y":
            raise failure(DECLINED, "stopped, and nothing was changed")
    return replace(request, selection=planned.selection, network=request.network.once_asked)


def _apply(planned: Planned, view: PlanView, run: Run, effects: Effects) -> None:
    """Carry out the plan, and update `view` to show the result."""
    context, schedule = planned.context, schedule_of(planned)
    owed, check = unchecked.outstanding(run.state), None
    first_unchecked = owed.run if owed else run.record.id  # An earlier run may have been cut short before its check.
    to_undo = (
        "this run" if first_unchecked == run.record.id else f"the interrupted run {first_unchecked}, with all since,"
    )
    if planned.request.health_check and _is_check_due(planned.plan, context, owed):
        check = HealthCheck(planned.plan, context, effects.progress, owed)
        unchecked.save(run.state, Unchecked(first_unchecked, check.was_broken))
    with _undone_if_cut_short(planned, run, effects):
        warnings, failures = execute(run, schedule, context.live, effects)
        is_given_up = any(notice.code != MISSING_SECRET for notice in failures) and _has_edited_profile(run)
        is_checked = (run.record.changes or owed) and not is_given_up
        verdict = check.after_run(to_undo) if check and is_checked else None
    failures += [notice for notice in view.warnings if notice.code == MISSING_SECRET]
    view.conclude(planned.plan, run.record, warnings, failures)
    if planned.review is None:
        planned.add_warnings(view, hidden_in_installed(context, run.record.changes))
    if is_given_up:
        _undo_run(planned, view, run, effects, Notice("apply-failed", "this run was rolled back, in the profile too"))
    elif verdict and verdict.code == HEALTH_CHECK:
        _undo_run(planned, view, run, effects, verdict, first_unchecked)
    elif verdict:
        view.warnings.append(verdict)
    if not is_given_up:  # That undoes this run alone, so an earlier one is still to be checked.
        unchecked.clear(run.state)
    view.violations = planned.violations()
    was_rolled_back = view.status == "rolled-back"
    if not (was_rolled_back and _has_edited_profile(run)):  # The profile that failed is then gone.
        note_outcome(run.state, planned, run.first_ledger, was_rolled_back=was_rolled_back)


def _has_edited_profile(run: Run) -> bool:
    return any(change.address[0] == PROFILE for change in run.record.changes)


@contextmanager
def _undone_if_cut_short(planned: Planned, run: Run, effects: Effects) -> Iterator[None]:
    """A plain apply keeps what it has done so far. One that edits the profile must leave the profile as it was."""
    try:
        yield
    except MovedError:  # The next plan carries on with this run.
        raise
    except BaseException:
        if _has_edited_profile(run):
            with suppress(ReconcileError, OSError):  # If this fails too, `rollback` can still undo the run.
                _undo_run(planned, PlanView(), run, effects, Notice("interrupted", "interrupted"))
        with suppress(ReconcileError, OSError):
            unchecked.clear_if_void(run.state)
        raise


def _undo_run(planned: Planned, view: PlanView, run: Run, effects: Effects, reason: Notice, first: int = 0) -> None:
    from reconciler.workflows.rollback import rolling_back

    view.status = "rolled-back"
    view.errors.append(reason)
    undone = frame.run_locked(planned.request.target, rolling_back(first or run.record.id, effects, after=run))
    view.warnings += [notice for notice in undone.warnings if notice.code != "not-undone"]
    left = undone.errors + undone.conflicts + [notice for notice in undone.warnings if notice.code == "not-undone"]
    view.errors += [notice._replace(code="not-undone", message=f"not undone: {notice.message}") for notice in left]


def _is_check_due(plan: Plan, context: Context, owed: Unchecked | None) -> bool:
    """`owed` is the check that an earlier run did not live to make."""
    if context.project and not is_trusted(context.project, context.live.target.agent_dir):
        return False  # pi loads nothing from an untrusted project, and a health check must not run its code.
    return owed is not None or _can_stop_pi(plan, context)


def _can_stop_pi(plan: Plan, context: Context) -> bool:
    made = [change for change in plan.shown if change.action is not Action.RELEASE and not change.conditions.blocker]
    for name, section in SECTIONS.items():
        own = [change for change in made if change.address[0] == name]
        if own and section.can_stop_pi and section.can_stop_pi(context, own):
            return True
    return False


class HealthCheck:
    """Make one before the run, and ask it afterwards. A run is not to blame if pi did not start before it either."""

    def __init__(self, plan: Plan, context: Context, progress: Progress, owed: Unchecked | None) -> None:
        self._agent_dir, self._progress, self._pi_before = context.live.target.agent_dir, progress, context.installed
        self._project = context.project
        # If no code is loaded and pi itself stays, an empty folder can later show whether pi was already broken. That
        # saves starting it now.
        changes_pi = any(change.location.kind is Kind.PI for change in plan.changes)
        self.was_broken: bool | None = None
        if owed:
            self.was_broken = owed.was_broken
        elif not self._pi_before:
            self.was_broken = False
        elif changes_pi or self._project or _loads_code(context):
            self.was_broken = self._fails_to_start(self._pi_before, self._agent_dir, "Trying pi before the change")

    def after_run(self, to_undo: str) -> Notice | None:
        """What is wrong, if anything. Only with the code `health-check` are the runs `to_undo` to blame."""
        pi = locate.find_pi(self._agent_dir)
        after = self._start(pi, self._agent_dir, "Checking that pi starts") if pi else None
        if after is None or after.is_up:
            return None
        said = after.last_words or "it said nothing"
        if after.timed_out:
            message = f"the health check ran out of time, so this run is kept unchecked: {said}"
            return Notice("health-unknown", message, hint="start pi; `reconcile rollback` undoes this run")
        if self._was_broken():
            return Notice("pi-unhealthy", f"pi did not start before this run, and does not now:\n{said}")
        hint = "fix or drop what it names; --no-health-check applies it all the same"
        return Notice(HEALTH_CHECK, f"pi does not start, so {to_undo} was rolled back:\n{said}", hint=hint)

    def _was_broken(self) -> bool:
        if self.was_broken is None and self._pi_before:
            with tempfile.TemporaryDirectory(prefix="reconcile-") as empty:
                return self._fails_to_start(self._pi_before, empty, "Checking whether pi starts with an empty setup")
        return bool(self.was_broken)

    def _fails_to_start(self, pi: locate.Pi, agent_dir: str, message: str) -> bool:
        answers = self._start(pi, agent_dir, message)
        return not (answers.is_up or answers.timed_out)

    def _start(self, pi: locate.Pi, agent_dir: str, message: str) -> ProbeResult:
        with self._progress(message):
            return look(pi, agent_dir, self._project)


def _loads_code(context: Context) -> bool:
    settings = context.settings.keyed
    return bool(settings.get("packages") or settings.get("extensions") or REAL.listing(f"{context.root}/extensions"))
