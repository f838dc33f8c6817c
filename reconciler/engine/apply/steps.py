"""A step is one path going from one content to another. Taking one, and taking it back, leaves every file whole."""

from __future__ import annotations

import errno
import os
from contextlib import nullcontext, suppress
from typing import NamedTuple

from reconciler import disk
from reconciler.documents.values import MISSING, Json, carry
from reconciler.engine.machine.live import Live, format_for, read_node
from reconciler.engine.model import contents
from reconciler.engine.model.claims import Kind
from reconciler.engine.model.contents import FOLDER, Library, MovedError
from reconciler.errors import Address
from reconciler.pi import files, lock

# A dot-name, which pi passes over, and a fixed one, so that the next run can clear it away.
TEMPORARY_NAME = ".reconcile.tmp"
_RACES_TO_LOSE = 500


class Step(NamedTuple):
    """`before` and `after` are MISSING, FOLDER, a link or a file; a file's run bit is in its mode."""

    path: str  # with every link resolved
    before: Json
    after: Json
    mode_before: int = 0
    mode_after: int = 0  # 0 leaves a new file or folder to the umask
    address: Address = ()
    document: tuple[Kind, str] | None = None  # others write to it too, so it is merged value by value

    def reversed(self) -> Step:
        return Step(self.path, self.after, self.before, self.mode_after, self.mode_before, self.address, self.document)


def node_at(path: str, library: Library) -> tuple[Json, int]:
    value, mode = read_node(path, library)
    return without_run_bit(value), mode


def without_run_bit(value: Json) -> Json:
    return contents.file_value(contents.detail_of(value)) if contents.kind_of(value) == "program" else value


def content_of(value: Json, library: Library) -> bytes | None:
    return None if value is MISSING else library.read(contents.detail_of(value))


def take(step: Step, live: Live, *, insist: bool = True) -> None:
    """What someone else changed meanwhile stays. With `insist`, a clash with that raises `MovedError`."""
    if step.document:
        _merge_document(step, step.document, live, insist)
        return
    found, mode = node_at(step.path, live.library)
    if found == step.after:
        if step.before == step.after and step.mode_after not in (0, mode):
            os.chmod(step.path, step.mode_after)
    elif found != step.before:
        if insist:
            raise MovedError(step.path)
    elif found == FOLDER:
        _remove_folder(step.path)
    elif step.after is MISSING:
        os.unlink(step.path)
    elif step.after == FOLDER:
        os.mkdir(step.path, step.mode_after or 0o777)
    elif contents.kind_of(step.after) == "link":
        os.symlink(contents.detail_of(step.after), step.path)
    else:
        data = live.library.read(contents.detail_of(step.after))
        os.replace(write_beside(step.path, data, step.mode_after, replaces=found is not MISSING), step.path)


def temporary_path(path: str) -> str:
    return f"{path.rpartition('/')[0]}/{TEMPORARY_NAME}"


def write_beside(path: str, data: bytes, mode: int, *, replaces: bool) -> str:
    """Write the next content of `path` to a temporary file. Only what replaces something must outlast a power cut."""
    temporary = temporary_path(path)
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
    descriptor = os.open(temporary, flags, mode or 0o666)
    try:
        if replaces:
            with suppress(PermissionError, FileNotFoundError):
                old = os.stat(path)
                os.fchown(descriptor, old.st_uid, old.st_gid)
        if mode:
            os.fchmod(descriptor, mode)
        remaining = memoryview(data)
        while remaining:
            remaining = remaining[os.write(descriptor, remaining) :]
        if replaces:
            os.fsync(descriptor)
    except OSError as error:
        error.filename = path
        raise
    finally:
        os.close(descriptor)
    return temporary


def _remove_folder(path: str) -> None:
    try:
        os.rmdir(path)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise


def _merge_document(step: Step, document: tuple[Kind, str], live: Live, insist: bool) -> None:
    """All slow work is done outside pi's lock. Under it we only check that the file is as we read it, and rename."""
    kind, file = document
    form = format_for(kind, file, live.agent_dir)
    base, target = content_of(step.before, live.library), content_of(step.after, live.library)

    def keep_theirs(_path: object) -> bool:
        if insist:
            raise MovedError(step.path)
        return False

    for _ in range(_RACES_TO_LOSE):
        _, data, view, mode = files.read_document(live.agent_dir, file, form)
        if data == base:
            merged = target
        else:
            carried = carry(form.read(base), form.read(target), view, keep_theirs)
            merged = data if carried is view else form.write(data, carried)
        new_mode = step.mode_after if mode in (0, step.mode_before) and step.mode_after else mode
        if merged == data and (new_mode == mode or data is None):
            return
        temporary = None if merged is None else write_beside(step.path, merged, new_mode, replaces=data is not None)
        with lock.locked(live.path(file)) if form.locked else nullcontext():
            if disk.read(step.path) == data:
                os.replace(temporary, step.path) if temporary else os.unlink(step.path)
                return
        if temporary:
            os.unlink(temporary)
    raise MovedError(step.path)
