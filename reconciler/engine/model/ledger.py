"""The ledger: each claim that we applied and what it replaced, by its location."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from reconciler.documents.values import MISSING, Json, Path
from reconciler.engine.model.claim_values import Value, from_stored, to_stored
from reconciler.engine.model.claims import ORDINARY, Traits, traits_named
from reconciler.engine.model.contents import Content, digest_of, without_run_bit
from reconciler.engine.model.location import Kind, Location
from reconciler.system.errors import Address


class Tenure(StrEnum):
    """How a value came to be ours, which decides what dropping it does."""

    CREATED = "created"  # Nothing was there, so dropping deletes it.
    REPLACED = "replaced"  # Something else was there, which dropping restores.
    ADOPTED = "adopted"  # It was there already, so dropping leaves it.
    YIELDED = "yielded"  # It is the user's: a `default` that they set, or a part that only this machine has.


COMMON, UNRELATED, OWN_RUN_BIT = "common", "unrelated", "own-run-bit"


def fingerprint(value: Value) -> str:
    """What tells later whether a value of the user's has changed. The value itself may be a secret."""
    plain = without_run_bit(value) if isinstance(value, Content) else value
    return digest_of(json.dumps(to_stored(plain), sort_keys=True).encode())[:32]


class Entry(NamedTuple):
    address: Address
    value: Value
    tenure: Tenure
    prior: Value = MISSING  # What it replaced.
    units: tuple[int, ...] = ()
    traits: Traits = ORDINARY
    linked_to: str = ""  # The file's real path when it was first claimed, if links led elsewhere.
    # Only where it is yielded. COMMON: the machine and the profile once both had `value`. UNRELATED: they never did. A
    # fingerprint: they never did, and the machine had this before it joined. It is empty where nothing is known.
    # Of a file that is not yielded, OWN_RUN_BIT: it was executable here before it joined, and is not in the profile.
    since: str = ""

    @property
    def base(self) -> Value:
        """What the machine and the profile last had in common, which every merge starts from. MISSING if nothing."""
        return self.value if self.tenure is not Tenure.YIELDED or self.since == COMMON else MISSING

    def yielded(self) -> Entry:
        """The entry once the two sides differ and stay so. Only a run that makes them equal may move the base."""
        since = self.since if self.tenure is Tenure.YIELDED else COMMON
        return self._replace(tenure=Tenure.YIELDED, prior=MISSING, since=since)

    def is_from_before(self, found: Value) -> bool:
        """Whether this is still what the machine had before it joined, and so is no edit."""
        return self.since == fingerprint(found)

    @property
    def is_remnant(self) -> bool:
        """Whether it is an undeclared part of a declared thing. The ledger holds it only to tell it from an edit."""
        return self.tenure is Tenure.YIELDED and not self.traits.permanent

    @property
    def is_removable(self) -> bool:
        """Whether dropping it deletes it or restores what it replaced, and does not just release it."""
        return self.tenure in (Tenure.CREATED, Tenure.REPLACED) and not self.traits.permanent

    @property
    def was_adopted(self) -> bool:
        """Whether the machine had it before the profile did, even if the profile has changed it since."""
        return self.tenure is Tenure.ADOPTED or self.traits.once_adopted

    def as_dropped(self, *, prunes: bool) -> Entry:
        """The entry as a drop sees it. In a run that `prunes`, what we adopted under `prune` counts as created."""
        if not self.traits.pruned:
            return self
        if prunes and self.was_adopted:
            return self._replace(tenure=Tenure.CREATED, prior=MISSING)
        return self._replace(traits=self.traits._replace(pruned=False))


class LastApply(NamedTuple):
    """Which profile was applied last, and what the next plan must know of that run."""

    files: tuple[str, ...]
    repo: str | None
    ref: str | None
    host: str
    commit: str | None
    sweeps: tuple[str, ...]  # The `absent` and `exact` rules that were in force.
    sources: Mapping[str, str]  # The commit that each git source was at.
    signers: str | None = None  # The allowed-signers file of `--signers`.
    user: str = ""
    due_drops: tuple[Location, ...] = ()  # What a commit dropped, so that `watch` may finish dropping it later.
    # The files and folders that the profile reads, as it names them. None where a release did not record them.
    reads: tuple[str, ...] | None = None

    @classmethod
    def from_json(cls, stored: Json) -> LastApply:
        lists = {key: tuple(value) for key, value in stored.items() if isinstance(value, list)}
        return cls(**stored | lists)._replace(due_drops=tuple(map(location_from, stored["due_drops"])))


