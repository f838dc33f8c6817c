"""Where each part of a YAML text stands, from the parser's marks, and in which style the text is written."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, TypeVar

import yaml

from reconciler.documents import yaml_text
from reconciler.documents.delta import Key
from reconciler.documents.values import Json
from reconciler.documents.yaml_spelling import Style

_GAP = re.compile(r"(?:[ \t\r\n]+|#[^\r\n]*)*")
_BLANK_LINES_AND_COMMENT = re.compile(r"(?:[ \t]*\r?\n)*([ \t]*)#[^\n]*\n")
_Choice = TypeVar("_Choice")


@dataclass(slots=True)
class WrittenValue:
    """A value as it is written. An alias is not followed, and `<<` is a key like any other."""

    kind: str  # "map", "list", "scalar" or "alias"
    start: int  # The value starts after any anchor.
    end: int
    style: str = ""  # a scalar's quote, `|` or `>`; for a map or list, "block", "flow" or "pair" as in `[a: 1]`
    text: str = ""  # a scalar's text, or the name that an alias refers to
    anchor: str | None = None
    anchor_end: int | None = None
    entries: list[WrittenEntry] = field(default_factory=list)

    @property
    def is_block_scalar(self) -> bool:
        return self.style in ("|", ">")

    def entry(self, key: Key) -> WrittenEntry | None:
        if isinstance(key, int) and self.kind == "list":
            return self.entries[key] if 0 <= key < len(self.entries) else None
        return next((entry for entry in self.entries if entry.key == key), None)

    def last_leaf(self) -> WrittenValue:
        return self.entries[-1].value.last_leaf() if self.style == "block" else self

    def walk(self) -> Iterator[WrittenValue]:
        yield self
        for entry in self.entries:
            yield from entry.value.walk()


@dataclass(slots=True)
class WrittenEntry:
    """A key with its value, or a list's item."""

    key: Key
    start: int  # The offset of the key or the dash.
    head_end: int  # The offset just after the colon or the dash.
    value: WrittenValue


