"""`watch`, and `service`, which runs it from login on."""

import contextlib
import re
import time
from typing import Any

import click

from reconciler.cli import options, output
from reconciler.drift.reporting import Notifier, Reporter
from reconciler.drift.service import service_for
from reconciler.drift.standing import Standing
from reconciler.drift.target import Orders
from reconciler.drift.watcher import Watcher
from reconciler.engine.model.location import Target
from reconciler.planning.selection import last_selection, switch_refusal
from reconciler.planning.signers import require_readable
from reconciler.report import text
from reconciler.report.outline import summary
from reconciler.secrets.redactor import mask_text
from reconciler.system import folders, native
from reconciler.system.errors import Notice, ReconcileError

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(_context: click.Context, _parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhd]?)", text.strip().lower())
    if not found or float(found[1]) * _SECONDS[found[2]] < 0.1:
        raise click.BadParameter(f"expected a time of 0.1 seconds or more, such as 30s, 5m or 1h, not {text!r}")
    return float(found[1]) * _SECONDS[found[2]]


# The fields of `Orders`, which `service install` takes too.
watch_options = options.together(
    click.option("--heal", is_flag=True, help="Apply each plan, without ever forcing a conflict."),
    options.files_option,
    options.repo_option,
    options.ref_option,
    options.signers_option,
    options.locked_option,
    options.strict_option,
    click.option(
        "--interval",
        metavar="TIME",
        callback=_seconds,
        help="How often to fetch from git, such as 30s or 1h. [default: 5m with a repository, else never]",
    ),
    click.option("--notify", metavar="COMMAND", help="Run this on each change, with the plan as JSON on stdin."),
    click.option(
        "--report",
        metavar="COMMAND",
        help="Pipe what `reconcile report` prints to this: at start, on each change and every interval.",
    ),
    click.option(
        "--report-format", type=click.Choice(options.REPORT_FORMATS), help="What --report gets. [default: json]"
    ),
)


def checked_orders(given: dict[str, Any]) -> Orders:
    """Fails where there is no profile to watch or no signers file, or where healing would mean a switch of profile."""
    if given["report_format"] and not given["report"]:
        raise click.UsageError("--report-format goes with --report")
    orders = Orders(**given).anchored()
    last = last_selection(Target.agent(orders.agent_dir))
    wanted = orders.selection(last)
    if orders.signers and wanted.signers:
        require_readable(wanted.signers)
    refusal = switch_refusal(wanted, last)
    if refusal and orders.heal:
        raise ReconcileError(refusal)
    return orders


@click.command("watch")
@watch_options
@click.option("--json", "as_json", is_flag=True, help="Print one plan object a line.")
@options.agent_dir_option
@click.pass_context
def watch_command(context: click.Context, /, as_json: bool, **given: Any) -> int:
    """Report drift and changes to the profile as they happen, or heal them.

    The first report is the state at start-up. Ctrl-C ends it.
    """
    orders = checked_orders(given)
    notifier = Notifier(orders.notify, _warn) if orders.notify else None
    reporter = Reporter(orders, _warn) if orders.report else None

    def tell(standing: Standing) -> None:
        if as_json or context.meta.get("json"):
            output.say_json(standing.to_json(), one_line=True)
        else:
            for name in standing.news or [""]:
                _say(standing.by_name.get(name, standing), name)
        if notifier:
            notifier.tell(standing)

    native.take_termination_as_ctrl_c()
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        for helper in (notifier, reporter):
            if helper:
                stack.callback(helper.close)
        Watcher(orders, output.progress, tell, reporter.update if reporter else None).run()
    return 0


def _warn(notice: Notice) -> None:
    output.say_notices("warning", [notice])


def _say(standing: Standing, setup: str) -> None:
    view = standing.view
    headline = f"{time.strftime('%H:%M:%S')} {setup and f'{setup}: '}{_headline(standing)}"
    if view.commit:
        headline += f" ({view.commit:.12})"
    details = list(text.plan_lines(view.without_allowed()))
    if view.run:
        details += text.advice_lines(view)
    output.say_masked([(headline, "bold"), *(line for line in details if line[0])])
    output.say_notices("error", view.errors)


def _headline(standing: Standing) -> str:
    if standing.status == "failed":
        return "Failed: nothing was changed."
    if standing.status == "rolled-back":
        return "Rolled back: healing goes on with the next change to the profile."
    if standing.status == "pending" and (not standing.view.changes or standing.state in ("paused", "behind")):
        line = standing.one_line()
        return f"{line[0].upper()}{line[1:]}."
    return summary(standing.view)


@click.command("service")
@click.argument("action", type=click.Choice(["install", "uninstall", "status"]), required=False)
@watch_options
@click.option("--print", "prints", is_flag=True, help="Show the unit that install would write, and change nothing.")
@click.option("--os", "system", type=options.SYSTEMS, help="With --print: the unit for this system.")
@options.json_and_agent_dir
def service_command(action: str | None, prints: bool, system: str | None, as_json: bool, **given: Any) -> int:
    """Run watch from login on, as a systemd user unit, a launchd agent or a scheduled task.

    \b
    install    write the unit and start it; takes the options of watch
    uninstall  stop it and delete the unit
    status     say whether it is installed and running
    """
    if action is None and not prints:
        raise click.UsageError("name an action: install, uninstall or status")
    if system and not prints:
        raise click.UsageError("--os goes with --print")
    if action in ("uninstall", "status") and (prints or any(given[name] for name in given.keys() - {"agent_dir"})):
        raise click.UsageError(f"`service {action}` takes only --agent-dir and --json")
    service = service_for(given["agent_dir"], system)
    about = {"format": 1, "manager": service.manager, "name": service.name, "path": service.path}
    if prints:
        unit = mask_text(service.text(checked_orders(given)))
        if as_json:
            output.say_json(about | {"unit": unit})
        else:
            output.say_masked([(unit.removesuffix("\n"), None)])
        return 0
    was_installed = service.is_installed
    if action == "install":
        service.install(checked_orders(given))
    elif action == "uninstall":
        service.uninstall()
    is_running = service.is_installed and service.is_running()
    if as_json:
        output.say_json(about | {"installed": service.is_installed, "running": is_running})
    elif service.is_installed:
        output.say(f"{service.name} is installed{' and' if is_running else ', but not'} running.")
        output.say(f"Unit: {folders.contract_home(service.path)}\nLogs: {service.logs}")
    else:
        output.say(f"{service.name} is {'stopped and removed' if was_installed else 'not installed'}.")
    return 0
