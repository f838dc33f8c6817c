"""What `init` says at its end: what was captured, what was passed over, and what the next machine will lack."""

from reconciler.capture.tree import Capture, Copy, is_declared
from reconciler.documents.values import as_map
from reconciler.editing.init.writing import declared_sections
from reconciler.sections.registry import SECTIONS
from reconciler.system.wording import counted, listed

_IN_PROSE = {"mcp": "MCP server", "subagent": "sub-agent"}
_NAMED_AT_MOST = 6


def captured(capture: Capture) -> list[str]:
    """A few words for each section, such as `3 skills`."""
    parts = []
    for name in declared_sections(capture):
        things = {key: value for key, value in as_map(capture.tree[name]).items() if is_declared(value)}
        if name == "pi":
            parts.append(f"pi {things['version']}")
        elif name == "models":
            parts.append("your choice of models")
        elif name == "dependencies":
            parts.append(f"the dependencies of {counted(len(things), 'folder')}")
        elif name == "files":
            parts.append(listed(list(things), _NAMED_AT_MOST))
        elif not (noun := SECTIONS[name].noun):
            parts.append(name)
        elif count := sum(not (isinstance(each, Copy) and each.is_shared) for each in things.values()):
            parts.append(counted(count, _IN_PROSE.get(noun, noun)))
    return parts


def passed_over(capture: Capture) -> list[str]:
    """Each kind, with its names."""
    names: dict[str, list[str]] = {}
    for name, kind in capture.passed_over.items():
        names.setdefault(kind, []).append(name)
    return [kind if each == [kind] else f"{kind} ({listed(each, _NAMED_AT_MOST)})" for kind, each in names.items()]
