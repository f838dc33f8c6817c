"""Planning the way back through recorded runs, value by value. Reads only."""

import os
from collections.abc import Iterable, Iterator

from reconciler.documents.document import Document, Draft
from reconciler.documents.formats import Keyed
from reconciler.documents.parsing import unseen_in
from reconciler.documents.values import MISSING, Path, carry, lookup, same
from reconciler.engine.installers import INSTALLERS
from reconciler.engine.machine.live import Live
from reconciler.engine.machine.sources import Sources
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Action, Cause, Change, Plan
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.claims import StandsAlone
from reconciler.engine.model.contents import FOLDER
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import DOCUMENT_KINDS, FILE_KINDS, INSTALLATION_KINDS, DocumentKey, Kind, Location
from reconciler.engine.model.step import BOOKKEEPING, PROFILE, MovedError, Step
from reconciler.engine.plan.declared import OWN_SOURCE
from reconciler.engine.stage.leaks import leaks
from reconciler.engine.stage.staging import Staged
from reconciler.engine.stage.step_list import StepList
from reconciler.engine.store.history import Record
from reconciler.system import folders
from reconciler.system.errors import Address, Notice

_HINT = "--force rolls it back too, and keeps the present value in history"


def plan_rollback(
    records: list[Record], ledger: Ledger, live: Live, stands_alone: StandsAlone, sources: Sources, *, force: bool
) -> tuple[Plan, Staged]:
    """Undo `records`, which are given oldest first."""
    way = _WayBack(live, ledger, stands_alone, sources, force)
    first: dict[Location, Change] = {}
    last: dict[Location, Change] = {}
    for change in (change for record in records for change in record.changes if change.action is not Action.RELEASE):
        first.setdefault(change.location, change)
        last[change.location] = change
    # Installations do not depend on the steps, but a folder can go only once its dependencies have.
    for location, change in first.items():
        if location.kind in INSTALLATION_KINDS:
            way.describe(change, last[location])
    way.steps.note_removed_node_modules(way.changes)
    for record in reversed(records):
        way.undo(record)
    for location, change in first.items():
        if location.kind not in INSTALLATION_KINDS:
            way.describe(change, last[location])
    for notice in leaks(way.steps.steps, live, way.ledger_after.secrets().values()):
        way.steps.refuse(notice)
    conflicts, errors = tuple(way.conflicts.values()), (*way.errors, *way.steps.refusals.values())
    plan = Plan(tuple(way.changes), conflicts=conflicts, warnings=tuple(way.warnings), errors=errors)
    return plan, Staged(way.ledger_after, way.steps.steps, way.drafts, disk=way.steps.after)


