"""The folders that runs displaced: a node_modules, a package, a clone. Each belongs to a run, and goes only with it."""

import os
import shutil
import stat
from typing import NamedTuple

from reconciler.disk import REAL
from reconciler.engine.store import migrate
from reconciler.system import folders
from reconciler.system.errors import Notice

_YOURS, _SPARE = "yours", "spare"


class SavedFolder(NamedTuple):
    run: int
    name: str
    path: str
    is_yours: bool  # It may be the only copy of the user's work. Any other only spares a rollback the network.


class SavedFolders:
    """They lie in `saved/RUN/yours/` and `saved/RUN/spare/`. Those of a run that left no record pass to the next."""

    def __init__(self, state_folder: str) -> None:
        self._state_folder, self._top = state_folder, f"{state_folder}/saved"

    def all(self) -> list[SavedFolder]:
        """Oldest first."""
        found = [SavedFolder(*each) for each in migrate.saved_folders(self._state_folder)]
        for run in (entry for entry in REAL.listing(self._top) if entry.name.isdigit()):
            for kind in (_SPARE, _YOURS):
                for entry in REAL.listing(f"{run.path}/{kind}"):
                    found.append(SavedFolder(int(run.name), entry.name.rstrip("+"), entry.path, kind == _YOURS))
        return found

    def newest(self, name: str) -> SavedFolder | None:
        return next((each for each in reversed(self.all()) if each.name == name), None)

    def notices(self, runs: tuple[int, ...], hint: str = "") -> list[Notice]:
        """Name what these runs saved of the user's."""
        paths = (folders.contract_home(each.path) for each in self.all() if each.run in runs and each.is_yours)
        return [Notice("set-aside", f"what may be work of yours is kept at {path}", hint=hint) for path in paths]

    def keep(self, folder: str, run: int, name: str, *, is_yours: bool) -> None:
        """The copy gets its name only once it is complete."""
        partial = f"{self._top}/.partial"
        folders.make_private_dir(self._top)
        folders.remove(partial)
        copy_tree(folder, partial)
        self._file(SavedFolder(run, name, partial, is_yours))

    def take_over_old_ones(self) -> None:
        for each in migrate.saved_folders(self._state_folder):
            self._file(SavedFolder(*each))

    def delete(self, saved: SavedFolder) -> None:
        """For `History.forget`, and for a folder that is back in its place."""
        partial = f"{self._top}/.partial"  # Half a node_modules must never be brought back.
        folders.remove(partial)
        os.rename(saved.path, partial)
        folders.remove(partial)
        for folder in folders.upwards(saved.path)[1:3]:
            if not os.listdir(folder):
                os.rmdir(folder)

    def _file(self, saved: SavedFolder) -> None:
        place = f"{self._top}/{saved.run:06}/{_YOURS if saved.is_yours else _SPARE}/{saved.name}"
        folders.make_private_dir(os.path.dirname(place))
        while os.path.lexists(place):
            place += "+"
        os.rename(saved.path, place)


def copy_tree(source: str, target: str, *, shares: bool = False) -> None:
    """Copy whatever is at a path, with its links, modes and times. Pipes and sockets hold nothing, and are left out.

    The files of installed packages and git's objects are many, and are replaced but never rewritten. So they are
    shared as hard links where the disk allows.
    """
    mode = os.lstat(source).st_mode
    if stat.S_ISDIR(mode):
        os.mkdir(target)
        holds_many = os.path.basename(source) == "node_modules" or source.endswith("/.git/objects")
        for entry in REAL.listing(source):
            copy_tree(entry.path, f"{target}/{entry.name}", shares=shares or (holds_many and entry.is_dir()))
        shutil.copystat(source, target)
    elif stat.S_ISLNK(mode):
        os.symlink(os.readlink(source), target)
    elif stat.S_ISREG(mode) and not (shares and _link(source, target)):
        shutil.copy2(source, target)


def _link(source: str, target: str) -> bool:
    try:
        os.link(source, target)
    except OSError:
        return False
    return True
