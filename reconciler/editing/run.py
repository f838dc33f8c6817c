"""Saving changes to the profile and applying them, as one run in the history, which then reaches the other setups."""

import os
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import replace

from reconciler.documents.values import MISSING
from reconciler.editing.session import Declared, Editing, How
from reconciler.engine.apply.transaction import Run
from reconciler.engine.machine.live import Live
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.store.state import State
from reconciler.planning.ignored import ignored_by_git
from reconciler.planning.planned import Planned, Rehearsal, Request
from reconciler.planning.selection import commit_of
from reconciler.planning.setups import name_of
from reconciler.profile.loading import PERSONAL_FILE
from reconciler.report.notices import with_project_flag
from reconciler.report.view import PlanView, Show
from reconciler.sections.context import Network
from reconciler.sections.secret_references import MISSING_SECRET
from reconciler.system import setups
from reconciler.system.errors import Address, Notice, ReconcileError
from reconciler.workflows import run as frame
from reconciler.workflows.apply import converge
from reconciler.workflows.setups import Command, Views, across, in_each

# Collects changes in `editing.files` and returns the plan to apply with them, usually `editing.plan_after(...)`.
# It runs under our lock, and runs again if a file changes before the first write. If it raises, or its plan has
# errors or conflicts, nothing is written.
Decide = Callable[[Editing], Planned]
UPDATE_FAILED = "update-failed"


def edit_profile(request: Request, decide: Decide, how: How, show: Show = lambda _view: None) -> PlanView:
    """The view's `profile` holds the changes to the profile's files."""
    planner = _Planner(decide, how)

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

    if how.dry_run:
        view = frame.preview(request.target, saving, request.rehearsal.sources if request.rehearsal else None)
    elif how.apply:
        view = converge(request, show, how.progress, planner.plan)
        is_saved = view.run and view.status != "rolled-back"
        view.has_edited_profile = bool(is_saved and view.profile and view.profile["changes"])
    else:
        view = frame.run(request.target, saving, show, how.progress)
    planner.decided.conclude(view)
    return view


def refusing_hidden_text(planned: Planned, own: Container[Address] = ()) -> Planned:
    """It is an error in what comes from elsewhere, unless `allow` lists it. In the user's `own` it stays a warning."""
    found = [each for each in planned.hidden_text() if each.address[:2] not in own and not planned.is_allowed(each)]
    return planned._replace(plan=planned.plan.with_notices(errors=found))


class _Planner:
    decided: Editing  # The last attempt that the command was asked about.

    def __init__(self, decide: Decide, how: How) -> None:
        self._decide, self._how = decide, how
        self._last: Planned | None = None

    def plan(self, request: Request, ledger: Ledger, live: Live, warnings: Sequence[Notice]) -> Planned:
        try:
            return self._plan(Editing(request, ledger, live, warnings, self._how))
        except ReconcileError as error:
            if not request.target.project:
                raise
            raise ReconcileError(*with_project_flag(error.notices)) from None

    def _plan(self, editing: Editing) -> Planned:
        request, last = editing.request, self._last
        if last and editing.ledger.transaction != self.decided.ledger.transaction and _is_saved(last, editing.live):
            # An earlier transaction of this run saved the profile, so only the rest of the apply is left.
            writes = last.profile_writes._replace(changes=(), steps=())
            return editing.plan_after(last.request.subset)._replace(profile_writes=writes)
        planned, self.decided = self._decide(editing), editing
        if request.rehearsal and editing.files:
            request.rehearsal.sources = editing.files.preview()
        writes = editing.files.writes(planned.context.live, editing.selection)
        writes = writes._replace(shown={**(writes.shown or {}), **editing.report})
        new = [change.location.file for change in writes.changes if change.before is MISSING]
        shared = [path for path in new if os.path.basename(path) != PERSONAL_FILE]
        if writes.changes and planned.context.refused:
            _require_allowed(editing, planned)
        plan = planned.plan.with_notices(
            warnings=ignored_by_git(shared, editing.selection.paths()[0]),
            errors=_blockers(planned) if request.applying and writes.changes else (),
        )
        self._last = planned._replace(plan=plan, profile_writes=writes)
        return self._last


