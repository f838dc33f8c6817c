"""A delegated run: what pi is asked to do, and the record of what it did, also as text and JSON.

Each job has its own folder, and only its worker process writes the record. The worker holds a lock on the file `alive`
in that folder. The system releases the lock when the worker dies, so a free lock means that no worker is left.
"""

import contextlib
import math
import os
import secrets
import shutil
import tempfile
import textwrap
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime, timedelta
from typing import Any

from reconciler.delegate.changes import Changes
from reconciler.delegate.workspace import read_record, workspace_dir, write_record
from reconciler.pi.tools import READING_TOOLS
from reconciler.report.notices import notice_json
from reconciler.system import folders, native, processes
from reconciler.system.errors import Notice, ReconcileError, failure

MODEL_VARIABLE = "PI_PLUGIN_MODEL"
TIME_LIMIT = 1800
IDLE_LIMIT = 240  # below pi's own 300 s, after which it would start the silent request again


@dataclass(frozen=True)
class Order:
    """A review has `changes`, and `text` is its focus. A task has none, and `text` is the task."""

    kind: str
    workspace: str
    agent_dir: str
    text: str = ""
    changes: Changes | None = None
    write: bool = False
    allow_bash: bool = False
    session_file: str | None = None
    session_model: str | None = None  # the model that this session has used so far
    model: str | None = None
    thinking: str | None = None
    sandbox: bool = False
    timeout: float = TIME_LIMIT
    idle_timeout: float = IDLE_LIMIT

    @property
    def tools(self) -> tuple[str, ...]:
        tools: tuple[str, ...] = READING_TOOLS
        if self.write:
            tools += ("write", "edit")
        is_sandboxed_review = self.sandbox and self.changes is not None
        if self.allow_bash or is_sandboxed_review:
            tools += ("bash",)
        return tools

    @property
    def title(self) -> str:
        title = ": ".join(filter(None, [self.changes.target if self.changes else "", " ".join(self.text.split())]))
        return title if len(title) <= 100 else f"{title[:97]}..."


KEPT_JOBS = 50
KEPT_FOR = timedelta(days=30)
MARK = "RECONCILE_JOB"  # Every process of a job inherits its id in this variable, and so is found if its worker dies.


def refuse_loosening_inside() -> None:
    """The guard refuses this too, but it cannot see into a script."""
    if MARK in os.environ:
        raise failure("loosens-guard", "a delegated run may not loosen the guard or the sandbox")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass
class Job:
    id: str
    kind: str  # review, adversarial-review, stop-review or rescue
    workspace: str
    title: str
    created_at: str
    status: str = "running"  # then completed, failed or cancelled
    finished_at: str | None = None
    pid: int | None = None
    activity: str = ""
    model: str | None = None
    sandbox: bool = False
    session_id: str | None = None
    session_file: str | None = None
    text: str = ""
    review: dict[str, Any] | None = None
    changed_files: list[str] = field(default_factory=list)
    refusals: list[dict[str, str]] = field(default_factory=list)
    warnings: list[dict[str, Any]] = field(default_factory=list)
    errors: list[dict[str, Any]] = field(default_factory=list)

    @property
    def folder(self) -> str:
        return os.path.join(_jobs_dir(self.workspace), self.id)

    @property
    def log_file(self) -> str:
        return os.path.join(self.folder, "worker.log")

    @property
    def temp_folder(self) -> str:
        """It is not in the job's folder, whose path is too long for the sockets that tests often make there."""
        return os.path.join(os.path.realpath(tempfile.gettempdir()), f"pi-job-{self.id}")

    def remove_temp_folder(self) -> None:
        shutil.rmtree(self.temp_folder, ignore_errors=True)

    @property
    def cancel_requested(self) -> bool:
        return os.path.exists(os.path.join(self.folder, "cancel"))

    def request_cancel(self) -> None:
        open(os.path.join(self.folder, "cancel"), "w").close()

    def save(self) -> None:
        write_record(os.path.join(self.folder, "job.json"), asdict(self))

    def warn(self, *notices: Notice) -> None:
        self.warnings += map(notice_json, notices)

    def end(self, status: str, *errors: Notice) -> None:
        self.status, self.activity, self.finished_at = status, "", now()
        self.errors += map(notice_json, errors)


def create(workspace: str, kind: str, title: str, *, sandbox: bool = False) -> tuple[Job, int]:
    """A new job, and the file descriptor that holds its lock. The job counts as running until that is closed."""
    _prune(workspace)
    job = Job(secrets.token_hex(4), kind, workspace, title, now(), sandbox=sandbox)
    folders.make_private_dir(_jobs_dir(workspace))
    os.mkdir(job.folder, 0o700)
    alive = os.open(os.path.join(job.folder, "alive"), os.O_CREAT | os.O_RDWR, 0o600)
    native.lock(alive)
    job.save()
    return job, alive


