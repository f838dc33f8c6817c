"""The approval modes, and what each makes of a tool call."""

import os
from typing import Literal

from reconciler.bridge.dialogs import ToolCall
from reconciler.pi.tools import FILE_TOOLS, READING_TOOLS, tool_path
from reconciler.system import folders

# The name and description of each mode, from the loosest to the strictest.
MODES = {
    "auto": ("Auto", "Ungated, as in pi: every tool runs without asking."),
    "ask": ("Ask", "Asks before every tool call, except for reading inside the project."),
    "read-only": ("Read-only", "Only pi's read, grep, find and ls tools run."),
}
_IN_PROJECT = "in this project"


def stricter(first: str, second: str) -> str:
    return max(first, second, key=list(MODES).index)


def judge(mode: str, call: ToolCall, cwd: str) -> Literal["allow", "ask", "refuse"]:
    if mode == "auto":
        return "allow"
    if mode == "read-only":
        return "allow" if call.name in READING_TOOLS else "refuse"
    return "allow" if call.name in READING_TOOLS and reach_of(call, cwd) == _IN_PROJECT else "ask"


def reach_of(call: ToolCall, cwd: str) -> str:
    """How far an "always" answer to this call reaches, in the words that the user is shown."""
    if call.name not in FILE_TOOLS:
        return "for this session"
    target = os.path.realpath(tool_path(call.name, str(call.input.get("path") or "."), cwd))
    if folders.is_within(target, os.path.realpath(cwd)):
        return _IN_PROJECT
    return f"on {folders.contract_home(target)}"
