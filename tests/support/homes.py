"""Where the tests' homes lie. In memory, an apply takes a fraction of the time that it takes on a disk."""

import itertools
import os
import shutil
import sys
from pathlib import Path

MEMORY = "/dev/shm"
_ROOM_NEEDED = 2 * 2**30  # Some tests install a whole pi.
_numbers = itertools.count()


def memory_is_usable():
    """A container often has only a few megabytes there, and may forbid running programs from it."""
    if sys.platform != "linux" or not os.access(MEMORY, os.W_OK):
        return False
    return shutil.disk_usage(MEMORY).free > _ROOM_NEEDED and not os.statvfs(MEMORY).f_flag & os.ST_NOEXEC


def new_home(parent):
    """pytest's `mktemp` would list all the earlier homes to find a free name."""
    folder = Path(parent, f"home{next(_numbers)}")
    folder.mkdir(mode=0o700)
    return folder
