"""`reconcile watch`."""

from __future__ import annotations

import contextlib
import re
import signal
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from reconciler.cli import options, output

if TYPE_CHECKING:
    from reconciler.drift.target import Orders
    from reconciler.report.view import PlanView

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(_context: click.Context, _parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhd]?)", text.strip().lower())
    if not found or float(found[1]) * _SECONDS[found[2]] < 0.1:
        raise click.BadParameter(f"expected a time of 0.1 seconds or more, such as 30s, 5m or 1h, not {text!r}")
    return float(found[1]) * _SECONDS[found[2]]


def watch_options(function: Callable[..., int]) -> Callable[..., int]:
    """The fields of `Orders`, which `service install` takes too."""
    for option in (
        click.option("--notify", metavar="COMMAND", help="Run this for each report, with the plan as JSON on stdin."),
        click.option(
            "--interval",
            metavar="TIME",
            callback=_seconds,
            help="How often to fetch from git, such as 30s or 1h. [default: 5m with a repository, else never]",
        ),
        options.ref_option,
        options.repo_option,
        options.files_option,
        click.option("--heal", is_flag=True, help="Apply each plan, without ever forcing a conflict."),
    ):
        function = option(function)
    return function


def checked_orders(given: dict[str, Any]) -> Orders:
    """Fails where there is no profile to watch, or where healing would mean a switch of profile."""
    from reconciler.drift.target import Orders
    from reconciler.errors import ReconcileError
    from reconciler.workflows.selection import last_selection, switch_refusal

    orders = Orders(**given).anchored()
    last = last_selection(orders.agent_dir)
    refusal = switch_refusal(orders.selection(last), last)
    if refusal and orders.heal:
        raise ReconcileError(refusal)
    return orders


@click.command("watch")
@watch_options
@click.option("--json", "as_json", is_flag=True, help="Print one plan object a line.")
@options.agent_dir_option
@click.pass_context
def command(context: click.Context, /, as_json: bool, **given: Any) -> int:
    """Report drift and changes to the profile as they happen, or heal them.

    The first report is the state at start-up. Ctrl-C ends it.
    """
    from reconciler.cli.failures import notices_of
    from reconciler.drift.notifying import Notifier, alarms
    from reconciler.drift.watcher import Watcher

    orders = checked_orders(given)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        notifier = None
        if orders.notify:
            notifier = Notifier(orders.notify, lambda notice: output.say_notices("warning", [notice]))
            stack.callback(notifier.close)
        reports = stack.enter_context(contextlib.closing(Watcher(orders, notices_of, output.progress).reports()))
        for count, view in enumerate(reports):
            if as_json or context.meta.get("json"):
                output.say_json(view.to_json(), one_line=True)
            else:
                _say(view)
            if notifier and (count or view.status != "in-sync" or alarms(view)):
                notifier.tell(view)
    return 0


def _say(view: PlanView) -> None:
    from reconciler.report import text
    from reconciler.report.outline import summary

    headlines = {"failed": "Failed: nothing was changed.", "rolled-back": "Rolled back: healing is paused."}
    commit = f" ({view.commit:.12})" if view.commit else ""
    headline = f"{time.strftime('%H:%M:%S')} {headlines.get(view.status) or summary(view)}{commit}"
    details = [*text.plan_lines(view), *(text.advice_lines(view) if view.run else ())]
    output.say_masked([(headline, "bold"), *(line for line in details if line[0])])
    output.say_notices("error", view.errors)
