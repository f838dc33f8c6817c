"""Carrying out a schedule, phase by phase. An apply, a rollback and `verify` all come through here."""

from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from reconciler.documents.values import MISSING, same
from reconciler.engine.apply.transaction import Run
from reconciler.engine.installers import INSTALLERS
from reconciler.engine.installers.base import Effects
from reconciler.engine.installers.patches import is_for_installed_version
from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Change, Plan
from reconciler.engine.model.claim_values import PackageState, PatchSeries
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Kind, Location
from reconciler.engine.model.step import MovedError
from reconciler.engine.stage.schedule import Schedule
from reconciler.engine.stage.staging import stage
from reconciler.engine.store.bases import save_bases
from reconciler.system import folders
from reconciler.system.errors import Notice, ReconcileError, failure


class Outcome(NamedTuple):
    warnings: list[Notice]
    failures: list[Notice]  # Why some part was not done, though the rest was.


def execute(run: Run, schedule: Schedule, live: Live, effects: Effects) -> Outcome:
    """Raises `MovedError` where the disk is no longer as the plan found it."""
    phases, ledger_before = schedule.phases, run.ledger
    warnings = []
    for location, folder in schedule.copies.items():
        copy = folders.contract_home(run.state.set_clone_aside(folder))
        warnings.append(
            Notice("set-aside", f"a copy of {location.file}, which may hold changes of yours, is kept at {copy}")
        )
    failed = {change.location for change in phases.blocked}
    failures = [change.conditions.blocker.notice for change in phases.blocked if change.conditions.blocker]
    made = _install(phases.before_files, failed, failures, live, effects)
    _write_files(run, schedule, _install_first(run, schedule, live, effects), live)
    made += _install(phases.after_files, failed, failures, live, effects)
    failures += _put_patches_back(schedule, made, live, effects)
    made += [change for change in phases.entries if change.conditions.awaits not in failed]
    if phases.installs or phases.blocked:
        _record_installs(run, schedule, made, ledger_before, Live(live.target))
    save_bases(live, run.ledger)
    return Outcome(warnings, list(dict.fromkeys(failures)))


def recover_installs(live: Live, ledger: Ledger) -> None:
    for installer in INSTALLERS.values():
        installer.recover(live, ledger)


def _install_first(run: Run, schedule: Schedule, live: Live, effects: Effects) -> list[Change]:
    """A global pi takes effect at once, so it is recorded at once. Returns the changes that were recorded."""
    recorded = []
    for change in schedule.phases.first:
        location = change.location
        INSTALLERS[location.kind].install(live, location, change.before, change.after, effects)
        if location[:2] == (Kind.PI, "global"):
            entry = schedule.plan.records.get(location)
            entries = run.ledger.entries | {location: entry} if entry else run.ledger.entries
            run.commit(live, [change], [], replace(run.ledger, entries=entries))
            recorded.append(change)
    return recorded


def _write_files(run: Run, schedule: Schedule, recorded: list[Change], live: Live) -> None:
    changes = [change for change in schedule.phases.files.changes if change not in recorded]
    try:
        run.commit(live, changes, list(schedule.steps), schedule.ledger)
    except OSError as error:
        message = f"cannot write {folders.contract_home(str(error.filename or live.root))}: {error.strerror}"
        raise failure("io", message, hint="the run is undone, or will be by the next one; nothing is lost") from error


def _install(
    changes: tuple[Change, ...], failed: set[Location], failures: list[Notice], live: Live, effects: Effects
) -> list[Change]:
    """Returns the installs that succeeded. Any others are added to `failed`, with their reasons in `failures`."""
    made = []
    for kind, group in groupby(changes, lambda change: change.location.kind):
        installer, ready = INSTALLERS[kind], []
        for change in group:
            if change.conditions.awaits in failed:
                failed.add(change.location)
            else:
                ready.append(change._replace(before=installer.exactly(live, change.location, change.before)))
        done = installer.install_together(live, ready, effects)
        for change in ready:
            try:
                if change.location not in done:
                    installer.install(live, change.location, change.before, change.after, effects)
                made.append(change)
            except (ReconcileError, OSError) as error:
                failures += [each._replace(address=change.address, origin=change.origin) for each in _notices(error)]
                failed.add(change.location)
    return made


def _notices(error: ReconcileError | OSError) -> tuple[Notice, ...]:
    if isinstance(error, ReconcileError):
        return error.notices
    return (Notice("io", f"cannot write {folders.contract_home(str(error.filename))}: {error.strerror or error}"),)


def _put_patches_back(schedule: Schedule, made: list[Change], live: Live, effects: Effects) -> list[Notice]:
    moved = {change.location.file for change in made if change.location.kind is Kind.PACKAGE}
    failures = []
    for location, entry in schedule.patches_to_put_back.items():
        series = entry.value
        if location.file in moved and isinstance(series, PatchSeries):
            try:
                if is_for_installed_version(live, location, series):
                    INSTALLERS[Kind.PATCHES].install(live, location, MISSING, series, effects)
            except ReconcileError as error:
                failures += [notice._replace(address=entry.address) for notice in error.notices]
    return failures


def _record_installs(run: Run, schedule: Schedule, made: list[Change], ledger_before: Ledger, live: Live) -> None:
    """Write the entries that waited. What failed gets back the ledger entry that it had before the run."""
    # The files phase and the installs came between the plan and now, so the documents are read again.
    moved = [change.location for change in made if _was_changed_since_plan(schedule, change.location, live)]
    if moved:  # The installs are recorded all the same, and their entries are left to the next plan.
        made = [change for change in made if change.location.kind is not Kind.VALUE]
    phases, planned = schedule.phases, schedule.plan.records
    succeeded = {change.location for change in made}
    failed = {change.location for change in (*phases.installs, *phases.entries, *phases.blocked)} - succeeded
    records = {location: planned[location] for location in planned if location in succeeded}
    records |= {location: ledger_before.entries.get(location) for location in failed - _half_made(failed, live)}
    values = [change.location for change in made if change.location.kind is Kind.VALUE]
    documents = {(location.kind, location.file): live.document(location.file) for location in values}
    staged = stage(Plan(tuple(made), records), documents, run.ledger, live)
    if staged.errors:
        raise ReconcileError(*staged.errors)
    run.commit(live, made, staged.steps, staged.ledger)
    if moved:
        raise MovedError(moved[0].file)


def _half_made(failed: set[Location], live: Live) -> set[Location]:
    """The packages that a failure has left unfinished. They stay ours, so that dropping them clears them away."""
    found = {each: INSTALLERS[each.kind].observe(live, each) for each in failed if each.kind is Kind.PACKAGE}
    return {each for each, state in found.items() if isinstance(state, PackageState) and not state.is_complete}


def _was_changed_since_plan(schedule: Schedule, location: Location, live: Live) -> bool:
    kind, file, path = location
    return kind is Kind.VALUE and not same(live.document(file).get(path), schedule.documents[kind, file].get(path))
