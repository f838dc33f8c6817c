"""Carrying out a plan in its fixed order: pi, the files, then packages and patches. Nothing is decided here."""

from __future__ import annotations

from dataclasses import replace

from reconciler.documents.values import MISSING, same
from reconciler.engine import installations
from reconciler.engine.apply.transaction import Run
from reconciler.engine.installations import Effects
from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Action, Change, Plan
from reconciler.engine.model.claims import Kind, Location
from reconciler.engine.model.contents import MovedError
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.stage.staging import Documents, Staged, stage
from reconciler.errors import Notice, ReconcileError


def postponed(plan: Plan) -> set[Location]:
    """What the first transaction leaves out: what is blocked, packages, patches, and the entries that await them."""
    waiting = {change.location for change in plan.changes if change.traits.blocker or _is_package_work(change)}
    entries = {change.location for change in plan.changes if change.traits.awaits in waiting}
    # Whatever else is new in their list waits with them, so that the list comes out in its declared order.
    lists = {(file, path[:1]) for _, file, path in entries}
    new = (change.location for change in plan.changes if change.action is Action.CREATE)
    return waiting | entries | {location for location in new if (location.file, location.path[:1]) in lists}


def install_pi(run: Run, plan: Plan, live: Live, effects: Effects) -> Plan:
    """Return what is left to do. A private pi takes effect only with its launcher; a global one is recorded at once."""
    for change in plan.changes:
        location = change.location
        if location.kind is Kind.PI and change.action is not Action.RELEASE:
            installations.make(live, location, change.before, change.after, effects)
            if location.file == "global":
                done = Plan([change], {location: plan.records[location]} if location in plan.records else {})
                run.commit(live, done.changes, [], stage(done, {}, run.ledger, live).ledger)
                return plan.without({location})
    return plan


def write_files(run: Run, plan: Plan, staged: Staged, live: Live) -> None:
    """`staged` holds the plan without what is postponed."""
    later = postponed(plan)
    # Claimed ahead, so that what a killed run installed is not taken for the user's own.
    coming = (change.location for change in plan.changes if _is_package_work(change) and not change.traits.blocker)
    ahead = {location: entry for location in coming if (entry := plan.records.get(location))}
    ledger = replace(staged.ledger, entries=staged.ledger.entries | ahead) if ahead else staged.ledger
    run.commit(live, plan.without(later).changes, staged.steps, ledger)


def install_packages(
    run: Run, plan: Plan, planned_on: Documents, before: Ledger, live: Live, effects: Effects
) -> list[Notice]:
    """Make what was postponed, and return why any of it was not made."""
    later = postponed(plan)
    changes = [change for change in plan.changes if change.location in later]
    failures = [change.traits.blocker.notice for change in changes if change.traits.blocker]
    failed = {change.location for change in changes if change.traits.blocker}
    made = []
    for change in sorted(changes, key=_turn):
        if change.location in failed or change.traits.awaits in failed:
            failed.add(change.location)
            continue
        try:
            if _is_package_work(change):
                exact = installations.exactly(live, change.location, change.before)
                installations.make(live, change.location, exact, change.after, effects)
                change = change._replace(before=exact)
            made.append(change)
        except ReconcileError as error:
            failures += [notice._replace(address=change.address, origin=change.origin) for notice in error.notices]
            failed.add(change.location)
    failures += _keep_patches(made, plan, run.ledger, live)
    if changes:
        records = {location: plan.records[location] for location in later - failed if location in plan.records}
        rest = Plan(made, records | {location: before.entries.get(location) for location in failed})
        fresh = Live(live.agent_dir)
        staged = stage(rest, _reread(made, planned_on, fresh), run.ledger, fresh)
        if staged.errors:
            raise ReconcileError(*staged.errors)
        run.commit(fresh, made, staged.steps, staged.ledger)
    return list(dict.fromkeys(failures))


def _keep_patches(made: list[Change], plan: Plan, ledger: Ledger, live: Live) -> list[Notice]:
    """Moving a package takes off its patches, also those that the plan says nothing about, as in a rollback."""
    planned = {change.location for change in plan.changes}
    failures = []
    for package in (change.location for change in made if change.location.kind is Kind.PACKAGE):
        location = package._replace(kind=Kind.PATCHES)
        if location not in planned and (entry := ledger.entries.get(location)):
            try:
                installations.put_back_patches(live, location, entry.value)
            except ReconcileError as error:
                failures += [notice._replace(address=entry.address) for notice in error.notices]
    return failures


def _is_package_work(change: Change) -> bool:
    return change.location.kind in (Kind.PACKAGE, Kind.PATCHES) and change.action is not Action.RELEASE


def _turn(change: Change) -> int:
    if change.location.kind is Kind.PATCHES:
        return 0 if change.after is MISSING else 2
    return 1 if change.location.kind is Kind.PACKAGE else 3


def _reread(changes: list[Change], planned_on: Documents, live: Live) -> Documents:
    documents = {}
    for kind, file, path in (change.location for change in changes if change.location.kind is Kind.VALUE):
        documents[kind, file] = live.document(file)
        if not same(documents[kind, file].get(path), planned_on[kind, file].get(path)):
            raise MovedError(file)
    return documents
