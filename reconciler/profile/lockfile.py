"""`pi.lock`: the exact version or commit behind each floating package and git source."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from reconciler import disk
from reconciler.documents.parsing import SIZE_LIMIT
from reconciler.errors import Origin, failure
from reconciler.profile.layers import Layer, YamlValue
from reconciler.profile.loading import display_name

FORMAT = 1
NAME = "pi.lock"


@dataclass
class Lock:
    packages: dict[str, str] = field(default_factory=dict)  # by the source as written
    git: dict[str, str] = field(default_factory=dict)  # by `git_key`

    def text(self) -> str:
        return (
            json.dumps({"format": FORMAT, "packages": self.packages, "git": self.git}, indent=2, sort_keys=True) + "\n"
        )


def git_key(url: str, ref: str | None) -> str:
    return f"{url}#{ref or 'HEAD'}"


def lock_path(profile_file: str) -> str:
    return os.path.join(os.path.dirname(os.path.realpath(profile_file)), NAME)


def read_lock(path: str) -> Lock | None:
    data = disk.read(path, SIZE_LIMIT)
    if data is None:
        return None
    try:
        stored = json.loads(data)
        if stored["format"] > FORMAT:
            message = f"was written by a newer pi-reconciler (format {stored['format']})"
            raise failure("newer-state", message, origin=Origin(display_name(path)), hint="upgrade pi-reconciler")
        lock = Lock(stored["packages"], stored["git"])
        exact = [re.fullmatch(r"\w[\w.+-]*", version) for version in lock.packages.values()]
        if all(exact) and all(re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit) for commit in lock.git.values()):
            return lock
        line = 0
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        line = getattr(error, "lineno", 0)
    message = "holds merge conflict markers" if b"<<<<<<<" in data else "is damaged"
    hint = "`reconcile lock --update` writes it afresh"
    raise failure("invalid-lock", message, origin=Origin(display_name(path), line), hint=hint)


class Locks:
    """The locks that serve a profile. A source is pinned by the lock beside the file that names it.

    Failing that, it is pinned by the lock of the profile's first file, or of any other of its layers.
    """

    def __init__(self, first_file: str | None = None, layers: Sequence[Layer] = ()) -> None:
        self._paths = [lock_path(first_file)] if first_file else []
        self._paths += [os.path.join(layer.folder, NAME) for layer in layers]
        self._read: dict[str, Lock | None] = {}

    @classmethod
    def beside(cls, files: Sequence[str]) -> "Locks":
        """The locks beside these files, for use before the layers are known."""
        locks = cls()
        locks._paths = list(map(lock_path, files))
        return locks

    def exist(self) -> bool:
        """Raises if one is damaged."""
        return bool([path for path in self._paths if self.at(path)])

    def at(self, path: str) -> Lock | None:
        if path not in self._read:
            self._read[path] = read_lock(path)
        return self._read[path]

    def package(self, source: YamlValue) -> str | None:
        pins = (lock.packages.get(source.value) for lock in self._serving(source))
        return next(filter(None, pins), None)

    def git(self, item: YamlValue) -> str | None:
        pins = (lock.git.get(git_key(item.value["git"], item.value.get("ref"))) for lock in self._serving(item))
        return next(filter(None, pins), None)

    def _serving(self, written: YamlValue) -> Iterator[Lock]:
        for path in (os.path.join(written.layer.folder, NAME), *self._paths):
            if lock := self.at(path):
                yield lock
