"""`reconcile` with no subcommand: an apply or a dry run."""

import gc
import os
from dataclasses import replace
from typing import Any

import click

from reconciler.cli import output
from reconciler.cli.plans import Flags, PlanPrinter, exit_code
from reconciler.planning.plan import dry_run
from reconciler.report.view import PlanView
from reconciler.system.errors import ReconcileError


def reconcile(check: bool, against: str | None, form: str | None, owns_process: bool, **shared: Any) -> int:
    flags = Flags(**shared)
    is_dry = flags.dry_run or check
    for name, value in (("--against", against), ("--os", flags.system)):
        if value and not is_dry:
            raise click.UsageError(f"{name} goes with --dry-run or --check")
    if flags.as_json and form not in (None, "json"):
        raise click.UsageError(f"--json and --format {form} contradict each other")
    request = replace(flags.request(), for_review=bool(against) or form == "markdown")
    printer = PlanPrinter("json" if flags.as_json else form or "text", verbose=flags.verbose)

    def print_and_leave(view: PlanView) -> None:
        """A dry run has nothing to tidy up, and freeing its plan object by object would add about a tenth to it."""
        printer.finish(view)
        os._exit(exit_code(view, check=check))

    gc.disable()  # All that a plan allocates is in use until it ends.
    try:
        if against:
            from reconciler.planning.against import plan_against

            view = plan_against(request, against)
        elif is_dry:
            view = dry_run(request, print_and_leave if owns_process else None)
        else:
            from reconciler.workflows.apply import converge

            view = converge(request, printer.show_plan, output.progress)
    except ReconcileError as error:
        if printer.form != "markdown":
            raise
        view = PlanView("failed", errors=list(error.notices))
    finally:
        gc.enable()
    printer.finish(view)
    return exit_code(view, check=check)
