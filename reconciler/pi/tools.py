"""pi's built-in tools: which of them only read, and which file a call means."""

import re
from urllib.parse import unquote, urlsplit

from reconciler.system import folders

READING_TOOLS = ("read", "grep", "find", "ls")


def tool_path(path: str, cwd: str) -> str:
    """Resolve a path as pi's `resolveToCwd` does. It drops `..` before any symlink is followed."""
    path = re.sub("[\u00a0\u2000-\u200a\u202f\u205f\u3000]", " ", path).removeprefix("@")
    if path.startswith("file://"):
        path = unquote(urlsplit(path.replace("\\", "/").strip()).path)
    return folders.absolute(path, cwd)
