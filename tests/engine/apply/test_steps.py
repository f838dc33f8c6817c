"""Single writes, with the disk changed at chosen moments."""

import os
from contextlib import contextmanager

import pytest

from reconciler.documents.values import MISSING
from reconciler.engine.apply import steps
from reconciler.engine.machine.live import Live
from reconciler.engine.model.contents import FOLDER
from reconciler.engine.model.location import Kind, Target
from reconciler.engine.model.step import MovedError, Step
from reconciler.pi import lock


@pytest.fixture
def live(machine):
    machine.agent.mkdir(parents=True)
    return Live(Target.agent(str(machine.agent)))


def step(live, name, before, after, **fields):
    return Step(live.path(name), live.library.keep_file(before), live.library.keep_file(after), **fields)


def theme_step(machine, live):
    before = machine.put("settings.json", {"theme": "light"}).read_bytes()
    return step(live, "settings.json", before, b'{"theme": "dark"}', document=(Kind.VALUE, "settings.json"))


def save_just_before_the_lock(monkeypatch, machine, **values):
    real_lock, saves = lock.locked, [values]

    @contextmanager
    def locked(file):
        if saves:
            machine.edit(**saves.pop())
        with real_lock(file):
            yield

    monkeypatch.setattr(lock, "locked", locked)


def test_a_save_by_pi_just_before_we_take_its_lock_survives(machine, live, monkeypatch):
    ours = theme_step(machine, live)
    save_just_before_the_lock(monkeypatch, machine, steeringMode="all")
    steps.take(ours, live)
    assert machine.read() == {"theme": "dark", "steeringMode": "all"}
    assert os.listdir(machine.agent) == ["settings.json"]


def test_a_save_of_the_same_value_just_before_the_lock_stops_the_step(machine, live, monkeypatch):
    ours = theme_step(machine, live)
    save_just_before_the_lock(monkeypatch, machine, theme="just chosen")
    with pytest.raises(MovedError):
        steps.take(ours, live)
    assert machine.read() == {"theme": "just chosen"}


@pytest.mark.parametrize("after", [b"new", None])
def test_a_file_that_changed_since_the_plan_is_neither_written_nor_deleted(machine, live, after):
    file = machine.put("notes", "edited")
    with pytest.raises(MovedError):
        steps.take(step(live, "notes", b"planned on", after), live)
    steps.take(step(live, "notes", b"planned on", after), live, insist=False)
    assert file.read_text() == "edited"


def test_a_folder_that_gained_a_file_stays(machine, live):
    file = machine.put("folder/new", "mine")
    steps.take(Step(live.path("folder"), FOLDER, MISSING), live)
    assert file.exists()


def test_the_mode_is_exact_whatever_the_umask(machine, live):
    file = machine.put("notes", "old")
    steps.take(step(live, "notes", b"old", b"new", mode_after=0o666), live)
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o666)


def test_a_document_that_was_made_private_since_the_plan_stays_private(machine, live):
    ours = theme_step(machine, live)._replace(mode_before=0o644, mode_after=0o644)
    file = machine.agent / "settings.json"
    file.chmod(0o600)
    steps.take(ours, live)
    assert (machine.read(), file.stat().st_mode & 0o777) == ({"theme": "dark"}, 0o600)


def new_skill(live):
    return [
        Step(live.path("tool"), MISSING, FOLDER),
        step(live, "tool/SKILL.md", None, b"text"),
        Step(live.path("tool/bin"), MISSING, FOLDER, mode_after=0o700),
        step(live, "tool/bin/run", None, b"code", mode_after=0o755),
    ]


def test_a_new_folder_appears_whole(machine, live, monkeypatch):
    seen, read = [], live.library.read
    monkeypatch.setattr(live.library, "read", lambda each: seen.append((machine.agent / "tool").exists()) or read(each))
    steps.take_all(new_skill(live), live)
    assert seen == [False, False]
    assert os.listdir(machine.agent) == ["tool"]
    modes = [(machine.agent / name).stat().st_mode & 0o777 for name in ("tool/bin", "tool/bin/run")]
    assert modes == [0o700, 0o755] or os.name == "nt"


def test_a_folder_that_someone_made_since_the_plan_is_filled_and_not_replaced(machine, live):
    (machine.agent / "tool").mkdir()
    theirs = (machine.agent / "tool").stat().st_ino
    steps.take_all(new_skill(live), live)
    assert (machine.agent / "tool").stat().st_ino == theirs
    assert (os.listdir(machine.agent), (machine.agent / "tool/bin/run").read_text()) == (["tool"], "code")


def test_a_file_that_someone_put_in_a_new_folder_since_the_plan_stays(machine, live):
    file = machine.put("tool/SKILL.md", "mine")
    with pytest.raises(MovedError):
        steps.take_all(new_skill(live), live)
    assert (os.listdir(machine.agent), file.read_text()) == (["tool"], "mine")


def test_a_half_made_folder_that_no_journal_names_brings_nothing_along(machine, live):
    machine.put(os.path.basename(steps.temporary_paths(live.path("tool"), live)[1]) + "/stale.md", "old")
    steps.take_all(new_skill(live), live)
    assert (os.listdir(machine.agent), sorted(os.listdir(machine.agent / "tool"))) == (["tool"], ["SKILL.md", "bin"])
