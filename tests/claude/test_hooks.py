"""Hooks in real pi, with real Claude Code as the judge of what they mean."""

import asyncio
import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from reconciler.bridge import Options, Session
from tests.bridge.support import calls, open_editor
from tests.claude.conftest import run_pi
from tests.packages.support import QUICK
from tests.support import claude_code, tools
from tests.support.fake_llm import Reply
from tests.support.machine import write

HOOK = Path(__file__).with_name("hook.py")
GREETER = {"command": sys.executable, "args": [str(HOOK.parents[1] / "bridge/fixtures/mcp_server.py")]}
GREETER["env"] = {"GREETING": "SAW-greeting"}
TOP_LEVEL = ("decision", "reason", "continue", "stopReason")


def hook(name, event, when="", *, code=0, out="", err="", **fields):
    if isinstance(out, dict):
        specific = {key: out.pop(key) for key in list(out) if key not in TOP_LEVEL}
        out = json.dumps(out | ({"hookSpecificOutput": {"hookEventName": event, **specific}} if specific else {}))
    command = shlex.join([sys.executable, "-IS", str(HOOK), name, when, str(code), out, err])
    return {name: {"event": event, "command": command, **fields}}


def guard(name, **answer):
    """It is started only for `touch NAME`."""
    return hook(name, "PreToolUse", matcher="Bash", **answer, **{"if": f"Bash(touch {name} *)"})


def decides(decision, reason="", **more):
    return {"permissionDecision": decision, "permissionDecisionReason": reason, **more}


HOOKS = {
    **guard("allow", out=decides("allow")),
    **guard("deny", out=decides("deny", "SAW-deny")),
    **guard("ask", out=decides("ask", "SAW-ask")),
    **guard("legacy", out={"decision": "block", "reason": "SAW-legacy"}),
    **guard("changed", out=decides("allow", updatedInput={"command": "touch instead"})),
    **guard("context", out={"additionalContext": "SAW-context"}),
    **guard("one", code=1, err="SAW-one"),
    **guard("two", code=2, err="SAW-two", out=decides("allow")),
    **guard("plain", out="SAW-plain"),
    **hook("overruled", "PreToolUse", out=decides("allow"), **{"if": "Bash(touch deny)"}),
    **hook("list", "PreToolUse", "secret.txt", code=2, err="SAW-list", matcher="Edit|Write"),
    **hook("regex", "PreToolUse", matcher="^Rea.$"),
    **hook("part-of-a-name", "PreToolUse", matcher="Bas"),
    **hook("lower-case", "PreToolUse", matcher="bash"),
    **hook("only-text", "PreToolUse", **{"if": "Write(*.txt)"}),
    **hook("mcp", "PreToolUse", "rude", code=2, err="SAW-mcp", matcher="mcp__my-greeter__.*"),
    **hook("after", "PostToolUse", code=2, err="SAW-after", matcher="Edit"),
    **hook("after-bash", "PostToolUse", out={"additionalContext": "SAW-after-bash"}, **{"if": "Bash(echo *)"}),
    **hook("start", "SessionStart", out="SAW-start", matcher="startup"),
    **hook("resume", "SessionStart", out="SAW-resume", matcher="resume"),
    **hook("prompt", "UserPromptSubmit", out={"additionalContext": "SAW-prompt"}),
    **hook("stop", "Stop", out={"decision": "block", "reason": "SAW-stop"}),
    **hook("end", "SessionEnd", timeout=30),
}
TOUCHED = ("allow", "deny", "ask", "legacy", "changed", "context", "one", "two", "plain")


def steps(folder):
    """Each call, as Claude Code and as pi spell it."""
    for command in (*(f"touch {name}" for name in TOUCHED), "true && A=1 touch two b", "echo hi", "echo hi; exit 3"):
        yield ("Bash", {"command": command}), ("bash", {"command": command})
    for name in ("secret.txt", "notes.md"):
        yield ("Write", {"file_path": f"{folder}/{name}", "content": "a"}), ("write", {"path": name, "content": "a"})
    file = {"file_path": f"{folder}/notes.md"}
    yield ("Read", file), ("read", {"path": "notes.md"})
    edit = {"path": "notes.md", "edits": [{"oldText": "a", "newText": "b"}]}
    yield ("Edit", file | {"old_string": "a", "new_string": "b"}), ("edit", edit)
    for tone in ("rude", "kind"):
        yield ("mcp__my-greeter__greet", {"tone": tone}), ("mcp__my_greeter__greet", {"tone": tone})


