"""Planning for what the profile declares: each claim is already met, is in conflict, or becomes a change."""

from __future__ import annotations

from functools import cached_property

from reconciler.documents.values import MISSING, same
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Cause, Change, Edited, Plan, action_between
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.contents import Content
from reconciler.engine.model.ledger import COMMON, OWN_RUN_BIT, UNRELATED, Entry, Ledger, Tenure, fingerprint
from reconciler.engine.model.location import FILE_KINDS, INSTALLATION_KINDS, Kind, Location
from reconciler.engine.model.ownership import Ownership, Subset
from reconciler.engine.plan.forecast import Forecast
from reconciler.system.errors import Address, Notice

OWN_SOURCE = Notice("own-source", "is where the profile reads it from, so it is left as it is")
_NOTHING_DISPLACED = (Tenure.CREATED, Tenure.ADOPTED)
_TAKE_OVER = "--force takes it over and keeps yours in history; `ignore` in `ownership` leaves it alone"


def plan_claims(
    claims: list[Claim],
    ownership: Ownership,
    subset: Subset,
    forecast: Forecast,
    ledger: Ledger,
    renames: dict[Location, Location],
    *,
    force: bool,
) -> Plan:
    """Plan each claim that `subset` covers.

    `renames` gives the old spelling of each file whose name changes only in letter case or Unicode form.
    """
    planner = _ClaimPlanner(_Defaults(claims, forecast, ledger), ownership, subset, forecast, ledger, force)
    for claim in claims:
        old_spelling = renames.get(claim.location) if renames else None
        if (old_spelling or not planner.is_settled_file(claim)) and subset.covers(claim.address):
            planner.plan(claim, old_spelling)
    return Plan(
        changes=tuple(planner.changes),
        records=planner.records,
        conflicts=tuple(planner.conflicts),
        warnings=tuple(planner.warnings),
        yours=tuple(planner.left_to_user),
    )


