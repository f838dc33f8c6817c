"""Homes that release 60ebb7a left behind open, sync, recover and roll back. `record_homes.py` tells their stories."""

import json

import pytest

from tests.released import homes, setting
from tests.support.machine import git, skill_text, snapshot

QUICK = "--no-health-check"
MINE = "// My own module.\n"


@pytest.fixture
def open_home(machine, usual_umask, tmp_path):
    def open_home(name, registry=None):
        places = {"{{scratch}}": str(tmp_path), "{{registry}}": registry.url if registry else ""}
        homes.thaw(f"60ebb7a-{name}", machine.home, homes.placeholders(machine.home) | places)

    return open_home


@pytest.fixture
def saved_folders(open_home, registry, new_pi):
    setting.publish(registry, "1.0.0", "2.0.0")
    open_home("saved-folders", registry)


def saved(machine, text):
    return [path for path in machine.state.rglob("*.js") if path.read_text() == text]


def test_it_is_in_sync_and_merges_from_its_bases(machine, saved_folders):
    before = snapshot(machine.state)
    assert (machine.run("--check", "--locked").code, machine.run("status").code) == (0, 0)
    assert snapshot(machine.state) == before
    machine.source("skills/review/SKILL.md", skill_text("review", setting.STEPS.replace("1", "one")))
    machine.put("skills/review/SKILL.md", skill_text("review", setting.STEPS.replace("8", "eight")))
    assert machine.run("sync").code == 0
    merged = skill_text("review", setting.STEPS.replace("1", "one").replace("8", "eight"))
    assert (machine.folder / "skills/review/SKILL.md").read_text() == merged


def test_it_rolls_back_to_the_users_own_modules(machine, saved_folders):
    assert machine.run("rollback", "1", "--force").code == 0
    assert (machine.home / "tools/node_modules/mine/index.js").read_text() == MINE
    assert not (machine.home / "kit/node_modules").exists()
    assert "dark" in (machine.folder / "pi.yaml").read_text()
    assert saved(machine, "// My fix.\n")


def test_a_project_opens_and_rolls_back(machine, open_home):
    open_home("project")
    git(machine.folder, "init", "-q")
    record = (machine.folder / ".pi/reconciled.json").read_bytes()
    assert machine.run("--project", "--json").json["status"] == "in-sync"
    assert (machine.folder / ".pi/reconciled.json").read_bytes() == record
    assert machine.run("rollback", "1", "--project").code == 0
    assert list(snapshot(machine.folder / ".pi")) == ["settings.json"]
    assert json.loads((machine.folder / ".pi/settings.json").read_text()) == {"theme": "light"}


def test_a_killed_keep_is_undone_and_can_be_made_again(machine, open_home):
    open_home("killed-keep")
    assert "recovered" in machine.run("keep", "--json").codes("warnings")
    assert "My edit." in (machine.folder / "skills/review/SKILL.md").read_text()
    assert machine.run("rollback").code == 0
    assert "dark" in (machine.folder / "pi.yaml").read_text()
    assert machine.read() == {"theme": "solar"}


def test_a_killed_patch_is_finished(machine, open_home):
    open_home("killed-patch")
    assert machine.run("--check").code == 1
    machine.apply(QUICK)
    files = {path.name: path.read_text() for path in machine.agent.glob("npm/node_modules/alpha/extensions/*")}
    assert files == dict.fromkeys(("main.js", "other.js"), setting.PLAIN + "// patched\n")


@pytest.mark.parametrize(("what", "folder"), [("package", ".pi/agent/npm"), ("dependencies", "kit")])
def test_a_killed_install_is_made_again(machine, open_home, registry, new_pi, what, folder):
    setting.publish(registry, "1.0.0")
    open_home(f"killed-{what}", registry)
    (machine.home / folder / "package-lock.json").unlink(missing_ok=True)  # It names the tarball that killed the run.
    assert machine.run("--check").code == 1
    machine.apply(QUICK)
    beta = machine.home / folder / "node_modules/beta"
    assert sorted(path.name for path in beta.glob("[!.]*")) == ["extensions", "package.json"]
    assert machine.run("rollback").code == 0
    assert not beta.exists()
    assert what == "package" or (machine.home / "kit/node_modules/mine/index.js").read_text() == MINE
