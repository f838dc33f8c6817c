"""Splices in maps and lists, by indentation or in brackets. Each gives the new text, which the caller checks."""

import re
from itertools import pairwise, takewhile

from reconciler.documents import yaml_spelling, yaml_text
from reconciler.documents.delta import Key
from reconciler.documents.values import Json
from reconciler.documents.yaml_layout import Layout, WrittenEntry, WrittenValue
from reconciler.documents.yaml_spelling import Spelt, Style

_BLANK_LINE = re.compile(r"^[ \t]*\r?\n", re.MULTILINE)


def _with_lines(layout: Layout, offset: int, lines: list[str]) -> str:
    return layout.text[:offset] + _joined(layout, lines) + layout.text[offset:]


def insert(
    layout: Layout,
    holder: WrittenValue,
    index: int,
    key: str | None,
    value: Json,
    style: Style,
    block_levels: int | None,
) -> str:
    """Put an entry before the one at `index`, or at the end."""
    entries, text = holder.entries, layout.text
    is_text_item = key is None and isinstance(value, str)
    if holder.style == "flow":
        return _insert_in_flow(layout, holder, index, key, value, _like_items(holder, style) if is_text_item else style)
    if holder.style != "block":  # The file holds at most comments.
        return _with_lines(layout, len(text), yaml_spelling.entry_lines(key, value, 0, style, block_levels))
    column = layout.column(entries[0].start)
    if block_levels is None:
        block_levels = _levels_of_siblings(holder, value, column)
    if is_text_item and "\n" not in value:
        style = _like_items(holder, style)
    lines = yaml_spelling.entry_lines(key, value, column, style, block_levels)
    if key is not None and layout.starts_line(entries[-1].start) and _ends_in_open_text(layout, holder):
        index -= 1  # A line after that text would add a line end to it, and the order of keys does not count.
    if index > 0:
        previous = entries[index - 1]
        offset = layout.entry_end(previous)
        has_room = index == len(entries) or _BLANK_LINE.match(text, offset)
        if has_room and _is_spaced(layout, holder) and not _keeps_blank_lines(layout, previous.value):
            lines.insert(0, "")
        return _with_lines(layout, offset, lines)
    start = entries[0].start
    if not layout.starts_line(start):
        return text[:start] + _joined(layout, lines)[column:] + " " * column + text[start:]
    offset = layout.line_start(start)
    while offset and text.startswith(" " * column + "#", layout.line_start(offset - 1)):
        offset = layout.line_start(offset - 1)  # The comments above an item stay with it.
    return _with_lines(layout, offset, lines)


def remove(layout: Layout, parent: WrittenEntry | None, holder: WrittenValue, index: int) -> str:
    """Take out an entry of `holder`, which is the value of `parent`, with the comments beside and under it."""
    if holder.style == "flow":
        return _remove_in_flow(layout, holder, index)
    entries, text = holder.entries, layout.text
    entry = entries[index]
    start, end = layout.line_start(entry.start), layout.entry_end(entry)
    empty = "{}" if holder.kind == "map" else "[]"
    if not layout.starts_line(entry.start):  # It follows a dash.
        if len(entries) == 1:
            return text[: entry.start] + empty + layout.newline + text[end:]
        return text[: entry.start] + text[end:].lstrip(" \t\r\n")
    if len(entries) == 1 and parent:
        head_end = holder.anchor_end or parent.head_end
        return f"{text[:head_end]} {empty}{text[head_end:start]}{text[end:]}"
    # One of the blank lines that set the entry apart goes with it.
    above = layout.line_start(max(start - 1, 0))
    blank_below = _BLANK_LINE.match(text, end)
    is_last = entry is entries[-1]
    has_blank_above = index > 0 and above >= layout.entry_end(entries[index - 1]) and not text[above:start].strip()
    if has_blank_above and (blank_below or is_last):
        start = above
    elif index == 0 and blank_below and not is_last and not text[above:start].lstrip().startswith("#"):
        end = blank_below.end()
    return text[:start] + text[end:]


def replace(
    layout: Layout, entry: WrittenEntry, value: Json, style: Style, like: str | None, block_levels: int | None
) -> str:
    """Give an entry another value. Its anchor and the comment on its first line stay."""
    text, old = layout.text, entry.value
    head_end = old.anchor_end or entry.head_end
    first, below = _spell_in_place(layout, entry, value, style, like, block_levels)
    # The old value has a part on one line too, from `start` to `end`, and may have whole lines below that.
    start, end = old.start, old.end
    lines_start = lines_end = layout.next_line(old.end)
    if old.is_block_scalar:
        end = start + len(layout.block_header(old))
        lines_start = layout.next_line(end)
    elif old.style == "block" and layout.starts_line(old.entries[0].start):
        start = end = head_end
        lines_start = layout.line_start(old.entries[0].start)
    if not first and not text[head_end:start].strip():
        start = head_end
    elif first and start == head_end:
        first = " " + first
    return text[:start] + first + text[end:lines_start] + _joined(layout, below) + text[lines_end:]


def _like_items(holder: WrittenValue, style: Style) -> Style:
    """The style for text in a list, which is quoted if all of its items are."""
    quotes = {entry.value.style for entry in holder.entries}
    return style._replace(quote=quotes.pop(), quote_all=True) if quotes in ({"'"}, {'"'}) else style


