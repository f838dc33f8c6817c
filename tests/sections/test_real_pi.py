"""After an apply, what does pi itself see?"""

import json
import os
import shutil
import subprocess

import pytest

from reconciler.pi import facts
from reconciler.pi.launcher import Launcher
from reconciler.pi.locate import require_pi
from reconciler.pi.probe import look
from reconciler.pi.release import Release
from tests.support import tools
from tests.support.fake_llm import Reply
from tests.support.machine import write

STARTER = tools.ROOT / "examples/starter/pi.yaml"


def run_pi(machine, *arguments, stdin=""):
    pi = require_pi(str(machine.agent))
    env = pi.environment(str(machine.agent))
    return subprocess.run([*pi.command, *arguments], env=env, input=stdin, capture_output=True, text=True, check=True)


def save_by_pi(machine):
    run_pi(machine, "--mode", "rpc", "--no-session", stdin='{"type": "set_steering_mode", "mode": "all"}\n')


@pytest.fixture
def downloaded(real_tools, home):
    """Both releases are already in the user's data directory."""
    for version in (tools.OLD_PI, tools.NEW_PI):
        tools.real_pi(version)
    tools.lend_releases(home / ".local/share/pi-reconciler")


def test_the_starter_gives_a_pinned_pi_that_sees_everything(machine, downloaded):
    assert machine.apply("-f", STARTER, "--offline").codes("skipped") == ["no-subagents", "no-hooks"]
    launcher = machine.home / ".local/bin/pi"
    questions = "".join(f'{{"type": "{name}"}}\n' for name in ("get_state", "get_available_models", "get_commands"))
    env = os.environ | {"PI_CODING_AGENT_DIR": "/elsewhere"}
    lines = subprocess.run(
        [launcher, "--mode", "rpc", "--no-session"], input=questions, env=env, capture_output=True, text=True
    ).stdout
    state, models, commands = (json.loads(line)["data"] for line in lines.strip().split("\n"))
    assert (state["model"]["id"], state["thinkingLevel"]) == ("gpt-oss:20b", "medium")
    assert [model["id"] for model in models["models"]] == ["qwen3:8b", "gpt-oss:20b"]
    assert {"skill:review", "standup"} <= {command["name"] for command in commands["commands"]}


@pytest.mark.parametrize(("agent", "variable"), [(".pi/agent", "unset"), ("it's moved", "{agent}")])
def test_a_launcher_names_the_agent_directory_only_where_pi_would_not_find_it(machine, agent, variable):
    (agent := machine.home / agent).mkdir(parents=True)
    script = write(machine.home / "script", 'echo "${PI_CODING_AGENT_DIR-unset}"')
    launcher = write(machine.home / "pi", Launcher("/bin/sh", str(script), str(agent)).text())
    env = os.environ | {"PI_CODING_AGENT_DIR": "/elsewhere"}
    assert subprocess.check_output(["sh", launcher], env=env, text=True).strip() == variable.format(agent=agent)


def test_a_prompt_arrives_with_the_key_from_the_key_file(machine, any_pi, llm, monkeypatch):
    provider = {"api": "openai-chat", "baseUrl": llm.base_url, "apiKey": {"fromEnv": "KEY"}, "models": ["m"]}
    monkeypatch.setenv("KEY", "pa$word !and more")
    machine.apply(
        providers={"g": provider},
        models={"default": "g/m"},
        instructions={"agents": [{"content": "Be brief."}], "block": True},
    )
    monkeypatch.delenv("KEY")
    llm.script(Reply(text="Hello."))
    assert run_pi(machine, "--no-session", "-p", "Hi").stdout.strip() == "Hello."
    assert llm.authorizations == ["Bearer pa$word !and more"]
    assert "Be brief." in json.dumps(llm.requests[0])


def test_every_api_kind_and_override_is_seen_and_the_rest_is_skipped_by_release(machine, any_pi):
    kinds = Release(any_pi).apis["chat"]
    providers = {
        f"p-{api}": {"api": api, "baseUrl": "http://p.test", "apiKey": "none", "models": ["m"]} for api in kinds
    }
    providers["openai"] = {
        "baseUrl": "http://proxy.test",
        "apiKey": "none",
        "modelOverrides": {"gpt-4o": {"contextWindow": 1234}},
    }
    machine.source("agents/scout.md", "---\nname: scout\ndescription: Looks.\n---\n")
    result = machine.apply(
        providers=providers, mcp={"docs": {"command": "docs"}}, hooks={"h": {}}, subagents=["agents/*.md"]
    )
    assert result.codes("skipped") == ["no-mcp"] * (any_pi == tools.OLD_PI) + ["no-subagents", "no-hooks"]
    assert (machine.agent / "mcp.json").exists() == (any_pi == tools.NEW_PI)
    sight = look(require_pi(str(machine.agent)), str(machine.agent))
    seen = {(model["provider"], model["id"]): model for model in sight.models}
    assert [seen[f"p-{api}", "m"]["api"] for api in kinds] == kinds
    assert (seen["openai", "gpt-4o"]["baseUrl"], seen["openai", "gpt-4o"]["contextWindow"]) == (
        "http://proxy.test",
        1234,
    )


