"""A plan for a terminal, as lines with their colours."""

from collections.abc import Iterable, Iterator

from reconciler.errors import Notice
from reconciler.report.notices import notice_text, wrapped
from reconciler.report.outline import SIGNS, Line, one_line, outline, your_defaults
from reconciler.report.view import PlanView
from reconciler.secrets.redactor import mask_text

Styled = tuple[str, str | None]
COLOURS = {"+": "green", "~": "yellow", "-": "red", "<": "cyan", "@": "cyan"}
_WIDTH = 80
_REMEDIES = {"reload": "/reload", "restart": "a restart"}


def plan_lines(view: PlanView, *, verbose: bool = False) -> Iterator[Styled]:
    for section, lines in outline(view, verbose=verbose).items():
        yield section, "bold"
        for line in lines:
            yield from _change_lines(line)
        yield "", None
    if view.moved_sources:
        yield "Sources that moved", "bold"
        yield from ((f"  {one_line(line)}", None) for line in view.moved_sources)
        yield "", None
    for address, code in view.new_code.items():
        yield f"New code in {one_line(address)}", "bold"
        yield from ((f"  {line}", COLOURS.get(line[0])) for line in code)
        yield "", None
    if view.yours:
        yield "Yours", "bold"
        yield from ((f"  {one_line(line)}", None) for line in your_defaults(view))
        yield f"  `{view.keep_command}` keeps these; `reconcile --reset ADDRESS` takes one back.", None
        yield "", None
    yield from notice_lines("Skipped", view.skipped, None)
    yield from notice_lines("Warnings", view.warnings, "yellow")
    yield from notice_lines("Conflicts", view.conflicts, "red")
    yield from notice_lines("Violations", view.violations, "red")


def advice_lines(view: PlanView) -> Iterator[Styled]:
    if view.has_pi and view.status not in ("failed", "rolled-back") and view.running_pi_needs:
        needs = "will need" if view.status == "pending" else "needs"
        yield f"A running pi {needs} {_REMEDIES[view.running_pi_needs]}.", None
    if view.run and view.status != "rolled-back" and any(change.get("displaces") for change in view.changes):
        yield f"What this replaced is kept: `{view.rollback_command}` brings it back.", None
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


def notice_lines(heading: str, notices: Iterable[Notice], colour: str | None) -> Iterator[Styled]:
    texts = [mask_text(notice_text(notice)) for notice in notices]
    if texts:
        yield heading, "bold"
        for line in "\n".join(texts).split("\n"):
            yield from ((piece, colour) for piece in wrapped("  " + line, _WIDTH))
        yield "", None
