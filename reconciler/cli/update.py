from typing import Any

import click

from reconciler import git
from reconciler.cli import editing, output
from reconciler.cli.plans import Flags
from reconciler.editing.update import Wanted, update
from reconciler.report.text import Styled, block
from reconciler.report.things import Entry


@click.command("update")
@click.argument("addresses", nargs=-1, metavar="[ADDRESS]...")
@click.option("--latest", is_flag=True, help="Move the profile's own pins too, pi's included.")
@click.option("--no-verify", is_flag=True, help="Do not try the updates in a throwaway home first.")
@editing.no_apply_option
@editing.shared_options
def command(addresses: tuple[str, ...], latest: bool, no_verify: bool, **shared: Any) -> int:
    """Move pi.lock to the newest releases that the profile allows, prove them on a real pi, and apply them.

    An update that fails the proof is held back and named with pi's message, the others are taken, and the exit code
    is 2. A dry run proves nothing.
    """
    flags, wanted = Flags(**shared), Wanted(addresses, latest, not no_verify)
    printer = editing.EditPrinter(flags, _updates)
    view = update(editing.request_for(flags), wanted, editing.how_for(flags), printer.show_plan, output.progress)
    return printer.conclude(view, "Nothing to update." if latest else "Nothing to update without --latest.")


def _updates(profile: Entry) -> list[Styled]:
    lines = []
    for each in profile.get("updates", ()):
        move = f"{each['address']}: {git.short(each.get('before', 'none'))} -> {git.short(each['after'])}"
        lines.append((f"  ~ {move}", "yellow") if each["taken"] else (f"  ! {move}  (held back)", "red"))
    return block("Updates", lines)
