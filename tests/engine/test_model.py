"""Random histories, checked against a simple model of the ownership rules."""

import json
import os
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from tests.support.effort import cases
from tests.support.machine import Machine

SETTINGS = ("one", "nest/a", "nest/b")
TEMPLATES = ("t", "u")
names = st.sampled_from(SETTINGS + TEMPLATES)
values = st.sampled_from(["x", "y", "z"])
ADOPTED = object()


class Story(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        os.environ["HOME"] = self.folder.name
        self.machine = Machine(Path(self.folder.name))
        self.declared, self.live = {}, {}
        self.ledger = {}  # name: (our value, what it replaced or None, or ADOPTED)
        self.runs = []  # the values before and after each run in force, and the ledger before it

    def teardown(self):
        self.folder.cleanup()

    def on_disk(self):
        agent = self.machine.agent
        saved = self.machine.read() if (agent / "settings.json").exists() else {}
        found = {"one": saved.get("one")} | {f"nest/{key}": value for key, value in saved.get("nest", {}).items()}
        found |= {path.stem: path.read_text() for path in agent.glob("prompts/*.md")}
        return {name: value for name, value in found.items() if value}

    @rule(name=names, value=st.none() | values)
    def declare_or_drop(self, name, value):
        self.declared = changed(self.declared, name, value)

    @rule(name=names, value=st.none() | values)
    def user_edit(self, name, value):
        self.live = changed(self.live, name, value)
        if name in SETTINGS:
            self.machine.put("settings.json", nested(self.live))
        elif value:
            self.machine.put(f"prompts/{name}.md", value)
        else:
            (self.machine.agent / f"prompts/{name}.md").unlink(missing_ok=True)

    @rule(version=st.integers(0, 9))
    def pi_save(self, version):
        self.machine.put("settings.json", json.dumps({"lastChangelogVersion": str(version)} | nested(self.live)))

    @rule(force=st.booleans())
    def apply(self, force):
        templates = [{"name": name, "content": value} for name, value in self.declared.items() if name in TEMPLATES]
        profile = self.machine.declare(settings=nested(self.declared), templates=templates)
        result = self.machine.run("-f", profile, "--json", *["--force"] * force)
        foreign = [
            name
            for name in TEMPLATES
            if name in self.declared
            and name not in self.ledger
            and self.live.get(name) not in (None, self.declared[name])
        ]
        assert result.code == (2 if foreign and not force else 0), result.text
        if result.code:
            return
        before, old_ledger = dict(self.live), dict(self.ledger)
        for name in self.ledger.keys() - self.declared.keys():
            ours, prior = self.ledger.pop(name)
            if prior is not ADOPTED and self.live.get(name) == ours:
                self.live = changed(self.live, name, prior)
        for name, value in self.declared.items():
            found = self.live.get(name)
            ours, prior = self.ledger.get(name, (None, ADOPTED if found == value else found))
            if prior is ADOPTED and ours not in (None, value) and found != value:
                prior = found if name in TEMPLATES else ours
            self.ledger[name], self.live[name] = (value, prior), value
        assert bool(result.json["changes"]) == (self.live != before or bool(old_ledger.keys() - self.declared.keys()))
        if result.json["changes"]:
            touched = [name for name in old_ledger | self.ledger if old_ledger.get(name) != self.ledger.get(name)]
            self.runs.append((before, dict(self.live), {name: old_ledger.get(name) for name in touched}))
        assert self.machine.run("-f", profile, "--check").code == 0

    @precondition(lambda self: self.runs)
    @rule()
    def rollback(self):
        before, after, old_entries = self.runs[-1]
        moved = [name for name in before | after if before.get(name) != after.get(name)]
        clashes = [name for name in moved if self.live.get(name) not in (before.get(name), after.get(name))]
        result = self.machine.run("rollback", "--json")
        assert (result.code, len(result.json["conflicts"])) == (2 * bool(clashes), len(clashes)), result.text
        if not clashes:
            self.runs.pop()
            for name in moved:
                self.live = changed(self.live, name, before.get(name))
            for name, entry in old_entries.items():
                self.ledger = changed(self.ledger, name, entry)

    @invariant()
    def disk_agrees(self):
        assert self.on_disk() == self.live


def changed(mapping, name, value):
    return {key: item for key, item in (mapping | {name: value}).items() if item is not None}


def nested(flat):
    inner = {name[5:]: value for name, value in flat.items() if name.startswith("nest/")}
    return changed(changed({}, "one", flat.get("one")), "nest", inner or None)


def test_any_history_follows_the_rules(machine):
    run_state_machine_as_test(Story, settings=settings(max_examples=cases(40), stateful_step_count=30))
