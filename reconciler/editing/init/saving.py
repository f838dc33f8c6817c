"""Saving a capture in a folder: all of it or none, and never over anything."""

import os
from contextlib import suppress

from reconciler.capture.tree import Capture, Content, Copy
from reconciler.disk import REAL
from reconciler.editing.init.items import others_in
from reconciler.editing.init.writing import profile_text
from reconciler.profile.loading import DEFAULT_FILE, display_name
from reconciler.system.errors import Notice, ReconcileError, failure


def require_room(folder: str) -> None:
    profile = os.path.join(folder, DEFAULT_FILE)
    if os.path.lexists(profile):
        hint = "name another folder, or print one part with `reconcile init --print ADDRESS`"
        raise failure("profile-exists", f"{display_name(profile)} exists, and is never overwritten", hint=hint)
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise failure("file-exists", f"{display_name(folder)} is not a folder")


def save(capture: Capture, folder: str) -> list[str]:
    """Returns what was written, by its path from `folder`. A file that is already there as it would be is kept."""
    require_room(folder)
    # A path such as `../skills` cannot be looked at through a folder that is not there yet.
    made: list[str] = []
    try:
        _make_folder(folder, made)
        return _write(capture, folder, made)
    except BaseException:
        for path in reversed(made):
            with suppress(OSError):
                (os.rmdir if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)
        raise


def _write(capture: Capture, folder: str, made: list[str]) -> list[str]:
    in_the_way = [display_name(f"{folder}/{copy.path}") for copy in capture.copies if _is_in_the_way(copy, folder)]
    if in_the_way:
        hint = "move it away, or name another folder"
        raise ReconcileError(
            *(Notice("file-exists", f"{path} exists, and is never overwritten", hint=hint) for path in in_the_way)
        )
    contents = {path: each for path, each in capture.contents.items() if not os.path.lexists(f"{folder}/{path}")}
    text = profile_text(capture, folder)
    contents[DEFAULT_FILE] = Content(text.encode(), is_program=False)  # last, so that a killed run can be repeated
    for path, content in contents.items():
        _create(f"{folder}/{path}", content, made)
    return list(contents)


def _is_in_the_way(copy: Copy, folder: str) -> bool:
    target = f"{folder}/{copy.path}"
    if not os.path.lexists(target) or os.path.realpath(target) == os.path.realpath(copy.origin):
        return False
    holds_more = not copy.is_in_place and bool(others_in(folder, copy.path, [copy]))
    if holds_more or os.path.isdir(target) != os.path.isdir(copy.origin):
        return True
    return any(_differs(f"{folder}/{path}", content) for path, content in copy.contents.items())


def _differs(path: str, content: Content) -> bool:
    if not os.path.lexists(path) or (os.path.islink(path) and os.readlink(path) == content.link):
        return False
    found = REAL.read_with_mode(path) if os.path.isfile(path) else None
    return found is None or (content.data, content.is_program) != (found[0], bool(found[1] & 0o100))


def _create(path: str, content: Content, made: list[str]) -> None:
    _make_folder(os.path.dirname(path), made)
    if content.link:
        os.symlink(content.link, path)
        made.append(path)
        return
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if content.is_program else 0o666)
    made.append(path)
    with open(descriptor, "wb") as file:
        file.write(content.data)


def _make_folder(folder: str, made: list[str]) -> None:
    if not os.path.isdir(folder):
        _make_folder(os.path.dirname(folder), made)
        os.mkdir(folder)
        made.append(folder)
