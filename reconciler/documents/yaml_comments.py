"""Entries that are written as comments, for the user to fill in."""

import re
from itertools import takewhile

from reconciler.documents import yaml_blocks, yaml_spelling
from reconciler.documents.delta import Key
from reconciler.documents.values import Json
from reconciler.documents.yaml_layout import Entry, Layout
from reconciler.documents.yaml_spelling import Style


def with_commented_entry(layout: Layout, path: tuple[Key, ...], value: Json, style: Style) -> str:
    """One comment line at the end of the nearest map on the way, or under the line that holds that map in brackets."""
    holder, depth = layout.root, 0
    parent: Entry | None = None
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
    return yaml_blocks.with_lines(layout, offset, [line])


def _mentions(text: str, column: int, keys: list[str]) -> bool:
    """Whether a comment at this column names these keys, one inside the other, on one line or on several."""
    first, *inner = [rf"[\"']?{re.escape(key)}[\"']?:" for key in keys]
    further_on = r"(?:.*\n *#  )*?.*?(?<![\w-])"
    pattern = rf"^ {{{column}}}# ?{first}" + "".join(further_on + key for key in inner)
    return bool(re.search(pattern, text, re.MULTILINE))
