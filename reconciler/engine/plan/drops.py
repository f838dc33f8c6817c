"""Planning for what is dropped: the ledger holds it, and the profile no longer declares it."""

from reconciler.documents.values import MISSING, Path, same
from reconciler.engine.model.changes import Action, Cause, Change, Plan
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.claims import Claim, Mode, StandsAlone
from reconciler.engine.model.ledger import Entry, Tenure
from reconciler.engine.model.location import DOCUMENT_KINDS, FILE_KINDS, INSTALLATION_KINDS, Kind, Location
from reconciler.engine.model.ownership import Subset
from reconciler.engine.plan.forecast import Forecast
from reconciler.system.errors import Address, Notice

Entries = dict[Location, Entry]


def plan_drops(
    dropped: Entries,
    undeclared: Entries,
    claims: list[Claim],
    subset: Subset,
    forecast: Forecast,
    stands_alone: StandsAlone,
) -> Plan:
    """Delete or restore each dropped unit, or release it: forget it in the ledger and leave it on the disk.

    `undeclared` is `dropped` plus the drops that `--only` or `--skip` leaves out of this run. An edit to one of those
    still keeps its whole unit on the disk.
    """
    if not dropped:
        return Plan()
    changes: list[Change] = []
    warnings: list[Notice] = []
    kept_in_ledger: Entries = {}
    # These are the units of which the profile still declares some part.
    declared = {claim.address[:length] for claim in claims if claim.value is not MISSING for length in claim.units}
    swept = _swept_by_unit(claims, subset)
    claimed_files = {claim.location.file for claim in claims if claim.location.kind in FILE_KINDS}
    undeclared_by_unit = _by_unit(undeclared, declared)
    for unit, entries in _by_unit(dropped, declared).items():
        released: set[Location] = set()
        if all(_is_already_gone(location, entry, forecast) for location, entry in entries.items()):
            released = set(entries)
        elif any(_was_edited(location, entry, forecast) for location, entry in undeclared_by_unit[unit].items()):
            released = set(entries)
            message = f"is no longer declared, but {_how_edited(entries, forecast)}, so it stays and is yours now"
            # Where a link now takes a copy's place, or the other way round, that claim decides whether it stays.
            if not all(location.file in claimed_files for location in entries):
                warnings.append(Notice("edited-since", message, unit))
        elif any(entry.traits.pruned and entry.linked_to for entry in entries.values()):
            released = set(entries)
            message = "is no longer declared, but a link leads to your own copy of it, so it stays"
            warnings.append(Notice("behind-link", message, unit, hint="remove the link"))
        elif released := forecast.snapshot.lost.intersection(entries):
            warnings.append(Notice("content-lost", "what it replaced is gone from the state folder, so it stays", unit))
        elif needed := _needed_by_the_rest(entries, declared, swept.get(unit, []), forecast, stands_alone):
            if len(entries) < len(undeclared_by_unit[unit]):
                # What needs these may be our own entries, which this run leaves out. They all go in a later run.
                kept_in_ledger |= {location: entries.pop(location) for location in needed}
                message = "is no longer declared, but what this run leaves out needs it"
            else:
                released, message = needed, "is no longer declared, but what you added needs it"
            warnings.append(Notice("still-needed", message, unit))
        changes += _removals_and_releases(entries, released, forecast)
    return Plan(tuple(changes), records=kept_in_ledger, warnings=tuple(warnings))


def _by_unit(entries: Entries, declared: set[Address]) -> dict[Address, Entries]:
    """Group entries under the outermost unit of which nothing is declared. An entry with no such unit is alone."""
    units: dict[Address, Entries] = {}
    for location, entry in entries.items():
        prefixes = (entry.address[:length] for length in entry.units)
        unit = next((prefix for prefix in prefixes if prefix not in declared), entry.address)
        units.setdefault(unit, {})[location] = entry
    return units


def _swept_by_unit(claims: list[Claim], subset: Subset) -> dict[Address, list[Path]]:
    """The values that `exact` or `absent` deletes in this run, under each address above them."""
    swept: dict[Address, list[Path]] = {}
    for claim in claims:
        if claim.mode is Mode.ABSENT and claim.location.kind is Kind.VALUE and subset.covers(claim.address):
            for length in range(2, len(claim.address)):
                swept.setdefault(claim.address[:length], []).append(claim.location.path)
    return swept


def _is_already_gone(location: Location, entry: Entry, forecast: Forecast) -> bool:
    return entry.value is not MISSING and forecast.value(location) is MISSING


