"""Each row of the plan's table, and the rules under it, as a story."""

import pytest

from reconciler.engine.machine import read_ahead
from tests.support.machine import skill_text, snapshot

GATEWAY = {
    "api": "openai-chat",
    "baseUrl": "http://gateway.test/v1",
    "apiKey": "none",
    "models": ["a", {"id": "b", "reasoning": True}],
}


def only_change(result):
    (change,) = result.json["changes"]
    return change["action"], change["cause"], change.get("before"), change.get("after")


def test_an_equal_value_is_adopted_and_later_released(machine):
    machine.edit(theme="dark")
    assert machine.apply(settings={"theme": "dark"}).json["status"] == "in-sync"
    assert machine.drop_all().actions == {"settings/theme": "release"}
    assert machine.read() == {"theme": "dark"}


def test_what_we_created_is_deleted_with_its_containers_and_its_file(machine):
    created = machine.apply(settings={"compaction": {"enabled": False}})
    assert only_change(created) == ("create", "profile", None, False)
    assert created.json["changes"][0]["origin"] == {"file": "pi.yaml", "line": 3, "column": 27}
    assert machine.drop_all().actions == {"settings/compaction/enabled": "delete"}
    assert snapshot(machine.agent) == {}


def test_a_container_of_the_users_stays_when_empty(machine):
    machine.edit(compaction={})
    machine.apply(settings={"compaction": {"enabled": False}})
    machine.drop_all()
    assert machine.read() == {"compaction": {}}


@pytest.mark.parametrize("old", ["light", None, {"a": 1}, [1]])
def test_what_we_replaced_is_restored(machine, old):
    machine.edit(custom=old)
    assert only_change(machine.apply(settings={"custom": "one"})) == ("update", "profile", old, "one")
    machine.apply(settings={"custom": "two"})
    assert machine.drop_all().actions == {"settings/custom": "restore"}
    assert machine.read() == {"custom": old}


def test_a_value_of_another_type_is_remembered_whole(machine):
    machine.edit(custom=[1, 2])
    machine.apply(settings={"custom": {"a": 1, "b": {"c": 2}}})
    assert machine.read() == {"custom": {"a": 1, "b": {"c": 2}}}
    machine.apply(settings={"custom": 5})
    machine.drop_all()
    assert machine.read() == {"custom": [1, 2]}


def test_the_cause_is_drift_only_where_live_moved(machine):
    machine.apply(settings={"theme": "dark"})
    machine.declare(settings={"theme": "light"})
    assert only_change(machine.plan()) == ("update", "profile", "dark", "light")
    machine.edit(theme="mine")
    assert only_change(machine.plan()) == ("update", "drift", "mine", "light")
    machine.put("settings.json", {})
    assert only_change(machine.plan()) == ("create", "drift", None, "light")
    assert machine.run("--check").code == 1


def test_a_dropped_value_that_was_edited_stays_with_a_warning(machine):
    machine.apply(settings={"theme": "dark"})
    machine.edit(theme="mine")
    dropped = machine.drop_all()
    assert (dropped.actions, dropped.codes("warnings")) == ({"settings/theme": "release"}, ["edited-since"])
    assert machine.read() == {"theme": "mine"}


def test_another_file_is_a_conflict_until_forced_and_then_comes_back(machine):
    machine.put("prompts/standup.md", "mine")
    machine.declare(templates=[{"name": "standup", "content": "ours"}], settings={"theme": "dark"})
    before = snapshot(machine.agent)
    assert [machine.run(*flags).code for flags in ([], ["--dry-run"], ["--check"])] == [2, 2, 1]
    assert machine.run("--force", "--only", "settings").code == 0
    assert machine.plan().codes("conflicts") == ["foreign-file"]
    assert "reconcile rollback 2" in machine.run("--force").out
    assert (machine.agent / "prompts/standup.md").read_text() == "ours"
    machine.drop_all()
    assert snapshot(machine.agent) == before


