"""Plain `reconcile`, and what the commands that plan share: their flags, printing a plan, and the exit code."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import click

from reconciler.cli import output
from reconciler.engine.model.ownership import Subset
from reconciler.planning.plan import dry_run
from reconciler.planning.planned import Request
from reconciler.planning.scope import aim
from reconciler.planning.selection import Choice
from reconciler.report import text
from reconciler.report.outline import SIGNS, one_line, summary, things_not_done
from reconciler.report.things import Entry
from reconciler.report.view import PlanView, Show
from reconciler.sections.context import Network
from reconciler.system.errors import Notice, ReconcileError
from reconciler.system.wording import first_lines
from reconciler.workflows.questions import Answers, Ask, Topic
from reconciler.workflows.setups import across

MoreLines = Callable[[Entry], Iterable[text.Styled]]  # A command's own lines, from the view's `profile`.
_DIFF_LINES = 40
_MOST_NEW_TEXTS = 10  # With more changed files than this, as after an import, a new one is only named.


class Flags(NamedTuple):
    """The options that several of these commands take. Where one lacks an option, its default here applies."""

    agent_dir: str
    as_json: bool = False
    form: str | None = None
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
    """Before a setup's first plan come the profile that is edited, what changes in it, and `more`."""

    def __init__(self, flags: Flags, more: MoreLines = lambda _: ()) -> None:
        self._more = more
        self.form, self.verbose = "json" if flags.as_json else flags.form or "text", flags.verbose
        self.shown: dict[str, set[Notice]] = {}  # The notices of each setup's plan that is already on the screen.
        self.was_asked_about = False  # A question has just shown the plans that come next.
        self._last: str | None = None  # The setup whose plan was shown last.

    def show_plan(self, view: PlanView) -> None:
        view = view if self.verbose else view.without_allowed()
        if self.form != "text":
            return
        # What the setups have in common is said once.
        told = {notice for setup, notices in self.shown.items() if setup != view.setup for notice in notices}
        skipped, warnings = ([each for each in kind if each not in told] for kind in (view.skipped, view.warnings))
        lines = list(text.plan_lines(replace(view, skipped=skipped, warnings=warnings), verbose=self.verbose))
        if view.setup not in self.shown:
            is_nothing_new = self.shown and not (view.profile and view.profile["changes"])
            preface = [*([] if is_nothing_new else _profile_lines(view)), *self._more(view.profile or {})]
            lines = preface + ([] if self.was_asked_about else lines)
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
            what = "Pulled, and nothing else" if view.git and view.git["pulled"] else "Nothing"
            output.say(f"{name}{what} was changed.", err=True)
        elif closing or view.status != "rolled-back":
            lines: list[text.Styled] = [(name + (closing or summary(view)), "bold")]
            if left := things_not_done(view):
                lines.append((f"Not done: {one_line(', '.join(left))}", "red"))
            output.say_masked(lines)
            return list(text.advice_lines(view))
        return []


def _profile_lines(view: PlanView) -> list[text.Styled]:
    if not view.profile:
        return []
    lines: list[text.Styled] = [(f"Profile: {view.profile['name']}", "bold")]
    for change in view.profile["changes"]:
        sign, diff = SIGNS[change["action"]], change.get("diff", "").split("\n")
        lines.append((f"  {sign} {one_line(change['file'])}", text.COLOURS[sign]))
        if change["action"] == "create" and len(view.profile["changes"]) > _MOST_NEW_TEXTS:
            continue
        for line in filter(None, first_lines(diff, _DIFF_LINES)):
            lines.append((f"      {line}".rstrip(), text.COLOURS.get(line[0])))
    return [*lines, ("", None)]


def exit_code(view: PlanView, *, check: bool = False) -> int:
    if any(each.errors or (each.conflicts and not check) for each in view.with_setups):
        return 2
    return 1 if check and any(each.status != "in-sync" or each.violations for each in view.with_setups) else 0


def reconcile(check: bool, against: str | None, **shared: Any) -> int:
    flags = Flags(**shared)
    is_dry, form = flags.dry_run or check, flags.form
    for name, value in (("--against", against), ("--os", flags.system)):
        if value and not is_dry:
            raise click.UsageError(f"{name} goes with --dry-run or --check")
    if flags.as_json and form not in (None, "json"):
        raise click.UsageError(f"--json and --format {form} contradict each other")
    request = replace(flags.request(), for_review=bool(against) or form == "markdown")
    printer = PlanPrinter(flags)

    try:
        view = _view(request, against, is_dry, printer, None if printer.form == "json" else flags.ask)
    except ReconcileError as error:
        if printer.form != "markdown":
            raise
        view = PlanView("failed", errors=list(error.notices))
    printer.finish(view)
    return exit_code(view, check=check)


def _view(request: Request, against: str | None, is_dry: bool, printer: PlanPrinter, ask: Ask | None) -> PlanView:
    if against:
        from reconciler.planning.against import plan_against

        return across(request, lambda each, _show: plan_against(each, against))
    if is_dry:
        return across(request, lambda each, _show: dry_run(each))
    from reconciler.workflows.apply import converge
    from reconciler.workflows.run import asking

    def apply(answers: Answers | None) -> PlanView:
        if answers is None:
            return across(request, lambda each, show: converge(each, show, output.progress), printer.show_plan)
        from reconciler.editing.keeping.run import apply_as_answered
        from reconciler.editing.run import edit_setups
        from reconciler.editing.session import How

        printer.was_asked_about = answers.topics == {Topic.FIRST_APPLY}

        def command(each: Request, show: Show) -> PlanView:
            return apply_as_answered(each, answers, show, _show_kept, output.progress)

        return edit_setups(request, command, How(progress=output.progress, answers=answers), printer.show_plan)

    return asking(apply, ask)


def _show_kept(view: PlanView) -> None:
    output.say_masked([*_profile_lines(view), *text.notice_lines("Not kept", view.skipped, None)])
