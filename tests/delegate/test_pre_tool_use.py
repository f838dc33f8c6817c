"""The hook as Claude Code runs it: a process that is handed a command as text."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from reconciler.delegate import settings

HOOK = ["-m", "reconciler", "delegate", "hook", "pre-tool-use"]


def ask(stdin, *python_options):
    finished = subprocess.run([sys.executable, *python_options, *HOOK], input=stdin, capture_output=True, text=True)
    assert finished.returncode == 0
    return finished


def event(command, cwd, tool="Bash"):
    fields = {"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": {"command": command}, "cwd": str(cwd)}
    return json.dumps(fields)


def test_it_denies_with_a_reason_and_resolves_paths_from_the_events_folder(project, home, monkeypatch):
    monkeypatch.chdir(home)
    answer = json.loads(ask(event("cat innocent-link", project)).stdout)["hookSpecificOutput"]
    assert (answer["hookEventName"], answer["permissionDecision"]) == ("PreToolUse", "deny")
    assert "innocent-link holds credentials" in answer["permissionDecisionReason"]


def test_it_says_nothing_of_an_everyday_command_and_loads_nothing_heavy(project):
    finished = ask(event("cat /etc/hosts | wc -l", project), "-X", "importtime")
    loaded = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert finished.stdout == ""
    assert "tree_sitter" in loaded
    assert not loaded & {"click", "importlib.resources", "subprocess", "dataclasses", "pathlib", "asyncio"}


def decision(command, cwd):
    answer = ask(event(command, cwd)).stdout
    return json.loads(answer)["hookSpecificOutput"]["permissionDecision"] if answer else None


@pytest.mark.parametrize(
    ("mode", "refused", "both"), [("deny", "deny", "deny"), ("ask", "ask", "ask"), ("off", None, "ask")]
)
def test_the_mode_sets_the_answer_and_loosening_is_always_asked(mode, refused, both, project):
    settings.save(settings.Settings(guard=mode, guard_allow=("reconcile *",)))
    loosening = "reconcile delegate setup --guard-allow 'sudo *'"
    commands = ["rm -rf build", "ls", loosening, f"{loosening}; rm -rf build", f"rm -rf build; {loosening}"]
    assert [decision(command, project) for command in commands] == [refused, None, "ask", both, both]


def test_the_command_in_a_denial_allows_just_that_and_shows_no_secret(project, delegate):
    command = """sudo deploy --note "it's late" --token ghp_abcdefghijklmnop12345678"""
    reason = json.loads(ask(event(command, project)).stdout)["hookSpecificOutput"]["permissionDecisionReason"]
    assert "ghp_" not in reason
    assert delegate(*shlex.split(reason.rpartition("reconcile delegate ")[2])).code == 0
    assert (decision(command, project), decision("sudo ls", project)) == (None, "deny")


def test_one_denial_names_and_allows_all_that_a_chain_needs(project, delegate):
    command = "rm -rf 'old é' && git reset --hard && rm -rf 'old é'"
    reason = json.loads(ask(event(command, project)).stdout)["hookSpecificOutput"]["permissionDecisionReason"]
    why, remedy = reason.split("\n")
    assert (why.count("rm -rf"), why.count("git reset --hard")) == (1, 1)
    assert remedy.endswith("""setup --guard-allow 'rm -rf "old é"' --guard-allow 'git reset --hard'""")
    assert delegate(*shlex.split(remedy.rpartition("reconcile delegate ")[2])).code == 0
    assert decision(command, project) is None


def test_settings_that_a_repository_points_to_are_ignored(project, home, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(project / "state"))
    settings.save(settings.Settings(guard="off"))
    assert decision("rm -rf build", project / "src") == "deny"
    assert decision("rm -rf build", home / "other") is None


@pytest.mark.parametrize("content", ["{", '{"format": 1, "guard": "off", "guard_allow": "*"}'])
def test_damaged_settings_give_the_default(content, project):
    settings.save(settings.Settings())
    Path(settings.file()).write_text(content)
    assert (decision("rm -rf build", project), decision("ls", project)) == ("deny", None)


def test_it_leaves_other_tools_alone(project):
    assert ask(event("sudo ls", project, tool="mcp__notes__save")).stdout == ""


@pytest.mark.parametrize("stdin", ["", "[]", '{"tool_name": "Bash"}'])
def test_input_that_it_cannot_read_is_denied(stdin):
    assert json.loads(ask(stdin).stdout)["hookSpecificOutput"]["permissionDecision"] == "deny"


def test_a_parser_that_does_not_load_denies(project, monkeypatch):
    (project / "tree_sitter.py").write_text("raise ImportError('broken install')")
    monkeypatch.setenv("PYTHONPATH", str(project))
    assert "broken install" in ask(event("ls", project)).stdout
