"""The GitHub Action, the example's workflow and the pre-commit hooks."""

import os
import shlex
import shutil
import subprocess

import pytest
import yaml

from tests.gitops.runner import ACTION, Comments, Job
from tests.support import tools
from tests.support.machine import RECONCILE, commit_all, git, write

EXAMPLE = tools.ROOT / "examples/gitops"
WORKFLOW = ".github/workflows/pi.yml"
PLACEHOLDER = "OWNER/pi-reconciler@REF"


@pytest.fixture
def config(machine):
    shutil.copytree(EXAMPLE, machine.folder, dirs_exist_ok=True)
    return machine.folder


@pytest.fixture
def comments():
    with Comments() as server:
        yield server
        server.shutdown()


def uses_in(job):
    steps = yaml.safe_load((EXAMPLE / WORKFLOW).read_text())["jobs"][job]["steps"]
    return [step["with"] for step in steps if step["uses"] == PLACEHOLDER]


@pytest.mark.real_tools
def test_actionlint_accepts_the_workflow_and_its_inputs(config):
    """As a local action, so that actionlint reads action.yml too."""
    write(config / "tool/action.yml", (tools.ROOT / "action.yml").read_text())
    text = (config / WORKFLOW).read_text()
    write(config / ".github/workflows/local.yml", text.replace(PLACEHOLDER, "./tool"))
    commit_all(config)
    command = [tools.conda_tool("actionlint") / "actionlint"]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert (finished.returncode, finished.stdout) == (0, "")

    write(config / ".github/workflows/local.yml", text.replace(PLACEHOLDER, "./tool").replace("strict:", "stric:"))
    assert '"stric" is not defined' in subprocess.run(command, capture_output=True, text=True).stdout


def test_inputs_reach_the_shell_only_through_the_environment():
    assert not any("${{" in step["run"] for step in ACTION["runs"]["steps"])


@pytest.mark.starts_first
def test_a_pull_request_to_the_example(config, home, comments, offline_pip):
    job = Job(config, home / "runner temp", comments.url)
    job.event |= {"github.event.pull_request.base.sha": commit_all(config), "github.event.pull_request.number": 7}
    profile = config / "pi.yaml"
    profile.write_text(profile.read_text().replace("262144", "131072"))
    write(config / "venv.py", "raise SystemExit('the pull request ran')")
    comments.bodies += ["a review"] * 120

    valid = job.use(**uses_in("validate")[0])
    assert (valid.code, valid.out.strip()) == (0, "The profile is valid."), valid.text

    for inputs in uses_in("plan"):
        assert job.use(**inputs).code == 0
    everyone, builders = comments.bodies[120:]
    assert "contextWindow: 262144 -> 131072" in everyone and "build-1" in builders
    assert "262144 -> 131072" in job.summary.read_text()

    fork = job.use(command="plan", token="read-only")
    assert fork.code == 0 and "::warning" in fork.out

    odd = "$(touch pwned) `touch pwned`; --help"
    write(config / f"{odd}.yaml", "apiVersion: 1\nhooks: {check: {}}\n")
    layered = {"profile": f"pi.yaml\n{odd}.yaml\n", "host": odd}
    assert (job.use(**layered).code, job.use(**layered, strict=True).code) == (0, 2)
    assert [job.use(**{name: odd}).code for name in ("command", "strict")] == [2, 2]
    assert not (config / "pwned").exists()

    tools.real_pi(tools.NEW_PI)
    tools.lend_releases(home / ".local/share/pi-reconciler")
    verified = job.use(**uses_in("verify")[0])
    assert verified.code == 0 and "Verified on pi 1.11.0" in verified.text, verified.text

    profile.write_text(profile.read_text().replace("thinking: high", "thinking: hihg"))
    broken = job.use(command="plan")
    assert broken.code == 2 and "::error file=pi.yaml,line=15," in broken.err
    assert "Failed" in comments.bodies[120] and comments.bodies[121:] == [builders]


@pytest.fixture
def installed_job(machine, comments):
    """A job whose first step finds the tool installed."""
    job = Job(machine.folder, machine.home / "runner", comments.url)
    checksum = subprocess.run(["cksum"], input=str(tools.ROOT), capture_output=True, text=True).stdout.split()[0]
    (job.temp / f"pi-reconciler-{checksum}").symlink_to(os.path.dirname(os.path.dirname(RECONCILE)))
    job.event["github.event.pull_request.number"] = 7
    return job


