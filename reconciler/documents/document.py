"""A document as it was read, and a draft of what it will become."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from reconciler.documents.formats import Format, Keyed
from reconciler.documents.values import MISSING, Json, Members, Path, lookup


class Document(NamedTuple):
    format: Format
    data: bytes | None  # None where there is no file
    keyed: Keyed
    mode: int = 0

    def get(self, path: Path) -> Json:
        return self.format.to_value(path, lookup(self.keyed, path))


class Draft:
    """Changes to a document. The document's own keyed form is copied along each path that is written, never changed.

    `containers` are the maps and lists that we made, each with the value that it displaced; the empty path is
    the file itself. They are the only ones that go when they are empty.
    """

    def __init__(self, document: Document, containers: dict[Path, Json]) -> None:
        self.document = document
        self.format = document.format
        self.keyed: Keyed = dict(document.keyed)
        self.containers = {
            path: old
            for path, old in containers.items()
            if document.data is not None and isinstance(lookup(self.keyed, path), dict)
        }
        self._copies = {id(self.keyed): self.keyed}

    def copy_of(self, parts: Iterable[Path], paths: Iterable[Path]) -> "Draft":
        """A draft that holds only these parts, and knows our containers on the way to `paths`.

        It costs as much as the parts do, however large the document is.
        """
        holder = Draft(Document(self.format, b"", {}), {})
        for part in sorted(parts, key=len, reverse=True):
            if (value := lookup(self.keyed, part)) is not MISSING:
                holder.make_container(part[:-1])[part[-1]] = value
        on_the_way = {path[:length] for path in paths for length in range(len(path) + 1)}
        ours = {path: self.containers[path] for path in on_the_way if path in self.containers}
        return Draft(self.document._replace(keyed=holder.keyed), ours)

    def get(self, path: Path) -> Json:
        return self.format.to_value(path, self._keyed_at(path))

    def is_container(self, path: Path) -> bool:
        return type(self._keyed_at(path)) is type(self.format.new_container(path))

    def _keyed_at(self, path: Path) -> Json:
        """A map that stands where pi needs a list has no items, though its keys may look like their names."""
        found = lookup(self.keyed, path)
        return MISSING if found is not MISSING and self.obstacle(path) else found

    def obstacle(self, path: Path) -> Path | None:
        """The path of a value that stands where `path` needs a map or a list."""
        node: Json = self.keyed
        for depth, key in enumerate(path[:-1], 1):
            node = node.get(key, MISSING)
            if node is MISSING:
                return None
            if type(node) is not type(self.format.new_container(path[:depth])):
                return path[:depth]
        return None

    def make_container(self, path: Path) -> Keyed:
        if self.document.data is None:
            self.containers[()] = MISSING
        node = self.keyed
        for depth, key in enumerate(path, 1):
            child: Json = node.get(key, MISSING)
            if id(child) not in self._copies:
                fresh = self.format.new_container(path[:depth])
                if type(child) is type(fresh):
                    fresh.update(child)
                else:
                    self.containers[path[:depth]] = self.format.to_value(path[:depth], child)
                node[key] = self._copies[id(fresh)] = child = fresh
            node = child
        return node

    def count_containers_as_ours(self, path: Path) -> None:
        """Count the maps and lists on this path as ours, so that they go once they are empty."""
        for length in range(1, len(path) + 1):
            self.containers.setdefault(path[:length], MISSING)

    def put(self, path: Path, value: Json) -> None:
        self.make_container(path[:-1])[path[-1]] = self.format.to_keyed(path, value)
        self.containers.pop(path, None)

    def remove(self, path: Path) -> None:
        if lookup(self.keyed, path) is not MISSING:
            del self.make_container(path[:-1])[path[-1]]

    def reorder(self, path: Path, first: Iterable[str]) -> None:
        members = self.make_container(path)
        self.make_container(path[:-1])[path[-1]] = Members({key: members[key] for key in first} | members)

    def prune(self, path: Path, declared: Container[Path]) -> None:
        """Undo our containers from `path` upwards, as far as they are empty and not declared."""
        while path and path in self.containers and path not in declared and lookup(self.keyed, path) == {}:
            displaced = self.containers.pop(path)
            if displaced is MISSING:
                self.remove(path)
            elif path[1:] or path[0] not in self.format.required:  # A required key must stay a map.
                self.put(path, displaced)
            path = path[:-1]

    def data(self) -> bytes | None:
        """The file's new content, or None where a file that we made has nothing left in it."""
        written = self.format.write(self.document.data, self.keyed)
        is_ours = () in self.containers or self.document.data is None
        return None if is_ours and not any(self.keyed.values()) and self._is_spent(written) else written

    def _is_spent(self, written: bytes) -> bool:
        return set(self.keyed) <= set(self.format.required) and self.format.is_blank(written)
