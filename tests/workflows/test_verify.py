"""`reconcile verify`, on real pi."""

import os
import shutil
import subprocess

import pytest

from tests.support import tools
from tests.support.machine import commit_all, git, skill_text, snapshot, write

COMMAND = 'export default (pi) => pi.registerCommand("hello", {description: "hi", handler: async () => {}});\n'
GATEWAY = {"api": "openai-chat", "baseUrl": "http://127.0.0.1:9/v1", "apiKey": "none", "models": ["small"]}


@pytest.fixture(autouse=True)
def downloads(real_tools, home):
    """The releases are in the cache already, as after a first verify."""
    for version in (tools.OLD_PI, tools.NEW_PI):
        tools.real_pi(version)
    tools.lend_releases(home / ".cache/pi-reconciler/verify")


def statuses(result):
    return {check["address"]: check["status"] for check in result.json["checks"]}


def details(result):
    return {check["address"]: check["detail"] for check in result.json["checks"]}


@pytest.mark.parametrize("version", [tools.OLD_PI, tools.NEW_PI])
def test_everything_declared_is_confirmed_and_nothing_outside_is_touched(machine, tmp_path, version):
    outside, started = tmp_path / "outside", tmp_path / "server-started"
    write(outside / "doomed", "mine")
    machine.skill("review")
    for name in ("elsewhere", "shared"):
        machine.source(f"more/{name}/SKILL.md", skill_text(name))
    write(machine.home / "dotfiles/dotted/SKILL.md", skill_text("dotted"))
    write(machine.home / "src/kit/prompts/from-kit.md", "From the kit.")
    machine.source("hello.ts", COMMAND)
    machine.source("quiet/index.js", "export default () => {};\n")
    machine.put("pi.local.yaml", "apiVersion: 1\ntemplates: [{name: personal, content: Mine.}]\n")
    machine.put("extensions/broken.ts", "throw new Error('only on this machine');\n")
    machine.declare(
        pi={"version": tools.NEW_PI, "install": "private", "launcher": str(outside / "pi")},
        providers={
            "a": GATEWAY | {"apiKey": {"fromEnv": "A_KEY"}, "models": [{"id": "big", "reasoning": True}]},
            "b": GATEWAY | {"apiKey": "$B_KEY", "headers": {"X-Team": "t-${TEAM}"}},
            "c": GATEWAY | {"apiKey": {"fromFile": "~/no/key"}},
            "anthropic": {"baseUrl": "http://127.0.0.1:9"},
            "openai-codex": {"baseUrl": "http://127.0.0.1:9"},
            "github-copilot": {"baseUrl": "http://127.0.0.1:9"},
        },
        models={"default": "a/big", "thinking": "high", "enabled": ["a/big", "b/*"]},
        settings={"skills": [str(outside / "skills")]},
        skills=[
            {"path": "skills/review", "link": True},
            "~/dotfiles/*",
            {"path": "more/elsewhere", "into": str(outside / "skills")},
            {"path": "more/shared", "into": str(machine.home / ".agents/skills")},
        ],
        templates=[{"name": "standup", "content": "Yesterday?"}],
        extensions=["hello.ts", "quiet"],
        instructions={"agents": [{"content": "Be brief."}], "appendSystem": [{"content": "Be kind."}]},
        packages=["~/src/kit"],
        mcp={"docs": {"command": "touch", "args": [str(started)]}},
        files={
            str(outside / "absolute"): {"content": "x"},
            "../" * 30 + str(outside / "climbed").lstrip("/"): {"content": "x"},
            "~/.pi/web-search.json": {"merge": {"key": {"fromFile": "missing"}}},
            "npm": {"source": str(outside), "link": True},
        },
        ownership={f"files/{outside}/doomed": "absent"},
    )
    before, environment = (snapshot(machine.home), snapshot(tmp_path)), dict(os.environ)

    result = machine.run("verify", "--json", "--offline", "--pi", version)

    assert (result.code, result.json["status"], result.json["pi"]) == (0, "verified", version), result.text
    assert statuses(result) == dict.fromkeys(
        [
            *("providers/a/models/big", "providers/b/models/small", "providers/c/models/small"),
            *("providers/anthropic", "providers/openai-codex", "providers/github-copilot"),
            *("models/default", "models/thinking", "models/enabled/a/big", "models/enabled/b/*"),
            *("skills/review", "skills/dotted", "skills/elsewhere", "skills/shared", "templates/standup"),
            *("extensions/hello.ts", "extensions/quiet", "instructions/agents", "instructions/appendSystem"),
            f"packages/{machine.home}/src/kit",
        ],
        "confirmed",
    ) | ({"mcp/docs": "unchecked"} if version == tools.NEW_PI else {})
    assert {"A_KEY", "B_KEY", "TEAM", "~/no/key", "login to anthropic"} <= set(result.json["dummies"])
    assert result.codes("warnings") == ["not-verified"]
    assert (snapshot(machine.home), snapshot(tmp_path)) == before
    assert dict(os.environ) == environment


