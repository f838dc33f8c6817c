"""JSON as the nodes that YAML is read into, so that each value keeps its line."""

import json
import re
from bisect import bisect_right

from reconciler.documents.parsing import Parsed
from reconciler.documents.yaml_text import Node, Position

_GAP = re.compile(r"[\s,:]*")
_decode_at = json.JSONDecoder().raw_decode


def nodes_of(parsed: Parsed) -> Node:
    """Of duplicate keys the last counts, as it does for pi."""
    text = parsed.plain
    # A comment is blanked with its line ends, so the lines are counted in the original.
    line_starts = [0, *(found.end() for found in re.finditer("\n", parsed.text))]

    def position(offset: int) -> Position:
        line = bisect_right(line_starts, offset)
        return line, offset - line_starts[line - 1] + 1

    def next_token(offset: int) -> int:
        gap = _GAP.match(text, offset)
        return gap.end() if gap else offset

    def read(start: int) -> tuple[Node, int]:
        """The node that starts here, and the offset at which it ends."""
        if text[start] not in "[{":
            value, end = _decode_at(text, start)
            return Node(value, position(start), value if isinstance(value, str) else text[start:end]), end
        is_map = text[start] == "{"
        children: dict[str | int, Node] = {}
        offset = next_token(start + 1)
        while text[offset] not in "]}":
            child, end = read(offset)
            if is_map:
                key = child
                child, end = read(next_token(end))
                child.key_position = key.position
                children[key.value] = child
            else:
                children[len(children)] = child
            offset = next_token(end)
        values = {key: child.value for key, child in children.items()}
        return Node(values if is_map else list(values.values()), position(start), children=children), offset + 1

    return read(next_token(0))[0]
