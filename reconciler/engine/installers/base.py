"""What the engine asks of an installer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Change
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Location
from reconciler.system.progress import Progress, silently


class Effects(NamedTuple):
    """How installations may be made."""

    offline: bool = False
    progress: Progress = silently


class Installer(ABC):
    @abstractmethod
    def observe(self, live: Live, location: Location, *expected: Value) -> Value:
        """What is installed: the first expected value that it satisfies, such as a range, or else its exact value."""

    @abstractmethod
    def install(self, live: Live, location: Location, before: Value, after: Value, effects: Effects) -> None:
        """Go from `before` to `after`, either of which may be MISSING, or raise a `ReconcileError`."""

    def install_together(self, live: Live, changes: Sequence[Change], effects: Effects) -> set[Location]:
        """Make the changes that are quicker as one batch, and return their locations. The rest are made singly."""
        return set()

    def recover(self, live: Live, ledger: Ledger) -> None:
        """Clean up after a killed run: stop its processes, and undo the work that no new plan could finish."""
        return

    def observe_for_plan(self, live: Live, location: Location, wanted: Value, applied: Value) -> Value:
        return self.observe(live, location, wanted, applied)

    def exactly(self, live: Live, location: Location, found: Value) -> Value:
        """What was found, in a form that brings the same code back in a rollback."""
        return found

    def local_work(self, live: Live, location: Location, ledger: Ledger) -> list[str]:
        """The user's work that moving or removing this would destroy."""
        return []

    def folder_worth_a_copy(self, live: Live, change: Change, *, has_local_work: bool) -> str | None:
        """A folder to copy into our state before this is moved or removed."""
        return None
