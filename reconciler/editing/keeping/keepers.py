"""Keeping one edit of something declared: a value, or a file or block."""

import os
import re
from collections import Counter
from functools import cached_property

from reconciler import git
from reconciler.capture.copies import FILE_LIMIT, is_or_leads_to_logins
from reconciler.capture.json_values import ANYWHERE
from reconciler.capture.tree import Withheld, is_declared
from reconciler.documents.parsing import decode, encode
from reconciler.documents.values import MISSING, Json, KeyPath, lookup, same
from reconciler.documents.yaml_edits import Delete, Set
from reconciler.documents.yaml_text import Node
from reconciler.editing.editor import declare, naming_layer, path_of, set_mode
from reconciler.editing.edits import BOTH_CHANGED, Edit, Findings, Outcome, Wishes, things_of, undoing
from reconciler.editing.files import ProfileFiles, is_downloaded
from reconciler.editing.joining import base_text, merged_text, text_of
from reconciler.editing.keeping.origins import copies_behind, is_writable
from reconciler.editing.session import Editing
from reconciler.engine.model import contents
from reconciler.engine.model.claims import Mode
from reconciler.engine.model.location import Kind
from reconciler.engine.store.bases import is_text
from reconciler.profile.layers import Layer, keys_of
from reconciler.secrets.screen import Screen
from reconciler.sections.context import Context, Copied
from reconciler.sections.instructions import fragment_text
from reconciler.sections.registry import SECTIONS
from reconciler.sections.section import MachineReader
from reconciler.system import folders
from reconciler.system.errors import Notice, Origin, lies_in


class ValueKeeper:
    """Each goes, as its section's capture spells it, into the layer that declares it."""

    def __init__(self, editing: Editing, findings: Findings, reader: MachineReader, wishes: Wishes, outcome: Outcome):
        self.editing, self.findings, self.reader, self.wishes = editing, findings, reader, wishes
        self.files, self.outcome = editing.files, outcome
        self.layers = findings.context.profile.layers
        self._captured: set[str] = set()

    def keep(self, edit: Edit, *, force: bool) -> None:
        value = MISSING if edit.here is MISSING else self._as_captured(edit)
        layer = self._layer_for(edit)
        if clause := self.findings.context.ownership.policy.objection(edit.address, layer.rank):
            self.outcome.leave(edit, "not-kept", str(clause), f"{undoing(edit.address)} undoes the edit")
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

    def _layer_for(self, edit: Edit) -> Layer:
        """A value that is named goes where `--to` says, if it would win there."""
        layer = self.editing.writable(self.layers[edit.claim.layer])
        if self.editing.how.to and self.wishes.names(edit.address):
            return max(layer, self.editing.layer_for_new(), key=lambda each: each.rank)
        return layer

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
            declare(self.editing, edit.address, value, self._layer_for(edit))
            self.outcome.leave(edit, "secret", "this holds a secret", note.hint if note else "")
        elif edit.claim.traits.secret or str(edit.declared).startswith("!cat "):  # The profile has such a line already.
            hint = "put it where the profile reads this secret from, and run plain `reconcile`"
            self.outcome.leave(edit, "secret", "this holds another secret than the declared one", hint)
        else:
            hint = "declare it with {fromEnv: NAME} or {fromFile: PATH}, and put the secret there"
            self.outcome.leave(edit, "secret", "this holds a secret", hint)

    def _set(self, edit: Edit, value: Json) -> None:
        declaring, spelling = self.layers[edit.claim.layer], SECTIONS[edit.address[0]].spelling
        layer = self._layer_for(edit)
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
        target = self._layer_for(edit)
        is_writable = target is layer
        if is_writable:
            # An empty map is a claim of its own, so it stays only where this machine has that map.
            keyed, place = self.findings.context.live.document(edit.location.file).keyed, edit.location.path
            while len(lookup(self.files.value_of(layer), path[:-1])) == 1 and lookup(keyed, place[:-1]) is MISSING:
                path, place = path[:-1], place[:-1]
            self.files.edit(layer, Delete(path))
        if not is_writable or any(path_of(editing, each, edit.address) for each in self.layers[: layer.rank]):
            where = editing.writable(naming_layer(editing, layer)) if is_writable else target
            set_mode(editing, where, edit.address, Mode.OMIT)
        self.outcome.kept.append(edit)

    def _reorder(self, edit: Edit) -> None:
        places = [(layer, path) for layer in self.layers if (path := path_of(self.editing, layer, edit.address))]
        if len(places) != 1 or places[0][0] is not self._layer_for(edit) or not isinstance(edit.here, list):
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


