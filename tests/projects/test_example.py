"""examples/project, through its own workflow and hook."""

import os
import shlex
import shutil
import subprocess

import pytest
import yaml

from tests.support import tools
from tests.support.machine import RECONCILE, write

EXAMPLE = tools.ROOT / "examples/project"
WORKFLOW = ".github/workflows/pi.yml"
ACTION = yaml.safe_load((tools.ROOT / "action.yml").read_text())


@pytest.fixture
def example(project):
    shutil.copytree(EXAMPLE, project.folder, dirs_exist_ok=True)
    project.commit()
    return project


def run_action(scratch, **inputs):
    """The Action's own script, with the tool that is installed already."""
    defaults = {name: each.get("default", "") for name, each in ACTION["inputs"].items()}
    given = defaults | {name: str(value).replace("True", "true") for name, value in inputs.items()}
    (step,) = (each for each in ACTION["runs"]["steps"] if each["id"] == "run")
    named = {name: text.strip("${} ").removeprefix("inputs.") for name, text in step["env"].items()}
    variables = {name: given[each] for name, each in named.items() if each in given}
    variables |= {"RECONCILE": RECONCILE, "RUNNER_TEMP": str(scratch), "GITHUB_OUTPUT": f"{scratch}/output"}
    variables["GITHUB_STEP_SUMMARY"] = f"{scratch}/summary"
    command = ["bash", tools.ROOT / "action/run.sh"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_the_check_and_the_hook_fail_once_the_committed_files_are_stale(example, tmp_path):
    hooks = {hook["id"]: hook for hook in yaml.safe_load((tools.ROOT / ".pre-commit-hooks.yaml").read_text())}
    hook = hooks[yaml.safe_load((EXAMPLE / ".pre-commit-config.yaml").read_text())["repos"][0]["hooks"][0]["id"]]
    inputs = yaml.safe_load((EXAMPLE / WORKFLOW).read_text())["jobs"]["check"]["steps"][-1]["with"]

    def codes():
        return run_action(tmp_path, **inputs).returncode, example.run(
            *shlex.split(hook["entry"])[1:], *hook["args"]
        ).code

    assert codes() == (0, 0)
    example.source("pi-sources/prompts/new.md", "New.")
    assert codes() == (1, 1)
    assert "templates/new" in run_action(tmp_path, command="plan", against="HEAD", project=True).stdout


@pytest.mark.real_tools
def test_actionlint_accepts_the_workflow(example):
    write(example.folder / "tool/action.yml", (tools.ROOT / "action.yml").read_text())
    write(example.folder / WORKFLOW, (EXAMPLE / WORKFLOW).read_text().replace("OWNER/pi-reconciler@REF", "./tool"))
    finished = subprocess.run([tools.conda_tool("actionlint") / "actionlint"], capture_output=True, text=True)
    assert (finished.returncode, finished.stdout) == (0, "")
