import json
import os
import re
import shutil

import pytest

from reconciler.disk import REAL
from reconciler.disk.trail import Trail
from reconciler.drift import watcher
from tests.drift.support import addresses, codes, save_atomically, until
from tests.support.machine import write


def test_drift_and_profile_changes_are_reported_and_nothing_is_written(machine, watch):
    machine.source("prompts/standup.md", "Summarise.\n")
    machine.apply(settings={"theme": "dark"}, templates=["prompts/*.md"])
    watcher = watch("--json")
    assert watcher.next()["status"] == "in-sync"
    machine.put("sessions/project/one.jsonl", "{}\n")
    for theme in ("light", "dusk"):  # a watch on the file itself would miss the second
        save_atomically(machine.agent / "settings.json", json.dumps({"theme": theme}))
        (change,) = watcher.next()["changes"]
        assert (change["before"], change["cause"]) == (theme, "drift")
    assert machine.read() == {"theme": "dusk"}
    save_atomically(machine.agent / "settings.json", '{"theme": "dark"}')
    assert watcher.next()["status"] == "in-sync"
    machine.source("prompts/retro.md", "Look back.\n")
    assert addresses(watcher.expect("pending")) == ["templates/retro"]


@pytest.mark.on_disk  # There the new directory may get the inode number of the old one.
def test_an_edit_is_healed_and_again_after_the_directory_was_deleted_and_recreated(machine, watch):
    machine.declare(settings={"theme": "dark"})
    watcher = watch("--heal", "--json")
    assert watcher.next()["status"] == "applied"
    save_atomically(machine.agent / "settings.json", '{"theme": "light", "mine": 1}')
    assert addresses(watcher.next()) == ["settings/theme"]
    assert machine.read() == {"theme": "dark", "mine": 1}
    shutil.rmtree(machine.home / ".pi")
    machine.agent.mkdir(parents=True, exist_ok=True)
    assert watcher.next()["status"] == "applied"
    assert machine.read() == {"theme": "dark"}
    machine.edit(theme="light")
    assert watcher.next()["status"] == "applied"
    assert machine.read() == {"theme": "dark"}
    assert watcher.stop() == 0
    assert [plan["run"] for plan in watcher.plans()] == [1, 2, 3, 4]  # its own writes are no news


def test_links_and_a_briefly_invalid_profile(machine, watch):
    real = write(machine.home / "dotfiles" / "pi" / "settings.json", {"theme": "dark"})
    machine.agent.mkdir(parents=True)
    (machine.agent / "settings.json").symlink_to(real)
    profile = machine.declare(settings={"theme": "dark"}, file="../dotfiles/profile/pi.yaml").resolve()
    (machine.folder / "pi.yaml").symlink_to(profile)
    watcher = watch("--heal", "--json")
    assert watcher.next()["status"] == "in-sync"
    save_atomically(real, '{"theme": "light"}')
    assert watcher.next()["changes"][0]["cause"] == "drift"  # so the equal value was adopted at the start
    assert json.loads(real.read_text()) == {"theme": "dark"} and (machine.agent / "settings.json").is_symlink()
    save_atomically(profile, "apiVersion: 1\nsettings: [")
    assert codes(watcher.next(), "errors") == ["invalid-yaml"]
    shutil.rmtree(machine.folder)  # its working directory
    assert codes(watcher.next(), "errors") == ["profile-missing"]
    machine.declare(settings={"theme": "dusk"})
    watcher.expect("applied")
    assert machine.read() == {"theme": "dusk"}


def test_conflicts_removals_and_rollbacks_wait_for_a_person(machine, watch):
    machine.apply(settings={"theme": "dark", "quietStartup": True})
    machine.put("notes.md", "mine")
    watcher = watch("--heal", "--json")
    watcher.expect("in-sync")
    machine.declare(settings={"theme": "dark", "quietStartup": True}, files={"notes.md": {"content": "theirs"}})
    until(lambda: watcher.next()["conflicts"])
    assert (machine.agent / "notes.md").read_text() == "mine"

    machine.declare(settings={"theme": "dusk"})
    watcher.expect("applied", "held-back")
    assert machine.read() == {"theme": "dusk", "quietStartup": True}

    assert machine.run("rollback").code == 0
    assert addresses(watcher.expect("pending", "paused"))
    save_atomically(machine.agent / "settings.json", '{"theme": "light", "quietStartup": true}')
    until(lambda: "light" in [change.get("before") for change in watcher.expect(warning="paused")["changes"]])
    assert machine.read()["theme"] == "light"

    machine.apply()
    assert machine.read() == {"theme": "dusk"}
    machine.edit(theme="light")
    watcher.expect("applied")
    assert machine.read() == {"theme": "dusk"}


