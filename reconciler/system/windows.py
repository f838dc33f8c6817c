"""Users, locks, signals and processes on Windows. `posix.py` says what each public name must do."""

import contextlib
import ctypes
import errno
import io
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any

from reconciler.system import batch, folders

assert sys.platform == "win32"

import _winapi
import msvcrt

from reconciler.system import windows_access, windows_files

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

OWN_GROUP: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)
_COMMAND_LINE = "RECONCILE_COMMAND_LINE"
_SECONDS_FOR_LAST_WORDS = 3
_SHARE_READ, _SHARING_VIOLATION = 1, 32

user_id = windows_access.user_id
program_files = windows_files.program_files


def system_name() -> str:
    return "windows"


def host_name() -> str:
    import socket

    return socket.gethostname()


def account_home() -> str:
    path, profile_folder = ctypes.create_unicode_buffer(260), 40
    ctypes.WinDLL("shell32").SHGetFolderPathW(None, profile_folder, None, 0, path)
    return folders.from_native(path.value)


def shell_command(script: str) -> list[str]:
    """As pi does: Git Bash, or else any bash on PATH, or else cmd.exe."""
    gits = [f"{os.environ[name]}/Git" for name in ("ProgramFiles", "ProgramFiles(x86)") if name in os.environ]
    gits += folders.upwards(git)[2:4] if (git := shutil.which("git")) else []
    bash = next(filter(os.path.isfile, (f"{folder}/bin/bash.exe" for folder in gits)), shutil.which("bash"))
    return [bash, "-c", script] if bash else [_cmd(), script]


def _cmd() -> str:
    return os.environ.get("SYSTEMROOT", "C:\\Windows") + "\\System32\\cmd.exe"


def runnable(command: Sequence[str], env: Mapping[str, str] | None) -> tuple[Sequence[str], Mapping[str, str] | None]:
    """Windows would search our PATH and not the child's, and would let cmd.exe read a `.cmd` file's arguments as code.

    So each argument is quoted, and the line comes from a variable: cmd.exe does not expand a `%` in a variable's value.
    """
    env = {name.upper(): value for name, value in (os.environ if env is None else env).items()}
    program = windows_files.which(command[0], env.get("PATH", ""))
    if program is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), command[0])
    words = [folders.to_native(program), *command[1:]]
    if script := batch.npm_script(program):  # That saves cmd.exe, and a second start of Node.
        return runnable([shutil.which("node", path=os.path.dirname(program)) or "node", script, *command[1:]], env)
    if command[0] == _cmd() and len(command) == 2:
        line = command[1]
    elif program.lower().endswith((".cmd", ".bat")):
        line = " ".join(map(_quoted, words))
    else:
        return words, env
    variables = {_COMMAND_LINE: line, "NODEFAULTCURRENTDIRECTORYINEXEPATH": "1"}
    return [_cmd(), "/d", "/v:off", "/c", f"%{_COMMAND_LINE}%"], env | variables


def _quoted(word: str) -> str:
    """To cmd.exe, `""` leaves the quotes and enters them again. To the program, it is one quote.

    A `%` stands outside the quotes, so that it starts no variable's name even if the line is expanded again.
    """
    if "\n" in word or "\r" in word:
        raise OSError(errno.EINVAL, "a .cmd file cannot take an argument with a line break")
    return '"' + re.sub(r'(\\+)(?=["%]|$)', r"\1\1", word).replace('"', '""').replace("%", '"%"') + '"'


def communicate(process: subprocess.Popen[bytes], stdin: bytes, timeout: float) -> tuple[bytes, bytes]:
    """Python's own cannot be ended by Ctrl-C here, and never returns once a daemon has inherited a pipe."""
    pipes, said = (process.stdin, process.stdout, process.stderr), (bytearray(), bytearray())
    process.stdin = process.stdout = process.stderr = None  # Closing one would wait for the thread that uses it.

    def serve(stream: int, pipe: IO[bytes]) -> None:
        with contextlib.suppress(OSError), pipe:
            if stream == 0:
                pipe.write(stdin)
            while stream and (data := os.read(pipe.fileno(), 1 << 16)):
                said[stream - 1].extend(data)

    threads = [threading.Thread(target=serve, args=each, daemon=True) for each in enumerate(pipes)]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + timeout
    while process.poll() is None:
        if time.monotonic() > deadline:
            raise subprocess.TimeoutExpired(process.args, timeout)
        time.sleep(0.005)
    for thread in threads:
        thread.join(_SECONDS_FOR_LAST_WORDS)
    return bytes(said[0]), bytes(said[1])


def handing_over(descriptor: int) -> dict[str, Any]:
    os.set_inheritable(descriptor, True)
    return {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [msvcrt.get_osfhandle(descriptor)]})}


def lock(descriptor: int) -> None:
    """Having the file open for writing is the lock. A lock on its bytes would not pass to a child."""


def try_lock(path: str) -> Callable[[], None] | None:
    from filelock import FileLock, Timeout

    held = FileLock(path)
    try:
        held.acquire(blocking=False)
    except Timeout:
        return None
    return held.release


def is_locked(path: str) -> bool:
    kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    handle = kernel.CreateFileW(path, _winapi.GENERIC_READ, _SHARE_READ, None, _winapi.OPEN_EXISTING, 0, None)
    if handle == -1:
        return ctypes.get_last_error() == _SHARING_VIOLATION
    _winapi.CloseHandle(handle)
    return False


def folder_locked(folder: str) -> contextlib.AbstractContextManager[object]:
    from filelock import FileLock

    folders.make_private_dir(locks := f"{folders.cache_dir()}/locks")
    return FileLock(f"{locks}/{folders.short_name(folder.lower())}")


def identity_of(folder: str) -> str:
    return str(os.stat(folder).st_ino) if os.path.isdir(folder) else ""


def sync_folder(folder: str) -> None:
    """NTFS keeps a journal of its folders itself."""


def link_or_copy(original: str, path: str) -> None:
    if os.path.isdir(original):
        try:
            os.symlink(original, path)
        except PermissionError:
            shutil.copytree(original, path, ignore_dangling_symlinks=True)
    elif os.path.isfile(original):
        shutil.copyfile(original, path)


def widen_pipe(descriptor: int, size: int) -> None:
    """A pipe's size is fixed once it is made."""


def kill(pid: int) -> None:
    """Windows cannot ask a program without a console to stop, and has no groups. So its whole tree is ended."""
    import psutil

    with contextlib.suppress(psutil.Error):
        top = psutil.Process(abs(pid))
        for process in (top, *top.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                process.kill()


interrupt = terminate = kill_group_of = kill


def is_alive(pid: int) -> bool:
    import psutil

    return bool(psutil.pid_exists(abs(pid)))


def marked(setting: str) -> set[int]:
    import psutil

    found = set()
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            if any(setting in f"{name}={value}" for name, value in psutil.Process(pid).environ().items()):
                found.add(pid)
    return found


def on_signal_in_loop(loop: "AbstractEventLoop", number: int, action: Callable[[], object]) -> None:
    signal.signal(number, lambda *_: loop.call_soon_threadsafe(action))


def forked(work: Callable[[IO[bytes]], None]) -> contextlib.AbstractContextManager[IO[bytes]]:
    """Windows cannot copy a process, so the caller does all the work itself."""
    return contextlib.nullcontext(io.BytesIO())
