"""File operations on Windows that answer as they do on Linux: with `/` in paths, with links, and with private modes.

A junction counts as a link. A file is private (mode 0600) if its access list lets in only its user, the system and
the administrators. No file has a run bit. `windows_imports.py` puts these functions in the place of Python's own.
"""

import errno
import ntpath
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Self

assert sys.platform == "win32"

import _winapi

from reconciler.system import windows_access

O_NOFOLLOW = 1 << 30  # Windows has no flag with this value.
_PATIENCE = 3.0  # seconds for which a virus scanner, an editor or pi may hold a file
_HELD = "another program holds it open, or you may not change it; close that program and try again"
_NO_LINK = "Windows cannot make this link; copy instead of linking, or turn on Developer Mode"


def slashed(path: str) -> str:
    """The one spelling of a path inside this program: `C:/Users/me`, or `//server/share`."""
    path = path.replace("\\", "/")
    if path.startswith("//?/"):
        path = "//" + path[8:] if path.startswith("//?/UNC/") else path[4:]
    return path[0].upper() + path[1:] if path[1:3] == ":/" else path


def with_slashes(function: Callable[..., str]) -> Callable[..., str]:
    """A bare `C:` is what cutting a path at a slash leaves of its root, and never that drive's working directory."""

    def call(*paths: Any, **options: Any) -> str:
        whole = (f"{path}/" if isinstance(path, str) and path[1:] == ":" else path for path in paths)
        return slashed(function(*whole, **options))

    return call


def isabs(path: str) -> bool:
    path = slashed(os.fspath(path))
    return path[:1] == "/" or path[1:3] == ":/"


def split(path: str) -> tuple[str, str]:
    return ntpath.split(slashed(os.fspath(path)))


def relpath(path: str, start: str = ".") -> str:
    try:
        return ntpath.relpath(path, start)
    except ValueError:  # No relative path leads to another drive.
        return ntpath.abspath(path)


def commonpath(paths: list[str]) -> str:
    try:
        return slashed(ntpath.commonpath(paths))
    except ValueError:
        return "/"


def _is_link(info: os.stat_result) -> bool:
    return info.st_reparse_tag in (stat.IO_REPARSE_TAG_SYMLINK, stat.IO_REPARSE_TAG_MOUNT_POINT)


def islink(path: str) -> bool:
    try:
        return _is_link(os.lstat(path))
    except (OSError, ValueError):
        return False


def symlink(target: str, path: str) -> None:
    """A symbolic link takes Developer Mode or an administrator. A junction does not, but is only for folders."""
    leads_to = ntpath.abspath(ntpath.join(ntpath.dirname(path), target))
    try:
        os.symlink(ntpath.normpath(target), path, target_is_directory=ntpath.isdir(leads_to))
    except FileExistsError:
        raise
    except OSError:
        if isabs(target) and ntpath.isdir(leads_to):
            try:
                _winapi.CreateJunction(leads_to, os.fspath(path))
            except OSError:
                with suppress(OSError):  # On a disk without junctions, an empty folder is left.
                    os.rmdir(path)
    if not islink(path):
        raise OSError(errno.EPERM, _NO_LINK, path)


def status(path: Any, *, follow_symlinks: bool = True) -> Any:
    """`os.stat`, also of a descriptor. Only then is the access list read, which would otherwise take a second open."""
    info = _missing_if_misnamed(os.stat, path, follow_symlinks=follow_symlinks)
    if not follow_symlinks and _is_link(info):
        mode = stat.S_IFLNK | 0o777
    elif stat.S_ISDIR(info.st_mode):
        mode = stat.S_IFDIR | 0o755
    elif stat.S_ISREG(info.st_mode):
        mode = info.st_mode & (~0o177 if isinstance(path, int) and windows_access.is_private(path) else ~0o133)
    else:
        return info
    named = {name: getattr(info, name) for name in dir(info) if name.startswith("st_") and "time" in name}
    return os.stat_result((mode, *info[1:]), named)


def chmod(path: str, mode: int) -> None:
    """Only the private modes mean anything. With any other, the file keeps the list that its folder gives it."""
    if not mode & 0o077 and not windows_access.is_private(path):
        windows_access.make_private(path)


