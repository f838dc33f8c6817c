import asyncio
import shutil

import pytest

from reconciler import bridge
from reconciler.bridge import Options, Session, options
from tests.bridge.support import PROBE, calls, last_message


async def refuse(call):
    return "not today"


async def test_only_approved_calls_run(any_pi, project, llm, home, monkeypatch):
    extension = shutil.copy(options.EXTENSION, home / "extension.mjs")
    monkeypatch.setattr(options, "EXTENSION", str(extension))
    asked = asyncio.Event()

    async def approve(call):
        if call.input["path"] == "undecided":
            asked.set()
            await asyncio.Event().wait()
        return {"allowed": True, "refused": "not today", "truthy": 1}[call.input["path"]]

    async def attempt(path):
        llm.script(calls("write", path=path, content="x"))
        await pi.prompt("write")
        return last_message(llm)

    async with Session(Options(approve=approve, extensions=[PROBE], user_extensions=False, late_run_wait=0)) as pi:
        await attempt("allowed")
        assert await attempt("refused") == "not today"
        assert "refused" in await attempt("truthy")
        assert "KeyError" in await attempt("raises")
        assert "RECONCILE_BRIDGE_CONFIG" not in (await pi.bash("env"))["output"]
        for change in (pi.fork, pi.new, lambda: pi.prompt("/again")):
            await change()
            assert await attempt("refused") == "not today"

        llm.script(calls("write", path="undecided", content="x"))
        running = pi.prompt("write")
        await asked.wait()
        await pi.abort()
        assert (await running).stop_reason == "aborted"
        assert pi.alive

        extension.unlink()
        with pytest.raises(bridge.PiExited, match="changed or removed"):
            await pi.prompt("/again")
    assert [path.name for path in project.iterdir()] == ["allowed"]


async def test_nothing_runs_unless_the_extension_is_armed(any_pi, project, llm, home, monkeypatch):
    llm.default = calls("write", path="canary", content="x")
    async with Session(Options(approve=refuse, extensions=[PROBE])) as pi:
        with pytest.raises(bridge.NotArmed):
            await pi.prompt("/disarm and start a run")
        with pytest.raises(bridge.NotArmed):
            await pi.prompt("write")
    (home / "silent.mjs").write_text("export default function () {}")
    monkeypatch.setattr(options, "EXTENSION", str(home / "silent.mjs"))
    with pytest.raises(bridge.NotArmed):
        await Session(Options(approve=refuse)).start()
    assert not (project / "canary").exists()


async def test_dialogs_reach_the_callback_and_only_valid_answers_reach_pi(new_pi, project):
    answers = [True, "false", "blue", "green", "Ada"]

    async def answer(dialog):
        assert dialog.options == (("red", "blue") if dialog.method == "select" else ())
        return answers.pop(0)

    async with Session(Options(extensions=[PROBE], on_dialog=answer, late_run_wait=0)) as pi:
        told = [
            event.text.removeprefix("got ")
            for command in ("/confirm", "/confirm", "/select", "/select", "/input", "/input")
            async for event in pi.prompt(command)
            if isinstance(event, bridge.Notification)
        ]
    assert told == ["true", "false", '"blue"', "undefined", '"Ada"', "undefined"]
