"""Changing a layer by address. An item of a list is found by its name, wherever earlier changes have moved it."""

from collections.abc import Container, Iterator

from reconciler.capture.tree import Merge, Withheld, is_declared
from reconciler.documents import yaml_editor
from reconciler.documents.key_paths import changed
from reconciler.documents.values import MISSING, Json, KeyPath, Members, lookup
from reconciler.editing.files import ProfileFiles
from reconciler.profile.layers import Layer
from reconciler.sections.context import Context
from reconciler.sections.registry import SECTIONS
from reconciler.system.errors import Address


class LayerDraft:
    """`keys` are an address as the profile nests it. `lists` are the lengths of those prefixes that are lists."""

    def __init__(self, layer: Layer, context: Context) -> None:
        self.layer, self.context = layer, context
        self.value: Json = layer.root.value
        self.edits: list[yaml_editor.Edit] = []

    def path_of(self, keys: Address) -> KeyPath | None:
        """Where this layer declares it, if it does."""
        path = self._nearest(keys)
        is_short_form = len(path) == len(keys) - 1 and self._is_short_item(path)
        return path if len(path) == len(keys) or (is_short_form and keys[-1] == _item_key(keys)) else None

    def set(self, keys: Address, value: Json, lists: Container[int] = ()) -> None:
        if (path := self.path_of(keys)) is not None:
            self.set_at(path, _spelt(keys, value))
            return
        path = self._nearest(keys)
        depth = len(path)
        if self._is_short_item(path):
            self.set_at(path, {_item_key(keys): lookup(self.value, path)})
        for length in range(len(keys) - 1, depth, -1):
            value = Members({keys[length]: value}) if length in lists else {keys[length]: value}
        holder, name = lookup(self.value, path), keys[depth]
        if depth in lists:
            items = holder if isinstance(holder, list) else []
            self.set_at((*path, len(items)), SECTIONS[keys[0]].spell_item(name, _spelt(keys, value)))
        elif isinstance(holder, dict):
            self.set_at((*path, name), _spelt(keys, value))
        else:
            self.set_at(path, {name: _spelt(keys, value)})

    def set_at(self, path: KeyPath, value: Json) -> None:
        self.value = changed(self.value, path, value)
        self.edits.append(yaml_editor.Delete(path) if value is MISSING else yaml_editor.Set(path, value))

    def append(self, section: str, item: Json) -> None:
        self.set_at((section, len(self.value.get(section, []))), item)

    def comment(self, keys: Address, example: Json, lists: Container[int]) -> None:
        """Add a line to uncomment. An item of a list that is not there yet has no place for one."""
        path = self._nearest(keys)
        is_below_a_list = any(length in lists for length in range(len(path), len(keys)))
        if isinstance(lookup(self.value, path), dict) and len(path) < len(keys) and not is_below_a_list:
            self.edits.append(yaml_editor.Comment((*path, *keys[len(path) :]), example))

    def _nearest(self, keys: Address) -> KeyPath:
        """The path of as many of these keys as the layer has."""
        path: KeyPath = ()
        for key in keys:
            holder = lookup(self.value, path)
            if isinstance(holder, list):
                name_of = SECTIONS[keys[0]].name_of_item
                names = [name_of(self.context, self.layer.folder, item) for item in holder]
                if key not in names:
                    break
                path = (*path, names.index(key))
            elif isinstance(holder, dict) and key in holder:
                path = (*path, key)
            else:
                break
        return path

    def _is_short_item(self, path: KeyPath) -> bool:
        return bool(path) and isinstance(path[-1], int) and isinstance(lookup(self.value, path), str)


class Drafts:
    def __init__(self, context: Context) -> None:
        self.context = context
        self._by_rank: dict[int, LayerDraft] = {}

    def of(self, layer: Layer) -> LayerDraft:
        return self._by_rank.setdefault(layer.rank, LayerDraft(layer, self.context))

    def save(self, files: ProfileFiles) -> None:
        for draft in self._by_rank.values():
            if draft.edits:
                files.edit(draft.layer, *draft.edits)


def references_in(value: Json, keys: Address) -> Iterator[tuple[Address, Json]]:
    """Each withheld secret for which a `fromEnv` can stand, with that reference."""
    if isinstance(value, Withheld) and isinstance(value.example, dict) and "fromEnv" in value.example:
        yield keys, value.example
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from references_in(inner, (*keys, key))


def _item_key(keys: Address) -> str:
    return SECTIONS[keys[0]].item_key


def _spelt(keys: Address, value: Json) -> Json:
    """A captured value in the profile's own forms, without what is withheld."""
    if not isinstance(value, dict):
        return value
    inner = {key: _spelt(keys, each) for key, each in value.items() if is_declared(each)}
    if isinstance(value, Members):
        return [SECTIONS[keys[0]].spell_item(name, item) for name, item in inner.items()]
    return {"merge": inner} if isinstance(value, Merge) else inner
