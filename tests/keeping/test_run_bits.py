"""A run bit that is set on the machine, and when it is an edit."""

import os

import pytest

from tests.keeping.support import sync
from tests.support.machine import snapshot


def test_a_run_bit_from_before_joining_is_kept_only_by_name(machine):
    source = machine.source("bin/tidy", "echo one\n")
    machine.put("tools/tidy", "echo one\n").chmod(0o755)
    machine.apply(files={"tools": {"source": "bin"}})
    assert "kept" not in sync(machine)
    source.write_text("echo two\n")
    assert "kept" not in sync(machine)
    (machine.agent / "tools/tidy").write_text("echo three\n")
    sync(machine)
    assert (source.read_text(), "kept" in sync(machine), os.access(source, os.X_OK)) == ("echo three\n", False, False)
    assert (machine.run("keep", "files/tools/tidy").code, os.access(source, os.X_OK)) == (0, True)


@pytest.mark.parametrize("is_changed_in_profile", [False, True])
def test_a_run_bit_is_kept(machine, is_changed_in_profile):
    source = machine.source("bin/deploy", "echo one\n")
    machine.apply(files={"tools": {"source": "bin"}, "inline": {"content": "text\n"}})
    for name in ("tools/deploy", "inline"):
        (machine.agent / name).chmod(0o755)
    if is_changed_in_profile:
        source.write_text("echo two\n")
    assert sync(machine)["kept"] == ["files/tools/deploy"]
    assert os.access(source, os.X_OK)
    assert snapshot(machine.folder / "bin") == snapshot(machine.agent / "tools")


@pytest.mark.parametrize("added", ["", "More.\n"])
def test_a_run_bit_that_the_profile_cannot_hold_is_no_edit(machine, added):
    source = machine.source("rules.md", "Rules.\n")
    machine.apply(instructions={"agents": ["rules.md"]}, templates=[{"name": "go", "content": "Go.\n"}])
    for path in (machine.agent / "AGENTS.md", machine.agent / "prompts/go.md"):
        path.write_text(path.read_text() + added)
        path.chmod(0o700)
    assert len(sync(machine).get("kept", [])) == (2 if added else 0)
    assert (source.read_text(), os.access(source, os.X_OK)) == ("Rules.\n" + added, False)
    assert machine.run("--check").code == 0
