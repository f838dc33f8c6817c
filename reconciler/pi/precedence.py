"""Where pi looks for resources, which of two with one name it takes, and what switches one off."""

import os
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from reconciler.disk import REAL, Disk
from reconciler.documents.values import Json
from reconciler.pi import discovery, facts
from reconciler.pi.filters import Filters, IgnoreFiles, includes_among, is_glob
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.pi.resource_kinds import EXTENSIONS, SKILLS, TEMPLATES, ResourceKind
from reconciler.system import folders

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
    # pi may come across one file in several places. The first that it does not pass over decides.
    is_passed_over: bool = False  # An ignore file hides it, say, or its project is not trusted.
    is_listed: bool = False  # The settings name it, or a folder above it.


class ConfigFolder(NamedTuple):
    """The agent directory, or a project's `.pi`."""

    name: str  # `user` or `project`
    path: str
    settings: dict[str, Json]
    is_trusted: bool = True
    version: str = facts.NEWEST_KNOWN  # The version of the pi that reads it.
    disk: Disk = REAL

    def unless_untrusted(self, item: Item) -> Item:
        if self.is_trusted:
            return item
        return item._replace(state=UNTRUSTED, detail="this project is not trusted", is_passed_over=True)


def ranked(found: list[Item]) -> list[Item]:
    """Of those that pi would take under one name, the first shadows the rest."""
    winners: dict[str, Item] = {}
    items = []
    for item in found:
        if item.state == ACTIVE and winners.setdefault(item.name, item) is not item:
            item = item._replace(state=SHADOWED, shadowed_by=winners[item.name].path)
        items.append(item)
    return items


def judged(item: Item, why_off: str, fault: str) -> Item:
    if why_off:
        return item._replace(state=DISABLED, detail=why_off)
    return item._replace(state=INVALID, detail=fault) if fault else item


def ignore_reason(ignore_file: str) -> str:
    return f"{folders.contract_home(ignore_file)} ignores it"


class _SearchPlace(NamedTuple):
    path: str
    origin: str
    is_listed: bool
    filters: Filters
    ignore_files: IgnoreFiles


