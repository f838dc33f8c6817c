"""The three-way comparison of what is desired, what is live, and what the ledger says that we applied."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from reconciler.documents.values import MISSING
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Action, Plan, Snapshot
from reconciler.engine.model.claims import Claim, Mode, StandsAlone, Traits
from reconciler.engine.model.ledger import UNRELATED, Entry, Ledger, Tenure
from reconciler.engine.model.location import FILE_KINDS, INSTALLATION_KINDS, Location, place_of
from reconciler.engine.model.ownership import Ownership, Subset
from reconciler.engine.plan.declared import plan_claims
from reconciler.engine.plan.drops import plan_drops
from reconciler.engine.plan.forecast import Forecast
from reconciler.system.errors import Address, lies_in, prefixes


@dataclass(frozen=True)
class Desired:
    claims: list[Claim]
    ownership: Ownership = field(default_factory=Ownership)
    skipped: Sequence[Address] = ()  # What the ledger holds below these addresses is left as it is.
    stands_alone: StandsAlone = lambda _location, _value: True
    prunes: bool = False  # Whether this run deletes what was adopted under `prune`, and is now dropped.
    switches: bool = False  # Whether it takes the place of another profile.

    def ignores(self, location: Location, entry: Entry) -> bool:
        """Whether an entry that is no longer claimed is left alone, and not even read."""
        return self.ownership.mode_of(entry.address) is Mode.IGNORE and not self.needs_link_gone(location, entry)

    def needs_link_gone(self, location: Location, entry: Entry) -> bool:
        """Whether this is a link of ours where a file now goes. Writing through it would change the link's source."""
        return contents.is_link(entry.value) and place_of(location) in self._places_around_claims

    def is_taken_over(self, location: Location) -> bool:
        """Whether a link takes the place of this copy. The link's entry then remembers it, so `prune` leaves it."""
        return not self._places_taken_over.isdisjoint(prefixes(place_of(location)))

    def has_thing_around(self, location: Location, entry: Entry) -> bool:
        """Whether this entry is a file or a field of a thing that is still declared."""
        is_a_part = bool(entry.units) and len(entry.address) > entry.units[-1] and not entry.traits.container
        return is_a_part and location.kind not in INSTALLATION_KINDS and entry.address[: entry.units[-1]] in self.units

    @cached_property
    def units(self) -> set[Address]:
        """The units of which some part is declared."""
        return {unit for claim in self.claims if claim.value is not MISSING for unit in claim.unit_addresses}

    @cached_property
    def _places_taken_over(self) -> set[tuple[str, ...]]:
        return {place_of(claim.location) for claim in self.claims if claim.links_over_a_copy}

    @cached_property
    def _places_around_claims(self) -> set[tuple[str, ...]]:
        places = (place_of(claim.location) for claim in self.claims if claim.mode is not Mode.ABSENT)
        return {outer for place in places for outer in prefixes(place)}


def make_plan(desired: Desired, snapshot: Snapshot, ledger: Ledger, subset: Subset, *, force: bool = False) -> Plan:
    """Drops are planned first, since what they take away or bring back is what the claims then find."""
    forecast = Forecast(snapshot, ledger, {claim.location for claim in desired.claims if claim.traits.container})
    unclaimed = _unclaimed(desired, ledger)
    parked = _park_keys(unclaimed, desired, forecast)
    undeclared = _left_to_drop(unclaimed, desired)
    due = _due_in_this_run(unclaimed, desired, subset)
    remnants = {location: undeclared.pop(location) for location in list(undeclared) if undeclared[location].is_remnant}
    in_subset = {location: entry for location, entry in undeclared.items() if location in due}
    as_dropped = {location: _as_dropped(location, entry, desired, snapshot) for location, entry in undeclared.items()}
    dropped = {location: as_dropped[location] for location in in_subset if location not in snapshot.successors}
    drops = plan_drops(dropped, as_dropped, desired.claims, subset, forecast, desired.stands_alone)

    moved = _moved_entries(in_subset, snapshot, ledger)
    if moved:
        ledger = replace(ledger, entries=ledger.entries | moved)
    renames = {snapshot.successors[old]: old for old in snapshot.respelt if old in in_subset and old.kind in FILE_KINDS}
    declared = plan_claims(desired.claims, desired.ownership, subset, forecast, ledger, renames, force=force)

    records = {**dict.fromkeys(due), **drops.records, **moved, **parked, **_new_remnants(drops, desired, ledger)}
    for location, entry in remnants.items():
        if desired.has_thing_around(location, entry):
            records.pop(location, None)
    return declared._replace(
        changes=drops.changes + declared.changes,
        records=records | dict(declared.records),
        warnings=drops.warnings + declared.warnings,
    )


