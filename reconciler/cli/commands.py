"""The subcommands, grouped by job, and their completion in a shell. `--help` imports none of their modules."""

import importlib
from typing import NamedTuple

import click

from reconciler.cli import options


class CommandHelp(NamedTuple):
    summary: str
    examples: list[str]  # These are the words that follow the command's name.


ROOT_EXAMPLES = ["--dry-run", "-f ~/dotfiles/pi/pi.yaml", "--only skills/review"]

JOBS = {
    "Daily use": {
        "init": CommandHelp("Capture this machine's setup as a profile.", ["~/dotfiles/pi", "--print skills/review"]),
        "sync": CommandHelp(
            "Keep your edits and apply; with --push, also pull and push.", ["--push", "--dry-run", "--new"]
        ),
        "add": CommandHelp(
            "Declare a package, skill or model server, and apply it.",
            ["npm:pi-subagents", "OWNER/REPO --skill pdf", "--provider ollama http://localhost:11434", "--from claude"],
        ),
        "update": CommandHelp("Move to newer releases, once pi has started with them.", ["", "--latest pi"]),
        "rollback": CommandHelp("Undo a run.", ["", "12 --dry-run"]),
    },
    "Changing the profile": {
        "keep": CommandHelp("Write this machine's edits into the profile.", ["", "settings/theme"]),
        "remove": CommandHelp("Take something out of the profile and off this machine.", ["skills/review"]),
        "outdated": CommandHelp("List pi, packages and git sources that have newer releases.", ["", "--check"]),
        "lock": CommandHelp("Pin floating packages and git sources in pi.lock.", ["", "--update"]),
    },
    "Checking": {
        "validate": CommandHelp("Check a profile alone, with no pi or agent directory.", ["pi.yaml", "--strict"]),
        "verify": CommandHelp("Prove a profile on a real pi in a throwaway home.", ["", "--pi latest"]),
        "doctor": CommandHelp("Find what is wrong with this machine's pi.", [""]),
        "show": CommandHelp("Print pi's config files with secrets masked.", ["", "models"]),
        "inventory": CommandHelp("List what pi has, and where each thing comes from.", ["", "--json"]),
        "history": CommandHelp("List past runs.", ["", "12"]),
    },
    "Laptops and fleets": {
        "status": CommandHelp("Say in one line whether this machine is in sync.", ["", "--quiet"]),
        "watch": CommandHelp("Report drift as it happens, or heal it.", ["", "--heal --repo URL --ref stable"]),
        "service": CommandHelp("Run watch in the background, from login on.", ["install --heal", "status"]),
        "report": CommandHelp("Print where this machine stands, for a fleet's monitoring.", ["--format prometheus"]),
        "uninstall": CommandHelp("Take back all that profiles put on this machine.", ["--dry-run", "--purge"]),
        "completion": CommandHelp("Print the script that completes these commands in a shell.", ["fish"]),
    },
    "Talking to pi": {
        "chat": CommandHelp("Talk to pi from the terminal or a pipe.", ["--continue", '"What does this project do?"']),
        "sessions": CommandHelp("List, show and export pi's sessions.", ["list", "show SESSION"]),
        "acp": CommandHelp("Serve pi to an editor over the Agent Client Protocol.", ["--mode ask"]),
        "delegate": CommandHelp(
            "Hand a review or a task to pi, behind a guard.", ["review --base auto", 'rescue --write "Fix the test"']
        ),
    },
}

COMMANDS = {name: listing for commands in JOBS.values() for name, listing in commands.items()}

# The options of plain `reconcile`. The daily ones come first, and any that is not listed comes last.
OPTION_GROUPS = {
    "Daily options": ["--file", "--dry-run", "--yes"],
    "Options for what is applied": ["--only", "--skip", "--force", "--reset", "--switch", "--setup", "--project"],
    "Options for a profile in git": ["--repo", "--ref", "--signers", "--locked", "--offline"],
    "Options for checks and CI": ["--check", "--strict", "--against", "--host", "--user", "--os"],
    "Options for output": ["--verbose", "--json", "--format"],
}

# Any other command is `command` in the module of its name.
_SHARED_MODULES = {
    "commands": ("completion",),
    "editing": ("remove",),
    "keep": ("keep", "sync"),
    "inspecting": ("show", "inventory", "doctor"),
    "status": ("status", "report"),
    "undoing": ("history", "rollback", "uninstall"),
    "versions": ("lock", "outdated", "update"),
    "watch": ("watch", "service"),
}


def load_command(name: str) -> click.Command:
    shared = next((module for module, names in _SHARED_MODULES.items() if name in names), None)
    module = importlib.import_module(f"reconciler.cli.{shared or name}")
    command: click.Command = getattr(module, f"{name}_command" if shared else "command")
    command.epilog = examples_text(f"reconcile {name}", COMMANDS[name].examples)
    return command


def examples_text(command_line: str, examples: list[str]) -> str:
    """The end of a command's help. Click does not wrap a paragraph that starts with `\\b`."""
    lines = [f"  {command_line} {example}".rstrip() for example in examples]
    return "\n".join(["\b", "Examples:", *lines])


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@options.agent_dir_option
@click.pass_context
def completion_command(context: click.Context, shell: str, agent_dir: str) -> None:
    """Print the script that completes these commands in a shell.

    \b
    bash, in ~/.bashrc:   eval "$(reconcile completion bash)"
    zsh, after compinit:  eval "$(reconcile completion zsh)"
    fish, in config.fish: reconcile completion fish | source
    """
    from click.shell_completion import BashComplete, FishComplete, ZshComplete

    completer = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}[shell]
    click.echo(completer(context.find_root().command, {}, "reconcile", "_RECONCILE_COMPLETE").source())
