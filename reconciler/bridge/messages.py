"""What goes into a prompt, and what pi reports back. `raw` is pi's own object, with any newer fields.

An event that has no type of its own is a plain `Event`.
"""

from __future__ import annotations

import base64
import mimetypes
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from reconciler.bridge.errors import BridgeError
from reconciler.pi.sessions_format import Json, is_shown, text_of, well_formed


@dataclass(frozen=True)
class Image:
    data: bytes = field(repr=False)
    mime_type: str

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Image:
        mime_type = mimetypes.guess_type(path)[0] or {".webp": "image/webp"}.get(Path(path).suffix.lower(), "")
        if not mime_type.startswith("image/"):
            raise BridgeError(f"{path} is not named like an image", hint="use a .png, .jpg, .gif or .webp file")
        return cls(Path(path).read_bytes(), mime_type)


def prompt_fields(text: str, images: Sequence[Image]) -> Json:
    """The arguments of pi's `prompt`, `steer` and `follow_up` commands."""
    blocks = [
        {"type": "image", "data": base64.b64encode(image.data).decode(), "mimeType": image.mime_type}
        for image in images
    ]
    return {"message": text, "images": blocks or None}


@dataclass(frozen=True)
class Model:
    provider: str
    id: str
    name: str
    raw: Json = field(repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.provider}/{self.id}"


def read_model(raw: Json) -> Model:
    return Model(raw["provider"], raw["id"], raw.get("name") or raw["id"], raw)


@dataclass(frozen=True)
class State:
    session_id: str
    session_file: str | None  # pi chooses the path at once, but creates the file only with the first messages
    name: str | None
    model: Model | None
    thinking: str
    raw: Json = field(repr=False, compare=False)


def read_state(raw: Json, cwd: str) -> State:
    model, file = raw.get("model"), raw.get("sessionFile")
    has_model = model and model["provider"] != "unknown"  # with no login, pi reports a placeholder
    return State(
        raw["sessionId"],
        file and os.path.normpath(os.path.join(cwd, file)),
        raw.get("sessionName"),
        read_model(raw["model"]) if has_model else None,
        raw["thinkingLevel"],
        raw,
    )


@dataclass(frozen=True)
class Usage:
    """Tokens, and their cost in US dollars."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float = 0.0

    @property
    def total(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write


def add_usage(usage: Usage, more: Json) -> Usage:
    return Usage(
        usage.input + more.get("input", 0),
        usage.output + more.get("output", 0),
        usage.cache_read + more.get("cacheRead", 0),
        usage.cache_write + more.get("cacheWrite", 0),
        usage.cost + more.get("cost", {}).get("total", 0),
    )


StopReason = Literal["stop", "length", "aborted", "handled"]


@dataclass(frozen=True)
class Result:
    """How a turn ended: the last answer, and the usage of all its requests. `handled` means that no model ran."""

    text: str
    stop_reason: StopReason
    usage: Usage


@dataclass(slots=True)
class Event:
    raw: Json = field(repr=False)

    @property
    def type(self) -> str:
        return str(self.raw.get("type"))


@dataclass(slots=True)
class TextDelta(Event):
    text: str


@dataclass(slots=True)
class ThinkingDelta(Event):
    text: str


@dataclass(slots=True)
class MessageEnd(Event):
    """A whole message that pi would show its user."""

    role: str
    text: str


@dataclass(slots=True)
class ToolStart(Event):
    """The model asked for a tool. Approval comes after this."""

    id: str
    name: str
    input: Json


@dataclass(slots=True)
class ToolUpdate(Event):
    id: str
    name: str
    output: str  # all of it so far


@dataclass(slots=True)
class ToolEnd(Event):
    id: str
    name: str
    output: str
    is_error: bool


@dataclass(slots=True)
class Retry(Event):
    """A request failed and will be made again; its answer starts afresh."""

    attempt: int
    error: str


@dataclass(slots=True)
class Notification(Event):
    """An extension has something to say, or has failed."""

    text: str
    level: str  # info, warning or error


_DELTAS: dict[str, type[TextDelta] | type[ThinkingDelta]] = {"text_delta": TextDelta, "thinking_delta": ThinkingDelta}


class EventReader:
    """Types the records of one stream. Half a surrogate pair waits for the delta that has the other half."""

    def __init__(self) -> None:
        self._halves: dict[str, str] = {}

    def read(self, raw: Json) -> Event:
        kind = raw.get("type")
        if kind == "message_update":
            update = raw.get("assistantMessageEvent", {})
            delta = _DELTAS.get(update.get("type"))
            return delta(raw, self._join(update["type"], update["delta"])) if delta else Event(raw)
        if kind == "message_end":
            self._halves.clear()
        return _typed(raw)

    def _join(self, stream: str, delta: str) -> str:
        text = self._halves.pop(stream, "") + delta
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._halves[stream] = text[:-1], text[-1]
        return well_formed(text)


def _typed(raw: Json) -> Event:
    match raw:
        case {"type": "message_end", "message": dict(message)} if is_shown(message):
            return MessageEnd(raw, message["role"], _text(message))
        case {"type": "tool_execution_start", "toolCallId": call, "toolName": name}:
            return ToolStart(raw, call, name, raw["args"] if isinstance(raw.get("args"), dict) else {})
        case {"type": "tool_execution_update", "toolCallId": call, "toolName": name}:
            return ToolUpdate(raw, call, name, _text(raw.get("partialResult")))
        case {"type": "tool_execution_end", "toolCallId": call, "toolName": name}:
            return ToolEnd(raw, call, name, _text(raw.get("result")), bool(raw.get("isError")))
        case {"type": "auto_retry_start", "attempt": attempt, "errorMessage": error}:
            return Retry(raw, attempt, error)
        case {"type": "extension_ui_request", "method": "notify", "message": text}:
            return Notification(raw, well_formed(str(text)), raw.get("notifyType") or "info")
        case {"type": "extension_error"}:
            return Notification(raw, f"extension {raw.get('extensionPath')} failed: {raw.get('error')}", "error")
    return Event(raw)


def _text(message: object) -> str:
    return well_formed(text_of(message)) if isinstance(message, dict) else ""