def _was_edited(location: Location, entry: Entry, forecast: Forecast) -> bool:
    snapshot = forecast.snapshot
    if not entry.is_removable:
        return False
    if entry.traits.container:
        return not forecast.draft(location).is_container(location.path)
    if location.kind in INSTALLATION_KINDS:  # pi moves versions by itself, so only work in a clone is an edit.
        return bool(snapshot.local_work.get(location))
    is_another_file = _leads_elsewhere(location, entry, forecast) or location in snapshot.sources
    return is_another_file or not same(forecast.value(location), entry.value)


def _how_edited(entries: Entries, forecast: Forecast) -> str:
    if any(_leads_elsewhere(location, entry, forecast) for location, entry in entries.items()):
        return "a link now leads it elsewhere"
    if not forecast.snapshot.sources.isdisjoint(entries):
        return "the profile reads it from there"
    return "was edited since the last apply"


def _leads_elsewhere(location: Location, entry: Entry, forecast: Forecast) -> bool:
    return forecast.snapshot.linked_to.get(location, "") != entry.linked_to


def _needed_by_the_rest(
    entries: Entries, declared: set[Address], swept: list[Path], forecast: Forecast, stands_alone: StandsAlone
) -> set[Location]:
    """The entries that must stay because pi needs them for what else is in their unit.

    For example, a provider's URL stays if the user has added a model to that provider.
    """
    values = {
        location: entry
        for location, entry in entries.items()
        if location.kind is Kind.VALUE and entry.units and _innermost_unit(entry) not in declared
    }
    if not values:
        return set()
    # Try the removal on a copy, and see what is left of each unit.
    draft = forecast.draft(next(iter(values)))
    for location, entry in values.items():
        if entry.traits.pruned:
            draft.count_containers_as_ours(location.path if entry.traits.container else location.path[:-1])
    units = {location.around(entry.address, entry.units[-1]).path for location, entry in values.items()}
    paths = [*(location.path for location in values), *swept]
    trial = draft.copy_of(units, paths)
    for path in swept:
        trial.remove(path)
    for location, entry in values.items():
        if entry.tenure is Tenure.CREATED and not entry.traits.container:
            trial.remove(location.path)
    for path in sorted(paths, key=len, reverse=True):
        for length in range(len(path), 0, -1):
            trial.prune(path[:length], ())
    needed: set[Address] = set()
    for location, entry in values.items():
        place = location.around(entry.address, entry.units[-1])
        remainder = trial.get(place.path)
        if isinstance(remainder, dict) and place.path in draft.containers and not stands_alone(place, remainder):
            needed.add(_innermost_unit(entry))
    return {location for location, entry in entries.items() if entry.units and _innermost_unit(entry) in needed}


def _innermost_unit(entry: Entry) -> Address:
    return entry.address[: entry.units[-1]]


def _removals_and_releases(entries: Entries, released: set[Location], forecast: Forecast) -> list[Change]:
    changes = {}
    # A container can only go once what we put in it has gone, so containers come last, the deepest first.
    for location, entry in sorted(entries.items(), key=lambda item: (item[1].traits.container, -len(item[0].path))):
        before = _as_found(location, entry, forecast)
        release = Change(
            entry.address,
            location,
            Action.RELEASE,
            Cause.PROFILE,
            before=before,
            after=before,
            units=entry.units,
            traits=entry.traits,
        )
        changes[location] = release
        if location.kind is Kind.DEPENDENCIES and same(before, entry.prior):
            continue  # The install never ended, so the old node_modules is still in its place.
        if entry.is_removable and location not in released and (before is not MISSING or entry.value is MISSING):
            action = Action.DELETE if entry.prior is MISSING else Action.RESTORE
            # `prune` may delete what we only adopted, so the history must keep it for good.
            displaces = entry.traits.pruned and location.kind not in INSTALLATION_KINDS
            removal = release._replace(action=action, after=entry.prior, displaces=displaces)
            forecast.make(removal)
            still_holds_something = entry.traits.container and forecast.draft(location).is_container(location.path)
            if not still_holds_something:
                changes[location] = removal
    return [changes[location] for location in entries]


def _as_found(location: Location, entry: Entry, forecast: Forecast) -> Value:
    """The live value before this run. A container is shown as we claimed it, without what it holds."""
    if location.kind not in DOCUMENT_KINDS:
        return forecast.snapshot.values[location]
    found: Value = forecast.draft(location).document.get(location.path)
    return entry.value if entry.traits.container and found is not MISSING else found
