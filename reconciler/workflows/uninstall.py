"""Leaving: dropping all that we own, and then removing our own files."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from reconciler.documents.values import MISSING
from reconciler.engine.apply.execute import execute
from reconciler.engine.apply.transaction import Run
from reconciler.engine.installers.base import Effects
from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Action, Plan
from reconciler.engine.model.ledger import Entry, Ledger, Tenure
from reconciler.engine.model.location import Kind, Location, Target
from reconciler.engine.model.ownership import Subset
from reconciler.engine.observe.snapshot import observe
from reconciler.engine.plan.phases import phases_of
from reconciler.engine.plan.planner import Desired, make_plan
from reconciler.engine.stage.schedule import Schedule, make_schedule
from reconciler.engine.stage.staging import stage
from reconciler.engine.store.state import State
from reconciler.pi import locate
from reconciler.planning.plan import sources_as_applied
from reconciler.report.view import PlanView, Show, view_of
from reconciler.sections import pin
from reconciler.sections.registry import stands_alone
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, lies_in
from reconciler.workflows import own_files
from reconciler.workflows import run as frame
from reconciler.workflows.only_copies import only_copies, saved_folders

_LAUNCHER = (*pin.ADDRESS, "launcher")


@dataclass(frozen=True)
class Leaving:
    """What is asked for. The service belongs to a package above this one, so the caller brings it."""

    target: Target
    purge: bool = False
    force: bool = False
    service_file: str | None = None
    remove_service: Callable[[], None] = lambda: None


def uninstall(leaving: Leaving, effects: Effects, show: Show, *, dry_run: bool) -> PlanView:
    def planner(ledger: Ledger, live: Live, warnings: list[Notice]) -> frame.Work:
        view, schedule = _prepare(leaving, ledger, live)
        view.warnings += warnings
        return frame.Work(view, partial(carry_out, view, schedule, live), "uninstall")

    def carry_out(view: PlanView, schedule: Schedule, live: Live, run: Run) -> None:
        leaving.remove_service()  # This comes first, or it would put back what goes.
        outcome = execute(run, schedule, live, effects)
        view.conclude(schedule.plan, run.record, *outcome)
        if leaving.purge and not leaving.force:  # Only now is it known what else npm took away with a package.
            view.conflicts += saved_folders(run.state)
            view.status = "partial" if view.conflicts else view.status
        if view.status == "partial":  # The next try needs the ledger, and may need pi's Node.
            view.removed = [(kind, path) for kind, path in view.removed if kind == own_files.SERVICE]
            return
        if leaving.purge:
            view.run = None  # There is no history to name it in.
        _finish(view)

    if dry_run:
        return frame.preview(leaving.target, planner)
    if not os.path.isdir(State(leaving.target.root).folder):  # The lock would make the very folder that is to go.
        view = frame.preview(leaving.target, planner)
        leaving.remove_service()
        _finish(view)
        return view
    view = frame.run(leaving.target, planner, show, effects.progress)
    return replace(view, removed=[]) if view.status == "failed" else view


def _finish(view: PlanView) -> None:
    own_files.delete(view.removed)
    if view.removed:
        view.status = "applied"


def _prepare(leaving: Leaving, stored: Ledger, live: Live) -> tuple[PlanView, Schedule]:
    state = State(live.root)
    ledger = replace(stored, entries=dict(_as_dropped(stored, live)))
    sources, are_known = sources_as_applied(live, stored)
    snapshot = observe(live, [], ledger, sources)
    plan = make_plan(Desired([], stands_alone=stands_alone), snapshot, ledger, Subset())
    staged = stage(plan, snapshot.documents, ledger, live)
    phases = phases_of(plan)
    first = staged if phases.files is plan else stage(phases.files, snapshot.documents, ledger, live)
    after = replace(first.ledger, last_apply=None, paused="")
    schedule = make_schedule(plan, phases, first.steps, after, snapshot.documents, sources, snapshot.local_work)

    view = view_of(plan.with_notices(errors=staged.errors), staged.drafts, live, ledger)
    view.has_pi = locate.find_pi(live.target.agent_dir) is not None
    if leaving.purge:
        lost = list(only_copies(state, stored, schedule, staged.drafts, live))
        if not are_known:
            message = "the profile cannot be read, so a file that goes may be the only copy of one of its sources"
            lost.append(Notice("only-copy", message, hint="mend the profile, or leave --purge out; --force goes ahead"))
        if leaving.force:
            view.warnings += [notice._replace(hint="") for notice in lost]
        else:
            view.conflicts += lost

    staying = [
        live.path(each.location.file) for each in plan.changes if each.address == _LAUNCHER and not each.is_removal
    ]
    view.removed, kept = own_files.find(state, staying, purge=leaving.purge)
    view.stays = [*_what_stays(plan, ledger, live), *_left_with_npm(plan), *kept]
    if leaving.service_file:
        view.removed.insert(0, (own_files.SERVICE, leaving.service_file))
    if view.errors:
        view.status = "failed"
    elif view.removed:
        view.status = "pending"
    return view, schedule


def _as_dropped(ledger: Ledger, live: Live) -> Iterator[tuple[Location, Entry]]:
    """The ledger's entries. A launcher and a key go with us, though dropping them from a profile would leave them."""
    entries = dict(ledger.entries)
    if launcher := own_files.launcher_of(live.root):
        location = Location(Kind.NODE, live.file_key(launcher))
        if location not in entries or entries[location].tenure is Tenure.ADOPTED:
            entries[location] = Entry(_LAUNCHER, live.node(location.file), Tenure.CREATED)
    for location, entry in entries.items():
        if entry.traits.secret or (entry.address[0] == "pi" and location.kind is not Kind.PI):
            entry = entry._replace(traits=entry.traits._replace(permanent=False))
        yield location, entry


