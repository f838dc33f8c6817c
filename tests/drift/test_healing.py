"""What `watch --heal` does after a failure or a conflict. Its rounds run in this process, one at a time."""

import json
from contextlib import nullcontext

import pytest

from reconciler.disk.trail import has_moved
from reconciler.drift.target import Orders
from reconciler.drift.watcher import Watcher
from tests.drift.support import addresses, codes, until
from tests.support.machine import commit_all, git, skill_text, write

BROKEN = "export default function (\n"


def heal(machine, **orders):
    """All that a new watch says after one pull, until it has nothing more to do."""
    said, ends = [], []
    watcher = Watcher(
        Orders(str(machine.agent), heal=True, **orders),
        nullcontext,
        lambda news: said.append(news.to_json()),
        ends.append,
    )
    machine.run("--dry-run", *(f"--{name}={orders[name]}" for name in ("repo", "ref") if name in orders))
    watcher.puller.has_pulled = True
    for _ in range(5):
        if not ends:
            watcher.round()
    assert ends, said
    return said


def statuses(said):
    return [news["status"] for news in said]


def publish(machine, **sections):
    machine.declare(**sections)
    return commit_all(machine.folder)


@pytest.fixture
def repo(machine):
    publish(machine, settings={"theme": "dark"})
    machine.apply("--repo", machine.folder)
    return str(machine.folder)


def test_a_commit_that_stops_pi_is_tried_once_and_the_next_one_is_tried(machine, repo, old_pi):
    machine.source("tool.ts", BROKEN)
    broken = publish(machine, settings={"theme": "dusk"}, extensions=["tool.ts"])
    assert statuses(heal(machine, repo=repo)) == ["rolled-back", "pending"]
    line = f"out of sync: behind commit {broken[:12]}, which failed the health check\n"
    assert machine.run("status")[:2] == (1, line)

    machine.edit(theme="light")
    (healed,) = heal(machine, repo=repo)
    assert (healed["state"], addresses(healed), machine.read()) == ("behind", ["settings/theme"], {"theme": "dark"})
    assert machine.run("--json", "--repo", repo).json["status"] == "rolled-back"

    publish(machine, settings={"theme": "dark"})  # A revert, whose plan is empty.
    assert statuses(heal(machine, repo=repo)) == ["in-sync"]
    assert machine.run("status").code == 0


def test_a_first_commit_that_stops_pi_does_not_count_as_applied(machine, old_pi):
    machine.source("tool.ts", BROKEN)
    publish(machine, extensions=["tool.ts"])
    repo = str(machine.folder)
    assert statuses(heal(machine, repo=repo)) == ["rolled-back", "pending"]
    assert statuses(heal(machine, repo=repo)) == ["pending"]
    assert [machine.run("report").json[key] for key in ("state", "appliedCommit")] == ["behind", None]
    publish(machine, settings={"theme": "dark"})
    assert statuses(heal(machine, repo=repo)) == ["applied"]


def test_a_local_profile_waits_until_it_changes_even_behind_a_link(machine, old_pi):
    machine.source("tool.ts", BROKEN)
    machine.declare(extensions=[{"path": "tool.ts", "link": True}])
    assert statuses(heal(machine, files=("pi.yaml",))) == ["rolled-back", "pending"]
    (waiting,) = heal(machine)
    assert (waiting["state"], codes(waiting)) == ("behind", ["health-check"])
    assert "behind the profile, which failed the health check" in machine.run("status").out
    machine.source("tool.ts", "export default function () {}\n")
    assert statuses(heal(machine)) == ["applied"]


def test_a_machine_that_the_release_paused_after_a_failed_health_check_goes_on(machine, repo):
    ledger = json.loads((machine.state / "ledger.json").read_text())
    write(machine.state / "ledger.json", ledger | {"format": 1, "paused": "a failed health check"})
    publish(machine, settings={"theme": "dusk"})
    assert statuses(heal(machine, repo=repo)) == ["applied"]
    assert machine.run("rollback").code == 0
    assert [news["state"] for news in heal(machine, repo=repo)] == ["paused"]


def test_a_conflict_holds_back_only_its_own_unit(machine, repo):
    machine.put("prompts/standup.md", "Mine.\n")
    machine.put("mcp.json", {"mcpServers": {"docs": {"command": "mine"}}})
    machine.source("standup.md", "Theirs.\n")
    server = {"command": "theirs", "env": {"LEVEL": "debug"}}
    commit = publish(machine, settings={"theme": "dusk"}, templates=["standup.md"], mcp={"docs": server})
    assert machine.run("--repo", repo).code == 2 and machine.read() == {"theme": "dark"}

    (result,) = heal(machine, repo=repo)
    assert (result["commit"], result["state"], addresses(result)) == (commit, "behind", ["settings/theme"])
    assert machine.read("mcp.json") == {"mcpServers": {"docs": {"command": "mine"}}}
    assert (machine.agent / "prompts/standup.md").read_text() == "Mine.\n"
    status = machine.run("status")
    assert status.code == 1 and "2 in conflict" in status.out and "behind" in status.out

    (machine.agent / "prompts/standup.md").unlink()
    (machine.agent / "mcp.json").unlink()
    assert [news["state"] for news in heal(machine, repo=repo)] == ["in-sync"]


