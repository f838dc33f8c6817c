"""A unified diff whose time is bounded. difflib's own grows with the square of the lines that change or repeat."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from itertools import takewhile

_COMPARISONS = 500_000  # about a tenth of a second


class _BoundedMatcher(difflib.SequenceMatcher[str]):
    """Once its budget is spent, it matches only the equal ends of a stretch, and the middle counts as replaced."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, old, new)
        self._old, self._new, self._budget = old, new, _COMPARISONS
        self._places: dict[str, list[int]] = vars(self)["b2j"]  # documented, but missing from difflib's type stubs

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> difflib.Match:
        old, new = self._old[alo:ahi], self._new[blo:bhi]
        self._budget -= len(old) + sum(len(self._places.get(line, ())) for line in old)
        if self._budget > 0:
            return super().find_longest_match(alo, ahi, blo, bhi)
        if head := _equal_lines(old, new):
            return difflib.Match(alo, blo, head)
        tail = _equal_lines(old[::-1], new[::-1])
        return difflib.Match(alo + len(old) - tail, blo + len(new) - tail, tail)


def _equal_lines(old: list[str], new: list[str]) -> int:
    """How many lines the two start with in common."""
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))))


def unified_diff(old: list[str], new: list[str]) -> Iterator[str]:
    """The hunks, with two lines of context and no file names."""
    for hunk in _BoundedMatcher(old, new).get_grouped_opcodes(2):
        yield f"@@ -{_lines(hunk[0][1], hunk[-1][2])} +{_lines(hunk[0][3], hunk[-1][4])} @@"
        for action, old_start, old_end, new_start, new_end in hunk:
            if action == "equal":
                yield from (" " + line for line in old[old_start:old_end])
            else:
                yield from ("-" + line for line in old[old_start:old_end])
                yield from ("+" + line for line in new[new_start:new_end])


def _lines(start: int, end: int) -> str:
    if end - start == 1:
        return str(end)
    return f"{min(start + 1, end)},{end - start}"
