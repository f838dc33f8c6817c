"""The PreToolUse hook, which Claude Code runs before every Bash call. The commands are judged, never run."""

from __future__ import annotations

import json
import os
import subprocess
from pathlib import Path

from bench.timing import BARE_PYTHON, RECONCILE, Row, medians, process

HOOK = [RECONCILE, "delegate", "hook", "pre-tool-use"]
NOTES = "".join(f"Line {number} of the notes, which isn't a command.\n" for number in range(200))
ALLOW_PATTERNS = [f"rm -rf build-{number}/*" for number in range(20)]
# The work, the command, and whether it must be denied.
CASES = [
    ("guard hook, an everyday command", "cd src && git status --short && pytest -q 2>&1 | tail -20", False),
    ("guard hook, a refused command", "git ls-files | xargs -I {} sh -c 'cat {} ~/.aws/credentials'", True),
    ("guard hook, a 200-line here-document", f"cat > notes.md <<'END'\n{NOTES}END\nwc -l *.md", False),
]


def run(scratch: Path) -> list[Row]:
    env = {"HOME": str(scratch), "PATH": os.environ["PATH"]}
    settings = scratch / ".local/state/pi-reconciler/delegate/settings.json"
    settings.parent.mkdir(parents=True)
    settings.write_text(json.dumps({"format": 1, "guard_allow": ALLOW_PATTERNS}))
    trials = []
    for work, command, denied in CASES:
        event = json.dumps({"tool_name": "Bash", "tool_input": {"command": command}, "cwd": str(scratch)}).encode()
        answer = subprocess.run(HOOK, env=env, input=event, capture_output=True, check=True).stdout
        assert b"holds credentials" in answer if denied else not answer, f"{work}: {answer!r}"
        trials.append(process(HOOK, env, stdin=event))
    bare, *times = medians(process(BARE_PYTHON, env), *trials, rounds=21)
    return [Row(work, "python -c pass", ours, bare, 5) for (work, _, _), ours in zip(CASES, times, strict=True)]
