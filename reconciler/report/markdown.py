"""A plan as a review comment. All of the users' text stands in code, where Markdown, HTML and mentions are inert."""

import re
from collections.abc import Iterable, Iterator

from reconciler.errors import Notice
from reconciler.report.notices import notice_text
from reconciler.report.outline import SIGNS, Line, outline, summary
from reconciler.report.view import PlanView
from reconciler.secrets.redactor import scrub

_BUDGET = 55_000  # GitHub refuses a comment of over 65,536 characters
_LONGEST_LINE = 1_000  # which also bounds a fence
_VERDICTS = {"failed": "Failed: nothing was changed.", "rolled-back": "Rolled back."}


def plan_markdown(view: PlanView) -> str:
    verdict = _VERDICTS.get(view.status) or summary(view)
    blocks = ["### pi-reconciler plan", f"**{verdict}**"]
    parts = [
        *_notices("Errors", view.errors),
        *_notices("Conflicts", view.conflicts),
        *_notices("Violations", view.violations),
        *((f"#### {section}", "diff", list(_changes(lines))) for section, lines in outline(view).items()),
        *_notices("Skipped", view.skipped),
        *_notices("Warnings", view.warnings),
    ]
    left = _BUDGET
    for heading, language, lines in parts:
        text = "\n".join(map(_clipped, scrub("\n".join(lines)).split("\n")))
        if len(text) > left:
            text = text[: max(left, 0)].rpartition("\n")[0] + "\n(cut short: run the plan to see the rest)"
        fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
        left -= len(text) + 2 * len(fence)
        blocks += [heading, f"{fence}{language}\n{text}\n{fence}"]
    return "\n\n".join(blocks)


def _clipped(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + "..."


def _changes(lines: list[Line]) -> Iterator[str]:
    for line in lines:
        sign = SIGNS[line.action].replace("~", "!")  # which GitHub colours
        head = f"{sign} {line.address}" + f": {line.what}" * bool(line.what) + f"  ({line.notes})" * bool(line.notes)
        yield head.replace("\n", "\\n")  # a name must not pass for another line of the plan
        yield from (
            f"{detail[:1]}     {detail[1:]}" if detail[:1] in "+-" else f"     {detail}" for detail in line.details
        )


def _notices(heading: str, notices: Iterable[Notice]) -> list[tuple[str, str, list[str]]]:
    lines = list(map(notice_text, notices))
    return [(f"#### {heading}", "text", lines)] if lines else []
