"""`absent` and `exact`: finding what is live and must go, and putting that as claims."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from reconciler import disk
from reconciler.documents.formats import is_shadowed
from reconciler.documents.values import MISSING, Members, lookup
from reconciler.engine.machine.live import Live
from reconciler.engine.model.claims import Area, Claim, Mode, Traits
from reconciler.engine.model.location import DOCUMENT_KINDS, Kind, Location, place_of
from reconciler.engine.model.ownership import Ownership, Pattern, Scope
from reconciler.errors import Address

_Place = tuple[str, ...]


def inner_areas(area: Area, live: Live) -> list[Area]:
    """What lies directly in a map, a keyed list or a real folder. A link is never entered."""
    address, (kind, file, path), reserved = area
    if kind is Kind.VALUE and isinstance(view := lookup(live.document(file).view, path), dict):
        keys = [key for key in view if key not in reserved and not is_shadowed(key)]
        return [Area((*address, key), Location(kind, file, (*path, key))) for key in keys]
    if kind is Kind.NODE and not live.ask(disk.is_link, live.path(file)):
        names = [entry.name for entry in live.ask(disk.listing, live.path(file)) or []]
        return [Area((*address, name), Location(kind, f"{file}/{name}")) for name in names]
    return []


def live_addresses(areas: Iterable[Area], live: Live, pattern: Pattern) -> Iterator[Address]:
    """The live addresses on the way to what `pattern` may name."""
    for area in areas:
        yield area.address
        if pattern.lies_below(area.address):
            yield from live_addresses(inner_areas(area, live), live, pattern)


def sweep(
    areas: Iterable[Area], claims: list[Claim], ownership: Ownership, live: Live, held: list[Address], scope: Scope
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

    def visit(area: Area) -> Iterator[Claim]:
        address, location, place = area.address, area.location, place_of(area.location)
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
            spared = spared or any(pattern.lies_below(address) for pattern in (*scope.only, *scope.skip))
            holds_more = place in around or spared or area.reserved or is_whole_document or _is_required(location, live)
            if not holds_more:
                yield Claim(address, location, MISSING, rule.origin, rule.layer, mode=Mode.ABSENT)
                return
        if is_swept or deeper:
            for inner in inner_areas(area, live):
                yield from visit(inner)
        if rule and rule.mode is Mode.EXACT and place in members and _is_list(location, live):
            yield Claim(address, location, members[place], rule.origin, rule.layer, traits=Traits(ordering=True))

    return [claim for area in areas for claim in visit(area)]


def _is_required(location: Location, live: Live) -> bool:
    is_top_level = location.kind is Kind.VALUE and len(location.path) == 1
    return is_top_level and location.path[0] in live.document(location.file).format.required


def _is_list(location: Location, live: Live) -> bool:
    return isinstance(live.document(location.file).format.new_container(location.path), Members)
