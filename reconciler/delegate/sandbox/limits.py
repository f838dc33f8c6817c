"""What a sandboxed command may write, and what is hidden from it."""

import contextlib
import glob
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field

from reconciler import git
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
    replaced: dict[str, str] = field(default_factory=dict)  # by another file, where the system can


def limits_for(places: AllowedPlaces, folder: str, *, write: bool) -> Limits:
    """`folder` takes the files that stand in for others."""
    workspace = places.workspace
    assert workspace and places.temp_folder
    # A hook written into `.git` would later run outside the sandbox. So would a changed launcher in our state folder.
    protected = [*_git_folders(workspace), folders.state_dir()]
    return Limits(
        working_folder=workspace,
        writable=[workspace, places.temp_folder] if write else [places.temp_folder],
        read_only=_existing(protected),
        hidden=_existing(_credentials(places, workspace)),
        replaced=_index_without_credentials(workspace, folder),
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


def _credentials(places: AllowedPlaces, workspace: str) -> list[str]:
    """The well-known places, the whole workspace, and the top of the home folder and of neighbouring projects."""
    paths = [*places.secrets, *map(folders.expand_home, _OTHER_SECRETS), *credentials_under(workspace)]
    paths += [os.path.join(folder, name) for folder in places.agent_dirs for name in folders.KEY_HOLDERS]
    for pattern in (f"{glob.escape(folders.home())}/*", f"{glob.escape(os.path.dirname(workspace))}/*/.env*"):
        paths += filter(has_secret_name, glob.glob(pattern, include_hidden=True))
    return paths


def _index_without_credentials(workspace: str, folder: str) -> dict[str, str]:
    """A hidden file looks emptied, so `git diff` would print its lines. A copy of the index has git pass over it."""
    tracked = (git.ask(workspace, "ls-files", "-z") or "").split("\0")[:-1]
    secret = "".join(f"{name}\0" for name in tracked if has_secret_name(os.path.join(workspace, name)))
    if not secret:
        return {}
    index = os.path.join(
        workspace, git.require(git.run(workspace, "rev-parse", "--git-path", "index"), "find the index")
    )
    copy = shutil.copy2(index, os.path.join(folder, "index"))
    git.run(
        workspace,
        "update-index",
        "--no-split-index",
        "--skip-worktree",
        "-z",
        "--stdin",
        stdin=secret,
        GIT_INDEX_FILE=copy,
    )
    return {os.path.realpath(index): copy}


def _git_folders(workspace: str) -> Iterator[str]:
    """The workspace's own `.git`, and those of its submodules and nested repositories."""
    for parent, children, names in os.walk(workspace):
        if ".git" in children or ".git" in names:
            yield os.path.join(parent, ".git")
        children[:] = [child for child in children if child not in UNSEARCHED_FOLDERS]


def _existing(paths: list[str]) -> list[str]:
    return sorted({os.path.realpath(path) for path in paths if os.path.exists(path)})
