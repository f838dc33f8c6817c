"""The inside of a session file, formats 1 to 3: its entries, the active branch, and its messages as text for people."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

Json = dict[str, Any]


def parse_line(line: bytes) -> Json:
    """One record, or an empty one for a line that is torn or holds something else."""
    try:
        value = json.loads(line.decode(errors="replace").removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def active_branch(path: str) -> list[Json]:
    """The entries from the root to the leaf, which is the last one in the file."""
    with open(path, "rb") as file:
        records = [record for record in map(parse_line, file) if record]
    entries = [record for record in records if record.get("type") != "session"]
    if not entries or records[0].get("version") in (None, 1):  # format 1 is a list, not a tree
        return entries
    unvisited = {str(entry["id"]): entry for entry in entries[:-1] if "id" in entry}
    branch = [entries[-1]]
    while parent := unvisited.pop(str(branch[-1].get("parentId")), None):
        branch.append(parent)
    return branch[::-1]


def conversation(path: str) -> list[Json]:
    """The messages of the active branch that pi shows its user, with those before a compaction."""
    return [message for message in map(_message_of, active_branch(path)) if message and is_shown(message)]


def is_shown(message: Json) -> bool:
    role = message.get("role")
    return isinstance(role, str) and role != "system" and (role != "custom" or bool(message.get("display")))


def blocks_of(message: Json) -> Iterator[Json]:
    """The content of a message or a tool's result, whichever way it is written."""
    content = message.get("content", message.get("summary"))
    if message.get("role") == "bashExecution":
        content = f"$ {message.get('command')}\n{message.get('output', '')}"
    if isinstance(content, str):
        yield {"type": "text", "text": content}
    elif isinstance(content, list):
        yield from (block for block in content if isinstance(block, dict))


def text_of(message: Json) -> str:
    return "\n".join(str(block.get("text", "")) for block in blocks_of(message) if block.get("type") == "text")


def well_formed(text: str) -> str:
    """Text that UTF-8 can hold: JavaScript's surrogate pairs are joined, and a lone half becomes U+FFFD."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _message_of(entry: Json) -> Json | None:
    match entry:
        case {"type": "message", "message": dict(message)}:
            return {**message, "role": "custom"} if message.get("role") == "hookMessage" else message
        case {"type": "custom_message"}:
            return {"role": "custom", **{key: entry.get(key) for key in ("customType", "content", "display")}}
        case {"type": "compaction", "summary": summary}:
            return {"role": "compactionSummary", "summary": summary}
        case {"type": "branch_summary", "summary": summary}:
            return {"role": "branchSummary", "summary": summary}
    return None


_SPEAKERS = {
    "user": "You",
    "assistant": "pi",
    "bashExecution": "Shell",
    "custom": "Extension",
    "compactionSummary": "Summary of the above",
    "branchSummary": "Summary of another branch",
}
_SHORT_OUTPUT = 5


class Passage(NamedTuple):
    heading: str
    text: str


def passages(messages: list[Json], *, full: bool) -> Iterator[Passage]:
    """Without `full`, thinking is left out, and tool calls and their output are cut short."""
    for message in messages:
        if message["role"] == "toolResult":
            yield Passage("Tool error" if message.get("isError") else "Tool output", _output(message, full))
            continue
        speaker = _SPEAKERS.get(message["role"], "Other")
        for block in blocks_of(message):
            match block:
                case {"type": "text", "text": str(text)} if text.strip():
                    yield Passage(speaker, text)
                case {"type": "thinking", "thinking": str(text)} if full:
                    yield Passage("Thinking", text)
                case {"type": "image"}:
                    yield Passage(speaker, f"[image: {block.get('mimeType')}]")
                case {"type": "toolCall", "name": name, "arguments": dict(arguments)}:
                    whole = f"{name} {json.dumps(arguments, ensure_ascii=False, indent=2)}"
                    yield Passage("Tool call", whole if full else tool_title(name, arguments))
        if message.get("stopReason") in ("error", "aborted"):
            yield Passage("Stopped", str(message.get("errorMessage") or message["stopReason"]))


def tool_title(name: str, arguments: Json) -> str:
    """The tool, and the argument that says most about the call."""
    subjects = [arguments.get(key) for key in ("command", "pattern", "path", "query", "url")]
    subject = next((subject for subject in subjects if isinstance(subject, str)), "")
    return f"{name} {subject}".strip()


def _output(message: Json, full: bool) -> str:
    lines = text_of(message).rstrip().split("\n")
    if not full and len(lines) > _SHORT_OUTPUT + 1:
        lines[_SHORT_OUTPUT:] = [f"[{len(lines) - _SHORT_OUTPUT} more lines]"]
    return "\n".join(lines)