class _ClaimPlanner:
    def __init__(
        self, defaults: _Defaults, ownership: Ownership, subset: Subset, forecast: Forecast, ledger: Ledger, force: bool
    ):
        self.defaults, self.ownership, self.forecast = defaults, ownership, forecast
        self.subset, self.ledger, self.force = subset, ledger, force
        self.left_to_user: list[Change] = []
        self.changes: list[Change] = []
        self.records: dict[Location, Entry | None] = {}
        self.conflicts: list[Notice] = []
        self.warnings: list[Notice] = []

    def is_settled_file(self, claim: Claim) -> bool:
        """Whether `plan` would find nothing to change or to record. Most of a large setup takes this shortcut."""
        address, location, value, _, _, units, traits, _, mode = claim
        entry = self.ledger.entries.get(location)
        if entry is None or mode is not Mode.ENFORCE or not contents.is_regular(value):
            return False
        if entry.tenure not in _NOTHING_DISPLACED or location in self.forecast.snapshot.sources:
            return False
        is_recorded = (entry.value, entry.address, entry.units, entry.traits) == (value, address, units, traits)
        return is_recorded and self.forecast.value(location) == value

    def plan(self, claim: Claim, old_spelling: Location | None) -> None:
        location, live = claim.location, self.forecast.value_for(claim)
        if claim.traits.ordering and isinstance(claim.value, list) and isinstance(live, list):
            # Only items that are there can be put in order. One may be filtered out, or be a deleted default.
            claim = claim._replace(value=[key for key in claim.value if key in live])
        is_reset = claim.mode is Mode.DEFAULT and self.subset.resets(claim.address)
        if claim.mode is Mode.DEFAULT and not is_reset and self.defaults.is_left_to_user(claim):
            self.leave_to_user(claim, live)
            return
        entry = self.ledger.entries.get(location)
        if entry and entry.tenure is Tenure.YIELDED:
            entry = None  # This default was left to the user and is now enforced or reset, so we own nothing here yet.
        if same(live, claim.value) and not self.is_readable_secret(claim) and not old_spelling:
            self.record_as_met(claim, entry)
        elif self.forecast.is_source(location) and (live is not MISSING or location.kind is Kind.BLOCK):
            self.warnings.append(OWN_SOURCE._replace(address=claim.address, origin=claim.origin))
        elif not (self.force or is_reset) and (conflict := self.conflict(claim, entry, live)):
            self.conflicts.append(conflict)
        else:
            self.change(claim, entry, live, old_spelling)

    def leave_to_user(self, claim: Claim, live: Value) -> None:
        """Change nothing, but note the change that `--reset` would make, so that the plan can show it."""
        old, is_equal = self.ledger.entries.get(claim.location), same(live, claim.value)
        if old and not is_equal:
            self.record(claim._replace(value=old.value), Tenure.YIELDED, MISSING, old.yielded().since)
        elif is_equal:
            self.record(claim, Tenure.YIELDED, MISSING, COMMON)
        elif claim.address[: claim.units[-1] if claim.units else 2] in self.shared_things:
            self.record(claim, Tenure.YIELDED, MISSING, UNRELATED)  # Both sides have added it since the machine joined.
        else:
            self.record(claim, Tenure.YIELDED, MISSING, fingerprint(live))
        if not (is_equal or claim.traits.hidden):
            action = action_between(live, claim.value)
            self.left_to_user.append(
                Change(
                    claim.address,
                    claim.location,
                    action,
                    Cause.DRIFT,
                    before=live,
                    after=claim.value,
                    origin=claim.origin,
                    units=claim.units,
                    traits=claim.traits,
                )
            )

    def is_readable_secret(self, claim: Claim) -> bool:
        """A secret in a document that others can read is written again, which makes the file private."""
        if not claim.traits.secret or claim.location.kind is not Kind.VALUE:
            return False
        return bool(self.forecast.draft(claim.location).document.mode & 0o077)

    def conflict(self, claim: Claim, entry: Entry | None, live: Value) -> Notice | None:
        """Why writing this claim takes `--force`, or None if it does not."""
        if work := self.forecast.snapshot.local_work.get(claim.location):
            message = f"the clone holds changes that pi would discard: {', '.join(work[:5])}"
            return Notice("local-changes", message, claim.address, claim.origin, "--force sets a copy aside first")
        if entry or claim.mode is Mode.ABSENT:
            return None
        if live is MISSING:
            return claim.conditions.hides  # A new file is a conflict only if pi would load it instead of the user's.
        if isinstance(live, Content) and not claim.conditions.takes_over:
            if contents.is_regular(live) and contents.is_regular(claim.value) and live.detail == claim.value.detail:
                return None  # Only the run bit differs.
            found = {"tree": "folder", "link": "link"}.get(live.form, "file")
            message = f"another {found}, which reconcile did not write, is at {claim.location.file}"
            return Notice("foreign-file", message, claim.address, claim.origin, _TAKE_OVER)
        if claim.conditions.guarded:  # The user's value is usually just replaced, but this claim asks first.
            message = "an entry of yours has this name and points elsewhere"
            return Notice("foreign-entry", message, claim.address, claim.origin, _TAKE_OVER)
        return None

    def change(self, claim: Claim, entry: Entry | None, live: Value, old_spelling: Location | None) -> None:
        location, traits = claim.location, claim.traits
        if entry and location.kind is Kind.PATCHES:
            # The forecast has no patches on a package that this run reinstalls. The change starts from those on it now.
            live = self.forecast.snapshot.values[location]
        if entry and entry.traits.container and not traits.container and live not in (MISSING, entry.value):
            entry = None  # We only asked that this map exists, so what it holds is the user's.
        if live is not MISSING and self.holds_secret(location):
            traits = traits._replace(secret=True)
        in_the_way = self.forecast.value_in_the_way_of(location)
        before = live if in_the_way is MISSING else in_the_way
        is_as_we_left_it = entry is not None and same(live, entry.value)
        is_our_content = is_as_we_left_it and entry is not None and entry.tenure is not Tenure.ADOPTED
        is_drift = (entry is not None and not is_as_we_left_it) or self.is_new_stray(claim)
        change = Change(
            claim.address,
            location,
            action_between(before, claim.value),
            Cause.DRIFT if is_drift else Cause.PROFILE,
            before=before,
            after=claim.value,
            origin=claim.origin,
            units=claim.units,
            traits=traits,
            displaces=before is not MISSING and not is_our_content and location.kind not in INSTALLATION_KINDS,
            conditions=claim.conditions,
            renames=old_spelling,
            edited=_where_edited(claim, entry, before),
        )
        self.changes.append(change)
        self.forecast.make(change)
        self.record_as_changed(claim, entry, live)

    def is_new_stray(self, claim: Claim) -> bool:
        """Whether `absent` or `exact` removes something that has appeared since that rule was last applied."""
        if not (claim.mode is Mode.ABSENT or claim.traits.ordering) or self.ledger.last_apply is None:
            return False
        rule = self.ownership.rule_for(claim.address)
        was_in_force = rule is not None and str(rule) in self.ledger.last_apply.sweeps
        return was_in_force and claim.address not in self.applied_addresses

    @cached_property
    def shared_things(self) -> set[Address]:
        return self.ledger.shared_things()

    @cached_property
    def applied_addresses(self) -> set[Address]:
        """The address of each ledger entry, and every address above it."""
        addresses = (entry.address for entry in self.ledger.entries.values() if not entry.is_remnant)
        return {address[:length] for address in addresses for length in range(len(address) + 1)}

    @cached_property
    def secret_places(self) -> set[tuple[str, ...]]:
        """The place of each secret that we wrote, and the places of the maps and the file that hold it."""
        secrets = (location for location, entry in self.ledger.entries.items() if entry.traits.secret)
        return {(file, *path[:length]) for _, file, path in secrets for length in range(len(path) + 1)}

    def holds_secret(self, location: Location) -> bool:
        return (location.file, *location.path) in self.secret_places

    def record_as_met(self, claim: Claim, entry: Entry | None) -> None:
        path = claim.location.path
        if entry and entry.tenure is Tenure.CREATED and self.forecast.is_source(claim.location):
            self.record(claim, Tenure.ADOPTED, MISSING)  # The profile now reads our copy, which makes it the user's.
        elif entry:
            self.record(claim, entry.tenure, entry.prior)
        elif claim.traits.container and path in (made := self.forecast.draft(claim.location).containers):
            self.record_as_new(claim, made[path])  # We made this map earlier, for values that are no longer declared.
        else:
            self.record(claim, Tenure.ADOPTED, MISSING)

    def record_as_changed(self, claim: Claim, entry: Entry | None, live: Value) -> None:
        """An entry remembers what was there before we first changed it, which is what a drop restores."""
        if entry is None and live is MISSING and self.follows_adopted_link(claim):
            self.record(claim, Tenure.ADOPTED, MISSING)
        elif entry is None:
            self.record_as_new(claim, live)
        elif entry.tenure is not Tenure.ADOPTED or same(entry.value, claim.value):
            self.record(claim, entry.tenure, entry.prior)
        elif claim.location.kind in FILE_KINDS:
            # The profile changes an adopted file. We hold no copy of it as it was adopted, only of what is there now.
            self.record_as_new(claim, live)
        else:
            self.record_as_new(claim, entry.value)

    def follows_adopted_link(self, claim: Claim) -> bool:
        """Whether this copy takes the place of a link that `prune` deletes. The user still had the thing first."""
        link = self.ledger.entries.get(Location(Kind.NODE, self.forecast.link_that_goes(claim.location.file)))
        return link is not None and link.traits.pruned and link.was_adopted

    def record_as_new(self, claim: Claim, prior: Value) -> None:
        self.record(claim, Tenure.CREATED if prior is MISSING else Tenure.REPLACED, prior)

    def record(self, claim: Claim, tenure: Tenure, prior: Value, since: str = "") -> None:
        """Note the claim's new ledger entry, if it differs from the old one."""
        location, traits = claim.location, claim.traits
        old = self.ledger.entries.get(location)
        if traits.ordering:
            return  # The order of a list is not owned, so there is nothing to undo when it is dropped.
        if claim.mode is Mode.ABSENT or (claim.value is MISSING and prior is MISSING):
            if old:
                self.records[location] = None
            return
        if claim.mode is Mode.DEFAULT:
            traits = traits._replace(permanent=True)  # A default stays when the profile drops it.
        if traits.pruned and self.forecast.is_source(location):
            traits = traits._replace(pruned=False)  # `prune` must never delete a file that the profile reads.
        if tenure is Tenure.REPLACED and self.was_adopted(claim, old):
            traits = traits._replace(once_adopted=True)  # `prune` then deletes it and restores nothing.
        if tenure is Tenure.REPLACED and not location.path and self.holds_secret(location):
            traits = traits._replace(secret=True)  # The file that this one replaced holds a secret.
        if old and old.since == OWN_RUN_BIT and not contents.is_program(claim.value):
            since = since or OWN_RUN_BIT
        linked_to = old.linked_to if old else self.forecast.linked_to(location)
        fields = (claim.address, claim.value, tenure, prior, claim.units, traits, linked_to, since)
        if old is None or old != fields or not same(claim.value, old.value):  # To Python, `True` equals 1.
            self.records[location] = Entry(*fields)

    def was_adopted(self, claim: Claim, old: Entry | None) -> bool:
        """A link that takes the place of the user's identical copy has as good as adopted it.

        If that copy was ours and a drop brings the user's own file back, the link replaces that file instead.
        """
        if old is not None:
            return old.was_adopted
        if not (claim.traits.pruned and claim.links_over_a_copy):
            return False
        return not self.forecast.restores_something_in(claim.location)


