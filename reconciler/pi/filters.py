"""What keeps pi from a file that it has found: the filters in a list of entries, their globs, and ignore files."""

import os
import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from reconciler.disk import Disk
from reconciler.pi import facts
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.system import folders

IGNORE_FILES = (".gitignore", ".ignore", ".fdignore")


def includes_among(entries: list[str]) -> list[str]:
    return [entry for entry in entries if not entry.startswith(("!", "+", "-"))]


def is_glob(entry: str) -> bool:
    return "*" in entry or "?" in entry


class Filters(NamedTuple):
    """A resource array of the settings, a package's filter or a list in its manifest."""

    entries: list[str]
    base: str  # the folder that they are relative to
    version: str

    def why_off(self, path: str, includes: list[str], where: str = "") -> str:
        """`-path` beats `+path`, which beats `!glob`. Where there are `includes`, a file must match one."""
        if not self.entries:
            return ""
        if entry := self._first("-", path):
            return f"`{entry}`{where} switches it off"
        if self._first("+", path):
            return ""
        if entry := self._first("!", path):
            return f"`{entry}`{where} switches it off"
        if includes and not any(self._fits(entry, path) for entry in includes):
            return f"it matches none of {', '.join(includes)}"
        return ""

    def last_about(self, path: str) -> str | None:
        """Under `autoload: false`, the last entry that fits a file decides."""
        return next((entry for entry in reversed(self.entries) if self._fits(entry, path)), None)

    def _first(self, sign: str, path: str) -> str | None:
        return next((entry for entry in self.entries if entry.startswith(sign) and self._fits(entry, path)), None)

    def _fits(self, entry: str, path: str) -> bool:
        places = {path, path.removesuffix("/" + SKILL_FILE)}  # A filter may name a skill by its file or by its folder.
        spellings = places | {self._relative(place) for place in places}
        if entry.startswith(("+", "-")):
            return self._expanded(entry[1:].removeprefix("./")) in spellings
        pattern = self._expanded(entry.removeprefix("!"))
        return any(minimatch(pattern, each) for each in spellings | set(map(os.path.basename, places)))

    def _relative(self, path: str) -> str:
        if path.startswith(self.base + "/"):
            return path[len(self.base) + 1 :]
        return "" if path == self.base else os.path.relpath(path, self.base)

    def _expanded(self, pattern: str) -> str:
        is_expanded = pattern.startswith(("~", "file:")) and facts.has(self.version, "home-in-filters")
        return folders.as_path(pattern) if is_expanded else pattern


class _Rule(NamedTuple):
    file: str
    matches: Callable[[str], bool]
    is_negated: bool
    is_for_folders: bool


class IgnoreFiles:
    """The ignore files inside one resource folder, which hide files from pi.

    pi differs from git: case does not count, a leading `/` anchors nothing, and every rule in a subfolder is anchored.
    """

    def __init__(self, disk: Disk, root: str, version: str = facts.NEWEST_KNOWN) -> None:
        self.disk, self.root, self.version = disk, root, version
        self._rules: dict[str, list[_Rule]] = {}

    def hiding(self, path: str, *, is_folder: bool = False, own_folder: str | None = None) -> str | None:
        """The ignore file that hides `path`, or a folder above it.

        `own_folder` says where to read the ignore files that lie beside `path`; if it is empty, there are none.
        """
        names = path[len(self.root) + 1 :].split("/")
        rules: list[_Rule] = []
        prefix = ""
        for depth, name in enumerate(names, 1):
            is_last = depth == len(names)
            folder = own_folder if is_last and own_folder is not None else f"{self.root}/{prefix}".rstrip("/")
            if folder:
                rules += self._rules_in(folder, prefix)
            for rule in reversed(rules):
                if (is_folder or not is_last or not rule.is_for_folders) and rule.matches(prefix + name):
                    if not rule.is_negated:
                        return rule.file
                    break
            prefix += name + "/"
        return None

    def _rules_in(self, folder: str, prefix: str) -> list[_Rule]:
        if folder not in self._rules:
            files = [file for name in IGNORE_FILES if self.disk.is_file(file := f"{folder}/{name}")]
            texts = {file: self.disk.read_or_empty(file).decode(errors="replace") for file in files}
            lines = [(file, line) for file, text in texts.items() for line in text.split("\n")]
            self._rules[folder] = [rule for file, line in lines if (rule := _rule(file, line, prefix, self.version))]
        return self._rules[folder]


def _rule(file: str, line: str, prefix: str, version: str) -> _Rule | None:
    if not line.strip() or line.strip().startswith("#"):
        return None
    sign = "!" if line.startswith("!") else ""
    line = line[1:] if line.startswith(("!", "\\!")) else line
    line = sign + prefix + line.removeprefix("/").removesuffix("\r")
    pattern = re.sub(r"(?<!\\) +$", "", line.removeprefix("!").removeprefix("\ufeff"))
    glob = pattern.removesuffix("/")
    if not glob or glob.endswith("\\"):
        return None
    glob = glob.removeprefix("/") if "/" in glob else f"**/{glob}"
    if not facts.has(version, "negated-sets-in-ignore-files"):
        glob = re.sub(r"\[([!^])", r"[\\\1", glob)  # `[!a]` then meant `!` or `a`.
    matches = _compiled(glob, "GLOBSTAR", "DOTGLOB", "IGNORECASE")
    return _Rule(file, matches, line.startswith("!"), pattern.endswith("/"))


_SPECIAL = re.compile(r"[*?\[{(\\]")
_PARENT_STEP = re.compile(r"(?<![^/])(?!(?:\.\.?|\*\*)/)[^/]+/\.\./")


def minimatch(pattern: str, path: str) -> bool:
    """As pi's library of this name. `*` stops at a slash and `**` does not. Neither takes in a hidden name."""
    if pattern.startswith("#"):  # a comment
        return False
    glob = pattern.lstrip("!")
    is_negated = (len(pattern) - len(glob)) % 2 == 1
    return _matcher(glob)(path) != is_negated


@cache
def _matcher(pattern: str) -> Callable[[str], bool]:
    pattern = re.sub("//+", "/", pattern)
    while _PARENT_STEP.search(pattern):
        pattern = _PARENT_STEP.sub("", pattern, count=1)
    if not _SPECIAL.search(pattern):
        return lambda path: path == pattern
    matches = _compiled(pattern, "BRACE", "EXTGLOB", "GLOBSTAR", "NODOTDIR")
    # In minimatch, a pattern that ends in a slash fits only a path that does too, and pi never passes such a path.
    return lambda path: not pattern.endswith("/") and matches(path)


def _compiled(pattern: str, *features: str) -> Callable[[str], bool]:
    """`features` names wcmatch's flags. It is imported only here, since most plans have no pattern that needs it."""
    from wcmatch import glob
    from wcmatch._wcparse import PatternLimitException

    try:
        return glob.compile(pattern, flags=sum(getattr(glob, name) for name in features)).match
    except (PatternLimitException, re.error):
        return lambda path: False


def found_by_glob(pattern: str, folder: str) -> list[str]:
    """The paths that a glob in a package's manifest finds, relative to `folder`. Hidden ones are left out."""
    from wcmatch import glob

    found = glob.glob(pattern, root_dir=folder, flags=glob.BRACE | glob.EXTGLOB | glob.GLOBSTAR, limit=0)
    return sorted(path.rstrip("/") for path in found if not re.search(r"(^|/)\.(?!\.?(/|$))", path))