class TextKeeper:
    """Each goes to its source, merged with whatever the profile has changed there."""

    def __init__(self, context: Context, files: ProfileFiles, screen: Screen, outcome: Outcome):
        self.context, self.live, self.files, self.screen = context, context.live, files, screen
        self.outcome = outcome
        self._written: dict[str, bytes] = {}  # By real path, since one source may have several copies.

    def keep(self, edit: Edit, *, force: bool) -> None:
        copies = copies_behind(self.context, edit)
        is_a_file = edit.location.kind is Kind.BLOCK or contents.is_regular(edit.here)
        if edit.here is MISSING:  # A file may have taken the place of its folder.
            is_a_file = not any(map(self.live.disk.is_file, folders.upwards(self.live.path(edit.location.file))[1:]))
        if not copies or not is_a_file or (edit.location.kind is Kind.NODE and edit.here is not MISSING):
            hint = f"only the content of a copied file can be kept; {undoing(edit.address)} puts back what is declared"
            self.outcome.leave(edit, "not-kept", "it is not the kind of file or link that is declared", hint)
        elif not any(map(is_writable, copies)):
            self._refuse(edit)
        elif edit.here is MISSING:
            self._delete(edit, copies[0], force=force)
        elif not self._is_withheld(edit):
            self._write(edit, copies, force=force)

    def keep_merged(self, edit: Edit, data: bytes) -> None:
        """`data` is how a person has joined the two sides."""
        self._write(edit, copies_behind(self.context, edit), force=True, merged=data)

    def _delete(self, edit: Edit, copy: Copied, *, force: bool) -> None:
        if not is_writable(copy):
            self._refuse(edit)
        elif edit.has_changed_in_profile and not force:
            self.outcome.both_changed(edit)
        elif os.path.islink(copy.source):
            hint = f"delete {folders.contract_home(copy.source)} yourself"
            self.outcome.conflict(edit, "not-kept", "was deleted here, and in the profile it is a link", hint)
        else:
            self.files.delete(copy.source)
            self.outcome.kept.append(edit)

    def _is_withheld(self, edit: Edit) -> bool:
        path, data = self.live.path(edit.location.file), text_of(self.live, edit.here)
        if edit.declared is MISSING and len(data) > FILE_LIMIT:
            hint = "copy it into the profile yourself, or give it the mode `ignore`"
            self.outcome.leave(edit, "not-kept", f"it is larger than {FILE_LIMIT >> 20} MiB", hint)
            return True
        if line := git.conflict_line(path, data):
            self.outcome.leave(edit, "not-kept", f"a merge conflict starts on line {line}", "settle it in that file")
            return True
        spellings = {path, os.path.realpath(path)}
        is_login = edit.declared is MISSING and is_or_leads_to_logins(path)
        declared = text_of(self.live, edit.declared)
        if not (is_login or any(self._adds_a_secret(name, data, declared) for name in spellings)):
            return False
        line = self.screen.first_line(path, data)
        hint = "have it read the secret from a variable; if it holds none, copy it into the profile yourself"
        self.outcome.leave(edit, "secret", f"{f'line {line}' if line else 'it'} seems to hold a secret", hint)
        return True

    def _adds_a_secret(self, name: str, data: bytes, declared: bytes) -> bool:
        """Where the profile's version looks like one already, its owner has let that pass, so only new lines count."""
        if not self.screen.in_file(name, data, declared):
            return False
        if not (declared and self.screen.in_file(name, declared)) or not is_text(data):
            return True
        known = set(declared.splitlines())
        new_lines = b"\n".join(line for line in data.splitlines() if line not in known)
        # A few lines of JSON do not parse, so there each new line must also be free of what a value could hide.
        return self.screen.in_file(name, new_lines) or self.screen.in_text(new_lines.decode(errors="replace"))

    def _write(self, edit: Edit, copies: list[Copied], *, force: bool, merged: bytes | None = None) -> None:
        here = text_of(self.live, edit.here)
        data = merged_text(self.live, edit)
        is_forced = data is None
        if data is None and not force:
            self._report_conflict(edit)
            return
        data = next(each for each in (merged, data, here) if each is not None)
        is_joined = len(copies) > 1 or edit.location.kind is Kind.BLOCK
        old = [self._read(copy) for copy in copies]
        if folders.ON_WINDOWS and not is_joined and b"\n" in old[0]:  # An editor's line ends are no part of the edit.
            data = contents.with_crlf(data) if b"\r\n" in old[0] else contents.with_lf(data)
        new = split_like(old, data) if is_joined else [data]
        changed = [(copy, after) for copy, before, after in zip(copies, old, new, strict=True) if after != before]
        written = changed if is_joined else [(copies[0], data)]
        if not all(is_writable(copy) for copy, _ in written):
            self._refuse(edit)
            return
        if not all(copy.source or _is_plain_text(after) for copy, after in written):
            self.outcome.leave(edit, "not-kept", "it is written in the profile itself, and is no longer UTF-8 text")
            return
        sources = {os.path.realpath(copy.source): after for copy, after in written if copy.source}
        if any(self._written.setdefault(source, after) != after for source, after in sources.items()):
            hint = "make the copies the same, or keep one by its address and then let `reconcile` rewrite the other"
            self.outcome.conflict(edit, BOTH_CHANGED, "another copy of its source was edited differently", hint)
            return
        for copy, after in written:
            if copy.source:
                executable = None if is_joined else self._run_bit(edit)
                self.files.write(copy.source, after, executable=executable, displaces=is_forced)
            else:
                self.files.edit(copy.item.layer, Set((*keys_of(copy.item), "content"), after.decode()))
        self.outcome.kept.append(edit)
        if is_joined or edit.has_changed_in_profile:
            self.outcome.merged.add(edit.location)

    def _report_conflict(self, edit: Edit) -> None:
        if edit.base is MISSING or edit.declared is MISSING:
            self.outcome.both_changed(edit)
        elif base_text(self.live, edit) is None:
            message = "was changed both here and in the profile, and the text that both started from is not on record"
            self.outcome.conflict(edit, "base-unknown", message)
        else:
            message = "was changed both here and in the profile, in the same or neighbouring lines"
            self.outcome.conflict(edit, BOTH_CHANGED, message)

    def _read(self, copy: Copied) -> bytes:
        return (self.files.read(copy.source) or b"") if copy.source else copy.item.value["content"].encode()

    def _run_bit(self, edit: Edit) -> bool | None:
        """None where it has not changed here."""
        is_program = contents.is_program(self.live.file_value(edit.location) if edit.base is MISSING else edit.here)
        return None if edit.base is not MISSING and is_program == contents.is_program(edit.base) else is_program

    def _refuse(self, edit: Edit) -> None:
        message = "was edited here, but comes from a git repository, which cannot be changed from this machine"
        hint = (
            f"make the edit in a clone of that repository and push it; or undo it with {undoing(edit.address)}; "
            "or give it the mode `ignore` in pi.local.yaml"
        )
        notice = Notice("not-writable", message, edit.address, edit.claim.origin, hint)
        if is_downloaded(self.context.profile.layers[edit.claim.layer].file):
            self.outcome.errors.append(notice)
        else:  # The user's own profile brings it, and `update` lets such an edit stay too.
            self.outcome.unwritable[edit.location] = notice


