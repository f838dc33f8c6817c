"""Telling when two spellings of a path are one place, as on a disk that ignores letter case or Unicode form."""

import os
import unicodedata

from reconciler import disk


class Places:
    """Gives every spelling of one place the same name: the first spelling that it was asked about."""

    def __init__(self) -> None:
        self._folders = {"": ""}
        self._spellings: dict[tuple[str, str], list[str]] = {}

    def name_for(self, real_path: str) -> str:
        """The disk is read only when two spellings meet, so this costs little where there are none."""
        folder, _, name = real_path.rpartition("/")
        if folder not in self._folders:
            self._folders[folder] = self.name_for(folder)
        folder = self._folders[folder]
        known = self._spellings.setdefault((folder, folded(name)), [name])
        if name not in known:
            if same := next((other for other in known if _are_one_entry(folder or "/", name, other)), None):
                return f"{folder}/{same}"
            known.append(name)
        return f"{folder}/{name}"


def folded(name: str) -> str:
    return name.lower() if name.isascii() else unicodedata.normalize("NFD", name).casefold()


def _are_one_entry(folder: str, name: str, other: str) -> bool:
    # Inode numbers cannot tell, since a FUSE file system may give each spelling its own.
    exist = [os.path.lexists(f"{folder}/{each}") for each in (name, other)]
    if any(exist):
        return all(exist) and not {name, other} <= _names_in(folder)
    return _ignores_case(folder)


def _ignores_case(folder: str) -> bool:
    """A dry run may not write a file to find out, so this tries a name in the nearest folder that has one."""
    names = _names_in(folder)
    for name in names:
        if name.isascii() and name.swapcase() not in names:
            return os.path.lexists(f"{folder}/{name.swapcase()}")
    return folder != "/" and _ignores_case(os.path.dirname(folder))


def _names_in(folder: str) -> set[str]:
    try:
        return {entry.name for entry in disk.listing(folder)}
    except OSError:
        return set()
