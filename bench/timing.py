"""Paired timing, so that a change in the machine's load hits both sides of a ratio."""

from __future__ import annotations

import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

# `make bench` installs a built wheel beside this interpreter, as users have it.
RECONCILE = str(Path(sys.executable).with_name("reconcile"))
BARE_PYTHON = [sys.executable, "-c", "pass"]

Trial = Callable[[], float]


class Row(NamedTuple):
    """One target: `ours / theirs` may be at most `limit`."""

    work: str
    peer: str
    ours: float
    theirs: float
    limit: float | None
    unit: str = "s"


def process(
    command: Sequence[str], env: Mapping[str, str], *, stdin: bytes = b"", cwd: Path | None = None, exit_code: int = 0
) -> Trial:
    """A trial that times a whole process, which must end with this exit code."""

    def trial() -> float:
        start = time.perf_counter()
        finished = subprocess.run(command, env=env, cwd=cwd, input=stdin, capture_output=True)
        if finished.returncode != exit_code:
            raise subprocess.CalledProcessError(finished.returncode, command, finished.stdout, finished.stderr)
        return time.perf_counter() - start

    return trial


def cpu_time(trial: Trial) -> Trial:
    """The same trial, by the CPU time of its processes, on which other load has little effect."""

    def children() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    def measured() -> float:
        start = children()
        trial()
        return children() - start

    return measured


def medians(*trials: Trial, rounds: int = 11) -> list[float]:
    """The median seconds of each trial, taken in turn after one round to warm the caches."""
    samples = [[trial() for trial in trials] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*samples, strict=True)]
