"""What a day in an editor needs: logging in, steering, terminals, and threads that come back as they were left."""

import asyncio
import json
import os
import threading

import pytest
from acp import RequestError

from tests.bridge import acp_schema
from tests.bridge.support import RECONCILE, calls, install_probe, last_message, open_editor, until
from tests.bridge.terminal import open_terminal
from tests.support import tools
from tests.support.fake_llm import Reply, ToolCall

AUTH_REQUIRED = -32000


def offered(options, name):
    [option] = [option for option in options if option.id == name]
    return option.current_value, [choice.value for choice in option.options]


async def test_a_thread_in_a_full_featured_editor(either_pi, project, llm, agent_dir, monkeypatch):
    for tool in ("ripgrep", "fd-find"):  # pi would download them
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{tools.conda_tool(tool)}")
    llm.write_pi_config(agent_dir, enabledModels=["*-1"])
    install_probe(agent_dir)
    (agent_dir / "extensions" / "greet.js").write_text(
        'export default (pi) => { pi.on("session_start", (_, ctx) => ctx.ui.notify("Welcome")) }'
    )
    async with open_editor("--thinking", "high", abilities={"_meta": {"terminal_output": True}}) as editor:
        opened = await editor.agent.new_session(cwd=str(project), mcp_servers=[])
        assert offered(opened.config_options, "model") == ("fake/fake-1", ["fake/fake-1"])
        assert offered(opened.config_options, "thinking")[0] == "high"
        for step in (the_first_turn, terminal_cards, steering, the_reach_of_always, read_only_can_search):
            await step(editor, opened.session_id, llm, project)


async def the_first_turn(editor, session, llm, project):
    await until(lambda: editor.of("available_commands_update"))
    assert editor.text() == ""
    await editor.say(session, "Fix the\nparser sk-ant-api03-Zk8qW2xY7vB4nM1cL9pR3tD6")
    assert editor.text() == "Welcome\n\nok"
    [listed] = (await editor.agent.list_sessions()).sessions
    assert [update["title"] for update in editor.of("session_info_update")] == [listed.title]
    assert listed.title.startswith("Fix the parser")
    assert "Zk8qW2" not in listed.title
    await editor.say(session, "and more")
    assert editor.of("session_info_update") == []


async def terminal_cards(editor, session, llm, project):
    command = "for n in 1500 3000 4500; do seq $((n - 1499)) $n; until [ -e $n ]; do sleep 0.05; done; done; exit 3"
    llm.script(calls("bash", command=command))
    running = asyncio.create_task(editor.say(session, "go"))
    for last in ("1500", "3000", "4500"):  # each burst waits until the editor has seen the one before
        await until(lambda last=last: f"\\n{last}" in str(editor.of("tool_call_update")))
        (project / last).touch()
    await running
    [card] = editor.of("tool_call")
    assert (card["title"], card["content"]) == (command, [{"type": "terminal", "terminalId": card["toolCallId"]}])
    assert card["_meta"] == {"terminal_info": {"terminal_id": card["toolCallId"], "cwd": str(project)}}
    notes = [update.get("_meta", {}) for update in editor.of("tool_call_update")]
    pieces = [note["terminal_output"]["data"] for note in notes if "terminal_output" in note]
    output, _, ending = "".join(pieces).partition("\n\n")
    assert len(pieces) > 2
    assert output.split("\n") == [str(number) for number in range(1, 4501)]  # pi itself keeps only 2,000 lines
    assert "Full output:" in ending
    assert notes[-1]["terminal_exit"]["exit_code"] == 3


async def steering(editor, session, llm, project):
    def steer(text, **more):
        prompt = [{"type": "text", "text": text}]
        return editor.agent.ext_method("session/steering", {"sessionId": session, "prompt": prompt, **more})

    assert editor.greeting.field_meta == {"steering": {"supported": True}}
    release = threading.Event()
    llm.script(Reply(text="one", hold=release), Reply(text="two"), Reply(text="three"))
    running = asyncio.create_task(editor.say(session, "go"))
    await asyncio.sleep(0)
    assert await steer("turn left") == {"outcome": "injected"}
    await until(lambda: editor.text() == "one")
    command = asyncio.create_task(editor.say(session, "/steer then right"))
    await asyncio.sleep(0)
    for _ in range(2):  # these go to pi and back behind the command, so by then pi has the message
        await editor.agent.set_config_option(session_id=session, config_id="mode", value="auto")
    assert not command.done()
    release.set()
    assert (await running).stop_reason == "end_turn"
    assert "turn left" in str(llm.requests[-1])
    assert "then right" in last_message(llm)
    await command
    # The command ran in the other prompt's turn, so its own response counts no tokens.
    assert sorted(usage["totalTokens"] > 0 for usage in editor.usage_of_turns()[-2:]) == [False, True]

    idle = await steer("unsent", _meta={"steering": {"idleBehavior": "promptRequired"}})
    assert idle == {"outcome": "promptRequired", "reason": "noRunningTurn"}
    editor.updates.clear()
    llm.script(Reply(text="a turn of its own"))
    assert await steer("late") == {"outcome": "startedNewTurn"}
    await until(lambda: editor.text() == "a turn of its own")
    assert "unsent" not in str(llm.requests[-1])


