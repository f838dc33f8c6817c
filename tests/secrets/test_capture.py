import re

import pytest

from reconciler.secrets.redactor import mask_text
from reconciler.secrets.screen import Screen
from tests.support.machine import skill_text, snapshot, write
from tests.workflows.test_init import PROVIDER, init, left_out, profile

MARK = "canary"


def canary(number):
    """Each is different, so that knowing one does not give away the next."""
    return f"{MARK}{number}x7q2"


def hide_canaries(machine):
    rows = [{"id": "m", "headers": {"X-Team": canary(1)}}]
    providers = {
        "gateway": PROVIDER
        | {"apiKey": canary(2), "headers": {"Authorization": f"Bearer {canary(3)}"}, "models": rows},
        "in-url": PROVIDER | {"baseUrl": f"https://me:{canary(4)}@localhost/v1"},
        "echoed": PROVIDER | {"apiKey": f"!echo {canary(5)}"},
        "anthropic": {"apiKey": canary(6)},
    }
    servers = {
        "env": {"command": "x", "env": {"TOKEN": canary(7), "DB_PASS": f"{MARK}-word", "DEBUG": "1"}},
        "flag": {"command": "x", "args": ["--api-key", f"{MARK}-flag"]},
        "joined": {"command": "x", "args": [f"--token={MARK}-joined"]},
        "bare": {"command": "x", "args": [canary(8)]},
        "header": {"command": "x", "args": ["--header", f"Authorization: Bearer {canary(9)}"]},
        "query": {"url": f"https://localhost/mcp?key={MARK}-query"},
        "path": {"url": f"https://localhost/s/{canary(10)}/mcp"},
        "oauth": {"url": "https://localhost/mcp", "oauth": {"clientSecret": canary(11)}},
    }
    machine.put("models.json", {"providers": providers})
    machine.put("mcp.json", {"mcpServers": servers})
    machine.put("auth.json", {"openai": {"type": "oauth", "access": canary(12)}})
    machine.edit(httpProxy=f"http://me:{canary(13)}@localhost:1", apiKeys={"openai": canary(14)})
    machine.edit(search={"apiKey": canary(15), "depth": 2}, accounts=[{"password": canary(16)}])
    machine.edit(shellCommandPrefix=f"export GH_TOKEN={canary(17)}", packages=[f"https://{canary(18)}@localhost/a/b"])
    machine.edit(enabledModels=["a/b", f"{canary(28)}a1b2c3d4e5"])
    machine.put("skills/deploy/SKILL.md", skill_text("deploy"))
    machine.put("skills/deploy/.env", f"API_TOKEN={canary(19)}\n")
    machine.put("skills/deploy/.env.example", "API_TOKEN=your-token\n")
    machine.put("skills/deploy/config.json", {"token": canary(20), "region": "eu"})
    machine.put("skills/deploy/config.yaml", f"password: {MARK}-yaml\n")
    machine.put("skills/deploy/run.sh", f'curl -H "Authorization: Bearer {canary(21)}"\n')
    machine.put("skills/deploy/wide.txt", f"TOKEN={canary(22)}".encode("utf-16"))
    machine.put("skills/deploy/notes.md", f"Use {canary(19)} here.")
    (machine.agent / "skills/deploy/logins").symlink_to(machine.agent / "auth.json")
    machine.put("skills/leaky/SKILL.md", skill_text("leaky", f"Use sk-{MARK}0123456789abcdef."))
    machine.put("extensions/leaky.ts", f'const apiKey = "{MARK}-code";\n')
    machine.put("extensions/search.json", {"nested": {"exaApiKey": canary(23)}, "depth": 1})
    machine.put("prompts/leaky.md", f"Log in with {canary(12)}.")
    machine.put("agents/leaky.md", f"export SLACK_TOKEN={canary(24)}\n")
    machine.put("themes/leaky.json", {"name": "leaky", "token": canary(25)})
    machine.put("AGENTS.md", f"The database is postgres://app:{canary(26)}@localhost/app.")
    write(machine.home / ".pi/web-search.json", {"perplexityApiKey": canary(27), "workflow": "none"})


