"""Tool calls as an editor's cards: kind, location, diff and output."""

from typing import Any

from acp import schema

from reconciler.bridge.acp import terminal
from reconciler.bridge.acp.diffs import FileChange
from reconciler.bridge.dialogs import ToolCall
from reconciler.pi.sessions_format import Json, blocks_of, well_formed
from reconciler.pi.sessions_text import fenced, tool_title
from reconciler.pi.tools import tool_path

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
        self._stream = terminal.OutputStream()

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
        ending = {"terminal_id": self._call.id, "exit_code": terminal.exit_code(result, failed), "signal": None}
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
            return schema.TextContentBlock(text=well_formed(fenced(terminal.clean_text(text)) if is_output else text))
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