def logged(folder):
    return [json.loads(line) for line in (folder / "hooks.log").read_text().splitlines()]


def outcome(folder, last_request):
    """What was done, what the model was told, and what each hook was given."""
    given = {}
    for event in logged(folder):
        assert event["session_id"] and event["cwd"] == str(folder) and "transcript_path" in event
        kept = {key: event.get(key) for key in ("tool_name", "source", "prompt", "stop_hook_active", "reason")}
        kept["input"] = {key: value for key, value in event.get("tool_input", {}).items() if key != "replace_all"}
        kept["stdout"] = event.get("tool_response", {}).get("stdout", "").strip()
        given.setdefault(event["hook"], []).append(json.dumps(kept).replace(str(folder), ""))
    # Claude Code quotes the command of a hook that blocks.
    told = re.sub(r"\[/[^\]]*hook\.py .*?\]: |from command: \\\".*?\\\": ", "", json.dumps(last_request["messages"]))
    return {"files": {path.name for path in folder.iterdir()}, "told": set(re.findall(r"SAW-[\w-]+", told)), **given}


def in_claude_code(machine, monkeypatch):
    folder = machine.home.resolve() / "claude-work"
    folder.mkdir()
    settings = {}
    for each in HOOKS.values():
        handler = {"type": "command"} | {key: each[key] for key in ("command", "if", "timeout") if key in each}
        settings.setdefault(each["event"], []).append({"matcher": each.get("matcher", ""), "hooks": [handler]})
    write(machine.home / ".claude/settings.json", {"hooks": settings})
    write(machine.home / ".claude.json", {"mcpServers": {"my-greeter": GREETER}})
    with claude_code.ClaudeCode(plugin=False) as claude, monkeypatch.context() as patch:
        patch.chdir(folder)
        claude.model.script = [theirs for theirs, _ in steps(folder)]
        claude("Go.", "--allowedTools", "Bash", "Edit", "Write", "Read", "mcp__my-greeter")
        return outcome(folder, claude.model.requests[-1])


@pytest.mark.starts_first
def test_one_table_of_hooks_has_the_same_outcome_in_claude_code_and_in_pi(machine, work, llm, new_pi, monkeypatch):
    expected = in_claude_code(machine, monkeypatch)
    assert expected["files"] == {"allow", "instead", "context", "one", "plain", "notes.md", "hooks.log"}
    seen = "deny ask legacy context two list mcp greeting after after-bash start prompt stop"
    assert expected["told"] == {f"SAW-{word}" for word in seen.split()}
    assert len(expected["stop"]) == 9 and not expected.keys() & {"part-of-a-name", "lower-case", "resume"}

    machine.apply(runHooks=True, hooks=HOOKS, mcp={"my-greeter": GREETER | {"exposure": "direct"}})
    for version in (tools.NEW_PI, tools.OLD_PI):
        folder = work / version
        folder.mkdir()
        llm.script(*(calls(name, **arguments) for _, (name, arguments) in steps(folder)))
        said = run_pi(version, folder, "Go.").stderr
        if version == tools.OLD_PI:  # It has no MCP.
            del expected["mcp"]
            expected["told"] -= {"SAW-mcp", "SAW-greeting"}
        assert outcome(folder, llm.requests[-1]) == expected
        assert "The hook one failed with exit code 1: SAW-one" in said


def test_a_guard_that_gives_no_answer_blocks_and_scripts_travel(machine, work, llm, new_pi):
    machine.source("my hooks/check.sh", '#!/bin/sh\n. "$(dirname "$0")/words.sh"\necho "$WORDS $1" >&2\nexit 2\n')
    machine.source("my hooks/words.sh", "WORDS=from-beside")
    machine.source("kit/say.sh", "echo from-the-plugin >&2; exit 2")
    commands = {
        "missing": {"command": "no-such-program"},
        "slow": {"command": "sleep 100; touch late", "timeout": 0.2},
        "script": {"command": '"./my hooks/check.sh" ./elsewhere'},
        "plugin": {"command": 'sh "${CLAUDE_PLUGIN_ROOT}/say.sh"', "pluginRoot": "kit"},
        "leaves": {"command": "sleep 20 & exit 0"},
    }
    hooks = {name: {"event": "PreToolUse", "if": f"Bash(touch {name})", **each} for name, each in commands.items()}
    hooks |= hook("edits", "PreToolUse", "second", code=2, err="each-edit-is-seen", matcher="Edit")
    machine.apply(QUICK, runHooks=True, hooks=hooks)
    machine.folder.rename(machine.home / "gone")
    edits = [{"oldText": "a", "newText": "first"}, {"oldText": "b", "newText": "second"}]
    llm.script(*(calls("bash", command=f"touch {name}") for name in commands), calls("edit", path="x", edits=edits))
    run_pi(new_pi, work, "Go.")
    results = [message["content"] for message in llm.requests[-1]["messages"] if message["role"] == "tool"]
    expected = ["could not start", "timed out", "from-beside ./elsewhere", "from-the-plugin", "", "each-edit-is-seen"]
    assert all(words in result for words, result in zip(expected, results, strict=True)), results
    assert {path.name for path in work.iterdir()} == {"leaves", "hooks.log"}


