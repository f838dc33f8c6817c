"""No command overwrites or deletes what the profile reads, wherever links have come to lead."""

import json
import shutil

import pytest

from reconciler.workflows import apply
from tests.support.machine import skill_text, write


def link_source_to_its_copy(machine, name):
    """As someone does who wants to edit in one place. The installed copy is then the only one."""
    source = machine.folder / name
    shutil.rmtree(source) if source.is_dir() else source.unlink()
    source.symlink_to(machine.agent / name)


@pytest.mark.parametrize("linked", ["skills/notes", "skills/notes/SKILL.md", "skills"])
@pytest.mark.parametrize("command", ["uninstall --purge", "rollback", "--json"])
def test_the_last_copy_stays_though_the_profile_no_longer_names_it(machine, linked, command):
    machine.skill("notes")
    machine.apply(skills=["skills/notes"], settings={"theme": "dark"})
    link_source_to_its_copy(machine, linked)
    machine.declare("" if command == "--json" else "skils: [skills/notes]")
    assert machine.run(*command.split()).code == 0
    assert (machine.folder / "skills/notes/SKILL.md").read_text() == skill_text("notes")
    assert not (machine.agent / "settings.json").exists()


def test_an_older_ledger_with_a_broken_profile_needs_force_to_purge(machine):
    machine.apply(settings={"theme": "dark"})
    ledger = json.loads((machine.state / "ledger.json").read_text())
    del ledger["selection"]["reads"]
    write(machine.state / "ledger.json", ledger | {"format": 1})
    assert machine.run("uninstall", "--purge", "--dry-run", "--json").codes("conflicts") == []
    machine.declare("settings: [")
    assert machine.run("uninstall", "--purge", "--json").codes("conflicts") == ["only-copy"]
    assert machine.run("uninstall", "--purge", "--force").code == 0


def test_a_link_that_appears_between_the_plan_and_the_write_is_seen(machine, monkeypatch):
    machine.skill("notes")
    machine.skill("todo")
    machine.apply(skills=["skills/notes", "skills/todo"])
    machine.source("prompts/first.md", "One.")
    machine.declare(skills=["skills/todo"], templates=["prompts/first.md"])
    schedule, source = apply.schedule_of, machine.folder / "prompts/first.md"

    def after_a_new_link(planned):
        if not source.is_symlink():
            source.unlink()
            source.symlink_to(machine.agent / "skills/notes/SKILL.md")
        return schedule(planned)

    monkeypatch.setattr(apply, "schedule_of", after_a_new_link)
    assert machine.run().code == 0
    assert source.read_text() == skill_text("notes")


@pytest.mark.parametrize("command", ["rollback", "--json"])
def test_a_json_file_that_became_an_import_is_left_as_it_is(machine, command):
    machine.apply(settings={"theme": "dark"})
    mine = (machine.agent / "settings.json").rename(machine.folder / "settings.json")
    (machine.agent / "settings.json").symlink_to(mine)
    machine.apply(**{"import": ["settings.json"]})
    if command != "rollback":
        machine.declare()
    assert machine.run(command).code == 0
    assert json.loads(mine.read_text()) == {"theme": "dark"}
