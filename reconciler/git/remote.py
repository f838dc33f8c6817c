"""The cache of remote repositories: a mirror of each, its submodules, and a read-only folder for each commit in use."""

import json
import os
import posixpath
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from reconciler.disk import REAL
from reconciler.disk.unfinished import Mark
from reconciler.git import command
from reconciler.git.command import (
    WITHOUT_LFS,
    OwnBare,
    ask,
    commit_of,
    explain,
    export,
    hashing_of,
    is_commit,
    require,
    run,
    submodules_in,
)
from reconciler.system import folders, processes
from reconciler.system.errors import failure

_RECENT_CHECKOUTS = 4
_SIZES = ".sizes"  # Beside each commit's folder, a file with this ending lists the size of each file in it.
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
# Prompts that teach a model to edit files use the same signs, with SEARCH or ORIGINAL.
_FENCE_OR_MARKER = rb"(?m)^(?: {0,3}(`{3,}|~{3,})(.*)|(<{7} (?!SEARCH|ORIGINAL)|={7}\r?$|>{7} ))"
_SAMPLE_FOLDERS = frozenset(("test", "tests", "__tests__", "testdata", "fixtures", "examples", "evals"))


def conflict_line(path: str, data: bytes) -> int | None:
    """The line on which a merge's markers start. A text that explains them has them in a code block, or indented."""
    if b"\n>>>>>>> " not in data or not _SAMPLE_FOLDERS.isdisjoint(path.split("/")[-3:-1]):
        return None
    fence, start, signs = b"", 0, b""
    for found in re.finditer(_FENCE_OR_MARKER, data):
        run, rest, marker = found.groups()
        if run and not fence and b"`" not in rest:
            fence = run
        elif run and run.startswith(fence) and not rest.strip():
            fence = b""
        elif marker and marker.startswith(b"<") and not fence:
            start, signs = found.start(), b"<"
        elif marker and signs:
            signs += marker[:1]
            if signs.endswith(b"=>"):
                return data.count(b"\n", 0, start) + 1
    return None


def require_content(path: str, data: bytes) -> None:
    """Raise if git left something else in this file: the markers of a conflict, or a pointer to its content."""
    if line := conflict_line(path, data):
        message = f"{folders.contract_home(path)} has the markers of a merge conflict, from line {line}"
        hint = "settle the conflict in that file; if the markers are meant, indent them or put them in a code block"
        raise failure("unmerged-source", message, hint=hint)
    if data.startswith(_LFS_POINTER) and len(data) < 1024:
        cache = os.path.realpath(os.path.join(folders.cache_dir(), "git"))
        if folders.is_within(real := os.path.realpath(path), cache):
            name = os.path.relpath(real, cache).split("/", 2)[-1]
            hint = "commit it as an ordinary file, or apply the profile from a clone that has it"
            raise failure("git-lfs", f"{name} is stored in Git LFS, which is not fetched", hint=hint)


