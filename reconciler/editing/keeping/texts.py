"""Keeping edited files and blocks: each goes to its source, merged with whatever the profile has changed there."""

import os
import re

from reconciler import git
from reconciler.capture.copies import FILE_LIMIT, is_or_leads_to_logins
from reconciler.documents.parsing import decode, encode
from reconciler.documents.values import MISSING
from reconciler.documents.yaml_editor import Set
from reconciler.editing.edits import BOTH_CHANGED, Edit, Outcome, base_text, merged_text, text_of
from reconciler.editing.files import ProfileFiles, is_downloaded
from reconciler.engine.model import contents
from reconciler.engine.model.location import Kind
from reconciler.engine.store.bases import is_text
from reconciler.profile.layers import keys_of
from reconciler.secrets.screen import Screen
from reconciler.sections.context import Context, Copied
from reconciler.sections.instructions import fragment_text
from reconciler.system import folders
from reconciler.system.errors import Notice

_FROM_GIT = (
    "make the edit in a clone of that repository and push it; or let plain `reconcile` undo it; "
    "or give it the mode `ignore` in pi.local.yaml"
)


def copies_behind(context: Context, edit: Edit) -> list[Copied]:
    """What a file or block is copied from: one source, or several fragments."""
    target = edit.location.file
    for _ in edit.address[2:]:
        target = target.rpartition("/")[0]
    copies = context.copies.get(target, [])
    return [
        copy._replace(source="/".join((copy.source, *edit.address[2:]))) if copy.source else copy
        for copy in copies
        if copy.address == edit.address[:2]
    ]


def is_writable(copy: Copied) -> bool:
    return not is_downloaded(copy.source or copy.item.layer.file)


class TextKeeper:
    def __init__(self, context: Context, files: ProfileFiles, screen: Screen, outcome: Outcome):
        self.context, self.live, self.files, self.screen = context, context.live, files, screen
        self.outcome = outcome
        self._written: dict[str, bytes] = {}  # By real path, since one source may have several copies.

    def keep(self, edit: Edit, *, force: bool) -> None:
        copies = copies_behind(self.context, edit)
        is_a_file = edit.here is MISSING or edit.location.kind is Kind.BLOCK or contents.is_regular(edit.here)
        if not copies or not is_a_file or (edit.location.kind is Kind.NODE and edit.here is not MISSING):
            hint = "only the content of a copied file can be kept; plain `reconcile` puts back what is declared"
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
        notice = Notice("not-writable", message, edit.address, edit.claim.origin, _FROM_GIT)
        if is_downloaded(self.context.profile.layers[edit.claim.layer].file):
            self.outcome.errors.append(notice)
        else:  # The user's own profile brings it, and `update` lets such an edit stay too.
            self.outcome.unwritable[edit.location] = notice


def can_hold_a_run_bit(context: Context, edit: Edit) -> bool:
    copies = copies_behind(context, edit)
    return len(copies) == 1 and bool(copies[0].source) and is_writable(copies[0])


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
