import json
import os
import re
import shlex
import stat
import subprocess

import pytest

from reconciler.delegate.transcript import PREFACE, read_conversation
from reconciler.pi.locate import require_pi


def entry(uuid, parent, role, content, reply=None, **extra):
    message = {"role": role, "content": content, **({"id": reply} if reply else {})}
    return {"type": role, "uuid": uuid, "parentUuid": parent, "message": message, **extra}


def call(call_id, name, **arguments):
    return [{"type": "tool_use", "id": call_id, "name": name, "input": arguments}]


def result(call_id, content, **extra):
    return [{"type": "tool_result", "tool_use_id": call_id, "content": content, **extra}]


ENTRIES = [
    {"type": "file-history-snapshot", "snapshot": {}},
    entry("0", None, "user", "Caveat", isMeta=True),
    entry("1", "0", "user", "Why does the café\u2028test fail?<system-reminder>hidden</system-reminder>"),
    entry("2", "1", "assistant", [{"type": "thinking", "thinking": "hidden"}], "m1"),
    entry("3", "2", "assistant", call("t1", "Bash", command="pytest -q"), "m1"),
    entry("4", "3", "assistant", call("t2", "Read", file_path="/shop/.env"), "m1"),
    entry("5", "4", "user", result("t2", [{"type": "text", "text": "DATABASE=hidden"}])),
    entry("6", "3", "user", result("t1", "1 failed with sk-abcdefghijklmnop1234", is_error=True)),
    entry("7", "6", "assistant", [{"type": "text", "text": "The clock is wrong."}], "m2"),
    entry("8", "7", "user", "hidden, as it was rewound"),
    {"type": "system", "uuid": "9", "parentUuid": "7"},
    entry("10", "9", "user", [{"type": "image", "source": {}}, {"type": "text", "text": "Mend it."}]),
    entry("11", "10", "assistant", call("t3", "Edit", file_path="clock.py"), "m3"),
    entry("12", None, "user", "hidden, as a subagent's", isSidechain=True),
]
TURNS = [
    ("user", "Why does the café\u2028test fail?"),
    (
        "assistant",
        "[Tool call: Bash pytest -q]\n[Error: 1 failed with (hidden)]\n\n"
        "[Tool call: Read /shop/.env]\n[Result left out: it may hold credentials]\n\nThe clock is wrong.",
    ),
    ("user", "[image left out]\n\nMend it."),
    ("assistant", "[Tool call: Edit clock.py]\n[No result]"),
]


def write(path, entries, *, end="\n", start=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((start + "".join(json.dumps(item, ensure_ascii=False) + end for item in entries)).encode())
    return path


def turns_of(path):
    return [(turn.role, turn.text) for turn in read_conversation(str(path)).turns]


def text_of(message):
    content = message["content"]
    return content if isinstance(content, str) else "".join(block["text"] for block in content)


def test_the_history_of_a_transferred_session_reaches_the_model(any_pi, repo, home, agent_dir, model, delegate):
    data = delegate("transfer", "--source", write(home / "chat.jsonl", ENTRIES), "--json").data
    assert stat.S_IMODE(os.stat(data["session_file"]).st_mode) == 0o600

    for options in (shlex.split(data["command"])[1:], ["--session", data["session_id"]]):
        command = [*require_pi(str(agent_dir)).command, *options, "-p", "Go on."]
        finished = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert (finished.returncode, finished.stdout, finished.stderr) == (0, "ok\n", "")
        assert [(message["role"], text_of(message)) for message in model.requests[-1]["messages"][1:7]] == [
            ("user", PREFACE),
            *TURNS,
            ("user", "Go on."),
        ]


def test_the_session_works_where_the_conversation_began_and_follows_session_dir(repo, home, delegate, monkeypatch):
    write(repo / ".pi/settings.json", [{"sessionDir": "~/kept"}])
    source = write(home / "chat.jsonl", [entry("1", None, "user", "Hi", cwd=str(repo))])
    monkeypatch.chdir(home)
    assert delegate("transfer", "--source", source, "--model", "a/b").out.endswith(".jsonl --model a/b\n")
    [session] = (home / "kept").iterdir()
    assert json.loads(session.read_text().partition("\n")[0])["cwd"] == str(repo)


def test_a_byte_order_mark_crlf_and_a_torn_line_lose_nothing_else(home):
    path = write(home / "chat.jsonl", ENTRIES, end="\r\n\r\n", start="\ufeff")
    path.write_bytes(path.read_bytes() + b'{"type": "user", "mess')
    assert turns_of(path) == TURNS
    assert "skipped 1 line" in read_conversation(str(path)).warnings[0].message


def test_history_starts_at_the_last_compaction_and_survives_lost_parents_and_cycles(home):
    boundary = {"type": "system", "subtype": "compact_boundary", "uuid": "b", "parentUuid": None}
    after = [entry("s", "b", "user", "Summary.", isCompactSummary=True), entry("a", "lost", "assistant", "Next.")]
    expected = [("user", "Summary."), ("assistant", "Next.")]
    assert turns_of(write(home / "chat.jsonl", [*ENTRIES, boundary, *after])) == expected
    assert turns_of(write(home / "chat.jsonl", [{**after[0], "parentUuid": "a"}, after[1]])) == expected


def test_what_the_user_says_during_a_turn_is_kept_whole(home):
    def queued(uuid, parent, prompt, mode="prompt"):
        attachment = {"type": "queued_command", "prompt": prompt, "commandMode": mode}
        return {"type": "attachment", "uuid": uuid, "parentUuid": parent, "attachment": attachment}

    rejection = "The user doesn't want to proceed with this tool use. " + "More words. " * 40 + "Use the queue."
    entries = [
        entry("1", None, "assistant", call("t1", "Bash", command="make"), "m1"),
        entry("2", "1", "user", result("t1", rejection, is_error=True)),
        queued("3", "2", "<task-notification>done</task-notification>", mode="task-notification"),
        queued("4", "3", "Leave billing alone."),
        queued("5", "4", [{"type": "image"}, {"type": "text", "text": "Like this."}]),
    ]
    assert turns_of(write(home / "chat.jsonl", entries)) == [
        ("assistant", f"[Tool call: Bash make]\n[Error: {rejection}]"),
        ("user", "Leave billing alone.\n\n[image left out]\n\nLike this."),
    ]


def test_the_default_source_is_this_sessions_else_this_folders_newest(repo, home, delegate, monkeypatch):
    folder = home / ".claude/projects" / re.sub(r"[^A-Za-z0-9]", "-", str(repo))
    assert delegate("transfer", "--json").data["errors"][0]["code"] == "no-transcript"
    older, newer = write(folder / "older.jsonl", ENTRIES), write(folder / "newer.jsonl", ENTRIES)
    os.utime(older, (1, 1))
    assert delegate("transfer", "--json").data["source"] == str(newer)
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "older")
    assert delegate("transfer", "--json").data["source"] == str(older)


@pytest.mark.parametrize("content", [b"", b"notes\n", b"[1]\n", b'{"type": "session"}\n', b"\xff\xfe{\0}\0"])
def test_another_kind_of_file_is_an_error_and_writes_no_session(content, home, agent_dir, delegate):
    (home / "file").write_bytes(content)
    outcome = delegate("transfer", "--source", "~/file")
    assert (outcome.code, "holds no Claude Code conversation" in outcome.err, agent_dir.exists()) == (2, True, False)
