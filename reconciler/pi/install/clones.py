"""The clone of a git package, made, moved and removed as pi does it."""

import os
import re
from contextlib import suppress

from reconciler import git
from reconciler.disk import REAL, trail
from reconciler.disk.unfinished import Mark
from reconciler.pi.install import clone_work, npm_store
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
    _install_dependencies(npm, source, folder, edited=clone_work.edited_files(folder))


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
    clone_work.note_what_the_install_made(folder, but=edited)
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
        clone_work.note_upstream(self.folder, self._git("rev-parse", "--tags", "--remotes").split())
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
            clone_work.note_upstream(self.folder, [self._git("rev-parse", tracked)])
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
        clone_work.note_upstream(self.folder, [commit])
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
