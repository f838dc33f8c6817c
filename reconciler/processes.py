"""Running other programs to completion, so that none outlives its caller or waits for a keyboard."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence

from reconciler.errors import failure

Finished = subprocess.CompletedProcess[str]
_TIME_TO_TIDY_UP = 3


def run(
    command: Sequence[str],
    *,
    cwd: str | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    timeout: float = 900,
) -> Finished:
    """Run `command` in its own process group, which is ended on a time-out or an interrupt."""
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            command, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
    except OSError as error:
        raise failure("cannot-run", f"cannot run {command[0]}: {error.strerror}") from error
    with process:
        try:
            out, err = process.communicate(os.fsencode(stdin), timeout)
        except BaseException as error:
            _end(process)
            if isinstance(error, subprocess.TimeoutExpired):
                name = os.path.basename(command[0])
                raise failure("timeout", f"{name} did not finish within {timeout:g} s") from error
            raise
    return subprocess.CompletedProcess(command, process.returncode, os.fsdecode(out), os.fsdecode(err))


def _end(process: subprocess.Popen[bytes]) -> None:
    """Interrupt it first, so that it can end its own children and tidy up."""
    try:
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGINT)
            process.wait(_TIME_TO_TIDY_UP)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def last_words(finished: Finished, lines: int = 8) -> str:
    """The end of what a failed program said, for an error message."""
    said = [line for line in (finished.stderr.strip() or finished.stdout).split("\n") if line.strip()]
    return "\n".join(said[-lines:]) or f"exit status {finished.returncode}"


def marked(setting: str) -> set[int]:
    """The processes whose environment holds this text. A daemon leaves its parent, but keeps its environment."""
    mark = os.fsencode(setting)
    if sys.platform == "darwin":  # where `ps -E` adds the environment to the command
        table = subprocess.run(["/bin/ps", "-xEww", "-o", "pid=,command="], capture_output=True).stdout
        return {int(row.split()[0]) for row in table.split(b"\n") if mark in row and row.split()[0].isdigit()}
    found = set()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
            if mark in file.read():
                found.add(int(pid))
    return found
