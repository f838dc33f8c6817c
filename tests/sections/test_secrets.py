import json
import stat
import subprocess

import pytest

from reconciler.secrets.redactor import mask_text, mask_value
from tests.support.machine import commit_all, write


def gateway(key):
    return {"g": {"api": "openai-chat", "baseUrl": "http://g.test", "apiKey": key, "models": ["a"]}}


def key_as_pi_reads_it(machine):
    command = machine.read("models.json")["providers"]["g"]["apiKey"]
    assert command.startswith('!cat "$HOME/')
    return subprocess.run(command[1:], shell=True, capture_output=True, text=True).stdout


def test_a_key_file_is_private_refreshed_by_an_apply_and_drift_only_when_missing(machine, monkeypatch):
    monkeypatch.setenv("KEY", "first")
    machine.apply(providers=gateway({"fromEnv": "KEY"}))
    (key_file,) = (machine.state / "keys").iterdir()
    assert (stat.S_IMODE(key_file.stat().st_mode), key_as_pi_reads_it(machine)) == (0o600, "first")
    monkeypatch.setenv("KEY", "second")
    assert machine.run("--check").code == 0
    machine.apply()
    monkeypatch.delenv("KEY")
    machine.apply()
    assert key_as_pi_reads_it(machine) == "second"
    key_file.unlink()
    assert machine.run("--check").code == 1


def test_a_path_stays_text_in_the_command(machine):
    write(machine.home / 'a "b" $(c) `d` é/key', "secret")
    machine.apply(providers=gateway({"fromFile": '~/a "b" $(c) `d` é/key'}))
    assert key_as_pi_reads_it(machine) == "secret"


def test_a_missing_secret_leaves_a_working_key_and_ends_partial(machine):
    machine.put("models.json", {"providers": {"g": {"baseUrl": "http://g.test", "apiKey": "$WORKS"}}})
    machine.declare(providers=gateway({"fromEnv": "KEY", "hint": "ask the platform team"}), settings={"theme": "dark"})
    result = machine.run("--json")
    assert (result.code, result.json["status"]) == (2, "partial")
    assert [error["hint"] for error in result.json["errors"]] == ["ask the platform team"]
    assert [change["address"] for change in result.json["changes"] if not change["done"]] == [
        "providers/g/apiKey",
        "providers/g/apiKey/keyFile",
    ]
    assert (machine.read(), machine.read("models.json")["providers"]["g"]["apiKey"]) == ({"theme": "dark"}, "$WORKS")


def test_a_merged_secret_makes_its_file_private_and_never_goes_into_git(machine, monkeypatch):
    monkeypatch.setenv("KEY", "short")
    target = write(machine.home / "dotfiles/search.json", "{}")
    result = machine.apply(files={"~/dotfiles/search.json": {"merge": {"exa": {"login": {"fromEnv": "KEY"}}}}})
    assert "short" not in result.text
    target.chmod(0o644)
    machine.apply()
    assert (json.loads(target.read_text()), stat.S_IMODE(target.stat().st_mode)) == ({"exa": {"login": "short"}}, 0o600)
    commit_all(target.parent)
    assert machine.run("--json").codes("errors") == ["tracked-secret"]


def planted(tag):
    """Providers and servers with a different canary in every place that can hold a secret."""
    names = (f"canary{tag}{chr(letter) * 3}" for letter in range(ord("a"), ord("z")))
    headers = {"Authorization": f"Bearer {next(names)}", "X-Team": next(names)}
    provider = {
        "api": "openai-completions",
        "baseUrl": f"https://user:{next(names)}@g.test/v1?api_key={next(names)}",
        "apiKey": next(names),
        "headers": headers,
        "models": [{"id": "a", "headers": {"X-Model": next(names)}}],
        "modelOverrides": {"a": {"headers": {"X-Other": f"!echo {next(names)}"}}},
    }
    arguments = ["--token", next(names), f"--key={next(names)}", next(names), f"postgres://u:{next(names)}@db.test"]
    servers = {
        "local": {"command": "server", "args": arguments, "env": {"ANYTHING": next(names)}},
        "remote": {"url": f"https://{next(names)}@m.test", "headers": headers, "oauth": {"clientSecret": next(names)}},
    }
    settings = {"httpProxy": f"http://u:{next(names)}@proxy.test", "search": {"apiToken": next(names)}}
    script = f"export GITHUB_TOKEN={next(names)}\ncurl -H 'Authorization: Bearer {next(names)}'\necho {tag}\n"
    return provider, servers, settings, script


