"""What the commands that edit the profile share: their options, their request and their report."""

import re
from collections.abc import Callable, Iterable

import click

from reconciler.cli import output
from reconciler.cli.plans import PlanPrinter, exit_code
from reconciler.report.outline import SIGNS, summary
from reconciler.report.text import Styled
from reconciler.report.view import Entry, PlanView
from reconciler.sections.context import Network
from reconciler.workflows.planned import Request
from reconciler.workflows.scope import aim
from reconciler.workflows.selection import Choice

dry_run_option = click.option("--dry-run", is_flag=True, help="Print what would change, and change nothing.")
no_apply_option = click.option("--no-apply", is_flag=True, help="Save the profile, and leave this machine as it is.")
no_health_check_option = click.option("--no-health-check", is_flag=True, help="Do not check that pi still starts.")
to_option = click.option(
    "--to", type=click.Path(), metavar="FILE", help="The profile's file that takes what is new. [default: the first]"
)
_COLOURS = {"+": "green", "~": "yellow", "-": "red", "@": "cyan"}
_DIFF_LINES = 40


def request_for(
    agent_dir: str, files: tuple[str, ...], *, project: bool = False, offline: bool = False, health_check: bool = True
) -> Request:
    """Git sources stay at the commits last applied, so that a command changes only what it was asked to."""
    network = Network.OFFLINE if offline else Network.AS_APPLIED
    target, choice = aim(agent_dir, Choice(files), project=project, only_if_named=True)
    return Request(target, choice, network=network, health_check=health_check)


class EditPrinter(PlanPrinter):
    """Prints which profile is edited, what changes in it, and then the plan."""

    def __init__(
        self, as_json: bool, more: Callable[[Entry], Iterable[Styled]] = lambda _profile: (), *, verbose: bool
    ) -> None:
        """`more` gives a command's own lines, from the view's `profile`. They come before the plan."""
        super().__init__("json" if as_json else "text", verbose=verbose)
        self._more = more

    def show_plan(self, view: PlanView) -> None:
        if self.form == "text" and self.shown is None:
            output.say_masked([*profile_lines(view), *self._more(view.profile or {})])
        super().show_plan(view)

    def conclude(self, view: PlanView, if_unchanged: str | None = None) -> int:
        """Print the result, and return the exit code.

        A command that plans only a part cannot say "in sync" of the machine, and says `if_unchanged` instead.
        """
        self.finish(view, if_unchanged if view.status == "in-sync" else _closing(view))
        is_saved_only = view.status == "pending" and view.run  # A conflict on this machine did not stop that.
        return 0 if is_saved_only and not view.errors else exit_code(view)


def profile_lines(view: PlanView) -> list[Styled]:
    if not view.profile:
        return []
    lines: list[Styled] = [(f"Profile: {view.profile['name']}", "bold")]
    for change in view.profile["changes"]:
        sign, diff = SIGNS[change["action"]], change.get("diff", "").split("\n")
        lines.append((f"  {sign} " + change["file"].replace("\n", "\\n"), _COLOURS[sign]))
        lines += [(f"      {line}".rstrip(), _COLOURS.get(line[0])) for line in diff[:_DIFF_LINES] if line]
        if len(diff) > _DIFF_LINES:
            lines.append((f"      ({len(diff) - _DIFF_LINES} more lines)", None))
    return [*lines, ("", None)]


def _closing(view: PlanView) -> str | None:
    if not (view.profile and view.profile["changes"]) or view.status in ("failed", "rolled-back"):
        return None
    if view.status == "pending" and view.run:
        return "Saved the profile. This machine is unchanged: `reconcile` applies it."
    saved = "Saved the profile." if view.run else "This would change the profile."
    return f"{saved} {summary(view)}" if view.changes or view.conflicts else saved


def short(version: str) -> str:
    """A version as it is, and a commit as people quote it."""
    return version[:12] if re.fullmatch(r"[0-9a-f]{40,64}", version) else version
