"""Links that lead two names to one file."""

import pytest

from tests.support.machine import skill_text, write


def test_a_skill_claimed_by_another_path_to_the_same_folder_stays_and_is_still_ours(machine):
    shared = machine.home / ".agents/skills"
    shared.mkdir(parents=True)
    machine.agent.mkdir(parents=True, exist_ok=True)
    (machine.agent / "skills").symlink_to(shared)
    machine.skill("a")
    machine.apply(skills=["skills/a"])
    assert machine.apply(skills=[{"path": "skills/a", "into": "~/.agents/skills"}]).actions == {}
    machine.drop_all()
    assert list(shared.iterdir()) == []


def test_two_names_of_one_file_cannot_ask_for_different_content(machine):
    target = machine.put("a", "1")
    (machine.agent / "b").symlink_to("a")
    machine.apply(files={"a": {"content": "1"}, "b": {"content": "1"}})
    machine.apply(files={"a": {"content": "2"}, "b": {"content": "2"}})
    machine.declare(files={"a": {"content": "2"}, "b": {"content": "3"}})
    assert machine.run("--json").codes("errors") == ["overlap"]
    assert target.read_text() == "2"


@pytest.mark.parametrize("command", [(), ("rollback",)])
def test_a_document_that_we_made_and_the_user_moved_behind_a_link_is_not_deleted(machine, command):
    machine.apply(settings={"theme": "dark"})
    moved = (machine.agent / "settings.json").rename(machine.home / "settings.json")
    (machine.agent / "settings.json").symlink_to(moved)
    machine.declare()
    assert machine.run(*command).code == 0
    assert machine.read() == {}


BLOCK = {"agents": [{"content": "Ours."}], "block": True}


@pytest.mark.parametrize(
    ("link", "sections"),
    [
        ("AGENTS.md", {"instructions": BLOCK, "files": {"real": {"content": "{}"}}}),
        ("link", {"files": {"link": {"merge": {"a": 1}}, "real": {"content": "{}"}}}),
        ("link", {"files": {"link": {"merge": {"a": 1}}, "real": {"merge": {"a": 2}}}}),
    ],
)
def test_part_of_a_file_and_another_claim_on_it_overlap_through_a_link(machine, link, sections):
    target = machine.put("real", "{}")
    (machine.agent / link).symlink_to("real")
    machine.declare(**sections)
    assert set(machine.run("--json").codes("errors")) == {"overlap"}
    assert target.read_text() == "{}"


def test_different_values_can_be_merged_into_one_file_by_two_names(machine):
    machine.put("real", "{}")
    (machine.agent / "link").symlink_to("real")
    machine.apply(files={"link": {"merge": {"a": 1}}, "real": {"merge": {"b": 2}}})
    machine.apply(files={"real": {"merge": {"a": 1, "b": 2}}})
    assert machine.read("real") == {"a": 1, "b": 2}


def test_exact_spares_what_is_declared_by_way_of_a_link(machine):
    machine.skill("a")
    (machine.agent / "skills").mkdir(parents=True)
    (machine.home / ".agents").mkdir()
    (machine.home / ".agents/skills").symlink_to(machine.agent / "skills")
    machine.apply(skills=[{"path": "skills/a", "into": "~/.agents/skills"}], ownership={"skills": "exact"})
    assert (machine.agent / "skills/a/SKILL.md").exists()


@pytest.mark.parametrize("rule", [{"files/~/bin": "exact"}, {"files/~/bin/old": "absent"}])
@pytest.mark.parametrize("files", [{"~/bin": {"source": "tools"}}, {}])
def test_a_stray_behind_a_link_stays_with_a_warning(machine, rule, files):
    stray = write(machine.home / "dotfiles/bin/old", "Mine.")
    (machine.home / "bin").symlink_to(stray.parent)
    machine.source("tools/new", "Ours.")
    (warning,) = machine.apply(files=files, ownership=rule).json["warnings"]
    assert (warning["code"], warning["address"]) == ("behind-link", "files/~/bin/old")
    assert (machine.run("--check", "--strict").code, stray.exists()) == (2, True)


@pytest.mark.parametrize("rule", [{"skills": "exact"}, {"skills/old": "absent"}])
def test_a_stray_stays_where_the_sections_own_folder_is_a_link(machine, rule):
    machine.put("skills/old/SKILL.md", skill_text("old"))
    shared = stow(machine, "skills")
    machine.skill("ours")
    machine.apply(skills=["skills/ours"])
    (warning,) = machine.apply(ownership=rule).json["warnings"]
    assert (warning["code"], warning["address"]) == ("behind-link", "skills/old")
    assert [each.name for each in shared.iterdir()] == ["old"]


def test_exact_deletes_strays_where_the_whole_agent_directory_is_a_link(machine):
    stray = machine.put("skills/old/SKILL.md", skill_text("old"))
    machine.agent.symlink_to(machine.agent.rename(machine.home / "stowed"))
    machine.apply(ownership={"skills": "exact"})
    assert not stray.exists()


@pytest.mark.parametrize("folder", [".agents/skills", "listed", "package/skills"])
def test_an_absent_skill_that_pi_finds_elsewhere_stays_with_a_warning(machine, folder):
    machine.edit(skills=["~/listed"], packages=["~/package"])
    skill = write(machine.home / folder / "bad/SKILL.md", skill_text("bad"))
    assert machine.apply(ownership={"skills/bad": "absent"}).codes("warnings") == ["shared-place"]
    assert machine.run("--check", "--strict").code == 2
    skill.unlink()
    assert machine.run("--check", "--strict").code == 0


