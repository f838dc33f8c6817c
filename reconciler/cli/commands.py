"""The subcommands, grouped by job. Each is `command` in the module of its name, and `--help` imports none of them."""

from typing import NamedTuple


class Listing(NamedTuple):
    summary: str
    examples: list[str]  # These are the words that follow the command's name.


ROOT_EXAMPLES = ["--dry-run", "-f ~/dotfiles/pi/pi.yaml", "--only skills/review"]

JOBS = {
    "Daily use": {
        "init": Listing("Capture this machine's setup as a profile.", ["~/dotfiles/pi", "--print skills/review"]),
        "sync": Listing("Keep this machine's edits, then apply the profile.", ["--push", "--dry-run", "--new"]),
        "keep": Listing("Write this machine's edits into the profile.", ["", "settings/theme"]),
        "add": Listing("Declare a package or skill, and apply it.", ["npm:pi-subagents", "OWNER/REPO --skill pdf"]),
        "remove": Listing("Take something out of the profile and off this machine.", ["skills/review"]),
        "outdated": Listing("List pi, packages and git sources that have newer releases.", ["", "--check"]),
        "update": Listing("Move to newer releases, once a real pi has started with them.", ["", "--latest pi"]),
        "history": Listing("List past applies.", ["", "12"]),
        "rollback": Listing("Return to before an apply.", ["", "12 --dry-run"]),
    },
    "Checking": {
        "validate": Listing("Check a profile alone, with no pi or agent directory.", ["pi.yaml", "--strict"]),
        "verify": Listing("Prove a profile on a real pi in a throwaway home.", ["", "--pi latest"]),
        "lock": Listing("Pin floating packages and git sources in pi.lock.", ["", "--update"]),
        "doctor": Listing("Find what is wrong with this machine's pi.", [""]),
        "show": Listing("Print pi's config files with secrets masked.", ["", "models"]),
        "inventory": Listing("List what pi has, and where each thing comes from.", ["", "--json"]),
    },
    "Laptops and fleets": {
        "status": Listing("Say in one line whether this machine is in sync.", ["", "--quiet"]),
        "watch": Listing("Report drift as it happens, or heal it.", ["", "--heal --repo URL --ref stable"]),
        "service": Listing("Run watch as a systemd user unit or a launchd agent.", ["install --heal", "status"]),
        "report": Listing("Print where this machine stands, for a fleet's monitoring.", ["--format prometheus"]),
        "uninstall": Listing(
            "Take back all that profiles put here, and reconcile's own files.", ["--dry-run", "--purge"]
        ),
        "completion": Listing("Print the script that completes these commands in a shell.", ["fish"]),
    },
    "Talking to pi": {
        "chat": Listing("Talk to pi from the terminal or a pipe.", ["--continue", '"What does this project do?"']),
        "sessions": Listing("List, show and export pi's sessions.", ["list", "show SESSION"]),
        "acp": Listing("Serve pi to an editor over the Agent Client Protocol.", ["--mode ask"]),
        "delegate": Listing(
            "Hand a review or a task to pi, behind a guard.", ["review --base auto", 'rescue --write "Fix the test"']
        ),
    },
}

COMMANDS = {name: listing for commands in JOBS.values() for name, listing in commands.items()}


def examples_text(command_line: str, examples: list[str]) -> str:
    """The end of a command's help. Click does not wrap a paragraph that starts with `\\b`."""
    lines = [f"  {command_line} {example}".rstrip() for example in examples]
    return "\n".join(["\b", "Examples:", *lines])
