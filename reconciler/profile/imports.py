"""`import`: one of pi's own JSON files as a layer, with each value in its section and still on its line."""

from dataclasses import replace

from reconciler.disk import Disk
from reconciler.documents import parsing
from reconciler.documents.values import MISSING, Json, KeyPath
from reconciler.documents.yaml_text import Node, nodes_of
from reconciler.pi import facts, files, mcp
from reconciler.profile.layers import Import, read_file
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


def read_import(disk: Disk, path: str, name: str) -> tuple[Node, Import]:
    """The root of the layer, and where it came from. `name` is how messages call the file."""
    stands_for = next((file for file in IMPORTABLE if path.lower().endswith(file)), None)
    if stands_for is None:
        message = f"cannot tell which of pi's files {name} is"
        hint = f"its name must end in one of {', '.join(IMPORTABLE)}; other files go in `files` or `extends`"
        raise failure("invalid-profile", message, hint=hint)
    fields = dict(_parse(disk, path, stands_for, name).children)
    fields.pop("$schema", None)
    sections, unused = _sections_of(stands_for, fields)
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


def _parse(disk: Disk, path: str, stands_for: str, name: str) -> Node:
    form, data = files.format_of(stands_for, "/"), read_file(disk, path, name)
    try:
        parsed = parsing.parse(b"{}" if form.may_be_empty and not data else data, form.dialect)
        data.decode()  # The parser lets any bytes through, and we could not write those that are not text.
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


def _sections_of(file: str, fields: _Nodes) -> tuple[_Nodes, dict[str | int, str]]:
    """The sections that a file's keys go in, and the reason for each key that goes in none."""
    if file == files.SETTINGS:
        return _settings(fields)
    if file == files.KEYBINDINGS:
        return {"keybindings": _map(fields)}, {}
    section, main_key = ("mcp", mcp.SERVERS) if file == files.MCP else ("providers", "providers")
    sections: _Nodes = {section: fields[main_key]} if main_key in fields else {}
    others = {key: field for key, field in fields.items() if key != main_key}
    if file == files.MCP and others:
        return sections | {"files": _map({file: _map({"merge": _map(others)})})}, {}
    return sections, dict.fromkeys(others, "pi reads only `providers` in this file")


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
