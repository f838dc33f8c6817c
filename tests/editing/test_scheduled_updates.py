"""The example's scheduled workflow. Its scripts are run; GitHub itself is a folder and a `gh` that takes notes."""

import os
import subprocess

import yaml

from tests.packages.support import BROKEN
from tests.support import tools
from tests.support.machine import commit_all, git, skill_text, write

WORKFLOW = tools.ROOT / "examples/gitops/.github/workflows/update.yml"
TEAM = "https://forge.invalid/team"


def test_actionlint_accepts_it(real_tools):
    finished = subprocess.run([tools.conda_tool("actionlint") / "actionlint", WORKFLOW], capture_output=True, text=True)
    assert (finished.returncode, finished.stdout) == (0, "")


def test_the_pull_request_has_what_works_and_names_the_rest(machine, forge, downloads, tmp_path):
    forge.push("skills", {"review/SKILL.md": skill_text("review", "Old.")})
    working = forge.push("tools", {"tool.js": "export default () => {};\n"})
    machine.declare(skills=[{"git": f"{TEAM}/skills"}], extensions=[{"git": f"{TEAM}/tools"}])
    machine.run("lock")
    commit_all(machine.folder)
    git(tmp_path, "clone", "-q", "--bare", machine.folder, "origin")
    git(tmp_path, "clone", "-q", "origin", "second-job")
    newer = forge.push("skills", {"review/SKILL.md": skill_text("review", "New.")})
    forge.push("tools", {"tool.js": BROKEN})
    write(tmp_path / "bin/gh", f'#!/bin/sh\necho "$@" >>"{tmp_path}/gh.log"\n').chmod(0o755)

    def run(job, folder):
        steps = yaml.safe_load(WORKFLOW.read_text())["jobs"][job]["steps"]
        (script,) = [step["run"] for step in steps if step.get("id") == job]
        runner = {"RUNNER_TEMP": str(tmp_path), "GITHUB_OUTPUT": str(tmp_path / "output")}
        env = os.environ | runner | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
        return subprocess.run(["bash", "-e", "-c", script], cwd=folder, env=env, capture_output=True, text=True)

    finished = run("update", machine.folder)
    assert (finished.returncode, (tmp_path / "output").read_text()) == (2, "changed=true\n"), finished.stderr
    plan = (tmp_path / "result/plan.md").read_text()
    assert "New." in plan and "Held back:" in plan and "the flux capacitor is missing" in plan
    assert run("propose", tmp_path / "second-job").returncode == 0
    lock = git(tmp_path / "origin", "show", "pi-updates:pi.lock")
    assert newer in lock and working in lock
    assert "pr create --head pi-updates" in (tmp_path / "gh.log").read_text()
