"""What of the user's exists only in our state, and so would be lost with it."""

from collections.abc import Container, Iterator, Mapping

from reconciler.documents import parsing
from reconciler.documents.document import Draft
from reconciler.documents.values import MISSING, same
from reconciler.engine.installers.attempt import edits_lost_with
from reconciler.engine.installers.base import folder_of
from reconciler.engine.installers.dependencies import saved_name
from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Plan
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.contents import Node
from reconciler.engine.model.ledger import Ledger, Tenure
from reconciler.engine.model.location import DOCUMENT_KINDS, FILE_KINDS, DocumentKey, Kind, Location
from reconciler.engine.model.step import Step
from reconciler.engine.stage.schedule import Schedule
from reconciler.engine.store.history import History
from reconciler.engine.store.saved import SavedFolders
from reconciler.engine.store.state import State
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, ReconcileError

_INSTALLED = (Kind.PACKAGE, Kind.DEPENDENCIES)
_CODE = "only-copy"
_HINT = "take it back with `reconcile rollback`, or leave --purge out; --force deletes it"


def only_copies(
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
    yield from saved_folders(state, but=returning)
    going = [each.location for each in schedule.plan.changes if each.is_removal and each.location.kind in _INSTALLED]
    installed = [folder_of(live, location) for location in going]
    yield from map(_folder_notice, dict.fromkeys([*schedule.copies.values(), *edits_lost_with(live, installed)]))
    for notice in damaged:
        yield notice._replace(code=_CODE, hint="it may hold something of yours; --force deletes it")


def saved_folders(state: State, but: Container[str] = ()) -> list[Notice]:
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
