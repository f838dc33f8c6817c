"""JSON values: equality as pi sees it, and the three-way merge behind every racing write, undo and rollback."""

from collections.abc import Callable
from enum import Enum
from typing import Any, Final

Json = Any  # What users and pi write, which can have any shape. The engine's own values have types of their own.
Path = tuple[str, ...]
KeyPath = tuple[str | int, ...]  # A path that may hold list indexes too.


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


def carry(base: Json, target: Json, current: Json, overrule: Callable[[Path], bool], path: Path = ()) -> Json:
    """Make the change from `base` to `target` in `current`, and keep whatever else differs there.

    Where both sides changed one value, `overrule(path)` says whether `target` wins.
    """
    if same(base, target) or same(current, target):
        return current
    if same(current, base):
        return target
    kinds = {type(value) for value in (base, target, current) if value is not MISSING}
    if kinds not in ({dict}, {Members}):
        return target if overrule(path) else current
    sides: list[Json] = [{} if value is MISSING else value for value in (base, target, current)]
    old, new, now = sides
    order = [*now, *new]
    if kinds == {Members}:
        # A list takes the target's order if the target did more than append, and no one else has reordered it.
        is_in_old_order = [key for key in now if key in old] == [key for key in old if key in now]
        only_appends = [key for key in old if key in new] == list(new)[: len(old)]
        if is_in_old_order and not only_appends:
            order = [*new, *now]
    merged = kinds.pop()()
    for key in dict.fromkeys(order):
        value = carry(old.get(key, MISSING), new.get(key, MISSING), now.get(key, MISSING), overrule, (*path, key))
        if value is not MISSING:
            merged[key] = value
    return merged if merged or MISSING not in (target, current) else MISSING
