import click

from reconciler.cli import options, output
from reconciler.cli.plans import PlanPrinter, exit_code
from reconciler.errors import Notice, ReconcileError
from reconciler.report.view import PlanView
from reconciler.workflows.plan import Request
from reconciler.workflows.scope import aim
from reconciler.workflows.selection import Choice
from reconciler.workflows.validate import validate


@click.command("validate")
@click.argument("profiles", nargs=-1, type=click.Path(), metavar="[PROFILE]...")
@options.files_option
@options.project_option
@options.strict_option
@options.locked_option
@options.host_option
@options.user_option
@options.os_option
@options.json_option
@options.agent_dir_option
def command(
    profiles: tuple[str, ...],
    files: tuple[str, ...],
    project: bool,
    strict: bool,
    locked: bool,
    host: str | None,
    user: str | None,
    system: str | None,
    as_json: bool,
    agent_dir: str,
) -> int:
    """Check a profile alone: no pi, agent directory or network.

    Only a base from git is fetched, where the cache lacks it.

    Each PROFILE is checked by itself, as pre-commit passes them; files named with -f are layers of one profile.
    """
    stacks = [(profile,) for profile in profiles] + [files] * (bool(files) or not profiles)
    total = PlanView("in-sync")
    for stack in stacks:
        errors: list[Notice]
        try:
            target, choice = aim(agent_dir, Choice(stack, host=host, user=user), project=project)
            view = validate(Request(target, choice, system=system, strict=strict, locked=locked))
            total.skipped += view.skipped
            total.warnings += view.warnings
            errors = view.errors
        except ReconcileError as error:
            errors = list(error.notices)
        total.errors += errors
    total.status = "failed" if total.errors else "in-sync"
    if total.errors and not as_json:
        PlanPrinter("text").show_plan(total)
        output.say_notices("error", total.errors)
        output.annotate("error", total.errors)
    else:
        PlanPrinter("json" if as_json else "text").finish(total, "The profile is valid.")
    return exit_code(total)
