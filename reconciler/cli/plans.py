"""Printing a plan and its result in the format asked for, and the exit code that goes with them."""

from reconciler.cli import output
from reconciler.errors import Notice
from reconciler.report import text
from reconciler.report.outline import one_line, summary, things_not_done
from reconciler.report.view import PlanView


class PlanPrinter:
    def __init__(self, form: str, *, verbose: bool = False) -> None:
        self.form, self.verbose = form, verbose
        self.shown: set[Notice] | None = None  # the warnings of the plan that is already on the screen

    def show_plan(self, view: PlanView) -> None:
        if self.form == "text":
            if self.shown is not None:
                output.say("Something changed meanwhile, so this was planned again:\n")
            output.say_masked(text.plan_lines(view, verbose=self.verbose))
            self.shown = set(view.warnings)

    def finish(self, view: PlanView, closing: str | None = None) -> None:
        if self.form == "json":
            output.say_json(view.to_json())
        elif self.form == "markdown":
            from reconciler.report.markdown import plan_markdown

            output.say_masked([(plan_markdown(view, verbose=self.verbose), None)])
        else:
            self._finish_text(view, closing)
        output.annotate("warning", view.warnings)
        output.annotate("error", view.errors + view.conflicts)

    def _finish_text(self, view: PlanView, closing: str | None) -> None:
        if self.shown is None:
            self.show_plan(view)
        output.say_notices("warning", [notice for notice in view.warnings if notice not in (self.shown or ())])
        output.say_notices("error", view.errors)
        if view.status == "failed":
            output.say("Nothing was changed.", err=True)
        elif closing or view.status != "rolled-back":
            lines: list[text.Styled] = [(closing or summary(view), "bold")]
            if left := things_not_done(view):
                lines.append((f"Not done: {one_line(', '.join(left))}", "red"))
            output.say_masked([*lines, *text.advice_lines(view)])


def exit_code(view: PlanView, *, check: bool = False) -> int:
    if view.errors or (view.conflicts and not check):
        return 2
    return 1 if check and (view.status != "in-sync" or view.violations) else 0
