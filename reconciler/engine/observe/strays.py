"""`absent` and `exact`: finding what is live and must go, and putting that as claims."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from reconciler.documents.formats import is_shadowed
from reconciler.documents.values import MISSING, Members, lookup
from reconciler.engine.machine.live import Live
from reconciler.engine.model.claims import Claim, LiveItem, Mode, Traits
from reconciler.engine.model.location import (
    DOCUMENT_KINDS,
    INSTALLATION_KINDS,
    Kind,
    Location,
    installed_code,
    place_of,
)
from reconciler.engine.model.ownership import Ownership, Pattern, PatternIndex, Rule, Subset
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, lies_in, prefixes

_Place = tuple[str, ...]


def items_inside(item: LiveItem, live: Live) -> list[LiveItem]:
    """What lies directly in a map, a keyed list or a folder."""
    address, (kind, file, path), reserved = item
    if kind is Kind.VALUE and isinstance(keyed := lookup(live.document(file).keyed, path), dict):
        if type(keyed) is not type(live.document(file).format.new_container(path)):
            return []  # A map where pi wants a list has no items.
        keys = [key for key in keyed if key not in reserved and not is_shadowed(key)]
        return [LiveItem((*address, key), Location(kind, file, (*path, key))) for key in keys]
    if kind is Kind.NODE and live.disk.is_dir(live.path(file)):
        names = [entry.name for entry in live.disk.listing(live.path(file))]
        return [LiveItem((*address, name), Location(kind, f"{file}/{name}")) for name in names]
    return []


def live_addresses(live_items: Iterable[LiveItem], live: Live, patterns: PatternIndex[Pattern]) -> Iterator[Address]:
    """The live addresses on the way to what the patterns may name."""
    for item in live_items:
        yield item.address
        if patterns.below(item.address):
            yield from live_addresses(items_inside(item, live), live, patterns)


class Sweep:
    """Collects a claim that each stray is missing, and one that each exact set is in its declared order."""

    def __init__(self, claims: list[Claim], ownership: Ownership, live: Live, skipped: list[Address], subset: Subset):
        self.declared, self.ownership, self.live, self.skipped, self.subset = claims, ownership, live, skipped, subset
        self.claims: list[Claim] = []
        self.warnings: list[Notice] = []
        self.as_spelt = _Claimed(claims, place_of)
        self.units = {unit for claim in claims for unit in claim.unit_addresses}
        self.members: dict[_Place, list[str]] = {}
        for claim in claims:
            if claim.location.path and claim.value == claim.location.path[-1]:  # An item of a set is its own key.
                self.members.setdefault(place_of(claim.location)[:-1], []).append(claim.location.path[-1])

    @cached_property
    def as_on_disk(self) -> _Claimed:
        """A claim may reach a file through a link, or in another spelling. This is looked up only for a stray."""
        return _Claimed(self.declared, self.real_place)

    def real_place(self, location: Location) -> _Place:
        if location.kind is Kind.DEPENDENCIES:
            location = installed_code(location)
        if location.kind in INSTALLATION_KINDS:
            return place_of(location)
        return place_of(location._replace(file=self.live.place(self.live.real_path(location))))

    def visit(self, item: LiveItem, behind_link: str = "") -> None:
        address, location, place = item.address, item.location, place_of(item.location)
        if place in self.as_spelt.whole or any(lies_in(address, each) for each in self.skipped):
            return
        rule = self.ownership.rule_for(address)
        if rule and rule.mode is Mode.ABSENT and rule.pattern.reading(address) in self.units:
            rule = None  # A stronger layer declares the very unit that this rule removes, so the rule does not hold.
        if rule and not rule.mode.sweeps:
            rule = None
        deeper = [each for each in self.ownership.rules_below(address) if each.mode is not Mode.OMIT]
        # `exact` keeps the map or folder that it names, and removes only what is in it.
        if rule and (rule.mode is Mode.ABSENT or rule.pattern.reading(address) != address):
            real = None if self.must_stay(item, deeper) else self.real_place(location)
            if real and real in self.as_on_disk.whole:
                return
            if real and real not in self.as_on_disk.around:
                self.remove(item, rule, behind_link)
                return
        if rule or deeper or self.ownership.policy.reaches_inside(address):
            if not behind_link and _is_link(location, self.live):
                behind_link = self.live.path(location.file)
            elif _is_link(location, self.live):
                return  # Links can lead in a circle.
            for inner in items_inside(item, self.live):
                self.visit(inner, behind_link)
        if rule and rule.mode is Mode.EXACT and _is_list(location, self.live):
            self.visit_exact_list(item, rule)

    def visit_exact_list(self, item: LiveItem, rule: Rule) -> None:
        address, location, place = item.address, item.location, place_of(item.location)
        found = lookup(self.live.document(location.file).keyed, location.path)
        if members := self.members.get(place):
            self.claims.append(Claim(address, location, members, rule.origin, rule.layer, traits=Traits(ordering=True)))
        elif place not in self.as_spelt.around and found is not MISSING and not isinstance(found, Members):
            message = f"in {location.file} this is not a list, as pi needs it to be, so `exact` leaves it alone"
            self.warnings.append(Notice("wrong-type", message, address, rule.origin, "correct it, or use `absent`"))

    def must_stay(self, item: LiveItem, deeper: list[Rule]) -> bool:
        """Whether it holds something that is declared, spared or pi's own, so that only its other parts can go."""
        location = item.location
        return (
            place_of(location) in self.as_spelt.around
            or any(rule.mode is not Mode.ABSENT for rule in deeper)
            or any(pattern.lies_below(item.address) for pattern in (*self.subset.only, *self.subset.skip))
            or self.ownership.policy.reaches_inside(item.address)
            or bool(item.reserved)
            or (location.kind in DOCUMENT_KINDS and not location.path)
            or _is_required(location, self.live)
        )

    def remove(self, item: LiveItem, rule: Rule, behind_link: str) -> None:
        if behind_link := behind_link or _link_above(item.location, self.live):
            message = f"lies behind the link {folders.contract_home(behind_link)}, so it is not deleted"
            hint = "other tools may use that folder; delete it yourself, or `ignore` it"
            self.warnings.append(Notice("behind-link", message, item.address, rule.origin, hint))
        else:
            self.claims.append(Claim(item.address, item.location, MISSING, rule.origin, rule.layer, mode=Mode.ABSENT))


