"""The review gate, given the JSON that Claude Code gives its hooks."""

import itertools
import json
from pathlib import Path

import pytest

from reconciler.delegate import gate, jobs, workers
from tests.support.fake_llm import Reply

OBJECTION = {"verdict": "needs-attention", "summary": "No.", "findings": [{"file": "app.py", "line": 1, "title": "T"}]}


@pytest.fixture
def session(repo, hook, monkeypatch):
    """A Claude Code session whose gate is past its first turn. `stop` returns the changes given to the reviewer."""
    orders, prompt_ids = [], map(str, itertools.count())

    def record(order):
        orders.append(order)
        return jobs.Job("id", order.kind, order.workspace, "", jobs.now())

    class Session:
        def type(self, prompt, *, during_turn=False):
            if not during_turn:
                self.prompt_id = next(prompt_ids)
            assert hook("user-prompt-submit", session_id="s1", prompt_id=self.prompt_id, prompt=prompt) is None

        def stop(self, **event):
            assert hook("stop", session_id="s1", **event) is None
            return orders.pop().changes if orders else None

    monkeypatch.setattr(workers, "run_here", record)
    gate.switch(str(repo), enabled=True)
    hook("stop", session_id="s0")
    return Session()


def test_only_what_changed_in_the_turn_is_reviewed_committed_or_not(repo, git, session):
    (repo / "app.py").write_text("by_user = 1\n")
    (repo / "draft.py").write_text("by_user = 2\n")
    session.type("A question.")
    assert session.stop() is None

    session.type("Do it.")
    (repo / "app.py").write_text("by_user = 1\nby_claude = 1\n")
    git("add", ".")
    git("commit", "-q", "-m", "Work")
    session.type("And a test, please.", during_turn=True)
    (repo / "new é.py").write_text("by_claude = 2\n")
    (repo / ".env").write_text("KEY=bluebird\n")
    found = session.stop()

    assert sorted(found.patches) == ["app.py", "new é.py"]
    assert found.patches["app.py"].endswith("\n by_user = 1\n+by_claude = 1\n")
    assert [notice.code for notice in found.warnings] == ["credentials-withheld"]
    assert session.stop() is None


def test_snapshots_write_nothing_to_the_repository(repo, session):
    def stored():
        return {path: path.read_bytes() for path in Path(repo, ".git").rglob("*") if path.is_file()}

    before = stored()
    session.type("Do it.")
    (repo / "app.py").unlink()
    (repo / "app.py").mkdir()
    (repo / "app.py/inner.py").write_text("x = 1\n")
    assert sorted(session.stop().patches) == ["app.py", "app.py/inner.py"]
    assert stored() == before


def test_commits_that_only_arrived_in_the_turn_are_not_reviewed(repo, git, session, monkeypatch):
    git("checkout", "-q", "-b", "theirs")
    (repo / "theirs.py").write_text("x = 1\n")
    git("add", ".")
    with monkeypatch.context() as earlier:
        earlier.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
        git("commit", "-q", "-m", "Theirs")
    git("checkout", "-q", "main")
    session.type("Merge it and go on.")
    git("merge", "-q", "theirs")
    for name in ("one.py", "two.py"):
        (repo / name).write_text(f"{name}\n")
        git("add", ".")
        git("commit", "-q", "-m", name)
    (repo / "app.py").write_text("changed\n")
    assert sorted(session.stop().patches) == ["app.py", "one.py", "two.py"]


@pytest.mark.parametrize(("prompt", "reviewed"), [("Start an agent.", True), ("/pi:rescue --write mend it", False)])
def test_a_background_agents_work_counts_for_the_turn_that_started_it(prompt, reviewed, repo, session):
    session.type(prompt)
    assert session.stop() is None
    (repo / "app.py").write_text("changed\n")
    session.type("<task-notification>done</task-notification>")
    assert (session.stop() is not None) == reviewed


def test_work_older_than_the_gate_is_reviewed_only_after_the_first_turn(repo, session):
    (repo / "app.py").write_text("changed\n")
    for enabled in (False, True):
        gate.switch(str(repo), enabled=enabled)
    session.type("Finish up.")
    assert session.stop().target == "the working tree"
    (repo / "app.py").write_text("changed again by the user\n")
    session.type("A question.")
    assert session.stop() is None


def test_a_repository_without_commits(repo, git, session):
    git("update-ref", "-d", "HEAD")
    (repo / ".git/index").unlink()
    session.type("Do it.")
    (repo / "new.py").write_text("x = 1\n")
    assert list(session.stop().patches) == ["new.py"]


def test_a_snapshot_that_fails_never_discards_the_prompt(repo, hook):
    gate.switch(str(repo), enabled=True)
    (repo / ".git/index").write_text("damaged")
    assert "cannot tell" in hook("user-prompt-submit", session_id="s1", prompt="Hi")["systemMessage"]


def test_the_review_gate_blocks_once_and_never_traps(new_pi, repo, home, model, hook, monkeypatch):
    monkeypatch.chdir(home)
    event = {"cwd": str(repo), "stop_hook_active": False}
    (repo / "app.py").write_text("first\n")
    assert hook("stop", **event) is None
    gate.switch(str(repo), enabled=True)
    assert (hook("stop", cwd=str(repo), stop_hook_active=True), model.requests) == (None, [])

    model.script(Reply(text=json.dumps(OBJECTION)))
    answer = hook("stop", **event)
    assert (answer["decision"], "app.py:1 T" in answer["reason"]) == ("block", True)
    assert (hook("stop", **event), len(model.requests)) == (None, 1)

    (repo / "app.py").write_text("second\n")
    model.script(Reply(text="No idea."))
    answer = hook("stop", **event)
    assert (list(answer), "did not review" in answer["systemMessage"]) == (["systemMessage"], True)

    (repo / "app.py").write_text("third\n")
    model.script(Reply(text=json.dumps({**OBJECTION, "verdict": "approve"})))
    assert hook("stop", **event) is None
    assert [(len(request["messages"]), len(request["tools"])) for request in model.requests] == [(2, 4)] * 3


def test_a_gate_that_cannot_review_says_so_and_lets_claude_stop(repo, hook, delegate):
    gate.switch(str(repo), enabled=True)
    assert hook("stop", cwd=str(repo)) is None
    (repo / "app.py").write_text("changed\n")
    assert hook("stop", cwd=str(repo)) == {"systemMessage": "pi did not review the changes: pi is not installed"}
