"""Where pi looks for resources, which of two with one name it takes, and what switches one off."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from reconciler import disk, folders
from reconciler.documents.values import Json
from reconciler.pi import discovery
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.pi.resource_kinds import EXTENSIONS, SKILLS, TEMPLATES, ResourceKind

ACTIVE, SHADOWED, DISABLED, UNTRUSTED, INVALID = "active", "shadowed", "disabled", "untrusted", "invalid"
NOT_INSTALLED, UNSUPPORTED = "missing", "unsupported"


class Item(NamedTuple):
    """A resource, package or MCP server that pi comes across, and what becomes of it."""

    name: str
    path: str
    origin: str
    state: str = ACTIVE
    detail: str = ""
    shadowed_by: str | None = None
    package: str | None = None  # the identity of the user's package that brings it


class ConfigFolder(NamedTuple):
    """The agent directory, or a project's `.pi`."""

    name: str  # `user` or `project`
    path: str
    settings: dict[str, Json]
    is_trusted: bool = True

    def unless_untrusted(self, item: Item) -> Item:
        return item if self.is_trusted else item._replace(state=UNTRUSTED, detail="this project is not trusted")


def ranked(found: list[Item]) -> list[Item]:
    """Of those that pi would take under one name, the first shadows the rest."""
    winners: dict[str, Item] = {}
    return [
        each._replace(state=SHADOWED, shadowed_by=winners[each.name].path)
        if each.state == ACTIVE and winners.setdefault(each.name, each) is not each
        else each
        for each in found
    ]


def judged(item: Item, why_off: str, fault: str) -> Item:
    if why_off:
        return item._replace(state=DISABLED, detail=why_off)
    return item._replace(state=INVALID, detail=fault) if fault else item


class Search:
    """pi's search for one kind of resource: the paths in the settings, then its folder, then the shared ones.

    The questions about one file also hold for a file that is not there yet, so a plan can ask them.
    """

    def __init__(self, kind: ResourceKind, config: ConfigFolder) -> None:
        self.kind, self.config = kind, config
        self.root = f"{config.path}/{kind.folder}"
        self.entries = discovery.entries_of(config.settings.get(kind.folder))
        includes = discovery.includes_among(self.entries)
        self._globs = list(filter(discovery.is_glob, includes))
        paths = [folders.expand_home(entry) for entry in includes if not discovery.is_glob(entry)]
        self._listed = [os.path.normpath(os.path.join(config.path, path)) for path in paths]
        self.folders = {self.root: config.name} | (_shared_skill_folders(config) if kind is SKILLS else {})
        self._ignore_files = {folder: discovery.IgnoreFiles(folder) for folder in self.folders}
        self._places = [*self._listed, *self.folders]

    @cached_property
    def _found(self) -> list[tuple[discovery.Found, str]]:
        """Each file with its origin, the strongest first."""
        origin = "settings" if self.config.name == "user" else "project settings"
        found = [(each, origin) for path in self._listed for each in discovery.find(self.kind.folder, path, deep=True)]
        for folder, origin in self.folders.items():
            found += [(each, origin) for each in discovery.find(self.kind.folder, folder)]
        return found

    @cached_property
    def files_by_name(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = {}
        for found, _ in self._found:
            if not found.fault:
                files.setdefault(found.name, []).append(found.path)
        return files

    @cached_property
    def covering_file(self) -> str | None:
        """A SKILL.md or an index directly in the folder makes pi take the whole folder for one resource."""
        if self.kind is SKILLS and disk.is_file(f"{self.root}/{SKILL_FILE}"):
            return f"{self.root}/{SKILL_FILE}"
        return next(iter(discovery.extension_entries(self.root)), None) if self.kind is EXTENSIONS else None

    def items(self) -> Iterator[Item]:
        for (name, path, fault), origin in self._found:
            yield judged(Item(name, path, origin), self.why_off(path), fault)
        if self.kind is EXTENSIONS and self.covering_file:
            loaded = discovery.extension_entries(self.root)
            for path in discovery.files_inside("extensions", self.root):
                if path not in loaded:
                    name = os.path.relpath(path, self.root).split("/")[0]
                    yield Item(name, path, self.config.name, SHADOWED, shadowed_by=self.covering_file)

    def looks_at(self, file: str) -> bool:
        return self._rank(file) < len(self._places)

    def rivals(self, name: str, file: str) -> tuple[list[str], list[str]]:
        """The other files of this name that pi would take before this one, and those that it would take after."""
        if self.kind is TEMPLATES and not self._listed and file.startswith(self.root + "/"):
            return [], []  # a template is named by its file, so one folder cannot hold two of a name
        others = [path for path in self.files_by_name.get(name, ()) if path != file]
        if not others or self.kind is EXTENSIONS:  # pi loads every extension, whatever its name
            return [], []
        links = [path for path in others if os.path.realpath(path) == os.path.realpath(file)]
        own = min((self._rank(path), path) for path in (file, *links))
        others = [path for path in others if path not in links and not self.why_off(path)]
        stronger = [path for path in others if (self._rank(path), path) < own]
        return stronger, [path for path in others if path not in stronger]

    def why_off(self, file: str) -> str:
        """The entry of the settings, or the ignore file, that keeps pi from a file."""
        where, rank = f" in the `{self.kind.folder}` setting", self._rank(file)
        if not len(self._listed) <= rank < len(self._places):
            return discovery.why_filtered_out(file, self.config.path, self.entries, self._globs, where)
        folder = self._places[rank]
        if ignore_file := self._ignore_files[folder].hiding(file):
            return f"{folders.contract_home(ignore_file)} ignores it"
        return discovery.why_filtered_out(file, folder.rpartition("/")[0], self.entries, [], where)

    def _rank(self, file: str) -> int:
        for rank, place in enumerate(self._places):
            if folders.is_within(file, place):
                return rank
        return len(self._places)


def _shared_skill_folders(config: ConfigFolder) -> dict[str, str]:
    shared = discovery.shared_skills_dir()
    if config.name == "user":
        return {shared: "shared"}
    found = {}
    for folder in Path(config.path).parents:
        if os.path.realpath(skills := f"{folder}/.agents/skills") != os.path.realpath(shared):
            found[os.path.normpath(skills)] = config.name
        if os.path.exists(folder / ".git"):
            break
    return found
