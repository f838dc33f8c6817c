import pytest

from reconciler.documents.yaml_text import YamlError, load


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a: 1\n\t\n", 1),
        ("\t\na: 'x'\n \t \n", "x"),
        ("a: [1]\n\t# why\n", [1]),
        ("a:\t1\t# why\n\t\n", 1),
        ("a:\n  -\tx\n  - \t{k: 1}\n  -\t# why\n    k: 2\n", ["x", {"k": 1}, {"k": 2}]),
        ("a: [x\n\t\n  ]\n", ["x"]),
        ("a: x\n\t\n  z\n", "x\nz"),
        ('\t\na: "x\n  -\tz"\n', "x -\tz"),
        ("a: |\n  x\n\t\t\t\n", "x\n"),
        ("a: |\n  x\n\t# why\n", "x\n"),
        ("\t\na: |\n  x\n  \t\n  \t# text\n  -\tz\n", "x\n\t\n\t# text\n-\tz\n"),
    ],
)
def test_tabs_that_do_not_indent_are_read(text, value, newline):
    root = load(("\ufeff" + text + "b:  2\n\t").replace("\n", newline).encode())
    assert root.value == {"a": value, "b": 2}
    assert root.children["b"].position == (text.count("\n") + 1, 5)


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"a:\n\t\n\tb: 1\n", "a tab is used to indent"), (b"a: 1\n\t\na: 2\n", "duplicate key")],
)
def test_a_fault_after_a_spare_tab_is_reported_in_its_place(data, message):
    with pytest.raises(YamlError, match=message) as caught:
        load(data)
    assert caught.value.position[0] == 3
