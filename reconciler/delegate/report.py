"""A job as text and as JSON."""

import textwrap
from dataclasses import asdict
from typing import Any

from reconciler.delegate.jobs import Job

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
