"""A series of unified diffs on an installed package, through `git apply`."""

import codecs
import os
import re
import shutil
import tempfile
from collections.abc import Sequence

from reconciler import git
from reconciler.disk import REAL
from reconciler.system import processes
from reconciler.system.errors import failure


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


def swap(folder: str, applied: Sequence[bytes], wanted: Sequence[bytes]) -> None:
    """Take `applied` off a package and put `wanted` on. git refuses to write behind a link, and so to leave it."""
    if complaint := _swap(folder, applied, wanted):
        raise failure("patch-misfit", f"the patch does not fit:\n{complaint}")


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
    # Inside a repository, git would skip the patch and exit 0, or convert its line ends.
    return git.run(folder, "apply", "--whitespace=nowarn", *options, stdin=os.fsdecode(patch), GIT_DIR=os.devnull)
