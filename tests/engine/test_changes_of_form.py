"""A place that goes from one form to another: a copy, a link, a folder or merged values."""

import pytest

from tests.support.machine import skill_text, snapshot

LINKED = [{"path": "skills/a", "link": True}]


def test_a_copy_that_followed_a_link_goes_when_dropped(machine):
    machine.skill("a")
    machine.apply(skills=LINKED)
    machine.apply(skills=["skills/a"])
    assert machine.drop_all().actions == {"skills/a/SKILL.md": "delete"}


def test_the_users_skill_comes_back_after_a_link_and_then_a_copy(machine):
    machine.skill("a")
    machine.put("skills/a/SKILL.md", skill_text("a", "Mine.")).parent.chmod(0o750)
    before = snapshot(machine.agent)
    machine.apply("--force", skills=LINKED)
    machine.declare(skills=["skills/a"])
    assert machine.plan().codes("conflicts") == ["foreign-file"]
    machine.apply("--force")
    machine.drop_all()
    assert snapshot(machine.agent) == before


def test_the_users_skill_comes_back_after_a_copy_and_then_a_link(machine):
    machine.skill("a", **{"scripts/ours.py": "ours"})
    machine.put("skills/a/SKILL.md", skill_text("a", "Mine."))
    machine.put("skills/a/deep/run", "Mine.").chmod(0o750)
    before = snapshot(machine.agent)
    machine.apply("--force", skills=["skills/a"])
    machine.apply("--force", skills=LINKED)
    machine.run("history", "prune")
    machine.drop_all()
    assert snapshot(machine.agent) == before


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_that_a_link_replaced_comes_back_with_its_mode(machine, mode):
    machine.source("notes", "ours")
    machine.put("notes", "mine").chmod(mode)
    before = snapshot(machine.agent)
    machine.apply("--force", files={"notes": {"source": "notes", "link": True}})
    machine.drop_all()
    assert snapshot(machine.agent) == before


def test_rollback_names_the_file_that_keeps_a_folder_from_becoming_a_link_again(machine):
    machine.skill("a")
    machine.apply(skills=LINKED)
    machine.apply(skills=["skills/a"])
    notes = machine.put("skills/a/notes.md", "Mine.")
    assert "skills/a/notes.md was added since" in machine.run("rollback").text
    notes.unlink()
    assert machine.run("rollback").code == 0
    assert notes.parent.is_symlink()


FORMS = {
    "link": {"files": {"tool.json": {"source": "tool.json", "link": True}}},
    "merge": {"files": {"tool.json": {"merge": {"ours": 1}}}},
    "whole": {"files": {"tool.json": {"content": "[]"}}},
}


@pytest.mark.parametrize("way_back", ["drop", "rollback"])
@pytest.mark.parametrize("forms", [("link", "merge"), ("merge", "link"), ("merge", "whole")])
def test_the_users_document_comes_back_after_a_change_of_form(machine, forms, way_back):
    source = machine.source("tool.json", '{"linked": 1}')
    machine.put("tool.json", {"mine": 1})
    before = snapshot(machine.agent)
    for form in forms:
        machine.apply("--force", **FORMS[form])
    machine.declare()
    assert machine.run(*(["rollback", "1"] if way_back == "rollback" else [])).code == 0
    assert snapshot(machine.agent) == before
    assert source.read_text() == '{"linked": 1}'


def test_the_users_folder_comes_back_after_a_link_and_then_a_file(machine):
    machine.source("ours", "Ours.")
    machine.put("place/deep/notes", "Mine.")
    before = snapshot(machine.agent)
    machine.apply("--force", files={"place": {"source": "ours", "link": True}})
    machine.apply("--force", files={"place": {"source": "ours"}})
    machine.drop_all()
    assert snapshot(machine.agent) == before


