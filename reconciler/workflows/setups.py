"""One run over all setups: a transaction for each, which the history knows as one by when they began."""

import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace

from reconciler.engine.machine.live import Live
from reconciler.engine.model.location import Target
from reconciler.engine.model.ownership import Subset
from reconciler.engine.store.history import History, Record, runs_in_force
from reconciler.engine.store.state import State
from reconciler.planning.plan import prepare
from reconciler.planning.planned import Rehearsal, Request
from reconciler.planning.setups import UNKNOWN_ADDRESS, alone_or_split, for_each, name_of
from reconciler.report.view import PlanView, Show
from reconciler.sections.setups import NAME as SECTION
from reconciler.system import setups
from reconciler.system.errors import Notice, ReconcileError
from reconciler.workflows.questions import DECLINED, Answers

Command = Callable[[Request, Show], PlanView]
Views = dict[str, PlanView]


def across(
    request: Request,
    command: Command,
    show: Show = lambda _view: None,
    answers: Answers | None = None,
    run: Callable[[list[Request], Command, Show], Views] | None = None,
) -> PlanView:
    """The main one's view, with the others' in its `setups`. `run` takes the place of `in_each`."""
    found = alone_or_split(request, lambda alone: command(alone, show))
    if isinstance(found, PlanView):
        return found
    _require_known_addresses(found)

    def asking_for_one(one: Request, show: Show) -> PlanView:
        with answers.about(name_of(one)) if answers else nullcontext():
            return command(one, show)

    began = time.time_ns()
    requests = [replace(each, began=began) for each in found]
    if answers:  # Every setup's questions come before the first one is written.
        rehearsal = request.rehearsal or Rehearsal()
        for each in requests:
            rehearse(replace(each, rehearsal=rehearsal), asking_for_one)
    if request.rehearsal:
        return PlanView()
    return joined((run or in_each)(requests, asking_for_one, show))


def in_each(requests: list[Request], command: Command, show: Show) -> Views:
    """An address that the command names is an error only if no setup has it."""
    unknown: list[ReconcileError] = []

    def in_one(request: Request) -> PlanView:
        try:
            return command(request, lambda view: show(replace(view, setup=name_of(request))))
        except ReconcileError as error:
            if any(notice.code != UNKNOWN_ADDRESS for notice in error.notices):
                raise
            unknown.append(error)
            return PlanView("in-sync")

    views = for_each(requests, in_one, failed)
    if len(unknown) == len(requests):
        raise unknown[0]
    return views


def failed(errors: list[Notice]) -> PlanView:
    return PlanView("failed", errors=errors)


def joined(views: Views) -> PlanView:
    for name, view in views.items():
        view.setup = name
    main = views.pop(setups.MAIN)
    return replace(main, setups=views)


def rehearse(request: Request, command: Command) -> None:
    """Raise the questions of a request that has a `rehearsal`. Its errors can wait for its real run."""
    try:
        with suppress(OSError):
            command(request, lambda _view: None)
    except ReconcileError as error:
        if error.notices[0].code == DECLINED:
            raise


def _require_known_addresses(requests: list[Request]) -> None:
    """Each address of --only, --skip and --reset must be one that some setup has."""
    if requests[0].subset == Subset():
        return
    unknown: list[Notice] | None = None
    for request in requests:
        errors: list[Notice] = []
        try:
            ledger = State(request.target.root).load_ledger()[0]
            prepare(replace(request, is_one_of_several=False), ledger, Live(request.target))
        except ReconcileError as error:
            errors = [notice for notice in error.notices if notice.code == UNKNOWN_ADDRESS]
        messages = {notice.message for notice in errors}
        unknown = errors if unknown is None else [notice for notice in unknown if notice.message in messages]
        if not unknown:
            return
    raise ReconcileError(*unknown or ())


def roll_back_all(
    target: Target, number: int | None, roll_back: Callable[[Target, int | None, Show, int], PlanView], show: Show
) -> PlanView:
    """`roll_back` does it for one target, given the run, what shows its plan, and when the command began."""
    numbers, began = _undone_together(target, number), time.time_ns()
    if numbers is None:
        return roll_back(target, number, show, began)
    # The last to be applied goes back first, since each may have edited the profile.
    requests = [Request(Target.agent(each)) for each in reversed(numbers)]
    views = in_each(requests, lambda one, show: roll_back(one.target, numbers[one.target.root], show, began), show)
    return joined({setups.MAIN: PlanView("in-sync"), **dict(reversed(views.items()))})


def _undone_together(target: Target, number: int | None) -> dict[str, int] | None:
    """The run to go back to in each setup, so that all are as before the main one's run `number`, or the newest run.

    None if there is only the one history to look at.
    """
    if not (further := with_a_history(target)):
        return None
    main: str = setups.setup_dir(target.root, setups.MAIN)
    histories = {each: _records(each) for each in (main, *further)}
    in_force = {each: _in_force(records) for each, records in histories.items()}
    if number is None:
        start = max((records[-1] for records in in_force.values() if records), key=lambda run: run.began, default=None)
    else:
        start = next((record for record in histories[main] if record.id == number), None)
    if start is None or not (start.returns_to_before or number is None or start in in_force[main]):
        return None
    candidates = histories if start.returns_to_before else in_force
    since = {each: [run.id for run in runs if run.began >= start.began] for each, runs in candidates.items()}
    return {each: numbers[0] for each, numbers in since.items() if numbers} | ({main: number} if number else {})


def _records(agent_dir: str) -> list[Record]:
    with suppress(OSError):
        return History(State(str(agent_dir))).load()[0]
    return []


def _in_force(records: list[Record]) -> list[Record]:
    numbers = set(runs_in_force((record.id, record.returns_to_before) for record in records))
    return [record for record in records if record.id in numbers]


def with_a_history(target: Target) -> list[str]:
    """The further setups that a command for this target covers, with those that the profile has dropped."""

    def was_one(chosen: str) -> bool:
        return any(change.address[0] == SECTION for run in _records(chosen) for change in run.changes)

    if target.project or isinstance(target.agent_dir, setups.SetupDir):
        return []
    known = [each for each in setups.beside(target.root) if setups.is_applied(each) or was_one(each)]
    # The old name of a renamed one may lead to the same state.
    by_state = {State(str(each)).folder: each for each in sorted(known, key=setups.is_applied)}
    return sorted(by_state.values())
