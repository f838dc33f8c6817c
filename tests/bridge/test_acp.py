"""`reconcile acp` through the SDK's client. Steps share an agent, because starting one takes seconds."""

import asyncio
import base64
import json
import os
import shlex
import signal
import subprocess
import sys
import threading

import pytest
from acp import RequestError, schema

from tests.bridge.support import (
    FIXTURES,
    PNG,
    RECONCILE,
    calls,
    install_probe,
    is_running,
    last_message,
    open_editor,
    pid_in,
    sleeper,
    stalls,
    until,
)
from tests.support import tools
from tests.support.fake_llm import Reply


async def test_the_hard_cases(either_pi, project, llm, agent_dir):
    install_probe(agent_dir)
    llm.write_pi_config(agent_dir, compaction={"enabled": False})
    async with open_editor() as editor:
        session = await editor.new(project)
        for step in (
            a_failed_turn_is_an_error,
            a_cut_reply_is_max_tokens,
            a_split_surrogate_pair_is_joined,
            a_line_separator_arrives_and_loads_again,
            a_command_without_a_run_returns,
            a_second_session_leaves_a_running_turn_alone,
            a_denied_tool_does_not_run,
            a_dead_pi_fails_loudly_and_then_recovers,
            a_cancel_right_after_the_prompt_holds,
            a_ten_megabyte_line_passes,
        ):
            await step(editor, session, llm, project)


async def a_failed_turn_is_an_error(editor, session, llm, project):
    llm.script(Reply(status=401, error="bad key"), *[Reply(status=500, error="on fire")] * 3)
    for cause in ("401.*bad key", "500.*on fire"):
        with pytest.raises(RequestError, match=cause) as caught:
            await editor.say(session, "hi")
        assert caught.value.data == {"code": "provider-error"}
    assert len(llm.requests) == 4


async def a_cut_reply_is_max_tokens(editor, session, llm, project):
    llm.script(Reply(text="cut", finish_reason="length", completion_tokens=4096))
    assert (await editor.say(session, "hi")).stop_reason == "max_tokens"


async def a_split_surrogate_pair_is_joined(editor, session, llm, project):
    llm.script(Reply(text=["a\ud83d", "\ude00b"], delay=0.1))
    await editor.say(session, "hi")
    assert editor.text() == "a😀b"


async def a_line_separator_arrives_and_loads_again(editor, session, llm, project):
    llm.script(Reply(text="one\u2028two\u2029"))
    await editor.say(session, "separate")
    assert editor.text() == "one\u2028two\u2029"
    await editor.agent.close_session(session_id=session)
    editor.updates.clear()
    await editor.agent.load_session(cwd=str(project), session_id=session, mcp_servers=[])
    assert editor.text().endswith("one\u2028two\u2029")
    assert editor.text("user_message_chunk").endswith("separate")


async def a_command_without_a_run_returns(editor, session, llm, project):
    requests = len(llm.requests)
    assert (await editor.say(session, "/quiet")).stop_reason == "end_turn"
    assert len(llm.requests) == requests


async def a_second_session_leaves_a_running_turn_alone(editor, session, llm, project):
    release = threading.Event()
    llm.script(Reply(text="slow", hold=release), Reply(text="quick"))
    first = asyncio.create_task(editor.say(session, "hi"))
    await until(lambda: editor.text() == "slow")
    second = await editor.new(project)
    await editor.say(second, "hi")
    assert (editor.text(session=second), first.done()) == ("quick", False)
    release.set()
    assert (await first).stop_reason == "end_turn"
    await editor.agent.close_session(session_id=second)


async def a_denied_tool_does_not_run(editor, session, llm, project):
    await editor.agent.set_session_mode(session_id=session, mode_id="ask")
    editor.answers += ["reject_once", "allow_once"]
    llm.script(calls("bash", command="touch denied"), calls("bash", command="touch allowed"))
    await editor.say(session, "go")
    assert [path.name for path in project.iterdir()] == ["allowed"]
    assert [update["status"] for update in editor.of("tool_call_update")] == ["failed", "in_progress", "completed"]


