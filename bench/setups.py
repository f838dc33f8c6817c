"""What further setups cost, beside the main one alone."""

import json
import os
import tempfile
import time
from pathlib import Path

from bench.installs import PACKAGES
from bench.job import build_job, write
from bench.timing import RECONCILE, Row, medians, process
from tests.support import tools


def run(scratch: Path) -> list[Row]:
    return [*everyday(scratch), second_setup(scratch)]


def environment(home: str) -> dict[str, str]:
    path = f"{tools.node_bin()}{os.pathsep}{os.environ['PATH']}"
    env = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "PI_"))}
    return env | tools.REGISTRY_ENV | {"HOME": home, "PATH": path, "RECONCILE_PI": str(tools.real_pi(tools.NEW_PI))}


def everyday(scratch: Path) -> list[Row]:
    build_job(scratch, 1)
    setups = {"work": {"settings": {"theme": "light"}}, "local": {"ownership": {"mcp": "omit"}}}
    write(scratch / "three.yaml", json.dumps(json.loads((scratch / "pi.yaml").read_text()) | {"setups": setups}))
    homes = []
    for profile in ("three.yaml", "pi.yaml"):
        homes.append(environment(tempfile.mkdtemp(dir=scratch)))
        process([RECONCILE, "-f", str(scratch / profile), "--no-health-check"], homes[-1])()
    time.sleep(3)  # `status` trusts no stamp of files that have only just changed
    rows = []
    for command, rounds, limit in (("status", 41, 1.3), ("--check", 15, 1.5)):
        trials = (process([RECONCILE, command], env, cwd=Path(env["HOME"])) for env in homes)
        rows.append(Row(f"{command}, everyday, 3 setups", "one", *medians(*trials, rounds=rounds), limit))
    return rows


def second_setup(scratch: Path) -> Row:
    """Each apply ends with its health check, so pi has then started once."""
    profile = scratch / "packages.yaml"
    write(profile, f"apiVersion: 1\npackages: {list(PACKAGES)}\nsetups: {{work: {{}}}}\n")
    env: dict[str, str] = {}

    def apply(setup: str) -> float:
        return process([RECONCILE, "-f", str(profile), "--setup", setup], env, cwd=Path(env["HOME"]))()

    def first() -> float:
        home = tempfile.mkdtemp(dir=scratch)
        env.update(environment(home), TMPDIR=home)  # pi keeps its compiled extensions in the temporary folder.
        return apply("default")

    theirs, ours = medians(first, lambda: apply("work"), rounds=3)
    return Row("a second setup, the same 4 npm packages", "the first", ours, theirs, 0.5)
