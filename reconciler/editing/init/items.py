"""How a captured profile names its copies: one item for a whole folder, wherever that takes in nothing else."""

import os
from collections.abc import Iterable

from reconciler.capture.tree import Copy
from reconciler.capture.trees import is_litter
from reconciler.disk import REAL
from reconciler.documents.values import Json, as_map
from reconciler.profile.loading import DEFAULT_FILE
from reconciler.sections.resources.sources import is_glob


def resource_items(copies: Iterable[Copy], glob: str, folder: str) -> list[Json]:
    """`glob` fits each resource in its folder, such as `*.md`. `folder` is where the profile is saved."""
    groups: dict[tuple[str, str], list[Copy]] = {}
    for copy in copies:
        base = copy.path.removesuffix(copy.below).rstrip("/") or "."
        groups.setdefault((base, as_map(copy.item).get("into", "")), []).append(copy)
    items: list[Json] = []
    for (base, into), group in groups.items():
        others = others_in(folder, base, group)
        if any(copy.needs_tree for copy in group):
            items.append(_item(base, into, others, tree=True))
        elif len(others) < len(group) and not is_glob(base):
            items.append(_item(glob if base == "." else f"{base}/{glob}", into, others))
        else:
            items += [_item(copy.path, into, others_in(folder, copy.path, [copy])) for copy in group]
    return items


def dependency_items(declared: dict[str, Json], resource_folders: Iterable[str]) -> list[Json]:
    """Those of skills and extensions become a glob, so that one which is later removed leaves no line behind."""
    resources = set(resource_folders)
    items: list[Json] = []
    for name, item in declared.items():
        parent = os.path.dirname(name)
        if item == name and name in resources and not is_glob(parent):
            item = f"{parent}/*"
        if item not in items:
            items.append(item)
    return sorted(items, key=lambda item: isinstance(item, dict))  # One with options overrides the glob before it.


def files_item(copy: Copy, folder: str) -> Json:
    others = others_in(folder, copy.path, [copy])
    return {"source": copy.path, "exclude": others} if others else {"source": copy.path}


def _item(path: str, into: str, excluded: list[str], *, tree: bool = False) -> Json:
    options = {key: value for key, value in {"tree": tree, "into": into, "exclude": excluded}.items() if value}
    return {"path": path, **options} if options else path


def others_in(folder: str, base: str, copies: list[Copy]) -> list[str]:
    """What already lies in `base`, and is no part of these copies. Paths start from `folder`."""
    contents = {os.path.normpath(path) for copy in copies for path in copy.contents}
    around = {path[:end] for path in contents for end, sign in enumerate(path) if sign == "/"}
    others, unread = [], [base]
    while unread:
        parent = unread.pop()
        for entry in REAL.listing(f"{folder}/{parent}"):
            path = os.path.normpath(f"{parent}/{entry.name}")
            if path in around:
                unread.append(path)
            elif path not in contents and not is_litter(entry.name):
                others.append(path)
    if base == ".":
        others.append(DEFAULT_FILE)  # It is not there yet.
    return sorted(others)
