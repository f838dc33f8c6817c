"""Asking pi's resource loader what it loads and why it drops the rest, which pi's RPC mode does not tell."""

import json
import os
from typing import NamedTuple

from reconciler.pi.locate import Pi
from reconciler.pi.probe import stand_in, with_real_paths, without_excerpts, working_folder
from reconciler.system import processes
from reconciler.system.errors import failure

_SCRIPT = os.path.join(os.path.dirname(__file__), "diagnostics.mjs")
_TIMEOUT_SECONDS = 120


class Diagnostic(NamedTuple):
    type: str  # `warning`, `error` or `collision`
    path: str
    message: str


class Resources(NamedTuple):
    """Paths are those of the real agent directory."""

    loaded: dict[str, list[str]]  # the files of skills, prompts, themes, extensions and instructions
    diagnostics: list[Diagnostic]


def can_ask(pi: Pi) -> bool:
    """A standalone binary has no library to import."""
    return pi.root is not None and os.path.isfile(f"{pi.root}/dist/bundle/index.js")


def ask_loader(pi: Pi, agent_dir: str, project: str = "") -> Resources:
    with stand_in(agent_dir) as copy, working_folder(project) as (folder, in_project):
        command = [pi.node or "node", _SCRIPT, str(pi.root), copy]
        finished = processes.run(
            command, cwd=folder, env=pi.environment(copy) | {"PI_OFFLINE": "1"}, timeout=_TIMEOUT_SECONDS
        )
    if finished.returncode != 0:
        said = without_excerpts(processes.last_words(finished))
        raise failure("pi-loader", f"pi's resource loader failed:\n{said}")
    last_line = finished.stdout.strip().rpartition("\n")[2]
    answer = json.loads(with_real_paths(last_line, {copy: agent_dir} | in_project))
    # Only the first paragraph of a message is kept, since a YAML error goes on to quote the file.
    diagnostics = [
        Diagnostic(kind, path, without_excerpts(message).partition("\n\n")[0].strip().rstrip(":"))
        for kind, path, message in answer["diagnostics"]
    ]
    return Resources(answer["loaded"], diagnostics)
