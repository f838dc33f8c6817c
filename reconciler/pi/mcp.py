"""mcp.json: whether pi or pi-mcp-adapter reads it, how their dialects differ, and which servers result."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from reconciler.documents import parsing
from reconciler.documents.values import MISSING, Json, as_map
from reconciler.pi import facts, files, mcp_rules, schemas
from reconciler.pi.precedence import ACTIVE, DISABLED, INVALID, UNSUPPORTED, Item, ranked
from reconciler.pi.sources import has_package
from reconciler.system import folders

if TYPE_CHECKING:
    from reconciler.pi.setup import Setup

PI, ADAPTER = "pi", "pi-mcp-adapter"
HOME_FIELDS = ("command", "args", "cwd")  # In these, pi reads a leading `~/` as the home folder.
SERVERS = "mcpServers"
DELETED_AT_DEFAULT = {"enabled": True, "exposure": "codemode"}  # pi's `/mcp` removes a key that has its default value.
# For each reader, the fields of the other's dialect, which it ignores.
FOREIGN_FIELDS = {PI: ("disabled",), ADAPTER: ("enabled", "timeout", "exposure")}
# What the adapter reads below the agent directory's mcp.json, the strongest first.
SHARED_FILES = ("~/.agents/mcp/mcp.json", "~/.agents/mcp.json", "~/.config/mcp/mcp.json")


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


def translated_back(key: str, value: Json) -> Json:
    """The value of one of the `FOREIGN_FIELDS` that is translated to `value`, or MISSING if there is none."""
    if key == "timeout" and type(value) is int:
        return value / 1000 if value % 1000 else value // 1000
    if key == "exposure" and isinstance(value, bool):
        return "direct" if value else DELETED_AT_DEFAULT[key]
    if key in ("enabled", "disabled") and isinstance(value, bool):
        return not value
    return MISSING


def with_braces(text: str) -> str:
    """The adapter reads `${VAR}` but not `$VAR`, and `$$` is nothing special to it."""
    if text.startswith("!"):
        return text
    return re.sub(r"\$(?:(\$)|(?!env:)([A-Za-z_]\w*))", lambda found: found[1] or f"${{{found[2]}}}", text)


def is_switched_off(server: Json, reader: str | None) -> bool | None:
    """Whether an entry switches its server off, or None if it does not say."""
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
    """The servers that pi or the adapter would find. Their command lines and URLs may hold keys, and are left out."""
    project, user, reader = setup.project, setup.user, setup.mcp_reader
    places = [(f"{project.path}/{files.MCP}", project.name), (f"{user.path}/{files.MCP}", user.name)]
    if reader == PI:
        return _native_servers(setup)
    if reader == ADAPTER:
        places.insert(1, (os.path.join(os.path.dirname(project.path), ".mcp.json"), project.name))
        places += [(folders.expand_home(path), "shared") for path in SHARED_FILES]
    found: list[Item] = []
    is_off: dict[str, bool] = {}  # The strongest entry decides this, even one that has no transport of its own.
    for path, origin in places:
        for name, server in _entries(setup, path).items():
            transport = _adapter_transport_of(server)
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
            else:
                is_off.setdefault(name, False)
            found.append(item)
    return [
        each._replace(state=DISABLED) if each.state == ACTIVE and is_off[each.name] else each for each in ranked(found)
    ]


def _adapter_transport_of(server: Json) -> str:
    """`http` or `stdio`; empty where the entry has neither a url nor a command."""
    if "url" in as_map(server):
        return "http"
    return "stdio" if "command" in as_map(server) else ""


def _entries(setup: Setup, path: str) -> dict[str, Json]:
    return as_map(setup.read(*os.path.split(path)).get(SERVERS))


def _native_servers(setup: Setup) -> list[Item]:
    """pi reads the user's file and then the project's, whose entry replaces or adjusts one of the same name."""
    taken: dict[str, Json] = {}
    found: list[Item] = []
    for config in reversed(setup.configs):
        path, items = f"{config.path}/{files.MCP}", []
        for name, server in _entries(setup, path).items():
            is_project = config is setup.project
            if is_project and name in taken and mcp_rules.is_override(server, setup.version):
                adjusted = taken[name] | server
                if config.is_trusted and not mcp_rules.faults(adjusted, setup.version):
                    taken[name] = adjusted
                continue
            item = Item(name, path, config.name, detail=mcp_rules.transport_of(server))
            if reason := _why_dropped(name, server, taken, is_project, setup.version):
                item = item._replace(state=INVALID, detail=reason)
            elif config.is_trusted:
                taken[name] = server
            items.append(config.unless_untrusted(item))
        found = items + found
    return [
        each._replace(state=DISABLED) if each.state == ACTIVE and is_switched_off(taken[each.name], PI) else each
        for each in ranked(found)
    ]


def _why_dropped(name: str, server: Json, taken: Iterable[str], is_project: bool, version: str) -> str:
    if not mcp_rules.NAME.fullmatch(name):
        return "pi takes only letters, digits, `_` and `-` in a name"
    if faults := mcp_rules.faults(server, version):
        return schemas.fault_text(faults[0]) if faults[0][0] else faults[0][1]
    for other in taken:
        if other != name and mcp_rules.namespace_of(other, version) == mcp_rules.namespace_of(name, version):
            return f"pi cannot tell its name from {other}"
    has_auth = "url" in server and server.get("auth") not in (None, False, "")
    if is_project and has_auth and facts.has(version, "mcp-auth"):
        return "only the user's mcp.json may have `auth`"
    return ""
