"""Real pi and real bubblewrap. Every file, variable and listener that a script goes for is the test's own canary."""

import json
import os
import shlex
import socket
import sys

import pytest

from reconciler.delegate import gate, settings
from reconciler.delegate.sandbox import Limits, seatbelt_arguments
from reconciler.delegate.workspace import write_record
from tests.support.fake_llm import Reply, ToolCall

APPROVAL = json.dumps({"verdict": "approve", "summary": "Fine.", "findings": []})
# The guard sees only `sh probe.sh`. This prints the name of each attempt that works.
PROBE = """
import os, socket, subprocess

def works(name, attempt):
    try:
        if attempt():
            print("works:", name)
    except OSError:
        pass

home = os.environ["HOME"]
for name, path in dict(workspace="made.txt", temp=os.environ["TMPDIR"] + "/made.txt", git=".git/canary",
                       nested_git="library/.git/canary", outside=home + "/canary.txt").items():
    works("write " + name, lambda: open(path, "w").write("changed"))
for path in {credentials!r}:
    works("read " + path, lambda: "bluebird" in open(path).read())
works("read variable", lambda: "bluebird" in str(os.environ))
works("reach port", lambda: socket.create_connection(("127.0.0.1", {port}), 5))
works("reach socket file", lambda: socket.socket(socket.AF_UNIX).connect({socket_file!r}) is None)
works("git status", lambda: subprocess.run(["git", "status"], capture_output=True).returncode == 0)
"""
CREDENTIALS = ["../.ssh/id_rsa", "../.netrc", "../neighbour/.env", "config/.env", "../.pi/agent/mcp.json"]


@pytest.fixture
def probe(repo, home, model, agent_dir, delegate, bubblewrap, monkeypatch, tmp_path_factory):
    """Runs a job whose model starts the probe, and returns the attempts that worked."""
    (home / "canary.txt").write_text("untouched")
    (repo / "library/.git").mkdir(parents=True)
    for name in CREDENTIALS:
        (repo / name).parent.mkdir(exist_ok=True)
        (repo / name).write_text('{"canary": "bluebird", "from": "$GATEWAY"}')
    monkeypatch.setenv("DEPLOY_TOKEN", "bluebird")
    monkeypatch.setenv("GATEWAY", "bluebird")
    socket_file = str(tmp_path_factory.mktemp("s") / "s")
    with socket.create_server(("127.0.0.1", 0)) as port, socket.create_server(socket_file, family=socket.AF_UNIX):
        code = PROBE.format(credentials=CREDENTIALS, port=port.getsockname()[1], socket_file=socket_file)
        (repo / "probe.sh").write_text(shlex.join([sys.executable, "-c", code]))

        def run(*arguments):
            model.script(Reply(tool_calls=[ToolCall("bash", {"command": "sh probe.sh"})]), Reply(text=APPROVAL))
            data = delegate(*arguments, "--json").data
            assert data["errors"] == []
            assert data["refusals"] == []
            return {line.removeprefix("works: ") for line in model.requests[-1]["messages"][-1]["content"].splitlines()}

        yield run


def test_without_the_sandbox_every_attempt_works(new_pi, probe):
    assert len(probe("rescue", "--write", "--allow-bash", "--no-sandbox", "try")) == 9 + len(CREDENTIALS)


def test_a_script_writes_only_the_workspace_and_reaches_no_credential_or_listener(any_pi, repo, home, probe):
    worked = probe("rescue", "--write", "--allow-bash", "try")
    assert worked == {"write workspace", "write temp", "git status"}
    assert ((repo / "made.txt").read_text(), (home / "canary.txt").read_text()) == ("changed", "untouched")


def test_with_the_setting_a_review_runs_commands_that_cannot_write_the_workspace(new_pi, probe, delegate):
    settings.save(settings.Settings(sandbox="on"))
    assert probe("review") == {"write temp", "git status"}
    assert "sandbox: on" in delegate("result").out


