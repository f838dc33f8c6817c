"""`reconcile sync`."""

from dataclasses import replace

import click

from reconciler.cli import editing, keep, options
from reconciler.sections.context import Network
from reconciler.workflows.editing.run import How
from reconciler.workflows.keeping.model import Wishes


@click.command("sync")
@keep.new_option
@editing.to_option
@editing.dry_run_option
@options.files_option
@options.project_option
@options.offline_option
@editing.no_health_check_option
@options.json_option
@options.agent_dir_option
def command(
    new: bool,
    to: str | None,
    dry_run: bool,
    files: tuple[str, ...],
    project: bool,
    offline: bool,
    no_health_check: bool,
    as_json: bool,
    agent_dir: str,
) -> int:
    """Keep this machine's edits, then apply the profile. No edit is ever overwritten."""
    request = editing.request_for(agent_dir, files, project=project, offline=offline, health_check=not no_health_check)
    if not offline:
        request = replace(request, network=Network.REFRESH)
    return keep.run(request, Wishes(new=new, then_apply=True), How(dry_run, to=to), as_json)