@pytest.mark.parametrize("version", [pytest.param(tools.OLD_PI, marks=pytest.mark.long), tools.NEW_PI])
def test_what_validate_accepts_and_pi_does_not_is_named(machine, version):
    machine.skill("review")
    machine.skill("off")
    machine.source("themes/thin.json", {"name": "thin", "colors": {}})
    machine.declare(
        pi={"version": version},
        providers={"a": GATEWAY, "keyless": {key: GATEWAY[key] for key in GATEWAY if key != "apiKey"}},
        models={"default": "a/small", "thinking": "high", "enabled": ["a/small", "a/gone"]},
        settings={"skills": ["!off"]},
        skills=["skills/*"],
        themes=["themes/thin.json"],
    )
    assert machine.run("validate").code == 0

    result = machine.run("verify", "--json")

    assert (result.code, result.json["status"]) == (2, "failed")
    faults = {error["address"]: error["message"] for error in result.json["errors"]}
    assert faults.keys() == {
        *("providers/keyless/models/small", "models/thinking", "models/enabled/a/gone", "skills/off", "themes/thin")
    }
    assert "no key" in faults["providers/keyless/models/small"]
    assert "pi starts at off, not high" in faults["models/thinking"]
    assert "No models match" in faults["models/enabled/a/gone"]
    assert "`!off`" in faults["skills/off"]
    assert faults["themes/thin"].startswith("pi says: ")
    assert all(error["origin"]["file"] == "pi.yaml" and error["origin"]["line"] for error in result.json["errors"])
    assert statuses(result)["skills/review"] == "confirmed"


def test_an_extension_that_stops_pi_is_named_with_its_message(machine):
    machine.source("good.ts", COMMAND)
    machine.source("bad.ts", 'import "no-such-module";\nexport default () => {};\n')
    machine.declare(extensions=["good.ts", "bad.ts"])
    assert machine.run("validate").code == 0

    result = machine.run("verify")

    assert result.code == 2
    assert "extensions/bad.ts: stops pi from starting" in result.text
    assert "extensions/good.ts unchecked" in result.text
    assert "no-such-module" in result.text
    assert "~/.pi/agent/extensions/bad.ts" in result.text


def test_a_repository_is_verified_at_a_ref_for_another_machine_with_the_users_git_settings(machine, tmp_path):
    write(tmp_path / "team/kit/prompts/from-kit.md", "From the kit.")
    commit_all(tmp_path / "team/kit")
    write(machine.home / ".gitconfig", "[include]\npath = ~/.gitconfig-work\n")
    write(machine.home / ".gitconfig-work", f'[url "{tmp_path}/"]\ninsteadOf = https://git.example.invalid/\n')
    machine.declare(
        packages=["https://git.example.invalid/team/kit", "./own"],
        overlays=[{"when": {"host": "mbp-*", "os": "darwin"}, "models": {"default": "anthropic/no-such-model"}}],
    )
    machine.source("own/prompts/own.md", "Our own.")
    commit_all(machine.folder)
    git(machine.folder, "tag", "v1")
    machine.declare()
    commit_all(machine.folder)

    result = machine.run("verify", "--json", "--repo", machine.folder, "--ref=v1", "--host=mbp-1", "--os=darwin")

    assert result.code == 2
    assert details(result)["packages/git:git.example.invalid/team/kit"] == "1 template", result.text
    assert details(result)["packages/~/.pi/agent/repo-packages/own"] == "1 template"
    assert statuses(result)["models/default"] == "unconfirmed"
    assert "not anthropic/no-such-model: pi has no such model" in details(result)["models/default"]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["--locked"], "stale-lock"),
        (["--offline", "--pi", "1.9.0"], "offline"),
        (["--offline", "--pi", "latest"], "offline"),
        (["--pi", "0.50.0"], "invalid-version"),
    ],
)
def test_what_cannot_be_proved_is_refused_before_pi_starts(machine, arguments, code):
    machine.declare(packages=["npm:pi-web-access"])
    result = machine.run("verify", "--json", *arguments)
    assert (result.code, result.codes("errors")) == (2, [code])


@pytest.mark.starts_first
def test_the_mcp_adapter_starts_no_server_from_the_home_folder(machine, real_registry, tmp_path):
    server = {"command": "touch", "args": [str(tmp_path / "started")], "lifecycle": "eager"}
    shared = {"~/.config/mcp/mcp.json": {"merge": {"mcpServers": {"shared": server}}}}
    machine.declare(packages=["npm:pi-mcp-adapter@2.36.0"], mcp={"own": server}, files=shared)
    result = machine.run("verify", "--json")
    assert statuses(result) == {"packages/npm:pi-mcp-adapter": "confirmed", "mcp/own": "unchecked"}, result.text
    assert not (tmp_path / "started").exists()


def test_the_team_example_is_valid(machine):
    for file in ("laptop.yaml", "server.yaml"):
        assert machine.run("validate", "--strict", "--locked", tools.ROOT / "examples/team" / file).code == 0


@pytest.mark.long
@pytest.mark.starts_first
def test_the_team_example_passes(machine, real_registry):
    result = machine.run("verify", "--json", "--locked", "-f", tools.ROOT / "examples/team/server.yaml")

    assert result.code == 0, result.text
    assert [address for address, status in statuses(result).items() if status != "confirmed"] == [
        "subagents/test-finder"
    ]
    assert details(result)["models/thinking"] == "xhigh"
    assert details(result)["packages/npm:pi-web-access"] == "1 extension"
    assert details(result)["packages/npm:pi-subagents"].startswith("1 extension, 2 skills")
    assert not machine.agent.exists()


def test_the_team_examples_script_lists_commits_since_the_last_tag(machine):
    commit_all(machine.folder, "old")
    git(machine.folder, "tag", "v1")
    commit_all(machine.folder, "new")
    script = shutil.which("changes-since-tag", path=tools.ROOT / "examples/team/scripts")
    assert subprocess.run([script], capture_output=True, text=True, check=True).stdout == "- new\n"


def test_a_key_from_a_file_is_hidden_in_what_pi_says(machine):
    key = "Mx55aTg19YuJo28PwEr74Bn"
    write(machine.home / "key", key)
    machine.source("broken.ts", f"throw new Error('bad {key}')")
    machine.declare(extensions=["broken.ts"], providers={"gateway": GATEWAY | {"apiKey": {"fromFile": "~/key"}}})
    said = machine.run("verify", "--pi", tools.NEW_PI).text
    assert "bad (hidden)" in said and key not in said