def _spell_in_place(
    layout: Layout, entry: WrittenEntry, value: Json, style: Style, like: str | None, block_levels: int | None
) -> Spelt:
    old, column = entry.value, layout.column(entry.start)
    if isinstance(value, str) and old.is_block_scalar and style.block_text:
        lines = layout.text[layout.next_line(old.start) : old.end].split("\n")
        indent = yaml_text.block_indent(lines, old.text) or column + style.indent
        if block := yaml_spelling.block_scalar(value, indent, old.style):
            return block
    if isinstance(value, str) and ("\n" not in value or (like == '"' and "\n" in old.text)):
        return Spelt(yaml_spelling.scalar(value, style, like=like), [])
    key = entry.key if isinstance(entry.key, str) else None
    if block_levels is None and old.style in ("block", "flow"):
        block_levels = 1 if old.style == "block" else 0
    spelt = yaml_spelling.entry_value(key, value, column, style, block_levels)
    if key is None and isinstance(value, dict | list) and not spelt.first.startswith(("[", "{")):
        # A block can start on the line of its dash only where nothing else stands between them.
        if old.anchor or not layout.text[entry.head_end : old.start].isspace() or layout.starts_line(old.start):
            return Spelt("", [" " * (column + style.dash_width) + spelt.first, *spelt.below])
        own_dash = style._replace(dash_width=old.start - entry.start)
        return yaml_spelling.entry_value(key, value, column, own_dash, 1)
    return spelt


def _levels_of_siblings(holder: WrittenValue, value: Json, column: int) -> int | None:
    """1 if the last sibling of this kind is a block, 0 if it is in brackets, and None if there is no model.

    A new map at the top level does not take after the other sections.
    """
    kind = "map" if isinstance(value, dict) else "list"
    if column == 0 and holder.kind == kind == "map":
        return None
    for entry in reversed(holder.entries):
        if entry.value.kind == kind and entry.value.entries:
            return 1 if entry.value.style == "block" else 0
    return None


def _is_spaced(layout: Layout, holder: WrittenValue) -> bool:
    """Whether blank lines stand between at least half of the entries."""
    gaps = [
        bool(_BLANK_LINE.search(layout.text, layout.next_line(above.value.end), below.start))
        for above, below in pairwise(holder.entries)
    ]
    return any(gaps) and 2 * sum(gaps) >= len(gaps)


def _keeps_blank_lines(layout: Layout, value: WrittenValue) -> bool:
    leaf = value.last_leaf()
    return leaf.is_block_scalar and "+" in layout.block_header(leaf)


def _ends_in_open_text(layout: Layout, holder: WrittenValue) -> bool:
    """Whether the file stops, without a line end, in a block scalar that would keep one."""
    leaf = holder.last_leaf()
    is_last = layout.open_end and leaf.end >= len(layout.saved_text)
    return is_last and leaf.is_block_scalar and "-" not in layout.block_header(leaf)


def _joined(layout: Layout, lines: list[str]) -> str:
    return "".join(line + layout.newline for line in lines)


def with_commented_entry(layout: Layout, path: tuple[Key, ...], value: Json, style: Style) -> str:
    """One comment line at the end of the nearest map on the way, or under the line that holds that map in brackets."""
    holder, depth = layout.root, 0
    parent: WrittenEntry | None = None
    while holder.style == "block" and (entry := holder.entry(path[depth])):
        parent, holder, depth = entry, entry.value, depth + 1
    if holder.style == "block":
        column, offset = layout.column(holder.entries[0].start), layout.entry_end(holder.entries[-1])
    elif parent:
        column, offset = layout.column(parent.start) + style.indent, layout.entry_end(parent)
    else:
        column, offset = 0, len(layout.text)

    keys = [str(key) for key in takewhile(lambda key: isinstance(key, str), reversed(path[depth:]))][::-1]
    start = parent.head_end if parent else 0
    if _mentions(layout.text[start : layout.next_token(offset)], column, keys):
        return layout.text
    for key in reversed(keys[1:]):
        value = {key: value}
    line = f"{' ' * column}# {yaml_spelling.scalar(keys[0], style)}: {yaml_spelling.flow(value, style)}"
    if parent and holder.style != "block":
        line += "  # This goes into the brackets above."
    return _with_lines(layout, offset, [line])


def _mentions(text: str, column: int, keys: list[str]) -> bool:
    """Whether a comment at this column names these keys, one inside the other, on one line or on several."""
    first, *inner = [rf"[\"']?{re.escape(key)}[\"']?:" for key in keys]
    further_on = r"(?:.*\n *#  )*?.*?(?<![\w-])"
    pattern = rf"^ {{{column}}}# ?{first}" + "".join(further_on + key for key in inner)
    return bool(re.search(pattern, text, re.MULTILINE))


def _insert_in_flow(
    layout: Layout, holder: WrittenValue, index: int, key: str | None, value: Json, style: Style
) -> str:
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


def _remove_in_flow(layout: Layout, holder: WrittenValue, index: int) -> str:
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


def replace_in_flow(layout: Layout, entry: WrittenEntry, value: Json, style: Style, like: str | None) -> str:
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
