"""The smallest difference between two JSON values, and that difference as an RFC 6902 patch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from reconciler.documents.values import Json, Path, same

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
