"""The lines of a profile that bring resources: writing them for copies, and taking one resource out of them."""

import os

from reconciler.capture.tree import Capture, Copy
from reconciler.capture.trees import others_in
from reconciler.documents.edits import Append, Delete, Edit
from reconciler.documents.values import Json, as_map
from reconciler.pi.resource_kinds import ResourceKind
from reconciler.profile.layers import Layer, keys_of
from reconciler.sections.context import Context
from reconciler.sections.resources import selection
from reconciler.sections.resources.sources import is_glob
from reconciler.system import folders
from reconciler.system.errors import Address, failure
from reconciler.system.wording import counted


def shortened(kind: ResourceKind, captured: Capture, _spelt: Json, folder: str) -> list[Json]:
    """One item for a whole folder, wherever that takes in nothing else. `folder` is where the profile is saved."""
    groups: dict[tuple[str, str], list[Copy]] = {}
    for copy in captured.tree[kind.section].values():
        base = copy.path.removesuffix(copy.below).rstrip("/") or "."
        groups.setdefault((base, as_map(copy.item).get("into", "")), []).append(copy)
    items: list[Json] = []
    for (base, into), group in groups.items():
        others = others_in(folder, base, group)
        if any(copy.needs_tree for copy in group):
            items.append(_item(base, into, others, tree=True))
        elif len(others) < len(group) and not is_glob(base):
            items.append(_item(f"*{kind.suffix}" if base == "." else f"{base}/*{kind.suffix}", into, others))
        else:
            items += [_item(copy.path, into, others_in(folder, copy.path, [copy])) for copy in group]
    return items


def _item(path: str, into: str, excluded: list[str], *, tree: bool = False) -> Json:
    options = {key: value for key, value in {"tree": tree, "into": into, "exclude": excluded}.items() if value}
    return {"path": path, **options} if options else path


def summary(kind: ResourceKind, copies: dict[str, Json]) -> str:
    count = sum(not copy.is_shared for copy in copies.values())
    return counted(count, "sub-agent" if kind.read_by else kind.noun) if count else ""


def declaration(context: Context, address: Address, copy: Copy, path: str) -> tuple[Address, Json]:
    into = as_map(copy.item).get("into", "")
    if copy.is_shared or (into and copy.needs_tree):  # Only `files` can put these at their very path.
        return ("files", folders.contract_home(context.live.file_key(copy.origin))), {"source": path}
    return address, _item(path, into, [])


def removal(kind: ResourceKind, context: Context, address: Address) -> tuple[Layer, Edit] | None:
    if len(address) > 2:
        hint = f"remove {'/'.join(address[:2])}, or delete the file from its source"
        raise failure("usage", f"this is only a file of that {kind.noun}", address=address, hint=hint)
    picks = selection.pick(context, kind)
    chosen = picks.get(address[1]) or picks.get(f"/{address[1]}")
    if chosen is None:
        return None
    item, path = chosen.item, chosen.found.path
    pattern = str(item.value if isinstance(item.value, str) else chosen.option("path") or ".")
    # A glob or a tree in the profile's own folder stays, since it is there for what comes later too.
    is_open = not chosen.repository and (chosen.option("tree") or (is_glob(pattern) and not path.endswith(pattern)))
    if not is_open and all(each.key == chosen.key for each in selection.picks_of(context, kind, item)):
        return item.layer, Delete(keys_of(item), prune=True)
    spelt = os.path.relpath(path, chosen.repository or item.layer.folder)
    if not chosen.repository and folders.is_anchored(pattern):
        spelt = folders.contract_home(path)
    if isinstance(item.value, dict):
        return item.layer, Append((*keys_of(item), "exclude"), spelt)
    return item.layer, Append((kind.section,), f"!{spelt}")
