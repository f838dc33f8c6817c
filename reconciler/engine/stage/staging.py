"""From changes to steps: following links, making folders, and refusing what could not be written. Reads only."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from reconciler import disk, folders
from reconciler.documents.document import Document, Draft
from reconciler.documents.values import MISSING
from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Action, Change, Plan
from reconciler.engine.model.contents import FOLDER, Content, Node, without_run_bit
from reconciler.engine.model.ledger import Ledger, Tenure
from reconciler.engine.model.location import FILE_KINDS, DocumentKey, Kind, Location
from reconciler.engine.model.step import Step
from reconciler.engine.store.history import History
from reconciler.engine.store.state import State
from reconciler.errors import Address, Notice


@dataclass
class Staged:
    ledger: Ledger  # As it is once the steps are taken.
    steps: list[Step] = field(default_factory=list)
    drafts: dict[DocumentKey, Draft] = field(default_factory=dict)  # The documents that change.
    errors: list[Notice] = field(default_factory=list)


def stage(plan: Plan, documents: Mapping[DocumentKey, Document], ledger: Ledger, live: Live) -> Staged:
    if not (plan.changes or plan.records):
        return Staged(ledger)
    entries = {location: entry for location, entry in {**ledger.entries, **plan.records}.items() if entry}
    staged = Staged(replace(ledger, entries=entries, containers=dict(ledger.containers), folders=set(ledger.folders)))
    stager = _Stager(staged, live)
    changes = [change for change in plan.changes if change.action is not Action.RELEASE]
    on_files = [change for change in changes if change.location.kind in FILE_KINDS]
    for change in on_files:
        if change.is_removal:
            stager.change_file(change)
    for key, document in documents.items():
        stager.change_document(key, document, [change for change in changes if change.location[:2] == key])
    for change in on_files:
        if not change.is_removal:
            stager.change_file(change)
    stager.prune_folders()
    return staged


def write_refusal(step: Step, address: Address) -> Notice | None:
    """Root may write anything, but a file without write bits says that its owner wants it left alone."""
    paths = [os.path.dirname(step.path)]
    if contents.is_regular(step.before) and "/.git/" not in step.path:  # git makes all its objects read-only.
        paths.append(step.path)
    for path in paths:
        info = disk.info(path)
        if info and not (info.st_mode & 0o222 and os.access(path, os.W_OK)):
            message = f"{folders.contract_home(path)} is read-only"
            return Notice("read-only", message, address, hint="change it where it is managed, or `ignore` it")
    return None


def _turn(change: Change) -> tuple[bool, ...]:
    """What goes makes room for what comes; a container goes after what is in it, and a list is put in order last."""
    return change.traits.ordering, not change.is_removal, change.is_removal and change.traits.container


class _Stager:
    def __init__(self, staged: Staged, live: Live) -> None:
        self.staged, self.live = staged, live
        self.now: dict[str, tuple[Node, int]] = {}  # Each path that the steps so far have changed.
        self.sound_folders: set[str] = set()
        self.replaced: dict[str, str] = {}  # The real path of each link or folder that goes.
        self.umask = os.umask(0o22)
        os.umask(self.umask)

    def refuse(self, notice: Notice) -> None:
        if all(known.message != notice.message for known in self.staged.errors[:100]):
            self.staged.errors.append(notice)

    def node(self, path: str) -> tuple[Node, int]:
        if path in self.now:
            return self.now[path]
        is_new = path.rpartition("/")[0] in self.now
        return (MISSING, 0) if is_new else self.live.read_for_step(path)

    def add(self, path: str, after: Node, mode: int, address: Address, document: DocumentKey | None = None) -> None:
        before, mode_before = self.node(path)
        step = Step(path, before, after, mode_before, mode, address, document)
        is_in_new_folder = path.rpartition("/")[0] in self.now
        if not is_in_new_folder and (refusal := self.live.ask(write_refusal, step, address)):
            self.refuse(refusal)
        self.staged.steps.append(step)
        self.now[path] = (after, mode)

    def real_path(self, location: Location, address: Address) -> str:
        path = folder = self.live.path(location.file)
        while folder and self.replaced:
            if folder in self.replaced:
                return self.replaced[folder] + path[len(folder) :]
            folder = folder.rpartition("/")[0]
        folder = path.rpartition("/")[0] if location.kind is Kind.NODE else path
        while folder and folder not in self.sound_folders:
            if self.live.ask(disk.is_link, folder) and not os.path.exists(folder):
                message = f"{folders.contract_home(folder)} is a link to {os.readlink(folder)}, which does not exist"
                self.refuse(Notice("dangling-link", message, address, hint="restore its target, or remove the link"))
            self.sound_folders.add(folder)
            folder = folder.rpartition("/")[0]
        return self.live.real_path(location)

    def make_folder(self, folder: str, address: Address) -> None:
        if not folder or self.now.get(folder, (None,))[0] == FOLDER:
            return
        if folder not in self.now and folder.rpartition("/")[0] not in self.now and self.live.ask(disk.is_dir, folder):
            return
        self.make_folder(folder.rpartition("/")[0], address)
        if self.node(folder)[0] is not MISSING:
            message = f"{folders.contract_home(folder)} is a file, expected a directory"
            self.refuse(Notice("not-a-directory", message, address, hint="move it away"))
            return
        is_private = folders.is_within(folder, self.live.real_folder(self.live.state_dir))
        self.add(folder, FOLDER, 0o700 if is_private else 0, address)
        if not folders.is_within(self.live.real_root, folder) and not is_private:
            self.staged.ledger.folders.add(self.live.file_key(folder))

    def clear(self, path: str, address: Address) -> None:
        """Remove a file, a link, or a folder with all that is in it. A link is never entered."""
        value = self.node(path)[0]
        if value == FOLDER:
            if path in self.now:  # This run restores the folder, so it is not on the disk yet.
                inside = [each for each in self.now if each.rpartition("/")[0] == path]
            else:
                inside = [entry.path for entry in disk.listing(path)]
            for each in inside:
                self.clear(each, address)
            self.staged.ledger.folders.discard(self.live.file_key(path))
        if value is not MISSING:
            self.add(path, MISSING, 0, address)

    def displace(self, change: Change, path: str) -> None:
        """Clear a path. If it is a folder, the ledger remembers it without the files that this run has dropped."""
        ledger, start = self.staged.ledger, len(self.staged.steps)
        if not contents.is_tree(change.before) or ledger.prior_of(change.location) != change.before:
            self.clear(path, change.address)
            return
        our_folders = set(ledger.folders)
        self.clear(path, change.address)
        manifest: contents.Manifest = {}
        for step in self.staged.steps[start:-1]:
            name, value = step.path[len(path) + 1 :], step.before
            if contents.is_regular(value):
                value = contents.file_value(value.detail, step.mode_before)
            is_our_folder = self.live.file_key(step.path) in our_folders
            if value is not MISSING and (not is_our_folder or any(each.startswith(f"{name}/") for each in manifest)):
                manifest[name] = (value, step.mode_before)
        prior = self.live.library.keep_tree(manifest)
        ledger.entries[change.location] = ledger.entries[change.location]._replace(prior=prior)

    def change_file(self, change: Change) -> None:
        address, after = change.address, change.after
        path = self.real_path(change.location, address)
        if change.location.kind is Kind.FILE and contents.is_link(change.before):
            message = f"{change.location.file} is a link to a directory, expected a file"
            self.refuse(Notice("not-a-file", message, address, hint="remove the link"))
            return
        found, mode = self.node(path)
        if found is not MISSING and not (contents.is_regular(found) and contents.is_regular(after)):
            self.displace(change, path)
            if not contents.is_regular(found):
                self.replaced[self.live.path(change.location.file)] = path
            mode = 0
        if not isinstance(after, Content):
            return
        if not change.is_removal and (rival := self.rival(change.location, after, path)):
            message = f"a link makes this the same file as {'/'.join(rival)}, which has other content"
            self.refuse(Notice("overlap", message, address, change.origin))
        self.make_folder(path.rpartition("/")[0], address)
        if contents.is_tree(after):
            self.add(path, FOLDER, self.former_mode(path, FOLDER, 0o700), address)
            for name, (value, mode) in sorted(self.live.library.read_tree(after).items()):
                self.add(f"{path}/{name}", without_run_bit(value), mode, address)
        else:
            if change.action is Action.RESTORE and not mode and contents.is_regular(after):
                mode = self.former_mode(path, without_run_bit(after), 0o600)
            self.add(path, without_run_bit(after), self.mode_after(change, mode), address)

    @cached_property
    def linked(self) -> dict[str, list[Location]]:
        by_real_path: dict[str, list[Location]] = {}
        for location, entry in self.staged.ledger.entries.items():
            if entry.linked_to:
                by_real_path.setdefault(entry.linked_to, []).append(location)
        return by_real_path

    def rival(self, location: Location, wanted: Content, path: str) -> Address | None:
        """Another claim on the file at this real path, which wants something else of it."""
        for other in (*self.linked.get(path, ()), Location(Kind.FILE, self.live.file_key(path))):
            entry = self.staged.ledger.entries.get(other)
            if other == location or entry is None or entry.tenure is Tenure.YIELDED:
                continue
            differs = not isinstance(entry.value, Content) or without_run_bit(entry.value) != without_run_bit(wanted)
            if differs and self.real_path(other, entry.address) == path:
                return entry.address
        return None

    def former_mode(self, path: str, value: Node, private: int) -> int:
        """The mode that something had when we displaced it. Where the history no longer says, it comes back private."""
        steps = (step for record in reversed(History(State(self.live.root)).load()[0]) for step in record.steps)
        return next((step.mode_before for step in steps if (step.path, step.before) == (path, value)), private)

    def mode_after(self, change: Change, mode: int) -> int:
        if change.traits.secret:
            return 0o700 if contents.is_program(change.after) else 0o600
        if contents.is_program(change.after):
            # Whoever may read the file may run it.
            return mode | 0o100 | (mode & 0o044) >> 2 if mode else 0o777 & ~self.umask
        return mode & ~0o111 if contents.is_program(change.before) else mode

    def change_document(self, key: DocumentKey, document: Document, changes: list[Change]) -> None:
        ledger = self.staged.ledger
        draft = Draft(document, ledger.containers_in(*key))
        if () in draft.containers and self.live.ask(disk.is_link, self.live.path(key[1])):
            del draft.containers[()]  # We made the file, but the user has since moved it and linked it here.
        entries = {location.path: entry for location, entry in ledger.entries.items() if location[:2] == key}
        declared = {path for path, entry in entries.items() if entry.traits.container}
        for change in sorted(changes, key=_turn):
            change.make_in(draft, declared)
        data = draft.data() if changes else document.data
        in_use = {path[:length] for path in entries for length in range(len(path) + 1)} if data is not None else set()
        ledger.containers = {place: old for place, old in ledger.containers.items() if place[:2] != key}
        ledger.containers |= {Location(*key, path): old for path, old in draft.containers.items() if path in in_use}
        if not changes:
            return
        self.staged.drafts[key] = draft
        address = changes[0].address
        path = self.real_path(Location(*key), address)
        is_secret = any(change.traits.secret and not change.is_removal for change in changes)
        after = self.live.library.keep_file(data)
        if data is not None:
            self.make_folder(path.rpartition("/")[0], address)
        # The step starts from the bytes that were planned on, though pi may have saved the file since.
        before = self.live.library.keep_file(document.data)
        mode = self.now[path][1] if path in self.now else document.mode  # A drop may have just restored it.
        self.now[path] = (before, mode)
        self.add(path, after, 0o600 if is_secret else mode, address, key)

    def prune_folders(self) -> None:
        """Remove the folders that we made and that the steps leave empty."""
        in_use = {path.rpartition("/")[0] for path, (value, _) in self.now.items() if value is not MISSING}
        emptied = {path.rpartition("/")[0] for path, (value, _) in self.now.items() if value is MISSING} - in_use
        while emptied:
            deepest = max(folder.count("/") for folder in emptied)
            for folder in sorted(folder for folder in emptied if folder.count("/") == deepest):
                emptied.remove(folder)
                is_ours = self.live.file_key(folder) in self.staged.ledger.folders and folder not in self.now
                if (
                    is_ours
                    and folder not in in_use
                    and all(self.now.get(entry.path, (None,))[0] is MISSING for entry in disk.listing(folder))
                ):
                    self.clear(folder, ())
                    emptied.add(folder.rpartition("/")[0])
