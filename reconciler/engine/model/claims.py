"""What a profile asks of the disk, in terms that know no section."""

from __future__ import annotations

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from reconciler.documents.values import Json, Path
from reconciler.errors import Address, Notice, Origin


class Kind(StrEnum):
    VALUE = "value"  # in a JSON document
    BLOCK = "block"  # marked, in a text file
    FILE = "file"  # written through any link
    NODE = "node"  # the directory entry itself: a link, or anything that must go
    PI = "pi"
    PACKAGE = "package"
    PATCHES = "patches"


DOCUMENT_KINDS = (Kind.VALUE, Kind.BLOCK)
FILE_KINDS = (Kind.FILE, Kind.NODE)
INSTALLATION_KINDS = (Kind.PI, Kind.PACKAGE, Kind.PATCHES)


class Location(NamedTuple):
    """A place on disk. `file` is relative to the agent directory or absolute; of an installation, it is its name."""

    kind: Kind
    file: str
    path: Path = ()


def place_of(location: Location) -> tuple[str, ...]:
    """Names from the outermost folder to the innermost key, so that one place lies in another if it starts with it."""
    is_on_disk = location.kind not in INSTALLATION_KINDS
    return (*location.file.split("/"), *location.path) if is_on_disk else (f"{location.kind}:{location.file}",)


class Mode(StrEnum):
    ENFORCE = "enforce"
    DEFAULT = "default"
    EXACT = "exact"
    ABSENT = "absent"
    OMIT = "omit"
    IGNORE = "ignore"


class Blocker(NamedTuple):
    """Why a change cannot be made on this machine now. A dry run only warns."""

    notice: Notice
    stops_run: bool = False  # else the rest is applied, and the run ends `partial`


class Traits(NamedTuple):
    """The ways in which a claim can be unusual."""

    container: bool = False  # it only asks that a map, list or row exists
    guarded: bool = False  # taking over the user's own value is a conflict
    takes_over: bool = False  # taking over the user's own file is none
    permanent: bool = False  # released, never removed, when it is dropped
    secret: bool = False  # never shown, and its file is private
    hidden: bool = False  # our own bookkeeping, left out of plans
    ordering: bool = False  # the value is the order of a list's items
    hides: Notice | None = None  # creating it would hide something of the user's from pi
    blocker: Blocker | None = None
    awaits: Location | None = None  # written only once this installation is there


ORDINARY = Traits()


class Claim(NamedTuple):
    address: Address
    location: Location
    value: Json
    origin: Origin | None = None
    layer: int = 0
    units: tuple[int, ...] = ()  # lengths of the prefixes of `address` that are dropped as one, outermost first
    traits: Traits = ORDINARY
    mode: Mode = Mode.ENFORCE


class Area(NamedTuple):
    """Something live that has an address, declared or not. All that lies in it has the addresses below."""

    address: Address
    location: Location
    reserved: frozenset[str] = frozenset()  # keys that are pi's own, or another section's


# Whether what is left of a unit that we created, given its location and value, is of use to pi without our part.
StandsAlone = Callable[[Location, Json], bool]
