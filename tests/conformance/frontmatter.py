"""Awkward headers: does pi load the file as a skill, under which name, and as a template?"""

from pathlib import Path

from reconciler.pi import frontmatter
from tests.conformance.outcome import UNSURE, Outcome, outcome

SEEDS = 1500

_PLAIN = ["Sort the imports.", "tidy", "Use when asked, or not", "naïve 日本語 🎉"]
# Values of one line, with a broken bar or a line end between them.
_AWKWARD = r"""
Use when: asked¦ends in:¦a #b¦a#b¦http://x.test/a¦C:\dir¦it's¦say "hi"¦"a" b¦'a' b¦"a"#c¦"a" #c¦'it''s'¦'it's'
""¦" "¦¦~¦null¦true¦yes¦No¦12¦1.5¦0x1F¦0o7¦1e3¦.inf¦1_000¦2024-01-01¦12:30¦=¦<<¦-¦- a¦-a¦?¦? a¦?a¦:a¦@me
`code` it¦%d¦,a¦]¦}¦*bold*¦**bold** x¦*a¦&a x¦&a¦& b¦&a.b x¦!tag x¦!tag¦! x¦!¦!!str 12¦!!int 12¦!!int x
!!float 1¦!!null¦!!binary aGk=¦!a!b x¦![x](y)¦[a, b]¦[a, b,]¦[a,, b]¦[a] [b]¦[a] b¦[file]¦[a]#c¦[a: b]¦[a:b]
[-]¦[-a]¦[a?]¦[?a]¦[:a]¦[a:]¦[*]¦[*.ts]¦[http://x.test]¦[a¦[]¦{}¦{a: 1}¦{a: 1, a: 2}¦{a}¦{{name}}¦{{a}} b
{"a":1}¦{a:1}¦<file> [x]¦"\q"¦"\/"¦"\ud83c\udf89"¦"\x41"¦"\0"¦"\ "¦"\_"¦"\u12"¦"\'"¦"\ufeff"¦"\x1f"¦|¦>¦> text
| text¦|#c¦"open¦'open¦...¦---¦a --- b¦Bash(git add:*), Read¦Bash(git: x)
"""
_LONG = [
    *(
        "\n\t",
        "\n\t\n  a: b",
        "\n\t# c",
        "\n\t\n  one",
        "\n\t\n- a",
        "[a,#\n b]",
        "[#\n a]",
        "&a: b",
        "!!!int x",
        "\n \t",
    ),
    *('"one,\ntwo"', '"one,\n two"', '"one,\n\n  two"', "'one\ntwo'", "'one\n  two'", '"one\n\ttwo"', '"one\n"'),
    *(
        '"one\\\n  two"',
        "[one,\ntwo]",
        "[one,\n two]",
        "[\n  one\n]",
        "[[\n  one\n]]",
        "{\n  a: 1,\n}",
        "{a: 1,\nb: 2}",
    ),
    *("[one,\n# c\n two]", "[one,\n\ttwo]", "one\n  two", "one\ntwo", "one\n\ttwo", "one\n  \ttwo", "one\n  b: c"),
    *("one # c\n  two", "\n  one", "\none", '\n  "one\n two"', '\n"one"', "\n- a\n- b", "\n  - a\n - b", "\n-\ta"),
    *("\n\t- a", '\n- "a\n b"', '\n- "a\nb"', '\n  - "a\n  b"', "\n  - [a,\n   b]", "\n  - k: [a,\n    b]", "\n\ta: b"),
    *("\n  a: 1\n  a: 2", "\n  1: a\n  01: b", '\n  1: a\n  "1": b', '\n  a: "x\n  y"', "\n  a: [\n    x\n  ]"),
    *(
        "\n  a: [\n    x\n]",
        "|\n  one\n  two",
        ">-\n  one\n\n  two",
        "|\n    one\n  two",
        "|\none",
        "|2\n   one",
        "|0\n a",
    ),
    *(
        "|\n\tone",
        "|\n  \tone",
        "|\n  one\n\ttwo",
        "|\n  one\n\t",
        "|\n  one\n \t\n  two",
        "|\n    \n  one",
        "|+\n",
        "> # c\n a",
    ),
    *(
        "a\tb",
        "a\t",
        "\ta",
        "a\x1b[0m",
        "a\x7f",
        "a\x85b",
        "a\u2028b",
        "a\x0cb",
        "a\0b",
        "\xa0",
        "a\ufeffb",
        "x" * 1100,
    ),
]
_VALUES = _AWKWARD.strip().replace("\n", "¦").split("¦") + _LONG
_KEYS = ["tags", "metadata", "allowed-tools", "argument-hint", "license", "name", '"name"', "1", "<<", "a b", "[a]", ""]
_COLONS = [":", ":\t", " : ", ":  ", ":\xa0", "："]  # noqa: RUF001
_LINES = ["", " ", "\t", " \t", "# c", "\t# c", "  # c", "...", "text", "- a", "? a", "%YAML 1.2", " ---", "<<: *a"]
_OPENINGS = ["--- \n", "---\n\n", "----\n", "---yaml\n", "--- # c\n", "\n---\n", "\ufeff---\n", "---", " ---\n", ""]
_CLOSINGS = ["\n---", "\n----\n", "\n--- x\n", "\n...\n", "\n", "\n\n---\n"]


def generate(random, folder, _shipped):
    def rarely(odds, choices, usual):
        return random.choice(choices) if random.random() < odds else usual

    def field(key, odds):
        return key + rarely(0.04, _COLONS, ": ") + rarely(odds, _VALUES, random.choice(_PLAIN))

    lines = [field("name", 0.15), field("description", 0.5)]
    if random.random() < 0.5:
        lines.insert(random.randrange(3), field(rarely(0.3, _KEYS, "tags"), 0.9))
    if random.random() < 0.2:
        lines.insert(random.randrange(len(lines) + 1), random.choice(_LINES))
    header = "\n".join(rarely(0.01, [" ", "\t"], "") + line for line in lines)
    while random.random() < 0.25:  # a slip of the hand
        at = random.randrange(len(header))
        header = (
            header[:at]
            + random.choice([*" \t\n\"'#:-?,[]{}|>&*!%\\", "", "\n  ", ": "])
            + header[at + random.randrange(2) :]
        )
    if random.random() < 0.04:
        header = "  " + header.replace("\n", "\n  ")
    text = rarely(0.06, _OPENINGS, "---\n") + header + rarely(0.06, _CLOSINGS, "\n---\n") + "Steps.\n"
    text = text.replace("\n", rarely(0.1, ["\r\n", "\r"], "\n"))
    (folder / "SKILL.md").write_bytes(text.encode(rarely(0.03, ["cp1252"], "utf-8"), "replace"))
    return {"file": str(folder / "SKILL.md")}


def compare(case, verdict, _pi):
    data = Path(case["file"]).read_bytes()
    header = frontmatter.read_header(data)
    name = None if frontmatter.skill_fault(header) else frontmatter.skill_name(header, case["file"])
    if header.doubt and (name or not verdict["skill"]):
        return Outcome(UNSURE)
    sort = "loaded" if verdict["skill"] else "no description" if verdict["template"] else "invalid"
    return outcome(sort, data, {"skill": name, "template": not header.fault}, verdict)