@dataclass
class Ledger:
    entries: dict[Location, Entry] = field(default_factory=dict)
    # The maps, lists and documents that we made, each with any value that it displaced.
    containers: dict[Location, Value] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)  # The folders that we made.
    last_apply: LastApply | None = None
    paused: str = ""  # Why `watch` must not heal until the next manual apply.
    transaction: str = ""  # The id of the last transaction that was committed.

    def containers_in(self, kind: Kind, file: str) -> dict[Path, Value]:
        return {place.path: old for place, old in self.containers.items() if place[:2] == (kind, file)}

    def value_of(self, location: Location) -> Value:
        return entry.value if (entry := self.entries.get(location)) else MISSING

    def base_of(self, location: Location) -> Value:
        return entry.base if (entry := self.entries.get(location)) else MISSING

    def prior_of(self, location: Location) -> Value:
        return entry.prior if (entry := self.entries.get(location)) else MISSING

    def shared_things(self) -> set[Address]:
        """The things of which the machine and the profile have had some part in common."""
        entries = (entry for entry in self.entries.values() if entry.base is not MISSING)
        return {entry.address[: entry.units[-1] if entry.units else 2] for entry in entries}

    def secrets(self) -> dict[Location, str]:
        """Each secret that `files.merge` wrote."""
        flagged = (location for location, entry in self.entries.items() if entry.traits.secret)
        return {location: str(self.entries[location].value) for location in flagged if location.kind is Kind.VALUE}

    def to_json(self) -> dict[str, Json]:
        return {
            "entries": [
                [*location, address, to_stored(value), tenure, to_stored(prior), units, traits.names(), linked_to]
                + ([since] if since else [])
                for location, (address, value, tenure, prior, units, traits, linked_to, since) in self.entries.items()
            ],
            "containers": [[*location, to_stored(old)] for location, old in self.containers.items()],
            "folders": sorted(self.folders),
            "selection": self.last_apply and self.last_apply._asdict(),
            "paused": self.paused,
            "transaction": self.transaction,
        }

    @classmethod
    def from_json(cls, data: Json) -> Ledger:
        entries = {}
        for name, file, path, address, value, tenure, prior, units, traits, linked_to, *since in data["entries"]:
            kind = _KINDS[name]
            entries[Location(kind, file, tuple(path))] = Entry(
                tuple(address),
                from_stored(kind, value),
                _TENURES[tenure],
                from_stored(kind, prior) if prior else MISSING,
                tuple(units),
                traits_named(*traits) if traits else ORDINARY,
                linked_to,
                *since,
            )
        containers = {location_from(row): from_stored(Kind.VALUE, row[3]) for row in data["containers"]}
        last_apply = LastApply.from_json(data["selection"]) if data["selection"] else None
        return cls(entries, containers, set(data["folders"]), last_apply, data["paused"], data["transaction"])


# Looking a name up here is several times faster than calling the enum, which matters for a ledger of 20,000 files.
_KINDS = {kind.value: kind for kind in Kind}
_TENURES = {tenure.value: tenure for tenure in Tenure}


def location_from(row: Json) -> Location:
    return Location(Kind(row[0]), row[1], tuple(row[2]))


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
            old.last_apply,
        )
        return cls(entries, containers, sorted(folders), part)

    def applied_to(self, ledger: Ledger) -> Ledger:
        entries, containers = set(self.entries), set(self.containers)
        last_apply = self.old.last_apply or ledger.last_apply
        if last_apply and ledger.last_apply and last_apply.repo == ledger.last_apply.repo:
            # A rollback must not turn off the checking of signatures.
            last_apply = last_apply._replace(signers=ledger.last_apply.signers)
        if last_apply and ledger.last_apply and ledger.last_apply.reads:  # The profile itself may not go back.
            last_apply = last_apply._replace(reads=tuple(sorted({*(last_apply.reads or ()), *ledger.last_apply.reads})))
        return Ledger(
            {key: entry for key, entry in ledger.entries.items() if key not in entries} | self.old.entries,
            {key: old for key, old in ledger.containers.items() if key not in containers} | self.old.containers,
            ledger.folders.difference(self.folders) | self.old.folders,
            last_apply,
            ledger.paused,
            ledger.transaction,
        )

    def to_json(self) -> dict[str, Json]:
        return self._asdict() | {"old": self.old.to_json()}

    @classmethod
    def from_json(cls, data: Json) -> Undo:
        entries, containers = ([location_from(row) for row in data[key]] for key in ("entries", "containers"))
        return cls(entries, containers, data["folders"], Ledger.from_json(data["old"]))
