"""Telling an older version, such as a backup brings back, from an edit. The history knows what each location held."""

import os
import time
from collections.abc import Iterable
from functools import cached_property

from reconciler.documents.values import MISSING, same
from reconciler.editing.edits import Edit, Findings
from reconciler.engine.model import contents
from reconciler.engine.model.ledger import fingerprint
from reconciler.engine.model.location import DOCUMENT_KINDS, Kind, Location
from reconciler.engine.store.history import History, Record, runs_in_force
from reconciler.engine.store.state import State
from reconciler.pi.files import SETTINGS
from reconciler.system import folders
from reconciler.system.errors import Address

_CLOCK_TICK = 20_000_000  # nanoseconds, by which a file's time may lag behind the clock
_MOST_UNDONE_BY_HAND = 3  # files


def older_versions(edits: Iterable[Edit], findings: Findings) -> set[Location]:
    """What is back at a version that a run replaced, or lies in a file that is older than that run.

    People do undo their edits, so going back counts only beside another sign of a copy.
    """
    past = _Past(findings)
    older, doubtful = set(), []
    for edit in filter(past.may_be_older, edits):
        if not (runs := past.runs_that_moved(edit.location)):
            continue
        if past.written(edit) < runs[-1].began <= time.time_ns():
            older.add(edit.location)
        elif past.has_held(edit, runs):
            doubtful.append((edit, runs[-1]))
    files = {edit.location.file for edit, _ in doubtful if edit.here is not MISSING}
    is_a_copy = bool(older) or len(files) > _MOST_UNDONE_BY_HAND
    return older | {edit.location for edit, run in doubtful if is_a_copy or past.came_with_the_rest(edit, run)}


class _Past:
    def __init__(self, findings: Findings) -> None:
        self.findings, self.live, self.ledger = findings, findings.context.live, findings.context.ledger
        self.state = State(findings.context.root)
        self._rewritten: dict[int, dict[Address, bool]] = {}

    def may_be_older(self, edit: Edit) -> bool:
        """The usual edit, a file with new content, is judged without reading the history."""
        if edit.location.kind is Kind.PI or edit.is_only_the_run_bit or edit.is_from_before:
            return False
        if not contents.is_regular(edit.here):
            return True
        return os.path.exists(f"{self.state.content_dir}/{edit.here.detail}") or self.written(edit) < self._last_run

    def written(self, edit: Edit) -> int:
        """What is missing has the time of the folder that it is missing from."""
        found = next(filter(None, map(self.live.disk.info, folders.upwards(self.live.path(edit.location.file)))))
        return found.st_mtime_ns + _CLOCK_TICK

    def runs_that_moved(self, location: Location) -> list[Record]:
        """The applies in force that found another base there than the present one, oldest first."""
        runs = (run for run in self._runs_at.get(location, ()) if run.id in self._in_force)
        return [run for run in runs if not same(run.undo.old.base_of(location), self.ledger.base_of(location))]

    def has_held(self, edit: Edit, runs: list[Record]) -> bool:
        held = [self.ledger.prior_of(edit.location), *(run.undo.old.base_of(edit.location) for run in runs)]
        return fingerprint(edit.here) in map(fingerprint, held)

    def came_with_the_rest(self, edit: Edit, run: Record) -> bool:
        """Whether the directory is another, or all that we last wrote before `run` has been written again, unchanged.

        A file is judged by the others of its skill or extension, if it has any, since that may be restored alone.
        """
        if run.id not in self._rewritten:
            self._rewritten[run.id] = self._rewritten_since(run)
        by_thing, thing = self._rewritten[run.id], () if edit.location.kind is Kind.VALUE else edit.address[:2]
        return by_thing.get(thing, by_thing.get((), False)) or self._has_new_directory

    def _rewritten_since(self, run: Record) -> dict[Address, bool]:
        """For each thing with files that nobody had reason to write, and under `()` for the directory."""
        rewritten: dict[Address, bool] = {}
        for location, claim in self.findings.claims.items():
            is_untouched = location.file not in self._in_use and self._last_run_in.get(location.file, 0) < run.id
            if is_untouched and location.kind in (Kind.FILE, *DOCUMENT_KINDS):
                info = self.live.disk.info(self.live.path(location.file))
                is_newer = bool(info and max(info.st_ctime_ns, info.st_mtime_ns) > run.began)
                # A copy of the directory has only what lies inside it.
                is_inside = folders.is_within(self.live.real_path(location), self.live.real_root)
                for thing in (claim.address[:2], ()) if is_inside else (claim.address[:2],):
                    rewritten[thing] = rewritten.get(thing, True) and is_newer
        return rewritten

    @cached_property
    def _in_use(self) -> set[str]:
        """The files that pi or a person has had a reason to write."""
        return {SETTINGS, *(location.file for location in self.findings.differences)}

    @cached_property
    def _has_new_directory(self) -> bool:
        self.state.load_ledger()
        return self.state.has_new_directory

    @cached_property
    def _last_run(self) -> int:
        return History(self.state).last_written()

    @cached_property
    def _records(self) -> list[Record]:
        return History(self.state).load()[0]

    @cached_property
    def _in_force(self) -> set[int]:
        return set(runs_in_force((run.id, run.returns_to_before) for run in self._records))

    @cached_property
    def _runs_at(self) -> dict[Location, list[Record]]:
        runs: dict[Location, list[Record]] = {}
        for run in self._records:
            for location in run.undo.entries:
                runs.setdefault(location, []).append(run)
        return runs

    @cached_property
    def _last_run_in(self) -> dict[str, int]:
        """For each file, the last run that wrote it or kept an edit of it."""
        return {
            location.file: run.id
            for run in self._records
            for location in (*run.undo.entries, *(change.location for change in run.changes))
        }
