import json
import os
from contextlib import suppress

import pytest

from tests.released import comparing, homes, recording

NOT_THE_USERS = ("profile", "forge", ".git", ".gitconfig", ".cache", ".npm", ".local/share", homes.STATE)


class Release:
    """Holds each thing that a test observes to what the release gave at the same point of that test."""

    def __init__(self, machine, name):
        self.machine = machine
        self.places = homes.placeholders(machine.home)
        self.observed = []
        self.released = [] if recording.IS_RECORDING else recording.load(name)

    def holds(self, what, value, *, exactly=False):
        text = homes.replace_all(json.dumps({"what": what, "was": value}), homes.to_placeholders(self.places))
        self.observed.append(now := json.loads(text))
        if recording.IS_RECORDING:
            return
        released = self.released[len(self.observed) - 1]
        if exactly:
            assert now == released
        found = comparing.breaks(released, now)
        assert not found, "\n".join([f"{what} broke a promise:", *found])

    def holds_json(self, what, value, varying=()):
        """Only the type is compared of the fields in `varying`, which differ from run to run."""
        self.holds(what, comparing.with_types_for(comparing.PROSE.union(varying), value))

    def run(self, command, *, varying=()):
        """The exit code, and with `--json` the output."""
        result = self.machine.run(*command.split())
        outcome = {"exit": result.code}
        if "--json" in command or "--format json" in command:
            outcome["output"] = result.json
        self.holds_json(f"reconcile {command}", outcome, varying)
        return result

    def look(self, left_out=()):
        """The user's files, where nothing may be added either. JSON counts by its value."""
        files = homes.read_files(self.machine.home, (*NOT_THE_USERS, *left_out))
        for folder in (".local", ".local/state"):
            files.pop(folder, None)
        for entry in files.values():
            with suppress(KeyError, ValueError):
                entry["json"] = json.loads(entry["text"])
                del entry["text"]
        self.holds("the files", files, exactly=True)

    def open_home(self, name):
        homes.thaw(name, self.machine.home, self.places)


@pytest.fixture
def usual_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


@pytest.fixture
def release(machine, usual_umask, request):
    name = "outputs/" + request.node.name.removeprefix("test_").replace("[", "-").removesuffix("]")
    release = Release(machine, name)
    yield release
    if recording.IS_RECORDING:
        recording.record(name, release.observed)
