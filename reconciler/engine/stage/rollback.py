"""Planning the way back through recorded runs, value by value. Reads only."""

import os

from reconciler import disk, folders
from reconciler.documents.document import Document, Draft
from reconciler.documents.formats import Keyed
from reconciler.documents.values import MISSING, Path, carry, lookup, same
from reconciler.engine.installers import INSTALLERS
from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Action, Cause, Change, Plan
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.claims import StandsAlone
from reconciler.engine.model.contents import FOLDER, Node
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import DOCUMENT_KINDS, FILE_KINDS, DocumentKey, Kind, Location
from reconciler.engine.model.step import MovedError, Step
from reconciler.engine.stage.staging import Staged, write_refusal
from reconciler.engine.store.history import Record
from reconciler.errors import Address, Notice

_HINT = "--force rolls it back too, and keeps the present value in history"


def plan_rollback(
    records: list[Record], ledger: Ledger, live: Live, stands_alone: StandsAlone, *, force: bool
) -> tuple[Plan, Staged]:
    """Undo `records`, which are given oldest first."""
    way = _WayBack(live, ledger, stands_alone, force)
    for record in reversed(records):
        way.undo(record)
    first: dict[Location, Change] = {}
    last: dict[Location, Change] = {}
    for change in (change for record in records for change in record.changes if change.action is not Action.RELEASE):
        first.setdefault(change.location, change)
        last[change.location] = change
    for location, change in first.items():
        way.describe(change, last[location])
    conflicts = tuple(way.conflicts.values())
    return Plan(tuple(way.changes), {}, (), conflicts, tuple(way.warnings), tuple(way.errors)), way.staged