def test_a_canary_in_every_place_reaches_no_output(machine, monkeypatch):
    provider, servers, settings, script = planted("old")
    machine.put("models.json", {"providers": {"g": provider, "stray": planted("stray")[0]}})
    machine.put("mcp.json", {"mcpServers": servers | {"stray": planted("stray")[1]["local"]}})
    machine.put("auth.json", {"g": {"type": "api_key", "key": "canaryauth"}})
    machine.edit(**settings)
    machine.put("setup.sh", script), machine.put("whole.json", servers), machine.put(".env", "X=canaryenv")
    provider, servers, settings, script = planted("new")
    monkeypatch.setenv("KEY", "canaryvariable")
    files = {
        "setup.sh": {"content": script},
        "whole.json": {"content": json.dumps(servers, indent=2)},
        ".env": {"content": "X=canarydotenv"},
        "merged.json": {"merge": {"plain": {"name": {"fromEnv": "KEY"}}}},
    }
    providers = {"g": provider, "h": gateway({"fromEnv": "KEY"})["g"]}
    machine.declare(
        providers=providers,
        mcp=servers,
        settings=settings,
        files=files,
        ownership={"providers": "exact", "mcp": "exact"},
    )
    commands = [
        ["validate"],
        ["--dry-run"],
        ["--dry-run", "--force"],
        ["--force"],
        ["history", "1"],
        ["rollback", "--dry-run"],
    ]
    outputs = []
    for command in commands:  # each in a process of its own, which has met no secret before
        for form in (["--json"], ["--dry-run", "--format", "markdown"] if command == ["--force"] else []):
            outputs.append(machine.spawn(*command, *form).text)
    machine.declare()
    outputs += [machine.spawn("--dry-run", *form).text for form in ([], ["--json"])]
    for bad in (
        "providers: {g: {apiKey: [canarylist]}}",
        "providers:\n  g:\n    apiKey: canary: yaml",
        "providers: {g: {headers: {A: [canary]}}}",
    ):
        machine.declare(bad)
        outputs.append(machine.run().text)
    assert "+echo new" in outputs[5]
    assert [word for output in outputs for word in output.split() if "canary" in word] == []


@pytest.mark.parametrize(
    "value", ["$KEY", "${KEY}", "Bearer $TOKEN", '!cat "$HOME/key"', "!op read op://vault/item", "ollama", "none"]
)
def test_references_and_dummy_keys_stay_readable(value):
    assert mask_value({"apiKey": value}) == {"apiKey": value}


@pytest.mark.parametrize(
    "text",
    ["maxTokens: 4096", "the key: press it", "git@example.com:a/b", "ssh://git@example.com/a", "key = event.key"],
)
def test_ordinary_text_is_not_masked(text):
    assert mask_text(text) == text


def test_control_characters_never_reach_the_terminal(machine):
    machine.put("prompts/t.md", "\x1b]0;title\x07\r\x9b")
    machine.declare(settings={"a\x1b[2J\nb": "\x1b[31m\u202e\x7f"}, templates=[{"name": "t", "content": "x"}])
    for form in ("text", "json", "markdown"):
        result = machine.run("--dry-run", "--force", "--format", form)
        assert "31m" in result.out
        assert all(char.isprintable() or char == "\n" for char in result.out + result.err)


@pytest.mark.parametrize("is_empty", [False, True])
def test_a_key_that_works_stays_until_its_file_is_there(machine, is_empty):
    machine.put("models.json", {"providers": {"openai": {"apiKey": "working"}}})
    if is_empty:
        machine.source("key", "")
    machine.declare(providers={"openai": {"apiKey": {"fromFile": "key"}}})
    assert machine.run("--json").codes("errors") == ["missing-secret"]
    assert machine.read("models.json")["providers"]["openai"] == {"apiKey": "working"}
    machine.source("key", "newer")
    assert machine.apply().actions == {"providers/openai/apiKey": "update"}
