"""What is typed after a /pi: command, on its way from Claude Code's hook to the command."""

import pytest

from reconciler.delegate.typed import as_arguments, collect, leave
from reconciler.system.errors import ReconcileError


def test_typed_text_reaches_the_model_as_typed_and_only_once(new_pi, repo, model, hook, delegate):
    task = 'it\'s `touch canary` and $(touch canary); "--write"\nEOF\n  * --write'
    hook("user-prompt-expansion", session_id="s1", command_name="pi:rescue", command_args=f"--model fake/fake-2 {task}")
    assert delegate("typed", "rescue", "another-session").code == 2

    assert delegate("typed", "rescue", "s1").code == 0

    [request] = model.requests
    assert request["messages"][-1]["content"][0]["text"].endswith(f"\n{task}")
    assert (request["model"], len(request["tools"]), (repo / "canary").exists()) == ("fake-2", 4, False)
    assert "no /pi:rescue is waiting" in delegate("typed", "rescue", "s1").err


@pytest.mark.parametrize("text", ["!`date`", "see !`date`", "see\n```!\ndate\n```"])
def test_text_that_claude_code_itself_might_run_is_blocked(text, hook, delegate):
    hook("user-prompt-expansion", code=2, session_id="s1", command_name="pi:rescue", command_args=text)
    assert "no /pi:rescue is waiting" in delegate("typed", "rescue", "s1").err


@pytest.mark.parametrize(
    ("text", "prose", "arguments"),
    [
        ("", True, []),
        ("--resume", True, ["--resume"]),
        (" --base=main  --model 'a b' why -v?", True, ["--base=main", "--model", "a b", "--", "why -v?"]),
        ('"quoted" start', True, ["--", '"quoted" start']),
        ("-- --write is broken", True, ["--", "--write is broken"]),
        ("""--guard-allow 'a '"'"'b c'"'"''""", False, ["--guard-allow", "a 'b c'"]),
        ('ab12 --source="my file" $(x) it\'s', False, ["ab12", "--source=my file", "$(x)", "it's"]),
    ],
)
def test_typed_text_becomes_arguments(text, prose, arguments):
    assert as_arguments(text, ["--base", "--model"], ends_in_prose=prose) == arguments


def test_each_task_is_collected_by_its_own_ticket_or_else_in_order():
    tickets = [leave("s1", "rescue", text) for text in ("first", "second", "--write third")]
    assert collect(tickets[1], "rescue") == "second"
    with pytest.raises(ReconcileError, match="is waiting"):
        collect(tickets[1], "rescue")
    assert [collect("s1", "rescue"), collect("s1", "rescue")] == ["first", "--write third"]


def test_the_text_of_an_interrupted_command_is_never_run():
    leave("s1", "setup", "--guard off")
    leave("s1", "setup", "")
    assert collect("s1", "setup") == ""
    with pytest.raises(ReconcileError, match="is waiting"):
        collect("s1", "setup")
