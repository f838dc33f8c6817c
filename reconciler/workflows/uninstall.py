"""Leaving: dropping all that we own, and then removing our own files, unless they hold an only copy of the user's."""

import os
import shutil
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from reconciler import git
from reconciler.disk import REAL
from reconciler.documents import parsing
from reconciler.documents.document import Draft
from reconciler.documents.values import MISSING, same
from reconciler.engine.apply.execute import execute
from reconciler.engine.apply.transaction import Run
from reconciler.engine.installers.attempt import edits_lost_with
from reconciler.engine.installers.base import folder_of
from reconciler.engine.installers.dependencies import saved_name
from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Action, Effects, Plan
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.contents import Node
from reconciler.engine.model.ledger import Entry, LastApply, Ledger, Tenure
from reconciler.engine.model.location import DOCUMENT_KINDS, FILE_KINDS, DocumentKey, Kind, Location, Target
from reconciler.engine.model.ownership import Subset
from reconciler.engine.model.step import Step
from reconciler.engine.observe.snapshot import observe
from reconciler.engine.plan.phases import phases_of
from reconciler.engine.plan.planner import Desired, make_plan
from reconciler.engine.stage.schedule import Schedule, make_schedule
from reconciler.engine.stage.staging import stage
from reconciler.engine.store.history import History
from reconciler.engine.store.saved import SavedFolders
from reconciler.engine.store.state import DAMAGE, State
from reconciler.pi import locate
from reconciler.pi.launcher import Launcher, launcher_at, launches
from reconciler.pi.secret_files import key_folder
from reconciler.planning.plan import sources_as_applied
from reconciler.report.view import PlanView, Show, view_of
from reconciler.sections import pin
from reconciler.sections.registry import stands_alone
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, ReconcileError, lies_in
from reconciler.workflows import run as frame

_LAUNCHER = (*pin.ADDRESS, "launcher")


@dataclass(frozen=True)
class Leaving:
    """What is asked for. The service belongs to a package above this one, so the caller brings it."""

    target: Target
    purge: bool = False
    force: bool = False
    service_file: str | None = None
    remove_service: Callable[[], None] = lambda: None
    began: int = 0  # The same for all setups, so that one rollback brings them all back.


def uninstall(leaving: Leaving, effects: Effects, show: Show, *, dry_run: bool) -> PlanView:
    def planner(ledger: Ledger, live: Live, warnings: list[Notice]) -> frame.Work:
        view, schedule = _prepare(leaving, ledger, live)
        view.warnings += warnings
        return frame.Work(view, partial(carry_out, view, schedule, live), "uninstall", began=leaving.began)

    def carry_out(view: PlanView, schedule: Schedule, live: Live, run: Run) -> None:
        leaving.remove_service()  # This comes first, or it would put back what goes.
        outcome = execute(run, schedule, live, effects)
        view.conclude(schedule.plan, run.record, *outcome)
        if leaving.purge and not leaving.force:  # Only now is it known what else npm took away with a package.
            view.conflicts += _saved_folders(run.state)
            view.status = "partial" if view.conflicts else view.status
        if view.status == "partial":  # The next try needs the ledger, and may need pi's Node.
            view.removed = [(kind, path) for kind, path in view.removed if kind == SERVICE]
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
    _delete(view.removed)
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
        lost = list(_only_copies(state, stored, schedule, staged.drafts, live))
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
    view.removed, kept = _own_files(state, staying, purge=leaving.purge)
    view.stays = [*_what_stays(plan, ledger, live), *_left_with_npm(plan), *kept]
    if leaving.service_file:
        view.removed.insert(0, (SERVICE, leaving.service_file))
    if view.errors:
        view.status = "failed"
    elif view.removed:
        view.status = "pending"
    return view, schedule


def _as_dropped(ledger: Ledger, live: Live) -> Iterator[tuple[Location, Entry]]:
    """The ledger's entries. A launcher and a key go with us, though dropping them from a profile would leave them."""
    entries = dict(ledger.entries)
    if launcher := _launcher_of(live.root):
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


_INSTALLED = (Kind.PACKAGE, Kind.DEPENDENCIES)
_CODE = "only-copy"
_HINT = "take it back with `reconcile rollback`, or leave --purge out; --force deletes it"


