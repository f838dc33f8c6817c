"""Users, locks, signals and processes on Linux and macOS. Its public names are all that another system must provide."""

import contextlib
import fcntl
import os
import pwd
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from subprocess import Popen

# Options of `Popen` for a program that a terminal's Ctrl-C does not reach, and whose id also names its process group.
OWN_GROUP: dict[str, Any] = {"start_new_session": True}
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_FS_IOC_GETVERSION = 0x80087601


def system_name() -> str:
    """`linux` or `darwin`, as a profile's conditions name them."""
    return sys.platform


def host_name() -> str:
    return os.uname().nodename


def user_id() -> str:
    return str(os.getuid())


def account_home() -> str:
    """The user's home folder, whatever HOME says."""
    return pwd.getpwuid(os.getuid()).pw_dir


def shell_command(script: str) -> list[str]:
    return ["/bin/sh", "-c", script]


def program_files(path: str) -> list[str]:
    """The files that a program's name may stand for."""
    return [path]


def runnable(command: Sequence[str], env: Mapping[str, str] | None) -> tuple[Sequence[str], Mapping[str, str] | None]:
    """What to give `Popen`, so that the program is looked for on `env`'s PATH and gets each argument as it is."""
    return command, env


def communicate(process: "Popen[bytes]", stdin: bytes, timeout: float) -> tuple[bytes, bytes]:
    return process.communicate(stdin, timeout)


def handing_over(descriptor: int) -> dict[str, Any]:
    """Options of `Popen` for a child that is to hold this descriptor's lock too."""
    return {"pass_fds": [descriptor]}


def lock(descriptor: int) -> None:
    """Wait for the file's lock. It is held until every copy of the descriptor is closed, as by a process's death."""
    fcntl.flock(descriptor, fcntl.LOCK_EX)


def try_lock(path: str) -> Callable[[], None] | None:
    """Take a lock file if it is free, and return what frees it. Importing `filelock` would add a tenth to a run."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return lambda: os.close(descriptor)


def is_locked(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextlib.contextmanager
def folder_locked(folder: str) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Some network file systems cannot lock a folder.
            lock(descriptor)
        yield
    finally:
        os.close(descriptor)


def identity_of(folder: str) -> str:
    """It stays when the folder is renamed, and no later one has it. It is empty where there is no folder."""
    identity = ""
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        identity = str(os.fstat(descriptor).st_ino)
        if sys.platform == "linux":  # ext4 gives a freed number to the very next folder, but with another generation.
            identity += f":{fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, bytes(8)).hex()}"
    return identity


def sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def link_or_copy(original: str, path: str) -> None:
    """Make a file or a folder appear in a temporary folder too, where it is only read."""
    os.symlink(original, path)


def widen_pipe(descriptor: int, size: int) -> None:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # The system limits the total size of a user's pipes.
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, size)


def interrupt(pid: int) -> None:
    """As Ctrl-C does. Here and in `terminate`, `kill` and `is_alive`, a negative `pid` names a group."""
    _send(pid, signal.SIGINT)


def terminate(pid: int) -> None:
    _send(pid, signal.SIGTERM)


def kill(pid: int) -> None:
    _send(pid, signal.SIGKILL)


def kill_group_of(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        kill(-os.getpgid(pid))


def is_alive(pid: int) -> bool:
    return _send(pid, 0)


def marked(setting: str) -> set[int]:
    """The processes whose environment holds this text. A daemon leaves its parent, but keeps its environment."""
    mark = os.fsencode(setting)
    if sys.platform == "darwin":  # macOS has no /proc, but `ps -E` prints the environment after the command.
        import subprocess

        table = subprocess.run(["/bin/ps", "-xEww", "-o", "pid=,command="], capture_output=True).stdout
        return {int(row.split()[0]) for row in table.split(b"\n") if mark in row and row.split()[0].isdigit()}
    found = set()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
            if mark in file.read():
                found.add(int(pid))
    return found


def on_signal_in_loop(loop: "AbstractEventLoop", number: int, action: Callable[[], object]) -> None:
    loop.add_signal_handler(number, action)


@contextlib.contextmanager
def forked(work: Callable[[IO[bytes]], None]) -> Iterator[IO[bytes]]:
    """Start `work` in a copy of this process, and give the other end of the pipe that it writes to."""
    ours, theirs = os.pipe()
    widen_pipe(ours, 1 << 20)  # Otherwise the child would soon wait for us.
    child = os.fork()
    if child == 0:
        try:
            os.closerange(0, theirs)  # The child must not keep our lock or our output open if we are killed.
            with open(theirs, "wb") as answer:
                work(answer)
        finally:
            os._exit(0)
    os.close(theirs)
    try:
        with open(ours, "rb") as pipe:
            yield pipe
    finally:
        kill(child)
        os.waitpid(child, 0)


def _send(pid: int, number: int) -> bool:
    """Returns whether there was anyone to receive it."""
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True
