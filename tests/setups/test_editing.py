"""The commands that edit a profile with several setups, and the questions that they ask."""

import shutil

import pytest

from tests.keeping.terminal import at_terminal
from tests.setups.support import LOCAL, WORK, rewrite, skills, themes
from tests.support.machine import commit_all, git, skill_text, snapshot, write


@pytest.mark.parametrize("command", ["keep", "sync"])
def test_a_value_is_kept_in_its_setup_and_a_shared_file_reaches_all(three, command):
    three.edit(f"{WORK}/settings.json", theme="light")
    three.put(f"{WORK}/skills/shared/SKILL.md", skill_text("shared", "Better."))
    three.put(f"{LOCAL}/skills/mine/SKILL.md", skill_text("mine"))
    before = snapshot(three.folder), snapshot(three.home / ".pi")
    assert three.run(command, "--new").code == 0
    assert three.run("--check").code == 0
    assert themes(three) == ["dark", "light", "dark"]
    for folder in (three.folder, three.agent, three.agent / LOCAL):
        assert "Better." in (folder / "skills/shared/SKILL.md").read_text()
    assert "files" not in (three.folder / "pi.yaml").read_text()  # The main one has not taken the setups' folder.
    assert (skills(three, "."), skills(three, LOCAL)) == (["shared"], ["mine", "shared"])
    assert three.run("rollback").code == 0
    assert (snapshot(three.folder), snapshot(three.home / ".pi")) == before


@pytest.mark.parametrize("edited_in", [".", WORK, LOCAL])
@pytest.mark.parametrize("command", ["keep", "sync", "remove skills/shared"])
def test_a_dry_run_shows_what_an_edit_does_to_the_other_setups(three, command, edited_in):
    def changes(*flags):
        result = three.run(*command.split(), "--json", *flags).json
        views = {"": result, **result["setups"]}
        return {name: [(each["action"], each["address"]) for each in view["changes"]] for name, view in views.items()}

    three.put(f"{edited_in}/skills/shared/SKILL.md", skill_text("shared", "Better."))
    before, planned = snapshot(three.home), changes("--dry-run")
    assert snapshot(three.home) == before
    assert changes() == planned and sum(map(bool, planned.values())) >= 2


def test_a_dry_run_of_edits_in_two_setups_and_of_their_rollback_has_no_false_fault(machine):
    machine.apply(settings={"theme": "dark"}, setups={"work": {}, "local": {}})
    for folder, name in ((WORK, "one"), (LOCAL, "two")):
        machine.edit(f"{folder}/settings.json", theme="light")
        machine.put(f"{folder}/skills/{name}/SKILL.md", skill_text(name))
    for command in (["sync", "--new"], ["rollback"]):
        assert [machine.run(*command, *flags).code for flags in (["--dry-run"], [])] == [0, 0]


def test_keeping_a_deletion_by_name_gives_no_setup_its_own_copy(three):
    shutil.rmtree(three.agent / "skills/shared")
    assert "work: Nothing to keep. Applied: 0 created, 0 updated, 1 deleted" in three.run("keep", "skills/shared").out
    assert [skills(three, each) for each in (".", WORK, LOCAL)] == [[], ["ticket"], []]


def test_each_setup_has_its_own_import_from_claude_code(three):
    source = write(three.home / ".claude/skills/pdf/SKILL.md", skill_text("pdf"))
    for name in ("work", "local"):
        assert three.run("add", "--from", "claude", "--setup", name).code == 0
    assert "pdf" in skills(three, LOCAL)
    shutil.rmtree(source.parent)
    assert three.run("add", "--from", "claude", "--setup", "local").code == 0
    assert ("pdf" in skills(three, LOCAL), "pdf" in skills(three, WORK), three.run("--check").code) == (False, True, 0)


def test_add_and_remove_reach_all_or_one(three):
    write(three.home / "new/SKILL.md", skill_text("new"))
    assert three.run("add", three.home / "new").code == 0
    assert three.run("remove", "skills/shared", "--setup", "local").code == 0
    assert [skills(three, each) for each in (".", LOCAL)] == [["new", "shared"], ["new"]]
    assert three.run("remove", "skills/new").code == 0
    assert (skills(three, WORK), three.run("--check").code) == (["shared", "ticket"], 0)


