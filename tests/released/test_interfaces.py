"""Commands, flags, profile keys and the Python API."""

import dataclasses
import inspect
import json
import re

import pytest

from reconciler import bridge
from tests.released import recording
from tests.released.comparing import breaks
from tests.support import tools

HIDDEN_COMMANDS = [("delegate", "typed")]  # the Claude Code plugin calls it
SPECIAL_METHODS = {"__init__", "__enter__", "__exit__", "__aenter__", "__aexit__", "__aiter__", "__await__"}


def describe_command(machine, words):
    """This command and those below it, from their help."""
    result = machine.run(*words, "--help")
    assert result.code == 0, result.text
    usage = " ".join(result.out.partition("\n\n")[0].split())
    under_heading = dict(re.findall(r"^(\w[\w ]*):\n((?:  .*\n)+)", result.out, re.MULTILINE))
    options_text = under_heading.pop("Options")
    commands_text = "".join(under_heading.values())
    options = {}
    for heading in re.findall(r"^  (-\S*(?: \S+)*)", options_text, re.MULTILINE):
        names = re.findall(r"(?:^| )(--?[\w-]+)", heading)
        options[next(name for name in names if name.startswith("--"))] = {
            "names": names,
            "takes a value": not heading.endswith(names[-1]),
            "choices": choices_in(heading),
        }
    arguments = usage.partition("[OPTIONS]")[2]
    required = len(re.sub(r"\[.*\]|\.\.\.", "", arguments).split()) + options_text.count("required]")
    described = {
        " ".join(["reconcile", *words]): {
            "options": options,
            "choices": choices_in(arguments),
            "requires at most": dict.fromkeys(range(required, 3), True),
        }
    }
    for name in re.findall(r"^  (\S+)", commands_text, re.MULTILINE):
        described |= describe_command(machine, (*words, name))
    return described


def choices_in(text):
    return [word for group in re.findall(r"[\[{]((?:[a-z-]+\|)+[a-z-]+)[\]}]", text) for word in group.split("|")]


def test_commands_and_flags(machine, release):
    commands = describe_command(machine, ())
    for words in HIDDEN_COMMANDS:
        commands |= describe_command(machine, words)
    release.holds("the command line", commands)
    assert re.fullmatch(r"reconcile \d\S+\n", machine.run("--version").out)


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


def test_profile_keys(release):
    schema = json.loads((tools.ROOT / "specs/profile.schema.json").read_text())
    release.holds("the profile's keys", dict.fromkeys(keys_in(schema, schema), True))


def describe_function(function):
    """A new parameter changes none of this, provided that it is optional and comes last or is a keyword."""
    parameters = {}
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        facts = parameters[parameter.name] = {"kind": parameter.kind.description}
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            facts["position"] = position
        if parameter.default is not parameter.empty:
            facts["default"] = repr(parameter.default)
    required = [
        name for name, facts in parameters.items() if "default" not in facts and "variadic" not in facts["kind"]
    ]
    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    return {"parameters": parameters, "required": required, "async": is_async}


def describe_class(cls):
    members = {}
    for name, member in inspect.getmembers(cls):
        if name.startswith("_") and name not in SPECIAL_METHODS:
            continue
        if inspect.isfunction(member) or inspect.ismethod(member):
            members[name] = describe_function(member)
        elif isinstance(member, property):
            members[name] = "attribute"
    if dataclasses.is_dataclass(cls):
        members |= {field.name: "attribute" for field in dataclasses.fields(cls)}
    if issubclass(cls, Exception):
        members["code"] = cls.code
    bases = [base.__name__ for base in cls.__mro__[1:] if base.__name__ in (*bridge.__all__, "Exception")]
    return {"bases": bases, "members": members}


def test_the_python_api(release):
    exported = {name: getattr(bridge, name) for name in bridge.__all__}
    release.holds("the API", {name: describe_class(cls) for name, cls in exported.items() if inspect.isclass(cls)})
    # These attributes exist only on an instance.
    session, exited = bridge.SyncSession().session, bridge.PiExited(3, "why")
    assert (session.options, session.warnings, session.cwd) == (bridge.Options(), [], "")
    assert (exited.returncode, exited.stderr, bridge.IdleTimeout(2).seconds) == (3, "why", 2)


RELEASED = {"status": "pending", "changes": [{"a": 1}, {"a": 2}], "warnings": [{"code": "x"}], "runs": [2, 1]}


@pytest.mark.parametrize(
    ("change", "is_a_break"),
    [
        ({"new": 1}, False),
        ({"changes": [{"a": 2, "new": 1}, {"a": 1}]}, False),
        ({"warnings": [{"code": "new"}, {"code": "x"}]}, False),
        ({"status": "applied"}, True),
        ({"changes": [{"a": True}, {"a": 2}]}, True),
        ({"changes": [{"renamed": 1}, {"a": 2}]}, True),
        ({"changes": [{"a": 1}, {"a": 2}, {"a": 3}]}, True),
        ({"warnings": [{"code": "renamed"}]}, True),
        ({"warnings": []}, True),
        ({"runs": [1, 2]}, True),
    ],
)
def test_only_additions_pass(change, is_a_break):
    assert bool(breaks(RELEASED, RELEASED | change)) == is_a_break


def test_no_fixture_is_left_without_its_test():
    tests = "".join(path.read_text() for path in recording.FIXTURES.parent.glob("test_*.py"))
    for path in (recording.FIXTURES / "outputs").iterdir():
        assert f"def test_{path.stem.partition('-')[0]}(" in tests
