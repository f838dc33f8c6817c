"""The user's and a project's mcp.json: which servers does pi take, from which file, and are they on?"""

import json

from reconciler.pi.precedence import ACTIVE, DISABLED
from reconciler.pi.setup import Setup
from tests.conformance.outcome import outcome
from tests.conformance.shipped import Sampler
from tests.support.machine import write

SEEDS = 600

_URLS = [
    "https://x.test/mcp",
    "http://x.test",
    "http://localhost:8/callback",
    "http://[::1]/callback",
    "HTTPS://X.test",
]
_URLS += ["http://127.0.0.1:80/other", "http://localhost/?a", " https://x.test", "https://", "x.test", "ws://x.test"]
_URLS += ["http://localhost:${PORT}", "https://${HOST}/mcp", "${URL}", "https://a b", "http:x.test", "http://x:99999"]
_OAUTH = {
    "clientId": ["id", 123],
    "clientSecret": ["$SECRET"],
    "scope": ["a b", ["a", "b"]],
    "clientName": ["me", " "],
    "callbackPort": [8, 9, 0, 65536, 8.0, 1.5, "8"],
    "callbackUrl": _URLS[1:7],
    "clientRegistration": ["auto", "dcr", "cimd", "cimd", "other"],
    "authServerMetadataUrl": _URLS[:4],
}
_FIELDS = {
    "type": ["stdio", "http", "streamable-http", "sse", "local"],
    "command": ["run", ["run"]],
    "url": _URLS,
    "args": [["a"], ["a", 1], "a"],
    "env": [{"A": "b"}, {"A": 1}],
    "headers": [{"A": "b"}, {"A": None}],
    "cwd": ["~"],
    "enabled": [True, False, False, "no"],
    "disabled": [True],
    "timeout": [5, 0.5, 0, "5"],
    "description": ["text"],
    "protocol": ["auto", "2026-07-28", "2025-06-18"],
    "exposure": ["direct", "hidden", "codemode-deferred", "all"],
    "toolExposure": [{"a*": "direct"}, {"a": "codemode-deferred"}, {"a": True}],
    "auth": [{"provider": "p"}, {"provider": ""}, "bearer"],
    "oauth": [False],
}
_WRONG = [None, "", 1, True, [], {}]


def _fields(random, choices):
    keys = random.sample(list(choices), random.randint(0, 2))
    return {key: random.choice(_WRONG if random.random() < 0.1 else choices[key]) for key in keys}


def _server(random, shipped):
    if (schema := shipped.schema("mcp")) and random.random() < 0.3:
        return Sampler(random, schema, {"url": _URLS[:1]}).at("mcpServers", "*")
    remote = {"url": random.choice(_URLS[:1] * 12 + _URLS)}
    usual = [{"command": "run"}, remote, remote | {"oauth": _fields(random, _OAUTH)}]
    if random.random() < 0.15:
        return random.choice([{"enabled": False}, {"enabled": True}, _fields(random, _FIELDS), None, "run"])
    return random.choice(usual) | _fields(random, _FIELDS)


def generate(random, home, shipped):
    trusted, files = random.random() < 0.8, {}
    for folder in (".pi/agent", "project/.pi")[: random.randint(1, 2)]:
        files[folder] = {name: _server(random, shipped) for name in random.sample(["a", "a-b", "a_b", "B2", "a.b"], 2)}
    return _case(home, files, trusted)


def from_example(document, home, _shipped):
    return _case(home, {".pi/agent": document["mcpServers"]}, True) if "mcpServers" in document else None


def _case(home, files, trusted):
    for folder in files:
        write(home / folder / "mcp.json", json.dumps({"mcpServers": files[folder]}))
    write(home / ".pi/agent/settings.json", json.dumps({"defaultProjectTrust": "always" if trusted else "never"}))
    return {"home": str(home), "trusted": trusted, "files": files}


def compare(case, verdict, pi):
    items = Setup(f"{case['home']}/.pi/agent", f"{case['home']}/project", pi).servers()
    ours = {each.name: [each.path, each.state == ACTIVE] for each in items if each.state in (ACTIVE, DISABLED)}
    return outcome("some taken" if verdict else "none taken", case["files"], ours, verdict)
