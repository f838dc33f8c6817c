"""Where a machine stands: in sync, or each reason why not. `status`, `watch` and `report` all say it from here."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from reconciler import git
from reconciler.disk.trail import Trail
from reconciler.drift import stamp
from reconciler.engine.machine.live import Live
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Target
from reconciler.engine.store.state import State, unfinished_run
from reconciler.planning.plan import prepare
from reconciler.planning.planned import HELD_BACK, Planned, Request
from reconciler.planning.selection import Selection, followed
from reconciler.planning.setups import each_setup
from reconciler.report.notices import notice_json, notice_text
from reconciler.report.view import PlanView
from reconciler.secrets.redactor import scrub
from reconciler.sections.context import Network
from reconciler.system.errors import Notice, ReconcileError, failure, notices_of
from reconciler.system.setups import MAIN
from reconciler.system.wording import listed
from reconciler.workflows import setbacks
from reconciler.workflows.setbacks import HEALTH_CHECK, MISSING_REF, Setbacks

# A machine's state is the first of these that it has a reason for.
STATES = ("error", "paused", "behind", "violating", "drifted", "pending", "in-sync")


@dataclass(frozen=True)
class Standing:
    view: PlanView
    # The code of each reason is a state. They leave the machine in reports, so none quotes a file or a program.
    reasons: Sequence[Notice]
    wanted: Selection | None = None
    applied_commit: str | None = None
    newest_commit: str | None = None
    planned: Planned | None = None
    setups: Mapping[str, Standing] = field(default_factory=dict)  # In the main one's standing: the others', by name.
    news: Sequence[str] = ()  # From `watch`, where there are setups: those that it has something new to say of.

    @property
    def by_name(self) -> dict[str, Standing]:
        return {MAIN: replace(self, setups={}), **self.setups}

    @property
    def worst(self) -> Standing:
        """The setup that speaks for the machine."""
        return min((self, *self.setups.values()), key=lambda each: STATES.index(each.state))

    @property
    def state(self) -> str:
        return min((reason.code for reason in self.reasons), key=STATES.index, default="in-sync")

    @property
    def status(self) -> str:
        """The plan's status, except that having nothing to change does not make a stuck machine in sync."""
        return "pending" if self.view.status == "in-sync" and self.reasons else self.view.status

    @property
    def exit_code(self) -> int:
        return {"in-sync": 0, "error": 2}.get(self.worst.state, 1)

    def to_json(self) -> dict[str, Any]:
        reasons = [notice_json(reason) for reason in self.reasons]
        own = self.view.to_json() | {"status": self.status, "state": self.state, "reasons": reasons}
        return own | ({"setups": {name: each.to_json() for name, each in self.setups.items()}} if self.setups else {})

    def one_line(self) -> str:
        if self.setups:
            lines = ((name, each.one_line()) for name, each in self.by_name.items())
            return "; ".join(f"{name}: {line}" for name, line in lines if line != "in sync") or "in sync"
        why_not = "; ".join(reason.message for reason in self.reasons)
        if self.view.errors:
            line = "error: " + notice_text(self.view.errors[0]).split("\n")[0].removesuffix(":")
        elif self.view.status == "applied":
            line = f"applied: {listed([change['address'] for change in self.view.changes], 1)}"
            if why_not:
                line += f"; {why_not}"
        else:
            line = f"out of sync: {why_not}" if why_not else "in sync"
        return scrub(line).replace("\n", "\\n")

    def with_warnings(self, warnings: Sequence[Notice]) -> Standing:
        return replace(self, view=replace(self.view, warnings=[*warnings, *self.view.warnings]))


def failed(errors: Sequence[Notice]) -> Standing:
    """The standing after a failure that came before we knew which profile is meant."""
    view = PlanView("failed", errors=list(errors))
    return Standing(view, list(_reasons_in_plan(view)))


def assess(view: PlanView, planned: Planned | None, wanted: Selection, ledger: Ledger, setbacks: Setbacks) -> Standing:
    """`planned` is None where no plan could be made. Only the cache is asked for the newest commit."""
    last = ledger.last_apply
    applied = last.commit if last and last.repo == wanted.repo else None
    newest = (git.Remote(wanted.repo).known_commit(wanted.ref) or applied) if wanted.repo else None
    if applied in setbacks.commits:  # The rollback of a first apply leaves its commit in the ledger.
        applied = None
    reasons = list(_reasons_in_plan(view))
    if ledger.paused:
        reasons.append(Notice("paused", f"paused after {ledger.paused}, until you run `reconcile`"))
    if newest and newest != applied:
        reasons.append(Notice("behind", f"behind commit {newest:.12}, which {_why_not_applied(newest, setbacks)}"))
    elif setbacks.refusal and setbacks.refusal.code == MISSING_REF:
        reasons.append(Notice("behind", f"behind, since the repository has no branch or tag {wanted.ref or 'HEAD'}"))
    elif setbacks.refusal and setbacks.refusal.commit is None:
        message = f"behind a git source, whose newest commit {_failed_with(setbacks.refusal.code)}"
        reasons.append(Notice("behind", message))
    elif planned and setbacks.has_failed(planned):
        reasons.append(Notice("behind", f"behind the profile, which {_failed_with(HEALTH_CHECK)}"))
    return Standing(view, reasons, wanted, applied, newest, planned)


