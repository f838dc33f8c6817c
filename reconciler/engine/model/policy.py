"""A policy: what the layers above the one that states it may not declare."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple

from reconciler.system.errors import Address, Origin

if TYPE_CHECKING:
    from reconciler.engine.model.ownership import Pattern

CODE = "policy"
ABOVE_ALL = 1 << 30  # The rank of what no layer declares, such as a hand edit. Every policy binds it.


class Final(NamedTuple):
    pattern: Pattern
    layer: int
    origin: Origin

    def __str__(self) -> str:
        return f"the policy makes {self.pattern.text} final ({self.origin})"


class Only(NamedTuple):
    section: str
    globs: tuple[str, ...]
    layer: int
    origin: Origin

    def allows(self, name: str) -> bool:
        return any(name == glob or fnmatchcase(name, glob) for glob in self.globs)

    def __str__(self) -> str:
        if self.globs:
            return f"the policy allows only these {self.section}: {', '.join(self.globs)} ({self.origin})"
        return f"the policy allows no {self.section} ({self.origin})"


class Policy(NamedTuple):
    """The clauses of all layers, the weakest first. Each holds by itself, so a further one can only tighten it."""

    final: tuple[Final, ...] = ()
    only: tuple[Only, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.final or self.only)

    def final_over(self, address: Address, layer: int) -> Final | None:
        return next((each for each in self.final if each.layer < layer and each.pattern.covers(address)), None)

    def final_inside(self, address: Address, layer: int) -> Final | None:
        return next((each for each in self.final if each.layer < layer and each.pattern.lies_below(address)), None)

    def only_of(self, section: str, layer: int = ABOVE_ALL) -> list[Only]:
        return [each for each in self.only if each.layer < layer and each.section == section]

    def only_against(self, address: Address, layer: int = ABOVE_ALL) -> Only | None:
        if len(address) < 2:
            return None
        return next((each for each in self.only_of(address[0], layer) if not each.allows(address[1])), None)

    def objection(self, address: Address, layer: int) -> Final | Only | None:
        """The clause that forbids `layer` to declare this address."""
        return self.only_against(address, layer) or self.final_over(address, layer)

    def governing(self, section: str, layer: int) -> Final | Only | None:
        """Any clause that binds `layer` somewhere in this section."""
        clauses = self.only_of(section, layer)
        if clauses:
            return clauses[0]
        return self.final_over((section,), layer) or self.final_inside((section,), layer)

    def reaches_inside(self, address: Address) -> bool:
        """Whether something inside `address` may have another mode than a stronger layer gives the whole."""
        return bool(self.final_inside(address, ABOVE_ALL) or (len(address) == 1 and self.only_of(address[0])))