def test_what_a_commit_removes_from_a_unit_in_conflict_goes_once_the_conflict_clears(machine, repo):
    machine.source("review/SKILL.md", skill_text("review"))
    machine.source("review/old.txt", "Old.\n")
    publish(machine, skills=["review"])
    personal = machine.put("pi.local.yaml", {"apiVersion": 1, "settings": {"quietStartup": True}})
    heal(machine, repo=repo)
    mine = machine.put("skills/review/new.txt", "Mine.\n")
    git(machine.folder, "mv", "review/old.txt", "review/new.txt")
    for theme in ("dusk", "dawn"):  # The removal outlasts a later commit.
        publish(machine, skills=["review"], settings={"theme": theme})
        assert [news["state"] for news in heal(machine, repo=repo)] == ["behind"]
        assert machine.read()["theme"] == theme and mine.with_name("old.txt").exists()

    mine.unlink()
    personal.unlink()  # No commit brought this drop, so it still waits for a person.
    (result,) = heal(machine, repo=repo)
    assert addresses(result) == ["skills/review/old.txt", "skills/review/new.txt"]
    assert not mine.with_name("old.txt").exists()
    assert codes(result) == ["held-back"] and machine.read()["quietStartup"] is True


def test_a_git_source_whose_newest_commit_is_invalid_leaves_the_machine_behind_and_healing(machine):
    upstream = machine.home / "upstream"
    write(upstream / "kit/SKILL.md", skill_text("kit"))
    commit_all(upstream)
    machine.apply(skills=[{"git": str(upstream), "path": "kit"}], settings={"theme": "dark"})
    git(upstream, "mv", "kit", "moved")
    commit_all(upstream)
    machine.edit(theme="light")
    assert [news["state"] for news in heal(machine)] == ["behind"]
    assert machine.read() == {"theme": "dark"} and "behind a git source" in machine.run("status").out
    git(upstream, "mv", "moved", "kit")
    commit_all(upstream)
    assert statuses(heal(machine)) == ["in-sync"] and machine.run("status").code == 0


@pytest.mark.parametrize(
    ("flag", "sections"), [("strict", {"hooks": {"check": {}}}), ("locked", {"packages": ["npm:floating"]})]
)
def test_strict_and_locked_refuse_a_commit_also_on_a_ref_that_is_new_here(machine, repo, flag, sections):
    git(machine.folder, "checkout", "-qb", "canary")
    commit = publish(machine, settings={"theme": "dusk"}, **sections)
    (news,) = heal(machine, repo=repo, ref="canary", **{flag: True})
    assert "broken-commit" in codes(news) and machine.read() == {"theme": "dark"}
    assert f"behind commit {commit[:12]}, which fails with the error" in machine.run("status").out


def test_neither_the_log_nor_a_notification_calls_a_machine_that_is_behind_in_sync(machine, repo, watch, tmp_path):
    publish(machine, setings={})
    machine.run("--repo", repo)
    log = tmp_path / "log"
    notify = f'echo "$RECONCILE_STATUS, $RECONCILE_STATE, $RECONCILE_SUMMARY" >> {log}'
    watcher = watch("--heal", "--repo", repo, "--notify", notify)
    until(lambda: log.exists() and "which fails" in log.read_text(), watcher.said, 120)
    assert all(line.startswith("pending, behind, out of sync: behind") for line in log.read_text().splitlines())
    assert "Out of sync: behind commit" in watcher.said() and "in sync" not in watcher.said().lower()


def test_a_violation_alone_is_never_called_in_sync(machine, watch, tmp_path):
    machine.apply(policy={"only": {"providers": ["gateway"]}})
    machine.put("auth.json", {"openai": {"type": "api_key", "key": "my-own-key"}})
    log = tmp_path / "log"
    watcher = watch("--heal", "--notify", f'echo "$RECONCILE_STATUS, $RECONCILE_STATE, $RECONCILE_SUMMARY" >> {log}')
    notified = until(lambda: log.exists() and log.read_text(), watcher.said, 120)
    assert notified == "pending, violating, out of sync: 1 against the policy (providers/openai)\n"
    status = machine.run("status", "--json")
    assert (status.code, status.json["status"], status.json["state"]) == (1, "pending", "violating")
    assert "in sync" not in (watcher.said() + machine.run("status").text + machine.run("--check").text).lower()


def test_an_edit_just_after_an_apply_that_changed_nothing_is_healed(machine):
    machine.apply(settings={"theme": "dark"})
    watcher = Watcher(Orders(str(machine.agent), ("pi.yaml",), heal=True), nullcontext, lambda _news: None)
    apply = watcher._first.healer.apply

    def apply_and_be_edited(*arguments):
        watcher._first.healer.apply, result = apply, apply(*arguments)
        machine.edit(theme="light")
        return result

    watcher._first.healer.apply = apply_and_be_edited
    watcher.round()
    assert machine.read() == {"theme": "light"}
    if watcher._is_due() or has_moved(watcher._first.trail.signatures):  # These are what end the wait between rounds.
        watcher.round()
    assert machine.read() == {"theme": "dark"}
