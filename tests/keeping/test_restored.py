"""Files that come back from a backup are no edits, and neither is a link or a file that cannot be kept as it is."""

import shutil
import time

import pytest

from tests.support.machine import snapshot


def a_moment_later():
    time.sleep(0.05)  # File times are coarser than the clock.


@pytest.fixture
def backup(machine):
    machine.skill("a", **{"notes.md": "Old.", "gone.md": "Old."})
    machine.apply(skills=["skills/a"], settings={"theme": "light"})
    copy = shutil.copytree(machine.agent, machine.home / "backup")
    a_moment_later()
    return copy


@pytest.mark.parametrize("changed_in", ["the profile", "pi's directory"])
def test_a_backup_that_is_restored_in_place_is_a_conflict(machine, backup, changed_in):
    top = machine.folder if changed_in == "the profile" else machine.agent
    (top / "skills/a/notes.md").write_text("New.")
    (top / "skills/a/added.md").write_text("New.")
    (top / "skills/a/gone.md").unlink()
    if top == machine.agent:
        machine.edit(theme="dark")
    else:
        machine.declare(skills=["skills/a"], settings={"theme": "dark"})
    assert machine.run("sync").code == 0
    profile = snapshot(machine.folder)
    shutil.rmtree(machine.agent / "skills")
    shutil.copytree(backup, machine.agent, dirs_exist_ok=True)

    conflicts = machine.run("sync", "--json").json["conflicts"]
    names = ["settings/theme", "skills/a/added.md", "skills/a/gone.md", "skills/a/notes.md"]
    assert sorted((each["address"], each["code"]) for each in conflicts) == [(name, "base-unknown") for name in names]
    assert snapshot(machine.folder) == profile
    assert machine.run("keep", "--force", "skills/a/notes.md").code == 0
    assert (machine.folder / "skills/a/notes.md").read_text() == "Old."


def test_an_edit_is_kept_whatever_ran_since_it_was_made(machine, backup):
    machine.put("skills/a/notes.md", "Mine.")
    a_moment_later()
    machine.source("skills/a/gone.md", "New.")
    machine.apply("--skip", "skills/a/notes.md")
    assert machine.run("keep", "--json").json["kept"] == ["skills/a/notes.md"]
    assert machine.run("rollback").code == 0
    assert machine.run("sync", "--json").json["kept"] == ["skills/a/notes.md"]


def test_a_replaced_directory_is_named(machine, backup):
    machine.source("skills/a/notes.md", "New.")
    machine.apply()
    machine.agent.rename(machine.home / "newer")
    backup.rename(machine.agent)
    assert "other-directory" in machine.run("sync", "--json").codes("warnings")
    machine.apply("--force")
    assert machine.plan().codes("warnings") == []


def test_a_link_to_another_declared_file_is_not_kept_as_a_copy(machine, backup):
    (machine.agent / "skills/a/notes.md").unlink()
    (machine.agent / "skills/a/notes.md").symlink_to("SKILL.md")
    result = machine.run("sync", "--json")
    assert (result.code, result.codes("skipped")) == (0, ["not-kept"])
    assert (machine.folder / "skills/a/notes.md").read_text() == "Old."


def test_a_file_in_a_folders_place_deletes_nothing_from_the_profile(machine):
    machine.skill("a", **{"ref/deep/notes.md": "Text."})
    machine.apply(skills=["skills/a"])
    shutil.rmtree(machine.agent / "skills/a/ref")
    machine.put("skills/a/ref", "A file.")
    before = snapshot(machine.folder), snapshot(machine.agent)
    assert machine.run("sync", "--json").codes("skipped") == ["not-kept"]
    assert (snapshot(machine.folder), snapshot(machine.agent)) == before
