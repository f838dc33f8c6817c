"""What we tell the user: one shape for errors, conflicts, warnings and skips."""

from typing import NamedTuple

Address = tuple[str, ...]


def lies_in(address: Address, outer: Address) -> bool:
    """Whether it is `outer`, or a part of that."""
    return address[: len(outer)] == outer


def prefixes(address: Address) -> list[Address]:
    """All that an address lies in, from its section to itself."""
    return [address[:length] for length in range(1, len(address) + 1)]


class Origin(NamedTuple):
    """A place in a file that the user wrote. Lines and columns count from 1; 0 is unknown."""

    file: str
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        return ":".join(str(part) for part in self if part)


class Notice(NamedTuple):
    code: str
    message: str
    address: Address = ()
    origin: Origin | None = None
    hint: str = ""


class ReconcileError(Exception):
    """An expected failure. The command line prints its notices, without a traceback, and exits 2."""

    def __init__(self, *notices: Notice) -> None:
        super().__init__(*notices)
        self.notices = notices

    def __str__(self) -> str:
        return "; ".join(notice.message for notice in self.notices)


def failure(
    code: str, message: str, *, hint: str = "", address: Address = (), origin: Origin | None = None
) -> ReconcileError:
    return ReconcileError(Notice(code, message, address, origin, hint))


def notices_of(error: BaseException) -> tuple[Notice, ...]:
    """What to tell the user of any exception."""
    if isinstance(error, ReconcileError):
        return error.notices
    if isinstance(error, OSError):
        return (Notice("io", f"{error.filename}: {error.strerror}" if error.filename else str(error)),)
    hint = "this is a bug in pi-reconciler; RECONCILE_DEBUG=1 shows where"
    return (Notice("internal", f"{type(error).__name__}: {error}", hint=hint),)
