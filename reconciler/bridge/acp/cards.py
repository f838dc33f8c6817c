"""Tool calls as an editor's cards: kind, location, diff and output."""

import os
import re
from pathlib import Path
from typing import Any

from acp import schema

from reconciler.bridge.dialogs import ToolCall
from reconciler.pi.sessions_format import Json, blocks_of, text_of, tool_title, well_formed
from reconciler.pi.tools import tool_path
from reconciler.system.wording import fenced

_LARGEST_FILE = 1_000_000


class FileChange:
    """Make it before the tool runs, while the file still has its old text. A replayed call's old text is gone."""

    def __init__(self, call: ToolCall, path: str, *, replayed: bool) -> None:
        self._path = path
        self._old = None if replayed else _read(path)
        self._new: str | None = None
        self._replacements = _replacements(call.input) if call.name == "edit" else []
        content = call.input.get("content")
        if call.name == "write" and isinstance(content, str):
            # An editor shows a diff without old text as a new file, so an unreadable file gets no diff.
            if replayed or self._old is not None or not os.path.lexists(path):
                self._new = content
        elif self._old is not None and self._replacements:
            self._new = _edited(self._old, self._replacements)

    def proposed(self) -> list[schema.FileEditToolCallContent]:
        """Where the result cannot be told in advance, the user still sees each passage that is to be replaced."""
        if self._new is not None:
            return [self._diff(self._old, self._new)]
        return [self._diff(old, new) for old, new in self._replacements]

    def made(self) -> list[schema.FileEditToolCallContent]:
        """Empty if the whole text is not known. The file is read last, as it may also hold a parallel call's edit."""
        new = self._new
        if new is None and self._old is not None:
            new = _read(self._path)
        return [] if new is None else [self._diff(self._old, new)]

    def _diff(self, old: str | None, new: str) -> schema.FileEditToolCallContent:
        return schema.FileEditToolCallContent(path=self._path, old_text=old, new_text=new)


def _replacements(arguments: Json) -> list[tuple[str, str]]:
    edits = arguments["edits"] if isinstance(arguments.get("edits"), list) else [arguments]
    replacements = []
    for edit in edits:
        match edit:
            case {"oldText": str(old), "newText": str(new)}:
                replacements.append((old, new))
    return replacements


def _edited(text: str, replacements: list[tuple[str, str]]) -> str | None:
    """As pi's `edit` does it: each passage is found in the original text. None unless each is there exactly once."""
    line_end = "\r\n" if "\r\n" in text else "\n"
    places = []
    for replacement in replacements:
        old, new = (part.replace("\r\n", "\n").replace("\n", line_end) for part in replacement)
        if text.count(old) != 1:
            return None
        places.append((text.index(old), old, new))
    pieces, position = [], 0
    for start, old, new in sorted(places):
        if start < position:
            return None
        pieces += [text[position:start], new]
        position = start + len(old)
    return "".join(pieces) + text[position:]


def _read(path: str) -> str | None:
    try:
        if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_FILE:
            return Path(path).read_bytes().decode(errors="replace")
    except OSError:
        pass
    return None


_SKIPPED = "\n[some output is not shown]\n"
_ESCAPES = re.compile(
    r"""\x1b\[ [0-?]* [ -/]* [@-~]                 # colours and cursor movements
      | \x1b\] [^\x07\x1b\n]* (?:\x07|\x1b\\)?     # window titles and links
      | \x1b [ -/]* [0-~]                          # short sequences
      | [\x00-\x08\x0b\x0c\x0e-\x1f\x7f]           # other control characters""",
    re.VERBOSE,
)


def clean_text(output: str) -> str:
    """Without escape sequences. Of a line that was redrawn, such as a progress bar, only the last state is kept."""
    lines = _ESCAPES.sub("", output).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


class OutputStream:
    """pi sends all of the output with each update, or its tail once it is long. This finds what is new."""

    def __init__(self) -> None:
        self._shown = b""  # the last update's text
        self._total = 0  # how many bytes the command had written by then

    def update(self, partial_result: Json) -> str:
        text = well_formed(text_of(partial_result)).encode()
        match partial_result:
            case {"details": {"truncation": {"totalBytes": int(total)}}}:
                new = self._new_in_tail(text, total - self._total)
            case _:
                total, new = len(text), self._after_shown(text)
        self._shown, self._total = text, total
        return new.decode(errors="replace")

    def finish(self, result: Json) -> str:
        """The result repeats the last update, and adds pi's notes, such as where the full output is."""
        return self._after_shown(well_formed(text_of(result)).encode()).decode(errors="replace")

    def _after_shown(self, text: bytes) -> bytes:
        return text[len(self._shown) :] if text.startswith(self._shown) else b"\n" + text

    def _new_in_tail(self, tail: bytes, growth: int) -> bytes:
        # pi drops a final line feed from a tail, so either text may be one byte short.
        for length in (growth, growth - 1, growth + 1):
            if 0 <= length < len(tail):
                start = len(tail) - length
                if self._shown.endswith(tail[:start]) or (self._shown and tail[:start].endswith(self._shown)):
                    return tail[start:]
        return _SKIPPED.encode() + tail


