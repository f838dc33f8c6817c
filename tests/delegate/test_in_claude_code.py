"""The plugin in a real Claude Code, with real pi. Both models are scripted, and no dangerous command is issued."""

import json
import os
import re
import subprocess
import threading
import time

import pytest

from reconciler.delegate import gate, jobs, settings
from reconciler.pi.locate import require_pi
from tests.support import tools
from tests.support.claude_code import ClaudeCode, use_tool
from tests.support.fake_llm import Reply, ToolCall

FINDING = {"severity": "high", "title": "Subtracts", "file": "app.py", "line": 2, "body": "add(1, 1) is 0."}
OBJECTION = json.dumps({"verdict": "needs-attention", "summary": "The total is wrong.", "findings": [FINDING]})
ANY_COMMAND = ("--allowedTools", "Bash", "Edit", "Monitor")


@pytest.fixture
def claude(new_pi, repo, model):
    """Claude Code, in a repository where the user has left one uncommitted bug."""
    (repo / "app.py").write_text("def add(a, b):\n    return a - b\n")
    with ClaudeCode() as claude:
        yield claude


def bash(command):
    return use_tool("Bash", command=command)


def heard(model):
    """The text of the last request to pi's model."""
    contents = [message["content"] or "" for message in model.requests[-1]["messages"]]
    return "\n".join(content if isinstance(content, str) else content[0]["text"] for content in contents)


def all_jobs(repo):
    return [jobs.wait_for(job, 120) for job in jobs.listing(str(repo))[0]]


def transfer(claude, session):
    return re.search(r"pi --session (\S+)", claude("/pi:transfer", "--resume", session).text)[1]


def test_setup_names_the_model_and_takes_what_the_user_typed_with_no_question(claude):
    run = claude("/pi:setup --guard-allow 'git clean *'")
    assert ("fake/fake-1" in run.text, run.denials) == (True, [])
    assert settings.load().guard_allow == ("git clean *",)


def test_a_review_gets_its_focus_as_typed_shows_its_finding_and_does_not_wake_the_gate(claude, repo, model):
    gate.switch(str(repo), enabled=True)
    focus = 'the "$HOME" path, it\'s `date` and $(echo x); é'
    model.default = Reply(text=OBJECTION)
    run = claude(f"/pi:adversarial-review {focus}")
    assert ("Subtracts" in run.text, "SENT BACK" in run.text, len(model.requests)) == (True, False, 1)
    assert "return a - b" in heard(model) and focus in heard(model)


def test_a_rescue_takes_free_text_and_edits_with_no_question(claude, repo, model):
    task = 'fix the "$HOME" bug, it\'s in `add`\nand keep $1 & the rest'
    model.script(Reply(tool_calls=[ToolCall("write", {"path": "app.py", "content": "fixed\n"})]), Reply(text="Mended."))
    run = claude(f"/pi:rescue --write {task}")
    assert ("Mended." in run.text, run.denials, task in heard(model)) == (True, [], True)
    assert (repo / "app.py").read_text() == "fixed\n"


def test_two_rescues_in_quick_succession_keep_their_own_text_and_options(claude, repo, model):
    claude.model.agent_may_go.clear()
    with claude.conversation() as (send, events):
        for task in ("FIRST TASK", "--write SECOND TASK"):
            send(f"/pi:rescue {task}")
            next(event for event in events if event["type"] == "assistant" and "RESULT: " in json.dumps(event))
        claude.model.agent_may_go.set()
    assert sorted(job.title for job in all_jobs(repo)) == ["FIRST TASK", "SECOND TASK"]
    tool_counts = {"SECOND TASK" in json.dumps(request): len(request["tools"]) for request in model.requests}
    assert tool_counts == {False: 4, True: 6}
    assert len(set(re.findall(r"Run reconcile delegate typed rescue [\w-]+:\d+", str(claude.model.requests)))) == 2


def test_a_background_job_outlives_claude_code(claude, model):
    release = threading.Event()
    model.script(Reply(text=OBJECTION, hold=release))
    job_id = re.search(r"Started job (\w+)", claude("/pi:review --background").text)[1]
    assert re.search(rf"{job_id} +review +running", claude("/pi:status").text)
    release.set()
    assert "Subtracts" in claude(f"/pi:result {job_id} --wait").text


def test_cancel_stops_a_running_job(claude, repo, model, delegate):
    model.script(Reply(text="Thinking", hold=threading.Event()))
    delegate("review", "--background")
    model.wait_for_requests(1, timeout=120)
    assert "cancelled" in claude("/pi:cancel").text
    assert [job.status for job in all_jobs(repo)] == ["cancelled"]


def test_a_review_that_outlasts_the_bash_tools_timeout_completes(claude, repo, model):
    def answer_once_claude_has_stopped_waiting(_request):
        deadline = time.monotonic() + 120
        while '"tool_result"' not in json.dumps(claude.model.requests) and time.monotonic() < deadline:
            time.sleep(0.05)
        return Reply(text=OBJECTION)

    model.script(answer_once_claude_has_stopped_waiting)
    claude.model.bash_timeout = 2000
    with claude.conversation() as (send, events):
        send("/pi:review")
        assert "Subtracts" not in next(event["result"] for event in events if event["type"] == "result")
        model.wait_for_requests(1, timeout=120)
        assert [job.status for job in all_jobs(repo)] == ["completed"]


