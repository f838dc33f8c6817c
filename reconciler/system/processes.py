"""Running other programs to completion, so that none outlives its caller or waits for a keyboard."""

import contextlib
import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence

from reconciler.system import native
from reconciler.system.errors import failure

Finished = subprocess.CompletedProcess[str]
_SECONDS_TO_TIDY_UP = 10


def run(
    command: Sequence[str],
    *,
    cwd: str | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    timeout: float = 900,
) -> Finished:
    """Run `command` in its own process group, which is ended on a time-out or an interrupt."""
    process = None
    try:
        with native.interrupts_held():
            process = _start(command, cwd, env)
        out, err = native.communicate(process, os.fsencode(stdin), timeout)
    except BaseException as error:
        if process:
            with process:
                _end(process)
        if isinstance(error, subprocess.TimeoutExpired):
            raise failure("timeout", f"{os.path.basename(command[0])} did not finish within {timeout:g} s") from error
        raise
    return subprocess.CompletedProcess(command, process.returncode, os.fsdecode(out), os.fsdecode(err))


def _start(command: Sequence[str], cwd: str | None, env: Mapping[str, str] | None) -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    try:
        command, env = native.runnable(command, env)
        return subprocess.Popen(command, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe, **native.OWN_GROUP)
    except OSError as error:
        raise failure("cannot-run", f"cannot run {command[0]}: {error.strerror}") from error


def _end(process: subprocess.Popen[bytes]) -> None:
    """Interrupt its group, and give every member time to tidy up. A second Ctrl-C cuts that time short."""

    def has_ended() -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired, OSError, ValueError):
            process.communicate(timeout=0.05)  # A member that cannot write its last words would never end.
        return not native.is_alive(-process.pid)

    try:
        native.interrupt(-process.pid)
        wait_until(has_ended)
    finally:
        native.kill(-process.pid)


def end_marked(
    setting: str, ask: Callable[[int], None] = native.interrupt, seconds: float = _SECONDS_TO_TIDY_UP
) -> None:
    """End the processes whose environment holds this text, and return once they are gone. `ask` comes first."""

    def kill_the_rest() -> bool:
        left = native.marked(setting)
        for pid in left:
            native.kill(pid)
        return not left

    found = native.marked(setting)
    for pid in found:
        ask(pid)
    if found and not wait_until(lambda: not native.marked(setting), seconds) and not wait_until(kill_the_rest):
        pids = ", ".join(map(str, sorted(native.marked(setting))))
        raise failure("busy", f"an interrupted run left processes that do not end: {pids}", hint="end them")


def wait_until(is_done: Callable[[], bool], seconds: float = _SECONDS_TO_TIDY_UP) -> bool:
    deadline = time.monotonic() + seconds
    while not is_done():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def last_words(finished: Finished, lines: int = 8) -> str:
    """The end of what a failed program said, for an error message."""
    said = [line for line in (finished.stderr.strip() or finished.stdout).split("\n") if line.strip()]
    return "\n".join(said[-lines:]) or f"exit status {finished.returncode}"
