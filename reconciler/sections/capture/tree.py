"""A captured setup: a tree whose paths are addresses, the files that go beside it, and notes on what it lacks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.documents.values import MISSING, Json, as_map, lookup
from reconciler.errors import Address, Notice


class Withheld(NamedTuple):
    """What stands in for a value that stays out. It is written as a comment, so the live value is left alone."""

    example: Json


class Merge(dict[str, Json]):
    """The values of a `files` entry that is merged into a JSON file."""


class Content(NamedTuple):
    data: bytes
    is_program: bool


@dataclass
class Copy:
    """A live file or folder that the profile names, and that is saved beside it."""

    origin: str
    path: str  # from the profile's folder
    contents: dict[str, Content]  # by path from the profile's folder
    item: Json  # how the profile names it


@dataclass
class Capture:
    """In `tree`, a list that merges by identity is `Members`, and a section that is a list is a map by name."""

    tree: dict[str, Json] = field(default_factory=dict)
    skipped: list[Notice] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    allowed: list[str] = field(default_factory=list)

    def put(self, section: str, name: str, value: Json) -> None:
        self.tree.setdefault(section, {})[name] = value

    def skip(self, code: str, address: Address, message: str, hint: str = "") -> None:
        self.skipped.append(Notice(code, message, address, hint=hint))

    def has(self, address: Address) -> bool:
        return is_declared(lookup(self.tree, address))

    def remove(self, address: Address) -> None:
        """A map that this leaves empty goes too, since an empty map would be a claim of its own."""
        parent = lookup(self.tree, address[:-1])
        parent.pop(address[-1], None)
        if not parent and len(address) > 1:
            self.remove(address[:-1])

    @property
    def copies(self) -> list[Copy]:
        return [value for _, value in walk(self.tree) if isinstance(value, Copy)]

    @property
    def contents(self) -> dict[str, Content]:
        return {path: content for copy in self.copies for path, content in copy.contents.items()}

    @property
    def is_starter(self) -> bool:
        return not (self.skipped or self.tree.keys() - {"pi"})


def is_declared(value: Json) -> bool:
    """A map that holds nothing but withheld values is withheld too."""
    if isinstance(value, dict) and value:
        return any(map(is_declared, value.values()))
    return value is not MISSING and not isinstance(value, Withheld)


def walk(value: Json, address: Address = ()) -> Iterator[tuple[Address, Json]]:
    for key, inner in as_map(value).items():
        yield (*address, key), inner
        yield from walk(inner, (*address, key))
