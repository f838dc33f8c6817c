"""What is on the machine and not in the profile: whole things, and parts of declared ones."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from reconciler.capture.tree import walk
from reconciler.capture.trees import GitIgnores, is_litter, kind_of_state, leads_out
from reconciler.disk import Disk
from reconciler.disk.overlay import Overlay
from reconciler.documents.values import MISSING, Json, Members, lookup
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Plan
from reconciler.engine.model.claims import Claim, LiveItem, Mode
from reconciler.engine.model.ledger import OWN_RUN_BIT, UNRELATED, Entry, Tenure
from reconciler.engine.model.location import DOCUMENT_KINDS, FILE_KINDS, INSTALLATION_KINDS, Kind, Location
from reconciler.engine.observe.strays import items_inside
from reconciler.planning.planned import Planned
from reconciler.secrets.detect import is_real_key
from reconciler.sections.context import Context, Copied
from reconciler.sections.registry import SECTIONS
from reconciler.sections.resources.selection import excluded_paths
from reconciler.sections.setups import is_mains
from reconciler.system import folders
from reconciler.system.errors import Address, ReconcileError, lies_in


def is_left_out(context: Context, address: Address) -> bool:
    """Whether the profile has said that it does not want this, or cannot apply it here."""
    is_skipped = any(notice.address and lies_in(address, notice.address) for notice in context.skipped)
    is_omitted = any(rule.mode is Mode.OMIT and rule.pattern.covers(address) for rule in context.ownership.rules)
    return is_skipped or is_omitted or context.ownership.mode_of(address) in (Mode.IGNORE, Mode.ABSENT)


def is_key(address: Address, value: Json) -> bool:
    """A provider's key is never taken in, so it would be offered day after day."""
    return address[-1] == "apiKey" and isinstance(value, str) and is_real_key(address[-1], value)


class Coverage:
    """What a plan's profile declares or is taking away, by address and by place."""

    def __init__(self, planned: Planned, *, with_drops: bool = True) -> None:
        self.context = planned.context
        claims = [claim for claim in planned.desired.claims if claim.mode is not Mode.ABSENT]
        known: list[Claim | Entry] = list(claims)
        locations = [claim.location for claim in claims]
        if with_drops:
            dropped = [location for location, entry in planned.plan.records.items() if entry is None]
            known += [self.context.ledger.entries[location] for location in dropped]
            locations += dropped
        self._whole = {
            each.address
            for each, location in zip(known, locations, strict=True)
            if not (each.traits.container or each.traits.ordering or location.kind is Kind.PACKAGE)
        }
        self._around = {each.address[:length] for each in known for length in range(1, len(each.address) + 1)}
        self._files = {location.file for location in locations if location.kind not in INSTALLATION_KINDS}
        self._folders = {folder for file in self._files for folder in folders.leading_to(file)}

    def has(self, address: Address) -> bool:
        """Whether all of it is spoken for."""
        return address in self._whole or is_left_out(self.context, address)

    def has_part_of(self, address: Address) -> bool:
        return address in self._around

    def has_path(self, path: str) -> bool:
        """Whether this file, or one in this folder, is declared under any address."""
        file = self.context.live.file_key(path)
        return file in self._folders or not self._files.isdisjoint([*folders.leading_to(file), file])

    def has_or_reads(self, path: str) -> bool:
        """The profile may also be read from this file, or from one in this folder."""
        return self.has_path(path) or self.context.spared.touch(self.context.disk.real_path(path))


def undeclared(planned: Planned) -> list[Address]:
    covered, context = Coverage(planned), planned.context
    found: list[Address] = []
    for section in SECTIONS.values():
        if context.project and section.why_not_in_project:
            continue
        # A broken file that the profile does not touch is for `doctor` to name.
        with suppress(OSError, ReconcileError):
            for item in (section.spelling.offers or section.live_items)(context):
                found += _in(item, covered)
    return list(dict.fromkeys(found))


def _in(item: LiveItem, covered: Coverage) -> Iterator[Address]:
    address, (kind, file, path), live = item.address, item.location, covered.context.live
    if covered.has(address) or is_mains(covered.context, item.location):
        return
    if kind in DOCUMENT_KINDS:
        value = lookup(live.document(file, kind).keyed, path)
        if value is MISSING or is_key(address, value):
            return
        if len(address) > 1 and not covered.has_part_of(address):
            yield address
            return
        for inner in items_inside(item, live):
            yield from _in(inner, covered)
    elif kind in FILE_KINDS and live.disk.exists(live.path(file)):
        is_declared = covered.has_part_of(address) or covered.has_or_reads(live.path(file))
        if not is_declared:
            yield address


class Part(NamedTuple):
    """Something undeclared inside a declared thing: a file in a skill, a package's filter, a server's field."""

    address: Address
    location: Location
    claim: Claim  # A claim of that thing.
    is_link: bool = False  # It leads to something foreign, or to another part of the thing. It is never followed.

    @property
    def thing(self) -> Address:
        return self.address[: self.claim.units[-1]]


def parts_in(things: set[Address], context: Context, claims: list[Claim]) -> list[Part]:
    """Only a thing with a declared part of its own counts. The profile may just add a model to your provider."""
    claimed = {claim.location: claim for claim in claims if claim.mode is not Mode.ABSENT}
    own = [claim for claim in claimed.values() if claim.units and claim.address[: claim.units[-1]] in things]
    parts = (*_fields(context, own, claimed), *_files(context, own, claimed))
    return [part for part in parts if not is_left_out(context, part.address)]


