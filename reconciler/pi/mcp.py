"""mcp.json: whether pi or pi-mcp-adapter reads it, how their dialects differ, and why pi itself would drop a server.

pi checks an entry by hand, and less strictly than the schema that it ships.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from reconciler.documents import parsing
from reconciler.documents.values import MISSING, Json, as_map
from reconciler.pi import facts, files
from reconciler.pi.schemas import Fault, fault_text
from reconciler.pi.sources import has_package

if TYPE_CHECKING:
    from pydantic_core import Url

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


NAME = re.compile(r"[A-Za-z0-9_-]+")
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_SECURE = "an https URL, or an http one on localhost"
_EXPOSURES = ("codemode", "deferred", "direct", "hidden", "codemode-deferred")

Rule = tuple[Callable[[Json], object], str]  # a test, and what it expects


def _url(value: Json, *schemes: str) -> "Url | None":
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


def why_dropped(name: str, server: Json, taken: Iterable[str], is_project: bool, version: str) -> str:
    if not NAME.fullmatch(name):
        return "pi takes only letters, digits, `_` and `-` in a name"
    if found := faults(server, version):
        return fault_text(found[0]) if found[0][0] else found[0][1]
    for other in taken:
        if other != name and namespace_of(other, version) == namespace_of(name, version):
            return f"pi cannot tell its name from {other}"
    has_auth = "url" in server and server.get("auth") not in (None, False, "")
    if is_project and has_auth and facts.has(version, "mcp-auth"):
        return "only the user's mcp.json may have `auth`"
    return ""
