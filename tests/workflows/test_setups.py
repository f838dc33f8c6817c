"""Several setups from one profile."""

import json
import shutil
import tempfile
import time

import pytest

from reconciler.delegate.guard.places import AllowedPlaces
from reconciler.drift import stamp
from reconciler.pi import locate, probe
from tests.drift.test_healing import heal
from tests.keeping.terminal import at_terminal
from tests.packages.support import BROKEN, QUICK, npm_folder
from tests.support import tools
from tests.support.machine import commit_all, git, skill_text, snapshot, write

PROFILE = """
settings: {theme: dark}
skills: [skills/*]
mcp: {search: {command: cat}}
setups:
  work: {extends: [work.yaml]}
  local: {settings: {quietStartup: true}, ownership: {mcp: omit}}
"""
WORK, LOCAL = "../setups/work", "../setups/local"  # From the main agent directory.


@pytest.fixture
def three(machine):
    machine.skill("shared")
    machine.source("work/ticket/SKILL.md", skill_text("ticket"))
    machine.declare(file="work.yaml", skills=["work/ticket"])
    machine.declare(PROFILE)
    machine.apply()
    return machine


def rewrite(machine, old, new):
    text = (machine.folder / "pi.yaml").read_text()
    assert old in text
    machine.source("pi.yaml", text.replace(old, new))


def themes(machine):
    return [machine.read(f"{folder}/settings.json")["theme"] for folder in (".", WORK, LOCAL)]


def skills(machine, folder):
    return sorted(path.name for path in (machine.agent / folder).glob("skills/*"))


def test_setup_narrows_a_run_and_so_does_being_inside_one(three, monkeypatch):
    rewrite(three, "dark", "light")
    plan = three.plan().json
    assert [len(each["changes"]) for each in (plan, plan["setups"]["work"], plan["setups"]["local"])] == [1, 1, 1]
    assert "setups" not in three.run("--setup", "local", "--json").json
    assert themes(three) == ["dark", "dark", "light"]
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(three.home / ".pi/setups/work"))
    assert (three.run().code, themes(three)) == (0, ["dark", "light", "light"])
    assert (three.run("status").code, three.run("status", "--setup", "default").code) == (0, 1)
    assert (three.run("--setup", "default").code, themes(three)) == (0, ["light"] * 3)


def test_status_and_report_name_the_setup_that_drifted(three):
    three.edit(f"{WORK}/settings.json", theme="light")
    line = "work: out of sync: 1 drifted (settings/theme)"
    assert three.run("status")[:2] == (1, f"{line}\n")
    assert three.run("--check").code == 1
    report = three.run("report").json
    assert (report["state"], report["setups"]["work"]["state"]) == ("in-sync", "drifted")
    metrics = three.run("report", "--format", "prometheus").out.splitlines()
    assert [each for each in metrics if each.startswith("pi_reconciler_state{") and 'drifted"} 1' in each]

    time.sleep(0.15)  # No stamp is made of a file that was written just now.
    three.run("status")
    three.run("status", "--setup", "local")
    assert (stamp.fresh_answer(None), stamp.fresh_answer(None, "local")) == ((1, line), (0, "in sync"))
    three.edit(f"{LOCAL}/settings.json", theme="light")
    assert (stamp.fresh_answer(None), stamp.fresh_answer(None, "local")) == (None, None)


def test_one_rollback_undoes_one_run_in_all(three):
    rewrite(three, "dark", "light")
    second = three.apply().json["run"]
    rewrite(three, "quietStartup: true", "theme: own")
    three.apply()
    assert (three.run("rollback").code, themes(three)) == (0, ["light"] * 3)
    assert (three.run("rollback").code, themes(three)) == (0, ["dark"] * 3)
    three.apply()
    assert (three.run("rollback", "--setup", "work").code, themes(three)) == (0, ["light", "dark", "own"])
    assert three.run("rollback", second).code == 2  # That run is undone already, so nothing else may go either.
    assert themes(three) == ["light", "dark", "own"]
    assert three.run("rollback", 1).code == 0
    assert [name for name, (_, data) in snapshot(three.home / ".pi").items() if data] == []
    assert not (three.home / ".local/bin/pi-work").exists()


def test_a_setup_that_fails_is_named_and_holds_back_no_other(three):
    rewrite(three, "dark", "light")
    shutil.rmtree(three.folder / "work")
    result = three.run()
    assert (result.code, themes(three)) == (2, ["light", "dark", "light"])
    assert "error in setup work:" in result.err
    assert three.run("--json").json["setups"]["work"]["status"] == "failed"
    assert (three.run("status").code, three.run("validate").code) == (2, 2)


