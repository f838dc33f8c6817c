import difflib

from hypothesis import given
from hypothesis import strategies as st

from reconciler.report.diffs import unified_diff

lines = st.lists(st.sampled_from("abcde"), max_size=30)


@given(lines, lines)
def test_a_small_diff_is_difflibs_own(old, new):
    assert list(unified_diff(old, new)) == list(difflib.unified_diff(old, new, lineterm="", n=2))[2:]


def test_one_edit_among_many_repeated_lines_stays_one_line():
    old = [str(number % 150) for number in range(24_000)]
    diff = unified_diff(old, [*old[:9000], "new", *old[9000:]])
    assert [line for line in diff if line[0] in "+-"] == ["+new"]


def test_a_diff_past_the_budget_is_coarse_but_true():
    old = [f"line {number}" for number in range(9000)]
    new = [line + "!" if number % 2 == 0 else line for number, line in enumerate(old)]
    diff = list(unified_diff(old, new))
    assert [line[1:] for line in diff if line[0] in " -"] == old
    assert [line[1:] for line in diff if line[0] in " +"] == new
