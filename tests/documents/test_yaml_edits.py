from pathlib import Path

import pytest

from reconciler.documents import yaml_editor, yaml_text
from reconciler.documents.yaml_editor import EditRefused, edit
from reconciler.documents.yaml_edits import Append, Comment, Delete, Set
from reconciler.documents.yaml_layout import Layout

KEY = {"fromEnv": "KEY"}
SHARED = "a: &base\n  x: 1\n  list: [p]\nb:\n  <<: *base\n  z: 2\nc: *base\n"
EXAMPLES = Path(__file__).parents[2] / "examples"


def edited(text, *edits):
    return edit(text.encode(), edits).decode()


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        ("a:   1   # why\nb: 2\n", Set(("a",), 5), "a:   5   # why\nb: 2\n"),
        ("a: 0x10\nb: ~\n", Set((), {"b": None, "a": 16.0}), "a: 0x10\nb: ~\n"),
        ("a: 'x'\n", Set(("a",), "it's"), "a: 'it''s'\n"),
        ('a: "x"\n', Set(("a",), "y"), 'a: "y"\n'),
        ('a: "1"\n', Set(("a",), 1), "a: 1\n"),
        ("a: some words\n", Set(("a",), "más words"), "a: más words\n"),
        ("a: 1.9.0\n", Set(("a",), "1.10"), 'a: "1.10"\n'),
        ("a: x\n", Set(("a",), "b: c"), 'a: "b: c"\n'),
        ("a: x\n", Set(("a",), "off"), 'a: "off"\n'),
        ("a: [x]\n", Set(("a", 0), "p, q"), 'a: ["p, q"]\n'),
        ("a: !!str 1\n", Set(("a",), 2), "a: 2\n"),
        ("a: &unused x\n", Set(("a",), "z"), "a: &unused z\n"),
        ("a:  # none\n", Set(("a",), 1), "a: 1  # none\n"),
        ("a: {x, z: }\n", Set(("a",), {"x": 1, "z": 2}), "a: {x: 1, z: 2 }\n"),
        ("a: [k: 1]\n", Set(("a", 0, "j"), 2), "a: [{k: 1, j: 2}]\n"),
        ("\ufeff---\r\né: 😀\r\nb: 1", Set(("b",), 2), "\ufeff---\r\né: 😀\r\nb: 2"),
        ("a: 1\n\t\n\t# c\nb: 1\n", Set(("b",), 2), "a: 1\n\t\n\t# c\nb: 2\n"),
        ("a: x  # c\nb: 1\n", Set(("a",), "one\ntwo\n"), "a: |  # c\n  one\n  two\nb: 1\n"),
        ("a: |  # c\n     one\n\nb: 1\n", Set(("a",), "one\n\ntwo"), "a: |-  # c\n     one\n\n     two\n\nb: 1\n"),
        ("a: >\n  one\n", Set(("a",), "two\nthree\n"), "a: >\n  two\n\n  three\n"),
        ("a: |\n  one\nb: 1\n", Set(("a",), 3), "a: 3\nb: 1\n"),
        ("a: x\n    # deep\n", Set(("a",), "p\nq\n"), 'a: "p\\nq\\n"\n    # deep\n'),
        ("a:  # c\n  x: 1\nb: 1\n", Set(("a",), "z"), "a: z  # c\nb: 1\n"),
        ("a:  # c\nb: 1\n", Append(("a",), "z"), "a:  # c\n  - z\nb: 1\n"),
        ("m:\n  - s  # c\n", Set(("m", 0), {"id": "s", "k": 1}), "m:\n  - id: s  # c\n    k: 1\n"),
        ("- &p\n  k: 1\n", Set((0,), [1]), "- &p\n  - 1\n"),
        ("a:\n  x: 1  # one\n  w: 2\n", Set(("a",), {"z": 3, "x": 1}), "a:\n  x: 1  # one\n  z: 3\n"),
        ("- a  # 1\n- b  # 2\n- c  # 3\n", Set((), ["z", "a", "c"]), "- z\n- a  # 1\n- c  # 3\n"),
        ("- {id: a}  # 1\n- {id: b}  # 2\n", Set((), [{"id": "b", "k": 1}]), "- {id: b, k: 1}  # 2\n"),
        ("a:\n  - x\n  # on z\n  - z\n", Set(("a",), ["x", "w", "z"]), "a:\n  - x\n  - w\n  # on z\n  - z\n"),
        ("a:\n  # on x\n  - x\n", Set(("a",), ["w", "x"]), "a:\n  - w\n  # on x\n  - x\n"),
        ("a: [x, z]\n", Set(("a",), ["x", "w", "z"]), "a: [x, w, z]\n"),
        ("# top\na: 1  # gone\n# stays\nb: 2\n", Delete(("a",)), "# top\n# stays\nb: 2\n"),
        ("a:\n  x: 1\n  # z: 2\nb: 2\n", Delete(("a",)), "b: 2\n"),
        ("a: 1\n\nb: 2\n\nc: 3\n", Delete(("b",)), "a: 1\n\nc: 3\n"),
        ("a:  # c\n  - x\n", Delete(("a", 0), prune=True), "a: []  # c\n"),
        ("a:\n  b:\n    c: 1\nd: 1\n", Delete(("a", "b", "c")), "a:\n  b: {}\nd: 1\n"),
        ("a:\n  b:\n    c: 1\nd: 1\n", Delete(("a", "b", "c"), prune=True), "d: 1\n"),
        ("- id: a  # gone\n  k: 1\n", Delete((0, "id")), "- k: 1\n"),
        ("a: [x, z]  # c\n", Delete(("a", 0)), "a: [z]  # c\n"),
        ("a: [\n  x,  # 1\n  z  # 2\n]\n", Delete(("a", 0)), "a: [\n  z  # 2\n]\n"),
        ("a: 1\n", Delete(("b", 3)), "a: 1\n"),
        ("a: |\n  x\nb: 1", Delete(("b",)), "a: |\n  x\n"),
        ("- |\n  x", Append((), 1), "- |-\n  x\n- 1\n"),
        (SHARED, Set(("b", "x"), 5), SHARED.replace("z: 2\n", "z: 2\n  x: 5\n")),
        (SHARED, Append(("b", "list"), "q"), SHARED.replace("z: 2\n", "z: 2\n  list: [p, q]\n")),
        (SHARED, Set(("c",), 1), SHARED.replace("c: *base", "c: 1")),
        (SHARED, Delete(("c", "list")), SHARED.replace("c: *base", "c:\n  x: 1")),
    ],
)
def test_an_edit_changes_only_its_own_bytes(before, change, after):
    assert edited(before, change) == after


