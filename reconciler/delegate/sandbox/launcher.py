"""The script that pi runs in place of a shell. It starts the shell inside the sandbox."""

import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from reconciler.delegate.guard.places import AllowedPlaces
from reconciler.delegate.sandbox import bubblewrap, seatbelt
from reconciler.delegate.sandbox.limits import Limits, limits_for, secret_variables
from reconciler.pi.project import settings_in
from reconciler.system import folders, native, processes
from reconciler.system.errors import Notice, ReconcileError

EXTENSION = os.path.join(os.path.dirname(__file__), "extension.mjs")
READY_COMMAND = "reconciler-sandbox"  # extension.mjs registers it once pi's bash tool uses the launcher

_SYSTEM = seatbelt if native.system_name() == "darwin" else bubblewrap
NAME: str = _SYSTEM.NAME


class SandboxedShell:
    """`folder` takes its files, and must be in our state folder, which no sandboxed command can write."""

    def __init__(self, folder: str, places: AllowedPlaces, agent_dir: str, *, write: bool) -> None:
        self._folder, self._places, self._agent_dir, self._write = folder, places, agent_dir, write
        self._program = shutil.which(_SYSTEM.PROGRAM) or _SYSTEM.PROGRAM
        self._pi_settings = settings_in(agent_dir)
        self.path = os.path.join(folder, "sandboxed-shell")

    def environment(self) -> dict[str, str]:
        """What extension.mjs needs, as options of pi's bash tool."""
        options = {"shellPath": self.path, "commandPrefix": self._pi_settings.get("shellCommandPrefix")}
        return {"RECONCILE_SANDBOX": json.dumps(options)}

    def write(self) -> None:
        """Call this before each command, since credentials and sockets come, go and move while a job runs."""
        limits = limits_for(self._places, self._folder, write=self._write)
        unset = [word for name in secret_variables(self._agent_dir) for word in ("-u", name)]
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
    program = shutil.which(_SYSTEM.PROGRAM)
    if program is None:
        return _unavailable(f"{_SYSTEM.PROGRAM} is not installed")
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
    empty_file = Path(folder, "empty")
    empty_file.touch()
    return list(_SYSTEM.arguments(limits, str(empty_file)))


def _try(command: list[str]) -> Notice | None:
    finished = processes.run(command, timeout=60)
    return _unavailable(processes.last_words(finished)) if finished.returncode else None


def _unavailable(cause: str) -> Notice:
    hint = f"{_SYSTEM.HINT}; to run commands with all your rights, give --no-sandbox or run `setup --sandbox off`"
    return Notice("sandbox-unavailable", f"the sandbox ({NAME}) cannot start: {cause}", hint=hint)
