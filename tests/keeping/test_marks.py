"""A plain plan stays one-way, and says what was edited here."""

import pytest

from reconciler.engine.machine.live import Live
from reconciler.engine.model.contents import digest_of
from reconciler.engine.model.location import Target
from reconciler.engine.store.bases import read_base

OWN = {"settings/theme": "default"}


def test_a_plan_marks_what_was_edited_here_and_says_how_to_keep_it(machine):
    machine.apply(settings={"theme": "dark", "editorPaddingX": 1, "quietStartup": True, "shellPath": "~/sh"})
    machine.put("settings.json", {"theme": "light", "editorPaddingX": 2, "quietStartup": True})
    machine.declare(settings={"theme": "dark", "editorPaddingX": 3, "quietStartup": False, "shellPath": "~/sh"})
    marks = {change["path"][1]: change.get("edited") for change in machine.plan().json["changes"]}
    assert marks == {"theme": "here", "editorPaddingX": "both", "quietStartup": None, "shellPath": None}
    said = machine.run("--dry-run").text
    assert "edited here and in the profile" in said
    assert "To keep it, run `reconcile keep`" in said
    assert "roll back and run `reconcile keep`" in machine.run().text


def test_a_default_of_yours_is_listed_is_no_difference_and_can_be_reset(machine):
    machine.apply(settings={"theme": "dark"}, ownership=OWN)
    assert "yours" not in machine.plan().json
    machine.edit(theme="light")
    machine.apply()
    checked = machine.run("--check")
    assert checked.code == 0
    assert 'settings/theme: "light" here, "dark" in the profile' in checked.text
    assert [(each["address"], each["before"]) for each in machine.plan().json["yours"]] == [("settings/theme", "light")]

    assert machine.run("--reset", "settings/thme").code == 2
    assert machine.apply("--reset", "settings/theme").actions == {"settings/theme": "update"}
    machine.apply(settings={"theme": "dusk"}, ownership=OWN)
    assert machine.read() == {"theme": "dusk"}


def test_resetting_a_file_needs_no_force_and_can_be_rolled_back(machine):
    mine = machine.put("prompts/recap.md", "Mine.")
    machine.apply(templates=[{"name": "recap", "content": "Ours."}], ownership={"templates": "default"})
    machine.apply("--reset", "templates/recap")
    assert mine.read_text() == "Ours."
    assert machine.run("rollback").code == 0
    assert mine.read_text() == "Mine."


def test_resetting_the_default_model_enables_it_in_the_same_run(machine):
    machine.edit(defaultProvider="openai", defaultModel="gpt-4o", enabledModels=["openai/gpt-4o"])
    machine.apply(models={"default": "anthropic/claude-opus-4-5"}, ownership={"models/default": "default"})
    machine.apply("--reset", "models/default")
    assert machine.read()["enabledModels"] == ["openai/gpt-4o", "anthropic/claude-opus-4-5"]


def base_of(machine, text):
    return read_base(Live(Target.agent(str(machine.agent))), digest_of(text))


def test_the_base_of_a_file_outlasts_the_history_and_goes_with_its_claim(machine):
    machine.apply(files={"notes.md": {"content": "First."}})
    assert machine.run("history", "prune", "--keep", "0").code == 0
    assert base_of(machine, b"First.") == b"First."
    machine.drop_all()
    assert machine.run("history", "prune", "--keep", "0").code == 0
    assert base_of(machine, b"First.") is None


@pytest.mark.parametrize("left", [b"", b"no database" * 500])
def test_an_apply_fills_in_bases_that_are_missing_or_damaged(machine, left):
    machine.apply(files={"notes.md": {"content": "First."}})
    (machine.state / "bases/bases.sqlite").write_bytes(left)
    assert base_of(machine, b"First.") is None
    machine.apply()
    assert base_of(machine, b"First.") == b"First."
