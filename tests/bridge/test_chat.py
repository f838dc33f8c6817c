import json
import os
import re
import signal
import subprocess
import threading

from tests.bridge.support import (
    PNG,
    RECONCILE,
    calls,
    install_probe,
    is_running,
    last_message,
    pid_in,
    sleeper,
    stalls,
    until,
)
from tests.bridge.terminal import open_terminal
from tests.support.fake_llm import Reply, ToolCall


def chat(*arguments, stdin=""):
    return subprocess.run([*RECONCILE, "chat", *arguments], input=stdin, capture_output=True, encoding="utf-8")


def test_one_answer_and_then_a_continuation(either_pi, project, llm):
    (project / "dot.png").write_bytes(PNG)
    llm.script(calls("bash", command="echo hi; exit 3"), Reply(text="broken o", drop=True))
    llm.script(Reply(text=["a\u2028", "\ud83d", "\ude00"]))
    first = chat("--image", "dot.png", "summarise", stdin="\ufeffthe log")
    assert (first.returncode, first.stdout) == (0, "a\u2028😀\n")
    *tools, retry = first.stderr.splitlines()
    assert tools == ["[bash echo hi; exit 3]", "[bash failed: Command exited with code 3]"]
    assert retry.startswith("[retrying after")
    assert "summarise\\n\\nthe log" in str(llm.requests[0])
    assert "data:image/png" in str(llm.requests[0])

    second = chat("--continue", "--json", "--model", "fake/fake-2", stdin="and then?")
    lines = [json.loads(line) for line in second.stdout.splitlines()]
    assert {line["format"] for line in lines} == {1}
    assert [line["type"] for line in lines[-2:]] == ["agent_settled", "result"]
    assert (lines[-1]["text"], lines[-1]["stopReason"], lines[-1]["usage"]["output"]) == ("ok", "stop", 5)
    assert "summarise" in str(llm.requests[-1])
    assert llm.requests[-1]["model"] == "fake-2"


def test_a_failed_turn_exits_2_and_hides_the_key(new_pi, project, llm):
    llm.default = Reply(status=401, error="bad key sk-ant-api03-Zk8qW2xY7vB4nM1cL9pR3tD6")
    plain, as_json = chat("hi"), chat("--json", "hi")
    assert (plain.returncode, plain.stdout, as_json.returncode) == (2, "", 2)
    assert "bad key" in plain.stderr
    assert json.loads(as_json.stdout.splitlines()[-1])["errors"][0]["code"] == "provider-error"
    assert "Zk8qW2" not in plain.stderr + as_json.stdout


def test_what_pi_says_of_a_missing_model_can_be_followed(new_pi, project, home):
    assert "hint: `pi --list-models`" in chat("--model", "nope/nope", "hi").stderr
    (home / "empty").mkdir()
    warning = json.loads(chat("--agent-dir", home / "empty", "--json", "hi").stdout.splitlines()[0])
    assert re.search(r"See:\n.*providers\.md", warning["message"])


async def test_a_terminated_chat_leaves_nothing_running(new_pi, project, llm):
    llm.script(calls("bash", command="sleep 300 >/dev/null 2>&1 & echo $! > background"), sleeper("tool"))
    with subprocess.Popen([*RECONCILE, "chat", "go"], stdin=subprocess.DEVNULL) as process:
        pids = [await pid_in(project / "tool"), await pid_in(project / "background")]
        process.terminate()
    assert process.returncode == 2
    await until(lambda: not any(map(is_running, pids)))


def test_bad_command_lines(project, machine):
    for arguments, message in [
        ([], "there is no message"),
        (["-c", "hi"], "no session to continue"),
        (["--session", "nope", "hi"], "no session has the id"),
        (["--image", "notes.txt", "hi"], "not named like an image"),
        (["hi"], "pi is not installed"),
    ]:
        finished = machine.fork("chat", *arguments)
        assert (finished.code, message in finished.err) == (2, True), finished.err


def test_commands_in_a_single_answer(old_pi, project, llm, agent_dir):
    install_probe(agent_dir)
    assert chat("/soon hello").stdout == "ok\n"
    mistyped = chat("/sooon hello")
    assert (mistyped.returncode, "did you mean /soon?" in mistyped.stderr, len(llm.requests)) == (2, True, 1)


