"""Links that lead two names to one file."""

import pytest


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
