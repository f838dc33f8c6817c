"""Where things live. Only `os` is imported, because `status` and the guard hook cannot afford more."""

import os
import sys

ON_WINDOWS = os.name == "nt"  # There a path is spelt `C:/Users/me`; see windows_imports.py.
MAY_IGNORE_CASE = sys.platform != "linux"  # as the usual disks of Windows and macOS do
SCRIPT_ENDING = ".cmd" if ON_WINDOWS else ""
RUNNABLE = 0o644 if ON_WINDOWS else 0o755  # the mode of a script
_APP = "pi-reconciler"
USUAL_AGENT_DIR = "~/.pi/agent"  # pi uses this one unless PI_CODING_AGENT_DIR names another.
# These names are here for the guard hook and the bridge, which cannot afford to import `pi/files.py`.
SETTINGS, MODELS, MCP, TRUST, AUTH = "settings.json", "models.json", "mcp.json", "trust.json", "auth.json"
CREDENTIAL_FILES = (AUTH, "mcp-auth.json")
KEY_HOLDERS = (MODELS, MCP, AUTH)  # These can hold a key, or name the variable that holds one.


def home() -> str:
    return os.path.expanduser("~")


def from_native(path: str) -> str:
    """A path as a user, pi or another program spelt it. Like pi, this knows Git Bash's `/c/Users`."""
    if not ON_WINDOWS:
        return path
    if path[:1] == "/" and path[1:2].isalpha() and path[2:3] in ("/", "") and "\\" not in path:
        return f"{path[1].upper()}:/{path[3:]}"
    return path.replace("\\", "/")


def to_native(path: str) -> str:
    """For the few readers that take only the system's own spelling."""
    return path.replace("/", "\\") if ON_WINDOWS else path


def expand_home(path: str) -> str:
    """Expand a leading `~` as pi does: `~other` is an ordinary name."""
    path = from_native(path)
    return home() + path[1:] if path == "~" or path.startswith("~/") else path


def absolute(path: str, base: str = "") -> str:
    """A path as a user wrote it, from `base` or else from the working directory. Its symlinks are kept."""
    return os.path.abspath(os.path.join(base, expand_home(path)))


def is_absolute(path: str) -> bool:
    return path[:1] == "/" or (ON_WINDOWS and path[1:3] in (":/", ":\\"))


def is_anchored(text: str) -> bool:
    """Whether a path as it is written starts at a root or at the home folder."""
    return text[:1] == "~" or is_absolute(text)


def below(folder: str, path: str) -> str:
    """The place of an absolute path in a folder that stands in for the root. A drive's root counts as the root."""
    return folder + os.path.splitdrive(path)[1]


def split(path: str) -> tuple[str, str]:
    """As `os.path.split`, in a third of its time. A first apply asks this several times of each file."""
    folder, _, name = path.rpartition("/")
    return (folder, name) if "/" in folder and folder[-1] != "/" and not ON_WINDOWS else os.path.split(path)


def is_root(path: str) -> bool:
    return os.path.dirname(path) == path


def root_of(path: str) -> str:
    """The root above an absolute path."""
    return upwards(path)[-1]


def as_path(entry: str) -> str:
    """An entry of pi's settings, where a `file://` URL is a path too."""
    if entry.startswith("file://"):
        from urllib.parse import unquote

        path = unquote(entry.removeprefix("file://"))
        return path[1:] if ON_WINDOWS and path[2:3] == ":" else path
    return expand_home(entry)


def contract_home(path: str) -> str:
    path = from_native(path)
    root = is_absolute(path) and home().rstrip("/")
    return "~" + path[len(root) :] if root and is_within(path, root) else path


def shown_from(folder: str, path: str) -> str:
    """The short way to name a path: from the folder if it lies inside, or else from the home folder."""
    return os.path.relpath(path, folder) if is_within(path, folder) else contract_home(path)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def overlap(path: str, other: str) -> bool:
    return is_within(path, other) or is_within(other, path)


def upwards(path: str) -> list[str]:
    """An absolute path and each folder above it, ending with the root."""
    found = [path]
    while (path := os.path.dirname(path)) != found[-1]:
        found.append(path)
    return found


def all_upwards(paths: set[str]) -> set[str]:
    """The same for many paths, of which most share their folders."""
    found: set[str] = set()
    for path in paths:
        while path not in found:
            found.add(path)
            path = split(path)[0]
    return found


def leading_to(path: str) -> list[str]:
    """The folders that a path names on its way, outermost first: `a` and `a/b` for `a/b/c`. It may be relative."""
    return [path[:end] for end, sign in enumerate(path) if sign == "/"]


def usual_agent_dir() -> str:
    return expand_home(USUAL_AGENT_DIR)


def agent_dir(option: str | None = None) -> str:
    """pi's agent directory as an absolute path, with its symlinks kept."""
    return absolute(option or os.environ.get("PI_CODING_AGENT_DIR") or USUAL_AGENT_DIR)


def state_dir() -> str:
    return os.path.join(_xdg("XDG_STATE_HOME", ".local/state"), _APP)


def data_dir() -> str:
    return os.path.join(_xdg("XDG_DATA_HOME", ".local/share"), _APP)


def cache_dir() -> str:
    return os.path.join(_xdg("XDG_CACHE_HOME", ".cache"), _APP)


def config_home() -> str:
    """Where other programs keep their settings. We keep none."""
    return _xdg("XDG_CONFIG_HOME", ".config")


def short_name(text: str) -> str:
    """A stable file name for a path or URL."""
    import hashlib

    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def make_private_dir(path: str) -> None:
    """Create `path` and any missing parents with mode 0700."""
    parent = os.path.dirname(path)
    if parent != path and not os.path.isdir(parent):
        make_private_dir(parent)
    os.makedirs(path, mode=0o700, exist_ok=True)


def replace_file(path: str, data: bytes, mode: int = 0o600) -> None:
    """Write one of our own files in one step, so that a reader never sees half of it."""
    folder, name = os.path.split(path)
    make_private_dir(folder)
    temporary = os.path.join(folder, f".{name}.{os.urandom(6).hex()}")
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
        os.replace(temporary, path)
    finally:
        if os.path.exists(temporary):
            os.unlink(temporary)


def remove(path: str) -> None:
    """Delete whatever is at this path. A link is removed, and never followed."""
    import shutil

    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def umask() -> int:
    current = os.umask(0o22)  # It can be read only by setting it.
    os.umask(current)
    return current


def _xdg(variable: str, default: str) -> str:
    base = os.environ.get(variable, "")
    return base if os.path.isabs(base) else os.path.join(home(), default)
