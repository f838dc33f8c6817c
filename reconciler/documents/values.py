"""JSON values: equality as pi sees it, and the three-way merge behind every racing write, undo and pull."""

from collections.abc import Callable
from enum import Enum
from typing import Any, Final

Json = Any  # What users and pi write, which can have any shape. The engine's own values have types of their own.
Path = tuple[str, ...]
KeyPath = tuple[str | int, ...]  # A path that may hold list indexes too.
Settle = Callable[[Path, Json, Json, Json], Json]  # Is given the base, mine and theirs of a value that both changed.
IsWhole = Callable[[Path, Json], bool]  # Is given the base of a map that one side deleted and the other changed.


class Missing(Enum):
    MISSING = "missing"


MISSING: Final = Missing.MISSING  # There is no value at all. `None` would be JSON's null.


class Members(dict[str, Json]):
    """A list seen as a map from each item's identity to the item, so that items have paths as keys do."""


def same(left: Json, right: Json) -> bool:
    """Equality in JavaScript's terms: `1` is `1.0` and not `true`, and the order of keys does not count."""
    if left is right:
        return True
    if type(left) is not type(right):
        return type(left) in (int, float) and type(right) in (int, float) and _same_number(left, right)
    if isinstance(left, dict):
        keys_agree = list(left) == list(right) if isinstance(left, Members) else left.keys() == right.keys()
        return keys_agree and all(same(value, right[key]) for key, value in left.items())
    if isinstance(left, list):
        return len(left) == len(right) and all(map(same, left, right))
    return _same_number(left, right) if type(left) is int else bool(left == right)


def _same_number(left: float, right: float) -> bool:
    return left == right or float(str(left)) == float(str(right))  # pi saves large integers as doubles


def as_map(value: Json) -> dict[str, Json]:
    """An empty map for anything that is not one, which is how pi reads most misshapen values."""
    return value if isinstance(value, dict) else {}


def as_list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def lookup(value: Json, path: KeyPath) -> Json:
    for key in path:
        if isinstance(value, dict):
            value = value.get(key, MISSING)
        elif isinstance(value, list) and isinstance(key, int) and 0 <= key < len(value):
            value = value[key]
        else:
            return MISSING
    return value


def carry(base: Json, target: Json, current: Json, overrule: Callable[[Path], bool]) -> Json:
    """Make the change from `base` to `target` in `current`, and keep whatever else differs there.

    Where both sides changed one value, `overrule(path)` says whether `target` wins.
    """
    return merged(base, target, current, lambda path, _base, mine, theirs: mine if overrule(path) else theirs)


def merged(
    base: Json, mine: Json, theirs: Json, settle: Settle, is_whole: IsWhole = lambda *_: False, path: Path = ()
) -> Json:
    """Both sides' changes. To delete a map is to delete each value in it, unless it `is_whole`."""
    if same(base, mine) or same(mine, theirs):
        return theirs
    if same(base, theirs):
        return mine
    kinds = {type(value) for value in (base, mine, theirs) if value is not MISSING}
    is_deleted = MISSING in (mine, theirs)
    if kinds not in ({dict}, {Members}) or (is_deleted and is_whole(path, base)):
        return settle(path, base, mine, theirs)
    old, new, now = sides = [as_map(value) for value in (base, mine, theirs)]
    order = [*now, *new]
    if kinds == {Members}:
        # A list takes my order if I did more than append, and they have not reordered it.
        is_in_old_order = [key for key in now if key in old] == [key for key in old if key in now]
        only_appends = [key for key in old if key in new] == list(new)[: len(old)]
        if is_in_old_order and not only_appends:
            order = [*new, *now]
    result = kinds.pop()()
    for key in dict.fromkeys(order):
        before, here, there = (side.get(key, MISSING) for side in sides)
        if (value := merged(before, here, there, settle, is_whole, (*path, key))) is not MISSING:
            result[key] = value
    return result if result or not is_deleted else MISSING
