"""Edits of a YAML file that change only the bytes they must, and are read back before they are returned."""

import json
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from reconciler.documents import yaml_splices, yaml_text
from reconciler.documents.delta import changed, first_difference, paired
from reconciler.documents.values import MISSING, Json, KeyPath, lookup, same
from reconciler.documents.yaml_edits import Append, Comment, Delete, Edit, Set
from reconciler.documents.yaml_layout import Layout, WrittenValue
from reconciler.documents.yaml_text import YamlError


def edit(data: bytes, edits: Iterable[Edit]) -> bytes:
    """Make the edits in order. Raises YamlError if `data` cannot be read, and EditRefused if it cannot be edited."""
    edits = list(edits)
    yaml_text.load(data)
    encoding = yaml_text.encoding_of(data)
    whole = data.decode(encoding)
    mark = "\ufeff" if whole.startswith("\ufeff") else ""
    text = whole.removeprefix(mark)
    # Lines that end in a carriage return alone are edited with line feeds, and get their own ends back.
    line_feed = "\r" if "\r" in text and "\n" not in text else "\n"
    text = text.replace(line_feed, "\n")
    newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    open_end = bool(text) and not text.endswith("\n")
    original = Layout(text + newline if open_end else text, newline, open_end)

    # A block scalar takes in some of what follows it, and a last line end. Where that spoils the result, new text is
    # quoted instead. Where an old block scalar is the cause, the file gets its last line end.
    attempts = [(True, open_end), (False, open_end)]
    if open_end:
        attempts += [(True, False), (False, False)]
    refusals = []
    for block_text, stays_open in attempts:
        try:
            result = _Editor(original, edits, block_text, stays_open).result()
            return (mark + result.replace("\n", line_feed)).encode(encoding)
        except EditRefused as refusal:
            refusals.append(refusal)
    raise refusals[0]


class _Splice(NamedTuple):
    start: int
    end: int
    text: str


