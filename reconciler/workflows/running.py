"""What an apply and a rollback share: a run's record, its order of work, and its result."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime

from reconciler import folders
from reconciler.engine import installations
from reconciler.engine.apply import execute
from reconciler.engine.apply.transaction import Run
from reconciler.engine.installations import Effects
from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Action, Plan
from reconciler.engine.model.claims import Location
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.stage.staging import Documents, Staged
from reconciler.engine.store.history import History, Record
from reconciler.engine.store.state import State
from reconciler.errors import Notice, failure
from reconciler.report.view import PlanView


def start_run(
    state: State, ledger: Ledger, profile: str, commit: str | None, returns_to_before: int | None = None
) -> Run:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return Run(state, ledger, Record(History(state).next_id(), now, profile, commit, returns_to_before))


def set_clones_aside(run: Run, plan: Plan, live: Live, local_work: Mapping[Location, list[str]]) -> list[Notice]:
    """Keep a copy of each clone in which pi is about to discard the user's work, git-ignored files included."""
    notices = []
    for location in (change.location for change in plan.changes if change.action is not Action.RELEASE):
        if local_work.get(location) or installations.has_ignored_files(live, location):
            copy = folders.contract_home(installations.set_aside(live, location.file, run.state.clones_dir))
            notices.append(Notice("set-aside", f"the clone of {location.file}, with your changes, is kept at {copy}"))
    return notices


def carry_out(run: Run, plan: Plan, staged: Staged, documents: Documents, live: Live, effects: Effects) -> list[Notice]:
    """Return why any part was not done, where the rest was."""
    before = run.ledger
    plan = execute.install_pi(run, plan, live, effects)
    try:
        execute.write_files(run, plan, staged, live)
    except OSError as error:
        message = f"cannot write {folders.contract_home(str(error.filename or live.agent_dir))}: {error.strerror}"
        raise failure("io", message, hint="the run is undone, or will be by the next one; nothing is lost") from error
    return execute.install_packages(run, plan, documents, before, live, effects)


def conclude(view: PlanView, plan: Plan, run: Run) -> None:
    """Make the view of a plan that of its result."""
    view.run = run.record.id if run.record.changes else None
    view.status = "partial" if view.errors else "applied" if view.run else "in-sync"
    if view.errors:
        done = {change.location for change in run.record.changes}
        for entry, change in zip(view.changes, plan.shown, strict=True):
            entry["done"] = change.location in done
