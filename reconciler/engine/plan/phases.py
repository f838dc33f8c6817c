"""The order of a run: pi, then the files, then packages and patches, and last the entries that list them."""

from typing import NamedTuple

from reconciler.documents.values import MISSING
from reconciler.engine.model.changes import Action, Change, Plan
from reconciler.engine.model.location import INSTALLATION_KINDS, Kind, Location


class Phases(NamedTuple):
    pi: tuple[Change, ...]  # If installing pi fails, the run stops with nothing written.
    files: Plan  # One transaction. It holds the change of a private pi too, which takes effect with its launcher.
    installs: tuple[Change, ...]  # In order. If one fails, the others go on.
    entries: tuple[Change, ...]  # Values that are written once the installs that they await have succeeded.
    blocked: tuple[Change, ...]  # These cannot be made on this machine now.


def phases_of(plan: Plan) -> Phases:
    blocked = tuple(change for change in plan.changes if change.conditions.blocker)
    work = [change for change in plan.changes if _is_installation(change) and not change.conditions.blocker]
    pi = tuple(change for change in work if change.location.kind is Kind.PI)
    installs = tuple(sorted((change for change in work if change.location.kind is not Kind.PI), key=_turn))
    entries = _waiting_entries(plan, {change.location for change in blocked + installs})
    later = {change.location for change in blocked + installs + entries}
    return Phases(pi, plan.without(later) if later else plan, installs, entries, blocked)


def _is_installation(change: Change) -> bool:
    return change.location.kind in INSTALLATION_KINDS and change.action is not Action.RELEASE


def _turn(change: Change) -> int:
    """Patches come off before their package moves, and go on after it has."""
    if change.location.kind is Kind.PATCHES:
        return 0 if change.after is MISSING else 2
    return 1


def _waiting_entries(plan: Plan, later: set[Location]) -> tuple[Change, ...]:
    if not later:
        return ()
    others = [change for change in plan.changes if change.location not in later]
    # Whatever else is new in the list of a waiting entry waits with it, so that the list gets its declared order.
    lists = {_list_of(change) for change in plan.changes if change.conditions.awaits in later}
    return tuple(
        change
        for change in others
        if change.conditions.awaits in later or (change.action is Action.CREATE and _list_of(change) in lists)
    )


def _list_of(change: Change) -> tuple[str, ...]:
    return change.location.file, *change.location.path[:1]
