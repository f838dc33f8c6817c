"""The plan, as a value."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from reconciler.documents.document import Draft
from reconciler.documents.values import MISSING, Json, Path
from reconciler.engine.model.claims import ORDINARY, Location, Traits
from reconciler.engine.model.ledger import Entry
from reconciler.errors import Address, Notice, Origin


class Action(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    DELETE = "delete"
    RESTORE = "restore"
    RELEASE = "release"


class Cause(StrEnum):
    PROFILE = "profile"
    DRIFT = "drift"


class Change(NamedTuple):
    address: Address
    location: Location
    action: Action
    cause: Cause
    before: Json
    after: Json
    origin: Origin | None = None
    units: tuple[int, ...] = ()
    traits: Traits = ORDINARY
    displaces: bool = False  # `before` is something that we did not write

    @property
    def is_removal(self) -> bool:
        return self.action in (Action.DELETE, Action.RESTORE)

    def make_in(self, draft: Draft, declared: Container[Path]) -> None:
        """Make this change in the draft of its document. `declared` are the containers that stay though empty."""
        path = self.location.path
        if self.action is Action.RELEASE:
            return
        if self.traits.ordering:
            draft.reorder(path, self.after)
        elif self.traits.container and self.is_removal:
            if path in draft.containers:  # what it displaced may have been an earlier value of our own
                draft.containers[path] = self.after
            draft.prune(path, declared)
        elif self.traits.container:
            draft.make_container(path)
        elif self.after is MISSING:
            draft.remove(path)
            draft.prune(path[:-1], declared)
        else:
            draft.put(path, self.after)


@dataclass
class Plan:
    changes: list[Change] = field(default_factory=list)
    records: dict[Location, Entry | None] = field(default_factory=dict)  # what the ledger gains, or forgets
    skipped: list[Notice] = field(default_factory=list)
    conflicts: list[Notice] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    errors: list[Notice] = field(default_factory=list)

    @property
    def shown(self) -> list[Change]:
        return [change for change in self.changes if not change.traits.hidden]

    def without(self, locations: Container[Location]) -> Plan:
        """The plan as if these places had not been looked at."""
        changes = [change for change in self.changes if change.location not in locations]
        records = {location: entry for location, entry in self.records.items() if location not in locations}
        return Plan(changes, records, self.skipped, self.conflicts, self.warnings, self.errors)
