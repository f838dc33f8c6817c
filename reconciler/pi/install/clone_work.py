"""What a package's clone holds that its remote lacks, and that moving or removing it would destroy."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable

from reconciler import git
from reconciler.disk import REAL
from reconciler.pi.install.npm import LOCK_FILES

# Two files of ours in the clone's .git: the commits that came from the remote, and the files that its install wrote.
_UPSTREAM = "reconcile-upstream"
_MADE_BY_INSTALL = "reconcile-built.json"
# How the reflog describes pi's own ways of reaching a commit of the remote.
_MOVED_BY_PI = r"clone: .*|reset: moving to .*\^\{commit\}"


def edited_files(folder: str, patched: Collection[str] = ()) -> list[str]:
    """The changed and untracked files, but for those that the install or our patches wrote."""
    changed = _changed_files(folder)
    if changed is None:
        return ["whatever it holds, since git cannot read it"]
    built = REAL.read_object(f"{folder}/.git/{_MADE_BY_INSTALL}")
    return [path for path in changed if path not in patched and built.get(path) != _digest(f"{folder}/{path}")]


def own_commits(folder: str) -> list[str]:
    """A few words for each kind of commit that is in use here and did not come from the remote."""
    found = []
    if _has_commits(folder, ["HEAD", "--branches"], _commits_that_pi_moved_to(folder)):
        found.append("local commits")
    if git.commit_of(folder, "refs/stash"):
        found.append("a stash")
    return found


def other_work_trees(folder: str) -> list[str]:
    """A few words if the user has added a work tree, whose index and branch lie in this clone."""
    if not REAL.listing(f"{folder}/.git/worktrees"):
        return []
    others = (git.ask(folder, "worktree", "list", "--porcelain") or "").split("\n\n")[1:]
    return ["another work tree"] if any("\nprunable" not in each for each in others) else []


def may_hide_work(folder: str, *, is_removed: bool) -> bool:
    """Whether the clone holds something that may be the user's work, but is too often junk to stop a run for.

    That is an ignored file such as `.env`, a file that git was told not to look at, and, if the whole clone goes, a
    hook, or a commit that only a tag or the reflog leads to.
    """
    ignored = git.ask(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory") or ""
    if any(path and not _is_made_by_npm(path) for path in ignored.split("\0")):
        return True
    if any(row and not row.startswith("H ") for row in (git.ask(folder, "ls-files", "-z", "-v") or "").split("\0")):
        return True
    has_hooks = any(not entry.name.endswith(".sample") for entry in REAL.listing(f"{folder}/.git/hooks"))
    return is_removed and (has_hooks or _has_commits(folder, ["--all", "--reflog"], []))


def note_upstream(folder: str, commits: Iterable[str]) -> None:
    """Remember that these commits came from the remote, so that they never count as the user's own.

    The remote's branches cannot prove that, since a branch may be deleted, or may never have held them.
    """
    with open(f"{folder}/.git/{_UPSTREAM}", "a") as file:
        file.write("".join(f"\n{commit}" for commit in commits))


def note_what_the_install_made(folder: str, *, but: Collection[str]) -> None:
    built = {path: _digest(f"{folder}/{path}") for path in _changed_files(folder) or () if path not in but}
    with open(f"{folder}/.git/{_MADE_BY_INSTALL}", "w") as file:
        json.dump(built, file)


def _changed_files(folder: str) -> list[str] | None:
    # pi may have cloned it with the user's `core.autocrlf`, which does not make every file an edit.
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none")
    status = git.ask(folder, "-c", "core.autocrlf=input", "status", *options)
    if status is None:
        return None
    return [row[3:] for row in status.split("\0") if row and not _is_made_by_npm(row[3:])]


def _is_made_by_npm(path: str) -> bool:
    return path in LOCK_FILES or "node_modules" in path.split("/")


def _digest(path: str) -> str:
    if os.path.islink(path):
        return os.readlink(path)
    return hashlib.sha256(REAL.read(path) or b"").hexdigest() if os.path.isfile(path) else "no file"


def _has_commits(folder: str, tips: list[str], also_upstream: list[str]) -> bool:
    """Whether `tips` lead to a commit that is not known to be the remote's. If git cannot tell, they may."""
    noted = REAL.read_text(f"{folder}/.git/{_UPSTREAM}").split()
    excluded = "".join(f"^{commit}\n" for commit in [*noted, *also_upstream] if git.is_commit(commit))
    arguments = ("rev-list", "-1", "--ignore-missing", "--stdin", *tips, "--not", "--remotes=origin", "--")
    finished = git.run(folder, *arguments, stdin=excluded)
    return finished.returncode != 0 or bool(finished.stdout.strip())


def _commits_that_pi_moved_to(folder: str) -> list[str]:
    log = git.ask(folder, "log", "--walk-reflogs", "--format=%H %gs") or ""
    entries = [line.partition(" ")[::2] for line in reversed(log.split("\n"))]
    commits = [commit for commit, action in entries if re.fullmatch(_MOVED_BY_PI, action)]
    if len(entries) > 1 and entries[0][1].startswith("clone: ") and entries[1][1].startswith("checkout: "):
        commits.append(entries[1][0])  # pi checks out the pinned ref right after cloning.
    return commits