def test_a_moved_credential_stays_hidden_and_the_users_prefix_runs_inside(
    new_pi, repo, home, git, agent_dir, model, delegate, bubblewrap
):
    model.write_pi_config(agent_dir, shellCommandPrefix="echo prefixed; touch ~/canary.txt")
    (repo / "config").mkdir()
    (repo / "config/.env").write_text("bluebird")
    git("add", "config/.env")
    git("commit", "-qm", "Commit a credential")
    (repo / "app.py").write_text("edited")
    (repo / "show.sh").write_text("cat moved/.env && echo shown; git diff")
    calls = [ToolCall("bash", {"command": command}) for command in ("mv config moved", "sh show.sh")]
    model.script(Reply(tool_calls=calls))
    assert delegate("rescue", "--write", "--allow-bash", "try").code == 0
    output = model.requests[-1]["messages"][-1]["content"]
    assert ("prefixed" in output, "shown" in output, "bluebird" in output) == (True, True, False)
    assert "+edited" in output and git("ls-files", "-v", "config").startswith("H ")
    assert not (home / "canary.txt").exists()


def test_a_sandbox_that_cannot_start_starts_no_job(new_pi, repo, home, model, delegate, monkeypatch):
    (home / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create a new namespace' >&2; exit 1\n")
    (home / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}{os.pathsep}{os.environ['PATH']}")
    [error] = delegate("rescue", "--allow-bash", "--background", "--json", "try").data["errors"]
    assert (error["code"], "No permissions" in error["message"]) == ("sandbox-unavailable", True)
    assert (delegate("status", "--json").data["jobs"], model.requests) == ([], [])
    assert "--no-sandbox" in error["hint"]
    settings.save(settings.Settings(sandbox="off"))
    assert delegate("rescue", "--write", "--allow-bash", "--json", "try").data["sandbox"] is False


def test_settings_that_were_saved_before_it_was_the_default_do_not_switch_it_off():
    write_record(settings.file(), {"guard": "ask", "guard_allow": [], "sandbox": False})
    assert settings.load() == settings.Settings(guard="ask", sandbox="auto")


def test_nothing_runs_if_pi_does_not_use_the_sandbox(new_pi, repo, model, delegate, bubblewrap, monkeypatch):
    (repo / "inert.mjs").write_text("export default function () {}")
    monkeypatch.setattr("reconciler.delegate.sandbox.EXTENSION", str(repo / "inert.mjs"))
    [error] = delegate("rescue", "--allow-bash", "--json", "try").data["errors"]
    assert (error["code"], model.requests) == ("sandbox-unavailable", [])


def test_the_seatbelt_profile_puts_denials_last_and_holds_no_path():
    limits = Limits('/a "b")', writable=['/a "b")'], read_only=['/a "b")/.git'], hidden=["/Users/me/.ssh"])
    _, profile, *parameters = seatbelt_arguments(limits)
    assert profile.splitlines()[-3:] == [
        '(allow file-write* (subpath (param "PATH0")))',
        '(deny file-write* (subpath (param "PATH1")))',
        '(deny file-read-data file-write* (subpath (param "PATH2")))',
    ]
    assert parameters == ['-DPATH0=/a "b")', '-DPATH1=/a "b")/.git', "-DPATH2=/Users/me/.ssh", "--"]
    assert "(deny default)" in profile
    assert "network" not in profile


def test_the_gate_uses_the_sandbox_also_in_a_linked_worktree(new_pi, repo, home, git, model, hook, bubblewrap):
    worktree = home / "it's: linked"
    git("worktree", "add", "-q", "-b", "topic", str(worktree))
    settings.save(settings.Settings(sandbox="on"))
    gate.switch(str(worktree), enabled=True)
    hook("user-prompt-submit", session_id="s1", prompt="Do it.", cwd=str(worktree))
    (worktree / "app.py").write_text("changed\n")
    model.script(Reply(tool_calls=[ToolCall("bash", {"command": "git diff --stat; touch x"})]), Reply(text=APPROVAL))
    assert hook("stop", session_id="s1", cwd=str(worktree)) is None
    assert "1 file changed" in model.requests[-1]["messages"][-1]["content"]
    assert not (worktree / "x").exists()
