import json

import pytest

from reconciler.secrets.redactor import mask_text, mask_value
from tests.sections.test_secrets import gateway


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
