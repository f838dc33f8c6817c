"""`reconcile` with no subcommand: an apply or a dry run."""

import gc
import os
from typing import NamedTuple

import click

from reconciler.cli import output
from reconciler.cli.plans import PlanPrinter, exit_code
from reconciler.engine.model.ownership import Subset
from reconciler.errors import ReconcileError
from reconciler.report.view import PlanView
from reconciler.sections.context import Network
from reconciler.workflows.plan import dry_run
from reconciler.workflows.planned import Request
from reconciler.workflows.scope import aim
from reconciler.workflows.selection import Choice


class Arguments(NamedTuple):
    files: tuple[str, ...]
    project: bool
    dry_run: bool
    check: bool
    only: tuple[str, ...]
    skip: tuple[str, ...]
    reset: tuple[str, ...]
    force: bool
    switch: bool
    strict: bool
    locked: bool
    offline: bool
    no_health_check: bool
    repo: str | None
    ref: str | None
    signers: str | None
    against: str | None
    host: str | None
    user: str | None
    system: str | None
    form: str | None
    verbose: bool
    as_json: bool
    agent_dir: str


def reconcile(given: Arguments, *, owns_process: bool) -> int:
    is_dry = given.dry_run or given.check
    for name, value in (("--against", given.against), ("--os", given.system)):
        if value and not is_dry:
            raise click.UsageError(f"{name} goes with --dry-run or --check")
    if given.as_json and given.form not in (None, "json"):
        raise click.UsageError(f"--json and --format {given.form} contradict each other")
    choice = Choice(given.files, given.repo, given.ref, given.host, given.switch, given.signers, given.user)
    request = Request(
        *aim(given.agent_dir, choice, project=given.project),
        subset=Subset.of(given.only, given.skip, given.reset),
        system=given.system,
        network=Network.OFFLINE if given.offline else Network.REFRESH,
        force=given.force,
        strict=given.strict,
        locked=given.locked,
        health_check=not given.no_health_check,
        for_review=bool(given.against) or given.form == "markdown",
    )
    printer = PlanPrinter("json" if given.as_json else given.form or "text", verbose=given.verbose)

    def print_and_leave(view: PlanView) -> None:
        """A dry run has nothing to tidy up, and freeing its plan object by object would add about a tenth to it."""
        printer.finish(view)
        os._exit(exit_code(view, check=given.check))

    gc.disable()  # All that one plan allocates is in use until it ends.
    try:
        if is_dry and not given.against:
            view = dry_run(request, print_and_leave if owns_process else None)
        else:
            view = _run(request, given, printer)
    except ReconcileError as error:
        if printer.form != "markdown":
            raise
        view = PlanView("failed", errors=list(error.notices))
    finally:
        gc.enable()
    printer.finish(view)
    return exit_code(view, check=given.check)


def _run(request: Request, given: Arguments, printer: PlanPrinter) -> PlanView:
    if given.against:
        from reconciler.workflows.against import plan_against

        return plan_against(request, given.against)
    from reconciler.workflows.apply import converge

    return converge(request, printer.show_plan, output.progress)
