import json
import os
import subprocess
from pathlib import Path

import pytest

from reconciler.cli.main import run
from reconciler.pi import project
from reconciler.pi.sessions import list_sessions, session_folder, summarise
from reconciler.pi.sessions_format import conversation, text_of


def said(role, content, entry=None, parent=None, day=1, **more):
    links = {"id": entry, "parentId": parent} if entry else {}
    message = {"role": role, "content": content, **more}
    return {"type": "message", **links, "timestamp": f"2026-01-{day:02}T12:00:00.000Z", "message": message}


def named(name, entry, parent):
    return {"type": "session_info", "id": entry, "parentId": parent, "name": name}


def texts(path):
    return [text_of(message) for message in conversation(path)]


@pytest.fixture
def write(agent_dir, home):
    def write(name, *entries, version=3, cwd=home, folder=agent_dir / "sessions" / "--any--"):
        header = {"type": "session", "id": name, "timestamp": "2026-01-01T00:00:00.000Z", "cwd": str(cwd)}
        records = [header | ({"version": version} if version else {}), *entries]
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{name}.jsonl"
        path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), "utf-8")
        return path

    return write


@pytest.fixture
def sessions(capsys):
    def sessions(*arguments, code=0):
        assert run(["sessions", *map(str, arguments)]) == code
        return "".join(capsys.readouterr())

    return sessions


def test_the_active_branch_ends_at_the_last_entry_and_the_name_is_on_any_branch(write):
    path = write(
        "tree",
        said("user", "ask\u2028this", "a"),
        said("assistant", "abandoned", "b", "a"),
        named("The name", "c", "b"),
        said("system", "hidden", "d", "a"),
        said("assistant", 'about "session_info"', "e", "d", day=2, kind="session_info"),
        {"type": "compaction", "id": "f", "parentId": "e", "summary": "in short"},
        {"type": "novel", "id": "g", "parentId": "f", "timestamp": "2026-05-05T00:00:00Z"},
    )
    assert texts(path) == ["ask\u2028this", 'about "session_info"', "in short"]
    assert (summarise(str(path)).title, summarise(str(path)).updated.day) == ("The name", 2)
    cleared = write("cleared", said("user", " two\nlines", "a"), named("x", "b", "a"), named("", "c", "b"))
    assert summarise(str(cleared)).title == "two lines"


def test_older_formats_are_read_and_left_as_they_are(write, sessions):
    first = write("one", said("user", "a"), said("assistant", "b"), version=None)
    second = write("two", said("user", "a", "1"), said("hookMessage", "b", "2", "1", display=True), version=2)
    before = first.read_bytes(), second.read_bytes()
    assert texts(first) == texts(second) == ["a", "b"]
    assert "Extension:\n  b" in sessions("show", "two")
    assert "pi:\n  b" in sessions("show", "one")
    assert (first.read_bytes(), second.read_bytes()) == before


