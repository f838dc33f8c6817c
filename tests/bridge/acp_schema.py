"""Checks what the agent sends against the protocol's published JSON Schema, which ships in the TypeScript SDK."""

import functools
import json

import jsonschema_rs

from tests.support import tools

SDK = "@agentclientprotocol/sdk"


@functools.cache
def definitions():
    package = tools.npm_tool(f"{SDK}@2.12.1").parent / "lib" / "node_modules" / SDK
    return json.loads((package / "schema" / "v1" / "schema.unstable.json").read_text())["$defs"]


@functools.cache
def validator(name):
    return jsonschema_rs.Draft202012Validator({"$defs": definitions(), "$ref": f"#/$defs/{name}"})


def definition_of(method, suffixes):
    [name] = [
        name for name, part in definitions().items() if part.get("x-method") == method and name.endswith(suffixes)
    ]
    return name


def violations(traffic):
    """`traffic` has pairs of whether the agent sent a message, and the message."""
    asked, found = {}, []
    for from_agent, message in traffic:
        if not from_agent:
            if "method" in message and "id" in message:
                asked[message["id"]] = message["method"]
            continue
        if "method" in message:
            name, value = definition_of(message["method"], ("Request", "Notification")), message["params"]
        elif "error" in message:
            name, value = "Error", message["error"]
        elif asked[message["id"]].startswith("_"):  # the schema leaves the result of an extension's method open
            name, value = "ExtResponse", message["result"]
        else:
            name, value = definition_of(asked[message["id"]], "Response"), message["result"]
        found += [f"{name}: {error.message[:500]}" for error in validator(name).iter_errors(value)]
    return found