class _WayBack:
    def __init__(self, live: Live, ledger: Ledger, stands_alone: StandsAlone, sources: Sources, force: bool) -> None:
        self.live, self.ledger, self.stands_alone, self.force = live, ledger, stands_alone, force
        self.ledger_after, self.steps, self.sources = ledger, StepList(live), sources
        self.drafts: dict[DocumentKey, Draft] = {}
        self.changes: list[Change] = []
        self.conflicts: dict[Address, Notice] = {}
        self.warnings: list[Notice] = []
        self.errors: list[Notice] = []
        # What the later runs changed. An edit of the user's that one of them overwrote is no conflict on the way back.
        self.undone = _ValuesChanged()
        self.addresses_with_steps: set[Address] = set()

    def may_overwrite(self, address: Address, message: str = "was changed after that run") -> bool:
        """Whether to undo something that the user has changed since. Without --force, this notes a conflict."""
        if not self.force:
            self.conflicts[address] = Notice("changed-since", message, address, hint=_HINT)
        return self.force

    def spares(self, path: str, address: Address) -> bool:
        """Whether this stays because the profile reads it. What `keep` or `add` wrote there is undone all the same."""
        is_source = address[:1] != (PROFILE,) and not self.steps.has_changed(path) and self.sources.touch(path)
        if is_source:
            self.warnings.append(OWN_SOURCE._replace(address=address))
        return is_source

    def undo(self, record: Record) -> None:
        self.ledger_after = record.undo.applied_to(self.ledger_after)
        overwritten = {step.path for step in record.steps if self.steps.has_changed(step.path)}
        start = len(self.steps.steps)
        for step in reversed(record.steps):
            if step.address == BOOKKEEPING:  # The rollback saves the ledger afresh.
                continue
            try:
                if step.document:
                    self.undo_document(step, step.document, record)
                elif FOLDER in (step.before, step.after):
                    self.undo_folder(step)
                else:
                    self.undo_file(step, overwritten=step.path in overwritten)
            except MovedError:
                self.errors.append(
                    Notice("content-lost", "its old content is gone from the state folder", step.address)
                )
        self.addresses_with_steps.update(step.address for step in self.steps.steps[start:])
        self.undone.add(record.changes)

    def is_behind_a_new_link(self, path: str) -> bool:
        folder = os.path.dirname(path)
        return self.steps.after.real_path(folder) != folder

    def was_moved_and_linked_back(self, step: Step) -> bool:
        """Whether a link now stands in the file's place, and leads to what the run wrote there."""
        if self.steps.has_changed(step.path) or not contents.is_link(self.steps.node(step.path)[0]):
            return False
        real = self.steps.after.real_path(step.path)
        is_as_written = self.steps.has_changed(real) or self.steps.node(real)[0] == step.after
        return contents.is_regular(step.before) and contents.is_regular(step.after) and is_as_written

    def make_folder_for(self, path: str, address: Address) -> bool:
        """False if something of the user's is in the way, and stays."""
        for folder in self.steps.after.missing_folders(os.path.dirname(path)):
            if not self.clear_the_way(folder, address):
                return False
            self.steps.add(folder, FOLDER, 0, address)
        return True

    def clear_the_way(self, path: str, address: Address) -> bool:
        """Remove a file where a folder belongs, or the reverse. It is the user's, so it takes --force."""
        found = self.steps.node(path)[0]
        if found is MISSING:
            return True
        message = f"{folders.contract_home(path)} is no longer a folder"
        if found == FOLDER:
            added = next(iter(self.steps.inside(path)), path)
            message = f"{folders.contract_home(added)} was added since, in a folder that has to go"
        if self.spares(path, address) or not self.may_overwrite(address, message):
            return False
        location = Location(Kind.NODE, self.live.file_key(path))
        own_address, before = ("files", folders.contract_home(location.file)), self.live.node(location.file)
        self.changes.append(Change(own_address, location, Action.DELETE, Cause.DRIFT, before, MISSING, displaces=True))
        self.steps.clear(path, address)
        return True

    def undo_folder(self, step: Step) -> None:
        if self.is_behind_a_new_link(step.path):
            return
        found = self.steps.node(step.path)[0]
        if step.before == FOLDER and found is MISSING and self.make_folder_for(step.path, step.address):
            self.steps.add(step.path, FOLDER, step.mode_before, step.address)
        elif step.after == FOLDER == found and not self.steps.inside(step.path):
            self.steps.add(step.path, MISSING, 0, step.address)

    def undo_file(self, step: Step, *, overwritten: bool) -> None:
        path, address = step.path, step.address
        if is_behind_link := self.is_behind_a_new_link(path):
            path = self.steps.after.real_path(path, follow=False)
        elif is_behind_link := self.was_moved_and_linked_back(step):
            path = self.steps.after.real_path(path)
        found, mode = self.steps.node(path)
        if found == step.before and (step.before != step.after or mode == step.mode_before):
            return
        if contents.is_regular(found) and self.spares(path, address):
            return
        # Deleting never follows a link that was not there before, except to a link of ours, which holds nothing.
        is_our_link = contents.is_link(found) and found == step.after
        if is_behind_link and step.before is MISSING and not is_our_link:
            self.warnings.append(Notice("changed-since", "a link now leads elsewhere, so it is left as it is", address))
            return
        if found == FOLDER:
            may_go_on = self.clear_the_way(path, address)
        elif is_behind_link:
            may_go_on = self.may_overwrite(address, f"a link now leads it to {folders.contract_home(path)}")
        else:
            may_go_on = found == step.after or overwritten or self.may_overwrite(address)
        if not may_go_on:
            return
        if not (contents.is_regular(found) and contents.is_regular(step.before)):
            self.steps.clear(path, address)
            mode = 0
        if contents.is_regular(step.before):
            self.live.library.read_file(step.before)  # This raises if the content is gone.
        if step.before is not MISSING and self.make_folder_for(path, address):
            self.steps.add(path, step.before, step.mode_before if mode in (0, step.mode_after) else mode, address)

    def undo_document(self, step: Step, key: DocumentKey, record: Record) -> None:
        library, form = self.live.library, self.live.format_of(*key)
        is_replaced = self.steps.has_changed(step.path) or self.steps.has_changed(os.path.dirname(step.path))
        path = self.steps.after.real_path(step.path if is_replaced else self.live.path(key[1]))
        above = self.steps.after.missing_folders(os.path.dirname(path))
        if self.steps.after.is_dir(path) or (above and self.steps.node(above[0])[0] is not MISSING):
            if step.before is not MISSING:  # There is no document to merge with, so the old one comes back whole.
                self.undo_file(step._replace(path=path), overwritten=False)
            return
        if self.live.disk.exists(path) and path not in record.written_sources and self.spares(path, step.address):
            return
        if is_replaced or self.steps.has_changed(path):  # What is on the disk may be no document at all.
            content, mode = self.steps.node(path)
            data, earlier = library.read_file(content), self.drafts.get(key)
            document = earlier.document if earlier else Document(form, data, form.read(data), mode)
        else:
            document = self.live.document(key[1], key[0])
            data, mode = document.data, document.mode
        base, target = library.read_file(step.after), library.read_file(step.before)

        changed = _ValuesChanged(record.changes)

        def overrule(place: Path) -> bool:
            if self.undone.touching(Location(*key, place)):
                return True
            change = changed.touching(Location(*key, place))
            return self.may_overwrite(change.address if change else step.address)

        if data != base:
            keyed, old = form.read(data), form.read(target)
            merged = carry(form.read(base), old, keyed, overrule)
            self.check_remainders([each for each in record.changes if each.location[:2] == key], old, merged)
            ground = target if key[0] is Kind.VALUE and _holds_more(target, base, data) else data
            target = data if merged is keyed else form.write(ground, merged)
        elif target is None and path != step.path and (is_replaced or self.live.disk.is_link(self.live.path(key[1]))):
            target = form.write(data, {})  # We made the file, but the user has since moved it and linked it here.
        has_change = target != data or step.mode_before != step.mode_after == mode
        if has_change and self.make_folder_for(path, step.address):
            old_mode = step.mode_before if mode in (0, step.mode_after) and step.mode_before else mode
            self.steps.add(
                path, library.keep_file(target), old_mode, step.address, key, (library.keep_file(data), mode)
            )
            self.drafts[key] = draft = Draft(document, {})
            draft.keyed = form.read(target)

    def check_remainders(self, changes: list[Change], old: Keyed, merged: Keyed) -> None:
        """What the user has added to a unit that the run created may be of no use to pi by itself."""
        for change in changes:
            if not change.units:
                continue
            place = change.location.around(change.address, change.units[0])
            remainder = lookup(merged, place.path)
            if (
                isinstance(remainder, dict)
                and lookup(old, place.path) is MISSING
                and not self.undone.touching(place)
                and not self.stands_alone(place, remainder)
            ):
                self.may_overwrite(change.address[: change.units[0]])

    def describe(self, first: Change, last: Change) -> None:
        """Add the change that the way back makes to one place."""
        location, after = first.location, first.before
        if location.kind in DOCUMENT_KINDS:
            if (draft := self.drafts.get((location.kind, location.file))) is None:
                return
            before, after = (_value_in(each, first) for each in (draft.document, draft))
        elif location.kind in FILE_KINDS:
            before = self.live.file_value(location) if first.address in self.addresses_with_steps else after
        else:
            before = self.installed(first, last)
        if location.kind is Kind.PI and after is MISSING:
            if location.file == "global":
                self.warnings.append(Notice("not-undone", "pi stays installed", first.address))
        elif not same(before, after):
            action = Action.DELETE if after is MISSING else Action.RESTORE
            displaces = before is not MISSING and not same(before, last.after)
            change = Change(first.address, location, action, Cause.PROFILE, before, after, displaces=displaces)
            self.changes.append(change._replace(units=first.units, traits=first.traits))

    def installed(self, first: Change, last: Change) -> Value:
        location, installer = first.location, INSTALLERS[first.location.kind]
        found = installer.observe(self.live, location, first.before, last.after)
        if found not in (first.before, MISSING) and installer.local_work(self.live, location, self.ledger):
            message = "the clone holds changes that pi would discard"
            self.errors.append(Notice("local-changes", message, first.address, hint="move them elsewhere first"))
        elif location.kind in (Kind.PI, Kind.PACKAGE) and found not in (first.before, last.after, MISSING):
            self.may_overwrite(first.address)
        return found


