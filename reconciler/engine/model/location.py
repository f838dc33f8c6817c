"""Where a run writes, and where on the disk one claim lies."""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple

from reconciler.documents.values import Path
from reconciler.system.errors import Address


class Target(NamedTuple):
    """The folder that a profile describes, and the agent directory whose pi reads it."""

    root: str  # Relative locations start here, and the ledger belongs to it.
    agent_dir: str
    project: str = ""  # The real path of the project, if `root` is its `.pi`.
    twin: str = ""  # Another copy of the project that the profile is read from, as under `verify` and `--against`.

    @classmethod
    def agent(cls, agent_dir: str) -> Target:
        return cls(str(agent_dir), agent_dir)

    @property
    def setup(self) -> str:
        """The name of the setup that the profile is applied as. A `SetupDir` tells it; the main one has none."""
        return "" if self.project else getattr(self.agent_dir, "further", "")


class Kind(StrEnum):
    VALUE = "value"  # A value in a JSON document.
    BLOCK = "block"  # A marked block in a text file.
    FILE = "file"  # A file's content, which is written through any link.
    NODE = "node"  # The directory entry itself: a link, or anything that must go.
    PI = "pi"
    PACKAGE = "package"
    PATCHES = "patches"
    DEPENDENCIES = "dependencies"  # The node_modules of the folder that `file` names.


DOCUMENT_KINDS = (Kind.VALUE, Kind.BLOCK)
FILE_KINDS = (Kind.FILE, Kind.NODE)
INSTALLATION_KINDS = (Kind.PI, Kind.PACKAGE, Kind.PATCHES, Kind.DEPENDENCIES)
DocumentKey = tuple[Kind, str]


class Location(NamedTuple):
    """`file` is absolute, or relative to the target's root. For an installation it is the name of what is installed."""

    kind: Kind
    file: str
    path: Path = ()  # The keys that lead to a value inside the file.

    def around(self, address: Address, length: int) -> Location:
        """Where the first `length` names of this value's address lead, such as to the provider around a model."""
        return self._replace(path=self.path[: len(self.path) - len(address) + length])


def installed_code(dependencies: Location) -> Location:
    return Location(Kind.NODE, f"{dependencies.file}/node_modules")


def place_of(location: Location) -> tuple[str, ...]:
    """Names from the outermost folder to the innermost key, so that one place lies in another if it starts with it."""
    if location.kind is Kind.DEPENDENCIES:
        return place_of(installed_code(location))
    if location.kind in INSTALLATION_KINDS:
        return (f"{location.kind}:{location.file}",)
    return (*location.file.split("/"), *location.path)