class Layout:
    """`text` always ends its last line. With `open_end`, that line end is not in the file, and so is not read."""

    def __init__(self, text: str, newline: str, open_end: bool) -> None:
        self.text, self.newline, self.open_end = text, newline, open_end
        self.saved_text = text.removesuffix("\n").removesuffix("\r") if open_end else text
        self._line_starts = [0, *accumulate(map(len, yaml_text.split_lines(text)))]
        events = yaml_text.read_events(self.saved_text, list)
        value = yaml_text.document(iter(events)).value
        self.value: Json = {} if value is None else value
        self._events = iter(events[2:])
        self.root = self._read(next(self._events)) if len(events) > 2 else WrittenValue("scalar", 0, 0)

    def trail(self, path: Iterable[Key]) -> list[WrittenEntry]:
        """The entries along `path`, as far as they are written in that place."""
        found: list[WrittenEntry] = []
        holder = self.root
        for key in path:
            entry = holder.entry(key)
            if entry is None or holder.style == "pair":
                break
            found.append(entry)
            holder = entry.value
        return found

    def position(self, offset: int) -> yaml_text.Position:
        return self.text.count("\n", 0, offset) + 1, self.column(offset) + 1

    def line_start(self, offset: int) -> int:
        return self.text.rfind("\n", 0, offset) + 1

    def next_line(self, offset: int) -> int:
        return self.text.find("\n", offset) + 1 or len(self.text)

    def column(self, offset: int) -> int:
        return offset - self.line_start(offset)

    def starts_line(self, offset: int) -> bool:
        return not self.text[self.line_start(offset) : offset].strip()

    def ends_line(self, offset: int) -> bool:
        """Whether nothing but a comment follows on this line."""
        return self.text[offset : self.next_line(offset)].strip()[:1] in ("", "#")

    def next_token(self, offset: int) -> int:
        found = _GAP.match(self.text, offset)
        return found.end() if found else offset

    def entry_end(self, entry: WrittenEntry) -> int:
        """The start of the line after a block's entry, and after the comments that are indented under it."""
        end, column = self.next_line(entry.value.end), self.column(entry.start)
        while (comment := _BLANK_LINES_AND_COMMENT.match(self.text, end)) and len(comment[1]) > column:
            end = comment.end()
        return end

    def style(self) -> Style:
        """The habits of this text, each by majority."""
        values = list(self.root.walk())
        blocks = [value for value in values if value.style == "block"]
        flows = [value for value in values if value.style == "flow" and value.entries]
        steps: dict[str, list[int]] = {"map": [], "list": []}
        dash_widths = []
        for block in blocks:
            for entry in block.entries:
                inner = entry.value
                if block.kind == "map" and inner.style == "block":
                    steps[inner.kind].append(self.column(inner.entries[0].start) - self.column(entry.start))
                elif block.kind == "list" and re.fullmatch("- +", self.text[entry.start : inner.start]):
                    dash_widths.append(inner.start - entry.start)
        indent = _commonest(steps["map"], _commonest(steps["list"], 2) or 2)
        is_json = self.root.style == "flow" and self.text.startswith('"', self.next_token(self.root.start + 1))
        return Style(
            indent=indent,
            dash_indent=_commonest(steps["list"], indent),
            dash_width=_commonest(dash_widths, 2),
            padding=_commonest(
                [" " if self.text[each.start + 1] == " " else "" for each in flows if each.kind == "map"], ""
            ),
            quote=_commonest([value.style for value in values if value.style in ("'", '"')], '"'),
            quote_all=is_json,
            brackets=bool(flows) or len(blocks) <= 1,
        )

    def _offset(self, mark: Any) -> int:
        return int(self._line_starts[mark.line] + mark.column)

    def _read(self, event: Any) -> WrittenValue:
        start, end = self._offset(event.start_mark), self._offset(event.end_mark)
        if isinstance(event, yaml.AliasEvent):
            return WrittenValue("alias", start, end, text=event.anchor or "")
        written = WrittenValue("scalar", start, end, anchor=event.anchor)
        if event.anchor and self.text[start] == "&":
            written.anchor_end = start + len("&") + len(event.anchor)
            written.start = min(self.next_token(written.anchor_end), end)
        if isinstance(event, yaml.ScalarEvent):
            written.style, written.text = event.style or "", event.value
            if written.is_block_scalar:
                written.end = self._block_scalar_end(written)
        else:
            self._read_entries(written, event)
        return written

    def block_header(self, scalar: WrittenValue) -> str:
        """Such as `|-`, with any tag before it."""
        found = re.compile(r"[^|>]*[|>][-+0-9]*").match(self.text, scalar.start)
        return found[0] if found else ""

    def _block_scalar_end(self, scalar: WrittenValue) -> int:
        """The end of its last line. The parser's mark also takes in the blank lines that follow."""
        header = self.block_header(scalar)
        start = self.line_start(scalar.start + len(header))
        lines = self.text[start : scalar.end].removesuffix("\n").split("\n")
        if "+" not in header:
            while not lines[-1].strip():
                lines.pop()
        end = start + len("\n".join(lines))
        if "+" not in header:
            # Lines of spaces alone can be part of the text.
            for _ in range(scalar.text.rstrip("\n")[len(scalar.text.rstrip()) :].count("\n")):
                end = self.next_line(end + 1) - 1
        return end - 1 if self.text[end - 1] == "\r" else end

    def _read_entries(self, holder: WrittenValue, opening: Any) -> None:
        holder.kind = "map" if isinstance(opening, yaml.MappingStartEvent) else "list"
        holder.style = "flow" if opening.flow_style else "block"
        if opening.flow_style and holder.start == holder.end and not self.text.startswith(("[", "{"), holder.start):
            holder.style = "pair"
        # The mark is at the first dash, or just after it if the list is not indented.
        cursor = holder.end if self.text[holder.end] == "-" else holder.end - 1
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            key: Key = len(holder.entries)
            start = head_end = self._offset(event.start_mark)
            if holder.kind == "map":
                name = self._read(event)
                colon = self.next_token(name.end)
                key, head_end = name.text, colon + 1 if self.text.startswith(":", colon) else name.end
                event = next(self._events)
            elif holder.style == "block":
                start = self.next_token(cursor)
                head_end = start + 1
            value = self._read(event)
            if value.start == value.end and not value.anchor:
                value.start = value.end = head_end
            holder.entries.append(WrittenEntry(key, start, head_end, value))
            cursor = value.end
        holder.end = self._offset(event.end_mark) if holder.style == "flow" else cursor


def _commonest(choices: list[_Choice], default: _Choice) -> _Choice:
    return Counter(choices).most_common(1)[0][0] if choices else default