def test_no_canary_reaches_the_folder_or_any_output(machine):
    hide_canaries(machine)
    result = init(machine)
    sections = ["providers", "mcp", "settings", "skills", "files"]
    outputs = [result, machine.run("init", "--print", *sections), machine.run("init", "second")]
    assert [each.code for each in outputs] == [0, 0, 0]
    assert re.findall(f".{{0,60}}{MARK}.*?\\b", repr(snapshot(machine.folder)) + repr(outputs)) == []

    captured = profile(machine)
    assert captured["providers"]["gateway"] == {
        "api": PROVIDER["api"],
        "baseUrl": PROVIDER["baseUrl"],
        "models": [{"id": "m"}],
    }
    assert captured["mcp"] == {
        "env": {"command": "x", "env": {"DEBUG": "1"}},
        "oauth": {"url": "https://localhost/mcp"},
    }
    assert captured["settings"] == {"search": {"depth": 2}}
    assert captured["files"] == {
        "skills/deploy/config.json": {"merge": {"region": "eu"}},
        "extensions/search.json": {"merge": {"depth": 1}},
        "~/.pi/web-search.json": {"merge": {"workflow": "none"}},
    }
    assert sorted(snapshot(machine.folder / "skills")) == ["deploy", "deploy/.env.example", "deploy/SKILL.md"]
    assert {"providers/gateway/apiKey", "mcp/flag/args", "skills/deploy/.env", "skills/leaky"} <= left_out(
        result
    ).keys()
    assert "SKILL.md:5 seems to hold" in left_out(result)["skills/leaky"]
    assert all(notice["code"] == "secret" and notice["hint"] for notice in result.json["skipped"])


def test_the_suggested_line_declares_the_secret_and_survives_another_capture(machine, monkeypatch):
    machine.put("models.json", {"providers": {"my-gateway": PROVIDER | {"apiKey": canary(1)}}})
    init(machine)
    file, line = machine.folder / "pi.yaml", "apiKey: {fromEnv: MY_GATEWAY_API_KEY}"
    file.write_text(file.read_text().replace(f"# {line}", line))
    monkeypatch.setenv("MY_GATEWAY_API_KEY", canary(1))
    machine.apply()
    assert machine.read("models.json")["providers"]["my-gateway"]["apiKey"].startswith("!cat ")
    assert f"\n    {line}\n" in machine.run("init", "--print", "providers").out


def test_dummies_variables_and_commands_stay_and_are_never_run(machine, monkeypatch):
    monkeypatch.setenv("GROQ", "set")
    keys = ["ollama", "none", "$KEY", "${KEY}", "FOO_API_KEY", f"!touch {machine.home}/ran", "!op read op://v/item/key"]
    keys.append("GROQ")
    providers = {f"p{number}": PROVIDER | {"apiKey": key} for number, key in enumerate(keys)}
    providers["barn"] = PROVIDER | {"apiKey": "barn", "headers": {"anthropic-beta": "context-1m-2025-08-07"}}
    arguments = ["-y", "@org/tool-mcp@1.2.3", "--from", f"git+https://localhost/a/b@{'1a' * 20}", "--token", "${TOKEN}"]
    servers = {"auth": {"command": "npx", "args": arguments, "env": {"KEY_FILE": "~/key.json", "KEY": "!pass key"}}}
    machine.put("models.json", {"providers": providers})
    machine.put("mcp.json", {"mcpServers": servers})
    result = init(machine)
    assert (profile(machine)["providers"], profile(machine)["mcp"]) == (providers, servers)
    assert result.codes("warnings") == ["bare-variable", "bare-variable", "machine-path"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.ts", 'const STATUS_KEY = "my-status"; register({key: "ctrl+x"});'),
        ("a.ts", "interface Login {\n  token: string\n  apiKey: config.apiKey\n}"),
        ("a.ts", "fetch(`${base}?key=${apiKey}`, {headers: {Authorization: `Bearer ${token}`}})"),
        ("a.js", 'fetch(file, {credentials: "same-origin"})'),
        ("a.py", "client = Client(api_key=api_key, token=os.environ['TOKEN'])"),
        ("a.sh", 'TOKEN="$(pass show token)"\ncurl -H "Authorization: Bearer $TOKEN" --token "$1"'),
        ("SKILL.md", 'export API_KEY="your-api-key-here"\nOr sk-xxxxxxxxxxxxxxxxxxxxxxxx, or --token <token>.'),
        ("SKILL.md", "See https://localhost/someone/0a1b2c3d4e5f60718293a4b5c6d7e8f9 and postgres://user:pass@host."),
        ("SKILL.md", "Run npm-publish-checklist-v2, then hf-model-downloader-tool."),
        (
            "a.py",
            'token = base64UrlEncode2(raw)\nmodel = get(key, "claude-3-5-sonnet-20241022")\nkey = oauth2Client.key',
        ),
        ("a.ts", 'const marks = {pass: "PASSED", cookies: "include-all"}, LABEL_PASS = "all-checks-passed";'),
        ("a.ts", 'const cacheKey = sha256Base64Digest; store.get("key", "qwen25coder32b");'),
        ("package.json", '{"dependencies": {"some-auth": "^1.0.0"}}'),
    ],
)
def test_code_and_placeholders_are_not_taken_for_secrets(name, text):
    assert not Screen().in_file(name, text.encode())


