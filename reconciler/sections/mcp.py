"""The `mcp` section, in pi's own dialect or in that of pi-mcp-adapter; and `hooks`, which pi cannot take."""

from __future__ import annotations

import re
from collections.abc import Iterator

from reconciler.documents.values import MISSING, same
from reconciler.engine.model.claims import Area, Claim
from reconciler.pi import facts, files, schemas
from reconciler.pi.interpolation import variables_in
from reconciler.profile.layers import Merged, Written, written_at
from reconciler.sections.context import Context
from reconciler.sections.json_values import GUARDED, Spot, check_names, plain_leaf, refuse_reference, value_claims
from reconciler.sections.packages import is_among_packages
from reconciler.sections.secret_references import check_for_token, command_leaf

ROOT = Spot(("mcp",), files.MCP, ("mcpServers",))
ADAPTER = "pi-mcp-adapter"
_TRANSPORTS = {"command": "url", "url": "command"}
_FIELDS_OF = {"command": ("command", "args", "env", "cwd", "type"), "url": ("url", "headers", "oauth", "auth", "type")}
_DELETED_BY_PI = {"enabled": True, "exposure": "codemode"}  # `/mcp` removes a key that is set to its default


def uses_adapter(context: Context) -> bool:
    return is_among_packages(context, ADAPTER)


def is_supported(context: Context) -> bool:
    return facts.has(context.version, "mcp") or uses_adapter(context)


def claims(context: Context) -> Iterator[Claim]:
    servers = context.profile.merged("mcp")
    supported, adapter = bool(servers) and is_supported(context), bool(servers) and uses_adapter(context)
    spellings: dict[str, str] = {}
    for name, server in servers.items():
        spot, written = ROOT.below(name).as_unit(), written_at(server)
        if not supported:
            message = (
                f"pi {context.version} has no MCP; it needs {facts.SINCE['mcp']}, or npm:{ADAPTER} among the packages"
            )
            context.skip("no-mcp", message, spot.address, written)
        elif not adapter and not re.fullmatch(r"[A-Za-z0-9_-]+", name):
            context.error(
                "invalid-server", "pi takes only letters, digits, `_` and `-` in this name", spot.address, written
            )
        elif not adapter and spellings.setdefault(name.replace("-", "_"), name) != name:
            context.error(
                "duplicate", "pi cannot tell this from a name that differs only in `-` and `_`", spot.address, written
            )
        elif isinstance(server, Merged):
            fields = _with_one_transport(context, spot, server.fields)
            fields = _for_adapter(fields) if adapter else _for_pi(context, spot, fields)
            yield from value_claims(context, spot, Merged(written, fields), _leaf)
            for transport, other in _TRANSPORTS.items():
                if transport in fields and other not in fields:  # with both, pi would take the url
                    yield spot.below(other).claim(MISSING, written_at(fields[transport]), GUARDED)
        else:
            refuse_reference(context, spot.address, written)


def areas(context: Context) -> list[Area]:
    return [Area(ROOT.address, ROOT.location)] if is_supported(context) else []


def hook_claims(context: Context) -> Iterator[Claim]:
    for name, hook in context.profile.merged("hooks").items():
        context.skip("no-hooks", "pi has no hooks; an extension can do this", ("hooks", name), written_at(hook))
    return iter(())


def _leaf(context: Context, spot: Spot, written: Written) -> Iterator[Claim]:
    inner = spot.path[2:]
    if inner[0] in ("env", "headers") or inner in (("oauth", "clientSecret"), ("bearerToken",)):
        yield from command_leaf(context, spot, written)
    elif inner[0] in _TRANSPORTS and isinstance(written.value, str):
        yield spot.claim(written.value, written, GUARDED)
    elif (
        same(written.value, _DELETED_BY_PI.get(inner[0], MISSING))
        and context.live.document(spot.file).get(spot.path) is MISSING
    ):
        yield spot.claim(MISSING, written)
    else:
        check_for_token(context, spot, written)
        yield from plain_leaf(context, spot, written)


def _with_one_transport(
    context: Context, spot: Spot, fields: dict[str, Merged | Written]
) -> dict[str, Merged | Written]:
    """A stronger layer that changes a server's transport replaces all that belongs to the old one."""
    if not fields.keys() >= _TRANSPORTS.keys():
        return fields
    ranks = {key: written_at(field).layer.rank for key, field in fields.items()}
    old, new = sorted(_TRANSPORTS, key=ranks.__getitem__)
    if ranks[old] == ranks[new]:
        message = "it has a url too, so pi would not run this"
        context.warn("two-transports", message, spot.address, written_at(fields["command"]), "leave one out")
    return {key: field for key, field in fields.items() if key not in _FIELDS_OF[old] or ranks[key] >= ranks[new]}


def _for_pi(context: Context, spot: Spot, fields: dict[str, Merged | Written]) -> dict[str, Merged | Written]:
    fields = dict(fields)
    if isinstance(disabled := fields.pop("disabled", None), Written):
        message = "pi would ignore `disabled` and start the server, so it is written as `enabled`"
        context.warn("adapter-field", message, spot.address, disabled, "write `enabled: false`")
        fields.setdefault("enabled", disabled.standing_for(not disabled.value))
    check_names(context, spot, fields, schemas.MCP_SERVER["properties"])
    if isinstance(url := fields.get("url"), Written) and variables_in(str(url.value)):
        context.warn("not-interpolated", "pi does not expand variables in a url", spot.below("url").address, url)
    return fields


def _for_adapter(fields: dict[str, Merged | Written]) -> dict[str, Merged | Written]:
    fields = dict(fields)
    if isinstance(enabled := fields.pop("enabled", None), Written):
        fields.setdefault("disabled", enabled.standing_for(not enabled.value))
    if isinstance(timeout := fields.get("timeout"), Written) and isinstance(timeout.value, int | float):
        del fields["timeout"]
        fields.setdefault("requestTimeoutMs", timeout.standing_for(round(timeout.value * 1000)))
    if isinstance(exposure := fields.pop("exposure", None), Written):
        fields.setdefault("directTools", exposure.standing_for(exposure.value == "direct"))
        if exposure.value == "hidden":
            fields.setdefault("excludeTools", exposure.standing_for(["*"]))
    for key in ("env", "headers"):
        if isinstance(values := fields.get(key), Merged):
            fields[key] = values._replace(fields={name: _braced(value) for name, value in values.fields.items()})
    return fields


def _braced(field: Merged | Written) -> Merged | Written:
    """The adapter reads `${VAR}` but not `$VAR`, and `$$` is nothing special to it."""
    if not (isinstance(field, Written) and isinstance(field.value, str)) or field.value.startswith("!"):
        return field
    pattern = r"\$(?:(\$)|(?!env:)([A-Za-z_]\w*))"
    return field.standing_for(re.sub(pattern, lambda found: found[1] or f"${{{found[2]}}}", field.value))
