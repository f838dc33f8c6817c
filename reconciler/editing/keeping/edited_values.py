"""Keeping edited values: each goes, as its section's capture spells it, into the layer that declares it."""

from collections import Counter
from functools import cached_property

from reconciler.capture.copies import MachineReader
from reconciler.capture.json_values import SecretPlaces
from reconciler.capture.tree import Withheld, is_declared
from reconciler.documents.values import MISSING, Json, KeyPath, lookup, same
from reconciler.documents.yaml_text import Node
from reconciler.editing.files import is_downloaded
from reconciler.editing.keeping.drafts import Drafts, LayerDraft, references_in
from reconciler.editing.keeping.finding import Findings, things_of
from reconciler.editing.keeping.model import Edit, Outcome
from reconciler.editing.session import Editing
from reconciler.engine.model.claims import Mode
from reconciler.engine.model.location import Kind, Location
from reconciler.engine.model.ownership import exact_spelling
from reconciler.profile.layers import Layer
from reconciler.sections.registry import SECTIONS
from reconciler.system.errors import Address, Origin


def address_text(address: Address) -> str:
    """A spelling that has one reading."""
    return exact_spelling(address) if any("/" in name for name in address) else "/".join(address)


def naming_layer(layers: list[Layer], layer: Layer) -> Layer:
    """The layer itself, or for an imported JSON file the YAML that imports it."""
    return next((each for each in layers[layer.rank :] if not each.imported), layer)