def test_cycles_torn_lines_and_strangers_do_no_harm(write, agent_dir, sessions):
    path = write("loop", said("user", "a", "1", "2"), [1], {"type": "message"}, said("assistant", "b", "2", "1"))
    clean = path.read_bytes()
    path.write_bytes(b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n\xff\n") + b'{"type":"session_info","name":"to')
    (path.parent / "empty.jsonl").touch()
    (path.parent / "other.jsonl").write_text('{"type": "other"}')
    (path.parent / "folder.jsonl").mkdir()
    assert texts(path) == ["a", "b"]
    assert [summary.title for summary in list_sessions(str(agent_dir))] == ["a"]
    odd = write("odd", said("user", [7, {"type": "text"}], "1", "1"), said(["x"], None, "2", "1"), cwd="")
    assert "odd" in sessions("export", odd)


def test_listing_filters_and_searches(write, sessions, home):
    write("old", said("user", "Fix the Straße", "a"), said("assistant", "with a parser", "b", "a", day=2))
    write("new", said("user", "dead end parser", "a"), said("user", "docs", "b", day=9), cwd=home / "other")

    def ids(*arguments):
        return [session["id"] for session in json.loads(sessions("--json", *arguments))["sessions"]]

    assert ids() == ids("list") == ["new", "old"]
    assert ids("-n", "1") == ids("--since", "2026-01-05") == ids("--cwd", "~/other") == ["new"]
    assert ids("--cwd", ".") == ids("-s", "STRASSE parser") == ids("list", "--search", "parser") == ["old"]
    assert ids("--search", "show") == []
    assert sessions().split("\n")[2].split()[3:] == ["~", "Fix", "the", "Straße"]


def test_pi_opens_a_session_by_the_id_that_is_listed(any_pi, write, sessions, home, agent_dir):
    ids = [f"019b76da-{rest}" for rest in ("a800-7000-8000-0a", "a800-7000-8000-0b", "a9ff-7000-8000-3f9a12c4")]
    for day, session_id in enumerate(reversed(ids), 1):
        write(session_id, said("user", "hi", "a", day=day), folder=Path(session_folder(str(agent_dir), str(home))))
    listed = [line.split()[0] for line in sessions().splitlines()[1:]]
    assert listed == [ids[0], ids[1], "019b76da-a9ff"]
    assert sessions("-n", "1").splitlines()[1].split()[0] == ids[0]
    assert ids[2] in sessions("show", listed[2])
    assert ids[2] in sessions("show", "3f9a12c4")
    command = [os.environ["RECONCILE_PI"], "--mode", "rpc", "--session", listed[2], "--session-dir"]
    command.append(session_folder(str(agent_dir), str(home)))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as pi:
        print('{"type": "get_state"}', file=pi.stdin, flush=True)
        answer = next(record for record in map(json.loads, pi.stdout) if record["type"] == "response")
    assert answer["data"]["sessionId"] == ids[2]


@pytest.mark.parametrize(("cwd", "name"), [("/work/app", "--work-app--"), ("C:/work/app", "--C--work-app--")])
def test_a_projects_session_folder_is_named_as_pi_names_it(agent_dir, cwd, name):
    assert session_folder(str(agent_dir), cwd) == f"{agent_dir}/sessions/{name}"


def test_session_dir_is_found_as_pi_finds_it(write, agent_dir, home, monkeypatch):
    for name in ("global", "project", "variable", "option"):
        write(name, folder=home / name)

    def ids(**options):
        return [summary.id for summary in list_sessions(str(agent_dir), **options)]

    agent_dir.mkdir(parents=True)
    (agent_dir / "settings.json").write_text('\ufeff{"sessionDir": "~/global"}', "utf-8")
    assert ids() == ["global"]
    (home / ".pi" / "settings.json").write_text('{"sessionDir": "project"}')
    assert ids() == ["project"]
    monkeypatch.setenv("PI_CODING_AGENT_SESSION_DIR", str(home / "variable"))
    assert ids() == ["variable"]
    assert ids(session_dir=str(home / "option")) == ["option"]


def test_text_stays_text_and_secrets_stay_hidden(write, sessions, home):
    text = "\x1b[2J ``` <script> sk-ant-api03-Zk8qW2xY7vB4nM1cL9pR3tD6"
    write("abc-1", said("user", text, "a"), said("assistant", [], "b", "a", usage={"totalTokens": 12345}))
    for arguments in ([], ["--json"], ["show", "abc"], ["show", "abc", "--json"], ["export", "abc"]):
        printed = sessions(*arguments)
        assert ("<script>" in printed, "\x1b" in printed, "Zk8qW2" in printed) == (True, False, False)
    assert json.loads(sessions("--json", "export", "bc-"))["messages"][1]["usage"] == {"totalTokens": 12345}
    sessions("export", "abc", "-o", "out.md")
    assert "## You\n\n````\n" in (home / "out.md").read_text()
    assert "already exists" in sessions("export", "abc", "-o", "out.md", code=2)
    write("abc-2")
    assert "2 sessions match" in sessions("show", "abc", code=2)
    assert "not a pi session" in sessions("show", "./out.md", code=2)


def test_trust_follows_the_nearest_decision_and_then_the_setting(home, agent_dir):
    folder = (home / "work" / "app").resolve()
    for path in (folder, agent_dir, home / ".agents" / "skills"):
        path.mkdir(parents=True)
    assert project.untrusted_notice(str(folder), str(agent_dir)) is None
    (folder.parent / ".agents" / "skills").mkdir(parents=True)
    assert "ignores ../.agents/skills" in project.untrusted_notice(str(folder), str(agent_dir)).message
    assert project.untrusted_notice(str(folder), str(agent_dir), trust=True) is None
    (agent_dir / "settings.json").write_text('{"defaultProjectTrust": "always"}')
    assert project.is_trusted(str(folder), str(agent_dir))
    (agent_dir / "trust.json").write_text(json.dumps({str(folder): None, str(folder.parent): False, "/": True}))
    assert not project.is_trusted(str(folder), str(agent_dir))
