"""Saving a capture in a folder, all of it or none and never over anything, and saying what it holds."""

import os

from reconciler.capture.tree import Capture, CopiedFile, Copy, is_declared
from reconciler.capture.trees import LOGINS, others_in
from reconciler.disk import REAL
from reconciler.documents.values import as_map
from reconciler.editing.files import ProfileFiles
from reconciler.editing.init.writing import declared_sections, profile_text
from reconciler.profile.loading import DEFAULT_FILE, display_name
from reconciler.sections.registry import SECTIONS
from reconciler.system.errors import Notice, ReconcileError, failure
from reconciler.system.wording import counted, listed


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
    folder = os.path.realpath(folder)
    in_the_way = [display_name(f"{folder}/{copy.path}") for copy in capture.copies if _is_in_the_way(copy, folder)]
    if in_the_way:
        hint = "move it away, or name another folder"
        raise ReconcileError(
            *(Notice("file-exists", f"{path} exists, and is never overwritten", hint=hint) for path in in_the_way)
        )
    contents = {path: each for path, each in capture.contents.items() if not os.path.lexists(_at(folder, path))}
    text = profile_text(capture, folder)
    contents[DEFAULT_FILE] = CopiedFile(text.encode(), is_program=False)  # last, so that a killed run can be repeated
    files = ProfileFiles(REAL)
    for path, content in contents.items():
        files.create(_at(folder, path), content.data, executable=content.is_program, link=content.link)
    files.save()
    return list(contents)


def _at(folder: str, path: str) -> str:
    """A path such as `../skills` cannot be looked at through a folder that is not there yet."""
    return os.path.normpath(f"{folder}/{path}")


def _is_in_the_way(copy: Copy, folder: str) -> bool:
    target = _at(folder, copy.path)
    if not os.path.lexists(target) or os.path.realpath(target) == os.path.realpath(copy.origin):
        return False
    holds_more = not copy.is_in_place and bool(others_in(folder, copy.path, [copy]))
    if holds_more or os.path.isdir(target) != os.path.isdir(copy.origin):
        return True
    return any(_differs(_at(folder, path), content) for path, content in copy.contents.items())


def _differs(path: str, content: CopiedFile) -> bool:
    if not os.path.lexists(path) or (os.path.islink(path) and os.readlink(path) == content.link):
        return False
    found = REAL.read_with_mode(path) if os.path.isfile(path) else None
    return found is None or (content.data, content.is_program) != (found[0], bool(found[1] & 0o100))


_NAMED_AT_MOST = 6
# These warnings are about something that the profile names, and that only this machine has.
_GAP_CODES = (
    *("local-package", "package-missing", "outside-path", "dead-path", "machine-path"),
    *("outside-link", "git-ignored", "local-changes", "outside-import"),
)


def what_was_captured(capture: Capture) -> list[str]:
    """A few words for each section, such as `3 skills`."""
    parts = []
    for name in declared_sections(capture):
        things = {key: value for key, value in as_map(capture.tree[name]).items() if is_declared(value)}
        summary, noun = SECTIONS[name].spelling.summary, SECTIONS[name].inspecting.noun
        parts.append(summary(things) if summary else counted(len(things), noun) if noun else name)
    return list(filter(None, parts))


def what_was_passed_over(capture: Capture) -> list[str]:
    """Each kind, with its names."""
    names: dict[str, list[str]] = {}
    for name, kind in capture.passed_over.items():
        names.setdefault(kind, []).append(name)
    return [kind if each == [kind] else f"{kind} ({listed(each, _NAMED_AT_MOST)})" for kind, each in names.items()]


def gaps_of(capture: Capture) -> list[Notice]:
    """Each thing that the next machine will lack, with what to do about it."""
    gaps = [*capture.skipped, *filter(is_gap, capture.warnings)]
    if logins := [name for name, kind in capture.passed_over.items() if kind == LOGINS]:
        message = f"your logins ({', '.join(logins)}), which are secret"
        gaps.append(Notice("secret", message, hint="log in again there, with /login in pi"))
    return [gap._replace(hint=gap.hint or "put it right here and capture it again, or set it up there") for gap in gaps]


def is_gap(warning: Notice) -> bool:
    return warning.code in _GAP_CODES