@pytest.mark.parametrize(
    ("work", "left"),
    [
        ("{ownership: {mcp/a: omit}}", {}),
        ("\n    ownership:\n      mcp/a/args: omit", {}),
        ("{ownership: {mcp/a: omit, mcp/b: omit}}", {"ownership": {"mcp/b": "omit"}}),
        ("{extends: [a.yaml], ownership: {mcp/a: omit}}", {"extends": ["a.yaml"], "ownership": {"mcp/a": "omit"}}),
    ],
)
def test_remove_takes_a_setups_omit_along_unless_that_still_holds_something_back(machine, work, left):
    machine.declare(file="a.yaml", mcp={"a": {"command": "tac"}})
    machine.declare(f"mcp: {{a: {{command: cat, args: [x]}}, b: {{command: cat}}}}\nsetups:\n  work: {work}\n")
    machine.apply()
    assert machine.run("remove", "mcp/a").code == 0
    assert machine.declared()["setups"] == {"work": left}
    assert machine.run("--check", "--strict").code == 0


def test_a_setup_outlives_the_last_thing_in_it(machine):
    machine.declare("setups:\n  work:\n    mcp:\n      a: {command: cat}\n")
    machine.apply()
    assert (machine.run("remove", "mcp/a", "--setup", "work").code, machine.declared()["setups"]) == (0, {"work": {}})


@pytest.mark.parametrize("how", ["init", "keep"])
def test_a_second_agent_directory_is_taken_in(machine, how):
    machine.apply(settings={"theme": "dark"})
    old = machine.home / ".pi-work"
    write(old / "settings.json", {"theme": "light", "quietStartup": True})
    write(old / "skills/ticket/SKILL.md", skill_text("ticket"))
    write(old / "auth.json", {"anthropic": {"type": "oauth"}})
    write(old / "sessions/a.jsonl", "{}")
    before = snapshot(old)
    (machine.home / ".pi/setups").mkdir()
    (machine.home / ".pi/setups/work").symlink_to(old)
    if how == "init":
        assert "setups: {work: {extends: [work/pi.yaml]}}" in machine.run("init", "work", "--setup", "work").out
        machine.declare(settings={"theme": "dark"}, setups={"work": {"extends": ["work/pi.yaml"]}})
    else:
        machine.declare(settings={"theme": "dark"}, setups={"work": {}})
        assert machine.run("keep", "--setup", "work", "--new", "--force").code == 0
    machine.apply()
    assert (snapshot(old), machine.read(), skills(machine, ".")) == (before, {"theme": "dark"}, [])
    shutil.rmtree(old)
    (machine.home / ".pi/setups/work").unlink()
    machine.apply()
    assert (machine.read(f"{WORK}/settings.json")["theme"], skills(machine, WORK)) == ("light", ["ticket"])


def test_the_questions_of_all_setups_come_before_the_first_write(three):
    three.edit(f"{LOCAL}/settings.json", theme="light")
    three.put(f"{WORK}/skills/shared/SKILL.md", skill_text("shared", "Better."))
    rewrite(three, "command: cat", "command: tac")

    def keep_it():
        assert three.read("mcp.json")["mcpServers"]["search"]["command"] == "cat"
        return "k"

    result = at_terminal(types=[keep_it, keep_it])
    assert (result.code, result.out.count("Setup local: settings/theme was edited here")) == (0, 1)
    assert (three.run("--check").code, themes(three)) == (0, ["dark", "dark", "light"])
    assert "Better." in (three.agent / "skills/shared/SKILL.md").read_text()


def test_sync_push_commits_what_only_a_setup_reads(three):
    with_a_remote(three)
    three.put(f"{WORK}/skills/ticket/SKILL.md", skill_text("ticket", "Better."))
    assert three.run("sync", "--push").code == 0
    assert "Better." in git(three.home / "remote", "show", "main:work/ticket/SKILL.md")


