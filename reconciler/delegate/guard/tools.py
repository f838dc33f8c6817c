"""Judging one call of a pi tool in a delegated run."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from pathspec import GitIgnoreSpec

from reconciler import git
from reconciler.delegate.guard import GuardRefusal
from reconciler.delegate.guard.places import AllowedPlaces, credentials_under
from reconciler.delegate.guard.shell import check_script
from reconciler.delegate.guard.words import alternatives
from reconciler.pi.tools import tool_path

_USES = {"read": "read", "ls": "name", "find": "name", "grep": "tree", "write": "write", "edit": "write"}


def check_tool(tool: str, arguments: Mapping[str, Any], allowed: Collection[str], places: AllowedPlaces) -> None:
    """Raise a `GuardRefusal` unless pi, started in the workspace, may make this call."""
    assert places.workspace
    if tool not in allowed or tool not in (*_USES, "bash"):
        raise GuardRefusal("tool", f"this run may not use the tool {tool}")
    subject = arguments.get("command") if tool == "bash" else arguments.get("path") or "."
    if not isinstance(subject, str) or "\0" in subject:
        raise GuardRefusal("cannot-judge", f"the arguments of {tool} cannot be read")
    if tool == "bash":
        check_script(subject, places.workspace, places)
        return
    path = tool_path(tool, subject, places.workspace)
    places.check(path, _USES[tool])
    if tool == "grep":
        _check_search(path, str(arguments.get("glob") or ""))


def _check_search(folder: str, glob: str) -> None:
    """Refuse a search that would read credentials. pi's grep reads hidden files, and with a glob ignored ones too."""
    excludes = glob.startswith("!")
    patterns = GitIgnoreSpec.from_lines(alternatives(glob.removeprefix("!").removeprefix("./")))
    for path in credentials_under(folder):
        name = os.path.relpath(path, folder)
        if glob and not excludes:
            searched = patterns.match_file(name)
        else:
            searched = not patterns.match_file(name) and not _is_ignored(name, folder)
        if searched:
            advice = "give a path or a glob that leaves it out"
            raise GuardRefusal("credentials", f"the search would read {name}, which holds credentials; {advice}")


def _is_ignored(name: str, folder: str) -> bool:
    return git.run(folder, "check-ignore", "--quiet", "--no-index", "--", name).returncode == 0
