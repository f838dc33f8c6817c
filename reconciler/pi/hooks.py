"""What our extension for hooks, `hooks.mjs`, can run, and where it lies."""

import os
import re
from collections.abc import Iterator

from reconciler.documents.values import Json
from reconciler.system.wording import did_you_mean

SOURCE = os.path.join(os.path.dirname(__file__), "hooks.mjs")
FOLDER = "extensions/reconcile-hooks"  # pi takes a folder `hooks` for a leftover, and waits for a key at each start.
EXTENSION, TABLE = f"{FOLDER}/index.js", f"{FOLDER}/hooks.json"
EVENTS = ("PreToolUse", "PostToolUse", "UserPromptSubmit", "SessionStart", "SessionEnd", "Stop", "PreCompact")
FIELDS = {"event": str, "matcher": str, "if": str, "command": str, "timeout": float, "async": bool, "pluginRoot": str}
NAME = re.compile(r"\w[\w.:-]*")
_KINDS = {str: "text", float: "a number of seconds above 0", bool: "true or false"}
_LOCAL_PATH = re.compile(r"""(?:^|(?<=[\s;&|(=]))(?:"(\./[^"]+)"|'(\./[^']+)'|(\./[^\s;&|()<>"']+))""")


def local_paths(command: str) -> Iterator[tuple[str, bool]]:
    """Each word of a command that starts with `./`, and whether it is the program."""
    for found in _LOCAL_PATH.finditer(command):
        yield found[1] or found[2] or found[3], not command[: found.start()].strip()


def why_not_run(hook: dict[str, Json]) -> str:
    """For a hook that Claude Code may run, and the extension cannot."""
    event = hook.get("event")
    if hook.get("type", "command") != "command":
        return f"only commands run as hooks in pi, and this is of the type `{hook['type']}`"
    if isinstance(event, str) and event not in EVENTS:
        return f"pi has no event like {event}; it has {', '.join(EVENTS)}"
    return ""


def faults(hook: dict[str, Json]) -> Iterator[tuple[str, str]]:
    """Each message, with its hint."""
    for key in ("event", "command"):
        if hook.get(key) in (None, ""):
            yield f"a hook needs `{key}`", ""
    for key, value in hook.items():
        kind = FIELDS.get(key)
        if kind is None and key != "type":
            yield f"a hook has no field `{key}`", did_you_mean(key, FIELDS)
        elif kind and not (type(value) in (int, float) and value > 0 if kind is float else isinstance(value, kind)):
            yield f"`{key}` must be {_KINDS[kind]}", ""
