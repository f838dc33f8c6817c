"""The sandbox on Linux."""

import contextlib
import glob
import os
import stat

from reconciler.delegate.sandbox.limits import Limits

NAME = "bubblewrap"
PROGRAM = "bwrap"
HINT = "install the bubblewrap package, and check that this system lets it create user namespaces"


def arguments(limits: Limits, empty_file: str) -> list[str]:
    """Later mounts cover earlier ones. Hidden files and folders appear empty, which programs cope with best."""
    # Without --cap-drop, a command run by root could undo the mounts.
    words = ["--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session"]
    words += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    for path in limits.writable:
        words += ["--bind", path, path]
    for path in [*limits.read_only, *limits.replaced]:
        words += ["--ro-bind", limits.replaced.get(path, path), path]
    hidden_folders = [path for path in limits.hidden if os.path.isdir(path)]
    for path in [*limits.hidden, *_sockets()]:
        if path not in hidden_folders:
            words += ["--ro-bind", empty_file, path]
    for path in reversed(hidden_folders):  # a folder comes after those inside it
        words += ["--tmpfs", path, "--remount-ro", path]
    return [*words, "--chdir", limits.working_folder, "--"]


def _sockets() -> list[str]:
    """Socket files, such as Docker's or an SSH agent's, work without a network and on a read-only mount."""
    # /proc/net/unix does not list sockets that were mounted into a container, so /run is searched too.
    paths = glob.glob("/run/*") + glob.glob("/run/*/*")
    with contextlib.suppress(OSError), open("/proc/net/unix", "rb") as table:
        paths += [os.fsdecode(line[line.index(b" /") + 1 :].rstrip(b"\n")) for line in table if b" /" in line]
    return sorted(path for path in map(os.path.realpath, set(paths)) if _is_socket(path))


def _is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False