def _holds_more(before: bytes | None, after: bytes | None, now: bytes | None) -> bool:
    """Whether a run took comments or hidden entries away, and no one has changed any since.

    The way back is then written into the old text, since values alone would not bring those back.
    """
    old, left, present = (unseen_in(data or b"") for data in (before, after, now))
    return bool(old - left) and present == left


def _value_in(document: Document | Draft, change: Change) -> Value:
    value: Value = document.get(change.location.path)
    is_container_that_we_made = change.traits.container and isinstance(value, dict) and change.before is MISSING
    return change.after if is_container_that_we_made else value


class _ValuesChanged:
    """Finds a change at, inside or around a value of a document, without a search through them all."""

    def __init__(self, changes: Iterable[Change] = ()) -> None:
        self._at: dict[Location, Change] = {}
        self._at_or_inside: dict[Location, Change] = {}
        self.add(changes)

    def add(self, changes: Iterable[Change]) -> None:
        for change in changes:
            if change.location.kind in DOCUMENT_KINDS and change.action is not Action.RELEASE:
                self._at.setdefault(change.location, change)
                for place in _on_the_way_to(change.location):
                    self._at_or_inside.setdefault(place, change)

    def touching(self, location: Location) -> Change | None:
        around = (self._at[place] for place in _on_the_way_to(location) if place in self._at)
        return self._at_or_inside.get(location) or next(around, None)


def _on_the_way_to(location: Location) -> Iterator[Location]:
    kind, file, path = location
    return (Location(kind, file, path[:length]) for length in range(len(path) + 1))