def test_a_plan_shows_only_the_pull_requests_own_changes(machine, installed_job, comments):
    machine.declare(extends=["mine.yaml", "theirs.yaml"])
    machine.declare(file="mine.yaml")
    machine.declare(file="theirs.yaml")
    stale = commit_all(machine.folder)
    machine.declare(file="theirs.yaml", settings={"quietStartup": True})
    git(machine.folder, "update-ref", "refs/remotes/origin/main", commit_all(machine.folder))
    git(machine.folder, "checkout", "-q", "--detach", stale)
    machine.declare(file="mine.yaml", settings={"theme": "dark"})
    head = commit_all(machine.folder)
    pull = {"base.sha": stale, "base.ref": "main", "head.sha": head}
    installed_job.event |= {f"github.event.pull_request.{key}": value for key, value in pull.items()}

    def assert_only_its_own():
        assert installed_job.use(command="plan").code == 0
        assert "settings/theme" in comments.bodies[0] and "quietStartup" not in comments.bodies[0]

    assert_only_its_own()  # The workflow has checked out the branch.
    git(machine.folder, "checkout", "-q", "--detach", "origin/main")
    git(machine.folder, "merge", "-q", "--no-ff", "--no-edit", head)
    assert_only_its_own()


def test_every_role_is_validated_and_planned(machine, installed_job, comments):
    machine.declare(settings={"theme": "dark"})
    for role in ("backend", "design"):
        machine.declare(file=f"roles/{role}.yaml")
    installed_job.event["github.event.pull_request.base.sha"] = commit_all(machine.folder)
    machine.declare(file="roles/backend.yaml", skills=["nowhere/*"])
    machine.declare(file="roles/design.yaml", settings={"theme": "light"})

    checked = installed_job.use(profiles="pi.yaml\n\npi.yaml roles/*.yaml\n")
    assert checked.code == 2 and checked.out.count("The profile is valid.") == 2
    assert "::error file=roles/backend.yaml," in checked.err
    assert installed_job.use(command="plan", profiles="pi.yaml roles/*.yaml").code == 2
    _, backend, design = comments.bodies[0].split("<!-- profile -->")
    assert "Failed" in backend and "pi.yaml roles/design.yaml" in design and '"dark" -> "light"' in design
    assert "teams/*.yaml does not exist" in installed_job.use(profiles="pi.yaml teams/*.yaml").text


def test_a_long_comment_keeps_whole_profiles_and_fits_with_its_list_of_them(machine, installed_job, comments):
    roles = [f"roles/{name}.yaml" for name in ("backend", "design", "support")]
    for role in roles:
        machine.declare(file=role)
    installed_job.event["github.event.pull_request.base.sha"] = commit_all(machine.folder)
    for role in roles:  # Two of these plans nearly fill a comment.
        machine.declare(file=role, mcp={f"server-{number:03}-{'x' * 93}": {"url": "http://a"} for number in range(205)})
    long_names = [f"{'./' * 1100}{role}" for role in roles]  # As long as a list of many profiles.

    assert installed_job.use(command="plan", profiles="\n".join(long_names)).code == 0
    (body,) = comments.bodies
    assert len(body) <= 65_536 and "The other profiles are in the job summary." in body
    _, *shown = body.partition("\nThe other profiles")[0].split("\n<!-- profile -->\n")
    _, *everything = installed_job.summary.read_text().split("\n<!-- profile -->\n")
    assert len(everything) == 3 and shown == everything[:2]


def test_the_pre_commit_hooks(machine, config):
    hooks = {hook["id"]: hook for hook in yaml.safe_load((tools.ROOT / ".pre-commit-hooks.yaml").read_text())}
    (used,) = yaml.safe_load((config / ".pre-commit-config.yaml").read_text())["repos"]
    assert {hook["id"] for hook in used["hooks"]} <= hooks.keys()

    del hooks["reconcile-project"]  # The example project has its own test.

    def codes():
        return [machine.run(*shlex.split(hook["entry"])[1:], *hook["args"]).code for hook in hooks.values()]

    assert codes() == [0, 0]
    write(config / "pi.yaml", (config / "pi.yaml").read_text() + "packages: [npm:floating]\n")
    assert codes() == [0, 2]
    write(config / "skills/review/SKILL.md", "no frontmatter")
    assert codes() == [2, 2]
