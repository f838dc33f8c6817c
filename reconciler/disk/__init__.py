"""The one door through which planning reads the disk, so that a `Trail` can tell what a result depended on.

`status` imports this before anything heavy, so it needs only `os`.
"""

from __future__ import annotations

import errno
import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from reconciler.disk.preview import Preview

Signature = tuple[int, ...]
_NOT_THERE = (FileNotFoundError, NotADirectoryError)


class Trail:
    """While it is open, records the signature that each path had just before it was first looked at."""

    def __init__(self) -> None:
        self.signatures: dict[tuple[str, bool], Signature] = {}  # by path, and whether it was listed
        self.complete = True

    def __enter__(self) -> Trail:
        _trails.append(self)
        return self

    def __exit__(self, *_exception: object) -> None:
        _trails.remove(self)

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


class Fence:
    """While it is the last one opened, it is asked before each read. This one allows them all."""

    def __enter__(self) -> None:
        _fences.append(self)

    def __exit__(self, *_exception: object) -> None:
        _fences.pop()

    def require_readable(self, path: str, *, follow: bool = True) -> None:
        return


UNFENCED = Fence()  # Open it to read a path that no profile has a say in, such as one of pi's own files.
_fences: list[Fence] = []
_trails: list[Trail] = []
previews: list[Preview] = []  # The last one counts.


def _previewed(path: str, *, follow: bool = True) -> str | None:
    return previews[-1].real_path(path, follow=follow) if previews else None


def require_readable(path: str, *, follow: bool = True) -> None:
    if _fences:
        _fences[-1].require_readable(path, follow=follow)


def is_traced() -> bool:
    return bool(_trails)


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


def note(path: str, listed: bool = False) -> None:
    """Declare a dependency on a path that something else, such as git, is about to read."""
    for trail in _trails:
        trail.add(path, listed)


def note_untraceable() -> None:
    """Declare a dependency that no path stands for, such as a program's answer."""
    for trail in _trails:
        trail.complete = False


def info(path: str) -> os.stat_result | None:
    note(path)
    if real := _previewed(path):
        return previews[-1].info(real)
    try:
        return os.stat(path)
    except _NOT_THERE:
        return None


def exists(path: str) -> bool:
    note(path)
    if real := _previewed(path):
        return previews[-1].info(real) is not None
    return os.path.exists(path)


def is_file(path: str) -> bool:
    note(path)
    if real := _previewed(path):
        return previews[-1].files.get(real) is not None
    return os.path.isfile(path)


def is_dir(path: str) -> bool:
    note(path)
    if real := _previewed(path):
        return real not in previews[-1].files
    return os.path.isdir(path)


def is_link(path: str) -> bool:
    note(path)
    return os.path.islink(path)


def listing(folder: str) -> list[os.DirEntry[str]]:
    """A folder's entries by name; none where it is missing."""
    require_readable(folder)
    note(folder, listed=True)
    try:
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: entry.name)
    except _NOT_THERE:
        entries = []
    if previews:
        entries = previews[-1].listing(folder, entries)
    if _trails:
        for entry in entries:
            if entry.is_symlink():  # what a link leads to can change while its folder does not
                note(entry.path)
    return entries


def read(path: str, limit: int = 1 << 30) -> bytes | None:
    """A file's content, or None where it is missing."""
    found = read_with_mode(path, limit)
    return found and found[0]


def read_with_mode(path: str, limit: int = 1 << 30, flags: int = 0) -> tuple[bytes, int] | None:
    require_readable(path, follow=not flags & os.O_NOFOLLOW)
    if _trails:
        note(path)
    if previews and (real := _previewed(path, follow=not flags & os.O_NOFOLLOW)):
        return previews[-1].files.get(real)
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | flags)  # opening a pipe must not wait
    except _NOT_THERE:
        return None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            if stat.S_ISDIR(status.st_mode):
                raise IsADirectoryError(errno.EISDIR, "is a directory, expected a file", path)
            raise OSError(errno.EINVAL, "is not a regular file", path)
        if status.st_size > limit:
            raise OSError(errno.EFBIG, f"is larger than the limit of {limit >> 20} MiB", path)
        data = os.read(descriptor, status.st_size + 1)
        if len(data) != status.st_size:
            while more := os.read(descriptor, 1 << 20):
                data += more
        return data, status.st_mode & 0o7777
    finally:
        os.close(descriptor)
