"""State follows an agent directory that moves, and a rollback finds files that did."""

import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.machine import Machine, skill_text, snapshot, write

# A folder is recognised by its inode number, and a disk uses such numbers again.
pytestmark = pytest.mark.on_disk

TEAM = {"agents": [{"content": "Team."}]}


def move_and_link_back(path, new):
    new.parent.mkdir(parents=True, exist_ok=True)
    path.rename(new)
    path.symlink_to(new)


@pytest.mark.parametrize("moved", [".pi", ".pi/agent"])
@pytest.mark.parametrize("way_back", [("rollback",), ()])
def test_state_follows_a_directory_that_is_moved_and_linked_back(machine, moved, way_back):
    machine.put("AGENTS.md", "Mine.")
    before = snapshot(machine.agent)
    machine.apply("--force", instructions=TEAM, templates=[{"name": "t", "content": "Text."}])
    move_and_link_back(machine.home / moved, machine.home / "dotfiles/pi")
    machine.declare()
    assert machine.run(*way_back).code == 0
    assert snapshot(machine.agent) == before


def test_state_without_an_owner_follows_too(machine):
    machine.apply(settings={"theme": "dark"})
    (machine.state / "owner").unlink()
    move_and_link_back(machine.home / ".pi", machine.home / "dotfiles/pi")
    assert machine.drop_all().actions == {"settings/theme": "delete"}


def test_a_new_directory_at_the_old_path_gets_state_of_its_own(machine):
    machine.apply(settings={"theme": "dark"})
    move_and_link_back(machine.agent, machine.home / "work")
    machine.apply()
    machine.agent.unlink()
    machine.edit(theme="dark")
    assert machine.drop_all().actions == {}
    assert machine.apply("--agent-dir", machine.home / "work").actions == {"settings/theme": "delete"}


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_state_follows_a_home_folder_to_another_path(machine, monkeypatch, move):
    write(machine.home / "notes", "Mine.")
    machine.apply("--force", files={"~/notes": {"content": "Ours."}, "~/bin/tool": {"content": "Ours."}})
    new_home = machine.home.with_name(machine.home.name + "-renamed")
    move(machine.home, new_home)
    monkeypatch.setenv("HOME", str(new_home))
    monkeypatch.chdir(new_home)
    moved = Machine(new_home)
    assert moved.run("status").code == 0
    assert moved.run("rollback").code == 0
    assert ((new_home / "notes").read_text(), (new_home / "bin").exists()) == ("Mine.", False)
    if move is shutil.copytree:
        assert (machine.home / "notes").read_text() == "Ours."


@pytest.mark.parametrize("command", [["--dry-run"], [], ["history"], ["rollback"]])
def test_a_directory_that_moved_without_a_link_is_told_how_to_get_its_state_back(machine, command):
    machine.apply(settings={"theme": "dark"})
    new = machine.agent.rename(machine.home / "elsewhere")
    answer = machine.run(*command, "--agent-dir", new, "--json").json
    (notice,) = answer.get("errors") or answer["warnings"]
    subprocess.run(re.search("mv .*", notice["hint"])[0], shell=True, check=True)
    assert machine.run("rollback", "--agent-dir", new).code == 0
    assert snapshot(new) == {}


def test_rollback_restores_through_a_new_link_but_only_when_forced(machine):
    machine.put("prompts/t.md", "Mine.")
    machine.apply("--force", templates=[{"name": "t", "content": "Team."}])
    move_and_link_back(machine.agent / "prompts", machine.home / "dotfiles/prompts")
    assert machine.run("rollback", "--json").codes("conflicts") == ["changed-since"]
    assert machine.run("rollback", "--force").code == 0
    assert (machine.home / "dotfiles/prompts/t.md").read_text() == "Mine."


def test_a_folder_that_our_link_replaced_comes_back_behind_a_new_link_and_not_into_the_source(machine):
    machine.skill("a")
    machine.put("skills/a/SKILL.md", skill_text("a", "Mine."))
    machine.put("skills/a/notes/more.md", "Mine too.")
    mine = snapshot(machine.agent / "skills")
    machine.apply("--force", skills=[{"path": "skills/a", "link": True}])
    sources = snapshot(machine.folder)
    move_and_link_back(machine.agent / "skills", machine.home / "dotfiles/skills")
    assert machine.run("rollback").code == 2
    assert machine.run("rollback", "--force").code == 0
    assert (snapshot(machine.home / "dotfiles/skills"), snapshot(machine.folder)) == (mine, sources)


