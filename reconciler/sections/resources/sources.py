"""Finding the files that a profile names: paths, globs, folders and git repositories."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import NamedTuple

from reconciler import git
from reconciler.capture.trees import is_litter
from reconciler.disk import Disk
from reconciler.pi.resource_kinds import Candidate
from reconciler.profile.layers import YamlValue, repository_url
from reconciler.profile.lockfile import git_key
from reconciler.sections.context import Context, Network
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, ReconcileError, failure


class Pick(NamedTuple):
    found: Candidate
    item: YamlValue
    repository: str | None = None  # the folder of the git source that it comes from
    excluded: frozenset[str] = frozenset()  # The paths that the item's `exclude` names.
    tree: str = ""  # With `tree`, the folder whose layout is kept.
    is_shared: bool = False  # It is no resource, but a file or folder that lies among those of a tree.

    @property
    def key(self) -> str:
        """No resource's name starts with a slash, so a shared file never stands in for one."""
        return f"/{self.found.name}" if self.is_shared else self.found.name

    def option(self, key: str) -> str | None:
        return self.item.value.get(key) if isinstance(self.item.value, dict) else None


def is_glob(text: str) -> bool:
    return any(sign in text for sign in "*?[")


def expand(disk: Disk, base: str, pattern: str) -> list[str]:
    """The paths that exist. Only `pattern` is a glob, so brackets in `base` are harmless."""
    path = os.path.normpath(os.path.join(base, folders.expand_home(pattern)))
    if disk.exists(path) or disk.is_link(path):  # An exclusion may name a link that leads nowhere.
        return [path]
    if pattern == "~" or pattern.startswith("~/"):
        base, pattern = folders.home(), pattern[2:]
    parts = [part for part in pattern.split("/") if part]
    found = _expand(disk, folders.root_of(pattern) if folders.is_absolute(pattern) else base, parts)
    return list(dict.fromkeys(map(os.path.normpath, found)))


def _expand(disk: Disk, folder: str, parts: list[str]) -> Iterator[str]:
    if not parts:
        yield folder
        return
    if not is_glob(parts[0]):
        if disk.exists(path := os.path.join(folder, parts[0])):
            yield from _expand(disk, path, parts[1:])
    else:
        if parts[0] == "**":
            yield from _expand(disk, folder, parts[1:] or ["*"])
        for entry in disk.listing(folder):
            if entry.name[0] == "." and parts[0][0] != ".":
                continue
            if parts[0] != "**" and fnmatchcase(entry.name, parts[0]):
                yield from _expand(disk, entry.path, parts[1:])
            elif parts[0] == "**" and entry.is_dir(follow_symlinks=False) and entry.name != "node_modules":
                yield from _expand(disk, entry.path, parts)


def start_of(disk: Disk, base: str, pattern: str) -> str:
    """The path that a pattern names, as far as it is no glob."""
    whole = os.path.join(base, folders.expand_home(pattern))
    if disk.exists(whole):
        return whole
    fixed_parts = takewhile(lambda part: not is_glob(part), pattern.split("/"))
    return os.path.join(base, folders.expand_home("/".join(fixed_parts)))


def require_inside(disk: Disk, path: str, repository: str | None) -> None:
    """Someone else's repository must not be able to name this machine's files."""
    disk.require_readable(path)
    if repository and not folders.is_within(disk.real_path(path), disk.real_path(repository)):
        raise failure("outside-repository", f"{os.path.relpath(path, repository)} leads outside its repository")


def stray_links(disk: Disk, path: str, repository: str | None, above: tuple[str, ...] = ()) -> Iterator[str]:
    """The links at or below `path` that lead nowhere, in a circle, or out of the repository."""
    real = disk.real_path(path)
    is_outside = repository and not folders.is_within(real, disk.real_path(repository))
    if is_outside or not disk.exists(path) or any(folders.is_within(each, real) for each in above):
        yield path
    elif disk.is_dir(path):
        for entry in disk.listing(path):
            if (entry.is_symlink() or entry.is_dir()) and not is_litter(entry.name):
                yield from stray_links(disk, entry.path, repository, (*above, real))


def warn_of_submodules(context: Context) -> None:
    """Name each submodule that is out of reach, where the profile looks into it or copies it. Others do no harm."""
    real_path = context.disk.real_path
    checkouts = [git.Remote(key.rpartition("#")[0]).checkout(commit) for key, commit in context.commits.items()]
    for folder in dict.fromkeys(map(real_path, filter(None, [context.checkout, *checkouts]))):
        for path in git.unfetched_in(folder):
            sections = [name for at, name in context.searched.items() if folders.overlap(real_path(at), path)]
            if sections or any(folders.overlap(path, source) for source in context.sources):
                message = f"{os.path.relpath(path, folder)} is a submodule, which could not be fetched"
                hint = "see that git can reach its URL; a repository from afar cannot name one on this machine"
                context.warnings.append(Notice("submodule", message, tuple(sections[:1]), hint=hint))


def checkout(context: Context, item: YamlValue, address: Address) -> str | None:
    """The folder of a `git` item's commit in the cache; None where it is not there and may not be fetched."""
    remote, ref = git.Remote(repository_url(item)), item.value.get("ref")
    ref = context.locks.pin_of(item) or ref
    key = git_key(remote.url, ref)
    applied = context.applied_commits.get(key)
    if applied and (
        context.network is Network.AS_APPLIED or (context.network is Network.OFFLINE and remote.known_commit(applied))
    ):
        ref = applied
    commit = context.commits.get(key) or remote.known_commit(ref)
    if commit is None and context.network is Network.OFFLINE and remote.needs_network:
        raise failure("offline", f"{remote.url} is not in the cache yet", hint="run once without --offline")
    is_stale = context.network is Network.REFRESH and key not in context.commits
    if is_stale and commit and git.is_commit(ref):
        is_stale = bool(git.unfetched_in(remote.checkout(commit)))  # A commit cannot change, but may be incomplete.
    if is_stale or (commit is None and context.network is not Network.UNNEEDED):
        try:
            commit = remote.fetch(
                ref, in_use=[*context.commits.values(), applied, os.path.basename(context.checkout or "")]
            )
        except ReconcileError as error:
            if commit is None:
                raise
            context.warn("git-fetch", f"using the cached commit {commit[:12]}: {error}", address, item)
    if commit:
        context.commits[key] = commit
    return commit and remote.checkout(commit)
