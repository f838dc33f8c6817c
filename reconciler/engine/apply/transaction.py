"""Taking all of a set of steps, or none of them. Writing the ledger commits the set."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from reconciler.documents.values import MISSING
from reconciler.engine.apply import steps
from reconciler.engine.machine.fence import OutsideError
from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Change
from reconciler.engine.model.claim_values import PatchSeries
from reconciler.engine.model.ledger import Ledger, Undo
from reconciler.engine.model.step import MovedError, Step
from reconciler.engine.store.history import History, Record
from reconciler.engine.store.state import DAMAGE, State
from reconciler.system import folders
from reconciler.system.errors import Notice

UNDONE = Notice("recovered", "an interrupted run was undone before this one")


class Run:
    """One entry in the history, built from one transaction or, where packages come between, from several."""

    def __init__(self, state: State, ledger: Ledger, profile: str, commit: str | None, undoes: int | None = None):
        self.state = state
        self.first_ledger = self.ledger = ledger
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self.record = Record(History(state).next_id(), now, profile, commit, undoes, began=time.time_ns())

    def commit(self, live: Live, changes: list[Change], new_steps: list[Step], ledger: Ledger) -> None:
        is_rollback = bool(self.record.returns_to_before)
        is_recorded = changes or new_steps or self.record.changes or is_rollback
        new_steps = new_steps + self.state.steps_to_save(ledger, live, new_steps, is_rollback=is_rollback)
        self.state.store(_content_to_keep(changes, new_steps, self.ledger, ledger), live.library)
        if not is_recorded:
            steps.take_all(new_steps, live)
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
            self.state.write(self.state.journal_path, record.to_json())
            steps.take_all(new_steps, live)
            self.state.save_ledger(ledger)
            History(self.state).adopt_journal(record)
        except BaseException:
            with suppress(Exception):  # If this fails too, the journal stays, and the next run tries again.
                recover(self.state, live)
            raise
        self.record, self.ledger = record, ledger


def recover(state: State, live: Live) -> list[Notice]:
    """Finish a transaction that was committed, or undo one that was not, keeping what others have changed since."""
    try:
        journal = state.read(state.journal_path)
        if journal is None:
            return []
        record = Record.from_json(journal)
    except DAMAGE:
        state.set_damaged_aside(state.journal_path)
        return [Notice("state-damaged", "the journal of an unfinished run is damaged, so that run is not undone")]
    if state.own_ledger().transaction == record.transaction:
        History(state).adopt_journal(record)
        return [Notice("recovered", f"run {record.id} was interrupted at its very end, and is now finished")]
    unsettled = record.steps[record.settled :]
    for temporary in {each for step in unsettled for each in steps.temporary_paths(step.path, live)}:
        folders.remove(temporary)
    for step in reversed(unsettled):
        folder = os.path.dirname(step.path)
        if os.path.isdir(folder) and live.disk.real_path(folder) == folder:
            # The content to restore may be gone from the state folder, or a link may now lead out of the project.
            with suppress(MovedError, OutsideError):
                steps.take(step.reversed(), live, insist=False)
    os.unlink(state.journal_path)
    if record.id in History(state).paths():
        return [Notice("recovered", f"run {record.id} was interrupted, and its unfinished part was undone")]
    return [UNDONE]


def _content_to_keep(changes: list[Change], new_steps: list[Step], old: Ledger, ledger: Ledger) -> Iterator[str]:
    """The digests of the content that undoing this run needs.

    A new file's content is not among them, since a later run that overwrites the file stores it then.
    """
    for step in new_steps:
        if contents.is_regular(step.before):
            yield step.before.detail
        if step.document and step.after is not MISSING:
            yield step.after.detail
    for change in changes:
        if change.displaces and contents.is_tree(change.before):
            yield change.before.detail
            # The ledger remembers the folder without the files that this run dropped from it.
            prior = ledger.prior_of(change.location)
            if prior != old.prior_of(change.location) and contents.is_tree(prior):
                yield prior.detail
    for location, entry in ledger.entries.items():
        if isinstance(entry.value, PatchSeries) and entry is not old.entries.get(location):
            yield from (patch.digest for patch in entry.value.patches)
