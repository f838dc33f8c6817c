import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from reconciler.disk import REAL
from reconciler.disk.trail import Trail, note
from reconciler.drift import stamp
from reconciler.report import diffs
from reconciler.system import folders
from tests.drift.support import until
from tests.support.forks import Fork
from tests.support.machine import commit_all, git, skill_text, write

# A stamp is made of inode numbers and times.
pytestmark = pytest.mark.on_disk


def stamped(machine, code=0):
    """Files written just now are too young for a stamp, so ask until there is one."""
    until(lambda: machine.run("status").code == code and stamp.fresh_answer(str(machine.agent)))


def fake_pi(folder, version):
    write(folder / "package.json", {"name": "@earendil-works/pi-coding-agent", "version": version})
    write(folder / "bin" / "pi", "#!/bin/sh\n").chmod(0o755)
    return folder / "bin"


@pytest.fixture
def synced(machine):
    machine.skill("review")
    machine.source("prompts/standup.md", "Summarise.\n")
    machine.apply(settings={"theme": "dark"}, skills=["skills/*"], templates=["prompts/*.md"])
    stamped(machine)
    return machine


def test_a_fresh_stamp_answers_before_anything_heavy_is_imported(synced):
    script = (
        "import sys; sys.addaudithook(lambda event, about: event == 'import' and print(about[0], file=sys.stderr))\n"
        "from reconciler.__main__ import main; main()"
    )
    for arguments, said in (
        (["status"], "in sync\n"),
        (["--agent-dir", str(synced.agent), "status"], "in sync\n"),
        (["status", "-q", f"--agent-dir={synced.agent}"], ""),
    ):
        finished = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
        assert (finished.returncode, finished.stdout) == (0, said)
        assert "reconciler.drift.stamp" in finished.stderr
        assert {name for name in finished.stderr.split() if "reconciler" not in name} <= {"__future__", "errno"}


@pytest.mark.parametrize("words", ["status --agent-dir", "status --agent-dir other", "status --json", "service status"])
def test_other_command_lines_are_not_answered_from_the_stamp(synced, words):
    assert stamp.answer_if_fresh(words.split()) is None


def test_a_same_size_edit_with_its_mtime_put_back_is_noticed(synced):
    path = synced.agent / "settings.json"
    old = path.stat()
    with path.open("r+b") as file:
        file.write(path.read_bytes().replace(b"dark", b"dusk"))
    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))
    new = path.stat()
    assert (new.st_size, new.st_ino, new.st_mtime_ns) == (old.st_size, old.st_ino, old.st_mtime_ns)
    assert synced.spawn("status")[:2] == (1, "out of sync: 1 drifted (settings/theme)\n")


def test_a_machine_out_of_sync_is_answered_from_the_stamp_until_anything_moves(synced, monkeypatch):
    synced.put("prompts/standup.md", "Mine.\n")
    with monkeypatch.context() as patch:
        patch.setattr(diffs, "unified_diff", None)  # The one line must not need it.
        stamped(synced, 1)
    assert stamp.fresh_answer(str(synced.agent)) == (1, "out of sync: 1 drifted (templates/standup)")
    assert synced.fork("status")[:2] == (1, "out of sync: 1 drifted (templates/standup)\n")
    assert "-Mine." in synced.run("status", "--json").json["changes"][0]["diff"]
    synced.edit(theme="light")
    assert "2 drifted" in synced.fork("status").out
    synced.apply()
    assert synced.fork("status")[:2] == (0, "in sync\n")


def test_of_an_error_only_the_exit_code_is_stamped(synced):
    synced.source("pi.yaml", "settings: [")
    stamped(synced, 2)
    assert (stamp.answer_if_fresh(["status", "-q"]), stamp.answer_if_fresh(["status"])) == (2, None)


def test_a_stamp_misses_neither_a_newly_seen_commit_nor_a_pause(machine):
    machine.declare(settings={"theme": "dark"})
    commit_all(machine.folder)
    machine.apply("--repo", machine.folder)
    stamped(machine)
    newer = commit_all(machine.folder)
    assert machine.run("--check", "--repo", machine.folder).code == 0
    assert machine.fork("status")[:2] == (1, f"out of sync: behind commit {newer[:12]}, which has not been applied\n")
    machine.apply("--repo", machine.folder)
    machine.edit(theme="light")
    machine.apply("--repo", machine.folder)
    stamped(machine)
    machine.run("rollback")
    machine.edit(theme="dark")
    assert machine.fork("status")[:2] == (1, "out of sync: paused after a rollback, until you run `reconcile`\n")
    assert [machine.run("status", "--json").json[key] for key in ("status", "state")] == ["pending", "paused"]


