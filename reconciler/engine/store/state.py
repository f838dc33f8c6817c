"""The state folder of one agent directory: its lock, its ledger and the store of displaced content."""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from shlex import quote

from reconciler.disk import REAL
from reconciler.documents.values import Json
from reconciler.engine.machine.library import Library
from reconciler.engine.machine.live import Live
from reconciler.engine.model.ledger import Ledger, Tenure, fingerprint
from reconciler.engine.model.location import INSTALLATION_KINDS, Kind, Location, Target
from reconciler.engine.model.step import Step
from reconciler.engine.store.migrate import FORMAT, upgrade
from reconciler.engine.store.saved import SavedFolders
from reconciler.engine.store.writing import write_private
from reconciler.system import folders, native
from reconciler.system.errors import Notice, ReconcileError, failure
from reconciler.system.progress import Progress
from reconciler.system.state_folders import OWNER_FILE, Owner, left_behind, owner_of, state_folder_of

DAMAGE = (ValueError, KeyError, TypeError, AttributeError, IndexError)
_LOCK_TIMEOUT_SECONDS = 1800


class State:
    def __init__(self, root: str) -> None:
        self.root, self.folder = root, state_folder_of(root)
        self.places = present_places(root)
        self.ledger_path = os.path.join(self.folder, "ledger.json")
        self.journal_path = os.path.join(self.folder, "journal.json")
        self.unchecked_path = os.path.join(self.folder, "unchecked.json")
        self.history_dir = os.path.join(self.folder, "history")
        self.content_dir = os.path.join(self.folder, "content")
        self.installing_path = os.path.join(self.folder, "installing.json")
        self.has_new_directory = False  # The ledger that was loaded had been saved for another than the present one.

    def read(self, path: str) -> Json:
        """One of our JSON files, or None where it is missing. A damaged file raises one of `DAMAGE`."""
        data = REAL.read(path)
        if data is None:
            return None
        state = json.loads(data)
        if state["format"] > FORMAT:
            message = f"{folders.contract_home(path)} was written by a newer pi-reconciler (format {state['format']})"
            raise failure("newer-state", message, hint="upgrade pi-reconciler; this release would misread it")
        upgrade(state, self.places)
        relocate(state, self.places)
        return state

    def write(self, path: str, fields: dict[str, Json]) -> None:
        state = {"format": FORMAT, "places": self.places, **fields}
        write_private(path, json.dumps(state, separators=(",", ":"), check_circular=False).encode())
        native.sync_folder(os.path.dirname(path))

    @contextmanager
    def locked(self, progress: Progress) -> Iterator[None]:
        """Our own lock, so that two runs take turns."""
        folders.make_private_dir(self.folder)
        if not os.path.exists(ignore_file := f"{self.folder}/.gitignore"):  # A home folder may be a work tree.
            folders.replace_file(ignore_file, b"*\n")
        if not (release := self._take_lock(seconds=1)):
            with progress("Waiting for another run of reconcile"):
                release = self._take_lock(_LOCK_TIMEOUT_SECONDS)
        if not release:
            raise failure("busy", "another run of reconcile has not finished", hint="end it, or wait")
        try:
            self.note_owner()
            SavedFolders(self.folder).take_over_old_ones()
            yield
        finally:
            release()

    def _take_lock(self, seconds: float) -> Callable[[], None] | None:
        deadline = time.monotonic() + seconds
        while not (release := native.try_lock(f"{self.folder}/lock")) and time.monotonic() < deadline:
            time.sleep(0.05)
        return release

    def note_owner(self) -> None:
        """Note which directory this state belongs to, so that it can be found again if that directory moves."""
        if owner_of(self.folder) != (owner := Owner.now(self.root, self.folder)):
            write_private(os.path.join(self.folder, OWNER_FILE), json.dumps(owner).encode())

    def load_ledger(self) -> tuple[Ledger, list[Notice]]:
        """A lost or damaged ledger is an empty one, which owns nothing and so can delete nothing.

        Nor does one own anything in a directory that has taken the place of its own, where no difference is an edit.
        """
        ledger, notices, directory = self._stored_ledger()
        self.has_new_directory = bool(directory) and native.identity_of(self.root) not in ("", directory["identity"])
        is_another = self.has_new_directory and not self._is_a_copy(ledger, directory["times"])
        is_emptied = bool(directory) and len(directory["times"]) > 1 and not _times_in(self.root)
        if is_another or is_emptied or not os.path.exists(self.root):  # Nobody chose to do without a wiped `default`.
            for location, entry in list(ledger.entries.items()):
                must_be_masked = entry.traits.secret and os.path.exists(f"{self.root}/{location.file}")
                if entry.traits.permanent and not (_is_outside(location) or must_be_masked):
                    del ledger.entries[location]
        if is_another:
            ledger = self._without_what_is_here(ledger)
            message = (
                f"another directory has taken the place of {folders.contract_home(self.root)}, so it is adopted anew"
            )
            hint = (
                "where they differ, `reconcile --force` takes the profile's side, and `reconcile keep --force` its own"
            )
            notices.append(Notice("other-directory", message, hint=hint))
        return ledger, notices

    def _without_what_is_here(self, ledger: Ledger) -> Ledger:
        """What is wholly gone, as after a wipe, is still known to be missing. A secret must still be masked."""
        names = _times_in(self.root)

        def is_here(location: Location) -> bool:
            is_installed = location.kind in INSTALLATION_KINDS
            return not _is_outside(location) and (is_installed or location.file.partition("/")[0] in names)

        entries = {at: entry for at, entry in ledger.entries.items() if entry.traits.secret or not is_here(at)}
        containers = {at: old for at, old in ledger.containers.items() if not is_here(at)}
        made = set(filter(folders.is_absolute, ledger.folders))
        return replace(ledger, entries=entries, containers=containers, folders=made)

    def _is_a_copy(self, ledger: Ledger, times: dict[str, int]) -> bool:
        """Whether the directory holds what we left. One that has kept our file times may have been edited since."""
        live, has_our_times = Live(Target.agent(self.root)), bool(times.items() & _times_in(self.root).items())
        saved = os.path.getmtime(self.ledger_path)
        comparable = {
            location: entry
            for location, entry in ledger.entries.items()
            if not (location.kind in INSTALLATION_KINDS or entry.traits.container or _is_outside(location))
        }
        ours = {location: entry for location, entry in comparable.items() if entry.tenure is not Tenure.YIELDED}
        for location, entry in ours.items():
            with suppress(ReconcileError, OSError):
                if fingerprint(live.value_at(location)) == fingerprint(entry.value):
                    continue
                nearest = next(filter(os.path.exists, folders.upwards(live.path(location.file))))
                if has_our_times and os.path.getmtime(nearest) >= saved:
                    continue
            return False
        return bool(ours) or has_our_times or not comparable

    def _stored_ledger(self) -> tuple[Ledger, list[Notice], Json]:
        """With what it notes of its directory. That of an earlier release notes nothing."""
        try:
            state = self.read(self.ledger_path)
            if state is not None:
                return Ledger.from_json(state), [], state.get("directory")
            problem = "missing" if REAL.listing(self.history_dir) else ""
        except DAMAGE:
            problem = "damaged"
        message = f"the ledger in {folders.contract_home(self.folder)} is {problem}, so nothing counts as managed"
        hint = "what matches the profile is adopted again, and nothing is deleted"
        return Ledger(), [Notice(f"state-{problem}", message, hint=hint)] if problem else self._where_it_may_be(), None

    def _where_it_may_be(self) -> list[Notice]:
        if (found := left_behind(self.root)) is None:
            return []
        old_path, old_state = found
        message = f"if this directory was moved from {old_path}, its history is still at {old_state}"
        command = f"mv {quote(old_state)} {quote(self.folder)}"
        if os.path.exists(self.folder):  # This very run may have made it, and `mv` would move the old one into it.
            command = f"mv {quote(self.folder)} {quote(self.folder + '.unused')} && {command}"
        return [Notice("state-elsewhere", message, hint=f"to reattach it, run this before the next apply: {command}")]

    def own_ledger(self) -> Ledger:
        """The ledger that lies on this machine. Saving it commits a transaction."""
        return self._stored_ledger()[0]

    def steps_to_save(self, ledger: Ledger, live: Live, earlier: list[Step], *, is_rollback: bool) -> list[Step]:
        """The steps that save any part of the ledger which lies in the target. They come after the `earlier` ones."""
        return []

    def save_ledger(self, ledger: Ledger) -> None:
        self.note_owner()
        directory = {"identity": native.identity_of(self.root), "times": _times_in(self.root)}
        self.write(self.ledger_path, ledger.to_json() | {"directory": directory})

    def set_damaged_aside(self, path: str) -> None:
        os.replace(path, f"{path}.damaged-{time.time_ns()}")

    def store(self, digests: Iterable[str], library: Library) -> None:
        """Keep content once, under its digest."""
        stored = Library(REAL, self.content_dir)
        missing = [digest for digest in set(digests) if not stored.has(digest)]
        for digest in missing:
            write_private(os.path.join(self.content_dir, digest), library.read(digest))
        if missing:
            native.sync_folder(self.content_dir)


