"""Homes that the release left behind open, are in sync, and roll back. `record_homes.py` tells the story of each."""

import json

import pytest

from tests.released import homes, setting
from tests.support import tools
from tests.support.machine import Machine, git, snapshot, write


def test_state_is_in_sync_and_an_apply_changes_nothing(machine, release):
    release.open_home("laptop")
    before = snapshot(machine.agent)
    assert release.run("--check --json").code == 0
    assert release.run("status --json").code == 0
    assert release.run("--json").json["status"] == "in-sync"
    assert snapshot(machine.agent) == before
    assert len(release.run("history --json").json["runs"]) == 5


def test_state_rolls_back_run_by_run(machine, release):
    release.open_home("laptop")
    for command, theme, template, reserve in (
        ("rollback", "dark", "Ours.", 49152),
        ("rollback", "solar", "Ours.", 49152),
        ("rollback --force", "light", "Mine.\n", None),
        ("rollback 8", "solar", "Ours.", 49152),
    ):
        release.run(f"{command} --json")
        assert (machine.read()["theme"], machine.read().get("compaction", {}).get("reserveTokens")) == (theme, reserve)
        assert (machine.agent / "prompts/taken.md").read_text() == template
    assert "My edit." in (machine.agent / "skills/review/SKILL.md").read_text()


def test_state_rolls_back_to_the_users_own_bytes(machine, release, tmp_path):
    release.open_home("laptop")
    assert release.run("rollback 1 --force --json").code == 0
    untouched = Machine(tmp_path)
    setting.users_own_setup(untouched)
    now, original = snapshot(machine.home / ".pi"), snapshot(tmp_path / ".pi")
    # The user saved settings.json between the runs, in pi's layout, so it has no original bytes to return to.
    del now["agent/settings.json"], original["agent/settings.json"]
    assert machine.read() == untouched.read()
    assert now == original
    assert not list((machine.home / homes.STATE).glob("agents/*/keys/*"))


def test_state_remembers_what_each_thing_replaced(machine, release):
    release.open_home("laptop")
    machine.declare()
    assert set(release.run("--json").actions.values()) == {"delete", "restore", "release"}
    defaults = {"defaultThinkingLevel": "low", "hideThinkingBlock": True}
    assert machine.read() == json.loads(setting.MY_SETTINGS) | defaults
    texts = [(machine.agent / name).read_text() for name in ("AGENTS.md", "prompts/taken.md", "../search.json")]
    assert texts == ["My own rules.\n", "Mine.\n", '{\n  // mine\n  "workflow": "all"\n}\n']
    assert not (machine.agent / "skills/review").exists()


def test_state_tells_drift_from_a_users_own_default(machine, release):
    release.open_home("laptop")
    machine.edit(theme="solar", hideThinkingBlock=False)
    machine.put("prompts/recap.md", "Edited.\n")
    machine.put("npm/node_modules/alpha/extensions/main.js", setting.PLAIN)
    assert release.run("--check --json").code == 1
    release.run("history prune --keep 2 --json")
    assert release.run("rollback --dry-run --json").code == 0


@pytest.mark.parametrize("moment", ["uncommitted", "committed"])
def test_a_killed_run_is_recovered(machine, release, moment):
    release.open_home(f"killed-{moment}")
    assert "unfinished-run" in release.run("--dry-run --force --json").codes("warnings")
    assert "recovered" in release.run("--force --json").codes("warnings")
    assert (machine.read()["theme"], (machine.agent / "prompts/taken.md").read_text()) == ("dark", "Ours.")
    assert release.run("rollback --json").code == 0
    assert machine.read() == {"theme": "light", "mine": 1, "quietStartup": True}
    assert (machine.agent / "prompts/taken.md").read_text() == "Mine.\n"


def test_a_private_pi_with_locked_and_patched_packages(machine, release, registry, monkeypatch):
    setting.share_downloads(machine.home)
    release.places["{{registry}}"] = registry.url
    release.open_home("packages")
    kit = setting.forge(machine.home)
    git(machine.agent / "git/forge.invalid/team", "clone", "-q", "https://forge.invalid/team/kit")
    # Both sources have moved on since the lock file was written.
    setting.publish(registry, "1.0.0", "2.0.0")
    write(kit / "skills/remote/more.md", "More.\n")
    setting.commit_reproducibly(kit)

    assert release.run("--check --locked --json").code == 0
    pins = json.loads((machine.folder / "pi.lock").read_bytes())
    release.run("lock --json")
    completed = json.loads((machine.folder / "pi.lock").read_bytes())
    assert completed.pop("trees")
    assert completed == pins
    release.run("history --json")
    release.run("lock --update --json")
    # The release could not remove packages in the same rollback that took away its only pi.
    monkeypatch.setenv("RECONCILE_PI", str(tools.real_pi(tools.NEW_PI)))
    assert release.run("rollback --json").code == 0
    assert not (machine.agent / "npm/node_modules/beta").exists()
    assert not (machine.home / ".local/bin/pi").exists()


def test_job_records_open(release):
    release.open_home("jobs")
    jobs = release.run("delegate status --json").json["jobs"]
    assert [job["status"] for job in jobs] == ["completed", "failed", "completed"]
    for job in jobs:
        release.run(f"delegate result {job['id']} --json")
    release.run(f"delegate status {jobs[0]['id'][:5]} --wait --json")
    release.run(f"delegate cancel {jobs[0]['id']} --json")
    release.run("delegate result nothing --json")
    release.run("sessions --json")
    session = jobs[0]["session_id"]
    release.run(f"sessions show {session} --full --json")
    release.run(f"sessions export {session} -o notes.json --json")
    release.run("sessions list --cwd . -s heron --since 2020-01-01 -n 1 --json")


def test_a_recorded_task_resumes_and_the_gate_stays_on(machine, release, new_pi, llm):
    release.open_home("jobs")
    llm.write_pi_config(machine.agent)
    setting.workspace_with_a_change(machine)
    release.run("delegate rescue --resume Again --json")
    assert "The codeword is heron." in json.dumps(llm.requests[0]["messages"])
    assert release.run("delegate setup --json").json["review_gate"]
