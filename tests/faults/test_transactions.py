"""A fault at every file operation of a mixed apply, and real kills."""

import errno
import os
import random
import shutil
import signal
import subprocess

import pytest

from reconciler.pi import lock as pi_lock
from tests.support.effort import STRIDE
from tests.support.forks import Fork
from tests.support.machine import RECONCILE, skill_text, snapshot

OPERATIONS = ("write", "replace", "unlink", "mkdir", "rmdir", "symlink", "fsync", "fchmod", "chmod")


class MixedApply:
    """An apply that creates, updates, deletes, restores and links, and a way to set the machine back before it."""

    def __init__(self, machine):
        self.machine = machine
        machine.put("settings.json", '{"theme": "light", "mine": 1}')
        machine.put("prompts/taken.md", "mine")
        machine.put("skills/stray/SKILL.md", skill_text("stray"))
        for name in ("old", "kept", "new", "linked"):
            machine.skill(name)
        machine.apply("--force", skills=["skills/old", "skills/kept"], templates=[{"name": "taken", "content": "ours"}])
        machine.put("skills/kept/SKILL.md", skill_text("kept", "Edited."))
        skills = ["skills/kept", "skills/new", {"path": "skills/linked", "link": True}]
        machine.declare(
            skills=skills, settings={"theme": "dark"}, mcp={"s": {"command": "x"}}, ownership={"skills/stray": "absent"}
        )
        self.saved = machine.home / "saved"
        for name in (".pi", ".local"):
            shutil.copytree(machine.home / name, self.saved / name)
        self.before = snapshot(machine.agent)
        machine.apply()
        self.after = snapshot(machine.agent)

    def reset(self):
        for name in (".pi", ".local"):
            shutil.rmtree(self.machine.home / name)
            shutil.copytree(self.saved / name, self.machine.home / name)

    def assert_every_file_is_whole(self):
        for name, found in snapshot(self.machine.agent).items():
            is_passed_over = ".reconcile.tmp" in name or name.endswith(".lock")
            assert found in (self.before.get(name), self.after.get(name)) or is_passed_over
        assert (self.machine.agent / "skills/new").exists() == (self.machine.agent / "skills/new/SKILL.md").exists()

    def assert_converges_and_loses_nothing(self):
        result = self.machine.run("--json")
        assert result.code == 0, result.text
        assert snapshot(self.machine.agent) == self.after
        assert self.machine.run("rollback").code == 0
        assert snapshot(self.machine.agent) == self.before


@pytest.fixture
def mixed(machine):
    return MixedApply(machine)


