"""A new machine with four real, locked npm packages, beside a script of `pi install`. Both end with one start of pi."""

import os
import tempfile
import time
from pathlib import Path

from bench.job import write
from bench.timing import RECONCILE, Row, Trial, medians, process
from reconciler.pi import locate
from tests.support import tools

PACKAGES = (
    "npm:pi-web-access@0.48.0",
    "npm:pi-subagents@0.88.1",
    "npm:pi-mcp-adapter@2.36.0",
    "npm:pi-prompt-template-model@0.12.2",
)


def run(scratch: Path) -> list[Row]:
    launcher = tools.real_pi(tools.NEW_PI)
    pi = locate.describe(str(launcher)).command
    write(scratch / "pi.yaml", f"apiVersion: 1\npackages: {list(PACKAGES)}\n")

    def new_home() -> dict[str, str]:
        """pi keeps its compiled extensions in the temporary folder. Only npm's download cache stays warm."""
        home = tempfile.mkdtemp(dir=scratch)
        path = f"{tools.node_bin()}{os.pathsep}{os.environ['PATH']}"
        env = os.environ | tools.REGISTRY_ENV | {"HOME": home, "TMPDIR": home, "PATH": path}
        env = {name: value for name, value in env.items() if not name.startswith(("XDG_", "PI_"))}
        return env | {"RECONCILE_PI": str(launcher)}

    homes: list[dict[str, str]] = []

    def on_a_new_machine(*commands: list[str]) -> Trial:
        def trial() -> float:
            homes.append(env := new_home())
            installs = sum(process(command, env, cwd=Path(env["HOME"]))() for command in commands)
            start = [*pi, "--mode", "rpc", "--no-session"]
            return installs + process(start, env | {"PI_OFFLINE": "1"}, stdin=b'{"type":"get_state"}\n')()

        return trial

    process([RECONCILE, "lock"], new_home(), cwd=scratch)()
    ours = on_a_new_machine([RECONCILE, "--locked", "-f", str(scratch / "pi.yaml")])
    theirs = on_a_new_machine(*([*pi, "install", package] for package in PACKAGES))
    times = medians(ours, theirs, rounds=3)
    new_machine = Row("a new machine, 4 locked npm packages", "a script of pi install", *times, 0.75)
    return [new_machine, status(scratch, *homes[-2:])]


def status(scratch: Path, locked: dict[str, str], loose: dict[str, str]) -> Row:
    """The home that the script filled takes the same profile, without its lock."""
    write(profile := scratch / "loose/pi.yaml", (scratch / "pi.yaml").read_text())
    process([RECONCILE, "-f", str(profile), "--no-health-check"], loose)()
    time.sleep(3)  # `status` trusts no stamp of files that have only just changed
    trials = (process([RECONCILE, "status"], env) for env in (locked, loose))
    return Row("status, 4 locked npm packages", "the same with no lock", *medians(*trials, rounds=41), 1.1)
