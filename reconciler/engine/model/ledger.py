"""The ledger: each claim that we applied and what it replaced, by its place on disk."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from reconciler.documents.values import MISSING, Json, Path
from reconciler.engine.model.claims import Kind, Location
from reconciler.errors import Address


class Tenure(StrEnum):
    """How a value came to be ours, which decides what dropping it does."""

    CREATED = "created"
    REPLACED = "replaced"
    ADOPTED = "adopted"
    YIELDED = "yielded"  # a default that the user has made their own


class Entry(NamedTuple):
    address: Address
    value: Json
    tenure: Tenure
    prior: Json = MISSING  # what it replaced
    units: tuple[int, ...] = ()
    flags: tuple[str, ...] = ()  # those of the claim's traits that still matter once it is dropped
    detour: str = ""  # where links led when the file was first claimed


@dataclass
class Ledger:
    entries: dict[Location, Entry] = field(default_factory=dict)
    # The maps, lists and documents that we made, with any value that they displaced; and the folders.
    containers: dict[Location, Json] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    selection: Json = None  # which profile was applied
    paused: str = ""  # why `watch` must not heal until the next manual apply
    transaction: str = ""  # the last one that was committed

    def containers_in(self, kind: Kind, file: str) -> dict[Path, Json]:
        return {place.path: old for place, old in self.containers.items() if place[:2] == (kind, file)}

    def prior_of(self, location: Location) -> Json:
        return entry.prior if (entry := self.entries.get(location)) else MISSING

    def secrets(self) -> dict[Location, str]:
        """Each secret that `files.merge` wrote."""
        flagged = (location for location, entry in self.entries.items() if "secret" in entry.flags)
        return {location: str(self.entries[location].value) for location in flagged if location.kind is Kind.VALUE}

    def to_json(self) -> dict[str, Json]:
        return {
            "entries": [entry_row(location, entry) for location, entry in self.entries.items()],
            "containers": [[*location, boxed(old)] for location, old in self.containers.items()],
            "folders": sorted(self.folders),
            "selection": self.selection,
            "paused": self.paused,
            "transaction": self.transaction,
        }

    @classmethod
    def from_json(cls, data: Json) -> Ledger:
        entries = {
            Location(_KINDS[kind], file, tuple(path)): Entry(
                tuple(address), unboxed(value), _TENURES[tenure], unboxed(prior), tuple(units), tuple(flags), detour
            )
            for kind, file, path, address, value, tenure, prior, units, flags, detour in data["entries"]
        }
        containers = {location_from(row): unboxed(row[3]) for row in data["containers"]}
        return cls(entries, containers, set(data["folders"]), data["selection"], data["paused"], data["transaction"])


_KINDS = {kind.value: kind for kind in Kind}
_TENURES = {tenure.value: tenure for tenure in Tenure}


def boxed(value: Json) -> list[Json]:
    """A value as a list of one, and no value as an empty list, since null is a value."""
    return [] if value is MISSING else [value]


def unboxed(box: list[Json]) -> Json:
    return box[0] if box else MISSING


def location_from(row: Json) -> Location:
    return Location(Kind(row[0]), row[1], tuple(row[2]))


def entry_row(location: Location, entry: Entry) -> list[Json]:
    address, value, tenure, prior, units, flags, detour = entry
    return [*location, address, boxed(value), tenure, boxed(prior), units, flags, detour]


class Undo(NamedTuple):
    """What a run changed in the ledger: the places that it touched, and the part of the old ledger that they held."""

    entries: list[Location]
    containers: list[Location]
    folders: list[str]
    old: Ledger

    @classmethod
    def between(cls, old: Ledger, new: Ledger) -> Undo:
        entries = [key for key in old.entries | new.entries if old.entries.get(key) is not new.entries.get(key)]
        containers = list(old.containers.keys() ^ new.containers.keys())
        folders = old.folders ^ new.folders
        part = Ledger(
            {key: old.entries[key] for key in entries if key in old.entries},
            {key: old.containers[key] for key in containers if key in old.containers},
            old.folders & folders,
            old.selection,
        )
        return cls(entries, containers, sorted(folders), part)

    def applied_to(self, ledger: Ledger) -> Ledger:
        entries, containers = set(self.entries), set(self.containers)
        return Ledger(
            {key: entry for key, entry in ledger.entries.items() if key not in entries} | self.old.entries,
            {key: old for key, old in ledger.containers.items() if key not in containers} | self.old.containers,
            ledger.folders.difference(self.folders) | self.old.folders,
            self.old.selection or ledger.selection,
            ledger.paused,
            ledger.transaction,
        )

    def to_json(self) -> dict[str, Json]:
        return self._asdict() | {"old": self.old.to_json()}

    @classmethod
    def from_json(cls, data: Json) -> Undo:
        entries, containers = ([location_from(row) for row in data[key]] for key in ("entries", "containers"))
        return cls(entries, containers, data["folders"], Ledger.from_json(data["old"]))
