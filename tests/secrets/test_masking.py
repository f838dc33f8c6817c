import ast
import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import reconciler
from reconciler.secrets.redactor import mask_file_text, mask_text, mask_value
from reconciler.secrets.screen import Screen
from tests.sections.test_secrets import gateway

PIECES = ["password", "api_keys", "token", "q7Jd0rXUtn8k3", "https://", "İ", *" \n\"'\\:=@/-[]{}$"]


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
            outputs.append(machine.fork(*command, *form).text)
    machine.declare()
    outputs += [machine.fork("--dry-run", *form).text for form in ([], ["--json"])]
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


def test_a_hint_that_lists_keys_is_not_masked(machine):
    machine.declare(instructions={"zzz": "x"})
    result = machine.run()
    assert "known keys: a" in result.text and "(hidden)" not in result.text


def test_a_message_after_a_secrets_address_is_not_masked(machine):
    machine.declare(providers=gateway({"fromEnv": "TEAM2_LOGIN"}), settings={"sortKey": "providers"})
    assert "providers/g/apiKey: TEAM2_LOGIN is not set" in machine.run("--dry-run").text


def test_none_of_our_own_sentences_is_masked():
    sentences = []
    for file in Path(reconciler.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
        comments = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant | ast.JoinedStr) and node not in comments:
                parts = getattr(node, "values", [node])
                text = "".join(str(part.value) if isinstance(part, ast.Constant) else "agents" for part in parts)
                if re.search(r"[a-z]+ [a-z]+", text) and not re.search(r"\(\?|%%", text):  # A pattern or a batch file.
                    sentences += [text, f"error: pi.yaml:3:5: providers/a/apiKey: {text}"]
    assert len(sentences) > 1000
    assert [text for text in sentences if mask_text(text) != text] == []


def test_a_secret_in_json_is_masked_however_it_is_spelt():
    text = '{/* 5" */ "env": {"A": "caf\\u00E9\\/x", "pinPassword": 4821}, "theme": "dark"}'
    assert mask_file_text(text) == '{/* 5" */ "env": {"A": "(hidden)", "pinPassword": "(hidden)"}, "theme": "dark"}'


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_can_be_masked_and_screened(text):
    masked = mask_file_text(text)
    assert masked == text or "(hidden)" in masked
    assert not Screen().in_file("a.yaml", text.encode()) or masked != text


def test_a_declared_secret_stays_out_of_the_diff_of_the_file_that_replaces_it(machine, monkeypatch):
    monkeypatch.setenv("WORD", "plain-looking-words")
    machine.source("whole.json", '{"level": 1}\n')
    merged = {"files": {"tool.json": {"merge": {"word": {"fromEnv": "WORD"}}}}}
    whole = {"files": {"tool.json": {"source": "whole.json"}}}
    machine.apply(**whole)
    machine.apply("--force", **merged)
    monkeypatch.delenv("WORD")
    printed = machine.run("rollback", "--json").text + machine.run("rollback", "3", "--json").text
    printed += machine.apply("--force", **whole).text
    printed += "".join(machine.run("history", str(number), "--json").text for number in range(1, 6))
    assert '"diff"' in printed
    assert "plain-looking-words" not in printed


def test_a_key_command_that_names_no_possible_file_stops_nothing(machine):
    provider = {"api": "openai-completions", "baseUrl": "http://localhost:1", "apiKey": "!cat /keys/a\0b"}
    machine.put("models.json", json.dumps({"providers": {"mine": provider}}))
    machine.apply(settings={"theme": "dark"})
    assert machine.run("history").code == 0


def test_a_password_that_only_its_column_names_stays_out_of_a_diff(machine):
    machine.put("logins.csv", "site,password\nwiki,gooseberry\n")
    machine.declare(files={"logins.csv": {"content": "site,password\nmail,elderberry\n"}})
    shown = machine.run("--dry-run", "--force").text
    assert "+mail,(hidden)" in shown and "berry" not in shown
