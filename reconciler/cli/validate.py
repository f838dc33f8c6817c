from typing import Any

import click

from reconciler.cli import options, output
from reconciler.cli.plans import Flags, exit_code
from reconciler.planning.validate import validate
from reconciler.report.text import plan_lines
from reconciler.report.view import PlanView
from reconciler.sections.context import Network
from reconciler.system.errors import ReconcileError
from reconciler.system.wording import counted


@click.command("validate")
@click.argument("profiles", nargs=-1, type=click.Path(), metavar="[PROFILE]...")
@options.profile_options
@options.strict_option
@options.locked_option
@options.offline_option
@options.machine_options
@options.json_and_agent_dir
def command(profiles: tuple[str, ...], files: tuple[str, ...], as_json: bool, **shared: Any) -> int:
    """Check a profile alone, with no pi or agent directory.

    It uses the network only to fetch a base from git that is not cached yet.

    Each PROFILE is checked by itself, as pre-commit passes them; files named with -f are layers of one profile.
    """
    stacks: list[tuple[str, ...]] = [(profile,) for profile in profiles]
    if files or not profiles:
        stacks.append(files)
    total = PlanView("in-sync")
    for stack in stacks:
        try:
            view = validate(Flags(files=stack, **shared).request(Network.IF_MISSING))
        except ReconcileError as error:
            view = PlanView("failed", errors=list(error.notices))
        if not as_json:
            _print(view.without_allowed(), total, " + ".join(stack) if len(stacks) > 1 else "")
        total.skipped += view.skipped
        total.warnings += view.warnings
        total.allowed += view.allowed
        total.errors += view.errors
    total.status = "failed" if total.errors else "in-sync"
    if as_json:
        output.say_json(total.to_json())
    output.annotate("warning", dict.fromkeys(total.without_allowed().warnings))
    output.annotate("error", dict.fromkeys(total.errors))
    return exit_code(total)


def _print(view: PlanView, earlier: PlanView, name: str) -> None:
    """Profiles often share a base, whose skips and warnings are told once. `name` is given where there are several."""
    told = {*earlier.skipped, *earlier.warnings}
    skipped = [notice for notice in view.skipped if notice not in told]
    warnings = [notice for notice in view.warnings if notice not in told]
    if name:
        found = [f"{len(view.skipped)} skipped"] if view.skipped else []
        found += [
            counted(len(each), noun) for noun, each in (("warning", view.warnings), ("error", view.errors)) if each
        ]
        output.say(f"{name}: {', '.join(['not valid' if view.errors else 'valid', *found])}.", colour="bold")
    output.say_masked(plan_lines(PlanView(skipped=skipped, warnings=warnings)))
    output.say_notices("error", view.errors)
    if not (name or view.errors):
        output.say("The profile is valid.", colour="bold")
