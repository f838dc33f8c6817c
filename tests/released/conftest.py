import os

import jsonschema_rs
import pytest

from tests.released import homes, recording
from tests.workflows.test_specs import SCHEMA_OF, schema_of


class Release:
    """Holds each command of a test to the exit code that the release gave at that point, and its JSON to specs/."""

    def __init__(self, machine, name):
        self.machine, self.places = machine, homes.placeholders(machine.home)
        self.to_come = recording.load("exit_codes").get(name, [])

    def run(self, command):
        words = command.split()
        result = self.machine.run(*words)
        assert " ".join([str(result.code), "reconcile", *words]) == self.to_come.pop(0), result.text
        if "--json" in words or "json" in words:
            named = (name for length in (2, 1) if (name := " ".join(words[:length])) in SCHEMA_OF)
            is_a_failed_plan = result.json.get("status") == "failed" and "changes" in result.json
            usual = "sessions list" if words[0] == "sessions" else ""
            jsonschema_rs.validate(schema_of("" if is_a_failed_plan else next(named, usual)), result.json)
        return result

    def open_home(self, name):
        homes.thaw(name, self.machine.home, self.places)


@pytest.fixture
def usual_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


@pytest.fixture
def release(machine, usual_umask, request):
    return Release(machine, request.node.name.removeprefix("test_").replace("[", "-").removesuffix("]"))
