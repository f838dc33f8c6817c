"""The corners of diffs and terminal output. test_acp_editor.py shows the same through real pi."""

import pytest

from reconciler.bridge import ToolCall
from reconciler.bridge.acp.cards import FileChange, OutputStream, clean_text
from reconciler.bridge.acp.modes import reach_of


def texts(diffs):
    return [(diff.old_text, diff.new_text) for diff in diffs]


def edit_of(file, *pairs):
    edits = [{"oldText": old, "newText": new} for old, new in pairs]
    return FileChange(ToolCall("1", "edit", {"path": str(file), "edits": edits}), str(file), replayed=False)


def test_edits_apply_to_the_original_text_and_keep_its_line_ends(home):
    file = home / "a.txt"
    file.write_bytes(b"a\r\nb\r\nc\r\n")
    assert texts(edit_of(file, ("c", "a"), ("a\nb", "c\n")).proposed()) == [("a\r\nb\r\nc\r\n", "c\r\n\r\na\r\n")]


def test_an_inexact_edit_shows_its_passages_first_and_the_file_afterwards(home):
    file = home / "a.txt"
    file.write_text("x\nsay \u201chi\u201d\n", "utf-8")
    change = edit_of(file, ('say "hi"', "bye"))
    assert texts(change.proposed()) == [('say "hi"', "bye")]
    file.write_text("x\nbye\n")
    assert texts(change.made()) == [("x\nsay \u201chi\u201d\n", "x\nbye\n")]


def test_a_large_file_is_not_shown_as_a_new_one(home):
    (home / "large").write_text("x" * 1_000_001)
    change = FileChange(ToolCall("1", "write", {"content": ""}), str(home / "large"), replayed=False)
    assert change.proposed() == change.made() == []


@pytest.mark.parametrize(
    ("output", "clean"),
    [
        ("\x1b[1;31mred\x1b[0m\x1b(B\x07", "red"),
        ("1%\r50%\r\x1b[Kdone\r\nnext\r\n", "done\nnext\n"),
        ("\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x1b\\\tx", "link\tx"),
    ],
)
def test_clean_text(output, clean):
    assert clean_text(output) == clean


def test_output_that_outruns_the_tail_is_marked():
    def tail(text, total):
        return {"content": text, "details": {"truncation": {"totalBytes": total}}}

    stream = OutputStream()
    updates = [{"content": "1\n2\n"}, tail("2\n3", 6), tail("3\né", 8), tail("é\n5", 11), tail("8\n9", 19)]
    assert [stream.update(update) for update in updates] == [
        "1\n2\n",
        "3",
        "\né",
        "\n5",
        "\n[some output is not shown]\n8\n9",
    ]


def test_a_file_url_with_backslashes_reaches_where_pi_would_write(home):
    project = home / "project"
    call = ToolCall("1", "write", {"path": f"file://{project}/a\\..\\..\\notes.txt"})
    assert reach_of(call, str(project)) == "on ~/notes.txt"
