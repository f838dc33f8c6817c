"""Sleeping until something that a plan read has changed. An event only means "look at the signatures"."""

import os
import stat
import time
from collections.abc import Callable

import watchfiles

from reconciler.disk import trail
from reconciler.system import folders

Signatures = dict[tuple[str, bool], trail.Signature]
_QUIET_MS = 100  # a save, a checkout or an `rm -r` is over once nothing has happened for this long
_BURST_MS = 300
_TICK_MS = 300
_SWEEP = 30.0  # We also look every so many seconds, since network file systems send no events.


def wait(signatures: Signatures, is_due: Callable[[], bool]) -> None:
    """Return once a signature has moved or `is_due`."""
    while not (is_due() or trail.has_moved(signatures)):
        try:
            _listen(signatures, is_due)
        except FileNotFoundError:  # a folder went just as its watch was set
            time.sleep(_QUIET_MS / 1000)
        except (OSError, RuntimeError, ValueError):  # the system is out of watches, or a name is not UTF-8
            until = time.monotonic() + _SWEEP
            while time.monotonic() < until and not (is_due() or trail.has_moved(signatures)):
                time.sleep(2 * _TICK_MS / 1000)


def _listen(signatures: Signatures, is_due: Callable[[], bool]) -> None:
    """The watches are set afresh each time, since one on a folder that was deleted and made again is silent."""
    watched, names, listed = _places(signatures)
    batches = watchfiles.watch(
        *watched,
        watch_filter=None,
        debounce=_BURST_MS,
        step=_QUIET_MS,
        rust_timeout=_TICK_MS,
        yield_on_timeout=True,
        recursive=False,
        ignore_permission_denied=True,
    )
    sweep_at = 0.0  # The first look is at once, since a change from before the watches were set sent no event.
    try:
        for events in batches:
            if is_due() or any(path in names or os.path.dirname(path) in listed for _, path in events):
                return
            if time.monotonic() >= sweep_at:
                if trail.has_moved(signatures):
                    return
                sweep_at = time.monotonic() + _SWEEP
    finally:
        batches.close()


def _places(signatures: Signatures) -> tuple[set[str], set[str], set[str]]:
    """The real paths of the folders to watch, of the entries that matter, and of the folders whose entries all do."""
    real = {folder: os.path.realpath(folder) for folder in {os.path.dirname(path) for path, _ in signatures}}
    home = os.path.realpath(folders.home())
    watched, names, listed = set(), set(), set()
    for (path, is_listed), signature in signatures.items():
        folder, name = os.path.split(path)
        names.add(os.path.join(real[folder], name))
        if is_listed:
            listed.add(os.path.realpath(path))
        # Folders such as /tmp and /Users are busy, and only lie on the way.
        if folders.is_within(real[folder], home) or not (signature and stat.S_ISDIR(signature[0])):
            watched.add(real[folder])
    return {each for each in watched | listed if os.path.isdir(each) and not folders.is_root(each)}, names, listed
