"""Naming what is here but not in the profile. Only names are read, so this is cheap enough for every `sync`."""

import os
from collections.abc import Iterator
from contextlib import suppress

from reconciler.capture.copies import target_name
from reconciler.capture.machine_state import kind_of_state
from reconciler.capture.trees import is_litter
from reconciler.disk import Disk
from reconciler.documents.values import MISSING, lookup
from reconciler.editing.keeping.additions import is_left_out
from reconciler.engine.machine.live import Live
from reconciler.engine.model.claims import Claim, LiveItem, Mode
from reconciler.engine.model.ledger import Entry
from reconciler.engine.model.location import DOCUMENT_KINDS, FILE_KINDS, INSTALLATION_KINDS, Kind
from reconciler.engine.observe.strays import items_inside
from reconciler.pi import discovery
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.planning.planned import Planned
from reconciler.sections import instructions, other_files
from reconciler.sections.json_values import value_of
from reconciler.sections.registry import SECTION_OF_FILE, SECTIONS
from reconciler.system import folders
from reconciler.system.errors import Address, ReconcileError


class Declared:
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
        self._folders = {file[:end] for file in self._files for end, sign in enumerate(file) if sign == "/"}

    def has(self, address: Address) -> bool:
        """Whether all of it is spoken for."""
        return address in self._whole or is_left_out(self.context, address)

    def has_part_of(self, address: Address) -> bool:
        return address in self._around

    def has_path(self, path: str) -> bool:
        """Whether this file, or one in this folder, is declared under any address."""
        file = self.context.live.file_key(path)
        around = (file[:end] for end, sign in enumerate(f"{file}/") if sign == "/")
        return file in self._folders or not self._files.isdisjoint(around)

    def has_or_reads(self, path: str) -> bool:
        """The profile may also be read from this file, or from one in this folder."""
        real = os.path.realpath(path)
        return self.has_path(path) or any(folders.is_within(source, real) for source in self.context.sources)


def undeclared(planned: Planned) -> list[Address]:
    declared, found = Declared(planned), []
    for section in SECTIONS.values():
        if planned.context.project and section.why_not_in_project:
            continue
        try:
            found += [address for item in section.live_items(planned.context) for address in _in(item, declared)]
        except ReconcileError:
            continue  # A broken file that the profile does not touch is for `doctor` to name.
    if planned.context.project:  # Its AGENTS.md is not in `.pi`, and so is never captured.
        found = [address for address in found if address != ("instructions", "agents")]
    if value_of(planned.context.profile.merged("instructions").get("block")):  # Those files are the user's own.
        found = [address for address in found if address[0] != "instructions"]
    with suppress(OSError, ReconcileError):  # What cannot be read is for `doctor` to name, too.
        for address, path in _outside_the_sections(planned.context.live):
            if not (declared.has(address) or declared.has_part_of(address) or declared.has_or_reads(path)):
                found.append(address)
    return list(dict.fromkeys(found))


def _outside_the_sections(live: Live) -> Iterator[tuple[Address, str]]:
    """What `--new` takes and no section lists, since `exact` must not delete it: loose files and shared skills."""
    loose = other_files.loose_entries(live, {*SECTION_OF_FILE, *instructions.files_for(live).values()})
    for entry in (*loose, *filter(other_files.is_json_file, other_files.neighbours(live))):
        name = target_name(live, entry.path)
        if _holds_more_than_state(live.disk, entry.path, name):
            yield ("files", name), entry.path
    if not live.target.project:
        for skill in discovery.find(live.disk, "skills", discovery.shared_skills_dir()):
            if not skill.fault:
                yield ("skills", skill.name), skill.path.removesuffix(f"/{SKILL_FILE}")


def _holds_more_than_state(disk: Disk, path: str, name: str) -> bool:
    if kind_of_state(path, name, is_among_code=False):
        return False
    if os.path.islink(path) or not os.path.isdir(path):
        return os.path.exists(path)
    entries = (entry for entry in disk.listing(path) if not is_litter(entry.name))
    return any(_holds_more_than_state(disk, entry.path, f"{name}/{entry.name}") for entry in entries)


def _in(item: LiveItem, declared: Declared) -> Iterator[Address]:
    address, (kind, file, path), live = item.address, item.location, declared.context.live
    if declared.has(address):
        return
    if kind in DOCUMENT_KINDS:
        if lookup(live.document(file, kind).keyed, path) is MISSING:
            return
        if len(address) > 1 and not declared.has_part_of(address):
            yield address
            return
        for inner in items_inside(item, live):
            yield from _in(inner, declared)
    elif kind in FILE_KINDS and live.disk.exists(live.path(file)):
        is_declared = declared.has_part_of(address) or declared.has_path(live.path(file))
        if not is_declared:
            yield address
