"""The edits that a person made on this machine, as they are found in a plan."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from reconciler.capture.tree import walk
from reconciler.documents.document import Draft
from reconciler.documents.values import MISSING, Json, Members, lookup, same
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Change
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.ledger import OWN_RUN_BIT, Entry, Ledger
from reconciler.engine.model.location import INSTALLATION_KINDS, Kind, Location
from reconciler.engine.model.ownership import Pattern
from reconciler.planning.planned import Planned
from reconciler.planning.undeclared import Part, parts_in
from reconciler.profile.layers import Layer
from reconciler.sections.context import Context
from reconciler.sections.registry import SECTIONS
from reconciler.system.errors import Address, Notice, lies_in, prefixes

BOTH_CHANGED = "both-changed"


class Wishes(NamedTuple):
    """What the command line says, and what the person at the terminal has answered."""

    named: tuple[Pattern, ...] = ()
    new: bool = False
    force: bool = False
    then_apply: bool = False
    added: frozenset[Address] = frozenset()  # The new things that an answer takes in.
    revives: bool = True  # Whether naming what the profile has dropped brings it back.

    def names(self, address: Address) -> bool:
        return any(pattern.covers(address) for pattern in self.named)

    def asks_for(self, address: Address) -> bool:
        """Whether an edit of something declared is to be kept."""
        return not self.named or self.names(address)

    def asks_for_new(self, address: Address) -> bool:
        return self.new or self.names(address) or not self.added.isdisjoint(prefixes(address))


class Edit(NamedTuple):
    """One value or file in its three versions. Each may be MISSING."""

    address: Address
    location: Location
    base: Value  # What both sides last had in common.
    declared: Value
    here: Value
    claim: Claim  # Its own. For something that was added, another claim of the same thing.
    is_from_before: bool = False  # The machine had this before it joined. It is no edit, and is kept only on request.

    @property
    def is_addition(self) -> bool:
        """Whether the profile declares the thing around it, and not this part."""
        return self.location != self.claim.location and self.declared is MISSING

    @property
    def replaces_a_map(self) -> bool:
        """Then `base` and `declared` list the values that were in that map."""
        return self.location != self.claim.location and self.declared is not MISSING

    @property
    def is_only_the_run_bit(self) -> bool:
        return (
            contents.is_regular(self.here) and contents.is_regular(self.base) and self.here.detail == self.base.detail
        )

    @property
    def has_changed_in_profile(self) -> bool:
        return not same(self.base, self.declared)


@dataclass
class Outcome:
    kept: list[Edit] = field(default_factory=list)
    taken: list[Address] = field(default_factory=list)  # Whole things that are now declared, or no longer.
    implied: list[Address] = field(default_factory=list)  # These follow from what is declared, so they come back.
    set_apart: list[Address] = field(default_factory=list)  # A setup's own version of these goes into its layer.
    given_up: list[Edit] = field(default_factory=list)  # The person has chosen the profile's side of these.
    merged: set[Location] = field(default_factory=set)  # The profile has these edits and more, so they are rewritten.
    left: list[Notice] = field(default_factory=list)  # Edits that stay on this machine alone, each with the reason.
    unwritable: dict[Location, Notice] = field(default_factory=dict)  # Edits of what comes from git.
    conflicts: list[Notice] = field(default_factory=list)
    errors: list[Notice] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)

    def leave(self, edit: Edit, code: str, reason: str, hint: str = "") -> None:
        self.left.append(Notice(code, f"{reason}, so it stays on this machine alone", edit.address, None, hint))

    def skip(self, address: Address, message: str) -> None:
        self.left.append(Notice("skipped", message, address))

    def conflict(self, edit: Edit, code: str, message: str, hint: str = "") -> None:
        self.conflicts.append(Notice(code, message, edit.address, edit.claim.origin, hint or _how_to_choose(edit)))

    def restored(self, edit: Edit) -> None:
        message = "is back at an older version here, as in a backup, so it is not taken for an edit"
        self.conflict(edit, "base-unknown", message)

    def both_changed(self, edit: Edit) -> None:
        if edit.claim.traits.ordering:
            self.conflict(edit, "base-unknown", "is in another order here, and nothing shows which side is newer")
        elif edit.base is MISSING:
            message = (
                "differs from the profile and was never applied in this directory, so nothing shows which side is newer"
            )
            self.conflict(edit, "base-unknown", message)
        elif edit.declared is MISSING:
            self.conflict(edit, BOTH_CHANGED, "was changed here, and deleted in the profile")
        elif edit.here is MISSING:
            self.conflict(edit, BOTH_CHANGED, "was deleted here, and changed in the profile")
        else:
            self.conflict(edit, BOTH_CHANGED, "was changed both here and in the profile")

    @property
    def addresses(self) -> list[Address]:
        return list(dict.fromkeys([*(edit.address for edit in self.kept), *self.taken]))


def undoing(address: Address) -> str:
    """The command that takes the profile's side of this alone. A whole apply would overwrite other edits too."""
    return f"`reconcile --only {shlex.quote('/'.join(address))}`"


def _how_to_choose(edit: Edit) -> str:
    address = shlex.quote("/".join(edit.address))
    theirs = f"run {undoing(edit.address)}"
    if edit.declared is MISSING:
        theirs = "delete it here"
    elif edit.claim.mode is Mode.DEFAULT:
        theirs = f"run `reconcile --only {address} --reset {address}`"
    elif edit.base is MISSING:
        theirs = f"run `reconcile --only {address} --force`"
    return f"for this machine's side, run `reconcile keep --force {address}`; for the profile's, {theirs}"


def things_of(claim: Claim) -> list[Address]:
    """The whole things that a claim is part of, outermost first: its units, or else its setting or file."""
    return claim.unit_addresses or [claim.address[:2]]


