"""What pi would get wrong without a word."""

import pytest

from tests.support.machine import skill_text, snapshot, write

GATEWAY = {"api": "openai-chat", "baseUrl": "http://g.test/v1", "apiKey": "none", "models": ["a"]}
PARTIAL_COST = {"id": "a", "cost": {"input": 1, "output": 1, "cacheRead": 1}}


def pinned(version):
    return {"version": version, "install": "private"}


@pytest.mark.parametrize(
    ("sections", "code", "address"),
    [
        ({"providers": {"g": GATEWAY | {"models": [PARTIAL_COST]}}}, "invalid-models", "providers/g/models/a/cost"),
        (
            {"providers": {"g": GATEWAY | {"models": [{"id": "a", "contextWindow": 0}]}}},
            "invalid-models",
            "providers/g/models/a/contextWindow",
        ),
        (
            {"providers": {"g": GATEWAY | {"models": [{"id": "a", "contextWindow": 0}]}}, "pi": pinned("0.85.1")},
            "invalid-provider",
            "providers/g",
        ),
        ({"providers": {"g": {"api": "openai-chat", "models": ["a"]}}}, "invalid-provider", "providers/g"),
        ({"providers": {"g": {}}}, "invalid-provider", "providers/g"),
        ({"mcp": {"s": {"url": "http://s.test", "type": "sse"}}}, "invalid-server", "mcp/s/type"),
        ({"mcp": {"s": {"args": []}}}, "invalid-server", "mcp/s"),
        ({"mcp": {"a-b": {"command": "x"}, "a_b": {"command": "x"}}}, "duplicate", "mcp/a_b"),
        ({"settings": {"httpIdleTimeoutMs": "x"}}, "invalid-setting", "settings/httpIdleTimeoutMs"),
        ({"trust": {"$HOME/work": True}}, "invalid-profile", "trust/$HOME/work"),
        ({"providers": {"g": GATEWAY | {"apiKey": {"fromFile": "$HOME/k"}}}}, "invalid-profile", "providers/g/apiKey"),
        ({"templates": [{"name": "t", "content": "---\na: b: c\n---\n"}]}, "invalid-resource", "templates/t"),
    ],
)
def test_errors(machine, sections, code, address):
    machine.declare(**sections)
    for command in (["validate", "--json"], ["--dry-run", "--json"]):
        result = machine.run(*command)
        assert (result.code, [(each["code"], each["address"]) for each in result.json["errors"]]) == (
            2,
            [(code, address)],
        )
        assert result.json["errors"][0]["origin"]["line"] == 3


@pytest.mark.parametrize(
    ("sections", "code", "fix"),
    [
        ({"providers": {"g": GATEWAY | {"apiKey": "FOO_API_KEY"}}}, "bare-variable", "$FOO_API_KEY"),
        ({"providers": {"g": GATEWAY | {"apiKey": "sk-a1b2c3d4e5f6g7h8i9j0"}}}, "literal-key", "fromEnv"),
        ({"providers": {"g": GATEWAY | {"api": "openai-completion"}}}, "unknown-api", "openai-completions"),
        ({"providers": {"g": GATEWAY | {"header": {}}}}, "unknown-field", "headers"),
        ({"providers": {"g": GATEWAY | {"api": "anthropic"}}}, "doubled-path", "/v1"),
        ({"providers": {"azure-openai-responses": {"baseUrl": "http://a.test"}}}, "renamed-provider", "azure"),
        ({"providers": {"g": GATEWAY}, "models": {"default": "g/aa1"}}, "unknown-model", ""),
        ({"settings": {"hideThinkingBlocks": True}}, "unknown-setting", "hideThinkingBlock"),
        ({"settings": {"steeringMode": "some"}}, "invalid-setting", ""),
        ({"keybindings": {"selectModel": "ctrl+l"}}, "migrated-setting", "app.model.select"),
        ({"mcp": {"s": {"command": "x", "disabled": True}}}, "adapter-field", "enabled: false"),
        ({"mcp": {"s": {"command": "x", "agrs": []}}}, "unknown-field", "args"),
        ({"mcp": {"s": {"command": "x", "url": "http://s.test"}}}, "two-transports", "leave one out"),
        ({"mcp": {"s": {"url": "http://s.test/${KEY}"}}}, "not-interpolated", ""),
        ({"mcp": {"s": {"command": "x", "args": ["sk-a1b2c3d4e5f6g7h8i9j0"]}}}, "literal-key", "fromEnv"),
        ({"files": {"a.json": {"merge": {"k": "sk-a1b2c3d4e5f6g7h8i9j0"}}}}, "literal-key", "fromEnv"),
        ({"files": {"a.json": {"merge": {"k": {"fromenv": "KEY"}}}}}, "unknown-field", "fromEnv"),
        ({"providers": {"antropic": {"baseUrl": "http://a.test"}}}, "unknown-provider", "anthropic"),
        ({"providers": {"anthropic": {"baseUrl": "http://a.test/v1"}}}, "doubled-path", "/v1"),
        ({"providers": {"g": GATEWAY | {"apiKey": "pa$word"}}}, "dollar-in-key", "$$"),
        ({"providers": {"g": GATEWAY | {"modelOverrides": {"a": {"maxToken": 1}}}}}, "unknown-field", "maxTokens"),
        ({"models": {"enabled": ["azure-openai-responses/*"]}}, "renamed-provider", "azure"),
        ({"settings": {"modelThinkingLevels": {"azure-openai-responses/a": "low"}}}, "renamed-provider", "azure"),
        ({"settings": {"mcpServers": {}}}, "unknown-setting", "section `mcp`"),
    ],
)
def test_warnings(machine, sections, code, fix):
    (warning,) = machine.apply(**sections).json["warnings"]
    assert warning["code"] == code
    assert fix in warning.get("hint", "")


