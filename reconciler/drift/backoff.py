"""When not to heal: while another program keeps undoing a change, and just after an apply has failed."""

from dataclasses import dataclass, field

from reconciler.system.errors import Address, Notice

_HEALS = 3  # An address that is undone again after this many heals within the window is left alone for a while.
_WINDOW = 60.0
_FIRST_REST = 30.0
_LONGEST_REST = 3600.0


def longer(rest: float) -> float:
    return min(2 * rest or _FIRST_REST, _LONGEST_REST)


@dataclass
class _Fight:
    heals: list[float] = field(default_factory=list)
    rest: float = 0
    until: float = 0


class Fights:
    """Tracks each address by itself, so that one contested value does not stop all healing. Times are in seconds."""

    def __init__(self) -> None:
        self._fights: dict[Address, _Fight] = {}

    def healed(self, addresses: list[Address], now: float) -> None:
        for address in addresses:
            self._fights.setdefault(address, _Fight()).heals.append(now)

    def resting(self, drifted: list[Address], now: float) -> list[Address]:
        """Which of these to leave alone for now. A fight that has been quiet for the window is forgotten."""
        for address, fight in list(self._fights.items()):
            fight.heals = [moment for moment in fight.heals if now - moment < _WINDOW]
            if not fight.heals and now >= fight.until + _WINDOW:
                del self._fights[address]
        known = {address: self._fights[address] for address in drifted if address in self._fights}
        for fight in known.values():
            if len(fight.heals) >= (1 if fight.rest else _HEALS):
                fight.heals, fight.rest = [], longer(fight.rest)
                fight.until = now + fight.rest
        return [address for address, fight in known.items() if now < fight.until]

    def ends_at(self, address: Address) -> float:
        return self._fights[address].until

    def notice(self, address: Address) -> Notice:
        message = f"another program keeps undoing this, so it is left alone for {self._fights[address].rest:g} s"
        hint = "stop that program, or give this the `ownership` mode `default` or `ignore`"
        return Notice("backing-off", message, address, hint=hint)
