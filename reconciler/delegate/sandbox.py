"""Running a job's commands in the operating system's sandbox: bubblewrap on Linux, Seatbelt on macOS.

pi runs a script of ours in place of a shell, and that script starts the shell inside the sandbox.
"""

import contextlib
import glob
import json
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from reconciler import git
from reconciler.delegate.guard.places import UNSEARCHED_FOLDERS, AllowedPlaces, credentials_under, has_secret_name
from reconciler.pi.project import settings_in
from reconciler.secrets.names import is_secret_name
from reconciler.secrets.redactor import mask_text
from reconciler.system import folders, native, processes
from reconciler.system.errors import Notice, ReconcileError

EXTENSION = os.path.join(os.path.dirname(__file__), "sandbox.mjs")
READY_COMMAND = "reconciler-sandbox"  # sandbox.mjs registers it once pi's bash tool uses our script

_ON_MACOS = native.system_name() == "darwin"
if _ON_MACOS:
    NAME, _PROGRAM = "Seatbelt", "/usr/bin/sandbox-exec"
    _HINT = "macOS does not let one sandbox start inside another"
else:
    NAME, _PROGRAM = "bubblewrap", "bwrap"
    _HINT = "install the bubblewrap package, and check that this system lets it create user namespaces"

_OTHER_SECRETS = ("~/.local/share/keyrings", "~/Library/Keychains", "~/.cargo/credentials.toml", "/run/secrets")


@dataclass(frozen=True)
class Limits:
    """All paths are real paths. Whatever is not named here can be read and not written."""

    working_folder: str
    writable: list[str]
    read_only: list[str]  # exceptions inside the writable folders
    hidden: list[str]
    replaced: dict[str, str] = field(default_factory=dict)  # by another file, where the system can


