"""The way back from one joined text to the fragments that it was made of."""

import re

from reconciler import git
from reconciler.documents.parsing import decode, encode
from reconciler.sections.instructions import fragment_text

_AROUND = re.compile(r"(\ufeff?[\r\n]*).*?([\r\n]*)", re.DOTALL)


def split_like(fragments: list[bytes], edited: bytes) -> list[bytes]:
    """Each line goes to the fragment whose line it replaces or follows. No line with text on it is lost."""
    texts = list(map(fragment_text, fragments))
    lines: list[str] = []
    owners: list[int] = []  # The blank line between two fragments counts as the start of the second.
    for index, text in enumerate(texts):
        own = (f"\n{text}" if index else text).split("\n")
        lines += own
        owners += [index] * len(own)
    new_lines = fragment_text(edited).split("\n")
    shares: list[list[str]] = [[] for _ in fragments]
    changes = git.changed_lines(*(encode("\n".join([*each, ""])) for each in (lines, new_lines)))
    position = 0
    for gone, added in [*changes, (range(len(lines), len(lines)), range(0))]:
        for index in range(position, gone.start):
            shares[owners[index]].append(lines[index])
        for offset, index in enumerate(added):
            shares[owners[max(min(gone.start + offset, gone.stop - 1), 0)]].append(new_lines[index])
        position = gone.stop
    new_texts = ["\n".join(share).strip("\n") for share in shares]
    return [
        data if new == old else _in_style_of(data, new)
        for data, old, new in zip(fragments, texts, new_texts, strict=True)
    ]


def _in_style_of(fragment: bytes, text: str) -> bytes:
    """Joining drops a fragment's byte order mark, its outer blank lines and its kind of line end. They stay in it."""
    old = decode(fragment)
    around = _AROUND.fullmatch(old)
    before, after = around.groups() if around else ("", "")
    return encode(before + text.replace("\n", "\r\n" if "\r\n" in old else "\n") + after)
