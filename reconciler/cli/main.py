"""The root command, and the one place where a failure becomes a message and an exit code."""

from __future__ import annotations

import gc
import os
import sys
from typing import TYPE_CHECKING, Any

import click

from reconciler import __version__
from reconciler.cli import options
from reconciler.cli.commands import COMMANDS, JOBS, OPTION_GROUPS, ROOT_EXAMPLES, examples_text, load_command
from reconciler.secrets.scope import run_scope
from reconciler.system.errors import failure

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


# What other tools call a command, and how it is done here.
_CALLED_ELSEWHERE = {
    "apply": "reconcile",
    "plan": "reconcile --dry-run",
    "diff": "reconcile --dry-run",
    "check": "reconcile --check",
    "undo": "reconcile rollback",
    "help": "reconcile --help",
    "version": "reconcile --version",
}

_NAME_WIDTH = 15  # of the first column in the help, so that all its groups line up


class LazyGroup(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = args[0]
        if name in _CALLED_ELSEWHERE and name not in COMMANDS and not ctx.resilient_parsing:
            is_about_one = name == "help" and args[1:] and args[1] in COMMANDS
            meant = f"reconcile {args[1]} --help" if is_about_one else _CALLED_ELSEWHERE[name]
            raise failure("usage", f"there is no command `{name}`", hint=f"run `{meant}`")
        return super().resolve_command(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return load_command(cmd_name) if cmd_name in COMMANDS else None

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        from click.shell_completion import CompletionItem

        names = [name for name in COMMANDS if name.startswith(incomplete)]
        items = [CompletionItem(name, help=COMMANDS[name].summary) for name in names]
        return items + click.Command.shell_complete(self, ctx, incomplete)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """The daily commands and options come first, since they are all that a newcomer needs."""
        daily_commands, *other_commands = [
            (job, [(name, listing.summary) for name, listing in commands.items()]) for job, commands in JOBS.items()
        ]
        daily_options, *other_options = self._option_groups(ctx).items()
        for title, rows in [daily_commands, daily_options, *other_commands, *other_options]:
            with formatter.section(title):
                formatter.write_dl([(name.ljust(_NAME_WIDTH), text) for name, text in rows], col_max=_NAME_WIDTH)

    def _option_groups(self, ctx: click.Context) -> dict[str, list[tuple[str, str]]]:
        rows = {max(each.opts, key=len): row for each in self.get_params(ctx) if (row := each.get_help_record(ctx))}
        groups = {title: [rows.pop(flag) for flag in flags] for title, flags in OPTION_GROUPS.items()}
        return groups | {"Other options": list(rows.values())}


@click.group(
    cls=LazyGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=examples_text("reconcile", ROOT_EXAMPLES),
)
@options.profile_options
@options.dry_run_option
@options.yes_option
@click.option("--check", is_flag=True, help="A dry run that exits 1 when anything differs.")
@click.option("--only", multiple=True, metavar="ADDRESS", help="Look only at this, such as skills/review.")
@click.option("--skip", multiple=True, metavar="ADDRESS", help="Leave this as it is.")
@click.option("--reset", multiple=True, metavar="ADDRESS", help="Take back a `default` that you have changed.")
@click.option("--force", is_flag=True, help="Take over what is in conflict; history keeps yours.")
@click.option("--switch", is_flag=True, help="Apply another profile than the last one.")
@options.strict_option
@options.locked_option
@options.offline_option
@click.option("--no-health-check", is_flag=True, help="Do not start pi to check the result.")
@options.repo_option
@options.ref_option
@options.signers_option
@click.option("--against", metavar="REF", help="Dry run from the profile as it was at this git ref, not this machine.")
@options.machine_options
@click.option("--format", "form", type=click.Choice(["text", "json", "markdown"]), help="How to print the plan.")
@options.verbose_option
@options.json_and_agent_dir
@click.version_option(__version__, message="reconcile %(version)s")
@click.pass_context
def root(context: click.Context, /, **given: Any) -> int:
    """Make pi's setup match a YAML profile.

    With no command, print the plan and apply it. New here? Start with `init`.

    \b
    Exit codes: 0 fine; 1 differences found (--check, status);
    2 an error, a conflict or a partial apply.
    """
    if context.invoked_subcommand not in (None, "keep", "sync"):  # All that those allocate is in use until they end.
        gc.enable()
    if context.invoked_subcommand is None:
        from reconciler.cli.plans import reconcile

        return reconcile(**given)
    for parameter in context.command.params:
        if given.get(str(parameter.name)) and parameter.name not in ("agent_dir", "as_json"):
            name = context.invoked_subcommand
            raise click.UsageError(
                f"{parameter.opts[0]} before `{name}` is an option of an apply; a command's own options go after it"
            )
    return 0


@run_scope()
def run(arguments: list[str]) -> int:
    """Run a command line. A command returns its exit code, or nothing for 0."""
    gc.set_threshold(200_000)  # a plan is very many small objects and no cycles, so frequent collections only cost
    try:
        return int(root.main(arguments, "reconcile", standalone_mode=False) or 0)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 2
    except (Exception, KeyboardInterrupt) as error:
        from reconciler.cli.output import report_failure

        return report_failure(error, arguments)
