import json

import pytest

from reconciler.delegate.changes import Changes
from reconciler.delegate.review import parse_review, review_prompt
from reconciler.system.errors import ReconcileError

FINDING = {"severity": "high", "title": "T", "file": "a.py", "line": 2, "body": "a } in ```", "recommendation": "R"}
REVIEW = {"verdict": "needs-attention", "summary": "S", "findings": [FINDING], "next_steps": ["N"]}
OBJECTION = json.dumps(REVIEW, indent=1)
APPROVAL = json.dumps({"verdict": "approve", "summary": "Fine.", "findings": []})


@pytest.mark.parametrize(
    "answer",
    [
        OBJECTION,
        f"Here it is:\r\n```json\r\n{OBJECTION}\r\n```\r\nAsk if {{anything}} is unclear.",
        f'The code has {{"a": 1}} and an open {{"b. {OBJECTION}',
        f'{{"review": {OBJECTION}}}',
        f"At first: {APPROVAL} But then: {OBJECTION}",
        f"{OBJECTION} The fixture holds {APPROVAL}",
        OBJECTION.replace("needs-attention", "Request_Changes"),
    ],
)
def test_the_review_is_found(answer):
    assert parse_review(answer) == REVIEW


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "Looks good to me. Verdict: approve",
        '{"verdict": "approve"}',
        APPROVAL.replace("approve", "maybe"),
        APPROVAL.replace("[]", '"none"'),
        OBJECTION[:-20],
        f"The fixture holds {APPROVAL}. My review: {OBJECTION[:-20]}",
        '{"a":' * 2000,
        review_prompt("review", "", Changes("the working tree"), 1000)[0],
    ],
    ids=lambda answer: answer[:30],
)
def test_an_answer_without_a_whole_review_is_never_a_pass(answer):
    with pytest.raises(ReconcileError, match="no readable review"):
        parse_review(answer)


@pytest.mark.parametrize(
    ("finding", "place"),
    [
        ({"file": "a.py", "line": "12-14"}, ("a.py", 12)),
        ({"path": "a.py", "line_start": 3}, ("a.py", 3)),
        ({"file": "a.py:7"}, ("a.py", 7)),
        ("only words", (None, None)),
    ],
)
def test_a_findings_place_is_read_as_models_write_it(finding, place):
    [found] = parse_review(json.dumps({**REVIEW, "findings": [finding]}))["findings"]
    assert (found["file"], found["line"]) == place
