"""`import`: pi's own JSON files as layers."""

import pytest

SETTINGS = {
    "theme": "light",
    "defaultProvider": "local",
    "defaultModel": "org/small",
    "defaultThinkingLevel": "high",
    "enabledModels": ["local/org/small"],
    "compaction": {"enabled": False},
}
MODELS = """{
  // The server under the desk.
  "providers": {
    "local": {
      "api": "openai-completions",
      "baseUrl": "http://localhost:1/v1",
      "apiKey": "none",
      "models": [{"id": "org/small", "contextWindow": 8000},],
    },
  },
}"""


def test_each_of_pis_files_arrives_without_its_bookkeeping(machine):
    servers = {"mcpServers": {"docs": {"command": "docs-mcp"}}, "imports": ["cursor"]}
    machine.source("pi/work-settings.json", SETTINGS | {"lastChangelogVersion": "1.0.0", "$schema": "x"})
    machine.source("pi/models.json", MODELS)
    machine.source("pi/mcp.json", servers)
    machine.source("pi/keybindings.json", {"app.exit": "ctrl+q"})
    names = ["pi/work-settings.json", "pi/models.json", "pi/mcp.json", "pi/keybindings.json"]
    result = machine.apply("--strict", **{"import": names})
    assert machine.read() == SETTINGS
    assert machine.read("models.json")["providers"]["local"]["models"] == [{"id": "org/small", "contextWindow": 8000}]
    assert machine.read("mcp.json") == servers
    assert machine.read("keybindings.json") == {"app.exit": "ctrl+q"}
    assert {"models/default", "settings/theme", "mcp/docs/command"} <= result.actions.keys()


def test_an_import_lies_between_the_base_and_the_file_that_names_it(machine):
    machine.declare(file="base.yaml", settings={"theme": "base", "editorPaddingX": 1})
    machine.source("settings.json", {"theme": "json", "editorPaddingX": 2, "quietStartup": True})
    sections = {"import": "settings.json", "ownership": {"settings/quietStartup": "omit"}}
    machine.apply(extends="base.yaml", settings={"theme": "own"}, **sections)
    assert machine.read() == {"theme": "own", "editorPaddingX": 2}


def test_a_local_package_is_read_from_the_agent_directory_as_pi_does(machine):
    machine.put("kit/prompts/hello.md", "Hello.")
    machine.source("settings.json", {"packages": ["./kit"]})
    machine.apply(**{"import": "settings.json"})
    assert machine.read() == {"packages": ["./kit"]}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("settings.json", '{\n  // no\n  "theme": "x"\n}', "settings.json:2:3: this file cannot have comments"),
        ("settings.json", '\ufeff{\r\n"theme": "x",\r\n"defaultThinkingLevel": "huge"}', "settings.json:3"),
        ("settings.json", '{\n"theme": "caf\xe9"}'.encode("latin-1"), "settings.json:2: this is not UTF-8"),
        ("models.json", MODELS.replace("8000", '"many"'), "models.json:8"),
        ("mcp.json", '{/* one\ntwo */\n"mcpServers": []}', "mcp.json:3"),
        ("keybindings.json", "[]", "must hold one JSON object"),
        ("auth.json", "{}", "its name must end in one of settings.json"),
        ("models.json", None, "models.json does not exist"),
    ],
)
def test_an_error_names_the_line_of_the_json_file(machine, name, text, expected):
    if text is not None:
        machine.source(name, text)
    machine.declare(**{"import": [name]})
    result = machine.run()
    assert (result.code, expected in result.text) == (2, True), result.text
    assert not machine.agent.exists()


def test_half_a_default_model_is_named(machine):
    machine.source("settings.json", {"defaultModel": "small", "theme": "dark"})
    assert machine.apply(**{"import": "settings.json"}).codes("warnings") == ["not-imported"]
    assert machine.read() == {"theme": "dark"}


def test_files_merges_the_other_keys_of_mcp_json_and_never_its_servers(machine):
    servers = {"mcpServers": {"mine": {"command": "x"}}}
    machine.put("mcp.json", servers | {"stray": 1})
    machine.apply(files={"mcp.json": {"merge": {"imports": ["cursor"]}}}, ownership={"files": "exact"})
    assert machine.read("mcp.json")["mcpServers"] == servers["mcpServers"]
    assert machine.read("mcp.json")["imports"] == ["cursor"]
    for entry in ({"merge": servers}, {"content": "{}"}):
        machine.declare(files={"mcp.json": entry})
        assert machine.plan().codes("errors") == ["reserved-file"]
    machine.drop_all()
    assert "imports" not in machine.read("mcp.json")


def test_a_write_into_an_imported_file_that_pis_file_links_to_is_named(machine):
    imported = machine.source("settings.json", {"quietStartup": True})
    machine.agent.mkdir(parents=True)
    (machine.agent / "settings.json").symlink_to(imported)
    assert "own-source" not in machine.apply(**{"import": ["settings.json"]}).codes("warnings")
    machine.put("pi.local.yaml", "apiVersion: 1\nsettings: {quietStartup: false}\n")
    for command in ([], ["sync"]):
        assert (machine.run(*command, "--json").codes("errors"), machine.read()["quietStartup"]) == (
            ["own-source"],
            True,
        )
    assert "own-source" in machine.apply("--force").codes("warnings")
    assert machine.run("rollback").code == 0
    assert machine.read() == {"quietStartup": True}
