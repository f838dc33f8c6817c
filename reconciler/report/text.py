"""A plan for people: as lines with their colours for a terminal, or as Markdown for a review comment."""

from collections.abc import Iterable, Iterator, Sequence

from reconciler.report.new_code import can_run_lines
from reconciler.report.notices import notice_text, wrapped
from reconciler.report.outline import SIGNS, Line, one_line, outline, summary, your_defaults
from reconciler.report.view import PlanView
from reconciler.secrets.redactor import mask_text, scrub
from reconciler.system.errors import Notice
from reconciler.system.wording import clipped, fenced

Styled = tuple[str, str | None]
COLOURS = {"+": "green", "~": "yellow", "-": "red", "<": "cyan", "@": "cyan"}
_CAN_RUN = "What can run"
_WIDTH = 80
_REMEDIES = {"reload": "/reload", "restart": "a restart"}


def plan_lines(view: PlanView, *, verbose: bool = False) -> Iterator[Styled]:
    for section, lines in outline(view, verbose=verbose).items():
        yield from block(section, [styled for line in lines for styled in _change_lines(line)])
    yield from block("Sources that moved", [(f"  {one_line(line)}", None) for line in view.moved_sources])
    yield from block(_CAN_RUN, [(f"  {line}", "yellow") for line in can_run_lines(view.can_run)])
    for address, code in view.code(verbose=verbose).items():
        heading = f"{'New code' if address in view.new_code else 'Changed text'} in {one_line(address)}"
        yield from block(heading, [(f"  {line}", COLOURS.get(line[0])) for line in code])
    if view.yours:
        advice = f"`{view.keep_command} ADDRESS` keeps one; `reconcile --reset ADDRESS` takes one back."
        yield from block("Yours", [(f"  {one_line(line)}", None) for line in (*your_defaults(view), advice)])
    yield from notice_lines("Skipped", view.skipped, None)
    yield from notice_lines("Warnings", view.warnings, "yellow")
    yield from notice_lines("Conflicts", view.conflicts, "red")
    yield from notice_lines("Violations", view.violations, "red")


def block(heading: str, lines: Sequence[Styled]) -> list[Styled]:
    """Lines between a heading and a blank line; nothing where there are none."""
    return [(heading, "bold"), *lines, ("", None)] if lines else []


def advice_lines(view: PlanView) -> Iterator[Styled]:
    if view.has_pi and view.status not in ("failed", "rolled-back") and view.running_pi_needs:
        needs = "will need" if view.status == "pending" else "needs"
        yield f"A running pi {needs} {_REMEDIES[view.running_pi_needs]}.", None
    if view.run and view.status != "rolled-back" and any(change.get("displaces") for change in view.changes):
        yield (
            f"What this replaced is kept: `{view.rollback_command}` brings it back, and undoes any later run too.",
            None,
        )
    if any("edited" in change for change in view.changes):
        if view.status == "pending":
            yield f"An apply overwrites what was edited here. To keep it, run `{view.keep_command}`.", None
        elif view.run and view.status != "rolled-back":
            yield f"To keep what was edited here, roll back and run `{view.keep_command}`.", None


def _change_lines(line: Line) -> Iterator[Styled]:
    sign, indent = SIGNS[line.action], "  " + "    " * line.depth
    whole = f"{indent}{sign} {line.text}"
    if len(whole) <= _WIDTH or line.is_whole or not line.what:
        yield whole, COLOURS.get(sign)
    else:
        yield f"{indent}{sign} {line._replace(what='').text}", COLOURS.get(sign)
        yield f"{indent}    {one_line(line.what)}", COLOURS.get(sign)
    for detail in line.details:
        yield f"{indent}    {detail}".rstrip(), COLOURS.get(detail[:1])


def notice_lines(heading: str, notices: Iterable[Notice], colour: str | None) -> list[Styled]:
    lines = [line for notice in notices for line in mask_text(notice_text(notice)).split("\n")]
    return block(heading, [(piece, colour) for line in lines for piece in wrapped("  " + line, _WIDTH)])


_BUDGET = 55_000  # GitHub refuses a comment of over 65,536 characters
_LONGEST_LINE = 1_000  # which also bounds a fence
_VERDICTS = {"failed": "Failed: nothing was changed.", "rolled-back": "Rolled back."}


def plan_markdown(views: list[PlanView], *, verbose: bool = False) -> str:
    """All of the users' text stands in code, where Markdown, HTML and mentions are inert."""
    return "\n\n".join(_markdown_of(each, _BUDGET // len(views), verbose) for each in views)


def _markdown_of(view: PlanView, left: int, verbose: bool) -> str:
    verdict = _VERDICTS.get(view.status) or summary(view)
    blocks = ["### pi-reconciler plan" + (view.setup and f" for the setup `{view.setup}`"), f"**{verdict}**"]
    sections = outline(view, verbose=verbose)
    # What comes last is the first to be cut short.
    parts: list[tuple[str, str, Iterable[str]]] = [
        ("Errors", "text", map(notice_text, view.errors)),
        ("Conflicts", "text", map(notice_text, view.conflicts)),
        ("Violations", "text", map(notice_text, view.violations)),
        ("Warnings", "text", map(notice_text, view.warnings)),
        (_CAN_RUN, "text", can_run_lines(view.can_run)),
        ("Sources that moved", "text", map(one_line, view.moved_sources)),
        *((section, "diff", _changes(lines)) for section, lines in sections.items()),
        ("Skipped", "text", map(notice_text, view.skipped)),
        ("New code", "diff", _code(view, verbose=verbose)),
    ]
    for heading, language, given in parts:
        if not (lines := list(given)):
            continue
        text = "\n".join(clipped(line, _LONGEST_LINE) for line in scrub("\n".join(lines)).split("\n"))
        if len(text) > left:
            text = text[: max(left, 0)].rpartition("\n")[0] + "\n(cut short: run the plan to see the rest)"
        blocks += [f"#### {heading}", fenced(text, language)]
        left -= len(blocks[-1])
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


def _code(view: PlanView, *, verbose: bool) -> Iterator[str]:
    for address, lines in view.code(verbose=verbose).items():
        yield f"@@ {one_line(address)} @@"
        yield from lines
