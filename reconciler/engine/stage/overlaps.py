"""Finding two claims that reach one file by different names, and want different things of it."""

from collections.abc import Callable, Iterator

from reconciler.documents.values import MISSING, same
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Change
from reconciler.engine.model.contents import Content
from reconciler.engine.model.ledger import Entry, Ledger, Tenure
from reconciler.engine.model.location import INSTALLATION_KINDS, Kind, Location
from reconciler.system.errors import Notice


def overlaps(changes: list[Change], ledger: Ledger, place_of: Callable[[Location], str]) -> Iterator[Notice]:
    """`ledger` is the one after the run. Only writes are checked, since claims that are all met cannot clash."""
    writes = [change for change in changes if not change.is_removal and change.location.kind not in INSTALLATION_KINDS]
    if not writes:
        return
    by_name: dict[Location, list[tuple[Location, Entry]]] = {}
    for location, entry in ledger.entries.items():
        if location.kind not in INSTALLATION_KINDS and entry.tenure is not Tenure.YIELDED:
            by_name.setdefault(_whole_file(location), []).append((location, entry))
    places = {name: place_of(name) for name in by_name}
    names_at: dict[str, list[Location]] = {}
    for name, place in places.items():
        names_at.setdefault(place, []).append(name)
    for change in writes:
        for name in names_at.get(places.get(_whole_file(change.location), ""), ()):
            if name.file == change.location.file:
                continue
            for location, entry in by_name[name]:
                if _clash(change, location, entry):
                    first, second = sorted((change.location.file, name.file))
                    message = f"{first} and {second} are two names of one file, and the profile wants different content"
                    hint = f"if one is a link, remove it; otherwise declare either this or {'/'.join(entry.address)}"
                    yield Notice("overlap", message, change.address, change.origin, hint)


def _whole_file(location: Location) -> Location:
    return location._replace(path=()) if location.path else location


def _clash(change: Change, location: Location, entry: Entry) -> bool:
    if isinstance(change.after, Content) and isinstance(entry.value, Content):
        return contents.without_run_bit(change.after) != contents.without_run_bit(entry.value)
    if change.location.kind is not location.kind:
        return MISSING not in (change.after, entry.value)
    ours, theirs = change.location.path, location.path
    if location.kind is Kind.VALUE and (change.traits.container or entry.traits.container):
        return False
    is_nested = ours[: len(theirs)] == theirs[: len(ours)]
    return is_nested and not (ours == theirs and same(change.after, entry.value))
