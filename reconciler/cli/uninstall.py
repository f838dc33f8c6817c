import click

from reconciler.cli import options, output
from reconciler.cli.plans import PlanPrinter, exit_code
from reconciler.drift.service import service_for
from reconciler.engine.installers.base import Effects
from reconciler.engine.model.location import Target
from reconciler.report.notices import notice_json
from reconciler.report.text import notice_lines
from reconciler.system import folders
from reconciler.workflows import own_files
from reconciler.workflows.uninstall import Departure, Leaving, uninstall

_NOUNS = {
    own_files.SERVICE: "the service",
    own_files.KEYS: "key files",
    own_files.CACHE: "downloads",
    own_files.PRIVATE_PI: "private pi",
    own_files.STATE: "the ledger and the history",
}


@click.command("uninstall")
@click.option("--purge", is_flag=True, help="Also delete the ledger and the history, which can hold earlier keys.")
@click.option("--force", is_flag=True, help="With --purge: also where they hold the only copy of something of yours.")
@options.dry_run_option
@options.verbose_option
@options.json_and_agent_dir
def command(purge: bool, force: bool, dry_run: bool, verbose: bool, as_json: bool, agent_dir: str) -> int:
    """Take back all that profiles put here, and remove the service, key files, caches and private pi.

    What you edited, what was here before and `default` values stay, and are named. No profile is needed.
    """
    service, printer = service_for(agent_dir), PlanPrinter("json" if as_json else "text", verbose=verbose)
    unit = service.path if service.is_installed else None
    leaving = Leaving(Target.agent(agent_dir), purge, force, unit, service.uninstall)
    departure = uninstall(leaving, Effects(False, output.progress), printer.show_plan, dry_run=dry_run)
    if as_json:
        removed = [each._asdict() for each in departure.removed]
        output.say_json(departure.view.to_json() | {"removed": removed, "kept": [*map(notice_json, departure.kept)]})
    else:
        _print(departure, printer)
    return exit_code(departure.view)


def _print(departure: Departure, printer: PlanPrinter) -> None:
    view = departure.view
    if printer.shown is None:
        printer.show_plan(view)
    if departure.removed:
        output.say("To remove" if view.status == "pending" else "Removed", colour="bold")
        for kind, path in departure.removed:
            output.say(f"  - {folders.contract_home(path)}: {_NOUNS[kind]}", colour="red")
        output.say()
    if view.status != "failed":
        output.say_masked(notice_lines("Stays", departure.kept, None))
    closings = {
        "in-sync": "There is nothing to uninstall.",
        "applied": "Uninstalled. pi-reconciler itself goes as it came, with pipx, uv or pip.",
    }
    if departure.removed and not view.changes:
        closings["pending"] = f"Plan: {len(departure.removed)} to remove, and no change to pi's setup."
    printer.finish(view, closings.get(view.status))
