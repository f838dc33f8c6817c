"""The three-way comparison of desired, live and ledger. Pure: it reads and writes nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from reconciler.documents.values import MISSING, Json, Members, lookup, same
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Action, Cause, Change, Plan
from reconciler.engine.model.claims import (
    DOCUMENT_KINDS,
    FILE_KINDS,
    Claim,
    Kind,
    Location,
    Mode,
    StandsAlone,
    Traits,
    place_of,
)
from reconciler.engine.model.ledger import Entry, Ledger, Tenure
from reconciler.engine.model.ownership import Ownership, Scope
from reconciler.engine.observe.snapshot import Observed
from reconciler.engine.plan.drops import plan_drops
from reconciler.engine.plan.forecast import Forecast
from reconciler.errors import Address, Notice


@dataclass(frozen=True)
class Desired:
    claims: list[Claim]
    ownership: Ownership = field(default_factory=Ownership)
    held: Sequence[Address] = ()  # skipped, and so not looked at
    stands_alone: StandsAlone = lambda _location, _value: True


def make_plan(desired: Desired, observed: Observed, ledger: Ledger, scope: Scope, *, force: bool = False) -> Plan:
    claims = desired.claims
    forecast = Forecast(observed, ledger, {claim.location for claim in claims if claim.traits.container})
    claimed = {claim.location for claim in claims}
    removed = {place_of(claim.location) for claim in claims if claim.mode is Mode.ABSENT}
    blocked = {claim.address for claim in claims if claim.traits.blocker}
    unclaimed = {
        location: entry
        for location, entry in ledger.entries.items()
        if location not in claimed
        and not any(entry.address[: len(prefix)] == prefix for prefix in desired.held)
        and not ("secret" in entry.flags and entry.address in blocked)  # a key stays until the next one is there
    }
    undeclared = {
        location: entry
        for location, entry in unclaimed.items()
        if desired.ownership.mode_of(entry.address) is not Mode.IGNORE and not _lies_in(location, removed)
    }
    dropped = {
        location: entry
        for location, entry in undeclared.items()
        if scope.covers(entry.address) and location not in observed.heirs
    }
    plan = plan_drops(dropped, undeclared, claims, forecast, desired.stands_alone) if dropped else Plan()
    plan.records = {location: None for location, entry in unclaimed.items() if scope.covers(entry.address)}
    if inherited := _inherited([each for each in undeclared if each in plan.records], observed, ledger):
        plan.records.update(inherited)
        ledger = replace(ledger, entries=ledger.entries | inherited)
    planner = _ClaimPlanner(plan, forecast, ledger, force)
    planner.find_users_units([claim for claim in claims if claim.mode is Mode.DEFAULT])
    for claim in claims:
        if scope.covers(claim.address):
            planner.plan_claim(claim)
    return plan


def _inherited(dropped: list[Location], observed: Observed, ledger: Ledger) -> dict[Location, Entry]:
    """A file that is now claimed by way of another folder keeps its past, and is not deleted under its old path."""
    inherited = {}
    for location in filter(observed.heirs.__contains__, dropped):
        heir, entry = observed.heirs[location], ledger.entries[location]
        is_same_name = heir.file.rpartition("/")[2] == location.file.rpartition("/")[2]
        if is_same_name and heir not in ledger.entries and entry.detour == observed.detours.get(location, ""):
            inherited[heir] = entry._replace(detour=observed.detours.get(heir, ""))
    return inherited


class _ClaimPlanner:
    def __init__(self, plan: Plan, forecast: Forecast, ledger: Ledger, force: bool) -> None:
        self.plan, self.forecast, self.ledger, self.force = plan, forecast, ledger, force
        self.observed = forecast.observed
        self.users_units: set[Address] = set()  # defaults of which the user has a version, which we add nothing to
        self.deleted_units: set[Address] = set()

    def find_users_units(self, defaults: list[Claim]) -> None:
        present: set[Address] = set()
        for claim in defaults:
            entry, live = self.ledger.entries.get(claim.location), self.live_value(claim)
            units = [claim.address[:length] for length in claim.units]
            if units and self.is_users(claim, entry, live):
                self.users_units.add(units[-1])
            if entry or live is not MISSING:
                (self.deleted_units if live is MISSING else present).update(units)
        self.deleted_units -= present

    def is_users(self, claim: Claim, entry: Entry | None, live: Json) -> bool:
        if entry and entry.tenure is Tenure.YIELDED:
            return True
        if same(live, claim.value):
            return False
        if entry:
            return not same(live, entry.value)
        is_in_the_way = claim.location.kind in DOCUMENT_KINDS and self.forecast.draft(claim.location).obstacle(
            claim.location.path
        )
        return live is not MISSING or bool(is_in_the_way)

    def live_value(self, claim: Claim) -> Json:
        location = claim.location
        if claim.traits.container and self.forecast.draft(location).is_container(location.path):
            return claim.value
        if claim.traits.ordering:
            members = lookup(self.forecast.draft(location).view, location.path)
            return [key for key in members if key in claim.value] if isinstance(members, Members) else []
        return self.forecast.value(location)

    def plan_claim(self, claim: Claim) -> None:
        location, live = claim.location, self.live_value(claim)
        if claim.traits.ordering:  # of the members that are there: one may be filtered out, or a deleted default
            claim = claim._replace(value=[key for key in claim.value if key in live])
        entry = self.ledger.entries.get(location)
        if claim.mode is Mode.DEFAULT and self.yields(claim, entry, live):
            self.record(claim, Tenure.YIELDED, MISSING)
            return
        if entry and entry.tenure is Tenure.YIELDED:
            entry = None
        if same(live, claim.value) and not self.is_exposed(claim):
            if entry:
                self.record(claim, entry.tenure, entry.prior)
            elif claim.traits.container and location.path in (made := self.forecast.draft(location).containers):
                prior = made[location.path]  # we made it for values that are no longer declared
                self.record(claim, Tenure.CREATED if prior is MISSING else Tenure.REPLACED, prior)
            else:
                self.record(claim, Tenure.ADOPTED, MISSING)
        elif self.forecast.is_source(location) and (live is not MISSING or location.kind is Kind.BLOCK):
            message = "is where the profile reads it from, so it is left as it is"
            self.plan.warnings.append(Notice("own-source", message, claim.address, claim.origin))
        elif not self.force and (conflict := self.conflict(claim, entry, live)):
            self.plan.conflicts.append(conflict)
        else:
            self.change(claim, entry, live)

    def yields(self, claim: Claim, entry: Entry | None, live: Json) -> bool:
        if self.is_users(claim, entry, live):
            return True
        units = [claim.address[:length] for length in claim.units]
        is_new = entry is None and live is MISSING and bool(units)
        return is_new and (units[-1] in self.users_units or not self.deleted_units.isdisjoint(units))

    def is_exposed(self, claim: Claim) -> bool:
        """Whether a secret is in place, in a document that others can read."""
        if not claim.traits.secret or claim.location.kind is not Kind.VALUE:
            return False
        return bool(self.forecast.draft(claim.location).document.mode & 0o077)

    def conflict(self, claim: Claim, entry: Entry | None, live: Json) -> Notice | None:
        take_over = "--force takes it over and keeps yours in history; `ignore` in `ownership` leaves it alone"
        if work := self.observed.local_work.get(claim.location):
            message = f"the clone holds changes that pi would discard: {', '.join(work[:5])}"
            return Notice("local-changes", message, claim.address, claim.origin, "--force sets a copy aside first")
        if entry or claim.mode is Mode.ABSENT:
            return None
        if live is MISSING:
            return claim.traits.hides
        if claim.location.kind in FILE_KINDS and not claim.traits.takes_over:
            if contents.is_regular(live) and contents.detail_of(live) == contents.detail_of(claim.value):
                return None  # only the run bit differs
            found = {"tree": "folder", "link": "link"}.get(contents.kind_of(live), "file")
            message = f"another {found}, which we did not write, is at {claim.location.file}"
            return Notice("foreign-file", message, claim.address, claim.origin, take_over)
        if claim.traits.guarded:
            message = "an entry of yours has this name and points elsewhere"
            return Notice("foreign-entry", message, claim.address, claim.origin, take_over)
        return None

    def change(self, claim: Claim, entry: Entry | None, live: Json) -> None:
        address, location, value, origin, _, units, traits, _ = claim
        if location.kind is Kind.PATCHES:  # those that moving their package will take off are still there now
            live = self.observed.values[location] if entry else live
        before = live
        if entry and "container" in entry.flags and not traits.container and live not in (MISSING, entry.value):
            entry = None  # we only asked that it exists, so what it holds is the user's
        if live is not MISSING and self.holds_secret(location):
            traits = traits._replace(secret=True)
        if location.kind in DOCUMENT_KINDS and (obstacle := self.forecast.draft(location).obstacle(location.path)):
            before = self.forecast.draft(location).get(obstacle)
        is_as_we_left_it = entry is not None and same(live, entry.value)
        action = Action.DELETE if value is MISSING else Action.CREATE if before is MISSING else Action.UPDATE
        cause = Cause.DRIFT if entry and not is_as_we_left_it else Cause.PROFILE
        is_our_content = is_as_we_left_it and entry is not None and entry.tenure is not Tenure.ADOPTED
        displaces = before is not MISSING and not is_our_content and location.kind in (*FILE_KINDS, *DOCUMENT_KINDS)
        change = Change(address, location, action, cause, before, value, origin, units, traits, displaces)
        self.plan.changes.append(change)
        self.forecast.make(change)
        if entry and entry.tenure is not Tenure.ADOPTED:
            self.record(claim, entry.tenure, entry.prior)
        elif entry and same(entry.value, value):
            self.record(claim, Tenure.ADOPTED, MISSING)
        else:
            prior = live if entry is None or (location.kind in FILE_KINDS and not is_as_we_left_it) else entry.value
            self.record(claim, Tenure.CREATED if prior is MISSING else Tenure.REPLACED, prior)

    @cached_property
    def secret_places(self) -> set[tuple[str, ...]]:
        """Each secret that we wrote, and the maps and the file around it."""
        secrets = (location for location, entry in self.ledger.entries.items() if "secret" in entry.flags)
        return {(file, *path[:length]) for _, file, path in secrets for length in range(len(path) + 1)}

    def holds_secret(self, location: Location) -> bool:
        return (location.file, *location.path) in self.secret_places

    def record(self, claim: Claim, tenure: Tenure, prior: Json) -> None:
        location = claim.location
        old = self.ledger.entries.get(location)
        if claim.mode is Mode.ABSENT or claim.traits.ordering or (claim.value is MISSING and prior is MISSING):
            if old and not claim.traits.ordering:
                self.plan.records[location] = None
            return
        flags = _flags(claim.traits, claim.mode is Mode.DEFAULT)
        if tenure is Tenure.REPLACED and not location.path and "secret" not in flags and self.holds_secret(location):
            flags += ("secret",)  # the file that it replaced holds one
        detour = old.detour if old else self.forecast.detour(location)
        fields = (claim.address, claim.value, tenure, prior, claim.units, flags, detour)
        if old != fields or old is None or not same(claim.value, old.value):  # `==` takes true for 1
            self.plan.records[location] = Entry(*fields)


@cache
def _flags(traits: Traits, is_default: bool) -> tuple[str, ...]:
    flags = {"container": traits.container, "secret": traits.secret, "hidden": traits.hidden}
    return tuple(name for name, is_set in (flags | {"permanent": traits.permanent or is_default}).items() if is_set)


def _lies_in(location: Location, places: set[tuple[str, ...]]) -> bool:
    place = place_of(location)
    return any(place[:length] in places for length in range(1, len(place) + 1))
