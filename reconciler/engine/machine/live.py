"""Reading the machine, once for each plan."""

from __future__ import annotations

import errno
import os

from reconciler import disk, folders
from reconciler.documents.block import BlockFormat
from reconciler.documents.document import Document
from reconciler.documents.formats import Format
from reconciler.documents.values import MISSING, Json
from reconciler.engine.model import contents
from reconciler.engine.model.claims import Kind, Location
from reconciler.engine.model.contents import Library, Manifest
from reconciler.pi import files

_BLOCK = BlockFormat()


def format_for(kind: Kind, file: str, agent_dir: str) -> Format:
    return _BLOCK if kind is Kind.BLOCK else files.format_of(file, agent_dir)


def read_node(path: str, library: Library, *, follow: bool = False) -> tuple[Json, int]:
    """The value and mode of a file or link. A folder is `FOLDER`, whatever it holds."""
    try:
        found = disk.read_with_mode(path, flags=0 if follow else os.O_NOFOLLOW)
    except IsADirectoryError:
        return contents.FOLDER, os.stat(path).st_mode & 0o7777
    except OSError as error:
        if error.errno != errno.ELOOP or follow:
            raise
        return contents.link_value(os.readlink(path)), 0
    return (contents.file_value(library.seen_at(path, found[0]), found[1]), found[1]) if found else (MISSING, 0)


class Live:
    """One agent directory and whatever else is claimed. A blank one has nothing in it, and reads nothing."""

    def __init__(self, agent_dir: str, *, blank: bool = False) -> None:
        self.agent_dir = agent_dir
        self.blank = blank
        self.state_dir = folders.agent_state_dir(agent_dir)
        self.library = Library(os.path.join(self.state_dir, "content"))
        self.documents: dict[tuple[Kind, str], Document] = {}
        self.real_agent_dir = os.path.realpath(agent_dir)
        self._real_folders = {agent_dir: self.real_agent_dir, "/": "/"}
        self._nodes: dict[str, Json] = {}
        self.aliases: dict[str, str] = {}  # folders that stand in for others, as an old commit does for its work tree

    def lasting_path(self, path: str) -> str:
        """How to write a path of the profile's into a link or a document."""
        stand_in = next((folder for folder in self.aliases if folders.is_within(path, folder)), None)
        return self.aliases[stand_in] + path[len(stand_in) :] if stand_in else path

    def path(self, file: str) -> str:
        return file if file[0] == "/" else f"{self.agent_dir}/{file}"

    def file_key(self, path: str) -> str:
        """How locations spell an absolute path."""
        for root in (self.agent_dir, self.real_agent_dir):
            if path.startswith(root + "/"):
                return path[len(root) + 1 :]
        return path

    def document(self, file: str, kind: Kind = Kind.VALUE) -> Document:
        if (kind, file) not in self.documents:
            form = format_for(kind, file, self.agent_dir)
            document = Document(form, None, {}) if self.blank else files.read_document(self.agent_dir, file, form)
            self.documents[kind, file] = document
        return self.documents[kind, file]

    def node(self, file: str) -> Json:
        if file not in self._nodes:
            path = self.path(file)
            value = MISSING if self.blank else read_node(path, self.library)[0]
            self._nodes[file] = self.library.tree_value(self._manifest(path)) if value == contents.FOLDER else value
        return self._nodes[file]

    def take_in(self, values: dict[str, str]) -> None:
        """Take the values of regular files that another process has just read."""
        self._nodes = values | self._nodes
        self.library.seen_in({value.partition(":")[2]: self.path(file) for file, value in values.items()})

    def file_value(self, location: Location) -> Json:
        value = self.node(location.file)
        if location.kind is Kind.FILE and value is not MISSING and value.startswith("link:"):
            target = read_node(self.path(location.file), self.library, follow=True)[0]
            return target if contents.is_regular(target) or target is MISSING else value
        return value

    def real_folder(self, folder: str) -> str:
        if folder not in self._real_folders:
            parent, name = os.path.split(folder)
            is_link = not self.blank and disk.is_link(folder)
            real = os.path.realpath(folder) if is_link else os.path.join(self.real_folder(parent), name)
            self._real_folders[folder] = real
        return self._real_folders[folder]

    def real_path(self, location: Location) -> str:
        """Where a write to this location lands."""
        path = self.path(location.file)
        if location.kind is not Kind.NODE and not self.blank and disk.is_link(path):
            return os.path.realpath(path)
        folder, _, name = path.rpartition("/")
        return f"{self.real_folder(folder or '/').rstrip('/')}/{name}"

    def _manifest(self, folder: str, prefix: str = "") -> Manifest:
        manifest: Manifest = {}
        for entry in disk.listing(folder):
            manifest[prefix + entry.name] = node = read_node(entry.path, self.library)
            if node[0] == contents.FOLDER:
                manifest |= self._manifest(entry.path, f"{prefix}{entry.name}/")
        return manifest
