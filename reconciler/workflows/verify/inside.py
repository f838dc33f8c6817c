"""The part of `verify` that runs as a child process, whose environment points everything at the throwaway home."""

import os
import pickle
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from reconciler.engine.apply.execute import execute
from reconciler.engine.apply.transaction import Run
from reconciler.engine.installers.base import Effects
from reconciler.engine.machine.live import Live
from reconciler.engine.model.ledger import Ledger
from reconciler.planning.plan import prepare
from reconciler.planning.planned import Planned, Request
from reconciler.report.view import PlanView
from reconciler.sections.context import Network
from reconciler.sections.evidence import UNCONFIRMED
from reconciler.system import processes
from reconciler.system.errors import Notice, ReconcileError
from reconciler.workflows import run as frame
from reconciler.workflows.verify import dummies
from reconciler.workflows.verify.confirming import Check, confirm
from reconciler.workflows.verify.moving import moved_in
from reconciler.workflows.verify.project import install_packages
from reconciler.workflows.verify.throwaway import Throwaway

_TIMEOUT_SECONDS = 3600
# The child gets our import path, since with another HOME it would not find what `pip install --user` put there.
_START = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import answer; answer(sys.argv[1])"


class Verdict(NamedTuple):
    version: str  # The version of the pi that was asked.
    checks: list[Check]
    dummies: list[str]  # The secrets and logins that dummies stood in for.
    skipped: list[Notice]
    warnings: list[Notice]
    errors: list[Notice]

    @property
    def is_verified(self) -> bool:
        return not self.errors and all(check.status != UNCONFIRMED for check in self.checks)


def try_in(home: Throwaway, request: Request, environment: dict[str, str]) -> Verdict:
    file = Path(home.home).with_name("trial.pickle")
    file.write_bytes(pickle.dumps((home, request)))
    command = [sys.executable, "-P", "-c", _START, str(file), *sys.path]
    finished = processes.run(command, env=environment, timeout=_TIMEOUT_SECONDS)
    if finished.returncode != 0:
        raise RuntimeError(f"the trial in a throwaway home crashed:\n{processes.last_words(finished)}")
    result: Verdict | Exception = pickle.loads(file.read_bytes())
    if isinstance(result, Exception):
        raise result
    return result


def answer(file: str) -> None:
    result: Verdict | Exception
    try:
        result = _try(*pickle.loads(Path(file).read_bytes()))
    except (ReconcileError, OSError) as error:
        result = error
    Path(file).write_bytes(pickle.dumps(result))


def _try(home: Throwaway, request: Request) -> Verdict:
    """There is no health check: a pi that does not start is a finding, and its files are the evidence."""
    is_project = bool(request.target.project)
    moving = request if is_project else replace(request, move_claims=partial(moved_in, home=home))
    plans: list[Planned] = []
    failures: list[Notice] = []

    def planner(ledger: Ledger, live: Live, _warnings: list[Notice]) -> frame.Work:
        plans.append(planned := prepare(moving, ledger, live))
        view = PlanView(errors=[*planned.plan.errors, *planned.plan.conflicts])

        def carry_out(run: Run) -> None:
            os.makedirs(live.root, exist_ok=True)
            effects = Effects(request.network is Network.OFFLINE)
            failures.extend(execute(run, planned.schedule(), live, effects).failures)

        return frame.Work(view, carry_out, planned.selection.name)

    errors, planned = frame.run(request.target, planner).errors, plans[-1]
    plan, claims = planned.plan, planned.desired.claims
    trial = Verdict(str(home.pi.version), [], [], list(plan.skipped), list(plan.warnings), errors)
    if errors:
        return trial
    if is_project:
        failures += install_packages(request)
    logins = dummies.log_in(planned.context, claims)
    checks, faults = confirm(home.pi, request.target, claims)
    return trial._replace(checks=checks, dummies=logins, errors=failures + faults)
