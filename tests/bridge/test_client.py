import asyncio
import json
import os
import signal
import subprocess
import sys
import threading

import pytest

from reconciler import bridge
from reconciler.bridge import Options, Session, turn
from reconciler.bridge.messages import EventReader
from tests.bridge.support import PNG, PROBE, calls, is_running, last_message, pid_in, sleeper, stalls, until
from tests.support import tools
from tests.support.fake_llm import Reply


async def events_of(running, kind):
    return [event async for event in running if isinstance(event, kind)]


async def test_turns_and_commands(any_pi, project, llm, agent_dir):
    llm.write_pi_config(agent_dir, compaction={"keepRecentTokens": 1})
    models = json.loads((agent_dir / "models.json").read_text())
    models["providers"]["fake"]["models"][0]["cost"] = {"input": 1e6, "output": 2e6, "cacheRead": 0, "cacheWrite": 0}
    (agent_dir / "models.json").write_text(json.dumps(models))
    (agent_dir / "APPEND_SYSTEM.md").write_text("the user's addition")
    async with Session(Options(extensions=[PROBE], append_system_prompt="our addition")) as pi:
        llm.script(calls("bash", command="seq 1 100000"), Reply(thinking="hm", text=["a\u2028", "\ud83d", "\ude00"]))
        running = pi.prompt("look", [bridge.Image(PNG, "image/png")])
        with pytest.raises(bridge.BridgeError, match="already running"):
            pi.prompt("again")
        events = [event async for event in running]
        assert "".join(event.text for event in events if isinstance(event, bridge.TextDelta)) == "a\u2028😀"
        assert [event.text for event in events if isinstance(event, bridge.ThinkingDelta)] == ["hm"]
        assert ["100000" in event.output for event in events if isinstance(event, bridge.ToolEnd)] == [True]
        assert events[-1].type == "agent_settled"
        assert await running == bridge.Result("a\u2028😀", "stop", bridge.Usage(20, 10, 0, 0, 40.0))
        for part in ("data:image/png", "our addition", "the user's addition"):
            assert part in str(llm.requests[0])

        assert [message["role"] for message in await pi.history()] == ["user", "assistant", "toolResult", "assistant"]
        assert (await pi.stats())["toolCalls"] == 1
        assert "quiet" in [command["name"] for command in await pi.commands()]
        assert (await pi.bash("echo hi; exit 3"))["exitCode"] == 3
        assert await pi.set_thinking("high") == "high"
        assert await pi.set_model("fake/fake-2") in await pi.models()
        assert await pi.thinking_levels() == ["off"]
        with pytest.raises(bridge.CommandError, match="nope"):
            await pi.set_model("fake/nope")
        await pi.set_name("first")
        first = await pi.state()
        assert (first.name, str(first.model)) == ("first", "fake/fake-2")

        release = threading.Event()
        llm.script(Reply(text="one", hold=release), Reply(text="two"), Reply(text="three"))
        running = pi.prompt("start")
        await until(lambda: "start" in last_message(llm))
        await pi.follow_up("afterwards")
        await pi.steer("meanwhile")
        release.set()
        said = [event.text for event in await events_of(running, bridge.MessageEnd)]
        assert said == ["start", "one", "meanwhile", "two", "afterwards", "three"]

        assert await running.steer("too late") is False
        for head_start in (0, 0.005, 0.02, 0.05):  # wherever it lands, a message that was taken is answered in the turn
            running = pi.prompt("go")
            await asyncio.sleep(head_start)
            taken = await running.steer("turn left")
            said = [event.text for event in await events_of(running, bridge.MessageEnd)]
            assert said[-2:] == ["turn left" if taken else "go", "ok"]

        forked = await pi.fork((await pi.fork_points())[1]["entryId"])
        assert forked.session_id != first.session_id
        assert "meanwhile" not in str(await pi.history())
        assert (await pi.new()).raw["messageCount"] == 0
        assert (await pi.switch(first.session_file)).session_id == first.session_id
        assert "ok" in (await pi.compact("briefly"))["summary"]


async def test_switch_takes_a_path_from_the_home_folder(new_pi, project, home):
    header = {
        "type": "session",
        "version": 3,
        "id": "earlier",
        "timestamp": "2026-01-01T00:00:00Z",
        "cwd": str(project),
    }
    (home / "earlier.jsonl").write_text(json.dumps(header) + "\n")
    async with bridge.Session() as pi:
        assert (await pi.switch("~/earlier.jsonl")).session_id == "earlier"