def mkdir(path: str, mode: int = 0o777) -> None:
    patiently(os.mkdir)(path)  # pi's lock is a folder, and one that is just being deleted is still in the way.
    chmod(path, mode)


def makedirs(path: str, mode: int = 0o777, exist_ok: bool = False) -> None:
    is_new = not ntpath.isdir(path)
    os.makedirs(path, exist_ok=exist_ok)
    if is_new:
        chmod(path, mode)


def open_descriptor(path: str, flags: int, mode: int = 0o777) -> int:
    if flags & O_NOFOLLOW and islink(path):
        raise OSError(errno.ELOOP, "is a link", path)
    if ntpath.isdir(path):
        raise IsADirectoryError(errno.EISDIR, "is a directory, expected a file", path)
    descriptor: int = _missing_if_misnamed(patiently(os.open), path, flags & ~O_NOFOLLOW | os.O_BINARY)
    try:
        if flags & os.O_CREAT:
            chmod(path, mode)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def unlink(path: str) -> None:
    with suppress(OSError):
        if not islink(path):
            os.chmod(path, stat.S_IWRITE)  # Windows deletes no read-only file, and git makes many.
    patiently(os.unlink)(path)


def patiently(action: Callable[..., Any]) -> Callable[..., Any]:
    """Windows refuses to replace, move or delete what any program has open, which is seldom for long."""

    def call(*arguments: Any) -> Any:
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                return action(*arguments)
            except PermissionError as error:
                if time.monotonic() > deadline:
                    raise PermissionError(errno.EACCES, _HELD, error.filename2 or error.filename) from None
                time.sleep(0.05)

    return call


def _missing_if_misnamed(action: Callable[..., Any], path: Any, *arguments: Any, **options: Any) -> Any:
    """Nothing can lie at a path with a sign such as `*` in it."""
    try:
        return action(path, *arguments, **options)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path) from None


class _Entry:
    def __init__(self, entry: os.DirEntry[str]) -> None:
        self._entry, self.name, self.path = entry, entry.name, slashed(entry.path)

    def __fspath__(self) -> str:
        return self.path

    def is_symlink(self) -> bool:
        return _is_link(self._entry.stat(follow_symlinks=False))

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return follow_symlinks and ntpath.isdir(self.path) if self.is_symlink() else self._entry.is_dir()

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._entry.is_file(follow_symlinks=follow_symlinks)

    def stat(self, *, follow_symlinks: bool = True) -> Any:
        return status(self.path, follow_symlinks=follow_symlinks)


class FolderScan(list[_Entry]):
    """`os.scandir`."""

    def __init__(self, folder: str) -> None:
        super().__init__(map(_Entry, _missing_if_misnamed(os.scandir, folder)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        pass


def walk(top: str) -> Iterator[tuple[str, list[str], list[str]]]:
    for parent, children, names in os.walk(top):
        yield slashed(parent), children, names
        children[:] = [child for child in children if not islink(f"{parent}/{child}")]


def is_allowed(path: str, mode: int) -> bool:
    """`os.access`. A file's ending says whether it is a program."""
    is_runnable = ntpath.isdir(path) or ntpath.splitext(path)[1].lower() in _PROGRAM_ENDINGS
    return os.access(path, mode) and (is_runnable or not mode & os.X_OK)


_PROGRAM_ENDINGS = (".com", ".exe", ".bat", ".cmd")


def program_files(path: str) -> list[str]:
    """The files that a program's name may stand for. npm puts a shell script with no ending beside each `.cmd`."""
    return [path] if path.lower().endswith(_PROGRAM_ENDINGS) else [path + ending for ending in _PROGRAM_ENDINGS]


def which(name: str, path: str | None = None) -> str | None:
    """Unlike Windows itself, this never looks in the working directory, which may be a stranger's repository."""
    searched = os.get_exec_path() if path is None else path.split(os.pathsep)
    places = [name] if "/" in slashed(name) else [ntpath.join(each.strip('"'), name) for each in searched if each]
    return next((slashed(file) for place in places for file in program_files(place) if ntpath.isfile(file)), None)