@pytest.mark.parametrize("form", ["link", "whole"])
def test_a_secret_merged_into_a_file_that_is_just_restored_makes_it_private(machine, monkeypatch, form):
    monkeypatch.setenv("SOME_KEY", "some-value")
    machine.source("tool.json", "{}")
    file = machine.put("tool.json", {"mine": 1})
    machine.apply("--force", **FORMS[form])
    machine.apply(files={"tool.json": {"merge": {"ours": {"fromEnv": "SOME_KEY"}}}})
    assert machine.read("tool.json") == {"mine": 1, "ours": "some-value"}
    assert file.stat().st_mode & 0o777 == 0o600


def test_exact_settles_in_one_run_where_a_drop_would_restore_the_users_folder(machine):
    machine.skill("a")
    notes = machine.put("skills/a/notes.md", "Mine.")
    machine.apply("--force", skills=LINKED)
    machine.apply(skills=["skills/a"], ownership={"skills": "exact"})
    assert not notes.exists()
    assert machine.run("rollback", "1").code == 0
    assert notes.read_text() == "Mine."


@pytest.mark.parametrize("skills", [LINKED, ["skills/a"]])
def test_a_linked_skill_that_is_renamed_moves_to_its_new_name(machine, skills):
    machine.skill("a")
    machine.apply(skills=LINKED)
    machine.source("skills/a/SKILL.md", skill_text("b"))
    machine.apply(skills=skills)
    assert [path.name for path in (machine.agent / "skills").iterdir()] == ["b"]


def test_an_empty_folder_goes_in_the_same_run_as_the_file_before_it(machine):
    machine.put("extensions/a.ts", "")
    (machine.agent / "extensions/b").mkdir()
    removed = machine.apply(ownership={"extensions": "absent"}).actions
    assert removed == {"extensions/a.ts": "delete", "extensions/b": "delete"}


@pytest.mark.parametrize(
    ("ownership", "left"), [({}, None), ({"models/enabled": "default"}, ["one/a", "two/b"])], ids=["goes", "stays"]
)
def test_a_new_default_model_is_enabled_at_once_if_a_dropped_list_stays(machine, ownership, left):
    machine.apply(models={"enabled": ["one/a"]}, ownership=ownership)
    machine.apply(models={"default": "two/b"}, ownership=ownership)
    assert machine.read().get("enabledModels") == left


def test_a_list_that_prune_deletes_does_not_make_the_default_model_the_only_one(machine):
    machine.edit(enabledModels=["one/a"])
    machine.apply(prune=True, models={"enabled": ["one/a"]})
    machine.apply(prune=True, models={"default": "two/b"})
    assert not machine.read().get("enabledModels")


def test_a_default_model_that_was_once_adopted_in_the_list_is_put_back_for_good(machine):
    machine.edit(enabledModels=["one/a"])
    machine.apply(models={"default": "one/a", "enabled": ["one/a", "two/b"]})
    machine.edit(enabledModels=["two/b"])
    machine.apply(models={"default": "one/a", "enabled": ["two/b"]})
    assert machine.read()["enabledModels"] == ["two/b", "one/a"]
    assert machine.run("--check").code == 0


def test_a_template_leaves_its_subfolder_when_into_is_dropped(machine):
    machine.source("a.md", "Do it.")
    machine.apply(templates=[{"path": "a.md", "into": "prompts/old"}])
    machine.apply(templates=["a.md"])
    assert list(snapshot(machine.agent / "prompts")) == ["a.md"]


def test_a_rollback_finds_content_that_it_saw_where_a_folder_now_is(machine):
    machine.apply(files={"tool/notes": {"content": "Same."}})
    machine.apply(files={"tool": {"content": "Same."}})
    assert machine.run("rollback", 1).code == 0
    assert not (machine.agent / "tool").exists()


def test_subagents_come_at_once_where_their_dropped_package_stays(machine):
    machine.put("npm/node_modules/pi-subagents/package.json", {"name": "pi-subagents", "version": "1.0.0"})
    machine.source("a.md", "---\nname: a\ndescription: Reviews.\n---\n")
    machine.apply(packages=["npm:pi-subagents"], ownership={"packages": "default"})
    assert machine.apply(subagents=["a.md"]).actions["subagents/a"] == "create"


