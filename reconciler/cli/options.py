"""Options that several commands share."""

import os
from collections.abc import Callable
from typing import Any

import click

from reconciler.system import folders, setups
from reconciler.system.errors import failure
from reconciler.system.wording import did_you_mean

REPORT_FORMATS = ("json", "prometheus")

Command = Callable[..., Any]


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """One decorator for several options, which the help lists in this order."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _resolve_agent_dir(context: click.Context, _parameter: click.Parameter, value: str | None) -> str:
    """`--agent-dir` may stand before a subcommand or after it; the last one counts."""
    if value is not None:
        context.meta["agent_dir"] = value
    agent_dir, name = setups.recognised(folders.agent_dir(context.meta.get("agent_dir"))), context.meta.get("setup")
    if name is None:
        return agent_dir
    chosen = setups.setup_dir(setups.main_of(agent_dir), name)
    reads_profile = any(parameter.name == "files" for parameter in context.command.params)  # That may bring it.
    is_a_name = name not in ("", ".", "..") and os.path.basename(name) == name
    if not (is_a_name and (reads_profile or name == setups.MAIN or os.path.isdir(chosen) or setups.is_applied(chosen))):
        hint = did_you_mean(name, [each.name for each in setups.beside(chosen.main)])
        hint = hint or "declare it under `setups`, and run `reconcile`"
        raise failure("unknown-setup", f"there is no setup `{name}` on this machine", hint=hint)
    return chosen


def _note_setup(context: click.Context, _parameter: click.Parameter, value: str | None) -> None:
    if value is not None:
        context.meta["setup"] = value


def _resolve_json(context: click.Context, _parameter: click.Parameter, value: bool) -> bool:
    if value:
        context.meta["json"] = True
    return bool(context.meta.get("json"))


# A command gets both of these as its `agent_dir`, which is a `SetupDir` where one setup is meant.
agent_dir_option = together(
    click.option(
        "--setup",
        metavar="NAME",
        is_eager=True,
        expose_value=False,
        callback=_note_setup,
        help="Only this one of the profile's setups; the main one is `default`.",
    ),
    click.option(
        "--agent-dir",
        metavar="DIR",
        callback=_resolve_agent_dir,
        help="pi's agent directory. [default: $PI_CODING_AGENT_DIR, else ~/.pi/agent]",
    ),
)
json_option = click.option("--json", "as_json", is_flag=True, callback=_resolve_json, help="Print JSON.")
json_and_agent_dir = together(json_option, agent_dir_option)
verbose_option = click.option("--verbose", is_flag=True, help="Give each value and file a line of its own in the plan.")

files_option = click.option(
    "-f",
    "--file",
    "files",
    multiple=True,
    type=click.Path(),
    metavar="FILE",
    help="The profile; repeat it to add stronger layers. "
    "[default: $RECONCILE_PROFILE, else ./pi.yaml, else the last applied]",
)
project_option = click.option(
    "--project", is_flag=True, help="Work on this folder's .pi, and refuse a profile without `scope: project`."
)
profile_options = together(files_option, project_option)
repo_option = click.option("--repo", metavar="URL", help="Read the profile from this git repository.")
ref_option = click.option("--ref", metavar="REF", help="The branch, tag or commit of --repo.")
signers_option = click.option(
    "--signers",
    metavar="FILE",
    help="Take only a commit or tag of --repo that an SSH key in this allowed-signers file signed. "
    "It is remembered; `none` forgets it.",
)
SYSTEMS = click.Choice(["linux", "darwin", "windows"])
machine_options = together(
    click.option("--host", metavar="NAME", help="Match overlays against this host name."),
    click.option("--user", metavar="NAME", help="Match overlays against this login name."),
    click.option("--os", "system", type=SYSTEMS, help="Match overlays against this system."),
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Print the plan and change nothing.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Ask nothing, as in a script.")
offline_option = click.option("--offline", is_flag=True, help="Never touch the network.")
strict_option = click.option("--strict", is_flag=True, help="Fail on warnings and skips that `allow` does not list.")
locked_option = click.option("--locked", is_flag=True, help="Fail unless pi.lock pins all that floats.")