def _require_allowed(editing: Editing, planned: Planned) -> None:
    """A line that the policy forbids would have no effect, so it is not saved."""

    def place(notice: Notice) -> tuple[Address, str | None]:
        return notice.address, notice.origin.file if notice.origin else None

    known = set(map(place, editing.plan_before(planned.request.subset).context.refused))
    if new := [notice._replace(origin=None) for notice in planned.context.refused if place(notice) not in known]:
        raise ReconcileError(*new)


def _blockers(planned: Planned) -> list[Notice]:
    """A run that cannot be finished would only be rolled back, so it is not begun."""
    blockers = [change.conditions.blocker.notice for change in planned.plan.changes if change.conditions.blocker]
    return [notice for notice in blockers if notice.code != MISSING_SECRET]


def _is_saved(planned: Planned, live: Live) -> bool:
    return all(live.read_for_step(step.path)[0] == step.after for step in planned.profile_writes.steps)


def edit_setups(request: Request, command: Command, how: How, show: Show, *, once: bool = False) -> PlanView:
    """What one setup's run changes for the others reaches them in the same command.

    With `once`, only the main one runs the command, since it edits what all share.
    """

    def run(requests: list[Request], command: Command, show: Show) -> Views:
        if how.dry_run:  # Nothing is saved, so each setup must be shown the edits of the others.
            rehearsal = Rehearsal()
            requests = [replace(each, rehearsal=rehearsal) for each in requests]
        followers = [_as_applied(each) for each in requests if how.apply]
        before = {name_of(each): declared for each in followers if (declared := _declared(each))}
        views = in_each(requests[:1] if once else requests, command, show)
        editors = {
            name for name, view in views.items() if view.has_edited_profile or (how.dry_run and _would_edit(view))
        }

        def follow(request: Request, show: Show) -> PlanView:
            name = name_of(request)
            if name not in before or not editors - {name} or (name in views and _has_failed(views[name])):
                return PlanView("in-sync")
            # What a dry run has planned for this setup is still to do, and must not be counted twice.
            shown = {tuple(each["path"]) for each in views[name].changes} if how.dry_run and name in views else set()

            def decide(editing: Editing) -> Planned:
                planned = editing.plan_for_edit(before[name])
                twice = {change.location for change in planned.plan.changes if change.address in shown}
                return planned._replace(plan=planned.plan.without(twice))

            return edit_profile(
                request, decide, how, lambda view: show(replace(view, profile=None, follows_an_edit=True))
            )

        for name, view in in_each(followers, follow, show).items() if editors else ():
            if view.status != "in-sync":
                views[name] = views[name].followed_by(view) if name in views else replace(view, profile=None)
        return views

    return across(request, command, show, how.answers, run)


def _would_edit(view: PlanView) -> bool:
    return view.status != "failed" and not view.conflicts and bool(view.profile and view.profile["changes"])


def _has_failed(view: PlanView) -> bool:
    """An update that is held back in a setup does not keep the others out of it."""
    is_held_back = not view.conflicts and all(notice.code == UPDATE_FAILED for notice in view.errors)
    return bool(view.status == "failed" or (view.conflicts and not view.run)) and not is_held_back


def _as_applied(request: Request) -> Request:
    return replace(request, network=Network.AS_APPLIED) if request.network is Network.REFRESH else request


def _declared(request: Request) -> Declared | None:
    """A setup that is not on this machine yet waits for an apply, which brings all of it."""
    target = request.target
    if target.setup and not setups.is_applied(target.agent_dir):
        return None
    with suppress(ReconcileError, OSError):
        return Editing(request, State(target.root).load_ledger()[0], Live(target)).declared_now()
    return None
