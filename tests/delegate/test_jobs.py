import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from reconciler.delegate import gate, jobs
from reconciler.delegate.workspace import find_workspace, workspace_dir

FIXTURES = Path(__file__).parent / "fixtures"


def finished_job(workspace, kind="review", **fields):
    job, alive = jobs.create(str(workspace), kind, "title")
    job.end("completed")
    vars(job).update(fields)
    job.save()
    os.close(alive)
    return job


def test_records_of_format_1_still_open(repo, delegate):
    state = Path(workspace_dir(str(repo)))
    (state / "jobs/5e1f00d1").mkdir(parents=True)
    shutil.copy(FIXTURES / "job-format-1.json", state / "jobs/5e1f00d1/job.json")
    shutil.copy(FIXTURES / "gate-format-1.json", state / "gate.json")
    shown = delegate("result", "5e1f")
    assert shown.out == (
        "Verdict: needs-attention\n\nThe total can be wrong.\n\n"
        "1. [high] cart.py:2 Subtracts\n   add(1, 1) is 0.\n   Fix: Use +.\n\nNext steps:\n- Add a test.\n\n"
        "Job 5e1f00d1 (review): completed\n  refused: read: /projects/shop/.env holds credentials\n"
        "  model: gateway/big\n  pi session: 019b7c9e-0000-7000-8000-000000000001\n"
    )
    assert shown.err == "warning: uncommitted changes are not part of this review\n"
    assert gate.is_enabled(str(repo))


def test_jobs_belong_to_the_repository_and_lie_outside_it(repo, home, git, delegate, monkeypatch):
    job = finished_job(repo)
    (repo / "src").mkdir()
    monkeypatch.chdir(repo / "src")
    assert [found["id"] for found in delegate("status", "--json").data["jobs"]] == [job.id]
    assert git("status", "--porcelain", "--ignored") == ""
    assert stat.S_IMODE(os.stat(job.folder).st_mode) == 0o700
    monkeypatch.chdir(home)
    assert delegate("status").out == "This workspace has no jobs.\n"


def test_a_home_folder_under_git_is_not_the_workspace_of_its_folders(home, git):
    git("init", "-q")
    (home / "notes").mkdir()
    assert find_workspace(str(home / "notes")) == str(home / "notes")


def test_a_job_runs_only_while_its_worker_holds_it(repo):
    job, alive = jobs.create(str(repo), "rescue", "title")
    assert jobs.find(str(repo), job.id).status == "running"
    os.close(alive)
    found = jobs.find(str(repo), job.id)
    assert (found.status, found.errors[0]["code"]) == ("failed", "worker-died")


def test_concurrent_jobs_are_all_kept_and_never_seen_broken_or_dead(repo):
    def work(number):
        job, alive = jobs.create(str(repo), "rescue", str(number))
        for step in range(10):
            job.text = f"{number} {step} " * 2000
            job.save()
            found, problems = jobs.listing(str(repo))
            assert problems == []
            assert {other.status for other in found} <= {"running", "completed"}
        job.end("completed")
        job.save()
        os.close(alive)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(16)))
    assert sorted(int(job.title) for job in jobs.listing(str(repo))[0]) == list(range(16))


@pytest.mark.parametrize("moment", ["_has_worker", "read_record"])
@pytest.mark.parametrize("event", ["starts", "ends"])
def test_a_job_that_starts_or_ends_while_it_is_read_is_not_taken_for_dead(event, moment, repo, monkeypatch):
    monkeypatch.setattr(jobs.secrets, "token_hex", lambda _: "5e1f00d1")
    held = []

    def start():
        held.extend(jobs.create(str(repo), "rescue", "title"))

    def end():
        job, alive = held
        job.end("completed")
        job.save()
        os.close(alive)

    if event == "ends":
        start()
    look = getattr(jobs, moment)

    def look_just_before_the_event(path):
        monkeypatch.setattr(jobs, moment, look)
        seen = look(path)
        {"starts": start, "ends": end}[event]()
        return seen

    monkeypatch.setattr(jobs, moment, look_just_before_the_event)
    found = jobs.load(str(repo), "5e1f00d1")
    assert found is None or found.status in ("running", "completed")


def test_old_jobs_are_pruned_but_not_one_that_runs_or_can_be_resumed(repo, monkeypatch):
    monkeypatch.setattr(jobs, "KEPT_JOBS", 3)
    running, alive = jobs.create(str(repo), "review", "title")
    task = finished_job(repo, "rescue", created_at="2020-01-01T00:00:00.000Z", session_file=str(repo / "app.py"))
    old = finished_job(repo, created_at="2020-01-02T00:00:00.000Z")
    finished_job(repo)
    assert not os.path.exists(old.folder)
    recent = [finished_job(repo, created_at=f"2100-01-0{day}T00:00:00.000Z") for day in range(1, 6)]
    assert {job.id for job in jobs.listing(str(repo))[0]} == {job.id for job in (running, task, *recent[-3:])}
    os.close(alive)


@pytest.mark.parametrize(
    ("content", "code"),
    [("{", "state-damaged"), ('{"format": 1}', "state-damaged"), ('{"format": 2}', "state-too-new")],
)
def test_an_unreadable_record_is_reported_and_hides_no_other(content, code, repo, delegate):
    Path(finished_job(repo).folder, "job.json").write_text(content)
    good = finished_job(repo)
    data = delegate("status", "--json").data
    assert ([job["id"] for job in data["jobs"]], [notice["code"] for notice in data["warnings"]]) == ([good.id], [code])


def test_an_answer_shows_no_secret_and_no_control_character(repo, delegate):
    finished_job(repo, "rescue", text="\x1b[2J key sk-abcdefghijklmnop1234", title="[bold]\x1b[2J")
    for arguments in (["result"], ["result", "--json"], ["status"], ["status", "--json"]):
        shown = delegate(*arguments).out
        assert "[2J" in shown
        assert "\x1b" not in shown
        assert "abcdefghijklmnop" not in shown


@pytest.mark.parametrize("arguments", [["result"], ["cancel"], ["status", "../x"], ["cancel", "ffff"]])
def test_a_job_that_is_not_there_is_an_error(arguments, repo, delegate):
    shown = delegate(*arguments, "--json")
    assert (shown.code, shown.data["errors"][0]["code"]) == (2, "no-such-job")
