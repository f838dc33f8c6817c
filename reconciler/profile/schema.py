"""The shape of a profile as a JSON Schema, and saying in the terms of the YAML where a file breaks it.

`make specs` writes the schema out for editors.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import getitem
from typing import Any

from reconciler.documents.values import Json
from reconciler.documents.yaml_text import Node
from reconciler.pi import schemas
from reconciler.pi.facts import THINKING_LEVELS
from reconciler.profile.layers import without
from reconciler.system.errors import Address, Notice, Origin
from reconciler.system.wording import did_you_mean

Schema = dict[str, Json]

ANY_TEXT: Schema = {"type": "string"}
TEXT: Schema = {"type": "string", "minLength": 1}
FLAG: Schema = {"type": "boolean"}
ANY_MAP: Schema = {"type": "object"}


def described(schema: Schema, description: str) -> Schema:
    return schema | {"description": description}


def list_of(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def map_of(value: Schema) -> Schema:
    """A map whose keys the user chooses."""
    return {"type": "object", "additionalProperties": value}


def _fields(fields: Mapping[str, Schema], required: Sequence[str] = (), *, passes_others: bool = False) -> Schema:
    """With `passes_others`, further fields are pi's own, and are checked against the target release."""
    schema: Schema = {"type": "object", "properties": fields, "additionalProperties": passes_others}
    return schema | {"required": list(required)} if required else schema


def _either(short: Schema, long: Schema) -> Schema:
    """`long` is a map or a list, so the type of a value tells which form was meant."""
    return {"anyOf": [short, long]}


def _one_or_more(item: Schema) -> Schema:
    return _either(item, list_of(item))


def _word(*words: str) -> Schema:
    return {"enum": list(words)}


def _matching(pattern: str) -> Schema:
    return ANY_TEXT | {"pattern": pattern}


_TEXTS = _one_or_more(TEXT)
_SECRET_REFERENCE = _fields(
    {
        "fromEnv": described(_matching(r"^[A-Za-z_][A-Za-z0-9_]*$"), "A variable, read at apply time."),
        "fromFile": described(TEXT, "A file that holds the secret."),
        "hint": described(ANY_TEXT, "Shown when the secret is missing."),
        "later": described(FLAG, "The file is mounted only where pi runs, so an apply does not look for it."),
        "optional": described(FLAG, "Without the secret, skip what needs it, and do not fail."),
    }
)
_PIN = {
    "version": described(TEXT, "An exact version; with `install: external`, an npm range."),
    "install": described(_word("global", "private", "external"), "Who installs pi, and where."),
    "launcher": described(TEXT, "The command that runs a private pi."),
}
_DISCOVER = {
    "include": described(_TEXTS, "Globs of the ids to take. Without it, all are taken."),
    "exclude": described(_TEXTS, "Globs of the ids to leave out."),
}
_MODEL_ROW = _fields({"id": TEXT}, ["id"], passes_others=True)
_PROVIDER = {
    "api": described(TEXT, "One of pi's api kinds, or the alias `anthropic` or `openai-chat`."),
    "baseUrl": TEXT,
    "apiKey": _either(TEXT, _SECRET_REFERENCE),
    "headers": map_of(_either(ANY_TEXT, _SECRET_REFERENCE)),
    "discover": described(
        _either(FLAG, _fields(_DISCOVER)), "Take the models, with their context and cost, from the server."
    ),
    "models": described(list_of(_either(TEXT, _MODEL_ROW)), "Merged by id with the user's own."),
}
_MODELS = {
    "default": described(_matching(r"^[^/]+/.+$"), "provider/model"),
    "thinking": _word(*THINKING_LEVELS),
    "enabled": described(list_of(TEXT), "pi's enabledModels."),
}
_RESOURCE = {
    "path": described(TEXT, "A path or glob; with `git`, inside that repository."),
    "git": described(TEXT, "The URL of a repository."),
    "ref": described(TEXT, "A branch, tag or commit."),
    "link": described(FLAG, "Make a symlink in place of a copy."),
    "into": described(TEXT, "Another folder that pi reads."),
    "tree": described(FLAG, "Copy the folder as it is laid out, with group folders and shared files."),
    "exclude": described(list_of(TEXT), "Paths or globs inside this item to leave out."),
}
_RESOURCES = list_of(_either(TEXT, _fields(_RESOURCE)))
_TEMPLATE = _RESOURCE | {
    "name": described(TEXT, "The command's name; by default the file's stem."),
    "content": described(ANY_TEXT, "The template itself, in place of a path."),
}
_FRAGMENTS = _either(TEXT, list_of(_either(TEXT, _fields({"content": ANY_TEXT}, ["content"]))))
_INSTRUCTIONS = {
    "agents": described(_FRAGMENTS, "Joined into AGENTS.md."),
    "system": described(_FRAGMENTS, "Joined into SYSTEM.md."),
    "appendSystem": described(_FRAGMENTS, "Joined into APPEND_SYSTEM.md."),
    "block": described(FLAG, "Own one marked block, and leave the rest of each file."),
}
_FILTERS = dict.fromkeys(("extensions", "skills", "prompts", "themes"), list_of(ANY_TEXT))
_PACKAGE = _fields({"source": TEXT, "autoload": FLAG, **_FILTERS}, ["source"])
_FILE = {
    "source": described(TEXT, "A file or folder to copy."),
    "content": described(ANY_TEXT, "The file's text."),
    "merge": described(ANY_MAP, "Values to merge into a JSON file."),
    "link": described(FLAG, "Make a symlink to `source` in place of a copy."),
    "exclude": described(list_of(TEXT), "Paths or globs inside `source` to leave out."),
}
_DEPENDENCIES = {
    "path": described(TEXT, "A folder with a package.json, or a glob. A relative one is inside the agent directory."),
    "package": described(TEXT, "A local package, relative to this file."),
    "scripts": described(FLAG, "Run the packages' install scripts."),
}
_PATCH = _fields({"package": TEXT, "version": TEXT, "file": TEXT}, ["package", "version", "file"])
_MODE = _word("enforce", "default", "exact", "absent", "omit", "ignore")
_ALLOWED = {
    "providers": described(list_of(TEXT), "Logins count too."),
    **dict.fromkeys(("packages", "mcp", "skills", "templates", "extensions", "themes", "subagents"), list_of(TEXT)),
}
_POLICY = {
    "final": described(list_of(TEXT), "Addresses that no stronger layer changes, nor their modes."),
    "only": described(_fields(_ALLOWED), "Globs on the names that are allowed. A kind that is not listed is free."),
}

