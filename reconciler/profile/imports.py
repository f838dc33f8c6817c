"""`import`: one of pi's own JSON files as a layer, with each value in its section and still on its line."""

from dataclasses import replace

from reconciler.disk import Disk
from reconciler.documents import parsing
from reconciler.documents.json_nodes import nodes_of
from reconciler.documents.values import MISSING, Json, KeyPath
from reconciler.documents.yaml_text import SIZE_LIMIT, Node
from reconciler.pi import facts, files, mcp
from reconciler.profile.layers import Import
from reconciler.profile.schema import profile_schema, validate
from reconciler.system.errors import Notice, Origin, ReconcileError, failure

# The files that can be imported, with the parts of a profile that each holds.
IMPORTABLE: dict[str, list[tuple[str, ...]]] = {
    files.SETTINGS: [("settings",), ("models",), ("packages",)],
    files.MODELS: [("providers",)],
    files.MCP: [("mcp",), ("files", files.MCP)],
    files.KEYBINDINGS: [("keybindings",)],
}


_Nodes = dict[str | int, Node]


def read_import(disk: Disk, path: str, name: str, named_at: Origin) -> tuple[Node, Import]:
    """The root of the layer, and where it came from. `name` is how messages call the file."""
    stands_for = next((file for file in IMPORTABLE if path.lower().endswith(file)), None)
    if stands_for is None:
        message = f"cannot tell which of pi's files {name} is"
        hint = f"its name must end in one of {', '.join(IMPORTABLE)}; other files go in `files` or `extends`"
        raise failure("invalid-profile", message, origin=named_at, hint=hint)
    fields = dict(_parse(disk, path, stands_for, name, named_at).children)
    fields.pop("$schema", None)
    sections, unused = _SECTIONS_OF[stands_for](fields)
    root = _map({"apiVersion": Node(1, (1, 1)), **sections})
    if errors := validate(root, name, profile_schema({})):
        raise ReconcileError(*errors)
    warnings = [
        Notice("not-imported", f"`{key}` is left out: {reason}", (), Origin(name, *fields[key].position))
        for key, reason in unused.items()
    ]
    return root, Import(path, stands_for, tuple(warnings))


def as_imported(keys: KeyPath, value: Json) -> dict[KeyPath, Json]:
    """The way back: the values in an imported file that stand for one value of its layer, which may be MISSING."""
    section, rest = keys[0], keys[1:]
    if keys == ("models", "default"):
        pair = (MISSING, MISSING) if value is MISSING else value.split("/", 1)
        return {(key,): each for key, each in zip(files.DEFAULT_PAIR, pair, strict=True)}
    if section == "models":
        return {(files.MODEL_SETTINGS[str(rest[0])], *rest[1:]): value}
    if section == "mcp":
        return {(mcp.SERVERS, *rest): value}
    if section == "files":
        return {keys[3:]: value}
    return {rest if section in ("settings", "keybindings") else keys: value}


def _parse(disk: Disk, path: str, stands_for: str, name: str, named_at: Origin) -> Node:
    form = files.format_of(stands_for, "/")
    disk.require_readable(path)
    try:
        data = disk.read(path, SIZE_LIMIT)
        if data is None:
            raise failure("profile-missing", f"{name} does not exist", origin=named_at)
        parsed = parsing.parse(b"{}" if form.may_be_empty and not data else data, form.dialect)
        data.decode()  # The parser lets any bytes through, and we could not write those that are not text.
    except OSError as error:
        raise failure("invalid-profile", str(error.strerror), origin=Origin(name)) from None
    except parsing.DocumentError as error:
        raise failure("invalid-document", str(error), origin=Origin(name, error.line, error.column)) from None
    except UnicodeDecodeError as error:
        origin = Origin(name, error.object.count(b"\n", 0, error.start) + 1)
        raise failure("invalid-document", "this is not UTF-8", origin=origin, hint="save the file as UTF-8") from None
    if not isinstance(parsed.value, dict):
        raise failure("invalid-document", "the file must hold one JSON object", origin=Origin(name, 1))
    return nodes_of(parsed)


def _map(fields: _Nodes) -> Node:
    return Node({key: field.value for key, field in fields.items()}, (1, 1), children=fields)


# Each of these gives the sections that a file's keys go in, and the reason for each key that goes in none.


def _settings(fields: _Nodes) -> tuple[_Nodes, dict[str | int, str]]:
    rest = {key: field for key, field in fields.items() if key not in facts.BOOKKEEPING}
    models: _Nodes = {key: rest.pop(setting) for key, setting in files.MODEL_SETTINGS.items() if setting in rest}
    pair = {key: rest.pop(key) for key in files.DEFAULT_PAIR if key in rest}
    unused: dict[str | int, str] = {}
    if len(pair) == 2 and all(isinstance(each.value, str) and each.value for each in pair.values()):
        provider, model = pair.values()
        models["default"] = replace(model, value=f"{provider.value}/{model.value}")
    else:
        unused = dict.fromkeys(pair, "a default needs both defaultProvider and defaultModel, as text")
    sections: _Nodes = {"packages": rest.pop("packages")} if "packages" in rest else {}
    sections["models"], sections["settings"] = _map(models), _map(rest)
    return sections, unused


def _models(fields: _Nodes) -> tuple[_Nodes, dict[str | int, str]]:
    sections: _Nodes = {"providers": fields["providers"]} if "providers" in fields else {}
    return sections, {key: "pi reads only `providers` in this file" for key in fields if key not in sections}


def _mcp(fields: _Nodes) -> tuple[_Nodes, dict[str | int, str]]:
    sections: _Nodes = {"mcp": fields[mcp.SERVERS]} if mcp.SERVERS in fields else {}
    if others := {key: field for key, field in fields.items() if key != mcp.SERVERS}:
        sections["files"] = _map({files.MCP: _map({"merge": _map(others)})})
    return sections, {}


def _keybindings(fields: _Nodes) -> tuple[_Nodes, dict[str | int, str]]:
    return {"keybindings": _map(fields)}, {}


_SECTIONS_OF = {files.SETTINGS: _settings, files.MODELS: _models, files.MCP: _mcp, files.KEYBINDINGS: _keybindings}
