"""What a person's own `pi.local.yaml` changes in the profile."""

from collections import defaultdict

from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.location import Kind
from reconciler.engine.model.ownership import Subset
from reconciler.planning.planned import Planned
from reconciler.secrets.redactor import mask_text
from reconciler.sections.context import Context
from reconciler.sections.registry import compile_profile, ownership_of
from reconciler.system.errors import Address


def overrides(planned: Planned) -> list[str]:
    """The addresses, sorted and masked. The profile is compiled again without that file, if there is one."""
    context = planned.context
    shared = context.profile._replace(layers=[layer for layer in context.profile.layers if not layer.is_personal])
    if len(shared.layers) == len(context.profile.layers):
        return []
    plain = Context(shared, context.live, context.ledger, ownership_of(shared), context.locks)
    plain.checkout, plain.commits = context.checkout, dict(context.commits)
    before, after = _by_address(compile_profile(plain, Subset()).claims), _by_address(planned.desired.claims)
    rules = [
        rule
        for rule in context.ownership.rules
        if rule.layer >= len(shared.layers) and rule.mode is not plain.ownership.mode_of(tuple(rule.pattern.parts))
    ]
    changed = {rule.pattern.text for rule in rules}
    for address in before.keys() | after.keys():
        if before[address] != after[address] and not any(rule.pattern.covers(address) for rule in rules):
            changed.add("/".join(address))
    return sorted(map(mask_text, changed))


def _by_address(claims: list[Claim]) -> defaultdict[Address, dict[object, object]]:
    """A value has its own address. Files and installations count as the whole thing that they are part of."""
    found: defaultdict[Address, dict[object, object]] = defaultdict(dict)
    for claim in claims:
        is_key_file = claim.traits.secret and claim.location.kind is Kind.FILE
        if claim.mode is not Mode.ABSENT and not claim.traits.ordering and not is_key_file:
            is_value = claim.location.kind is Kind.VALUE and claim.address[0] != "packages"
            found[claim.address if is_value else claim.address[:2]][claim.location] = (claim.value, claim.mode)
    return found