class _WayBack:
    def __init__(self, live: Live, ledger: Ledger, stands_alone: StandsAlone, force: bool) -> None:
        self.live, self.ledger, self.stands_alone, self.force = live, ledger, stands_alone, force
        self.staged = Staged(ledger)
        self.changes: list[Change] = []
        self.conflicts: dict[Address, Notice] = {}
        self.warnings: list[Notice] = []
        self.errors: list[Notice] = []
        self.now: dict[str, tuple[Node, int]] = {}  # Each path that the steps so far have changed.
        # What the later runs changed. An edit of the user's that one of them overwrote is no conflict on the way back.
        self.undone: set[Location] = set()
        self.moved: set[Address] = set()

    def clash(self, address: Address) -> bool:
        """Whether to go back all the same, though the user has changed this since."""
        if not self.force:
            self.conflicts[address] = Notice("changed-since", "was changed after that run", address, hint=_HINT)
        return self.force

    def undo(self, record: Record) -> None:
        self.staged.ledger = record.undo.applied_to(self.staged.ledger)
        earlier = set(self.now)
        for step in reversed(record.steps):
            try:
                if step.document:
                    self.undo_document(step, step.document, record)
                else:
                    self.undo_file(step, overwritten=step.path in earlier)
            except MovedError:
                self.errors.append(Notice("content-lost", "its old content is gone from our state", step.address))
        self.undone |= {change.location for change in record.changes if change.action is not Action.RELEASE}

    def add(self, step: Step) -> None:
        if os.path.dirname(step.path) not in self.now and (refusal := write_refusal(step, step.address)):
            self.errors.append(refusal)
        self.staged.steps.append(step)
        self.now[step.path] = (step.after, step.mode_after)
        self.moved.add(step.address)

    def node(self, path: str) -> tuple[Node, int]:
        if path in self.now:
            return self.now[path]
        return (MISSING, 0) if os.path.dirname(path) in self.now else self.live.read_for_step(path)

    def make_folder(self, folder: str) -> None:
        if folder != "/" and self.node(folder)[0] is MISSING:
            self.make_folder(os.path.dirname(folder))
            self.add(Step(folder, MISSING, FOLDER))

    def left_in(self, folder: str) -> str | None:
        """Something that the steps so far leave in a real folder."""
        if disk.is_link(folder):
            return None
        for entry in disk.listing(folder):
            if entry.path not in self.now:
                return entry.path
            if left := self.left_in(entry.path):
                return left
        return None

    def undo_file(self, step: Step, *, overwritten: bool) -> None:
        found, mode = self.node(step.path)
        folder = os.path.dirname(step.path)
        if found == step.before and (step.before != step.after or mode == step.mode_before):
            return
        if folder not in self.now and os.path.realpath(folder) != folder:
            if step.after != FOLDER:
                message = "a link now leads elsewhere, so it is left as it is"
                self.warnings.append(Notice("changed-since", message, step.address))
            return
        if FOLDER in (found, step.after, step.before) and found != step.after:
            if step.after != FOLDER and step.before != FOLDER:
                self.errors.append(Notice("not-a-file", f"{step.path} is now a directory", step.address))
            return
        if step.before not in (MISSING, FOLDER) and step.path in self.now and (added := self.left_in(step.path)):
            message = f"{folders.contract_home(added)} was added since, in a folder that has to go"
            self.errors.append(Notice("changed-since", message, step.address, hint="move it elsewhere first"))
            return
        if found != step.after and not overwritten and not self.clash(step.address):
            return
        if found is not MISSING and not (contents.is_regular(found) and contents.is_regular(step.before)):
            self.add(Step(step.path, found, MISSING, mode, 0, step.address))
            found, mode = MISSING, 0
        if step.before is not MISSING:
            if contents.is_regular(step.before):
                self.live.library.read_file(step.before)  # This raises if the content is gone.
            self.make_folder(folder)
            old_mode = step.mode_before if mode in (0, step.mode_after) else mode
            self.add(Step(step.path, found, step.before, mode, old_mode, step.address))

    def undo_document(self, step: Step, key: DocumentKey, record: Record) -> None:
        library, form = self.live.library, self.live.format_of(*key)
        path = step.path if step.path in self.now else self.live.real_path(Location(*key))
        if path in self.now:  # What is on the disk may be a whole file of ours, and no document at all.
            data, mode = library.read_file(self.now[path][0]), self.now[path][1]
            earlier = self.staged.drafts.get(key)
            document = earlier.document if earlier else Document(form, data, form.read(data), mode)
        else:
            document = self.live.document(key[1], key[0])
            data, mode = document.data, document.mode
        base, target = library.read_file(step.after), library.read_file(step.before)

        def overrule(place: Path) -> bool:
            if any(each[:2] == key and _overlap(each.path, place) for each in self.undone):
                return True
            changes = (each for each in record.changes if each.location[:2] == key)
            return self.clash(
                next((each.address for each in changes if _overlap(each.location.path, place)), step.address)
            )

        if data != base:
            keyed, old = form.read(data), form.read(target)
            merged = carry(form.read(base), old, keyed, overrule)
            self.check_remainders([each for each in record.changes if each.location[:2] == key], old, merged)
            target = data if merged is keyed else form.write(data, merged)
        elif target is None and path != step.path and disk.is_link(self.live.path(key[1])):
            target = form.write(data, {})  # We made the file, but the user has since moved it and linked it here.
        if target != data or step.mode_before != step.mode_after == mode:
            before, after = library.keep_file(data), library.keep_file(target)
            self.make_folder(os.path.dirname(path))
            old_mode = step.mode_before if mode in (0, step.mode_after) and step.mode_before else mode
            self.add(Step(path, before, after, mode, old_mode, step.address, key))
            self.staged.drafts[key] = draft = Draft(document, {})
            draft.keyed = form.read(target)

    def check_remainders(self, changes: list[Change], old: Keyed, merged: Keyed) -> None:
        """What the user has added to a unit that the run created may be of no use to pi by itself."""
        for address, location, length in (
            (each.address, each.location, each.units[0]) for each in changes if each.units
        ):
            place = location._replace(path=location.path[: len(location.path) - len(address) + length])
            remainder = lookup(merged, place.path)
            if (
                isinstance(remainder, dict)
                and lookup(old, place.path) is MISSING
                and not any(each[:2] == place[:2] and _overlap(each.path, place.path) for each in self.undone)
                and not self.stands_alone(place, remainder)
            ):
                self.clash(address[:length])

    def describe(self, first: Change, last: Change) -> None:
        """Add the change that the way back makes to one place."""
        location, after = first.location, first.before
        if location.kind in DOCUMENT_KINDS:
            if (draft := self.staged.drafts.get((location.kind, location.file))) is None:
                return
            before, after = (_value_in(each, first) for each in (draft.document, draft))
        elif location.kind in FILE_KINDS:
            before = self.live.file_value(location) if first.address in self.moved else after
        else:
            before = self.installed(first, last)
        if location.kind is Kind.PI and after is MISSING:
            if location.file == "global":
                self.warnings.append(Notice("not-undone", "pi stays installed", first.address))
        elif not same(before, after):
            action = Action.DELETE if after is MISSING else Action.RESTORE
            displaces = before is not MISSING and not same(before, last.after)
            what = first.address, location, action, Cause.PROFILE, before, after
            self.changes.append(Change(*what, None, first.units, first.traits, displaces))

    def installed(self, first: Change, last: Change) -> Value:
        location, installer = first.location, INSTALLERS[first.location.kind]
        found = installer.observe(self.live, location, first.before, last.after)
        if location.kind is not Kind.PATCHES and found not in (first.before, last.after, MISSING):
            self.clash(first.address)
        if found not in (first.before, MISSING) and installer.local_work(self.live, location, self.ledger):
            message = "the clone holds changes that pi would discard"
            self.errors.append(Notice("local-changes", message, first.address, hint="move them elsewhere first"))
        return found


def _value_in(document: Document | Draft, change: Change) -> Value:
    value: Value = document.get(change.location.path)
    is_shell = change.traits.container and isinstance(value, dict) and change.before is MISSING
    return change.after if is_shell else value


def _overlap(left: Path, right: Path) -> bool:
    return left[: len(right)] == right[: len(left)]
