"""Where `--only`, `--skip` and the modes meet."""

import pytest

from tests.support.machine import skill_text


def test_an_exact_list_with_a_member_filtered_out(machine):
    machine.declare(models={"enabled": ["a/b", "c/d"]}, ownership={"models/enabled": "exact"})
    machine.apply("--skip", "models/enabled/a/b")
    assert machine.read()["enabledModels"] == ["c/d"]
    machine.apply()
    assert machine.read()["enabledModels"] == ["a/b", "c/d"]


def test_an_exact_list_with_a_default_member_that_the_user_deleted(machine):
    ownership = {"models/enabled": "exact", "models/enabled/a/b": "default"}
    machine.apply(models={"enabled": ["a/b", "c/d"]}, ownership=ownership)
    machine.edit(enabledModels=["c/d"])
    assert machine.apply().actions == {}


def test_skip_spares_a_file_inside_what_is_absent(machine):
    machine.put("skills/a/SKILL.md", skill_text("a"))
    notes = machine.put("skills/a/notes.md", "Mine.")
    machine.apply("--skip", "skills/a/notes.md", ownership={"skills/a": "absent"})
    assert list(notes.parent.iterdir()) == [notes]


def test_an_edit_that_is_filtered_out_still_keeps_its_unit(machine):
    machine.skill("a", notes="ours")
    machine.apply(skills=["skills/a"])
    machine.put("skills/a/notes", "mine")
    machine.declare()
    assert machine.apply("--skip", "skills/a/notes").actions == {"skills/a/SKILL.md": "release"}


def test_absent_does_not_reach_into_a_skill_that_a_stronger_layer_declares(machine):
    machine.skill("a")
    machine.declare(file="base.yaml", ownership={"skills/a": "absent"})
    machine.apply(extends="base.yaml", skills=["skills/a"])
    machine.put("skills/a/notes.md", "Mine.")
    assert machine.apply().actions == {}


def test_an_ignored_document_is_not_read(machine):
    files = {"tool.json": {"merge": {"a": 1}}}
    machine.apply(files=files)
    machine.put("tool.json", "a: 1")
    assert machine.apply(files=files, ownership={"files/tool.json": "ignore"}).actions == {}


@pytest.mark.parametrize(
    ("sections", "skipped", "file"),
    [
        (
            {"providers": {"g": {"api": "openai-chat", "baseUrl": "http://g.test", "models": ["m"]}}},
            "providers/g/models",
            "models.json",
        ),
        ({"mcp": {"docs": {"command": "docs-mcp", "env": {"MODE": "fast"}}}}, "mcp/docs/env", "mcp.json"),
    ],
)
def test_a_unit_that_is_dropped_in_two_runs_goes_whole(machine, sections, skipped, file):
    machine.apply(**sections)
    machine.declare()
    machine.apply("--skip", skipped)
    machine.apply()
    assert not (machine.agent / file).exists()
