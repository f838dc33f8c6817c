"""On a disk that ignores letter case and Unicode form, two spellings of a path are one place."""

import os
import subprocess
import sys
import time
import unicodedata

import pytest

from tests.support import tools
from tests.support.machine import skill_text, snapshot

COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))


@pytest.fixture(scope="module")
def caseless_disk(real_tools, tmp_path_factory):
    backing, mount = tmp_path_factory.mktemp("backing"), tmp_path_factory.mktemp("mount")
    if sys.platform == "darwin":
        yield backing
        return
    command = [sys.executable, tools.ROOT / "tests/support/caseless_disk.py", backing, mount]
    with subprocess.Popen(command, env=os.environ | tools.fuse_environment()) as server:
        while not os.path.ismount(mount):
            assert server.poll() is None, "mounting needs /dev/fuse, and either root or the fuse3 package"
            time.sleep(0.02)
        yield mount
        server.terminate()


@pytest.fixture
def mac(machine, caseless_disk):
    """The agent directory is on that disk. The profile is not, so that it can hold both spellings."""
    folder = caseless_disk / machine.home.name
    (folder / "agent").mkdir(parents=True)
    (machine.home / ".pi").symlink_to(folder)
    return machine


def template(name, content="Text."):
    return [{"name": name, "content": content}]


@pytest.mark.parametrize(("old", "new"), [("Review", "review"), (COMPOSED, DECOMPOSED)])
@pytest.mark.parametrize("content", ["Text.", "Other text."])
def test_a_new_spelling_renames_the_file_and_a_rollback_renames_it_back(mac, old, new, content):
    mac.apply(templates=template(old))
    (mac.agent / f"prompts/{old}.md").chmod(0o640)
    before = snapshot(mac.agent)
    assert mac.apply(templates=template(new, content)).actions == {f"templates/{new}": "update"}
    assert snapshot(mac.agent / "prompts") == {f"{new}.md": (0o100640, content.encode())}
    assert mac.run("rollback").code == 0
    assert snapshot(mac.agent) == before


def test_a_renamed_file_keeps_what_it_replaced(mac):
    mac.put("prompts/Review.md", "Mine.")
    mac.apply("--force", templates=template("Review"))
    mac.apply(templates=template("review"))
    mac.drop_all()
    assert (mac.agent / "prompts/review.md").read_text() == "Mine."


def test_a_folder_of_ours_is_renamed_with_its_files(mac):
    mac.source("tools/deep/a", "A")
    mac.apply(files={"Tools": {"source": "tools"}})
    mac.apply(files={"tools": {"source": "tools"}})
    assert set(snapshot(mac.agent)) == {"tools", "tools/deep", "tools/deep/a"}
    mac.drop_all()
    assert snapshot(mac.agent) == {}


def test_a_merged_value_stays_when_its_file_is_spelt_otherwise(mac):
    mac.apply(files={"Tool.json": {"merge": {"a": 1}}})
    mac.apply(files={"tool.json": {"merge": {"a": 1}}})
    assert mac.read("tool.json") == {"a": 1}


def test_exact_spares_a_declared_file_that_the_disk_spells_otherwise(mac):
    mac.put("prompts/REVIEW.md", "Text.")
    mac.put("prompts/stray.md", "Text.")
    mac.put("extensions/Tool/index.ts", "code")
    mac.source("tool/index.ts", "code")
    ownership = {"templates": "exact", "extensions": "exact"}
    mac.apply("--no-health-check", templates=template("review"), extensions=["tool"], ownership=ownership)
    assert os.listdir(mac.agent / "prompts") == ["REVIEW.md"]
    assert (mac.agent / "extensions/Tool/index.ts").exists()


def test_two_spellings_with_different_content_overlap_only_on_such_a_disk(mac):
    mac.put("skills/a/SKILL.md", skill_text("a"))
    mac.declare(files={"new/Notes": {"content": "1"}, "New/notes": {"content": "2"}})
    assert mac.run("--json").codes("errors") == ["overlap"]
    if sys.platform != "darwin":
        mac.apply(files={"~/new/Notes": {"content": "1"}, "~/New/notes": {"content": "2"}})


def test_pis_logins_are_refused_in_any_spelling(mac):
    mac.put("auth.json", {})
    mac.declare(files={"Auth.JSON": {"content": "[]"}})
    assert mac.run("--force", "--json").codes("errors") == ["reserved-file"]
