"""The node_modules of a folder that has a package.json. The location's `file` is that folder.

An install starts from nothing, with the old node_modules moved aside. If it fails, the old one comes back. If it
succeeds, the old one goes into our state, from where a drop or a rollback can bring it back without the network.
"""

import json
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from reconciler.disk import REAL, Disk
from reconciler.disk.unfinished import Mark
from reconciler.documents.values import MISSING
from reconciler.engine.installers.base import Effects, Installer
from reconciler.engine.installers.package import npm_for
from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Action, Change
from reconciler.engine.model.claim_values import DependencyState, Value
from reconciler.engine.model.contents import digest_of
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Location
from reconciler.pi.install import node_modules, npm
from reconciler.pi.install.node_modules import FOLDER, MANIFEST
from reconciler.system import folders
from reconciler.system.errors import ReconcileError, failure

INPUT_FILES = (MANIFEST, *npm.LOCK_FILES)
_SAVING_TAKES_NS = 50_000_000
_RECEIPT = ".reconciled.json"  # In a node_modules that we made, this says what it was made from.


def state_for(inputs: Mapping[str, bytes | None], *, scripts: bool = False) -> DependencyState:
    """`inputs` holds the content of the package.json and of each kind of lock file."""
    digests = {name: digest_of(data) for name in INPUT_FILES if (data := inputs.get(name)) is not None}
    try:
        names = tuple(node_modules.required(node_modules.parse_manifest(inputs.get(MANIFEST) or b"{}")))
    except ReconcileError:
        names = ()
    return DependencyState(names, digest_of(json.dumps(digests).encode()), scripts)


class DependencyInstaller(Installer):
    def observe(self, live: Live, location: Location, *expected: Value) -> Value:
        """A node_modules without our receipt is judged by its content."""
        folder = live.path(location.file)
        on_disk = state_for(_inputs_in(live.disk, folder))
        if _mark(live, folder).is_set():
            return on_disk._replace(is_complete=False)
        if not REAL.is_dir(f"{folder}/{FOLDER}"):
            return MISSING
        receipt = _receipt_in(live.disk, f"{folder}/{FOLDER}")
        if receipt and receipt.digest == on_disk.digest:
            return receipt._replace(is_complete=not node_modules.unmet(folder, compare_versions=False))
        if receipt and not _was_installed_since(folder):
            return receipt._replace(is_complete=False)
        if node_modules.unmet(folder):
            return on_disk._replace(is_complete=False)
        states = (each for each in expected if isinstance(each, DependencyState))
        return next((each for each in states if each.digest == on_disk.digest and each.is_complete), on_disk)

    def observe_for_plan(self, live: Live, location: Location, wanted: Value, applied: Value) -> Value:
        """What we adopted has no receipt, but the ledger says which package.json it was adopted for."""
        found = self.observe(live, location, wanted, applied)
        if isinstance(found, DependencyState) and isinstance(applied, DependencyState):
            folder = live.path(location.file)
            is_outdated = found.digest != applied.digest and not _was_installed_since(folder)
            if is_outdated and _receipt_in(REAL, f"{folder}/{FOLDER}") is None:
                return applied._replace(is_complete=False)
        return found

    def recover(self, live: Live, ledger: Ledger) -> None:
        for entry in REAL.listing(_store(live)):
            mark = Mark(f"{entry.path}/unfinished")
            if notes := mark.notes():
                mark.stop_leftovers()
                _put_back(notes["folder"], had_one=notes["had_one"])
                mark.end()

    def install(self, live: Live, location: Location, before: Value, after: Value, effects: Effects) -> None:
        folder = live.path(location.file)
        modules, mark = f"{folder}/{FOLDER}", _mark(live, folder)
        had_one = os.path.lexists(modules)
        folders.remove(_moved_aside(folder))
        variables = mark.begin(folder=folder, had_one=had_one)
        try:
            if had_one:
                os.rename(modules, _moved_aside(folder))
            if isinstance(after, DependencyState):
                kept = _place_in_store(live, folder, after)
                if os.path.lexists(kept):
                    _move(kept, modules)
                else:
                    _run_npm(live, folder, after, effects, variables)
        except BaseException:
            _put_back(folder, had_one=had_one)
            mark.end()
            raise
        mark.end()
        if had_one:
            _keep_old_one(live, folder, before)


