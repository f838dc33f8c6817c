"""pi's events as types. One that has no type of its own is a plain `Event`."""

from dataclasses import dataclass, field

from reconciler.pi.sessions_format import Json, is_shown, text_of, well_formed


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
