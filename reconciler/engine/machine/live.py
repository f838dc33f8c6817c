"""Reading a machine, once for each plan."""

import errno
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from types import MappingProxyType

from reconciler.disk import Disk
from reconciler.disk.overlay import Overlay
from reconciler.disk.places import Places
from reconciler.documents.block import BlockFormat
from reconciler.documents.document import Document
from reconciler.documents.formats import Format
from reconciler.documents.values import MISSING
from reconciler.engine.machine.fence import disk_for
from reconciler.engine.machine.library import Library
from reconciler.engine.machine.read_ahead import in_a_child
from reconciler.engine.model import contents
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.contents import FOLDER, Content, Manifest, Node
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import DOCUMENT_KINDS, FILE_KINDS, DocumentKey, Kind, Location, Target
from reconciler.pi import files, locate
from reconciler.system import folders
from reconciler.system.state_folders import state_folder_of

_BLOCK = BlockFormat()


class Live:
    """The real machine, as seen from one target. Documents and files are read once, and then remembered."""

    is_real = True
    environment: Mapping[str, str] = os.environ

    def __init__(self, target: Target, sources: Disk | None = None) -> None:
        """The profile and its sources are read from `sources`, which may show edits that are not saved yet."""
        self.target, self.root = target, target.root
        self.sources = sources or disk_for(target)
        self.disk = self.sources if self.is_real else Overlay(None)
        self.real_root = self.disk.real_path(self.root)
        self.state_dir = state_folder_of(self.root)
        self.writer = os.path.basename(self.state_dir)  # This tells our temporary files from those of other targets.
        self.library = Library(self.sources, os.path.join(self.state_dir, "content"))
        self.documents: dict[DocumentKey, Document] = {}
        # Temporary folders that stand in for lasting ones, as the export of an old commit does for its work tree.
        self.aliases: dict[str, str] = {target.twin: target.project} if target.twin else {}
        self._real_folders = {self.root: self.real_root, "/": "/"}
        self._nodes: dict[str, Node] = {}
        self._places = Places(self.disk)

    @cached_property
    def pi(self) -> locate.Pi | None:
        return locate.find_and_identify(self.target.agent_dir) if self.is_real else None

    def installed(self, location: Location, look: Callable[[], Value]) -> Value:
        """What is installed at this location, which `look` finds out."""
        return look()

    def path(self, file: str) -> str:
        return file if folders.is_absolute(file) else f"{self.root}/{file}"

    def file_key(self, path: str) -> str:
        """How a location spells this absolute path."""
        for root in (self.root, self.real_root):
            if path.startswith(root + "/"):
                return path[len(root) + 1 :]
        return path

    def lasting_path(self, path: str) -> str:
        """How to write a path of the profile's into a link or a document."""
        stand_in = next((folder for folder in self.aliases if folders.is_within(path, folder)), None)
        return self.aliases[stand_in] + path[len(stand_in) :] if stand_in else path

    def real_folder(self, folder: str) -> str:
        if folder not in self._real_folders:
            parent, name = folders.split(folder)
            real = folder if parent == folder else f"{self.real_folder(parent or '/').rstrip('/')}/{name}"
            self._real_folders[folder] = self.disk.real_path(folder) if self.disk.is_link(folder) else real
        return self._real_folders[folder]

    def real_path(self, location: Location) -> str:
        """Where a write to this location lands."""
        path = self.path(location.file)
        may_be_a_link = location.file not in self._nodes or contents.is_link(self._nodes[location.file])
        if location.kind is not Kind.NODE and may_be_a_link and self.disk.is_link(path):
            return self.disk.real_path(path)
        folder, _, name = path.rpartition("/")
        return f"{self.real_folder(folder or '/').rstrip('/')}/{name}"

    def unlinked_path(self, file: str) -> str:
        """Its real path, unless there are links below the root."""
        return file if folders.is_absolute(file) else f"{self.real_root.rstrip('/')}/{file}"

    def linked_to(self, location: Location) -> str:
        """Its real path if a link below the root leads it elsewhere, and otherwise an empty string.

        A `NODE` stands for a link itself, so only the links above it count.
        """
        real = self.real_path(location)
        return "" if real == self.unlinked_path(location.file) else real

    def place(self, real_path: str) -> str:
        """One name for all the spellings of a path that this disk takes for the same."""
        return self._places.name_for(real_path)

    def format_of(self, kind: Kind, file: str) -> Format:
        return _BLOCK if kind is Kind.BLOCK else files.format_of(file, self.root)

    def document(self, file: str, kind: Kind = Kind.VALUE) -> Document:
        if (kind, file) not in self.documents:
            self.documents[kind, file] = files.read_document(self.root, file, self.format_of(kind, file), self.disk)
        return self.documents[kind, file]

    def read_node(self, path: str, *, follow: bool = False) -> tuple[Node, int]:
        """The content and mode that a path has at this moment. A folder is `FOLDER`, whatever it holds."""
        try:
            found = self.library.look_at(self.disk, path, follow=follow)
        except IsADirectoryError:
            return FOLDER, self.disk.mode(path) & 0o7777
        except OSError as error:
            if error.errno != errno.ELOOP or follow:
                raise
            return contents.link_value(self.disk.link_text(path)), 0
        if found is None:
            return MISSING, 0
        return contents.file_value(found[0], found[1]), found[1]

    def read_for_step(self, path: str) -> tuple[Node, int]:
        """Like `read_node`, but in the form that steps use: the run bit is in the mode and not in the content."""
        value, mode = self.read_node(path)
        return contents.without_run_bit(value), mode

    def node(self, file: str) -> Node:
        """The directory entry itself. A folder is a tree, which covers all that is in it."""
        if file not in self._nodes:
            path = self.path(file)
            value = self.read_node(path)[0]
            self._nodes[file] = self.library.keep_tree(self._manifest(path)) if value == FOLDER else value
        return self._nodes[file]

    def file_value(self, location: Location) -> Node:
        """What a claim on this location is compared with. A claim on a file's content looks through a link."""
        value = self.node(location.file)
        if contents.is_link(value) and location.kind is Kind.FILE:
            target = self.read_node(self.path(location.file), follow=True)[0]
            if target is MISSING or contents.is_regular(target):
                return target
        return value

    def value_at(self, location: Location) -> Value:
        """What a file, a block or a value in a document is now."""
        if location.kind not in DOCUMENT_KINDS:
            return self.file_value(location)
        found: Value = self.document(location.file, location.kind).get(location.path)
        return found

    @contextmanager
    def reading_ahead(self, ledger: Ledger) -> Iterator[None]:
        """While the block runs, a second core finds which files of a large ledger are still as it says."""

        def applied() -> dict[str, Content]:
            files = ((at.file, entry.value) for at, entry in ledger.entries.items() if at.kind in FILE_KINDS)
            return {file: value for file, value in files if contents.is_regular(value)}

        def look() -> Iterator[list[str]]:
            yield [file for file, value in applied().items() if self.read_node(self.path(file))[0] != value]

        self.library.needs_all = not ledger.entries
        with in_a_child(len(ledger.entries), look()) as batches:
            yield
            changed = next(batches, None)
        if changed is not None:
            unchanged = applied()
            for file in changed:
                del unchanged[file]
            self._nodes = unchanged | self._nodes
            self.library.seen_in(lambda: {value.detail: self.path(file) for file, value in unchanged.items()})

    def _manifest(self, folder: str, prefix: str = "") -> Manifest:
        manifest: Manifest = {}
        for entry in self.disk.listing(folder):
            value, mode = self.read_node(entry.path)
            if value is not MISSING:
                manifest[prefix + entry.name] = (value, mode)
            if value == FOLDER:
                manifest |= self._manifest(entry.path, f"{prefix}{entry.name}/")
        return manifest


class EmptyMachine(Live):
    """For plans that must not depend on the real one. It stands for every machine, so nothing is said to be lacking."""

    is_real = False
    environment = MappingProxyType({})
    _applied = Ledger()

    def pretend_applied(self, ledger: Ledger, disk: Disk) -> None:
        """Take on the ledger and the disk that an earlier plan would leave."""
        self._applied, self.disk = ledger, disk
        self.documents, self._nodes, self._real_folders = {}, {}, {"/": "/"}

    def installed(self, location: Location, look: Callable[[], Value]) -> Value:
        return self._applied.value_of(location)
