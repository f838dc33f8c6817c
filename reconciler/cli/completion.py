"""`reconcile completion bash|zsh|fish`."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from reconciler.cli import options

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command("completion")
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@options.agent_dir_option
@click.pass_context
def command(context: click.Context, shell: str, agent_dir: str) -> None:
    """Print the script that completes these commands in a shell.

    \b
    bash, in ~/.bashrc:   eval "$(reconcile completion bash)"
    zsh, after compinit:  eval "$(reconcile completion zsh)"
    fish, in config.fish: reconcile completion fish | source
    """
    click.echo(_SHELLS[shell](context.find_root().command, {}, "reconcile", "_RECONCILE_COMPLETE").source())
