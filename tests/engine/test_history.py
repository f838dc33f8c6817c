import json
import shutil
import stat
from pathlib import Path

import pytest

from reconciler.engine.store import history
from tests.support.machine import commit_all, snapshot

RELEASED_STATE = Path(__file__).with_name("state-format-1")


def runs(machine):
    return machine.run("history", "--json").json["runs"]


def test_history_says_when_which_profile_which_commit_and_what(machine):
    machine.declare(settings={"theme": "dark"})
    commit = commit_all(machine.folder)
    machine.apply()
    (run,) = runs(machine)
    assert (run["id"], run["profile"], run["commit"]) == (1, "~/profile/pi.yaml", commit)
    assert [change["address"] for change in run["changes"]] == ["settings/theme"]
    assert "settings/theme" in machine.run("history", "1").out


def test_rollback_restores_overwritten_edits_byte_for_byte(machine):
    machine.skill("a")
    machine.apply(skills=["skills/*"], settings={"theme": "dark"})
    machine.put("skills/a/SKILL.md", "---\nname: a\ndescription: mine\n---\n").chmod(0o600)
    machine.put("settings.json", '{ "theme":"mine" }')
    before = snapshot(machine.agent)
    machine.apply()
    healed = snapshot(machine.home)
    assert machine.run("rollback", "--dry-run", "--json").actions == {
        "settings/theme": "restore",
        "skills/a/SKILL.md": "restore",
    }
    assert snapshot(machine.home) == healed
    assert machine.run("rollback", "--json").json["status"] == "rolled-back"
    assert snapshot(machine.agent) == before


def test_rollback_keeps_later_changes_and_restores_the_ledger(machine):
    machine.edit(theme="light")
    machine.apply(settings={"theme": "dark", "compaction": {"enabled": False}})
    machine.edit(mine=1, compaction={"enabled": False, "reserveTokens": 5})
    assert machine.run("rollback").code == 0
    assert machine.read() == {"theme": "light", "mine": 1, "compaction": {"reserveTokens": 5}}
    assert {change["cause"] for change in machine.plan().json["changes"]} == {"profile"}


def test_a_value_changed_since_is_a_conflict(machine):
    machine.apply(settings={"theme": "dark", "quietStartup": True}, templates=[{"name": "t", "content": "ours"}])
    machine.edit(theme="mine")
    machine.put("prompts/t.md", "mine")
    before = snapshot(machine.agent)
    refused = machine.run("rollback", "--json")
    assert (refused.code, {each["address"] for each in refused.json["conflicts"]}) == (
        2,
        {"settings/theme", "templates/t"},
    )
    assert snapshot(machine.agent) == before
    assert machine.run("rollback", "--force").code == 0
    assert machine.run("rollback", "2").code == 0
    assert snapshot(machine.agent) == before


def test_rollbacks_walk_back_one_apply_at_a_time_or_several_at_once(machine):
    for theme in "abcd":
        machine.apply(settings={"theme": theme})
    for expected in "cb":
        machine.run("rollback")
        assert machine.read() == {"theme": expected}
    assert "already undone" in machine.run("rollback", "4").err
    machine.run("rollback", "1")
    assert snapshot(machine.agent) == {}
    assert [run.get("undone") for run in runs(machine)] == [None] * 3 + [True] * 4
    assert "no apply to roll back" in machine.run("rollback").err


def test_a_removed_model_returns_to_its_place(machine):
    provider = {"baseUrl": "http://x.test", "api": "openai-completions", "models": [{"id": name} for name in "abc"]}
    machine.put("models.json", {"providers": {"p": provider}})
    machine.apply(ownership={"providers/p/models/b": "absent"})
    machine.edit("models.json", other=1)
    machine.run("rollback")
    assert machine.read("models.json") == {"providers": {"p": provider}, "other": 1}


