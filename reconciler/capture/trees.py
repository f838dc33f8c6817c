"""The layout of a copied folder: its resources, the shared files among them, its links, and what is left out."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from reconciler.capture.tree import Copy
from reconciler.disk import REAL, Disk
from reconciler.engine.machine.live import Live
from reconciler.engine.store.writing import TEMPORARY_SUFFIX
from reconciler.pi import discovery, files
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.pi.resource_kinds import EXTENSIONS, SKILLS, Candidate, ResourceKind
from reconciler.profile.loading import DEFAULT_FILE
from reconciler.secrets.names import words_of
from reconciler.system import folders

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_LITTER = frozenset({".git", "__pycache__", ".DS_Store", "Thumbs.db", "desktop.ini"})


def is_litter(name: str) -> bool:
    """What tools leave in a folder. Beside an open file, Emacs keeps a `.#NAME` link and Vim a swap file.

    Editors also leave backups, named `NAME~` and `#NAME#`.
    """
    if name.startswith("."):
        return name in _LITTER or name.startswith(".#") or name.endswith((TEMPORARY_SUFFIX, ".swp", ".swo", "~"))
    return name in _LITTER or name.endswith("~") or name[:1] == name[-1:] == "#"


def is_one_resource(disk: Disk, kind: ResourceKind, folder: str) -> bool:
    """Whether the folder is itself one skill or extension, and not a folder that holds several."""
    if kind is SKILLS:
        return disk.is_file(f"{folder}/{SKILL_FILE}")
    return (
        kind is EXTENSIONS
        and os.path.basename(folder) != kind.folder
        and bool(discovery.extension_entries(disk, folder))
    )


def resources_in(disk: Disk, kind: ResourceKind, folder: str) -> list[Candidate]:
    """What pi would load if this were its folder."""
    if kind is SKILLS:
        found = list(kind.candidates(disk, folder, True))
    else:
        found = [
            each
            for entry in discovery.visible_entries(disk, folder)
            for each in kind.candidates(disk, entry.path, False)
        ]
    return without_aliases(disk, found, folder)


def without_aliases(disk: Disk, found: list[Candidate], folder: str) -> list[Candidate]:
    """The resources, without those that are only links to others in the same folder."""
    paths = {each.path for each in found}

    def is_alias(path: str) -> bool:
        place = path
        while place != folder:
            if disk.is_link(place) and (destination := inner_destination(disk, place, folder)):
                return destination + path[len(place) :] in paths
            place = place.rpartition("/")[0]
        return False

    return [each for each in found if not is_alias(each.path)]


def shared_in(disk: Disk, kind: ResourceKind, folder: str, resources: list[Candidate]) -> Iterator[Candidate]:
    """All else in the folder, each named by its path. A folder that holds no resource is one thing."""
    taken = {each.path for each in resources}
    groups = {group for path in taken for group in folders.leading_to(path)}

    def visit(group: str) -> Iterator[Candidate]:
        for entry in disk.listing(group):
            if entry.path in groups:
                yield from visit(entry.path)
            elif entry.path not in taken and not is_litter(entry.name):
                name = entry.path[len(folder) + 1 :].removesuffix(kind.suffix)
                yield Candidate(name or entry.name, entry.path, disk.is_dir(entry.path))

    yield from visit(folder)


def inner_destination(disk: Disk, link: str, folder: str) -> str | None:
    """Where a relative link leads, if it would lead to the same thing in a copy of `folder`."""
    text = disk.link_text(link)
    in_copy = os.path.normpath(os.path.join(os.path.relpath(os.path.dirname(link), folder), text))
    if os.path.isabs(text) or folders.is_within(in_copy, ".."):
        return None
    destination = os.path.normpath(os.path.join(folder, in_copy))
    real = disk.real_path(link)
    is_cycle = folders.is_within(disk.real_path(os.path.dirname(link)), real)
    return destination if disk.exists(link) and real == disk.real_path(destination) and not is_cycle else None


def leads_out(disk: Disk, link: str, resource: str, bounds: str) -> bool:
    """Whether a link inside a resource leads to something foreign to it, outside the folder `bounds`.

    Stow, rcm and Home Manager link each file to the resource's own original, which is not foreign.
    """
    real = disk.real_path(link)
    is_original = real.endswith(link.removeprefix(os.path.dirname(resource))) or folders.is_within(real, "/nix/store")
    return not is_original and not any(folders.is_within(real, disk.real_path(each)) for each in (resource, bounds))


class GitIgnores:
    """The `.gitignore` files inside one resource. They hold whether or not it lies in a repository."""

    def __init__(self, disk: Disk, resource: str) -> None:
        self._disk, self._resource = disk, resource
        self._specs: dict[str, GitIgnoreSpec | None] = {}

    def match(self, path: str) -> bool:
        """As in git, the nearest file that has a say decides."""
        for folder in takewhile(lambda each: folders.is_within(each, self._resource), folders.upwards(path)[1:]):
            if spec := self._spec_in(folder):
                verdict = spec.check_file(path[len(folder) + 1 :] + "/" * self._disk.is_dir(path)).include
                if verdict is not None:
                    return verdict
        return False

    def _spec_in(self, folder: str) -> "GitIgnoreSpec | None":
        if folder not in self._specs:
            self._specs[folder] = None
            if self._disk.is_file(file := f"{folder}/.gitignore"):
                self._specs[folder] = _parse_ignores(self._disk.read(file) or b"")
        return self._specs[folder]


def _parse_ignores(data: bytes) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    patterns: list[Any] = []
    for line in data.decode("utf-8-sig", "surrogateescape").splitlines():
        with suppress(ValueError, re.error):  # git passes over a line that is no pattern.
            patterns += GitIgnoreSpec.from_lines([line], backend="simple").patterns
    return GitIgnoreSpec(patterns, backend="simple")


def others_in(folder: str, base: str, copies: list[Copy]) -> list[str]:
    """What already lies in `base`, and is no part of these copies. Paths start from `folder`."""
    contents = {os.path.normpath(path) for copy in copies for path in copy.contents}
    around = {each for path in contents for each in folders.leading_to(path)}
    others, unread = [], [base]
    while unread:
        parent = unread.pop()
        for entry in REAL.listing(os.path.normpath(f"{folder}/{parent}")):
            path = os.path.normpath(f"{parent}/{entry.name}")
            if path in around:
                unread.append(path)
            elif path not in contents and not is_litter(entry.name):
                others.append(path)
    if base == ".":
        others.append(DEFAULT_FILE)  # It is not there yet.
    return sorted(others)


LOGINS, SESSIONS, LOGS, CACHES, DATABASES = "logins", "sessions", "logs", "caches", "databases"
INSTALLED, TEMPORARY, PROFILES = "installed code", "temporary files", "profiles"
EMPTY, IGNORED = "empty files", "what a .gitignore names"

_OF_PI = {
    "sessions": SESSIONS,
    "crashes.json": LOGS,
    "models-store.json": CACHES,
    "tmp": TEMPORARY,
    **dict.fromkeys(files.INSTALLED_BY_PI, INSTALLED),
}
_LOGIN_FILES = (*files.CREDENTIAL_FILES, "oauth.json")
_BY_LAST_WORD = {
    **dict.fromkeys(("auth", "oauth", "credentials", "secrets", "tokens", "cookies"), LOGINS),
    **dict.fromkeys(("sessions", "transcripts"), SESSIONS),
    **dict.fromkeys(("log", "logs"), LOGS),
    **dict.fromkeys(("cache", "caches"), CACHES),
    **dict.fromkeys(("tmp", "temp"), TEMPORARY),
}
_LOG = re.compile(r".*\.log(\.\d+|\.old)?(\.gz)?")
_DATABASE = re.compile(r".*\.(db|sqlite3?|duckdb)([-.](wal|shm|journal))?")
_TOOL_CACHE = re.compile(r"\.([\w-]+[-_.])?cache")
_TEST_DATA = re.compile(r"/(tests?|fixtures|examples)/")
_SHIPPED = re.compile(r"/(tests?|fixtures|examples|docs?|references?|templates?)/|^prompts/")
_CODE = re.compile(r"SKILL\.md|.*\.([cm]?[jt]sx?|py|rb|go|rs|lua|(ba|z)?sh)")
_EXECUTABLE_MARKS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


def kind_of_state(path: str, name: str, *, is_among_code: bool) -> str | None:
    """What belongs to one machine, and so is never captured. `name` is the path as `files` spells it.

    pi's own files are known by name. Those of extensions are not, so they are told by the names that such files have.
    But among skills and extensions, `cache` or `auth` may well be a module.
    """
    base = os.path.basename(path)
    is_folder = os.path.isdir(path)
    if base in ("node_modules", ".venv", "venv") and is_folder:
        return INSTALLED
    if _TOOL_CACHE.fullmatch(base):
        return CACHES
    if not is_folder and not _TEST_DATA.search(name):
        if _LOG.fullmatch(base):
            return LOGS
        if _DATABASE.fullmatch(base):
            return DATABASES
    return _kind_among_code(path, name, is_folder) if is_among_code else _kind_outside_code(path, name, is_folder)


def _kind_among_code(path: str, name: str, is_folder: bool) -> str | None:
    base = os.path.basename(path)
    if _SHIPPED.search(name):
        return None
    if not is_folder:
        return TEMPORARY if base.endswith((".bak", ".orig", ".rej")) else None
    kind = _BY_LAST_WORD.get(base.lower().removeprefix("."))
    if kind in (None, LOGINS):
        return None
    holds_code = any(_CODE.fullmatch(file) for _, _, inside in os.walk(path) for file in inside)
    return None if holds_code else kind


def _kind_outside_code(path: str, name: str, is_folder: bool) -> str | None:
    if name in _OF_PI:
        return _OF_PI[name]
    if is_folder and os.path.isfile(f"{path}/{DEFAULT_FILE}"):  # A profile must not come to hold a copy of itself.
        return PROFILES
    if name.startswith(_LOGIN_FILES) and not name.endswith(".lock"):  # A backup holds the same logins.
        return LOGINS
    if name.endswith((".json.lock", ".pid", ".sock", ".tmp")):
        return TEMPORARY
    stem, suffix = os.path.splitext(os.path.basename(path))
    if suffix == ".jsonl" and not is_folder:
        return LOGS
    if os.path.dirname(name) == "bin" and not is_folder and _is_executable_format(path):
        return INSTALLED
    words = words_of(stem + suffix if is_folder else stem)
    kind = _BY_LAST_WORD.get(words[-1]) if words else None
    # A single file with a login's name is judged by what it holds.
    return kind if is_folder or (suffix == ".json" and kind in (CACHES, LOGS)) else None


def _is_executable_format(path: str) -> bool:
    try:
        return (REAL.read(path) or b"").startswith(_EXECUTABLE_MARKS)
    except OSError:
        return False


def target_name(live: Live, path: str) -> str:
    """A path as the key of a `files` entry."""
    name = live.file_key(path)
    return f"./{name}" if name.startswith(("~", "$")) else folders.contract_home(name)
