"""The `mcp` section, in pi's own dialect or in that of pi-mcp-adapter."""

from collections.abc import Iterator

from reconciler.capture.tree import SecretPlaces
from reconciler.documents.document import Document
from reconciler.documents.values import MISSING, as_map, same
from reconciler.engine.model.claims import Claim, LiveItem
from reconciler.pi import facts, files, mcp, schemas
from reconciler.pi.interpolation import variables_in
from reconciler.pi.setup import Setup
from reconciler.profile.layers import Fields, YamlValue
from reconciler.sections import descriptions, packages
from reconciler.sections.context import Context
from reconciler.sections.evidence import FAULT, UNCHECKED, WARNING, Finding
from reconciler.sections.json_values import GUARDED, JsonPlace, in_live_spelling, plain_leaf, value_claims, with_tilde
from reconciler.sections.secret_references import check_for_token, command_leaf
from reconciler.sections.section import Inspecting, MachineReader, Section, Spelling
from reconciler.system.errors import Address
from reconciler.system.wording import counted

ROOT = JsonPlace(("mcp",), files.MCP, (mcp.SERVERS,))
_TRANSPORTS = {"command": "url", "url": "command"}
_FIELDS_OF = {"command": ("command", "args", "env", "cwd", "type"), "url": ("url", "headers", "oauth", "auth", "type")}


def reader_for(context: Context) -> str | None:
    return mcp.reader_of(context.version, packages.after_apply(context))


def claims(context: Context) -> Iterator[Claim]:
    servers = context.profile.merged("mcp")
    reader = reader_for(context) if servers else None
    spellings: dict[str, str] = {}
    for name, written in servers.items():
        place = ROOT.below(name).as_unit()
        if reader is None:
            needs = f"it needs {facts.SINCE['mcp']}, or npm:{mcp.ADAPTER} among the packages"
            context.skip("no-mcp", f"pi {context.version} has no MCP; {needs}", place.address, written)
        elif reader == mcp.PI and not mcp.NAME.fullmatch(name):
            message = "pi takes only letters, digits, `_` and `-` in this name"
            context.error("invalid-server", message, place.address, written)
        elif reader == mcp.PI and spellings.setdefault(mcp.namespace_of(name, context.version), name) != name:
            message = "pi cannot tell this from a name that differs only in `-` and `_`"
            context.error("duplicate", message, place.address, written)
        elif written.merged is not None:
            fields = _in_dialect(context, place, _with_one_transport(context, place, written.merged), reader)
            yield from value_claims(context, place, written._replace(merged=fields), _leaf)
            for transport, other in _TRANSPORTS.items():
                # A server with both would be reached by its url, so the other field must go.
                if transport in fields and other not in fields:
                    yield place.below(other).claim(MISSING, fields[transport], when=GUARDED)
        else:
            context.refuse_reference(place.address, written)


def live_items(context: Context) -> list[LiveItem]:
    return [ROOT.live_item()] if reader_for(context) else []


def _takes_reference(address: Address) -> bool:
    return address[2:3] in (("env",), ("headers",)) or address[2:] in (("oauth", "clientSecret"), ("bearerToken",))


def _leaf(context: Context, place: JsonPlace, written: YamlValue) -> Iterator[Claim]:
    inner = place.path[2:]
    if len(inner) == 1 and inner[0] in mcp.HOME_FIELDS:
        written = in_live_spelling(context, place, written)
    if _takes_reference(place.address):
        yield from command_leaf(context, place, written)
    elif inner[0] in _TRANSPORTS and isinstance(written.value, str):
        yield place.claim(written.value, written, when=GUARDED)
    elif (
        not context.project  # In a project, a default value may override the user's own.
        and same(written.value, mcp.DELETED_AT_DEFAULT.get(inner[0], MISSING))
        and context.live.document(place.file).get(place.path) is MISSING
    ):
        yield place.claim(MISSING, written)
    else:
        check_for_token(context, place, written)
        yield from plain_leaf(context, place, written)


