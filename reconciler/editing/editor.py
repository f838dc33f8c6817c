"""The one editor of a profile: from an address to the lines that say it. Each section says how to spell them."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from reconciler.capture.tree import Copy, Merge, Withheld, is_declared
from reconciler.documents.values import MISSING, Json, KeyPath, Members, lookup
from reconciler.documents.yaml_edits import Append, Comment, Delete, Edit, Set
from reconciler.editing.session import Editing
from reconciler.engine.machine.live import Live
from reconciler.engine.model.claims import Mode
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Target
from reconciler.engine.model.ownership import Pattern, Subset, escape, exact_spelling
from reconciler.pi.sources import parse_source
from reconciler.planning.setups import UNKNOWN_ADDRESS
from reconciler.profile.layers import Layer, keys_of
from reconciler.sections import discovered
from reconciler.sections.addresses import check_addresses, reading_among
from reconciler.sections.registry import SECTIONS
from reconciler.sections.resources.sources import is_glob
from reconciler.system import setups
from reconciler.system.errors import Address, Notice, ReconcileError, failure, lies_in
from reconciler.system.wording import did_you_mean


def declare(editing: Editing, address: Address, value: Json, layer: Layer | None = None) -> None:
    """Make a layer, by default the one for what is new, say this captured value. A secret gets a line to uncomment."""
    layer = layer or editing.layer_for_new()
    if is_declared(value):
        _set(editing, layer, address, _without_withheld(value))
    for place, reference in _references_in(value, address):
        _suggest(editing, editing.writable(naming_layer(editing, layer)), place, reference)


def set_mode(editing: Editing, layer: Layer, address: Address, mode: Mode) -> None:
    """The address gets a spelling that has one reading."""
    text = exact_spelling(address) if any("/" in name for name in address) else "/".join(address)
    editing.files.edit(layer, Set(("ownership", text), mode.value))


def undeclare(editing: Editing, address: Address) -> None:
    """Layer by layer from the strongest, since a weaker one would otherwise take its place."""
    spelling, made = SECTIONS[address[0]].spelling, []
    while found := spelling.removal(editing.context_now(), address) if spelling.removal else _removal(editing, address):
        layer, edit = found
        if not editing.is_writable(layer):
            name = "/".join(address if spelling.indivisible else map(escape, address))
            editing.files.edit(editing.writable(layer), Set(("ownership", name), Mode.OMIT.value))
            break
        if isinstance(edit, Append) and (layer.rank, edit) in made:
            raise failure("edit-refused", "cannot be excluded", address=address, hint="do it by hand")
        editing.files.edit(layer, edit)
        made.append((layer.rank, edit))
    for name in () if editing.request.target.setup else editing.profile.setups():
        with suppress(ReconcileError):  # A setup that is invalid holds back no other.
            _drop_idle_omissions(editing, address, name)


def _drop_idle_omissions(editing: Editing, address: Address, setup: str) -> None:
    """A setup's `omit` of what is now gone would match nothing, and would keep it out if it were added again."""
    target = Target.agent(setups.setup_dir(editing.request.target.root, setup))
    own = Editing(replace(editing.request, target=target), Ledger(), Live(target, editing.files.preview()), (), None)
    for section in own.profile.mentions("ownership"):
        for text, mode in section.fields().items():
            is_inside = Pattern(text).reading(address) == address or Pattern(text).lies_below(address)
            if is_inside and mode.value == Mode.OMIT and mode.layer.setup and own.is_writable(mode.layer):
                context, claims = own.declared_now()
                check_addresses(context, claims, Subset())
                if any((each.code, each.origin) == (UNKNOWN_ADDRESS, mode.origin) for each in context.warnings):
                    editing.files.edit(mode.layer, Delete(("ownership", text), prune=True))


def path_of(editing: Editing, layer: Layer, address: Address) -> KeyPath | None:
    """Where this layer declares it, if it does. An item of a list is found wherever earlier changes have moved it."""
    spelling = SECTIONS[address[0]].spelling
    keys, path = spelling.keys_of(address), _nearest(editing, layer, address)
    is_short_form = len(path) == len(keys) - 1 and _is_short_item(editing.files.value_of(layer), path)
    return path if len(path) == len(keys) or (is_short_form and keys[-1] == spelling.item_key) else None


def naming_layer(editing: Editing, layer: Layer) -> Layer:
    """The layer itself, or for an imported JSON file the YAML that imports it."""
    return next((each for each in editing.profile.layers[layer.rank :] if not each.imported), layer)


def spelt(value: Json, address: Address) -> Json:
    """A captured value as a profile writes it."""
    if isinstance(value, Withheld):
        return Withheld(spelt(value.example, address))
    if isinstance(value, Copy):
        return value.path if value.is_in_place else value.item
    if not isinstance(value, dict):
        return value
    inner = {key: spelt(each, (*address, key)) for key, each in value.items()}
    spelling = SECTIONS[address[0]].spelling
    if isinstance(value, Members) or (len(address) == 1 and spelling.is_list(address)):
        return [spelling.spell_item(name, item) for name, item in inner.items()]
    return {"merge": inner} if isinstance(value, Merge) else inner


