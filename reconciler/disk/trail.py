"""Recording which paths a result depended on, for the stamp of `status` and the watch list of `watch`.

The open trail is not passed around as a `Disk` is. It changes no answer, and one read that missed it would make
`status` wrong. `status` imports this before anything heavy, so it needs only `os`.
"""

from __future__ import annotations

import os
import stat

Signature = tuple[int, ...]


class Trail:
    """While it is open, records the signature that each path had just before it was first looked at."""

    def __init__(self) -> None:
        self.signatures: dict[tuple[str, bool], Signature] = {}  # by path, and whether it was listed
        self.complete = True
        self._outer: Trail | None = None

    def __enter__(self) -> Trail:
        global _open
        self._outer, _open = _open, self
        return self

    def __exit__(self, *_exception: object) -> None:
        global _open
        _open = self._outer
        if _open:
            _open.signatures = self.signatures | _open.signatures
            _open.complete &= self.complete

    def add(self, path: str, listed: bool) -> None:
        """Record a path and every folder and link on the way to it, so that its real path is recorded too."""
        if (path, listed) in self.signatures:
            return
        parent = os.path.dirname(path)
        if parent and parent != path:
            self.add(parent, False)
        found = self.signatures[path, listed] = signature(path, listed)
        if found and stat.S_ISLNK(found[0]):
            try:
                self.add(os.path.join(os.path.realpath(parent), os.readlink(path)), listed)
            except OSError:
                self.complete = False


_open: Trail | None = None


def is_open() -> bool:
    return _open is not None


def note(path: str, listed: bool = False) -> None:
    """Declare a dependency on a path that a `Disk`, or a program such as git, is about to read."""
    if _open:
        _open.add(path, listed)


def note_untraceable() -> None:
    """Declare a dependency that no path stands for, such as a program's answer."""
    if _open:
        _open.complete = False


def has_moved(signatures: dict[tuple[str, bool], Signature]) -> bool:
    return any(signature(path, listed) != old for (path, listed), old in signatures.items())


def signature(path: str, listed: bool) -> Signature:
    """Mode, device, inode, size, mtime and ctime; of a link and then of its target. Empty for a missing path."""
    found: Signature = ()
    try:
        for look in (os.lstat, os.stat):
            info = look(path)
            if listed or not stat.S_ISDIR(info.st_mode):
                found += (info.st_mode, info.st_dev, info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)
            else:  # Nothing depends on the other entries of a folder that was not listed.
                found += (info.st_mode, info.st_dev, info.st_ino, 0, 0, 0)
            if not stat.S_ISLNK(info.st_mode):
                break
    except OSError:
        pass
    return found
