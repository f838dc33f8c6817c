"""The values that pi resolves when it needs them: `$VAR` and `!command`, in keys, headers and MCP variables."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping

from reconciler.documents.values import Json, Path
from reconciler.secrets import detect
from reconciler.system import folders, native, processes
from reconciler.system.errors import ReconcileError

_FIELDS = ("apiKey", "key", "clientSecret", "bearerToken")
_MAPS = ("headers", "env")
_REFERENCE = r"\$[$!]|\$\{([A-Za-z_]\w*)\}|\$(?:env:)?([A-Za-z_]\w*)"
_COMMAND_SECONDS = 10
_HOME_VARIABLE = "USERPROFILE" if folders.ON_WINDOWS else "HOME"  # Git Bash may have another HOME than pi.
_OR_IN_CMD = " || type "


def resolved_values(value: Json, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Each string in a document or a profile that pi would resolve, with its path. A model is named by its id."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from resolved_values(item, (*path, key))
    elif isinstance(value, list):
        for row in value:
            if isinstance(row, dict):
                yield from resolved_values(row, (*path, str(row.get("id", "-"))))
    elif isinstance(value, str) and len(path) > 1 and (path[-1] in _FIELDS or path[-2] in _MAPS):
        yield path, value


def variables_in(text: str) -> list[str]:
    """The variables that pi puts into a value. Those of a command are the shell's business."""
    found = re.findall(_REFERENCE, text, re.ASCII)
    return [] if text.startswith("!") else [braced or bare for braced, bare in found if braced or bare]


def resolve(text: str, environment: Mapping[str, str]) -> str:
    """What pi makes of a value, for which a command is run. It is empty if that fails or a variable is not set."""
    if text.startswith("!"):
        try:
            finished = processes.run(native.shell_command(text[1:]), timeout=_COMMAND_SECONDS)
        except ReconcileError:
            return ""
        return finished.stdout.strip() if finished.returncode == 0 else ""
    if not all(environment.get(name) for name in variables_in(text)):
        return ""
    return re.sub(
        _REFERENCE, lambda at: environment[at[1] or at[2]] if at.lastindex else at[0][1], text, flags=re.ASCII
    )


def intended_variables(text: str) -> list[str]:
    """The variables that the user surely meant.

    In a literal key such as `pa$word`, pi sees a variable too, but its name is part of the secret and must not be
    shown.
    """
    return [
        name
        for name in variables_in(text)
        if detect.is_reference(text)
        or f"${{{name}}}" in text
        or (name.isupper() and not re.search(rf"\w\${name}", text))
    ]


def why_unresolved(text: str) -> tuple[str, str] | None:
    """Why a value is no key although it looks like a way to one, and the remedy."""
    if text.startswith("op://"):
        return "pi sends a 1Password reference as it stands", """write "!op read 'op://…'" around it"""
    return None


def program_of(text: str) -> str | None:
    """The program that a `!command` starts, where that is plain without running the shell."""
    found = re.match(r"!\s*(?:[A-Za-z_]\w*=[^\s'\"$`]*\s+)*([\w~/.+-]+)(?:\s|$)", text)
    return folders.expand_home(found[1]) if found else None


def command_to_read(key_file: str) -> str:
    """It names the home folder by its variable, so that a config copied between machines names no user."""
    short = folders.contract_home(key_file)
    rest, home = short.removeprefix("~"), _HOME_VARIABLE if short.startswith("~") else ""
    escaped = re.sub(r'([\\"$`])', r"\\\1", rest)
    command = f'!cat "{home and "$" + home}{escaped}"'
    if folders.ON_WINDOWS and escaped == rest and "%" not in rest:  # Where pi finds no bash, it asks cmd.exe.
        command += f'{_OR_IN_CMD}"{home and f"%{home}%"}{folders.to_native(rest)}"'
    return command


def key_file_of(text: str) -> str | None:
    """The file that `!cat PATH` reads."""
    if folders.ON_WINDOWS:
        text = text.partition(_OR_IN_CMD)[0]
    try:
        words = shlex.split(text[1:]) if text.startswith("!") else []
    except ValueError:
        return None
    if len(words) != 2 or os.path.basename(words[0]) != "cat":
        return None
    written = re.sub(r"^\$HOME/", "~/", words[1]) if folders.ON_WINDOWS else words[1]
    path = folders.expand_home(os.path.expandvars(written))
    return path if os.path.isabs(path) and "\0" not in path else None
