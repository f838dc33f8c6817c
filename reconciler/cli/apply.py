"""`reconcile` with no subcommand: an apply or a dry run."""

from dataclasses import replace
from typing import Any

import click

from reconciler.cli import output
from reconciler.cli.plans import Flags, PlanPrinter, exit_code
from reconciler.planning.plan import dry_run
from reconciler.planning.planned import Request
from reconciler.report.view import PlanView, Show
from reconciler.system.errors import ReconcileError
from reconciler.workflows.questions import Answers, Ask, Topic
from reconciler.workflows.setups import across


def reconcile(check: bool, against: str | None, form: str | None, **shared: Any) -> int:
    flags = Flags(**shared)
    is_dry = flags.dry_run or check
    for name, value in (("--against", against), ("--os", flags.system)):
        if value and not is_dry:
            raise click.UsageError(f"{name} goes with --dry-run or --check")
    if flags.as_json and form not in (None, "json"):
        raise click.UsageError(f"--json and --format {form} contradict each other")
    request = replace(flags.request(), for_review=bool(against) or form == "markdown")
    printer = PlanPrinter("json" if flags.as_json else form or "text", verbose=flags.verbose)

    try:
        view = _view(request, against, is_dry, printer, None if printer.form == "json" else flags.ask)
    except ReconcileError as error:
        if printer.form != "markdown":
            raise
        view = PlanView("failed", errors=list(error.notices))
    printer.finish(view)
    return exit_code(view, check=check)


def _view(request: Request, against: str | None, is_dry: bool, printer: PlanPrinter, ask: Ask | None) -> PlanView:
    if against:
        from reconciler.planning.against import plan_against

        return across(request, lambda each, _show: plan_against(each, against))
    if is_dry:
        return across(request, lambda each, _show: dry_run(each))
    from reconciler.workflows.apply import converge
    from reconciler.workflows.run import asking

    def apply(answers: Answers | None) -> PlanView:
        if answers is None:
            return across(request, lambda each, show: converge(each, show, output.progress), printer.show_plan)
        from reconciler.editing.keeping.applying import apply_as_answered
        from reconciler.editing.session import How
        from reconciler.editing.setups import edit_setups

        printer.was_asked_about = answers.topics == {Topic.FIRST_APPLY}

        def command(each: Request, show: Show) -> PlanView:
            return apply_as_answered(each, answers, show, _show_kept, output.progress)

        return edit_setups(request, command, How(progress=output.progress, answers=answers), printer.show_plan)

    return asking(apply, ask)


def _show_kept(view: PlanView) -> None:
    from reconciler.cli.editing import profile_lines
    from reconciler.report.text import notice_lines

    output.say_masked([*profile_lines(view), *notice_lines("Not kept", view.skipped, None)])
