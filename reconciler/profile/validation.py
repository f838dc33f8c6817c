"""Checking one file against the schema, and saying what is wrong in the terms of the YAML."""

import json
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any

from reconciler.documents.yaml_text import Node
from reconciler.pi import schemas
from reconciler.profile.layers import without
from reconciler.profile.schema import Schema
from reconciler.system.errors import Address, Notice, Origin
from reconciler.system.wording import did_you_mean

_EXPECTED = {"string": "text", "object": "a map", "array": "a list", "boolean": "true or false", "number": "a number"}
_PATTERNS = {"default": "expected provider/model", "fromEnv": "expected a variable's name, without `$`"}
_PATTERNS["ref"] = "expected a branch, a tag or a commit"
_ELSEWHERE = {"prompts": "templates", "mcpServers": "mcp", "agents": "subagents", "version": "apiVersion"}


def validate(root: Node, file: str, schema: Schema) -> list[Notice]:
    """The errors, in the order in which they stand in the file."""
    if not isinstance(root.value, dict):
        message = "the profile is empty" if root.value is None else "the profile must be a map of sections"
        return [Notice("invalid-profile", message, (), Origin(file, *root.position), "start it with `apiVersion: 1`")]
    validator = schemas.validator(json.dumps(schema))
    if validator.is_valid(root.value):
        return []
    errors = (each for error in validator.iter_errors(root.value) for each in _in_the_form_meant(error))
    notices = [notice for error in errors for notice in _notices(error, root, file, schema)]
    return sorted(notices, key=lambda notice: notice.origin or ())


def without_faulty_entries(root: Node, errors: list[Notice]) -> tuple[Node | None, set[Address]]:
    """The file without each provider, package or other entry that has an error, and the addresses of those.

    There is no such file if an error is in a key that decides how the rest is read.
    """
    left_out: set[Address] = set()
    places: set[Address] = set()
    for address in (error.address for error in errors):
        overlay = address[:2] if address[:1] == ("overlays",) else ()
        inner = address[len(overlay) :]
        if not inner or inner[0] in ("apiVersion", "extends", "when", "ownership", "setups"):
            return None, set()
        entry = inner[:1] if inner[0] == "pi" else inner[:2]
        left_out.add(entry)
        places.add(overlay + entry)
    return without(root, places), left_out


def _in_the_form_meant(error: Any) -> Iterator[Any]:
    """A value that has the type of the long form is judged as that, and any other as the short form."""
    if error.kind.name != "anyOf":
        yield error
        return
    short, long = error.kind.context
    is_short = any(each.kind.name == "type" and each.instance_path == error.instance_path for each in long)
    for each in short if is_short else long:
        yield from _in_the_form_meant(each)


def _notices(error: Any, root: Node, file: str, schema: Schema) -> Iterator[Notice]:
    address = tuple(map(str, error.instance_path))
    node = reduce(lambda parent, key: parent.children.get(key, parent), error.instance_path, root)
    rules: Schema = reduce(getitem, error.schema_path[:-1], schema)
    if error.kind.name == "additionalProperties":
        for key in error.kind.unexpected:
            position = node.children[key].key_position or node.position
            hint = _hint_for_unknown(key, list(rules["properties"]))
            yield Notice("invalid-profile", "unknown key", (*address, key), Origin(file, *position), hint)
    elif error.kind.name == "required":
        key = error.kind.property
        hint = "start the file with `apiVersion: 1`" if key == "apiVersion" else ""
        yield Notice("invalid-profile", "is required", (*address, key), Origin(file, *node.position), hint)
    else:
        message, hint = _wrong_value(error, rules, node, address[-1])
        yield Notice("invalid-profile", message, address, Origin(file, *node.position), hint)


def _hint_for_unknown(key: str, known: list[str]) -> str:
    if _ELSEWHERE.get(key) in known:
        return f"did you mean `{_ELSEWHERE[key]}`?"
    return did_you_mean(key, known) or f"known keys: {', '.join(known)}"


def _wrong_value(error: Any, rules: Schema, node: Node, key: str) -> tuple[str, str]:
    """The message and the hint."""
    match error.kind.name:
        case "const":
            return "expected 1", "write `apiVersion: 1`, without quotes; a higher number needs a newer pi-reconciler"
        case "enum":
            *others, last = rules["enum"]
            return f"expected {', '.join(others)} or {last}", did_you_mean(node.spelling, rules["enum"])
        case "type":
            return _wrong_type(next(_EXPECTED[each] for each in error.kind.types if each != "null"), node, key)
        case "pattern":
            return _PATTERNS[key], ""
        case "minLength":
            return "is empty", ""
    return error.message, ""


def _wrong_type(expected: str, node: Node, key: str) -> tuple[str, str]:
    value = node.value
    if value is None:
        example = ", such as `{}`" if expected == "a map" else ""
        return f"expected {expected}, and found nothing", f"give it a value{example}, or remove the key"
    if expected == "text" and not isinstance(value, dict | list):
        kind = "true or false" if isinstance(value, bool) else "a number"
        if key in ("version", "ref"):  # Any other value might be a secret, and so is not quoted.
            return f"{node.spelling} is read as {kind}", f'write "{node.spelling}" in quotes'
        return f"expected text, and this is read as {kind}", "put quotes round it"
    found = {dict: "a map", list: "a list", str: "text", bool: "true or false"}.get(type(value), "a number")
    hints = {"a list": "put it in brackets, or start each item with `- `", "a map": "write it as `{name: value}`"}
    return f"expected {expected}, and found {found}", hints.get(expected, "")
