"""The maps and lists around declared values, and what the user adds to them."""

import pytest

PROVIDER = {"api": "openai-chat", "baseUrl": "http://localhost/v1", "apiKey": "none", "models": ["small"]}


@pytest.mark.parametrize(("start", "values"), [({"own": {"a": 1}}, [{}, 1]), ({}, [1, {}]), ({"own": 0}, [1, {}])])
def test_a_change_between_an_empty_map_and_a_value_drops_back_to_the_start(machine, start, values):
    machine.put("settings.json", start)
    for value in values:
        machine.apply(settings={"own": value})
    machine.drop_all()
    assert machine.read() == start


@pytest.mark.parametrize("odd", [[], 5])
def test_a_server_that_displaced_an_odd_value_drops_back_to_it(machine, odd):
    machine.put("mcp.json", {"mcpServers": {"docs": odd}})
    machine.apply(mcp={"docs": {"command": "docs-mcp"}})
    machine.drop_all()
    assert machine.read("mcp.json") == {"mcpServers": {"docs": odd}}


def test_providers_stays_a_map_whatever_it_displaced(machine):
    machine.put("models.json", {"providers": None})
    machine.apply(providers={"gateway": PROVIDER})
    machine.drop_all()
    assert machine.read("models.json") == {"providers": {}}


def test_rollback_does_not_strand_a_model_that_the_user_added(machine):
    machine.apply(providers={"gateway": PROVIDER})
    models = machine.read("models.json")
    models["providers"]["gateway"]["models"].append({"id": "mine"})
    machine.put("models.json", models)
    conflicts = machine.run("rollback", "--json").json["conflicts"]
    assert [notice["address"] for notice in conflicts] == ["providers/gateway"]
    assert machine.read("models.json") == models


def test_a_list_that_we_made_is_still_ours_once_it_is_declared_empty(machine):
    machine.apply(providers={"gateway": PROVIDER})
    machine.apply(providers={"gateway": PROVIDER | {"models": []}})
    machine.drop_all()
    assert not (machine.agent / "models.json").exists()


def test_a_field_goes_from_a_provider_that_stays(machine):
    machine.apply(providers={"gateway": PROVIDER | {"headers": {"X-Team": "a"}}})
    assert machine.apply(providers={"gateway": PROVIDER}).actions == {"providers/gateway/headers/X-Team": "delete"}