class _Claimed:
    """The places that claims cover. `whole` are claimed with all their content; `around` are or hold a claim."""

    def __init__(self, claims: list[Claim], place: Callable[[Location], _Place]) -> None:
        places = [place(claim.location) for claim in claims]
        self.whole = {each for each, claim in zip(places, claims, strict=True) if not claim.traits.container}
        self.around = {outer for each in places for outer in prefixes(each)}


def _is_link(location: Location, live: Live) -> bool:
    return location.kind is Kind.NODE and live.disk.is_link(live.path(location.file))


def _link_above(location: Location, live: Live) -> str:
    """A link on the way to a file, as `skills` may be. Links that lead to the root or to the home do not count."""
    if location.kind is not Kind.NODE:
        return ""
    for folder in folders.upwards(live.path(location.file))[1:]:
        if folders.is_within(live.root, folder) or folders.is_within(folders.home(), folder):
            break
        if live.disk.is_link(folder):
            return folder
    return ""


def _is_required(location: Location, live: Live) -> bool:
    is_top_level = location.kind is Kind.VALUE and len(location.path) == 1
    return is_top_level and location.path[0] in live.document(location.file).format.required


def _is_list(location: Location, live: Live) -> bool:
    return location.kind is Kind.VALUE and bool(live.document(location.file).format.rule_at(location.path))
