"""What `watch` holds back while no one is looking.

A half-saved profile or a checked-out branch must not cost the user anything. So a drop is made unattended only if a
new commit brought it. A conflict waits for a person, and holds back only the unit that it is in.
"""

from collections.abc import Callable

from reconciler.engine.model.changes import Action, Cause, Plan
from reconciler.engine.model.claims import Claim
from reconciler.engine.model.location import Location, place_of
from reconciler.engine.model.ownership import Pattern, Subset, exact_spelling
from reconciler.planning.planned import HELD_BACK
from reconciler.planning.selection import Selection
from reconciler.sections import model_servers
from reconciler.sections.context import Context
from reconciler.system.errors import Notice, ReconcileError

PlanAsApplied = Callable[[Selection, Context], Plan]  # Plans with each repository at the commit last applied.


def without_conflicting_units(subset: Subset, plan: Plan, claims: list[Claim]) -> Subset:
    """The subset without each unit that has a conflict, so that no skill or provider is half applied."""
    in_conflict = {conflict.address for conflict in plan.conflicts}
    units = {claim.address[: claim.units[-1]] for claim in claims if claim.address in in_conflict and claim.units}
    patterns = (Pattern(exact_spelling(address)) for address in in_conflict | units)
    return subset._replace(skip=(*subset.skip, *patterns))


def drops_from_commits(
    plan: Plan, selection: Selection, context: Context, plan_as_applied: PlanAsApplied
) -> frozenset[Location]:
    """The drops that a new commit or list of models brings, and earlier ones that a conflict or a failure put off."""
    drops, last_run = frozenset(_dropped_locations(plan)), context.ledger.last_apply
    due = drops.intersection(last_run.due_drops if last_run else ())
    servers = {server.address for server in model_servers.declared_in(context.profile)}
    discovered = {location: entry for location, entry in context.ledger.entries.items() if entry.traits.discovered}
    due |= drops.intersection(location for location, entry in discovered.items() if entry.address[:2] in servers)
    last = Selection.of(last_run)
    is_new_profile = bool(selection.repo) and (last is None or last.commit != selection.commit)
    has_new_sources = bool(context.commits.items() - context.applied_commits.items())
    if not drops or not (is_new_profile or has_new_sources):
        return due
    try:
        old_plan = plan_as_applied(last if last and selection.repo else selection, context)
    except ReconcileError:
        return drops if is_new_profile else due
    # What the old commits would drop too was not brought by the new ones.
    return due | (drops - _dropped_locations(old_plan))


def _dropped_locations(plan: Plan) -> set[Location]:
    """The locations that the profile gives up or clears."""
    return {location for location, entry in plan.records.items() if entry is None} | {
        change.location
        for change in plan.changes
        if change.cause is Cause.PROFILE and (change.is_removal or change.action is Action.RELEASE)
    }


def without_risky_drops(plan: Plan, due_drops: frozenset[Location]) -> Plan:
    drops = _dropped_locations(plan) - due_drops
    from_profile = [change for change in plan.changes if change.cause is Cause.PROFILE]
    held = [change for change in from_profile if change.location in drops]
    left_out = {change.location for change in held}
    left_out |= {location for location, entry in plan.records.items() if entry is None and location in drops}
    # What takes the place of a held removal waits too, such as the link that is to replace a copied folder.
    staying = {place_of(change.location) for change in held}
    around = {place[:length] for place in staying for length in range(1, len(place))}
    for change in from_profile:
        place = place_of(change.location)
        overlaps = place in around or any(place[:end] in staying for end in range(len(place) + 1))
        if overlaps and not change.traits.container and not change.traits.ordering:
            left_out.add(change.location)
    addresses = sorted({change.address[: change.units[0]] if change.units else change.address for change in held})
    message = "is no longer declared, and stays until you run `reconcile`"
    return plan.without(left_out).with_notices(warnings=(Notice(HELD_BACK, message, each) for each in addresses))
