"""Running a job in this process or in a background one, and cancelling it."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable

from reconciler.delegate import jobs, sandbox
from reconciler.delegate.jobs import Job, Order
from reconciler.pi.locate import require_pi
from reconciler.system import native, processes
from reconciler.system.errors import Notice, ReconcileError, failure

CANCEL_GRACE = 15.0  # longer than the bridge waits for pi to abort
_SECONDS_TO_DIE = 10.0


def run_here(order: Order, on_activity: Callable[[Job], None] | None = None) -> Job:
    job, alive = _create(order)
    try:
        _work(job, order, on_activity)
    finally:
        os.close(alive)
    return job


def run_detached(order: Order) -> Job:
    """The worker inherits the job's lock, so there is no moment at which the job looks dead."""
    job, alive = _create(order)
    with open(alive), tempfile.TemporaryFile(dir=job.folder) as handover, open(job.log_file, "wb") as log:
        pickle.dump((job, order), handover)
        handover.seek(0)
        command = [sys.executable, "-P", "-m", __name__]  # -P: never import from the user's folder
        options = native.OWN_GROUP | native.handing_over(alive)
        worker = subprocess.Popen(command, stdin=handover, stdout=log, stderr=log, **options)
    job.pid = worker.pid
    return job


def cancel(job: Job) -> Job:
    """Have the worker abort the run; kill it if it does not; then end whatever is left."""
    if job.status == "running":
        job.request_cancel()
        job = jobs.wait_for(job, CANCEL_GRACE)
    if job.status == "running" and job.pid:
        native.kill(job.pid)
    processes.end_marked(f"{jobs.MARK}={job.id}", native.terminate, seconds=2)  # Asked so, pi ends its own tools.
    job.remove_temp_folder()
    job = jobs.wait_for(job, _SECONDS_TO_DIE)
    if job.status == "running":
        raise failure("still-running", f"job {job.id} was told to stop, but its worker is still running")
    return job


def _create(order: Order) -> tuple[Job, int]:
    require_pi(order.agent_dir)
    if order.sandbox and (problem := sandbox.why_unavailable()):
        raise ReconcileError(problem)
    return jobs.create(order.workspace, order.kind, order.title, sandbox=order.sandbox)


def _work(job: Job, order: Order, on_activity: Callable[[Job], None] | None = None) -> None:
    with native.on_stop(job.request_cancel):
        job.pid = os.getpid()
        job.save()
        try:
            from reconciler.delegate.run import JobRun

            job.end(JobRun(job, order, on_activity).carry_out())
        except ReconcileError as error:
            job.end("failed", *error.notices)
        except Exception as error:
            job.end("failed", Notice("internal", f"{type(error).__name__}: {error}"))
            raise
        finally:
            job.remove_temp_folder()
            job.save()


if __name__ == "__main__":
    _work(*pickle.load(sys.stdin.buffer))
