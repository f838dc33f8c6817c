"""Joining two people's changes to one YAML or JSON file by key, so that neighbouring lines are no conflict."""

import json
import re
from collections.abc import Callable, Container

from reconciler.documents.values import MISSING, Json, Members, Path, as_map, same

# Names an item of the list at a path, or gives None where that list is one value, as a command's arguments are.
NameOf = Callable[[Path, Json], str | None]
Settle = Callable[[Path, Json, Json, Json], Json]  # Is given the base, mine and theirs of a value that both changed.


def joined(
    base: Json, mine: Json, theirs: Json, name_of: NameOf, settle: Settle, wholes: Container[str] = (), path: Path = ()
) -> Json:
    """What lies directly in a map that `wholes` names is only ever deleted as a whole."""
    if same(base, mine) or same(mine, theirs):
        return theirs
    if same(base, theirs):
        return mine
    sides = [_keyed(side, name_of, path) for side in (base, mine, theirs)]
    kinds = {type(side) for side in sides if side is not MISSING}
    # A section, a list or a map of one key goes with its last item. Any other map that is gone was deleted as a whole.
    goes_with_an_item = len(path) < 2 or kinds == {Members} or (len(as_map(base)) == 1 and path[-2] not in wholes)
    if (MISSING in sides[1:] and not goes_with_an_item) or kinds not in ({dict}, {Members}):
        return settle(path, base, mine, theirs)
    old, ours, others = map(as_map, sides)
    has_our_order = [key for key in ours if key in old] != [key for key in old if key in ours]
    result = {}
    for key in [*ours, *others] if has_our_order else [*others, *ours]:
        if key not in result:
            before, here, there = (side.get(key, MISSING) for side in (old, ours, others))
            result[key] = joined(before, here, there, name_of, settle, wholes, (*path, key))
    result = {key: value for key, value in result.items() if value is not MISSING}
    if not result and MISSING in sides[1:]:
        return MISSING
    return list(result.values()) if kinds == {Members} else result


def _keyed(value: Json, name_of: NameOf, path: Path) -> Json:
    if not isinstance(value, list):
        return dict(value) if isinstance(value, dict) else value
    names = [name_of(path, item) for item in value]
    if None in names or len(set(names)) < len(names):
        return value
    return Members(zip(map(str, names), value, strict=True))


def with_comments(base: bytes, mine: bytes, theirs: bytes) -> bytes:
    """Their YAML, with each comment that is new in mine at the same line, or else at the end. Read the result back."""
    newline = b"\r\n" if b"\r\n" in theirs else b"\n"
    lines, own = theirs.splitlines(), mine.splitlines()
    for number, line in enumerate(own):
        code, comment = _parted(line)
        if comment in base or comment in theirs:
            continue
        anchor = next((each for each, _ in map(_parted, own[number:]) if each), None)
        at = next((index for index, each in enumerate(lines) if _parted(each)[0] == anchor), len(lines))
        if code and lines[at : at + 1] == [code]:
            lines[at] = line
        else:
            lines.insert(at, line.removesuffix(line.lstrip()) + comment)
    return b"".join(line + newline for line in lines)


def _parted(line: bytes) -> tuple[bytes, bytes]:
    """A line's code and its comment."""
    found = re.search(rb"(^|\s)#", line)
    return (line[: found.start()].rstrip(), line[found.end() - 1 :]) if found else (line.rstrip(), b"")


def as_name(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)
