"""The YAML header of a skill or a template, cut out and judged as pi does.

pi reads it with the npm package `yaml`. We have libyaml, which follows an older standard and is both stricter and more
lenient, so this module makes up the difference. tests/conformance holds it to pi.
"""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

import yaml

from reconciler.documents import yaml_text
from reconciler.documents.values import Json
from reconciler.documents.yaml_text import YamlError, indent_of

SKILL_FILE = "SKILL.md"
# What JavaScript's `trim` removes.
_BLANKS = " \t\n\v\f\r\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200B)))


class Header(NamedTuple):
    fields: dict[str, Json]
    fault: yaml_text.YamlError | None = None  # why pi would drop the file
    doubt: str = ""  # why pi might


_NO_HEADER = Header({})
# The usual header, whose text YAML can read in only one way, needs no parser. With 5,000 skills the parser would
# add about a tenth to `--check`, which is all the room that its target in the benchmark leaves.
_WORDS = rb"(?![Tt][Rr][Uu][Ee]\n|[Ff][Aa][Ll][Ss][Ee]\n|[Nn][Uu][Ll][Ll]\n)([A-Za-z][-\w ,.()'/]*)(?<! )\n"
_SIMPLE = re.compile(rb"---\nname: %sdescription: %s---" % (_WORDS, _WORDS))
_LIKELY_FIELD = r"""(?m)^ *["']?(name|description)["']?[ \t]*:\s+["']?(.*?)["']?[ \t]*(?: #.*)?$"""


def read_header(data: bytes) -> Header:
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        return Header({}, yaml_text.YamlError("the file is saved as UTF-16", hint="save it as UTF-8"))
    if not data.startswith((b"---", b"\xef\xbb\xbf---")):
        return _NO_HEADER
    if simple := _SIMPLE.match(data):
        return Header({"name": simple[1].decode(), "description": simple[2].decode()})
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
    end = text.find("\n---", 3)
    return _parse(text[4:end]) if text.startswith("---") and end >= 0 else _NO_HEADER


@lru_cache(maxsize=20_000)  # An installed copy has the same header as its source, so each comes here twice.
def _parse(text: str) -> Header:
    try:
        return Header(_read_yaml(text))
    except Unsure as error:
        doubt = f"pi may drop it, for its frontmatter at line {error.position[0] + 1}: {error}"
        return Header(dict(re.findall(_LIKELY_FIELD, text)), doubt=doubt)
    except yaml_text.YamlError as error:
        line, column = error.position
        return Header({}, yaml_text.YamlError(f"invalid frontmatter: {error}", (line + 1, column), error.hint))


def skill_fault(header: Header) -> yaml_text.YamlError | None:
    description = header.fields.get("description")
    if header.fault or (isinstance(description, str) and description.strip(_BLANKS)):
        return header.fault
    hint = "start the file with a line `---`, then `name:` and `description:` lines, then `---`"
    return yaml_text.YamlError("its frontmatter has no `description` text", hint=hint)


def skill_name(header: Header, path: str) -> str:
    name = header.fields.get("name")
    return name if isinstance(name, str) and name else os.path.basename(os.path.dirname(path))


def is_standard_skill_name(name: str) -> bool:
    return len(name) <= 64 and bool(re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name))


# libyaml refuses these or takes them for line ends, while to pi they are letters. Each gets a private-use stand-in.
_ODD = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_STAND_INS = 0xF0000
_SURROGATES = re.compile(r"(?:\\u[dD][89a-fA-F][0-9a-fA-F]{2})+")
_NOT_TEXT = object()


class Unsure(YamlError):
    """We cannot read it, but pi may."""


def _read_yaml(text: str) -> dict[str, Json]:
    """The top-level fields that hold text. A `YamlError` other than `Unsure` means that pi refuses the header."""
    readable = _ODD.sub(lambda found: chr(_STAND_INS + ord(found[0])), text.removeprefix("\ufeff"))
    readable = _SURROGATES.sub(_joined, readable)
    lines = readable.split("\n")
    reader = _HeaderReader(lines)
    try:
        value = yaml_text.read_events(readable, reader.document)
    except YamlError as error:
        if not reader.has_refused and _may_be_valid_for_pi(error, lines):
            raise Unsure(str(error), error.position, error.hint) from None
        raise
    fields = value if isinstance(value, dict) else {}
    return {key: _restored(each) for key, each in fields.items() if isinstance(key, str) and isinstance(each, str)}


