"""What planning is given and what it returns: a snapshot of the machine, and the plan as a value."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from types import MappingProxyType
from typing import NamedTuple

from reconciler.documents.document import Document, Draft
from reconciler.documents.values import MISSING, Path
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.claims import ORDINARY, UNCONDITIONAL, Conditions, Traits
from reconciler.engine.model.contents import Manifest
from reconciler.engine.model.ledger import Entry
from reconciler.engine.model.location import DocumentKey, Kind, Location
from reconciler.system.errors import Address, Notice, Origin
from reconciler.system.progress import Progress, silently


@dataclass(frozen=True)
class Snapshot:
    documents: dict[DocumentKey, Document] = field(default_factory=dict)
    values: dict[Location, Value] = field(default_factory=dict)  # What is there, for files and installations.
    files_in: dict[Location, list[str]] = field(default_factory=dict)  # Where a folder is there, the files in it.
    linked_to: dict[Location, str] = field(default_factory=dict)  # Real paths, where links lead elsewhere.
    sources: set[Location] = field(default_factory=set)  # These are files that the profile itself reads.
    # The user's work that reinstalling would destroy.
    local_work: dict[Location, list[str]] = field(default_factory=dict)
    lost: set[Location] = field(default_factory=set)  # The content that dropping these would restore is gone.
    restored: dict[str, Manifest] = field(default_factory=dict)  # The folders that dropping brings back.
    # For a dropped location, the claim that now reaches the same place by another name.
    successors: dict[Location, Location] = field(default_factory=dict)
    respelt: set[Location] = field(default_factory=set)  # Their successors differ only in letter case or Unicode form.


class Action(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    DELETE = "delete"
    RESTORE = "restore"
    RELEASE = "release"  # We stop managing it, and leave it as it is.


def action_between(before: Value, after: Value) -> Action:
    if after is MISSING:
        return Action.DELETE
    return Action.CREATE if before is MISSING else Action.UPDATE


class Cause(StrEnum):
    PROFILE = "profile"
    DRIFT = "drift"


class Edited(StrEnum):
    """Where someone has changed a value or a file since it was last applied."""

    HERE = "here"
    BOTH = "both"  # The profile has changed it too.


class Change(NamedTuple):
    address: Address
    location: Location
    action: Action
    cause: Cause
    before: Value
    after: Value
    origin: Origin | None = None
    units: tuple[int, ...] = ()
    traits: Traits = ORDINARY
    displaces: bool = False  # `before` is something that we did not write.
    conditions: Conditions = UNCONDITIONAL
    renames: Location | None = None  # The same file under its old spelling, on a disk that ignores letter case.
    edited: Edited | None = None  # Set where `before` is an edit that was made on this machine.

    @property
    def is_removal(self) -> bool:
        return self.action in (Action.DELETE, Action.RESTORE)

    @property
    def removes_dependencies(self) -> bool:
        return self.location.kind is Kind.DEPENDENCIES and self.action is Action.DELETE

    def make_in(self, draft: Draft, declared: Container[Path]) -> None:
        """Make this change in the draft of its document. `declared` are the containers that stay though empty."""
        path = self.location.path
        if self.action is Action.RELEASE:
            return
        if self.traits.pruned and self.action is Action.DELETE:
            draft.count_containers_as_ours(path if self.traits.container else path[:-1])
        if self.traits.ordering and isinstance(self.after, list):
            draft.reorder(path, self.after)
        elif self.traits.container and self.is_removal:
            if path in draft.containers:  # The ledger knows what to restore; the draft may hold an old value of ours.
                draft.containers[path] = self.after
            draft.prune(path, declared)
        elif self.traits.container:
            draft.make_container(path)
        elif self.after is MISSING:
            draft.remove(path)
            draft.prune(path[:-1], declared)
        else:
            draft.put(path, self.after)


class Plan(NamedTuple):
    changes: tuple[Change, ...] = ()
    # The new ledger entry for each location whose entry changes. None makes the ledger forget that location.
    records: Mapping[Location, Entry | None] = MappingProxyType({})
    skipped: tuple[Notice, ...] = ()
    conflicts: tuple[Notice, ...] = ()
    warnings: tuple[Notice, ...] = ()
    errors: tuple[Notice, ...] = ()
    # Each `default` that is the user's and differs from the profile, as the change that `--reset` would make.
    yours: tuple[Change, ...] = ()

    @property
    def shown(self) -> list[Change]:
        return [change for change in self.changes if not change.traits.hidden]

    def without(self, locations: Container[Location]) -> Plan:
        """The plan as if these locations had not been looked at."""
        return self._replace(
            changes=tuple(change for change in self.changes if change.location not in locations),
            records={location: entry for location, entry in self.records.items() if location not in locations},
        )

    def with_notices(self, *, warnings: Iterable[Notice] = (), errors: Iterable[Notice] = ()) -> Plan:
        return self._replace(warnings=(*self.warnings, *warnings), errors=(*self.errors, *errors))


class Effects(NamedTuple):
    """How installations may be made."""

    offline: bool = False
    progress: Progress = silently
    run: int = 0  # The run that whatever they displace is saved for.
    undoes: tuple[int, ...] = ()  # In a rollback, the runs whose saved edits come back with their packages.
