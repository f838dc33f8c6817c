"""The `mcp` section, in pi's own dialect or in that of pi-mcp-adapter; and `hooks`, which pi cannot take."""

from __future__ import annotations

import re
from collections.abc import Iterator

from reconciler.documents.values import MISSING, same
from reconciler.engine.model.claims import Area, Claim
from reconciler.pi import facts, files, mcp, schemas
from reconciler.pi.interpolation import variables_in
from reconciler.profile.layers import Merged, Written, written_at
from reconciler.sections import packages
from reconciler.sections.context import Context
from reconciler.sections.json_values import GUARDED, Spot, check_names, plain_leaf, refuse_reference, value_claims
from reconciler.sections.secret_references import check_for_token, command_leaf

ROOT = Spot(("mcp",), files.MCP, (mcp.SERVERS,))
_TRANSPORTS = {"command": "url", "url": "command"}
_FIELDS_OF = {"command": ("command", "args", "env", "cwd", "type"), "url": ("url", "headers", "oauth", "auth", "type")}
_DELETED_BY_PI = {"enabled": True, "exposure": "codemode"}  # `/mcp` removes a key that is set to its default


def reader_for(context: Context) -> str | None:
    return mcp.reader_of(context.version, packages.after_apply(context))


def claims(context: Context) -> Iterator[Claim]:
    servers = context.profile.merged("mcp")
    reader = reader_for(context) if servers else None
    spellings: dict[str, str] = {}
    for name, server in servers.items():
        spot, written = ROOT.below(name).as_unit(), written_at(server)
        if reader is None:
            needs = f"it needs {facts.SINCE['mcp']}, or npm:{mcp.ADAPTER} among the packages"
            context.skip("no-mcp", f"pi {context.version} has no MCP; {needs}", spot.address, written)
        elif reader == mcp.PI and not re.fullmatch(r"[A-Za-z0-9_-]+", name):
            context.error(
                "invalid-server", "pi takes only letters, digits, `_` and `-` in this name", spot.address, written
            )
        elif reader == mcp.PI and spellings.setdefault(name.replace("-", "_"), name) != name:
            context.error(
                "duplicate", "pi cannot tell this from a name that differs only in `-` and `_`", spot.address, written
            )
        elif isinstance(server, Merged):
            fields = _with_one_transport(context, spot, server.fields)
            fields = _in_dialect(context, spot, fields, reader)
            yield from value_claims(context, spot, Merged(written, fields), _leaf)
            for transport, other in _TRANSPORTS.items():
                if transport in fields and other not in fields:  # with both, pi would take the url
                    yield spot.below(other).claim(MISSING, written_at(fields[transport]), when=GUARDED)
        else:
            refuse_reference(context, spot.address, written)


def areas(context: Context) -> list[Area]:
    return [Area(ROOT.address, ROOT.location)] if reader_for(context) else []


def hook_claims(context: Context) -> Iterator[Claim]:
    for name, hook in context.profile.merged("hooks").items():
        context.skip("no-hooks", "pi has no hooks; an extension can do this", ("hooks", name), written_at(hook))
    return iter(())


def _leaf(context: Context, spot: Spot, written: Written) -> Iterator[Claim]:
    inner = spot.path[2:]
    if inner[0] in ("env", "headers") or inner in (("oauth", "clientSecret"), ("bearerToken",)):
        yield from command_leaf(context, spot, written)
    elif inner[0] in _TRANSPORTS and isinstance(written.value, str):
        yield spot.claim(written.value, written, when=GUARDED)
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


def _in_dialect(
    context: Context, spot: Spot, fields: dict[str, Merged | Written], reader: str
) -> dict[str, Merged | Written]:
    fields = dict(fields)
    for key in mcp.FOREIGN_FIELDS[reader]:
        if isinstance(foreign := fields.pop(key, None), Written):
            for name, value in mcp.translated(key, foreign.value).items():
                fields.setdefault(name, foreign.standing_for(value))
            if reader == mcp.PI:
                message = "pi would ignore `disabled` and start the server, so it is written as `enabled`"
                context.warn("adapter-field", message, spot.address, foreign, "write `enabled: false`")
    if reader == mcp.ADAPTER:
        return fields | {key: _with_braces(fields[key]) for key in ("env", "headers") if key in fields}
    check_names(context, spot, fields, schemas.MCP_SERVER["properties"])
    if isinstance(url := fields.get("url"), Written) and variables_in(str(url.value)):
        context.warn("not-interpolated", "pi does not expand variables in a url", spot.below("url").address, url)
    return fields


def _with_braces(field: Merged | Written) -> Merged | Written:
    if isinstance(field, Merged):
        return field._replace(fields={name: _with_braces(inner) for name, inner in field.fields.items()})
    return field.standing_for(mcp.with_braces(field.value)) if isinstance(field.value, str) else field
