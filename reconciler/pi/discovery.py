"""Finding skills, templates, extensions and themes where pi looks, and the filters that it applies."""

import json
import os
from collections.abc import Iterator
from typing import NamedTuple

from reconciler import disk, folders
from reconciler.documents.values import Json, as_map
from reconciler.pi import frontmatter
from reconciler.pi.catalog import glob_matches
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.pi.locate import read_manifest

SUFFIXES = {"skills": (".md",), "prompts": (".md",), "themes": (".json",), "extensions": (".ts", ".js")}
INDEXES = frozenset({"index.ts", "index.js"})
INSTRUCTION_FILES = ("AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")
_IGNORE_FILES = (".gitignore", ".ignore", ".fdignore")


class Found(NamedTuple):
    name: str
    path: str  # the file that pi loads
    fault: str = ""  # why pi drops a skill


def visible_entries(folder: str) -> list[os.DirEntry[str]]:
    return [entry for entry in disk.listing(folder) if entry.name[0] != "." and entry.name != "node_modules"]


def skill_files(folder: str, *, loose: bool = True, _above: tuple[str, ...] = ()) -> Iterator[str]:
    """Every SKILL.md below `folder`, but none below another; and loose Markdown files directly in it."""
    if disk.is_file(own := f"{folder}/{SKILL_FILE}"):
        yield own
        return
    real = os.path.realpath(folder)
    if real in _above:
        return
    for entry in visible_entries(folder):
        if entry.is_dir():
            yield from skill_files(entry.path, loose=False, _above=(*_above, real))
        elif loose and entry.name.endswith(".md") and entry.is_file():
            yield entry.path


def extension_entries(folder: str) -> list[str]:
    """The files that make a folder one extension: those its manifest names, else its index."""
    named = entries_of(as_map(read_manifest(folder).get("pi")).get("extensions"))
    listed = [os.path.normpath(os.path.join(folder, name)) for name in named]
    indexes = [path for path in (f"{folder}/index.ts", f"{folder}/index.js") if disk.exists(path)]
    return [path for path in listed if disk.exists(path)] or indexes[:1]


def find(kind: str, path: str, *, deep: bool = False) -> list[Found]:
    """What pi would load from a file or folder. `kind` is the name of its array in the settings."""
    files = [path] if disk.is_file(path) else _files_in(kind, path, deep)
    return [found for file in files if (found := _named(kind, file, path))]


def shared_skills_dir() -> str:
    return os.path.join(folders.home(), ".agents", "skills")


def entries_of(array: Json) -> list[str]:
    """The paths and filters in a resource array, a package's filter or a list in its manifest."""
    return [entry for entry in array if isinstance(entry, str) and entry] if isinstance(array, list) else []


def includes_among(entries: list[str]) -> list[str]:
    return [entry for entry in entries if entry[0] not in "!+-"]


def is_glob(entry: str) -> bool:
    return "*" in entry or "?" in entry


def why_filtered_out(path: str, base: str, entries: list[str], includes: list[str], where: str = "") -> str:
    """`-path` beats `+path`, which beats `!glob`. Where there are `includes`, a file must match one."""
    if not entries:
        return ""
    exact = {spelling for place in _places(path) for spelling in (place, os.path.relpath(place, base))}
    forced = {entry[0]: entry for entry in entries if entry[1:].removeprefix("./") in exact}
    globs = [entry for entry in entries if entry[0] == "!" and "+" not in forced and matches(entry[1:], path, base)]
    if "-" in forced or globs:
        return f"`{forced.get('-') or globs[0]}`{where} switches it off"
    added = [entry[1:] for entry in entries if entry[0] == "+"]
    if includes and not any(matches(pattern.removeprefix("./"), path, base) for pattern in includes + added):
        return f"it matches none of {', '.join(includes)}"
    return ""


def matches(pattern: str, path: str, base: str) -> bool:
    spellings = (each for at in _places(path) for each in (at, os.path.relpath(at, base), os.path.basename(at)))
    return any(glob_matches(pattern, spelling) for spelling in spellings)


def _places(path: str) -> set[str]:
    """A filter may name a skill by its file or by its folder."""
    return {path, path.removesuffix("/" + SKILL_FILE)}


class IgnoreFiles:
    """The ignore files inside one resource folder, which hide files from pi."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._rules: dict[str, list[tuple[str, Json]]] = {}

    def hiding(self, path: str) -> str | None:
        """The ignore file, above the resource's own folder, that hides `path`."""
        folder = path.removesuffix("/" + SKILL_FILE).rpartition("/")[0]
        while len(folder) >= len(self.root):
            for file, spec in self._rules_in(folder):
                if spec.match_file(os.path.relpath(path, folder)):
                    return file
            folder = folder.rpartition("/")[0]
        return None

    def _rules_in(self, folder: str) -> list[tuple[str, Json]]:
        if folder not in self._rules:
            self._rules[folder] = []
            for file in (f"{folder}/{name}" for name in _IGNORE_FILES):
                if disk.is_file(file):
                    from pathspec import GitIgnoreSpec

                    lines = (disk.read(file) or b"").decode(errors="replace").splitlines()
                    self._rules[folder].append((file, GitIgnoreSpec.from_lines(lines)))
        return self._rules[folder]


def _files_in(kind: str, folder: str, deep: bool) -> list[str]:
    if kind == "skills":
        return list(skill_files(folder, loose=not folder.endswith("/.agents/skills")))
    if kind == "extensions" and (own := extension_entries(folder)):
        return own
    return files_inside(kind, folder, deep)


def files_inside(kind: str, folder: str, deep: bool = False) -> list[str]:
    files = []
    for entry in visible_entries(folder):
        if entry.is_file() and entry.name.endswith(SUFFIXES[kind]):
            files.append(entry.path)
        elif entry.is_dir() and kind == "extensions":
            files += extension_entries(entry.path)
        elif entry.is_dir() and deep:
            files += _files_in(kind, entry.path, not entry.is_symlink())
    return files


def _named(kind: str, file: str, root: str) -> Found | None:
    """None for a file that pi does not take for a resource at all, such as a README among skills."""
    if kind == "extensions":
        return Found(os.path.basename(file) if file == root else os.path.relpath(file, root).split("/")[0], file)
    if kind == "prompts":
        return Found(os.path.basename(file).removesuffix(".md"), file)
    if kind == "themes":
        name = theme_name(_read(file))
        return Found(name, file) if name else None
    header = header_of(file)
    fault = frontmatter.skill_fault(header)
    if fault and not file.endswith("/" + SKILL_FILE):
        return None
    return Found(frontmatter.skill_name(header, file), file, str(fault or ""))


def header_of(file: str) -> frontmatter.Header:
    return frontmatter.read_header(_read(file))


def _read(file: str) -> bytes:
    try:
        return disk.read(file) or b""
    except OSError:  # pi passes over what it cannot read
        return b""


def theme_name(data: bytes) -> str | None:
    try:
        name = json.loads(data)["name"]
    except (ValueError, KeyError, TypeError):
        return None
    return name if isinstance(name, str) else None