@pytest.mark.parametrize(
    ("file", "content", "address"),
    [
        ("auth.json", {"openai": {"type": "api_key", "key": "value-one"}}, "providers/openai"),
        ("mcp.json", {"mcpServers": {"notes": {"command": "value-one"}}}, "mcp/notes"),
        ("skills/mine/SKILL.md", skill_text("mine"), "skills/mine"),
    ],
)
def test_a_stamp_misses_no_violation_of_the_policy(machine, file, content, address):
    machine.apply(policy={"only": {"providers": ["gateway"], "mcp": ["docs"], "skills": ["review"]}})
    stamped(machine)
    machine.put(file, content)
    assert machine.fork("status")[:2] == (1, f"out of sync: 1 against the policy ({address})\n")
    report = machine.run("report")
    assert (report.json["state"], report.json["violations"][0]["address"]) == ("violating", address)
    assert "value-one" not in report.out


def test_a_new_match_for_a_glob_is_noticed(synced):
    synced.source("prompts/retro.md", "Look back.\n")
    assert synced.fork("status")[:2] == (1, "out of sync: 1 pending (templates/retro)\n")


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda machine: machine.put("pi.local.yaml", "apiVersion: 1\nsettings: {theme: light}\n"), 1),
        (lambda machine: machine.source("skills/review/notes.md", "More.\n"), 1),
        (lambda machine: shutil.rmtree(machine.agent), 1),
        (lambda machine: machine.run("rollback"), 1),
        (lambda machine: machine.put("settings.json", "{"), 2),
        (lambda machine: machine.source("pi.yaml", "settings: ["), 2),
        (lambda machine: shutil.rmtree(machine.state), 2),
        (lambda machine: machine.edit(lastChangelogVersion="1.10.0"), 0),
    ],
)
def test_a_change_spoils_the_stamp_and_gets_one_line(synced, change, code):
    change(synced)
    assert not stamp.fresh_answer(str(synced.agent))
    result = synced.run("status")
    assert (result.code, result.out.count("\n"), result.err) == (code, 1, "")
    assert result.out.startswith(["in sync", "out of sync", "error: "][code])
    assert synced.run("status", "--json").json["status"] == ["in-sync", "pending", "failed"][code]
    assert synced.run("status", "-q")[:2] == (code, "")


def test_a_conflict_is_a_difference_and_a_name_cannot_break_the_line(synced):
    synced.put("a\nb\x1b", "mine")
    synced.declare(files={"a\nb\x1b": {"content": "theirs"}}, settings={"theme": "dark"})
    result = synced.run("status")
    assert result.code == 1 and "1 in conflict" in result.out and result.out.count("\n") == 1


def test_sessions_and_the_working_directory_do_not_matter(synced, monkeypatch, tmp_path):
    synced.put("sessions/project/one.jsonl", "{}\n")
    write(tmp_path / "pi.yaml", "apiVersion: 1\nsettings: {theme: other}\n")
    monkeypatch.chdir(tmp_path)
    assert stamp.fresh_answer(str(synced.agent))
    assert synced.run("status").out == "in sync\n"


def test_a_folder_that_became_a_link_to_itself_is_noticed(machine):
    """No file changes, but pi looks trust up by the real path."""
    (machine.home / "code" / "work").mkdir(parents=True)
    machine.apply(trust={"~/code/work": True})
    stamped(machine)
    (machine.home / "code").rename(machine.home / "moved")
    (machine.home / "code").symlink_to("moved")
    assert machine.fork("status").code == 1


def test_a_link_in_the_middle_of_a_dangling_chain_is_noticed(machine):
    (machine.home / "work").symlink_to("middle")
    (machine.home / "middle").symlink_to("gone")
    machine.apply(trust={"~/work": True})
    stamped(machine)
    (machine.home / "middle").unlink()
    (machine.home / "middle").symlink_to("elsewhere")
    assert machine.fork("status").code == 1


def test_another_pi_is_noticed(machine, monkeypatch):
    early, right = machine.home / "early", fake_pi(machine.home / "right", "1.10.0")
    path = f"{early}/bin:{right}:{os.environ['PATH']}"
    monkeypatch.setenv("PATH", path)
    machine.apply(pi={"version": "1.10.0", "install": "external"})
    stamped(machine)
    monkeypatch.setenv("PATH", f"{fake_pi(machine.home / 'old', '0.85.1')}:{path}")
    assert machine.fork("status").code == 1
    monkeypatch.setenv("PATH", path)
    assert stamp.fresh_answer(str(machine.agent))
    fake_pi(early, "0.85.1")
    assert machine.fork("status").code == 1


def test_a_relative_path_entry_binds_the_stamp_to_its_folder(synced, monkeypatch):
    monkeypatch.setenv("PATH", f"node_modules/.bin:{os.environ['PATH']}")
    stamped(synced)
    monkeypatch.chdir(synced.home)
    assert not stamp.fresh_answer(str(synced.agent))


