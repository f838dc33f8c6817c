"""The values that a claim can have, and how each is stored in the ledger and the history."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from reconciler.documents.values import MISSING, Json, Missing
from reconciler.engine.model.contents import Content
from reconciler.engine.model.location import Kind

_INCOMPLETE = " (incomplete)"


class PackageState(NamedTuple):
    source: str  # As pi spells it, with any version or ref.
    is_complete: bool = True
    tree: str = ""  # All that it needs, as `trees.as_text` spells it. Without one, any dependencies will do.

    def to_json(self) -> str:
        return self.source if self.is_complete else self.source + _INCOMPLETE

    @classmethod
    def from_json(cls, stored: str | list[str]) -> PackageState:
        if isinstance(stored, list):
            return cls.from_json(stored[0])._replace(tree=stored[1])
        return cls(stored.removesuffix(_INCOMPLETE), not stored.endswith(_INCOMPLETE))


class Patch(NamedTuple):
    name: str
    digest: str


class PatchSeries(NamedTuple):
    """The diffs for one version of a package, in the order in which they are applied."""

    version: str
    patches: tuple[Patch, ...]

    def to_json(self) -> dict[str, object]:
        return {"version": self.version, "patches": [patch._asdict() for patch in self.patches]}

    @classmethod
    def from_json(cls, stored: Json) -> PatchSeries:
        return cls(stored["version"], tuple(Patch(patch["name"], patch["digest"]) for patch in stored["patches"]))


class DependencyState(NamedTuple):
    packages: tuple[str, ...]  # The packages that the package.json names, for people to read.
    digest: str  # The digest of the package.json and the lock files that the node_modules is for.
    scripts: bool = False
    is_complete: bool = True

    def to_json(self) -> dict[str, object]:
        return {
            "packages": list(self.packages),
            "digest": self.digest,
            "scripts": self.scripts,
            "complete": self.is_complete,
        }

    @classmethod
    def from_json(cls, stored: Json) -> DependencyState:
        return cls(tuple(stored["packages"]), stored["digest"], stored["scripts"], stored["complete"])


# The version of pi and the text of a block are plain strings.
DocumentValue = bool | int | float | str | list[Json] | dict[str, Json] | None
Value = DocumentValue | Content | PackageState | PatchSeries | DependencyState | Missing

_READERS: dict[Kind, Callable[[Json], Value]] = {
    Kind.FILE: Content,
    Kind.NODE: Content,
    Kind.PACKAGE: PackageState.from_json,
    Kind.PATCHES: PatchSeries.from_json,
    Kind.DEPENDENCIES: DependencyState.from_json,
}


def to_stored(value: Value) -> list[Json]:
    """A value is stored as a list of one, and no value as an empty list, because null is a value."""
    if value is MISSING:
        return []
    if isinstance(value, PackageState) and value.tree:
        return [[value.to_json(), value.tree]]
    return [value.to_json() if isinstance(value, PackageState | PatchSeries | DependencyState) else value]


def from_stored(kind: Kind, stored: list[Json]) -> Value:
    if not stored:
        return MISSING
    return _READERS[kind](stored[0]) if kind in _READERS else stored[0]
