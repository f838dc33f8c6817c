"""Checking claims against the policy by where they lie, since an allowed address may lead to a protected file."""

import os
from functools import cached_property

from reconciler.engine.model import contents
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.location import INSTALLATION_KINDS, Kind, Location
from reconciler.engine.model.ownership import ABOVE_ALL, Final, Only
from reconciler.pi import discovery, files, mcp
from reconciler.pi.filters import IGNORE_FILES
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.pi.precedence import ConfigFolder, Search
from reconciler.pi.resource_kinds import KINDS, LOADED_BY_PI, SKILLS, ResourceKind
from reconciler.pi.sources import parse_source
from reconciler.sections.context import Context
from reconciler.sections.settings import resource_array
from reconciler.system import folders
from reconciler.system.errors import Address

Clause = Final | Only
_KIND_OF_ARRAY: dict[Address, ResourceKind] = {("settings", kind.folder): kind for kind in LOADED_BY_PI}
# Directly in a resource folder, each of these can hide what lies beside it from pi.
_COVERING_FILES = {SKILL_FILE, "package.json", *discovery.INDEXES, *IGNORE_FILES}


def bound_claims(context: Context, claims: list[Claim], standing: list[Claim] | None = None) -> list[Claim]:
    """The claims, without those that the policy forbids.

    When `claims` are the removals of `exact` and `absent`, pass the profile's own claims as `standing`.
    """
    policy = context.ownership.policy
    if not policy:
        return claims
    weakest = min([each.layer for each in policy.final] + [each.layer for each in policy.only])
    judge, refused = _Judge(context, standing or claims), set()
    for claim in claims:
        part = _part_of(claim)
        if claim.layer > weakest and (part, claim.layer) not in refused and (clause := judge.objection(claim)):
            refused.add((part, claim.layer))
            context.refuse(clause, part, claim.origin)
    return [claim for claim in claims if (_part_of(claim), claim.layer) not in refused] if refused else claims


def _part_of(claim: Claim) -> Address:
    """A value is refused alone, and a file with all the others of its resource or entry."""
    return claim.address if claim.location.kind is Kind.VALUE or claim.mode is Mode.ABSENT else claim.address[:2]


