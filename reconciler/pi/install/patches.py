"""A series of unified diffs on an installed package, through `git apply`."""

import codecs
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Sequence
from contextlib import suppress

from reconciler import git
from reconciler.disk import REAL
from reconciler.disk.unfinished import Mark
from reconciler.system import folders, processes
from reconciler.system.errors import failure

_NEW = ".reconcile-new"


def as_made(patch: bytes) -> bytes:
    """Undo what an editor or a checkout did to a diff's line ends.

    diff always ends a file's header with LF, so headers that end in CRLF show that the whole patch was converted.
    """
    patch = patch.removeprefix(codecs.BOM_UTF8)
    headers = re.findall(rb"^(\+\+\+ .*)\n@@ ", patch, re.MULTILINE)
    if headers and all(header.endswith(b"\r") for header in headers):
        patch = patch.replace(b"\r\n", b"\n")
    return patch if patch.endswith(b"\n") else patch + b"\n"


def touched_files(patches: Sequence[bytes]) -> set[str]:
    names = set()
    with tempfile.TemporaryDirectory() as scratch:
        for patch in patches:
            # git lists a rename under its new name only, so we ask in both directions.
            for direction in ((), ("--reverse",)):
                finished = _apply(scratch, patch, "--numstat", "-z", *direction)
                if finished.returncode != 0:
                    message = f"git cannot read this as a unified diff:\n{processes.last_words(finished)}"
                    raise failure("invalid-patch", message, hint="make it with `git diff` or `diff -u a/... b/...`")
                names |= {row.split("\t", 2)[-1] for row in finished.stdout.split("\0") if row}
    if outside := [name for name in names if name.startswith("/") or ".." in name.split("/")]:
        raise failure("invalid-patch", f"the patch leads outside its package, to {outside[0]}")
    return names


def misfit(folder: str, applied: Sequence[bytes], wanted: Sequence[bytes]) -> str | None:
    """git's complaint if `applied` could not be taken off and `wanted` put on, tried on a copy."""
    with tempfile.TemporaryDirectory() as scratch:
        _copy(touched_files([*applied, *wanted]), folder, scratch)
        return _swap(scratch, applied, wanted)


def are_only_changes(folder: str, applied: Sequence[bytes]) -> bool:
    """Whether, in a clone, the files that these patches touch hold no other change."""
    names = touched_files(applied)
    with tempfile.TemporaryDirectory() as scratch:
        _copy(names, folder, scratch)
        if _swap(scratch, applied, ()):
            return False
        repository = (f"--git-dir={folder}/.git", f"--work-tree={scratch}", "--literal-pathspecs")
        return git.ask(scratch, "-c", "core.autocrlf=input", *repository, "status", "--porcelain", "--", *names) == ""


def swap(folder: str, applied: Sequence[bytes], wanted: Sequence[bytes], mark: Mark) -> None:
    """Take `applied` off a package and put `wanted` on.

    git works on a copy. The files are then replaced one by one, while `mark` holds what is needed to undo that.
    """
    names = touched_files([*applied, *wanted])
    with tempfile.TemporaryDirectory() as scratch:
        _copy(names, folder, scratch)
        if complaint := _swap(scratch, applied, wanted):
            raise failure("patch-misfit", f"the patch does not fit:\n{complaint}")
        files = {name: (_read(f"{folder}/{name}"), _read(f"{scratch}/{name}")) for name in sorted(names)}
    for name in names:
        if not folders.is_within(os.path.realpath(os.path.dirname(f"{folder}/{name}")), os.path.realpath(folder)):
            raise failure("patch-misfit", f"the patch does not fit: a link on the way to {name} leaves the package")
    mark.begin(folder=folder, files=files)
    try:
        for name, (_, after) in files.items():
            _write(folder, name, after)
    except BaseException:
        undo_unfinished(mark)
        raise
    mark.end()


def is_being_written(folder: str, mark: Mark) -> bool:
    return mark.notes().get("folder") == folder


def undo_unfinished(mark: Mark) -> None:
    """Put back each file that `swap` had replaced, unless it was edited since."""
    notes = mark.notes()
    for name, (before, after) in notes.get("files", {}).items():
        path = f"{notes['folder']}/{name}"
        if os.path.lexists(path + _NEW):
            os.unlink(path + _NEW)
        if _read(path) == after and os.path.isdir(notes["folder"]):
            _write(notes["folder"], name, before)
    mark.end()


def _read(path: str) -> str | None:
    """A file or a link as one text, which JSON can hold: its mode in octal, a space, and its content or target."""
    if not (os.path.islink(path) or os.path.isfile(path)):
        return None
    content = os.readlink(path) if os.path.islink(path) else (REAL.read(path) or b"").decode("latin-1")
    return f"{os.lstat(path).st_mode:o} {content}"


def _write(folder: str, name: str, stored: str | None) -> None:
    path = f"{folder}/{name}"
    if stored == _read(path):
        return
    if stored is None:
        os.unlink(path)
        with suppress(OSError):  # As git does, remove the folders that this leaves empty.
            while (path := os.path.dirname(path)) != folder:
                os.rmdir(path)
        return
    mode, _, content = stored.partition(" ")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if stat.S_ISLNK(int(mode, 8)):
        os.symlink(content, path + _NEW)
    else:
        with open(path + _NEW, "wb") as file:
            file.write(content.encode("latin-1"))
        os.chmod(file.name, stat.S_IMODE(int(mode, 8)))
        # A newer file would pass for the user's edit, and one of the same age for unchanged.
        if old := REAL.info(path) or REAL.info(f"{folder}/package.json"):
            os.utime(file.name, (old.st_atime, old.st_mtime - 1))
    os.replace(path + _NEW, path)


def _copy(names: set[str], folder: str, scratch: str) -> None:
    for name in names:
        if REAL.is_file(f"{folder}/{name}") or REAL.is_link(f"{folder}/{name}"):
            os.makedirs(os.path.dirname(f"{scratch}/{name}"), exist_ok=True)
            shutil.copy(f"{folder}/{name}", f"{scratch}/{name}", follow_symlinks=False)


def _swap(folder: str, applied: Sequence[bytes], wanted: Sequence[bytes]) -> str | None:
    steps = [(patch, ["--reverse"]) for patch in reversed(applied)] + [(patch, []) for patch in wanted]
    for patch, direction in steps:
        finished = _apply(folder, patch, *direction)
        if finished.returncode != 0:
            return processes.last_words(finished)
    return None


def _apply(folder: str, patch: bytes, *options: str) -> processes.Finished:
    # Inside another repository, git would skip the patch and exit 0.
    ceiling = os.path.dirname(os.path.realpath(folder))
    arguments = ("apply", "--whitespace=nowarn", *options)
    return git.run(folder, *arguments, stdin=os.fsdecode(patch), GIT_CEILING_DIRECTORIES=ceiling)
