"""A session's conversation for people: as plain text, or as Markdown."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from reconciler.pi.sessions_format import Json, blocks_of, text_of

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


def fenced(text: str, language: str = "") -> str:
    """A Markdown block that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _output(message: Json, full: bool) -> str:
    lines = text_of(message).rstrip().split("\n")
    if not full and len(lines) > _SHORT_OUTPUT + 1:
        lines[_SHORT_OUTPUT:] = [f"[{len(lines) - _SHORT_OUTPUT} more lines]"]
    return "\n".join(lines)
