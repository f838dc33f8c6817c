"""Two changes to a profile's YAML, joined by key."""

import pytest

from reconciler.documents import by_key, yaml_text
from reconciler.editing.pushing.merging import WHOLE_THINGS, name_of_item

ROWS = [
    ("packages: [a]", "{}", "packages: [a, b]", "packages: [b]"),
    ("packages: ['npm:a@1']", "packages: ['npm:a@2']", "packages: ['npm:a@3']", "packages: [CONFLICT]"),
    ("skills: [a, b]", "skills: [b, a]", "skills: [a, b, c]", "skills: [b, a, c]"),
    ("m: [{id: a}]", "m: [{id: a, x: 1}]", "m: [{id: a, y: 2}, b]", "m: [{id: a, x: 1, y: 2}, b]"),
    ("mcp: {a: {args: [x]}}", "mcp: {a: {args: [x, y]}}", "mcp: {a: {args: [x, z]}}", "mcp: {a: {args: CONFLICT}}"),
    ("mcp: {a: {x: 1, y: 2}}", "mcp: {}", "mcp: {a: {x: 1, y: 2, z: 3}}", "mcp: {a: CONFLICT}"),
    ("settings: {retry: {a: 1}}", "settings: {}", "settings: {retry: {a: 1, b: 2}}", "settings: {retry: {b: 2}}"),
    ("setups: {a: {x: 1}}", "{}", "setups: {a: {x: 1, y: 2}}", "setups: {a: CONFLICT}"),
    ("{}", "settings: {a: 1}", "settings: {a: true, b: 2}", "settings: {a: CONFLICT, b: 2}"),
]


@pytest.mark.parametrize("texts", ROWS, ids=lambda texts: texts[-1])
def test_only_one_value_that_both_changed_is_a_conflict(texts):
    base, mine, theirs, expected = (yaml_text.load(text.encode()).value for text in texts)
    assert by_key.joined(base, mine, theirs, name_of_item, lambda *_sides: "CONFLICT", WHOLE_THINGS) == expected


def test_my_new_comments_go_to_their_lines():
    base, mine, theirs = b"a: 1\nb: 2\n", b"# first\na: 1\nb: 2  # mine\n", b"b: 2  # theirs\r\na: 1\r\n"
    assert by_key.with_comments(base, mine, theirs) == b"# mine\r\nb: 2  # theirs\r\n# first\r\na: 1\r\n"
