"""Snapshots of a working tree, from which the review gate learns what changed during a turn.

A snapshot is a git tree. Its index and its new objects are kept in a folder of ours, so the repository is not written.
"""

import contextlib
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from reconciler.delegate import changes
from reconciler.delegate.git import Git
from reconciler.delegate.guard.places import AllowedPlaces
from reconciler.system import folders


@dataclass(frozen=True)
class TreeSnapshot:
    tree: str
    head: str  # empty before the first commit
    taken_at: int
    left_out: list[str]  # untracked files that hold credentials, are too large or cannot be read


class Snapshots:
    def __init__(self, workspace: str, folder: str, places: AllowedPlaces) -> None:
        self._workspace, self._places = workspace, places
        self._index, self._objects = os.path.join(folder, "index"), os.path.join(folder, "objects")
        self._git = Git(workspace, {"GIT_INDEX_FILE": self._index, "GIT_OBJECT_DIRECTORY": self._objects})

    def take(self) -> TreeSnapshot:
        taken_at = int(time.time())
        self._borrow_from_repository()
        git = self._git
        # A name that ends in a slash is a nested repository.
        untracked = [name for name in git.untracked() if not name.endswith("/")]
        left_out = [name for name in untracked if not self._can_hold(name)]
        names = [*git.names("ls-files", "--modified"), *sorted(set(untracked) - set(left_out))]
        git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin="\0".join([*names, ""]))
        return TreeSnapshot(git.run("write-tree").strip(), git.head(), taken_at, left_out)

    def changes_between(self, before: TreeSnapshot, after: TreeSnapshot) -> changes.Changes:
        found = changes.Changes("the changes of this turn")
        new_files = [name for name in after.left_out if name not in before.left_out]
        span = [before.tree, after.tree]
        changes.add_diff(found, self._git, span, new_files, self._places, skip=self._brought_by_git(before, after))
        return found

    def _brought_by_git(self, before: TreeSnapshot, after: TreeSnapshot) -> set[str]:
        """Files that differ only because older commits arrived, as in a pull or a switch of branch."""
        if before.head == after.head or not (before.head and after.head):
            return set()
        git = self._git
        new_commits = (f"--since=@{before.taken_at} +0000", f"{before.head}..{after.head}")
        committed = git.names("log", "--format=", "--name-only", "--no-renames", "--no-show-signature", *new_commits)
        uncommitted = git.changed(after.head, after.tree)
        return set(git.changed(before.head, after.head)) - set(committed) - set(uncommitted)

    def _borrow_from_repository(self) -> None:
        """Start from the repository's index and objects, so that only changed files are read and stored."""
        found = Git(self._workspace).run("rev-parse", "--git-path", "index", "--git-path", "objects")
        index, objects = (os.path.join(self._workspace, path) for path in found.splitlines())
        folders.make_private_dir(os.path.join(self._objects, "info"))
        Path(self._objects, "info", "alternates").write_bytes(os.fsencode(objects) + b"\n")
        Path(self._index).unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):  # a new repository has no index
            shutil.copy2(index, self._index)  # git needs the index's date to notice a file changed in the same second

    def _can_hold(self, name: str) -> bool:
        path = os.path.join(self._workspace, name)
        if self._places.is_credential(path):
            return False
        return os.path.islink(path) or (os.access(path, os.R_OK) and os.path.getsize(path) <= changes.LARGEST_NEW_FILE)
