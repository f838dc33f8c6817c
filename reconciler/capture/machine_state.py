"""What belongs to one machine, and so is never captured: logins, sessions, logs, caches, databases, installed code.

pi's own files are known by name. Those of extensions are not, so they are told by the names that such files have.
"""

import os
import re

from reconciler.disk import REAL
from reconciler.pi import files
from reconciler.profile.loading import DEFAULT_FILE
from reconciler.secrets.names import words_of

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
    """`name` is the path as `files` spells it. Among skills and extensions, `cache` or `auth` may well be a module."""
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
