"""Splices in maps and lists that are written in brackets. Each gives the new text, which the caller checks."""

from reconciler.documents import yaml_spelling, yaml_text
from reconciler.documents.values import Json
from reconciler.documents.yaml_layout import Layout, WrittenEntry, WrittenValue
from reconciler.documents.yaml_spelling import Style


def insert(layout: Layout, holder: WrittenValue, index: int, key: str | None, value: Json, style: Style) -> str:
    """Put an entry before the one at `index`, or at the end. It gets a line of its own if its neighbour has one."""
    text, entries, newline = layout.text, holder.entries, layout.newline
    new = yaml_spelling.flow(value, style)
    if key is not None:
        new = f"{yaml_spelling.flow(key, style)}: {new}"
    if not entries:
        return _fill(layout, holder, new, style)
    neighbour = entries[min(index, len(entries) - 1)]
    has_own_line = layout.starts_line(neighbour.start)
    margin = text[layout.line_start(neighbour.start) : neighbour.start]
    is_tight = len(entries) > 1 and text[entries[0].value.end : entries[1].start] == ","
    separator = "," if is_tight else ", "
    if has_own_line:
        separator = "," + newline + margin
    if index < len(entries):
        return text[: neighbour.start] + new + separator + text[neighbour.start :]
    end, comma = neighbour.value.end, _comma_after(layout, neighbour)
    after = end if comma is None else comma + 1
    if not has_own_line or not layout.ends_line(after):
        return text[:end] + separator + new + text[end:]
    below = layout.next_line(after)
    if comma is None:
        return text[:end] + "," + text[end:below] + margin + new + newline + text[below:]
    return text[:below] + margin + new + "," + newline + text[below:]


def remove(layout: Layout, holder: WrittenValue, index: int) -> str:
    """Take out an entry and one comma. An entry that has its lines to itself takes them along, with their comment."""
    text, entry = layout.text, holder.entries[index]
    previous = holder.entries[index - 1] if index else None
    start, end, comma = entry.start, entry.value.end, _comma_after(layout, entry)
    is_last = entry is holder.entries[-1]
    if comma is None and previous:
        comma = _comma_after(layout, previous)
    elif comma is not None and not text[end:comma].strip(" \t"):
        end, comma = comma + 1, None

    if layout.starts_line(start) and layout.ends_line(end):
        start, end = layout.line_start(start), layout.next_line(end)
    elif is_last and previous and "#" not in text[previous.value.end : start]:
        return text[: previous.value.end] + text[entry.value.end :]
    elif layout.ends_line(end) and not (is_last and text[start - 1] in "[{"):
        start = len(text[:start].rstrip(" \t"))
    elif not layout.ends_line(end):
        end = len(text) - len(text[end:].lstrip(" \t"))

    if comma is None:
        return text[:start] + text[end:]
    if comma < start:
        return text[:comma] + text[comma + 1 : start] + text[end:]
    return text[:start] + text[end:comma] + text[comma + 1 :]


def replace(layout: Layout, entry: WrittenEntry, value: Json, style: Style, like: str | None) -> str:
    text, old = layout.text, entry.value
    if isinstance(value, str):
        new = yaml_spelling.scalar(value, style, in_flow=True, like=like)
    else:
        new = yaml_spelling.flow(value, style)
    if old.start == old.end:  # as in `{a: }` and `{a}`
        new = (" " if old.anchor or text[old.start - 1] == ":" else ": ") + new
    return text[: old.start] + new + text[old.end :]


def _fill(layout: Layout, holder: WrittenValue, new: str, style: Style) -> str:
    text, closing = layout.text, holder.end - 1
    if not layout.starts_line(closing):
        return text[:closing] + new + text[holder.start + 1 : closing] + text[closing:]
    indent = yaml_text.indent_of(text[layout.line_start(holder.start) : holder.start]) + style.indent
    offset = layout.line_start(closing)
    return text[:offset] + " " * indent + new + layout.newline + text[offset:]


def _comma_after(layout: Layout, entry: WrittenEntry) -> int | None:
    offset = layout.next_token(entry.value.end)
    return offset if layout.text[offset] == "," else None
