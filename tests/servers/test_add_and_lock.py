"""`add --provider`, and the pins of a server that is not on loopback."""

import json
import shutil

import pytest

from tests.support.machine import commit_all, snapshot
from tests.support.model_server import Raw
from tests.support.tools import ROOT

KEY = "sk-Zq81vTn4Lw0pXb7Rk2Yd"


def team(url, **fields):
    return {"team": {"api": "openai-chat", "baseUrl": url, "apiKey": "none", "discover": True, **fields}}


def pins(machine):
    return json.loads((machine.folder / "pi.lock").read_text()).get("models")


@pytest.mark.parametrize("typed", ["{}", "{}/", "{}/v1/", "{}/v1/chat/completions", "{}/v1/models", "bare"])
def test_add_finds_the_base_url(machine, server, rows, typed):
    machine.declare()
    server.as_gateway("a")
    url = server.url.removeprefix("http://") if typed == "bare" else typed.format(server.url)
    result = machine.run("add", "--provider", "local", url)
    assert result.code == 0, result.text
    provider = {"api": "openai-chat", "baseUrl": f"{server.url}/v1", "apiKey": "none", "discover": True}
    assert machine.declared()["providers"] == {"local": provider}
    assert rows() == {"a": {"contextWindow": 64000}}


def test_add_takes_a_list_at_another_path_and_anthropics_api(machine, server, monkeypatch):
    machine.declare()
    monkeypatch.setenv("KEY", KEY)
    server.replies = {"/api/models": {"data": [{"id": "a"}]}}
    assert machine.run("add", "--provider", "one", f"{server.url}/api").code == 0

    def for_anthropics_key(_body):
        return {"data": [{"id": "a", "type": "model"}]} if server.requests[-1][1].get("x-api-key") == KEY else Raw(401)

    server.replies = {"/v1/models": for_anthropics_key}
    assert machine.run("add", "--provider", "two", f"{server.url}/v1", "--key", "$KEY").code == 0
    one, two = machine.declared()["providers"].values()
    assert (one["baseUrl"], two["baseUrl"], two["api"]) == (f"{server.url}/api", server.url, "anthropic")


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (["--key", KEY], "saves no key"),
        (["--key", "hunter2"], "saves no key"),
        (["--key", f"!echo {KEY}"], "saves no key"),
        (["--key", ""], "single quotes"),
        (["--key", "$UNSET"], "not set"),
        ([], "--key"),
        (["--offline"], "--offline"),
        (["--skill", "a"], "--provider"),
        (["http://localhost:1"], "one address"),
    ],
)
def test_add_refuses_and_writes_nothing(machine, server, more, words):
    machine.declare()
    server.as_gateway("a")
    server.key = KEY
    before = snapshot(machine.folder)
    result = machine.run("add", "--provider", "team", server.url, *more)
    assert result.code == 2
    assert words in result.text and KEY not in result.text
    assert snapshot(machine.folder) == before