def test_the_installed_pi_supplies_its_catalog_and_schemas(machine, any_pi):
    row = {"id": "gpt-4o", "compat": {"supportsToolSearch": "yes"}}
    machine.put("auth.json", {"openai": {"type": "api_key", "key": "old"}})
    machine.declare(
        providers={"openai": {"apiKey": "$KEY", "models": ["gpt-4o"]}}, models={"default": "openai/gpt-4oo"}
    )
    assert machine.plan().codes("warnings") == ["resets-built-in", "outranked", "unknown-model"]
    machine.declare(providers={"openai": {"models": [row]}})
    assert machine.plan().codes("errors") == {"0.85.1": [], "1.11.0": ["invalid-models"]}[any_pi]


def test_a_theme_is_checked_against_the_schema_that_pi_ships(machine, new_pi):
    machine.source("t.json", {"name": "t", "colors": {}})
    assert machine.apply(themes=["t.json"]).codes("warnings") == ["invalid-theme"]


def test_what_the_profile_does_not_manage_is_rejected_only_if_pi_cannot_read_it(machine):
    machine.edit(httpIdleTimeoutMs="x")
    machine.put("models.json", {"providers": {"broken": {"models": [{"id": "a"}]}}})
    assert machine.apply(providers={"g": GATEWAY}, settings={"theme": "dark"}).json["warnings"] == []
    machine.put("models.json", {"providers": {"broken": {"models": [PARTIAL_COST]}}})
    assert machine.plan().codes("errors") == ["invalid-models"]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("settings.json", '{\n  // x\n  "theme": "dark"\n}'),
        ("mcp.json", "{\n  // x\n}"),
        ("models.json", "{\n  /* x */\n}"),
    ],
)
def test_a_file_that_pi_cannot_parse_stops_the_run(machine, file, text):
    machine.put(file, text)
    machine.declare(settings={"theme": "dark"}, providers={"g": GATEWAY}, mcp={"s": {"command": "x"}})
    before = snapshot(machine.agent)
    result = machine.run()
    assert (result.code, machine.run("--check").code) == (2, 2)
    assert f"{file}:2:3: " in result.text
    assert "pi is ignoring this file" in result.text
    assert snapshot(machine.agent) == before


@pytest.mark.parametrize(
    ("live", "expected"),
    [(None, None), ([], []), (["g/*"], ["g/*"]), (["A:high"], ["A:high"]), (["other/x"], ["other/x", "g/a"])],
)
def test_the_default_joins_enabled_models_only_where_it_must(machine, live, expected):
    machine.edit(**({} if live is None else {"enabledModels": live}))
    machine.apply(providers={"g": GATEWAY}, models={"default": "g/a"})
    assert machine.read().get("enabledModels") == expected


def test_unreadable_settings_are_never_in_sync_though_nothing_is_declared_in_them(machine):
    machine.put("settings.json", "{ // x\n}")
    machine.declare()
    assert machine.run("--check", "--json").codes("errors") == ["invalid-document"]


def test_a_server_key_that_pi_deletes_at_its_default_is_no_drift(machine):
    machine.put("mcp.json", {"mcpServers": {"s": {"command": "x", "enabled": False}}})
    machine.apply(mcp={"s": {"command": "x", "enabled": True}})
    assert machine.read("mcp.json")["mcpServers"]["s"]["enabled"] is True
    machine.put("mcp.json", {"mcpServers": {"s": {"command": "x"}}})
    assert machine.run("--check").code == 0


@pytest.mark.parametrize(
    "arrange",
    [
        lambda machine: (write(machine.home / "first/a/SKILL.md", skill_text("a")), machine.edit(skills=["~/first"])),
        lambda machine: machine.edit(skills=["-skills/a"]),
        lambda machine: machine.put("skills/.gitignore", "a/\n"),
        lambda machine: machine.put("extensions/index.ts", ""),
        lambda machine: machine.put("AGENTS.override.md", ""),
    ],
    ids=["settings-path", "filter", "ignore-file", "index", "override"],
)
def test_what_is_outranked_is_a_warning_in_every_plan(machine, arrange):
    machine.skill("a")
    machine.source("x.ts", "")
    arrange(machine)
    machine.apply(skills=["skills/a"], extensions=["x.ts"], instructions={"agents": [{"content": "Hi"}]})
    assert machine.plan().codes("warnings") == ["outranked"]


