"""Which agent directory a setup has, and which setup an agent directory is."""

import json
import os

from reconciler.system import folders
from reconciler.system.state_folders import owners, state_folder_of

MAIN = "default"


class SetupDir(str):
    """An agent directory that was chosen as one setup. A plain path stands for the main one and all beside it."""

    name: str
    main: str

    @property
    def further(self) -> str:
        """Its name, unless it is the main one."""
        return "" if self.name == MAIN else self.name


def setups_dir(main: str) -> str:
    return os.path.join(os.path.dirname(main), "setups")


def setup_dir(main: str, name: str) -> SetupDir:
    chosen = SetupDir(main if name == MAIN else os.path.join(setups_dir(main), name))
    chosen.name, chosen.main = name, str(main)
    return chosen


def main_of(agent_dir: str) -> str:
    return agent_dir.main if isinstance(agent_dir, SetupDir) else agent_dir


def name_of(agent_dir: str) -> str:
    """It is empty for the main one."""
    return agent_dir.further if isinstance(agent_dir, SetupDir) else ""


def record_path(agent_dir: str) -> str:
    """The file that says whose setup a directory is, for as long as a profile has it."""
    return os.path.join(state_folder_of(str(agent_dir)), "setup")


def record_of(chosen: SetupDir) -> bytes:
    return json.dumps([folders.contract_home(chosen.main), chosen.name]).encode()


def recognised(agent_dir: str) -> str:
    """The directory as a `SetupDir`, if it is a setup's."""
    try:
        with open(record_path(agent_dir), "rb") as file:
            main, name = json.load(file)
        return setup_dir(folders.expand_home(main), name)
    except (OSError, ValueError, TypeError):
        return agent_dir


def beside(main: str) -> list[SetupDir]:
    """Each folder that lies where a setup of `main` would, or that lay there and still has its state."""
    folder = setups_dir(main)
    names, real = set(os.listdir(folder) if os.path.isdir(folder) else ()), os.path.realpath(folder)
    names.update(os.path.basename(each.path) for each in owners().values() if os.path.dirname(each.path) == real)
    return [setup_dir(main, name) for name in sorted(names - {MAIN})]


def is_applied(chosen: str) -> bool:
    """Whether this directory was chosen as a setup, and is that very one on this machine."""
    found = recognised(str(chosen))
    is_same = os.path.realpath(main_of(found)) == os.path.realpath(main_of(chosen))
    return is_same and name_of(found) == name_of(chosen) != ""


def applied(agent_dir: str) -> list[SetupDir]:
    """The further setups on this machine that a command for this directory covers."""
    return [] if isinstance(agent_dir, SetupDir) else list(filter(is_applied, beside(agent_dir)))
