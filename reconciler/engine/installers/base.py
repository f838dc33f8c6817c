"""What the engine asks of an installer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress

from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Change, Effects
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Kind, Location
from reconciler.pi.install.npm import Npm
from reconciler.pi.project import is_trusted
from reconciler.pi.sources import parse_identity
from reconciler.system.errors import ReconcileError, failure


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


def folder_of(live: Live, location: Location) -> str:
    """The folder whose content an installation stands for. pi itself has none."""
    if location.kind is Kind.DEPENDENCIES:
        return live.path(location.file)
    return "" if location.kind is Kind.PI else parse_identity(location.file, live.root).folder(live.root)


def npm_for(live: Live, variables: dict[str, str], *, offline: bool = False) -> Npm:
    """npm as this agent directory's pi would run it now."""
    target = live.target
    if target.project and not is_trusted(target.project, target.agent_dir):
        message = "npm could run the project's code, and pi does not trust this folder"
        raise failure("untrusted-project", message, hint="run pi there once and trust the folder")
    npm = Npm.of(target.agent_dir, target.project).with_variables(variables)
    return npm.offline() if offline else npm


def npm_cache(live: Live) -> str:
    """npm's cache folder, or nothing where another program installs."""
    with suppress(ReconcileError):
        if (npm := npm_for(live, {})).manager == "npm":
            return npm.run("config", "get", "cache", cwd=live.root).stdout.strip()
    return ""
