"""Where things live. Only `os` is imported, because `status` and the guard hook cannot afford more."""

import os

_APP = "pi-reconciler"
USUAL_AGENT_DIR = "~/.pi/agent"  # pi uses this one unless PI_CODING_AGENT_DIR names another.


def home() -> str:
    return os.path.expanduser("~")


def expand_home(path: str) -> str:
    """Expand a leading `~` as pi does: `~other` is an ordinary name."""
    return home() + path[1:] if path == "~" or path.startswith("~/") else path


def as_path(entry: str) -> str:
    """An entry of pi's settings, where a `file://` URL is a path too."""
    if entry.startswith("file://"):
        from urllib.parse import unquote

        return unquote(entry.removeprefix("file://"))
    return expand_home(entry)


def contract_home(path: str) -> str:
    root = home().rstrip("/")
    return "~" + path[len(root) :] if root and is_within(path, root) else path


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def agent_dir(option: str | None = None) -> str:
    """pi's agent directory as an absolute path, with its symlinks kept."""
    return os.path.abspath(expand_home(option or os.environ.get("PI_CODING_AGENT_DIR") or USUAL_AGENT_DIR))


def state_dir() -> str:
    return _xdg("XDG_STATE_HOME", ".local/state")


def data_dir() -> str:
    return _xdg("XDG_DATA_HOME", ".local/share")


def cache_dir() -> str:
    return _xdg("XDG_CACHE_HOME", ".cache")


def short_name(text: str) -> str:
    """A stable file name for a path or URL."""
    import hashlib

    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def make_private_dir(path: str) -> None:
    """Create `path` and any missing parents with mode 0700."""
    parent = os.path.dirname(path)
    if not os.path.isdir(parent):
        make_private_dir(parent)
    os.makedirs(path, mode=0o700, exist_ok=True)


def _xdg(variable: str, default: str) -> str:
    base = os.environ.get(variable, "")
    return os.path.join(base if os.path.isabs(base) else os.path.join(home(), default), _APP)