async def a_dead_pi_fails_loudly_and_then_recovers(editor, session, llm, project):
    pi = await editor.pid_of_pi(session)
    editor.answers += ["allow_once", "reject_once"]
    llm.script(sleeper("tool"))
    running = asyncio.create_task(editor.say(session, "go"))
    tool = await pid_in(project / "tool")
    os.kill(pi, signal.SIGKILL)
    with pytest.raises(RequestError, match="pi was killed"):
        await running
    assert editor.of("tool_call_update")[-1]["status"] == "failed"
    await until(lambda: not is_running(tool))
    llm.script(calls("bash", command="touch denied"))
    assert (await editor.say(session, "again")).stop_reason == "end_turn"
    assert "started again" in editor.text()
    assert "separate" in str(llm.requests[-1])
    assert not (project / "denied").exists()


async def a_cancel_right_after_the_prompt_holds(editor, session, llm, project):
    llm.default = stalls()
    for delay in (0, 0.002, 0.01, 0.05):
        running = asyncio.create_task(editor.say(session, "never mind"))
        await asyncio.sleep(delay)
        await editor.agent.cancel(session_id=session)
        assert (await running).stop_reason == "cancelled"
    llm.default = Reply(text="ok")
    assert (await editor.say(session, "hi")).stop_reason == "end_turn"
    assert editor.text() == "ok"


async def a_ten_megabyte_line_passes(editor, session, llm, project):
    text = "0123456789" * 1_000_000
    llm.script(Reply(text=text))
    await editor.say(session, "hi")
    assert (len(editor.text()), editor.text() == text) == (len(text), True)


async def test_what_an_editor_shows(new_pi, project, llm, agent_dir):
    install_probe(agent_dir)
    (project / ".pi" / "skills").mkdir(parents=True)
    async with open_editor(abilities={"elicitation": {"form": {}}}) as editor:
        opened = await editor.agent.new_session(cwd=str(project), mcp_servers=[])
        assert opened.modes.current_mode_id == "auto"
        assert "Ungated" in opened.modes.available_modes[0].description
        assert [option.category for option in opened.config_options] == ["mode", "model", "thought_level"]
        await until(lambda: editor.of("available_commands_update"))
        [listed] = editor.of("available_commands_update")
        assert {"compact", "quiet"} <= {command["name"] for command in listed["availableCommands"]}
        for step in (content_and_usage, cards, modes, dialogs_and_commands, config_options):
            await step(editor, opened.session_id, llm, project)


async def content_and_usage(editor, session, llm, project):
    llm.script(Reply(thinking=["hm", "m"], text=["x"] * 2000))
    notes = schema.TextResourceContents(uri="file:///my%20notes.md", text="the notes")
    await editor.say(
        session,
        "Compare ",
        schema.EmbeddedResourceContentBlock(resource=notes),
        " with ",
        schema.ResourceContentBlock(name="b", uri="file:///b.py"),
        schema.ImageContentBlock(data=base64.b64encode(PNG).decode(), mime_type="image/png"),
    )
    for part in ("Compare /my notes.md with /b.py", "the notes", "data:image/png"):
        assert part in last_message(llm)
    assert "is not trusted" in editor.text()
    assert editor.text().endswith("\n" + "x" * 2000)
    assert len(editor.of("agent_message_chunk")) < 1000
    assert editor.text("agent_thought_chunk") == "hmm"
    assert editor.usage_of_turns()[-1] == {
        "totalTokens": 15,
        "inputTokens": 10,
        "outputTokens": 5,
        "cachedReadTokens": 0,
        "cachedWriteTokens": 0,
    }
    assert [(update["used"], update["size"]) for update in editor.of("usage_update")][-1] == (15, 128_000)
    with pytest.raises(RequestError, match="cannot take audio"):
        await editor.say(session, schema.AudioContentBlock(data="", mime_type="audio/wav"))


