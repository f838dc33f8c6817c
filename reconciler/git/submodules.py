"""The submodules of a mirrored commit: where each comes from, fetching it, and writing it into the commit's files."""

import os
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from reconciler.disk import REAL
from reconciler.git.command import (
    WITHOUT_LFS,
    OwnBare,
    ask,
    commit_of,
    explain,
    export,
    hashing_of,
    run,
    submodules_in,
)
from reconciler.system import folders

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
