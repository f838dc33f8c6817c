"""What one plan learns is hidden in all of its output, and in no later plan's."""

import json
from contextlib import nullcontext

import pytest

from reconciler.drift.target import Orders
from reconciler.drift.watcher import Watcher
from reconciler.engine.model.location import Target
from reconciler.planning.plan import dry_run
from reconciler.planning.planned import Request
from tests.support.machine import skill_text, write

WORD = "solarized-night"


@pytest.fixture(params=["command", "dry_run", "watch"])
def plan(request, machine):
    said = []
    watcher = Watcher(Orders(str(machine.agent), ("pi.yaml",)), nullcontext, lambda news: said.append(news.to_json()))

    def watch_once():
        watcher.round()
        return json.dumps(said.pop())

    planners = {
        "command": lambda: machine.plan().out,
        "dry_run": lambda: json.dumps(dry_run(Request(Target.agent(str(machine.agent)))).to_json()),
        "watch": watch_once,
    }
    return planners[request.param]


def test_one_plans_key_does_not_hide_a_later_plans_theme(machine, plan):
    machine.declare(providers={"openai": {"apiKey": WORD}}, settings={"theme": WORD})
    first = plan()
    assert "settings/theme" in first and WORD not in first
    machine.declare(settings={"theme": WORD})
    assert WORD in plan()


@pytest.mark.parametrize("as_json", [(), ("--json",)])
@pytest.mark.parametrize("command", ["--dry-run", "rollback --dry-run", "history 1", "uninstall --dry-run"])
def test_every_plan_hides_a_key_of_pis_that_stands_in_another_value(machine, command, as_json):
    provider_key, login = "q7Jd0rXk29LmPz84VbNc51Ty", "Hh73kLp0Qw92MnBv61Zx"
    provider = {"api": "openai-completions", "baseUrl": "http://localhost/v1", "apiKey": provider_key}
    machine.put("models.json", {"providers": {"gateway": provider}})
    machine.put("auth.json", {"anthropic": {"type": "api_key", "key": login}})
    machine.edit(shellCommandPrefix=f"tool {provider_key} {login}")
    machine.declare(settings={"shellCommandPrefix": "other"})
    if command != "--dry-run":
        machine.apply()
    assert "tool (hidden) (hidden)" in machine.run(*command.split(), *as_json).text


KEY, NEWER_KEY = "q7Jd0rXk29LmPz84VbNc51Ty", "Hh73kLp0Qw92MnBv61Zx"


def with_a_key_pasted_into_a_skill(machine, monkeypatch, reference):
    monkeypatch.setenv("GATEWAY", KEY)
    write(machine.home / "key", KEY)
    machine.skill("a")
    gateway = {"api": "openai-chat", "baseUrl": "http://localhost/v1", "apiKey": reference, "models": ["small"]}
    machine.apply(skills=["skills/a"], providers={"gateway": gateway})
    machine.put("skills/a/SKILL.md", skill_text("a", f"Run tool {KEY}"))


@pytest.mark.parametrize("reference", [{"fromEnv": "GATEWAY"}, {"fromFile": "~/key"}, "$GATEWAY"])
@pytest.mark.parametrize("command", ["keep", "sync", "init captured"])
def test_a_key_that_pi_only_refers_to_is_not_copied_into_a_profile(machine, monkeypatch, reference, command):
    with_a_key_pasted_into_a_skill(machine, monkeypatch, reference)
    said = machine.run(*command.split()).text
    assert "secret" in said and KEY not in said
    assert not any(KEY in path.read_text() for path in machine.folder.rglob("*") if path.is_file())


def test_a_rollback_hides_the_key_that_it_brings_back(machine, monkeypatch):
    with_a_key_pasted_into_a_skill(machine, monkeypatch, {"fromEnv": "GATEWAY"})
    monkeypatch.setenv("GATEWAY", NEWER_KEY)
    machine.apply()
    assert "Run tool (hidden)" in machine.run("rollback", "--dry-run").text