def run_with_fault(machine, position, error, *, lasts=False):
    """Fail the operation at `position`; with `lasts`, every later write too, as a full disk does.

    Returns the result, and the first argument of each operation.
    """
    calls = []

    def faulty(name, real):
        def call(*arguments, **options):
            calls.append(arguments[0])
            if len(calls) == position or (lasts and len(calls) > position and name == "write"):
                raise error
            return real(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in OPERATIONS:
            patch.setattr(os, name, faulty(name, getattr(os, name)))
        return machine.run(), calls


def age_pis_lock(machine):
    if (lock := machine.agent / "settings.json.lock").exists():
        os.utime(lock, (0, 0))


FULL_DISK = OSError(errno.ENOSPC, "No space left on device")
PASSING_FAULTS = [PermissionError(errno.EACCES, "Permission denied"), KeyboardInterrupt()]


@pytest.mark.starts_first
@pytest.mark.parametrize(
    ("errors", "lasts"), [([FULL_DISK], True), (PASSING_FAULTS, False)], ids=["lasting", "passing"]
)
def test_a_fault_at_every_file_operation(mixed, monkeypatch, errors, lasts):
    monkeypatch.setattr(pi_lock, "STALE_AFTER", 0.2)  # One fault leaves pi's lock behind, and undoing the run needs it.
    mixed.reset()
    operations = run_with_fault(mixed.machine, 10**6, None)[1]
    assert len(operations) > 40
    # The two tests start at different places, to try more of them together. Both try all that touches a lock.
    spread = range(1 + lasts % STRIDE, len(operations) + 1, STRIDE)
    on_locks = [position for position, path in enumerate(operations, 1) if str(path).endswith(".lock")]
    for position in sorted({*spread, *on_locks}):
        mixed.reset()
        result, _ = run_with_fault(mixed.machine, position, errors[position % len(errors)], lasts=lasts)
        assert result.code in (0, 2)
        age_pis_lock(mixed.machine)
        mixed.assert_every_file_is_whole()
        found = {name: value for name, value in snapshot(mixed.machine.agent).items() if not name.endswith(".lock")}
        assert lasts or found in (mixed.before, mixed.after), f"half applied after a fault at operation {position}"
        if (mixed.machine.agent / "settings.json.lock").exists() and found == mixed.after:
            os.rmdir(mixed.machine.agent / "settings.json.lock")
        mixed.assert_converges_and_loses_nothing()


@pytest.mark.on_disk
def test_real_kills_at_seeded_moments(mixed):
    mixed.reset()
    operations = run_with_fault(mixed.machine, 10**6, None)[1]
    unfinished = 0
    for position in random.Random(1).sample(range(len(operations)), 14):
        mixed.reset()
        assert Fork([], kill_at=(OPERATIONS, position)).wait() == -signal.SIGKILL
        mixed.assert_every_file_is_whole()
        left = snapshot(mixed.machine.home / ".local"), snapshot(mixed.machine.agent)
        unfinished += "unfinished-run" in mixed.machine.plan().codes("warnings")
        assert (snapshot(mixed.machine.home / ".local"), snapshot(mixed.machine.agent)) == left
        age_pis_lock(mixed.machine)
        mixed.assert_converges_and_loses_nothing()
    assert unfinished >= 3


def kill_before_the_commit(mixed):
    """The ledger is the last file to be renamed into the state folder."""
    mixed.reset()
    calls = run_with_fault(mixed.machine, 10**6, None)[1]
    commit = max(at for at, first in enumerate(calls) if first == f"{mixed.machine.state}/.reconcile.tmp")
    mixed.reset()
    Fork([], kill_at=(OPERATIONS, commit)).wait()


def test_a_plain_rollback_after_a_kill_undoes_only_the_killed_run(mixed):
    kill_before_the_commit(mixed)
    assert snapshot(mixed.machine.agent) != mixed.before
    preview = mixed.machine.run("rollback", "--dry-run", "--json")
    assert (preview.code, preview.json["status"], preview.actions) == (0, "pending", {})
    assert "only the interrupted run" in mixed.machine.run("rollback", "--dry-run").text
    result = mixed.machine.run("rollback", "--json")
    assert (result.code, result.json["status"], snapshot(mixed.machine.agent)) == (0, "rolled-back", mixed.before)


def test_a_run_that_was_killed_at_its_very_end_is_the_one_to_roll_back(mixed):
    machine = mixed.machine
    max((machine.state / "history").iterdir()).rename(machine.state / "journal.json")
    preview, result = machine.run("rollback", "--dry-run", "--json"), machine.run("rollback", "--json")
    assert (preview.actions, snapshot(machine.agent)) == (result.actions, mixed.before)
    assert "recovered" in result.codes("warnings")


def test_undoing_a_killed_run_keeps_what_pi_saved_since(mixed):
    machine = mixed.machine
    kill_before_the_commit(mixed)
    assert machine.read()["theme"] == "dark"
    machine.edit(steeringMode="all")
    machine.declare(skills=["skills/old"])
    assert "recovered" in machine.run("--json").codes("warnings")
    assert machine.read() == {"theme": "light", "mine": 1, "steeringMode": "all"}


def test_two_runs_at_once_take_turns(mixed):
    mixed.reset()
    runs = [subprocess.Popen([RECONCILE], stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert sorted("Applied" in run.communicate()[0] for run in runs) == [False, False, True]
    assert [run.returncode for run in runs] == [0, 0, 0]
    assert snapshot(mixed.machine.agent) == mixed.after
