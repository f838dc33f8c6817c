"""Our own files on a machine: which of them go when an agent directory leaves, and which others still use."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress

from reconciler import git
from reconciler.disk import REAL
from reconciler.engine.model.ledger import LastApply
from reconciler.engine.store.state import DAMAGE, State
from reconciler.pi import locate
from reconciler.pi.launcher import Launcher, launcher_at, launches
from reconciler.pi.secret_files import key_folder
from reconciler.system import folders
from reconciler.system.errors import Notice

SERVICE, KEYS, CACHE, PRIVATE_PI, STATE = "service", "keys", "cache", "pi", "state"


def launcher_of(agent_dir: str) -> str | None:
    """The path of the launcher that was last applied, if it still runs this agent directory."""
    path = os.fsdecode(REAL.read(locate.launcher_record(agent_dir)) or b"")
    return path if not os.path.islink(path) and launches(path, os.path.realpath(agent_dir)) else None


def find(state: State, staying_launchers: list[str], *, purge: bool) -> tuple[list[tuple[str, str]], list[Notice]]:
    """What goes, each with its kind, and a notice for each thing that stays."""
    others = [entry.path for entry in REAL.listing(os.path.dirname(state.folder)) if entry.path != state.folder]
    going, kept = [(KEYS, key_folder(state.folder))], []
    for kind, (paths, used) in ((CACHE, _caches(state, others)), (PRIVATE_PI, _pis(state, others, staying_launchers))):
        going += [(kind, path) for path in paths]
        kept += [Notice("in-use", f"{folders.contract_home(path)} is still in use") for path in used]
    if purge:
        going.append((STATE, state.folder))
        for entry in REAL.listing(folders.state_dir()):
            if entry.path != os.path.dirname(state.folder):
                message = f"{folders.contract_home(entry.path)} holds your own chats or jobs, of any agent directory"
                kept.append(Notice("yours", message))
    elif os.path.isdir(state.folder):
        message = f"{folders.contract_home(state.folder)} holds the history, with what was removed and earlier keys"
        kept.append(Notice("history", message, hint="`reconcile uninstall --purge` deletes it"))
    return [(kind, path) for kind, path in going if os.path.lexists(path)], kept


def _caches(state: State, others: list[str]) -> tuple[list[str], list[str]]:
    """What goes, and what stays because `status` of another agent directory reads it."""
    try:
        applied = [last for folder in others if (last := _last_apply(state, folder))]
    except DAMAGE:
        return [], [folders.cache_dir()]
    if not applied:
        return [folders.cache_dir()], []
    urls = [last.repo for last in applied] + [key.rpartition("#")[0] for last in applied for key in last.sources]
    used = {git.Remote(url).folder for url in urls if url}
    repositories = [entry.path for entry in REAL.listing(os.path.dirname(git.Remote("").folder))]
    return [path for path in repositories if path not in used], list(filter(os.path.isdir, [folders.cache_dir()]))


def _last_apply(state: State, folder: str) -> LastApply | None:
    ledger = state.read(os.path.join(folder, os.path.basename(state.ledger_path)))
    return LastApply.from_json(ledger["selection"]) if ledger and ledger["selection"] else None


def _pis(state: State, others: list[str], staying_launchers: list[str]) -> tuple[list[str], list[str]]:
    """The private releases of pi to delete, and those that another launcher still runs. Node goes with the last."""
    data_dir = folders.data_dir()
    if os.path.islink(data_dir):  # It may serve other homes.
        return [], [data_dir]
    scripts = [launcher.script for launcher in _other_launchers(state, others, staying_launchers)]
    releases = [entry.path for entry in REAL.listing(os.path.join(data_dir, "pi"))]
    used = [path for path in releases if any(folders.is_within(script, path) for script in scripts)]
    if not used:
        return [data_dir], []
    return [path for path in releases if path not in used], used


def _other_launchers(state: State, others: list[str], staying: list[str]) -> Iterator[Launcher]:
    record = os.path.basename(locate.launcher_record(state.root))
    recorded = [os.fsdecode(REAL.read(os.path.join(folder, record)) or b"") for folder in others]
    yield from filter(None, map(launcher_at, staying + recorded))
    for command in filter(None, (os.environ.get("RECONCILE_PI"), shutil.which("pi"))):
        if (launcher := launcher_at(command)) and os.path.realpath(launcher.agent_dir) != os.path.realpath(state.root):
            yield launcher


def delete(files: list[tuple[str, str]]) -> None:
    for _, path in files:
        folders.remove(path)
    for state_folder in (path for kind, path in files if kind == STATE):
        with suppress(OSError):  # These two go only if nothing else is in them.
            os.rmdir(os.path.dirname(state_folder))
            os.rmdir(folders.state_dir())
