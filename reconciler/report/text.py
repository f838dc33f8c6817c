"""A plan for a terminal, as lines with their colours."""

from collections.abc import Iterable, Iterator, Sequence

from reconciler.report.notices import notice_text, wrapped
from reconciler.report.outline import SIGNS, Line, one_line, outline, your_defaults
from reconciler.report.view import PlanView
from reconciler.secrets.redactor import mask_text
from reconciler.system.errors import Notice

Styled = tuple[str, str | None]
COLOURS = {"+": "green", "~": "yellow", "-": "red", "<": "cyan", "@": "cyan"}
_WIDTH = 80
_REMEDIES = {"reload": "/reload", "restart": "a restart"}


def plan_lines(view: PlanView, *, verbose: bool = False) -> Iterator[Styled]:
    for section, lines in outline(view, verbose=verbose).items():
        yield from block(section, [styled for line in lines for styled in _change_lines(line)])
    yield from block("Sources that moved", [(f"  {one_line(line)}", None) for line in view.moved_sources])
    for address, code in view.new_code.items():
        yield from block(f"New code in {one_line(address)}", [(f"  {line}", COLOURS.get(line[0])) for line in code])
    if view.yours:
        advice = f"`{view.keep_command}` keeps these; `reconcile --reset ADDRESS` takes one back."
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


def notice_lines(heading: str, notices: Iterable[Notice], colour: str | None) -> list[Styled]:
    lines = [line for notice in notices for line in mask_text(notice_text(notice)).split("\n")]
    return block(heading, [(piece, colour) for line in lines for piece in wrapped("  " + line, _WIDTH)])
