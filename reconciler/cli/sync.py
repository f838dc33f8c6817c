"""`reconcile sync`."""

from typing import Any

import click

from reconciler.cli import keep
from reconciler.editing.edits import Wishes


@click.command("sync")
@keep.shared_options
def command(**shared: Any) -> int:
    """Keep this machine's edits, then apply the profile. No edit is ever overwritten."""
    return keep.run(Wishes(then_apply=True), **shared)
