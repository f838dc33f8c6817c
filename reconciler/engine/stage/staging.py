"""From changes to steps: following links, making folders, and refusing what could not be written."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from reconciler.disk import Disk
from reconciler.documents.document import Document, Draft
from reconciler.documents.values import MISSING, same
from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Action, Change, Plan
from reconciler.engine.model.contents import FOLDER, Content, Node, without_run_bit
from reconciler.engine.model.ledger import Entry, Ledger, Tenure
from reconciler.engine.model.location import FILE_KINDS, INSTALLATION_KINDS, DocumentKey, Kind, Location
from reconciler.engine.model.step import Step
from reconciler.engine.stage.leaks import leaks
from reconciler.engine.stage.step_list import StepList
from reconciler.engine.store.history import History
from reconciler.engine.store.state import State
from reconciler.system import folders
from reconciler.system.errors import Address, Notice


@dataclass(frozen=True)
class Staged:
    ledger: Ledger  # The ledger as it will be once the steps are taken.
    steps: list[Step] = field(default_factory=list)
    drafts: dict[DocumentKey, Draft] = field(default_factory=dict)  # The documents that change.
    errors: list[Notice] = field(default_factory=list)
    disk: Disk | None = None  # As the steps leave it, if there are any.


def stage(plan: Plan, documents: Mapping[DocumentKey, Document], ledger: Ledger, live: Live) -> Staged:
    """Work out the writes that carry out a plan, and the ledger that results. Nothing is written yet."""
    if not (plan.changes or plan.records):
        return Staged(ledger)
    entries = {location: entry for location, entry in {**ledger.entries, **plan.records}.items() if entry}
    ledger = replace(ledger, entries=entries, containers=dict(ledger.containers), folders=set(ledger.folders))
    stager = _Stager(ledger, live)
    changes = [change for change in plan.changes if change.action is not Action.RELEASE]
    stager.steps.note_removed_node_modules(changes)
    on_files = [change for change in changes if change.location.kind in FILE_KINDS]
    for change in on_files:
        if change.is_removal:
            stager.change_file(change)
    stager.remove_old_spellings([change for change in on_files if change.renames])
    for key, document in documents.items():
        stager.change_document(key, document, [change for change in changes if change.location[:2] == key])
    for change in on_files:
        if not change.is_removal:
            stager.change_file(change)
    stager.remove_emptied_folders()
    for notice in _overlaps(changes, ledger, lambda location: live.place(stager.real_path(location))):
        stager.steps.refuse(notice)
    for notice in leaks(stager.steps.steps, live, ledger.secrets().values(), stager.paths_from_profile):
        stager.steps.refuse(notice)
    return Staged(ledger, stager.steps.steps, stager.drafts, list(stager.steps.refusals.values()), stager.steps.after)


def _order_in_document(change: Change) -> tuple[bool, ...]:
    """A sort key. Removals come first, with a container after its content, and a list is put in order last."""
    return change.traits.ordering, not change.is_removal, change.is_removal and change.traits.container


class _Stager:
    def __init__(self, ledger: Ledger, live: Live) -> None:
        self.ledger, self.live, self.steps = ledger, live, StepList(live)
        self.drafts: dict[DocumentKey, Draft] = {}
        self.checked_for_dangling: set[str] = set()
        self.folders_of_pruned_files: set[str] = set()
        self.paths_from_profile: set[str] = set()
        self.modes_before_rename: dict[Location, int] = {}

    def real_path(self, location: Location) -> str:
        """Where a write lands, once the steps so far are taken."""
        return self.steps.after.real_path(self.live.path(location.file), follow=location.kind is not Kind.NODE)

    def path_to_write(self, location: Location, address: Address) -> str:
        """The real path to write to. A broken link on the way there is refused."""
        path, disk = self.live.path(location.file), self.steps.after
        if (real := self.real_path(location)) == path:  # No link leads anywhere else.
            return real
        folder = path.rpartition("/")[0] if location.kind is Kind.NODE else path
        while folder and folder not in self.checked_for_dangling:
            if (text := disk.link_text(folder)) and not (disk.exists(folder) or self.live.disk.exists(folder)):
                message = f"{folders.contract_home(folder)} is a link to {text}, which does not exist"
                hint = "restore its target, or remove the link"
                self.steps.refuse(Notice("dangling-link", message, address, hint=hint))
            self.checked_for_dangling.add(folder)
            folder = folder.rpartition("/")[0]
        return real

    def make_folder_for(self, path: str, address: Address) -> None:
        for folder in self.steps.after.missing_folders(path.rpartition("/")[0]):
            if self.steps.node(folder)[0] is not MISSING:
                message = f"{folders.contract_home(folder)} is a file, expected a directory"
                self.steps.refuse(Notice("not-a-directory", message, address, hint="move it away"))
                return
            is_private = folders.is_within(folder, self.live.real_folder(self.live.state_dir))
            self.steps.add(folder, FOLDER, 0o700 if is_private else 0, address)
            if not folders.is_within(self.live.real_root, folder) and not is_private:
                self.ledger.folders.add(self.live.file_key(folder))

    def clear(self, path: str, address: Address) -> list[Step]:
        cleared = self.steps.clear(path, address)
        self.ledger.folders.difference_update(self.live.file_key(step.path) for step in cleared)
        return cleared

    def displace(self, change: Change, path: str) -> None:
        """Remove what is at a path to make room for a change.

        If that is a folder which a later drop will restore, the ledger's copy of it leaves out the files that this run
        has dropped, and the folders that we made only for them.
        """
        if not contents.is_tree(change.before) or self.ledger.prior_of(change.location) != change.before:
            self.clear(path, change.address)
            return
        our_folders = set(self.ledger.folders)
        manifest: contents.Manifest = {}
        *steps_inside, _step_for_the_folder = self.clear(path, change.address)
        for step in steps_inside:
            name, value = step.path[len(path) + 1 :], step.before
            if contents.is_regular(value):
                value = contents.file_value(value.detail, step.mode_before)
            is_our_folder = self.live.file_key(step.path) in our_folders
            if value is not MISSING and (not is_our_folder or any(each.startswith(f"{name}/") for each in manifest)):
                manifest[name] = (value, step.mode_before)
        prior = self.live.library.keep_tree(manifest)
        self.ledger.entries[change.location] = self.ledger.entries[change.location]._replace(prior=prior)

    def remove_old_spellings(self, renamed: list[Change]) -> None:
        """Writing to a file under another spelling would keep its name, so it is removed and then made again."""
        for change in renamed:
            path = self.real_path(change.renames or change.location)
            self.modes_before_rename[change.location] = self.steps.node(path)[1]
            self.clear(path, change.address)
        if renamed:
            self.remove_emptied_folders()

    def change_file(self, change: Change) -> None:
        address, after = change.address, change.after
        path = self.path_to_write(change.location, address)
        if change.location.kind is Kind.FILE and contents.is_link(change.before):
            message = f"{change.location.file} is a link to a directory, expected a file"
            self.steps.refuse(Notice("not-a-file", message, address, hint="remove the link"))
            return
        found, mode = self.steps.node(path)
        if found is not MISSING and not (contents.is_regular(found) and contents.is_regular(after)):
            self.displace(change, path)
            mode = 0
        if not isinstance(after, Content):
            if change.traits.pruned:
                self.note_folders_of_pruned_file(change, path)
            return
        self.make_folder_for(path, address)
        if contents.is_tree(after):
            self.steps.add(path, FOLDER, self.former_mode(path, FOLDER, 0o700), address)
            for name, (value, mode) in sorted(self.live.library.read_tree(after).items()):
                self.steps.add(f"{path}/{name}", without_run_bit(value), mode, address)
            return
        if not change.is_removal:
            self.paths_from_profile.add(path)
        if change.renames:
            mode = self.modes_before_rename[change.location]
        elif change.action is Action.RESTORE and not mode and contents.is_regular(after):
            mode = self.former_mode(path, without_run_bit(after), 0o600)
        self.steps.add(path, without_run_bit(after), self.mode_after(change, mode), address)

    def former_mode(self, path: str, value: Node, private_mode: int) -> int:
        """The mode that something had when we displaced it. Where the history no longer says, it comes back private."""
        steps = (step for record in reversed(History(State(self.live.root)).load()[0]) for step in record.steps)
        return next((step.mode_before for step in steps if (step.path, step.before) == (path, value)), private_mode)

    def mode_after(self, change: Change, mode: int) -> int:
        """The mode to write a file with, given the mode that it has. A mode of 0 leaves the choice to the umask."""
        if change.traits.secret:
            return 0o700 if contents.is_program(change.after) else 0o600
        if contents.is_program(change.after):
            return contents.runnable(mode) if mode else 0o777 & ~folders.umask()
        return mode & ~0o111 if contents.is_program(change.before) else mode

    def change_document(self, key: DocumentKey, document: Document, changes: list[Change]) -> None:
        ledger = self.ledger
        draft = Draft(document, ledger.containers_in(*key))
        we_made_the_file = () in draft.containers
        if we_made_the_file and self.live.disk.is_link(self.live.path(key[1])):
            # The user has since moved it and linked it here, so it is no longer ours to delete.
            del draft.containers[()]
        entries = {location.path: entry for location, entry in ledger.entries.items() if location[:2] == key}
        declared_containers = {path for path, entry in entries.items() if entry.traits.container}
        for change in sorted(changes, key=_order_in_document):
            change.make_in(draft, declared_containers)
        data = draft.data() if changes else document.data
        in_use = {path[:length] for path in entries for length in range(len(path) + 1)} if data is not None else set()
        ledger.containers = {place: old for place, old in ledger.containers.items() if place[:2] != key}
        ledger.containers |= {Location(*key, path): old for path, old in draft.containers.items() if path in in_use}
        if not changes:
            return
        self.drafts[key] = draft
        address, library = changes[0].address, self.live.library
        path = self.path_to_write(Location(*key), address)
        if data is not None:
            self.make_folder_for(path, address)
        if not all(change.is_removal for change in changes):
            self.paths_from_profile.add(path)
        # A drop may have just restored the file, with its old mode.
        mode = self.steps.node(path)[1] if self.steps.has_changed(path) else document.mode
        is_secret = any(change.traits.secret and not change.is_removal for change in changes)
        # The step starts from the bytes that were planned on, though pi may have saved the file since.
        before = library.keep_file(document.data), mode
        self.steps.add(path, library.keep_file(data), 0o600 if is_secret else mode, address, key, before)

    def note_folders_of_pruned_file(self, change: Change, path: str) -> None:
        """When `prune` deletes a file, its folders may go too, though we did not make them.

        That holds for all its folders inside the root. Outside the root, it holds only for those of the file's own
        unit.
        """
        depth_in_unit = len(change.address) - change.units[0] if change.units else 0
        folder = path.rpartition("/")[0]
        while depth_in_unit > 0 or folder.startswith(self.live.real_root + "/"):
            self.folders_of_pruned_files.add(folder)
            folder, depth_in_unit = folder.rpartition("/")[0], depth_in_unit - 1

    def remove_emptied_folders(self) -> None:
        """Remove the folders that we made and that the steps leave empty, the deepest first."""
        emptied = {step.path.rpartition("/")[0] for step in self.steps.steps if step.after is MISSING}
        while emptied:
            deepest = max(folder.count("/") for folder in emptied)
            for folder in sorted(folder for folder in emptied if folder.count("/") == deepest):
                emptied.remove(folder)
                is_ours = self.live.file_key(folder) in self.ledger.folders or folder in self.folders_of_pruned_files
                if is_ours and not self.steps.has_changed(folder) and not self.steps.inside(folder):
                    self.clear(folder, ())
                    emptied.add(folder.rpartition("/")[0])


def _overlaps(changes: list[Change], ledger: Ledger, place_of: Callable[[Location], str]) -> Iterator[Notice]:
    """Each two claims that reach one file by different names, and want different things of it.

    `ledger` is the one after the run. Only writes are checked, since claims that are all met cannot clash.
    """
    writes = [change for change in changes if not change.is_removal and change.location.kind not in INSTALLATION_KINDS]
    if not writes:
        return
    by_name: dict[Location, list[tuple[Location, Entry]]] = {}
    for location, entry in ledger.entries.items():
        if location.kind not in INSTALLATION_KINDS and entry.tenure is not Tenure.YIELDED:
            by_name.setdefault(_whole_file(location), []).append((location, entry))
    places = {name: place_of(name) for name in by_name}
    names_at: dict[str, list[Location]] = {}
    for name, place in places.items():
        names_at.setdefault(place, []).append(name)
    for change in writes:
        for name in names_at.get(places.get(_whole_file(change.location), ""), ()):
            if name.file == change.location.file:
                continue
            for location, entry in by_name[name]:
                if _clash(change, location, entry):
                    first, second = sorted((change.location.file, name.file))
                    message = f"{first} and {second} are two names of one file, and the profile wants different content"
                    hint = f"if one is a link, remove it; otherwise declare either this or {'/'.join(entry.address)}"
                    yield Notice("overlap", message, change.address, change.origin, hint)


def _whole_file(location: Location) -> Location:
    return location._replace(path=()) if location.path else location


def _clash(change: Change, location: Location, entry: Entry) -> bool:
    if isinstance(change.after, Content) and isinstance(entry.value, Content):
        return contents.without_run_bit(change.after) != contents.without_run_bit(entry.value)
    if change.location.kind is not location.kind:
        return MISSING not in (change.after, entry.value)
    ours, theirs = change.location.path, location.path
    if location.kind is Kind.VALUE and (change.traits.container or entry.traits.container):
        return False
    is_nested = ours[: len(theirs)] == theirs[: len(ours)]
    return is_nested and not (ours == theirs and same(change.after, entry.value))
