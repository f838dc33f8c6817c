"""YAML 1.2, read from the parser's events so that every value keeps its place and every limit is checked early."""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, TypeVar

import yaml

from reconciler.documents.parsing import Parsed
from reconciler.documents.values import Json, KeyPath, lookup

SIZE_LIMIT = 4 << 20
DEPTH_LIMIT = 64
NODE_LIMIT = 250_000
TEXT_LIMIT = 16 << 20

Position = tuple[int, int]
_CONSTANTS = {"": None, "~": None} | {
    spell(word): value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spell in (str.lower, str.title, str.upper)
}
_NUMBER = re.compile(
    r"(?P<int>[-+]?[0-9]+)|(?P<based>0o[0-7]+|0x[0-9a-fA-F]+)|(?P<special>[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))"
    r"|[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
)
# Tabs on a line that is otherwise blank or a comment, and tabs between a dash and an item that is not a block.
_SPARE_TABS = re.compile(
    r"^(?P<margin> *+)\t[ \t]*+(?=[#\r\n]|$)|^(?P<dash> *+- *+)\t[ \t]*+(?!-\s|[^\s#\[{\"'][^#]*:\s)"
)
_Result = TypeVar("_Result")


class YamlError(ValueError):
    def __init__(self, message: str, position: Position = (1, 1), hint: str = "") -> None:
        super().__init__(message)
        self.position, self.hint = position, hint


@dataclass(slots=True)
class Node:
    """A value and where it was written. `children` mirrors a map's keys or a list's indexes."""

    value: Json
    position: Position
    spelling: str = ""  # A scalar's text as it was typed.
    children: dict[str | int, Node] = field(default_factory=dict)
    key_position: Position | None = None

    def walk(self, keys: KeyPath = ()) -> Iterator[tuple[KeyPath, Node]]:
        """Each node in this one with the keys that lead to it, a map or list after what it holds."""
        for key, child in self.children.items():
            yield from child.walk((*keys, key))
        yield keys, self

    def with_children(self, children: dict[str | int, Node]) -> Node:
        """A copy of this map or list that holds these children instead. A list's items are numbered afresh."""
        if isinstance(self.value, list):
            items = list(children.values())
            return replace(self, value=[item.value for item in items], children=dict(enumerate(items)))
        return replace(self, value={key: child.value for key, child in children.items()}, children=children)


class NumberError(YamlError):
    """`.nan`, `.inf`, or a number too large for JSON."""


def load(data: bytes | str, *, json_only: bool = True, any_number: bool = False) -> Node:
    """Read one document. With `json_only`, tags and values that JSON lacks are refused, numbers unless `any_number`."""
    return read_events(data, lambda events: _Reader(events, json_only, any_number).document())


def odd_numbers(root: Node) -> Iterator[tuple[KeyPath, NumberError]]:
    """What `any_number` let through."""
    return ((keys, _odd_number(node.position)) for keys, node in root.walk() if node.value in (math.inf, -math.inf))


def _odd_number(position: Position) -> NumberError:
    return NumberError("JSON has no such number", position, "put quotes round it, if it is text")


def document(events: Iterator[Any]) -> Node:
    return _Reader(events, json_only=True).document()


def read_events(data: bytes | str, reader: Callable[[Iterator[Any]], _Result]) -> _Result:
    """What `reader` makes of the parser's events. Use the line and column of their marks, and not the index."""
    try:
        try:
            return reader(_events(data))
        except yaml.scanner.ScannerError:
            # libyaml refuses some tabs that YAML allows. Only a text that it has refused is searched for them.
            if b"\t" not in (data if isinstance(data, bytes) else data.encode()):
                raise
            text = data if isinstance(data, str) else data.decode(encoding_of(data))
            return reader(_events(_without_spare_tabs(text.removeprefix("\ufeff"))))
    except yaml.MarkedYAMLError as error:
        raise _explained(error, data) from None
    except yaml.reader.ReaderError as error:
        raise _unreadable(data, error.position, error.reason) from None
    except UnicodeDecodeError as error:
        raise _unreadable(data, error.start, error.reason) from None


def encoding_of(data: bytes) -> str:
    """The encoding in which the parser reads `data`. Decoding with it keeps the byte order mark."""
    return {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}.get(data[:2], "utf-8")


def split_lines(text: str) -> list[str]:
    """The lines as the parser counts them, with their ends. It refuses the other characters at which Python splits."""
    return text.splitlines(keepends=True)


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def block_indent(lines: list[str], value: str) -> int | None:
    """By how much the `lines` of a block scalar are indented, or None if its `value` is blank."""
    written = next((line for line in lines if line.strip()), None)
    read = next((line for line in value.split("\n") if line.strip()), None)
    return None if written is None or read is None else indent_of(written) - indent_of(read)


