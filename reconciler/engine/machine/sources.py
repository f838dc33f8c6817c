"""The one judge of whether a path is something that the profile reads, and so must not be overwritten or deleted.

Links come and go between applies. So sources are kept as they are named, and resolved whenever a plan or a write asks.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from reconciler.engine.machine.live import Live
from reconciler.system import folders
from reconciler.system.errors import ReconcileError


class Sources:
    def __init__(self, live: Live, named: Iterable[str] = (), *, with_links_inside: bool = False) -> None:
        """`with_links_inside` also counts what the links in a source folder lead to, which takes a walk through it."""
        self.live, self.named, self.with_links_inside = live, frozenset(named), with_links_inside

    def afresh(self) -> "Sources":
        """The same sources, with the links as they are at this moment."""
        return Sources(Live(self.live.target), self.named, with_links_inside=self.with_links_inside)

    def touch(self, real_path: str) -> bool:
        """Whether this is a source, lies in one, or is a folder around one."""
        place = self.live.place(real_path)
        return place in self._folders_around or not self._places.isdisjoint(folders.upwards(place))

    @cached_property
    def _places(self) -> set[str]:
        real = set(map(self.live.real_folder, self.named))
        if self.with_links_inside:
            real |= {target for folder in real for target in self._linked_from(folder)}
        return set(map(self.live.place, real))

    @cached_property
    def _folders_around(self) -> set[str]:
        return folders.all_upwards(self._places)

    def _linked_from(self, folder: str) -> Iterator[str]:
        with suppress(OSError, ReconcileError):  # What cannot be read is no source of anything.
            for entry in self.live.disk.listing(folder):
                if entry.is_symlink():
                    yield self.live.disk.real_path(entry.path)
                elif entry.is_dir() and entry.name not in (".git", "node_modules"):
                    yield from self._linked_from(entry.path)
