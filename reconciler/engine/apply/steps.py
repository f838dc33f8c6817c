"""Taking steps on the disk. Every file is whole before a step, after it, and if it is cut short."""

import errno
import os
from contextlib import nullcontext, suppress

from reconciler.disk import REAL
from reconciler.documents.values import MISSING, carry
from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.contents import FOLDER
from reconciler.engine.model.location import Kind
from reconciler.engine.model.step import MovedError, Step
from reconciler.engine.store.writing import temporary_path, write_beside, write_file
from reconciler.pi import files, lock
from reconciler.system import folders, native

_MERGE_ATTEMPTS = 500


def take_all(steps: list[Step], live: Live) -> None:
    start = 0
    while start < len(steps):
        end = _end_of_new_folder(steps, start)
        if not (end > start + 1 and _make_whole(steps[start:end], live)):
            for step in steps[start:end]:
                take(step, live)
        start = end


def _end_of_new_folder(steps: list[Step], start: int) -> int:
    """The index after this step, and after those that follow it to fill the folder that it makes."""
    end, inside = start + 1, steps[start].path + "/"
    if steps[start].before is MISSING and steps[start].after == FOLDER:
        while end < len(steps) and steps[end].path.startswith(inside) and _only_creates(steps[end]):
            end += 1
    return end


def _only_creates(step: Step) -> bool:
    return step.before is MISSING and not step.document and (step.after == FOLDER or contents.is_regular(step.after))


def _make_whole(steps: list[Step], live: Live) -> bool:
    """Fill a new folder beside its place, and rename it. pi never sees half a skill, and no file needs a rename.

    If anything is in the way, this does nothing and returns False. Taking the steps one by one then finds out what.
    """
    folder = steps[0].path
    aside = temporary_paths(folder, live)[1]
    try:
        for step in steps:
            path = aside + step.path[len(folder) :]
            if contents.is_regular(step.after):
                write_file(path, live.library.read(step.after.detail), step.mode_after)
            else:
                os.mkdir(path, step.mode_after or 0o777)
        if not os.path.lexists(folder):
            os.replace(aside, folder)
            return True
    except OSError:
        pass
    folders.remove(aside)
    return False


def temporary_paths(path: str, live: Live) -> tuple[str, str]:
    """The file and the folder that a step which is cut short may leave beside this path."""
    return temporary_path(path, live.writer), temporary_path(path, f"{live.writer}.folder")


def take(step: Step, live: Live, *, insist: bool = True) -> None:
    """Take a step, but never overwrite what someone else has changed since the plan.

    With `insist`, such a change raises `MovedError`. Without it, the step is passed over.
    """
    if step.document:
        _merge_document(step, step.document, live, insist)
        return
    found, mode = live.read_for_step(step.path)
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
        with suppress(FileExistsError):  # A run for another agent directory has just made it.
            os.mkdir(step.path, step.mode_after or 0o777)
    elif contents.is_link(step.after):
        os.symlink(step.after.detail, step.path)
    else:
        data = live.library.read(step.after.detail)
        os.replace(
            write_beside(step.path, data, step.mode_after, replaces=found is not MISSING, writer=live.writer), step.path
        )


def _remove_folder(path: str) -> None:
    try:
        os.rmdir(path)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise


def _merge_document(step: Step, document: tuple[Kind, str], live: Live, insist: bool) -> None:
    """All slow work is done outside pi's lock. Under it we only check that the file is as we read it, and rename."""
    kind, file = document
    form = live.format_of(kind, file)
    base, target = live.library.read_file(step.before), live.library.read_file(step.after)

    def keep_theirs(_path: object) -> bool:
        if insist:
            raise MovedError(step.path)
        return False

    for _ in range(_MERGE_ATTEMPTS):
        _, data, keyed, mode = files.read_document(*os.path.split(step.path), form)
        if data == base:
            merged = target
        else:
            carried = carry(form.read(base), form.read(target), keyed, keep_theirs)
            merged = data if carried is keyed else form.write(data, carried)
        new_mode = step.mode_after if mode in (0, step.mode_before) and step.mode_after else mode
        if merged == data and (new_mode == mode or data is None):
            return
        temporary = None
        if merged is not None:
            temporary = write_beside(step.path, merged, new_mode, replaces=data is not None, writer=live.writer)
        # Runs for two agent directories may merge into one file, and share no other lock.
        with (
            native.folder_locked(os.path.dirname(step.path)),
            lock.locked(live.path(file)) if form.locked else nullcontext(),
        ):
            if REAL.read(step.path) == data:
                if temporary:
                    os.replace(temporary, step.path)
                else:
                    os.unlink(step.path)
                return
        if temporary:
            os.unlink(temporary)
    raise MovedError(step.path)
