"""Changes to the profile's files and to pi's are one run."""

import json
import subprocess
import sys

import pytest

from reconciler.cli.editing import request_for
from reconciler.cli.plans import Flags
from reconciler.documents.yaml_edits import Append, Delete, Set
from reconciler.editing.run import edit_profile
from reconciler.editing.session import How
from reconciler.engine.apply import steps
from reconciler.profile.layers import keys_of
from reconciler.system.errors import ReconcileError
from tests.support.machine import commit_all, skill_text, snapshot


def run(machine, decide, **how):
    return edit_profile(request_for(Flags(str(machine.agent))), decide, How(**how))


def several_changes(editing):
    layer = editing.layer_for_new()
    editing.files.edit(layer, Set(("settings", "theme"), "light"))
    editing.files.write(f"{layer.folder}/skills/new/SKILL.md", skill_text("new").encode())
    editing.files.write(f"{layer.folder}/skills/old/run.sh", b"true\n", executable=True)
    editing.files.delete(f"{layer.folder}/skills/old/notes.md")
    return editing.plan_after()


def set_theme(editing):
    written = editing.profile.merged("settings")["theme"]
    editing.files.edit(editing.writable(written.layer), Set(keys_of(written), "light"))
    return editing.plan_after()


@pytest.fixture
def applied(machine):
    machine.skill("old", **{"notes.md": "x", "run.sh": "true\n"})
    machine.declare("settings:\n  theme: 'dark'  # mine\nskills: [skills/*]")
    machine.apply()
    return machine


def both_sides(machine):
    return snapshot(machine.folder), snapshot(machine.agent)


def test_one_run_writes_both_sides_and_one_rollback_restores_both(applied):
    before = both_sides(applied)
    view = run(applied, several_changes)
    assert (view.status, view.run) == ("applied", 2)
    assert "theme: 'light'  # mine" in (applied.folder / "pi.yaml").read_text()
    assert sorted(snapshot(applied.agent / "skills")) == ["new", "new/SKILL.md", "old", "old/SKILL.md", "old/run.sh"]
    assert (applied.agent / "skills/old/run.sh").stat().st_mode & 0o100
    assert applied.run("--check").code == 0
    assert applied.run("rollback").code == 0
    assert both_sides(applied) == before


def test_a_dry_run_shows_what_the_run_does_and_writes_nothing(applied):
    before = snapshot(applied.home)
    dry = run(applied, several_changes, dry_run=True)
    assert snapshot(applied.home) == before
    assert "+  theme: 'light'  # mine" in dry.profile["changes"][0]["diff"]
    real = run(applied, several_changes)
    assert (dry.changes, dry.profile) == (real.changes, real.profile)


def test_no_apply_saves_only_the_profile(applied):
    profile, agent = both_sides(applied)
    view = run(applied, several_changes, apply=False)
    assert (view.status, view.run, snapshot(applied.agent)) == ("pending", 2, agent)
    assert applied.run("--check").code == 1
    assert applied.run("rollback").code == 0
    assert snapshot(applied.folder) == profile


def test_ctrl_c_leaves_both_sides(applied, monkeypatch):
    before, take = both_sides(applied), steps.take

    def interrupted(step, live, insist=True):
        if insist and step.path.endswith("settings.json"):
            raise KeyboardInterrupt
        take(step, live, insist=insist)

    monkeypatch.setattr(steps, "take", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(applied, several_changes)
    assert both_sides(applied) == before


KILLED = """
import os, sys
from reconciler.cli.editing import request_for
from reconciler.cli.plans import Flags
from reconciler.documents.yaml_edits import Set
from reconciler.engine.store.state import State
from reconciler.editing.run import edit_profile
from reconciler.editing.session import How

def decide(editing):
    editing.files.edit(editing.layer_for_new(), Set(("settings", "theme"), "light"))
    return editing.plan_after()

State.save_ledger = lambda *_: os.kill(os.getpid(), 9)
edit_profile(request_for(Flags(sys.argv[1])), decide, How())
"""


def test_the_next_run_undoes_a_killed_one(applied):
    before = both_sides(applied)
    assert subprocess.run([sys.executable, "-c", KILLED, applied.agent]).returncode == -9
    assert "light" in (applied.folder / "pi.yaml").read_text()
    assert applied.run("--json").codes("warnings") == ["recovered"]
    assert both_sides(applied) == before


def test_a_save_of_the_profile_during_the_run_is_not_overwritten(applied):
    path, saves = applied.folder / "pi.yaml", ["# saved meanwhile\n"]

    def decide(editing):
        planned = set_theme(editing)
        if saves:
            path.write_text(path.read_text() + saves.pop())
        return planned

    assert run(applied, decide).status == "applied"
    assert "light" in path.read_text() and path.read_text().endswith("# saved meanwhile\n")


def test_a_read_only_or_invalid_profile_changes_nothing(applied):
    (applied.folder / "pi.yaml").chmod(0o444)
    before = both_sides(applied)
    with pytest.raises(ReconcileError, match=r"pi\.yaml is read-only"):
        run(applied, several_changes)
    assert both_sides(applied) == before
    (applied.folder / "pi.yaml").chmod(0o644)
    applied.declare("setings: {}")
    with pytest.raises(ReconcileError, match="unknown key"):
        run(applied, several_changes)
    assert snapshot(applied.agent) == before[1]


def test_a_change_goes_to_the_overlay_that_wins(machine):
    path = machine.declare("settings: {theme: dark}\noverlays:\n  - when: {host: '*'}\n    settings: {theme: blue}")
    expected = path.read_text().replace("blue", "light")
    run(machine, set_theme)
    assert path.read_text() == expected


def test_an_imported_file_is_edited_in_its_own_terms(machine):
    text = '{\n\t"theme": "dark",\n\t"defaultProvider": "a",\n\t"defaultModel": "b",\n\t"packages": ["npm:x@1.0.0"]\n}'
    path = machine.source("pi/settings.json", text)
    machine.declare("import: [pi/settings.json]")

    def decide(editing):
        layer = editing.profile.layers[0]
        editing.files.edit(layer, Set(("models", "default"), "c/d/e"), Append(("packages",), "npm:y@1.0.0"))
        editing.files.edit(layer, Delete(("packages", 0)))
        return set_theme(editing)

    run(machine, decide, apply=False)
    wanted = {"theme": "light", "defaultProvider": "c", "defaultModel": "d/e", "packages": ["npm:y@1.0.0"]}
    assert json.loads(path.read_text()) == wanted and path.read_text().startswith('{\n\t"theme": "light",\n')


def test_what_comes_from_a_repository_goes_to_the_personal_layer(applied, monkeypatch):
    commit_all(applied.folder)
    monkeypatch.chdir(applied.home)
    applied.apply("--repo", applied.folder, "--switch")
    run(applied, set_theme)
    assert (applied.agent / "pi.local.yaml").read_text() == "apiVersion: 1\nsettings:\n  theme: light\n"
    assert applied.read()["theme"] == "light"
    with pytest.raises(ReconcileError, match="comes from a git repository"):
        run(applied, lambda editing: editing.files.delete(f"{editing.profile.layers[0].folder}/skills/old/notes.md"))
