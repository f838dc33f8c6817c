"""`pi.lock`: the exact version or commit behind each floating package and git source, and each server's models."""

import json
import os
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import asdict, dataclass, field

from reconciler.disk import Disk
from reconciler.documents.parsing import SIZE_LIMIT
from reconciler.profile.layers import Layer, YamlValue
from reconciler.profile.loading import display_name
from reconciler.servers.listing import Models, sound
from reconciler.system.errors import Origin, failure

FORMAT = 1
NAME = "pi.lock"


@dataclass
class Lock:
    packages: dict[str, str] = field(default_factory=dict)  # by the source as written
    git: dict[str, str] = field(default_factory=dict)  # by `git_key`
    models: dict[str, Models] = field(default_factory=dict)  # by a server's `lock_key`

    def pins_for(self, written: YamlValue) -> dict[str, str]:
        return self.git if isinstance(written.value, dict) else self.packages

    def without(self, names: Container[str]) -> "Lock":
        return Lock(*({name: pin for name, pin in pins.items() if name not in names} for pins in vars(self).values()))

    def text(self) -> str:
        pins = {key: each for key, each in asdict(self).items() if each or key != "models"}
        return text_of({"format": FORMAT, **pins})


def text_of(stored: object) -> str:
    return json.dumps(stored, indent=2, sort_keys=True) + "\n"


def git_key(url: str, ref: str | None) -> str:
    return f"{url}#{ref or 'HEAD'}"


def lock_key(written: YamlValue) -> str:
    """The name in pi.lock of a package's source, or of a `git` item."""
    value = written.value
    return git_key(value["git"], value.get("ref")) if isinstance(value, dict) else str(value)


def lock_path(profile_file: str) -> str:
    return os.path.join(os.path.dirname(os.path.realpath(profile_file)), NAME)


def read_lock(disk: Disk, path: str) -> Lock | None:
    data = disk.read(path, SIZE_LIMIT)
    if data is None:
        return None
    try:
        stored = json.loads(data)
        if stored["format"] > FORMAT:
            message = f"was written by a newer pi-reconciler (format {stored['format']})"
            raise failure("newer-state", message, origin=Origin(display_name(path)), hint="upgrade pi-reconciler")
        models = {key: sound(each) for key, each in stored.get("models", {}).items()}
        lock = Lock(stored["packages"], stored["git"], models)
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

    def __init__(self, disk: Disk, files: Sequence[str] = (), layers: Sequence[Layer] = ()) -> None:
        self._disk = disk
        self._paths = [*map(lock_path, files), *(os.path.join(layer.folder, NAME) for layer in layers)]
        self._read: dict[str, Lock | None] = {}

    def exist(self) -> bool:
        """Raises if one is damaged."""
        return bool([path for path in self._paths if self.at(path)])

    def at(self, path: str) -> Lock | None:
        if path not in self._read:
            self._read[path] = read_lock(self._disk, path)
        return self._read[path]

    def pin_of(self, written: YamlValue) -> str | None:
        """The version or commit that a package's source, or a `git` item, is pinned at."""
        return next(filter(None, (lock.pins_for(written).get(lock_key(written)) for lock in self._for(written))), None)

    def models_of(self, key: str, written: YamlValue) -> Models | None:
        """The pinned models of the server whose `discover` is `written`."""
        return next((lock.models[key] for lock in self._for(written) if key in lock.models), None)

    def _for(self, written: YamlValue) -> Iterator[Lock]:
        return filter(None, map(self.at, (os.path.join(written.layer.folder, NAME), *self._paths)))
