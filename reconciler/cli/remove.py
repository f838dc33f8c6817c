from functools import partial

import click

from reconciler.cli import editing, options, output
from reconciler.workflows.editing.remove import remove
from reconciler.workflows.editing.run import How, edit_profile


@click.command("remove")
@click.argument("addresses", nargs=-1, required=True, metavar="ADDRESS...")
@options.files_option
@options.project_option
@editing.dry_run_option
@options.verbose_option
@editing.no_apply_option
@editing.no_health_check_option
@options.offline_option
@options.json_option
@options.agent_dir_option
def command(
    addresses: tuple[str, ...],
    files: tuple[str, ...],
    project: bool,
    dry_run: bool,
    verbose: bool,
    no_apply: bool,
    no_health_check: bool,
    offline: bool,
    as_json: bool,
    agent_dir: str,
) -> int:
    """Take each ADDRESS, such as skills/review, out of the profile and off this machine.

    No source file is deleted: what a glob matches is excluded. `reconcile rollback` undoes both sides.
    """
    request = editing.request_for(agent_dir, files, project=project, offline=offline, health_check=not no_health_check)
    printer, how = editing.EditPrinter(as_json, verbose=verbose), How(dry_run, not no_apply)
    return printer.conclude(edit_profile(request, partial(remove, addresses), how, printer.show_plan, output.progress))
