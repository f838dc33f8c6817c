"""Reading what the releases wrote, and the one guarded way to add to it."""

import json
import os
import subprocess
from pathlib import Path

from tests.support import tools

FIXTURES = Path(__file__).with_name("fixtures")
RELEASE = os.environ.get("RECORD_RELEASE", "")
IS_RECORDING = bool(RELEASE)


def load(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def record(name, data):
    comparison = subprocess.run(["git", "diff", "--quiet", RELEASE, "--", "reconciler", "specs"], cwd=tools.ROOT)
    assert IS_RECORDING and comparison.returncode == 0, f"only release {RELEASE} may write a fixture"
    path = FIXTURES / f"{name}.json"
    path.parent.mkdir(exist_ok=True)
    with path.open("x") as file:
        file.write(json.dumps(data, indent=1) + "\n")