class _Editor:
    """Makes each edit both in the text and in the value that is expected of it, and reads the text back."""

    def __init__(self, original: Layout, edits: list[Edit], block_text: bool, open_end: bool) -> None:
        self.edits = edits
        self.comments = [each.path for each in edits if isinstance(each, Comment)]
        self.original = self.layout = original
        self.style = original.style()._replace(block_text=block_text)
        self.expected = original.value
        self.splices: list[_Splice] | None = None  # While a batch is tried, its changes to `layout.text`.
        if open_end != original.open_end:
            self.layout = Layout(original.text, original.newline, open_end)
            self.put((), self.expected)

    def result(self) -> str:
        self.make_all(self.edits)
        if not same(self.layout.value, self.expected):
            raise wrong_value(self.original, first_difference(self.layout.value, self.expected))
        return self.layout.saved_text

    def make_all(self, edits: list[Edit]) -> None:
        """Most edits are independent, and so need one parse in all. A batch in which some are not is halved."""
        if len(edits) == 1:
            self.make(edits[0])
        elif edits and not self.make_together(edits):
            self.make_all(edits[: len(edits) // 2])
            self.make_all(edits[len(edits) // 2 :])

    def make_together(self, edits: list[Edit]) -> bool:
        """Splice each into the text as it is now. Unless the result reads back right, nothing changes."""
        layout, expected = self.layout, self.expected
        for each in edits:
            # Reading back would not show where a comment went, nor that an alias was needlessly written out.
            if isinstance(each, Comment) or any(entry.value.anchor for entry in layout.trail(each.path)):
                return False
        splices = self.splices = []
        with suppress(YamlError):
            try:
                for each in edits:
                    self.make(each)
            finally:
                self.splices = None
            if (text := _spliced(layout.text, splices)) is not None:
                self.accept(text, ())
                if same(self.layout.value, self.expected):
                    return True
        self.layout, self.expected = layout, expected
        return False

    def make(self, each: Edit) -> None:
        if isinstance(each, Delete):
            self.delete(each.path, each.prune, each.floor)
            return
        value = json.loads(json.dumps(each.value))  # This turns tuples and subclasses into plain maps and lists.
        if isinstance(each, Set):
            self.set(each.path, value)
        elif isinstance(each, Append):
            items = lookup(self.expected, each.path)
            self.set((*each.path, len(items) if isinstance(items, list) else 0), value)
        else:
            self.comment(each.path, value)

    def set(self, path: KeyPath, value: Json) -> None:
        self.check_fits(path)
        self.expected = changed(self.expected, path, value)
        self.put(path, value)

    def delete(self, path: KeyPath, prune: bool, floor: int = 0) -> None:
        if not path:
            raise ValueError("the path of a Delete cannot be empty")
        if lookup(self.expected, path) is MISSING:
            return
        while prune and len(path) > floor + 1 and self.parent_goes_too(path):
            path = path[:-1]
        before = lookup(self.expected, path[:-1])
        self.expected = changed(self.expected, path, MISSING)
        if self.is_written_as(path[:-1], before):
            self.remove(path)
        else:
            self.put(path[:-1], lookup(self.expected, path[:-1]))

    def comment(self, path: KeyPath, value: Json) -> None:
        if not path or not isinstance(path[-1], str):
            raise ValueError("the path of a Comment must end with a key")
        self.check_fits(path)
        if lookup(self.expected, path) is MISSING:
            self.accept(yaml_splices.with_commented_entry(self.layout, path, value, self.style), path)

    def check_fits(self, path: KeyPath) -> None:
        for depth, key in enumerate(path):
            holder = lookup(self.expected, path[:depth])
            if holder is MISSING or holder is None:
                holder = {} if isinstance(key, str) else []
            if not isinstance(holder, dict if isinstance(key, str) else list):
                problem = "is not a map" if isinstance(key, str) else "is not a list"
            elif isinstance(key, int) and not 0 <= key <= len(holder):
                problem = f"has no item {key}"
            else:
                continue
            raise by_hand(self.original, path[:depth], problem)

    def parent_goes_too(self, path: KeyPath) -> bool:
        if len(path) < 2 or len(lookup(self.expected, path[:-1])) > 1:
            return False
        layout = self.layout
        trail = layout.trail(path)
        if len(trail) < len(path):
            return False
        parent, child = trail[-2:]
        if self.holder(path[:-2]).style == "flow":
            around = layout.text[parent.head_end : child.start] + layout.text[child.value.end : parent.value.end]
            return "#" not in around
        has_comment_above = "#" in layout.text[parent.head_end : child.start]
        is_block = parent.value.style == "block"
        return is_block and not has_comment_above and layout.entry_end(parent) == layout.entry_end(child)

    def holder(self, path: KeyPath) -> WrittenValue:
        return self.layout.trail(path)[-1].value if path else self.layout.root

    def is_written_as(self, path: KeyPath, value: Json) -> bool:
        """Whether the text has this map or list in this place, and not through an alias."""
        is_there = len(self.layout.trail(path)) == len(path) and self.holder(path).style in ("block", "flow")
        return is_there and (self.splices is not None or same(lookup(self.layout.value, path), value))

    def put(self, path: KeyPath, new: Json) -> None:
        """Make the text say `new` at `path`."""
        old = lookup(self.layout.value, path)
        if same(old, new):
            return
        depth = len(self.layout.trail(path))
        written = self.holder(path[:depth])
        is_collection = written.style in ("block", "flow")
        if depth < len(path):
            # What is missing, merged in or behind an alias is written out from the last place that the text has.
            place = path[: depth + 1] if is_collection or depth == 0 else path[:depth]
            created = len(path) - len(place) if lookup(self.layout.value, place) in (MISSING, None) else 0
            whole = changed(lookup(self.layout.value, place), path[len(place) :], new)
            write = self.add if len(place) > depth else self.replace
            write(place, whole, created or None)
        elif isinstance(old, dict) and isinstance(new, dict) and (is_collection or not path):
            for key, value in new.items():
                self.put((*path, key), value)
            for key in reversed([key for key in old if key not in new]):
                self.remove((*path, key))
        elif isinstance(old, list) and isinstance(new, list) and is_collection:
            self.put_items(path, old, new)
        else:
            self.replace(path, new)

    def put_items(self, path: KeyPath, old: list[Json], new: list[Json]) -> None:
        index = 0
        for before, after in paired(old, new):
            if after is MISSING:
                self.remove((*path, index))
                continue
            write = self.add if before is MISSING else self.put
            write((*path, index), after)
            index += 1

    def add(self, path: KeyPath, value: Json, block_levels: int | None = None) -> None:
        holder = self.holder(path[:-1])
        key, index = (path[-1], len(holder.entries)) if isinstance(path[-1], str) else (None, path[-1])
        index = min(index, len(holder.entries))  # The items that this batch has appended are not in the text yet.
        block_levels = self.with_room_for_comments(path, block_levels)
        self.accept(yaml_splices.insert(self.layout, holder, index, key, value, self.style, block_levels), path)

    def remove(self, path: KeyPath) -> None:
        trail, holder = self.layout.trail(path), self.holder(path[:-1])
        if len(trail) < len(path):
            raise wrong_value(self.original, path)
        index = holder.entries.index(trail[-1])
        self.accept(yaml_splices.remove(self.layout, trail[-2] if len(path) > 1 else None, holder, index), path)

    def replace(self, path: KeyPath, value: Json, block_levels: int | None = None) -> None:
        if not path:
            raise wrong_value(self.original, path)
        entry = self.layout.trail(path)[-1]
        block_levels = self.with_room_for_comments(path, block_levels)
        was_text = entry.value.kind == "scalar" and isinstance(lookup(self.layout.value, path), str)
        like = entry.value.style if was_text and not entry.value.is_block_scalar else None
        if self.holder(path[:-1]).style == "flow":
            self.accept(yaml_splices.replace_in_flow(self.layout, entry, value, self.style, like), path)
        else:
            self.accept(yaml_splices.replace(self.layout, entry, value, self.style, like, block_levels), path)

    def with_room_for_comments(self, path: KeyPath, block_levels: int | None) -> int | None:
        """A new map that is about to get a commented entry is a block, in which the user can uncomment it."""
        comments = [comment for comment in self.comments if comment[: len(path)] == path]
        return max([block_levels or 0, *(len(comment) - len(path) for comment in comments)]) or None

    def accept(self, text: str, path: KeyPath) -> None:
        if self.splices is not None:
            self.splices.append(_splice_between(self.layout.text, text))
            return
        try:
            self.layout = Layout(text, self.layout.newline, self.layout.open_end)
        except YamlError:
            raise unreadable(self.original, path) from None


def _splice_between(old: str, new: str) -> _Splice:
    shorter = min(len(old), len(new))
    start = bisect_left(range(shorter), True, key=lambda index: not old.startswith(new[: index + 1]))
    # Whole lines that come or go are cut at a line's start, since the next line may well begin as they do.
    line = old.rfind("\n", 0, start) + 1
    if old.endswith(new[len(new) - shorter + line :]):
        start = line
    tail = bisect_left(range(shorter - start), True, key=lambda index: not old.endswith(new[-index - 1 :]))
    return _Splice(start, len(old) - tail, new[start : len(new) - tail])


def _spliced(text: str, splices: list[_Splice]) -> str | None:
    """None where two of them overlap."""
    parts, position = [], 0
    for start, end, new in sorted(splices, key=lambda splice: splice[:2]):
        if start < position:
            return None
        parts += [text[position:start], new]
        position = end
    return "".join(parts) + text[position:]


_UNSAFE = "would not read back as it should after this edit"


class EditRefused(YamlError):
    """The file is valid, but the edit cannot be made in it. The message holds keys, and never a value."""


def by_hand(layout: Layout, path: KeyPath, problem: str) -> EditRefused:
    trail = layout.trail(path)
    position = layout.position(trail[-1].start if trail else 0)
    return EditRefused(f"{_named(path)} {problem}", position, "make this change by hand")


def unreadable(layout: Layout, path: KeyPath) -> EditRefused:
    """The edit at `path` leaves invalid YAML, usually because it removes an anchor that is used further down."""
    trail = layout.trail(path)
    if path and len(trail) == len(path):
        gone = trail[-1].value
        anchors = {value.anchor for value in gone.walk()}
        for alias in layout.root.walk():
            if alias.kind == "alias" and alias.text in anchors and alias.start >= gone.end:
                position = layout.position(alias.start)
                message = f"{_named(path)} holds the anchor &{alias.text}, which line {position[0]} needs"
                return EditRefused(message, position, f"write the value out in place of *{alias.text}, and try again")
    return by_hand(layout, path, _UNSAFE)


def wrong_value(layout: Layout, path: KeyPath) -> EditRefused:
    """The value at `path` would not be the expected one, usually because it comes from an anchor."""
    source = _nearest_link(layout, path)
    if source is None:
        return by_hand(layout, path, _UNSAFE)
    link = f"*{source.text}" if source.kind == "alias" else "`<<`"
    position = layout.position(source.start)
    message = f"{_named(path)} is shared through {link} on line {position[0]}, so one side cannot change alone"
    return EditRefused(message, position, f"write the values out in place of {link}, or make this change by hand")


def _nearest_link(layout: Layout, path: KeyPath) -> WrittenValue | None:
    """The alias or `<<` through which `path` can get its value."""
    values = [layout.root, *(entry.value for entry in layout.trail(path))]
    if values[-1].kind == "alias":
        return values[-1]
    merge = values[: len(path)][-1].entry("<<") if path else None
    return merge.value if merge else None


def _named(path: KeyPath) -> str:
    return f"`{'/'.join(map(str, path))}`" if path else "the file"