def test_uninstall_leaves_the_values_in_a_file_that_the_profile_imports(machine):
    machine.apply(settings={"theme": "dark"})
    move_and_link_back(machine.agent / "settings.json", machine.folder / "settings.json")
    machine.apply(**{"import": ["settings.json"]})
    assert machine.run("uninstall", "--purge").code == 0
    assert machine.read() == {"theme": "dark"}


@pytest.mark.parametrize(("linked", "has_typo"), [("", False), ("", True), ("prompts", False), ("skills", False)])
@pytest.mark.parametrize("command", [("uninstall", "--purge"), ("rollback", "--force")])
def test_no_source_is_deleted_once_a_link_has_put_it_in_the_place_of_its_copy(machine, command, linked, has_typo):
    machine.source("agent/prompts/t.md", "Mine.")
    machine.source("agent/skills/s/SKILL.md", skill_text("s"))
    machine.apply(templates=["agent/prompts/*.md"], skills=["agent/skills/*"])
    if has_typo:
        machine.declare(templats=["agent/prompts/*.md"])
    sources = snapshot(machine.folder)
    shutil.rmtree(machine.agent / linked)
    (machine.agent / linked).symlink_to(machine.folder / "agent" / linked)
    assert machine.run(*command).code == 0
    assert snapshot(machine.folder) == sources


@pytest.mark.parametrize("form", [{"content": "Ours."}, {"merge": {"ours": 1}}])
@pytest.mark.parametrize(("replaced", "mine"), [("notes", "notes"), ("notes/a.json", "notes/a.json/deep/mine")])
def test_rollback_clears_a_file_that_became_a_folder_or_the_reverse_and_keeps_it(machine, form, replaced, mine):
    machine.put("notes/a.json", {"mine": 1})
    original = snapshot(machine.agent)
    machine.apply("--force", files={"notes/a.json": form})
    subprocess.run(["rm", "-r", machine.agent / replaced], check=True)
    machine.put(mine, "In the way.")
    in_the_way = snapshot(machine.agent)
    assert machine.run("rollback").code == 2
    forced = machine.run("rollback", "--force", "--json")
    assert (forced.code, snapshot(machine.agent)) == (0, original)
    assert any(change.get("displaces") for change in forced.json["changes"])
    assert machine.run("rollback", forced.json["run"]).code == 0
    assert snapshot(machine.agent) == in_the_way


def test_two_agent_directories_write_into_one_folder_at_once(machine):
    def apply(name):
        files = {f"~/bin/{name}{number}": {"content": f"{name}{number}"} for number in range(300)}
        profile = machine.declare(file=f"{name}.yaml", files=files | {"~/bin/both.json": {"merge": {name: 1}}})
        return machine.spawn("-f", profile, "--agent-dir", machine.home / name).code

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(apply, "ab")) == [0, 0]
    found = {name: content for name, (_, content) in snapshot(machine.home / "bin").items()}
    assert set(re.findall(rb"\w(?=\")", found.pop("both.json"))) == {b"a", b"b"}
    assert found == {f"{name}{number}": f"{name}{number}".encode() for name in "ab" for number in range(300)}


def test_a_stowed_file_is_rolled_back_where_it_lies_after_its_link_was_deleted(machine):
    rules = [{"content": "Ours."}]
    machine.put("AGENTS.md", "Mine.")
    link, stowed = machine.agent / "AGENTS.md", machine.home / "AGENTS.md"
    link.symlink_to(link.rename(stowed))
    machine.apply(instructions={"agents": rules, "block": True})
    machine.apply("--force", instructions={"agents": rules})
    link.unlink()
    assert machine.run("rollback", 1, "--force").code == 0
    assert stowed.read_text() == "Mine."