@pytest.mark.parametrize(
    ("before", "path", "value", "after"),
    [
        ("", ("a", "b"), 1, "a:\n  b: 1\n"),
        ("---\n# only\n", ("a",), 1, "---\n# only\na: 1\n"),
        ("a: 1", ("p", 0), "npm:x@1", "a: 1\np:\n  - npm:x@1"),
        ("a: 1\r\n...\r\n", ("p", "q"), "x\nz", "a: 1\r\np:\r\n  q: |-\r\n    x\r\n    z\r\n...\r\n"),
        ("a: 1\r", ("p", 0), "./x", "a: 1\rp:\r  - ./x\r"),
        ("a: 1", ("b",), "x\n", 'a: 1\nb: "x\\n"'),
        ("a: 1\nt: |\n  x", ("b",), 1, "a: 1\nb: 1\nt: |\n  x"),
        ("a: 1\n\nt: |+\n  x\n\n", ("b",), 1, "a: 1\n\nt: |+\n  x\n\nb: 1\n"),
        ("p: []  # c\n", ("p", 0), "x", "p: [x]  # c\n"),
        ("p: { }\n", ("p", "k"), 1, "p: { k: 1 }\n"),
        ("p: [\n]\n", ("p", 0), "x", "p: [\n  x\n]\n"),
        ("p: ['a','b']\n", ("p", 2), "c", "p: ['a','b','c']\n"),
        ("p: { a: 1 }\n", ("p", "b", "c"), 1, "p: { a: 1, b: { c: 1 } }\n"),
        ("p: [\n  a  # c\n]\n", ("p", 1), "b", "p: [\n  a,  # c\n  b\n]\n"),
        ("p: [\n  a,\n]\n", ("p", 1), "b", "p: [\n  a,\n  b,\n]\n"),
        ("p: [a,\n    b]\n", ("p", 2), "c", "p: [a,\n    b,\n    c]\n"),
        ('{\n  "a": 1\n}\n', ("p", 0), "x", '{\n  "a": 1,\n  "p": ["x"]\n}\n'),
        ("p:\n- a\n# on q\nq: 1\n", ("p", 1), "b", "p:\n- a\n- b\n# on q\nq: 1\n"),
        ("p:\n- a\n", ("q", 0), "b", "p:\n- a\nq:\n- b\n"),
        ("a:\n    b: 1\n", ("c", "d", 0), 1, "a:\n    b: 1\nc:\n    d:\n        - 1\n"),
        ("a: 1\n\nb:\n  c: 1\n  # d: 2\n", ("e",), 1, "a: 1\n\nb:\n  c: 1\n  # d: 2\n\ne: 1\n"),
        ("m:\n  - {id: a}\n", ("m", 1), {"id": "b"}, "m:\n  - {id: a}\n  - {id: b}\n"),
        ("m:\n-   id: a\n", ("m", 1), {"id": "b", "k": 1}, "m:\n-   id: a\n-   id: b\n    k: 1\n"),
    ],
)
def test_new_text_follows_the_file_and_deleting_it_gives_the_file_back(before, path, value, after):
    assert edited(before, Set(path, value)) == after
    assert edited(after, Delete(path, prune=True)) == before