def test_lock_and_update_cover_the_sources_of_every_setup(machine):
    def publish(text):
        for name in ("shared", "ticket"):
            write(machine.home / name / name / "SKILL.md", skill_text(name, text))
            commit_all(machine.home / name)

    publish("One.")
    shared, ticket = ([{"git": str(machine.home / name), "path": name}] for name in ("shared", "ticket"))
    machine.declare(skills=shared, setups={"work": {"skills": ticket}})
    assert len(machine.run("lock", "--json", "--setup", "default").json["git"]) == 1
    assert len(machine.run("lock", "--json").json["git"]) == 2
    machine.apply("--locked")
    publish("Two.")
    updated = machine.run("update", "--no-verify")
    assert (updated.code, "planned again" in updated.out) == (0, False)
    assert [path.read_text()[-5:] for path in machine.home.glob(".pi/**/SKILL.md")] == ["Two.\n"] * 3
    assert machine.run("--check", "--locked").code == 0


def with_a_remote(machine):
    commit_all(machine.folder)
    git(machine.home, "clone", "-q", "--bare", machine.folder, "remote")
    git(machine.folder, "remote", "add", "origin", machine.home / "remote")
    git(machine.folder, "push", "-q", "-u", "origin", "main")


def test_a_conflict_between_commits_is_asked_once_and_is_no_setups(three):
    with_a_remote(three)
    rewrite(three, "dark", "theirs")
    commit_all(three.folder)
    git(three.folder, "push", "-q")
    git(three.folder, "reset", "-q", "--hard", "HEAD~")
    rewrite(three, "dark", "light")
    assert at_terminal("sync", "--push", types=["m"]).code == 0
    assert themes(three) == ["light"] * 3
    assert "light" in git(three.home / "remote", "show", "main:pi.yaml")


@pytest.mark.parametrize("options", [[], ["--push"]])
def test_a_conflict_between_two_setups_is_asked_before_any_write(three, options):
    with_a_remote(three)
    for folder in (WORK, LOCAL):
        three.put(f"{folder}/skills/shared/SKILL.md", skill_text("shared", folder))
    before = snapshot(three.folder / "skills"), snapshot(three.home / ".pi")

    def choose():
        assert (snapshot(three.folder / "skills"), snapshot(three.home / ".pi")) == before
        return "b"

    assert at_terminal("sync", *options, types=[choose]).code == three.run("--check").code == 0
    assert all(folder in (three.agent / "skills/shared/SKILL.md").read_text() for folder in (WORK, LOCAL))


def test_the_hint_of_a_conflict_chooses_a_side_in_one_setup_alone(three):
    for folder in (".", WORK):
        three.put(f"{folder}/skills/shared/SKILL.md", skill_text("shared", "Mine."))
    three.source("skills/shared/SKILL.md", skill_text("shared", "Theirs."))
    result = three.run("sync", "--json").json
    for name, view in (("default", result), ("work", result["setups"]["work"])):
        assert view["conflicts"][0]["hint"].count(f"--setup {name} ") == 2


def test_a_capital_answers_for_the_other_setups_too(three):
    for folder in (".", WORK, LOCAL):
        three.edit(f"{folder}/settings.json", theme="light")
    assert at_terminal(types=["O"]).code == 0
    assert themes(three) == ["dark"] * 3


def test_a_shared_key_does_not_follow_a_setup_to_another_server(machine, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "own-" + "k3Yq7" * 6)
    gateway = {"api": "openai-chat", "baseUrl": "https://own.example.com/v1", "models": ["m"]}
    machine.apply(
        providers={"gw": gateway | {"apiKey": {"fromEnv": "OWN_KEY"}, "headers": {"X-Team": "a", "X-Key": "$OWN_KEY"}}},
        setups={
            "work": {"providers": {"gw": {"baseUrl": "https://work.example.com/v1"}}},
            "local": {"providers": {"gw": {"baseUrl": "https://own.example.com/v2"}}},
        },
    )
    work, local = (machine.read(f"{folder}/models.json")["providers"]["gw"] for folder in (WORK, LOCAL))
    assert ("apiKey" in work, work["headers"]) == (False, {"X-Team": "a"})
    assert (local["apiKey"][:4], local["headers"]) == ("!cat", {"X-Team": "a", "X-Key": "$OWN_KEY"})
    warnings = machine.plan().json["setups"]["work"]["warnings"]
    withheld = [each["address"] for each in warnings if each["code"] == "key-not-shared"]
    assert withheld == ["providers/gw/apiKey", "providers/gw/headers/X-Key"]


