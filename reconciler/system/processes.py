"""Running other programs to completion, so that none outlives its caller or waits for a keyboard."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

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
        with interrupts_held():
            process = _start(command, cwd, env)
        out, err = process.communicate(os.fsencode(stdin), timeout)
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
        return subprocess.Popen(command, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
    except OSError as error:
        raise failure("cannot-run", f"cannot run {command[0]}: {error.strerror}") from error


@contextlib.contextmanager
def interrupts_held() -> Iterator[None]:
    """Put off interrupts to the end of the block. One that came inside `Popen` would leave its program unknown to us.

    Blocking the signals would not do, since the program would inherit that.
    """
    arrived: list[int] = []
    handlers: dict[int, Callable[..., object]] = {}
    try:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if callable(handler := signal.getsignal(number)) and threading.current_thread() is threading.main_thread():
                handlers[number] = handler
                signal.signal(number, lambda sent, _: arrived.append(sent))
        yield
    finally:
        for held, original in handlers.items():
            signal.signal(held, original)
        for held in arrived:
            handlers[held](held, None)


def _end(process: subprocess.Popen[bytes]) -> None:
    """Interrupt its group, and give every member time to tidy up. A second Ctrl-C cuts that time short."""

    def has_ended() -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired, OSError, ValueError):
            process.communicate(timeout=0.05)  # A member that cannot write its last words would never end.
        return not send(-process.pid, 0)

    try:
        send(-process.pid, signal.SIGINT)
        wait_until(has_ended)
    finally:
        send(-process.pid, signal.SIGKILL)


def end_marked(setting: str) -> None:
    """End the processes whose environment holds this text, and return once they are gone."""

    def kill_the_rest() -> bool:
        left = marked(setting)
        for pid in left:
            send(pid, signal.SIGKILL)
        return not left

    found = marked(setting)
    for pid in found:
        send(pid, signal.SIGINT)
    if found and not wait_until(lambda: not marked(setting)) and not wait_until(kill_the_rest):
        pids = ", ".join(map(str, sorted(marked(setting))))
        raise failure("busy", f"an interrupted run left processes that do not end: {pids}", hint="end them")


def send(pid: int, number: int) -> bool:
    """Returns whether there was anyone to receive it. A negative `pid` names a group."""
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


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


def marked(setting: str) -> set[int]:
    """The processes whose environment holds this text. A daemon leaves its parent, but keeps its environment."""
    mark = os.fsencode(setting)
    if sys.platform == "darwin":  # macOS has no /proc, but `ps -E` prints the environment after the command.
        table = subprocess.run(["/bin/ps", "-xEww", "-o", "pid=,command="], capture_output=True).stdout
        return {int(row.split()[0]) for row in table.split(b"\n") if mark in row and row.split()[0].isdigit()}
    found = set()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
            if mark in file.read():
                found.add(int(pid))
    return found
