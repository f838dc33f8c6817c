"""The user's own settings for the guard and the sandbox. The guard hook reads them, so this imports little."""

import os
from typing import NamedTuple

from reconciler.delegate.workspace import delegate_dir, read_record, write_record
from reconciler.system.errors import failure

GUARD_MODES = ("deny", "ask", "off")


class Settings(NamedTuple):
    guard: str = "deny"  # what the hook answers in Claude Code
    guard_allow: tuple[str, ...] = ()
    sandbox: bool = False


def file() -> str:
    return os.path.join(delegate_dir(), "settings.json")


def load() -> Settings:
    record = Settings()._asdict() | (read_record(file()) or {})
    guard, patterns, sandbox = record["guard"], record["guard_allow"], record["sandbox"]
    are_texts = isinstance(patterns, list | tuple) and all(isinstance(pattern, str) for pattern in patterns)
    if guard not in GUARD_MODES or not are_texts or not isinstance(sandbox, bool):
        raise failure("state-damaged", f"{file()} is damaged", hint="delete it")
    return Settings(guard, tuple(patterns), sandbox)


def save(settings: Settings) -> None:
    write_record(file(), settings._asdict())