def test_old_runs_expire_but_the_users_content_stays_until_prune(machine, monkeypatch):
    monkeypatch.setattr(history, "KEPT_RUNS", 2)
    monkeypatch.setattr(history, "_EXPIRE_AT", 3)
    machine.put("prompts/mine.md", "months of work")
    machine.apply(ownership={"templates/mine": "absent"})
    for number in range(5):
        machine.apply(templates=[{"name": "t", "content": f"version {number}"}])

    def stored():
        return {path.read_text() for path in (machine.state / "content").iterdir()}

    assert [run["id"] for run in runs(machine)] == [6, 5, 1]
    assert stored() == {"months of work", "version 2", "version 3"}
    assert all(stat.S_IMODE(path.stat().st_mode) & 0o077 == 0 for path in [machine.state, *machine.state.rglob("*")])
    assert "Deleted the runs that replaced your templates/mine." in machine.run("history", "prune").out
    assert stored() == {"version 3"}
    machine.run("history", "prune", "--keep", "0")
    assert machine.run("history").out == "The history is empty.\n"


def test_lost_or_damaged_state_is_reported_and_deletes_nothing(machine):
    machine.apply(settings={"theme": "dark", "quietStartup": True})
    for code, damage in (
        ("state-missing", Path.unlink),
        ("state-damaged", lambda path: path.write_text('{"format": 1, "ent')),
    ):
        damage(machine.state / "ledger.json")
        assert machine.apply(settings={"theme": "dark"}).codes("warnings") == [code]
        assert machine.read() == {"theme": "dark", "quietStartup": True}
        assert machine.plan().json["warnings"] == []


def test_state_from_a_newer_release_is_refused(machine):
    machine.apply(settings={"theme": "dark"})
    (machine.state / "ledger.json").write_text('{"format": 99}')
    for command in (["--json"], ["--check", "--json"], ["rollback", "--json"], ["history", "--json"]):
        result = machine.run(*command)
        assert (result.code, result.codes("errors")) == (2, ["newer-state"])


def test_state_of_format_1_opens_whole(machine):
    """The fixture is a home after two applies, with `/HOME` for its path. It must never be regenerated."""
    shutil.copytree(RELEASED_STATE / "agent", machine.agent)
    shutil.copytree(RELEASED_STATE / "profile", machine.folder, dirs_exist_ok=True)
    shutil.copytree(RELEASED_STATE / "state", machine.state)
    for path in machine.state.rglob("*.json"):
        path.write_text(path.read_text().replace("/HOME", str(machine.home)))
    assert machine.run("--check", "--locked").code == 0
    assert [len(run["changes"]) for run in runs(machine)] == [2, 10]
    machine.declare()
    assert sorted(set(machine.plan().actions.values())) == ["delete", "release", "restore"]
    assert machine.run("rollback", "1").code == 0
    assert json.loads((machine.agent / "settings.json").read_text()) == {"theme": "light", "quietStartup": True}
    assert {name: content for name, (_, content) in snapshot(machine.agent / "prompts").items()} == {
        "t.md": b"mine\n",
        "old.md": b"old\n",
    }


def test_a_rollback_that_changes_nothing_still_gives_the_number_that_undoes_it(machine):
    machine.apply(settings={"theme": "a"})
    machine.run("rollback")
    machine.apply(settings={"theme": "a"})
    result = machine.run("rollback", "2", "--json").json
    assert (result["changes"], result["run"]) == ([], 4)
    assert machine.run("rollback", "4").code == machine.run("rollback", "3").code == 0
    assert snapshot(machine.agent) == {}


def test_a_forced_keep_never_expires(machine, monkeypatch):
    monkeypatch.setattr(history, "KEPT_RUNS", 1)
    monkeypatch.setattr(history, "_EXPIRE_AT", 2)
    machine.apply(settings={"theme": "dark"})
    machine.declare(settings={"theme": "never-applied"})
    machine.edit(theme="light")
    assert machine.run("keep", "--force").code == 0
    for number in range(3):
        machine.apply(settings={"theme": "light", "editorPaddingX": number})
    assert [run["id"] for run in runs(machine)] == [5, 2]
    assert machine.run("rollback", "2", "--force").code == 0
    assert "never-applied" in (machine.folder / "pi.yaml").read_text()


@pytest.mark.parametrize("old", ['{"a": 1, "a": 2}', '{"a": 2 /* why */}'])
def test_a_replaced_value_comes_back_with_its_text_though_the_file_was_edited_since(machine, old):
    file = machine.put("tool.json", f'{{"k": {old}, "mine": 1}}')
    machine.apply(files={"tool.json": {"merge": {"k": "ours"}}})
    file.write_text(file.read_text().replace('"mine": 1', '"mine": 2'))
    assert machine.run("rollback").code == 0
    assert file.read_text() == f'{{"k": {old}, "mine": 2}}'