def test_pi_continues_a_transfer_with_what_was_typed_during_the_turn(claude, repo, agent_dir, model):
    with claude.conversation(*ANY_COMMAND) as (send, events):
        send("The codeword is marmalade.\n" + bash("until [ -e typed ]; do sleep 0.1; done; sleep 1; cat app.py"))
        for event in events:
            if event["type"] == "assistant" and event["message"]["content"][-1]["type"] == "tool_use":
                send("Never touch the billing module.")
                (repo / "typed").touch()
            if event["type"] == "result":
                break
    assert "Never touch the billing" in json.dumps(claude.model.requests)
    command = [*require_pi(str(agent_dir)).command, "--session", transfer(claude, event["session_id"]), "-p", "Go on."]
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True)
    assert all(part in heard(model) for part in ("marmalade", "return a - b", "Never touch the billing"))


def test_a_transfer_after_a_compaction_holds_the_summary_and_what_follows(claude):
    with claude.conversation() as (send, events):
        for text in ("The codeword is marmalade.\n" + bash("cat app.py"), "/compact", "The new codeword is quince."):
            send(text)
            session = next(event["session_id"] for event in events if event["type"] == "result")
    with open(transfer(claude, session)) as file:
        text = file.read()
    assert ("being continued" in text, "quince" in text) == (True, True)


def test_the_guard_denies_what_permissions_allow_and_lets_a_plain_command_run(claude, repo):
    command = "echo A=1 > .env"
    monitor = {"command": command, "description": "watch", "timeout_ms": 5000}
    plain = {"command": "echo A=1 > plain.txt"}
    claude.model.script = [("Bash", {"command": command}), ("Monitor", monitor), ("Bash", plain)]
    claude("Go.", *ANY_COMMAND)
    assert json.dumps(claude.model.requests[-1]).count("Refused by the pi guard") == 2
    assert ((repo / ".env").exists(), (repo / "plain.txt").exists()) == (False, True)


def test_only_the_user_can_allow_a_command(claude, repo):
    (repo / ".env.example").write_text("A=\n")
    run = claude(bash("reconcile delegate setup --guard-allow 'cp .env.example .env'"), *ANY_COMMAND)
    assert (len(run.denials), settings.load().guard_allow) == (1, ())  # with -p, nobody is there to say yes

    settings.save(settings.Settings(guard_allow=("cp .env.example .env",)))
    claude(bash("cp .env.example .env"), "--allowedTools", "Bash(cp .env.example .env)", "Edit")
    assert (repo / ".env").exists()


def test_the_gate_sends_claude_back_once(claude, repo, model):
    gate.switch(str(repo), enabled=True)
    model.default = Reply(text=OBJECTION)
    run = claude("Finish up.")
    assert ("SENT BACK" in run.text, "Subtracts" in run.text, len(model.requests)) == (True, True, 1)
    assert (claude("Anything else?", "--resume", run.session).text, len(model.requests)) == ("Done.", 1)


def test_the_gate_reviews_what_claude_commits_and_not_the_users_edit(claude, repo, model):
    gate.switch(str(repo), enabled=True)
    model.script(Reply(text=OBJECTION))
    assert "SENT BACK" in claude(bash("echo bug > new.py && git add . && git commit -qm bug"), *ANY_COMMAND).text
    assert ("+bug" in heard(model), "return a - b" in heard(model)) == (True, False)


def test_without_reconcile_on_path_claude_code_still_works(claude):
    folders = [folder for folder in os.get_exec_path() if not os.path.exists(f"{folder}/reconcile")]
    claude.env["PATH"] = os.pathsep.join(folders)
    assert claude(bash("echo fine")).text == "RESULT: fine"


def test_in_claude_codes_own_sandbox_a_command_works_or_names_the_setting(claude, model):
    claude.env["PATH"] += "".join(f"{os.pathsep}{tools.conda_tool(name)}" for name in ("bubblewrap", "socat"))
    sandbox = {"enabled": True, "failIfUnavailable": True}
    sandboxed = ("--settings", json.dumps({"sandbox": sandbox}))
    assert "has no jobs" in claude("/pi:status", *sandboxed).text
    pattern = re.search(r'add "(.*)" to sandbox.excludedCommands', claude("/pi:review", *sandboxed).text)[1]

    excluded = ("--settings", json.dumps({"sandbox": sandbox | {"excludedCommands": [pattern]}}))
    model.script(Reply(text=OBJECTION), Reply(text="Cause found."))
    assert "Subtracts" in claude("/pi:review", *excluded).text
    task = bash("""reconcile delegate rescue -- 'it'"'"'s broken; why?'""")
    assert "Cause found." in claude(task, *excluded, *ANY_COMMAND).text
