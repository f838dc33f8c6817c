"""git's own three-way merge of one text."""

import os
import tempfile
from pathlib import Path

from reconciler.git.command import explain, run

_MOST_CONFLICTS = 127  # `git merge-file` exits with their number, and with a higher code where it fails.


def merge_texts(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """The changes of both sides together, or None where they overlap."""
    with tempfile.TemporaryDirectory(prefix="reconcile-") as scratch:
        for name, data in (("ours", ours), ("base", base), ("theirs", theirs)):
            Path(scratch, name).write_bytes(data)
        finished = run(scratch, "merge-file", "--stdout", "--quiet", "ours", "base", "theirs")
    if not 0 <= finished.returncode <= _MOST_CONFLICTS:
        raise explain(finished, "git could not merge the two versions")
    return None if finished.returncode else os.fsencode(finished.stdout)
