TOKEN = {"fromEnv": "TICKETS_TOKEN", "optional": True, "hint": "ask the help desk"}
SERVERS = {"docs": {"command": "docs-mcp"}, "tickets": {"command": "tickets-mcp", "env": {"TOKEN": TOKEN}}}


def test_without_it_the_server_is_skipped_and_the_machine_is_in_sync(machine, monkeypatch):
    applied = machine.apply("--strict", mcp=SERVERS)
    (skip,) = applied.json["skipped"]
    assert (skip["code"], skip["address"], skip["hint"]) == ("optional-secret", "mcp/tickets", "ask the help desk")
    assert list(machine.read("mcp.json")["mcpServers"]) == ["docs"]
    assert machine.run("status").code == 0

    monkeypatch.setenv("TICKETS_TOKEN", "a-token-0123456789")
    assert machine.apply().json["skipped"] == []
    monkeypatch.delenv("TICKETS_TOKEN")
    assert machine.apply().json["status"] == "in-sync"
    assert machine.read("mcp.json")["mcpServers"]["tickets"]["env"]["TOKEN"].startswith("!cat ")


def test_a_provider_is_skipped_whole_and_a_merged_value_alone(machine):
    key = {"fromFile": "~/key", "optional": True}
    gateway = {"api": "openai-chat", "baseUrl": "https://llm.example.com", "apiKey": key, "models": ["big"]}
    applied = machine.apply(providers={"gateway": gateway}, files={"tool.json": {"merge": {"key": TOKEN, "on": True}}})
    assert [skip["address"] for skip in applied.json["skipped"]] == ["providers/gateway", "files/tool.json/key"]
    assert (applied.json["warnings"], list(applied.actions)) == ([], ["files/tool.json/on"])


def test_validate_still_checks_what_a_machine_may_skip(machine):
    machine.declare(mcp={"tickets": SERVERS["tickets"] | {"args": "not a list"}})
    assert machine.run("validate", "--json").codes("errors") == ["invalid-server"]
    machine.declare(mcp={"tickets": {"command": "x", "env": {"TOKEN": TOKEN | {"optional": "yes"}}}})
    assert "`optional` is true or false" in machine.run("validate").text
