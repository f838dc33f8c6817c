"""What the commands that plan share: their flags, printing a plan and its result, and the exit code."""

import sys
from collections.abc import Callable
from dataclasses import replace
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
        from reconciler.cli.asking import Asker

        return Asker()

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
        self.shown: dict[str, set[Notice]] = {}  # The notices of each setup's plan that is already on the screen.
        self.was_asked_about = False  # A question has just shown the plans that come next.
        self._last: str | None = None  # The setup whose plan was shown last.

    def preface(self, view: PlanView) -> list[text.Styled]:
        """What comes before a setup's first plan."""
        return []

    def show_plan(self, view: PlanView) -> None:
        view = view if self.verbose else view.without_allowed()
        if self.form != "text":
            return
        # What the setups have in common is said once.
        told = {notice for setup, notices in self.shown.items() if setup != view.setup for notice in notices}
        skipped, warnings = ([each for each in kind if each not in told] for kind in (view.skipped, view.warnings))
        lines = list(text.plan_lines(replace(view, skipped=skipped, warnings=warnings), verbose=self.verbose))
        if view.setup not in self.shown:
            lines = self.preface(view) + ([] if self.was_asked_about else lines)
        if view.setup == self._last and not view.follows_an_edit:
            output.say("Something changed meanwhile, so this was planned again:\n")
        elif view.setup and lines:
            output.say(f"== Setup {view.setup}\n", colour="bold")
        output.say_masked(lines)
        self.shown[view.setup], self._last = {*view.skipped, *view.warnings, *view.conflicts}, view.setup

    def finish(self, view: PlanView, closing: Callable[[PlanView], str | None] = lambda _view: None) -> None:
        """`closing` gives a setup's last line, where that is not just the summary."""
        views = [each if self.verbose else each.without_allowed() for each in view.with_setups]
        if self.form == "json":
            output.say_json(view.to_json())
        elif self.form == "markdown":
            output.say_masked([(text.plan_markdown(views, verbose=self.verbose), None)])
        else:
            for each in views:
                if each.setup not in self.shown:
                    self.show_plan(each)
            advice = [line for each in views for line in self._finish_text(each, closing(each))]
            output.say_masked(dict.fromkeys(advice))
        output.annotate("warning", dict.fromkeys(notice for each in views for notice in each.warnings))
        output.annotate("error", [notice for each in views for notice in each.errors + each.conflicts])

    def _finish_text(self, view: PlanView, closing: str | None) -> list[text.Styled]:
        """Returns the advice, which comes after the last setup."""
        shown = self.shown[view.setup]
        name, where = (f"{view.setup}: ", f" in setup {view.setup}") if view.setup else ("", "")
        output.say_notices(f"warning{where}", [notice for notice in view.warnings if notice not in shown])
        output.say_notices(f"error{where}", view.errors + [notice for notice in view.conflicts if notice not in shown])
        if view.status == "failed":
            has_pulled = view.git and view.git["pulled"]
            output.say(
                name + ("Pulled, and nothing else was changed." if has_pulled else "Nothing was changed."), err=True
            )
        elif closing or view.status != "rolled-back":
            lines: list[text.Styled] = [(name + (closing or summary(view)), "bold")]
            if left := things_not_done(view):
                lines.append((f"Not done: {one_line(', '.join(left))}", "red"))
            output.say_masked(lines)
            return list(text.advice_lines(view))
        return []


def exit_code(view: PlanView, *, check: bool = False) -> int:
    if any(each.errors or (each.conflicts and not check) for each in view.with_setups):
        return 2
    return 1 if check and any(each.status != "in-sync" or each.violations for each in view.with_setups) else 0
