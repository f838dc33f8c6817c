"""Which of a plan's removals undo drift, and holding the others back while no one is looking."""

from __future__ import annotations

from reconciler.engine.model.changes import Action, Cause, Plan
from reconciler.engine.model.claims import Claim, Location, Mode, place_of
from reconciler.errors import Notice
from reconciler.sections.context import Context


def sweeping_rules(context: Context) -> list[str]:
    return [
        f"{rule.mode} {rule.pattern.text}" for rule in context.ownership.rules if rule.mode in (Mode.ABSENT, Mode.EXACT)
    ]


def blame_strays_on_drift(plan: Plan, claims: list[Claim], context: Context) -> None:
    """What a rule removes came by drift if that rule was already in force, and the profile never declared it."""
    in_force = (context.ledger.selection or {}).get("sweeps", [])
    swept = (
        {claim.location for claim in claims if claim.mode is Mode.ABSENT or claim.traits.ordering}
        if in_force
        else set()
    )
    if not swept:
        return
    applied = {
        entry.address[:length] for entry in context.ledger.entries.values() for length in range(len(entry.address) + 1)
    }
    for index, change in enumerate(plan.changes):
        rule = context.ownership.rule_for(change.address) if change.location in swept else None
        if rule and f"{rule.mode} {rule.pattern.text}" in in_force and change.address not in applied:
            plan.changes[index] = change._replace(cause=Cause.DRIFT)


def dropped_places(plan: Plan) -> set[Location]:
    """The places that the profile gives up or clears."""
    return {location for location, entry in plan.records.items() if entry is None} | {
        change.location
        for change in plan.changes
        if change.cause is Cause.PROFILE and (change.is_removal or change.action is Action.RELEASE)
    }


def holding_back(plan: Plan, drops: set[Location]) -> Plan:
    """A half-saved profile or a checked-out branch must not cost the user anything while no one is looking."""
    held = [change for change in plan.changes if change.location in drops and change.cause is Cause.PROFILE]
    # Part of a change of form, such as from a copy to a link, cannot be made without its removal.
    taken = {place_of(change.location) for change in held}
    around = {place[:length] for place in taken for length in range(1, len(place))}
    dependent = [
        change
        for change in plan.changes
        if (place := place_of(change.location)) in around or any(place[:end] in taken for end in range(len(place) + 1))
        if change.cause is Cause.PROFILE and not change.traits.container and not change.traits.ordering
    ]
    forgotten = {location for location, entry in plan.records.items() if entry is None and location in drops}
    kept = plan.without({change.location for change in held + dependent} | forgotten)
    for address in sorted({change.address[: change.units[0]] if change.units else change.address for change in held}):
        kept.warnings.append(Notice("held-back", "is no longer declared, and stays until you run `reconcile`", address))
    return kept
