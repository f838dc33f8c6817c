import os
import shutil
import signal
import subprocess

import pytest

from tests.drift.support import addresses, codes, until
from tests.support.machine import commit_all, git, skill_text, write


@pytest.fixture
def remote(machine):
    git(machine.home, "init", "-q", "--bare", "-b", "main", "config.git")
    return machine.home / "config.git"


def push(machine, remote, branch="main", **sections):
    machine.declare(**sections)
    commit = commit_all(machine.folder)
    git(machine.folder, "push", "-q", str(remote), f"HEAD:refs/heads/{branch}")
    return commit


@pytest.mark.starts_first
def test_pushed_commits_reach_the_machine_and_bad_ones_leave_it_on_the_last_good(machine, remote, watch):
    first = push(machine, remote, settings={"theme": "dark", "quietStartup": True})
    watcher = watch("--heal", "--json", "--repo", remote, "--interval", "1s")
    assert watcher.expect("applied")["commit"] == first
    good = push(machine, remote, settings={"theme": "dusk"})
    assert watcher.expect("applied")["commit"] == good
    assert machine.read() == {"theme": "dusk"}  # a commit's removals are not held back
    assert good in machine.run("history", "--json").out

    broken = push(machine, remote, setings={"theme": "light"})
    plan = watcher.expect("pending", "broken-commit")
    assert plan["state"] == "behind" and broken[:12] in machine.run("status").out
    assert plan["commit"] == good and broken[:12] in plan["warnings"][0]["message"]
    assert plan["warnings"][1]["origin"]["file"] == "pi.yaml"
    machine.edit(theme="light")
    assert watcher.expect("applied")["commit"] == good

    remote.rename(machine.home / "away")
    watcher.expect("pending", "git-fetch")
    machine.edit(theme="light")
    assert watcher.expect("applied")["commit"] == good
    assert machine.read() == {"theme": "dusk"}

    (machine.home / "away").rename(remote)
    fixed = push(machine, remote, settings={"theme": "dawn"})
    assert watcher.expect("applied")["commit"] == fixed
    assert machine.read() == {"theme": "dawn"} and machine.run("status").code == 0


def test_without_heal_a_commit_on_the_named_branch_is_only_reported(machine, remote, watch):
    push(machine, remote, "stable", settings={"theme": "dark"})
    machine.apply("--repo", remote, "--ref", "stable")
    push(machine, remote, settings={"theme": "light"})
    newer = push(machine, remote, "stable", settings={"theme": "dusk"})
    watcher = watch("--json", "--repo", remote)
    plan = watcher.expect("pending")
    if not plan["changes"]:  # It has seen the commit arrive, and plans it once the pull has ended.
        plan = watcher.next()
    assert (plan["commit"], plan["state"], plan["changes"][0]["after"]) == (newer, "behind", "dusk")
    assert machine.read() == {"theme": "dark"}


def test_a_commit_that_fails_only_when_applied_does_not_stop_healing(machine, remote, watch):
    good = push(machine, remote, settings={"theme": "dark"})
    machine.apply("--repo", remote)
    push(machine, remote, settings={"theme": "dusk"}, pi={"version": "1.10.0", "install": "external"})
    watcher = watch("--heal", "--json", "--repo", remote)
    assert "pi-mismatch" in codes(watcher.expect("pending", "broken-commit"))
    until(lambda: "fails with the error pi-mismatch" in machine.run("status").out)
    machine.edit(theme="light")
    assert watcher.expect("applied")["commit"] == good
    assert machine.read() == {"theme": "dark"}


def test_a_remote_that_hangs_holds_up_nothing_and_its_git_ends_with_the_watch(machine, remote, watch, monkeypatch):
    push(machine, remote, settings={"theme": "dark"})
    machine.apply("--repo", remote)
    record = machine.home / "bin" / "pid"
    script = (
        f'#!/bin/sh\ncase "$*" in *fetch*) echo $$ > {record}; exec sleep 200;; esac\nexec {shutil.which("git")} "$@"'
    )
    write(machine.home / "bin" / "git", script).chmod(0o755)
    monkeypatch.setenv("PATH", f"{machine.home}/bin:{os.environ['PATH']}")
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)  # This is how `reconcile watch &` starts in a script.
    watcher = watch("--heal", "--json", "--repo", remote, forked=False)
    signal.signal(signal.SIGINT, before)
    watcher.expect("in-sync")
    pid = int(until(lambda: record.exists() and record.read_text()))
    machine.edit(theme="light")
    watcher.expect("applied")
    assert watcher.stop() == 0
    until(lambda: "sleep 200" not in subprocess.getoutput(f"ps -o args= -p {pid}"))


def test_an_interval_refreshes_the_git_sources_of_a_local_profile(machine, remote, watch):
    machine.skill("review")
    push(machine, remote)
    machine.apply(skills=[{"git": str(remote), "path": "skills/review"}])
    watcher = watch("--heal", "--json", "--interval", "1")
    watcher.expect("in-sync")
    machine.source("skills/review/notes.md", "More.\n")
    commit_all(machine.folder)
    git(machine.folder, "push", "-q", str(remote), "main")
    watcher.expect("applied")
    assert (machine.agent / "skills" / "review" / "notes.md").read_text() == "More.\n"


