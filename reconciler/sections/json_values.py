"""Claims on the values of a JSON document, which most sections come down to."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from reconciler.documents.values import Json, Members, Path
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.claims import ORDINARY, UNCONDITIONAL, Claim, Conditions, LiveItem, Traits
from reconciler.engine.model.location import Kind, Location
from reconciler.profile.layers import REFERENCE_KEYS, Fields, YamlValue
from reconciler.sections.context import Context
from reconciler.system import folders
from reconciler.system.errors import Address

CONTAINER = Traits(container=True)
GUARDED = Conditions(guarded=True)
_MISSPELT_REFERENCES = {key.lower(): key for key in REFERENCE_KEYS}


class JsonPlace(NamedTuple):
    """A place in a document, with its address."""

    address: Address
    file: str
    path: Path
    units: tuple[int, ...] = ()

    @property
    def location(self) -> Location:
        return Location(Kind.VALUE, self.file, self.path)

    def below(self, *keys: str) -> JsonPlace:
        return JsonPlace((*self.address, *keys), self.file, (*self.path, *keys), self.units)

    def live_item(self, *reserved: str) -> LiveItem:
        return LiveItem(self.address, self.location, frozenset(reserved))

    def as_unit(self) -> JsonPlace:
        return self._replace(units=(*self.units, len(self.address)))

    def claim(self, value: Value, at: YamlValue, traits: Traits = ORDINARY, when: Conditions = UNCONDITIONAL) -> Claim:
        return Claim(self.address, self.location, value, at.origin, at.layer.rank, self.units, traits, when)


LeafClaims = Callable[[Context, JsonPlace, YamlValue], Iterator[Claim]]


def plain_leaf(context: Context, place: JsonPlace, written: YamlValue) -> Iterator[Claim]:
    if holds_reference(written):
        context.refuse_reference(place.address, written)
    else:
        yield place.claim(written.value, written)


def holds_reference(written: YamlValue) -> bool:
    return written.is_reference or any(map(holds_reference, written.fields().values()))


def value_claims(
    context: Context, place: JsonPlace, field: YamlValue, leaf: LeafClaims = plain_leaf
) -> Iterator[Claim]:
    """Each leaf is its own claim, so that the user's keys beside it stay. An empty map claims only that it exists."""
    if field.merged is None:
        yield from leaf(context, place, field)
    elif not field.merged:
        yield place.claim(field.value, field, CONTAINER)
    for key, inner in field.inner.items():
        if meant := _MISSPELT_REFERENCES.get(key.lower().replace("_", "").replace("-", "")):
            message = "this is no secret reference, so it is written as it stands"
            context.warn("unknown-field", message, place.below(key).address, inner, f"did you mean `{meant}`?")
        yield from value_claims(context, place.below(key), inner, leaf)


def as_set(written: YamlValue) -> Fields | None:
    is_set = isinstance(written.value, list) and all(isinstance(item, str) for item in written.value)
    return {item.value: item for item in written.each()} if is_set else None


def with_tilde(value: Json) -> Json:
    """A path, or each path of a list, with `~` for the home folder. One after a filter's sign stays as it is."""
    if isinstance(value, Members):
        return Members({with_tilde(key): with_tilde(item) for key, item in value.items()})
    if isinstance(value, list):
        return list(map(with_tilde, value))
    return folders.contract_home(value) if isinstance(value, str) else value


def in_live_spelling(context: Context, place: JsonPlace, written: YamlValue) -> YamlValue:
    """The value to claim. If the machine has the same paths without `~`, that is its own, so that nothing differs."""
    found = context.live.document(place.file).get(place.path)
    return written.standing_for(found) if found != written.value and with_tilde(found) == written.value else written
