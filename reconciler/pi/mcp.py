"""mcp.json: whether pi or pi-mcp-adapter reads it, and how their dialects differ."""

import re
from collections.abc import Iterable

from reconciler.documents import parsing
from reconciler.documents.values import MISSING, Json, as_map
from reconciler.pi import facts, files
from reconciler.pi.sources import has_package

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