def test_a_save_by_pi_is_no_drift_and_what_it_migrates_does_not_flap(machine, any_pi):
    legacy = {
        "websockets": True,
        "showCacheMissNotices": True,
        "retry": {"maxDelayMs": 5.0},
        "skills": {"customDirectories": ["~/s"]},
    }
    machine.apply(settings=legacy | {"theme": "dark"}, keybindings={"cursorUp": "ctrl+p"})
    written = (machine.agent / "settings.json").read_bytes()
    save_by_pi(machine)
    assert machine.read()["steeringMode"] == "all"
    assert (machine.agent / "settings.json").read_bytes() != written
    assert machine.run("--check").code == 0


def test_a_private_pin_moves_down_up_and_back_with_a_rollback(machine, downloaded):
    def running():
        return subprocess.run(
            [machine.home / ".local/bin/pi", "--version"], capture_output=True, text=True
        ).stdout.strip()

    for version in (tools.NEW_PI, tools.OLD_PI):
        result = machine.apply("--no-health-check", pi={"version": version, "install": "private"})
        assert running() == version
    assert [result.json["changes"][0][side] for side in ("before", "after")] == [tools.NEW_PI, tools.OLD_PI]
    assert machine.run("rollback").code == 0
    assert running() == tools.NEW_PI
    assert set(machine.drop_all().actions.values()) == {"release"}
    assert require_pi(str(machine.agent)).version == tools.NEW_PI


@pytest.mark.parametrize("source", ["registry", pytest.param("real_registry", marks=pytest.mark.long)])
def test_a_global_pin_moves_the_pi_in_npms_prefix(machine, real_tools, monkeypatch, request, source):
    if registry := request.getfixturevalue(source):
        tools.publish_small_pi(registry)
    prefix = machine.home / "npm-global"
    monkeypatch.setenv("PATH", os.pathsep.join([str(prefix / "bin"), str(tools.node_bin()), os.environ["PATH"]]))
    tools.real_pi(tools.OLD_PI)
    # npm replaces the package's folder whole, so the old one needs none of its own dependencies.
    shutil.copytree(
        tools.DATA / "pi" / tools.OLD_PI,
        prefix,
        symlinks=True,
        ignore=lambda folder, _: ["node_modules"] if folder.endswith(facts.PACKAGE) else [],
    )
    result = machine.apply("--no-health-check", pi={"version": tools.NEW_PI})
    assert (result.json["changes"][0]["before"], "Installing pi 1.11.0" in result.err) == (tools.OLD_PI, True)
    assert run_pi(machine, "--version").stdout.strip() == tools.NEW_PI
    assert machine.run("rollback", "--dry-run", "--json").json["changes"][0]["after"] == tools.OLD_PI


def lay_out_pi(machine, monkeypatch, folder, package, version):
    """The files by which an installer's pi is recognised. It is never run."""
    root = machine.home / folder / package
    write(root / "package.json", {"name": package, "version": version})
    script = write(root / "dist/cli.js", "#!/usr/bin/env node\n")
    script.chmod(0o755)
    (machine.home / "bin").mkdir()
    (machine.home / "bin/pi").symlink_to(script)
    monkeypatch.setenv("PATH", f"{machine.home}/bin{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize(
    ("folder", "package", "code", "remedy"),
    [
        (".bun/install/global/node_modules", facts.PACKAGE, "other-installer", f"bun add -g {facts.PACKAGE}@1.11.0"),
        (
            "lib/node_modules",
            facts.DEPRECATED_PACKAGE,
            "deprecated-package",
            f"npm uninstall -g {facts.DEPRECATED_PACKAGE}",
        ),
    ],
)
def test_no_second_copy_is_installed_beside_another_pi(machine, monkeypatch, folder, package, code, remedy):
    lay_out_pi(machine, monkeypatch, folder, package, "0.73.0")
    machine.declare(pi={"version": "1.11.0"}, settings={"theme": "dark"})
    assert machine.plan().codes("warnings") == [code]
    result = machine.run("--json")
    assert (result.code, result.codes("errors")) == (2, [code])
    assert remedy in result.json["errors"][0]["hint"]
    assert not machine.agent.exists()


def test_an_external_pin_is_only_compared(machine, monkeypatch):
    lay_out_pi(machine, monkeypatch, "lib/node_modules", facts.PACKAGE, "0.87.1")
    result = machine.apply(pi={"version": ">=0.85.1 <1", "install": "external"}, mcp={"s": {"command": "x"}})
    assert (result.actions, result.codes("skipped")) == ({}, ["no-mcp"])
    machine.declare(pi={"version": "^1.9.0", "install": "external"})
    assert (machine.run("--check").code, machine.run("--json").codes("errors")) == (1, ["pi-mismatch"])
