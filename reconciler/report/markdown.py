"""A plan as a review comment. All of the users' text stands in code, where Markdown, HTML and mentions are inert."""

import re
from collections.abc import Iterable, Iterator

from reconciler.report.notices import notice_text
from reconciler.report.outline import SIGNS, Line, one_line, outline, summary
from reconciler.report.view import PlanView
from reconciler.secrets.redactor import scrub
from reconciler.system.errors import Notice
from reconciler.system.wording import clipped

Part = tuple[str, str, list[str]]  # A heading, the language of its code block, and the lines.
_BUDGET = 55_000  # GitHub refuses a comment of over 65,536 characters
_LONGEST_LINE = 1_000  # which also bounds a fence
_VERDICTS = {"failed": "Failed: nothing was changed.", "rolled-back": "Rolled back."}


def plan_markdown(view: PlanView, *, verbose: bool = False) -> str:
    verdict = _VERDICTS.get(view.status) or summary(view)
    blocks = ["### pi-reconciler plan", f"**{verdict}**"]
    sections = outline(view, verbose=verbose)
    # What comes last is the first to be cut short.
    parts = [
        *_notices("Errors", view.errors),
        *_notices("Conflicts", view.conflicts),
        *_notices("Violations", view.violations),
        *_notices("Warnings", view.warnings),
        *_part("Sources that moved", "text", map(one_line, view.moved_sources)),
        *((f"#### {section}", "diff", list(_changes(lines))) for section, lines in sections.items()),
        *_notices("Skipped", view.skipped),
        *_part("New code", "diff", _code(view)),
    ]
    left = _BUDGET
    for heading, language, lines in parts:
        text = "\n".join(clipped(line, _LONGEST_LINE) for line in scrub("\n".join(lines)).split("\n"))
        if len(text) > left:
            text = text[: max(left, 0)].rpartition("\n")[0] + "\n(cut short: run the plan to see the rest)"
        fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
        left -= len(text) + 2 * len(fence)
        blocks += [heading, f"{fence}{language}\n{text}\n{fence}"]
    return "\n\n".join(blocks)


def _changes(lines: list[Line]) -> Iterator[str]:
    """GitHub colours a line by its first character, so the sign comes before any indent."""
    for line in lines:
        sign, indent = SIGNS[line.action].replace("~", "!"), "    " * line.depth
        yield f"{sign} {indent}{line.text}"
        for detail in line.details:
            if detail.startswith(("+", "-")):
                yield f"{detail[0]}     {indent}{detail[1:]}"
            else:
                yield f"     {indent}{detail}"


def _code(view: PlanView) -> Iterator[str]:
    for address, lines in view.new_code.items():
        yield f"@@ {one_line(address)} @@"
        yield from lines


def _notices(heading: str, notices: Iterable[Notice]) -> list[Part]:
    return _part(heading, "text", map(notice_text, notices))


def _part(heading: str, language: str, lines: Iterable[str]) -> list[Part]:
    listed = list(lines)
    return [(f"#### {heading}", language, listed)] if listed else []