class ValueKeeper:
    def __init__(self, editing: Editing, findings: Findings, reader: MachineReader, drafts: Drafts, outcome: Outcome):
        self.editing, self.findings, self.reader = editing, findings, reader
        self.drafts, self.outcome = drafts, outcome
        self.layers = findings.context.profile.layers
        self._captured: set[str] = set()

    def keep(self, edit: Edit, *, force: bool) -> None:
        value = MISSING if edit.here is MISSING else self._as_captured(edit)
        layer = self.editing.writable(self.layers[edit.claim.layer])
        if clause := self.findings.context.ownership.policy.objection(edit.address, layer.rank):
            self.outcome.leave(edit, "not-kept", str(clause), "plain `reconcile` undoes the edit")
        elif edit.here is not MISSING and not is_declared(value):
            self._withhold(edit, value)
        elif edit.has_changed_in_profile and not force:
            self.outcome.both_changed(edit)
        elif edit.claim.traits.ordering:
            self._reorder(edit)
        elif edit.here is MISSING:
            self._delete(edit)
        else:
            self._set(edit, value)

    def _as_captured(self, edit: Edit) -> Json:
        section = SECTIONS[edit.address[0]]
        if edit.location.kind is Kind.PI:
            return edit.here
        if edit.claim.traits.secret:
            return Withheld(None)
        if section.copies_files or not section.capture:  # It is a value in another program's file.
            return self.reader.values.screened(edit.here, edit.address, SecretPlaces(lambda _address: True))
        if section.name not in self._captured:
            self._captured.add(section.name)
            section.capture(self.reader)
        value: Json = self.reader.capture.tree
        for key in edit.address:
            # A whole provider is withheld where its address holds a secret. Its other fields can still be kept.
            value = lookup(value.example if isinstance(value, Withheld) else value, (key,))
        return value

    def _withhold(self, edit: Edit, value: Json) -> None:
        notes = self.reader.capture.skipped
        note = next((each for each in notes if _is_related(each.address, edit.address)), None)
        if value is MISSING and not (note and note.code == "secret"):
            self.outcome.leave(edit, "not-kept", note.message if note else "a profile cannot say this")
        elif edit.is_addition:
            self._comment(edit, value)
            self.outcome.leave(edit, "secret", "this holds a secret", note.hint if note else "")
        else:
            hint = "declare it with {fromEnv: NAME} or {fromFile: PATH}, and put the secret there"
            self.outcome.leave(edit, "secret", "this holds a secret", hint)

    def _set(self, edit: Edit, value: Json) -> None:
        declaring = self.layers[edit.claim.layer]
        draft = self.drafts.of(self.editing.writable(declaring))
        keys, lists = self._keys(edit)
        path = draft.path_of(keys)
        if path is None and draft.layer is declaring and not edit.is_addition:
            path = self._path_in_another_spelling(draft, edit, keys)
            respelt = self._in_that_spelling(draft, path, edit, value) if path else MISSING
            if path and respelt is not MISSING:
                draft.set_at(path, respelt)
                self.outcome.kept.append(edit)
                return
        if draft.layer is not declaring:
            self._name_item(draft, edit, lists)
        draft.set(keys, value, lists)
        self._comment(edit, value)
        self.outcome.kept.append(edit)

    def _in_that_spelling(self, draft: LayerDraft, path: KeyPath, edit: Edit, value: Json) -> Json:
        """What the key at `path` must say to give `value`, or MISSING if it cannot."""
        translated = SECTIONS[edit.address[0]].translated_back(str(path[-1]), value)
        if translated is MISSING and same(lookup(draft.value, path), edit.declared):
            return value
        return translated

    def _name_item(self, draft: LayerDraft, edit: Edit, lists: set[int]) -> None:
        """In a layer that does not list a package yet, a filter needs the package's source beside it."""
        section = SECTIONS[edit.address[0]]
        if section.is_list and draft.path_of(edit.address[:2]) is None:
            address = (*edit.address[:2], section.item_key)
            draft.set(address, self._as_captured(edit._replace(address=address)), lists)

    def _comment(self, edit: Edit, value: Json) -> None:
        draft = self.drafts.of(self.editing.writable(naming_layer(self.layers, self.layers[edit.claim.layer])))
        keys, lists = self._keys(edit)
        for place, reference in references_in(value, keys):
            draft.comment(place, reference, lists)

    def _delete(self, edit: Edit) -> None:
        declaring, keys = self.layers[edit.claim.layer], self._keys(edit)[0]
        draft = self.drafts.of(declaring)
        path = draft.path_of(keys) or self._path_in_another_spelling(draft, edit, keys)
        if path is None:
            # It only follows from what is declared, as the default model's place among the enabled ones does.
            self.outcome.implied.append(edit.address)
            return
        is_writable = not is_downloaded(declaring.file)
        if is_writable:
            self._delete_with_empty_maps(draft, path, edit.location)
        if not is_writable or any(self.drafts.of(each).path_of(keys) for each in self.layers[: declaring.rank]):
            omitting = self.drafts.of(self.editing.writable(naming_layer(self.layers, declaring)))
            omitting.set_at(("ownership", address_text(edit.address)), Mode.OMIT.value)
        self.outcome.kept.append(edit)

    def _delete_with_empty_maps(self, draft: LayerDraft, path: KeyPath, location: Location) -> None:
        """An empty map is a claim of its own, so it stays only where this machine has that map."""
        keyed, place = self.findings.context.live.document(location.file).keyed, location.path
        while len(lookup(draft.value, path[:-1])) == 1 and lookup(keyed, place[:-1]) is MISSING:
            path, place = path[:-1], place[:-1]
        draft.set_at(path, MISSING)

    def _reorder(self, edit: Edit) -> None:
        keys = self._keys(edit)[0]
        drafts = [draft for draft in map(self.drafts.of, self.layers) if draft.path_of(keys)]
        if len(drafts) != 1 or is_downloaded(drafts[0].layer.file) or not isinstance(edit.here, list):
            self.outcome.leave(edit, "not-kept", "its order does not come from one file that can be written")
            return
        path, order = drafts[0].path_of(keys) or (), iter(edit.here)
        items = lookup(drafts[0].value, path)
        drafts[0].set_at(path, [next(order, item) if item in edit.here else item for item in items])
        self.outcome.kept.append(edit)

    def _keys(self, edit: Edit) -> tuple[Address, set[int]]:
        """How the profile nests an address, and the lengths of those prefixes that are lists."""
        keys, (kind, file, path) = SECTIONS[edit.address[0]].keys_of(edit.address), edit.location
        if kind is not Kind.VALUE:
            return keys, set()
        form = self.findings.context.live.document(file).format
        return keys, {len(keys) - len(path) + length for length in range(len(path)) if form.rule_at(path[:length])}

    def _path_in_another_spelling(self, draft: LayerDraft, edit: Edit, keys: Address) -> KeyPath | None:
        """A key may be written otherwise than its address has it: a folder as `~/work/`, a setting by its old name."""
        if edit.location != edit.claim.location or self._claims_from[edit.claim.origin] != 1:
            return None
        path = _path_written_at(draft.layer.root, edit.claim.origin)
        is_in_same_place = path is not None and len(path) == len(keys) and len(things_of(edit.claim)[0]) <= len(path)
        if path and is_in_same_place and isinstance(path[-1], int):  # Earlier changes may have moved the item.
            return draft.path_of((*keys[:-1], lookup(draft.layer.root.value, path)))
        return path if is_in_same_place else None

    @cached_property
    def _claims_from(self) -> Counter[Origin | None]:
        return Counter(claim.origin for claim in self.findings.claims.values() if claim.location.kind is Kind.VALUE)


def _is_related(one: Address, other: Address) -> bool:
    return one[: len(other)] == other[: len(one)]


def _path_written_at(root: Node, origin: Origin | None) -> KeyPath | None:
    places = ((keys, node.key_position or node.position) for keys, node in root.walk() if keys)
    return next((keys for keys, position in places if origin and position == origin[1:]), None)