KEY = "q7Jd0rXUtnFEMI8k3_lm2pz"


@pytest.mark.parametrize(
    "text",
    [
        f'const key = process.env.BRAVE_API_KEY || "{KEY}";',
        f'const apiKey: string = "{KEY}";',
        f'key = os.environ.get("X_API_KEY", "{KEY}")',
        f"const token = `{KEY}`;",
        f'API_KEY =\n    "{KEY}"',
        f"aws_secret_access_key = {KEY}/K7MDENG",
        f"export PGPASSWORD={KEY}",
        f'DB_PASS="{KEY}"',
        f"tool --pass {KEY}",
    ],
)
def test_a_key_in_code_is_neither_captured_nor_shown(text):
    assert Screen().in_file("a.ts", text.encode())
    assert KEY not in mask_text(text)


@pytest.mark.parametrize(
    "url", ["https://localhost/0ca9a413-3f2a-4b1c-9d8e-a1b2c3d4e5f6/mail", "https://localhost/mcp?code=0ca9a413f2a4b1"]
)
def test_a_url_that_is_its_own_key_is_not_shown(machine, url):
    machine.put("mcp.json", {"mcpServers": {"a": {"url": url}, "b": {"command": "x", "args": [url]}}})
    machine.declare(ownership={"mcp": "exact"})
    for result in (machine.run("show"), machine.plan()):
        assert ("https://localhost/" in result.text, "0ca9a413" in result.text) == (True, False)


def test_different_secrets_get_different_variables(machine):
    envs = [{"API_KEY": canary(number), "GITHUB_TOKEN": canary(number + 2)} for number in (1, 2)]
    machine.put(
        "mcp.json", {"mcpServers": {n: {"command": "x", "env": env} for n, env in zip("ab", envs, strict=True)}}
    )
    machine.put("web-search.json", {"exa": {"apiKey": canary(5)}, "brave": {"apiKey": canary(6)}})
    init(machine)
    variables = re.findall(r"fromEnv: (\w+)", (machine.folder / "pi.yaml").read_text())
    assert variables == ["A_API_KEY", "GITHUB_TOKEN", "B_API_KEY", "B_GITHUB_TOKEN", "EXA_API_KEY", "BRAVE_API_KEY"]


def test_a_files_name_alone_does_not_keep_it_out(machine):
    harmless = {
        ".npmrc": "save-exact=true\n",
        ".envrc": "use flake\n",
        "keys.json": '{"key": "navigation-up"}',
        "tokens.json": '{"primary": "#1a2b3c"}',
        "auth": "#!/bin/sh\ngh auth status\n",
        "ca.pem": f"-----BEGIN CERTIFICATE-----\n{KEY}\n-----END CERTIFICATE-----\n",
        "SKILL.md": skill_text("a", "Press navigation-up."),
    }
    secret = {"token.txt": "plainword\n", "sub/.npmrc": f"//r.test/:_authToken={KEY}x\n", ".env": "DEBUG=1\n"}
    for name, text in (harmless | secret).items():
        machine.put(f"skills/a/{name}", text)
    init(machine)
    assert sorted(snapshot(machine.folder / "skills/a")) == sorted(harmless)


