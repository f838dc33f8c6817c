"""`pi.lock`: what is behind each floating package and git source, each npm package's tree and each server's models."""

import json
import os
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

from reconciler.disk import Disk
from reconciler.documents.parsing import SIZE_LIMIT
from reconciler.pi.install import trees
from reconciler.pi.install.trees import Tree
from reconciler.pi.sources import Source, parse_source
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
    trees: dict[str, Tree] = field(default_factory=dict)  # by the source as written, also an exact one

    def pins_for(self, written: YamlValue) -> dict[str, str]:
        return self.git if isinstance(written.value, dict) else self.packages

    @property
    def names(self) -> set[str]:
        return {*self.packages, *self.git, *self.models, *self.trees}

    def without(self, names: Container[str]) -> "Lock":
        return Lock(*({name: pin for name, pin in pins.items() if name not in names} for pins in vars(self).values()))

    def text(self) -> str:
        pins = {key: each for key, each in vars(self).items() if each or key in ("packages", "git")}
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
        lock = Lock(stored["packages"], stored["git"], models, stored.get("trees", {}))
        exact = [re.fullmatch(r"\w[\w.+-]*", version) for version in lock.packages.values()]
        exact += [re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit) for commit in lock.git.values()]
        if all(exact) and all(map(trees.is_well_formed, lock.trees.values())):
            return lock
        line = 0
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        line = getattr(error, "lineno", 0)
    message = "holds merge conflict markers" if b"<<<<<<<" in data else "is damaged"
    hint = "`reconcile lock --update` writes it afresh"
    raise failure("invalid-lock", message, origin=Origin(display_name(path), line), hint=hint)


def exact_release(written: YamlValue, pin: str | None) -> Source | None:
    """An npm package's source at one version, if it names one or has a `pin`."""
    source = parse_source(written.value, written.layer.folder)
    release = source._replace(wanted=pin) if pin else source
    return release if trees.can_have_one(source) and release.is_exact else None


def fits(tree: Tree, release: Source) -> bool:
    """Whether a stored tree is all of this release. A merge or an older reconcile may have left it behind."""
    return not tree or (trees.is_of(tree, release) and not trees.gaps(tree, release.name, optional=False))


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

    def release_of(self, written: YamlValue) -> Source | None:
        return exact_release(written, self.pin_of(written))

    def tree_of(self, written: YamlValue) -> Tree | None:
        """The tree of an npm package's source, at the version that is pinned."""
        stored = [lock.trees[written.value] for lock in self._for(written) if written.value in lock.trees]
        release = self.release_of(written) if stored else None
        return next((tree for tree in stored if release and fits(tree, release)), None)

    def pins_trees(self) -> bool:
        """Whether the profile's own lock has any. One from an earlier release has none, and is not stale for that."""
        own = self.at(self._paths[0]) if self._paths else None
        return bool(own and own.trees)

    def models_of(self, key: str, written: YamlValue) -> Models | None:
        """The pinned models of the server whose `discover` is `written`."""
        return next((lock.models[key] for lock in self._for(written) if key in lock.models), None)

    def _for(self, written: YamlValue) -> Iterator[Lock]:
        return filter(None, map(self.at, (os.path.join(written.layer.folder, NAME), *self._paths)))
