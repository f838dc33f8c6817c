"""Seeded histories of two and three machines. `MACHINE_SEEDS=100:300` tries those seeds in place of the usual few."""

import os
import random

import pytest

from tests.keeping.machines import World
from tests.support.effort import cases

SEEDS = range(*map(int, os.environ.get("MACHINE_SEEDS", f"0:{cases(5)}").split(":")))
STEPS = {
    "edit": 9,
    "delete": 4,
    "pull": 7,
    "sync": 6,
    "push": 5,
    "apply": 3,
    "keep": 2,
    "heal": 1,
    "add": 1,
    "update": 1,
    "rollback": 1,
}


@pytest.mark.parametrize("seed", SEEDS)
def test_machines_lose_nothing_bring_nothing_back_and_end_the_same(home, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.chdir(home)
    world = World(home, rng, monkeypatch)
    try:
        for step in rng.choices(list(STEPS), list(STEPS.values()), k=50):
            machine = rng.choice(world.machines)
            world.log.append(f"{machine.home.name}: {step}")
            getattr(world, step)(machine)
            world.check_that_nothing_is_lost()
        world.converge()
    except AssertionError as error:
        error.add_note("\n".join([str(world.modes), *world.log]))
        raise
