import pytest

from tests.setups.support import PROFILE
from tests.support.machine import skill_text


@pytest.fixture
def three(machine):
    machine.skill("shared")
    machine.source("work/ticket/SKILL.md", skill_text("ticket"))
    machine.declare(file="work.yaml", skills=["work/ticket"])
    machine.declare(PROFILE)
    machine.apply()
    return machine
