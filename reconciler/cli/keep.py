"""`reconcile keep`."""

import gc
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import click

from reconciler.cli import editing, options, output
from reconciler.cli.plans import exit_code
from reconciler.engine.model.ownership import Pattern
from reconciler.report.outline import summary
from reconciler.report.view import PlanView
from reconciler.sections.context import Network
from reconciler.workflows.editing.run import How
from reconciler.workflows.keeping.model import Wishes
from reconciler.workflows.keeping.run import keep

_SHARED_OPTIONS = (
    click.option("--new", is_flag=True, help="Also take all that is here and not declared, as `init` would."),
    editing.to_option,
    editing.dry_run_option,
    options.verbose_option,
    options.files_option,
    options.project_option,
    options.offline_option,
    editing.no_health_check_option,
    options.json_option,
    options.agent_dir_option,
)
_NAMES_SHOWN = 12


def shared_options(function: Callable[..., int]) -> Callable[..., int]:
    """The options of both `keep` and `sync`, which each passes on to `run`."""
    for option in reversed(_SHARED_OPTIONS):
        function = option(function)
    return function


@click.command("keep")
@click.argument("addresses", nargs=-1, metavar="[ADDRESS]...")
@click.option("--force", is_flag=True, help="In a conflict, take this machine's side.")
@shared_options
def command(addresses: tuple[str, ...], force: bool, **shared: Any) -> int:
    """Write this machine's edits into the profile.

    Without an address, that is each edit of something declared. An address names what to keep, declared or not.
    """
    return run(Wishes(tuple(map(Pattern, addresses)), force=force), **shared)


def run(
    wishes: Wishes,
    *,
    new: bool,
    to: str | None,
    dry_run: bool,
    verbose: bool,
    files: tuple[str, ...],
    project: bool,
    offline: bool,
    no_health_check: bool,
    as_json: bool,
    agent_dir: str,
) -> int:
    request = editing.request_for(agent_dir, files, project=project, offline=offline, health_check=not no_health_check)
    if wishes.then_apply and not offline:
        request = replace(request, network=Network.REFRESH)
    wishes, how = wishes._replace(new=new), How(dry_run, to=to)
    printer = editing.EditPrinter(as_json, verbose=verbose)
    gc.disable()  # All that a plan allocates is in use until it ends.
    try:
        view = keep(request, wishes, how, printer.show_plan, output.progress)
    finally:
        gc.enable()
    printer.finish(view, _closing(view, wishes, how))
    if view.undeclared and not as_json:
        output.say_masked([(f"Here, but not in the profile: {_listed(view.undeclared)}.", None)])
        output.say(f"`{view.keep_command} ADDRESS` takes one in, and `{view.keep_command} --new` all.")
    return exit_code(view)


def _closing(view: PlanView, wishes: Wishes, how: How) -> str | None:
    if view.status in ("failed", "rolled-back") or view.conflicts:
        return None
    left = [notice for notice in view.skipped if notice.code in ("secret", "not-kept")]
    verb = "Would keep" if how.dry_run else "Kept"
    sentences = [f"{verb} {_listed(view.kept)}." if view.kept else "Nothing to keep."]
    if left:
        sentences.append(f"Not kept: {_listed(['/'.join(notice.address) for notice in left])}.")
    if view.changes:
        sentences.append(summary(view))
    elif wishes.then_apply and not (left or view.violations):
        sentences.append("In sync." if not (how.dry_run and view.kept) else "Nothing to apply.")
    return " ".join(sentences)


def _listed(addresses: list[str]) -> str:
    names = ", ".join(addresses[:_NAMES_SHOWN]).replace("\n", "\\n")
    return f"{names} and {len(addresses) - _NAMES_SHOWN} more" if len(addresses) > _NAMES_SHOWN else names
