"""Planning for what the ledger holds and the profile no longer declares. Pure."""

from __future__ import annotations

from collections.abc import Iterable

from reconciler.documents.document import Draft
from reconciler.documents.values import MISSING, Json, same
from reconciler.engine.model.changes import Action, Cause, Change, Plan
from reconciler.engine.model.claims import DOCUMENT_KINDS, Claim, Kind, Location, StandsAlone, Traits
from reconciler.engine.model.ledger import Entry, Tenure
from reconciler.engine.plan.forecast import Forecast
from reconciler.errors import Address, Notice

Dropped = dict[Location, Entry]


def plan_drops(
    dropped: Dropped, undeclared: Dropped, claims: list[Claim], forecast: Forecast, stands_alone: StandsAlone
) -> Plan:
    """`undeclared` also holds what this run filters out, since an edit there keeps the rest of its unit too."""
    plan = Plan(records=dict.fromkeys(dropped))
    declared = {claim.address[:length] for claim in claims if claim.value is not MISSING for length in claim.units}
    whole_units = _by_unit(undeclared, declared)
    for unit, entries in _by_unit(dropped, declared).items():
        kept: Iterable[Location] = ()
        if all(forecast.value(location) is MISSING is not entry.value for location, entry in entries.items()):
            kept = entries
        elif any(_was_edited(location, entry, forecast) for location, entry in whole_units[unit].items()):
            kept = entries
            message = "is no longer declared, but was edited since we wrote it, so it stays and is yours now"
            plan.warnings.append(Notice("edited-since", message, unit))
        elif lost := forecast.observed.lost.intersection(entries):
            kept = lost
            plan.warnings.append(Notice("content-lost", "what it replaced is gone from our state, so it stays", unit))
        elif needed := _needed_by_user(entries, declared, forecast, stands_alone):
            kept = needed
            plan.warnings.append(Notice("still-needed", "is no longer declared, but what you added needs it", unit))
        plan.changes += _changes(entries, set(kept), forecast)
    return plan


def _by_unit(dropped: Dropped, declared: set[Address]) -> dict[Address, Dropped]:
    """Entries under the outermost of their units of which nothing is declared any more; else each by itself."""
    units: dict[Address, Dropped] = {}
    for location, entry in dropped.items():
        prefixes = (entry.address[:length] for length in entry.units)
        unit = next((prefix for prefix in prefixes if prefix not in declared), entry.address)
        units.setdefault(unit, {})[location] = entry
    return units


def _is_ours(entry: Entry) -> bool:
    return entry.tenure in (Tenure.CREATED, Tenure.REPLACED) and "permanent" not in entry.flags


def _was_edited(location: Location, entry: Entry, forecast: Forecast) -> bool:
    if not _is_ours(entry):
        return False
    if "container" in entry.flags:
        return not forecast.draft(location).is_container(location.path)
    if location.kind is Kind.PACKAGE:  # pi moves versions by itself; only work in a clone is the user's
        return bool(forecast.observed.local_work.get(location))
    if location.kind is Kind.PATCHES:
        return False
    has_moved = forecast.observed.detours.get(location, "") != entry.detour or location in forecast.observed.sources
    return has_moved or not same(forecast.value(location), entry.value)


def _needed_by_user(
    entries: Dropped, declared: set[Address], forecast: Forecast, stands_alone: StandsAlone
) -> list[Location]:
    """The entries of each dropped unit whose remainder, added by the user, is nothing without them."""
    values = {
        location: entry
        for location, entry in entries.items()
        if location.kind is Kind.VALUE and entry.units and entry.address[: entry.units[-1]] not in declared
    }
    if not values:
        return []
    real = forecast.draft(next(iter(values)))
    trial = Draft(real.document._replace(view=real.view), real.containers)
    for location, entry in values.items():
        if entry.tenure is Tenure.CREATED and "container" not in entry.flags:
            trial.remove(location.path)
    for location in sorted(values, key=lambda each: -len(each.path)):
        for length in range(len(location.path), 0, -1):
            trial.prune(location.path[:length], ())
    needed: set[Address] = set()
    for location, entry in values.items():
        unit = entry.address[: entry.units[-1]]
        place = location._replace(path=location.path[: len(location.path) - len(entry.address) + len(unit)])
        remainder = trial.get(place.path)
        if isinstance(remainder, dict) and place.path in real.containers and not stands_alone(place, remainder):
            needed.add(unit)
    return [
        location for location, entry in entries.items() if entry.units and entry.address[: entry.units[-1]] in needed
    ]


def _changes(entries: Dropped, kept: set[Location], forecast: Forecast) -> list[Change]:
    changes = []
    # A container can only go once what we put in it has gone.
    for location, entry in sorted(entries.items(), key=lambda item: ("container" in item[1].flags, -len(item[0].path))):
        before = _as_found(location, entry, forecast)
        traits = Traits("container" in entry.flags, secret="secret" in entry.flags, hidden="hidden" in entry.flags)
        change = Change(
            entry.address, location, Action.RELEASE, Cause.PROFILE, before, before, None, entry.units, traits
        )
        if _is_ours(entry) and location not in kept and (before is not MISSING or entry.value is MISSING):
            action = Action.DELETE if entry.prior is MISSING else Action.RESTORE
            removal = change._replace(action=action, after=entry.prior)
            forecast.make(removal)
            stays = traits.container and forecast.draft(location).is_container(location.path)
            change = change if stays else removal
        changes.append(change)
    order = {location: index for index, location in enumerate(entries)}
    return sorted(changes, key=lambda change: order[change.location])


def _as_found(location: Location, entry: Entry, forecast: Forecast) -> Json:
    if location.kind not in DOCUMENT_KINDS:
        return forecast.observed.values[location]
    found = forecast.draft(location).document.get(location.path)
    return entry.value if "container" in entry.flags and found is not MISSING else found
