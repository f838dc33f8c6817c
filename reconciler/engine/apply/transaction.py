"""All of a set of steps, or none. Writing the ledger is the moment of commit."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from reconciler.documents.values import MISSING
from reconciler.engine.apply import steps
from reconciler.engine.apply.steps import Step
from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Change
from reconciler.engine.model.claims import FILE_KINDS, Kind
from reconciler.engine.model.ledger import Ledger, Undo
from reconciler.engine.store.history import History, Record
from reconciler.engine.store.state import DAMAGE, State, read_state_file, write_state_file
from reconciler.errors import Notice


class Run:
    """One entry in the history, built from one transaction or, where packages come between, from several."""

    def __init__(self, state: State, ledger: Ledger, record: Record) -> None:
        self.state = state
        self.first_ledger = self.ledger = ledger
        self.record = record

    def commit(self, live: Live, changes: list[Change], new_steps: list[Step], ledger: Ledger) -> None:
        self.state.store(_content_to_keep(changes, new_steps, self.ledger, ledger), live.library)
        if not (changes or new_steps or self.record.changes or self.record.returns_to_before):
            if ledger != self.ledger:
                self.state.save_ledger(ledger)
                self.ledger = ledger
            return
        ledger = replace(ledger, transaction=os.urandom(8).hex())
        record = replace(
            self.record,
            changes=self.record.changes + changes,
            steps=self.record.steps + new_steps,
            undo=Undo.between(self.first_ledger, ledger),
            transaction=ledger.transaction,
            settled=len(self.record.steps),
        )
        try:
            write_state_file(self.state.journal_path, record.to_json())
            for step in new_steps:
                steps.take(step, live)
            self.state.save_ledger(ledger)
            History(self.state).adopt_journal(record)
        except BaseException:
            with suppress(Exception):  # the journal stays, and the next run tries again
                recover(self.state, live)
            raise
        self.record, self.ledger = record, ledger


def recover(state: State, live: Live) -> list[Notice]:
    """Finish a transaction that was committed, or undo one that was not, keeping what others have changed since."""
    try:
        journal = read_state_file(state.journal_path)
        if journal is None:
            return []
        record = Record.from_json(journal)
    except DAMAGE:
        state.set_damaged_aside(state.journal_path)
        return [Notice("state-damaged", "the journal of an unfinished run is damaged, so that run is not undone")]
    if state.load_ledger()[0].transaction == record.transaction:
        History(state).adopt_journal(record)
        return [Notice("recovered", f"run {record.id} was interrupted at its very end, and is now finished")]
    unsettled = record.steps[record.settled :]
    for temporary in {steps.temporary_path(step.path) for step in unsettled}:
        if os.path.lexists(temporary):
            os.unlink(temporary)
    for step in reversed(unsettled):
        folder = os.path.dirname(step.path)
        if os.path.isdir(folder) and os.path.realpath(folder) == folder:
            with suppress(contents.MovedError):  # its stored content is gone
                steps.take(step.reversed(), live, insist=False)
    os.unlink(state.journal_path)
    return [Notice("recovered", "an interrupted run was undone before this one")]


def _content_to_keep(changes: list[Change], new_steps: list[Step], old: Ledger, ledger: Ledger) -> Iterator[str]:
    """What undoing needs. A new file's content is not among it: whoever overwrites that keeps it."""
    for step in new_steps:
        if step.before is not MISSING and contents.is_regular(step.before):
            yield contents.detail_of(step.before)
        if step.document and step.after is not MISSING:
            yield contents.detail_of(step.after)
    for change in changes:
        if change.displaces and change.location.kind in FILE_KINDS and contents.kind_of(change.before) == "tree":
            yield contents.detail_of(change.before)
            was, prior = (each.prior_of(change.location) for each in (old, ledger))
            if prior != was and contents.kind_of(prior) == "tree":  # the folder as this run's drops left it
                yield contents.detail_of(prior)
    for location, entry in ledger.entries.items():
        if location.kind is Kind.PATCHES and entry is not old.entries.get(location):
            yield from (patch["digest"] for patch in entry.value["patches"])
