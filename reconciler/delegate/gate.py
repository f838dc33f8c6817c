"""The review gate: when Claude Code is about to stop, pi reviews what Claude changed in that turn.

Snapshots of the working tree say what that is. A snapshot is a git tree. Its index and its new objects are kept in a
folder of ours, so the repository is not written.
"""

import contextlib
import os
import shutil
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from reconciler.delegate import changes, jobs, settings, workers
from reconciler.delegate.changes import Git
from reconciler.delegate.guard.places import AllowedPlaces
from reconciler.delegate.jobs import MODEL_VARIABLE, Order
from reconciler.delegate.review import NEEDS_ATTENTION
from reconciler.delegate.workspace import read_record, workspace_dir, write_record
from reconciler.system import folders


@dataclass(frozen=True)
class TreeSnapshot:
    tree: str
    head: str  # empty before the first commit
    taken_at: int
    left_out: list[str]  # untracked files that hold credentials, are too large or cannot be read


class Snapshots:
    def __init__(self, workspace: str, folder: str, places: AllowedPlaces) -> None:
        self._workspace, self._places = workspace, places
        self._index, self._objects = os.path.join(folder, "index"), os.path.join(folder, "objects")
        self._git = Git(workspace, {"GIT_INDEX_FILE": self._index, "GIT_OBJECT_DIRECTORY": self._objects})

    def take(self) -> TreeSnapshot:
        taken_at = int(time.time())
        self._borrow_from_repository()
        git = self._git
        # A name that ends in a slash is a nested repository.
        untracked = [name for name in git.untracked() if not name.endswith("/")]
        left_out = [name for name in untracked if not self._can_hold(name)]
        names = [*git.names("ls-files", "--modified"), *sorted(set(untracked) - set(left_out))]
        git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin="\0".join([*names, ""]))
        return TreeSnapshot(git.run("write-tree").strip(), git.head(), taken_at, left_out)

    def changes_between(self, before: TreeSnapshot, after: TreeSnapshot) -> changes.Changes:
        found = changes.Changes("the changes of this turn")
        new_files = [name for name in after.left_out if name not in before.left_out]
        span = [before.tree, after.tree]
        changes.add_diff(found, self._git, span, new_files, self._places, skip=self._brought_by_git(before, after))
        return found

    def _brought_by_git(self, before: TreeSnapshot, after: TreeSnapshot) -> set[str]:
        """Files that differ only because older commits arrived, as in a pull or a switch of branch."""
        if before.head == after.head or not (before.head and after.head):
            return set()
        git = self._git
        new_commits = (f"--since=@{before.taken_at} +0000", f"{before.head}..{after.head}")
        committed = git.names("log", "--format=", "--name-only", "--no-renames", "--no-show-signature", *new_commits)
        uncommitted = git.changed(after.head, after.tree)
        return set(git.changed(before.head, after.head)) - set(committed) - set(uncommitted)

    def _borrow_from_repository(self) -> None:
        """Start from the repository's index and objects, so that only changed files are read and stored."""
        found = Git(self._workspace).run("rev-parse", "--git-path", "index", "--git-path", "objects")
        index, objects = (os.path.join(self._workspace, path) for path in found.splitlines())
        folders.make_private_dir(os.path.join(self._objects, "info"))
        Path(self._objects, "info", "alternates").write_bytes(os.fsencode(objects) + b"\n")
        Path(self._index).unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):  # a new repository has no index
            shutil.copy2(index, self._index)  # git needs the index's date to notice a file changed in the same second

    def _can_hold(self, name: str) -> bool:
        path = os.path.join(self._workspace, name)
        if self._places.is_credential(path):
            return False
        return os.path.islink(path) or (os.access(path, os.R_OK) and os.path.getsize(path) <= changes.LARGEST_NEW_FILE)


TIME_LIMIT = 840  # Claude Code kills the hook after the 900 s that the plugin asks for
_TURNS_KEPT_SECONDS = 7 * 24 * 3600

_ABOUT_THE_TURN = "pi reviewed the changes of this turn. Mend what it found, or tell the user why it is wrong."
_ABOUT_UNCOMMITTED_WORK = (
    "pi reviewed all uncommitted changes, some of which may be the user's own. Mend what it found in changes that "
    "you made. Tell the user about the rest, and leave those as they are."
)


def is_enabled(workspace: str) -> bool:
    return bool(_state(workspace).get("enabled"))


def switch(workspace: str, *, enabled: bool) -> None:
    if enabled:
        changes.require_repository(workspace)
    if enabled != is_enabled(workspace):
        shutil.rmtree(_file(workspace, "turns"), ignore_errors=True)
        write_record(_file(workspace, "gate.json"), {"enabled": enabled, "first_turn": enabled})


