"""What a project's profile may read and write. A cloned repository is not trusted, so this is decided here alone.

A project's plan reads through this disk, and `StepList` asks it about every write.
"""

import errno
import os

from reconciler.disk import REAL, Disk
from reconciler.disk.places import folded
from reconciler.engine.model import contents
from reconciler.engine.model.contents import Node
from reconciler.engine.model.location import Target
from reconciler.system import folders
from reconciler.system.errors import Notice, ReconcileError
from reconciler.system.state_folders import state_folder_of

CODE = "outside-project"


class OutsideError(ReconcileError, OSError):
    """It is an `OSError` too, so that code which passes over an unreadable file passes over this one."""

    def __init__(self, notice: Notice, *, is_by_a_link: bool) -> None:
        super().__init__(notice)
        self.is_by_a_link = is_by_a_link
        self.errno, self.strerror = errno.EACCES, notice.message


class ProjectFence(Disk):
    def __init__(self, target: Target) -> None:
        self._project = target.project
        self._sources = tuple(filter(None, (target.project, target.twin)))
        # A project may hold these folders, as a CI workspace can. They are still the user's.
        users = (target.agent_dir, folders.state_dir(), folders.data_dir(), folders.cache_dir())
        self._users = [real for real in map(self.real_path, users) if folders.is_within(real, self._project)]
        ours = (os.path.join(folders.cache_dir(), "git"), state_folder_of(target.root))
        self._history_and_downloads = list(map(self.real_path, ours))

    def require_readable(self, path: str, *, follow: bool = True) -> None:
        real = self.real_path(path, follow=follow)
        # The folders themselves are not listed, so a glob cannot find which other repositories the user has fetched.
        if not any(real.startswith(f"{folder}/") for folder in self._history_and_downloads):
            self._require(path, real, self._sources)

    def require_linkable(self, path: str) -> None:
        """A link or a local package must lead to the same thing in every clone."""
        self._require(path, self.real_path(path), self._sources)

    def require_writable(self, path: str, after: Node | None = None, *, follow: bool = False) -> None:
        if after == contents.FOLDER and folders.is_within(self._project, path):
            return  # Only a plan for an empty machine finds these folders missing.
        self._require(path, self.real_path(path, follow=follow), (self._project,))
        if contents.is_link(after):
            self.require_linkable(os.path.join(os.path.dirname(path), after.detail))

    def _require(self, path: str, real: str, places: tuple[str, ...]) -> None:
        place = next((each for each in places if folders.is_within(real, each)), None)
        if place is None:
            problem = "lies outside the project" if real == path else "leads outside the project"
        elif ".git" in folded(real[len(place) :]).split("/"):
            problem = "belongs to git"
        elif any(folders.is_within(folded(real), folded(each)) for each in self._users):
            problem = "belongs to your own setup"
        else:
            return
        hint = "a project's profile uses only the project's own files, and git sources"
        raise OutsideError(Notice(CODE, f"{self._name_of(path)} {problem}", hint=hint), is_by_a_link=real != path)

    def _name_of(self, path: str) -> str:
        place = next((each for each in self._sources if folders.is_within(path, each)), None)
        return os.path.relpath(path, place) if place else folders.contract_home(path)


def disk_for(target: Target) -> Disk:
    """An agent directory's profile is the user's own, and may read anything."""
    return ProjectFence(target) if target.project else REAL


def require_writable(target: Target, path: str) -> None:
    """Check a file that is written outside a run, such as pi.lock, since no step will check it."""
    if target.project:
        ProjectFence(target).require_writable(path)
