import json

import jsonpatch
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reconciler.documents.block import BlockFormat
from reconciler.documents.formats import Format
from reconciler.documents.parsing import Dialect, DocumentError
from reconciler.documents.values import MISSING, carry, same
from reconciler.pi.files import format_of
from tests.support.effort import cases

LENIENT = Format(Dialect.LINE_COMMENTS)


def edited(text, **changes):
    keyed = {key: value for key, value in (LENIENT.read(text.encode()) | changes).items() if value is not MISSING}
    return LENIENT.write(text.encode(), keyed).decode()


@pytest.mark.parametrize(
    ("before", "changes", "after"),
    [
        ('{\n\t"a": 1.0,\n\t"b": 1e3\n}', {"c": {"d": 1}}, '{\n\t"a": 1.0,\n\t"b": 1e3,\n\t"c": {\n\t\t"d": 1\n\t}\n}'),
        (
            '\ufeff{\r\n    "a": 1\r\n}\r\n',
            {"b": [2]},
            '\ufeff{\r\n    "a": 1,\r\n    "b": [\r\n        2\r\n    ]\r\n}\r\n',
        ),
        ('{\n  "a": 1 // why\n}\n', {"b": 2}, '{\n  "a": 1, // why\n  "b": 2\n}\n'),
        ('{\n  "a": 1,\n}\n', {"b": 2}, '{\n  "a": 1,\n  "b": 2,\n}\n'),
        ('{\n  // one\n  "a": 1, // kept\n  "b": 2\n}', {"b": MISSING}, '{\n  // one\n  "a": 1 // kept\n}'),
        ('{\n  "a": 1, // about a\n  "b": 2\n}', {"a": MISSING}, '{\n  // about a\n  "b": 2\n}'),
        ('{"a":1,"b":2}', {"a": MISSING, "c": [1, 2]}, '{"b":2,"c":[1,2]}'),
        ('{ "a" : 1 }', {"b": "é"}, '{ "a" : 1, "b" : "é" }'),
        ('{\n  "a": 1,\n  "a": 2\n}', {"a": 3}, '{\n  "a": 1,\n  "a": 3\n}'),
        ('{\n  "a": 1,\n  "b": 0,\n  "a": 2\n}', {"a": MISSING}, '{\n  "b": 0\n}'),
        ('{\n  "a": ["x", "y"]\n}', {"a": ["z"]}, '{\n  "a": ["z"]\n}'),
        ('{"url": "http://x//y", "a": true}', {"a": 1}, '{"url": "http://x//y", "a": 1}'),
        ("{}", {"a": 1}, '{\n  "a": 1\n}'),
        ('{"a": 1.0}', {"a": 1}, '{"a": 1.0}'),
    ],
)
def test_an_edit_changes_only_its_own_bytes(before, changes, after):
    assert edited(before, **changes) == after


def test_models_are_edited_by_id_and_keep_their_comments():
    form = format_of("models.json", "/agent")
    text = b'{"providers": {"p": {"models": [\n  {"id": "a"}, // first\n  {"id": "b", "x": 1}, // second\n]}}}'
    keyed = form.read(text)
    del keyed["providers"]["p"]["models"]["a"]
    keyed["providers"]["p"]["models"]["b"]["x"] = 2
    assert (
        form.write(text, keyed)
        == b'{"providers": {"p": {"models": [\n  // first\n  {"id": "b", "x": 2}, // second\n]}}}'
    )


def test_bytes_that_are_not_utf8_survive():
    assert (
        LENIENT.write(b'{"a": "caf\xe9"}', LENIENT.read(b'{"a": "caf\xe9"}') | {"b": 1}) == b'{"a": "caf\xe9", "b": 1}'
    )


