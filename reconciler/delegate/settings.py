"""The user's own settings for the guard and the sandbox. The guard hook reads them, so this imports little."""

import os
from typing import NamedTuple

from reconciler.delegate.workspace import delegate_dir, read_record, write_record
from reconciler.system import folders
from reconciler.system.errors import failure

GUARD_MODES = ("deny", "ask", "off")
SANDBOX_MODES = ("auto", "on", "off")


class Settings(NamedTuple):
    guard: str = "deny"  # what the hook answers in Claude Code
    guard_allow: tuple[str, ...] = ()
    sandbox: str = "auto"  # `auto` is for every task that may run commands; with `on`, reviews may run them too


def file() -> str:
    return os.path.join(delegate_dir(), "settings.json")


def load() -> Settings:
    record = read_record(file()) or {}
    guard, patterns = record.get("guard", "deny"), record.get("guard_allow", [])
    # `"sandbox": false` is saved with any other setting, so it alone does not say that the user switched it off.
    is_on, is_off = record.get("sandbox", False), record.get("sandbox_off") is True
    are_texts = isinstance(patterns, list) and all(isinstance(pattern, str) for pattern in patterns)
    if guard not in GUARD_MODES or not are_texts or not isinstance(is_on, bool):
        raise failure("state-damaged", f"{file()} is damaged", hint="delete it")
    return Settings(guard, tuple(patterns), "on" if is_on else "off" if is_off else "auto")


def save(settings: Settings) -> None:
    sandbox = {"sandbox": settings.sandbox == "on", "sandbox_off": settings.sandbox == "off"}
    write_record(file(), settings._asdict() | sandbox)


def in_force(cwd: str) -> Settings:
    """The settings, or the strict defaults where the file may not be the user's."""
    return load() if os.path.exists(file()) and not _is_in_current_repository(file(), cwd) else Settings()


def _is_in_current_repository(path: str, cwd: str) -> bool:
    """A repository's Claude Code settings can set XDG_STATE_HOME or HOME, and so point us to a file of its own."""
    working_folders = [os.path.realpath(folder) for folder in (cwd, os.environ.get("CLAUDE_PROJECT_DIR", cwd))]
    for folder in folders.upwards(os.path.realpath(path))[1:-1]:
        if os.path.exists(f"{folder}/.git") and any(folders.is_within(one, folder) for one in working_folders):
            from reconciler.system import native

            # A home folder that is a repository of dotfiles is the user's own.
            return folder != os.path.realpath(native.account_home())
    return False
