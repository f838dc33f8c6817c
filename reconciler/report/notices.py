"""Errors, conflicts, warnings and skips, for people and for programs."""

import os
import re
import textwrap
from collections.abc import Iterable
from typing import Any

from reconciler.secrets.redactor import mask_text
from reconciler.system import folders
from reconciler.system.errors import Notice, Origin

_EDITING_COMMAND = (
    r"\breconcile(?: (keep|sync|add|remove|outdated|update|history|rollback)\b(?! --project| --setup)|(?= --only))"
)


def with_project_flag(notices: Iterable[Notice], flag: str = "--project") -> list[Notice]:
    """Without the flag, the command in a hint could act on the user's own setup."""
    return [notice._replace(hint=re.sub(_EDITING_COMMAND, rf"\g<0> {flag}", notice.hint)) for notice in notices]


def origin_json(origin: Origin) -> dict[str, Any]:
    return {key: value for key, value in zip(Origin._fields, origin, strict=True) if value}


def notice_json(notice: Notice) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "code": notice.code,
        "address": mask_text("/".join(notice.address)),
        "message": mask_text(notice.message),
    }
    if notice.origin:
        entry["origin"] = origin_json(notice.origin)
    if notice.hint:
        entry["hint"] = mask_text(notice.hint)
    return entry


def notice_text(notice: Notice) -> str:
    """Where, what, and then how to fix it."""
    subject = [str(notice.origin or ""), "/".join(notice.address), notice.message]
    lines = ": ".join(filter(None, subject)).split("\n")
    if notice.hint:
        lines += f"hint: {notice.hint}".split("\n")
    return "\n  ".join(lines)


def wrapped(line: str, width: int) -> list[str]:
    """With a hanging indent, and no path or address cut in two."""
    indent = " " * (len(line) - len(line.lstrip()) + 2)
    return textwrap.wrap(line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def github_annotation(level: str, notice: Notice) -> str:
    """A workflow command that puts the notice on its line of the pull request."""

    def escaped(text: str, signs: str) -> str:
        return "".join(f"%{ord(char):02X}" if char in signs else char for char in mask_text(text))

    place = dict(zip(("file", "line", "col"), notice.origin or (), strict=False)) | {"title": notice.code}
    if notice.origin and (workspace := os.environ.get("GITHUB_WORKSPACE")):  # a step may run in any folder
        path, root = os.path.realpath(folders.expand_home(notice.origin.file)), os.path.realpath(workspace)
        place["file"] = os.path.relpath(path, root) if folders.is_within(path, root) else notice.origin.file
    properties = ",".join(key + "=" + escaped(str(value), "%\r\n:,") for key, value in place.items() if value)
    return f"::{level} {properties}::" + escaped(notice_text(notice._replace(origin=None)), "%\r\n")