class _Judge:
    def __init__(self, context: Context, claims: list[Claim]) -> None:
        self.context, self.claims, self.policy = context, claims, context.ownership.policy

    def objection(self, claim: Claim) -> Clause | None:
        address, location, is_removal = claim.address, claim.location, claim.mode is Mode.ABSENT
        is_named = not is_removal and address[:2] not in self.context.shared_files
        if is_named and (clause := self.policy.objection(address, claim.layer)):
            return clause
        if location.kind is Kind.VALUE and address[0] != "files":
            kind = _KIND_OF_ARRAY.get(address[:2])
            return self._against_entry(kind, claim) if kind and address[2:] and not is_removal else None
        if location.kind in INSTALLATION_KINDS:
            return None
        for path in self._spellings(location):
            clause = self._against_place(claim, path)
            if clause is None and not is_removal:
                clause = self._against_resource(claim, path) or self._against_servers(claim, path)
            if clause:
                return clause
        return None

    def _spellings(self, location: Location) -> set[str]:
        """The path as it is written, since this run may change a link on the way, and the real path that it has now."""
        live = self.context.live
        return {live.path(location.file), live.place(live.real_path(location))}

    def _folder_spellings(self, path: str) -> set[str]:
        live = self.context.live
        return {path, live.place(live.real_folder(path))}

    @cached_property
    def _final_claims(self) -> list[tuple[Claim, Final]]:
        found = ((claim, self.policy.final_over(claim.address, ABOVE_ALL)) for claim in self.claims)
        return [(claim, final) for claim, final in found if final and claim.layer <= final.layer]

    @cached_property
    def _final_places(self) -> dict[str, tuple[Address, Final]]:
        """Each file and folder that is final, with the thing that it belongs to."""
        context = self.context
        places: dict[str, tuple[Address, Final]] = {}
        for final in self.policy.final:
            if final.pattern.parts[0] == "files" and final.pattern.parts[1:]:
                name = final.pattern.text.partition("files/")[2].replace("~1", "/")
                places[context.resolve(name)] = (("files", name), final)
            elif final.pattern.covers(("instructions", "agents")):
                override = f"{context.project or context.root}/{discovery.INSTRUCTION_FILES[0]}"
                places[override] = (("instructions", "agents"), final)
        for claim, final in self._final_claims:
            address, path = claim.address, context.live.path(claim.location.file)
            if address[0] == "packages":
                path = parse_source(address[1], context.root).folder(context.root)
            elif claim.location.kind in INSTALLATION_KINDS or claim.location.file in context.section_of_file:
                continue
            elif claim.location.kind is Kind.FILE and address[2:] and final.pattern.covers(address[:2]):
                path = path.removesuffix("/" + "/".join(address[2:]))
            places[path] = (address[:2], final)
        return {spelling: held for path, held in places.items() for spelling in self._folder_spellings(path)}

    @cached_property
    def _around_final_places(self) -> dict[str, tuple[Address, Final]]:
        return {folder: held for path, held in self._final_places.items() for folder in folders.upwards(path)[:-1]}

    def _against_place(self, claim: Claim, path: str) -> Final | None:
        found = [*map(self._final_places.get, folders.upwards(path)[:-1]), self._around_final_places.get(path)]
        for thing, final in filter(None, found):
            if final.layer < claim.layer and thing != claim.address[:2]:
                return final
        return None

    @cached_property
    def _searched(self) -> list[tuple[ResourceKind, str]]:
        """Where pi looks for each kind that the policy speaks of."""
        context, found = self.context, []
        for kind in KINDS:
            if self.policy.governing(kind.section, ABOVE_ALL):
                search = self._search(kind, resource_array(context, kind.folder))
                places = (*search.listed, *search.folders)
                found += [(kind, spelling) for place in places for spelling in self._folder_spellings(place)]
        return found

    def _search(self, kind: ResourceKind, entries: list[str]) -> Search:
        return Search(
            kind, ConfigFolder("user", self.context.root, {kind.folder: entries}, disk=self.context.live.disk)
        )

    def _against_resource(self, claim: Claim, path: str) -> Clause | None:
        """Under a policy, a resource may be added only through its own section, since only that knows its name."""
        for kind, folder in self._searched:
            clause, is_link = self.policy.governing(kind.section, claim.layer), contents.is_link(claim.value)
            if clause is None or not folders.overlap(path, folder):
                continue
            name, is_direct = os.path.basename(claim.location.file), os.path.dirname(path) == folder
            final = self.policy.final_inside((kind.section,), claim.layer)
            if final and is_direct and name in _COVERING_FILES:
                return final
            is_resource = claim.address[0] == kind.section and claim.address[:2] not in self.context.shared_files
            if not is_resource and (is_link or _may_load(kind, name, is_direct or path == folder)):
                return clause
        return None

    def _against_servers(self, claim: Claim, path: str) -> Clause | None:
        """pi-mcp-adapter takes servers from further files, and from those that `imports` in mcp.json names."""
        clause = self.policy.governing("mcp", claim.layer)
        if clause is None:
            return None
        if claim.location.file == files.MCP:
            return clause if claim.location.path[:1] == ("imports",) else None
        shared = (each for file in mcp.SHARED_FILES for each in self._folder_spellings(folders.expand_home(file)))
        return clause if any(folders.is_within(file, path) for file in shared) else None

    def _against_entry(self, kind: ResourceKind, claim: Claim) -> Clause | None:
        """An entry of a settings array may bring in a forbidden name, outrank a final one, or switch that off."""
        if not self.policy.governing(kind.section, claim.layer):
            return None
        live, search, unfiltered = self.context.live, self._search(kind, [claim.address[2]]), self._search(kind, [])
        for listed in search.listed:
            for found in discovery.find(live.disk, kind.folder, listed, deep=True):
                if clause := self.policy.objection((kind.section, found.name), claim.layer):
                    return clause
        for held, final in self._final_claims:
            if held.address[0] == kind.section and final.layer < claim.layer:
                file = live.path(held.location.file)
                if kind is SKILLS and held.location.kind is Kind.NODE:
                    file = f"{file}/{SKILL_FILE}"
                if search.why_off(file) != unfiltered.why_off(file):
                    return final
        return None


def _may_load(kind: ResourceKind, name: str, is_direct: bool) -> bool:
    """Whether pi may take a file of this name, in one of the kind's folders, for a resource."""
    if name in _COVERING_FILES:
        return True
    if kind is SKILLS:
        return is_direct and name.endswith(".md")
    return name.endswith(discovery.SUFFIXES.get(kind.folder, kind.suffix))
