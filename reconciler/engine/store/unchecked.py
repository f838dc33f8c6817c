"""The note that a run still owes its health check. It outlasts a kill, so that the next apply makes the check."""

import os
from contextlib import suppress
from typing import NamedTuple

from reconciler.engine.store.history import History, runs_in_force
from reconciler.engine.store.state import DAMAGE, State


class Unchecked(NamedTuple):
    run: int
    was_broken: bool | None  # Whether pi failed to start before that run. None where it has not been tried.


def save(state: State, unchecked: Unchecked) -> None:
    state.write(state.unchecked_path, unchecked._asdict())


def clear(state: State) -> None:
    with suppress(FileNotFoundError):
        os.unlink(state.unchecked_path)


def outstanding(state: State) -> Unchecked | None:
    """The check that is still owed. None is for a run that wrote nothing, or that has been undone."""
    with suppress(*DAMAGE):
        stored = state.read(state.unchecked_path)
        if stored is None:
            return None
        runs = ((record.id, record.returns_to_before) for record in History(state).each([]))
        if stored["run"] in runs_in_force(runs):
            return Unchecked(stored["run"], stored["was_broken"])
    return None


def clear_if_void(state: State) -> None:
    if outstanding(state) is None:
        clear(state)