async def cards(editor, session, llm, project):
    file = project / "a.txt"
    file.write_text("old\n")
    (project / "show").write_text(r"printf '\033[32m'; cat a.txt; printf '\033[0m'; rm show")
    edit = calls("edit", path="a.txt", edits=[{"oldText": "two", "newText": "2"}])
    llm.script(calls("write", path="a.txt", content="one\ntwo\n"), edit, calls("bash", command="sh show"))
    await editor.say(session, "go")
    titles = [(card["kind"], card["title"]) for card in editor.of("tool_call")]
    assert titles == [("edit", "write a.txt"), ("edit", "edit a.txt"), ("execute", "bash sh show")]
    written, edited, ran = (update for update in editor.of("tool_call_update") if update["status"] == "completed")
    assert written["content"] == [{"type": "diff", "path": str(file), "oldText": "old\n", "newText": "one\ntwo\n"}]
    assert edited["content"] == [{"type": "diff", "path": str(file), "oldText": "one\ntwo\n", "newText": "one\n2\n"}]
    assert edited["locations"] == [{"path": str(file), "line": 2}]
    assert ran["content"][0]["content"]["text"] == "```\none\n2\n```"
    assert editor.questions == []


async def modes(editor, session, llm, project):
    await editor.agent.set_config_option(session_id=session, config_id="mode", value="read-only")
    llm.script(calls("bash", command="touch no"), calls("write", path="no", content=""), calls("read", path="a.txt"))
    await editor.say(session, "go")
    assert (last_message(llm), editor.questions) == ("one\n2\n", [])

    await editor.agent.set_session_mode(session_id=session, mode_id="ask")
    editor.answers += ["reject_once", "not an option", "allow_always"]
    reads = calls("read", path="a.txt"), calls("read", path="@~/.pi/agent/settings.json")
    llm.script(*reads, *(calls("write", path=name, content="") for name in ("no", "b", "c")))
    await editor.say(session, "go")
    opened = os.path.expanduser("~/.pi/agent/settings.json")  # The question names the file that pi will open.
    assert [card.title for card in editor.questions] == [f"read {opened}", "write no", "write b"]

    llm.script(calls("bash", command="touch no"))
    running = asyncio.create_task(editor.say(session, "go"))
    await until(lambda: len(editor.questions) == 4)
    await editor.agent.cancel(session_id=session)
    assert (await running).stop_reason == "cancelled"
    assert sorted(path.name for path in project.iterdir()) == [".pi", "a.txt", "b", "c"]


async def dialogs_and_commands(editor, session, llm, project):
    for command, answer, told in [("/confirm", "yes", "true"), ("/select", "red", '"red"'), ("/input", "A", '"A"')]:
        editor.answers.append(answer)
        await editor.say(session, command)
        assert editor.text().strip() == f"got {told}"
    await editor.say(session, "/name my work")
    await until(lambda: editor.of("session_info_update"))
    assert editor.of("session_info_update")[0]["title"] == "my work"
    for command, told in [("/autocompact off", "off"), ("/steering all", "all"), ("/follow-up", "one-at-a-time")]:
        await editor.say(session, command)
        assert editor.text().strip().endswith(f": {told}")
    await editor.say(session, "/export notes.html")
    assert "<html" in (project / "notes.html").read_text()
    for command, cause in [("/export notes.html", "already exists"), ("/steering some", "give all or")]:
        with pytest.raises(RequestError, match=cause):
            await editor.say(session, command)
    with pytest.raises(RequestError, match="Nothing to compact"):
        await editor.say(session, "/compact")
    llm.script(Reply(text="unprompted"))
    await editor.say(session, "/later hello")
    await until(lambda: editor.text() == "unprompted", editor.text)


async def config_options(editor, session, llm, project):
    async def choose(option, value):
        answer = await editor.agent.set_config_option(session_id=session, config_id=option, value=value)
        return [option.current_value for option in answer.config_options][1:]

    assert await choose("thinking", "high") == ["fake/fake-1", "high"]
    assert await choose("model", "fake/fake-2") == ["fake/fake-2", "off"]
    for option in ("thinking", "model", "mode", "colour"):
        with pytest.raises(RequestError) as caught:
            await choose(option, "high")
        assert caught.value.code == -32602
    await editor.say(session, "hi")
    assert llm.requests[-1]["model"] == "fake-2"
    await editor.say(session, "/model fake/fake-1")
    assert editor.of("config_option_update")[0]["configOptions"][1]["currentValue"] == "fake/fake-1"


