"""What the extension for hooks adds to pi's start."""

from __future__ import annotations

import json
import os
import subprocess
from pathlib import Path

from bench.timing import RECONCILE, Row, cpu_time, medians, process
from reconciler.pi.locate import describe
from tests.support import tools

HOOKS = {f"guard-{number}": {"event": "PreToolUse", "matcher": "Bash", "command": "true"} for number in range(20)}
# pi loads its compiler for extensions only if there is one, so that cost has a row of its own.
PROFILES = {
    "none": {},
    "empty": {"files": {"extensions/empty.js": {"content": "export default function () {}\n"}}},
    "hooks": {"runHooks": True, "hooks": HOOKS},
}


def run(scratch: Path) -> list[Row]:
    command = [*describe(str(tools.real_pi(tools.NEW_PI))).command, "--mode", "rpc", "--no-session"]
    question, trials = b'{"type": "get_commands"}\n', []
    for name, sections in PROFILES.items():
        env = {"HOME": str(scratch), "PATH": os.defpath, "PI_OFFLINE": "1", "PI_CODING_AGENT_DIR": str(scratch / name)}
        profile = scratch / f"{name}.yaml"
        profile.write_text(json.dumps({"apiVersion": 1, **sections}))
        subprocess.run([RECONCILE, "-f", profile], env=env, check=True, capture_output=True)
        answer = subprocess.run(command, env=env, cwd=scratch, input=question, check=True, capture_output=True).stdout
        assert (b"guard-19" in answer) == (name == "hooks"), answer
        trials.append(cpu_time(process(command, env, stdin=question, cwd=scratch)))
    bare, empty, ours = medians(*trials, rounds=41)
    return [
        Row("pi's start with 20 hooks: CPU time", "pi with no extension", ours, bare, 1.05),
        Row("any extension", "the same", empty, bare, None),
    ]