async def the_reach_of_always(editor, session, llm, project):
    (project / "way out").symlink_to(project.parent)
    await editor.agent.set_session_mode(session_id=session, mode_id="ask")
    editor.answers += ["allow_always", "reject_once", "reject_once", "reject_once", "allow_always", "reject_once"]
    (project / "@out").symlink_to(project.parent)
    paths = ["a", "sub/b", "../no", "way out/no", "way\u00a0out/no", "@out/no", "~/yes", "../yes", "~/no"]
    llm.script(*(calls("write", path=path, content="needle") for path in paths))
    await editor.say(session, "go")
    asked = [card.raw_input["path"] for card in editor.questions]
    in_full = [str(path) for path in (project / "@out/no", project.parent / "yes", project.parent / "no")]
    assert asked == ["a", "../no", "way out/no", *in_full]
    written = [(project / path).exists() for path in ("sub/b", "way\u00a0out/no", "../yes", "../no")]
    assert written == [True, True, True, False]


async def read_only_can_search(editor, session, llm, project):
    await editor.agent.set_session_mode(session_id=session, mode_id="read-only")
    looking = [ToolCall("ls", {"path": "sub"}), ToolCall("grep", {"pattern": "needle", "path": "sub"})]
    llm.script(Reply(tool_calls=[*looking, ToolCall("find", {"pattern": "b"})]))
    await editor.say(session, "look")
    assert [message["content"] for message in llm.requests[-1]["messages"][-3:]] == ["b", "b:1: needle", "sub/b"]


async def test_a_thread_comes_back_as_it_was_left(either_pi, project, llm, agent_dir):
    install_probe(agent_dir)
    cwd = str(project)
    (project / "a.txt").write_text("\n" * 41 + "old\n")
    async with open_editor() as editor:
        session = await editor.new(project)
        llm.script(calls("edit", path="a.txt", edits=[{"oldText": "old", "newText": "new"}]))
        await editor.say(session, "earlier words")
        await editor.agent.set_session_mode(session_id=session, mode_id="read-only")
        await editor.say(session, "/afresh")
        await editor.say(session, "later words")

    async with open_editor("--mode", "ask") as editor:
        loaded = await editor.agent.load_session(cwd=cwd, session_id=session, mcp_servers=[])
        assert loaded.modes.current_mode_id == "read-only"
        assert editor.text("user_message_chunk") == "earlier wordslater words"
        assert "moved pi to another session" in editor.text()
        assert "@@ -38,5 +38,5 @@" in editor.of("tool_call_update")[0]["content"][0]["content"]["text"]
        llm.script(calls("write", path="no", content=""))
        await editor.say(session, "write")
        assert not (project / "no").exists()
        assert ("later words" in str(llm.requests[-1]), "earlier words" in str(llm.requests[-1])) == (True, False)

        later = (await editor.agent.list_sessions()).sessions[0].session_id
        with pytest.raises(RequestError, match="already open"):
            await editor.agent.resume_session(cwd=cwd, session_id=later)
        await editor.agent.close_session(session_id=session)
        fork = await editor.agent.fork_session(cwd=cwd, session_id=later)
        assert fork.modes.current_mode_id == "read-only"


async def test_logging_in(either_pi, home, agent_dir, llm):
    async with open_editor(abilities={"auth": {"terminal": True}, "_meta": {"terminal-auth": True}}) as editor:
        [method] = editor.greeting.auth_methods
        assert method.type == "terminal"
        for attempt in (editor.new(home), editor.agent.authenticate(method_id=method.id)):
            with pytest.raises(RequestError, match="not logged in") as caught:
                await attempt
            assert caught.value.code == AUTH_REQUIRED

        with open_terminal(*RECONCILE, "acp", "--mode", "ask", *method.args) as terminal:
            terminal.wait_for("No models available")
            terminal.press("C-d")
            assert "still not logged in" in terminal.wait_for("exit status 2")
        launch = method.field_meta["terminal-auth"]
        with open_terminal(launch["command"], *launch["args"]) as terminal:
            terminal.wait_for("No models available")
            llm.write_pi_config(agent_dir)
            terminal.press("C-d")
            terminal.wait_for("exit status 0")
        await editor.agent.authenticate(method_id=method.id)
        assert (await editor.say(await editor.new(home), "hi")).stop_reason == "end_turn"


async def test_a_loaded_thread_asks_for_a_login_and_then_goes_on(new_pi, home, agent_dir, llm):
    file = agent_dir / "sessions" / "--any--" / "old.jsonl"
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps({"type": "session", "version": 3, "id": "old", "cwd": str(home)}) + "\n")
    async with open_editor() as editor:
        [method] = editor.greeting.auth_methods
        assert "reconcile acp --login" in method.description  # this editor has no terminal to offer
        await editor.agent.load_session(cwd=str(home), session_id="old", mcp_servers=[])
        with pytest.raises(RequestError, match="No API key") as caught:
            await editor.say("old", "hi")
        assert caught.value.code == AUTH_REQUIRED
        llm.write_pi_config(agent_dir)
        await editor.say("old", "hi")
        assert editor.text() == "ok"
        assert editor.of("config_option_update")[0]["configOptions"][1]["currentValue"] == "fake/fake-1"


@pytest.mark.real_tools
def test_the_schema_check_finds_a_wrong_message():
    update = {"sessionUpdate": "tool_call", "toolCallId": "1", "title": "x", "status": "running"}
    traffic = [
        (True, {"method": "session/update", "params": {"sessionId": "s", "update": update}}),
        (False, {"id": 1, "method": "session/prompt"}),
        (True, {"id": 1, "result": {"stopReason": "done"}}),
    ]
    assert [line.split(":")[0] for line in acp_schema.violations(traffic)] == ["SessionNotification", "PromptResponse"]
