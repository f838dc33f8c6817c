"""How a plan describes, in one line, a thing that comes or goes whole. Each section's record names its function here.

A function returns None where it lacks the part that makes the thing what it is. The plan then lists the parts.
"""

import json
from collections.abc import Callable, Iterator
from typing import NamedTuple

from reconciler.documents.values import Json, as_list, as_map
from reconciler.pi.files import type_overridden_by
from reconciler.pi.frontmatter import SKILL_FILE, read_header
from reconciler.secrets.redactor import mask_text
from reconciler.system.errors import Address
from reconciler.system.wording import clipped, counted

_LONGEST_PROSE = 56
_LONGEST_MERGE = 100


class Thing(NamedTuple):
    """All of it is masked already."""

    address: Address
    value: Json  # What it has in a JSON document, put together from its leaves.
    installed: Json  # The version or source that is installed, if any.
    files: dict[Address, Json]  # By their names below `address`, each as `--json` shows a file.
    text_of: Callable[[Address], str]  # Of one of `files`, unmasked; empty where it cannot be shown.


def provider_or_model(thing: Thing) -> str | None:
    fields = as_map(thing.value)
    if thing.address[2:] and type_overridden_by(thing.address[2]):
        return _listed(f"sets {' '.join(fields)}", *_commands_in(fields)) if fields else None
    if thing.address[2:]:
        return _model(fields) if "id" in fields else None
    facts = [fields.get("baseUrl"), fields.get("api")]
    if isinstance(models := fields.get("models"), dict | list) and models:
        facts.append(counted(len(models), "model"))
    if fields and not any(facts):  # A built-in provider, or one whose models each have their own URL.
        facts.append(f"sets {' '.join(fields)}")
    return _listed(*facts, *_commands_in(fields))


def _model(fields: dict[str, Json]) -> str:
    size = fields.get("contextWindow")
    context = f"{_tokens(size)} context" if isinstance(size, int) else None
    name = fields.get("name") if fields.get("name") != fields["id"] else None
    return _listed(name, context, fields.get("baseUrl"), *_commands_in(fields))


def _tokens(count: int) -> str:
    if count >= 999_500:
        return f"{round(count / 1_000_000, 1):g}M" if count < 10**12 else str(count)
    return f"{round(count / 1000)}k" if count >= 1000 else str(count)


def server(thing: Thing) -> str | None:
    fields = as_map(thing.value)
    if not (fields.get("url") or fields.get("command")):
        return None
    start = fields.get("url") or " ".join(map(str, [fields["command"], *as_list(fields.get("args"))]))
    variables = f"sets {' '.join(fields['env'])}" if as_map(fields.get("env")) else None
    is_off = fields.get("enabled") is False or fields.get("disabled") is True
    return _listed(start, variables, *_commands_in(fields), "disabled" if is_off else None)


def _commands_in(fields: dict[str, Json]) -> Iterator[str]:
    """pi runs a value that starts with `!`, which a reader must not miss."""
    values = [fields.get("apiKey"), *as_map(fields.get("headers")).values(), *as_map(fields.get("env")).values()]
    return (f"runs `{value[1:]}`" for value in values if isinstance(value, str) and value.startswith("!"))


def package(thing: Thing) -> str | None:
    fields = as_map(thing.value)
    source = thing.installed or fields.get("source") or (thing.value if isinstance(thing.value, str) else None)
    if not source:
        return None
    filters = [key for key in fields if key != "source"]
    # The address is the source without its version, so the line says each only once.
    version = str(source).removeprefix(thing.address[1]).removeprefix("@")
    return _listed(version, f"filters {' '.join(filters)}" if filters else None)


def resource(thing: Thing) -> str | None:
    """A skill, a template or a sub-agent says what it is for in its header."""
    for main_file in ((SKILL_FILE,), ()):
        description = read_header(thing.text_of(main_file).encode(errors="replace")).fields.get("description")
        if isinstance(description, str) and description.strip():
            # It is masked first, since half a secret would no longer be known for one.
            return clipped(" ".join(mask_text(description).split()), _LONGEST_PROSE)
    return _copied_files(thing)


def file_entry(thing: Thing) -> str | None:
    """The values of a `merge` are worth reading, so a long one is listed instead."""
    if thing.files:
        return _copied_files(thing)
    merged = json.dumps(thing.value, ensure_ascii=False)
    return merged if len(merged) <= _LONGEST_MERGE and thing.value is not None else None


def _copied_files(thing: Thing) -> str | None:
    if len(thing.files) > 1:
        return counted(len(thing.files), "file")
    if thing.files.keys() == {()} and (lines := len(thing.text_of(()).splitlines())):
        is_program = as_map(thing.files[()]).get("executable")
        return _listed("executable" if is_program else None, counted(lines, "line"))
    if thing.files and () not in thing.files:
        return "/".join(next(iter(thing.files)))
    return None


def _listed(*facts: Json) -> str:
    return ", ".join(str(fact) for fact in facts if fact)
