"""A setup's first npm packages, copied from another setup that has just those. npm would take many times as long."""

import os
import shutil
from contextlib import suppress

from reconciler.documents.values import as_map
from reconciler.engine.installers.base import Effects, Installer
from reconciler.engine.machine.live import Live
from reconciler.engine.model.claim_values import PackageState
from reconciler.engine.model.location import Kind, Location, Target
from reconciler.engine.store.state import State
from reconciler.pi import probe, trust
from reconciler.pi.install import npm_store, receipts
from reconciler.pi.install.node_modules import FOLDER, installed_rows
from reconciler.system import folders, setups

# Anything else in pi's npm folder, such as an .npmrc, may have had a say in what was installed.
_PLAIN_STORE = {".gitignore", "package.json", "package-lock.json", FOLDER}


def copy_from_sibling(installer: Installer, live: Live, wanted: dict[Location, PackageState], effects: Effects) -> bool:
    """Whether these npm packages are installed that way. It is all of them or none."""
    store, main = f"{live.root}/npm", setups.main_of(live.target.agent_dir)
    if not (wanted and live.target.setup) or os.path.lexists(store):
        return False
    for sibling in map(str, (main, *setups.applied(main))):
        with suppress(OSError):  # npm can still do it.
            if _has_just(wanted, Live(Target.agent(sibling)), installer, live):
                with effects.progress(f"Copying the same packages from {folders.contract_home(sibling)}"):
                    if _copy_if_untouched(f"{sibling}/npm", store):
                        return True
    return False


def _has_just(wanted: dict[Location, PackageState], sibling: Live, installer: Installer, live: Live) -> bool:
    """Whether we installed these there and no others, in the way that they would be installed here."""
    ledger, store = State(sibling.root).load_ledger()[0], f"{sibling.root}/npm"
    return (
        set(os.listdir(store)) == _PLAIN_STORE
        # An install script may record its path, or write beside its package.
        and not any(as_map(row).get("hasInstallScript") for row in installed_rows(store).values())
        and {f"npm:{name}" for name in npm_store.asked_for(sibling.root)} == {location.file for location in wanted}
        and trust.settings_in(sibling.root).get("npmCommand") == trust.settings_in(live.root).get("npmCommand")
        and all(location.kind is not Kind.PATCHES for location in ledger.entries)
        and all(ledger.value_of(at) == state == installer.observe(sibling, at, state) for at, state in wanted.items())
    )


def _copy_if_untouched(source: str, store: str) -> bool:
    """No edit may travel, nor what a package has saved in its own folder. The copy is judged, since it stays still."""
    partial = f"{os.path.dirname(store)}/.npm.partial"
    try:
        folders.remove(partial)  # A killed run may have left one.
        shutil.copytree(source, partial, symlinks=True, ignore=shutil.ignore_patterns(".cache"))
        packages = receipts.packages_in(partial)
        for package, files in packages.items():
            folder = f"{partial}/{package}"
            if receipts.lacks_files(folder) or receipts.is_edited(folder, files, npm_cache=lambda: ""):
                return False
        os.rename(partial, store)
        probe.lend_compiled(source, store, (f"{each}/{name}" for each, files in packages.items() for name in files))
        return True
    finally:
        folders.remove(partial)