def _set(editing: Editing, layer: Layer, address: Address, value: Json) -> None:
    if (path := path_of(editing, layer, address)) is not None:
        editing.files.edit(layer, Set(path, spelt(value, address)))
        return
    spelling = SECTIONS[address[0]].spelling
    keys, path = spelling.keys_of(address), _nearest(editing, layer, address)
    if not path and len(keys) > 1 and spelling.is_list(keys[:1]):
        path = keys[:1]  # Appending starts a block, which goes again with its last item.
    depth, holder = len(path), lookup(editing.files.value_of(layer), path)
    if _is_short_item(editing.files.value_of(layer), path):
        editing.files.edit(layer, Set(path, holder := {spelling.item_key: holder}))
    for length in range(len(keys) - 1, depth, -1):
        value = Members({keys[length]: value}) if spelling.is_list(keys[:length]) else {keys[length]: value}
    name, value = keys[depth], spelt(value, keys[: depth + 1])
    if depth and spelling.is_list(keys[:depth]):
        editing.files.edit(layer, Append(path, spelling.spell_item(name, value)))
    else:
        editing.files.edit(layer, Set((*path, name), value) if isinstance(holder, dict) else Set(path, {name: value}))


def _suggest(editing: Editing, layer: Layer, address: Address, example: Json) -> None:
    """An item of a list that is not there yet has no place for such a line."""
    spelling = SECTIONS[address[0]].spelling
    keys, path = spelling.keys_of(address), _nearest(editing, layer, address)
    is_below_a_list = any(spelling.is_list(keys[:length]) for length in range(len(path), len(keys)))
    if isinstance(lookup(editing.files.value_of(layer), path), dict) and len(path) < len(keys) and not is_below_a_list:
        editing.files.edit(layer, Comment((*path, *keys[len(path) :]), example))


def _nearest(editing: Editing, layer: Layer, address: Address) -> KeyPath:
    """The path of as many of the address's keys as the layer has."""
    spelling, holder = SECTIONS[address[0]].spelling, editing.files.value_of(layer)
    path: list[str | int] = []
    for key in spelling.keys_of(address):
        step: str | int | None = key
        if isinstance(holder, list):
            names = (spelling.name_of_item(editing.context, layer.folder, item) for item in holder)
            step = next((index for index, name in enumerate(names) if name == key), None)
        if step is None or (holder := lookup(holder, (step,))) is MISSING:
            break
        path.append(step)
    return tuple(path)


def _is_short_item(sections: Json, path: KeyPath) -> bool:
    return bool(path) and isinstance(path[-1], int) and isinstance(lookup(sections, path), str)


def _without_withheld(value: Json) -> Json:
    if not isinstance(value, dict):
        return value
    return type(value)({key: _without_withheld(inner) for key, inner in value.items() if is_declared(inner)})


def _references_in(value: Json, address: Address) -> Iterator[tuple[Address, Json]]:
    """Each withheld secret for which a `fromEnv` can stand, with that reference."""
    if isinstance(value, Withheld) and isinstance(value.example, dict) and "fromEnv" in value.example:
        yield address, value.example
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _references_in(inner, (*address, key))


def _removal(editing: Editing, address: Address) -> tuple[Layer, Edit] | None:
    """The strongest line that declares this, if any does."""
    context, claims = editing.declared_now()
    spelling = SECTIONS[address[0]].spelling
    inside = [claim for claim in claims if lies_in(claim.address, address) and claim.wants_something]
    # A key may be written otherwise than its address has it, as `~/work/` is. Its claim then tells the line.
    lines = {claim.origin for claim in inside if len(address) == 2}
    lines -= {claim.origin for claim in claims if not lies_in(claim.address, address)}
    for section in reversed(context.profile.mentions(address[0])):
        layer = section.layer
        is_whole_import = layer.imported and spelling.copies_files and len(address) == 2
        if is_whole_import or not context.wants(address, section):
            continue
        if len(path := _nearest(editing, layer, address)) == len(spelling.keys_of(address)):
            return layer, Delete(path, prune=True)
        for written in section.fields().values():
            is_pattern = isinstance(section.value, list) and is_glob(str((written.get("path") or written).value))
            if written.origin in lines and not is_pattern:
                return layer, Delete(keys_of(written), prune=True)
    if len(address) == 4 and any(claim.traits.discovered for claim in inside):
        return discovered.exclusion(context, address)
    if inside := [claim for claim in inside if not claim.traits.discovered]:
        hint = "remove what this line declares, or change it by hand"
        raise ReconcileError(Notice("edit-refused", "this has no line of its own", address, inside[0].origin, hint))
    return None


def address_named(text: str, known: Collection[Address], what: str) -> Address:
    """An address, a name without its section, or a package's source. `what` completes "X is not ..." in the error."""
    spellings = [text, f"packages/{parse_source(text.removeprefix('packages/'), os.getcwd()).identity}"]
    for spelling in spellings:
        if reading := reading_among(Pattern(spelling), known):
            return reading
    things = sorted({address[:2] for address in known if address[1:2] in ((text,), (f"npm:{text}",))})
    if len(things) > 1:
        hint = f"name one of: {', '.join(map('/'.join, things))}"
        raise failure("ambiguous-address", f"`{text}` names {len(things)} things", hint=hint)
    if not things:
        names = {"/".join(address[:2]) for address in known}
        raise failure("unknown-address", f"`{text}` is not {what}", hint=did_you_mean(text, names))
    return things[0]
