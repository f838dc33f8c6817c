"""A profile as a stack of layers, and merging a section across them."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from typing import NamedTuple

from reconciler.disk import Disk
from reconciler.documents.values import Json, KeyPath, Path
from reconciler.documents.yaml_text import SIZE_LIMIT, Node
from reconciler.system import folders
from reconciler.system.errors import Notice, Origin, failure

REFERENCE_KEYS = ("fromEnv", "fromFile")


class Import(NamedTuple):
    """The JSON file that a layer was read from."""

    path: str
    stands_for: str  # The file of pi's whose dialect it has, such as `models.json`.
    warnings: tuple[Notice, ...] = ()  # These name what no section can take.


def repository_name(url: str) -> str:
    return url.rstrip("/").rpartition("/")[2].removesuffix(".git")


class Base(NamedTuple):
    """The repository that `extends` took a layer from."""

    url: str
    folder: str  # The real path of its commit in the download cache.

    def name_of(self, path: str) -> str:
        return f"{repository_name(self.url)}:{os.path.relpath(path, self.folder)}"


class Layer(NamedTuple):
    rank: int  # A stronger layer has a higher rank.
    name: str  # The name of its file, for messages.
    folder: str
    root: Node
    prunes: bool = False
    imported: Import | None = None
    is_personal: bool = False  # It is pi.local.yaml, or comes in by way of that file.
    conditions: tuple[YamlValue, ...] = ()  # The `when` of each overlay that brings it in, the outermost first.
    base: Base | None = None
    file: str = ""  # The real path of its file.
    keys: KeyPath = ()  # Where an overlay or a setup lies in that file.
    setup: str = ""  # The setup that brings it in.


class YamlValue(NamedTuple):
    """A value in a layer. One that is merged across layers is its strongest mention, with the fields of them all."""

    layer: Layer
    node: Node
    merged: Fields | None = None  # Only a map, or a list that merges by identity, has any.

    @property
    def inner(self) -> Fields:
        return self.merged or {}

    def inside(self, key: str) -> Fields:
        """The merged fields of one of its own."""
        return self.inner[key].inner if key in self.inner else {}

    @property
    def value(self) -> Json:
        return self.node.value

    @property
    def origin(self) -> Origin:
        return Origin(self.layer.name, *(self.node.key_position or self.node.position))

    @property
    def is_reference(self) -> bool:
        return isinstance(self.value, dict) and any(key in self.value for key in REFERENCE_KEYS)

    def get(self, key: str) -> YamlValue | None:
        child = self.node.children.get(key)
        return None if child is None else YamlValue(self.layer, child)

    def fields(self) -> Fields:
        """Those that this layer has."""
        return {str(key): YamlValue(self.layer, child) for key, child in self.node.children.items()}

    def each(self) -> list[YamlValue]:
        """The items of a list, or the value itself where one may stand for a list of one."""
        return list(self.fields().values()) if isinstance(self.value, list) else [self]

    def standing_for(self, value: Json) -> YamlValue:
        """Another value, for which messages point to this one's line."""
        items = enumerate(value) if isinstance(value, list) else ()
        children: dict[str | int, Node] = {index: Node(item, self.node.position) for index, item in items}
        return YamlValue(self.layer, Node(value, self.node.position, "", children, self.node.key_position))

    def resolve(self, path: str) -> str:
        """A path in the profile is relative to the file that names it."""
        return folders.absolute(path, self.layer.folder)


Fields = dict[str, YamlValue]


def keys_of(written: YamlValue) -> KeyPath:
    """Where a value lies in its layer, such as `("packages", 2, "source")`. This is the path that an edit takes."""
    keys = next((keys for keys, node in written.layer.root.walk() if node is written.node), None)
    if keys is None:
        raise ValueError("this value stands for another, and is not itself written in its layer")
    return keys


def without(node: Node, places: Collection[Path], at: Path = ()) -> Node:
    """A copy that lacks the values at these places."""
    if not any(place[: len(at)] == at for place in places):
        return node
    kept = {key: child for key, child in node.children.items() if (*at, str(key)) not in places}
    return node.with_children({key: without(child, places, (*at, str(key))) for key, child in kept.items()})


def repository_url(item: YamlValue) -> str:
    """The URL of a `git` item. One without a scheme or a host is a path."""
    url: str = item.value["git"]
    return url if ":" in url.partition("/")[0] else item.resolve(url)


# For the list at a path: its items by identity, where it merges so; else None.
ByIdentity = Callable[[Path, YamlValue], Fields | None]


def merge(
    weaker: YamlValue | None, stronger: YamlValue, by_identity: ByIdentity | None = None, path: Path = ()
) -> YamlValue:
    """Maps merge. A secret reference, like any other value, is replaced whole."""
    if isinstance(stronger.value, dict) and not stronger.is_reference:
        fields: Fields | None = stronger.fields()
    else:
        fields = by_identity(path, stronger) if by_identity else None
    if fields is None:
        return stronger
    merged = dict(weaker.inner) if weaker else {}
    for key, field in fields.items():
        merged[key] = merge(merged.get(key), field, by_identity, (*path, key))
    return YamlValue(stronger.layer, stronger.node, merged)


class Profile(NamedTuple):
    layers: list[Layer]  # weakest first

    def seen_from(self, root: str) -> Profile:
        """pi reads a relative path in its own files from the folder that they configure, so an import does too."""
        return self._replace(layers=[each._replace(folder=root) if each.imported else each for each in self.layers])

    def mentions(self, section: str) -> list[YamlValue]:
        found = (YamlValue(layer, layer.root).get(section) for layer in self.layers)
        return [written for written in found if written]

    def items(self, section: str) -> list[YamlValue]:
        return [item for written in self.mentions(section) for item in written.each()]

    def setups(self) -> Fields:
        """Each with its strongest mention."""
        return {name: each for written in self.mentions("setups") for name, each in written.fields().items()}

    def merged(self, section: str, by_identity: ByIdentity | None = None) -> Fields:
        result = None
        for written in self.mentions(section):
            result = merge(result, written, by_identity)
        return result.inner if result else {}

    def value(self, section: str, key: str) -> Json:
        """In the strongest layer that has it; None where none has."""
        field = self.merged(section).get(key)
        return field and field.value


def read_file(disk: Disk, path: str, name: str) -> bytes:
    """The file of a layer. `name` is how messages call it."""
    disk.require_readable(path)
    try:
        data = disk.read(path, SIZE_LIMIT)
    except OSError as error:
        raise failure("invalid-profile", str(error.strerror), origin=Origin(name)) from None
    if data is None:
        raise failure("profile-missing", f"{name} does not exist")
    return data
