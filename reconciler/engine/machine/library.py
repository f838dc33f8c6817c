"""Finding the bytes behind a digest."""

import errno
import hashlib
import json
import os
from collections.abc import Callable
from functools import cache

from reconciler.disk import LARGEST_FILE, Disk
from reconciler.documents.values import MISSING
from reconciler.engine.model import contents
from reconciler.engine.model.contents import Content, Manifest, Node, digest_of
from reconciler.engine.model.step import MovedError

_LARGE = 16 << 20  # A plan never holds a larger file whole.
_ROOM = 64 << 20  # for content that is held. A new file is described, searched, written and saved as a base.


class Library:
    """Content is in memory, in the file where it was seen, or in our store of what runs replaced."""

    def __init__(self, disk: Disk, store: str) -> None:
        self._disk, self.store = disk, store
        self._places: dict[str, bytes | str] = {}
        self._indexes: list[Callable[[], dict[str, str]]] = []
        self.needs_all = False  # As on a first apply. Otherwise only what is read a second time is worth holding.
        self._held: dict[str, bytes] = {}
        self._room = _ROOM

    def keep(self, data: bytes) -> str:
        """Hold these bytes in memory for the rest of the run, and return their digest. Nothing is written."""
        digest = digest_of(data)
        self._places[digest] = data
        return digest

    def keep_file(self, data: bytes | None) -> Node:
        return MISSING if data is None else contents.file_value(self.keep(data))

    def keep_tree(self, manifest: Manifest) -> Content:
        return Content("tree:" + self.keep(json.dumps(manifest, sort_keys=True).encode()))

    def seen_at(self, path: str, data: bytes) -> str:
        """Note where these bytes can be read again, and return their digest."""
        digest = digest_of(data)
        self._places.setdefault(digest, path)
        if self.needs_all:
            self._hold(digest, data)
        return digest

    def _hold(self, digest: str, data: bytes) -> None:
        if len(data) <= self._room:
            self._held[digest], self._room = data, self._room - len(data)

    def look_at(self, disk: Disk, path: str, *, follow: bool = True) -> tuple[str, int, bytes] | None:
        """A file's digest and mode, and its bytes unless it is large. None where it is missing."""
        try:
            found = disk.read_with_mode(path, _LARGE, follow=follow)
        except OSError as error:
            if error.errno != errno.EFBIG:
                raise
        else:
            return found and (self.seen_at(path, found[0]), found[1], found[0])
        with open(disk.real_path(path), "rb") as file:
            status = os.fstat(file.fileno())
            if status.st_size > LARGEST_FILE:
                raise OSError(errno.EFBIG, f"is larger than the limit of {LARGEST_FILE >> 20} MiB", path)
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        self._places.setdefault(digest, path)
        return digest, status.st_mode & 0o7777, b""

    def seen_in(self, paths_by_digest: Callable[[], dict[str, str]]) -> None:
        """Note where a child process saw many files. A plan that is in sync reads none, so never makes that map."""
        self._indexes.append(cache(paths_by_digest))

    def path_of(self, digest: str) -> str | None:
        """The file in which these bytes were seen, if any."""
        places = (self._places.get(digest), *(index().get(digest) for index in self._indexes))
        return next((place for place in places if isinstance(place, str)), None)

    def read(self, digest: str, limit: int = LARGEST_FILE) -> bytes:
        place = self._held.get(digest, self._places.get(digest))
        if isinstance(place, bytes):
            return place
        paths = [path for path in (place, *(index().get(digest) for index in self._indexes)) if path]
        for path in (*paths, f"{self.store}/{digest}"):
            try:
                data = self._disk.read(path, limit)
            except IsADirectoryError:  # This very run may have put a folder where the file was.
                continue
            if data is not None and digest_of(data) == digest:
                self._hold(digest, data)
                return data
        raise MovedError(paths[0] if paths else f"stored content {digest[:12]}")

    def read_if_small(self, digest: str, limit: int = _LARGE) -> bytes | None:
        """None for content that is too large to be read only to show it, or to look for something in it."""
        try:
            data = self.read(digest, limit)
        except OSError as error:
            if error.errno != errno.EFBIG:
                raise
            return None
        return data if len(data) <= limit else None

    def read_file(self, value: Node) -> bytes | None:
        return None if value is MISSING else self.read(value.detail)

    def read_tree(self, tree: Content) -> Manifest:
        return {path: (Content(value), mode) for path, (value, mode) in json.loads(self.read(tree.detail)).items()}

    def has(self, digest: str) -> bool:
        try:
            self.read(digest)
        except MovedError:
            return False
        return True
