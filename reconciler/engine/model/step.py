"""A step is one path going from one content to another."""

from __future__ import annotations

from typing import NamedTuple

from reconciler.engine.model.contents import Node
from reconciler.engine.model.location import DocumentKey
from reconciler.system.errors import Address

BOOKKEEPING = ("ledger",)  # The address of a step that saves a project's ledger.
PROFILE = "profile"  # The first name in the address of each of the profile's own files.


class MovedError(Exception):
    """Something is no longer as the plan found it, so the plan must be made again."""


class Step(NamedTuple):
    """`before` and `after` are MISSING, FOLDER, a link or a file. A file's run bit is in its mode."""

    path: str  # Every link in it is resolved.
    before: Node
    after: Node
    mode_before: int = 0
    mode_after: int = 0  # With 0, the umask decides the mode of a new file or folder.
    address: Address = ()
    document: DocumentKey | None = None  # Others write to a document too, so it is merged value by value.

    def reversed(self) -> Step:
        return Step(self.path, self.after, self.before, self.mode_after, self.mode_before, self.address, self.document)
