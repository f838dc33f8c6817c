"""Changing and comparing JSON values by paths that hold keys and list indexes."""

import json
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

from reconciler.documents.delta import Key
from reconciler.documents.values import MISSING, Json, KeyPath, lookup, same


def changed(value: Json, path: KeyPath, new: Json) -> Json:
    """A copy with `new` at `path`, or with nothing there for MISSING."""
    if not path:
        return new
    key = path[0]
    inner = changed(lookup(value, (key,)), path[1:], new)
    if isinstance(key, int):
        items = value if isinstance(value, list) else []
        return [item for item in [*items[:key], inner, *items[key + 1 :]] if item is not MISSING]
    entries = value if isinstance(value, dict) else {}
    return {name: each for name, each in (entries | {key: inner}).items() if each is not MISSING}


def first_difference(left: Json, right: Json) -> KeyPath:
    keys: Sequence[Key] = []
    if isinstance(left, dict) and isinstance(right, dict):
        keys = [*left, *right]
    elif isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        keys = range(len(left))
    for key in keys:
        if not same(lookup(left, (key,)), lookup(right, (key,))):
            return (key, *first_difference(lookup(left, (key,)), lookup(right, (key,))))
    return ()


def paired(old: list[Json], new: list[Json]) -> Iterator[tuple[Json, Json]]:
    """Each old item with the new one that it becomes, in order. One without a partner is paired with MISSING."""
    return _paired(old, new, [_whole, _name])


def _paired(old: list[Json], new: list[Json], labels: list[Callable[[Json], str]]) -> Iterator[tuple[Json, Json]]:
    """Match by each label in turn, and then by place."""
    if not labels:
        yield from zip_longest(old, new, fillvalue=MISSING)
        return
    matcher = SequenceMatcher(None, list(map(labels[0], old)), list(map(labels[0], new)), autojunk=False)
    for verdict, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        yield from _paired(old[old_start:old_end], new[new_start:new_end], [] if verdict == "equal" else labels[1:])


def _whole(item: Json) -> str:
    return json.dumps(item, sort_keys=True)


def _name(item: Json) -> str:
    """A map's first value usually names it, as in `{id: big, reasoning: true}`."""
    return _whole(next(iter(item.values()), None) if isinstance(item, dict) else item)