@pytest.mark.parametrize(
    ("text", "line", "column", "cause"),
    [
        (b'{\n  // no\n  "a": 1\n}', 2, 3, "comments"),
        (b'{\n  "a": 1,\n}', 3, 1, "trailing comma"),
        (b'{\n  "a": 1\n  "b": 2\n}', 3, 3, "delimiter"),
        (b'{"a": NaN}', 1, 7, "NaN"),
        ("{\u201ca\u201d: 1}".encode(), 1, 2, "straight double quotes"),
        ('{"a": 1}'.encode("utf-16"), 1, 1, "UTF-16"),
        (b" \n", 2, 1, "empty"),
    ],
)
def test_a_strict_file_names_the_place_and_the_cause(text, line, column, cause):
    with pytest.raises(DocumentError, match=cause) as raised:
        Format().read(text)
    assert abs(raised.value.line - line) <= (cause == "trailing comma")  # Python 3.13 points at the comma
    assert raised.value.column == column or cause == "trailing comma"


def test_the_depth_limit_counts_nesting_and_not_brackets():
    def nested(depth):
        return b'{"a": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b', "b": "' + b"[" * 200 + b'"}'

    assert Format().read(nested(100))["b"] == "[" * 200
    with pytest.raises(DocumentError, match="limit of 100"):
        Format().read(nested(101))


keys = st.sampled_from(["a", "b", "c/d", "~", "", "é", 'q"', "// x"])
scalars = st.one_of(st.none(), st.booleans(), st.integers(-5, 5), st.sampled_from(["", "x,]", "//", "\\"]))
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3), max_leaves=8
)
objects = st.dictionaries(keys, values, max_size=5)


def scatter(value, random, comments):
    """JSON with random spaces, line ends, numbered comments and trailing commas."""

    def gap():
        if random.random() < 0.15:
            comments.append(f"// note {len(comments)} ,}}")
            return f" {comments[-1]}\n"
        return random.choice(["", " ", "\n", "\n  ", "\t", "\r\n"])

    if not isinstance(value, dict | list):
        return json.dumps(value)
    named = value.items() if isinstance(value, dict) else ((None, item) for item in value)
    parts = [
        gap() + ("" if key is None else json.dumps(key) + ": ") + scatter(item, random, []) + gap()
        for key, item in named
    ]
    body = ",".join(parts) + ("," if parts and random.random() < 0.3 else "") + gap()
    return f"{{{body}}}" if isinstance(value, dict) else f"[{body}]"


@settings(max_examples=cases(400))
@given(objects, objects, st.randoms(use_true_random=False))
def test_any_edit_gives_its_value_and_its_patch_and_keeps_the_comments(old, new, random):
    comments = []
    text = scatter(old, random, comments).encode()
    written = LENIENT.write(text, new)
    assert same(LENIENT.read(written), new)
    assert same(jsonpatch.apply_patch(old, LENIENT.patch(text, new)), new)
    assert all(comment.encode() in written for comment in comments)


@settings(max_examples=cases(200))
@given(objects, values, st.sampled_from([2, 4, "\t", None]), st.sampled_from(["\n", "\r\n"]))
def test_adding_a_key_and_removing_it_gives_the_same_bytes(old, value, indent, newline):
    text = json.dumps(old, indent=indent).replace("\n", newline).encode()
    assert LENIENT.write(LENIENT.write(text, old | {"new": value}), old) == text


@given(objects, objects, values)
def test_carrying_a_change_keeps_what_the_other_side_added(base, target, theirs):
    merged = carry(base, target, base | {"theirs": theirs}, lambda path: pytest.fail(f"clash at {path}"))
    assert same(merged, target | {"theirs": theirs})


@pytest.mark.parametrize("text", [b"", b"Mine.\n", b"Mine.", b"Mine.\r\nMore.\r\n", b"\xef\xbb\xbfMine.\n\n"])
def test_a_block_comes_and_goes_without_a_trace(text):
    form = BlockFormat()
    written = form.write(text, {"block": "One.\nTwo."})
    assert written.startswith(text)
    assert form.read(written) == {"block": "One.\nTwo."}
    assert form.write(written, {}) == text
