"""What a profile declares at one moment of an edit, and planning for only that which the edit changed."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from reconciler.documents.values import same
from reconciler.editing.session import Editing
from reconciler.engine.machine.live import Live
from reconciler.engine.model.claims import Claim
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Kind
from reconciler.engine.model.ownership import Subset, exact_spelling
from reconciler.planning.plan import load
from reconciler.planning.planned import Planned
from reconciler.secrets import redactor
from reconciler.sections.context import Context
from reconciler.sections.registry import SECTIONS, compile_profile, ownership_of
from reconciler.system.errors import Address


class Declared(NamedTuple):
    context: Context  # Its errors are not raised, so that a command can take out what is faulty.
    claims: list[Claim]


def context_now(editing: Editing) -> Context:
    """A context for the profile with the changes so far. Nothing is compiled yet."""
    request, live = editing.request, editing.live
    loaded = load(request, editing.selection, Live(request.target, editing.files.preview()), editing.ledger)
    profile = loaded.profile.seen_from(live.root)
    redactor.learn([layer.root.value for layer in profile.layers])
    context = Context(profile, live, editing.ledger, ownership_of(profile), loaded.locks, request.network)
    context.checkout = editing.selection.checkout
    return context


def declared_now(editing: Editing) -> Declared:
    context = context_now(editing)
    return Declared(context, compile_profile(context, Subset()).claims)


def plan_for_edit(
    editing: Editing, before: Declared, named: Iterable[Address], ledger: Ledger | None = None
) -> Planned:
    """Plan for what is `named`, and for all else that the edit changed, such as the dependencies of a new skill.

    Other differences between the machine and the profile are left alone. With a `ledger`, the plan prunes.
    """
    after = declared_now(editing)
    old, new = ({claim.location: claim for claim in each.claims} for each in (before, after))
    touched = set(named)
    for location in old.keys() | new.keys():
        if not (location in old and location in new and same(old[location].value, new[location].value)):
            address = (new.get(location) or old[location]).address
            touched.add(address if location.kind is Kind.VALUE else address[:2])
    # An address that was never applied and is no longer declared would be an error in a subset.
    known = [claim.address for claim in after.claims]
    known += [entry.address for entry in (ledger or editing.ledger).entries.values()]
    touched &= {address[:length] for address in known for length in range(2, len(address) + 1)}
    only = [exact_spelling(address) for address in sorted(touched)]
    editing.request = replace(editing.request, prunes=ledger is not None)
    return editing.plan_after(Subset.of(only, () if only else SECTIONS), ledger)
