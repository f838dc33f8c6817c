"""The one door through which planning reads files. Whoever reads for a profile is given the `Disk` to read from."""

from __future__ import annotations

import errno
import os
import stat

from reconciler.disk import trail

_NOT_THERE = (FileNotFoundError, NotADirectoryError)
LARGEST_FILE = 1 << 30


class Disk:
    """The real disk. A subclass may refuse some reads, or show files that are not saved yet."""

    def require_readable(self, path: str, *, follow: bool = True) -> None:
        """Raise if a profile may not read this path."""

    def real_path(self, path: str, *, follow: bool = True) -> str:
        """The path with its links resolved. Without `follow`, a link at its very end is not."""
        folder, name = os.path.split(path)
        if follow or name in ("", ".", ".."):
            return os.path.realpath(path)
        return os.path.join(os.path.realpath(folder), name)

    def link_text(self, path: str) -> str:
        """What a link says. It is empty for anything else."""
        trail.note(path)
        try:
            return os.readlink(path)
        except (OSError, ValueError):
            return ""

    def mode(self, path: str) -> int:
        """The type and permissions of what the path leads to, or 0 if it leads to nothing that can be seen."""
        trail.note(path)
        try:
            return os.stat(path).st_mode
        except (OSError, ValueError):
            return 0

    def exists(self, path: str) -> bool:
        return self.mode(path) != 0

    def is_file(self, path: str) -> bool:
        return stat.S_ISREG(self.mode(path))

    def is_dir(self, path: str) -> bool:
        return stat.S_ISDIR(self.mode(path))

    def is_link(self, path: str) -> bool:
        return self.link_text(path) != ""

    def info(self, path: str) -> os.stat_result | None:
        trail.note(path)
        try:
            return os.stat(path)
        except _NOT_THERE:
            return None

    def listing(self, folder: str) -> list[os.DirEntry[str]]:
        """A folder's entries by name; none where it is missing."""
        self.require_readable(folder)
        trail.note(folder, listed=True)
        try:
            with os.scandir(folder) as found:
                entries = sorted(found, key=lambda entry: entry.name)
        except _NOT_THERE:
            return []
        if trail.is_open():
            for entry in entries:
                if entry.is_symlink():  # What a link leads to can change while its folder does not.
                    trail.note(entry.path)
        return entries

    def read(self, path: str, limit: int = LARGEST_FILE) -> bytes | None:
        """A file's content, or None where it is missing."""
        found = self.read_with_mode(path, limit)
        return found and found[0]

    def read_text(self, path: str) -> str:
        """A file's text, which is empty where it is missing."""
        return (self.read(path) or b"").decode(errors="replace")

    def read_or_empty(self, path: str) -> bytes:
        """A file's content, or nothing if it cannot be read either. pi passes over such a file."""
        try:
            return self.read(path) or b""
        except OSError:
            return b""

    def read_object(self, path: str) -> dict[str, object]:
        """A JSON object, or an empty one where the file is missing or broken, which is how pi and npm read theirs."""
        import json  # `status` imports this module, and cannot afford it.

        try:
            value = json.loads(self.read_or_empty(path).decode("utf-8-sig"))
        except (ValueError, RecursionError):
            return {}
        return value if isinstance(value, dict) else {}

    def package_json(self, folder: str) -> dict[str, object]:
        return self.read_object(os.path.join(folder, "package.json"))

    def read_with_mode(self, path: str, limit: int = LARGEST_FILE, *, follow: bool = True) -> tuple[bytes, int] | None:
        """Without `follow`, a link raises ELOOP."""
        self.require_readable(path, follow=follow)
        trail.note(path)
        flags = os.O_NONBLOCK if follow else os.O_NONBLOCK | os.O_NOFOLLOW  # Opening a pipe must not wait.
        try:
            descriptor = os.open(path, os.O_RDONLY | flags)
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


REAL = Disk()  # For what no profile has a say in, such as pi's own package, our state and the download cache.
