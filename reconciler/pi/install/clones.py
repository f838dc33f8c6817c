"""The clone of a git package, made, moved and removed as pi does it, and the user's work that this would destroy."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from reconciler import git
from reconciler.disk import REAL, trail
from reconciler.disk.unfinished import Mark
from reconciler.pi.install import npm_store
from reconciler.pi.install.node_modules import LOCK_FILES
from reconciler.pi.install.npm import Npm
from reconciler.pi.install.npm import require as require_npm_success
from reconciler.pi.sources import Source
from reconciler.system import folders, processes
from reconciler.system.errors import failure


def mark_of(folder: str) -> Mark:
    """pi marks a clone whose dependencies are still to be installed."""
    parent, name = os.path.split(folder)
    return Mark(f"{parent}/.{name}.pi-update-incomplete")


def head_of(folder: str) -> str | None:
    head = REAL.read_text(f"{folder}/.git/HEAD").strip()
    if head.startswith("ref: "):
        trail.note(f"{folder}/.git/{head.removeprefix('ref: ')}")
        return _commit(folder, "HEAD")
    return head or None


def commit_meant_by(folder: str, ref: str) -> str | None:
    """What the clone last learnt of this ref of its remote."""
    if f"'{ref}' of " in _last_fetch(folder):  # To move a clone, pi fetches the ref without storing it.
        return _commit(folder, "FETCH_HEAD")
    # The remote's branch comes first, because a move drags the local one along.
    return _commit(folder, f"origin/{ref}") or _commit(folder, ref)


def install(npm: Npm, agent_dir: str, source: Source) -> None:
    folder = source.folder(agent_dir)
    is_new = not REAL.listing(folder)
    if not is_new and not os.path.isdir(f"{folder}/.git"):  # git would reset whichever repository lies around it.
        raise failure("package-install", f"{folders.contract_home(folder)} is not a git clone", hint="move it away")
    clone = _Clone(source, folder, dict(npm.variables))
    if is_new:
        clone.create()
    else:
        if mark_of(folder).is_set():
            git.remove_stale_locks(f"{folder}/.git")
        clone.move()
    _install_dependencies(npm, source, folder, edited=[])
    npm_store.create_store(f"{agent_dir}/git")


def mend(npm: Npm, agent_dir: str, source: Source) -> None:
    """Install the dependencies of a clone afresh. Its commit and the user's edits stay."""
    folder = source.folder(agent_dir)
    mark_of(folder).stop_leftovers()
    folders.remove(f"{folder}/node_modules")
    _install_dependencies(npm, source, folder, edited=edited_files(folder))


def remove(agent_dir: str, source: Source) -> None:
    folder = source.folder(agent_dir)
    folders.remove(folder)
    mark_of(folder).end()
    with suppress(OSError):
        while (folder := os.path.dirname(folder)) != f"{agent_dir}/git":
            os.rmdir(folder)


def _install_dependencies(npm: Npm, source: Source, folder: str, *, edited: list[str]) -> None:
    if os.path.exists(f"{folder}/package.json"):
        what_failed = f"the dependencies of {source.base} could not be installed"
        require_npm_success(npm.install_dependencies(folder), what_failed, "package-install")
    note_what_the_install_made(folder, but=edited)
    mark_of(folder).end()


class _Clone:
    def __init__(self, source: Source, folder: str, variables: dict[str, str]) -> None:
        self.source, self.folder = source, folder
        self.variables = variables | {"GIT_CEILING_DIRECTORIES": os.path.dirname(os.path.realpath(folder))}

    def create(self) -> None:
        # The user's `includeIf "gitdir:..."` settings apply only in a repository, so we clone from inside an empty one.
        parent, name = os.path.split(self.folder)
        around = _Clone(self.source, f"{parent}/.{name}.reconcile-scratch", self.variables)
        folders.remove(around.folder)
        os.makedirs(around.folder)
        try:
            around._git("init", "--quiet", "--template=")
            around._git("clone", "--quiet", "--", self.source.clone_url, self.folder)
        finally:
            folders.remove(around.folder)
        note_upstream(self.folder, self._git("rev-parse", "--tags", "--remotes").split())
        ref = self.source.wanted
        if ref and self._try("checkout", "--quiet", ref, "--").returncode != 0:
            self._git("checkout", "--quiet", "--detach", self._fetch_ref(ref))  # No branch or tag leads to it.

    def move(self) -> None:
        if self.source.wanted:
            self._git("reset", "--quiet", "--hard", self._fetch_ref(self.source.wanted))
        else:
            self._git("fetch", "--quiet", "origin")
            self._git("remote", "set-head", "origin", "--auto")
            tracked = self._git("symbolic-ref", "refs/remotes/origin/HEAD")
            note_upstream(self.folder, [self._git("rev-parse", tracked)])
            self._git("checkout", "--quiet", "--force", "-B", tracked.removeprefix("refs/remotes/origin/"), tracked)
        self._git("clean", "-fdxq")

    def _fetch_ref(self, ref: str) -> str:
        finished = self._try("fetch", "--quiet", "--", "origin", ref)
        if finished.returncode != 0 and re.fullmatch(r"[0-9a-f]{7,64}", ref):
            # Not every server lets a commit be fetched by its id, and none by a short one.
            self._git("fetch", "--quiet", "origin")
            if commit := git.commit_of(self.folder, ref):
                return commit
        git.require(finished, f"cannot fetch {ref} of {self.source.base}", "package-install")
        if f"\ttag '{ref}' of " in _last_fetch(self.folder):
            self._git("update-ref", f"refs/tags/{ref}", "FETCH_HEAD")  # The next fetch would forget it.
        commit = self._git("rev-parse", "FETCH_HEAD^{commit}")
        note_upstream(self.folder, [commit])
        return commit

    def _try(self, *arguments: str) -> processes.Finished:
        return git.run(self.folder, *arguments, url=self.source.clone_url, **self.variables)

    def _git(self, *arguments: str) -> str:
        return git.require(self._try(*arguments), f"git could not install {self.source.base}", "package-install")


def _last_fetch(folder: str) -> str:
    return REAL.read_text(f"{folder}/.git/FETCH_HEAD").split("\n")[0]


def _commit(folder: str, ref: str) -> str | None:
    loose = (f"refs/tags/{ref}", f"refs/heads/{ref}", f"refs/remotes/{ref}")
    for name in ("packed-refs", "reftable/tables.list", *loose):
        trail.note(f"{folder}/.git/{name}")
    return git.commit_of(folder, ref)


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