# What a file, an overlay and a setup may each hold.
SECTION_SHAPES = {
    "pi": described(_fields(_PIN), "The pinned release. Without it the installation is left alone."),
    "providers": map_of(_fields(_PROVIDER, passes_others=True)),
    "models": _fields(_MODELS),
    "settings": described(ANY_MAP, "Merged into settings.json."),
    "keybindings": map_of(_TEXTS),
    "trust": described(map_of({"type": ["boolean", "null"]}), "Folders whose project resources pi may load."),
    "skills": _RESOURCES,
    "templates": list_of(_either(TEXT, _fields(_TEMPLATE))),
    "extensions": _RESOURCES,
    "themes": _RESOURCES,
    "subagents": described(_RESOURCES, "Installed when pi-subagents is among the packages."),
    "instructions": _fields(_INSTRUCTIONS),
    "packages": list_of(_either(TEXT, _PACKAGE)),
    "mcp": map_of(ANY_MAP),
    "hooks": described(ANY_MAP, "Commands that pi runs at events, written as for Claude Code."),
    "runHooks": described(FLAG, "Install the extension that runs `hooks`. Without it they are skipped."),
    "files": described(map_of(_fields(_FILE)), "Anything else. Relative targets are inside the agent directory."),
    "dependencies": described(
        list_of(_either(TEXT, _fields(_DEPENDENCIES))), "Folders whose package.json npm installs."
    ),
    "patches": list_of(_PATCH),
    "ownership": described(map_of(_MODE), "A mode for each address."),
    "allow": described(list_of(TEXT), "Addresses whose warnings and skips do not fail --strict."),
    "policy": described(_fields(_POLICY), "What stronger layers may not do."),
}

_CONDITION = {
    "host": described(_TEXTS, "Globs on the host name."),
    "os": _one_or_more(_word("linux", "darwin", "macos", "windows")),
    "user": described(_TEXTS, "Globs on the login name."),
    "percent": described(
        {"type": "number", "minimum": 0, "maximum": 100}, "A fixed share of the hosts; a larger one includes it."
    ),
}
_REMOTE_BASE = {
    "git": described(TEXT, "The URL of a repository."),
    "ref": described(_matching(r"^[^-+:][^:]*$"), "A branch, tag or commit."),
    "path": described(TEXT, "The profile inside it; by default pi.yaml."),
}
_EXTENDED = _either(TEXT, list_of(_either(TEXT, _fields(_REMOTE_BASE, ["git"]))))


def profile_schema(further_sections: Mapping[str, Schema]) -> Schema:
    """`further_sections` are those that bring their own shape."""
    shapes = SECTION_SHAPES | dict(further_sections)

    def layer(noun: str, bases: str) -> dict[str, Schema]:
        return {name: {"$ref": f"#/$defs/{name}"} for name in shapes} | {
            "extends": described(_EXTENDED, bases),
            "import": described(_TEXTS, f"pi's own JSON files, each a layer just below this {noun}."),
        }

    setup = layer("setup", "Profiles that are stronger than all that the setups share, and weaker than this.")
    setups = described(map_of(_fields(setup)), "Further agent directories, each the profile with one more layer.")
    overlay = layer("overlay", "Profiles that are stronger than this file, and weaker than this overlay.") | {
        "when": _fields(_CONDITION),
        "setups": {"$ref": "#/$defs/setups"},
    }
    file = layer("file", "Weaker profiles: paths relative to this file, or files in git.") | {
        "apiVersion": {"const": 1},
        "scope": described(_word("user", "project"), "With `project`, this describes the .pi folder beside it."),
        "prune": described(FLAG, "Delete what this file drops, even where it was on the machine first."),
        "overlays": described(list_of(_fields(overlay, ["when"])), "Sections for some hosts, users or systems only."),
        "setups": {"$ref": "#/$defs/setups"},
    }
    whole = described(_fields(file, ["apiVersion"]), "What a machine's pi coding agent should be.")
    return whole | {"$defs": shapes | {"setups": setups}}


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
