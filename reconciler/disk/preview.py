"""Files as they will be once they are saved. While a `Preview` is open, `disk` answers with them."""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping
from typing import NamedTuple, cast

from reconciler import disk


class _Entry(NamedTuple):
    """Stands in for the `os.DirEntry` of something that is not on the disk yet."""

    name: str
    path: str
    is_folder: bool

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self.is_folder

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return not self.is_folder

    def is_symlink(self) -> bool:
        return False


class Preview:
    """`files` gives the content and mode for each real path, or None for a file that will be deleted."""

    def __init__(self, files: Mapping[str, tuple[bytes, int] | None]) -> None:
        self.files = dict(files)
        self._new_folders: set[str] = set()
        for path in (path for path, content in files.items() if content is not None):
            while not os.path.lexists(path := os.path.dirname(path)):
                self._new_folders.add(path)
        self._paths = self.files.keys() | self._new_folders
        self._names = {os.path.basename(path) for path in self._paths}

    def __enter__(self) -> Preview:
        disk.previews.append(self)
        return self

    def __exit__(self, *_exception: object) -> None:
        disk.previews.remove(self)

    def real_path(self, path: str, *, follow: bool) -> str | None:
        """The name under which this preview holds `path`, if it does."""
        is_link = os.path.islink(path)
        if is_link and not follow:
            return None
        if not is_link and os.path.basename(path) not in self._names:  # Resolving every path would be slow.
            return None
        real = os.path.realpath(path)
        return real if real in self._paths else None

    def info(self, real_path: str) -> os.stat_result | None:
        if real_path in self._new_folders:
            mode, size = stat.S_IFDIR | 0o755, 0
        elif content := self.files[real_path]:
            mode, size = stat.S_IFREG | content[1], len(content[0])
        else:
            return None
        return os.stat_result((mode, 0, 0, 1, os.getuid(), os.getgid(), size, 0, 0, 0))

    def listing(self, folder: str, on_disk: list[os.DirEntry[str]]) -> list[os.DirEntry[str]]:
        real_folder = os.path.realpath(folder)
        entries = {entry.name: entry for entry in on_disk}
        for path in self._paths:
            parent, _, name = path.rpartition("/")
            if parent != real_folder:
                continue
            if self.info(path) is None:
                entries.pop(name, None)
            elif name not in entries:
                entry = _Entry(name, os.path.join(folder, name), path in self._new_folders)
                entries[name] = cast("os.DirEntry[str]", entry)
        return [entries[name] for name in sorted(entries)]
