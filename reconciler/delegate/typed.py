"""Carrying what the user typed after a `/pi:` command to us, past any shell and any model.

Claude Code pastes `$ARGUMENTS` into a command's text unquoted, so the plugin never uses it. A hook gets the same text
as JSON and leaves it here; the command then runs a fixed line that collects it.
"""

import contextlib
import glob
import os
import re
import time
from collections.abc import Collection

from reconciler.delegate.workspace import delegate_dir, read_record, write_record
from reconciler.system import folders
from reconciler.system.errors import failure

# An agent starts in the background, so the user can type the next command before it has collected its text.
RUN_BY_AN_AGENT = ("rescue",)
_CHANGE_NOTHING = ("status", "result")
_KEPT_SECONDS = 24 * 3600
_QUOTED = r"""(?:"[^"]*"|'[^']*')"""


def leave(session: str, command: str, text: str) -> str:
    """Save the text, and return the ticket that collects exactly this one."""
    if re.search(r"(?<!\S)!`|```!", text):  # Claude Code adds the text to the command's own, where these run a shell
        raise failure("shell-marker", "Claude Code could run what follows !` or ```!", hint="leave out the !")
    number = time.time_ns() // 1000
    write_record(f"{_prefix(session, command)}.{number}.json", {"text": text})
    for entry in list(os.scandir(_folder())):
        with contextlib.suppress(FileNotFoundError):
            if entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
                os.unlink(entry)
    return f"{session}:{number}"


def collect(ticket: str, command: str) -> str:
    """Take the text that a ticket names. A session's id alone is a ticket too.

    The text is removed, so that a model that runs the line again does not start the job again.
    """
    session, _, number = ticket.partition(":")
    suffix = f".{glob.escape(number)}.json" if number else "*.json"
    waiting = sorted(glob.glob(glob.escape(_prefix(session, command)) + suffix))
    if command not in RUN_BY_AN_AGENT:
        # These run in the turn in which they were typed, so older texts are from interrupted turns.
        for path in waiting[:-1]:
            with contextlib.suppress(OSError):
                os.unlink(path)
        waiting = waiting[-1:]
    for path in waiting:
        record = read_record(path)
        if record and _remove(path, command):
            return str(record["text"])
    hint = f"type /pi:{command} again; if this repeats, update Claude Code and check that hooks are not disabled"
    raise failure("nothing-typed", f"no /pi:{command} is waiting in this Claude Code session", hint=hint)


def as_arguments(text: str, valued: Collection[str], *, ends_in_prose: bool) -> list[str]:
    """Split the text into arguments. Prose starts at the first word that is not an option, and is kept as typed."""
    arguments: list[str] = []
    rest = text.strip()
    while found := re.match(rf"(--[\w-]+=)?(?:({_QUOTED}+)|(\S+))\s*", rest):
        is_value = bool(arguments) and arguments[-1] in valued
        if ends_in_prose and not is_value and not re.match(r"--\w", rest):
            return [*arguments, "--", re.sub(r"^--\s+", "", rest)]
        option, quoted, plain = found.groups("")
        arguments.append(option + "".join(part[1:-1] for part in re.findall(_QUOTED, quoted)) + plain)
        rest = rest[found.end() :]
    return arguments


def _remove(path: str, command: str) -> bool:
    """Whether the text is ours to use."""
    try:
        os.unlink(path)
    except FileNotFoundError:
        return False  # another agent has just taken it
    except OSError:
        # This folder is read-only in Claude Code's sandbox, where commands that change nothing must still work.
        if command not in _CHANGE_NOTHING:
            raise
    return True


def _folder() -> str:
    return os.path.join(delegate_dir(), "typed")


def _prefix(session: str, command: str) -> str:
    return os.path.join(_folder(), folders.short_name(f"{session}/{command}"))
