"""Telling, among the differences that a plan found, which ones a person made on this machine."""

from collections.abc import Iterator
from functools import cached_property

from reconciler.documents.document import Draft
from reconciler.documents.values import MISSING, Json, Members, lookup, same
from reconciler.editing.keeping.model import Edit
from reconciler.engine.model.changes import Change
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.ledger import Entry, Ledger
from reconciler.engine.model.location import INSTALLATION_KINDS, Kind, Location
from reconciler.planning.planned import Planned
from reconciler.sections.context import Context
from reconciler.sections.registry import SECTIONS
from reconciler.system.errors import Address


def things_of(claim: Claim) -> list[Address]:
    """The whole things that a claim is part of, outermost first: its units, or else its setting or file."""
    return [claim.address[:length] for length in claim.units or (2,)]


def is_ours_alone(claim: Claim | Change) -> bool:
    """Installed code, key files and our own bookkeeping hold nothing that belongs in a profile."""
    is_key_file = claim.traits.secret and claim.location.kind is Kind.FILE
    return claim.location.kind in INSTALLATION_KINDS or claim.traits.hidden or is_key_file


def _is_from_before(claim: Claim, entry: Entry | None, found: Value) -> bool:
    """A `default` leaves to a machine what it had before it joined. That is no edit of the profile's value."""
    return entry.is_from_before(found) if entry else claim.mode is Mode.DEFAULT and not claim.traits.ordering


def is_as_applied(context: Context, location: Location) -> bool:
    """Whether all of a value is as we left it, though the profile may now want a map in its place, or the reverse."""
    if location.kind is not Kind.VALUE:
        return False
    document = context.live.document(location.file)
    path = Draft(document, {}).obstacle(location.path) or location.path
    return _is_applied(context.ledger, location._replace(path=path), lookup(document.keyed, path))


def _is_applied(ledger: Ledger, location: Location, keyed: Json) -> bool:
    entry = ledger.entries.get(location)
    if entry and not entry.traits.container:
        return same(keyed, entry.base)
    if not isinstance(keyed, dict) or not (keyed or entry):
        return False
    inner = ((location._replace(path=(*location.path, key)), value) for key, value in keyed.items())
    return all(_is_applied(ledger, place, value) for place, value in inner)


class Findings:
    """`planned` is the plan for the profile as it is, with each conflict forced so that it shows as a change."""

    def __init__(self, planned: Planned) -> None:
        self.planned, self.context = planned, planned.context
        self.claims = {claim.location: claim for claim in planned.desired.claims if claim.mode is not Mode.ABSENT}
        differences = (*planned.plan.changes, *planned.plan.yours)
        self.differences = {change.location: change for change in differences if change.location in self.claims}
        ledger, successors = planned.context.ledger.entries, planned.snapshot.successors
        self.entries: dict[Location, Entry] = {new: ledger[old] for old, new in successors.items()} | ledger

    def edits(self) -> Iterator[Edit]:
        """What was changed or deleted in the things that are still here."""
        replaced: dict[Location, list[Edit]] = {}
        for location, change in self.differences.items():
            claim, entry = self.claims[location], self.entries.get(location)
            base = entry.base if entry else MISSING
            edit = Edit(claim.address, location, base, claim.value, change.before, claim)
            if location.kind is Kind.PI:
                is_updated = entry and location.file != "private" and change.before not in (MISSING, base)
                if is_updated:
                    yield edit
            elif is_ours_alone(claim) or self.missing_thing(claim) or _is_from_before(claim, entry, change.before):
                continue
            elif claim.traits.ordering:
                yield from self._reordering(edit)
            elif is_as_applied(self.context, location):
                continue
            elif obstacle := self._obstacle(claim):
                replaced.setdefault(obstacle, []).append(edit)
            elif not same(edit.here, base) and not (entry is None and claim.conditions.takes_over):
                is_implied = entry is None and same(claim.value, SECTIONS[claim.address[0]].implied(claim.address))
                yield edit._replace(base=claim.value) if is_implied else edit
        for location, edits in replaced.items():
            yield self._replacement(location, edits)

    def missing_thing(self, claim: Claim) -> Address | None:
        """The outermost whole thing around a claim of which nothing is left here."""
        return next((thing for thing in things_of(claim) if thing not in self.present_things), None)

    def missing_things(self) -> dict[Address, list[Claim]]:
        missing: dict[Address, list[Claim]] = {}
        for claim in map(self.claims.__getitem__, self.differences):
            if not is_ours_alone(claim) and (thing := self.missing_thing(claim)):
                missing.setdefault(thing, []).append(claim)
        return missing

    @cached_property
    def present_things(self) -> set[Address]:
        present: set[Address] = set()
        for location, claim in self.claims.items():
            change = self.differences.get(location)
            is_here = claim.value is not MISSING if change is None else self._is_here(claim, change)
            if is_here and not is_ours_alone(claim):
                present.update(things_of(claim))
        return present - self._broken_things()

    def _is_here(self, claim: Claim, change: Change) -> bool:
        kind, file, path = claim.location
        if kind is not Kind.VALUE:
            return change.before is not MISSING
        keyed = self.context.live.document(file).keyed
        # A set that holds other items now is still there, since a wiped machine has no such list.
        is_in_a_set = not claim.units and isinstance(lookup(keyed, path[:-1]), Members)
        return is_in_a_set or lookup(keyed, path) is not MISSING or bool(self._obstacle(claim))

    def _broken_things(self) -> set[Address]:
        """A skill without its SKILL.md is gone, whatever is left in its folder."""
        broken = set()
        touched = {change.address[:2] for change in self.differences.values() if change.before is MISSING}
        for target, (copy, *_) in self.context.copies.items():
            is_whole = SECTIONS[copy.address[0]].is_whole
            if copy.address in touched and is_whole(copy.source) and not is_whole(self.context.live.path(target)):
                broken.add(copy.address)
        return broken

    def _obstacle(self, claim: Claim) -> Location | None:
        """Where, inside the claim's thing, a map or a list has been replaced by another kind of value."""
        location = claim.location
        if location.kind is not Kind.VALUE:
            return None
        path = Draft(self.context.live.document(location.file), {}).obstacle(location.path)
        is_inside = path and len(claim.address) - len(location.path) + len(path) >= 2
        return location._replace(path=path) if path and is_inside else None

    def _replacement(self, location: Location, edits: list[Edit]) -> Edit:
        """One edit of the map itself stands for those of all that was in it."""
        strongest = max(edits, key=lambda edit: edit.claim.layer)
        address = strongest.address[: len(strongest.address) - len(strongest.location.path) + len(location.path)]
        base, declared = [edit.base for edit in edits], [edit.declared for edit in edits]
        here = self.context.live.document(location.file).get(location.path)
        return Edit(address, location, base, declared, here, strongest.claim)

    def _reordering(self, edit: Edit) -> Iterator[Edit]:
        """The ledger holds no order, so one that differs among the items that are here has an unknown base."""
        items = lookup(self.context.live.document(edit.location.file).keyed, edit.location.path)
        if isinstance(items, Members) and isinstance(edit.declared, list):
            here = [item for item in items if item in edit.declared]
            if here != [item for item in edit.declared if item in items]:
                yield edit._replace(here=here)