def with_parts_from_before(plan: Plan, context: Context, claims: list[Claim]) -> Plan:
    """Record what a thing holds besides when it is first applied here, so that it is never taken for an edit."""
    known = context.ledger.entries
    new = {location: entry for location, entry in plan.records.items() if entry and location not in known}
    if not new:
        return plan
    records = dict(plan.records)
    for location, entry in new.items():
        was_here = location.kind is Kind.FILE and entry.tenure in (Tenure.ADOPTED, Tenure.REPLACED)
        if was_here and contents.is_program(context.live.file_value(location)) and not contents.is_program(entry.value):
            records[location] = entry._replace(since=OWN_RUN_BIT)
    joining = {entry.address[: entry.units[-1]] for entry in new.values() if entry.units}
    joining -= context.ledger.shared_things()
    for part in parts_in(joining, context, claims):
        kind, file, path = part.location
        value = context.live.document(file).get(path) if kind is Kind.VALUE else MISSING
        for keys in [keys for keys, inner in walk(value) if not isinstance(inner, dict)] or [()]:
            remnant = Entry((*part.address, *keys), MISSING, Tenure.YIELDED, units=part.claim.units, since=UNRELATED)
            if (location := Location(kind, file, (*path, *keys))) not in known and not part.is_link:
                records[location] = remnant
    return plan._replace(records=records)


def _fields(context: Context, own: list[Claim], claimed: dict[Location, Claim]) -> Iterator[Part]:
    # Each map that is declared, or holds something that is or was.
    known = claimed | context.ledger.entries
    maps = {location for location, each in known.items() if each.traits.container}
    for kind, file, path in (location for location in known if location.kind is Kind.VALUE):
        maps.update(Location(kind, file, path[:length]) for length in range(1, len(path)))

    def inside(address: Address, place: Location, around: Claim) -> Iterator[Part]:
        keyed = lookup(context.live.document(place.file).keyed, place.path)
        for key, value in keyed.items() if type(keyed) is dict else ():
            inner = place._replace(path=(*place.path, key))
            if isinstance(value, Members) or (inner in claimed and not claimed[inner].traits.container):
                continue  # Each item of such a list is a whole thing.
            if inner in maps:
                yield from inside((*address, key), inner, around)
            elif value != {}:  # An empty map says nothing, and is what a dropped field leaves behind.
                yield Part((*address, key), inner, around)

    values = sorted((claim for claim in own if claim.location.kind is Kind.VALUE), key=lambda claim: claim.layer)
    for place, claim in {each.location.around(each.address, each.units[-1]): each for each in values}.items():
        yield from inside(claim.address[: claim.units[-1]], place, claim)


def _files(context: Context, own: list[Claim], claimed: dict[Location, Claim]) -> Iterator[Part]:
    live, files = context.live, {location.file for location in claimed}
    any_claim = {claim.address[:2]: claim for claim in own if claim.location.kind in FILE_KINDS}

    def below(folder: str) -> Iterator[str]:
        with suppress(PermissionError):  # What cannot be listed has nothing that could be kept.
            for entry in live.disk.listing(live.path(folder)):
                file = f"{folder}/{entry.name}"
                if file in files or file in context.copies or is_litter(entry.name):
                    continue
                if kind_of_state(entry.path, file, is_among_code=True):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    yield from below(file)
                elif live.disk.is_file(entry.path) or live.disk.is_dir(entry.path):  # The second is a link.
                    yield file

    for target, (copy, *_) in context.copies.items():
        if not (copy.takes_additions and copy.address in any_claim):
            continue
        root = live.path(target)
        ignores = GitIgnores(live.disk, root)
        for file in _without_excluded(live.sources, copy, target, list(below(target))):
            location, address = Location(Kind.FILE, file), (*copy.address, *file[len(target) + 1 :].split("/"))
            path, is_new = live.path(file), location not in context.ledger.entries
            if is_new and ignores.match(path):
                continue
            is_link = is_new and live.disk.is_link(path) and not _stands_for_a_file(live.disk, path, root)
            if is_link or live.disk.is_file(path):
                yield Part(address, location, any_claim[copy.address], is_link)


def _stands_for_a_file(disk: Disk, link: str, root: str) -> bool:
    """As stow's links do. A copy of a second name for a file would part from it at the next edit of either."""
    return not (leads_out(disk, link, root, root) or folders.is_within(disk.real_path(link), disk.real_path(root)))


def _without_excluded(disk: Disk, copy: Copied, target: str, files: list[str]) -> list[str]:
    """What the source has and does not copy is excluded already. A pattern may exclude what it lacks, too."""
    sources = {copy.source + file[len(target) :]: file for file in files}
    sources = {source: file for source, file in sources.items() if not disk.exists(source)}
    options = copy.item.value
    if not (sources and isinstance(options, dict) and options.get("exclude")):
        return list(sources.values())
    disk = Overlay.with_files(disk, {disk.real_path(source): (b"", 0o644) for source in sources})
    pattern = options.get("path") or options.get("source", ".")
    excluded = excluded_paths(disk, copy.item.layer.folder, pattern, options["exclude"])
    prefixes = tuple(f"{path}/" for path in excluded)
    return [file for source, file in sources.items() if not f"{source}/".startswith(prefixes)]