def is_plain_text(text: str) -> bool:
    """Whether `text`, unquoted, is read as text and not as a number, boolean or null."""
    return text not in _CONSTANTS and not _NUMBER.fullmatch(text)


def _events(data: bytes | str) -> Iterator[Any]:
    return iter(yaml.parse(data, Loader=yaml.CSafeLoader))


def _without_spare_tabs(text: str) -> str:
    """Drop the tabs that mean nothing. Every value keeps its line and column, and the tabs that are part of it."""

    def cleaned(found: re.Match[str]) -> str:
        return found[0].replace("\t", " ") if found["dash"] else found["margin"]

    original = split_lines(text)
    lines = [_SPARE_TABS.sub(cleaned, line) for line in original]
    # An error is left for the second reading, which reports it or stops at a limit before it.
    with suppress(yaml.MarkedYAMLError):
        for event in islice(_events("".join(lines)), 2 * NODE_LIMIT + 4):
            if not isinstance(event, yaml.ScalarEvent) or event.start_mark is None or event.end_mark is None:
                continue
            first, last = event.start_mark.line + 1, event.end_mark.line
            if event.style in ("|", ">"):
                if event.end_mark.column > 0:
                    last += 1
                indent = block_indent(lines[first:last], event.value)
                inside = [n for n in range(first, last) if indent is not None and indent_of(original[n]) >= indent]
            else:
                inside = [n for n in range(first, last + 1) if original[n].strip()]
            for number in inside:
                lines[number] = original[number]
    return "".join(lines)


def _unreadable(data: bytes | str, offset: int, reason: str) -> YamlError:
    line = (data if isinstance(data, bytes) else data.encode())[:offset].count(b"\n") + 1
    return YamlError(f"the text cannot be read: {reason}", (line, 1), "save the file as UTF-8")


def _position(mark: Any) -> Position:
    return mark.line + 1, mark.column + 1


class _Reader:
    def __init__(self, events: Iterator[Any], json_only: bool, any_number: bool = False) -> None:
        self.events, self.json_only, self.any_number = events, json_only, any_number
        # Each anchor's node, with the count of nodes, the length of text and the depth that an alias to it adds.
        self.anchors: dict[str, tuple[Node, int, int, int]] = {}
        self.nodes = self.text = self.deepest = 0

    def document(self) -> Node:
        next(self.events)
        if isinstance(next(self.events), yaml.StreamEndEvent):
            return Node(None, (1, 1))
        root = self.node(next(self.events), 0)
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and getattr(event, "value", None) != "":
                raise YamlError("a second YAML document starts here", _position(event.start_mark), "remove the `---`")
        return root

    def spend(self, nodes: int, text: int, depth: int, position: Position) -> None:
        self.nodes += nodes
        self.text += text
        if depth > self.deepest:
            self.deepest = depth
        if depth > DEPTH_LIMIT:
            raise YamlError(f"nested deeper than the limit of {DEPTH_LIMIT} levels", position)
        if self.nodes > NODE_LIMIT or self.text > TEXT_LIMIT:
            limits = f"{NODE_LIMIT:,} values or {TEXT_LIMIT >> 20} MiB of text"
            raise YamlError(f"past the limit of {limits}, with aliases expanded", position)

    def node(self, event: Any, depth: int) -> Node:
        if not event.anchor:
            return self.written(event, depth)
        if isinstance(event, yaml.AliasEvent):
            return self.aliased(event.anchor, _position(event.start_mark), depth)
        nodes, text, deepest, self.deepest = self.nodes, self.text, self.deepest, depth
        node = self.written(event, depth)
        self.anchors[event.anchor] = (node, self.nodes - nodes, self.text - text, self.deepest - depth)
        self.deepest = max(self.deepest, deepest)
        return node

    def aliased(self, anchor: str, position: Position, depth: int) -> Node:
        if anchor not in self.anchors:
            hint = "put quotes round text that starts with `*`"
            raise YamlError(f"*{anchor} names no complete anchor above it", position, hint)
        node, nodes, text, height = self.anchors[anchor]
        self.spend(nodes, text, depth + height, position)
        return Node(node.value, position, node.spelling, node.children)

    def written(self, event: Any, depth: int) -> Node:
        position = _position(event.start_mark)
        if event.tag and self.json_only and event.tag != "tag:yaml.org,2002:str":
            raise YamlError("YAML reads an unquoted `!` as a tag", position, 'put quotes round it: "!cat key"')
        if type(event) is not yaml.ScalarEvent:
            self.spend(1, 0, depth, position)
            read_collection = self.mapping if isinstance(event, yaml.MappingStartEvent) else self.sequence
            return read_collection(position, depth + 1)
        text = event.value
        self.spend(1, len(text), depth, position)
        if "\0" in text and self.json_only:
            hint = "in double quotes a backslash starts an escape; use single quotes"
            raise YamlError("text cannot hold a NUL character", position, hint)
        return Node(text if event.style or event.tag else self.scalar(event), position, text)

    def scalar(self, event: Any) -> Json:
        text = event.value
        if text in _CONSTANTS:
            return _CONSTANTS[text]
        number = _NUMBER.fullmatch(text)
        if number is None:
            return text
        form = number.lastgroup
        if form in ("int", "based") and len(text) < 300:
            return int(text, 10 if form == "int" else 0)
        value = math.inf if form in ("special", "based") else float(text)
        if self.json_only and math.isinf(value) and not self.any_number:
            raise _odd_number(_position(event.start_mark))
        return value

    def sequence(self, position: Position, depth: int) -> Node:
        items = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.append(self.node(event, depth))
        return Node([item.value for item in items], position, children=dict(enumerate(items)))

    def mapping(self, position: Position, depth: int) -> Node:
        children: dict[str | int, Node] = {}
        inherited: dict[str | int, Node] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key = self.node(event, depth)
            if isinstance(key.value, dict | list):
                raise YamlError("a key must be text", key.position, "put quotes round text that starts with { or [")
            child = self.node(next(self.events), depth)
            child.key_position = key.position
            if key.spelling == "<<" and not getattr(event, "style", "") and self.json_only:
                merged_in = list(child.children.values()) if isinstance(child.value, list) else [child]
                for source in merged_in:
                    if not isinstance(source.value, dict):
                        raise YamlError("`<<` takes a map or a list of maps", source.position)
                    inherited = source.children | inherited
            elif key.spelling in children:
                first = (children[key.spelling].key_position or position)[0]
                raise YamlError(f"duplicate key `{key.spelling}`, first on line {first}", key.position, "keep one")
            else:
                children[key.spelling] = child
        children = inherited | children
        return Node({key: child.value for key, child in children.items()}, position, children=children)