def _new_remnants(drops: Plan, desired: Desired, ledger: Ledger) -> dict[Location, Entry]:
    """A part that a drop leaves or restores in a declared thing. Forgotten, it would pass for the user's addition."""
    remnants = {}
    for change in drops.changes:
        location, entry = change.location, ledger.entries[change.location]
        if change.after is MISSING or not desired.has_thing_around(location, entry):
            continue
        remnant = entry.yielded()._replace(traits=Traits(secret=entry.traits.secret))
        if change.action is Action.RESTORE:  # The machine had this before it joined, so there is no base.
            remnant = remnant._replace(since=UNRELATED)
        remnants[location] = remnant
    return remnants


def _unclaimed(desired: Desired, ledger: Ledger) -> dict[Location, Entry]:
    """The entries that the ledger is to forget."""
    claimed = {claim.location for claim in desired.claims}
    blocked = {claim.address for claim in desired.claims if claim.conditions.blocker}
    return {
        location: entry
        for location, entry in ledger.entries.items()
        if location not in claimed
        and not any(lies_in(entry.address, each) for each in desired.skipped)
        and not (entry.traits.secret and entry.address in blocked)  # An old key stays until the new one is there.
    }


def _park_keys(unclaimed: dict[Location, Entry], desired: Desired, forecast: Forecast) -> dict[Location, Entry]:
    """Take the stored keys of other profiles out of `unclaimed`, since their variables may be long gone.

    Returns the entries that this changes.
    """
    parked = {}
    for location, entry in list(unclaimed.items()):
        is_key = location.kind in FILE_KINDS and entry.traits.secret and entry.address[0] != "files"
        is_anothers = is_key and (desired.switches or entry.traits.parked) and not desired.ignores(location, entry)
        if is_anothers and forecast.value(location) is not MISSING:
            del unclaimed[location]
            if not entry.traits.parked:
                parked[location] = entry._replace(traits=entry.traits._replace(parked=True))
    return parked


def _due_in_this_run(unclaimed: dict[Location, Entry], desired: Desired, subset: Subset) -> dict[Location, Entry]:
    """The entries that `subset` covers, and any link of ours through which its claims would be written."""
    if not unclaimed:
        return {}
    narrowed = replace(desired, claims=[claim for claim in desired.claims if subset.covers(claim.address)])
    return {
        location: entry
        for location, entry in unclaimed.items()
        if subset.covers(entry.address) or narrowed.needs_link_gone(location, entry)
    }


def _left_to_drop(unclaimed: dict[Location, Entry], desired: Desired) -> dict[Location, Entry]:
    """The unclaimed entries, without those that `ignore` leaves alone or that `absent` or `exact` deletes anyway."""
    removed = {place_of(claim.location) for claim in desired.claims if claim.mode is Mode.ABSENT}
    return {
        location: entry
        for location, entry in unclaimed.items()
        if not desired.ignores(location, entry) and removed.isdisjoint(prefixes(place_of(location)))
    }


def _as_dropped(location: Location, entry: Entry, desired: Desired, snapshot: Snapshot) -> Entry:
    prunes = desired.prunes and not desired.is_taken_over(location)
    entry, ownership = entry.as_dropped(prunes=prunes), desired.ownership
    if desired.needs_link_gone(location, entry):  # It goes even if its folder has since been moved and linked back.
        entry = entry._replace(linked_to=snapshot.linked_to.get(location, ""))
        if contents.is_link(entry.prior):  # The user's older link would be in the way too. The history still has it.
            return entry._replace(tenure=Tenure.CREATED, prior=MISSING)
    # A folder or a map is not restored where `exact` would at once remove what is in it. The history still has it.
    holds_things = contents.is_tree(entry.prior) or isinstance(entry.prior, dict)
    if holds_things and ownership.mode_of(entry.address) is Mode.EXACT:
        return entry if ownership.rules_below(entry.address) else entry._replace(tenure=Tenure.CREATED, prior=MISSING)
    return entry


def _moved_entries(undeclared: dict[Location, Entry], snapshot: Snapshot, ledger: Ledger) -> dict[Location, Entry]:
    """What is now claimed by way of another folder, or in another spelling, takes its ledger entry along."""
    moved = {}
    for location, entry in undeclared.items():
        successor = snapshot.successors.get(location)
        if successor is None or successor in ledger.entries:
            continue
        is_same_name = successor.file.rpartition("/")[2] == location.file.rpartition("/")[2]
        is_same_file = is_same_name or location in snapshot.respelt or location.kind not in FILE_KINDS
        if is_same_file and entry.linked_to == snapshot.linked_to.get(location, ""):
            moved[successor] = entry._replace(linked_to=snapshot.linked_to.get(successor, ""))
    return moved
