"""`reconcile sync`."""

from typing import Any

import click

from reconciler.cli import keep
from reconciler.editing.edits import Wishes


@click.command("sync")
@click.option("--push", is_flag=True, help="Also pull, commit the profile's files and push.")
@keep.shared_options
def command(**shared: Any) -> int:
    """Keep this machine's edits, then apply the profile. No edit is overwritten unless you say so."""
    return keep.run(Wishes(then_apply=True), **shared)