class SandboxedShell:
    """`folder` takes its files, and must be in our state folder, which no sandboxed command can write."""

    def __init__(self, folder: str, places: AllowedPlaces, agent_dir: str, *, write: bool) -> None:
        self._folder, self._places, self._agent_dir, self._write = folder, places, agent_dir, write
        self._program = shutil.which(_PROGRAM) or _PROGRAM
        self._pi_settings = settings_in(agent_dir)
        self.path = os.path.join(folder, "sandboxed-shell")

    def environment(self) -> dict[str, str]:
        """What sandbox.mjs needs, as options of pi's bash tool."""
        options = {"shellPath": self.path, "commandPrefix": self._pi_settings.get("shellCommandPrefix")}
        return {"RECONCILE_SANDBOX": json.dumps(options)}

    def write(self) -> None:
        """Call this before each command, since credentials and sockets come, go and move while a job runs."""
        limits = _limits_for(self._places, self._folder, write=self._write)
        unset = [word for name in _secret_variables(self._agent_dir) for word in ("-u", name)]
        shell = folders.expand_home(str(self._pi_settings.get("shellPath") or shutil.which("bash") or "/bin/sh"))
        command = ["/usr/bin/env", *unset, self._program, *_arguments(limits, self._folder), shell]
        folders.replace_file(self.path, os.fsencode(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'), 0o700)

    def require_working(self) -> None:
        if problem := _lasting_problem(self._start_once):
            raise ReconcileError(problem)

    def _start_once(self) -> Notice | None:
        self.write()
        return _try([self.path, "-c", "true"])


def why_unavailable() -> Notice | None:
    """Start an empty sandbox, since an installed one can still be forbidden by the system."""
    if folders.ON_WINDOWS:
        hint = "work inside WSL, or give --no-sandbox or run `setup --sandbox off` to run commands with all your rights"
        return Notice("sandbox-unavailable", "there is no sandbox for Windows", hint=hint)
    program = shutil.which(_PROGRAM)
    if program is None:
        return _unavailable(f"{_PROGRAM} is not installed")
    with tempfile.TemporaryDirectory() as folder:
        limits = Limits("/", [], [], [])
        return _lasting_problem(lambda: _try([program, *_arguments(limits, folder), "/bin/sh", "-c", "true"]))


def _lasting_problem(start: Callable[[], Notice | None]) -> Notice | None:
    """bubblewrap fails if a socket file that it should hide has just gone, so one failure proves nothing."""
    for _ in range(3):
        problem = start()
        if problem is None:
            break
    return problem


def _arguments(limits: Limits, folder: str) -> list[str]:
    return seatbelt_arguments(limits) if _ON_MACOS else _bubblewrap_arguments(limits, f"{folder}/empty")


def _try(command: list[str]) -> Notice | None:
    finished = processes.run(command, timeout=60)
    return _unavailable(processes.last_words(finished)) if finished.returncode else None


def _unavailable(cause: str) -> Notice:
    hint = f"{_HINT}; to run commands with all your rights, give --no-sandbox or run `setup --sandbox off`"
    return Notice("sandbox-unavailable", f"the sandbox ({NAME}) cannot start: {cause}", hint=hint)


def _limits_for(places: AllowedPlaces, folder: str, *, write: bool) -> Limits:
    """`folder` takes the files that stand in for others."""
    workspace = places.workspace
    assert workspace and places.temp_folder
    # A hook written into `.git` would later run outside the sandbox. So would a changed launcher in our state folder.
    protected = [*_git_folders(workspace), folders.state_dir()]
    return Limits(
        working_folder=workspace,
        writable=[workspace, places.temp_folder] if write else [places.temp_folder],
        read_only=_existing(protected),
        hidden=_existing(_credentials(places, workspace)),
        replaced=_index_without_credentials(workspace, folder),
    )


def _secret_variables(agent_dir: str) -> list[str]:
    """The names of the environment variables that a sandboxed command does not get."""
    named_by_pi: set[str] = set()
    for name in folders.KEY_HOLDERS:
        with contextlib.suppress(OSError), open(os.path.join(agent_dir, name), errors="replace") as file:
            named_by_pi.update(re.findall(r"\$\{?(\w+)", file.read()))
    secret = {
        name
        for name, value in os.environ.items()
        if name in named_by_pi or is_secret_name(name) or mask_text(value) != value
    }
    if any(re.fullmatch(r"GIT_CONFIG_(KEY|VALUE)_\d+", name) for name in secret):
        secret.add("GIT_CONFIG_COUNT")  # git fails if a variable that this counts has been removed
    return sorted(secret - {"HOME", "PATH", "USER", "PWD", "TMPDIR"})


def _credentials(places: AllowedPlaces, workspace: str) -> list[str]:
    """The well-known places, the whole workspace, and the top of the home folder and of neighbouring projects."""
    paths = [*places.secrets, *map(folders.expand_home, _OTHER_SECRETS), *credentials_under(workspace)]
    paths += [os.path.join(folder, name) for folder in places.agent_dirs for name in folders.KEY_HOLDERS]
    for pattern in (f"{glob.escape(folders.home())}/*", f"{glob.escape(os.path.dirname(workspace))}/*/.env*"):
        paths += filter(has_secret_name, glob.glob(pattern, include_hidden=True))
    return paths


def _index_without_credentials(workspace: str, folder: str) -> dict[str, str]:
    """A hidden file looks emptied, so `git diff` would print its lines. A copy of the index has git pass over it."""
    tracked = (git.ask(workspace, "ls-files", "-z") or "").split("\0")[:-1]
    secret = "".join(f"{name}\0" for name in tracked if has_secret_name(os.path.join(workspace, name)))
    if not secret:
        return {}
    index = os.path.join(
        workspace, git.require(git.run(workspace, "rev-parse", "--git-path", "index"), "find the index")
    )
    copy = shutil.copy2(index, os.path.join(folder, "index"))
    skipping = ("update-index", "--no-split-index", "--skip-worktree", "-z", "--stdin")
    git.run(workspace, *skipping, stdin=secret, GIT_INDEX_FILE=copy)
    return {os.path.realpath(index): copy}


def _git_folders(workspace: str) -> Iterator[str]:
    """The workspace's own `.git`, and those of its submodules and nested repositories."""
    for parent, children, names in os.walk(workspace):
        if ".git" in children or ".git" in names:
            yield os.path.join(parent, ".git")
        children[:] = [child for child in children if child not in UNSEARCHED_FOLDERS]


def _existing(paths: list[str]) -> list[str]:
    return sorted({os.path.realpath(path) for path in paths if os.path.exists(path)})


def _bubblewrap_arguments(limits: Limits, empty_file: str) -> list[str]:
    """Later mounts cover earlier ones. Hidden files and folders appear empty, which programs cope with best."""
    Path(empty_file).touch()
    # Without --cap-drop, a command run by root could undo the mounts.
    words = ["--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session"]
    words += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    for path in limits.writable:
        words += ["--bind", path, path]
    for path in [*limits.read_only, *limits.replaced]:
        words += ["--ro-bind", limits.replaced.get(path, path), path]
    hidden_folders = [path for path in limits.hidden if os.path.isdir(path)]
    for path in [*limits.hidden, *_sockets()]:
        if path not in hidden_folders:
            words += ["--ro-bind", empty_file, path]
    for path in reversed(hidden_folders):  # a folder comes after those inside it
        words += ["--tmpfs", path, "--remount-ro", path]
    return [*words, "--chdir", limits.working_folder, "--"]


def _sockets() -> list[str]:
    """Socket files, such as Docker's or an SSH agent's, work without a network and on a read-only mount."""
    # /proc/net/unix does not list sockets that were mounted into a container, so /run is searched too.
    paths = glob.glob("/run/*") + glob.glob("/run/*/*")
    with contextlib.suppress(OSError), open("/proc/net/unix", "rb") as table:
        paths += [os.fsdecode(line[line.index(b" /") + 1 :].rstrip(b"\n")) for line in table if b" /" in line]
    sockets = []
    for path in sorted(map(os.path.realpath, set(paths))):
        with contextlib.suppress(OSError):
            if Path(path).is_socket():
                sockets.append(path)
    return sockets


# No rule allows the network, socket files or the keychain's service, so all of them are denied.
_SEATBELT_PROFILE = """\
(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read ipc-posix-sem ipc-posix-shm user-preference-read)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.bsd.dirhelper"))
(allow file-read*)
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))"""


def seatbelt_arguments(limits: Limits) -> list[str]:
    """The last rule that matches decides. Paths are passed as parameters, so none needs quoting in the profile."""
    rules = [("allow file-write*", path) for path in limits.writable]
    rules += [("deny file-write*", path) for path in limits.read_only]
    rules += [("deny file-read-data file-write*", path) for path in limits.hidden]
    lines = [f'({rule} (subpath (param "PATH{number}")))' for number, (rule, _) in enumerate(rules)]
    parameters = [f"-DPATH{number}={path}" for number, (_, path) in enumerate(rules)]
    return ["-p", "\n".join([_SEATBELT_PROFILE, *lines]), *parameters, "--"]
