"""Writing a file so that it is whole at every moment: beside its place first, and then by a rename."""

import os
from contextlib import suppress

from reconciler.system import folders

TEMPORARY_SUFFIX = ".reconcile.tmp"


def temporary_path(path: str, writer: str = "") -> str:
    """The file to write before renaming it to `path`. Its name starts with a dot, so pi passes over it.

    Each agent directory is a `writer` with one fixed name, so two of them never share a file, and the next run of one
    can clear away what its killed run left.
    """
    return f"{path.rpartition('/')[0]}/{'.' + writer if writer else ''}{TEMPORARY_SUFFIX}"


def write_beside(path: str, data: bytes, mode: int, *, replaces: bool, writer: str = "") -> str:
    """Write the next content of `path` to a temporary file, and return that."""
    temporary = temporary_path(path, writer)
    try:
        write_file(temporary, data, mode, path if replaces else None)
    except OSError as error:
        error.filename = path
        raise
    return temporary


def write_file(path: str, data: bytes, mode: int, to_replace: str | None = None) -> None:
    """Only what is to replace another file must outlast a power cut. It gets that one's owner."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, mode or 0o666)
    try:
        if to_replace:
            with suppress(PermissionError, FileNotFoundError):
                old = os.stat(to_replace)
                os.fchown(descriptor, old.st_uid, old.st_gid)
        if mode:
            os.fchmod(descriptor, mode)
        remaining = memoryview(data)
        while remaining:
            remaining = remaining[os.write(descriptor, remaining) :]
        if to_replace:
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_private(path: str, data: bytes) -> None:
    folders.make_private_dir(os.path.dirname(path))
    os.replace(write_beside(path, data, 0o600, replaces=True), path)
