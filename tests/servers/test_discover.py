"""`discover` in a plan: what comes and goes, what stays, and where a key may go."""

import itertools
import json
import shutil

import pytest

from reconciler.servers import connection, readers
from tests.drift.test_healing import heal
from tests.keeping.terminal import at_terminal
from tests.support import tools
from tests.support.model_server import ModelServer, Raw

KEY = "sk-Zq81vTn4Lw0pXb7Rk2Yd"


def local(url, **fields):
    return {"local": {"api": "openai-chat", "baseUrl": f"{url}/v1", "apiKey": "none", "discover": True, **fields}}


def keys_sent(server):
    return {headers.get("authorization") for _, headers in server.requests}


def test_models_come_and_go_and_the_users_own_stay(machine, server, rows):
    own = [{"id": "mine"}, {"id": "b", "contextWindow": 10000, "name": "B"}]
    machine.put("models.json", {"providers": {"local": {"models": own}}})
    server.as_gateway("a", "b", "c", "c-preview")
    declared = [{"id": "a", "name": "A", "maxTokens": 100}]
    machine.apply(providers=local(server.url, models=declared, discover={"exclude": ["*-PREVIEW"]}))
    assert rows() == {
        "mine": {},
        "b": {"contextWindow": 10000, "name": "B"},
        "a": {"name": "A", "maxTokens": 100, "contextWindow": 64000},
        "c": {"contextWindow": 64000},
    }
    assert "discover" not in machine.read("models.json")["providers"]["local"]
    server.as_gateway("a", "d", max_output_tokens=5000)
    machine.apply()
    assert list(rows()) == ["mine", "b", "a", "d"]
    assert (rows()["a"]["maxTokens"], rows()["d"]["maxTokens"], rows()["b"]["contextWindow"]) == (100, 5000, 10000)


@pytest.mark.parametrize("is_declared", [True, False])
def test_the_default_model_stays_until_another_is_chosen(machine, server, rows, is_declared):
    def choose(model):
        machine.edit(defaultProvider="local", defaultModel="b" if is_declared else model)
        machine.declare(providers=local(server.url), models={"default": f"local/{model}"} if is_declared else {})

    server.as_gateway("a", "b")
    choose("a")
    machine.apply()
    server.as_gateway("b")
    assert machine.apply().codes("warnings") == ["default-gone"]
    assert rows()["a"] == {"contextWindow": 64000}
    choose("b")
    assert machine.apply().codes("warnings") == []
    assert list(rows()) == ["b"]


def test_a_model_that_the_profile_names_keeps_its_context_when_the_server_drops_it(machine, server, rows):
    server.as_gateway("a", "b")
    machine.apply(providers={"local": local(server.url)["local"] | {"models": [{"id": "a", "name": "Mine"}]}})
    server.as_gateway("b")
    for _ in range(2):
        assert machine.apply().codes("warnings") == ["unknown-model"]
        assert rows()["a"] == {"name": "Mine", "contextWindow": 64000}


def trickle(server):
    while not server.closing.wait(0.05):
        yield b" "