def test_a_linked_skill_becomes_a_copy_whose_folder_holds_only_a_folder(machine):
    machine.skill("a", **{"scripts/lib/run.py": "ours"})
    machine.apply(skills=LINKED)
    machine.apply(skills=["skills/a"])
    assert snapshot(machine.agent / "skills/a") == snapshot(machine.folder / "skills/a")


@pytest.mark.parametrize("hindrance", ["moved folder", "ignored by a base"])
def test_a_copy_is_never_written_through_the_link_that_it_follows(machine, hindrance):
    machine.skill("a")
    machine.source("other/SKILL.md", skill_text("a", "Other."))
    machine.apply(skills=LINKED)
    machine.declare(file="base.yaml", ownership={"skills/a": "ignore"} if hindrance == "ignored by a base" else {})
    if hindrance == "moved folder":
        (machine.agent / "skills").symlink_to((machine.agent / "skills").rename(machine.home / "stowed"))
    machine.apply("--force", extends=["base.yaml"], skills=["other"])
    assert (machine.folder / "skills/a/SKILL.md").read_text() == skill_text("a")
    assert (machine.agent / "skills/a/SKILL.md").read_text() == skill_text("a", "Other.")


def test_what_exact_deletes_does_not_keep_a_dropped_provider(machine):
    provider = {"api": "openai-chat", "baseUrl": "http://localhost/v1", "models": [{"id": "m", "maxTokens": 9}]}
    machine.apply(providers={"gone": provider}, ownership={"providers/gone/models/m": "exact"})
    machine.apply(ownership={"providers/gone/models/m": "exact"})
    assert not (machine.agent / "models.json").exists()


def test_a_copy_follows_a_link_under_exact_though_the_users_folder_held_the_same_file(machine):
    machine.skill("a")
    machine.put("skills/a/SKILL.md", skill_text("a"))
    machine.put("skills/a/notes.md", "Mine.")
    machine.apply("--force", skills=LINKED, ownership={"skills": "exact"})
    machine.apply(skills=["skills/a"], ownership={"skills": "exact"})
    assert snapshot(machine.agent / "skills/a") == snapshot(machine.folder / "skills/a")


@pytest.mark.parametrize(
    ("place", "linked", "then"),
    [
        ("skills/a", {"skills": LINKED}, {"skills": ["skills/a"]}),
        ("tool.json", FORMS["link"], FORMS["whole"]),
        ("tool.json", FORMS["link"], FORMS["merge"]),
    ],
)
def test_a_copy_follows_a_link_that_replaced_the_users_own_link(machine, place, linked, then):
    machine.skill("a")
    machine.source("tool.json", '{"linked": 1}')
    machine.put("skills/a/SKILL.md", skill_text("a", "Mine."))
    machine.put("tool.json", {"mine": 1})
    dotfiles = machine.home / "dotfiles"
    dotfiles.mkdir()
    (machine.agent / place).symlink_to((machine.agent / place).rename(dotfiles / "stowed"))
    before = snapshot(machine.agent), snapshot(dotfiles)
    machine.apply("--force", **linked)
    machine.apply(**then)
    assert not (machine.agent / place).is_symlink()
    assert "linked" not in (machine.agent / "tool.json").read_text()
    assert machine.run("rollback", 1).code == 0
    assert (snapshot(machine.agent), snapshot(dotfiles)) == before


def test_an_edited_copy_that_becomes_a_link_is_a_conflict_and_is_not_said_to_stay(machine):
    machine.source("a.md", "Ours.")
    machine.apply(templates=["a.md"])
    machine.put("prompts/a.md", "Edited.")
    machine.declare(templates=[{"path": "a.md", "link": True}])
    plan = machine.plan()
    assert (plan.codes("conflicts"), plan.codes("warnings")) == (["foreign-file"], [])


def test_a_whole_file_that_the_user_made_executable_becomes_a_block_and_rolls_back(machine):
    machine.apply(instructions={"agents": [{"content": "Rule."}]})
    (machine.agent / "AGENTS.md").chmod(0o755)
    before = snapshot(machine.agent)
    machine.apply(instructions={"agents": [{"content": "Rule."}], "block": True})
    assert machine.run("rollback").code == 0
    assert snapshot(machine.agent) == before
