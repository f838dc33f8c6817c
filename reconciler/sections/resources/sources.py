"""Finding the files that a profile names: paths, globs, folders and git repositories."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase

from reconciler import git
from reconciler.disk import Disk
from reconciler.profile.layers import YamlValue, repository_url
from reconciler.profile.lockfile import git_key
from reconciler.sections.context import Context, Network
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, ReconcileError, failure


def is_glob(text: str) -> bool:
    return any(sign in text for sign in "*?[")


def expand(disk: Disk, base: str, pattern: str, searched: set[str] | None = None) -> list[str]:
    """The paths that exist. Only `pattern` is a glob, so brackets in `base` are harmless.

    Each folder that the glob looks into is added to `searched`.
    """
    path = os.path.normpath(os.path.join(base, folders.expand_home(pattern)))
    if disk.exists(path):
        return [path]
    if pattern == "~" or pattern.startswith("~/"):
        base, pattern = folders.home(), pattern[2:]
    parts = [part for part in pattern.split("/") if part]
    found = _expand(
        disk,
        folders.root_of(pattern) if folders.is_absolute(pattern) else base,
        parts,
        set() if searched is None else searched,
    )
    return list(dict.fromkeys(map(os.path.normpath, found)))


def _expand(disk: Disk, folder: str, parts: list[str], searched: set[str]) -> Iterator[str]:
    if not parts:
        yield folder
        return
    searched.add(folder)
    if not is_glob(parts[0]):
        if disk.exists(path := os.path.join(folder, parts[0])):
            yield from _expand(disk, path, parts[1:], searched)
    else:
        if parts[0] == "**":
            yield from _expand(disk, folder, parts[1:] or ["*"], searched)
        for entry in disk.listing(folder):
            if entry.name[0] == "." and parts[0][0] != ".":
                continue
            if parts[0] != "**" and fnmatchcase(entry.name, parts[0]):
                yield from _expand(disk, entry.path, parts[1:], searched)
            elif parts[0] == "**" and entry.is_dir(follow_symlinks=False) and entry.name != "node_modules":
                yield from _expand(disk, entry.path, parts, searched)


def require_inside(disk: Disk, path: str, repository: str | None) -> None:
    """Someone else's repository must not be able to name this machine's files."""
    disk.require_readable(path)
    if repository and not folders.is_within(disk.real_path(path), disk.real_path(repository)):
        raise failure("outside-repository", f"{os.path.relpath(path, repository)} leads outside its repository")


def warn_of_submodules(context: Context) -> None:
    """Name each submodule that a glob enters, or that lies in a folder which the profile copies."""
    checkouts = [git.Remote(key.rpartition("#")[0]).checkout(commit) for key, commit in context.commits.items()]
    for folder in dict.fromkeys(map(context.disk.real_path, filter(None, [context.checkout, *checkouts]))):
        for path in git.submodules_in(folder):
            sections = [name for name, seen in context.searched.items() if path in map(context.live.real_folder, seen)]
            if sections or any(folders.is_within(path, source) for source in context.sources):
                message = f"{os.path.relpath(path, folder)} is a submodule, which is not fetched, so the copy lacks it"
                hint = "name its repository with `git:`"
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
    is_stale = context.network is Network.REFRESH and not git.is_commit(ref) and key not in context.commits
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
