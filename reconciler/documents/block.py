"""A marked block in a text file, as a document with one value."""

import re

from reconciler.documents.formats import Format, Keyed
from reconciler.documents.parsing import DocumentError, decode, encode
from reconciler.documents.values import Json

BEGIN = "<!-- BEGIN pi-reconciler: edits inside this block are overwritten -->"
END = "<!-- END pi-reconciler -->"
KEY = "block"
_MARKER = re.compile(r"(?:^|(?<=\ufeff))<!-- (BEGIN|END) pi-reconciler\b[^\n]*?-->[ \t]*(?=\r?$)", re.MULTILINE)


def has_marker(text: str) -> bool:
    return bool(_MARKER.search(text))


class BlockFormat(Format):
    """Line ends inside the block follow the file's, and are no part of the value."""

    def read(self, data: bytes | None) -> Keyed:
        text = decode(data or b"")
        markers = _markers(text)
        if not markers:
            return {}
        return {KEY: text[markers[0].end() : markers[1].start()].replace("\r\n", "\n").strip("\n")}

    def write(self, data: bytes | None, keyed: Keyed) -> bytes:
        text = decode(data or b"")
        newline = "\r\n" if "\r\n" in text else "\n"
        block = "\n".join([BEGIN, keyed[KEY], END]).replace("\n", newline) if keyed else ""
        if not (markers := _markers(text)):
            return encode(_with_block_added(text, block, newline) if keyed else text)
        before, after = text[: markers[0].start()], text[markers[1].end() :]
        if not keyed:  # The block goes, and so does the blank line that set it apart.
            if before.endswith(newline * 2):
                before = before.removesuffix(newline)
            if after:
                after = after.removeprefix(newline)
            else:
                before = before.removesuffix(newline)
        return encode(before + block + after)

    def patch(self, data: bytes | None, keyed: Keyed) -> list[dict[str, Json]]:
        return []

    def is_blank(self, data: bytes) -> bool:
        return not data.strip()


def _with_block_added(text: str, block: str, newline: str) -> str:
    """A blank line sets the block apart. A file that had no last line end still has none."""
    if not text:
        return block + newline
    if text.endswith("\n"):
        return text + newline + block + newline
    return text + newline + newline + block


def _markers(text: str) -> list[re.Match[str]]:
    if "\0" in text[:8]:
        raise DocumentError("the file is saved as UTF-16, and must be UTF-8")
    markers = list(_MARKER.finditer(text))
    if [marker[1] for marker in markers] not in ([], ["BEGIN", "END"]):
        message = "the block needs one BEGIN marker and then one END marker"
        raise DocumentError(message, text, markers[-1].start())
    return markers