class Remote:
    """A repository elsewhere, seen through its copy in the download cache."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.folder = os.path.join(folders.cache_dir(), "git", folders.short_name(url))
        self.mirror = OwnBare(os.path.join(self.folder, "mirror.git"))
        self._submodules = Submodules(self.folder)
        self._recent_file = os.path.join(self.folder, "recent")

    @property
    def needs_network(self) -> bool:
        return not (folders.is_absolute(self.url) or self.url.startswith("file://"))

    def checkout(self, commit: str) -> str:
        """The folder of a commit that `fetch` or `known_commit` has returned."""
        return os.path.join(self.folder, commit)

    def mirrored_ref(self, ref: str | None) -> str:
        """The name in the mirror of what `ref` was at its last fetch. For an annotated tag, that is the tag itself."""
        return f"refs/fetched/{folders.short_name(ref or 'HEAD')}"

    def last_fetch(self) -> float | None:
        """When a fetch last succeeded, in seconds since the epoch."""
        return os.path.getmtime(self._recent_file) if os.path.exists(self._recent_file) else None

    def known_commit(self, ref: str | None) -> str | None:
        """What `ref` was when it was last fetched. Its folder is written again if it is gone or damaged."""
        commit = ref if is_commit(ref) else (REAL.read(self._record(ref)) or b"").decode()
        if not commit:
            return None
        if not self._is_whole(commit):
            if commit_of(self.mirror, commit) != commit:
                return None
            with self._locked():
                self._write_checkout(commit)
        return commit

    def fetch(self, ref: str | None, in_use: Collection[str | None] = ()) -> str:
        """Ask the remote what `ref` is now, and bring it with its submodules. Old folders go, unless `in_use`."""
        with self._locked() as variables:
            commit = self._fetch_into_mirror(ref, variables)
            has_more = self._submodules.fetch(self.mirror, commit, self.url, variables)
            self._write_checkout(commit, again=has_more)
            if REAL.read(self._record(ref)) != commit.encode():
                folders.replace_file(self._record(ref), commit.encode())
            self._drop_old_checkouts(commit, in_use)
        return commit

    def refs(self) -> dict[str, str]:
        """Ask the remote for the commit of `HEAD`, of each `refs/heads/NAME` and of each `refs/tags/NAME`."""
        with self._locked() as variables:
            self.mirror.init()
            patterns = ("HEAD", "refs/heads/*", "refs/tags/*")
            finished = run(self.mirror, "ls-remote", "--", self.url, *patterns, url=self.url, **variables)
        rows = [line.split("\t") for line in require(finished, f"cannot reach {self.url}", "git-fetch").splitlines()]
        # An annotated tag is listed twice, and its commit comes second.
        return {name.removesuffix("^{}"): commit for commit, name in rows}

    @contextmanager
    def _locked(self) -> Iterator[dict[str, str]]:
        """Have this folder to ourselves, and clear up after a run that was cut short in it."""
        from filelock import FileLock

        folders.make_private_dir(self.mirror)
        with FileLock(os.path.join(self.folder, "lock")):
            mark = Mark(os.path.join(self.folder, "unfinished"))
            variables = mark.begin()
            try:
                command.remove_stale_locks(self.mirror)
                command.remove_stale_locks(self._submodules.store)
                yield variables
            finally:
                mark.end()

    def _fetch_into_mirror(self, ref: str | None, variables: dict[str, str]) -> str:
        def fetch(*refspecs: str) -> processes.Finished:
            options = ("--quiet", "--force", "--update-shallow")
            return run(self.mirror, "fetch", *options, "--", self.url, *refspecs, url=self.url, **variables)

        refspec = f"{ref or 'HEAD'}:{self.mirrored_ref(ref)}"
        self.mirror.init()
        finished = fetch(refspec)
        if finished.returncode != 0 and self._adopt_hash_of_remote():
            finished = fetch(refspec)
        commit = commit_of(self.mirror, self.mirrored_ref(ref)) if finished.returncode == 0 else None
        if commit is None and re.fullmatch(r"[0-9a-f]{7,64}", ref or ""):
            # Not every server lets a commit be fetched by its id, and none by a short one.
            fetch("refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*")
            commit = commit_of(self.mirror, str(ref))
        if commit is None:
            raise explain(finished, f"cannot fetch {ref or 'the default branch'} of {self.url}", "git-fetch")
        return commit

    def _adopt_hash_of_remote(self) -> bool:
        """Start the mirror afresh if the remote names its objects with another hash. Returns whether it did."""
        listed = run(self.mirror, "ls-remote", "--", self.url, url=self.url).stdout.split()
        if not listed or run(self.mirror, "rev-parse", "--show-object-format").stdout.strip() == hashing_of(listed[0]):
            return False
        shutil.rmtree(self.mirror)
        self.mirror.init(hashing_of(listed[0]))
        return True

    def _is_whole(self, commit: str) -> bool:
        """A cache cleaner or a power cut can delete or empty files, and a plan would pass that damage on."""
        folder = self.checkout(commit)
        if not REAL.is_dir(folder):
            return False
        try:
            sizes = json.loads(Path(folder + _SIZES).read_bytes())
            return all(os.lstat(f"{folder}/{name}").st_size == size for name, size in sizes.items())
        except (OSError, ValueError):
            return False

    def _write_checkout(self, commit: str, *, again: bool = False) -> None:
        if self._is_whole(commit) and not again:
            return
        if os.path.isdir(self.checkout(commit)):
            os.rename(self.checkout(commit), self._cleared_scratch())
        scratch = self._cleared_scratch()
        os.mkdir(scratch, 0o700)
        export(self.mirror, commit, scratch, WITHOUT_LFS)
        self._submodules.write(self.mirror, commit, self.url, scratch)
        paths = (f"{parent}/{name}" for parent, _, names in os.walk(scratch) for name in names)
        sizes = {path.removeprefix(f"{scratch}/"): os.lstat(path).st_size for path in paths}
        folders.replace_file(self.checkout(commit) + _SIZES, json.dumps(sizes).encode())
        os.rename(scratch, self.checkout(commit))

    def _drop_old_checkouts(self, newest: str, in_use: Collection[str | None]) -> None:
        """The mirror keeps every commit, so a dropped folder comes back without the network."""
        earlier = (REAL.read(self._recent_file) or b"").decode().split()
        recent = list(dict.fromkeys([newest, *earlier]))[:_RECENT_CHECKOUTS]
        folders.replace_file(self._recent_file, "\n".join(recent).encode())
        for name in os.listdir(self.folder):
            if is_commit(name) and name not in recent and name not in in_use:
                os.rename(self.checkout(name), self._cleared_scratch())  # Half a folder must never pass for a commit.
                folders.remove(self.checkout(name) + _SIZES)
        self._cleared_scratch()

    def _cleared_scratch(self) -> str:
        scratch = os.path.join(self.folder, "scratch")
        shutil.rmtree(scratch, ignore_errors=True)
        return scratch

    def _record(self, ref: str | None) -> str:
        return os.path.join(self.folder, f"ref-{folders.short_name(ref or 'HEAD')}")


# A URL of one of git's own protocols, or ssh's HOST:PATH. All else is a path, a drive's too, or a helper program.
_FROM_AFAR = re.compile(r"(https?|ssh|git)://|[\w.@-]{2,}:(?!:|//)")
_SITE_AND_PATH = re.compile(r"(\w+://[^/]*|[^/]+:|)(.*)", re.DOTALL)
_WHOLE_HISTORY = "--depth=2147483647"  # Unlike --unshallow, git takes this in a complete repository too.


class _Submodule(NamedTuple):
    path: str
    commit: str
    url: str


def unfetched_in(checkout: str) -> list[str]:
    """The folders of a checkout that are empty, since their submodules could not be fetched."""
    listed = os.fsdecode(REAL.read(f"{checkout}/.gitmodules") or b"")
    paths = [os.path.normpath(f"{checkout}/{name}") for name in re.findall(r'(?m)^\s*path\s*=\s*"?(.+?)"?\s*$', listed)]
    inside = [path for path in paths if path.startswith(f"{checkout}/") and REAL.is_dir(path)]
    own = [path for path in dict.fromkeys(inside) if not REAL.is_link(path)]
    return [each for path in own for each in (unfetched_in(path) if REAL.listing(path) else [path])]


def url_of(written: str, parent: str) -> str | None:
    """Where a submodule comes from. None if `parent` may not name that: one from afar names nothing on this machine."""
    url = f"{parent}/{written}" if written.startswith(("./", "../")) else written
    site, path = _SITE_AND_PATH.findall(url)[0]
    url = site + posixpath.normpath(path)
    is_here = all(folders.is_absolute(each) or each.startswith("file://") for each in (parent, url))
    return url if is_here or _FROM_AFAR.match(url) else None


class Submodules:
    """Those of one remote. They have a store of their own, so that its mirror holds only its own history."""

    def __init__(self, folder: str) -> None:
        self.store = OwnBare(os.path.join(folder, "submodules.git"))

    def fetch(self, repository: str, commit: str, url: str, variables: dict[str, str]) -> bool:
        """Bring what the store lacks for this commit, at any depth. Returns whether anything came."""
        is_new = False
        for each in _listed(repository, commit, url):
            if not self._has(each):
                is_new |= self._fetch_one(each, variables)
            if self._has(each):
                is_new |= self.fetch(self.store, each.commit, each.url, variables)
        return is_new

    def write(self, repository: str, commit: str, url: str, destination: str) -> None:
        """Fill the empty folders that an export of this commit has left, as far as the store can."""
        for each in _listed(repository, commit, url):
            folder = os.path.join(os.path.realpath(destination), each.path)
            if self._has(each) and os.path.realpath(folder) == folder:
                export(self.store, each.commit, folder, WITHOUT_LFS)
                self.write(self.store, each.commit, each.url, folder)

    def _has(self, submodule: _Submodule) -> bool:
        return commit_of(self.store, submodule.commit) is not None

    def _fetch_one(self, submodule: _Submodule, variables: dict[str, str]) -> bool:
        """One that was never in reach, such as the author's private tools, stays empty and stops nothing.

        One that was may have been installed from. To go on without it would take those files away.
        """
        self.store.init(hashing_of(submodule.commit))
        url, refs = submodule.url, f"refs/fetched/{folders.short_name(submodule.url)}"
        was_in_reach = bool(ask(self.store, "for-each-ref", "--count=1", refs))
        attempts = (
            ("--depth=1", f"{submodule.commit}:{refs}/{submodule.commit}"),
            (_WHOLE_HISTORY, f"refs/*:{refs}/all/*"),  # Not every server lets a commit be fetched by its id.
        )
        for depth, refspec in attempts:
            options = ("--quiet", "--force", "--no-tags", depth)
            finished = run(self.store, "fetch", *options, "--", url, refspec, url=url, **variables)
            if self._has(submodule):
                return True
        if was_in_reach and finished.returncode != 0:
            raise explain(finished, f"cannot fetch the submodule {submodule.path} from {url}", "git-fetch")
        return False


def _listed(repository: str, commit: str, url: str) -> Iterator[_Submodule]:
    listed = ask(repository, "config", "--no-includes", "--blob", f"{commit}:.gitmodules", "--list", "-z")
    if not listed:
        return
    settings = dict(entry.partition("\n")[::2] for entry in listed.split("\0"))
    names = {path: key.removesuffix(".path") for key, path in settings.items() if key.endswith(".path")}
    for inner, path in submodules_in(repository, commit):
        written = settings.get(f"{names.get(path)}.url")
        if written and (source := url_of(written, url)):
            yield _Submodule(path, inner, source)
