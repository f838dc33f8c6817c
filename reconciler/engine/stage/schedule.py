"""Everything that a run will do, settled before it starts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from reconciler.documents.document import Document
from reconciler.engine.machine.sources import Sources
from reconciler.engine.model.changes import Plan
from reconciler.engine.model.ledger import Entry, Ledger
from reconciler.engine.model.location import DocumentKey, Kind, Location
from reconciler.engine.model.step import Step
from reconciler.engine.plan.phases import Phases


class Schedule(NamedTuple):
    plan: Plan
    phases: Phases
    steps: tuple[Step, ...]  # The writes of `phases.files`.
    ledger: Ledger  # As it is once those steps are taken.
    documents: Mapping[DocumentKey, Document]  # As the plan found them.
    copies: Mapping[Location, str]  # The folders to copy into our state first, since an install discards their content.
    patches_to_put_back: Mapping[Location, Entry]  # Moving a package takes its patches off, changed or not.
    sources: Sources  # What no step may overwrite or delete.


def make_schedule(
    plan: Plan,
    phases: Phases,
    steps: list[Step],
    ledger: Ledger,
    documents: Mapping[DocumentKey, Document],
    sources: Sources,
    local_work: Mapping[Location, list[str]] | None = None,
) -> Schedule:
    # Installs enter the ledger before they are made, so that what a killed run installed is not taken for the user's.
    ahead = {change.location: entry for change in phases.installs if (entry := plan.records.get(change.location))}
    if ahead:
        ledger = replace(ledger, entries=ledger.entries | ahead)
    planned = {change.location for change in plan.changes} if phases.installs else set()
    copies, patches = {}, {}
    for change in phases.installs:
        from reconciler.engine.installers import INSTALLERS

        location, installer = change.location, INSTALLERS[change.location.kind]
        has_work = bool(local_work and local_work.get(location))
        if folder := installer.folder_worth_a_copy(sources.live, change, has_local_work=has_work):
            copies[location] = folder
        series = location._replace(kind=Kind.PATCHES)
        if series in ledger.entries and series not in planned:
            patches[series] = ledger.entries[series]
    return Schedule(plan, phases, tuple(steps), ledger, documents, copies, patches, sources)
