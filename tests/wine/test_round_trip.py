"""What takes both Linux and Wine. `make test-windows` runs these."""

import pytest

from tests.support import wine
from tests.support.machine import commit_all, git, skill_text, write

pytestmark = [pytest.mark.real_tools, pytest.mark.on_disk]

PROFILE = """\
apiVersion: 1
settings:
  theme: dark  # easy on the eyes
  quietStartup: false
skills:
  - ./skills/*
files:
  ~/notes/é.md: {content: hello}
"""


@pytest.fixture
def on_windows(tmp_path):
    """Runs `reconcile` in the folder `profile` of another home."""
    home = tmp_path / "Zoë Ł"
    (home / "profile").mkdir(parents=True)
    with wine.windows() as python:

        def run(*arguments, code=0):
            with python("-m", "reconciler", *arguments, home=home, cwd=home / "profile") as process:
                process.stdin.close()
                said = b"".join(wine.output_of(process)).decode()
            assert process.returncode == code, said
            return said

        run.home = home
        yield run


def test_a_profile_goes_to_windows_and_back_with_only_the_edits(machine, on_windows):
    machine.source("pi.yaml", PROFILE)
    machine.source("skills/review/SKILL.md", skill_text("review", "First.\n"))
    machine.source("skills/review/run.sh", "#!/bin/sh\n")
    (machine.folder / "skills/review/run.sh").chmod(0o755)
    git(machine.folder, "init", "-q")
    assert machine.run("lock").code == 0
    commit_all(machine.folder)
    machine.apply()
    machine.edit(quietStartup=True)
    assert machine.run("keep", "--yes").code == 0
    commit_all(machine.folder)

    clone, agent_dir = on_windows.home / "profile", on_windows.home / ".pi/agent"
    git(clone, "clone", "-q", "-c", "core.autocrlf=true", str(machine.folder), ".")  # as Git for Windows does
    git(clone, "config", "core.filemode", "false")
    (clone / "skills/review/run.sh").chmod(0o644)
    assert b"\r\n" in (clone / "pi.yaml").read_bytes()
    on_windows("--yes", "--no-health-check")
    on_windows("lock")
    write(agent_dir / "settings.json", '{"theme": "light", "quietStartup": true}')
    with open(agent_dir / "skills/review/SKILL.md", "ab") as skill:
        skill.write(b"Second.\r\n")
    on_windows("keep", "--yes")
    git(clone, "add", "--all")
    git(clone, "commit", "-qm", "From Windows")

    git(machine.folder, "pull", "-q", "--ff-only", str(clone))
    diff = git(machine.folder, "diff", "--unified=0", "HEAD~2").split("\n")
    assert [line for line in diff if not line.startswith(("diff", "index", "---", "+++", "@@")) and line] == [
        "-  theme: dark  # easy on the eyes",
        "-  quietStartup: false",
        "+  theme: light  # easy on the eyes",
        "+  quietStartup: true",
        "+Second.",
    ]
    machine.apply()
    assert machine.read()["theme"] == "light"


def test_a_link_or_a_task_that_windows_only_pretends_to_make_fails_safely(on_windows):
    profile, agent_dir = on_windows.home / "profile", on_windows.home / ".pi/agent"
    write(profile / "skills/review/SKILL.md", skill_text("review"))
    write(profile / "pi.yaml", "apiVersion: 1\nskills: [{path: ./skills/review, link: true}]\n")
    assert "cannot make this link" in on_windows("--yes", code=2)
    assert not (agent_dir / "skills").exists()

    write(profile / "pi.yaml", "apiVersion: 1\n")
    assert "did not start" in on_windows("service", "install", "-f", "pi.yaml", code=2)
