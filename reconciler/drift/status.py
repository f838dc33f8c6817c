"""The full comparison behind `status` and `report`."""

import contextlib
import time
from collections.abc import Callable, Sequence

from reconciler.disk.trail import Trail
from reconciler.drift import stamp, standing
from reconciler.drift.standing import Standing
from reconciler.engine.machine.live import Live
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Target
from reconciler.engine.store.state import State, unfinished_run
from reconciler.planning.plan import prepare
from reconciler.planning.planned import Planned, Request
from reconciler.planning.selection import Selection
from reconciler.report.view import PlanView
from reconciler.sections.context import Network
from reconciler.system.errors import Notice, ReconcileError, failure
from reconciler.workflows import setbacks

Explain = Callable[[Exception], Sequence[Notice]]
# These errors can pass while no file changes.
_PASSING = frozenset({"io", "timeout", "cannot-run", "busy", "offline", "git", "git-fetch"})


def compare(agent_dir: str, explain: Explain, *, with_diffs: bool = False) -> Standing:
    """Plan the remembered profile without the network, and stamp the result."""
    started_ns = time.time_ns()
    with Trail() as trail:
        try:
            found = _compare(agent_dir, explain, with_diffs)
        except (ReconcileError, OSError) as error:
            found = standing.failed(explain(error))
    if not any(error.code in _PASSING for error in found.view.errors):
        # An error names its file from the working directory, so only its exit code holds everywhere.
        answer = (found.exit_code, "" if found.view.errors else found.one_line())
        with contextlib.suppress(OSError):  # Without a stamp the next answer is only slower.
            stamp.save(agent_dir, trail, started_ns, answer)
    return found


def try_plan(
    request: Request, ledger: Ledger, warnings: Sequence[Notice], explain: Explain, *, with_diffs: bool = True
) -> tuple[PlanView, Planned | None]:
    """A dry run that keeps its plan. A failure gives a view of the errors, and no plan."""
    try:
        unfinished = unfinished_run(State(request.target.root))
        planned = prepare(request, ledger, Live(request.target), [*warnings, *unfinished])
        return planned.view(with_diffs=with_diffs), planned
    except (ReconcileError, OSError) as error:
        return PlanView("failed", errors=list(explain(error))), None


def _compare(agent_dir: str, explain: Explain, with_diffs: bool) -> Standing:
    state = State(agent_dir)
    ledger, warnings = state.load_ledger()
    selection = Selection.of(ledger.last_apply)
    if selection is None:
        message = warnings[0].message if warnings else "no profile has been applied here"
        raise failure("profile-missing", message, hint="apply one with `reconcile`")
    request = Request(Target.agent(agent_dir), selection=selection, network=Network.OFFLINE, only_cached=True)
    view, planned = try_plan(request, ledger, warnings, explain, with_diffs=with_diffs)
    known = setbacks.load(state)
    # `watch` may follow a ref of which it has never been able to apply a commit.
    wanted = selection._replace(ref=known.refusal.ref) if known.refusal else selection
    return standing.assess(view, planned, wanted, ledger, known)