@pytest.mark.parametrize(
    ("file", "mine", "section"),
    [
        (
            "models.json",
            {"providers": {"x": {"baseUrl": "http://mine.test"}}},
            {"providers": {"x": {"baseUrl": "http://ours.test"}}},
        ),
        ("mcp.json", {"mcpServers": {"x": {"command": "mine"}}}, {"mcp": {"x": {"command": "ours"}}}),
        ("mcp.json", {"mcpServers": {"x": {"url": "http://mine.test"}}}, {"mcp": {"x": {"command": "ours"}}}),
    ],
)
def test_redirecting_an_entry_of_the_users_is_a_conflict(machine, file, mine, section):
    machine.put(file, mine)
    machine.declare(**section)
    assert machine.plan().codes("conflicts") == ["foreign-entry"]
    machine.apply("--force")
    assert "mine" not in (machine.agent / file).read_text()
    machine.drop_all()
    assert machine.read(file) == mine


def test_a_provider_with_one_edited_part_stays_whole(machine):
    machine.apply(providers={"g": GATEWAY})
    edited = machine.read("models.json")
    edited["providers"]["g"]["models"][1]["reasoning"] = False
    machine.put("models.json", edited)
    assert set(machine.drop_all().actions.values()) == {"release"}
    assert machine.read("models.json") == edited


def test_a_dropped_provider_keeps_what_the_users_model_needs(machine, monkeypatch):
    monkeypatch.setenv("KEY", "a-key-for-the-gateway")
    machine.apply(providers={"g": GATEWAY | {"apiKey": {"fromEnv": "KEY"}}})
    edited = machine.read("models.json")
    edited["providers"]["g"]["models"].append({"id": "mine"})
    machine.put("models.json", edited)
    machine.drop_all()
    assert machine.read("models.json")["providers"]["g"] == edited["providers"]["g"] | {"models": [{"id": "mine"}]}
    assert len(list((machine.state / "keys").iterdir())) == 1


def test_providers_stays_while_models_json_exists(machine):
    machine.put("models.json", '// mine\n{"providers": {}}\n')
    machine.apply(providers={"g": GATEWAY})
    machine.drop_all()
    assert (machine.agent / "models.json").read_text() == '// mine\n{"providers": {}}\n'


def test_models_merge_by_id_beside_the_users_own(machine):
    mine = {
        "baseUrl": GATEWAY["baseUrl"],
        "api": "openai-completions",
        "models": [{"id": "b", "name": "B"}, {"id": "mine"}],
    }
    machine.put("models.json", {"providers": {"g": mine}})
    machine.apply(providers={"g": GATEWAY})
    rows = machine.read("models.json")["providers"]["g"]["models"]
    assert rows == [{"id": "b", "name": "B", "reasoning": True}, {"id": "mine"}, {"id": "a"}]
    machine.drop_all()
    assert machine.read("models.json") == {"providers": {"g": mine}}


def test_a_server_that_the_user_switched_off_is_not_left_half(machine):
    machine.apply(mcp={"docs": {"command": "docs"}})
    machine.put("mcp.json", {"mcpServers": {"docs": {"command": "docs", "enabled": False}}})
    assert machine.drop_all().codes("warnings") == ["still-needed"]
    assert machine.read("mcp.json")["mcpServers"]["docs"]["command"] == "docs"


def test_sets_are_appended_to_and_other_lists_are_one_value(machine):
    machine.edit(enabledModels=["z", "b"], skills=["~/mine"], defaultTools=["read", "bash"])
    machine.apply(models={"enabled": ["b", "a"]}, settings={"skills": ["~/team"], "defaultTools": ["read"]})
    assert machine.read() == {
        "enabledModels": ["z", "b", "a"],
        "skills": ["~/mine", "~/team"],
        "defaultTools": ["read"],
    }
    machine.drop_all()
    assert machine.read() == {"enabledModels": ["z", "b"], "skills": ["~/mine"], "defaultTools": ["read", "bash"]}


def test_dropping_skills_spares_the_users_work(machine):
    for name in "abc":
        machine.skill(name, **{"notes/n.md": "notes"})
    machine.apply(skills=["skills/*"])
    machine.put("skills/mine/SKILL.md", skill_text("mine"))
    machine.put("skills/b/SKILL.md", skill_text("b", "Better."))
    machine.put("skills/c/added.md", "added")
    dropped = machine.drop_all()
    assert [warning["address"] for warning in dropped.json["warnings"]] == ["skills/b"]
    files = {name for name, (_, content) in snapshot(machine.agent / "skills").items() if content}
    assert files == {"mine/SKILL.md", "b/SKILL.md", "b/notes/n.md", "c/added.md"}
    assert not (machine.agent / "skills/a").exists()