def test_include_overrules_only_what_it_names(machine):
    machine.put("auth.json", {"openai": {"type": "api_key", "key": canary(1)}})
    for name in "abc":
        machine.put(f"skills/{name}/SKILL.md", skill_text(name, f"API_KEY={KEY}"))
        machine.put(f"skills/{name}/run.sh", f"API_KEY={KEY}")
    (machine.agent / "skills/b/logins").symlink_to(machine.agent / "auth.json")
    machine.put("web-search.json", {"apiKey": KEY})
    paths = ["skills/a/SKILL.md", "~/.pi/agent/skills/b/", machine.agent / "web-search.json"]
    result = machine.run("init", "--json", *(word for path in paths for word in ("--include", path)))
    assert sorted(snapshot(machine.folder / "skills")) == ["a", "a/SKILL.md", "b", "b/SKILL.md", "b/run.sh"]
    assert KEY in (machine.folder / "files/web-search.json").read_text()
    assert result.codes("warnings") == ["included"] * 4
    assert "--include skills/c/SKILL.md" in result.text and KEY not in result.text
    assert machine.run("--check").code == 0


def test_include_of_nothing_is_an_error_and_writes_nothing(machine):
    result = machine.run("init", "--json", "--include", "skills/typo")
    assert (result.code, result.codes("errors"), snapshot(machine.folder)) == (2, ["no-file"], {})


def test_a_password_in_pis_files_stays_out_however_plain_it_looks(machine):
    machine.put("mcp.json", {"mcpServers": {"db": {"command": "x", "env": {"DB_PASSWORD": "my-dog-rex"}}}})
    machine.edit(mail={"password": "Correct Horse Battery"})
    init(machine)
    assert not re.search("rex|Horse", (machine.folder / "pi.yaml").read_text())


@pytest.mark.parametrize(("length", "padding"), [(27, "="), (43, "="), (64, ""), (86, "==")])
@pytest.mark.parametrize("tail", ["+Q7e4ZxPw", "/9apiKey", "+3secret"])
def test_the_end_of_a_checksum_is_no_name(length, padding, tail):
    digits = ("q7Jd0rXUtnFEMI8k3" * 6)[: length - len(tail)] + tail
    text = (
        f'"a": ["a@1", "sha-{digits}{padding}"],\n\n"@scope/clipboard-linux-x64-gnu": ["{digits}{padding}", "b2c4d6e8"]'
    )
    assert not Screen().in_file("bun.lock", text.encode())
    assert mask_text(text) == text
    assert Screen().in_file("bun.lock", f"{text}\npassword=marmalade".encode())


COUNTED = "ghp_abcdefghijklmnopqrstuvwxyz0123456789"


@pytest.mark.parametrize(
    ("path", "text", "is_withheld"),
    [
        ("skills/a/tests/login.js", 'const password = "marmalade7";', False),
        ("extensions/gate.test.ts", f'const secret = "{COUNTED}";', False),
        ("extensions/a/b/__tests__/db.ts", 'connect("postgres://app:marmalade@localhost/app")', False),
        ("skills/a/references/api.md", '{"API_KEY": "sk_live_abc123", "credential": "base64encodedhmac=="}', False),
        ("skills/a/README.md", 'password = "hunter2"', False),
        ("skills/a/tests/login.js", f'const apiKey = "{KEY}";', True),
        ("skills/a/docs/setup.md", f"export API_KEY={KEY}", True),
        ("skills/a/docs/setup.md", 'password = "marmalade7"', True),
        ("skills/a/README.md", "postgres://app:marmalade@localhost/app", True),
        ("skills/test/login.js", 'const password = "marmalade7";', True),
        ("extensions/gate.ts", f'const secret = "{COUNTED}";', False),
    ],
)
def test_tests_and_manuals_are_withheld_only_for_what_may_be_real(path, text, is_withheld):
    assert Screen().in_file(f"/home/test/.pi/agent/{path}", text.encode()) is is_withheld


def test_a_short_id_beside_a_weak_hint_is_no_secret():
    assert not Screen().secrets_in("SKILL.md", b'Send `"auth":{"type":"APP","app":"Qz7KdW2mXp9RtB4v"}` each time.')
    assert Screen().secrets_in("SKILL.md", b'Send `"auth":{"type":"APP","app":"Qz7KdW2mXp9RtB4vLs8NcY3h"}` each time.')
