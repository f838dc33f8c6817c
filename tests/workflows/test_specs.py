"""Each command's real `--json` output fits its schema in specs/, and holds no field that the schema leaves out."""

import json

import click
import jsonschema_rs
import pytest

from reconciler.cli.main import root
from specs.source import OUTPUTS
from tests.drift.support import Watch
from tests.released import setting
from tests.support.fake_llm import Reply
from tests.support.machine import commit_all, skill_text, write
from tests.support.tools import ROOT

SCHEMA_OF = {command: name for name, spec in OUTPUTS.items() for command in spec.commands}
# The command lines to try, without `--json`. These need no pi.
ON_A_MACHINE = {
    "": ["--check", ""],
    "validate": ["validate"],
    "rollback": ["rollback --force --dry-run", "rollback --force"],
    "status": ["status"],
    "keep": ["keep"],
    "sync": ["sync"],
    "add": ["add ./skills/other"],
    "remove": ["remove skills/review"],
    "update": ["update --no-verify"],
    "uninstall": ["uninstall --purge --force"],
    "history": ["history", "history 1", "history prune"],
    "init": ["init --print settings/theme", "init ../captured"],
    "lock": ["lock"],
    "outdated": ["outdated"],
    "show": ["show"],
    "inventory": ["inventory"],
    "report": ["report"],
    "service": ["service install --print", "service status"],
}
WITH_PI = {
    "verify": ["verify --pi 1.11.0 --offline"],
    "doctor": ["doctor"],
    "chat": ["chat Hi"],
    "delegate review": ["delegate review", "delegate review --base HEAD"],
    "delegate adversarial-review": ["delegate adversarial-review"],
    "delegate rescue": ["delegate rescue Why"],
    "delegate setup": ["delegate setup"],
    "delegate transfer": ["delegate transfer --source ~/transcript.jsonl"],
}
AFTER_A_JOB = {
    "delegate status": ["delegate status", "delegate status {job}"],
    "delegate result": ["delegate result"],
    "delegate cancel": ["delegate cancel {job}"],
    "sessions list": ["sessions list"],
    "sessions show": ["sessions show {session}"],
    "sessions export": ["sessions export {session}", "sessions export {session} -o out.json"],
}


def schema_of(command):
    return json.loads((ROOT / "specs" / f"{SCHEMA_OF[command]}.schema.json").read_text())


def closed(schema):
    """The schema with no room for new keys."""
    for part in (schema, *schema["$defs"].values()):
        if "properties" in part:
            part.setdefault("additionalProperties", False)
    return schema


def check(command, output):
    assert output.get("status") != "failed", output
    jsonschema_rs.validate(closed(schema_of(command)), output)
    jsonschema_rs.validate(schema_of(command), output | {"fromALaterRelease": 1})
    assert not jsonschema_rs.is_valid(schema_of(command), {"format": 1})


def commands_with_json(command=root, words=()):
    context = click.Context(command)
    is_group = isinstance(command, click.Group)
    if any("--json" in option.opts for option in command.params) and (not is_group or command.invoke_without_command):
        yield " ".join(words)
    for name in command.list_commands(context) if is_group else []:
        yield from commands_with_json(command.get_command(context, name), (*words, name))


def test_every_command_with_json_has_a_schema_and_a_test():
    assert set(commands_with_json()) == SCHEMA_OF.keys() == {*ON_A_MACHINE, *WITH_PI, *AFTER_A_JOB, "watch"}


@pytest.mark.parametrize("command", SCHEMA_OF)
def test_a_failure_fits_too(machine, command):
    result = machine.run(*command.split(), "--json", "--no-such-flag")
    assert result.code == 2
    jsonschema_rs.validate(closed(schema_of(command)), result.json)


@pytest.fixture
def used(machine):
    """A machine with an apply behind it, an edit, and a git source that has moved on."""
    shared = machine.home / "shared"
    write(shared / "tips/SKILL.md", skill_text("tips"))
    commit_all(shared)
    machine.skill("review")
    machine.skill("other")
    skills = ["skills/review", {"git": shared.as_uri(), "path": "tips"}]
    machine.apply(settings={"theme": "dark"}, skills=skills, hooks={"h": {}})
    machine.edit(theme="light", quietStartup=True)
    machine.put("AGENTS.md", "Be brief.")
    machine.put("auth.json", {})
    write(shared / "tips/SKILL.md", skill_text("tips", "More."))
    commit_all(shared)
    return machine


@pytest.mark.parametrize("command", ON_A_MACHINE)
def test_output_on_a_machine(used, command):
    for line in ON_A_MACHINE[command]:
        check(command, used.run(*line.split(), "--json").json)


def test_output_of_watch(used, tmp_path):
    watch = Watch(tmp_path, ["--json"])
    try:
        check("watch", watch.next())
    finally:
        watch.stop()


@pytest.fixture
def with_pi(machine, new_pi, llm):
    setting.share_downloads(machine.home)
    llm.write_pi_config(machine.agent)
    llm.script(Reply(text=setting.REVIEW))
    machine.skill("review")
    machine.declare(skills=["skills/review"])
    setting.workspace_with_a_change(machine)
    said = {"type": "user", "uuid": "1", "parentUuid": None, "message": {"role": "user", "content": "Why?"}}
    write(machine.home / "transcript.jsonl", json.dumps(said) + "\n")
    return machine


@pytest.mark.parametrize("command", WITH_PI)
def test_output_with_pi(with_pi, command):
    for line in WITH_PI[command]:
        words = [*line.split(), "--json"]
        result = with_pi.spawn(*words, input="") if command == "chat" else with_pi.run(*words)
        assert result.code == 0, result.text
        for output in result.out.splitlines() if command == "chat" else [result.out]:
            check(command, json.loads(output))


def test_output_after_a_job(with_pi):
    job = with_pi.run("delegate", "review", "--json").json["id"]
    session = with_pi.run("delegate", "transfer", "--source", "~/transcript.jsonl", "--json").json["session_id"]
    for command, lines in AFTER_A_JOB.items():
        for line in lines:
            check(command, with_pi.run(*line.format(job=job, session=session).split(), "--json").json)
