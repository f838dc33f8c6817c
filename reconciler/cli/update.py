from collections.abc import Iterator

import click

from reconciler.cli import editing, options, output
from reconciler.report.text import Styled
from reconciler.report.view import Entry
from reconciler.workflows.editing.run import How
from reconciler.workflows.editing.update import Wanted, update


@click.command("update")
@click.argument("addresses", nargs=-1, metavar="[ADDRESS]...")
@click.option("--latest", is_flag=True, help="Move the profile's own pins too, pi's included.")
@click.option("--no-verify", is_flag=True, help="Do not try the updates in a throwaway home first.")
@options.files_option
@options.project_option
@editing.dry_run_option
@options.verbose_option
@editing.no_apply_option
@editing.no_health_check_option
@options.json_option
@options.agent_dir_option
def command(
    addresses: tuple[str, ...],
    latest: bool,
    no_verify: bool,
    files: tuple[str, ...],
    project: bool,
    dry_run: bool,
    verbose: bool,
    no_apply: bool,
    no_health_check: bool,
    as_json: bool,
    agent_dir: str,
) -> int:
    """Move pi.lock to the newest releases that the profile allows, prove them on a real pi, and apply them.

    An update that fails the proof is held back and named with pi's message, the others are taken, and the exit code
    is 2. A dry run proves nothing.
    """
    request = editing.request_for(agent_dir, files, project=project, health_check=not no_health_check)
    printer, wanted = editing.EditPrinter(as_json, _updates, verbose=verbose), Wanted(addresses, latest, not no_verify)
    view = update(request, wanted, How(dry_run, not no_apply), printer.show_plan, output.progress)
    return printer.conclude(view, "Nothing to update." if latest else "Nothing to update without --latest.")


def _updates(profile: Entry) -> Iterator[Styled]:
    if not profile.get("updates"):
        return
    yield "Updates", "bold"
    for each in profile["updates"]:
        move = f"{each['address']}: {editing.short(each.get('before', 'none'))} -> {editing.short(each['after'])}"
        yield (f"  ~ {move}", "yellow") if each["taken"] else (f"  ! {move}  (held back)", "red")
    yield "", None
