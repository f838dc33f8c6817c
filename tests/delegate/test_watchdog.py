import pytest

from reconciler.delegate.run import Watchdog
from reconciler.system.errors import ReconcileError


def stream(text, size=7):
    watchdog = Watchdog()
    for start in range(0, len(text), size):
        watchdog.saw_text(text[start : start + size])


@pytest.mark.parametrize("size", [7, 100_000])
@pytest.mark.parametrize("block", ["a", "Let me check again. ", "".join(f"step {n}\n" for n in range(500))], ids=len)
def test_a_block_that_repeats_is_stopped(block, size):
    with pytest.raises(ReconcileError, match="kept repeating"):
        stream("First, the plan. " + block * (50_000 // len(block)), size)


def test_long_text_that_only_resembles_itself_goes_on():
    stream("".join(f"| row {number} | {'-' * 300} | same |\n" for number in range(300)))
    stream("".join(f"step {number}\n" for number in range(500)) * 4)  # as after three retries


def test_a_failing_edit_counts_until_any_edit_succeeds():
    watchdog, edit = Watchdog(), {"path": "a.py", "edits": [{"oldText": "x"}]}
    for arguments, failed in [(edit, True), (edit, True), ({}, False), (edit, True), ({}, True), (edit, True)]:
        watchdog.saw_edit(arguments, failed=failed)
    with pytest.raises(ReconcileError, match=r"the same edit of a\.py failed 3 times"):
        watchdog.saw_edit(edit, failed=True)
