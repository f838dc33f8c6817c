"""The order of a run: pi; the files; packages, patches and dependencies; and last the entries that list packages."""

from typing import NamedTuple

from reconciler.documents.values import MISSING
from reconciler.engine.model.changes import Action, Change, Plan
from reconciler.engine.model.location import INSTALLATION_KINDS, Kind, Location


class Phases(NamedTuple):
    # Installing pi, and removing dependencies, whose folder may go too. If one fails, no file is written.
    first: tuple[Change, ...]
    files: Plan  # One transaction, which records the `first` changes too. A private pi takes effect with its launcher.
    # The other installs, in order. If one fails, the rest go on.
    before_files: tuple[Change, ...]
    after_files: tuple[Change, ...]
    entries: tuple[Change, ...]  # Values that are written once the installs that they await have succeeded.
    blocked: tuple[Change, ...]  # These cannot be made on this machine now.

    @property
    def installs(self) -> tuple[Change, ...]:
        return self.before_files + self.after_files


def phases_of(plan: Plan, *, undoes_an_apply: bool = False) -> Phases:
    """Sort a plan's changes into phases.

    A rollback changes packages before files, while the pi and the `npmCommand` that installed them are still there.
    """
    blocked = tuple(change for change in plan.changes if change.conditions.blocker)
    work = [change for change in plan.changes if _is_installation(change) and not change.conditions.blocker]
    first = tuple(change for change in work if _comes_first(change))
    installs = tuple(sorted((change for change in work if not _comes_first(change)), key=_install_order))
    entries = _waiting_entries(plan, {change.location for change in blocked + installs})
    later = {change.location for change in blocked + installs + entries}
    early = tuple(change for change in installs if undoes_an_apply and change.location.kind is not Kind.DEPENDENCIES)
    return Phases(first, plan.without(later) if later else plan, early, installs[len(early) :], entries, blocked)


def _is_installation(change: Change) -> bool:
    return change.location.kind in INSTALLATION_KINDS and change.action is not Action.RELEASE


def _comes_first(change: Change) -> bool:
    return change.location.kind is Kind.PI or change.removes_dependencies


def _install_order(change: Change) -> int:
    """Patches come off before their package moves, and go on after it has."""
    if change.location.kind is Kind.PATCHES:
        return 0 if change.after is MISSING else 2
    return 3 if change.location.kind is Kind.DEPENDENCIES else 1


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