def test_an_async_hook_decides_nothing_and_continue_false_ends_the_turn(machine, work, llm, new_pi):
    # It ends only once the call has run, so a call that waited for it would never run.
    waits = "until [ -e first ]; do sleep 0.05; done; touch aside; exit 2"
    hooks = {
        "aside": {"event": "PreToolUse", "if": "Bash(touch first)", "command": waits, "async": True, "timeout": 20}
    }
    hooks |= guard("second", out={"continue": False, "stopReason": "SAW-halt"})
    machine.apply(QUICK, runHooks=True, hooks=hooks)
    first = calls("bash", command="touch first; until [ -e aside ]; do sleep 0.05; done", timeout=20)
    llm.script(first, calls("bash", command="touch second"), calls("bash", command="touch third"))
    assert "SAW-halt" in run_pi(new_pi, work, "Go.", codes=(0, 1)).stderr
    assert {path.name for path in work.iterdir()} == {"first", "aside", "hooks.log"} and len(llm.requests) == 2


def test_a_call_that_no_hook_matches_starts_no_process(machine, work, llm, new_pi):
    shell = write(machine.home / "shell", f'#!/bin/sh\necho started >> {work}/shell.log\nexec sh "$@"\n')
    shell.chmod(0o755)
    hooks = {"w": {"event": "PreToolUse", "matcher": "Write", "command": "true"}}
    machine.apply(QUICK, runHooks=True, hooks=hooks, settings={"shellPath": str(shell)})
    llm.script(calls("read", path="a"), calls("write", path="a", content="x"), calls("read", path="a"))
    run_pi(new_pi, work, "Go.")
    assert (work / "shell.log").read_text() == "started\n"


def test_a_projects_hooks_run_only_once_pi_trusts_it(machine, work, llm, new_pi, monkeypatch):
    profile = {"apiVersion": 1, "scope": "project", "runHooks": True, "hooks": hook("start", "SessionStart")}
    write(work / "pi.yaml", profile)
    monkeypatch.chdir(work)
    machine.apply("--project")
    run_pi(new_pi, work, "Go.")
    assert not (work / "hooks.log").exists()
    machine.put("trust.json", {str(work): True})
    run_pi(new_pi, work, "Go.")
    assert [event["source"] for event in logged(work)] == ["startup"]


ASKING = guard("ask", out=decides("ask", "Really?")) | hook("no", "UserPromptSubmit", "rude", code=2, err="Be kind.")


def test_over_rpc_a_hook_asks_and_sees_prompts_and_compaction(machine, work, llm, either_pi):
    hooks = ASKING | hook("before", "PreCompact", matcher="manual") | hook("again", "SessionStart", matcher="compact")
    machine.apply(QUICK, runHooks=True, hooks=hooks, settings={"compaction": {"keepRecentTokens": 1}})
    answers, questions = [False, True], []

    def answer(dialog):
        questions.append(dialog.title)
        return answers.pop(0)

    async def talk():
        async with Session(Options(cwd=work, on_dialog=answer)) as session:
            await session.prompt("Something rude.")
            assert not llm.requests
            for is_made in (False, True):
                llm.script(calls("bash", command="touch ask"), Reply(text="Done."))
                await session.prompt("Go.")
                assert (work / "ask").exists() == is_made
            await session.compact()

    asyncio.run(talk())
    assert questions == ["Really?"] * 2
    assert [event["hook"] for event in logged(work)][-2:] == ["before", "again"]


