"""The commands that look at jobs and stop them, and how a job is printed."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import click

from reconciler.cli import output
from reconciler.cli.options import json_and_agent_dir
from reconciler.delegate import jobs, workers
from reconciler.delegate.jobs import Job
from reconciler.delegate.report import job_json, result_text, status_text
from reconciler.delegate.workspace import find_workspace
from reconciler.report.notices import notice_json
from reconciler.secrets.redactor import mask_value
from reconciler.system.errors import Notice, failure

_id_argument = click.argument("job_id", metavar="[ID]", required=False)


@click.command()
@_id_argument
@click.option("--wait", is_flag=True, help="First wait until the job, or every job, has ended.")
@json_and_agent_dir
def status(job_id: str | None, wait: bool, agent_dir: str, as_json: bool) -> None:
    """List this workspace's jobs, or show one."""
    workspace = find_workspace()
    if job_id:
        job = jobs.find(workspace, job_id)
        show_status(jobs.wait_for(job) if wait else job, as_json)
        return
    found, problems = jobs.listing(workspace)
    if wait:
        found = [jobs.wait_for(job) for job in found]
    if found and not as_json:
        rows = ([job.id, job.kind, job.status, _local_time(job.created_at), job.title] for job in found)
        output.say_table(["ID", "KIND", "STATUS", "STARTED", "ABOUT"], rows)
    data = {"workspace": workspace, "jobs": [job_json(job) for job in found]}
    show(data, "" if found else "This workspace has no jobs.", as_json, problems)


@click.command()
@_id_argument
@click.option("--wait", is_flag=True, help="Wait if the job is still running.")
@json_and_agent_dir
def result(job_id: str | None, wait: bool, agent_dir: str, as_json: bool) -> int:
    """Show a job's result; by default the newest."""
    workspace = find_workspace()
    job = jobs.find(workspace, job_id) if job_id else next(iter(jobs.listing(workspace)[0]), None)
    if job is None:
        raise failure("no-such-job", "this workspace has no jobs")
    if job.status == "running" and not wait:
        raise failure("still-running", f"job {job.id} is still running", hint="--wait waits for it")
    return show_result(jobs.wait_for(job), as_json)


@click.command()
@_id_argument
@json_and_agent_dir
def cancel(job_id: str | None, agent_dir: str, as_json: bool) -> None:
    """Stop a job and every process that it started.

    ID is needed only when several jobs are running.
    """
    workspace = find_workspace()
    running = [job for job in jobs.listing(workspace)[0] if job.status == "running"]
    if not job_id and not running:
        raise failure("no-such-job", "no job is running in this workspace")
    if not job_id and len(running) > 1:
        ids = ", ".join(job.id for job in running)
        raise failure("several-jobs", f"several jobs are running: {ids}", hint="name the one to cancel")
    show_status(workers.cancel(jobs.find(workspace, job_id) if job_id else running[0]), as_json)


def _local_time(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%b %d %H:%M}"


def show(data: dict[str, Any], text: str, as_json: bool, warnings: Iterable[Notice] = ()) -> None:
    """One JSON object; or text, followed on stderr by the object's warnings and errors."""
    data = {"format": 1, "warnings": [notice_json(notice) for notice in warnings], "errors": [], **data}
    if as_json:
        output.say_json(mask_value(data))
        return
    if data.get("verdict"):
        output.say_prose(text)
    elif text:  # a task's answer may hold code, which wrapping would break
        output.say(text)
    for label in ("warning", "error"):
        notices = (Notice(item["code"], item["message"], hint=item.get("hint", "")) for item in data[f"{label}s"])
        output.say_notices(label, notices)


def show_status(job: Job, as_json: bool) -> None:
    show(job_json(job), status_text(job), as_json)


def show_result(job: Job, as_json: bool) -> int:
    show(job_json(job), result_text(job), as_json)
    return 0 if job.status == "completed" else 2
