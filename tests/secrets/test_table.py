from pathlib import Path

import pytest

from tests.secrets.table import cases, errors

PAGE = Path(__file__).parents[2] / "docs" / "security.md"


@pytest.mark.parametrize(("batch", "row"), [("tuning", "tuned on"), ("unseen", "not tuned on")])
def test_the_error_rates_are_those_in_the_manual(batch, row):
    """When this fails, `python -m tests.secrets.table` lists the cases."""
    cells = [f"{len(wrong)} of {total} ({len(wrong) / total:.0%})" for wrong, total in errors(batch).values()]
    assert f"| {row} | {' | '.join(cells)} |" in PAGE.read_text().splitlines()


def test_what_is_left_out_of_a_capture_is_hidden_in_output():
    assert [case.text for case in cases("tuning-secrets") if case.masked() == case.text and case.is_withheld()] == []
