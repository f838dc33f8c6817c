"""`absent` and `exact`: finding what is live and must go, and putting that as claims."""

from collections.abc import Iterable, Iterator

from reconciler import disk
from reconciler.documents.formats import is_shadowed
from reconciler.documents.values import MISSING, Members, lookup
from reconciler.engine.machine.live import Live
from reconciler.engine.model.claims import Claim, LiveItem, Mode, Traits
from reconciler.engine.model.location import DOCUMENT_KINDS, Kind, Location, place_of
from reconciler.engine.model.ownership import Ownership, Pattern, Subset
from reconciler.errors import Address

_Place = tuple[str, ...]


def items_inside(item: LiveItem, live: Live) -> list[LiveItem]:
    """What lies directly in a map, a keyed list or a real folder. A link is never entered."""
    address, (kind, file, path), reserved = item
    if kind is Kind.VALUE and isinstance(keyed := lookup(live.document(file).keyed, path), dict):
        keys = [key for key in keyed if key not in reserved and not is_shadowed(key)]
        return [LiveItem((*address, key), Location(kind, file, (*path, key))) for key in keys]
    if kind is Kind.NODE and not live.ask(disk.is_link, live.path(file)):
        names = [entry.name for entry in live.ask(disk.listing, live.path(file)) or []]
        return [LiveItem((*address, name), Location(kind, f"{file}/{name}")) for name in names]
    return []


def live_addresses(live_items: Iterable[LiveItem], live: Live, pattern: Pattern) -> Iterator[Address]:
    """The live addresses on the way to what `pattern` may name."""
    for item in live_items:
        yield item.address
        if pattern.lies_below(item.address):
            yield from live_addresses(items_inside(item, live), live, pattern)


def sweep(
    live_items: Iterable[LiveItem],
    claims: list[Claim],
    ownership: Ownership,
    live: Live,
    held: list[Address],
    subset: Subset,
) -> list[Claim]:
    """Claims that the strays are missing, and that each exact set is in its declared order."""
    whole = {place_of(claim.location) for claim in claims if not claim.traits.container}
    places = (place_of(claim.location) for claim in claims)
    around = {place[:length] for place in places for length in range(1, len(place) + 1)}
    units = {claim.address[:length] for claim in claims for length in claim.units}
    members: dict[_Place, list[str]] = {}
    for claim in claims:
        if claim.location.path and claim.value == claim.location.path[-1]:  # An item of a set is its own key.
            members.setdefault(place_of(claim.location)[:-1], []).append(claim.location.path[-1])

    def visit(item: LiveItem) -> Iterator[Claim]:
        address, location, place = item.address, item.location, place_of(item.location)
        is_whole_document = location.kind in DOCUMENT_KINDS and not location.path
        if place in whole or any(address[: len(prefix)] == prefix for prefix in held):
            return
        rule = ownership.rule_for(address)
        if rule and rule.mode is Mode.ABSENT and rule.pattern.reading(address) in units:
            rule = None  # A stronger layer declares that very thing.
        deeper = [each for each in ownership.rules if each.mode is not Mode.OMIT and each.pattern.lies_below(address)]
        is_swept = rule is not None and rule.mode in (Mode.ABSENT, Mode.EXACT)
        if rule and is_swept and (rule.mode is Mode.ABSENT or rule.pattern.reading(address) != address):
            spared = any(each.mode is not Mode.ABSENT for each in deeper)
            spared = spared or any(pattern.lies_below(address) for pattern in (*subset.only, *subset.skip))
            holds_more = place in around or spared or item.reserved or is_whole_document or _is_required(location, live)
            if not holds_more:
                yield Claim(address, location, MISSING, rule.origin, rule.layer, mode=Mode.ABSENT)
                return
        if is_swept or deeper:
            for inner in items_inside(item, live):
                yield from visit(inner)
        if rule and rule.mode is Mode.EXACT and place in members and _is_list(location, live):
            yield Claim(address, location, members[place], rule.origin, rule.layer, traits=Traits(ordering=True))

    return [claim for item in live_items for claim in visit(item)]


def _is_required(location: Location, live: Live) -> bool:
    is_top_level = location.kind is Kind.VALUE and len(location.path) == 1
    return is_top_level and location.path[0] in live.document(location.file).format.required


def _is_list(location: Location, live: Live) -> bool:
    return isinstance(live.document(location.file).format.new_container(location.path), Members)
