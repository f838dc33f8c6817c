"""Every skill, template, extension and theme that pi would come across in a folder, and what becomes of each."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from reconciler import disk, folders
from reconciler.documents.values import Json
from reconciler.pi import discovery, files, frontmatter
from reconciler.pi.catalog import glob_matches
from reconciler.pi.discovery import Found
from reconciler.pi.locate import read_manifest
from reconciler.pi.sources import Source, parse_source
from reconciler.pi.trust import is_trusted, read_leniently

ACTIVE, SHADOWED, DISABLED, UNTRUSTED, INVALID = "active", "shadowed", "disabled", "untrusted", "invalid"


class Scope(NamedTuple):
    """The agent directory, or a project's `.pi`."""

    name: str  # `user` or `project`
    folder: str
    settings: dict[str, Json]
    is_trusted: bool = True

    def array(self, key: str) -> list[Json]:
        value = self.settings.get(key)
        return value if isinstance(value, list) else []

    def packages(self) -> Iterator[tuple[Source, dict[str, Json]]]:
        """Each source, with its filters."""
        for entry in self.array("packages"):
            if text := files.package_source(entry):
                yield parse_source(text, self.folder), entry if isinstance(entry, dict) else {}


class Holding(NamedTuple):
    name: str
    path: str
    origin: str
    state: str = ACTIVE
    detail: str = ""
    shadowed_by: str | None = None
    package: str | None = None  # the identity of the user's package that brings it


def scopes(agent_dir: str, cwd: str) -> list[Scope]:
    """The stronger first."""
    project = os.path.join(cwd, ".pi")
    return [
        Scope("project", project, read_leniently(f"{project}/{files.SETTINGS}"), is_trusted(cwd, agent_dir)),
        Scope("user", agent_dir, read_leniently(f"{agent_dir}/{files.SETTINGS}")),
    ]


def holdings(kind: str, both: list[Scope]) -> list[Holding]:
    """In the order in which they outrank each other. `kind` is the name of their array in the settings."""
    found = [_as_trusted(each, scope) for scope in both for each in _top_level(kind, scope)]
    seen_packages: set[str] = set()
    for scope in both:
        for source, filters in scope.packages():
            if source.identity not in seen_packages:
                found += [_as_trusted(each, scope) for each in _in_package(kind, scope, source, filters)]
            seen_packages |= {source.identity} if scope.is_trusted else set()
    by_file: dict[str, Holding] = {}  # pi takes a file once, however many links lead to it
    for each in found:
        real = os.path.realpath(each.path)
        if real not in by_file or by_file[real].state == UNTRUSTED:
            by_file.pop(real, None)
            by_file[real] = each
    return list(by_file.values()) if kind == "extensions" else ranked(list(by_file.values()))


def ranked(found: list[Holding]) -> list[Holding]:
    """Of those that pi would take under one name, the first shadows the rest."""
    winners: dict[str, Holding] = {}
    return [
        each._replace(state=SHADOWED, shadowed_by=winners[each.name].path)
        if each.state == ACTIVE and winners.setdefault(each.name, each) is not each
        else each
        for each in found
    ]


def _as_trusted(holding: Holding, scope: Scope) -> Holding:
    return holding if scope.is_trusted else holding._replace(state=UNTRUSTED, detail="this project is not trusted")


def _top_level(kind: str, scope: Scope) -> Iterator[Holding]:
    array = [entry for entry in scope.array(kind) if isinstance(entry, str) and entry]
    globs = [entry for entry in array if entry[0] not in "!+-" and _is_glob(entry)]
    for name, path in discovery.named_in_settings(kind, scope.folder, array):
        origin = "settings" if scope.name == "user" else "project settings"
        yield _judged(kind, Holding(name, path, origin), _filtered_out(path, scope.folder, array, globs))
    roots = {f"{scope.folder}/{kind}": scope.name}
    if kind == "skills":
        roots |= _shared_skill_folders(scope)
    for root, origin in roots.items():
        ignore_files = discovery.IgnoreFiles(root)
        for name, path in _in_folder(kind, root):
            off = _filtered_out(path, os.path.dirname(root), array, [])
            if ignore_file := ignore_files.hiding(path):
                off = f"{folders.contract_home(ignore_file)} ignores it"
            yield _judged(kind, Holding(name, path, origin), off)
        if kind == "extensions":
            yield from _eclipsed(root, origin)


def _shared_skill_folders(scope: Scope) -> dict[str, str]:
    shared = discovery.shared_skills_dir()
    if scope.name == "user":
        return {shared: "shared"}
    found = {}
    for folder in Path(scope.folder).parents:
        if os.path.realpath(skills := f"{folder}/.agents/skills") != os.path.realpath(shared):
            found[os.path.normpath(skills)] = scope.name
        if os.path.exists(folder / ".git"):
            break
    return found


