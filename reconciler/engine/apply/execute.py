"""Carrying out a schedule, phase by phase. An apply, a rollback and `verify` all come through here.

Most runs install nothing, so the installers are imported only where one is used.
"""

import os
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from reconciler.documents.values import MISSING, same
from reconciler.engine.apply.transaction import Run
from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Change, Effects, Plan
from reconciler.engine.model.claim_values import PatchSeries
from reconciler.engine.model.contents import is_regular
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Kind, Location
from reconciler.engine.model.step import PROFILE, MovedError
from reconciler.engine.stage.schedule import Schedule
from reconciler.engine.stage.staging import stage
from reconciler.engine.store.bases import save_bases
from reconciler.engine.store.saved import SavedFolders
from reconciler.system import folders
from reconciler.system.errors import Notice, ReconcileError


class Executed(NamedTuple):
    warnings: list[Notice]
    failures: list[Notice]  # Why some part was not done, though the rest was.


def execute(run: Run, schedule: Schedule, live: Live, effects: Effects) -> Executed:
    """Raises `MovedError` where the disk is no longer as the plan found it."""
    phases, ledger_before = schedule.phases, run.ledger
    effects, saved = effects._replace(run=run.record.id), SavedFolders(live.state_dir)
    for folder in schedule.copies.values():
        saved.keep(live.disk.real_path(folder), effects.run, os.path.basename(folder), is_yours=True)
    failed = {change.location for change in phases.blocked}
    failures = [change.conditions.blocker.notice for change in phases.blocked if change.conditions.blocker]
    made = _install(phases.before_files, failed, failures, live, effects)
    _write_files(run, schedule, _install_first(run, schedule, live, effects), live)
    made += _install(phases.after_files, failed, failures, live, effects)
    failures += _put_patches_back(schedule, made, live, effects)
    made += [change for change in phases.entries if change.conditions.awaits not in failed]
    if phases.installs or phases.blocked:
        _record_installs(run, schedule, made, ledger_before, Live(live.target))
    save_bases(live, run.ledger, ledger_before)
    return Executed(saved.notices((*effects.undoes, effects.run)), list(dict.fromkeys(failures)))


def _install_first(run: Run, schedule: Schedule, live: Live, effects: Effects) -> list[Change]:
    """A global pi takes effect at once, so it is recorded at once. Returns the changes that were recorded."""
    recorded = []
    for change in schedule.phases.first:
        from reconciler.engine.installers import INSTALLERS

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
    run.record.written_sources += _guard_sources(schedule)
    try:
        run.commit(live, changes, list(schedule.steps), schedule.ledger)
    except OSError as error:
        hint = "the run is undone, or will be by the next one; nothing is lost"
        raise ReconcileError(_cannot_write(error, live)._replace(hint=hint)) from error


def _guard_sources(schedule: Schedule) -> list[str]:
    """Stop a write that a link, made since the plan, leads into a source. Only an edit of the profile may do that.

    A value may be merged into a document that the profile imports, and the plan warns of it. Those are returned.
    """
    sources, first_steps = schedule.sources.afresh(), {step.path: step for step in reversed(schedule.steps)}
    merged = []
    for path, step in first_steps.items():
        if is_regular(step.before) and step.address[:1] != (PROFILE,) and sources.touch(path):
            if not step.document:
                raise MovedError(path)
            merged.append(path)
    return merged


def _install(
    changes: tuple[Change, ...], failed: set[Location], failures: list[Notice], live: Live, effects: Effects
) -> list[Change]:
    """Returns the installs that succeeded. Any others are added to `failed`, with their reasons in `failures`."""
    made = []
    for kind, group in groupby(changes, lambda change: change.location.kind):
        from reconciler.engine.installers import INSTALLERS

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
                notices = error.notices if isinstance(error, ReconcileError) else (_cannot_write(error, live),)
                failures += [each._replace(address=change.address, origin=change.origin) for each in notices]
                failed.add(change.location)
    return made


def _cannot_write(error: OSError, live: Live) -> Notice:
    path = folders.contract_home(str(error.filename or live.root))
    return Notice("io", f"cannot write {path}: {error.strerror or error}")


def _put_patches_back(schedule: Schedule, made: list[Change], live: Live, effects: Effects) -> list[Notice]:
    moved = {change.location.file for change in made if change.location.kind is Kind.PACKAGE}
    failures = []
    for location, entry in schedule.patches_to_put_back.items():
        from reconciler.engine.installers import INSTALLERS
        from reconciler.engine.installers.package import is_for_installed_version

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
    records |= {location: ledger_before.entries.get(location) for location in failed}
    values = [change.location for change in made if change.location.kind is Kind.VALUE]
    documents = {(location.kind, location.file): live.document(location.file) for location in values}
    staged = stage(Plan(tuple(made), records), documents, run.ledger, live)
    if staged.errors:
        raise ReconcileError(*staged.errors)
    run.commit(live, made, staged.steps, staged.ledger)
    if moved:
        raise MovedError(moved[0].file)


def _was_changed_since_plan(schedule: Schedule, location: Location, live: Live) -> bool:
    kind, file, path = location
    return kind is Kind.VALUE and not same(live.document(file).get(path), schedule.documents[kind, file].get(path))