def test_a_setups_capture_has_its_own_variables_and_no_pin(machine):
    gateway = {"api": "openai-completions", "baseUrl": "https://a.example.com", "apiKey": "wk_" + "Zp81TuVw4Yb6" * 3}
    machine.put(f"{WORK}/models.json", {"providers": {"gw": gateway | {"models": [{"id": "m"}]}}})
    assert machine.run("init", "work", "--setup", "work").code == 0
    text = (machine.folder / "work/pi.yaml").read_text()
    assert ("{fromEnv: WORK_GW_API_KEY}" in text, "install:" in text) == (True, False)


def test_a_file_that_a_setup_brings_along_never_replaces_the_shared_one_of_that_name(machine):
    machine.skill("shared")
    machine.source("rules.md", "For home.\n")
    machine.source("notes.txt", "At home.\n")
    shared = {
        "skills": ["skills/*"],
        "instructions": {"agents": "rules.md"},
        "files": {"n.txt": {"source": "notes.txt"}},
    }
    machine.apply(**shared)
    own = {"AGENTS.md": "For work.\n", "n.txt": "At work.\n", "skills/shared/SKILL.md": skill_text("shared", "Other.")}
    for file, text in own.items():
        machine.put(f"{WORK}/{file}", text)
    main = snapshot(machine.agent)
    machine.declare(**shared, setups={"work": {}})
    assert machine.run("keep", "--setup", "work", "--force").code == 0
    shutil.rmtree(machine.agent / WORK)
    machine.apply("--strict")
    assert snapshot(machine.agent) == main
    assert {file: (machine.agent / WORK / file).read_text() for file in own} == own


def test_outdated_and_update_look_at_what_only_a_setup_has(machine):
    def publish(name, text):
        write(machine.home / name / name / "SKILL.md", skill_text(name, text))
        commit_all(machine.home / name)

    publish("shared", "One.")
    publish("ticket", "One.")
    shared, ticket = ([{"git": str(machine.home / name), "path": name}] for name in ("shared", "ticket"))
    machine.apply(skills=shared, setups={"work": {"skills": ticket}})
    publish("shared", "Two.")
    publish("ticket", "Two, and \u202e hidden.")
    behind = machine.run("outdated", "--check", "--json")
    assert (behind.code, [each["address"] for each in behind.json["items"]]) == (1, ["skills/shared", "skills/ticket"])
    assert machine.run("update", "--no-verify").code == 2
    texts = [(machine.agent / WORK / f"skills/{name}/SKILL.md").read_text()[-5:] for name in ("shared", "ticket")]
    assert texts == ["Two.\n", "One.\n"]


def test_a_directory_that_takes_an_applied_setups_place_is_taken_in_as_its_own(three):
    shutil.rmtree(three.agent / WORK / "skills")
    three.put(f"{WORK}/skills/shared/SKILL.md", skill_text("shared", "Of work."))
    source = (three.folder / "skills/shared/SKILL.md").read_text()
    assert three.run("keep", "--setup", "work", "--new", "--force").code == 0
    assert (three.folder / "skills/shared/SKILL.md").read_text() == source
    assert "Of work." in (three.folder / "setups/work/skills/shared/SKILL.md").read_text()


def test_a_captured_setups_instructions_are_not_joined_with_the_shared_ones(machine):
    machine.source("rules.md", "For home.\n")
    machine.put(f"{WORK}/AGENTS.md", "For work.\n")
    assert machine.run("init", "work", "--setup", "work").code == 0
    machine.apply(instructions={"agents": "rules.md"}, setups={"work": {"extends": ["work/pi.yaml"]}})
    assert (machine.agent / WORK / "AGENTS.md").read_text() == "For work.\n"
