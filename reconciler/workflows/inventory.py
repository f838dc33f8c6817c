"""What pi has on this machine, where each thing comes from, and whether the last apply put it there."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from reconciler import folders
from reconciler.engine.model.claims import FILE_KINDS
from reconciler.engine.model.ledger import Ledger, Tenure
from reconciler.engine.store.state import State
from reconciler.errors import Notice, ReconcileError
from reconciler.pi import facts, files, locate, packages, precedence, schemas
from reconciler.pi.precedence import ACTIVE, DISABLED, INVALID, UNTRUSTED, Holding, Scope
from reconciler.secrets.machine import learn_secrets
from reconciler.sections.mcp import ADAPTER

KINDS = {"skill": "skills", "template": "prompts", "extension": "extensions", "theme": "themes"}
MISSING, UNSUPPORTED = "missing", "unsupported"
# What pi-mcp-adapter reads below the agent directory's mcp.json, the strongest first.
_SHARED_MCP_FILES = ("~/.agents/mcp/mcp.json", "~/.agents/mcp.json", "~/.config/mcp/mcp.json")


class Item(NamedTuple):
    kind: str
    holding: Holding
    is_managed: bool


def take_inventory(agent_dir: str, cwd: str) -> tuple[list[Item], list[Notice]]:
    """Read from the disk alone: pi is not started."""
    ledger, warnings = State(agent_dir).load_ledger()
    learn_secrets(agent_dir, ledger.secrets().values())
    try:
        files.read_document(agent_dir, files.SETTINGS)
    except ReconcileError as error:
        warnings += error.notices
    both, ours = precedence.scopes(agent_dir, cwd), _Ours(agent_dir, ledger)
    items = [
        Item(kind, each, ours.has_file(each.path) or ours.has("packages", each.package))
        for kind, array in KINDS.items()
        for each in precedence.holdings(array, both)
    ]
    listed = precedence.ranked([each for scope in both for each in package_holdings(scope)])
    items += [Item("package", each, each.origin == "user" and ours.has("packages", each.name)) for each in listed]
    has_adapter = any(each.state == ACTIVE and each.name.split(":")[-1].split("/")[-1] == ADAPTER for each in listed)
    servers = _servers(both, has_adapter, warnings)
    items += [Item("mcp", each, each.origin == "user" and ours.has("mcp", each.name)) for each in servers]
    return items, warnings


def package_holdings(scope: Scope) -> Iterator[Holding]:
    for source, _ in scope.packages():
        holding = Holding(source.identity, source.folder(scope.folder), scope.name)
        if not scope.is_trusted:
            yield holding._replace(state=UNTRUSTED, detail="this project is not trusted")
        elif not os.path.exists(holding.path):
            yield holding._replace(state=MISSING, detail="it is not installed")
        elif source.kind == "local":
            yield holding
        else:
            version = (packages.installed(source, scope.folder) or "nothing")[: 12 if source.kind == "git" else None]
            # pi loads a clone at whatever commit it is.
            if source.kind == "git" or packages.is_satisfied(source, scope.folder):
                yield holding._replace(detail=version)
            else:
                yield holding._replace(state=MISSING, detail=f"{version} is installed, not {source.wanted}")


def _servers(both: list[Scope], has_adapter: bool, warnings: list[Notice]) -> list[Holding]:
    """Only the kind of transport is told: a command line or a URL may hold a key."""
    project, user = both
    places = [(f"{project.folder}/{files.MCP}", project.name), (f"{user.folder}/{files.MCP}", user.name)]
    if has_adapter:
        places.insert(1, (os.path.join(os.path.dirname(project.folder), ".mcp.json"), project.name))
        places += [(folders.expand_home(path), "shared") for path in _SHARED_MCP_FILES]
    pi = locate.find_pi(user.folder)
    is_supported = has_adapter or facts.has((pi and pi.version) or facts.NEWEST_KNOWN, "mcp")
    found: list[Holding] = []
    switched: dict[str, bool] = {}  # by a stronger entry that has no transport of its own
    for path, origin in places:
        try:
            servers = files.read_document(*os.path.split(path)).view.get("mcpServers")
        except ReconcileError as error:
            warnings += error.notices
            continue
        for name, server in servers.items() if isinstance(servers, dict) else ():
            fields = server if isinstance(server, dict) else {}
            transport = "http" if "url" in fields else "stdio" if "command" in fields else ""
            switch = "disabled" if has_adapter else "enabled"
            if switch in fields and (project.is_trusted or origin != project.name):
                switched.setdefault(name, fields[switch] is has_adapter)
            holding = Holding(name, path, origin, detail=transport)
            if not is_supported:
                holding = holding._replace(state=UNSUPPORTED, detail=f"it needs pi {facts.SINCE['mcp']} or {ADAPTER}")
            elif origin == project.name and not project.is_trusted:
                holding = holding._replace(state=UNTRUSTED, detail="this project is not trusted")
            elif not transport and origin == project.name:
                continue
            elif not transport:
                holding = holding._replace(state=INVALID, detail="it has no command or url")
            elif not has_adapter and (faults := schemas.server_faults(server)):
                holding = holding._replace(state=INVALID, detail=schemas.fault_text(faults[0]))
            elif not any(each.name == name and each.state == ACTIVE for each in found):
                switched.setdefault(name, False)
            found.append(holding)
    return [
        each._replace(state=DISABLED) if each.state == ACTIVE and switched[each.name] else each
        for each in precedence.ranked(found)
    ]


class _Ours:
    """What the ledger holds. A default that the user has made their own is no longer ours."""

    def __init__(self, agent_dir: str, ledger: Ledger) -> None:
        entries = {place: entry for place, entry in ledger.entries.items() if entry.tenure is not Tenure.YIELDED}
        self.files = {os.path.join(agent_dir, place.file) for place in entries if place.kind in FILE_KINDS}
        self.things = {entry.address[:2] for entry in entries.values()}

    def has(self, section: str, name: str | None) -> bool:
        return (section, name) in self.things

    def has_file(self, path: str) -> bool:
        """Itself, or a link of ours that it lies behind."""
        while path not in self.files and path != (parent := os.path.dirname(path)):
            path = parent
        return path in self.files
