"""Which of the user's git settings apply to our commands. All others are left out, so none can change a result."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from reconciler.system import folders, processes

# Credentials, proxies, URL rewriting and what git may trust. Git LFS and the list of ignored names are kept too,
# since without them an untouched clone would look edited.
_KEPT_SETTING = re.compile(
    r"(credential|https?|url|ssh|lfs|filter\.lfs)\..+"
    r"|core\.(sshcommand|askpass|gitproxy|excludesfile)|protocol\.(.+\.)?allow|safe\.directory|remote\.origin\.proxy"
)
_KEPT_VARIABLE = re.compile(
    r"GIT_(SSH|SSL|PROXY|HTTP|AUTHOR|COMMITTER|TEST)(_.+)?"
    r"|GIT_(ASKPASS|ALLOW_PROTOCOL|EXEC_PATH|CEILING_DIRECTORIES|DISCOVERY_ACROSS_FILESYSTEM)"
)
# These are given on the command line, where they also outrank a repository's own settings.
_FIXED_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    f"core.attributesFile={os.devnull}",
    "core.fsmonitor=false",
    # We never check out CRLF. On Windows the user's git may have, and that is no change.
    "core.autocrlf=input" if folders.ON_WINDOWS else "core.autocrlf=false",
    "core.safecrlf=false",
    "gc.auto=0",
    "maintenance.auto=false",
)
OPTIONS = tuple(word for setting in _FIXED_SETTINGS for word in ("-c", setting))
_FIXED_VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "LANGUAGE": "en",  # We recognise some of git's messages.
}
# Inside a git hook these point at the hook's repository, whatever folder git is run in.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")


def environment(base: dict[str, str]) -> dict[str, str]:
    """The environment for another program that runs git, such as npm."""
    kept = {name: value for name, value in base.items() if name not in _REPOSITORY_VARIABLES}
    return kept | {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}


@contextmanager
def filtered_environment(folder: str, url: str | None) -> Iterator[dict[str, str]]:
    """An environment in which git reads a private copy of the kept settings in place of the user's files."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or _KEPT_VARIABLE.fullmatch(name)
    }
    with tempfile.NamedTemporaryFile(prefix="reconcile-git-") as file:
        file.write(os.fsencode("".join(_as_config(key, value) for key, value in _kept_settings(folder, url))))
        file.flush()
        yield inherited | _FIXED_VARIABLES | {"GIT_CONFIG_GLOBAL": file.name}


def _kept_settings(folder: str, url: str | None) -> Iterator[tuple[str, str]]:
    # An `includeIf` may choose credentials by the remote's address.
    remote = ["-c", f"remote.origin.url={url}"] if url else []
    command = ["git", *remote, "config", "--list", "--show-scope", "-z"]
    fields = processes.run(command, cwd=folder, env=environment(dict(os.environ)), timeout=60).stdout.split("\0")
    for scope, setting in zip(fields[::2], fields[1::2], strict=False):
        key, has_value, value = setting.partition("\n")
        if scope not in ("local", "worktree") and _KEPT_SETTING.fullmatch(key):
            yield key, value if has_value else "true"


def _as_config(key: str, value: str) -> str:
    section, _, rest = key.partition(".")
    subsection, _, name = rest.rpartition(".")
    header = f"{section} {_quoted(subsection)}" if "." in rest else section
    return f"[{header}]\n{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