def begin_turn(workspace: str, agent_dir: str, session: str, prompt_id: str | None, prompt: str) -> None:
    """Take the snapshot that the end of the turn is compared with."""
    if not is_enabled(workspace):
        return
    folder = _turn_folder(workspace, session)
    turn = read_record(f"{folder}/turn.json")
    if turn and prompt.startswith("<task-notification>"):
        return  # a background agent has finished, and its work belongs to the turn that started it
    # A message typed while Claude works has the id of the prompt that began the turn.
    if not (turn and prompt_id and turn["prompt_id"] == prompt_id):
        _remove_old_turns(workspace)
        shutil.rmtree(folder, ignore_errors=True)
        turn = {"prompt_id": prompt_id, "start": asdict(Snapshots(workspace, folder, AllowedPlaces(agent_dir)).take())}
    write_record(f"{folder}/turn.json", turn | {"is_pi_command": prompt.lstrip().startswith("/pi:")})


def answer_stop(workspace: str, agent_dir: str, session: str = "", *, sent_back: bool = False) -> dict[str, Any] | None:
    """The Stop hook's output. Only a finding blocks, and never twice in a row, so Claude can always stop."""
    if not is_enabled(workspace):
        return None
    places, folder = AllowedPlaces(agent_dir), _turn_folder(workspace, session)
    turn = read_record(f"{folder}/turn.json")
    found = _end_turn(turn, folder, Snapshots(workspace, folder, places)) if turn else None
    if sent_back or (turn and turn["is_pi_command"]):
        return None
    is_first_turn = _state(workspace).get("first_turn")
    if is_first_turn:
        write_record(_file(workspace, "gate.json"), {"enabled": True})
    if found and not found.is_empty:
        return _review(workspace, agent_dir, found, _ABOUT_THE_TURN)
    # The author of uncommitted work is unknown if it is older than the gate, or if the turn's start was not seen.
    if (is_first_turn or not turn) and (found := _unreviewed_work(workspace, places)):
        return _review(workspace, agent_dir, found, _ABOUT_UNCOMMITTED_WORK)
    return None


def _end_turn(turn: dict[str, Any], folder: str, snapshots: Snapshots) -> changes.Changes:
    """What changed. The start moves up to now, so that nothing is reviewed twice if the turn goes on."""
    now = snapshots.take()
    write_record(f"{folder}/turn.json", turn | {"start": asdict(now)})
    return snapshots.changes_between(TreeSnapshot(**turn["start"]), now)


def _unreviewed_work(workspace: str, places: AllowedPlaces) -> changes.Changes | None:
    found = changes.collect(workspace, None, places)
    seen = {"changes": folders.short_name(ascii((found.patches, found.unread)))}
    if found.is_empty or read_record(_file(workspace, "gate-seen.json")) == seen:
        return None
    write_record(_file(workspace, "gate-seen.json"), seen)
    return found


def _review(workspace: str, agent_dir: str, found: changes.Changes, advice: str) -> dict[str, Any] | None:
    order = Order(
        "stop-review",
        workspace,
        agent_dir,
        changes=found,
        model=os.environ.get(MODEL_VARIABLE) or None,
        sandbox=settings.in_force(workspace).sandbox == "on",
        timeout=TIME_LIMIT,
    )
    job = workers.run_here(order)
    if job.review and job.review["verdict"] == NEEDS_ATTENTION:
        return {"decision": "block", "reason": f"{advice}\n\n{jobs.answer_text(job)}"}
    if remarks := [notice["message"] for notice in job.errors + job.warnings]:
        outcome = "approved" if job.review else "did not review"
        return {"systemMessage": f"pi {outcome} the changes: {'; '.join(remarks)} (/pi:result {job.id})"}
    return None


def _remove_old_turns(workspace: str) -> None:
    folders.make_private_dir(_file(workspace, "turns"))
    for entry in list(os.scandir(_file(workspace, "turns"))):
        if entry.stat().st_mtime < time.time() - _TURNS_KEPT_SECONDS:
            shutil.rmtree(entry, ignore_errors=True)


def _turn_folder(workspace: str, session: str) -> str:
    return os.path.join(_file(workspace, "turns"), folders.short_name(session))


def _state(workspace: str) -> dict[str, Any]:
    return read_record(_file(workspace, "gate.json")) or {}


def _file(workspace: str, name: str) -> str:
    return os.path.join(workspace_dir(workspace), name)