def test_an_editor_is_asked_over_acp(machine, work, llm, new_pi):
    machine.apply(QUICK, runHooks=True, hooks=ASKING)
    llm.script(calls("bash", command="touch ask"))

    async def talk():
        async with open_editor() as editor:
            editor.answers = ["no"]
            session = await editor.new(work)
            await editor.say(session, "Something rude.")
            assert "Be kind." in editor.text() and not llm.requests
            await editor.say(session, "Go.")
            return editor.questions

    assert "Really?" in asyncio.run(talk())[0].title
    assert not (work / "ask").exists()


def test_verify_confirms_each_hook_and_runs_none(machine, new_pi):
    tools.lend_releases(machine.home / ".cache/pi-reconciler/verify")
    marks = {"command": f"touch {machine.home}/ran"}
    hooks = {event: {"event": event, **marks} for event in ("SessionStart", "SessionEnd")}
    machine.apply(runHooks=True, hooks=hooks | {"odd": {"event": "PreToolUse", "matcher": "*.py", **marks}})
    checks = {each["address"]: each["status"] for each in machine.run("verify", "--json").json["checks"]}
    assert [checks[f"hooks/{name}"] for name in (*hooks, "odd")] == ["confirmed", "confirmed", "unconfirmed"]
    assert not (machine.home / "ran").exists()


CHECK = {"event": "PreToolUse", "matcher": "Bash", "command": "./hooks/check.sh"}


def test_a_plan_shows_a_new_or_changed_hook_as_code(machine):
    machine.source("hooks/check.sh", "#!/bin/sh\necho judged\n")
    machine.declare(hooks={"check": CHECK})
    assert "runHooks: true" in machine.plan().json["skipped"][0]["message"]
    machine.declare(runHooks=True, hooks={"check": CHECK})
    assert "hooks/check: PreToolUse on Bash, runs `./hooks/check.sh`" in machine.run("--dry-run").text
    assert machine.plan("--only", "hooks/check").codes("warnings") == ["no-hooks"]
    assert "+echo judged" in machine.run("--dry-run", "--format", "markdown").text
    machine.apply()
    machine.declare(runHooks=True, hooks={"check": CHECK | {"command": "./hooks/check.sh --lax"}})
    assert "changed hook (./hooks/check.sh --lax)" in machine.run("--dry-run", "--format", "markdown").text


def test_hooks_share_their_scripts_and_leave_nothing_behind(machine):
    script = machine.source("hooks/check.sh", "exit 0\n")
    exact = {"extensions": "exact", "hooks": "exact"}
    machine.apply(runHooks=True, hooks={"a": CHECK, "b": CHECK}, ownership=exact)
    assert machine.run("remove", "hooks/a").code == 0
    assert list(machine.read("extensions/reconcile-hooks/hooks.json")) == ["b"]
    machine.put("extensions/reconcile-hooks/scripts/hooks/check.sh", "exit 2\n")
    synced = machine.run("sync")
    assert script.read_text() == "exit 2\n", synced.text
    machine.apply(runHooks=False, hooks={})
    assert not (machine.agent / "extensions/reconcile-hooks").exists()


def test_a_stronger_layer_switches_off_all_but_final_hooks(machine):
    hooks = {name: {"event": "Stop", "command": "true"} for name in ("audit", "other")}
    machine.declare(file="base.yaml", runHooks=True, hooks=hooks, policy={"final": ["hooks/audit"]})
    machine.apply(extends="base.yaml", runHooks=False)
    assert list(machine.read("extensions/reconcile-hooks/hooks.json")) == ["audit"]


@pytest.mark.parametrize(
    ("fields", "kind", "words"),
    [
        ({"event": "Notification"}, "skipped", "no event like Notification"),
        ({"type": "prompt"}, "skipped", "of the type `prompt`"),
        ({"timeout": "10"}, "errors", "`timeout` must be a number"),
        ({"macher": "Bash"}, "errors", "did you mean `matcher`"),
        ({"command": None}, "errors", "a hook needs `command`"),
        ({"command": "./gradlew test"}, "errors", '$CLAUDE_PROJECT_DIR\\"/gradlew'),
    ],
)
def test_a_hook_that_cannot_run_is_named_with_the_reason(machine, fields, kind, words):
    machine.declare(runHooks=True, hooks={"h": {"event": "Stop", "command": "true"} | fields})
    assert words in json.dumps(machine.plan().json[kind])
