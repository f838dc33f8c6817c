"""Telling when two spellings of a path are one place, as on a disk that ignores letter case or Unicode form."""

import os
import unicodedata

from reconciler.disk import Disk
from reconciler.system import folders


class Places:
    """Gives every spelling of one place the same name: the first spelling that it was asked about."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._names = {"": ""}
        self._spellings: dict[tuple[str, str], list[str]] = {}

    def name_for(self, real_path: str) -> str:
        if real_path not in self._names:
            self._names[real_path] = self._first_spelling(real_path)
        return self._names[real_path]

    def _first_spelling(self, real_path: str) -> str:
        """The disk is read only when two spellings meet, so this costs little where there are none."""
        folder, slash, name = real_path.rpartition("/")
        if not slash:
            return name  # a drive
        folder = self.name_for(folder)
        known = self._spellings.setdefault((folder, folded(name)), [name])
        if name not in known:
            if same := next((other for other in known if _are_one_entry(self._disk, folder or "/", name, other)), None):
                return f"{folder}/{same}"
            known.append(name)
        return f"{folder}/{name}"


def folded(name: str) -> str:
    return name.lower() if name.isascii() else unicodedata.normalize("NFD", name).casefold()


def _are_one_entry(disk: Disk, folder: str, name: str, other: str) -> bool:
    # Inode numbers cannot tell, since a FUSE file system may give each spelling its own.
    exist = [_is_there(disk, f"{folder}/{each}") for each in (name, other)]
    if any(exist):
        return all(exist) and not {name, other} <= _names_in(disk, folder)
    return _ignores_case(disk, folder)


def _ignores_case(disk: Disk, folder: str) -> bool:
    """A dry run may not write a file to find out, so this tries a name in the nearest folder that has one."""
    names = _names_in(disk, folder)
    for name in names:
        if name.isascii() and name.swapcase() not in names:
            return _is_there(disk, f"{folder}/{name.swapcase()}")
    return not folders.is_root(folder) and _ignores_case(disk, os.path.dirname(folder))


def _names_in(disk: Disk, folder: str) -> set[str]:
    try:
        return {entry.name for entry in disk.listing(folder)}
    except OSError:
        return set()


def _is_there(disk: Disk, path: str) -> bool:
    return disk.is_link(path) or disk.exists(path)
