"""The node_modules of a folder that has a package.json. The location's `file` is that folder.

An install starts from nothing. The old node_modules is saved, so a drop or a rollback brings it back offline.
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from reconciler.disk import REAL, Disk
from reconciler.documents.values import MISSING
from reconciler.engine.installers.attempt import Stake, attempt
from reconciler.engine.installers.base import Installer, npm_for
from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Effects
from reconciler.engine.model.claim_values import DependencyState, Value
from reconciler.engine.model.contents import digest_of
from reconciler.engine.model.location import Location
from reconciler.engine.store.saved import SavedFolders, copy_tree
from reconciler.pi.install import node_modules, npm, receipts
from reconciler.pi.install.node_modules import FOLDER, INPUT_FILES, MANIFEST
from reconciler.system import folders
from reconciler.system.errors import ReconcileError, failure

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
        if not REAL.is_dir(f"{folder}/{FOLDER}"):
            return MISSING
        receipt = _receipt_in(live.disk, f"{folder}/{FOLDER}")
        if receipt and receipt.digest == on_disk.digest:
            lacks_files = any(receipts.lacks_files(f"{folder}/{FOLDER}/{name}") for name in receipt.packages)
            return receipt._replace(is_complete=not (lacks_files or node_modules.unmet(folder, compare_versions=False)))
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

    def install(self, live: Live, location: Location, before: Value, after: Value, effects: Effects) -> None:
        folder, saved = live.path(location.file), SavedFolders(live.state_dir)
        modules, kept = f"{folder}/{FOLDER}", saved.newest(saved_name(location, after))
        is_yours = _receipt_in(REAL, modules) is None
        stake = Stake(modules, [folder], saved_name(location, before), is_yours, is_restoring=kept is not None)
        with attempt(live, effects, stake) as variables:
            folders.remove(modules)
            if kept:
                copy_tree(kept.path, modules)
            elif isinstance(after, DependencyState):
                _run_npm(live, folder, after, effects, variables)
        if kept:
            saved.delete(kept)


def saved_name(location: Location, state: Value) -> str:
    """The name under which this folder's node_modules is saved while it is in this state."""
    stored = json.dumps(state.to_json() if isinstance(state, DependencyState) else None)
    return f"{FOLDER}-{folders.short_name(location.file)}-{folders.short_name(stored)}"


def _run_npm(live: Live, folder: str, wanted: DependencyState, effects: Effects, variables: dict[str, str]) -> None:
    short, inputs = folders.contract_home(folder), _inputs_in(REAL, folder)
    if inputs[MANIFEST] is None:
        raise failure("dependency-install", f"{short} has no package.json")
    manager = npm_for(live, variables, offline=effects.offline)
    with effects.progress(f"Installing the dependencies of {short}"):
        finished = manager.install_as_locked(folder, scripts=wanted.scripts)
    npm.require(finished, f"{manager.manager} could not install the dependencies of {short}", "dependency-install")
    if lacking := node_modules.unmet(folder, compare_versions=False):
        raise failure("dependency-install", f"{manager.manager} left {short} without {', '.join(lacking)}")
    os.makedirs(f"{folder}/{FOLDER}", exist_ok=True)
    receipt = state_for(inputs, scripts=wanted.scripts)
    Path(folder, FOLDER, _RECEIPT).write_text(json.dumps(receipt.to_json()))


def _inputs_in(disk: Disk, folder: str) -> dict[str, bytes | None]:
    return {name: disk.read(f"{folder}/{name}") for name in INPUT_FILES}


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
