"""Secret references as they change, secrets that nothing else marks, and places that take no reference."""

import pytest

PROVIDER = {"api": "openai-chat", "baseUrl": "http://localhost/v1", "apiKey": "none", "models": ["small"]}
REFERENCE = {"fromEnv": "SOME_KEY"}


def test_a_key_file_stays_until_the_next_variable_is_set(machine, monkeypatch):
    def keys():
        return [file.read_text() for file in (machine.state / "keys").iterdir()]

    monkeypatch.setenv("OLD_KEY", "first-value")
    machine.apply(providers={"gateway": PROVIDER | {"apiKey": {"fromEnv": "OLD_KEY"}}})
    machine.declare(providers={"gateway": PROVIDER | {"apiKey": {"fromEnv": "NEW_KEY"}}})
    assert machine.run("--json").json["status"] == "partial"
    assert keys() == ["first-value"]
    monkeypatch.setenv("NEW_KEY", "second-value")
    machine.apply()
    assert keys() == ["second-value"]


@pytest.mark.parametrize(
    "then",
    [
        {"files": {"tool.json": {"merge": {"a": {"b": "plain"}}}}},
        {"files": {"tool.json": {"content": "{}"}}},
        {"ownership": {"files/tool.json/a": "absent"}},
    ],
)
def test_a_merged_secret_stays_hidden_once_something_else_takes_its_place(machine, monkeypatch, then):
    secret = "hunt3r"  # too short to be masked by its text
    monkeypatch.setenv("SOME_KEY", secret)
    machine.put("tool.json", {"own": 1})
    machine.apply(files={"tool.json": {"merge": {"a": {"b": REFERENCE}}}})
    results = [machine.apply("--force", **then), machine.run("history", "--json")]
    results.append(machine.run("rollback", "--dry-run", "--json"))
    machine.declare()
    assert [result.text for result in [*results, machine.plan()] if result.code or secret in result.text] == []


def test_no_line_of_a_secret_file_in_a_skill_is_shown(machine):
    machine.skill("a", **{".env": "DB=sample\n"})
    machine.apply(skills=["skills/a"])
    machine.put("skills/a/.env", "DB=horsebattery\n")
    plan = machine.plan()
    assert plan.actions == {"skills/a/.env": "update"}
    assert "horsebattery" not in plan.text


@pytest.mark.parametrize(
    ("sections", "code"),
    [
        ({"settings": {"theme": "dark"} | REFERENCE}, "misplaced-secret"),
        ({"mcp": {"docs": {"command": "docs-mcp"} | REFERENCE}}, "misplaced-secret"),
        ({"providers": {"gateway": PROVIDER | REFERENCE}}, "misplaced-secret"),
        ({"providers": {"gateway": PROVIDER | {"models": [{"id": "small"} | REFERENCE]}}}, "misplaced-secret"),
        ({"settings": {"prompts": {"a": "b"}}}, "invalid-setting"),
        ({"files": {"notes\0": {"content": ""}}}, "invalid-yaml"),
        ({"files": {"auth.json/notes": {"content": ""}}}, "reserved-file"),
    ],
)
def test_what_could_never_take_effect_is_refused(machine, sections, code):
    machine.declare(**sections)
    assert machine.plan().codes("errors") == [code]