def test_another_release_of_ours_compares_again(synced, monkeypatch):
    monkeypatch.setattr(stamp, "__version__", "99")
    assert not stamp.fresh_answer(str(synced.agent))


def is_traceable(machine):
    with Trail() as trail:
        assert machine.run("status").code == 0
    return trail.complete


def test_a_secret_that_only_a_variable_vouches_for_is_never_stamped(machine, monkeypatch):
    machine.apply(settings={"theme": "dark"})
    machine.put("tool.json", {"token": "abcdefgh12345678"}).chmod(0o600)
    monkeypatch.setenv("TOKEN", "abcdefgh12345678")
    machine.declare(settings={"theme": "dark"}, files={"tool.json": {"merge": {"token": {"fromEnv": "TOKEN"}}}})
    assert not is_traceable(machine)
    machine.apply()
    assert is_traceable(machine)


def test_a_secret_inside_a_linked_work_tree_is_never_stamped(machine, monkeypatch):
    machine.source(".gitignore", "tool.json\n")
    commit_all(machine.folder)
    git(machine.folder, "worktree", "add", "-q", str(machine.home / "tree"))
    monkeypatch.setenv("TOKEN", "abcdefgh12345678")
    machine.apply(files={"~/tree/tool.json": {"merge": {"token": {"fromEnv": "TOKEN"}}}})
    assert not is_traceable(machine)


@pytest.mark.parametrize(
    ("age", "mtime", "is_complete", "is_kept"),
    [
        (0.01, None, True, False),
        (5, None, True, True),
        (5, None, False, False),
        (1, 1_000_000_000, True, False),  # whole seconds, as a coarse file system has them
        (5, 1_000_000_000, True, True),
        (5, 4_000_000_000, True, True),  # an mtime far in the future
    ],
)
def test_racy_times_and_incomplete_trails_are_not_stamped(tmp_path, age, mtime, is_complete, is_kept):
    path = write(tmp_path / "file", "text")
    if mtime:
        os.utime(path, (mtime, mtime))
    with Trail() as trail:
        REAL.read(str(path))
    trail.signatures = {(str(path), False): trail.signatures[str(path), False]}
    trail.complete = is_complete
    stamp.save("/agent", trail, path.stat().st_ctime_ns + int(age * 1e9), (0, "in sync"))
    assert bool(stamp.fresh_answer("/agent")) == is_kept


def test_a_file_that_came_during_the_comparison_and_went_later_is_not_stamped(tmp_path):
    with Trail() as trail:
        note(str(tmp_path / "file"))
        path = write(tmp_path / "file", "text")
    stamp.save("/agent", trail, time.time_ns() + 10**10, (0, "in sync"))
    path.unlink()
    assert not stamp.fresh_answer("/agent")


def test_a_damaged_or_unwritable_cache_only_costs_time(synced):
    (path,) = Path(folders.cache_dir(), "status").iterdir()
    for data in (b"", path.read_bytes()[:-9], b"N", b"not a stamp"):
        path.write_bytes(data)
        assert not stamp.fresh_answer(str(synced.agent))
    stamped(synced)
    shutil.rmtree(path.parent)
    path.parent.write_text("in the way")
    assert synced.run("status")[:2] == (0, "in sync\n")


def test_a_repository_is_compared_at_the_applied_commit_without_the_network(machine):
    machine.source("skills/review/SKILL.md", skill_text("review"))
    machine.declare(skills=["skills/*"])
    commit_all(machine.folder)
    machine.apply("--repo", machine.folder)
    machine.declare(settings={"theme": "dark"})
    commit_all(machine.folder)
    assert machine.run("status").code == 0
    shutil.rmtree(folders.cache_dir())
    assert "not in the cache" in machine.run("status").out


@pytest.mark.parametrize(
    ("code", "put"), [("not-a-directory", Path.touch), ("dangling-link", lambda path: path.symlink_to("nowhere"))]
)
def test_something_in_the_place_of_a_folder_is_an_error_as_for_check(machine, code, put):
    machine.apply(templates=[{"name": "t", "content": "x"}])
    shutil.rmtree(machine.agent / "prompts")
    put(machine.agent / "prompts")
    assert (machine.run("status").code, machine.run("--check").code) == (2, 2)
    assert machine.run("status", "--json").codes("errors") == [code]


def test_a_killed_first_apply_is_an_unfinished_run(machine):
    machine.declare(settings={"theme": "dark"}, templates=[{"name": "t", "content": "x"}])
    calls = 0
    while not (machine.agent / "settings.json").exists():
        shutil.rmtree(machine.state, ignore_errors=True)
        assert Fork([], kill_at=(("replace",), calls := calls + 1)).wait() < 0
    result = machine.run("status")
    assert (result.code, result.text) == (1, "out of sync: a run is unfinished")