def test_it_backs_off_from_a_fight_and_heals_the_rest(machine, watch):
    machine.apply(files={"~/a/tool.json": {"merge": {"mode": "ours"}}}, settings={"theme": "dark"})
    contested, watcher = machine.home / "a" / "tool.json", watch("--heal", "--json")
    watcher.expect("in-sync")
    for _ in range(3):
        save_atomically(contested, '{"mode": "theirs"}')
        watcher.expect("applied")
    save_atomically(contested, '{"mode": "theirs"}')
    (warning,) = watcher.expect("pending", "backing-off")["warnings"]
    assert warning["address"] == "files/~/a/tool.json/mode" and "keeps undoing" in warning["message"]
    machine.edit(theme="light")
    assert addresses(watcher.expect("applied")) == ["settings/theme"]
    assert json.loads(contested.read_text()) == {"mode": "theirs"}


def test_what_cannot_be_applied_is_said_once_and_does_not_stop_healing(machine, watch):
    provider = {"api": "openai-chat", "baseUrl": "http://127.0.0.1:9", "apiKey": {"fromEnv": "UNSET"}, "models": ["m"]}
    machine.declare(settings={"theme": "dark"}, providers={"gateway": provider})
    watcher = watch("--heal", "--json")
    assert codes(watcher.next(), "errors") == ["missing-secret"]
    save_atomically(machine.agent / "settings.json", '{"theme": "light"}')
    assert "settings/theme" in addresses(watcher.next())
    assert machine.read() == {"theme": "dark"}


def test_without_a_named_profile_it_follows_the_last_apply(machine, watch, monkeypatch):
    machine.apply(settings={"theme": "dark"})
    other = machine.declare(settings={"theme": "dusk"}, file="other.yaml")
    monkeypatch.chdir(machine.home)
    watcher = watch("--heal", "--json")
    watcher.expect("in-sync")
    machine.apply("-f", other, "--switch")
    machine.edit(theme="light")
    watcher.expect("applied")
    assert machine.read() == {"theme": "dusk"}


def test_readable_lines_and_a_notify_command_that_gets_the_plan_as_data(machine, watch, tmp_path):
    name, log = "$(touch pwned) 'x'", tmp_path / "log"
    machine.apply(settings={name: "sk-ant-" + "a1B2" * 10})
    watcher = watch("--heal", "--notify", f'{{ echo "$RECONCILE_STATUS $RECONCILE_SUMMARY"; cat; }} >> {log}; exit 3')
    until(lambda: "In sync" in watcher.said(), watcher.said, 120)
    for count in (1, 2):  # a command that fails is run again the next time
        save_atomically(machine.agent / "settings.json", "{}")
        until(lambda count=count: watcher.said().count("--notify command failed: exit status 3") == count, watcher.said)
    headline, plan, *_ = log.read_text().split("\n")
    assert headline == f"applied applied: settings/{name}"
    assert addresses(json.loads(plan)) == [f"settings/{name}"]
    assert re.search(r"^\d\d:\d\d:\d\d Applied: 1 created", watcher.said(), re.MULTILINE)
    assert f"+ settings/{name}" in watcher.said()
    assert "a1B2" not in watcher.said() + log.read_text() and not (machine.folder / "pwned").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "none has been applied"),
        (["-f", "pi.yaml", "--ref", "main"], "--ref goes with --repo"),
        *((["--interval", text], "such as 30s") for text in ("0", "-1", "nan", "soon", "")),
    ],
)
def test_what_cannot_be_watched_is_an_error_at_once(machine, arguments, message):
    result = machine.run("watch", *arguments)
    assert result.code == 2 and message in result.text


def test_a_folder_whose_name_is_not_utf8_is_polled(home):
    folder = home / os.fsdecode(b"caf\xe9")
    path, asked = write(folder / "file", "old"), []
    with Trail() as trail:
        REAL.read(str(path))

    def edit_on_the_third_call():
        asked.append(True)
        if len(asked) == 3:
            path.write_text("newer")
        return len(asked) > 40

    watcher.wait(trail.signatures, edit_on_the_third_call)
    assert 3 <= len(asked) < 10


def test_a_watcher_of_another_profile_never_heals_and_keeps_saying_why(machine, watch):
    machine.apply(settings={"theme": "dark"})
    watcher = watch("--heal", "--json")
    watcher.expect("in-sync")
    machine.apply("--switch", "-f", machine.declare(file="other.yaml", settings={"theme": "dusk"}))
    watcher.expect("pending", "other-profile")
    machine.edit(theme="light")
    assert watcher.expect("pending", "other-profile")["changes"][0]["before"] == "light"
