"""What a profile asks of the disk, in terms that know no section."""

from collections.abc import Callable
from enum import StrEnum
from functools import cache
from typing import NamedTuple

from reconciler.documents.values import MISSING, Json
from reconciler.engine.model import contents
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.location import Location
from reconciler.system.errors import Address, Notice, Origin


class Mode(StrEnum):
    ENFORCE = "enforce"
    DEFAULT = "default"
    EXACT = "exact"
    ABSENT = "absent"
    OMIT = "omit"
    IGNORE = "ignore"

    @property
    def sweeps(self) -> bool:
        """Whether it deletes what is not declared."""
        return self in (Mode.ABSENT, Mode.EXACT)


class Traits(NamedTuple):
    """What sort of thing is claimed. The ledger and the history keep this, as the names of the traits that are set."""

    container: bool = False  # The claim only asks that a map, a list or a row exists.
    secret: bool = False  # The value is never shown, and its file is private.
    hidden: bool = False  # It is our own bookkeeping, so no plan shows its changes.
    permanent: bool = False  # When it is dropped it is released, and never removed.
    ordering: bool = False  # The value is the order of a list's items.
    pruned: bool = False  # Its profile says `prune`, so dropping it deletes it even if we only adopted it.
    once_adopted: bool = False  # We adopted it and later changed it, so `prune` has nothing to restore.
    parked: bool = False  # A key of a profile that was switched away from. It waits for the way back.
    implied: bool = False  # No line declares it. It is there because a declared value needs it.
    discovered: bool = False  # It comes from the provider's server.

    def names(self) -> list[str]:
        return [name for name, is_set in zip(self._fields, self, strict=True) if is_set]


@cache
def traits_named(*names: str) -> Traits:
    return Traits(**dict.fromkeys(names, True))


class Blocker(NamedTuple):
    """Why a change cannot be made on this machine now. A dry run only warns of it."""

    notice: Notice
    stops_run: bool = False  # Otherwise the rest is applied, and the run ends `partial`.


class Conditions(NamedTuple):
    """When a claim may be written. This matters to one run only, and is not stored."""

    guarded: bool = False  # Replacing the user's own value is a conflict, which for a value it usually is not.
    takes_over: bool = False  # Replacing the user's own file is no conflict, which for a file it usually is.
    hides: Notice | None = None  # The conflict to report if creating it would hide something of the user's from pi.
    blocker: Blocker | None = None
    awaits: Location | None = None  # It is written only once this installation has succeeded.


ORDINARY = Traits()
UNCONDITIONAL = Conditions()


class Claim(NamedTuple):
    address: Address
    location: Location
    value: Value  # MISSING asks that nothing is there.
    origin: Origin | None = None
    layer: int = 0
    # The units that it is part of, outermost first, each as the length of its prefix of `address`. With (2, 4),
    # providers/team/models/big/name is part of the provider providers/team and of the model providers/team/models/big.
    units: tuple[int, ...] = ()
    traits: Traits = ORDINARY
    conditions: Conditions = UNCONDITIONAL
    mode: Mode = Mode.ENFORCE

    @property
    def unit_addresses(self) -> list[Address]:
        return [self.address[:length] for length in self.units]

    @property
    def wants_something(self) -> bool:
        """Whether it asks for a value to be there, and not for one to go or for a list's order."""
        return self.value is not MISSING and self.mode is not Mode.ABSENT and not self.traits.ordering

    @property
    def links_over_a_copy(self) -> bool:
        """Whether it is a link, and an identical copy of its source lies in its place."""
        return self.conditions.takes_over and contents.is_link(self.value)


class LiveItem(NamedTuple):
    """Something live that has an address, declared or not. What lies in it has the addresses below that one."""

    address: Address
    location: Location
    reserved: frozenset[str] = frozenset()  # These keys belong to pi or to another section, so `exact` spares them.


# Says whether pi can use what the user added to a unit, given its location and value, once our part of it is gone.
StandsAlone = Callable[[Location, dict[str, Json]], bool]
