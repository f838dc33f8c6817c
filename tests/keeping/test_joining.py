"""Two changes to a profile's YAML, joined by key."""

import pytest

from reconciler.documents import yaml_text
from reconciler.documents.values import MISSING
from reconciler.editing.pushing.merging import joined, with_comments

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
    assert joined(base, mine, theirs, lambda *_sides: "CONFLICT") == expected


@pytest.mark.parametrize("is_removed", [True, False])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("address", "change"), [("packages/npm:@a/b", {"packages": ["npm:@a/b@2"]}), ("mcp/a", {"mcp": {"a": {"x": 1}}})]
)
def test_a_setups_omit_against_a_change_of_that_thing_is_a_conflict(address, change, step, is_removed):
    def settle(_path, _base, mine, theirs):
        return MISSING if is_removed else theirs if mine is MISSING else mine

    base, removing, changing = ({"setups": {"work": each}} for each in ({}, {"ownership": {address: "omit"}}, change))
    assert joined(base, *[removing, changing][::step], settle) == (removing if is_removed else changing)


def test_my_new_comments_go_to_their_lines():
    base, mine, theirs = b"a: 1\nb: 2\n", b"# first\na: 1\nb: 2  # mine\n", b"b: 2  # theirs\r\na: 1\r\n"
    assert with_comments(base, mine, theirs) == b"# mine\r\nb: 2  # theirs\r\n# first\r\na: 1\r\n"
