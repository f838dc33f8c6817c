"""Saving changes to the profile and applying them, as one run in the history."""

import os
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from reconciler.documents.values import MISSING
from reconciler.editing.session import Editing
from reconciler.engine.apply.transaction import Run
from reconciler.engine.machine.live import Live
from reconciler.engine.model.ledger import Ledger
from reconciler.planning.ignored import ignored_by_git
from reconciler.planning.planned import Planned, Request
from reconciler.planning.project_plan import with_project_flag
from reconciler.planning.selection import commit_of
from reconciler.profile.loading import PERSONAL_FILE
from reconciler.report.view import PlanView, Show
from reconciler.sections.secret_references import MISSING_SECRET
from reconciler.system.errors import Address, Notice, ReconcileError
from reconciler.system.progress import Progress, silently
from reconciler.workflows import run as frame
from reconciler.workflows.apply import converge

# Collects changes in `editing.files` and returns the plan to apply with them, usually `editing.plan_after(...)`.
# It runs under our lock, and runs again if a file changes before the first write. If it raises, or its plan has
# errors or conflicts, nothing is written.
Decide = Callable[[Editing], Planned]


class How(NamedTuple):
    dry_run: bool = False
    apply: bool = True  # Without it, the profile is saved and the plan is only shown.
    to: str | None = None  # The file that takes what is new.


def edit_profile(
    request: Request, decide: Decide, how: How, show: Show = lambda _view: None, progress: Progress = silently
) -> PlanView:
    """The view's `profile` holds the changes to the profile's files."""
    planner = _Planner(decide, how.to)
    if how.apply and not how.dry_run:
        view = converge(request, show, progress, planner.plan)
        is_saved = view.run and view.status != "rolled-back"
        view.has_edited_profile = bool(is_saved and view.profile and view.profile["changes"])
        return view

    def saving(ledger: Ledger, live: Live, warnings: list[Notice]) -> frame.Work:
        planned = planner.plan(request, ledger, live, warnings)
        view, writes, selection = planned.view(), planned.profile_writes, planned.selection

        def save(run: Run) -> None:
            if writes.changes:
                run.commit(planned.context.live, list(writes.changes), list(writes.steps), ledger)
                view.run = run.record.id

        return frame.Work(
            view, save, selection.name, lambda: commit_of(selection), despite_conflicts=True, began=request.began
        )

    return frame.preview(request.target, saving) if how.dry_run else frame.run(request.target, saving, show, progress)


def refusing_hidden_text(planned: Planned, own: Container[Address] = ()) -> Planned:
    """It is an error in what comes from elsewhere, unless `allow` lists it. In the user's `own` it stays a warning."""
    found = [each for each in planned.hidden_text() if each.address[:2] not in own and not planned.is_allowed(each)]
    return planned._replace(plan=planned.plan.with_notices(errors=found))


class _Planner:
    def __init__(self, decide: Decide, to: str | None) -> None:
        self._decide, self._to = decide, to
        self._last: Planned | None = None
        self._transaction = ""

    def plan(self, request: Request, ledger: Ledger, live: Live, warnings: Sequence[Notice]) -> Planned:
        try:
            return self._plan(request, ledger, live, warnings)
        except ReconcileError as error:
            if not request.target.project:
                raise
            raise ReconcileError(*with_project_flag(error.notices)) from None

    def _plan(self, request: Request, ledger: Ledger, live: Live, warnings: Sequence[Notice]) -> Planned:
        editing = Editing(request, ledger, live, warnings, self._to)
        if self._last and ledger.transaction != self._transaction and _is_saved(self._last, live):
            # An earlier transaction of this run saved the profile, so only the rest of the apply is left.
            writes = self._last.profile_writes._replace(changes=(), steps=())
            return editing.plan_after(self._last.request.subset)._replace(profile_writes=writes)
        planned = self._decide(editing)
        if request.rehearsal and editing.files:
            request.rehearsal.sources = editing.files.preview()
        writes = editing.files.writes(planned.context.live, editing.selection)
        writes = writes._replace(shown={**(writes.shown or {}), **editing.report})
        new = [change.location.file for change in writes.changes if change.before is MISSING]
        shared = [path for path in new if os.path.basename(path) != PERSONAL_FILE]
        ignored = ignored_by_git(shared, editing.selection.paths()[0])
        planned = planned._replace(plan=planned.plan.with_notices(warnings=ignored))
        if writes.changes and planned.context.refused:
            _require_allowed(editing, planned)
        if request.applying and writes.changes:
            planned = _failing_if_blocked(planned)
        self._last, self._transaction = planned._replace(profile_writes=writes), ledger.transaction
        return self._last


def _require_allowed(editing: Editing, planned: Planned) -> None:
    """A line that the policy forbids would have no effect, so it is not saved."""

    def place(notice: Notice) -> tuple[Address, str | None]:
        return notice.address, notice.origin.file if notice.origin else None

    known = set(map(place, editing.plan_before(planned.request.subset).context.refused))
    if new := [notice._replace(origin=None) for notice in planned.context.refused if place(notice) not in known]:
        raise ReconcileError(*new)


def _failing_if_blocked(planned: Planned) -> Planned:
    """A run that cannot be finished would only be rolled back, so it is not begun."""
    blockers = [change.conditions.blocker.notice for change in planned.plan.changes if change.conditions.blocker]
    errors = [notice for notice in blockers if notice.code != MISSING_SECRET]
    return planned._replace(plan=planned.plan.with_notices(errors=errors))


def _is_saved(planned: Planned, live: Live) -> bool:
    return all(live.read_for_step(step.path)[0] == step.after for step in planned.profile_writes.steps)
