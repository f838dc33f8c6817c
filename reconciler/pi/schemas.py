"""Reading the JSON schemas that pi ships, and saying where a value breaks one."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from reconciler.documents.values import Json

Schema = dict[str, Json]
Fault = tuple[list[str | int], str]


def inner(schema: Schema) -> dict[str, Schema]:
    """The schema of each field of an object. `*` stands for any key of a map."""
    any_key = dict(zip(["*"], schema.get("patternProperties", {}).values(), strict=False))
    return any_key | dict(schema.get("properties", {}))


@lru_cache(16)
def validator(schema_text: str) -> Any:
    """Building one takes far longer than using it, and each file, setup and plan asks again."""
    import jsonschema_rs

    return jsonschema_rs.validator_for(json.loads(schema_text), mask="the value")


def faults(schema: Schema, value: Json) -> Iterator[Fault]:
    """Where `value` breaks the schema, and how. The messages hold no part of the value."""
    value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    if validator(json.dumps(schema)).is_valid(value):
        return
    for error in validator(json.dumps(_explicit(schema))).iter_errors(value):
        message = error.message
        if error.schema_path[-1:] in (["anyOf"], ["oneOf"]):
            message = "the value is none of the forms that pi accepts"
        yield list(error.instance_path), message


def _explicit(schema: Json) -> Json:
    """The same schema with its choices spelt so that an error can name the allowed words, or the field at fault."""
    if isinstance(schema, list):
        return list(map(_explicit, schema))
    if not isinstance(schema, dict):
        return schema
    schema = {key: _explicit(value) for key, value in schema.items()}
    forms = schema.get("anyOf")
    if not isinstance(forms, list):
        return schema
    if all("const" in form for form in forms):
        return {"enum": [form["const"] for form in forms]}
    tags = [inner(form).get("type", {}).get("const") for form in forms]
    if None in tags:
        return schema
    cases = []
    for tag, form in zip(tags, forms, strict=True):  # The `type` of an object picks its form.
        required = ["type"] if "type" in form.get("required", ()) else []
        cases.append(
            {"if": {"type": "object", "properties": {"type": {"const": tag}}, "required": required}, "then": form}
        )
    return {"type": "object", "properties": {"type": {"enum": tags}}, "allOf": cases}


def fault_text(fault: Fault) -> str:
    return f"{'/'.join(map(str, fault[0])) or 'the top level'}: {fault[1]}"
