"""The table of sections, and compiling a whole profile into what is desired."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from reconciler.documents.values import Json
from reconciler.engine.model.claims import Area, Claim, Mode
from reconciler.engine.model.location import Kind, Location
from reconciler.engine.model.ownership import Ownership, Pattern, Rule, Scope
from reconciler.engine.observe.strays import sweep
from reconciler.engine.plan.planner import Desired
from reconciler.errors import Notice
from reconciler.pi import files as pi_files
from reconciler.pi import resource_kinds as kinds
from reconciler.pi.catalog import is_configured
from reconciler.profile.layers import Profile
from reconciler.sections import files, instructions, mcp, models, packages, patches, pin, providers, settings
from reconciler.sections.context import Context
from reconciler.sections.json_values import refuse_reference
from reconciler.sections.resources import claims


class Section(NamedTuple):
    claims: Callable[[Context], Iterable[Claim]]
    areas: Callable[[Context], Iterable[Area]] = lambda _context: ()  # what is live under its addresses


def _resources(kind: kinds.ResourceKind) -> Section:
    return Section(partial(claims.claims, kind), partial(claims.areas, kind))


SECTIONS = {
    "pi": Section(pin.claims),
    "providers": Section(providers.claims, providers.areas),
    "models": Section(models.claims, models.areas),
    "settings": Section(settings.settings_claims, settings.settings_areas),
    "keybindings": Section(settings.keybinding_claims, settings.keybinding_areas),
    "trust": Section(settings.trust_claims, settings.trust_areas),
    "mcp": Section(mcp.claims, mcp.areas),
    "skills": _resources(kinds.SKILLS),
    "templates": _resources(kinds.TEMPLATES),
    "extensions": _resources(kinds.EXTENSIONS),
    "themes": _resources(kinds.THEMES),
    "subagents": _resources(kinds.SUBAGENTS),
    "instructions": Section(instructions.claims, instructions.areas),
    "files": Section(files.claims, files.areas),
    "packages": Section(packages.claims, packages.areas),
    "patches": Section(patches.claims),
    "hooks": Section(mcp.hook_claims),
}


def ownership_of(profile: Profile) -> Ownership:
    rules = (rule for section in profile.mentions("ownership") for rule in section.fields().items())
    return Ownership([Rule(Pattern(text), Mode(mode.value), mode.layer.rank, mode.origin) for text, mode in rules])


def compile_profile(context: Context, scope: Scope) -> Desired:
    """Notices are left in `context`; the result is of use only if it has no errors."""
    pin.choose_target(context, scope)
    for name in SECTIONS:
        for written in context.profile.mentions(name):
            if written.is_reference:
                refuse_reference(context, (name,), written)
    declared = [claim for section in SECTIONS.values() for claim in section.claims(context)]
    claims = _without_overlaps(context, context.ownership.govern(declared))
    held = [notice.address for notice in context.skipped]
    swept = {rule.pattern.parts[0] for rule in context.ownership.rules if rule.mode in (Mode.ABSENT, Mode.EXACT)}
    if swept:
        areas = [area for name, section in SECTIONS.items() if name in swept for area in section.areas(context)]
        claims += sweep(areas, claims, context.ownership, context.live, held, scope)
    return Desired(claims, context.ownership, held, stands_alone)


def stands_alone(location: Location, remainder: Json) -> bool:
    if location.file == pi_files.MCP:
        return "command" in remainder or "url" in remainder
    is_provider = location.file == pi_files.MODELS and len(location.path) == 2
    return is_provider and is_configured(remainder) and not remainder.get("models")


def _without_overlaps(context: Context, claims: list[Claim]) -> list[Claim]:
    """One file has one owner. A `files` entry takes it from a folder around it; any other overlap is an error."""
    owners: dict[str, Claim] = {}
    losers: set[tuple[str, tuple[str, ...]]] = set()
    on_disk = [claim for claim in claims if claim.location.kind is not Kind.VALUE or claim.address[0] == "files"]
    for claim in on_disk:
        file = claim.location.file
        other = owners.setdefault(file, claim)
        if other.address[:2] == claim.address[:2] or claim.location.kind not in _ON_DISK:
            continue
        winner, loser = sorted((claim, other), key=_depth_in_folder)
        if winner.address[0] == "files" and _depth_in_folder(winner) < _depth_in_folder(loser):
            owners[file] = winner
            losers.add((file, loser.address))
        else:
            _report_overlap(context, claim, other)
    folders = {file.rpartition("/")[0]: claim for file, claim in owners.items() if claim.location.kind in _ON_DISK}
    for folder, claim in folders.items():
        while folder and folder not in owners:
            folder = folder.rpartition("/")[0]
        if folder and owners[folder].location.kind in _ON_DISK:
            _report_overlap(context, claim, owners[folder])
    return [claim for claim in claims if (claim.location.file, claim.address) not in losers] if losers else claims


_ON_DISK = (Kind.VALUE, Kind.BLOCK, Kind.FILE, Kind.NODE)


def _depth_in_folder(claim: Claim) -> int:
    return len(claim.address) - 2 if claim.location.kind is Kind.FILE else 0


def _report_overlap(context: Context, claim: Claim, other: Claim) -> None:
    message = f"overlaps {'/'.join(other.address[:2])} ({other.origin}) at {other.location.file}"
    context.errors.append(Notice("overlap", message, claim.address[:2], claim.origin))
