"""The second plan of a `keep`: the ledger that it starts from, and the check that it overwrites no edit."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from reconciler.capture.trees import is_litter
from reconciler.documents.values import MISSING, same
from reconciler.editing.edits import Edit, Findings, Outcome, is_as_applied, is_ours_alone, undoing
from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Action, Change, Plan
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.ledger import COMMON, Entry, Ledger, Tenure
from reconciler.engine.model.location import FILE_KINDS, Kind, Location
from reconciler.planning.planned import Planned
from reconciler.planning.undeclared import with_parts_from_before
from reconciler.system.errors import Notice, lies_in, prefixes

Entries = dict[Location, Entry]


def rebased(
    findings: Findings, outcome: Outcome, is_asked_for: Callable[[Claim], bool], dropped_parts: Iterable[Location]
) -> Ledger:
    """The ledger as if each kept edit had been applied. It is the machine's own, if nothing in it changes."""
    ledger = findings.context.ledger
    entries = dict(ledger.entries)
    _let_defaults_follow_again(entries, findings, is_asked_for)
    for location in (location for location, entry in ledger.entries.items() if entry.is_remnant):
        if location not in findings.claims and findings.found(location) is MISSING:
            del entries[location]
    # Only what the ledger lists, as it now is, may be replaced or dropped.
    replaced = [edit for edit in outcome.kept if edit.location in outcome.merged and edit.location not in entries]
    adopted: dict[Location, Entry | None] = {
        edit.location: Entry(edit.address, edit.here, Tenure.ADOPTED, MISSING, edit.claim.units)
        for edit in (*replaced, *outcome.given_up)
        if edit.declared is MISSING or (edit.base is MISSING and edit.here is not MISSING)
    }
    joined = with_parts_from_before(Plan(records=adopted), findings.context, findings.planned.desired.claims)
    entries |= {location: entry for location, entry in joined.records.items() if entry}
    for edit in outcome.kept:
        _count_as_applied(entries, edit)
    for location in (*dropped_parts, *(edit.location for edit in outcome.given_up if edit.is_addition)):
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
        if entry.tenure is Tenure.YIELDED:
            entry = entry._replace(tenure=Tenure.ADOPTED, since="")
        entries[edit.location] = entry._replace(value=edit.here)


def _let_defaults_follow_again(entries: Entries, findings: Findings, is_asked_for: Callable[[Claim], bool]) -> None:
    """A default that was once the user's may hold no edit of theirs any more."""
    for location, entry in list(entries.items()):
        claim = findings.claims.get(location) if entry.tenure is Tenure.YIELDED else None
        if claim and is_asked_for(claim):
            difference = findings.differences.get(location)
            found = difference.before if difference else claim.value
            if found is MISSING and entry.since not in ("", COMMON):
                del entries[location]  # The profile's value was never here, and nothing is in its way now.
            elif found is not MISSING and (same(found, claim.value) or same(found, entry.base)):
                entries[location] = entry._replace(value=found, tenure=Tenure.ADOPTED, since="")


def overwritten_edits(planned: Planned, outcome: Outcome) -> Iterator[Notice]:
    """`planned` starts from a ledger in which each kept edit counts as applied."""
    exactly_kept = {edit.location for edit in outcome.kept} - outcome.merged
    given_up = {edit.address for edit in outcome.given_up}
    modes = {claim.location: claim.mode for claim in planned.desired.claims} if planned.plan.changes else {}
    for change in planned.plan.changes:
        mode, address = modes.get(change.location), change.address
        if change.action is Action.RELEASE or mode is None:
            continue  # A drop never takes what was edited.
        if not given_up.isdisjoint(prefixes(address)):
            continue
        theirs = f"{undoing(address)} takes the profile's side, and history keeps yours"
        if mode is Mode.ABSENT:
            if planned.context.ownership.mode_of(address) is Mode.EXACT and not _is_as_we_left_it(planned, change):
                hint = f"`reconcile sync --new` keeps it; {theirs}"
                if any(lies_in(notice.address, address) for notice in outcome.left):
                    hint = "it cannot be kept as it is; declare it by hand, or give it the mode `ignore`"
                message = "is not in the profile, so `exact` would delete it"
                yield Notice("would-delete", message, address, change.origin, hint)
            continue
        undoes_what_was_kept = change.location in exactly_kept and not _is_implied(planned, change)
        if undoes_what_was_kept or _is_an_edit(planned, change, outcome):
            message = "was edited here, and the profile cannot say it as it stands"
            yield Notice("not-kept", message, address, change.origin, theirs)


def _is_implied(planned: Planned, change: Change) -> bool:
    """Whether a deleted value comes back only because another line needs it, as a default model must be enabled."""
    if change.before is not MISSING or change.location.kind is not Kind.VALUE:
        return False
    return any(claim.origin == change.origin and claim.address != change.address for claim in planned.desired.claims)


def _is_an_edit(planned: Planned, change: Change, outcome: Outcome) -> bool:
    if is_ours_alone(change) or change.traits.ordering or change.before is MISSING or change.conditions.takes_over:
        return False
    if is_as_applied(planned.context, change.location):
        return False
    is_known = change.location in planned.context.ledger.entries or change.location in outcome.merged
    return bool(change.edited) or not (is_known or change.location in planned.snapshot.successors.values())


def _is_as_we_left_it(planned: Planned, change: Change) -> bool:
    """Whether a stray is only something that the profile used to declare."""
    ledger, live, location = planned.context.ledger, planned.context.live, change.location
    if location.kind is Kind.VALUE:
        return is_as_applied(planned.context, location)
    if location.kind is Kind.BLOCK:
        return same(change.before, ledger.value_of(location))
    if location.kind not in FILE_KINDS:
        return True  # Its entry in the settings is judged, and the plan itself protects work in a clone.
    for file in planned.snapshot.files_in.get(location, [location.file]):
        applied = [ledger.value_of(Location(kind, file)) for kind in FILE_KINDS]
        plain = [contents.without_run_bit(each) if contents.is_regular(each) else each for each in applied]
        is_ours = contents.without_run_bit(live.node(file)) in plain
        names = file.removeprefix(location.file).split("/")
        if not (is_ours or any(is_litter(name) or name == "node_modules" for name in names if name != ".git")):
            return False
    return True
