"""Finding skills, templates, extensions and themes where pi looks."""

import json
import os
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

from reconciler.disk import Disk
from reconciler.documents.values import Json
from reconciler.pi import frontmatter
from reconciler.pi.filters import IgnoreFiles
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.system import folders

SUFFIXES = {"skills": (".md",), "prompts": (".md",), "themes": (".json",), "extensions": (".ts", ".js")}
INDEXES = frozenset({"index.ts", "index.js"})
INSTRUCTION_FILES = ("AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")


class Found(NamedTuple):
    name: str
    path: str  # the file that pi loads
    fault: str = ""  # why pi drops a skill
    ignored_by: str | None = None  # the ignore file that hides it


def visible_entries(disk: Disk, folder: str, *, must_read: bool = False) -> list[os.DirEntry[str]]:
    """pi passes over a folder that it cannot read. For a profile's source, which we `must_read`, that is an error."""
    try:
        return [entry for entry in disk.listing(folder) if entry.name[0] != "." and entry.name != "node_modules"]
    except OSError:
        if must_read:
            raise
        return []


def is_folder(disk: Disk, entry: os.DirEntry[str]) -> bool:
    """The entry's own method raises for a link that loops, or that leads through a closed folder."""
    return disk.is_dir(entry.path) if entry.is_symlink() else entry.is_dir()


def skill_files(
    disk: Disk,
    folder: str,
    *,
    loose: bool = True,
    loose_below: bool = False,
    must_read: bool = False,
    ignore_files: IgnoreFiles | None = None,
) -> Iterator[str]:
    """Every SKILL.md below `folder`, but none below another, unless one of the `ignore_files` hides that other.

    Other Markdown files count directly in it if `loose`, and in its subfolders if `loose_below`.
    """

    def is_spelt_right(folder: str) -> bool:
        """pi looks for the name in the folder's listing, so it misses a `skill.md` that the disk would open."""
        return not folders.MAY_IGNORE_CASE or any(entry.name == SKILL_FILE for entry in visible_entries(disk, folder))

    def walk(folder: str, above: tuple[str, ...]) -> Iterator[str]:
        if disk.is_file(own := f"{folder}/{SKILL_FILE}") and is_spelt_right(folder):
            yield own
            if not (ignore_files and ignore_files.hiding(own)):
                return
        entries = visible_entries(disk, folder, must_read=must_read)
        if not entries or (real := disk.real_path(folder)) in above:
            return
        takes_loose = loose_below if above else loose
        for entry in entries:
            if is_folder(disk, entry):
                yield from walk(entry.path, (*above, real))
            elif takes_loose and entry.name.endswith(".md") and entry.path != own and disk.is_file(entry.path):
                yield entry.path

    return walk(folder, ())


def manifest_lists(disk: Disk, folder: str) -> dict[str, list[str]] | None:
    """The lists of resources under `pi` in a folder's package.json. pi takes only a list that is all text."""
    manifest = disk.package_json(folder).get("pi")
    if not isinstance(manifest, dict):
        return None
    lists = {kind: entries for kind in SUFFIXES if isinstance(entries := manifest.get(kind), list)}
    return {kind: entries for kind, entries in lists.items() if all(isinstance(entry, str) for entry in entries)}


def extension_entries(disk: Disk, folder: str) -> list[str]:
    """The files that make a folder one extension: those its manifest names, else its index."""
    named = (manifest_lists(disk, folder) or {}).get("extensions", [])
    listed = [os.path.normpath(os.path.join(folder, name)) for name in named]
    indexes = [path for path in (f"{folder}/index.ts", f"{folder}/index.js") if disk.exists(path)]
    return [path for path in listed if disk.exists(path)] or indexes[:1]


def find(
    disk: Disk,
    kind: str,
    path: str,
    *,
    deep: bool = False,
    ignore_files: IgnoreFiles | None = None,
    known: Mapping[str, str] = MappingProxyType({}),
) -> list[Found]:
    """What pi comes across in a file or folder. `kind` is the name of its array in the settings.

    A folder that the settings or a package name is searched `deep`. What `ignore_files` hide is listed, and marked.
    A file whose name is `known` is not read.
    """
    if disk.is_file(path):
        files, ignore_files = [path], None
    elif kind == "skills":
        is_shared = not deep and path.endswith("/.agents/skills")
        files = list(skill_files(disk, path, loose=not is_shared, loose_below=is_shared, ignore_files=ignore_files))
    elif kind == "extensions" and (own := extension_entries(disk, path)):
        files, ignore_files = own, None
    else:
        files = files_inside(disk, kind, path, deep)
    named = (Found(known[file], file) if file in known else _named(disk, kind, file, path) for file in files)
    found = list(filter(None, named))
    if ignore_files:
        return [each._replace(ignored_by=ignored_by(kind, each.path, ignore_files)) for each in found]
    return found


def ignored_by(kind: str, file: str, ignore_files: IgnoreFiles, own_folder: str | None = None) -> str | None:
    """The ignore file that hides a resource, if any. pi applies none to the files inside an extension's folder."""
    if kind != "extensions":
        return ignore_files.hiding(file, own_folder=own_folder)
    top = f"{ignore_files.root}/{os.path.relpath(file, ignore_files.root).split('/')[0]}"
    return ignore_files.hiding(top, is_folder=top != file or not file.endswith(SUFFIXES[kind]))


def shared_skills_dir() -> str:
    return os.path.join(folders.home(), ".agents", "skills")


def entries_of(array: Json) -> list[str]:
    """The paths and filters in a resource array, or in a package's filter."""
    return [entry for entry in array if isinstance(entry, str) and entry] if isinstance(array, list) else []


def files_inside(disk: Disk, kind: str, folder: str, deep: bool = False, _above: tuple[str, ...] = ()) -> list[str]:
    files = []
    for entry in visible_entries(disk, folder):
        if not is_folder(disk, entry):
            if entry.name.endswith(SUFFIXES[kind]) and (not entry.is_symlink() or disk.is_file(entry.path)):
                files.append(entry.path)
        elif kind == "extensions":
            files += extension_entries(disk, entry.path)
        elif deep and disk.real_path(entry.path) not in (above := (*_above, disk.real_path(folder))):
            files += files_inside(disk, kind, entry.path, deep, above)
    return files


def _named(disk: Disk, kind: str, file: str, root: str) -> Found | None:
    """None for a file that pi does not take for a resource at all, such as a README among skills."""
    if kind == "extensions":
        return Found(os.path.basename(file) if file == root else os.path.relpath(file, root).split("/")[0], file)
    if not file.endswith(SUFFIXES[kind]):
        return None
    if kind == "prompts":
        return Found(os.path.basename(file).removesuffix(".md"), file)
    if kind == "themes":
        name = theme_name(disk.read_or_empty(file))
        return Found(name, file) if name else None
    header = header_of(disk, file)
    fault = frontmatter.skill_fault(header)
    if fault and not file.endswith("/" + SKILL_FILE):
        return None
    return Found(frontmatter.skill_name(header, file), file, str(fault or ""))


def header_of(disk: Disk, file: str) -> frontmatter.Header:
    return frontmatter.read_header(disk.read_or_empty(file))


def theme_name(data: bytes) -> str | None:
    try:
        name = json.loads(data)["name"]
    except (ValueError, KeyError, TypeError):
        return None
    return name if isinstance(name, str) else None
