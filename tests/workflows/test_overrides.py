from reconciler.engine.machine.live import Live
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Target
from reconciler.planning.overrides import overrides
from reconciler.planning.plan import prepare
from reconciler.planning.planned import Request
from tests.support.machine import skill_text


def overridden(machine):
    target = Target.agent(str(machine.agent))
    return overrides(prepare(Request(target), Ledger(), Live(target)))


def test_only_what_the_personal_file_really_changes_is_an_override(machine):
    machine.skill("review")
    machine.skill("plan")
    gateway = {"baseUrl": "https://gateway.example.com", "apiKey": {"fromEnv": "KEY"}}
    machine.declare(providers={"anthropic": gateway}, settings={"theme": "dark"}, skills=["skills/*"])
    assert overridden(machine) == []

    machine.put("mine/review/SKILL.md", skill_text("review", "My way."))
    machine.put(
        "pi.local.yaml",
        {
            "apiVersion": 1,
            "providers": {"anthropic": {"baseUrl": "https://mine.example.com"}},
            "settings": {"theme": "dark", "quietStartup": True},
            "skills": ["mine/review"],
            "ownership": {"skills/plan": "ignore"},
        },
    )
    expected = ["providers/anthropic/baseUrl", "settings/quietStartup", "skills/plan", "skills/review"]
    assert overridden(machine) == expected
