"""Files that come back from a backup are no edits, and neither is a link or a file that cannot be kept as it is."""

import os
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


def copy_back(backup, agent, *, keeps_times):
    shutil.copytree(backup, agent, dirs_exist_ok=True, copy_function=shutil.copy2 if keeps_times else shutil.copy)
    for folder in () if keeps_times else (agent, *(path for path in agent.rglob("*") if path.is_dir())):
        os.utime(folder)


def conflicts_of_sync(machine):
    profile, conflicts = snapshot(machine.folder), machine.run("sync", "--json").json["conflicts"]
    assert {each["code"] for each in conflicts} == {"base-unknown"} and snapshot(machine.folder) == profile
    return sorted(each["address"] for each in conflicts)


@pytest.mark.parametrize("keeps_times", [True, False])
@pytest.mark.parametrize("changed_in", ["the profile", "pi's directory"])
def test_a_backup_that_is_restored_in_place_is_a_conflict(machine, backup, changed_in, keeps_times):
    top = machine.folder if changed_in == "the profile" else machine.agent
    (top / "skills/a/notes.md").write_text("New.")
    (top / "skills/a/added.md").write_text("New.")
    (top / "skills/a/gone.md").unlink()
    if top == machine.agent:
        machine.edit(theme="dark")
    else:
        machine.declare(skills=["skills/a"], settings={"theme": "dark"})
    assert machine.run("sync").code == 0
    shutil.rmtree(machine.agent / "skills")
    copy_back(backup, machine.agent, keeps_times=keeps_times)
    machine.edit(lastChangelogVersion="1.11.0")

    names = ["settings/theme", "skills/a/added.md", "skills/a/gone.md", "skills/a/notes.md"]
    assert conflicts_of_sync(machine) == names
    assert machine.run("keep", "skills/a/notes.md", "skills/a/gone.md").code == 0
    assert (machine.folder / "skills/a/notes.md").read_text() == "Old."
    assert conflicts_of_sync(machine) == names[:2]


@pytest.mark.parametrize("restored", ["in place", "by a rename", "alone, with its time"])
def test_a_setting_that_comes_back_with_a_backup_is_a_conflict(machine, backup, restored):
    machine.apply(skills=["skills/a"], settings={"theme": "dark"})
    if restored == "in place":
        copy_back(backup, machine.agent, keeps_times=False)
    elif restored == "by a rename":
        machine.agent.rename(machine.home / "newer")
        backup.rename(machine.agent)
        machine.edit(lastChangelogVersion="1.11.0")
    else:
        shutil.copy2(backup / "settings.json", machine.agent)
    assert conflicts_of_sync(machine) == ["settings/theme"]


def test_a_file_that_one_skills_backup_predates_stays_in_the_profile(machine, backup):
    machine.skill("b")
    machine.source("skills/a/added.md", "New.")
    machine.apply(skills=["skills/a", "skills/b"])
    shutil.rmtree(machine.agent / "skills/a")
    copy_back(backup / "skills/a", machine.agent / "skills/a", keeps_times=False)
    assert conflicts_of_sync(machine) == ["skills/a/added.md"]


def test_many_files_that_go_back_together_are_a_copy_and_many_values_are_not(machine):
    def apply(text):
        templates = [{"name": each, "content": text} for each in "abcd"]
        machine.apply(skills=["skills/a"], templates=templates, settings={f"key{each}": text for each in range(9)})

    machine.skill("a")
    apply("old")
    a_moment_later()
    apply("new")
    machine.edit(**{f"key{each}": "old" for each in range(9)})
    assert len(machine.run("sync", "--json").json["kept"]) == 9
    for each in "abcd":
        machine.put(f"prompts/{each}.md", "old")
    assert len(conflicts_of_sync(machine)) == 4


def test_switching_back_and_deleting_are_edits(machine, backup):
    machine.source("skills/a/added.md", "New.")
    machine.apply(skills=["skills/a"], settings={"theme": "dark"})
    for theme, name in [("light", "added.md"), ("dark", "gone.md"), ("light", "notes.md")]:
        machine.edit(theme=theme)
        (machine.agent / "skills/a" / name).unlink()
        assert sorted(machine.run("sync", "--json").json["kept"]) == ["settings/theme", f"skills/a/{name}"]


@pytest.mark.parametrize("file", ["skills/a/notes.md", "prompts/fix.md", "mcp.json"])
def test_undoing_an_edit_by_hand_is_an_edit(machine, file):
    machine.skill("a", **{"notes.md": "Old."})
    machine.source("prompts/fix.md", "Old.")
    machine.apply(skills=["skills/a"], templates=["prompts/*"], mcp={"docs": {"command": "Old."}})
    old = (machine.agent / file).read_text()
    for text in (old.replace("Old.", "New."), old):
        a_moment_later()
        machine.put(file, text)
        assert len(machine.run("sync", "--json").json["kept"]) == 1
        assert ("New." in repr(snapshot(machine.folder))) == (text != old)


def test_a_template_that_comes_back_with_the_whole_directory_is_a_conflict(machine):
    machine.skill("a")
    machine.source("prompts/fix.md", "Old.")
    machine.apply(skills=["skills/a"], templates=["prompts/*"], files={"~/outside.md": {"content": "Text."}})
    backup = shutil.copytree(machine.agent, machine.home / "backup")
    a_moment_later()
    machine.source("prompts/fix.md", "New.")
    machine.apply()
    copy_back(backup, machine.agent, keeps_times=False)
    assert conflicts_of_sync(machine) == ["templates/fix"]


def test_a_default_that_a_backup_brought_is_still_a_conflict_after_a_forced_apply(machine):
    def apply(theme):
        machine.apply(skills=["skills/a"], settings={"theme": theme}, ownership={"settings/theme": "default"})

    machine.skill("a")
    apply("light")
    backup = shutil.copytree(machine.agent, machine.home / "backup")
    a_moment_later()
    apply("dark")
    copy_back(backup, machine.agent, keeps_times=False)
    machine.apply("--force")
    assert conflicts_of_sync(machine) == ["settings/theme"]
    machine.apply("--reset", "settings/theme")
    assert machine.read()["theme"] == "dark"


def test_a_file_that_is_deleted_after_a_move_to_a_new_disk_is_not_put_back(machine, backup):
    old = machine.agent.rename(machine.home / "old")
    shutil.copytree(old, machine.agent)
    (machine.agent / "skills/a/gone.md").unlink()
    assert conflicts_of_sync(machine) == ["skills/a/gone.md"]
    assert machine.run("keep", "skills/a/gone.md", "--json").json["kept"] == ["skills/a/gone.md"]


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
