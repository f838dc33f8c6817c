"""The plugin, as Claude Code's own command line validates and installs it. No prompt is ever sent."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

import reconciler
from reconciler.delegate import gate
from tests.support import tools

PLUGIN = tools.ROOT / "plugin"
COMMANDS = ["adversarial-review", "cancel", "rescue", "result", "review", "setup", "status", "transfer"]


@pytest.fixture
def claude(real_tools, home):
    program = tools.npm_tool(tools.CLAUDE_CODE) / "claude"
    env = {"HOME": str(home), "PATH": os.defpath, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

    def plugin(*arguments):
        command = [program, "plugin", *arguments]
        finished = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stdout + finished.stderr

    return plugin


def test_claude_code_validates_and_installs_it(claude, home):
    claude("validate", "--strict", tools.ROOT)
    claude("validate", "--strict", PLUGIN)
    claude("marketplace", "add", tools.ROOT)
    claude("install", "pi@pi-reconciler")
    [record] = json.loads((home / ".claude/plugins/installed_plugins.json").read_text())["plugins"]["pi@pi-reconciler"]
    installed = Path(record["installPath"])
    assert record["version"] == reconciler.__version__
    assert sorted(path.stem for path in installed.glob("commands/*.md")) == COMMANDS
    assert (installed / "agents/pi-rescue.md").exists()


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_runs_one_fixed_line_with_no_place_for_typed_text(name):
    text = (PLUGIN / "commands" / f"{name}.md").read_text()
    assert re.findall(r"```sh\n(.*)\n```", text) == [f"reconcile delegate typed {name} ${{CLAUDE_SESSION_ID}}"]
    assert text.count("$") == 1
    assert "!`" not in text


def hook_for(event):
    [entry] = json.loads((PLUGIN / "hooks/hooks.json").read_text())["hooks"][event]
    [hook] = entry["hooks"]
    return hook


def test_the_stop_hook_outlasts_its_review():
    assert hook_for("Stop")["timeout"] > gate.TIME_LIMIT


@pytest.mark.parametrize("event", ["Stop", "UserPromptSubmit"])
def test_the_gates_hooks_cannot_block_by_failing(event, home):
    hook = hook_for(event)
    (home / "reconcile").write_text("#!/bin/sh\nexit 2\n")
    (home / "reconcile").chmod(0o755)
    assert subprocess.run(hook["command"], shell=True, env={"PATH": str(home)}).returncode == 1
