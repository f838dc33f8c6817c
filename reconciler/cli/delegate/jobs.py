"""The commands that start jobs, look at them and stop them."""

import sys
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import click

from reconciler.cli import output
from reconciler.cli.options import json_and_agent_dir, together
from reconciler.delegate import changes, jobs, settings, workers
from reconciler.delegate.guard.places import AllowedPlaces
from reconciler.delegate.jobs import Job, Order, job_json
from reconciler.delegate.workspace import find_workspace
from reconciler.pi import facts
from reconciler.report.notices import notice_json
from reconciler.secrets.redactor import mask_value
from reconciler.system.errors import Notice, failure

model_option = click.option(
    "--model",
    metavar="MODEL",
    envvar=jobs.MODEL_VARIABLE,
    help="As provider/id. [default: $PI_PLUGIN_MODEL, else pi's]",
)
thinking_option = click.option(
    "--thinking", type=click.Choice(facts.THINKING_LEVELS), help="How hard the model thinks. [default: pi's]"
)
_base_option = click.option(
    "--base", metavar="REF", help="Review the commits since this branch left REF; `auto` is the default branch."
)


_SECONDS: dict[str, Any] = {"type": click.FloatRange(0.1), "metavar": "SECONDS", "show_default": True}
_run_options = together(
    model_option,
    thinking_option,
    click.option(
        "--sandbox/--no-sandbox", default=None, help="Confine the commands that pi runs. [default: with --allow-bash]"
    ),
    click.option("--background", is_flag=True, help="Print the job's id and return."),
    click.option("--wait", is_flag=True, help="Wait for the result, as by default."),
    click.option("--timeout", default=jobs.TIME_LIMIT, help="Limit for the whole run.", **_SECONDS),
    click.option("--idle-timeout", default=jobs.IDLE_LIMIT, help="Limit for silence.", **_SECONDS),
    json_and_agent_dir,
)


def refuse_both(**flags: bool) -> None:
    if all(flags.values()):
        names = " and ".join(f"--{name.replace('_', '-')}" for name in flags)
        raise click.UsageError(f"{names} cannot be used together")


@click.command()
@_base_option
@_run_options
def review(**options: Any) -> int:
    """Review the working tree, or a branch.

    The working tree includes staged and untracked files.
    """
    return _review("review", "", **options)


@click.command("adversarial-review")
@click.argument("focus", nargs=-1)
@_base_option
@_run_options
def adversarial_review(focus: tuple[str, ...], **options: Any) -> int:
    """Review by arguing against the change.

    FOCUS says what to look at hardest.
    """
    return _review("adversarial-review", " ".join(focus), **options)


@click.command()
@click.argument("task", nargs=-1)
@click.option("--write", is_flag=True, help="Let pi write and edit files in the workspace.")
@click.option("--allow-bash", is_flag=True, help="Let pi run commands too, in the sandbox.")
@click.option("--resume", is_flag=True, help="Continue this workspace's last task.")
@click.option("--fresh", is_flag=True, help="Start a new session, as by default.")
@_run_options
def rescue(
    task: tuple[str, ...], resume: bool, fresh: bool, background: bool, wait: bool, as_json: bool, **rest: Any
) -> int:
    """Hand pi a task; read-only unless --write.

    Put TASK in quotes, or a word such as --write in it counts as an option.
    With - as TASK, it is read from standard input.
    """
    refuse_both(resume=resume, fresh=fresh)
    refuse_both(background=background, wait=wait)
    workspace = find_workspace()
    rest["sandbox"] = _uses_sandbox(workspace, rest["sandbox"], runs_commands=rest["allow_bash"])
    if rest["allow_bash"] and not (rest["write"] or rest["sandbox"]):
        raise click.UsageError("without the sandbox, --allow-bash needs --write, since a command can change files")
    text = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace") if task == ("-",) else " ".join(task)
    if not text.strip() and not resume:
        raise click.UsageError("say what pi should do")
    if resume:
        last = _task_to_resume(workspace)
        rest |= {"session_file": last.session_file, "session_model": last.model}
    return _start(Order("rescue", workspace, text=text.strip() or "Go on.", **rest), background, as_json)


def _uses_sandbox(workspace: str, flag: bool | None, *, runs_commands: bool) -> bool:
    if flag is False:
        jobs.refuse_loosening_inside()
    if flag is not None:
        return flag
    return {"on": True, "off": False, "auto": runs_commands}[settings.in_force(workspace).sandbox]


def _task_to_resume(workspace: str) -> Job:
    last = jobs.last_task(jobs.listing(workspace)[0])
    if last is None:
        raise failure("nothing-to-resume", "this workspace has no task to resume", hint="leave out --resume")
    if last.status == "running":
        raise failure("still-running", f"the last task, {last.id}, is still running", hint="wait for it, or cancel it")
    return last


def _review(kind: str, focus: str, base: str | None, background: bool, wait: bool, as_json: bool, **rest: Any) -> int:
    refuse_both(background=background, wait=wait)
    workspace = find_workspace()
    rest["sandbox"] = _uses_sandbox(workspace, rest["sandbox"], runs_commands=False)
    found = changes.collect(workspace, base, AllowedPlaces(rest["agent_dir"]))
    if not found.is_empty:
        return _start(Order(kind, workspace, text=focus, changes=found, **rest), background, as_json)
    text = f"Nothing to review in {found.target}."
    if base is None:
        text += f" {changes.how_to_review_commits(workspace)}"
    show({"status": "empty", "kind": kind, **jobs.NO_REVIEW, "summary": text}, text, as_json, found.warnings)
    return 0


def _start(order: Order, background: bool, as_json: bool) -> int:
    if background:
        job = workers.run_detached(order)
        text = f"Started job {job.id}. `reconcile delegate result {job.id} --wait` shows its result."
        show(job_json(job), text, as_json)
        return 0
    return show_result(workers.run_here(order, _say_activity if sys.stderr.isatty() else None), as_json)


def _say_activity(job: Job) -> None:
    output.say(f"{job.id}: {job.activity}", err=True)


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
    show(job_json(job), jobs.status_text(job), as_json)


def show_result(job: Job, as_json: bool) -> int:
    show(job_json(job), jobs.result_text(job), as_json)
    return 0 if job.status == "completed" else 2
