import json
import os
import pty
import shlex
import subprocess

import jsonschema_rs
import pytest

from reconciler import __version__
from reconciler.cli.commands import COMMANDS
from reconciler.cli.main import root
from reconciler.documents import yaml_text
from specs.source import schemas
from tests.support.machine import RECONCILE
from tests.support.tools import ROOT


def validator(name):
    return jsonschema_rs.validator_for(json.loads((ROOT / "specs" / f"{name}.schema.json").read_text()))


def test_the_specs_are_current():
    assert {name: (ROOT / "specs" / name).read_text() for name in schemas()} == schemas(), "run `make specs`"


def test_the_profile_schema_takes_the_starter_and_refuses_a_typo():
    starter = yaml_text.load((ROOT / "examples/starter/pi.yaml").read_bytes()).value
    assert validator("profile").is_valid(starter)
    assert not validator("profile").is_valid(starter | {"skils": []})


def test_every_json_result_fits_the_plan_schema_and_uses_only_its_fields(machine):
    machine.edit(theme="light")
    machine.declare(settings={"theme": "dark"}, hooks={"h": {}}, templates=[{"name": "t", "content": "x"}])
    results = [
        machine.run(*flags, "--json").json for flags in (["--check"], [], ["rollback"], ["--only", "nope"], ["--bad"])
    ]
    assert [result["status"] for result in results] == ["pending", "applied", "rolled-back", "failed", "failed"]
    assert results[0]["jsonPatch"] == {"settings.json": [{"op": "replace", "path": "/theme", "value": "dark"}]}
    schema = json.loads(schemas()["plan.schema.json"])
    for result in results:
        validator("plan").validate(result)
        assert result.keys() <= schema["properties"].keys()
        assert all(change.keys() <= schema["$defs"]["Change"]["properties"].keys() for change in result["changes"])


def test_the_text_plan(machine):
    machine.apply(settings={"theme": "dark", "quietStartup": True}, templates=[{"name": "t", "content": "one\ntwo\n"}])
    machine.edit(theme="light")
    machine.skill("review", **{"notes.md": ""})
    machine.declare(
        settings={"theme": "dark"},
        templates=[{"name": "t", "content": "one\n2\n"}],
        skills=["skills/*"],
        hooks={"h": {}},
    )
    assert machine.run("--dry-run").out == (
        "settings\n"
        "  - settings/quietStartup: true\n"
        '  ~ settings/theme: "light" -> "dark"  (drift, edited here, pi.yaml:3)\n\n'
        "skills\n"
        "  + skills/review: Use for review.  (pi.yaml:5)\n\n"
        "templates\n"
        "  ~ templates/t  (pi.yaml:4)\n"
        "      @@ -1,2 +1,2 @@\n       one\n      -two\n      +2\n\n"
        "Skipped\n"
        "  pi.yaml:6:9: hooks/h: hooks run only with `runHooks: true`\n\n"
        "Plan: 1 to create, 2 to update, 1 to delete, 1 skipped.\n"
        "An apply overwrites what was edited here. To keep it, run `reconcile keep`.\n"
    )


def test_a_long_value_is_explained_by_what_differs_in_it(machine):
    tools = [f"tool-number-{number}" for number in range(9)]
    machine.edit(defaultTools=tools)
    machine.declare(settings={"defaultTools": [*tools[:8], "last"]})
    assert '      -8: "tool-number-8"\n      +8: "last"\n' in machine.run("--dry-run").out


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(machine, variables, coloured):
    machine.declare(settings={"theme": "dark"})
    ours, theirs = pty.openpty()
    subprocess.run([RECONCILE, "--dry-run"], stdout=theirs, env=os.environ | variables, check=True)
    assert (b"\x1b[32m" in os.read(ours, 10_000)) == coloured
    os.close(ours), os.close(theirs)


def test_strict_fails_on_skips_and_warnings_that_are_not_allowed(machine):
    machine.declare(hooks={"h": {}}, settings={"mine": 1}, allow=["hooks/h"])
    assert machine.run("--strict", "--json").codes("errors") == ["strict"]
    assert not machine.agent.exists()
    machine.apply("--strict", hooks={"h": {}}, settings={"mine": 1}, allow=["hooks", "settings/mine"])


def test_an_apply_option_before_a_subcommand_is_refused(machine):
    machine.apply(settings={"theme": "dark"})
    assert machine.run("--dry-run", "rollback").code == 2
    assert machine.read() == {"theme": "dark"}


def test_the_selection_is_remembered_and_another_needs_switch(machine, monkeypatch):
    base = machine.declare(
        settings={"theme": "dark"}, overlays=[{"when": {"host": "mbp-*"}, "settings": {"outputPad": 0}}]
    )
    role = machine.declare(file="role.yaml", settings={"quietStartup": True})
    other = machine.declare(file="other.yaml", settings={"theme": "light"})
    machine.apply("-f", base, "-f", role, "--host", "mbp-1")
    monkeypatch.chdir(machine.home)
    assert [machine.run("--check", *flags).code for flags in ([], ["-f", base])] == [0, 0]
    assert machine.run("-f", other, "--json").codes("errors") == ["other-profile"]
    assert len(machine.plan("-f", other).actions) == 3
    role.unlink()
    assert "--switch" in machine.plan().json["errors"][0]["hint"]
    machine.apply("-f", base, "--switch")
    assert machine.read() == {"theme": "dark"}


def test_an_unexpanded_agent_directory_is_used_as_pi_uses_it(machine, monkeypatch):
    monkeypatch.setenv("PI_CODING_AGENT_DIR", "~/.config/pi")
    machine.apply(settings={"theme": "dark"})
    assert (machine.home / ".config/pi/settings.json").exists()
    assert not (machine.home / ".pi").exists()
    assert not (machine.folder / "~").exists()


def test_help_and_version_load_nothing_heavy(machine):
    assert machine.spawn("--version").out == f"reconcile {__version__}\n"
    imports = machine.spawn("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).err
    assert "click" in imports
    assert "yaml" not in imports


def test_the_help_starts_with_the_daily_commands_and_options(machine):
    shown = machine.run("--help").out
    places = [shown.index(f"\n  {name} ") for name in ("init", "sync", "--dry-run", "validate", "--signers")]
    assert places == sorted(places)


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_each_help_fits_80_columns(machine, name):
    result = machine.run(*name.split(), "--help")
    assert result.code == 0
    assert max(map(len, result.out.split("\n"))) <= 80


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_each_help_ends_with_examples_that_the_command_accepts(machine, name):
    examples = machine.run(*name.split(), "--help").out.partition("Examples:\n")[2].splitlines()
    assert examples
    for example in examples:
        command, words = root, shlex.split(example)[1:]
        while words and hasattr(command, "get_command") and (inner := command.get_command(None, words[0])):
            command, words = inner, words[1:]
        # This raises on an unknown option or a missing argument. Click caches the help option from the first context,
        # so that must have the root's settings.
        command.make_context("reconcile", words, **root.context_settings)
