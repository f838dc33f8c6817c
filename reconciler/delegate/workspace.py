"""The workspace, which is the folder that pi may work in, and the records that we keep in our state folder."""

import json
import os
from itertools import takewhile
from typing import Any

from reconciler.system import folders
from reconciler.system.errors import failure

FORMAT = 1


def find_workspace(start: str | None = None) -> str:
    """The root of the repository around `start`, else `start` itself."""
    start, home = os.path.realpath(start or os.getcwd()), os.path.realpath(folders.home())
    # A home folder that is a repository of dotfiles must not make every folder in it one workspace.
    around = takewhile(lambda folder: folder != home, folders.upwards(start)[:-1])
    return next((folder for folder in around if os.path.exists(f"{folder}/.git")), start)


def delegate_dir() -> str:
    return os.path.join(folders.state_dir(), "delegate")


def workspace_dir(workspace: str) -> str:
    return os.path.join(delegate_dir(), "workspaces", folders.short_name(workspace))


def write_record(path: str, record: dict[str, Any]) -> None:
    folders.replace_file(path, json.dumps({"format": FORMAT, **record}, indent=2).encode())


def read_record(path: str) -> dict[str, Any] | None:
    try:
        with open(path, "rb") as file:
            record = json.load(file)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError:
        record = None
    if not isinstance(record, dict) or "format" not in record:
        raise failure("state-damaged", f"{path} is damaged", hint="delete it")
    if record.pop("format") != FORMAT:
        raise failure("state-too-new", f"{path} was written by a later pi-reconciler", hint="upgrade pi-reconciler")
    return record