@pytest.mark.parametrize(
    ("before", "path", "added"),
    [
        ("p:\n  api: x\n@q: 1\n", ("p", "apiKey"), "  # apiKey: {fromEnv: KEY}\n"),
        ("p:\n  api: x\n@", ("p", "headers", "X-Key"), "  # headers: {X-Key: {fromEnv: KEY}}\n"),
        ("p: {api: x}\n@q: 1\n", ("p", "apiKey"), "  # apiKey: {fromEnv: KEY}  # This goes into the brackets above.\n"),
        ("p:\n  h:\n    a: 1\n    # k: 1\n@", ("p", "k"), "  # k: {fromEnv: KEY}\n"),
        ("p:\n  # apiKey: {fromEnv: OTHER}\n  api: x\n@", ("p", "apiKey"), ""),
        ("p:\n  api: x\n  # env:\n  #   A: 1\n  #   B: 2\n@", ("p", "env", "B"), ""),
        ("p:\n  apiKey: $KEY\n@", ("p", "apiKey"), ""),
    ],
)
def test_a_commented_entry_is_added_once(before, path, added):
    after = edited(before.replace("@", ""), Comment(path, KEY))
    assert after == before.replace("@", added)
    assert edited(after, Comment(path, KEY)) == after


@pytest.mark.parametrize(
    ("text", "change", "line", "message"),
    [
        (SHARED, Set(("a", "x"), 2), 5, "`b/x` is shared through *base on line 5"),
        (SHARED, Append(("a", "list"), "q"), 5, "`b/list` is shared through *base"),
        (SHARED, Delete(("b", "x")), 5, "`b/x` is shared through *base"),
        (SHARED.replace("z: 2", "x: 2"), Delete(("b", "x")), 5, "`b/x` is shared through *base"),
        (SHARED, Delete(("a",)), 5, "`a` holds the anchor &base, which line 5 needs"),
        ("a: &v 1\nb: [*v]\n", Set(("a",), 2), 2, "`b/0` is shared through *v"),
        ("z: 1\na: x\n", Set(("a", "b"), 1), 2, "`a` is not a map"),
        ("a: {}\n", Append(("a",), 1), 1, "`a` is not a list"),
        ("a: []\n", Set(("a", 2), 1), 1, "`a` has no item 2"),
        ("a: 1\n", Set(("a",), "\0"), 1, "`a` would not read back"),
    ],
)
def test_a_refusal_has_the_line_and_a_remedy(text, change, line, message):
    with pytest.raises(EditRefused) as caught:
        edited(text, change)
    assert message in str(caught.value)
    assert caught.value.position[0] == line
    assert caught.value.hint


def test_an_anchor_changes_when_all_that_share_it_are_to_change():
    assert edited(SHARED, *(Set((name, "x"), 7) for name in "abc")) == SHARED.replace("x: 1", "x: 7")


def test_a_new_map_leaves_room_for_its_commented_entry():
    after = edited("p:\n  a: {api: x}\n", Set(("p", "b"), {"api": "z"}), Comment(("p", "b", "apiKey"), KEY))
    assert after == "p:\n  a: {api: x}\n  b:\n    api: z\n    # apiKey: {fromEnv: KEY}\n"


def test_utf_16_stays_utf_16():
    assert edit("\ufeffa: é\n".encode("utf-16-le"), [Set(("b",), 1)]) == "\ufeffa: é\nb: 1\n".encode("utf-16-le")


def test_an_invalid_file_gets_the_reader_s_error():
    with pytest.raises(yaml_text.YamlError, match="duplicate key"):
        edited("a: 1\na: 2\n", Set(("b",), 1))


@pytest.mark.parametrize("name", ["starter/pi.yaml", "gitops/pi.yaml", "team/base.yaml", "team/laptop.yaml"])
def test_a_package_is_added_to_an_example_and_removed_again(name):
    before = (EXAMPLES / name).read_bytes()
    after = edit(before, [Append(("packages",), "npm:new@1.0.0")])
    packages = yaml_text.load(after).value["packages"]
    assert packages[-1] == "npm:new@1.0.0"
    assert edit(after, [Delete(("packages", len(packages) - 1), prune=True)]) == before


ROWS = "rows:\n" + "".join(f"  - id: m{number}  # row {number}\n    size: 1\n    old: x\n" for number in range(40))
BATCHES = {
    "values": [Set(("rows", number, "size"), number) for number in range(40)],
    "fields": [each for n in range(40) for each in (Set(("rows", n, "new"), n), Delete(("rows", n, "size")))],
    "items": [Append(("rows",), {"id": f"n{number}", "size": 2}) for number in range(40)],
    "removals": [Delete(("rows", number)) for number in reversed(range(5, 40))],
}


@pytest.mark.parametrize("name", [*BATCHES, "dependent"])
def test_a_batch_is_parsed_once_and_gives_what_its_edits_give_one_by_one(name, monkeypatch):
    dependent = [Delete(("rows", 0)), Delete(("rows", 0)), Set(("a", "b"), 1), Set(("a", "c"), 2), Delete(("a", "b"))]
    batch, one_by_one, parses = BATCHES.get(name, dependent), ROWS, []
    for each in batch:
        one_by_one = edited(one_by_one, each)
    monkeypatch.setattr(yaml_editor, "Layout", lambda *given: parses.append(given) or Layout(*given))
    assert edited(ROWS, *batch) == one_by_one
    assert name == "dependent" or len(parses) == 2  # The text as it was, and as it is read back.
