"""A home that lasts for one run, and the environment that points everything at it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from shlex import quote
from typing import NamedTuple

from reconciler.pi.install import program
from reconciler.pi.launcher import Launcher
from reconciler.pi.locate import Pi
from reconciler.system import folders

_OUTSIDE = ".outside"
# These would lead a program back to the real home, so the throwaway one does not inherit them.
_XDG_VARIABLES = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
_NOT_INHERITED = (*_XDG_VARIABLES, "PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR")


class Throwaway(NamedTuple):
    home: str
    agent_dir: str
    pi: Pi
    real_home: str
    real_agent_dir: str

    def place_for(self, path: str) -> str:
        """Where in this home an absolute path goes."""
        if folders.is_within(path, self.home):
            return os.path.normpath(path)
        for real, ours in ((self.real_agent_dir, self.agent_dir), (self.real_home, self.home)):
            if folders.is_within(path, real):
                return os.path.normpath(os.path.join(ours, os.path.relpath(path, real)))
        return f"{self.home}/{_OUTSIDE}{path}"

    def shortened(self, text: str) -> str:
        """A message with its paths as they would be on a real machine."""
        for outside in (f"{self.home}/{_OUTSIDE}/", f"~/{_OUTSIDE}/"):
            text = text.replace(outside, "/")
        return text.replace(self.home, "~")


@contextmanager
def throwaway_home(launcher: Launcher, real_agent_dir: str) -> Iterator[tuple[Throwaway, dict[str, str]]]:
    """Gives the home, and the environment for a process that is to live in it."""
    with tempfile.TemporaryDirectory(prefix="reconcile-verify-") as scratch:
        scratch = os.path.realpath(scratch)
        home, tools = f"{scratch}/home", f"{scratch}/bin"
        agent_dir = folders.USUAL_AGENT_DIR.replace("~", home)
        os.makedirs(home)
        pi = program.write_launcher(launcher._replace(agent_dir=agent_dir), f"{tools}/pi")
        _write_git_shim(tools)
        changes = {
            "HOME": home,
            "XDG_CACHE_HOME": os.path.dirname(folders.cache_dir()),
            "RECONCILE_PI": pi.path,
            "PATH": os.pathsep.join([tools, *os.get_exec_path()]),
        }
        inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        yield Throwaway(home, agent_dir, pi, folders.home(), real_agent_dir), inherited | changes


def _write_git_shim(folder: str) -> None:
    """git alone keeps the real home: its includes, credential helpers and .netrc all start from there."""
    if git := shutil.which("git"):
        kept = {name: os.environ[name] for name in _XDG_VARIABLES if name in os.environ} | {"HOME": folders.home()}
        exports = "".join(f"export {name}={quote(value)}\n" for name, value in kept.items())
        script = f'#!/bin/sh\n{exports}exec {quote(os.path.abspath(git))} "$@"\n'
        folders.replace_file(f"{folder}/git", os.fsencode(script), 0o755)
