"""A disk as it will be once some changes are made. Nothing is written."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple, cast

from reconciler.disk import LARGEST_FILE, Disk
from reconciler.disk.places import Places
from reconciler.system import folders


class Overlaid(NamedTuple):
    """What a change leaves at a path."""

    mode: int  # With its type. It is 0 where nothing is left.
    detail: str = ""  # A link's text, or a name for a file's content.
    read: Callable[[], bytes] = bytes


NOTHING = Overlaid(0)


class Overlay(Disk):
    """Changes on top of `base`, or on an empty disk. Whatever `base` has below a changed path is gone."""

    def __init__(self, base: Disk | None, place: Callable[[str], str] | None = None) -> None:
        """`place` is `Places.name_for` of the base, if the caller has one already."""
        self.base = base
        self._place = place or (Places(base).name_for if base else str)
        self._changes: dict[str, Overlaid] = {}
        self._spellings: dict[str, str] = {}
        self._toward_changes: dict[str, set[str]] = {}  # For each folder, what in it is or holds a change.
        self._real_paths: dict[str, str] = {}
        self._covered = {"": False}

    @classmethod
    def with_files(cls, base: Disk, files: Mapping[str, tuple[bytes, int] | None]) -> Overlay:
        """`files` gives the content and mode for each real path, or None for a file that is deleted."""
        overlay = cls(base)
        for path, file in files.items():
            for folder in overlay.missing_folders(os.path.dirname(path)) if file else ():
                overlay.put(folder, Overlaid(stat.S_IFDIR | 0o755))
            overlay.put(path, Overlaid(stat.S_IFREG | file[1], read=partial(bytes, file[0])) if file else NOTHING)
        return overlay

    def put(self, real_path: str, entry: Overlaid) -> None:
        """A folder is put empty. To replace a link or a folder, first put `NOTHING`."""
        place = self._place(real_path)
        self._changes[place], self._spellings[place] = entry, real_path
        if place in self._toward_changes:
            self._changes |= dict.fromkeys(self._changed_below(place), NOTHING)
        if stat.S_ISDIR(entry.mode):
            self._covered[place] = True
        is_linked_up = False
        while not is_linked_up and (folder := folders.split(place)[0]) != place:
            is_linked_up = folder in self._toward_changes
            self._toward_changes.setdefault(folder, set()).add(place)
            place = folder
        if entry is NOTHING or stat.S_ISLNK(entry.mode):
            self._real_paths, self._covered = {}, {"": False}

    def _changed_below(self, folder: str) -> Iterator[str]:
        for place in self._toward_changes.get(folder, ()):
            if place in self._changes:
                yield place
            yield from self._changed_below(place)

    def has_changed(self, real_path: str) -> bool:
        return self._place(real_path) in self._changes

    def entry_at(self, real_path: str) -> Overlaid | None:
        """None where the base still shows."""
        place = self._place(real_path)
        if place in self._changes:
            return self._changes[place]
        if self._is_covered(place.rpartition("/")[0]):
            return NOTHING
        if self.base:
            return None
        return Overlaid(stat.S_IFDIR | 0o755) if folders.is_root(real_path) else NOTHING

    def _is_covered(self, folder: str) -> bool:
        """Whether it lies at or below a change. A folder that is made later covers nothing, so the answer can stay."""
        if folder not in self._covered:
            self._covered[folder] = folder in self._changes or self._is_covered(folder.rpartition("/")[0])
        return self._covered[folder]

    def missing_folders(self, folder: str) -> list[str]:
        """The folders to make for `folder` to exist, outermost first. A file may be in the way of the first."""
        missing = []
        while not (self.is_dir(folder) or folders.is_root(folder)):
            missing.append(folder)
            folder = os.path.dirname(folder)
        return missing[::-1]

    def require_readable(self, path: str, *, follow: bool = True) -> None:
        if self.base:
            self.base.require_readable(path, follow=follow)

    def real_path(self, path: str, *, follow: bool = True) -> str:
        if not folders.is_absolute(path):
            path = os.path.join(os.getcwd(), path)
        return self._followed(path, ()) if follow else self._resolved(path, False, ())

    def _followed(self, path: str, within_links: tuple[str, ...]) -> str:
        if path not in self._real_paths:
            self._real_paths[path] = self._resolved(path, True, within_links)
        return self._real_paths[path]

    def _resolved(self, path: str, follow: bool, within_links: tuple[str, ...]) -> str:
        folder, name = folders.split(path)
        if folder == path:
            return path
        parent = self._followed(folder, within_links)
        if name in ("", ".", ".."):
            return os.path.dirname(parent) if name == ".." else parent
        real = f"{parent.rstrip('/')}/{name}"
        text = follow and real not in within_links and self._link_at(real)  # Links can lead in a circle.
        return self._resolved(os.path.join(parent, text), True, (*within_links, real)) if text else real

    def _link_at(self, real_path: str) -> str:
        if entry := self.entry_at(real_path):
            return entry.detail if stat.S_ISLNK(entry.mode) else ""
        return self._below.link_text(real_path)

    @property
    def _below(self) -> Disk:
        """For a path that has no entry. On an empty disk, every path has one."""
        return cast("Disk", self.base)

    def link_text(self, path: str) -> str:
        return self._link_at(self.real_path(path, follow=False))

    def mode(self, path: str) -> int:
        entry = self.entry_at(real := self.real_path(path))
        if entry is None:
            return self._below.mode(real)
        return 0 if stat.S_ISLNK(entry.mode) else entry.mode

    def info(self, path: str) -> os.stat_result | None:
        entry = self.entry_at(real := self.real_path(path))
        if entry is None:
            return self._below.info(real)
        return None if entry is NOTHING else os.stat_result((entry.mode, 0, 0, 1, 0, 0, len(entry.read()), 0, 0, 0))

    def listing(self, folder: str) -> list[os.DirEntry[str]]:
        self.require_readable(folder)
        real = self.real_path(folder)
        on_base = [] if self.entry_at(real) else self._below.listing(real)
        changed = self._toward_changes.get(self._place(real), ())
        if real == folder and not changed and not any(each.is_symlink() for each in on_base):
            self._real_paths.update((each.path, each.path) for each in on_base)
            return on_base
        paths = {self._place(each.path): each.path for each in on_base}
        paths |= {place: self._spellings[place] for place in changed if place in self._changes}
        names = sorted(os.path.basename(path) for path in paths.values() if self.entry_at(path) is not NOTHING)
        return [cast("os.DirEntry[str]", _Listed(self, name, os.path.join(folder, name))) for name in names]

    def read_with_mode(self, path: str, limit: int = LARGEST_FILE, *, follow: bool = True) -> tuple[bytes, int] | None:
        self.require_readable(path, follow=follow)
        entry = self.entry_at(real := self.real_path(path, follow=follow))
        if entry is None:
            return self._below.read_with_mode(real, limit, follow=follow)
        if stat.S_ISDIR(entry.mode):
            raise IsADirectoryError(errno.EISDIR, "is a directory, expected a file", path)
        if stat.S_ISLNK(entry.mode):
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
        return None if entry is NOTHING else (entry.read(), stat.S_IMODE(entry.mode))


class _Listed(NamedTuple):
    """Stands in for an `os.DirEntry`."""

    disk: Disk
    name: str
    path: str

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self.disk.is_dir(self.path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self.disk.is_file(self.path) and (follow_symlinks or not self.is_symlink())

    def is_symlink(self) -> bool:
        return self.disk.is_link(self.path)
