"""`prune`: what was first adopted counts as ours."""

import pytest

from tests.support.machine import skill_text, snapshot

PROVIDER = {"api": "openai-completions", "baseUrl": "http://localhost:1", "apiKey": "none", "models": [{"id": "m"}]}


def adopt_skill(machine, **sections):
    machine.skill("review", **{"notes/a.txt": "A"})
    machine.put("skills/review/SKILL.md", skill_text("review"))
    machine.put("skills/review/notes/a.txt", "A")
    assert "skills/review/SKILL.md" not in machine.apply(skills=["skills/*"], **sections).actions


def test_what_was_adopted_goes_whole_in_a_run_that_never_expires_and_rollback_brings_it_back(machine):
    machine.put("models.json", {"providers": {"local": PROVIDER, "mine": PROVIDER}})
    machine.put("settings.json", {"compaction": {"enabled": False}, "theme": "dark"})
    adopt_skill(machine, prune=True, providers={"local": PROVIDER}, settings={"compaction": {"enabled": False}})
    before = snapshot(machine.agent)
    assert machine.apply(prune=True).json["warnings"] == []
    assert not (machine.agent / "skills/review").exists()
    assert machine.read("models.json") == {"providers": {"mine": PROVIDER}}
    assert machine.read() == {"theme": "dark"}
    assert len(list(machine.state.glob("history/*.displaced.json"))) == 1
    assert machine.run("rollback").code == 0
    assert snapshot(machine.agent) == before


def test_an_older_version_does_not_return_but_what_we_took_over_does(machine):
    machine.put("settings.json", {"theme": "dark", "editorPaddingX": 1})
    adopt_skill(machine, settings={"theme": "dark", "editorPaddingX": 2})
    machine.skill("review", **{"notes/a.txt": "B"})
    machine.apply(skills=["skills/*"], settings={"theme": "light", "editorPaddingX": 2})
    machine.apply(prune=True, skills=["skills/*"], settings={"theme": "light", "editorPaddingX": 2})
    machine.apply(prune=True)
    assert machine.read() == {"editorPaddingX": 1}
    assert not (machine.agent / "skills/review").exists()


def test_edited_things_and_defaults_are_released(machine):
    machine.put("settings.json", {"theme": "dark"})
    adopt_skill(machine, prune=True, settings={"theme": "dark"}, ownership={"settings/theme": "default"})
    machine.put("skills/review/notes/a.txt", "mine")
    before = snapshot(machine.agent)
    assert machine.apply(prune=True).codes("warnings") == ["edited-since"]
    assert snapshot(machine.agent) == before


def test_a_switch_leaves_what_was_adopted(machine):
    adopt_skill(machine, prune=True)
    machine.declare(file="other.yaml", prune=True)
    assert set(machine.plan("-f", "other.yaml").actions.values()) == {"release"}
    machine.apply("-f", "other.yaml", "--switch")
    assert (machine.agent / "skills/review/SKILL.md").exists()


def test_it_covers_its_own_file_and_its_imports_and_no_base(machine):
    machine.put("settings.json", {"theme": "dark", "editorPaddingX": 1, "quietStartup": True})
    machine.declare(file="base.yaml", settings={"theme": "dark"})
    machine.source("settings.json", {"editorPaddingX": 1})
    machine.apply(prune=True, extends="base.yaml", settings={"quietStartup": True}, **{"import": "settings.json"})
    machine.apply(prune=True)
    assert machine.read() == {"theme": "dark"}


def test_it_deletes_neither_the_profiles_own_files_nor_what_lies_behind_a_link(machine):
    machine.skill("linked")
    machine.skill("far")
    machine.source("elsewhere/SKILL.md", skill_text("far"))
    machine.put("prompts/own.md", "Own.")
    (machine.agent / "skills").mkdir()
    (machine.agent / "skills/linked").symlink_to(machine.folder / "skills/linked")
    (machine.agent / "skills/far").symlink_to(machine.folder / "elsewhere")
    machine.apply(prune=True, skills=["skills/*"], templates=["~/.pi/agent/prompts/own.md"])
    assert machine.apply(prune=True).codes("warnings") == ["behind-link"]
    assert all((machine.agent / name).exists() for name in ("skills/linked/SKILL.md", "skills/far/SKILL.md"))
    assert (machine.agent / "prompts/own.md").exists()


def test_an_adopted_skill_that_moves_elsewhere_is_not_said_to_hide_itself(machine):
    machine.skill("a")
    old = machine.put("skills/a/SKILL.md", skill_text("a"))
    machine.apply(prune=True, skills=["skills/a"])
    moved = machine.apply(prune=True, skills=[{"path": "skills/a", "into": "~/.agents/skills"}])
    assert (moved.codes("warnings"), old.exists()) == ([], False)


@pytest.mark.parametrize("then", ["uninstall", "drop"])
@pytest.mark.parametrize("links", [[True], [True, False], [True, False, True]])
def test_what_was_adopted_is_still_treated_as_adopted_after_a_change_of_form(machine, links, then):
    machine.skill("a")
    machine.source("a.md", "Do it.")
    machine.put("skills/a/SKILL.md", skill_text("a"))
    machine.put("prompts/a.md", "Do it.")
    before = snapshot(machine.agent)
    machine.apply(prune=True, skills=["skills/a"], templates=["a.md"])
    for link in links:
        skills, templates = [{"path": "skills/a", "link": link}], [{"path": "a.md", "link": link}]
        machine.apply(prune=True, skills=skills, templates=templates)
        assert (machine.agent / "skills/a").is_symlink() == link
    if then == "uninstall":
        assert machine.run("uninstall").code == 0
        assert snapshot(machine.agent) == before
    else:
        machine.apply(prune=True)
        assert not list(machine.agent.rglob("a*"))


def test_uninstall_leaves_the_copy_that_followed_an_adopted_link(machine):
    machine.skill("a")
    (machine.agent / "skills").mkdir(parents=True)
    (machine.agent / "skills/a").symlink_to(machine.folder / "skills/a")
    machine.apply(prune=True, skills=[{"path": "skills/a", "link": True}])
    machine.apply(prune=True, skills=["skills/a"])
    assert not (machine.agent / "skills/a").is_symlink()
    assert machine.run("uninstall").code == 0
    assert (machine.agent / "skills/a/SKILL.md").read_text() == skill_text("a")


def test_the_users_own_file_comes_back_after_a_copy_and_then_a_link_stood_in_its_place(machine):
    machine.skill("a")
    machine.source("a.md", "Do it.")
    machine.put("skills/a/SKILL.md", skill_text("a", "Mine."))
    machine.put("prompts/a.md", "Mine.")
    before = snapshot(machine.agent)
    machine.declare(prune=True, skills=["skills/a"], templates=["a.md"])
    assert machine.run("--force").code == 0
    machine.apply(prune=True, skills=[{"path": "skills/a", "link": True}], templates=[{"path": "a.md", "link": True}])
    machine.apply(prune=True)
    assert snapshot(machine.agent) == before


def test_a_folder_with_a_repository_of_its_own_is_no_copy_for_a_link_to_replace(machine):
    machine.skill("a")
    machine.put("skills/a/SKILL.md", skill_text("a"))
    machine.put("skills/a/.git/HEAD", "ref: refs/heads/main")
    before = snapshot(machine.agent)
    machine.declare(prune=True, skills=[{"path": "skills/a", "link": True}])
    assert machine.plan().codes("conflicts") == ["foreign-file"]
    assert machine.run("--force").code == 0
    machine.apply(prune=True)
    assert snapshot(machine.agent) == before
