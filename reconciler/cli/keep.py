"""`keep` and `sync`."""

from dataclasses import replace
from typing import Any

import click

from reconciler.cli import editing, options, output
from reconciler.cli.plans import Flags, PlanPrinter, exit_code
from reconciler.editing.edits import Wishes
from reconciler.editing.keeping.run import keep
from reconciler.engine.model.ownership import Pattern
from reconciler.report.outline import one_line, summary
from reconciler.report.view import PlanView
from reconciler.sections.context import Network
from reconciler.system.wording import counted, listed
from reconciler.workflows.questions import Answers
from reconciler.workflows.run import asking

_shared_options = options.together(
    click.option("--new", is_flag=True, help="Also take all that is here and not declared, as `init` would."),
    editing.to_option,
    options.offline_option,
    options.yes_option,
    editing.shared_options,
)
_NAMES_SHOWN = 12


@click.command("keep")
@click.argument("addresses", nargs=-1, metavar="[ADDRESS]...")
@click.option("--force", is_flag=True, help="In a conflict, take this machine's side.")
@_shared_options
def keep_command(addresses: tuple[str, ...], force: bool, **shared: Any) -> int:
    """Write this machine's edits into the profile.

    Without an address, that is each edit of something declared. An address names what to keep, declared or not.
    """
    return _run(Wishes(tuple(map(Pattern, addresses)), force=force), **shared)


@click.command("sync")
@click.option("--push", is_flag=True, help="Also pull, commit the profile's files and push.")
@_shared_options
def sync_command(**shared: Any) -> int:
    """Keep this machine's edits, then apply the profile. No edit is overwritten unless you say so."""
    return _run(Wishes(then_apply=True), **shared)


def _run(wishes: Wishes, *, new: bool, push: bool = False, **shared: Any) -> int:
    flags, wishes = Flags(**shared), wishes._replace(new=new)
    request, printer = editing.request_for(flags), PlanPrinter(flags)
    if wishes.then_apply and not flags.offline:
        request = replace(request, network=Network.REFRESH)

    def attempt(answers: Answers | None) -> PlanView:
        if push:
            from reconciler.editing.pushing.run import sync_and_push

            return sync_and_push(request, wishes, editing.how_for(flags, answers), printer.show_plan)
        return keep(request, wishes, editing.how_for(flags, answers), printer.show_plan)

    view = asking(attempt, flags.ask if wishes.then_apply else None)
    printer.finish(view, lambda each: _closing(each, wishes, dry_run=flags.dry_run))
    for each in view.with_setups:
        if each.undeclared and not flags.as_json:
            where = f"In setup {each.setup}" if each.setup else "Here"
            output.say_masked([(f"{where}, but not in the profile: {_listed(each.undeclared)}.", None)])
            output.say(f"`{each.keep_command} ADDRESS` takes one in, and `{each.keep_command} --new` all.")
    return exit_code(view)


def _closing(view: PlanView, wishes: Wishes, *, dry_run: bool) -> str | None:
    if view.status in ("failed", "rolled-back") or (view.conflicts and not view.git):
        return None
    left = [notice for notice in view.skipped if notice.code in ("secret", "not-kept")]
    verb = "Would keep" if dry_run else "Kept"
    sentences = [f"{verb} {_listed(view.kept)}." if view.kept else "Nothing to keep."]
    if left:
        sentences.append(f"Not kept: {_listed(['/'.join(notice.address) for notice in left])}.")
    if skipped := [notice for notice in view.skipped if notice.code == "skipped"]:
        sentences.append(f"Skipped {_listed(['/'.join(notice.address) for notice in skipped])}.")
    for verb, count in (view.git or {}).items():
        if count and verb != "committed":
            sentences.append(f"{verb.title()} {counted(count, 'commit')}.")
    is_stuck = view.errors or view.conflicts or any(notice.code == "not-pushed" for notice in view.warnings)
    if view.git and view.git["committed"] and not view.git["pushed"]:
        sentences.append("Committed, and not pushed.")
    if view.changes:
        sentences.append(summary(view))
    elif wishes.then_apply and not (left or skipped or is_stuck or view.violations):
        sentences.append("In sync." if not (dry_run and view.kept) else "Nothing to apply.")
    return " ".join(sentences)


def _listed(addresses: list[str]) -> str:
    return one_line(listed(addresses, _NAMES_SHOWN))