@pytest.mark.parametrize(
    "mine",
    ["CLAUDE.md", "extensions/mine.ts", "skills/a/inner/SKILL.md", "../../.agents/skills/a/SKILL.md", "commands/c.md"],
)
def test_hiding_something_of_the_users_is_a_conflict(machine, mine):
    machine.put(mine, skill_text("inner" if "inner" in mine else "a"))
    machine.skill("a")
    machine.source("index.ts", "")
    templates = [{"name": "t", "content": "x"}]
    machine.declare(
        skills=["skills/a"], extensions=["index.ts"], instructions={"agents": [{"content": "Hi"}]}, templates=templates
    )
    assert machine.plan().codes("conflicts") == ["would-hide"]


@pytest.mark.parametrize(("models", "added"), [(["big-one", "small"], []), (["big-one", "big-two"], ["g/big-one"])])
def test_a_part_of_an_id_enables_the_default_if_it_fits_no_other_model(machine, models, added):
    machine.edit(enabledModels=["big"])
    machine.apply(providers={"g": GATEWAY | {"models": models}}, models={"default": "g/big-one"})
    assert machine.read()["enabledModels"] == ["big", *added]


def test_a_default_in_a_models_file_that_pi_ignores_is_a_warning(machine):
    machine.put("models.json", {"providers": {"mine": GATEWAY | {"models": [PARTIAL_COST]}}})
    assert machine.apply(models={"default": "mine/a"}).codes("warnings") == ["invalid-models"]


def test_errors_of_sections_documents_and_overlays_come_at_once(machine):
    overlays = [{"when": {"host": name}, "templates": [name]} for name in ("one", "two")]
    machine.declare(skills=["nope"], providers={"g": {"models": ["a"]}}, overlays=overlays)
    assert machine.plan().codes("errors") == ["no-match", "invalid-provider"]
    assert machine.run("validate", "--json").codes("errors") == ["no-match", "invalid-provider", "no-match", "no-match"]


def test_a_stronger_layer_changes_a_servers_transport(machine):
    machine.declare(file="base.yaml", mcp={"s": {"url": "http://s.test", "headers": {"A": "b"}, "timeout": 5}})
    machine.apply(extends=["base.yaml"], mcp={"s": {"command": "x"}})
    assert machine.read("mcp.json")["mcpServers"] == {"s": {"timeout": 5, "command": "x"}}


@pytest.mark.parametrize(
    ("file", "text"), [("b/skill.md", skill_text("b")), ("c.md", "---\nname: c\ndescription: Use when: x\n---\n")]
)
def test_a_glob_does_not_pass_over_a_faulty_skill(machine, file, text):
    machine.skill("a")
    machine.source(f"skills/{file}", text)
    machine.source("skills/README.md", "---\nNote: these are: ours\n---\n")
    machine.source("skills/docs/skill.md", "How to write one.")
    machine.declare(skills=["skills/*"])
    assert machine.plan().codes("errors") == ["invalid-resource"]


def test_an_exclusion_reaches_weaker_layers_and_one_by_name_is_a_warning(machine):
    for name in ("a", "draft-b"):
        machine.skill(name)
    machine.declare(file="base.yaml", skills=["skills/*"])
    assert list(machine.apply(extends=["base.yaml"], skills=["!skills/draft-*"]).actions) == ["skills/a/SKILL.md"]
    assert machine.apply(skills=["skills/*", "!draft-*"]).codes("warnings") == ["no-match"]


def test_a_default_yields_to_the_users_value_under_its_old_key(machine):
    machine.put("settings.json", {"queueMode": "all"})
    machine.apply(settings={"steeringMode": "one-at-a-time"}, ownership={"settings": "default"})
    assert machine.read() == {"queueMode": "all"}


def test_unreadable_settings_are_named_though_nothing_is_declared_in_them(machine):
    machine.apply(providers={"gateway": GATEWAY})
    machine.put("settings.json", "{// mine\n}")
    assert "pi is ignoring this file" in machine.run("--check").text


@pytest.mark.parametrize(
    ("old", "written"),
    [
        ({"websockets": False}, {"transport": "sse"}),
        ({"websockets": "no"}, {"transport": "sse"}),  # YAML reads `no` and `yes` as text.
        ({"websockets": "yes"}, {"transport": "websocket"}),
        ({"queueMode": "all", "steeringMode": "one-at-a-time"}, {"steeringMode": "one-at-a-time"}),
        (
            {"skills": {"customDirectories": ["/b", "/a"], "enableSkillCommands": False}},
            {"skills": ["/b", "/a"], "enableSkillCommands": False},
        ),
    ],
)
def test_an_old_setting_is_written_as_pi_reads_it(machine, old, written):
    machine.apply(settings=old | {"theme": "dark"})
    assert machine.read() == written | {"theme": "dark"}
