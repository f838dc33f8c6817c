"""The change that an `edit` or `write` call makes, as the whole file's old and new text."""

import os
from pathlib import Path

from acp import schema

from reconciler.bridge.dialogs import ToolCall
from reconciler.pi.sessions_format import Json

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
