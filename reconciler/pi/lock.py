"""pi's lock protocol: a directory beside the file, stale after ten seconds."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from reconciler.system.errors import failure

STALE_AFTER = 10.0
PATIENCE = STALE_AFTER + 2  # This is long enough for an abandoned lock to go stale.


AUTH_STALE_AFTER = 30  # pi allows more time for the lock on auth.json.


def lock_path(file: str) -> str:
    return file + ".lock"


def lock_age(file: str) -> float | None:
    """Seconds since the lock was taken or refreshed; None where it is free."""
    try:
        return time.time() - os.stat(lock_path(file)).st_mtime
    except OSError:
        return None


@contextmanager
def locked(file: str) -> Iterator[None]:
    """Hold the lock. A starting pi gives up after 0.2 s, so the block must do no more than compare and rename."""
    path = lock_path(file)
    deadline = time.monotonic() + PATIENCE
    while not _take(file):
        if os.path.isfile(path):
            raise failure(
                "pi-lock", f"{path} is a file, so neither pi nor reconcile can take the lock", hint="delete it"
            )
        if time.monotonic() > deadline:
            raise failure("pi-lock", f"another program keeps holding {path}", hint="try again when it is done")
        time.sleep(0.005)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            os.rmdir(path)


def _take(file: str) -> bool:
    try:
        os.mkdir(lock_path(file))
    except FileExistsError:
        if (lock_age(file) or 0) > STALE_AFTER:
            with suppress(OSError):
                os.rmdir(lock_path(file))
        return False
    return True
