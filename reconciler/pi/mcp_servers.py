"""Which MCP servers result from the files that pi or pi-mcp-adapter reads, and why pi itself would drop one.

pi checks an entry by hand, and less strictly than the schema that it ships.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from reconciler.documents.values import Json, as_map
from reconciler.pi import facts, files, schemas
from reconciler.pi.mcp import ADAPTER, PI, SERVERS, SHARED_FILES, is_switched_off
from reconciler.pi.precedence import ACTIVE, DISABLED, INVALID, UNSUPPORTED, Item, ranked
from reconciler.pi.schemas import Fault
from reconciler.pi.setup import Setup
from reconciler.system import folders

if TYPE_CHECKING:
    from pydantic_core import Url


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
            if is_project and name in taken and is_override(server, setup.version):
                adjusted = taken[name] | server
                if config.is_trusted and not faults(adjusted, setup.version):
                    taken[name] = adjusted
                continue
            item = Item(name, path, config.name, detail=transport_of(server))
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
    if not NAME.fullmatch(name):
        return "pi takes only letters, digits, `_` and `-` in a name"
    if found := faults(server, version):
        return schemas.fault_text(found[0]) if found[0][0] else found[0][1]
    for other in taken:
        if other != name and namespace_of(other, version) == namespace_of(name, version):
            return f"pi cannot tell its name from {other}"
    has_auth = "url" in server and server.get("auth") not in (None, False, "")
    if is_project and has_auth and facts.has(version, "mcp-auth"):
        return "only the user's mcp.json may have `auth`"
    return ""


NAME = re.compile(r"[A-Za-z0-9_-]+")
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_SECURE = "an https URL, or an http one on localhost"
_EXPOSURES = ("codemode", "deferred", "direct", "hidden", "codemode-deferred")

Rule = tuple[Callable[[Json], object], str]  # a test, and what it expects


def _url(value: Json, *schemes: str) -> Url | None:
    """pydantic parses a URL by the same standard as Node."""
    from pydantic_core import Url

    try:
        url = Url(value) if isinstance(value, str) else None
    except ValueError:
        return None
    return url if url and url.scheme in schemes else None


def _is_secure(value: Json) -> bool:
    url = _url(value, "http", "https")
    return url is not None and (url.scheme == "https" or url.host in _LOOPBACK)


def _is_callback(value: Json) -> bool:
    url = _url(value, "http")
    return url is not None and url.host in _LOOPBACK and not url.query and not url.fragment


def _one_of(*words: str) -> Rule:
    return lambda value: value in words, f"one of {', '.join(words)}"


_TEXT: Rule = (lambda value: isinstance(value, str), "text")
_MAP: Rule = (lambda value: isinstance(value, dict), "a map")
_COMMON: dict[str, Rule] = {
    "type": _one_of("stdio", "http", "streamable-http"),
    "enabled": (lambda value: isinstance(value, bool), "true or false"),
    "description": _TEXT,
    "timeout": (lambda value: type(value) in (int, float) and value > 0, "a number of seconds above 0"),
    "protocol": _one_of("auto", "2026-07-28"),
    "exposure": _one_of(*_EXPOSURES),
    "toolExposure": _MAP,
    "toolExposure/*": _one_of(*_EXPOSURES),
}
_BY_TRANSPORT: dict[str, dict[str, Rule]] = {
    "stdio": {
        "command": _TEXT,
        "args": (lambda value: isinstance(value, list), "a list"),
        "args/*": _TEXT,
        "env": _MAP,
        "env/*": _TEXT,
        "cwd": _TEXT,
    },
    "http": {
        "url": (lambda value: _url(value, "http", "https"), "an http or https URL"),
        "headers": _MAP,
        "headers/*": _TEXT,
        "auth": (lambda value: isinstance(name := as_map(value).get("provider"), str) and name, "`provider: NAME`"),
        "oauth": _MAP,
        "oauth/clientId": _TEXT,
        "oauth/clientSecret": _TEXT,
        "oauth/scope": _TEXT,
        "oauth/clientName": (lambda value: isinstance(value, str) and value.strip(), "a name"),
        "oauth/callbackPort": (lambda value: type(value) in (int, float) and value in range(1, 65536), "a port number"),
        "oauth/callbackUrl": (_is_callback, "an http URL on localhost, with no query or fragment"),
        "oauth/clientRegistration": _one_of("auto", "dcr", "cimd"),
        "oauth/authServerMetadataUrl": (_is_secure, _SECURE),
    },
}
FIELDS = [key for rules in (_COMMON, *_BY_TRANSPORT.values()) for key in rules if "/" not in key]
# A release that does not know a field yet ignores it.
_NEEDS = {
    "auth": "mcp-auth",
    "description": "mcp-description",
    "oauth/clientName": "mcp-auth",
    "oauth/authServerMetadataUrl": "mcp-metadata-url",
    "oauth/clientRegistration": "mcp-client-registration",
    "protocol": "mcp-protocol",
}


def transport_of(server: Json) -> str:
    """`http` or `stdio`; empty where pi finds neither."""
    entry = as_map(server)
    if isinstance(entry.get("url"), str) and entry.get("type") != "stdio":
        return "http"
    return "stdio" if isinstance(entry.get("command"), str) and entry.get("type", "stdio") == "stdio" else ""


def namespace_of(name: str, version: str) -> str:
    """pi drops the second of two servers whose tools would share a prefix."""
    return name.replace("-", "_") if facts.has(version, "mcp-namespaces") else name


def is_override(server: Json, version: str) -> bool:
    """Whether a project's entry only adjusts the user's server."""
    if not facts.has(version, "mcp-overrides"):
        return False
    return isinstance(server, dict) and server.keys() <= {"enabled", "exposure", "toolExposure"}


def faults(server: Json, version: str) -> list[Fault]:
    """Each reason why pi would drop this server. The messages hold no part of a value, which may be a secret."""
    entry, transport = as_map(server), transport_of(server)
    rules = _COMMON | _BY_TRANSPORT.get(transport, {"command": _TEXT, "url": _TEXT})
    rules = {key: rule for key, rule in rules.items() if key not in _NEEDS or facts.has(version, _NEEDS[key])}
    if "oauth/clientRegistration" in rules and not facts.has(version, "mcp-auto-registration"):
        rules["oauth/clientRegistration"] = _one_of("dcr", "cimd")
    found = [
        (place, f"expected {expected}")
        for key, (is_sound, expected) in rules.items()
        for place, value in _values_at(entry, key)
        if not is_sound(value)
    ]
    if found or transport == "stdio":
        return found
    if transport == "http":
        return list(_conflicts(entry, rules))
    if "type" in entry and entry.keys() & {"command", "url"}:
        return [(["type"], "`stdio` goes with a command, and `http` with a url")]
    return [([], "it needs a command or a url")]


def faults_in_project(server: Json, version: str) -> list[Fault]:
    """Like `faults`, for a project's mcp.json.

    There an entry may also just adjust the user's server of that name, and no entry may use the user's logins.
    """
    if is_override(server, version):
        return faults(server | {"command": "the user's"}, version)
    if transport_of(server) == "http" and "auth" in server and facts.has(version, "mcp-auth"):
        return [(["auth"], "only the agent directory's mcp.json may have this")]
    return faults(server, version)


def _values_at(entry: dict[str, Json], key: str) -> list[tuple[list[str | int], Json]]:
    outer, _, inner = key.partition("/")
    if not inner:
        return [([outer], entry[outer])] if outer in entry else []
    holder = entry.get(outer)
    members = enumerate(holder) if isinstance(holder, list) else as_map(holder).items()
    return [([outer, name], value) for name, value in members if inner in ("*", name)]


def _conflicts(entry: dict[str, Json], rules: dict[str, Rule]) -> Iterator[Fault]:
    """The faults of an http server whose fields are each valid, but do not go together."""
    oauth = entry.get("oauth", {})
    callback = _url(oauth.get("callbackUrl"), "http")
    if "auth" in entry and "auth" in rules and not _is_secure(entry["url"]):
        yield ["auth"], f"it needs {_SECURE}"
    if callback and callback.port != 80 and oauth.get("callbackPort", callback.port) != callback.port:
        yield ["oauth", "callbackPort"], "callbackUrl names another port"
    if oauth.get("clientRegistration") == "cimd" and "oauth/clientRegistration" in rules:
        if oauth.keys() & {"clientId", "clientName"}:
            yield ["oauth", "clientRegistration"], "`cimd` goes without clientId and clientName"
        if callback and (callback.host == "[::1]" or callback.path != "/callback"):
            yield ["oauth", "callbackUrl"], "`cimd` needs the path /callback on localhost or 127.0.0.1"
