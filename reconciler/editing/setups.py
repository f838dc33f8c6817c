"""Editing a profile that has setups: what one setup's run changes for the others reaches them in the same command."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from reconciler.editing.run import UPDATE_FAILED, edit_profile
from reconciler.editing.session import Declared, Editing, How
from reconciler.engine.machine.live import Live
from reconciler.engine.store.state import State
from reconciler.planning.planned import Request
from reconciler.planning.setups import name_of
from reconciler.report.view import PlanView, Show
from reconciler.sections.context import Network
from reconciler.system import setups
from reconciler.system.errors import ReconcileError
from reconciler.workflows.setups import Command, Views, across, in_each


def edit_setups(request: Request, command: Command, how: How, show: Show, *, once: bool = False) -> PlanView:
    """With `once`, only the main one runs the command, since it edits what all share."""

    def run(requests: list[Request], command: Command, show: Show) -> Views:
        followers = [_as_applied(each) for each in requests if how.apply and not how.dry_run]
        before = {name_of(each): declared for each in followers if (declared := _declared(each))}
        views = in_each(requests[:1] if once else requests, command, show)
        editors = {name for name, view in views.items() if view.has_edited_profile}

        def follow(request: Request, show: Show) -> PlanView:
            name = name_of(request)
            if name not in before or not editors - {name} or (name in views and _has_failed(views[name])):
                return PlanView("in-sync")
            decide = partial(Editing.plan_for_edit, before=before[name])
            return edit_profile(
                request, decide, how, lambda view: show(replace(view, profile=None, follows_an_edit=True))
            )

        for name, view in in_each(followers, follow, show).items() if editors else ():
            if view.status != "in-sync":
                views[name] = views[name].followed_by(view) if name in views else replace(view, profile=None)
        return views

    return across(request, command, show, how.answers, run)


def _has_failed(view: PlanView) -> bool:
    """An update that is held back in a setup does not keep the others out of it."""
    is_held_back = not view.conflicts and all(notice.code == UPDATE_FAILED for notice in view.errors)
    return view.status == "failed" and not is_held_back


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