def _only_copies(
    state: State, ledger: Ledger, schedule: Schedule, drafts: Mapping[DocumentKey, Draft], live: Live
) -> Iterator[Notice]:
    """All that a run displaced, and that is not back in its place once `schedule` has been carried out."""
    records, damaged = History(state).load()
    displaced = [
        (change.address, change.location, change.before, f"run {record.id}")
        for record in records
        for change in record.changes
        if change.displaces
    ]
    displaced += [
        (entry.address, location, entry.prior, "an earlier run")
        for location, entry in ledger.entries.items()
        if entry.tenure is Tenure.REPLACED and location.kind in (*DOCUMENT_KINDS, *FILE_KINDS)
    ]
    lost: dict[Address, str] = {}
    for address, location, value, run in displaced:
        is_our_own = folders.is_within(live.path(location.file), state.folder)
        if not is_our_own and not _will_be_there(location, value, schedule.plan, drafts, live):
            lost.setdefault(address, run)
    for address, run in lost.items():
        yield Notice(
            _CODE, f"the state folder holds the only copy of what {run} replaced or deleted", address, hint=_HINT
        )
    steps = [*(step for record in records for step in record.steps), *schedule.steps]
    for path in map(folders.contract_home, _files_that_lost_comments(steps, schedule, live)):
        yield Notice(_CODE, f"a comment of yours in {path} goes with the value around it", hint=_HINT)
    returning = {saved_name(change.location, change.after) for change in schedule.plan.changes}
    yield from _saved_folders(state, but=returning)
    going = [each.location for each in schedule.plan.changes if each.is_removal and each.location.kind in _INSTALLED]
    installed = [folder_of(live, location) for location in going]
    yield from map(_folder_notice, dict.fromkeys([*schedule.copies.values(), *edits_lost_with(live, installed)]))
    for notice in damaged:
        yield notice._replace(code=_CODE, hint="it may hold something of yours; --force deletes it")


def _saved_folders(state: State, but: Container[str] = ()) -> list[Notice]:
    found = SavedFolders(state.folder).all()
    newest = {each.name: each for each in found}  # Of several with one name, that is the one which comes back.
    staying = [each for each in found if not (each.name in but and each == newest[each.name])]
    return [_folder_notice(each.path) for each in staying if each.is_yours]


def _folder_notice(path: str) -> Notice:
    message = f"{folders.contract_home(path)} may hold work of yours"
    return Notice(_CODE, message, hint="move it away; --force deletes it")


def _files_that_lost_comments(steps: list[Step], schedule: Schedule, live: Live) -> list[str]:
    """The JSON files from which one of these steps takes a comment that is not back in the end."""

    def comments(content: Node) -> set[str]:
        if contents.is_regular(content) and live.library.has(content.detail):
            return parsing.comments_in(live.library.read(content.detail))
        return set()

    taken: dict[str, set[str]] = {}
    for step in steps:
        if step.document and step.document[0] is Kind.VALUE:
            taken.setdefault(step.path, set()).update(comments(step.before) - comments(step.after))
    last = {step.path: step.after for step in schedule.steps}
    return [
        path for path, lost in taken.items() if lost and lost - comments(last.get(path, live.read_for_step(path)[0]))
    ]


def _will_be_there(
    location: Location, value: Value, plan: Plan, drafts: Mapping[DocumentKey, Draft], live: Live
) -> bool:
    kind, file, path = location
    if value is MISSING:
        return True
    try:
        if kind in DOCUMENT_KINDS:
            # A value of another type may have stood further up, where a map was needed.
            document = drafts.get((kind, file)) or live.document(file, kind)
            return any(same(document.get(path[:length]), value) for length in range(len(path) + 1))
        removals = [each for each in plan.changes if each.location.file == file and each.is_removal]
        if removals:
            return any(same(change.after, value) for change in removals)
        return value in (live.node(file), live.file_value(Location(Kind.FILE, file)))
    except (ReconcileError, OSError):
        return False


SERVICE, KEYS, CACHE, PRIVATE_PI, STATE = "service", "keys", "cache", "pi", "state"