def test_an_interactive_chat(new_pi, project, llm, agent_dir, home):
    install_probe(agent_dir)
    with open_terminal(*RECONCILE, "chat") as terminal:
        assert "fake/fake-1" in terminal.wait_for("\n>", at_end=True)
        for step in (a_turn, pasting, steering_and_stopping, commands, a_dead_pi):
            step(terminal, llm)
        pi = pid_of_pi(terminal)
        terminal.press("C-d")
        assert "reconcile chat --session" in terminal.wait_for("exit status 0")
        assert not is_running(pi)
    assert (home / ".local/state/pi-reconciler/chat-history").stat().st_mode & 0o777 == 0o600
    with open_terminal(*RECONCILE, "chat") as terminal:
        terminal.wait_for("\n>", at_end=True)
        terminal.press("Up", "Up")
        terminal.wait_for("> still there?", at_end=True)
        terminal.press("C-c")
        terminal.wait_for("\n>", at_end=True)
        pi = pid_of_pi(terminal)
        llm.script(stalls())
        terminal.enter("go")
        terminal.wait_for("so far")
        os.kill(int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(pi)])), signal.SIGTERM)
        assert "error" not in terminal.wait_for("exit status 2")
        assert not is_running(pi)


def exchange(terminal, line, last_words):
    """Returns the screen, once the chat has said that and is ready for more."""
    terminal.enter(line)
    return terminal.wait_for(f"{last_words}\n>", at_end=True)


def pid_of_pi(terminal):
    terminal.enter("/pid")
    return int(terminal.wait_for_match(r"> /pid\n(\d+)\n>$")[1])


def a_turn(terminal, llm):
    words = [f"word{number} " for number in range(400)]
    llm.script(calls("bash", command="echo hi"), Reply(text=[*words, "\nDone\x1b[2J"], delay=0.001))
    screen = exchange(terminal, "hello", "Done\\x1b[2J")
    assert "> hello\n[bash echo hi]\n" in screen
    assert re.findall(r"word\d+", screen) == "".join(words).split()


def pasting(terminal, llm):
    for marked in (True, False):
        requests = len(llm.requests)
        llm.script(Reply(text=f"got it, {marked}"))
        terminal.paste("one\n\ttwo\n\nfour", marked=marked)
        terminal.wait_for("four", at_end=True)
        exchange(terminal, "", f"got it, {marked}")
        assert len(llm.requests) == requests + 1
        assert r"one\n\ttwo\n\nfour" in last_message(llm)


def steering_and_stopping(terminal, llm):
    release = threading.Event()
    llm.script(Reply(tool_calls=[ToolCall("bash", {"command": "true"})], text="so far", hold=release))
    llm.script(Reply(text="turned"), stalls("hm, " * 30 + "thinking aloud"))
    terminal.enter("go")
    terminal.wait_for("so far\n(working) >", at_end=True)
    terminal.enter("turn left")
    terminal.wait_for("> turn left\nso far")
    release.set()
    terminal.wait_for("turned\n>", at_end=True)
    assert [message["role"] for message in llm.requests[-1]["messages"][-2:]] == ["tool", "user"]
    terminal.enter("go on")
    terminal.wait_for("thinking aloud")
    terminal.press("C-c")
    terminal.wait_for("thinking aloud\n[stopped]\n>", at_end=True)


def commands(terminal, llm):
    requests = len(llm.requests)
    assert "did you mean /compact?" in exchange(terminal, "/comapct", "space")
    terminal.press("/sel", "Tab")
    terminal.wait_for("> /select", at_end=True)
    terminal.enter("")
    terminal.wait_for("2. blue\n?", at_end=True)
    exchange(terminal, "2", 'got "blue"')
    assert "/compact [instructions]" in exchange(terminal, "/help", "Ctrl-D leaves.")
    assert "error: there is no model nope\n" in exchange(terminal, "/model nope", "/model lists them")
    exchange(terminal, "/model fake-2", "Model: fake/fake-2")
    assert len(llm.requests) == requests
    for text in (" /comapct is a typo", "/etc/hosts is odd"):
        exchange(terminal, text, f"{text}\nok")
        assert text in last_message(llm)


def a_dead_pi(terminal, llm):
    os.kill(pid_of_pi(terminal), signal.SIGKILL)
    assert "started again" in exchange(terminal, "still there?", "ok")
    assert "hello" in str(llm.requests[-1])
