"""`reconcile service install|uninstall|status`."""

from typing import Any

import click

from reconciler.cli import options, output
from reconciler.cli.watch import checked_orders, watch_options
from reconciler.drift.service import service_for
from reconciler.secrets.redactor import mask_text
from reconciler.system import folders


@click.command("service")
@click.argument("action", type=click.Choice(["install", "uninstall", "status"]), required=False)
@watch_options
@click.option("--print", "prints", is_flag=True, help="Show the unit that install would write, and change nothing.")
@click.option("--os", "system", type=click.Choice(["linux", "darwin"]), help="With --print: the unit for this system.")
@options.json_and_agent_dir
def command(action: str | None, prints: bool, system: str | None, as_json: bool, **given: Any) -> int:
    """Run watch from login on, as a systemd user unit or a launchd agent.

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
