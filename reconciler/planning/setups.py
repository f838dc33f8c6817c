"""The one way in which a command covers several setups: it is run once for each, on the same profile.

Only the profile says whether there are any. So a command starts as if there were none, and loading the profile ends
that attempt, before its first write, if there are. A profile without setups pays nothing.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from reconciler.engine.model.location import Target
from reconciler.planning.planned import Request
from reconciler.planning.selection import Selection
from reconciler.system import setups
from reconciler.system.errors import Notice, ReconcileError, notices_of

Result = TypeVar("Result")
UNKNOWN_ADDRESS = "unknown-address"


class SetupsFoundError(Exception):
    def __init__(self, selection: Selection, names: list[str]) -> None:
        self.selection, self.names = selection, names


class Split(list[Request]):
    """A request for each setup, the main one first."""


def alone_or_split(request: Request, command: Callable[[Request], Result]) -> Result | Split:
    """The command's result if there are no setups to cover."""
    target = request.target
    if target.project or request.stops_at_setups or isinstance(target.agent_dir, setups.SetupDir):
        return command(request)
    try:
        return command(replace(request, stops_at_setups=True))
    except SetupsFoundError as found:
        request = replace(request, selection=found.selection)
        targets = [Target.agent(setups.setup_dir(target.root, name)) for name in (setups.MAIN, *found.names)]
    return Split(replace(request, target=each, is_one_of_several=True) for each in targets)


def name_of(request: Request) -> str:
    return request.target.setup or setups.MAIN


def for_each(
    requests: list[Request], command: Callable[[Request], Result], failed: Callable[[list[Notice]], Result]
) -> dict[str, Result]:
    """By name. A setup that fails holds back no other, but a failure of the main one may be the profile's."""
    results: dict[str, Result] = {}
    for request in requests:
        try:
            results[name_of(request)] = command(request)
        except (ReconcileError, OSError) as error:
            if isinstance(error, ReconcileError) and not request.target.setup:
                raise
            results[name_of(request)] = failed(list(notices_of(error)))
    return results


def each_setup(
    request: Request, command: Callable[[Request], Result], failed: Callable[[list[Notice]], Result]
) -> tuple[Result, dict[str, Result]]:
    """The result for the main one, or for the one that was chosen, and those of the others by name."""
    found = alone_or_split(request, command)
    if not isinstance(found, Split):
        return found, {}
    results = for_each(found, command, failed)
    return results.pop(setups.MAIN), results