def _with_one_transport(context: Context, place: JsonPlace, fields: Fields) -> Fields:
    """A stronger layer that changes a server's transport replaces all that belongs to the old one."""
    if not fields.keys() >= _TRANSPORTS.keys():
        return fields
    ranks = {key: field.layer.rank for key, field in fields.items()}
    old, new = sorted(_TRANSPORTS, key=ranks.__getitem__)
    if ranks[old] == ranks[new]:
        message = "it has a url too, so pi would not run this"
        context.warn("two-transports", message, place.address, fields["command"], "leave one out")
    return {key: field for key, field in fields.items() if key not in _FIELDS_OF[old] or ranks[key] >= ranks[new]}


def _in_dialect(context: Context, place: JsonPlace, fields: Fields, reader: str) -> Fields:
    fields = dict(fields)
    for key in mcp.FOREIGN_FIELDS[reader]:
        if (foreign := fields.pop(key, None)) and foreign.merged is None:
            for name, value in mcp.translated(key, foreign.value).items():
                fields.setdefault(name, foreign.standing_for(value))
            if reader == mcp.PI:
                message = "pi would ignore `disabled` and start the server, so it is written as `enabled`"
                context.warn("adapter-field", message, place.address, foreign, "write `enabled: false`")
    if reader == mcp.ADAPTER:
        return fields | {key: _with_braces(fields[key]) for key in ("env", "headers") if key in fields}
    context.check_names(place.address, fields, [*mcp.FIELDS, *context.release.server_fields])
    if (url := fields.get("url")) and url.merged is None and variables_in(str(url.value)):
        context.warn("not-interpolated", "pi does not expand variables in a url", place.below("url").address, url)
    return fields


def _with_braces(field: YamlValue) -> YamlValue:
    if field.merged:
        return field._replace(merged={name: _with_braces(inner) for name, inner in field.merged.items()})
    return field.standing_for(mcp.with_braces(field.value)) if isinstance(field.value, str) else field


def capture(reader: MachineReader) -> None:
    """Fields of the other dialect stay out: an apply would translate them, and so change what the server does."""
    dialect = mcp.reader_of(reader.release.version, reader.packages) or mcp.PI
    for name, server in as_map(reader.keyed_documents[files.MCP].get(mcp.SERVERS)).items():
        for key in mcp.FOREIGN_FIELDS[dialect]:
            if key in as_map(server):
                reader.capture.skip("dropped-by-pi", ("mcp", name, key), f"{dialect} ignores this field")
                server = {other: value for other, value in server.items() if other != key}
        if dialect == mcp.PI and isinstance(server, dict):
            server = {key: with_tilde(value) if key in mcp.HOME_FIELDS else value for key, value in server.items()}
        reader.values.add(("mcp", name), server, SecretPlaces(_takes_reference, "`env` or `headers`"))


def _diagnose(setup: Setup, document: Document) -> Iterator[Finding]:
    if setup.mcp_reader is None:
        fix = f"move to pi {facts.SINCE['mcp']} or later, or install npm:{mcp.ADAPTER}"
        yield Finding(files.MCP, WARNING, f"pi {setup.version} has no MCP, and ignores this file", fix)
    elif setup.mcp_reader == mcp.PI:
        mcp.require_strict_json(setup.user.path, document.data or b"", setup.version)
        for name, server in as_map(document.get(ROOT.path)).items():
            for fault in map(schemas.fault_text, mcp.faults(server, setup.version)):
                yield Finding(files.MCP, FAULT, f"pi drops the server {name}: {fault}", "correct it, or remove it")


SECTION = Section(
    "mcp",
    claims,
    Spelling(
        capture,
        implied=lambda address: mcp.DELETED_AT_DEFAULT.get(address[-1], MISSING) if len(address) == 3 else MISSING,
        translated_back=mcp.translated_back,
        summary=lambda things: counted(len(things), "MCP server"),
    ),
    Inspecting(
        noun="mcp",
        describe=descriptions.server,
        confirm=lambda _evidence, _address, _claims: (UNCHECKED, "no server is started"),
        inventory=Setup.servers,
        diagnose=_diagnose,
    ),
    live_items=live_items,
    file=files.MCP,
    stands_alone=lambda _location, remainder: "command" in remainder or "url" in remainder,
)
