"""The subcommands. Each is `command` in the module of its name; its line here lets `--help` import none of them."""

COMMANDS = {
    "init": "Capture this machine's setup as a profile.",
    "validate": "Check a profile alone: no pi, agent directory or network.",
    "verify": "Prove a profile on a real pi in a throwaway home.",
    "lock": "Pin floating packages and git sources in pi.lock.",
    "history": "List past applies.",
    "rollback": "Return to before an apply.",
    "uninstall": "Take back all that profiles put here, and remove our own files.",
    "status": "Say in one line whether this machine is in sync.",
    "watch": "Report drift as it happens, or heal it.",
    "report": "Print where this machine stands, for a fleet's monitoring.",
    "service": "Run watch as a systemd user unit or a launchd agent.",
    "doctor": "Find what is wrong with this machine's pi.",
    "show": "Print pi's config files with secrets masked.",
    "inventory": "List what pi has, and where each thing comes from.",
    "sessions": "List, show and export pi's sessions.",
    "chat": "Talk to pi from the terminal or a pipe.",
    "acp": "Serve pi to an editor over the Agent Client Protocol.",
    "delegate": "Hand a review or a task to pi, behind a guard.",
    "completion": "Print the script that completes these commands in a shell.",
}