class Search:
    """pi's search for one kind of resource: the paths in the settings, then its folder, then the shared ones.

    The questions about one file also hold for a file that is not there yet, so a plan can ask them.
    """

    def __init__(self, kind: ResourceKind, config: ConfigFolder) -> None:
        self.kind, self.config, self.disk = kind, config, config.disk
        self.root = f"{config.path}/{kind.folder}"
        self.known: dict[str, str] = {}  # The name that each of these files is about to have, whatever it says now.
        entries = discovery.entries_of(config.settings.get(kind.folder))
        includes = includes_among(entries)
        self._globs = list(filter(is_glob, includes))
        paths = [folders.as_path(entry.strip()) for entry in includes if not is_glob(entry)]
        self.listed = [os.path.normpath(os.path.join(config.path, path)) for path in paths]
        self.folders = {self.root: config.name} | (_shared_skill_folders(config) if kind is SKILLS else {})

        def place(path: str, origin: str, is_listed: bool) -> _SearchPlace:
            # For ~/.agents/skills, as for pi's own folders, filters are relative to the folder above.
            base = config.path if is_listed else os.path.dirname(path)
            ignore_files = IgnoreFiles(self.disk, path, config.version)
            return _SearchPlace(path, origin, is_listed, Filters(entries, base, config.version), ignore_files)

        origin = "settings" if config.name == "user" else "project settings"
        self._places = [place(path, origin, True) for path in self.listed]  # the strongest first
        self._places += [place(path, origin, False) for path, origin in self.folders.items()]

    @cached_property
    def files_by_name(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = {}
        for place in self._places:
            for found in discovery.find(
                self.disk, self.kind.folder, place.path, deep=place.is_listed, known=self.known
            ):
                if not found.fault:
                    files.setdefault(found.name, []).append(found.path)
        return files

    @cached_property
    def covering_file(self) -> str | None:
        """A SKILL.md or an index directly in the folder makes pi take the whole folder for one resource."""
        if self.kind is SKILLS and self.disk.is_file(f"{self.root}/{SKILL_FILE}"):
            return f"{self.root}/{SKILL_FILE}"
        return next(iter(discovery.extension_entries(self.disk, self.root)), None) if self.kind is EXTENSIONS else None

    def sightings(self) -> Iterator[Item]:
        for place in self._places:
            root, _, is_listed, _, ignore_files = place
            for found in discovery.find(self.disk, self.kind.folder, root, deep=is_listed, ignore_files=ignore_files):
                hiding = found.ignored_by
                item = Item(found.name, found.path, place.origin, is_passed_over=bool(hiding), is_listed=is_listed)
                why_off = ignore_reason(hiding) if hiding else self._why_filtered(place, found.path)
                yield judged(item, why_off, found.fault)
        if self.kind is EXTENSIONS and (cover := self.covering_file):
            loaded = discovery.extension_entries(self.disk, self.root)
            for path in discovery.files_inside(self.disk, "extensions", self.root):
                if path not in loaded:
                    name = os.path.relpath(path, self.root).split("/")[0]
                    yield Item(name, path, self.config.name, SHADOWED, shadowed_by=cover, is_passed_over=True)

    def looks_at(self, file: str) -> bool:
        return self._rank(file) < len(self._places)

    def rivals(self, name: str, file: str) -> tuple[list[str], list[str]]:
        """The other files of this name that pi would take before this one, and those that it would take after."""
        if self.kind is TEMPLATES and not self.listed and file.startswith(self.root + "/"):
            return [], []  # A template is named by its file, so one folder cannot hold two with one name.
        others = [path for path in self.files_by_name.get(name, ()) if path != file]
        if not others or self.kind is EXTENSIONS:  # pi loads every extension, whatever its name
            return [], []
        links = [path for path in others if self.disk.real_path(path) == self.disk.real_path(file)]
        own = min((self._rank(path), path) for path in (file, *links))
        others = [path for path in others if path not in links and not self.why_off(path)]
        stronger = [path for path in others if (self._rank(path), path) < own]
        return stronger, [path for path in others if path not in stronger]

    def why_off(self, file: str, own_folder: str | None = None) -> str:
        """The entry of the settings, or the ignore file, that keeps pi from a file.

        `own_folder` is as for `IgnoreFiles.hiding`.
        """
        reason = ""
        for place in self._places:
            if not folders.is_within(file, place.path):
                continue
            is_loose_skill = self.kind is SKILLS and not file.endswith("/" + SKILL_FILE)
            if is_loose_skill and place.is_listed and place.path not in (file, os.path.dirname(file)):
                continue  # In a folder that the settings name, pi takes loose skills only from the top.
            is_tested = file not in (place.path, self.covering_file if self.kind is EXTENSIONS else None)
            ignore_file = is_tested and discovery.ignored_by(self.kind.folder, file, place.ignore_files, own_folder)
            if not ignore_file:
                return self._why_filtered(place, file)
            reason = reason or ignore_reason(ignore_file)
        return reason

    def _why_filtered(self, place: _SearchPlace, file: str) -> str:
        includes = self._globs if place.is_listed else []
        return place.filters.why_off(file, includes, f" in the `{self.kind.folder}` setting")

    def _rank(self, file: str) -> int:
        for rank, place in enumerate(self._places):
            if folders.is_within(file, place.path):
                return rank
        return len(self._places)


def _shared_skill_folders(config: ConfigFolder) -> dict[str, str]:
    shared = discovery.shared_skills_dir()
    if config.name == "user":
        return {shared: "shared"}
    found = {}
    for folder in folders.upwards(config.path)[1:]:
        if config.disk.real_path(skills := os.path.join(folder, ".agents/skills")) != config.disk.real_path(shared):
            found[skills] = config.name
        if os.path.exists(f"{folder}/.git"):
            break
    return found
