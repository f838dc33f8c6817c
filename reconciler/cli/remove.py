from functools import partial
from typing import Any

import click

from reconciler.cli import editing, options, output
from reconciler.cli.plans import Flags
from reconciler.editing.remove import remove
from reconciler.editing.run import edit_profile


@click.command("remove")
@click.argument("addresses", nargs=-1, required=True, metavar="ADDRESS...")
@editing.no_apply_option
@options.offline_option
@editing.shared_options
def command(addresses: tuple[str, ...], **shared: Any) -> int:
    """Take each ADDRESS, such as skills/review, out of the profile and off this machine.

    No source file is deleted: what a glob matches is excluded. `reconcile rollback` undoes both sides.
    """
    flags = Flags(**shared)
    request, how, printer = editing.request_for(flags), editing.how_for(flags), editing.EditPrinter(flags)
    return printer.conclude(edit_profile(request, partial(remove, addresses), how, printer.show_plan, output.progress))
