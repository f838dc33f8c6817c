"""Which MCP servers result from the files that pi or pi-mcp-adapter reads."""

import os
from collections.abc import Iterable

from reconciler.documents.values import Json, as_map
from reconciler.pi import facts, files, mcp_rules, schemas
from reconciler.pi.mcp import ADAPTER, PI, SERVERS, SHARED_FILES, is_switched_off
from reconciler.pi.precedence import ACTIVE, DISABLED, INVALID, UNSUPPORTED, Item, ranked
from reconciler.pi.setup import Setup
from reconciler.system import folders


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
