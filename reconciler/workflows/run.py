"""The frame of every run: questions, our lock, recovery, a plan, its work, and a new plan if the machine moves."""

from collections.abc import Callable
from typing import NamedTuple

from reconciler.disk import REAL, Disk
from reconciler.engine.apply.transaction import Run, recover
from reconciler.engine.machine.live import Live
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Target
from reconciler.engine.model.step import MovedError
from reconciler.engine.store import migrate
from reconciler.engine.store.history import History
from reconciler.engine.store.project_state import state_of
from reconciler.engine.store.state import unfinished_run
from reconciler.report.view import PlanView, Show
from reconciler.system.errors import Notice, failure
from reconciler.system.progress import Progress, silently
from reconciler.workflows.questions import Answer, Answers, Ask, Question, UnansweredError

_ATTEMPTS = 20


class Work(NamedTuple):
    """A plan, and how to carry it out."""

    view: PlanView
    carry_out: Callable[[Run], None]  # It updates `view` to show the result, or raises `MovedError` for a new plan.
    name: str  # What the history calls the run, which is usually the profile's name.
    commit: Callable[[], str | None] = lambda: None  # The commit of the profile's repository.
    undoes: int | None = None  # In a rollback, the oldest run that it undoes.
    despite_conflicts: bool = False
    began: int = 0  # When the command began, if it covers several setups.


# It is given the ledger, the machine and the warnings so far. It writes nothing, and may be called several times.
Planner = Callable[[Ledger, Live, list[Notice]], Work]


def asking(command: Callable[[Answers | None], PlanView], ask: Ask | None) -> PlanView:
    """Run a command, and run it again with the answers if it has questions. Without `ask`, no one is there."""
    given: dict[Question, Answer] = {}
    while ask:
        try:
            return command(Answers(given))
        except UnansweredError as error:
            questions = error.questions
        given |= ask(questions)
    return command(None)


def preview(target: Target, planner: Planner, sources: Disk | None = None) -> PlanView:
    """A dry run, which takes no lock and recovers nothing."""
    state = state_of(target)
    ledger, warnings = state.load_ledger()
    return planner(ledger, Live(target, sources), warnings + unfinished_run(state)).view


def run(target: Target, planner: Planner, show: Show = lambda _view: None, progress: Progress = silently) -> PlanView:
    """`show` is given each plan before it is carried out."""
    with state_of(target).locked(progress):
        return run_locked(target, planner, show)


def recover_only(target: Target, progress: Progress = silently) -> list[Notice]:
    """Finish or undo a killed run, for a command that must not build on what that left half written."""
    if not unfinished_run(state_of(target)):
        return []

    def nothing(_ledger: Ledger, _live: Live, warnings: list[Notice]) -> Work:
        return Work(PlanView(warnings=warnings), lambda _run: None, "")

    return run(target, nothing, progress=progress).warnings


def run_locked(target: Target, planner: Planner, show: Show = lambda _view: None) -> PlanView:
    """For a run inside another, which has the lock."""
    state = state_of(target)
    migrate.undo_unfinished(state.folder, target.root)
    recovered = recover(state, Live(target))
    ledger, warnings = state.load_ledger()
    if any(entry.name.startswith("installing") for entry in REAL.listing(state.folder)):
        from reconciler.engine.installers import attempt

        attempt.recover(Live(target), History(state).next_id())
    current: Run | None = None
    for _ in range(_ATTEMPTS):
        work = planner(current.ledger if current else ledger, Live(target), recovered + warnings)
        show(work.view)
        if work.view.errors or (work.view.conflicts and not work.despite_conflicts):
            work.view.status = "failed"
            return work.view
        if current is None:
            if any(notice.code == "state-damaged" for notice in warnings):
                state.set_damaged_aside(state.ledger_path)
            if state.has_new_directory:  # Our own writes would wipe out the signs by which a copy is known.
                state.save_ledger(ledger)
            current = Run(state, ledger, work.name, work.commit(), work.undoes)
            current.record.began = work.began or current.record.began
        try:
            work.carry_out(current)
        except MovedError as error:
            moved = error
        else:
            History(state).expire()
            return work.view
    raise failure("unsettled", f"another program keeps changing {moved}", hint="try again when it is done")