def _reasons_in_plan(view: PlanView) -> Iterator[Notice]:
    if view.errors:
        yield Notice("error", f"the plan fails with the error {view.errors[0].code}", view.errors[0].address)
        return
    if view.changes or view.conflicts:
        yield _differences(view)
    elif view.status != "in-sync":
        yield Notice("pending", "a change to reconcile's own records is pending")
    if view.conflicts:
        yield Notice("behind", "behind until each conflict is resolved")
    if held := [notice for notice in view.warnings if notice.code == HELD_BACK]:
        yield Notice("pending", f"{len(held)} held back ({listed(_addresses(held), 1)})")
    if view.violations:
        against = _addresses(view.violations)
        yield Notice("violating", f"{len(against)} against the policy ({listed(against, 1)})")
    if any(notice.code == "unfinished-run" for notice in view.warnings):
        yield Notice("pending", "a run is unfinished")


def _differences(view: PlanView) -> Notice:
    drifted = sum(change["cause"] == "drift" for change in view.changes)
    counts = {"drifted": drifted, "pending": len(view.changes) - drifted, "in conflict": len(view.conflicts)}
    counted = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
    addresses = [change["address"] for change in view.changes] + _addresses(view.conflicts)
    return Notice("drifted" if drifted else "pending", f"{counted} ({listed(addresses, 1)})")


def _why_not_applied(commit: str, setbacks: Setbacks) -> str:
    if commit in setbacks.commits:
        return _failed_with(HEALTH_CHECK)
    if setbacks.refusal and setbacks.refusal.commit == commit:
        return _failed_with(setbacks.refusal.code)
    return "has not been applied"


def _failed_with(code: str) -> str:
    phrases = {HEALTH_CHECK: "failed the health check", "unsigned": "is not signed by a trusted key"}
    return phrases.get(code, f"fails with the error {code}")


def _addresses(notices: Sequence[Notice]) -> list[str]:
    return ["/".join(notice.address) for notice in notices]


# These errors can pass while no file changes.
_PASSING = frozenset({"io", "timeout", "cannot-run", "busy", "offline", "git", "git-fetch"})


def compare(agent_dir: str, *, with_diffs: bool = False) -> Standing:
    """Plan the remembered profile without the network, and stamp the result."""
    started_ns = time.time_ns()
    with Trail() as trail:
        try:
            request = Request(Target.agent(agent_dir), network=Network.OFFLINE, only_cached=True)
            found, others = each_setup(request, lambda each: _compare(each, with_diffs), failed)
            found = replace(found, setups=others)
        except (ReconcileError, OSError) as error:
            found = failed(notices_of(error))
    errors = [error for each in found.by_name.values() for error in each.view.errors]
    if not any(error.code in _PASSING for error in errors):
        # An error names its file from the working directory, so only its exit code holds everywhere.
        answer = (found.exit_code, "" if errors else found.one_line())
        with contextlib.suppress(OSError):  # Without a stamp the next answer is only slower.
            stamp.save(agent_dir, trail, started_ns, answer)
    return found


def try_plan(
    request: Request, ledger: Ledger, warnings: Sequence[Notice], *, with_diffs: bool = True
) -> tuple[PlanView, Planned | None]:
    """A dry run that keeps its plan. A failure gives a view of the errors, and no plan."""
    try:
        unfinished = unfinished_run(State(request.target.root))
        planned = prepare(request, ledger, Live(request.target), [*warnings, *unfinished])
        return planned.view(with_diffs=with_diffs), planned
    except (ReconcileError, OSError) as error:
        return PlanView("failed", errors=list(notices_of(error))), None


def _compare(request: Request, with_diffs: bool) -> Standing:
    state = State(request.target.root)
    ledger, warnings = state.load_ledger()
    selection = request.selection or followed(request.target, ledger)
    if selection is None:
        if unfinished := unfinished_run(state):  # A first apply names its profile only at its end.
            view = PlanView("in-sync", warnings=unfinished)
            return Standing(view, list(_reasons_in_plan(view)))
        message = warnings[0].message if warnings else "no profile has been applied here"
        raise failure("profile-missing", message, hint="apply one with `reconcile`")
    request = replace(request, selection=selection)
    view, planned = try_plan(request, ledger, warnings, with_diffs=with_diffs)
    known = setbacks.load(state)
    # `watch` may follow a ref of which it has never been able to apply a commit.
    wanted = selection._replace(ref=known.refusal.ref) if known.refusal else selection
    return assess(view, planned, wanted, ledger, known)
