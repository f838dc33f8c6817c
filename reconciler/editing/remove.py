"""`remove`: take things out of the profile and off this machine."""

from collections.abc import Sequence
from dataclasses import replace

from reconciler.disk import Disk
from reconciler.documents.values import MISSING, same
from reconciler.editing import pinning
from reconciler.editing.editor import address_named, undeclare
from reconciler.editing.session import Declared, Editing
from reconciler.engine.machine.live import Live
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.ledger import Entry, Ledger, Tenure
from reconciler.engine.model.location import FILE_KINDS, INSTALLATION_KINDS
from reconciler.planning.planned import Planned
from reconciler.planning.validate import validate
from reconciler.sections.registry import SECTIONS
from reconciler.system.errors import Address, Notice, ReconcileError, failure, lies_in


def remove(editing: Editing, texts: Sequence[str]) -> Planned:
    before = editing.declared_now()
    known = {claim.address for claim in before.claims if claim.wants_something}
    known |= {notice.address for notice in before.context.skipped + before.context.errors}
    known = {address for address in known if address and address[0] in SECTIONS}  # A notice may be about a policy.
    is_for_all = editing.profile.setups() and not editing.request.target.setup
    where = "in what all setups share; for a setup's own, add --setup NAME" if is_for_all else "in the profile"
    addresses = list(dict.fromkeys(address_named(text, known, where) for text in texts))
    for section in SECTIONS.values():
        namesakes = [(section.name, *each[1:]) for each in addresses if each[0] == section.spelling.goes_with]
        addresses += [address for address in namesakes if address in known and address not in addresses]
    for address in addresses:
        if len(address) == 1 or SECTIONS[address[0]].spelling.indivisible == 1:
            hint = "name the things in it, or take the section out by hand"
            raise failure("usage", f"`{address[0]}` is a whole section", hint=hint)
        undeclare(editing, address)
    pinning.follow_edit(editing)
    _require_no_new_errors(editing)
    return editing.plan_for_edit(before, addresses, _owning(editing, before, addresses))


def _require_no_new_errors(editing: Editing) -> None:
    """What stays may need what goes, as a provider needs its URL. A plan for the removal alone would not notice."""

    def errors(sources: Disk) -> list[Notice]:
        try:
            return validate(replace(editing.request, applying=False), sources).errors
        except ReconcileError as error:
            return list(error.notices)

    after = errors(editing.files.preview())
    known = {(notice.code, notice.address) for notice in errors(editing.live.sources)} if after else set()
    if new := [notice for notice in after if (notice.code, notice.address) not in known]:
        raise ReconcileError(*new, Notice("still-needed", "the profile would be invalid without this, so it stays"))


def _owning(editing: Editing, before: Declared, addresses: list[Address]) -> Ledger:
    """The ledger as if all that goes were ours to prune, as it now is. The history then keeps it for good.

    What we took over still comes back, and what the profile reads is never touched.
    """
    live, entries = editing.live, dict(editing.ledger.entries)
    staying = {claim.location for claim in editing.declared_now().claims}
    for claim in before.claims:
        is_named = any(lies_in(claim.address, address) for address in addresses)
        if not (is_named and claim.wants_something) or claim.location in staying:
            continue
        entry, found = entries.get(claim.location), _found(live, claim)
        if found is MISSING or _is_a_source(before, live, claim):
            continue
        entry = entry or Entry(claim.address, found, Tenure.ADOPTED, MISSING, claim.units, claim.traits)
        if claim.mode is Mode.DEFAULT:  # A drop would only release it.
            entry = entries[claim.location] = entry._replace(traits=entry.traits._replace(permanent=False))
        if entry.tenure is Tenure.REPLACED and not entry.traits.once_adopted:
            entries[claim.location] = entry._replace(value=found)
        elif entry.tenure is not Tenure.CREATED or not same(found, entry.value):
            traits = entry.traits._replace(pruned=True)
            entries[claim.location] = entry._replace(value=found, tenure=Tenure.ADOPTED, traits=traits)
    return replace(editing.ledger, entries=entries)


def _found(live: Live, claim: Claim) -> Value:
    """What is there now. For an installation or a container only its presence matters, which the plan finds out."""
    found = claim.value if claim.location.kind in INSTALLATION_KINDS else live.value_at(claim.location)
    return claim.value if claim.traits.container and found is not MISSING else found


def _is_a_source(before: Declared, live: Live, claim: Claim) -> bool:
    return claim.location.kind in FILE_KINDS and before.context.spared.touch(live.real_path(claim.location))
