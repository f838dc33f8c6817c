"""What one of the doctor's checks comes to."""

from shlex import quote
from typing import NamedTuple

from reconciler.system import folders
from reconciler.system.errors import Notice

OK, WARNING, FAULT = "ok", "warning", "fault"


class Finding(NamedTuple):
    check: str
    status: str
    message: str
    fix: str = ""
    facts: dict[str, str | None] | None = None  # The facts in the message, one by one, for programs.


def from_notice(check: str, status: str, notice: Notice) -> Finding:
    return Finding(check, status, ": ".join(filter(None, [str(notice.origin or ""), notice.message])), notice.hint)


def typed(path: str) -> str:
    """A path as it is typed into a shell."""
    short = folders.contract_home(path)
    return "~/" + quote(short[2:]) if short.startswith("~/") else quote(path)
