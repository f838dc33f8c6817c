"""mcp.json: whether pi or pi-mcp-adapter reads it, how their dialects differ, and which servers result."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from reconciler import folders
from reconciler.documents import parsing
from reconciler.documents.values import Json, as_map
from reconciler.errors import ReconcileError
from reconciler.pi import facts, files, schemas
from reconciler.pi.precedence import ACTIVE, DISABLED, INVALID, UNSUPPORTED, Item, ranked
from reconciler.pi.sources import has_package

if TYPE_CHECKING:
    from reconciler.pi.setup import Setup

PI, ADAPTER = "pi", "pi-mcp-adapter"
SERVERS = "mcpServers"
# For each reader, the fields of the other's dialect, which it ignores.
FOREIGN_FIELDS = {PI: ("disabled",), ADAPTER: ("enabled", "timeout", "exposure")}
# What the adapter reads below the agent directory's mcp.json, the strongest first.
_SHARED_FILES = ("~/.agents/mcp/mcp.json", "~/.agents/mcp.json", "~/.config/mcp/mcp.json")


def reader_of(version: str, packages: Iterable[str]) -> str | None:
    """Who reads mcp.json on a release that has these packages. None where there is no MCP."""
    if has_package(packages, ADAPTER):
        return ADAPTER
    return PI if facts.has(version, "mcp") else None


def translated(key: str, value: Json) -> dict[str, Json]:
    """The fields that say in the other dialect what one of the `FOREIGN_FIELDS` says."""
    if key == "timeout":
        return {"requestTimeoutMs": round(value * 1000)} if isinstance(value, int | float) else {key: value}
    if key == "exposure":
        return {"directTools": value == "direct"} | ({"excludeTools": ["*"]} if value == "hidden" else {})
    return {"disabled" if key == "enabled" else "enabled": not value}


def with_braces(text: str) -> str:
    """The adapter reads `${VAR}` but not `$VAR`, and `$$` is nothing special to it."""
    if text.startswith("!"):
        return text
    return re.sub(r"\$(?:(\$)|(?!env:)([A-Za-z_]\w*))", lambda found: found[1] or f"${{{found[2]}}}", text)


def is_switched_off(server: Json, reader: str | None) -> bool | None:
    """None where the entry does not say."""
    key, off = ("disabled", True) if reader == ADAPTER else ("enabled", False)
    return server[key] is off if key in as_map(server) else None


def require_strict_json(agent_dir: str, data: bytes, version: str) -> None:
    """We read the file as the adapter does, with comments. pi itself takes none."""
    try:
        parsing.parse(data, parsing.Dialect.STRICT)
        if data.startswith(b"\xef\xbb\xbf") and not facts.has(version, "mcp-bom"):
            raise parsing.DocumentError(f"pi {version} does not take a byte order mark here")
    except parsing.DocumentError as error:
        raise files.unreadable(agent_dir, files.MCP, error) from None


def servers(setup: Setup) -> list[Item]:
    """Only the kind of transport is told, since a command line or a URL may hold a key."""
    project, user, reader = setup.project, setup.user, setup.mcp_reader
    places = [(f"{project.path}/{files.MCP}", project.name), (f"{user.path}/{files.MCP}", user.name)]
    if reader == ADAPTER:
        places.insert(1, (os.path.join(os.path.dirname(project.path), ".mcp.json"), project.name))
        places += [(folders.expand_home(path), "shared") for path in _SHARED_FILES]
    found: list[Item] = []
    is_off: dict[str, bool] = {}  # the strongest entry decides, even one that has no transport of its own
    for path, origin in places:
        try:
            entries = as_map(files.read_document(*os.path.split(path)).keyed.get(SERVERS))
        except ReconcileError as error:
            setup.warnings += error.notices
            continue
        for name, server in entries.items():
            transport = "http" if "url" in as_map(server) else "stdio" if "command" in as_map(server) else ""
            item, switch = Item(name, path, origin, detail=transport), is_switched_off(server, reader)
            is_read = project.is_trusted or origin != project.name
            if switch is not None and is_read:
                is_off.setdefault(name, switch)
            if reader is None:
                item = item._replace(state=UNSUPPORTED, detail=f"it needs pi {facts.SINCE['mcp']} or {ADAPTER}")
            elif not is_read:
                item = project.unless_untrusted(item)
            elif not transport and origin == project.name:
                continue
            elif not transport:
                item = item._replace(state=INVALID, detail="it has no command or url")
            elif reader == PI and (faults := schemas.server_faults(server)):
                item = item._replace(state=INVALID, detail=schemas.fault_text(faults[0]))
            else:
                is_off.setdefault(name, False)
            found.append(item)
    return [
        each._replace(state=DISABLED) if each.state == ACTIVE and is_off[each.name] else each for each in ranked(found)
    ]