def _what_stays(plan: Plan, ledger: Ledger, live: Live) -> Iterator[Notice]:
    """One notice for each thing that is left on the machine."""
    warned = {notice.address: notice for notice in plan.warnings}
    going = {change.address[:2] for change in plan.changes if change.is_removal}
    notices: dict[Address, Notice] = {}
    for change in plan.shown:
        entry, location = ledger.entries[change.location], change.location
        is_ours = location[:2] == (Kind.PI, "private") or folders.is_within(live.path(location.file), live.state_dir)
        if change.action is not Action.RELEASE or change.before is MISSING or is_ours:
            continue
        thing = change.address[: change.units[0]] if change.units else change.address
        if cause := next((notice for at, notice in warned.items() if lies_in(change.address, at)), None):
            notices[cause.address] = cause._replace(message=cause.message.removeprefix("is no longer declared, but "))
        elif not (entry.traits.container and thing[:2] in going):
            address = change.address if change.units and thing[:2] in going else thing
            notices.setdefault(address, _why_it_stays(address, location, entry))
    yield from notices.values()


def _left_with_npm(plan: Plan) -> Iterator[Notice]:
    """npm's cache serves all of the user's projects, so we name it and do not clear it."""
    removed = [change.location for change in plan.changes if change.is_removal]
    if any(at.kind is Kind.DEPENDENCIES or (at.kind is Kind.PACKAGE and at.file.startswith("npm:")) for at in removed):
        message = "npm's own cache may still hold the packages that it downloaded"
        yield Notice("npm-cache", message, hint="`npm cache clean --force` empties it")


def _why_it_stays(address: Address, location: Location, entry: Entry) -> Notice:
    if location.kind is Kind.PI:
        return Notice("shared-pi", "this pi is not a private one, so it stays", address)
    if entry.traits.permanent or entry.tenure is Tenure.YIELDED:
        return Notice("default", "was only a `default`, so it is yours", address)
    if entry.tenure is Tenure.ADOPTED:
        return Notice("adopted", "was here before the profile declared it", address)
    return Notice("still-needed", "holds something of yours", address)