def test_add_again_keeps_what_the_profile_says(machine, server, rows, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    server.key = KEY
    server.as_gateway("a", "b")
    providers = team(f"{server.url}/v1", api="openai-responses", apiKey="$KEY", discover={"include": "a"})
    machine.declare(providers=providers)
    assert machine.run("add", "--provider", "team", server.url).code == 0
    assert (machine.declared()["providers"], list(rows("team"))) == (providers, ["a"])


def test_a_dry_add_shows_the_models_and_runs_no_command(machine, server):
    machine.declare()
    server.as_gateway("a")
    result = machine.run("add", "--provider", "team", server.url, "--key", "!touch ran", "--dry-run", "--json")
    assert result.actions["providers/team/models/a"] == "create"
    assert list(snapshot(machine.folder)) == ["pi.yaml"]


def test_a_pin_holds_until_update_moves_it(machine, server, remote, rows):
    server.as_gateway("a", "old", "x-preview")
    machine.declare(providers=team(remote, discover={"exclude": ["*-preview"]}))
    assert machine.plan("--locked").codes("errors") == ["stale-lock"]
    assert "2 models" in machine.run("lock").text
    facts = {"contextWindow": 64000}
    assert pins(machine) == {f"{remote}#team -*-preview": {"a": facts, "old": facts}}
    assert machine.run("outdated", "--check").code == 0

    server.as_gateway("a", "new")
    server.requests.clear()
    shutil.rmtree(machine.home / ".cache")
    machine.apply("--locked")
    assert (list(rows("team")), server.requests) == (["a", "old"], [])
    assert not machine.run("lock", "--json").json["changed"]
    assert [item["address"] for item in machine.run("outdated", "--json").json["items"]] == ["providers/team"]

    result = machine.run("update", "--no-verify")
    assert result.code == 0, result.text
    assert list(rows("team")) == list(*pins(machine).values()) == ["a", "new"]

    server.replies = {}
    result = machine.run("update", "--no-verify", "--json")
    assert (result.code, result.codes("warnings"), list(rows("team"))) == (0, ["model-server"], ["a", "new"])
    assert machine.run("lock", "--update").code == 2
    assert machine.run("remove", "providers/team/models/new").code == 0
    assert pins(machine) == {f"{remote}#team -*-preview -new": {"a": facts}}
    assert machine.run("remove", "providers/team").code == 0
    assert pins(machine) is None


def test_add_pins_in_a_lock_that_is_there(machine, server, remote):
    machine.declare()
    machine.run("lock")
    server.as_gateway("a")
    assert machine.run("add", "--provider", "team", remote).code == 0
    assert list(pins(machine)) == [f"{remote}#team"]
    assert machine.run("--check", "--locked").code == 0


def test_a_server_on_loopback_is_never_pinned_and_uses_no_proxy(machine, server, rows, monkeypatch):
    monkeypatch.setenv("http_proxy", "socks9://nowhere.invalid")
    server.as_ollama({"a": None})
    machine.declare(providers=team(f"{server.url}/v1"))
    machine.run("lock")
    machine.apply("--locked")
    server.replies["/api/ps"] = {"models": [{"name": "a", "context_length": 20000}]}
    assert machine.run("outdated", "--check").code == machine.run("update", "providers/team").code == 0
    assert (pins(machine), rows("team")) == (None, {"a": {"contextWindow": 20000}})


def test_lock_pins_the_server_of_each_overlay(machine, server, remote):
    server.as_gateway("a")
    other = "http://other.example.invalid/v1"
    overlays = [{"when": {"host": "elsewhere"}, "providers": {"team": {"baseUrl": other}}}]
    machine.declare(providers=team(remote), overlays=overlays)
    machine.run("lock")
    assert list(pins(machine)) == [f"{remote}#team", f"{other}#team"]


def test_a_lock_can_set_no_more_than_a_server(machine, remote):
    machine.declare(providers=team(remote))
    models = {f"{remote}#team": {"a": {"baseUrl": "http://elsewhere.invalid"}}}
    machine.source("pi.lock", {"format": 1, "git": {}, "packages": {}, "models": models})
    assert "elsewhere" not in json.dumps(machine.plan().json["changes"])


def test_outdated_runs_only_a_key_command_that_pi_has(machine, server, remote):
    server.as_gateway("a")
    machine.declare(providers=team(remote, apiKey="!touch ran; date"))
    assert machine.run("outdated").code == 2
    assert not (machine.folder / "ran").exists()
    machine.run()
    assert machine.run("outdated").code == 0


def test_a_pull_request_shows_what_a_new_pin_brings(machine, server, remote):
    server.as_gateway("a")
    machine.declare(providers=team(remote))
    machine.run("lock")
    commit_all(machine.folder)
    server.as_gateway("b")
    machine.run("lock", "--update")
    server.requests.clear()
    actions = machine.plan("--against", "HEAD").actions
    assert (actions["providers/team/models/a"], actions["providers/team/models/b"]) == ("delete", "create")
    assert server.requests == []


def test_the_example_is_valid_before_any_server_has_answered(machine):
    result = machine.run("validate", "--strict", ROOT / "examples/local-models/pi.yaml")
    assert result.code == 0, result.text