def exit_code(result: Json, failed: bool) -> int | None:
    """None for a command that was refused or stopped."""
    if not failed:
        return 0
    found = re.search(r"Command exited with code (\d+)$", text_of(result))
    return int(found[1]) if found else None


_KINDS = {
    "read": "read",
    "ls": "read",
    "grep": "search",
    "find": "search",
    "edit": "edit",
    "write": "edit",
    "bash": "execute",
    "codemode": "execute",
}


class Card:
    """Make it before the tool runs, so that it can read a file's old text."""

    def __init__(self, call: ToolCall, cwd: str, *, replayed: bool = False) -> None:
        self._call = call = ToolCall(call.id, call.name, _sendable(call.input))
        self._cwd = cwd
        path = call.input.get("path")
        self._path = tool_path(call.name, path, cwd) if isinstance(path, str) else None
        self._change = None
        if self._path and call.name in ("edit", "write"):
            self._change = FileChange(call, self._path, replayed=replayed)

    def fields(self) -> Json:
        """The whole card, for its announcement and for a request for permission."""
        call = self._call
        return {
            "tool_call_id": call.id,
            "title": tool_title(call.name, call.input),
            "kind": _KINDS.get(call.name, "other"),
            "status": "pending",
            "locations": self._locations(call.input.get("offset")),
            "content": self._change.proposed() if self._change else None,
            "raw_input": call.input,
        }

    def announced(self) -> schema.ToolCallStart:
        return schema.ToolCallStart(**self.fields())

    def started(self) -> schema.ToolCallProgress:
        return schema.ToolCallProgress(tool_call_id=self._call.id, status="in_progress")

    def progressed(self, partial_result: Json) -> schema.ToolCallProgress:
        update = self.started()
        update.content = self._output(partial_result)
        return update

    def finished(self, result: Json, failed: bool) -> schema.ToolCallProgress:
        details = result["details"] if isinstance(result.get("details"), dict) else {}
        content = self._output(result)
        if self._change and not failed:
            content = self._change.made() or _patch(details) or content
        line = details.get("firstChangedLine")
        return schema.ToolCallProgress(
            tool_call_id=self._call.id,
            status="failed" if failed else "completed",
            content=content,
            locations=self._locations(line) if line else None,
        )

    def _locations(self, line: object) -> list[schema.ToolCallLocation] | None:
        number = line if isinstance(line, int) and 0 < line < 2**32 else None
        return [schema.ToolCallLocation(path=self._path, line=number)] if self._path else None

    def _output(self, result: Json) -> list[Any]:
        blocks = filter(None, (content_block(block, is_output=True) for block in blocks_of(result)))
        return [schema.ContentToolCallContent(content=block) for block in blocks]


class TerminalCard(Card):
    """A `bash` call for an editor that sets `_meta.terminal_output`: pi runs the command, and the editor draws it."""

    def __init__(self, call: ToolCall, cwd: str) -> None:
        super().__init__(call, cwd)
        self._stream = OutputStream()

    def fields(self) -> Json:
        return {
            **super().fields(),
            "title": str(self._call.input.get("command") or self._call.name),
            "content": [schema.TerminalToolCallContent(terminal_id=self._call.id)],
        }

    def announced(self) -> schema.ToolCallStart:
        update = super().announced()
        update.field_meta = {"terminal_info": {"terminal_id": self._call.id, "cwd": self._cwd}}
        return update

    def progressed(self, partial_result: Json) -> schema.ToolCallProgress:
        update = self.started()
        update.field_meta = self._output_meta(self._stream.update(partial_result))
        return update

    def finished(self, result: Json, failed: bool) -> schema.ToolCallProgress:
        ending = {"terminal_id": self._call.id, "exit_code": exit_code(result, failed), "signal": None}
        return schema.ToolCallProgress(
            tool_call_id=self._call.id,
            status="failed" if failed else "completed",
            field_meta={**self._output_meta(self._stream.finish(result)), "terminal_exit": ending},
        )

    def _output_meta(self, data: str) -> Json:
        return {"terminal_output": {"terminal_id": self._call.id, "data": data}} if data else {}


def content_block(block: Json, *, is_output: bool = False) -> schema.TextContentBlock | schema.ImageContentBlock | None:
    """Editors draw text as Markdown, so a tool's output goes into a code block."""
    match block:
        case {"type": "text", "text": str(text)} | {"type": "thinking", "thinking": str(text)} if text:
            return schema.TextContentBlock(text=well_formed(fenced(clean_text(text)) if is_output else text))
        case {"type": "image", "data": str(data), "mimeType": str(mime_type)}:
            return schema.ImageContentBlock(data=data, mime_type=mime_type)
    return None


def _patch(details: Json) -> list[Any]:
    """pi's own patch, which has the true line numbers, for an edit whose whole file we do not have."""
    patch = details.get("patch") or details.get("diff")
    if not isinstance(patch, str):
        return []
    return [schema.ContentToolCallContent(content=schema.TextContentBlock(text=well_formed(fenced(patch, "diff"))))]


def _sendable(value: Any) -> Any:
    if isinstance(value, dict):
        return {well_formed(key): _sendable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_sendable(item) for item in value]
    return well_formed(value) if isinstance(value, str) else value
