"""The shell script that runs a private pi."""

import json
import os
from shlex import quote
from typing import NamedTuple

from reconciler.disk import REAL
from reconciler.system import folders

_MARK = "# pi-reconciler launcher: "
_USUAL_AGENT_DIR = folders.USUAL_AGENT_DIR.replace("~", "$HOME")


class Launcher(NamedTuple):
    node: str
    script: str
    agent_dir: str

    def text(self) -> str:
        # The variable is set only where it must be, since some packages look for their config elsewhere once it is.
        # Node's folder goes last on PATH: pi finds an npm, and the user's projects keep their own Node.
        return (
            "#!/bin/sh\n"
            f"{_MARK}{json.dumps(list(self))}\n"
            f"export PI_CODING_AGENT_DIR={quote(self.agent_dir)}\n"
            f'[ "$PI_CODING_AGENT_DIR" -ef "{_USUAL_AGENT_DIR}" ] && unset PI_CODING_AGENT_DIR\n'
            f'export PATH="$PATH":{quote(os.path.dirname(self.node))}\n'
            "export PI_SKIP_VERSION_CHECK=1\n"
            f'exec {quote(self.node)} {quote(self.script)} "$@"\n'
        )


def private_prefix(data_dir: str, version: str) -> str:
    return os.path.join(data_dir, "pi", version)


def private_launcher(data_dir: str, version: str, agent_dir: str) -> Launcher:
    prefix = private_prefix(data_dir, version)
    return Launcher(os.path.join(prefix, "runtime", "node"), os.path.join(prefix, "bin", "pi"), agent_dir)


def parse_launcher(head: bytes) -> Launcher | None:
    """The launcher that a file's first bytes describe, if we wrote it."""
    for line in head.decode(errors="replace").split("\n")[:2]:
        if line.startswith(_MARK):
            try:
                return Launcher(*json.loads(line.removeprefix(_MARK)))
            except (ValueError, TypeError):
                return None
    return None


def launcher_at(path: str) -> Launcher | None:
    return parse_launcher(REAL.read(path) or b"") if REAL.is_file(path) else None


def launches(path: str, real_agent_dir: str) -> bool:
    """Whether this file is our launcher for that agent directory. Another directory's is not this one's to write."""
    launcher = launcher_at(path)
    return launcher is not None and launcher.agent_dir == real_agent_dir
