from typing import Any

import click

from reconciler.cli import options, output
from reconciler.cli.plans import Flags, PlanPrinter, exit_code
from reconciler.engine.installers.base import Effects
from reconciler.planning.scope import target_of_history
from reconciler.report.things import by_thing
from reconciler.system import folders
from reconciler.system.wording import counted
from reconciler.workflows.rollback import rolling_back
from reconciler.workflows.run import preview, run


@click.command("rollback")
@click.argument("number", required=False, type=click.IntRange(min=1), metavar="[ID]")
@options.dry_run_option
@click.option("--force", is_flag=True, help="Also roll back values that were changed since.")
@options.offline_option
@options.project_option
@options.verbose_option
@options.json_and_agent_dir
def command(number: int | None, **shared: Any) -> int:
    """Return to before apply ID, by default the newest that is not yet undone.

    What you changed elsewhere since then stays. A rollback is recorded too, so it can be rolled back by its own ID.
    """
    flags = Flags(**shared)
    printer = PlanPrinter("json" if flags.as_json else "text", verbose=flags.verbose)
    target = target_of_history(flags.agent_dir, project=flags.project)
    if target.project and not flags.as_json:
        output.say(f"Project: {folders.contract_home(target.project)}\n", colour="bold")
    planner = rolling_back(number, Effects(flags.offline, output.progress), force=flags.force)
    view = preview(target, planner) if flags.dry_run else run(target, planner, printer.show_plan, output.progress)
    closing = f"Rolled back {counted(len(by_thing(view.changes)), 'change')}. The next apply follows the profile again."
    printer.finish(view, closing if view.status == "rolled-back" else None)
    return exit_code(view)
