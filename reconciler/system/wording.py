"""Small helpers for the sentences that people read."""

import re
from collections.abc import Iterable, Sequence


def counted(count: int, noun: str) -> str:
    """`1 run`, `2 runs`."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def clipped(text: str, longest: int) -> str:
    """Mask the text first, since half of a secret is no longer recognised as one."""
    return text if len(text) <= longest else text[:longest].rstrip() + "..."


def first_lines(lines: list[str], limit: int) -> list[str]:
    if len(lines) <= limit:
        return lines
    return [*lines[:limit], f"({counted(len(lines) - limit, 'more line')})"]


def listed(names: Sequence[str], most: int) -> str:
    """`a, b and 3 more`."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def fenced(text: str, language: str = "") -> str:
    """A Markdown block that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    spellings = {each.lower(): each for each in known}
    close = get_close_matches(word.lower(), spellings, n=1, cutoff=0.7)
    return f"did you mean `{spellings[close[0]]}`?" if close else ""