def _is_outside(location: Location) -> bool:
    return location.kind is Kind.PI or folders.is_absolute(location.file)


def _times_in(root: str) -> dict[str, int]:
    """A backup keeps these, and no other directory has them."""
    with suppress(OSError):
        return {name: os.lstat(f"{root}/{name}").st_mtime_ns for name in os.listdir(root)}
    return {}


def unfinished_run(state: State) -> list[Notice]:
    """Warn of an unfinished run. A dry run does this instead of recovering, since it must write nothing."""
    if REAL.exists(state.journal_path) or REAL.exists(state.installing_path):
        message = "a run is unfinished, so this plan may be incomplete"
        return [Notice("unfinished-run", message, hint="the next apply first finishes or undoes it")]
    if REAL.exists(state.unchecked_path):
        message = "a run is unfinished: it has not checked that pi still starts"
        return [Notice("unfinished-run", message, hint="the next apply checks, and undoes the run if it broke pi")]
    return []


def present_places(root: str) -> list[str]:
    """What each state file notes of where things were when it was written."""
    return [REAL.real_path(root), REAL.real_path(folders.home()), folders.home()]


def relocate(state: Json, places: list[str]) -> None:
    """Rewrite the paths that say where things lie. Values stay, since the disk still holds them as they were."""
    old = state["places"]
    if old == places:
        return
    moves = [(old[0], places[0])]
    root_moved_with_home = os.path.relpath(old[0], old[1]) == os.path.relpath(places[0], places[1])
    if root_moved_with_home or not os.path.exists(old[1]):
        moves += zip(old[1:], places[1:], strict=True)

    def moved(path: str) -> str:
        return next((new + path[len(was) :] for was, new in moves if folders.is_within(path, was)), path)

    def move_location(row: Json) -> None:
        row[1] = moved(row[1])
        if row[0] == "pi":  # Its path is the launcher.
            row[2] = list(map(moved, row[2]))

    undo = state.get("undo", {})
    ledger = undo.get("old", state)
    for row in (*ledger["entries"], *ledger["containers"], *undo.get("entries", ()), *undo.get("containers", ())):
        move_location(row)
    for row in ledger["entries"]:
        row[9] = moved(row[9])  # where a link led
    for holder in filter(None, (ledger, undo)):
        holder["folders"] = list(map(moved, holder["folders"]))
    if selection := ledger["selection"]:
        selection["files"] = list(map(moved, selection["files"]))
        selection["reads"] = selection["reads"] and list(map(moved, selection["reads"]))
        selection["repo"] = selection["repo"] and moved(selection["repo"])
    for change in state.get("changes", ()):
        move_location(change[1])
    state["written_sources"] = list(map(moved, state.get("written_sources", ())))
    for step in state.get("steps", ()):
        step[0] = moved(step[0])
        if document := step[-1]:
            document[1] = moved(document[1])