async def test_every_way_that_a_turn_ends(any_pi, project, llm):
    strays = []

    async def keep(event):
        strays.append(event)

    async with Session(Options(extensions=PROBE, on_event=keep, late_run_wait=0)) as pi:
        llm.script(Reply(status=401, error="bad key sk-ant-api03-Zk8qW2xY7vB4nM1cL9pR3tD6"))
        with pytest.raises(bridge.ProviderError, match="bad key") as caught:
            await pi.prompt("hi")
        assert "Zk8qW2" not in str(caught.value)
        llm.script(Reply(text="half", drop=True), Reply(text="whole"))
        running = pi.prompt("hi")
        assert len(await events_of(running, bridge.Retry)) == 1
        assert (await running).text == "whole"

        assert (await pi.prompt("/quiet")).stop_reason == "handled"
        assert (await pi.prompt("/noise")).stop_reason == "handled"
        assert "probe broke" in (await events_of(pi.prompt("/throw"), bridge.Notification))[0].text
        assert (await events_of(pi.prompt("/confirm"), bridge.Notification))[0].text == "got false"
        pi.options = Options()
        assert (await pi.prompt("/relay hello")).text == "ok"
        assert (await pi.prompt("/relay slow hook")).text == "ok"
        assert (await pi.prompt("/soon hello")).text == "ok"
        assert not any(event.type == "agent_start" for event in strays)
        pi.options = Options(late_run_wait=0)
        await pi.prompt("/soon hello")
        await until(lambda: any(event.type == "agent_settled" for event in strays))

        earlier = asyncio.create_task(pi.abort())
        await asyncio.sleep(0)
        running = pi.prompt("an earlier abort must spare this")
        async for event in running:
            if event.type == "agent_start":
                break
        assert (await anext(aiter(running))).type == "turn_start"  # leaving a loop loses no event
        assert (await running).stop_reason == "stop"
        await earlier

        llm.default = stalls()
        for head_start in range(4):
            running = pi.prompt("never mind")
            for _ in range(head_start):
                await asyncio.sleep(0)
            await pi.abort()
            assert (await running).stop_reason == "aborted"
            assert not (await pi.state()).raw["isStreaming"]

        llm.default = lambda request: sleeper("tool") if "sleep now" in str(request["messages"][-1]) else Reply("ok")
        running = pi.prompt("sleep now")
        tool = await pid_in(project / "tool")
        await pi.follow_up("must be dropped")
        await pi.abort()
        assert (await running).stop_reason == "aborted"
        await until(lambda: not is_running(tool))
        assert "must be dropped" not in str(llm.requests)

        (project / "tool").unlink()
        running = pi.prompt("sleep now")
        tool = await pid_in(project / "tool")
        os.kill(pi.pid, signal.SIGKILL)
        with pytest.raises(bridge.PiExited, match="signal 9"):
            await running
        await until(lambda: not is_running(tool))
        with pytest.raises(bridge.PiExited):
            await pi.prompt("anyone there?")


async def test_silence_stops_a_turn_but_spares_a_tool(new_pi, project, llm):
    async with Session() as pi:
        await pi.prompt("warm up")
        pi.options = Options(idle_timeout=1.5)
        llm.script(calls("bash", command="sleep 2.5; touch finished"), stalls())
        with pytest.raises(bridge.IdleTimeout):
            await pi.prompt("go")
        assert (project / "finished").exists()
        pi.options = Options()
        assert (await pi.prompt("again")).text == "ok"


async def test_a_slow_reader_holds_pi_back_and_closing_leaves_nothing(new_pi, project, llm, monkeypatch):
    async with Session() as pi:
        llm.script(Reply(text=["x"] * 6000))
        running = pi.prompt("go")
        await until(lambda: pi._connection.process.paused)
        assert len(running._unread) < 3000
        assert (await pi.state()).session_id  # answered, though it lies behind the events
        assert len(await events_of(running, bridge.TextDelta)) == 6000

        llm.script(calls("bash", command="sleep 300 >/dev/null 2>&1 & echo $! > background"), sleeper("tool"))
        running = pi.prompt("go")
        pids = [pi.pid, await pid_in(project / "tool"), await pid_in(project / "background")]
        assert all(map(is_running, pids))
        os.kill(pi.pid, signal.SIGSTOP)  # a pi that answers nothing must go too
        monkeypatch.setattr(turn, "_ABORT_GRACE", 0.1)
        monkeypatch.setattr("reconciler.bridge.connection._GRACE", 0.1)
    await until(lambda: not any(map(is_running, pids)))
    assert (await running).stop_reason == "aborted"


async def test_an_extension_gets_time_to_shut_down(either_pi, project, monkeypatch, caplog):
    monkeypatch.setattr("reconciler.bridge.connection._GRACE", 0.1)
    monkeypatch.setattr("reconciler.bridge.session._SLOW_SHUTDOWN", 0.1)
    async with Session(Options(extensions=[PROBE], late_run_wait=0)) as pi:
        await pi.prompt("/linger 1")
    assert (project / "saved").exists()
    assert [warning.code for warning in pi.warnings] == ["slow-shutdown"]
    assert "slow to shut down" in caplog.text

    monkeypatch.setattr("reconciler.bridge.session._SHUTDOWN_LIMIT", 0.2)
    async with pi:
        await pi.prompt("/linger 300")
    assert [warning.code for warning in pi.warnings] == ["slow-shutdown", "shutdown-cut-short"]
    await until(lambda: not is_running(pi.pid))