FAULTS = {
    "did not answer": lambda server: Raw() if server.closing.wait() else None,
    "did not answer within": lambda server: Raw(200, trickle(server)),
    "wants a valid key": lambda _: Raw(401, [KEY.encode()]),
    "HTTP 503": lambda _: Raw(503),
    "a web page": lambda _: Raw(200, [b"<!doctype html><title>Sign in</title>"]),
    "not JSON": lambda _: Raw(200, [b"[" * 100000]),
    "no list of models": lambda _: {"data": [{"id": 1}]},
    "lists no model": lambda _: {"data": []},
    "more than 20 MB": lambda _: Raw(200, itertools.repeat(b" " * 10**6, 100)),
    "more than 5,000 models": lambda _: {"data": [{"id": str(number)} for number in range(5001)]},
    "same page": lambda _: {"data": [{"id": "a"}], "has_more": True},
    "in a circle": lambda _: Raw(302, headers=[("location", "/again")]),
    "the key into its list": lambda _: {"data": [{"id": KEY}]},
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_faulty_server_gives_a_warning_and_costs_no_model(machine, server, rows, monkeypatch, words):
    monkeypatch.setenv("KEY", KEY)
    server.as_gateway("a", "b")
    machine.apply(providers=local(server.url, apiKey="$KEY"))
    if "did not answer" in words:
        monkeypatch.setattr(connection, "SECONDS", 0.3)
    server.replies = {"*": lambda _body: FAULTS[words](server)}
    result = machine.run()
    assert (result.code, list(rows())) == (0, ["a", "b"])
    assert words in result.text
    assert KEY not in result.text


def test_a_request_that_outlasts_its_own_time_is_left_behind(server, monkeypatch):
    monkeypatch.setattr(readers, "SECONDS", -0.8)
    server.replies = {"*": lambda _body: server.closing.wait()}
    answers = readers.ask_all([readers.ServerQuery(server.url, {})] * 2)
    assert ["did not answer" in str(answer) for answer in answers] == [True, True]


def test_no_model_is_lost_with_the_server_down_and_the_cache_gone(machine, rows):
    with ModelServer() as server:
        server.as_gateway("a", pricing={"prompt": "0.000001"})
        machine.apply(providers=local(server.url), ownership={"providers": "exact"})
    before = rows()
    shutil.rmtree(machine.home / ".cache")
    (machine.agent / "models.json").unlink()
    result = machine.run()
    assert "cannot be reached" in result.text
    assert rows() == before


def test_with_no_answer_yet_the_rest_is_planned_and_nothing_is_swept(machine, server):
    machine.put("models.json", {"providers": {"local": {"models": [{"id": "a"}]}}})
    providers = local(server.url, models=[{"id": "b", "cost": {"input": 2}}])
    machine.declare(providers=providers, models={"default": "local/c"}, ownership={"providers": "exact"})
    for flags in (["--strict"], ["--offline"]):
        plan = machine.plan(*flags)
        assert (plan.code, plan.codes("warnings")) == (0, ["model-server"]), plan.text
        assert plan.actions["providers/local/baseUrl"] == "create"
        assert "delete" not in plan.actions.values()


@pytest.mark.parametrize("how", ["redirect", "next page"])
def test_a_key_never_goes_to_another_origin(machine, server, monkeypatch, how):
    monkeypatch.setenv("KEY", KEY)
    machine.declare(providers=local(server.url, apiKey="$KEY", headers={"x-token": "$KEY"}))
    with ModelServer() as other:
        other.as_gateway("a")
        page = {"data": [{"id": "a"}], "links": {"next": f"{other.url}/v1/models"}}
        server.replies = {"*": Raw(307, headers=[("location", page["links"]["next"])]) if how == "redirect" else page}
        assert "another host, port or scheme" in machine.run().text
        assert other.requests == []
    assert server.requests[0][1]["x-token"] == KEY


def test_a_redirect_within_the_origin_is_followed(machine, server, rows):
    server.replies = {"/v1/models": Raw(308, headers=[("location", "/new")]), "/new": {"data": [{"id": "a"}]}}
    machine.apply(providers=local(server.url))
    assert list(rows()) == ["a"]


@pytest.mark.parametrize("key", ["$KEY", "${KEY}", {"fromEnv": "KEY"}, {"fromFile": "key.txt"}])
def test_a_dry_run_sends_a_key_only_where_pi_does(machine, server, rows, monkeypatch, key):
    monkeypatch.setenv("KEY", KEY)
    machine.source("key.txt", f"{KEY}\r\n")
    server.key = KEY
    server.as_gateway("a")
    machine.declare(providers=local(server.url, apiKey=key))
    assert "a dry run sends no key" in machine.plan().text
    assert keys_sent(server) == {None}
    machine.apply()
    server.as_gateway("a", "b")
    if "fromEnv" in key:
        monkeypatch.delenv("KEY")  # The key file is there now.
    assert machine.plan().actions["providers/local/models/b"] == "create"
    with ModelServer() as other:
        machine.declare(providers=local(other.url, apiKey=key))
        assert "delete" not in machine.plan().actions.values()
        assert keys_sent(other) <= {None}


def test_only_an_apply_runs_a_key_command(machine, server, rows):
    key_file, ran = machine.source("key.txt", KEY), machine.home / "ran"
    server.key = KEY
    server.as_gateway("a")
    machine.declare(providers=local(server.url, apiKey=f"!touch {ran}; cat {key_file}"))
    for _ in ("new here", "applied"):
        assert [machine.run(*words).code for words in (["--dry-run"], ["validate"], ["--offline"])] == [0, 0, 0]
        assert not ran.exists()
        machine.run()
        assert list(rows()) == ["a"]
        ran.unlink()


def test_a_key_command_waits_for_the_yes_to_a_first_apply(machine, server, rows):
    key_file, ran = machine.source("key.txt", KEY), machine.home / "ran"
    server.key = KEY
    server.as_gateway("a")
    machine.declare(providers=local(server.url, apiKey=f"!touch {ran}; cat {key_file}"))
    assert at_terminal(types=[lambda: "n" if ran.exists() else "y"]).code == 0
    assert list(rows()) == ["a"]


def test_sync_asks_a_failing_server_once_and_says_so(machine, server):
    server.as_gateway("a")
    machine.apply(providers=local(server.url))
    server.replies = {"*": Raw(503)}
    server.requests.clear()
    assert machine.run("sync", "--json").codes("warnings") == ["model-server"]
    assert len(server.requests) == 1


def test_what_asks_no_server_uses_the_last_answer(machine, server, rows):
    server.as_gateway("a")
    machine.apply(providers=local(server.url))
    server.as_gateway("b")
    server.requests.clear()
    for words in (["status"], ["--check", "--offline"], ["validate"], ["doctor"], ["--skip", "providers"], ["keep"]):
        result = machine.run(*words)
        assert result.code == 0 or words == ["doctor"], result.text
    assert (server.requests, list(rows())) == ([], ["a"])
    assert machine.run("--check").code == 1
    assert machine.run("status").code == 1


def test_keep_takes_only_the_users_changes(machine, server, rows):
    server.as_gateway("a", "b", "c", pricing={"prompt": "0.000001", "completion": "0.000002"})
    machine.apply(providers=local(server.url))
    document = machine.read("models.json")
    a, b, _ = document["providers"]["local"]["models"]
    a["contextWindow"], b["name"], b["cost"]["input"] = 9000, "Bee", 7
    machine.put("models.json", document)
    result = machine.run("keep", "--new")
    assert result.code == 0, result.text
    kept = machine.declared()["providers"]["local"]["models"]
    assert kept == [{"id": "a", "contextWindow": 9000}, {"id": "b", "name": "Bee", "cost": {"input": 7}}]
    assert machine.read("models.json") == document
    assert [machine.run(*words).code for words in (["--check"], ["validate"])] == [0, 0]


def test_a_removed_model_stays_away(machine, server, rows):
    server.as_gateway("a", "org/b")
    machine.apply(providers=local(server.url))
    result = machine.run("remove", "providers/local/models/org/b")
    assert result.code == 0, result.text
    machine.apply()
    assert list(rows()) == ["a"]
    assert machine.run("remove", "providers/local").code == 0
    assert not (machine.agent / "models.json").exists()


@pytest.mark.parametrize(
    ("context", "declared", "codes"),
    [
        (None, {}, ["unknown-context"]),
        (None, {"contextWindow": 32768}, []),
        (4096, {}, ["small-context"]),
        (16384, {"contextWindow": 32768}, ["small-context"]),
        (16384, {}, []),
    ],
)
def test_a_context_that_will_not_do_is_named_with_its_remedy(machine, server, rows, context, declared, codes):
    server.as_ollama({"a:latest": context})
    result = machine.apply(
        providers=local(server.url, models=[{"id": "a:latest", **declared}, "a"][: 2 - len(declared)])
    )
    assert result.codes("warnings") == codes
    assert all("reconcile update providers/local" in warning["hint"] for warning in result.json["warnings"])
    assert {row["contextWindow"] for row in rows().values()} == {declared.get("contextWindow", context or 4096)}


@pytest.mark.parametrize(
    "fields",
    [
        {"baseUrl": "localhost:1234"},
        {"baseUrl": "http://me:pw@localhost/v1"},
        {"discover": "yes"},
        {"discover": {"only": []}},
    ],
)
def test_a_faulty_discover_is_an_error(machine, server, fields):
    machine.declare(providers=local(server.url, **fields))
    assert machine.plan().codes("errors") == ["invalid-profile"]
    assert server.requests == []


def test_doctor_checks_keys_and_ids_only_when_asked(machine, server, monkeypatch):
    def findings():
        checks = machine.run("doctor", "--online", "--json").json["checks"]
        return [(each["status"], each["message"]) for each in checks if each["check"] == "servers"]

    models = [{"id": "big-1"}, {"id": "big-one", "contextWindow": 9000}]
    provider = {"api": "openai-completions", "baseUrl": f"{server.url}/v1", "apiKey": "$KEY", "models": models}
    machine.put("models.json", {"providers": {"team": provider}})
    server.as_gateway("big-1")
    server.key = KEY
    assert findings() == [
        ("fault", f"team: {server.url}/v1 was not asked, since its apiKey is not set on this machine")
    ]
    monkeypatch.setenv("KEY", KEY[::-1])
    assert findings() == [("fault", f"team: {server.url}/v1 wants a valid key (HTTP 401)")]
    monkeypatch.setenv("KEY", KEY)
    statuses, messages = zip(*findings(), strict=True)
    assert statuses == ("ok", "fault", "warning")
    assert "takes the key" in messages[0] and "`big-one`" in messages[1] and "64,000, not 128,000" in messages[2]
    server.key = None
    assert "none was checked" in json.dumps(findings())


def test_a_policy_binds_discovery(machine, server, rows):
    server.as_gateway("a", "b")
    fixed = local(server.url, discover=False, models=["a"])
    machine.declare(file="base.yaml", providers=fixed, policy={"final": ["providers/local/models"]})
    machine.declare(extends=["base.yaml"], providers={"local": {"discover": True}})
    assert machine.run("--json").codes("skipped")[0] == "policy"
    assert rows() == {"a": {}}


def test_verify_confirms_the_last_answer(machine, server, new_pi, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    server.key = KEY
    server.as_gateway("a")
    machine.apply(providers=local(server.url, apiKey="$KEY"), models={"default": "local/a"})
    monkeypatch.delenv("KEY")
    tools.lend_releases(machine.home / ".cache/pi-reconciler/verify")  # As after a first verify.
    server.requests.clear()
    checks = {each["address"]: each["status"] for each in machine.run("verify", "--json").json["checks"]}
    assert checks["providers/local/models/a"] == checks["models/default"] == "confirmed"
    assert server.requests == []


def test_healing_drops_what_the_server_dropped_but_not_what_the_profile_did(machine, server, rows):
    server.as_gateway("a", "b")
    machine.apply(providers=local(server.url))
    server.as_gateway("b", "c")
    heal(machine)
    assert (list(rows()), machine.run("status").code) == (["b", "c"], 0)
    machine.declare(providers=local(server.url, discover=False))
    heal(machine)
    assert list(rows()) == ["b", "c"]


@pytest.mark.parametrize("is_pinned", [False, True])
def test_a_setup_with_its_own_key_has_its_own_list(machine, server, remote, rows, monkeypatch, is_pinned):
    def models_of_the_key(_body):
        return {"data": [{"id": server.requests[-1][1]["authorization"].split()[1], "context_length": 64000}]}

    server.replies = {"/v1/models": models_of_the_key}
    for name in ("home", "office"):
        monkeypatch.setenv(f"{name.upper()}_KEY", name)
    work = {"providers": {"local": {"apiKey": "$OFFICE_KEY"}}}
    machine.apply(providers=local("", baseUrl=remote, apiKey="$HOME_KEY"), setups={"work": work})
    assert not is_pinned or machine.run("lock").code == machine.run("--locked").code == 0
    at_work = machine.read("../setups/work/models.json")["providers"]["local"]["models"]
    assert (list(rows()), [row["id"] for row in at_work], machine.run("status").code) == (["home"], ["office"], 0)
