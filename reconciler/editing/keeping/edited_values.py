"""Keeping edited values: each goes, as its section's capture spells it, into the layer that declares it."""

from collections import Counter
from functools import cached_property

from reconciler.capture.json_values import ANYWHERE
from reconciler.capture.tree import Withheld, is_declared
from reconciler.documents.values import MISSING, Json, KeyPath, lookup, same
from reconciler.documents.yaml_editor import Delete, Set
from reconciler.documents.yaml_text import Node
from reconciler.editing.editor import declare, naming_layer, path_of, set_mode
from reconciler.editing.edits import Edit, Findings, Outcome, things_of
from reconciler.editing.session import Editing
from reconciler.engine.model.claims import Mode
from reconciler.engine.model.location import Kind
from reconciler.sections.registry import SECTIONS
from reconciler.sections.section import MachineReader
from reconciler.system.errors import Origin, lies_in


class ValueKeeper:
    def __init__(self, editing: Editing, findings: Findings, reader: MachineReader, outcome: Outcome):
        self.editing, self.findings, self.reader = editing, findings, reader
        self.files, self.outcome = editing.files, outcome
        self.layers = findings.context.profile.layers
        self._captured: set[str] = set()

    def keep(self, edit: Edit, *, force: bool) -> None:
        value = MISSING if edit.here is MISSING else self._as_captured(edit)
        layer = self.editing.writable(self.layers[edit.claim.layer])
        if clause := self.findings.context.ownership.policy.objection(edit.address, layer.rank):
            self.outcome.leave(edit, "not-kept", str(clause), "plain `reconcile` undoes the edit")
        elif edit.here is not MISSING and not is_declared(value):
            self._withhold(edit, value)
        elif lacking := self.findings.lacking(edit.address, value, layer, self.outcome):
            self.outcome.left.append(lacking)
        elif edit.has_changed_in_profile and not force:
            self.outcome.both_changed(edit)
        elif edit.claim.traits.ordering:
            self._reorder(edit)
        elif edit.here is MISSING:
            self._delete(edit)
        else:
            self._set(edit, value)

    def keep_merged(self, edit: Edit, value: Json) -> None:
        """`value` is how a person has joined the two sides."""
        self._set(edit, value)
        self.outcome.merged.add(edit.location)

    def _as_captured(self, edit: Edit) -> Json:
        section = SECTIONS[edit.address[0]]
        if edit.location.kind is Kind.PI:
            return edit.here
        if edit.claim.traits.secret:
            return Withheld(None)
        if section.spelling.copies_files or not section.spelling.capture:  # It is a value in another program's file.
            return self.reader.values.screened(edit.here, edit.address, ANYWHERE)
        if section.name not in self._captured:
            self._captured.add(section.name)
            section.spelling.capture(self.reader)
        value: Json = self.reader.capture.tree
        for key in edit.address:
            # A whole provider is withheld where its address holds a secret. Its other fields can still be kept.
            value = lookup(value.example if isinstance(value, Withheld) else value, (key,))
        return value

    def _withhold(self, edit: Edit, value: Json) -> None:
        notes = self.reader.capture.skipped
        note = next(
            (each for each in notes if lies_in(each.address, edit.address) or lies_in(edit.address, each.address)), None
        )
        if value is MISSING and not (note and note.code == "secret"):
            self.outcome.leave(edit, "not-kept", note.message if note else "a profile cannot say this")
        elif edit.is_addition:
            declare(self.editing, edit.address, value, self.layers[edit.claim.layer])
            self.outcome.leave(edit, "secret", "this holds a secret", note.hint if note else "")
        elif edit.claim.traits.secret or str(edit.declared).startswith("!cat "):  # The profile has such a line already.
            hint = "put it where the profile reads this secret from, and run plain `reconcile`"
            self.outcome.leave(edit, "secret", "this holds another secret than the declared one", hint)
        else:
            hint = "declare it with {fromEnv: NAME} or {fromFile: PATH}, and put the secret there"
            self.outcome.leave(edit, "secret", "this holds a secret", hint)

    def _set(self, edit: Edit, value: Json) -> None:
        declaring, spelling = self.layers[edit.claim.layer], SECTIONS[edit.address[0]].spelling
        layer = self.editing.writable(declaring)
        self.outcome.kept.append(edit)
        if layer is not declaring:
            # In a layer that does not list a package yet, a filter needs the package's source beside it.
            if spelling.is_list(edit.address[:1]) and path_of(self.editing, layer, edit.address[:2]) is None:
                address = (*edit.address[:2], spelling.item_key)
                declare(self.editing, address, self._as_captured(edit._replace(address=address)), layer)
        elif not (edit.is_addition or path_of(self.editing, layer, edit.address)) and (path := self._respelt(edit)):
            translated = spelling.translated_back(str(path[-1]), value)
            if translated is not MISSING or same(lookup(self.files.value_of(layer), path), edit.declared):
                self.files.edit(layer, Set(path, value if translated is MISSING else translated))
                return
        declare(self.editing, edit.address, value, layer)

    def _delete(self, edit: Edit) -> None:
        editing, layer = self.editing, self.layers[edit.claim.layer]
        path = path_of(editing, layer, edit.address) or self._respelt(edit)
        if path is None:
            # It only follows from what is declared, as the default model's place among the enabled ones does.
            self.outcome.implied.append(edit.address)
            return
        is_writable = editing.is_writable(layer)
        if is_writable:
            # An empty map is a claim of its own, so it stays only where this machine has that map.
            keyed, place = self.findings.context.live.document(edit.location.file).keyed, edit.location.path
            while len(lookup(self.files.value_of(layer), path[:-1])) == 1 and lookup(keyed, place[:-1]) is MISSING:
                path, place = path[:-1], place[:-1]
            self.files.edit(layer, Delete(path))
        if not is_writable or any(path_of(editing, each, edit.address) for each in self.layers[: layer.rank]):
            set_mode(editing, editing.writable(naming_layer(editing, layer)), edit.address, Mode.OMIT)
        self.outcome.kept.append(edit)

    def _reorder(self, edit: Edit) -> None:
        places = [(layer, path) for layer in self.layers if (path := path_of(self.editing, layer, edit.address))]
        if len(places) != 1 or not self.editing.is_writable(places[0][0]) or not isinstance(edit.here, list):
            self.outcome.leave(edit, "not-kept", "its order does not come from one file that can be written")
            return
        (layer, path), order = places[0], iter(edit.here)
        items = lookup(self.files.value_of(layer), path)
        self.files.edit(layer, Set(path, [next(order, item) if item in edit.here else item for item in items]))
        self.outcome.kept.append(edit)

    def _respelt(self, edit: Edit) -> KeyPath | None:
        """A key may be written otherwise than its address has it: a folder as `~/work/`, a setting by its old name."""
        if edit.location != edit.claim.location or self._claims_from[edit.claim.origin] != 1:
            return None
        layer, depth = self.layers[edit.claim.layer], len(SECTIONS[edit.address[0]].spelling.keys_of(edit.address))
        path = _path_written_at(layer.root, edit.claim.origin)
        if path is None or len(path) != depth or len(things_of(edit.claim)[0]) > depth:
            return None
        if isinstance(path[-1], int):  # Earlier changes may have moved the item.
            return path_of(self.editing, layer, (*edit.address[:-1], lookup(layer.root.value, path)))
        return path

    @cached_property
    def _claims_from(self) -> Counter[Origin | None]:
        return Counter(claim.origin for claim in self.findings.claims.values() if claim.location.kind is Kind.VALUE)


def _path_written_at(root: Node, origin: Origin | None) -> KeyPath | None:
    places = ((keys, node.key_position or node.position) for keys, node in root.walk() if keys)
    return next((keys for keys, position in places if origin and position == origin[1:]), None)