def _explained(error: yaml.MarkedYAMLError, data: bytes | str) -> YamlError:
    """The parser's complaint in a user's terms. The line itself is never quoted, since it may hold a key."""
    position = _position(error.problem_mark or error.context_mark)
    problem, context = error.problem or "invalid YAML", error.context or ""
    lines = (data.decode(errors="replace") if isinstance(data, bytes) else data).split("\n")
    line = lines[position[0] - 1] if position[0] <= len(lines) else ""
    indent = line[: len(line) - len(line.lstrip())]
    if "\t" in indent and line.strip():
        return YamlError("a tab is used to indent, which YAML does not allow", position, "indent with spaces")
    filled = [(number, text) for number, text in enumerate(lines[: position[0]], 1) if text.strip(" \r")[:1] not in "#"]
    for number, text in filled[-2:]:  # The parser may only fail on the next line that is not blank.
        if found := re.match(r"\s*\u00a0|[^#\"']*:\u00a0", text):
            message = "a non-breaking space stands where YAML needs a plain one"
            return YamlError(message, (number, found.end()), "type it again")
    if any(near.startswith(("<<<<<<< ", ">>>>>>> ")) for near in lines):
        return YamlError("the file holds merge conflict markers", position, "finish the merge")
    if "nesting depth" in problem:  # The scanner looks ahead, and so can reach its limit before we reach ours.
        return YamlError(f"nested deeper than the limit of {DEPTH_LIMIT} levels", position)
    hint = ""
    if "mapping values are not allowed" in problem:
        hint = "check the indentation, and put quotes round a value that holds `: `"
    elif "alias" in context or "tag" in context or "cannot start any token" in problem:
        hint = "put quotes round text that starts with * ! @ % or `"
    elif "escape" in problem:
        hint = "in double quotes a backslash starts an escape; use single quotes"
    elif "did not find expected" in problem or "could not find expected" in problem:
        hint = "check the indentation, quotes and brackets up to here"
    return YamlError(f"{problem} {context}".strip(), position, hint)


def nodes_of(parsed: Parsed) -> Node:
    """JSON as such nodes, so that each value keeps its line. Of duplicate keys the last counts, as it does for pi."""
    # A comment is blanked with its line ends, so the lines are counted in the original.
    line_starts = [0, *(found.end() for found in re.finditer("\n", parsed.text))]

    def position(offset: int) -> Position:
        line = bisect_right(line_starts, offset)
        return line, offset - line_starts[line - 1] + 1

    def node(value: Json, start: int, end: int) -> Node:
        if not isinstance(value, dict | list):
            return Node(value, position(start), value if isinstance(value, str) else parsed.plain[start:end])
        children = {}
        for member in {each.key: each for each in parsed.members(start)[0]}.values():
            child = children[member.key] = node(lookup(value, (member.key,)), member.value_start, member.end)
            child.key_position = position(member.start) if isinstance(value, dict) else None
        return Node(value, position(start), children=children)

    return node(parsed.value, parsed.skip_space(0), len(parsed.plain))