def test_a_block_is_rolled_back_through_a_link_that_the_same_rollback_restores(machine):
    machine.put("AGENTS.md", "Mine.")
    machine.apply(instructions={"agents": [{"content": "Ours."}], "block": True})
    move_and_link_back(machine.agent / "AGENTS.md", machine.home / "dotfiles/AGENTS.md")
    machine.apply("--force", ownership={"instructions/agents": "absent"})
    assert not (machine.agent / "AGENTS.md").is_symlink()
    assert machine.run("rollback", 1).code == 0
    assert ((machine.agent / "AGENTS.md").is_symlink(), (machine.agent / "AGENTS.md").read_text()) == (True, "Mine.")


def test_a_plan_says_how_to_go_on_when_the_profile_has_moved(machine, monkeypatch):
    machine.apply(settings={"theme": "dark"})
    moved = machine.folder.rename(machine.home / "moved")
    monkeypatch.chdir(machine.home)
    assert "name its new place with -f" in machine.run("--check").text
    assert machine.apply("-f", moved).actions == {}


@pytest.mark.parametrize("setup", ["default", "work"])
@pytest.mark.parametrize("bring", [shutil.move, shutil.copytree, "an older backup"])
def test_the_differences_of_a_directory_that_takes_anothers_place_are_no_edits(machine, setup, bring):
    root, old = machine.agent if setup == "default" else machine.home / ".pi/setups/work", machine.home / "old"
    machine.skill("a", **{"notes.md": "Old."})
    machine.apply(skills=["skills/a"], setups={"work": {}})
    if bring == "an older backup":
        bring = shutil.copytree
        bring(root, old)
    else:
        write(old / "skills/a/SKILL.md", skill_text("a", "Old."))
    machine.source("skills/a/notes.md", "New.")
    machine.apply()
    shutil.rmtree(root)
    bring(old, root)
    before = snapshot(machine.folder), snapshot(root)
    for _ in range(2):
        result = machine.run("sync", "--setup", setup, "--json")
        assert (result.codes("conflicts"), snapshot(machine.folder), snapshot(root)) == (["base-unknown"], *before)


@pytest.mark.parametrize("keeps_times", [True, False])
def test_a_restored_directory_is_still_ours(machine, keeps_times):
    machine.skill("a")
    machine.apply(settings={"theme": "dark"}, skills=["skills/a"])
    backup = machine.agent.rename(machine.home / "backup")
    subprocess.run(["cp", "-pR" if keeps_times else "-R", backup, machine.agent], check=True)
    if not keeps_times:
        assert machine.apply().actions == {}
    machine.edit(theme="light")
    assert machine.run("sync", "--json").json["kept"] == ["settings/theme"]
    assert machine.drop_all().actions == {"settings/theme": "delete", "skills/a/SKILL.md": "delete"}


@pytest.mark.parametrize("is_yours", [False, True])
@pytest.mark.parametrize("since", [None, "made anew", "pi has started"])
def test_a_wiped_directory_gets_its_defaults_back(machine, since, is_yours):
    machine.apply(settings={"theme": "dark"}, ownership={"settings/theme": "default"})
    if is_yours:
        machine.edit(theme="light")
        machine.apply()
    old = machine.agent.rename(machine.home / "old")  # So that no new folder gets its number.
    if since:
        machine.agent.mkdir()
    if since == "pi has started":
        machine.put("settings.json", {"lastChangelogVersion": "1.11.0"})
        os.utime(machine.agent / "settings.json", ns=(0, (old / "settings.json").stat().st_mtime_ns + 10**9))
    assert machine.apply().actions == {"settings/theme": "create"}


def test_an_emptied_directory_gets_its_defaults_back(machine):
    rules = {"settings/theme": "default", "files/rules.md": "default"}
    machine.apply(settings={"theme": "dark"}, files={"rules.md": {"content": "Rules."}}, ownership=rules)
    for path in list(machine.agent.iterdir()):
        path.unlink()
    assert machine.apply().actions == dict.fromkeys(rules, "create")


def test_validate_falls_back_on_the_last_applied_profile(machine, monkeypatch):
    machine.apply(settings={"theme": "dark"})
    machine.declare(skills=["skills/missing"])
    monkeypatch.chdir(machine.home)
    assert "no-match" in machine.run("validate", "--json").out
