"""Commands, flags, the keys of profiles and of JSON output, and the Python API. Each may only gain."""

import dataclasses
import inspect
import json
import re

import pytest

from reconciler import bridge
from tests.released import recording
from tests.support import tools

HIDDEN_COMMANDS = [("delegate", "typed")]  # the Claude Code plugin calls it
SPECIAL_METHODS = {"__init__", "__enter__", "__exit__", "__aenter__", "__aexit__", "__aiter__", "__await__"}


def commands(machine):
    for words in [(), *HIDDEN_COMMANDS]:
        yield from command_and_those_below(machine, words)


def command_and_those_below(machine, words):
    result = machine.run(*words, "--help")
    assert result.code == 0, result.text
    arguments = " ".join(result.out.partition("\n\n")[0].split()).partition("[OPTIONS]")[2]
    under_heading = dict(re.findall(r"^(\w[\w ]*):\n((?:  .*\n)+)", result.out, re.MULTILINE))
    options = "".join(under_heading.pop(title) for title in list(under_heading) if "options" in title.lower())
    required = len(re.sub(r"\[.*\]|\.\.\.", "", arguments).split()) + options.count("required]")
    facts = [*choices_in(arguments), *(f"requires<={count}" for count in range(required, 3))]
    for heading in re.findall(r"^  (-\S*(?: \S+)*)", options, re.MULTILINE):
        names = re.findall(r"(?:^| )(--?[\w-]+)", heading)
        values = [""] if heading.endswith(names[-1]) else ["=", *(f"={word}" for word in choices_in(heading))]
        facts += [name + value for name in names for value in values]
    yield " ".join(["reconcile", *words]), facts
    for name in re.findall(r"^  (\S+)", "".join(under_heading.values()), re.MULTILINE):
        yield from command_and_those_below(machine, (*words, name))


def choices_in(text):
    return [word for group in re.findall(r"[\[{]((?:[a-z-]+\|)+[a-z-]+)[\]}]", text) for word in group.split("|")]


def keys(_machine):
    for path in sorted(tools.ROOT.glob("specs/*.schema.json")):
        schema = json.loads(path.read_text())
        yield path.name, keys_in(schema, schema)


def keys_in(schema, node, path="", within=()):
    """Each key of a JSON schema as a path, and each word that one takes."""
    if "$ref" in node and node["$ref"] not in within:
        yield from keys_in(schema, schema["$defs"][node["$ref"].rpartition("/")[2]], path, (*within, node["$ref"]))
    for word in node.get("enum", []):
        yield f"{path}={word}"
    for key, child in node.get("properties", {}).items():
        yield f"{path}/{key}"
        yield from keys_in(schema, child, f"{path}/{key}", within)
    for child in (node.get("items"), node.get("additionalProperties")):
        if isinstance(child, dict):
            yield from keys_in(schema, child, f"{path}/*", within)
    for child in (*node.get("anyOf", []), *node.get("oneOf", []), *node.get("allOf", [])):
        yield from keys_in(schema, child, path, within)


def python_names(_machine):
    for cls in filter(inspect.isclass, (getattr(bridge, name) for name in bridge.__all__)):
        facts = [f"is:{base.__name__}" for base in cls.__mro__[1:] if base.__name__ in (*bridge.__all__, "Exception")]
        facts += [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
        facts += [f"code={cls.code}"] if issubclass(cls, Exception) else []
        for name, member in inspect.getmembers(cls):
            if name.startswith("_") and name not in SPECIAL_METHODS:
                continue
            if inspect.isfunction(member) or inspect.ismethod(member):
                yield f"{cls.__name__}.{name}", signature_of(member)
            elif isinstance(member, property):
                facts.append(name)
        yield cls.__name__, facts


def signature_of(function):
    """A new parameter changes none of this, provided that it is optional and comes last or is a keyword."""
    required = []
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        place = position if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD) else each.kind.name
        yield f"{place}:{each.name}" + ("" if each.default is each.empty else f"={each.default!r}".replace(" ", ""))
        if each.default is each.empty and not each.kind.name.startswith("VAR"):
            required.append(each.name)
    yield f"requires:{','.join(required)}"
    yield "async" if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function) else "sync"


@pytest.mark.parametrize("describe", [commands, keys, python_names])
def test_nothing_that_was_released_is_gone(machine, describe):
    now = {name: set(facts) for name, facts in describe(machine)}
    if recording.IS_RECORDING:
        recording.record(describe.__name__, {name: " ".join(sorted(facts)) for name, facts in now.items()})
    released = recording.load(describe.__name__)
    gone = {name: set(facts.split()) - now.get(name, set()) for name, facts in released.items()}
    assert not {name: facts for name, facts in gone.items() if facts or name not in now}


def test_what_only_an_instance_or_a_run_shows(machine):
    session, exited = bridge.SyncSession().session, bridge.PiExited(3, "why")
    assert (session.options, session.warnings, session.cwd) == (bridge.Options(), [], "")
    assert (exited.returncode, exited.stderr, bridge.IdleTimeout(2).seconds) == (3, "why", 2)
    assert re.fullmatch(r"reconcile \d\S+\n", machine.run("--version").out)
