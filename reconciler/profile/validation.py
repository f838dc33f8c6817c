"""Checking one file against the models, and saying what is wrong in the terms of the YAML."""

from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from reconciler.documents.yaml_text import Node
from reconciler.profile.layers import Shapes
from reconciler.profile.models import TAGS, profile_model
from reconciler.system.errors import Address, Notice, Origin
from reconciler.system.wording import did_you_mean

_EXPECTED = {"string": "text", "dict": "a map", "model": "a map", "list": "a list", "bool": "true or false"}
_EXPECTED["float"] = "a number"
_PATTERNS = {"default": "expected provider/model", "fromEnv": "expected a variable's name, without `$`"}
_PATTERNS["ref"] = "expected a branch, a tag or a commit"
_ELSEWHERE = {"prompts": "templates", "mcpServers": "mcp", "agents": "subagents", "version": "apiVersion"}


def validate(root: Node, file: str, shapes: Shapes = ()) -> list[Notice]:
    if not isinstance(root.value, dict):
        found = "is empty" if root.value is None else "must be a map of sections"
        return [
            Notice(
                "invalid-profile",
                f"the profile {found}",
                (),
                Origin(file, *root.position),
                "start it with `apiVersion: 1`",
            )
        ]
    value = root.value
    if value.get("apiVersion") is True:  # Even a strict model takes `True` for 1, so it is given text to refuse.
        value = value | {"apiVersion": "true"}
    overlays = value["overlays"] if isinstance(value.get("overlays"), list) else []
    model = profile_model(shapes, any(isinstance(each, dict) and "setups" in each for each in (value, *overlays)))
    try:
        model.model_validate(value)
    except ValidationError as error:
        return [_notice(problem, root, file, model) for problem in error.errors(include_url=False, include_input=False)]
    return []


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
    return _without(root, places, ()), left_out


def _without(node: Node, places: set[Address], at: Address) -> Node:
    if not any(place[: len(at)] == at for place in places):
        return node
    kept = {
        key: _without(child, places, (*at, str(key)))
        for key, child in node.children.items()
        if (*at, str(key)) not in places
    }
    return node.with_children(kept)


def _notice(problem: Any, root: Node, file: str, model: type[BaseModel]) -> Notice:
    path = [part for part in problem["loc"] if part not in TAGS]
    node = root
    for part in path:
        node = node.children.get(part, node)
    kind, key, position, hint = problem["type"], str(path[-1]), node.position, ""
    if kind == "extra_forbidden":
        known = _keys_at(path[:-1], model)
        moved = _ELSEWHERE.get(key)
        hint = f"did you mean `{moved}`?" if moved in known else did_you_mean(key, known)
        hint = hint or f"known keys: {', '.join(known)}"
        message, position = "unknown key", node.key_position or position
    elif kind == "missing":
        message, hint = "is required", "start the file with `apiVersion: 1`" if key == "apiVersion" else ""
    elif kind == "literal_error":
        choices = problem["ctx"]["expected"].replace("'", "")
        message, hint = f"expected {choices}", did_you_mean(node.spelling, choices.replace(" or", ",").split(", "))
        if key == "apiVersion":
            hint = "write `apiVersion: 1`, without quotes; a higher number needs a newer pi-reconciler"
    elif kind.endswith("_type"):
        message, hint = _wrong_type(_EXPECTED.get(kind.removesuffix("_type"), "another type"), node, key)
    elif kind == "string_pattern_mismatch":
        message = _PATTERNS[key]
    else:
        message = "is empty" if kind == "string_too_short" else problem["msg"]
    return Notice("invalid-profile", message, tuple(map(str, path)), Origin(file, *position), hint)


def _wrong_type(expected: str, node: Node, key: str) -> tuple[str, str]:
    value = node.value
    if value is None:
        return f"expected {expected}, and found nothing", "give it a value, or remove the key"
    if expected == "text" and not isinstance(value, dict | list):
        kind = "true or false" if isinstance(value, bool) else "a number"
        if key in ("version", "ref"):  # Any other value might be a secret, and so is not quoted.
            return f"{node.spelling} is read as {kind}", f'write "{node.spelling}" in quotes'
        return f"expected text, and this is read as {kind}", "put quotes round it"
    found = {dict: "a map", list: "a list", str: "text", bool: "true or false"}.get(type(value), "a number")
    hint = "put it in brackets, or start each item with `- `" if expected == "a list" else ""
    return f"expected {expected}, and found {found}", hint


def _keys_at(path: list[str | int], model: type[BaseModel]) -> list[str]:
    is_name = False
    for part in path:
        if not is_name and isinstance(part, str) and part in model.model_fields:
            annotation = model.model_fields[part].annotation
            model = _model_in(annotation) or model
            # The next part is then a name that the user chose.
            is_name = getattr(annotation, "__origin__", None) is dict
        else:
            is_name = False
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
