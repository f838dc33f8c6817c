"""The processes and temporary files of a job. Both are found by its id, so they can go even if its worker died."""

import os
import shutil
import signal
import tempfile
import time

from reconciler.system import processes

_VARIABLE = "RECONCILE_JOB"
_SECONDS_TO_END = 2


def mark(job_id: str) -> dict[str, str]:
    """The environment variable that every process of the job inherits."""
    return {_VARIABLE: job_id}


def is_inside_job() -> bool:
    return _VARIABLE in os.environ


def temp_folder(job_id: str) -> str:
    """It is not in the job's folder, whose path is too long for the sockets that tests often make there."""
    return os.path.join(os.path.realpath(tempfile.gettempdir()), f"pi-job-{job_id}")


def remove_temp_folder(job_id: str) -> None:
    shutil.rmtree(temp_folder(job_id), ignore_errors=True)


def end_marked(job_id: str) -> None:
    """End the job's processes. SIGTERM comes first, because pi then ends its own tools."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        deadline = time.monotonic() + _SECONDS_TO_END
        signalled: set[int] = set()
        while (pids := processes.marked(f"{_VARIABLE}={job_id}")) and time.monotonic() < deadline:
            for pid in pids - signalled:
                processes.send(pid, number)
            signalled |= pids
            time.sleep(0.02)