def _joined(escapes: re.Match[str]) -> str:
    """JSON writes an emoji as two escapes, and libyaml takes neither."""
    return bytes.fromhex(escapes[0].replace("\\u", "")).decode("utf-16-be", "replace")


def _restored(text: str) -> str:
    return re.sub("[\U000f0000-\U000fffff]", lambda found: chr(ord(found[0]) - _STAND_INS), text)


def _may_be_valid_for_pi(error: YamlError, lines: list[str]) -> bool:
    """Whether libyaml has stumbled over something that the newer standard allows."""
    line = lines[min(error.position[0], len(lines)) - 1]
    if "alias" in str(error):
        return any(re.search(r"(^|[\s\[{,])&", each) for each in lines)
    return bool(re.search(r"\btag\b|anchor|limit", str(error)) or re.search(_NEWER_SYNTAX, line))


# A tab after a space or a sign, an empty key, an anchor or tag with odd letters, `?` or `:` in brackets.
_NEWER_SYNTAX = r"^ +\t|^\s*[-?:]\t|^[\s-]*:(\s|$)|(^|[:-]\s)\s*[&!]\S|[\[{,]\s*[?:]|:[\]},?\[{]"


class _HeaderReader:
    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self.has_refused = False

    def document(self, events: Iterator[Any]) -> Any:
        self.events = events
        self.anchors: dict[str, Any] = {}
        next(events)
        if isinstance(next(events), yaml.StreamEndEvent):
            return None
        value = self.node(next(events), -1, 0, 0)
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                raise self.refusal("a second YAML document starts here", len(self.lines) - 1, "remove the `...`")
        return value

    def refusal(self, message: str, line: int, hint: str, column: int = 0) -> YamlError:
        self.has_refused = True
        return YamlError(message, (line + 1, column + 1), hint)

    def node(self, event: Any, indent: int, brackets: int, depth: int) -> Any:
        """`indent` is that of the block around it, and `brackets` counts the open ones."""
        start = event.start_mark
        if depth > yaml_text.DEPTH_LIMIT:
            raise YamlError(f"nested deeper than the limit of {yaml_text.DEPTH_LIMIT} levels")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                hint = "put quotes round text that starts with `*`"
                raise self.refusal(f"*{event.anchor} names no anchor above it", start.line, hint, start.column)
            return self.anchors[event.anchor]
        if "!" in (event.tag or "")[1:]:
            raise Unsure("a tag has an unusual name", (start.line + 1, start.column + 1))
        if event.anchor:
            self.anchors[event.anchor] = _NOT_TEXT
            if re.match(r"&[-\w]+[:?%@`]", self.lines[start.line][start.column :]):
                raise Unsure("an anchor has an unusual name", (start.line + 1, start.column + 1))
        if not isinstance(event, yaml.ScalarEvent):
            return self.collection(event, indent, brackets, depth)
        self.check_scalar(event, indent, brackets)
        value = _scalar(event)
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def collection(self, event: Any, indent: int, brackets: int, depth: int) -> Any:
        is_map = isinstance(event, yaml.MappingStartEvent)
        if event.flow_style:
            self.check_comment_after(event.end_mark)
            inner = indent, brackets + 1, depth + 1
        else:
            # The event ends at the first key or dash, but after the dash where a list is not indented.
            end = event.end_mark
            is_past_dash = not is_map and self.lines[end.line][: end.column].strip() == "-"
            is_past_dash = is_past_dash and self.lines[end.line][end.column : end.column + 1] != "-"
            inner = end.column - is_past_dash, 0, depth + 1
        members: dict[Any, Any] = {}
        while not isinstance(child := next(self.events), yaml.CollectionEndEvent):
            mark, key = child.start_mark, self.node(child, *inner)
            if not is_map:
                continue
            if isinstance(child, yaml.CollectionStartEvent) and not inner[1]:
                raise Unsure("a key is in brackets", (mark.line + 1, mark.column + 1))
            if key is _NOT_TEXT or isinstance(key, dict) or isinstance(child, yaml.AliasEvent):
                key = object()  # pi compares only plain keys
            if key in members:
                raise self.refusal(f"duplicate key `{child.value}`", mark.line, "keep one", mark.column)
            members[key] = self.node(next(self.events), *inner)
        if event.flow_style and not brackets:
            self.check_continued(event.start_mark.line, child.end_mark, indent, is_bracket=True)
        if event.flow_style:
            self.check_comment_after(child.end_mark)
        return members if is_map else _NOT_TEXT

    def check_scalar(self, event: Any, indent: int, brackets: int) -> None:
        start, end = event.start_mark, event.end_mark
        is_quoted = event.style in ("'", '"')
        if is_quoted or brackets:
            self.check_comment_after(end)
        if is_quoted:
            self.check_continued(start.line, end, indent, is_bracket=False)
        elif event.style:
            if re.match(r"[|>][-+\d]*#", self.lines[start.line][start.column :]):
                raise self.refusal("a comment needs a space before it", start.line, "add one")
            # pi reads on into a line that starts with a tab, and then finds it too little indented.
            block = self.lines[start.line + 1 : end.line + 1]
            needed = yaml_text.block_indent(block, event.value) or indent + 1
            for number, line in enumerate(block, start.line + 1):
                if indent_of(line) < needed and line.lstrip(" ").startswith("\t"):
                    raise self.refusal(
                        "a tab is used to indent, which YAML does not allow", number, "indent with spaces"
                    )
        elif not event.value and any(
            line.lstrip(" ").startswith("\t") for line in takewhile(_is_blank_or_comment, self.lines[end.line + 1 :])
        ):
            raise Unsure("a line with a tab follows an empty value", (end.line + 2, 1))
        elif brackets and event.value == "-" and self.lines[end.line][end.column : end.column + 1] in ",]}":
            raise self.refusal("a lone `-` cannot stand in brackets", start.line, "put quotes round it", start.column)

    def check_continued(self, first: int, end: Any, indent: int, *, is_bracket: bool) -> None:
        """Quotes and brackets that go on in later lines must be indented there. A last bracket need not be."""
        for number in range(first + 1, min(end.line + 1, len(self.lines))):
            line = self.lines[number]
            text = line.lstrip(" ")
            if not text or indent_of(line) > indent:
                continue
            if is_bracket and (text.lstrip("\t")[:1] in ("", "#")):
                continue
            if is_bracket and number == end.line and end.column == indent_of(line) + 1 == indent + 1:
                continue
            what = "brackets" if is_bracket else "quotes"
            raise self.refusal(
                f"a line inside {what} is not indented", number, "start it with more spaces than its key"
            )

    def check_comment_after(self, end: Any) -> None:
        if end.line < len(self.lines) and re.match(r"(\s*,)?#", self.lines[end.line][end.column :]):
            raise self.refusal("a comment needs a space before it", end.line, "add one", end.column)


def _is_blank_or_comment(line: str) -> bool:
    return line.strip()[:1] in ("", "#")


def _scalar(event: Any) -> Any:
    """A scalar's value: a `str` for text, and otherwise a stand-in that is only good for finding duplicate keys."""
    text, tag = event.value, (event.tag or "").removeprefix("tag:yaml.org,2002:")
    if tag in ("binary", "timestamp"):
        return _NOT_TEXT
    is_typed = tag in ("int", "float", "bool", "null") if event.tag else not event.style
    if not is_typed or yaml_text.is_plain_text(text):
        return text
    value = yaml_text.load(text or "~", json_only=False).value
    kind = "null" if value is None else type(value).__name__
    if tag and tag != kind:  # a tag that does not fit is passed over
        return text
    return kind == "bool", value