def test_an_interval_follows_a_base_from_git_and_a_broken_one_leaves_the_machine_on_the_last_good(machine, watch):
    base = write(machine.home / "base/pi.yaml", {"apiVersion": 1, "settings": {"theme": "dark", "quietStartup": True}})
    commit_all(base.parent)
    machine.apply(extends=[{"git": str(base.parent)}])
    watcher = watch("--heal", "--json", "--interval", "1")
    watcher.expect("in-sync")
    write(base, {"apiVersion": 1, "settings": {"theme": "dusk"}})
    commit_all(base.parent)
    watcher.expect("applied")
    assert machine.read() == {"theme": "dusk"}
    write(base, {"apiVersion": 1, "setings": {}})
    commit_all(base.parent)
    assert watcher.expect(warning="broken-commit")["state"] == "behind"


def test_a_machine_whose_branch_is_gone_is_behind_until_it_is_back(machine, remote, watch):
    push(machine, remote, "stable", settings={"theme": "dark"})
    watcher = watch("--heal", "--json", "--repo", remote, "--ref", "stable", "--interval", "1s")
    watcher.expect("applied")
    git(remote, "branch", "-m", "stable", "renamed")
    assert watcher.expect(warning="git-fetch")["state"] == "behind"
    assert machine.run("status")[:2] == (1, "out of sync: behind, since the repository has no branch or tag stable\n")
    machine.edit(theme="light")
    assert watcher.expect("applied")["state"] == "behind" and machine.read() == {"theme": "dark"}
    git(remote, "branch", "-m", "renamed", "stable")
    watcher.expect("in-sync")
    assert machine.run("status").code == 0


def test_a_remote_that_is_not_there_at_the_start_is_used_once_it_is(machine, remote, watch):
    watcher = watch("--heal", "--json", "--repo", remote, "--interval", "1")
    assert codes(watcher.next(), "errors") == ["git-fetch"]
    commit = push(machine, remote, settings={"theme": "dark"})
    assert watcher.expect("applied")["commit"] == commit


def test_what_the_personal_layer_drops_is_held_back_also_past_a_new_commit(machine, remote, watch):
    push(machine, remote, settings={"theme": "dark", "quietStartup": True})
    personal = machine.put("pi.local.yaml", "apiVersion: 1\nsettings: {shellPath: /bin/zsh}\n")
    machine.apply("--repo", remote)
    personal.unlink()
    watcher = watch("--heal", "--json", "--repo", remote, "--interval", "1s")
    assert watcher.expect(warning="held-back")["status"] == "pending"
    push(machine, remote, settings={"theme": "dusk"})
    watcher.expect("applied", "held-back")
    assert machine.read() == {"theme": "dusk", "shellPath": "/bin/zsh"}


def test_a_dry_run_that_fetches_a_git_source_moves_neither_status_nor_the_watcher(machine, watch):
    upstream = machine.home / "upstream"
    write(upstream / "go.md", "one")
    commit_all(upstream)
    machine.apply(templates=[{"git": str(upstream), "path": "go.md"}], settings={"theme": "dark"})
    write(upstream / "go.md", "two")
    commit_all(upstream)
    assert machine.run("--check").code == 1
    machine.apply("--only", "settings")
    assert machine.run("status").code == 0
    machine.edit(theme="light")
    watch("--heal", "--json").expect("applied")
    assert (machine.agent / "prompts/go.md").read_text() == "one"


def test_a_held_back_field_does_not_keep_a_commits_model_from_its_provider(machine, remote, watch):
    gateway = {"api": "openai-chat", "baseUrl": "http://localhost/v1", "apiKey": "none"}
    push(machine, remote, providers={"gateway": gateway | {"models": ["a"]}})
    personal = machine.put("pi.local.yaml", "apiVersion: 1\nproviders: {gateway: {authHeader: true}}\n")
    machine.apply("--repo", remote)
    personal.unlink()
    push(machine, remote, providers={"gateway": gateway | {"models": ["b"]}})
    watch("--heal", "--json", "--repo", remote).expect("applied", "held-back")
    provider = machine.read("models.json")["providers"]["gateway"]
    assert (provider["models"], provider["authHeader"]) == ([{"id": "b"}], True)


def test_a_commit_of_a_git_source_arrives_whole(machine, watch):
    upstream = machine.home / "upstream"
    write(upstream / "SKILL.md", skill_text("kit"))
    script = write(upstream / "old.sh", "true")
    commit_all(upstream)
    machine.apply(skills=[{"git": str(upstream)}])
    script.rename(upstream / "new.sh")
    commit_all(upstream)
    watch("--heal", "--json", "--interval", "1s").expect("applied")
    assert sorted(os.listdir(machine.agent / "skills/kit")) == ["SKILL.md", "new.sh"]


def test_a_change_from_a_copy_to_a_link_is_held_back_whole(machine, watch):
    machine.skill("a")
    machine.apply(skills=["skills/a"])
    machine.declare(skills=[{"path": "skills/a", "link": True}], settings={"theme": "dark"})
    assert addresses(watch("--heal", "--json").expect("applied", "held-back")) == ["settings/theme"]
    assert not (machine.agent / "skills/a").is_symlink()