def _is_plain_text(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


_AROUND = re.compile(r"(\ufeff?[\r\n]*).*?([\r\n]*)", re.DOTALL)


def split_like(fragments: list[bytes], edited: bytes) -> list[bytes]:
    """Each line goes to the fragment whose line it replaces or follows. No line with text on it is lost."""
    texts = list(map(fragment_text, fragments))
    lines: list[str] = []
    owners: list[int] = []  # The blank line between two fragments counts as the start of the second.
    for index, text in enumerate(texts):
        own = (f"\n{text}" if index else text).split("\n")
        lines += own
        owners += [index] * len(own)
    new_lines = fragment_text(edited).split("\n")
    shares: list[list[str]] = [[] for _ in fragments]
    changes = git.changed_lines(*(encode("\n".join([*each, ""])) for each in (lines, new_lines)))
    position = 0
    for gone, added in [*changes, (range(len(lines), len(lines)), range(0))]:
        for index in range(position, gone.start):
            shares[owners[index]].append(lines[index])
        for offset, index in enumerate(added):
            shares[owners[max(min(gone.start + offset, gone.stop - 1), 0)]].append(new_lines[index])
        position = gone.stop
    new_texts = ["\n".join(share).strip("\n") for share in shares]
    return [
        data if new == old else _in_style_of(data, new)
        for data, old, new in zip(fragments, texts, new_texts, strict=True)
    ]


def _in_style_of(fragment: bytes, text: str) -> bytes:
    """Joining drops a fragment's byte order mark, its outer blank lines and its kind of line end. They stay in it."""
    old = decode(fragment)
    around = _AROUND.fullmatch(old)
    before, after = around.groups() if around else ("", "")
    return encode(before + text.replace("\n", "\r\n" if "\r\n" in old else "\n") + after)
