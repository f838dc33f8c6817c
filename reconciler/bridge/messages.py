"""What goes into a prompt, and what pi reports back. `raw` is pi's own object, with any newer fields."""

from __future__ import annotations

import base64
import mimetypes
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from reconciler.bridge.errors import BridgeError
from reconciler.pi.sessions_format import Json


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
