"""The ledger as if each kept edit had been applied, so that the next plan sees only what the profile adds."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from reconciler.documents.values import MISSING, same
from reconciler.editing.keeping.finding import Findings
from reconciler.editing.keeping.model import Edit
from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.claims import Claim
from reconciler.engine.model.ledger import Entry, Ledger, Tenure
from reconciler.engine.model.location import FILE_KINDS, Kind, Location

Entries = dict[Location, Entry]


def rebased(
    findings: Findings, kept: list[Edit], is_asked_for: Callable[[Claim], bool], dropped_parts: Iterable[Location]
) -> Ledger:
    """The machine's own ledger, if nothing in it changes."""
    ledger = findings.context.ledger
    entries = dict(ledger.entries)
    _let_defaults_follow_again(entries, findings, is_asked_for)
    for edit in kept:
        _count_as_applied(entries, edit)
    for location in dropped_parts:
        entry = entries.get(location)
        if entry and (entry.was_adopted or not entry.is_removable):  # The profile deleted it, so it goes here too.
            _count_as_created(entries, location, findings.context.live)
    return ledger if entries == ledger.entries else replace(ledger, entries=entries)


def _count_as_created(entries: Entries, location: Location, live: Live) -> None:
    """What a link of the user's leads to stays. Where the file itself is that link, the link goes."""
    node = location._replace(kind=Kind.NODE)
    if location.kind in FILE_KINDS and live.linked_to(node):
        return  # It lies in a linked folder.
    entry = entries.pop(location)._replace(tenure=Tenure.CREATED, prior=MISSING, since="")
    entry = entry._replace(traits=entry.traits._replace(permanent=False))
    if location.kind is Kind.FILE and contents.is_link(link := live.node(location.file)):
        location, entry = node, entry._replace(value=link, linked_to="")
    entries[location] = entry


def _count_as_applied(entries: Entries, edit: Edit) -> None:
    """What is gone, or has become a map or stopped being one, is forgotten. The next plan adopts what is there."""
    entry = entries.pop(edit.location, None)
    if edit.replaces_a_map:
        for location in list(entries):
            if location._replace(path=location.path[: len(edit.location.path)]) == edit.location:
                del entries[location]
    elif entry and edit.here is not MISSING and not isinstance(edit.here, dict):
        tenure = Tenure.ADOPTED if entry.tenure is Tenure.YIELDED else entry.tenure
        entries[edit.location] = entry._replace(value=edit.here, tenure=tenure, since="")


def _let_defaults_follow_again(entries: Entries, findings: Findings, is_asked_for: Callable[[Claim], bool]) -> None:
    """A default that was once the user's may hold no edit of theirs any more."""
    for location, entry in list(entries.items()):
        claim = findings.claims.get(location) if entry.tenure is Tenure.YIELDED else None
        if claim and is_asked_for(claim):
            difference = findings.differences.get(location)
            found = difference.before if difference else claim.value
            if found is MISSING and entry.is_from_before(found):
                del entries[location]  # It was held back only because its unit was the user's.
            elif found is not MISSING and (same(found, claim.value) or same(found, entry.base)):
                entries[location] = entry._replace(value=found, tenure=Tenure.ADOPTED, since="")
