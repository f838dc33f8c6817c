"""Text that a model reads and a person cannot see."""

import re
import unicodedata
from collections.abc import Iterator

from reconciler.system.wording import clipped

_TAG_OFFSET = 0xE0000  # Each tag is an ASCII character, moved up by this much.
# The one use that tags have: a black flag, the code of a region such as `gbsct`, and an end mark.
_FLAG = "\U0001f3f4[\U000e0061-\U000e007a]{2}[\U000e0030-\U000e0039\U000e0061-\U000e007a]{1,3}\U000e007f"
# Emoji and Persian put up to two of these together. Variation selectors count, since each can carry a byte.
_NO_WIDTH = (
    "[\u00ad\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200d\u2060-\u2064\u206a-\u206f\u3164"
    "\ufe00-\ufe0f\ufeff\uffa0\U0001d173-\U0001d17a\U000e0100-\U000e01ef]"
)
_MARK = "[\u061c\u200e\u200f]"  # Editors strew these over right-to-left writing.
_SUSPECT = (
    f"{_FLAG}|(?P<tags>[\U000e0000-\U000e007f]+)|(?P<override>[\u202d\u202e])|(?P<turn>[\u202b\u2067])"
    f"|(?P<run>(?:{_NO_WIDTH}{_MARK}{{0,3}}){{3,}}|{_MARK}{{8,}})"
)
_LONGEST = 200


def is_for_a_model(name: str, data: bytes, *, is_in_a_skill: bool) -> bool:
    """A skill may tell the model to read any of its files."""
    return name.lower().endswith(".md") or (is_in_a_skill and b"\0" not in data)


def spelt_out(data: bytes) -> Iterator[tuple[int, str]]:
    """The number of each line that hides something, with what that is."""
    if data.isascii() or not re.search(_SUSPECT, text := data.decode(errors="replace")):
        return
    for number, line in enumerate(text.split("\n"), 1):
        found = [each for each in re.finditer(_SUSPECT, line) if each.lastgroup]
        by_kind = {kind: "".join(each[kind] or "" for each in found) for kind in ("tags", "override", "turn", "run")}
        if tags := by_kind["tags"]:
            said = "".join(chr(ord(each) - _TAG_OFFSET) for each in tags)
            yield number, f'Unicode tags say "{"".join(filter(str.isprintable, said))}"'
        # Turning right to left is what Hebrew needs. On a line without such writing, it only reorders what is shown.
        if controls := by_kind["override"] or ("" if _has_right_to_left(line) else by_kind["turn"]):
            yield number, f"{_code_points(controls)} reorders what is shown of {line.strip()!a}"
        if run := by_kind["run"]:
            yield number, f"{len(run)} characters have no width: {_code_points(run)}"


def _has_right_to_left(line: str) -> bool:
    return any(each.isalpha() and unicodedata.bidirectional(each) in ("R", "AL") for each in line)


def _code_points(text: str) -> str:
    return clipped(" ".join(f"U+{ord(each):04X}" for each in text[:_LONGEST]), _LONGEST // 3)
