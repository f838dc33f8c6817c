"""Which state folder belongs to an agent directory, also after that directory or the home folder has moved.

A state folder is named for the real path that its directory had at the first apply. It keeps that name, since pi's
config points at the key files in it, and a note inside it says whose it is now.
"""

import json
import os
from typing import NamedTuple

from reconciler.system import folders

OWNER_FILE = "owner"


class Owner(NamedTuple):
    path: str  # The directory's real path.
    home: str
    state_folder: str
    inode: int

    @classmethod
    def now(cls, root: str, state_folder: str) -> "Owner":
        inode = os.stat(root).st_ino if os.path.exists(root) else 0
        return cls(os.path.realpath(root), os.path.realpath(folders.home()), state_folder, inode)


def state_folder_of(root: str) -> str:
    """The folder with the ledger, the history and the key files. It may not exist yet."""
    real = os.path.realpath(root)
    usual = _named_for(real)
    if os.path.isdir(usual) and not _is_anothers(usual, real):
        return usual
    for folder, owner in owners().items():
        if _is_same_directory(owner.path, real) or _moved_with_home(owner, folder, real):
            return folder
    # State from before there were owners is found by the path that now leads to the directory through a link.
    for folder in map(_named_for, _paths_before_a_link(root)):
        if os.path.isdir(folder) and owner_of(folder) is None:
            return folder
    while os.path.isdir(usual):
        usual += "+"
    return usual


def left_behind(root: str) -> tuple[str, str] | None:
    """The old path and the state folder of what may be this directory, if it was moved with no link to follow."""
    inode = Owner.now(root, "").inode
    for folder, owner in owners().items():
        if inode and owner.inode == inode and not os.path.lexists(owner.path):
            return owner.path, folder
    return None


def owner_of(state_folder: str) -> Owner | None:
    try:
        with open(os.path.join(state_folder, OWNER_FILE), "rb") as file:
            return Owner(*json.load(file))
    except (OSError, ValueError, TypeError):
        return None


def _named_for(real_path: str) -> str:
    return os.path.join(folders.state_dir(), "agents", folders.short_name(real_path))


def owners() -> dict[str, Owner]:
    """By state folder."""
    agents = os.path.dirname(_named_for(""))
    names = sorted(os.listdir(agents)) if os.path.isdir(agents) else []
    return {f"{agents}/{name}": owner for name in names if (owner := owner_of(f"{agents}/{name}"))}


def _is_anothers(state_folder: str, real: str) -> bool:
    """Whether it has followed its directory elsewhere, and a new directory has taken the old path."""
    owner = owner_of(state_folder)
    return owner is not None and os.path.exists(owner.path) and not _is_same_directory(owner.path, real)


def _is_same_directory(path: str, real: str) -> bool:
    if os.path.realpath(path) == real:
        return True
    return os.path.exists(path) and os.path.exists(real) and os.path.samefile(path, real)


def _moved_with_home(owner: Owner, state_folder: str, real: str) -> bool:
    if not folders.is_within(owner.path, owner.home):
        return False
    # If both are still where they were, this is a second home that shares the place for state.
    has_moved = not os.path.exists(owner.path) or owner.state_folder != state_folder
    return has_moved and os.path.realpath(folders.home() + owner.path[len(owner.home) :]) == real


def _paths_before_a_link(root: str) -> list[str]:
    parts = root.split("/")
    return [os.path.join(os.path.realpath("/".join(parts[:end]) or "/"), *parts[end:]) for end in range(1, len(parts))]
