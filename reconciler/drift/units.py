"""A command and its environment as a systemd unit or a launchd property list. Every word stays one word."""

import plistlib
import re
from collections.abc import Mapping, Sequence

from reconciler.system.errors import failure

MARK = "Written by `reconcile service install`"
_RESTART_SECONDS = 10


def systemd_unit(command: Sequence[str], environment: Mapping[str, str]) -> str:
    if re.search(r"""["'\\$\x00-\x1f\x7f]""", command[0]):  # systemd takes these in an argument, but not in a program
        command = ["/usr/bin/env", *command]
    lines = [
        f"# {MARK}",
        "[Unit]",
        "Description=Watch pi's setup for drift",
        "",
        "[Service]",
        "ExecStart=" + " ".join(_quoted(word).replace("$", "$$") for word in command),
        *(f"Environment={_quoted(f'{name}={value}')}" for name, value in environment.items()),
        "WorkingDirectory=%t",  # No pi.yaml lies there, so the watch cannot pick up a stray one.
        "Restart=on-failure",
        f"RestartSec={_RESTART_SECONDS}",
        "",
        "[Install]",
        "WantedBy=default.target",
    ]
    return "\n".join(lines) + "\n"


def _quoted(word: str) -> str:
    """Quote a word as systemd.syntax(7) says. `%` is doubled, since it starts a specifier."""
    if re.fullmatch(r"[\w/=:.,@+-]+", word, re.ASCII):
        return word
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    # A surrogate stands for the byte of a name that is not UTF-8, which is its low half.
    return '"' + re.sub(r"[\x00-\x1f\x7f\udc80-\udcff]", lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", escaped) + '"'


def launchd_plist(label: str, command: Sequence[str], environment: Mapping[str, str], log: str) -> str:
    for word in (*command, *environment.values()):
        if re.search(r"[\x00-\x08\x0b-\x1f\ud800-\udfff]", word):
            raise failure("usage", f"a launchd agent cannot hold the control character or stray byte in {word!a}")
    agent = {
        "Label": label,
        "ProgramArguments": list(command),
        "EnvironmentVariables": dict(environment),
        "WorkingDirectory": "/var/empty",  # No pi.yaml lies there, so the watch cannot pick up a stray one.
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ThrottleInterval": _RESTART_SECONDS,
        "StandardOutPath": log,
        "StandardErrorPath": log,
    }
    return plistlib.dumps(agent, sort_keys=False).decode().replace("<plist", f"<!-- {MARK} -->\n<plist", 1)