async def test_the_life_of_sessions_and_their_mcp_servers(any_pi, project, llm, agent_dir):
    install_probe(agent_dir)
    greeting = schema.EnvVariable(name="GREETING", value="!echo $HOME")
    script = str(FIXTURES / "mcp_server.py")
    server = schema.McpServerStdio(name="my server", command=sys.executable, args=[script], env=[greeting])
    async with open_editor() as editor:
        agent, cwd = editor.agent, str(project)
        session = await editor.new(project, [server, schema.SseMcpServer(name="legacy", url="unused", headers=[])])
        llm.script(calls("mcp__my_server__greet"))
        await editor.say(session, "greet me")
        assert "legacy is not used" in editor.text()
        assert editor.greeting.agent_capabilities.mcp_capabilities.http == (any_pi == tools.NEW_PI)
        if any_pi == tools.NEW_PI:
            assert last_message(llm) == "!echo $HOME"
        else:
            assert "has no MCP support" in editor.text()

        pi = await editor.pid_of_pi(session)
        await agent.close_session(session_id=session)
        assert not is_running(pi)
        with pytest.raises(RequestError, match="no session"):
            await editor.say(session, "hi")
        [listed] = (await agent.list_sessions(cwd=cwd)).sessions
        assert (listed.session_id, listed.title, listed.cwd) == (session, "greet me", cwd)
        assert (await agent.list_sessions(cwd=str(agent_dir))).sessions == []

        fork = (await agent.fork_session(cwd=cwd, session_id=session)).session_id
        await editor.say(fork, "only in the fork")
        assert "greet me" in str(llm.requests[-1])
        await agent.load_session(cwd=cwd, session_id=fork, mcp_servers=[])
        assert [card["title"] for card in editor.of("tool_call")] == ["mcp__my_server__greet"]
        await agent.delete_session(session_id=fork)
        assert [listed.session_id for listed in (await agent.list_sessions()).sessions] == [session]
        with pytest.raises(RequestError, match="no session"):
            await agent.load_session(cwd=cwd, session_id=fork, mcp_servers=[])

        editor.updates.clear()
        await agent.resume_session(cwd=cwd, session_id=session)
        assert editor.text() == ""
        pi = await editor.pid_of_pi(session)
        llm.script(sleeper("tool"))
        running = asyncio.create_task(editor.say(session, "go"))
        tool = await pid_in(project / "tool")
        assert "greet me" in str(llm.requests[-1])
        assert "only in the fork" not in str(llm.requests[-1])
        editor.process.terminate()
        assert await editor.process.wait() == 0
        await until(lambda: not is_running(pi) and not is_running(tool))
        await asyncio.gather(running, return_exceptions=True)


async def test_a_relative_folder_or_a_missing_pi_is_reported(new_pi, home, monkeypatch):
    async with open_editor() as editor:
        with pytest.raises(RequestError, match="absolute"):
            await editor.new("relative")
    monkeypatch.delenv("RECONCILE_PI")
    async with open_editor() as editor:
        with pytest.raises(RequestError, match="pi is not installed"):
            await editor.new(home)


def test_without_a_client_it_says_what_it_is_for():
    finished = subprocess.run([*RECONCILE, "acp"], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (finished.returncode, "must be pipes" in finished.stderr) == (2, True)


def test_a_turn_through_acpx(either_pi, project, llm):
    acpx = [tools.node_bin() / "node", tools.npm_tool(tools.ACPX) / "acpx"]
    llm.script(calls("bash", command="touch made"), Reply(text="All done."))
    agent = shlex.join([*RECONCILE, "acp", "--mode", "ask"])
    command = [*acpx, "--agent", agent, "--approve-all", "--format", "json", "exec", "make it"]
    printed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout
    messages = [json.loads(line) for line in printed.splitlines()]
    assert "session/request_permission" in [message.get("method") for message in messages]
    assert "end_turn" in [message.get("result", {}).get("stopReason") for message in messages]
    assert b"All done." in printed
    assert (project / "made").exists()
