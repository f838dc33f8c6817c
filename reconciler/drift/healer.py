"""The applies that `watch --heal` makes, and when it holds off: after a failure, or while a program undoes them."""

import json
import time
from dataclasses import dataclass, field, replace

from reconciler.disk.trail import Trail, signature
from reconciler.engine.model.ownership import Subset, exact_spelling
from reconciler.engine.store.state import State
from reconciler.planning.planned import Request
from reconciler.report.things import Entry
from reconciler.report.view import PlanView
from reconciler.system.errors import Address, Notice, notices_of
from reconciler.system.progress import Progress
from reconciler.workflows import setbacks
from reconciler.workflows.apply import converge
from reconciler.workflows.setbacks import Refusal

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


class Healer:
    def __init__(self, agent_dir: str, progress: Progress) -> None:
        self.agent_dir, self.progress = agent_dir, progress
        self.fights = Fights()
        self.failure: list[Notice] = []  # The errors of the last apply.
        self.retry_at = 0.0
        self._retry_rest = 0.0
        self._made: dict[str, str] = {}  # The last change that was made at each address.
        self._stuck: set[str] = set()  # The changes that the last apply failed to make.

    def contested(self, view: PlanView) -> list[Address]:
        """What to leave alone for now, since another program keeps undoing it."""
        return self.fights.resting(self._undone(view), time.monotonic())

    def is_worth_applying(self, view: PlanView) -> bool:
        """An in-sync plan is applied too, so that the ledger adopts what matches and remembers the commit."""
        contested = self.contested(view)
        wanted = {_as_text(change) for change in view.changes if tuple(change["path"]) not in contested}
        if self.failure and time.monotonic() < self.retry_at:
            return bool(wanted - self._stuck) or (bool(self._stuck) and not view.changes)
        return bool(wanted or not contested)

    def apply(self, request: Request, view: PlanView, trail: Trail) -> PlanView | None:
        """Make the apply.

        Returns None if another run came after the plan, since that may have changed what is wanted.
        """
        skipped = tuple(exact_spelling(address) for address in self.contested(view))
        state = State(self.agent_dir)
        try:
            with state.locked(self.progress):
                for path in (state.ledger_path, setbacks.path_of(state)):
                    if trail.signatures.get((path, False)) != signature(path, False):
                        return None
            result = converge(replace(request, subset=Subset.of((), skipped)), progress=self.progress)
        except Exception as error:
            return PlanView("failed", errors=list(notices_of(error)))
        if result.run and result.status != "rolled-back":
            self.fights.healed(self._undone(result), time.monotonic())
            self._made |= {change["address"]: _as_text(change) for change in result.changes}
        return result

    def take_stock(self, result: PlanView, after: PlanView) -> None:
        """Set the time at which to try again what failed. A run that failed the health check is not tried again."""
        self.failure = [] if result.status == "rolled-back" else list(result.errors)
        made = {change["address"] for change in result.changes if result.run and change.get("done", True)}
        self._stuck = {_as_text(change) for change in after.changes if self.failure and change["address"] not in made}
        self._retry_rest = longer(self._retry_rest) if self.failure else 0
        self.retry_at = time.monotonic() + self._retry_rest

    def note_refusal(self, refusal: Refusal | None) -> None:
        """Leave word for `status` of what is newer and cannot be applied."""
        state = State(self.agent_dir)
        if setbacks.load(state).refusal != refusal:
            with state.locked(self.progress):
                setbacks.save(state, setbacks.load(state)._replace(refusal=refusal))

    def _undone(self, view: PlanView) -> list[Address]:
        """What drifted, or needs the very change that was last made there, whatever its cause."""
        return [
            tuple(change["path"])
            for change in view.changes
            if change.get("done", True)
            and (change["cause"] == "drift" or self._made.get(change["address"]) == _as_text(change))
        ]


def _as_text(change: Entry) -> str:
    return json.dumps(change, sort_keys=True)