def test_what_is_filtered_out_keeps_its_value_and_its_entry(machine):
    machine.apply(settings={"theme": "dark", "quietStartup": True})
    machine.declare()
    assert machine.apply("--skip", "settings/theme").actions == {"settings/quietStartup": "delete"}
    assert machine.read() == {"theme": "dark"}
    assert machine.apply().actions == {"settings/theme": "delete"}


def test_what_is_skipped_keeps_its_value_and_its_entry(machine):
    machine.apply(mcp={"docs": {"command": "docs"}})
    machine.declare(mcp={"docs": {"command": "other"}}, pi={"version": "0.85.1", "install": "private"})
    plan = machine.plan()
    assert plan.codes("skipped") == ["no-mcp"]
    assert not any(address.startswith("mcp") for address in plan.actions)
    assert machine.plan("--skip", "pi").actions == {"mcp/docs/command": "update"}


def test_a_target_that_is_its_own_source_is_never_written_or_deleted(machine):
    machine.skill("a")
    machine.source("AGENTS.md", "Rules.\n")
    machine.agent.mkdir(parents=True)
    (machine.agent / "skills").symlink_to(machine.folder / "skills")
    (machine.agent / "AGENTS.md").symlink_to(machine.folder / "AGENTS.md")
    machine.apply(skills=["skills/*"], instructions={"agents": ["AGENTS.md"], "block": True})
    machine.apply(skills=[{"path": "skills/a", "link": True}])
    machine.apply(skills=["skills/*"], ownership={"skills/a": "absent"})
    machine.drop_all()
    assert (machine.folder / "skills/a/SKILL.md").read_text() == skill_text("a")
    assert (machine.folder / "AGENTS.md").read_text() == "Rules.\n"


def test_a_second_apply_writes_nothing(machine):
    machine.skill("a")
    machine.apply(skills=["skills/*"], providers={"g": GATEWAY}, settings={"theme": "dark", "outputPad": 1.0})
    machine.put("settings.json", '{"lastChangelogVersion":"9","outputPad":1,"theme":"dark"}')
    stamps = {
        path: path.stat().st_mtime_ns for path in machine.home.rglob("*") if path.is_file() and path.name != "lock"
    }
    assert machine.apply().json["status"] == "in-sync"
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}


def test_a_dry_run_creates_nothing_and_runs_no_command(machine):
    machine.skill("a")
    provider = GATEWAY | {"apiKey": f"!touch {machine.home}/ran", "headers": {"X-Key": {"fromEnv": "UNSET"}}}
    machine.declare(
        pi={"version": "1.10.0"}, skills=["skills/*"], providers={"g": provider}, packages=["npm:tool@1.0.0"]
    )
    before = snapshot(machine.home)
    result = machine.spawn("--dry-run", "--strict", "--json", env={"HOME": str(machine.home), "PATH": "/nonexistent"})
    assert result.code == 0, result.text
    assert sorted(result.codes("warnings")) == ["missing-secret", "node-too-old"]
    assert {"pi/version", "skills/a/SKILL.md", "providers/g/baseUrl", "packages/npm:tool"} <= result.actions.keys()
    assert snapshot(machine.home) == before


def test_a_setup_large_enough_to_be_read_on_two_cores_shows_the_same_drift(machine, monkeypatch):
    monkeypatch.setattr(read_ahead, "WORTH_A_FORK", 1)
    monkeypatch.setattr(read_ahead.threading, "active_count", lambda: 1)  # the test runner has threads
    machine.skill("a", **{f"{number}.md": "text\n" for number in range(4)})
    machine.apply(skills=["skills/a"])
    machine.put("skills/a/1.md", "edit\n")
    (machine.agent / "skills/a/2.md").unlink()
    machine.source("skills/a/3.md", "new\n")
    result = machine.apply()
    assert [(change["path"][2], change["cause"]) for change in result.json["changes"]] == [
        ("1.md", "drift"),
        ("2.md", "drift"),
        ("3.md", "profile"),
    ]
    assert "-edit" in result.json["changes"][0]["diff"]
    assert (machine.agent / "skills/a/3.md").read_text() == "new\n"
    (machine.folder / "skills/a/broken").symlink_to("nowhere")
    assert machine.plan().codes("errors") == ["no-match"]