def is_ours_alone(claim: Claim | Change) -> bool:
    """Installed code, key files and our own bookkeeping hold nothing that belongs in a profile."""
    is_key_file = claim.traits.secret and claim.location.kind is Kind.FILE
    return claim.location.kind in INSTALLATION_KINDS or claim.traits.hidden or is_key_file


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
            is_from_before = entry.is_from_before(change.before) if entry else self._is_left_from_before(claim)
            edit = Edit(claim.address, location, base, claim.value, self._with_run_bit(location), claim, is_from_before)
            if location.kind is Kind.PI:
                is_updated = entry and location.file != "private" and change.before not in (MISSING, base)
                if is_updated:
                    yield edit
            elif is_ours_alone(claim) or self.missing_thing(claim):
                continue
            elif claim.traits.ordering:
                yield from self._reordering(edit)
            elif is_as_applied(self.context, location):
                continue
            elif obstacle := self._obstacle(claim):
                replaced.setdefault(obstacle, []).append(edit)
            elif not same(edit.here, base) and not (base is MISSING and claim.conditions.takes_over):
                if entry is None and same(claim.value, SECTIONS[claim.address[0]].spelling.implied(claim.address)):
                    edit = edit._replace(base=claim.value, is_from_before=things_of(claim)[-1] not in self._shared)
                yield edit
        for location, edits in replaced.items():
            yield self._replacement(location, edits)

    def _is_left_from_before(self, claim: Claim) -> bool:
        """A `default` leaves to a machine what it had before it joined."""
        return claim.mode is Mode.DEFAULT and things_of(claim)[-1] not in self._shared

    def has_never_joined(self, edit: Edit) -> bool:
        """Whether what is here has only its name in common with what the profile declares."""
        return edit.is_from_before or things_of(edit.claim)[-1] not in self._shared

    @cached_property
    def _shared(self) -> set[Address]:
        return self.context.ledger.shared_things()

    def is_second_name(self, edit: Edit) -> bool:
        """Whether a link to another declared file has taken its place. A copy would part from that at the next edit."""
        live = self.context.live
        if edit.location.kind is not Kind.FILE or not live.disk.is_link(live.path(edit.location.file)):
            return False
        other = Location(Kind.FILE, live.file_key(live.real_path(edit.location)))
        return other != edit.location and other in self.claims

    def run_bits(self) -> Iterator[Edit]:
        """The files that differ only in a run bit that was set here. To an apply, that is no difference."""
        for location, claim in self.claims.items():
            if location.kind is Kind.FILE and location not in self.differences and location in self.entries:
                here = self.context.live.file_value(location)
                if contents.is_program(here) and here != claim.value and not is_ours_alone(claim):
                    is_from_before = self.entries[location].since == OWN_RUN_BIT
                    yield Edit(claim.address, location, claim.value, claim.value, here, claim, is_from_before)

    def _with_run_bit(self, location: Location) -> Value:
        found = self.differences[location].before
        is_known_file = location.kind is Kind.FILE and contents.is_regular(found) and location in self.entries
        if not is_known_file or self.entries[location].since == OWN_RUN_BIT:
            return found
        return self.context.live.file_value(location)

    def parts(self) -> Iterator[Edit]:
        """What is in a declared thing and not in the profile. With a base, the profile has taken it out."""
        for part in (part for part in self._parts if not part.is_link):
            entry = self.entries.get(part.location)
            base = entry.base if entry else MISSING
            is_from_before = base is MISSING if entry else part.thing not in self._shared
            here = self.found(part.location)
            yield Edit(part.address, part.location, base, MISSING, here, part.claim, is_from_before)

    def links_out(self) -> list[Notice]:
        message = "is a link, so it stays on this machine alone"
        hint = "make that link in the profile yourself, or give it the mode `ignore`"
        return [Notice("not-kept", message, part.address, hint=hint) for part in self._parts if part.is_link]

    @cached_property
    def _parts(self) -> list[Part]:
        return parts_in(self.present_things, self.context, self.planned.desired.claims)

    def found(self, location: Location) -> Value:
        try:
            return self.context.live.value_at(location)
        except OSError:
            return contents.FOLDER  # Like a folder, it has no content that could be kept.

    def lacking(self, address: Address, value: Json, layer: Layer, outcome: Outcome) -> Notice | None:
        """Why a value cannot be kept: other machines would get it without the thing that it refers to."""
        needs, layers = SECTIONS[address[0]].spelling.needs, self.context.profile.layers
        for at, inner in [(address, value), *walk(value, address)]:
            needed = None if layer.is_personal else needs(self.context, at, inner)
            if needed is None or any(lies_in(needed, taken) for taken in outcome.taken):
                continue
            shared = (claim for claim in self.claims.values() if not layers[claim.layer].is_personal)
            if not any(lies_in(claim.address, needed) for claim in shared):
                names = " ".join(shlex.quote("/".join(each)) for each in (needed[:2], address))
                message = f"it needs {'/'.join(needed)}, which the profile lacks, so it stays on this machine alone"
                return Notice("not-kept", message, address, hint=f"`reconcile keep {names}` keeps both")
        return None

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
            is_whole = SECTIONS[copy.address[0]].spelling.is_whole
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
        return Edit(address, location, base, declared, self.found(location), strongest.claim, strongest.is_from_before)

    def _reordering(self, edit: Edit) -> Iterator[Edit]:
        """The ledger holds no order, so one that differs among the items that are here has an unknown base."""
        items = lookup(self.context.live.document(edit.location.file).keyed, edit.location.path)
        if isinstance(items, Members) and isinstance(edit.declared, list):
            here = [item for item in items if item in edit.declared]
            if here != [item for item in edit.declared if item in items]:
                yield edit._replace(here=here, is_from_before=False)