def _run_npm(live: Live, folder: str, wanted: DependencyState, effects: Effects, variables: dict[str, str]) -> None:
    short, inputs = folders.contract_home(folder), _inputs_in(REAL, folder)
    if inputs[MANIFEST] is None:
        raise failure("dependency-install", f"{short} has no package.json")
    manager = npm_for(live).with_variables(variables)
    manager = manager.offline() if effects.offline else manager
    try:
        with effects.progress(f"Installing the dependencies of {short}"):
            finished = manager.install_as_locked(folder, scripts=wanted.scripts)
    finally:
        _restore_inputs(folder, inputs)
    npm.require(finished, f"{manager.manager} could not install the dependencies of {short}", "dependency-install")
    if lacking := node_modules.unmet(folder, compare_versions=False):
        raise failure("dependency-install", f"{manager.manager} left {short} without {', '.join(lacking)}")
    os.makedirs(f"{folder}/{FOLDER}", exist_ok=True)
    receipt = state_for(inputs, scripts=wanted.scripts)
    Path(folder, FOLDER, _RECEIPT).write_text(json.dumps(receipt.to_json()))


def _inputs_in(disk: Disk, folder: str) -> dict[str, bytes | None]:
    return {name: disk.read(f"{folder}/{name}") for name in INPUT_FILES}


def _restore_inputs(folder: str, inputs: dict[str, bytes | None]) -> None:
    """Package managers are told to leave the package.json and the lock alone, but some write them anyway."""
    for name, data in _inputs_in(REAL, folder).items():
        if (original := inputs[name]) != data:
            if original is None:
                os.unlink(f"{folder}/{name}")
            else:
                Path(folder, name).write_bytes(original)


def _receipt_in(disk: Disk, modules: str) -> DependencyState | None:
    with suppress(ValueError, KeyError, TypeError):
        return DependencyState.from_json(json.loads(disk.read(f"{modules}/{_RECEIPT}") or b""))
    return None


def _was_installed_since(folder: str) -> bool:
    """Whether the user ran an install of their own after the package.json and the lock last changed."""

    def newest(names: tuple[str, ...]) -> int:
        return max((info.st_mtime_ns for name in names if (info := REAL.info(f"{folder}/{name}"))), default=0)

    # npm writes its own record a moment before it saves the package.json. The others are those of pnpm and yarn.
    records = tuple(f"{FOLDER}/{name}" for name in (".package-lock.json", ".modules.yaml", ".yarn-integrity"))
    installed_at, receipt_at = newest(records), newest((f"{FOLDER}/{_RECEIPT}",))
    return installed_at > receipt_at and installed_at >= newest(INPUT_FILES) - _SAVING_TAKES_NS


def _moved_aside(folder: str) -> str:
    return f"{folder}/.{FOLDER}.reconcile.tmp"


def _put_back(folder: str, *, had_one: bool) -> None:
    if os.path.lexists(_moved_aside(folder)):
        folders.remove(f"{folder}/{FOLDER}")
        os.rename(_moved_aside(folder), f"{folder}/{FOLDER}")
    elif not had_one:
        folders.remove(f"{folder}/{FOLDER}")


def _keep_old_one(live: Live, folder: str, before: Value) -> None:
    """Move the node_modules that was replaced into our state.

    One that the user made is kept until `history prune`. Of our own, only the newest is kept, unless it is damaged.
    """
    old = _moved_aside(folder)
    receipt = _receipt_in(REAL, old)
    # One that was made for an earlier package.json is not complete either, but it is only out of date.
    is_for_this_manifest = receipt is not None and receipt.digest == state_for(_inputs_in(live.disk, folder)).digest
    if not isinstance(before, DependencyState) or (is_for_this_manifest and not before.is_complete):
        folders.remove(old)
        return
    for entry in REAL.listing(_store(live, folder)):
        if receipt and _receipt_in(REAL, entry.path):
            folders.remove(entry.path)
    place = _place_in_store(live, folder, before)
    folders.remove(place)
    _move(old, place)


def kept_for_the_user(live: Live, changes: Iterable[Change]) -> list[str]:
    """Each node_modules in our state that we did not make, apart from those that these changes bring back."""
    returning = {
        _place_in_store(live, live.path(change.location.file), change.after)
        for change in changes
        if change.action is Action.RESTORE and isinstance(change.after, DependencyState)
    }
    kept = (entry for folder in REAL.listing(_store(live)) for entry in REAL.listing(folder.path) if entry.is_dir())
    return [entry.path for entry in kept if entry.path not in returning and _receipt_in(REAL, entry.path) is None]


def _store(live: Live, folder: str = "") -> str:
    return os.path.join(live.state_dir, "dependencies", folder and folders.short_name(live.file_key(folder)))


def _place_in_store(live: Live, folder: str, state: DependencyState) -> str:
    return f"{_store(live, folder)}/{folders.short_name(json.dumps(state.to_json()))}"


def _mark(live: Live, folder: str) -> Mark:
    return Mark(f"{_store(live, folder)}/unfinished")


def _move(source: str, target: str) -> None:
    """A move between two disks is a copy, so it gets its final name only once it is complete."""
    partial = target + ".partial"
    folders.remove(partial)
    shutil.move(source, partial)
    os.rename(partial, target)
