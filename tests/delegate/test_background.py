"""Jobs in processes of their own, with real pi."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from tests.support.fake_llm import Reply, ToolCall

# A process that leaves the tool's tree, the tool's child, the tool, and pi.
LINGER = "(nohup sleep 300 >/dev/null 2>&1 & echo $! > pids); sleep 300 & echo $! $$ $PPID >> pids; touch ready; wait"


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def alive(pids):
    listing = subprocess.run(["ps", "-o", "pid=,stat=", "-p", ",".join(map(str, pids))], capture_output=True, text=True)
    return [line for line in listing.stdout.splitlines() if "Z" not in line]


@pytest.fixture
def lingering_job(repo, model, delegate):
    """A background job in the middle of a long command, and the ids of its worker and all its processes."""
    model.script(Reply(tool_calls=[ToolCall("bash", {"command": LINGER})]))
    job_id = delegate("rescue", "--background", "--write", "--allow-bash", "--no-sandbox", "--json", "wait").data["id"]
    eventually((repo / "ready").exists)
    job = delegate("status", job_id, "--json").data
    pids = [job["pid"], *map(int, (repo / "pids").read_text().split())]
    assert (job["status"], len(alive(pids))) == ("running", 5)
    yield job, pids
    delegate("cancel", job_id)


def test_a_cancelled_background_job_leaves_no_process(either_pi, lingering_job, delegate):
    job, pids = lingering_job
    assert job["activity"].startswith("bash (nohup")
    for arguments in (["result"], ["rescue", "--resume"]):
        assert delegate(*arguments, "--json").data["errors"][0]["code"] == "still-running"

    outcome = delegate("cancel", "--json")

    assert (outcome.code, outcome.data["id"], outcome.data["status"]) == (0, job["id"], "cancelled")
    assert alive(pids[1:]) == []
    eventually(lambda: not alive(pids))
    with open(job["session_file"]) as session:
        assert "Command aborted" in session.read()
    assert delegate("result").code == 2


def test_a_job_whose_worker_is_stuck_is_still_cancelled(new_pi, lingering_job, delegate, monkeypatch):
    job, pids = lingering_job
    monkeypatch.setattr("reconciler.delegate.workers.CANCEL_GRACE", 0.1)
    os.kill(job["pid"], signal.SIGSTOP)
    assert delegate("cancel", job["id"], "--json").data["status"] == "cancelled"
    eventually(lambda: not alive(pids))


def test_a_job_whose_worker_died_shows_as_failed(new_pi, lingering_job, delegate):
    job, pids = lingering_job
    os.kill(job["pid"], signal.SIGKILL)
    found = delegate("status", job["id"], "--wait", "--json").data
    assert (found["status"], found["errors"][0]["code"]) == ("failed", "worker-died")
    assert delegate("cancel", job["id"], "--json").data["status"] == "failed"
    eventually(lambda: not alive(pids))


def test_two_background_jobs_each_keep_their_own_result(new_pi, repo, model, delegate):
    (repo / "json.py").write_text("raise SystemExit('the workspace was on the import path')")
    release = threading.Event()
    model.default = lambda request: Reply(text=json.dumps(request["messages"][-1]["content"]), hold=release)
    ids = {task: delegate("rescue", "--background", "--json", task).data["id"] for task in ("apples", "pears")}
    model.wait_for_requests(2, timeout=60)
    assert delegate("cancel", "--json").data["errors"][0]["code"] == "several-jobs"
    release.set()
    for task, job_id in ids.items():
        outcome = delegate("result", job_id, "--wait", "--json")
        assert (outcome.code, task in outcome.data["text"]) == (0, True)


def test_ctrl_c_cancels_the_job_that_is_waited_for(new_pi, repo, model):
    model.script(Reply(text="Starting", hold=threading.Event()))
    command = [sys.executable, "-m", "reconciler", "delegate", "rescue", "--json", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write("a task from a pipe, é".encode())
        process.stdin.close()
        model.wait_for_requests(1, timeout=60)
        process.send_signal(signal.SIGINT)
        assert (json.load(process.stdout)["status"], process.wait()) == ("cancelled", 2)
    assert "a task from a pipe, é" in str(model.requests[0]["messages"][-1])