@pytest.mark.parametrize("name", ["../up", "a b", "-x", ".", "", "default", "Work", "nul", "é", "x" * 65, "a\n"])
def test_a_name_must_be_a_safe_file_name(machine, name):
    machine.declare(settings={"theme": "dark"}, setups={"work": {}, name: {}})
    result = machine.run("--json")
    assert (result.code, result.codes("errors")) == (2, ["invalid-setup"])
    assert not (machine.home / ".pi").exists()


@pytest.mark.parametrize("folder", [".local/bin", "tools"])
def test_a_launcher_takes_the_place_of_no_program(machine, monkeypatch, folder):
    program = write(machine.home / folder / "pi-work", "#!/bin/sh\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(machine.home / "tools"), prepend=":")
    machine.declare(settings={"theme": "dark"}, setups={"work": {}})
    result = machine.run("--json", "--force")
    assert (result.code, result.codes("errors")) == (2, ["command-taken"])
    assert (program.read_text(), (machine.home / ".pi").exists()) == ("#!/bin/sh\n", False)


@pytest.mark.parametrize("command", [(), ("keep",), ("lock",), ("chat",), ("status",), ("delegate", "status")])
def test_an_unknown_setup_is_an_error(three, command):
    result = three.run(*command, "--setup", "wrok", "--json")
    assert (result.code, result.codes("errors")) == (2, ["unknown-setup"])
    assert "did you mean `work`?" in result.out


def test_an_address_need_be_in_only_one_setup(three):
    rewrite(three, "dark", "light")
    shutil.rmtree(three.agent / WORK / "skills/ticket")
    assert three.run("--skip", "skills/tikket", "--json").codes("errors") == ["unknown-address"]
    assert three.run("--only", "skills/ticket").code == 0
    assert (skills(three, WORK), themes(three)) == (["shared", "ticket"], ["dark"] * 3)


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


def test_a_pull_requests_plan_shows_the_setups_that_come_and_go(three):
    commit_all(three.folder)
    rewrite(three, PROFILE[PROFILE.index("local") :], "fresh: {mcp: {docs: {command: tac}}}\n")
    comment = three.run("--dry-run", "--against", "HEAD", "--format", "markdown").out
    parts = dict(part.split("`", 1) for part in comment.split("### pi-reconciler plan for the setup `")[1:])
    assert ["In sync" in parts[name] for name in ("default", "fresh", "local", "work")] == [True, False, False, True]
    assert "mcp/docs: new MCP command (tac)" in parts["fresh"] and "- settings/quietStartup" in parts["local"]
    assert three.plan("--against", "HEAD", "--setup", "fresh").codes("warnings") == []


def test_every_setup_follows_a_repository(three):
    commit_all(three.folder)
    three.apply("--repo", three.folder, "--switch")
    rewrite(three, "dark", "light")
    commit_all(three.folder)
    rewrite(three, "light", "uncommitted")
    assert (three.run("--repo", three.folder, "--setup", "work").code, themes(three)) == (0, ["dark", "light", "dark"])
    behind = [line.split(":")[0] for line in three.run("status").out.split("; ") if "behind" in line]
    assert behind == ["default", "local"]
    assert (three.run("--repo", three.folder).code, themes(three)) == (0, ["light"] * 3)


def test_what_lies_outside_belongs_to_the_main_one(machine):
    own = write(machine.home / ".agents/skills/own/SKILL.md", skill_text("own"))
    work = {"files": {"~/.work": {"content": "x"}}, "ownership": {"skills": "exact"}}
    result = machine.apply(files={"~/.shared": {"content": "x"}}, setups={"work": work})
    assert [each["code"] for each in result.json["setups"]["work"]["skipped"]] == ["outside-setup"]
    assert machine.run("uninstall", "--setup", "work").code == 0
    assert [path.exists() for path in (machine.home / ".shared", machine.home / ".work", own)] == [True, False, True]


def test_policy_binds_every_setup(machine):
    work = {"settings": {"theme": "light"}}
    machine.apply(settings={"theme": "dark"}, policy={"final": ["settings/theme"]}, setups={"work": work})
    assert machine.read(f"{WORK}/settings.json") == {"theme": "dark"}


@pytest.mark.parametrize("how", ["drop", "uninstall"])
def test_a_setup_that_goes_leaves_its_logins_and_sessions(three, how):
    three.put(f"{WORK}/auth.json", {"anthropic": {"type": "oauth"}})
    three.put(f"{WORK}/sessions/a.jsonl", "{}")
    assert AllowedPlaces(str(three.agent)).is_credential(str(three.home / ".pi/setups/work/auth.json"))
    if how == "drop":
        rewrite(three, PROFILE[PROFILE.index("setups") :], "")
        three.apply()
        assert ("setups" in three.plan().json, three.run("status").out) == (False, "in sync\n")
    else:
        assert three.run("uninstall").code == 0
    assert sorted(snapshot(three.home / ".pi/setups/work")) == ["auth.json", "sessions", "sessions/a.jsonl"]
    assert not list(three.home.glob(".local/bin/*"))
    if how == "drop":
        assert (three.run("rollback").code, skills(three, WORK)) == (0, ["shared", "ticket"])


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


def test_watch_heals_every_setup_and_finds_a_new_one(three):
    three.edit(f"{WORK}/settings.json", theme="light")
    rewrite(three, "setups:", "setups:\n  new: {}")
    news = heal(three)[-1]
    assert {name: each["status"] for name, each in news["setups"].items()} == {
        "new": "applied",
        "work": "applied",
        "local": "in-sync",
    }
    assert three.run("--check").code == 0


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


@pytest.mark.parametrize(
    ("reference", "errors"),
    [
        ({"fromFile": "/run/secrets/key", "later": True}, []),
        ({"fromFile": "/run/secrets/key"}, ["missing-secret"]),
        ({"fromEnv": "KEY", "later": True}, ["invalid-profile"]),
    ],
)
def test_a_later_secret_need_not_be_there(machine, reference, errors):
    machine.declare(providers={"anthropic": {"apiKey": reference}})
    assert machine.run("--json").codes("errors") == errors
    assert errors or "/run/secrets/key" in json.dumps(machine.read("models.json"))


def test_the_image_example_is_valid_without_its_key(machine):
    assert machine.run("validate", "--strict", tools.ROOT / "examples/image").code == 0


def test_a_new_setup_copies_the_same_packages_unless_they_were_edited(machine, registry, new_pi, monkeypatch):
    """The extension says where it lies, by a URL that pi writes into its compiled code."""
    monkeypatch.setattr(tempfile, "tempdir", str(cache := machine.home / "tmp"))
    monkeypatch.setenv("TMPDIR", str(cache))
    cache.mkdir()
    code = 'export default (pi: any) => pi.registerCommand("a", { description: import.meta.url, handler() {} });'
    registry.publish("leaf", "1.0.0")
    registry.publish("alpha", "1.0.0", {"extensions/main.ts": code}, dependencies={"leaf": "^1"})
    machine.declare(packages=["npm:alpha@^1"], setups={"work": {}, "local": {}})
    machine.run("lock")
    registry.publish("leaf", "1.1.0")
    machine.apply("--setup", "default")
    assert "Copying the same packages" in machine.apply("--setup", "work", QUICK, "--locked").err
    compiled, work = snapshot(cache / "jiti"), str(machine.home / ".pi/setups/work")
    said = [each["description"] for each in probe.look(locate.require_pi(work), work).commands if each["name"] == "a"]
    assert said == [f"file://{work}/npm/node_modules/alpha/extensions/main.ts"]
    assert (len(compiled), snapshot(cache / "jiti")) == (2, compiled)  # pi had nothing to compile.

    machine.put(f"{WORK}/npm/node_modules/alpha/extensions/main.ts", BROKEN)
    assert npm_folder(machine, "alpha/extensions/main.ts").read_text() == code
    assert not probe.look(locate.require_pi(work), work).is_up
    machine.put("npm/node_modules/alpha/extensions/main.ts", BROKEN)
    machine.apply("--setup", "local", QUICK)
    assert (machine.agent / LOCAL / "npm/node_modules/alpha/extensions/main.ts").read_text() == code
    leaves = machine.home.glob(".pi/**/node_modules/leaf/package.json")
    assert [json.loads(path.read_text())["version"] for path in leaves] == ["1.0.0"] * 3
    assert machine.run("uninstall", "--setup", "work").code == 0
    assert not (machine.agent / WORK / "npm/node_modules/alpha").exists()


def test_an_install_script_runs_for_each_setup(machine, registry, new_pi):
    registry.publish("alpha", "1.0.0", scripts={"postinstall": "pwd -P > built-in"})
    machine.apply(QUICK, packages=["npm:alpha@1.0.0"], setups={"work": {}})
    folder = machine.home / ".pi/setups/work/npm/node_modules/alpha"
    assert (folder / "built-in").read_text() == f"{folder}\n"


def test_verify_proves_each_setup(machine, new_pi):
    tools.lend_releases(machine.home / ".local/share/pi-reconciler")
    machine.skill("ticket")
    machine.declare(setups={"work": {"skills": ["skills/ticket"]}})
    result = machine.run("verify", "--json")
    assert result.code == 0, result.text
    checks = [(each["address"], each["status"]) for each in result.json["setups"]["work"]["checks"]]
    assert (result.json["checks"], checks) == ([], [("skills/ticket", "confirmed")])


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


def test_a_dropped_setup_keeps_what_it_had_before_though_the_profile_prunes(machine):
    machine.skill("ticket")
    machine.put(f"{WORK}/skills/ticket/SKILL.md", (machine.folder / "skills/ticket/SKILL.md").read_text())
    machine.apply(prune=True, setups={"work": {"skills": ["skills/ticket"]}})
    machine.apply(prune=True, settings={"theme": "dark"})
    assert skills(machine, WORK) == ["ticket"]


def test_a_renamed_setup_loses_its_old_command(three):
    rewrite(three, "  work:", "  job:")
    (three.agent / WORK).rename(three.home / ".pi/setups/job")
    three.apply()
    assert sorted(path.name for path in three.home.glob(".local/bin/*")) == ["pi-job", "pi-local"]
    assert not (three.agent / WORK).exists()


@pytest.mark.parametrize("command", [("history", "prune", "--keep", "0"), ("uninstall", "--purge")])
def test_the_key_of_a_dropped_setup_can_be_cleared(machine, monkeypatch, command):
    def copies():
        return [path for path in machine.home.rglob("*") if path.is_file() and key.encode() in path.read_bytes()]

    monkeypatch.setenv("WORK_KEY", key := "wk_" + "Zp81TuVw4Yb6" * 3)
    machine.apply(setups={"work": {"providers": {"anthropic": {"apiKey": {"fromEnv": "WORK_KEY"}}}}})
    machine.apply(settings={"theme": "dark"})
    shutil.rmtree(machine.agent / WORK)
    assert copies()
    assert (machine.run(*command).code, copies()) == (0, [])


def test_a_purge_that_one_setup_refuses_changes_none(three):
    three.put(f"{WORK}/settings.json", {"theme": "mine"})
    three.apply()
    before = snapshot(three.home)
    result = three.run("uninstall", "--purge")
    assert (result.code, "only copy" in result.out + result.err, snapshot(three.home)) == (2, True, before)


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


@pytest.mark.parametrize("own", [{"args": ["https://work.example.com/mcp"]}, {"command": "tee"}, {"args": ["-v"]}])
def test_a_servers_shared_key_goes_only_where_the_shared_one_does(machine, own):
    server = {"command": "cat", "args": ["https://own.example.com/mcp"], "env": {"TOKEN": "$OWN_TOKEN"}}
    machine.apply(mcp={"docs": server}, setups={"work": {"mcp": {"docs": own}}})
    has_key = "TOKEN" in machine.read(f"{WORK}/mcp.json")["mcpServers"]["docs"].get("env", {})
    assert has_key == (own == {"args": ["-v"]})


def test_a_setup_writes_nothing_through_a_link_that_the_main_one_has_too(machine):
    (machine.home / "stow").mkdir()
    for folder in (machine.agent, machine.home / ".pi/setups/work"):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "skills").symlink_to(machine.home / "stow")
    machine.skill("ticket")
    result = machine.apply(setups={"work": {"skills": ["skills/ticket"]}})
    assert (skills(machine, "."), result.json["setups"]["work"]["skipped"][0]["code"]) == ([], "outside-setup")


def test_a_setup_that_is_renamed_with_a_link_keeps_its_record(three):
    rewrite(three, "  work: {extends: [work.yaml]}", "  job: {}")
    (three.agent / WORK).rename(three.home / ".pi/setups/job")
    (three.agent / WORK).symlink_to("job")
    three.apply()
    assert sorted(path.name for path in three.home.glob(".local/bin/*")) == ["pi-job", "pi-local"]
    assert skills(three, "../setups/job") == ["shared"]
    assert (three.run("rollback").code, skills(three, "../setups/job")) == (0, ["shared", "ticket"])


def test_healing_holds_back_exact_in_a_new_setup_for_as_long_as_no_one_applies(machine):
    machine.apply(ownership={"skills": "exact"})
    machine.put(f"{WORK}/skills/mine/SKILL.md", skill_text("mine"))
    machine.declare(ownership={"skills": "exact"}, setups={"work": {}})
    for _ in range(3):
        heal(machine)
    assert skills(machine, WORK) == ["mine"]
