"""Differences between JSON values: the smallest one, that as an RFC 6902 patch, and changes by path."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from reconciler.documents.values import MISSING, Json, KeyPath, Path, lookup, same

Key = str | int
# The identity of each item of the list at a path, or None where the list is one value.
Identify = Callable[[Path, list[Json]], list[str] | None]


class Replace(NamedTuple):
    value: Json


class Within(NamedTuple):
    """Changes inside an object or a list. Keys are names, or indexes into the old list."""

    changed: dict[Key, Replace | Within]
    removed: list[Key]
    added: list[tuple[Key, Json]]  # In a list, each goes before the old item that had this index.


def delta_between(old: Json, new: Json, identify: Identify, path: Path = ()) -> Replace | Within | None:
    if isinstance(old, dict) and isinstance(new, dict):
        kept: dict[str, tuple[Key, Json]] = {key: (key, new[key]) for key in old if key in new}
        removed: list[Key] = [key for key in old if key not in new]
        added: list[tuple[Key, Json]] = [(key, value) for key, value in new.items() if key not in old]
    elif isinstance(old, list) and isinstance(new, list) and (aligned := _align(old, new, identify, path)):
        kept, removed, added = aligned
    else:
        return None if same(old, new) else Replace(new)
    container: Json = old
    deltas = {key: delta_between(container[key], value, identify, (*path, name)) for name, (key, value) in kept.items()}
    changed = {key: delta for key, delta in deltas.items() if delta is not None}
    return Within(changed, removed, added) if changed or removed or added else None


def _align(
    old: list[Json], new: list[Json], identify: Identify, path: Path
) -> tuple[dict[str, tuple[Key, Json]], list[Key], list[tuple[Key, Json]]] | None:
    old_names, new_names = identify(path, old), identify(path, new)
    if old_names is None or new_names is None:
        return None
    positions = {name: index for index, name in enumerate(old_names)}
    kept: dict[str, tuple[Key, Json]] = {}
    added: list[tuple[Key, Json]] = []
    following = len(old)
    for name, item in reversed(list(zip(new_names, new, strict=True))):
        if name not in positions:
            added.append((following, item))
        elif positions[name] > following:
            return None  # The items are in another order, so the list is replaced whole.
        else:
            following = positions[name]
            kept[name] = (following, item)
    return dict(reversed(kept.items())), [index for name, index in positions.items() if name not in kept], added[::-1]


def operations(delta: Replace | Within | None, pointer: str = "") -> Iterator[dict[str, Json]]:
    if isinstance(delta, Replace):
        yield {"op": "replace", "path": pointer, "value": delta.value}
    elif delta is not None:
        for key, inner in delta.changed.items():
            yield from operations(inner, _below(pointer, key))
        for key in reversed(delta.removed):
            yield {"op": "remove", "path": _below(pointer, key)}
        for count, (key, value) in enumerate(delta.added):
            if isinstance(key, int):
                key += count - sum(int(index) < int(key) for index in delta.removed)
            yield {"op": "add", "path": _below(pointer, key), "value": value}


def _below(pointer: str, key: Key) -> str:
    return f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}"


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
    from difflib import SequenceMatcher

    matcher = SequenceMatcher(None, list(map(labels[0], old)), list(map(labels[0], new)), autojunk=False)
    for verdict, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        yield from _paired(old[old_start:old_end], new[new_start:new_end], [] if verdict == "equal" else labels[1:])


def _whole(item: Json) -> str:
    return json.dumps(item, sort_keys=True)


def _name(item: Json) -> str:
    """A map's first value usually names it, as in `{id: big, reasoning: true}`."""
    return _whole(next(iter(item.values()), None) if isinstance(item, dict) else item)
