"""What goes into a prompt: text and images."""

from __future__ import annotations

import base64
import mimetypes
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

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
