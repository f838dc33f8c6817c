"""Printing what the delegate commands have to say."""

from collections.abc import Iterable
from typing import Any

from reconciler.cli import output
from reconciler.delegate.jobs import Job
from reconciler.delegate.report import job_json, result_text, status_text
from reconciler.report.notices import notice_json
from reconciler.secrets.redactor import mask_value
from reconciler.system.errors import Notice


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
