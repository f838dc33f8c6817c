"""What the Kingfisher scanner finds, and what lies inside an archive. It is never asked to validate a key online."""

import os
import re
from functools import cache
from typing import TYPE_CHECKING

from reconciler.secrets import detect
from reconciler.system import folders

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

_LONG_WORD = r"[\w+/-]{16,}"
_ARCHIVE_MARKS = (b"PK\x03\x04", b"\x1f\x8b", b"BZh", b"\xfd7zXZ")


def secrets_in(text: str, earlier: str = "") -> list[str]:
    """Loading the scanner takes a third of a second, so it sees only text in which something new looks generated."""
    new_words = set(re.findall(_LONG_WORD, text)) - set(re.findall(_LONG_WORD, earlier))
    if not any(map(detect.looks_generated, new_words)):
        return []
    # Its findings of low confidence are the sample logins of manuals, as in postgres://user:pass@host.
    found = _scanner().scan(text.encode(errors="replace"))
    return [each.secret for each in found if each.visible and each.confidence != "low"]


def is_archive(data: bytes) -> bool:
    return data.startswith(_ARCHIVE_MARKS) or data[257:262] == b"ustar"


def members_of(name: str, data: bytes) -> list[tuple[str, bytes]] | None:
    """The files of an archive, each named by a path below it. None if it is damaged or holds too much."""
    from kingfisher_sdk import ScanInput, expand_archives

    try:
        members = list(expand_archives([ScanInput(name.encode(errors="replace").decode(), data)], depth=3))
    except (RuntimeError, ValueError):
        return None
    return [(member.path.replace("!", "/"), member.data or b"") for member in members]


@cache
def _scanner() -> "Scanner":
    """Its rules take seconds to compile, so it keeps them on disk."""
    from kingfisher_sdk import Rules, Scanner

    return Scanner(Rules(cache_dir=os.environ.get("KF_RULE_CACHE_DIR") or f"{folders.cache_dir()}/secret-rules"))
