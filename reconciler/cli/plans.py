"""What the commands that plan share: their flags, printing a plan and its result, and the exit code."""

import sys
from typing import NamedTuple

from reconciler.cli import output
from reconciler.engine.model.ownership import Subset
from reconciler.planning.planned import Request
from reconciler.planning.scope import aim
from reconciler.planning.selection import Choice
from reconciler.report import text
from reconciler.report.outline import one_line, summary, things_not_done
from reconciler.report.view import PlanView
from reconciler.sections.context import Network
from reconciler.system.errors import Notice
from reconciler.workflows.questions import Ask


class Flags(NamedTuple):
    """The options that several of these commands take. Where one lacks an option, its default here applies."""

    agent_dir: str
    as_json: bool = False
    verbose: bool = False
    dry_run: bool = False
    no_apply: bool = False
    to: str | None = None
    files: tuple[str, ...] = ()
    project: bool = False
    repo: str | None = None
    ref: str | None = None
    signers: str | None = None
    switch: bool = False
    host: str | None = None
    user: str | None = None
    system: str | None = None
    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    reset: tuple[str, ...] = ()
    force: bool = False
    strict: bool = False
    locked: bool = False
    offline: bool = False
    no_health_check: bool = False
    yes: bool = False

    @property
    def ask(self) -> Ask | None:
        """How to ask the person at the terminal, if there is one and they want to be asked."""
        if self.yes or self.as_json or self.dry_run or not all(map(output.is_terminal, (sys.stdin, sys.stdout))):
            return None
        from reconciler.cli.asking import ask

        return ask

    def request(self, network: Network = Network.REFRESH, *, only_if_named: bool = False) -> Request:
        """`network` applies unless --offline is given. For `only_if_named`, see `aim`."""
        choice = Choice(self.files, self.repo, self.ref, self.host, self.switch, self.signers, self.user)
        return Request(
            *aim(self.agent_dir, choice, project=self.project, only_if_named=only_if_named),
            subset=Subset.of(self.only, self.skip, self.reset),
            system=self.system,
            network=Network.OFFLINE if self.offline else network,
            force=self.force,
            strict=self.strict,
            locked=self.locked,
            health_check=not self.no_health_check,
        )


class PlanPrinter:
    def __init__(self, form: str, *, verbose: bool = False) -> None:
        self.form, self.verbose = form, verbose
        self.shown: set[Notice] | None = None  # the warnings of the plan that is already on the screen
        self._conflicts_shown: set[Notice] = set()
        self.was_asked_about = False  # A question has just shown the plan that comes next.

    def show_plan(self, view: PlanView) -> None:
        view = view if self.verbose else view.without_allowed()
        if self.form == "text":
            if self.shown is not None:
                output.say("Something changed meanwhile, so this was planned again:\n")
            if self.shown is not None or not self.was_asked_about:
                output.say_masked(text.plan_lines(view, verbose=self.verbose))
            self.shown, self._conflicts_shown = set(view.warnings), set(view.conflicts)

    def finish(self, view: PlanView, closing: str | None = None) -> None:
        whole, view = view, view if self.verbose else view.without_allowed()
        if self.form == "json":
            output.say_json(whole.to_json())
        elif self.form == "markdown":
            output.say_masked([(text.plan_markdown(view, verbose=self.verbose), None)])
        else:
            self._finish_text(view, closing)
        output.annotate("warning", view.warnings)
        output.annotate("error", view.errors + view.conflicts)

    def _finish_text(self, view: PlanView, closing: str | None) -> None:
        if self.shown is None:
            self.show_plan(view)
        output.say_notices("warning", [notice for notice in view.warnings if notice not in (self.shown or ())])
        late = [notice for notice in view.conflicts if notice not in self._conflicts_shown]
        output.say_notices("error", view.errors + late)
        if view.status == "failed":
            has_pulled = view.git and view.git["pulled"]
            output.say("Pulled, and nothing else was changed." if has_pulled else "Nothing was changed.", err=True)
        elif closing or view.status != "rolled-back":
            lines: list[text.Styled] = [(closing or summary(view), "bold")]
            if left := things_not_done(view):
                lines.append((f"Not done: {one_line(', '.join(left))}", "red"))
            output.say_masked([*lines, *text.advice_lines(view)])


def exit_code(view: PlanView, *, check: bool = False) -> int:
    if view.errors or (view.conflicts and not check):
        return 2
    return 1 if check and (view.status != "in-sync" or view.violations) else 0
