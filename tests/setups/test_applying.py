"""Several setups from one profile: applying, watching, rolling back and dropping them."""

import errno
import json
import shutil
import time

import pytest

from reconciler.delegate.guard.places import AllowedPlaces
from reconciler.drift import stamp
from reconciler.engine.model.location import Target
from reconciler.planning.planned import Request
from reconciler.planning.setups import for_each
from reconciler.system.setups import setup_dir
from tests.drift.test_healing import heal
from tests.setups.support import LOCAL, PROFILE, WORK, rewrite, skills, themes
from tests.support import tools
from tests.support.machine import commit_all, skill_text, snapshot, write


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


def test_a_setups_failure_names_no_file_where_the_system_names_none(tmp_path):
    def fail(_request):
        raise OSError(errno.ENOSPC, "No space left on device")

    [[notice]] = for_each([Request(Target.agent(setup_dir(str(tmp_path), "work")))], fail, list).values()
    assert notice.message == "[Errno 28] No space left on device"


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
    assert three.run("rollback").code == 0
    assert [skills(three, each) for each in (".", WORK)] == [["shared"], ["shared", "ticket"]]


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
