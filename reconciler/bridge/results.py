"""How a turn ended, and what it cost."""

from dataclasses import dataclass
from typing import Literal

from reconciler.pi.sessions_format import Json


@dataclass(frozen=True)
class Usage:
    """Tokens, and their cost in US dollars."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float = 0.0

    @property
    def total(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write


def add_usage(usage: Usage, more: Json) -> Usage:
    return Usage(
        usage.input + more.get("input", 0),
        usage.output + more.get("output", 0),
        usage.cache_read + more.get("cacheRead", 0),
        usage.cache_write + more.get("cacheWrite", 0),
        usage.cost + more.get("cost", {}).get("total", 0),
    )


StopReason = Literal["stop", "length", "aborted", "handled"]


@dataclass(frozen=True)
class Result:
    """How a turn ended: the last answer, and the usage of all its requests. `handled` means that no model ran."""

    text: str
    stop_reason: StopReason
    usage: Usage