async def test_one_name_stands_for_a_list_and_callbacks_need_not_be_async(new_pi, project, llm):
    llm.script(calls("write", path="no", content=""), calls("write", path="yes", content=""))
    options = Options(
        exclude_tools="bash",
        extensions=str(PROBE),
        approve=lambda call: call.input["path"] == "yes",
        on_dialog=lambda dialog: "blue",
        late_run_wait=0,
    )
    async with Session(options) as pi:
        await pi.prompt("go")
        assert (await events_of(pi.prompt("/select"), bridge.Notification))[0].text == 'got "blue"'
    assert sorted(tool["function"]["name"] for tool in llm.requests[0]["tools"]) == ["edit", "read", "write"]
    assert [path.name for path in project.iterdir()] == ["yes"]
    assert Options(tools="read").tools == ["read"]
    for mistake in ({"approve": True}, {"on_dialog": "yes"}, {"extra_args": "--offline"}):
        with pytest.raises(bridge.BridgeError, match="must be"):
            Options(**mistake)


async def test_launch_options_and_trust(any_pi, project, llm, agent_dir):
    (project / ".pi" / "prompts").mkdir(parents=True)
    (project / ".pi" / "prompts" / "local.md").write_text("hello")
    options = Options(model="fake/fake-2", tools=["read", "ls"], session_id="chosen", session_dir=project / "kept")
    async with Session(options) as pi:
        assert "is not trusted, so pi ignores .pi/prompts" in pi.warnings[0].message
        assert "local" not in [command["name"] for command in await pi.commands()]
        await pi.prompt("remember me")
        assert sorted(tool["function"]["name"] for tool in llm.requests[0]["tools"]) == ["ls", "read"]
        assert llm.requests[0]["model"] == "fake-2"
    [file] = (project / "kept").glob("*_chosen.jsonl")
    (agent_dir / "trust.json").write_text(json.dumps({str(project.parent): True}))
    async with Session(Options(fork=file, tools=[])) as pi:
        assert pi.warnings == []
        assert "local" in [command["name"] for command in await pi.commands()]
        await pi.prompt("and now?")
        assert "remember me" in str(llm.requests[-1])
        assert not llm.requests[-1].get("tools")


async def test_a_launch_that_cannot_work_says_why(new_pi, project, monkeypatch):
    (project / "notes.jsonl").write_text("{}")
    for options, message in [
        (Options(session="gone.jsonl"), "No such file"),
        (Options(session="notes.jsonl"), "not a pi session"),
        (Options(cwd="gone"), "no such folder"),
        (Options(model="nowhere/x"), "exited with status 1.*nowhere"),
        (Options(start_timeout=0.001), "did not start"),
    ]:
        with pytest.raises(bridge.BridgeError, match=message):
            await Session(options).start()
    monkeypatch.delenv("RECONCILE_PI")
    with pytest.raises(bridge.BridgeError, match="not installed"):
        await Session().start()


def test_unknown_events_pass_through_and_a_lone_surrogate_is_replaced():
    reader = EventReader()
    assert reader.read({"type": "novel", "field": 1}) == bridge.Event({"type": "novel", "field": 1})
    deltas = [{"type": "text_delta", "delta": delta} for delta in ("a\ud83d", "b\ude00")]
    assert [reader.read({"type": "message_update", "assistantMessageEvent": d}).text for d in deltas] == ["a", "�b�"]


def test_the_synchronous_wrapper(new_pi, project, llm):
    llm.script(stalls("first"))
    with bridge.SyncSession() as pi:
        for event in pi.stream("hi"):
            if isinstance(event, bridge.TextDelta):
                break
        assert event.text == "first"
        assert pi.prompt("again").text == "ok"
        assert pi.call(Session.set_thinking, "low") == "low"
    assert not is_running(pi.session.pid)


def test_the_example_runs(new_pi, project, llm):
    llm.script(calls("write", path="canary", content="x"), Reply(text="Nothing here."))
    command = [sys.executable, tools.ROOT / "examples" / "bridge" / "ask.py", "What is here?"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Nothing here.\n30 tokens" in printed
    assert not (project / "canary").exists()


def test_slow_libraries_are_imported_only_when_needed():
    code = "import sys, reconciler.bridge, reconciler.cli.acp, reconciler.cli.chat\n"
    code += "sys.exit('acp' in sys.modules or 'prompt_toolkit' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