def load(workspace: str, job_id: str) -> Job | None:
    folder = os.path.join(_jobs_dir(workspace), job_id)
    # The record is read first, because a job that is only now being made has no lock yet either.
    job = _read(folder)
    if job is None or job.status != "running" or _has_worker(folder):
        return job
    job = _read(folder)  # The worker may have ended the job since the first reading.
    if job and job.status == "running":
        if job.cancel_requested:
            job.end("cancelled")
        else:
            hint = f"see {job.log_file}" if os.path.exists(job.log_file) else ""
            job.end("failed", Notice("worker-died", "the job's worker died before it finished", hint=hint))
        job.finished_at = None
    return job


def listing(workspace: str) -> tuple[list[Job], list[Notice]]:
    """The jobs, newest first, and a notice for each record that cannot be read."""
    jobs: list[Job | None] = []
    problems: list[Notice] = []
    with contextlib.suppress(FileNotFoundError):
        for name in os.listdir(_jobs_dir(workspace)):
            try:
                jobs.append(load(workspace, name))
            except ReconcileError as error:
                problems += error.notices
    return sorted(filter(None, jobs), key=lambda job: job.created_at, reverse=True), problems


def find(workspace: str, start_of_id: str) -> Job:
    matches = [job for job in listing(workspace)[0] if job.id.startswith(start_of_id)]
    if len(matches) != 1:
        count = "several jobs" if matches else "no job"
        message = f"{start_of_id!r} names {count} in {folders.contract_home(workspace)}"
        raise failure("no-such-job", message, hint="`reconcile delegate status` lists them")
    return matches[0]


def wait_for(job: Job, seconds: float = math.inf) -> Job:
    """The job once it has ended, or as it is after `seconds`."""
    processes.wait_until(lambda: not _has_worker(job.folder), seconds)
    return load(job.workspace, job.id) or job


def last_task(jobs: list[Job]) -> Job | None:
    """The task that `--resume` continues: the newest that is running or got as far as a session file."""
    tasks = (job for job in jobs if job.kind == "rescue")
    return next((job for job in tasks if job.status == "running" or os.path.isfile(job.session_file or "")), None)


def _jobs_dir(workspace: str) -> str:
    return os.path.join(workspace_dir(workspace), "jobs")


def _read(folder: str) -> Job | None:
    path = os.path.join(folder, "job.json")
    record = read_record(path)
    if record is None:
        return None
    try:
        return Job(**{item.name: record[item.name] for item in fields(Job) if item.name in record})
    except TypeError:
        raise failure("state-damaged", f"{path} is damaged", hint="delete it") from None


def _has_worker(folder: str) -> bool:
    return native.is_locked(os.path.join(folder, "alive"))


def _prune(workspace: str) -> None:
    jobs = listing(workspace)[0]
    resumable = last_task(jobs)
    for rank, job in enumerate(jobs, 1):
        is_old = rank >= KEPT_JOBS or datetime.now(UTC) - datetime.fromisoformat(job.created_at) > KEPT_FOR
        if is_old and job.status != "running" and job is not resumable:
            shutil.rmtree(job.folder, ignore_errors=True)
            job.remove_temp_folder()


NO_REVIEW: dict[str, Any] = {"verdict": None, "summary": None, "findings": [], "next_steps": []}


def job_json(job: Job) -> dict[str, Any]:
    """A review's fields are at the top level. A failed review has them too, with empty values."""
    data = asdict(job)
    review = data.pop("review")
    return data if job.kind == "rescue" else data | (review or NO_REVIEW)


def answer_text(job: Job) -> str:
    review = job.review
    if review is None:
        return job.text.strip()
    verdict = f"Verdict: {review['verdict']}"
    if any(warning["code"] == "diff-too-large" for warning in job.warnings):
        verdict += " (on a part of the diff)"
    paragraphs = [verdict, review["summary"]]
    for number, finding in enumerate(review["findings"], 1):
        place = ":".join(str(part) for part in (finding["file"], finding["line"]) if part)
        heading = " ".join(filter(None, [finding["severity"] and f"[{finding['severity']}]", place, finding["title"]]))
        details = filter(None, [finding["body"], finding["recommendation"] and f"Fix: {finding['recommendation']}"])
        paragraphs.append("\n".join([f"{number}. {heading}", *(textwrap.indent(text, "   ") for text in details)]))
    if review["next_steps"]:
        paragraphs.append("\n".join(["Next steps:", *(f"- {step}" for step in review["next_steps"])]))
    return "\n\n".join(filter(None, paragraphs))


def result_text(job: Job) -> str:
    return "\n\n".join(filter(None, [answer_text(job), status_text(job)]))


def status_text(job: Job) -> str:
    heading = f"Job {job.id} ({job.kind}): {job.status}"
    if job.activity:
        heading += f", {job.activity}"
    lines = [heading]
    lines += [f"  changed: {name}" for name in job.changed_files]
    lines += [f"  refused: {refusal['tool']}: {refusal['reason']}" for refusal in job.refusals]
    if job.model:
        lines.append(f"  model: {job.model}")
    if job.sandbox:
        lines.append("  sandbox: on")
    if job.session_id:
        lines.append(f"  pi session: {job.session_id}")
    return "\n".join(lines)
