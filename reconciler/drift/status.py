"""The full comparison behind `status`, and a plan as one line."""

import contextlib
import time

from reconciler import disk
from reconciler.drift import stamp
from reconciler.engine.model.location import Target
from reconciler.engine.store.state import State
from reconciler.errors import failure
from reconciler.report.notices import notice_text
from reconciler.report.view import PlanView
from reconciler.secrets.redactor import scrub
from reconciler.sections.context import Network
from reconciler.workflows.plan import Request, dry_run
from reconciler.workflows.selection import Selection


def compare(agent_dir: str) -> PlanView:
    """Plan the remembered profile without the network, and stamp the result if it is in sync."""
    started_ns = time.time_ns()
    with disk.Trail() as trail:
        ledger, warnings = State(agent_dir).load_ledger()
        selection = Selection.of(ledger.last_apply)
        if selection is None:
            message = warnings[0].message if warnings else "no profile has been applied here"
            raise failure("profile-missing", message, hint="apply one with `reconcile`")
        view = dry_run(Request(Target.agent(agent_dir), selection=selection, network=Network.OFFLINE))
    if view.status == "in-sync":
        with contextlib.suppress(OSError):  # without a cache the answer is slower, and as true
            stamp.save(agent_dir, trail, started_ns)
    return view


def one_line(view: PlanView) -> str:
    if view.errors:
        line = "error: " + notice_text(view.errors[0]).split("\n")[0].removesuffix(":")
    elif view.status == "in-sync":
        line = stamp.IN_SYNC
    elif view.status == "applied":
        line = f"applied: {_named([change['address'] for change in view.changes])}"
    else:
        drifted = sum(change["cause"] == "drift" for change in view.changes)
        counts = {"drifted": drifted, "pending": len(view.changes) - drifted, "in conflict": len(view.conflicts)}
        addresses = [change["address"] for change in view.changes] + ["/".join(each.address) for each in view.conflicts]
        counted = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
        line = f"out of sync: {counted} ({_named(addresses)})" if counted else "out of sync"
    return scrub(line).replace("\n", "\\n")


def _named(addresses: list[str]) -> str:
    return "".join(addresses[:1]) + f" and {len(addresses) - 1} more" * (len(addresses) > 1)
