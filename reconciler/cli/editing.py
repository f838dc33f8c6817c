"""What the commands that edit the profile share: options, request and report. `remove` needs nothing more."""

from functools import partial
from typing import Any

import click

from reconciler.cli import options, output
from reconciler.cli.plans import Flags, MoreLines, PlanPrinter, exit_code
from reconciler.editing.run import Decide, edit_profile, edit_setups
from reconciler.editing.session import How
from reconciler.planning.planned import Request
from reconciler.report.outline import summary
from reconciler.report.view import PlanView, Show
from reconciler.sections.context import Network
from reconciler.workflows.questions import Answers

to_option = click.option(
    "--to",
    type=click.Path(),
    metavar="FILE",
    help="The profile's file that takes what is new, or named. [default: the first]",
)
no_apply_option = click.option("--no-apply", is_flag=True, help="Save the profile, and leave this machine as it is.")
shared_options = options.together(
    options.profile_options,
    click.option("--dry-run", is_flag=True, help="Print what would change, and change nothing."),
    options.verbose_option,
    click.option("--no-health-check", is_flag=True, help="Do not check that pi still starts."),
    options.json_and_agent_dir,
)


def request_for(flags: Flags) -> Request:
    """Git sources stay at the commits last applied, so that a command changes only what it was asked to."""
    return flags.request(Network.AS_APPLIED, only_if_named=True)


def how_for(flags: Flags, answers: Answers | None = None) -> How:
    return How(flags.dry_run, not flags.no_apply, flags.to, output.progress, answers)


def run(
    flags: Flags, decide: Decide, more: MoreLines = lambda _: (), if_unchanged: str | None = None, *, once: bool = True
) -> int:
    """Make one edit of the profile, which then reaches every setup, and print the result. Returns the exit code.

    A command that plans only a part cannot say "in sync" of the machine, and says `if_unchanged` instead.
    """
    how, printer = how_for(flags), PlanPrinter(flags, more)

    def command(request: Request, show: Show) -> PlanView:
        return edit_profile(request, decide, how, show)

    view = edit_setups(request_for(flags), command, how, printer.show_plan, once=once)
    printer.finish(view, lambda each: if_unchanged if each.status == "in-sync" else _closing(each))
    is_saved_only = view.status == "pending" and view.run  # A conflict on this machine did not stop that.
    return 0 if is_saved_only and not any(each.errors for each in view.with_setups) else exit_code(view)


def _closing(view: PlanView) -> str | None:
    if not (view.profile and view.profile["changes"]) or view.status in ("failed", "rolled-back"):
        return None
    if view.status == "pending" and view.run:
        return "Saved the profile. This machine is unchanged: `reconcile` applies it."
    saved = "Saved the profile." if view.run else "This would change the profile."
    return f"{saved} {summary(view)}" if view.changes or view.conflicts else saved


@click.command("remove")
@click.argument("addresses", nargs=-1, required=True, metavar="ADDRESS...")
@no_apply_option
@options.offline_option
@shared_options
def remove_command(addresses: tuple[str, ...], **shared: Any) -> int:
    """Take each ADDRESS, such as skills/review, out of the profile and off this machine.

    No source file is deleted: what a glob matches is excluded. `reconcile rollback` undoes both sides.
    """
    from reconciler.editing.remove import remove

    return run(Flags(**shared), partial(remove, texts=addresses))
