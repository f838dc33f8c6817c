"""The record of each run, which is first its journal and then its entry in the history."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from datetime import datetime

from reconciler.disk import REAL
from reconciler.documents.values import MISSING, Json
from reconciler.engine.model.changes import Action, Cause, Change
from reconciler.engine.model.claim_values import from_stored, to_stored
from reconciler.engine.model.claims import traits_named
from reconciler.engine.model.contents import Content, Node
from reconciler.engine.model.ledger import Ledger, Undo, location_from
from reconciler.engine.model.location import Kind
from reconciler.engine.model.step import Step
from reconciler.engine.store.saved import SavedFolder, SavedFolders
from reconciler.engine.store.state import DAMAGE, State
from reconciler.system.errors import Notice

KEPT_RUNS = 50
_EXPIRE_AT = KEPT_RUNS + 10  # Runs expire in batches, since finding unused content reads every record.
_NAME = re.compile(r"(\d+)(\.displaced)?\.json")


@dataclass
class Record:
    id: int
    time: str
    profile: str
    commit: str | None = None  # The commit of the profile's repository.
    returns_to_before: int | None = None  # In a rollback, the id of the oldest run that it undid.
    changes: list[Change] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    undo: Undo = field(default_factory=lambda: Undo([], [], [], Ledger()))
    transaction: str = ""
    settled: int = 0  # How many of the steps belong to earlier transactions of the same run.
    written_sources: list[str] = field(default_factory=list)  # The documents it changed though they were sources.
    began: int = 0  # In nanoseconds. The runs that one command makes in several setups share it.

    @property
    def displaces(self) -> bool:
        return any(change.displaces for change in self.changes)

    def to_json(self) -> dict[str, Json]:
        changes = [_change_row(change) for change in self.changes]
        steps = [[step.path, to_stored(step.before), to_stored(step.after), *step[3:]] for step in self.steps]
        return vars(self) | {"changes": changes, "steps": steps, "undo": self.undo.to_json()}

    @classmethod
    def from_json(cls, data: Json) -> Record:
        plain = {each.name: data[each.name] for each in fields(cls) if each.name != "began"}
        plain["began"] = data.get("began") or int(datetime.fromisoformat(data["time"]).timestamp()) * 10**9
        changes, steps = list(map(_change_from, data["changes"])), list(map(_step_from, data["steps"]))
        return replace(cls(**plain), changes=changes, steps=steps, undo=Undo.from_json(data["undo"]))


def _change_row(change: Change) -> list[Json]:
    values = to_stored(change.before), to_stored(change.after)
    return [*change[:4], *values, change.units, change.traits.names(), change.displaces]


def _change_from(row: Json) -> Change:
    address, place, action, cause, before, after, units, traits, displaces = row
    location = location_from(place)
    values = from_stored(location.kind, before), from_stored(location.kind, after)
    what = tuple(address), location, Action(action), Cause(cause)
    return Change(*what, *values, None, tuple(units), traits_named(*traits), displaces)


def _step_from(row: Json) -> Step:
    def node(stored: list[str]) -> Node:
        return Content(stored[0]) if stored else MISSING

    path, before, after, mode_before, mode_after, address, document = row
    key = (Kind(document[0]), document[1]) if document else None
    return Step(path, node(before), node(after), mode_before, mode_after, tuple(address), key)


class History:
    """The runs, and all that they displaced. Nothing else deletes any of it.

    A run never expires if it holds content that we did not write, which its file name says, or a folder of the user's.
    """

    def __init__(self, state: State) -> None:
        self.state, self.saved = state, SavedFolders(state.folder)

    def paths(self) -> dict[int, str]:
        named = ((_NAME.fullmatch(entry.name), entry.path) for entry in REAL.listing(self.state.history_dir))
        return dict(sorted((int(name[1]), path) for name, path in named if name))

    def next_id(self) -> int:
        return max(self.paths(), default=0) + 1

    def load(self) -> tuple[list[Record], list[Notice]]:
        warnings: list[Notice] = []
        return list(self.each(warnings)), warnings

    def each(self, warnings: list[Notice]) -> Iterator[Record]:
        """The records one by one, oldest first. A damaged one adds to `warnings`."""
        for number, path in self.paths().items():
            try:
                yield Record.from_json(self.state.read(path))
            except DAMAGE:
                warnings.append(Notice("state-damaged", f"the record of run {number} is damaged, and is left out"))

    def journal(self) -> Record | None:
        """The record of a killed run, for a dry run, which recovers nothing."""
        with suppress(*DAMAGE):
            return Record.from_json(self.state.read(self.state.journal_path))
        return None

    def last_written(self) -> int:
        """When the newest record was saved, in nanoseconds. It is zero where there has been no run."""
        return max((os.stat(path).st_mtime_ns for path in list(self.paths().values())[-1:]), default=0)

    def adopt_journal(self, record: Record) -> None:
        """File the journal of a committed transaction, in place of any earlier one of the same run."""
        os.makedirs(self.state.history_dir, mode=0o700, exist_ok=True)
        plain = os.path.join(self.state.history_dir, f"{record.id:06}.json")
        if record.displaces:
            with suppress(FileNotFoundError):
                os.unlink(plain)
        displaced = plain.removesuffix(".json") + ".displaced.json"
        os.replace(self.state.journal_path, displaced if record.displaces else plain)

    def expire(self) -> None:
        lasting = {each.run for each in self.saved.all() if each.is_yours}
        paths = self.paths().items()
        expiring = [number for number, path in paths if not (path.endswith(".displaced.json") or number in lasting)]
        if len(expiring) >= _EXPIRE_AT:
            self.forget(expiring[:-KEPT_RUNS])

    def forget(self, numbers: list[int]) -> list[SavedFolder]:
        """Delete runs, the content that nothing refers to any more, and their saved folders, which are returned."""
        paths = self.paths()
        is_everything = bool(numbers) and paths.keys() <= set(numbers)  # That includes a last run which left no record.
        going = [each for each in self.saved.all() if is_everything or each.run in numbers]
        for each in going:
            self.saved.delete(each)
        for number in numbers:
            os.unlink(paths.pop(number))
        stored = {entry.name: entry.path for entry in REAL.listing(self.state.content_dir)}
        ledgers = [entry.path for entry in REAL.listing(self.state.folder) if entry.is_file()]
        unread, needed = [*paths.values(), *ledgers], set()
        while unread:
            for is_tree, digest in re.findall(r"(tree:)?([0-9a-f]{64})", REAL.read_text(unread.pop())):
                if is_tree and digest in stored:
                    unread.append(stored[digest])
                needed.add(digest)
        for digest in stored.keys() - needed:
            os.unlink(stored[digest])
        return going


def runs_in_force(runs: Iterable[tuple[int, int | None]]) -> list[int]:
    """The applies that no rollback has undone, oldest first.

    Each run is given as its id and, if it is a rollback, the id of the oldest run that it undid.
    """
    newest: int | None = None
    newest_before: dict[int, int | None] = {}
    for number, target in runs:
        newest_before[number] = newest
        if target is None:
            newest = number
        elif target in newest_before:
            newest = newest_before[target]
        else:  # That run has expired.
            while newest is not None and newest >= target:
                newest = newest_before[newest]
    in_force = []
    while newest is not None:
        in_force.append(newest)
        newest = newest_before[newest]
    return in_force[::-1]
