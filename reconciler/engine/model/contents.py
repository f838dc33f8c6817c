"""The value of a file, as short text: `file:DIGEST`, `program:DIGEST`, `link:TARGET` or `tree:DIGEST`.

A tree's digest is that of its manifest, which maps each path below it to a value and a mode.
"""

from __future__ import annotations

import json
import os
from hashlib import sha256

from reconciler import disk
from reconciler.documents.values import Json

FOLDER = "folder:"  # in a manifest or a step: the folder itself, without what is in it
Manifest = dict[str, tuple[str, int]]


class MovedError(Exception):
    """Something is no longer as the plan found it, so the plan must be made again."""


def digest_of(data: bytes) -> str:
    return sha256(data).hexdigest()


def file_value(digest: str, mode: int = 0) -> str:
    return ("program:" if mode & 0o100 else "file:") + digest


def link_value(target: str) -> str:
    return "link:" + target


def kind_of(value: Json) -> str:
    return value.partition(":")[0] if isinstance(value, str) else ""


def detail_of(value: str) -> str:
    """The digest, or a link's target."""
    return value.partition(":")[2]


def is_regular(value: Json) -> bool:
    return kind_of(value) in ("file", "program")


class Library:
    """Finds content by its digest: in memory, in the file where it was seen, or in the store of displaced content."""

    def __init__(self, store: str) -> None:
        self.store = store
        self._places: dict[str, bytes | str] = {}

    def keep(self, data: bytes) -> str:
        digest = digest_of(data)
        self._places[digest] = data
        return digest

    def seen_at(self, path: str, data: bytes) -> str:
        digest = sha256(data).hexdigest()
        self._places.setdefault(digest, path)
        return digest

    def seen_in(self, paths_by_digest: dict[str, str]) -> None:
        self._places = paths_by_digest | self._places

    def read(self, digest: str) -> bytes:
        place = self._places.get(digest)
        if isinstance(place, bytes):
            return place
        for path in filter(None, (place, os.path.join(self.store, digest))):
            data = disk.read(path)
            if data is not None and digest_of(data) == digest:
                return data
        raise MovedError(place or f"stored content {digest[:12]}")

    def has(self, digest: str) -> bool:
        try:
            self.read(digest)
        except MovedError:
            return False
        return True

    def tree_value(self, manifest: Manifest) -> str:
        return "tree:" + self.keep(json.dumps(manifest, sort_keys=True).encode())

    def manifest(self, tree: str) -> Manifest:
        return {path: (value, mode) for path, (value, mode) in json.loads(self.read(detail_of(tree))).items()}
