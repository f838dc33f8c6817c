"""pi's built-in tools: which of them only read, and which file a call means.

Releases read a path differently. Up to 1.10 a leading `@` is dropped and a Unicode space becomes a plain one, and each
release tries other spellings of a missing file. So where a call is judged, we decide which file it means, and hand pi
a spelling that has only that meaning.
"""

import os
import re
import unicodedata
from pathlib import Path
from urllib.parse import urlsplit

from reconciler.pi.sessions_format import Json, well_formed
from reconciler.system import folders

READING_TOOLS = ("read", "grep", "find", "ls")
FILE_TOOLS = (*READING_TOOLS, "edit", "write")
_UNICODE_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")


def tool_path(tool: str, path: str, cwd: str) -> str:
    """The path as written or, if the tool needs a file and none is there, the first other spelling that exists."""
    path = well_formed(path)
    written = _resolved(path, cwd)
    if tool == "write":
        return written
    forms = [path, _UNICODE_SPACE.sub(" ", path), written, _UNICODE_SPACE.sub(" ", written)]
    forms += [form.removeprefix("@") for form in forms[:2]]
    others = (_resolved(spelling, cwd) for form in forms for spelling in _macos_spellings(form))
    return next(filter(os.path.exists, others), written)


def with_plain_path(tool: str, arguments: Json, cwd: str) -> Json:
    """The arguments of a call, with a path that every release of pi takes for the file that `tool_path` names."""
    path = arguments.get("path")
    if tool not in FILE_TOOLS or not isinstance(path, str):
        return arguments
    meant = tool_path(tool, path, cwd)
    is_plain = not path.startswith(("@", "~")) and not _UNICODE_SPACE.search(path)
    if is_plain and meant == folders.absolute(path, cwd):
        return arguments
    return {**arguments, "path": Path(meant).as_uri() if _UNICODE_SPACE.search(meant) else meant}


def _resolved(path: str, cwd: str) -> str:
    """As in pi, `..` is dropped before any symlink is followed."""
    if path.startswith("file://"):
        path = folders.as_path("file://" + urlsplit(path.replace("\\", "/").strip()).path)
    return folders.absolute(path, cwd)


def _macos_spellings(path: str) -> list[str]:
    """The path, and the ways in which macOS may have spelt it in the name of a screenshot."""
    decomposed = unicodedata.normalize("NFD", path)
    narrow = re.sub(r"(?i) ([AP]M\.)", "\u202f\\1", path)
    return [path, narrow, decomposed, path.replace("'", "\u2019"), decomposed.replace("'", "\u2019")]