def _in_folder(kind: str, root: str) -> list[Found]:
    """With the skills that pi drops, so that the reason can be shown."""
    if kind != "skills":
        return discovery.find(kind, root)
    paths = discovery.skill_files(root, loose=not root.endswith("/.agents/skills"))
    headers = {path: _header(path) for path in paths}
    return [
        Found(frontmatter.skill_name(header, path), path)
        for path, header in headers.items()
        if path.endswith("/" + frontmatter.SKILL_FILE) or not frontmatter.skill_fault(header)
    ]


def _eclipsed(root: str, origin: str) -> Iterator[Holding]:
    """An index directly in `extensions/` makes pi take the whole folder for one extension."""
    own = discovery.extension_entries(root)
    for entry in discovery.visible_entries(root) if own else ():
        is_script = entry.name.endswith(discovery.SUFFIXES["extensions"])
        for path in discovery.extension_entries(entry.path) if entry.is_dir() else [entry.path] * is_script:
            if path not in own:
                yield Holding(entry.name, path, origin, SHADOWED, shadowed_by=own[0])


def _in_package(kind: str, scope: Scope, source: Source, filters: dict[str, Json]) -> Iterator[Holding]:
    root, wanted = source.folder(scope.folder), filters.get(kind)
    patterns = [each for each in wanted if isinstance(each, str) and each] if isinstance(wanted, list) else None
    includes = [each for each in patterns or () if each[0] not in "!+-"]
    for name, path in _package_files(kind, root, is_filtered=bool(filters), is_local=source.kind == "local"):
        off = _filtered_out(path, root, patterns or [], includes)
        is_listed = includes or any(each[0] == "+" and _matches(each[1:], path, root) for each in patterns or ())
        if patterns == [] or (filters.get("autoload") is False and not is_listed):
            off = "the package's filters leave it out"
        name = os.path.relpath(path, root) if kind == "extensions" and path != root else name
        package = source.identity if scope.name == "user" else None
        yield _judged(kind, Holding(name, path, source.identity, package=package), off)


def _package_files(kind: str, root: str, *, is_filtered: bool, is_local: bool) -> list[Found]:
    if os.path.isfile(root):
        return [Found(os.path.basename(root), root)] * (kind == "extensions")
    manifest: Json = read_manifest(root).get("pi")
    lists = {key: manifest[key] for key in files.RESOURCE_ARRAYS if isinstance(manifest, dict) and key in manifest}
    if isinstance(lists.get(kind), list):
        entries = [entry for entry in lists[kind] if isinstance(entry, str) and entry]
        paths = [
            os.path.normpath(os.path.join(root, match))
            for entry in entries
            if entry[0] not in "!+-"
            for match in (sorted(glob.glob(entry, root_dir=root, recursive=True)) if _is_glob(entry) else [entry])
        ]
        found = [each for path in paths for each in discovery.find(kind, path, deep=True)]
        return [each for each in found if not discovery.excluding_entry(each.path, root, entries)]
    if lists and not is_filtered:
        return []
    is_bare = is_local and not lists and not any(disk.exists(f"{root}/{key}") for key in files.RESOURCE_ARRAYS)
    if is_bare and kind == "extensions":
        return [Found(os.path.basename(root), path) for path in discovery.extension_entries(root)]
    return discovery.find(kind, f"{root}/{kind}", deep=True)


def _filtered_out(path: str, base: str, entries: list[str], includes: list[str]) -> str:
    if entry := discovery.excluding_entry(path, base, entries):
        return f"`{entry}` switches it off"
    forced = [entry[1:] for entry in entries if entry[0] == "+"]
    if includes and not any(_matches(pattern, path, base) for pattern in includes + forced):
        return f"it matches none of {', '.join(includes)}"
    return ""


def _matches(pattern: str, path: str, base: str) -> bool:
    places = {path, path.removesuffix("/" + frontmatter.SKILL_FILE)}
    spellings = (each for place in places for each in (place, os.path.relpath(place, base), os.path.basename(place)))
    return any(glob_matches(pattern.removeprefix("./"), spelling) for spelling in spellings)


def _judged(kind: str, holding: Holding, why_off: str) -> Holding:
    if why_off:
        return holding._replace(state=DISABLED, detail=why_off)
    if kind in ("skills", "prompts"):
        header = _header(holding.path)
        if fault := frontmatter.skill_fault(header) if kind == "skills" else header.fault:
            return holding._replace(state=INVALID, detail=str(fault))
    return holding


def _header(path: str) -> frontmatter.Header:
    try:
        return frontmatter.read_header(disk.read(path) or b"")
    except OSError:
        return frontmatter.Header({})


def _is_glob(entry: str) -> bool:
    return "*" in entry or "?" in entry
