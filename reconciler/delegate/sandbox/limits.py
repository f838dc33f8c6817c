"""What a sandboxed command may write, and what is hidden from it."""

import contextlib
import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from reconciler.delegate.guard.places import UNSEARCHED_FOLDERS, AllowedPlaces, credentials_under, has_secret_name
from reconciler.secrets.names import is_secret_name
from reconciler.secrets.redactor import mask_text
from reconciler.system import folders

_OTHER_SECRETS = ("~/.local/share/keyrings", "~/Library/Keychains", "~/.cargo/credentials.toml", "/run/secrets")


@dataclass(frozen=True)
class Limits:
    """All paths are real paths. Whatever is not named here can be read and not written."""

    working_folder: str
    writable: list[str]
    read_only: list[str]  # exceptions inside the writable folders
    hidden: list[str]


def limits_for(places: AllowedPlaces, agent_dir: str, *, write: bool) -> Limits:
    workspace = places.workspace
    assert workspace and places.temp_folder
    # A hook written into `.git` would later run outside the sandbox. So would a changed launcher in our state folder.
    protected = [*_git_folders(workspace), folders.state_dir()]
    return Limits(
        working_folder=workspace,
        writable=[workspace, places.temp_folder] if write else [places.temp_folder],
        read_only=_existing(protected),
        hidden=_existing(_credentials(places, workspace, agent_dir)),
    )


def secret_variables(agent_dir: str) -> list[str]:
    """The names of the environment variables that a sandboxed command does not get."""
    named_by_pi: set[str] = set()
    for name in folders.KEY_HOLDERS:
        with contextlib.suppress(OSError), open(os.path.join(agent_dir, name), errors="replace") as file:
            named_by_pi.update(re.findall(r"\$\{?(\w+)", file.read()))
    secret = {
        name
        for name, value in os.environ.items()
        if name in named_by_pi or is_secret_name(name) or mask_text(value) != value
    }
    if any(re.fullmatch(r"GIT_CONFIG_(KEY|VALUE)_\d+", name) for name in secret):
        secret.add("GIT_CONFIG_COUNT")  # git fails if a variable that this counts has been removed
    return sorted(secret - {"HOME", "PATH", "USER", "PWD", "TMPDIR"})


def _credentials(places: AllowedPlaces, workspace: str, agent_dir: str) -> list[str]:
    """The well-known places, the whole workspace, and the top of the home folder and of neighbouring projects."""
    paths = [*places.secrets, *map(folders.expand_home, _OTHER_SECRETS), *credentials_under(workspace)]
    paths += [os.path.join(agent_dir, name) for name in folders.KEY_HOLDERS]
    for pattern in (f"{glob.escape(folders.home())}/*", f"{glob.escape(os.path.dirname(workspace))}/*/.env*"):
        paths += filter(has_secret_name, glob.glob(pattern, include_hidden=True))
    return paths


def _git_folders(workspace: str) -> Iterator[str]:
    """The workspace's own `.git`, and those of its submodules and nested repositories."""
    for parent, children, names in os.walk(workspace):
        if ".git" in children or ".git" in names:
            yield os.path.join(parent, ".git")
        children[:] = [child for child in children if child not in UNSEARCHED_FOLDERS]


def _existing(paths: list[str]) -> list[str]:
    return sorted({os.path.realpath(path) for path in paths if os.path.exists(path)})
