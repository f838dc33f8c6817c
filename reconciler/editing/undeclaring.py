"""The edits that make a profile stop declaring one address."""

import os
from collections.abc import Iterator

from reconciler.documents.values import MISSING
from reconciler.documents.yaml_editor import Append, Delete, Set
from reconciler.editing.declared import Declared, context_now, declared_now
from reconciler.editing.files import is_downloaded, keys_of
from reconciler.editing.session import Editing
from reconciler.engine.model.claims import Mode
from reconciler.engine.model.ownership import escape
from reconciler.pi.files import row_name
from reconciler.pi.resource_kinds import KINDS, ResourceKind
from reconciler.profile.layers import YamlValue
from reconciler.sections.context import Context
from reconciler.sections.packages import identity_of
from reconciler.sections.resources import selection
from reconciler.sections.resources.selection import Pick
from reconciler.sections.resources.sources import is_glob
from reconciler.system import folders
from reconciler.system.errors import Address, failure

_KIND_OF = {kind.section: kind for kind in KINDS}
# In these, a name in the address need not be spelt as the profile has it, so the claim's line tells what wrote it.
_KNOWN_BY_LINE = ("trust", "keybindings", "dependencies")


def addresses_in(declared: Declared) -> set[Address]:
    """All that the profile declares, also what is skipped or faulty."""
    context = declared.context
    claims = [claim for claim in declared.claims if claim.mode is not Mode.ABSENT and claim.value is not MISSING]
    return {claim.address for claim in claims} | {each.address for each in context.skipped + context.errors}


def undeclare(editing: Editing, address: Address) -> None:
    """Layer by layer from the strongest, since a weaker one would otherwise take its place."""
    if kind := _KIND_OF.get(address[0]):
        if len(address) > 2:
            hint = f"remove {'/'.join(address[:2])}, or delete the file from its source"
            raise failure("usage", f"this is only a file of that {kind.noun}", address=address, hint=hint)
        while _drop_resource(editing, kind, address):
            pass
        return
    while written := _strongest_mention(declared := declared_now(editing), address):
        if is_downloaded(written.layer.file):
            _omit(editing, address)
            return
        editing.files.edit(written.layer, Delete(keys_of(written), prune=True))
    for claim in declared.claims:
        if claim.address[: len(address)] == address and claim.mode is not Mode.ABSENT and claim.value is not MISSING:
            hint = "remove what this line declares, or change it by hand"
            raise failure(
                "edit-refused", "this has no line of its own", address=address, origin=claim.origin, hint=hint
            )


def _omit(editing: Editing, address: Address) -> None:
    name = "/".join(address) if address[0] == "packages" else "/".join(map(escape, address))
    editing.files.edit(editing.personal_layer(), Set(("ownership", name), Mode.OMIT.value))


def _drop_resource(editing: Editing, kind: ResourceKind, address: Address) -> bool:
    """Returns whether a weaker layer may declare it too."""
    context = context_now(editing)
    picks = selection.pick(context, kind)
    chosen = picks.get(address[1]) or picks.get(f"/{address[1]}")
    if chosen is None:
        return False
    item = chosen.item
    if is_downloaded(item.layer.file):
        _omit(editing, address)
        return False
    data = editing.files.read(item.layer.file)
    if _is_all_of_its_item(context, kind, chosen):
        editing.files.edit(item.layer, Delete(keys_of(item), prune=True))
    elif isinstance(item.value, dict):
        editing.files.edit(item.layer, Append((*keys_of(item), "exclude"), _spelt_as_item(chosen)))
    else:
        editing.files.edit(item.layer, Append((kind.section,), f"!{_spelt_as_item(chosen)}"))
    again = selection.pick(context_now(editing), kind).get(chosen.key)
    is_unmoved = again is not None and (again.found.path, again.item.origin) == (chosen.found.path, item.origin)
    if is_unmoved and len(editing.files.read(item.layer.file) or b"") >= len(data or b""):
        raise failure("edit-refused", "cannot be excluded", address=address, origin=item.origin, hint="do it by hand")
    return True


def _is_all_of_its_item(context: Context, kind: ResourceKind, chosen: Pick) -> bool:
    """A glob or a tree in the profile's own folder stays even then, since it is there for what comes later too."""
    pattern = _pattern_of(chosen)
    is_open = chosen.option("tree") or (is_glob(pattern) and not chosen.found.path.endswith(pattern))
    if is_open and not chosen.repository:
        return False
    return all(each.key == chosen.key for each in selection.picks_of(context, kind, chosen.item))


def _pattern_of(chosen: Pick) -> str:
    return str(chosen.item.value if isinstance(chosen.item.value, str) else chosen.option("path") or ".")


def _spelt_as_item(chosen: Pick) -> str:
    if not chosen.repository and _pattern_of(chosen).startswith(("~", "/")):
        return folders.contract_home(chosen.found.path)
    return os.path.relpath(chosen.found.path, chosen.repository or chosen.item.layer.folder)


def _strongest_mention(declared: Declared, address: Address) -> YamlValue | None:
    context = declared.context
    for section in reversed(context.profile.mentions(address[0])):
        if address[0] in _KNOWN_BY_LINE:
            origins = {claim.origin for claim in declared.claims if claim.address == address}
            found = [each for each in section.fields().values() if each.origin in origins and not _is_pattern(each)]
        else:
            found = list(_mentions(context, section, address, 1))
        for written in found:
            is_whole_import = written.layer.imported and address[0] == "files" and len(address) == 2
            if context.wants(address, written) and not is_whole_import:
                return written
    return None


def _is_pattern(item: YamlValue) -> bool:
    """Whether an item of `dependencies` may stand for several folders."""
    path = (item.get("path") or item).value
    return isinstance(keys_of(item)[-1], int) and isinstance(path, str) and is_glob(path)


def _mentions(context: Context, written: YamlValue, address: Address, depth: int) -> Iterator[YamlValue]:
    """Where `written`, which stands for the first `depth` names of the address, holds the rest."""
    if depth == len(address):
        yield written
        return
    if address[0] == "files" and depth == 2:
        written = written.get("merge") or written.standing_for({})
    for key, inner in written.fields().items():
        name = _name_of_item(context, address[0], inner) if isinstance(written.value, list) else key
        if name == address[depth]:
            yield from _mentions(context, inner, address, depth + 1)


def _name_of_item(context: Context, section: str, item: YamlValue) -> object:
    if section in ("packages", "patches"):
        return identity_of(context, item.get("source") or item.get("package") or item)
    return row_name(item.value)
