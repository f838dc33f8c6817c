"""A plan as a person reads it: a line for each thing."""

import re

import pytest

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
TEAM = {"baseUrl": "https://llm.example.com/v1", "api": "openai-completions", "apiKey": "none"}


def model(number):
    limits = {"contextWindow": 200_000, "maxTokens": 8192, "input": ["text", "image"], "reasoning": True}
    cost = {"input": 1, "output": 2, "cacheRead": 0, "cacheWrite": 0}
    return {"id": f"m{number}", "name": f"Model {number}", "cost": cost, **limits}


def plan(machine, *arguments):
    """The lines of the changes, without their origins."""
    lines = machine.run("--dry-run", *arguments).out.split("\n")
    return [line.split("  (pi.yaml:")[0][2:] for line in lines if line.lstrip()[:2] in ("+ ", "~ ", "- ", "= ", "< ")]


@pytest.fixture
def large(machine):
    for number in range(5):
        machine.skill(f"s{number}", **{"notes.md": "Notes.", "references/api.md": "More."})
    providers = {"team": TEAM | {"models": [model(number) for number in range(20)]}}
    machine.declare(providers=providers, skills=["skills/*"], packages=["npm:pi-kit@1.2.3"])
    return machine


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_twenty_models_five_skills_and_a_package_are_a_line_each(large, form):
    out = large.run("--dry-run", "--format", form).out
    assert "+ providers/team: https://llm.example.com/v1, openai-completions  (pi.yaml:" in out
    assert "+ providers/team/models/m7: Model 7, 200k context  (pi.yaml:" in out
    assert "+ skills/s3: Use for s3.  (pi.yaml:" in out
    assert out.count("+ packages/") == out.count("+ packages/npm:pi-kit: 1.2.3") == 1
    assert "Plan: 27 to create, 0 to update, 0 to delete" in out
    changes = re.sub(r"(?s)#### What can run\n\n```.*?\n```", "", out)
    assert len([line for line in changes.splitlines() if line or form == "text"]) <= 45


def test_verbose_gives_every_change_that_the_json_has(large):
    addresses = [change["address"] for change in large.plan().json["changes"]]
    lines = plan(large, "--verbose")
    assert len(lines) == len(addresses) > 200
    assert sorted(line[2:].split(": ")[0] for line in lines) == sorted(addresses)


def test_a_changed_thing_lists_only_what_changes(machine):
    machine.skill("review")
    machine.apply(providers={"team": TEAM | {"models": [model(1), model(2), model(3)]}}, skills=["skills/review"])
    machine.skill("review", **{"a.md": "A", "b.md": "B"})
    models = [model(1) | {"maxTokens": 1}, model(2) | {"name": "Two", "headers": {"X-Tier": "$TIER"}}]
    machine.declare(providers={"team": TEAM | {"authHeader": True, "models": models}}, skills=["skills/review"])
    assert plan(machine) == [
        "- providers/team/models/m3: Model 3, 200k context",
        "~ providers/team",
        "    + authHeader: true",
        "~ providers/team/models/m1/maxTokens: 8192 -> 1",
        "~ providers/team/models/m2",
        '    ~ name: "Model 2" -> "Two"',
        '    + headers/X-Tier: "$TIER"',
        "~ skills/review",
        "    + a.md: file",
        "    + b.md: file",
    ]
    assert "Applied: 0 created, 4 updated, 1 deleted" in machine.run().out
    assert "- providers/team/models/m3: Model 3, 200k context" in machine.run("history", "2").out
    assert "Rolled back 5 changes." in machine.run("rollback").out


def test_what_is_dropped_is_described_too(machine):
    machine.skill("review", **{"notes.md": "Notes."})
    server = {"command": "npx", "args": ["-y", "docs-mcp"], "env": {"HOST": "!hostname"}}
    machine.apply(mcp={"docs": server}, skills=["skills/review"])
    machine.declare()
    assert plan(machine) == [
        "- mcp/docs: npx -y docs-mcp, sets HOST, runs `hostname`",
        "- skills/review: Use for review.",
    ]


def test_a_key_file_has_no_line_unless_nothing_else_changes(machine, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "first-secret-value")
    machine.declare(providers={"team": TEAM | {"apiKey": {"fromEnv": "TEAM_KEY"}}})
    assert plan(machine) == ["+ providers/team: https://llm.example.com/v1, openai-completions"]
    machine.apply()
    monkeypatch.setenv("TEAM_KEY", "second-secret-value")
    out = machine.run().out
    assert "~ providers/team/apiKey: its stored key is written" in out and "keyFile" not in out
    assert "Applied: 0 created, 1 updated" in out


def test_a_launcher_has_no_line(machine):
    machine.declare(pi={"version": "1.10.0", "install": "private"})
    assert plan(machine) == ["+ pi/version: 1.10.0"]


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_a_description_is_masked_and_cannot_pass_for_another_line(machine, form):
    description = f'"\\e[31mRed\\n  - skills/other and the token {TOKEN}"'
    machine.source("skills/odd/SKILL.md", f"---\nname: odd\ndescription: {description}\n---\n")
    servers = {"a": {"command": "tool", "args": ["--token", "hunter2hunter2"]}, "b": {"command": "x\n+ mcp/c"}}
    machine.declare(skills=["skills/odd"], mcp=servers)
    out = machine.run("--dry-run", "--format", form).out
    assert "+ skills/odd: \\x1b[31mRed - skills/other and the token (hidden)" in out
    assert "+ mcp/a: tool --token (hidden)" in out and "+ mcp/b: x\\n+ mcp/c" in out
    assert "ghp_" not in out and "hunter2" not in out


def test_a_partial_apply_counts_only_what_happened(machine):
    machine.declare(settings={"theme": "dark"}, packages=["npm:pi-kit@1.2.3"])
    assert machine.run().out.endswith("Partly applied: 1 created, 1 not done.\nNot done: packages/npm:pi-kit\n")
    assert "Nothing was changed: 1 not done." in machine.run().out
    assert "Rolled back 1 change." in machine.run("rollback").out


def test_a_running_pi_is_mentioned_only_where_there_is_a_pi(machine, new_pi, monkeypatch):
    machine.apply(settings={"theme": "dark"})
    machine.declare(settings={"theme": "light"})
    commands = [["--dry-run"], ["rollback", "--dry-run"], ["uninstall", "--dry-run"]]
    assert all("A running pi will need /reload." in machine.run(*command).out for command in commands)
    monkeypatch.delenv("RECONCILE_PI")
    assert not any("A running pi" in machine.run(*command).out for command in commands)


def test_validate_names_each_profile_and_tells_a_shared_skip_once(machine):
    machine.declare(hooks={"h": {}})
    machine.declare(file="b.yaml", extends=["pi.yaml"])
    machine.declare(file="c.yaml", skills=["nowhere"])
    result = machine.run("validate", "pi.yaml", "b.yaml", "c.yaml")
    assert result.code == 2 and result.out.count("hooks/h") == 1
    verdicts = ["pi.yaml: valid, 1 skipped.", "b.yaml: valid, 1 skipped.", "c.yaml: not valid, 1 error."]
    assert [line for line in result.out.splitlines() if "valid" in line] == verdicts