def test_a_trusted_folder_is_written_as_it_will_be_once_the_runs_own_links_come_and_go(machine):
    machine.source("tools/a", "")
    machine.apply(files={"~/work": {"source": "tools", "link": True}}, trust={"~/work/deep": True})
    assert machine.read("trust.json") == {str(machine.folder / "tools/deep"): True}
    machine.apply(trust={"~/work/deep": True})
    assert machine.read("trust.json") == {str(machine.home / "work/deep"): True}


def test_a_rollback_writes_no_document_through_a_link_that_it_takes_away(machine):
    machine.source("tool/index.ts", "")
    machine.apply(files={"extensions/tool/config.json": {"merge": {"level": 1}}})
    machine.apply("--force", extensions=[{"path": "tool", "link": True}])
    assert machine.run("rollback").code == 0
    assert machine.read("extensions/tool/config.json") == {"level": 1}
    assert [each.name for each in (machine.folder / "tool").iterdir()] == ["index.ts"]


def stow(machine, name):
    moved = machine.home / "stowed"
    (machine.agent / name).rename(moved)
    (machine.agent / name).symlink_to(moved)
    return moved


def test_rollback_restores_a_file_that_was_moved_and_linked_back_and_keeps_the_link(machine):
    machine.put("rules.md", "Mine.")
    machine.apply("--force", files={"rules.md": {"content": "First."}})
    machine.apply(files={"rules.md": {"content": "Second."}})
    moved = stow(machine, "rules.md")
    assert (machine.run("rollback", "1").code, moved.read_text()) == (2, "Second.")
    assert machine.run("rollback", "1", "--force").code == 0
    assert (moved.read_text(), (machine.agent / "rules.md").is_symlink()) == ("Mine.", True)


def test_a_drop_behind_a_new_link_names_the_link_as_the_reason(machine):
    machine.apply(templates=[{"name": "a", "content": "A."}])
    moved = stow(machine, "prompts")
    (warning,) = machine.drop_all().json["warnings"]
    assert "a link now leads it elsewhere" in warning["message"] and (moved / "a.md").exists()


@pytest.mark.parametrize("declared_in", ["the list, first", "the list, last", "a base"])
@pytest.mark.parametrize("linked", ["skills", "."])
def test_a_glob_passes_over_a_copy_that_a_link_led_into_the_profiles_folder(machine, declared_in, linked):
    machine.skill("own")
    (machine.agent / linked).parent.mkdir(parents=True)
    (machine.agent / linked).symlink_to(machine.folder / linked)
    machine.source("extra/new/SKILL.md", skill_text("new"))
    machine.declare(file="base.yaml", skills=["extra/*"] if declared_in == "a base" else [])
    skills = {"the list, first": ["extra/*", "skills/*"], "the list, last": ["skills/*", "extra/*"]}
    machine.apply(extends=["base.yaml"], skills=skills.get(declared_in, ["skills/*"]))
    machine.source("extra/new/SKILL.md", skill_text("new", "Newer."))
    assert machine.apply().actions == {"skills/new/SKILL.md": "update"}

    # Once the profile reads the copy, it is a source like any other, and is never written over.
    assert machine.apply(skills=["skills/*"]).actions == {}
    machine.declare(skills=["skills/*", "extra/*"])
    assert machine.plan().codes("errors") == ["duplicate"]
    assert (machine.folder / "skills/new/SKILL.md").read_text() == skill_text("new", "Newer.")


def test_an_item_that_names_our_copy_outright_overrides_its_base(machine):
    machine.skill("own")
    machine.agent.mkdir(parents=True)
    (machine.agent / "skills").symlink_to(machine.folder / "skills")
    machine.source("extra/new/SKILL.md", skill_text("new"))
    machine.declare(file="base.yaml", skills=["extra/*"])
    machine.apply(extends=["base.yaml"], skills=["skills/own"])
    machine.source("skills/new/SKILL.md", skill_text("new", "Edited."))
    assert machine.apply(extends=["base.yaml"], skills=["skills/own", "skills/new"]).actions == {}
    assert (machine.folder / "skills/new/SKILL.md").read_text() == skill_text("new", "Edited.")


def test_a_glob_passes_over_our_copy_of_a_folder_extension(machine):
    machine.source("extensions/own.ts", "export default () => {};")
    machine.source("extra/new/index.ts", "export default () => {};")
    machine.agent.mkdir(parents=True)
    (machine.agent / "extensions").symlink_to(machine.folder / "extensions")
    machine.apply(extensions=["extensions/*", "extra/new"])
    assert machine.apply().actions == {}


@pytest.mark.parametrize("narrowed", [("--only", "instructions"), ("--skip", "files")])
def test_a_narrowed_run_writes_nothing_through_a_link_of_ours(machine, narrowed):
    source = machine.source("a.md", "Source.")
    machine.agent.mkdir(parents=True)
    (machine.agent / "AGENTS.md").symlink_to(write(machine.home / "old.md", "Old."))
    machine.declare(files={"AGENTS.md": {"source": "a.md", "link": True}})
    assert machine.run("--force").code == 0
    machine.declare(instructions=BLOCK)
    assert machine.run(*narrowed).code == 0
    assert source.read_text() == "Source."
    assert "Ours." in (machine.agent / "AGENTS.md").read_text()
    assert machine.apply().actions == {}


def test_a_copy_at_the_top_that_the_profile_comes_to_read_is_the_users_from_then_on(machine):
    machine.source("notes/a.md", "Notes.")
    machine.apply(files={"notes": {"source": "notes"}})
    machine.apply(files={"notes": {"source": str(machine.agent / "notes")}})
    machine.drop_all()
    assert (machine.agent / "notes/a.md").read_text() == "Notes."
