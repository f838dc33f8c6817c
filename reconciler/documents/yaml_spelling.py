"""How values are written as YAML: short where that fits, and safe for editors that know only YAML 1.1."""

import json
import re
from typing import NamedTuple

from reconciler.documents import yaml_text
from reconciler.documents.values import Json

WIDTH = 100
_SIMPLE = re.compile(r"(?:[A-Za-z_~/]|\.\.?/)[\w./@+*~:-]*(?<!:)", re.ASCII)
_OLD_BOOLEANS = ("y", "n", "yes", "no", "on", "off")
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


class Style(NamedTuple):
    indent: int = 2  # How far a map is indented under its key.
    dash_indent: int = 2  # How far a list is indented under its key.
    dash_width: int = 2  # The distance from a dash to its item.
    padding: str = ""  # What stands just inside a map's braces.
    quote: str = '"'  # The quote for text that needs one.
    quote_all: bool = False  # Whether all text is quoted, as in JSON.
    brackets: bool = True  # whether short maps and lists go on one line
    block_text: bool = True  # whether text of several lines becomes a block scalar


class Commented(NamedTuple):
    """The value of a map's entry that is written as a comment."""

    value: Json


class Spelt(NamedTuple):
    """A value after its `key:` or dash: what stands on that line, and the indented lines below it."""

    first: str
    below: list[str]


def scalar(value: Json, style: Style, *, in_flow: bool = False, like: str | None = None) -> str:
    """A scalar on one line. `like` is the quote to use if it can hold the text; "" asks for no quotes."""
    if not isinstance(value, str):
        return json.dumps(value)
    if not like and not style.quote_all and yaml_text.is_plain_text(value) and value.lower() not in _OLD_BOOLEANS:
        is_simple = _SIMPLE.fullmatch(value) and not (in_flow and ":" in value)
        if is_simple or (like == "" and _reads_back_unquoted(value, in_flow)):
            return value
    if (like or style.quote) == "'" and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    quoted = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in quoted)


def flow(value: Json, style: Style) -> str:
    """A value on one line, as it may stand inside brackets."""
    if isinstance(value, list):
        return "[" + ", ".join(flow(item, style) for item in value) + "]"
    if not isinstance(value, dict):
        return scalar(value, style, in_flow=True)
    entries = ", ".join(f"{flow(key, style)}: {flow(inner, style)}" for key, inner in value.items())
    return "{" + style.padding + entries + style.padding + "}" if value else "{}"


def block_scalar(text: str, indent: int, indicator: str = "|") -> Spelt | None:
    """Text as a block scalar, or None if a block cannot hold it unchanged."""
    body = text.rstrip("\n")
    if not body or body.lstrip("\n")[0] in " \t" or _NEEDS_ESCAPE.search(text):
        return None
    if re.search(r"^[ \t]|\A\n", body, re.MULTILINE):
        indicator = "|"  # Folding treats such lines differently.
    line_ends = len(text) - len(body)
    if indicator == ">":
        body = re.sub(r"\n+", "\\g<0>\n", body)
    lines = body.split("\n") + [""] * (line_ends - 1)
    chomping = {0: "-", 1: ""}.get(line_ends, "+")
    return Spelt(indicator + chomping, [" " * indent + line if line else "" for line in lines])


def entry_lines(key: str | None, value: Json, column: int, style: Style, block_levels: int | None = None) -> list[str]:
    """A map's entry that starts at `column`, or without a key a list's item. See `entry_value` for `block_levels`."""
    margin = " " * column
    if isinstance(value, Commented):
        return [f"{margin}# {line[column:]}" for line in entry_lines(key, value.value, column, style)]
    first, below = entry_value(key, value, column, style, block_levels)
    head = "-".ljust(style.dash_width) if key is None else f"{scalar(key, style)}: "
    return [margin + head + first if first else margin + head.rstrip(), *below]


def entry_value(key: str | None, value: Json, column: int, style: Style, block_levels: int | None = None) -> Spelt:
    """The outer `block_levels` of maps and lists are blocks. With 0, the value takes one line wherever it fits."""
    if isinstance(value, str) and "\n" in value and style.block_text:
        indent = column + (style.dash_width if key is None else style.indent)
        return block_scalar(value, indent) or Spelt(scalar(value, style), [])
    if not isinstance(value, dict | list):
        return Spelt(scalar(value, style), [])
    if block_levels is None:
        block_levels = 1 if _reads_better_as_block(key, value, column, style) else 0
    if not value or not (block_levels or _needs_lines(value, style)):
        line = flow(value, style)
        head_width = style.dash_width if key is None else len(scalar(key, style)) + len(": ")
        if not value or column + head_width + len(line) <= WIDTH:
            return Spelt(line, [])
    if key is None:
        column += style.dash_width
    else:
        column += style.indent if isinstance(value, dict) else style.dash_indent
    entries = value.items() if isinstance(value, dict) else [(None, item) for item in value]
    inner_levels = block_levels - 1 if block_levels > 1 else None
    lines = [line for name, inner in entries for line in entry_lines(name, inner, column, style, inner_levels)]
    return Spelt(lines[0][column:], lines[1:]) if key is None else Spelt("", lines)


def _reads_better_as_block(key: str | None, value: Json, column: int, style: Style) -> bool:
    if not style.brackets:
        return True
    if key is None or not isinstance(value, dict):
        return False
    return column == 0 or any(isinstance(inner, dict) for inner in value.values())


def _needs_lines(value: Json, style: Style) -> bool:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return any(_needs_lines(item, style) for item in items)
    return isinstance(value, Commented) or (style.block_text and isinstance(value, str) and "\n" in value)


def _reads_back_unquoted(text: str, in_flow: bool) -> bool:
    if not text.isprintable():
        return False
    try:
        return bool(yaml_text.load(f"[{text}]" if in_flow else f"- {text}").value == [text])
    except yaml_text.YamlError:
        return False
