"""The last check before a run: whatever was found and decided earlier, its plan must overwrite no edit."""

from collections.abc import Iterator

from reconciler.capture.trees import is_litter
from reconciler.documents.values import MISSING, same
from reconciler.editing.keeping.finding import is_as_applied, is_ours_alone
from reconciler.editing.keeping.model import Outcome
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Action, Change
from reconciler.engine.model.claims import Mode
from reconciler.engine.model.location import FILE_KINDS, Kind, Location
from reconciler.planning.planned import Planned
from reconciler.system.errors import Notice

_PROFILES_SIDE = "plain `reconcile` takes the profile's side, and history keeps yours"


def overwritten_edits(planned: Planned, outcome: Outcome) -> Iterator[Notice]:
    """`planned` starts from a ledger in which each kept edit counts as applied."""
    exactly_kept = {edit.location for edit in outcome.kept} - outcome.merged
    modes = {claim.location: claim.mode for claim in planned.desired.claims} if planned.plan.changes else {}
    for change in planned.plan.changes:
        mode, address = modes.get(change.location), change.address
        if change.action is Action.RELEASE or mode is None:
            continue  # A drop never takes what was edited.
        if mode is Mode.ABSENT:
            if planned.context.ownership.mode_of(address) is Mode.EXACT and not _is_as_we_left_it(planned, change):
                hint = f"`reconcile sync --new` keeps it; {_PROFILES_SIDE}"
                message = "is not in the profile, so `exact` would delete it"
                yield Notice("would-delete", message, address, change.origin, hint)
            continue
        undoes_what_was_kept = change.location in exactly_kept and not _is_implied(planned, change)
        if undoes_what_was_kept or _is_an_edit(planned, change, outcome):
            message = "was edited here, and the profile cannot say it as it stands"
            yield Notice("not-kept", message, address, change.origin, _PROFILES_SIDE)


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
