"""An edit that was made on this machine, and what became of each."""

import shlex
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.documents.values import MISSING, same
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.location import Location
from reconciler.engine.model.ownership import Pattern
from reconciler.system.errors import Address, Notice


class Wishes(NamedTuple):
    """What the command line says."""

    named: tuple[Pattern, ...] = ()
    new: bool = False
    force: bool = False
    then_apply: bool = False

    def names(self, address: Address) -> bool:
        return any(pattern.covers(address) for pattern in self.named)

    def asks_for(self, address: Address) -> bool:
        """Whether an edit of something declared is to be kept."""
        return not self.named or self.names(address)

    def asks_for_new(self, address: Address) -> bool:
        return self.new or self.names(address)


class Edit(NamedTuple):
    """One value or file in its three versions. Each may be MISSING."""

    address: Address
    location: Location
    base: Value  # As it was last applied.
    declared: Value
    here: Value
    claim: Claim  # Its own. For something that was added, another claim of the same thing.

    @property
    def is_addition(self) -> bool:
        """Whether the profile declares the thing around it, and not this part."""
        return self.location != self.claim.location and self.declared is MISSING

    @property
    def replaces_a_map(self) -> bool:
        """Then `base` and `declared` list the values that were in that map."""
        return self.location != self.claim.location and self.declared is not MISSING

    @property
    def has_changed_in_profile(self) -> bool:
        return not same(self.base, self.declared)


@dataclass
class Outcome:
    kept: list[Edit] = field(default_factory=list)
    taken: list[Address] = field(default_factory=list)  # Whole things that are now declared, or no longer.
    implied: list[Address] = field(default_factory=list)  # These follow from what is declared, so they come back.
    merged: set[Location] = field(default_factory=set)  # The profile has these edits and more, so they are rewritten.
    left: list[Notice] = field(default_factory=list)  # Edits that stay on this machine alone, each with the reason.
    conflicts: list[Notice] = field(default_factory=list)
    errors: list[Notice] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)

    def leave(self, edit: Edit, code: str, reason: str, hint: str = "") -> None:
        self.left.append(Notice(code, f"{reason}, so it stays on this machine alone", edit.address, None, hint))

    def conflict(self, edit: Edit, code: str, message: str, hint: str = "") -> None:
        self.conflicts.append(Notice(code, message, edit.address, edit.claim.origin, hint or _how_to_choose(edit)))

    def both_changed(self, edit: Edit) -> None:
        if edit.claim.traits.ordering:
            self.conflict(edit, "base-unknown", "is in another order here, and nothing shows which side is newer")
        elif edit.base is MISSING:
            message = "differs from the profile and was never applied here, so nothing shows which side is newer"
            self.conflict(edit, "base-unknown", message)
        elif edit.declared is MISSING:
            self.conflict(edit, "both-changed", "was changed here, and deleted in the profile")
        elif edit.here is MISSING:
            self.conflict(edit, "both-changed", "was deleted here, and changed in the profile")
        else:
            self.conflict(edit, "both-changed", "was changed both here and in the profile")

    @property
    def addresses(self) -> list[Address]:
        return list(dict.fromkeys([*(edit.address for edit in self.kept), *self.taken]))


def _how_to_choose(edit: Edit) -> str:
    address = shlex.quote("/".join(edit.address))
    theirs = f"run `reconcile --only {address}`"
    if edit.declared is MISSING:
        theirs = "delete it here"
    elif edit.claim.mode is Mode.DEFAULT:
        theirs = f"run `reconcile --only {address} --reset {address}`"
    elif edit.base is MISSING:
        theirs = f"run `reconcile --only {address} --force`"
    return f"for this machine's side, run `reconcile keep --force {address}`; for the profile's, {theirs}"
