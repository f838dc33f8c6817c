"""What a person has added inside a declared thing: a file in a skill, a package's filter, a server's field."""

from collections.abc import Iterator
from functools import cached_property

from reconciler.capture.machine_state import kind_of_state
from reconciler.capture.trees import GitIgnores, is_litter, leads_out
from reconciler.disk import Disk
from reconciler.disk.overlay import Overlay
from reconciler.documents.values import MISSING, Members, lookup, same
from reconciler.editing.keeping.finding import Findings
from reconciler.editing.keeping.model import Edit
from reconciler.engine.model import contents
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.location import FILE_KINDS, Kind, Location
from reconciler.sections.context import Context, Copied
from reconciler.sections.resources.selection import excluded_paths
from reconciler.system.errors import Address, Notice


def is_left_out(context: Context, address: Address) -> bool:
    """Whether the profile has said that it does not want this, or cannot apply it here."""
    is_skipped = any(notice.address and address[: len(notice.address)] == notice.address for notice in context.skipped)
    is_omitted = any(rule.mode is Mode.OMIT and rule.pattern.covers(address) for rule in context.ownership.rules)
    return is_skipped or is_omitted or context.ownership.mode_of(address) in (Mode.IGNORE, Mode.ABSENT)


class Additions:
    def __init__(self, findings: Findings) -> None:
        self.findings, self.context, self.live = findings, findings.context, findings.context.live
        self.edits: list[Edit] = []
        self.dropped: list[Location] = []  # These parts are as we left them, and the profile has taken them out.
        self.links_out: list[Notice] = []
        for claim, address, location, here in (*self._fields(), *self._files()):
            entry = findings.entries.get(location)
            if is_left_out(self.context, address):
                continue
            if entry and (same(here, entry.value) or _differ_in_run_bit(here, entry.value)):
                self.dropped.append(location)
            else:
                self.edits.append(Edit(address, location, entry.value if entry else MISSING, MISSING, here, claim))

    def _fields(self) -> Iterator[tuple[Claim, Address, Location, Value]]:
        """Only a unit with a declared field of its own counts. The profile may just add a model to your provider."""
        units: dict[Location, Claim] = {}
        for claim in self.findings.claims.values():
            if claim.location.kind is Kind.VALUE and claim.units and not self.findings.missing_thing(claim):
                place = claim.location.around(claim.address, claim.units[-1])
                if place not in units or claim.layer > units[place].layer:
                    units[place] = claim
        for place, claim in units.items():
            for address, location in self._unclaimed_in(claim.address[: claim.units[-1]], place):
                yield claim, address, location, self.live.document(location.file).get(location.path)

    def _unclaimed_in(self, address: Address, place: Location) -> Iterator[tuple[Address, Location]]:
        keyed = lookup(self.live.document(place.file).keyed, place.path)
        if type(keyed) is not dict:
            return
        for key, value in keyed.items():
            inner = place._replace(path=(*place.path, key))
            claim = self.findings.claims.get(inner)
            if isinstance(value, Members) or (claim and not claim.traits.container):
                continue  # Each item of such a list is a whole thing.
            if inner in self._maps:
                yield from self._unclaimed_in((*address, key), inner)
            else:
                yield (*address, key), inner

    @cached_property
    def _maps(self) -> set[Location]:
        """Each map that is declared, or holds something that is or was."""
        known = self.findings.claims | self.findings.entries
        maps = {location for location, each in known.items() if each.traits.container}
        for kind, file, path in (location for location in known if location.kind is Kind.VALUE):
            maps.update(Location(kind, file, path[:length]) for length in range(1, len(path)))
        return maps

    def _files(self) -> Iterator[tuple[Claim, Address, Location, Value]]:
        claims = self.findings.claims
        any_claim = {claim.address[:2]: claim for claim in claims.values() if claim.location.kind in FILE_KINDS}
        claimed = {location.file for location in claims}
        for target, (copy, *_) in self.context.copies.items():
            if not (copy.takes_additions and copy.address in self.findings.present_things):
                continue
            folder, found = self.live.path(target), list(self._unclaimed_below(target, claimed))
            ignores = GitIgnores(self.live.disk, folder)
            for file in _without_excluded(self.live.sources, copy, target, found):
                location, address = Location(Kind.FILE, file), (*copy.address, *file[len(target) + 1 :].split("/"))
                path, is_new = self.live.path(file), location not in self.findings.entries
                if is_new and ignores.match(path):
                    continue
                if is_new and self.live.disk.is_link(path) and leads_out(self.live.disk, path, folder, folder):
                    if not is_left_out(self.context, address):
                        message = "is a link that leads out of its folder, so it stays on this machine alone"
                        hint = "make that link in the profile yourself, or give it the mode `ignore`"
                        self.links_out.append(Notice("not-kept", message, address, hint=hint))
                elif self.live.disk.is_file(path):
                    yield any_claim[copy.address], address, location, self._content(location)

    def _unclaimed_below(self, folder: str, claimed: set[str]) -> Iterator[str]:
        for entry in self.live.disk.listing(self.live.path(folder)):
            file = f"{folder}/{entry.name}"
            if file in claimed or file in self.context.copies or is_litter(entry.name):
                continue
            if kind_of_state(entry.path, file, is_among_code=True):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from self._unclaimed_below(file, claimed)
            elif entry.is_file() or entry.is_dir():  # The second is a link to a folder.
                yield file

    def _content(self, location: Location) -> Value:
        try:
            return self.live.file_value(location)
        except OSError:
            return contents.FOLDER  # Like a folder, it has no content that could be kept.


def _differ_in_run_bit(here: Value, applied: Value) -> bool:
    return contents.is_regular(here) and contents.is_regular(applied) and here.detail == applied.detail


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