def _launcher_of(agent_dir: str) -> str | None:
    """The path of the launcher that was last applied, if it still runs this agent directory."""
    path = os.fsdecode(REAL.read(locate.launcher_record(agent_dir)) or b"")
    return path if not os.path.islink(path) and launches(path, os.path.realpath(agent_dir)) else None


def _own_files(
    state: State, staying_launchers: list[str], *, purge: bool
) -> tuple[list[tuple[str, str]], list[Notice]]:
    """Those of our files that go, each with its kind, and a notice for each that stays."""
    others = [entry.path for entry in REAL.listing(os.path.dirname(state.folder)) if entry.path != state.folder]
    going, kept = [(KEYS, key_folder(state.folder))], []
    for kind, (paths, used) in ((CACHE, _caches(state, others)), (PRIVATE_PI, _pis(state, others, staying_launchers))):
        going += [(kind, path) for path in paths]
        kept += [Notice("in-use", f"{folders.contract_home(path)} is still in use") for path in used]
    if purge:
        going.append((STATE, state.folder))
        for entry in REAL.listing(folders.state_dir()):
            if entry.path != os.path.dirname(state.folder):
                message = f"{folders.contract_home(entry.path)} holds your own chats or jobs, of any agent directory"
                kept.append(Notice("yours", message))
    elif os.path.isdir(state.folder):
        message = f"{folders.contract_home(state.folder)} holds the history, with what was removed and earlier keys"
        kept.append(Notice("history", message, hint="`reconcile uninstall --purge` deletes it"))
    return [(kind, path) for kind, path in going if os.path.lexists(path)], kept


def _caches(state: State, others: list[str]) -> tuple[list[str], list[str]]:
    """What goes, and what stays because `status` of another agent directory reads it."""
    try:
        applied = [last for folder in others if (last := _last_apply(state, folder))]
    except DAMAGE:
        return [], [folders.cache_dir()]
    if not applied:
        return [folders.cache_dir()], []
    urls = [last.repo for last in applied] + [key.rpartition("#")[0] for last in applied for key in last.sources]
    used = {git.Remote(url).folder for url in urls if url}
    repositories = [entry.path for entry in REAL.listing(os.path.dirname(git.Remote("").folder))]
    return [path for path in repositories if path not in used], list(filter(os.path.isdir, [folders.cache_dir()]))


def _last_apply(state: State, folder: str) -> LastApply | None:
    ledger = state.read(os.path.join(folder, os.path.basename(state.ledger_path)))
    return LastApply.from_json(ledger["selection"]) if ledger and ledger["selection"] else None


def _pis(state: State, others: list[str], staying_launchers: list[str]) -> tuple[list[str], list[str]]:
    """The private releases of pi to delete, and those that another launcher still runs. Node goes with the last."""
    data_dir = folders.data_dir()
    if os.path.islink(data_dir):  # It may serve other homes.
        return [], [data_dir]
    scripts = [launcher.script for launcher in _other_launchers(state, others, staying_launchers)]
    releases = [entry.path for entry in REAL.listing(os.path.join(data_dir, "pi"))]
    used = [path for path in releases if any(folders.is_within(script, path) for script in scripts)]
    if not used:
        return [data_dir], []
    return [path for path in releases if path not in used], used


def _other_launchers(state: State, others: list[str], staying: list[str]) -> Iterator[Launcher]:
    record = os.path.basename(locate.launcher_record(state.root))
    recorded = [os.fsdecode(REAL.read(os.path.join(folder, record)) or b"") for folder in others]
    yield from filter(None, map(launcher_at, staying + recorded))
    for command in filter(None, (os.environ.get("RECONCILE_PI"), shutil.which("pi"))):
        if (launcher := launcher_at(command)) and os.path.realpath(launcher.agent_dir) != os.path.realpath(state.root):
            yield launcher


def _delete(files: list[tuple[str, str]]) -> None:
    for _, path in files:
        folders.remove(path)
    for state_folder in (path for kind, path in files if kind == STATE):
        with suppress(OSError):  # These two go only if nothing else is in them.
            os.rmdir(os.path.dirname(state_folder))
            os.rmdir(folders.state_dir())