def _where_edited(claim: Claim, entry: Entry | None, found: Value) -> Edited | None:
    """Whether a person has edited this since the last apply, and whether the profile has changed it too.

    Something that is missing, or installed in another version, is drift but no edit: it holds nothing that a person
    wrote.
    """
    if entry is None or found is MISSING or claim.mode is Mode.ABSENT:
        return None
    if same(found, entry.value) or same(found, claim.value):  # Then only its name changes, or nothing.
        return None
    if claim.location.kind in INSTALLATION_KINDS or claim.traits.secret or claim.traits.hidden:
        return None
    return Edited.HERE if same(claim.value, entry.value) else Edited.BOTH


class _Defaults:
    """The `default` mode: a claim follows the profile until the user sets, changes or deletes its value."""

    def __init__(self, claims: list[Claim], forecast: Forecast, ledger: Ledger) -> None:
        self.forecast, self.ledger = forecast, ledger
        self.users_units: set[Address] = set()  # The user has their own version of these.
        present: set[Address] = set()
        gone: set[Address] = set()
        for claim in claims:
            if claim.mode is Mode.DEFAULT and (units := claim.unit_addresses):
                if self._is_users(claim):
                    self.users_units.add(units[-1])
                if forecast.value_for(claim) is not MISSING:
                    present.update(units)
                elif claim.location in ledger.entries:
                    gone.update(units)
        self.deleted_units = gone - present  # We wrote these once, and the user has deleted all of each.

    def is_left_to_user(self, claim: Claim) -> bool:
        if self._is_users(claim):
            return True
        # Nothing new goes into a unit that is the user's. The team's key must not be sent to the user's own server.
        units = claim.unit_addresses
        is_new = claim.location not in self.ledger.entries and self.forecast.value_for(claim) is MISSING
        return is_new and bool(units) and (units[-1] in self.users_units or not self.deleted_units.isdisjoint(units))

    def _is_users(self, claim: Claim) -> bool:
        entry, live = self.ledger.entries.get(claim.location), self.forecast.value_for(claim)
        if entry and entry.tenure is Tenure.YIELDED:
            return True
        if same(live, claim.value):
            return False
        if entry:
            return not same(live, entry.value)
        return live is not MISSING or self.forecast.value_in_the_way_of(claim.location) is not MISSING
