"""The table of sections, and compiling a whole profile into what is desired."""

from functools import partial
from importlib import import_module

from reconciler.documents.values import Json
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.location import FILE_KINDS, Kind, Location
from reconciler.engine.model.ownership import Ownership, Pattern, Rule, Subset
from reconciler.engine.observe.strays import Sweep
from reconciler.engine.plan.planner import Desired
from reconciler.pi import files
from reconciler.profile import loading
from reconciler.profile.layers import Profile, YamlValue
from reconciler.profile.schema import profile_schema
from reconciler.sections import dependencies, pin, project, settings, setups
from reconciler.sections.context import Context
from reconciler.sections.policy.layers import bound_profile
from reconciler.sections.policy.places import bound_claims
from reconciler.sections.policy.reading import bound_ownership, read_policy, review
from reconciler.sections.resources.claims import pass_over_skipped_faults
from reconciler.sections.secret_references import without_those_lacking_secrets
from reconciler.sections.section import Section
from reconciler.system.errors import Address, Notice

# The modules of this package that each hold a `SECTION`, or several `SECTIONS`. A profile is written in this order.
_MODULES = [
    "pin",
    "providers",
    "models",
    "settings",
    "keybindings",
    "trust",
    "packages",
    "mcp",
    "resources.claims",
    "instructions",
    "files",
    "dependencies",
    "patches",
    "hooks",
    "setups",
]
_ALL: list[Section] = [
    section
    for module in (import_module(f"{__package__}.{name}") for name in _MODULES)
    for section in ([module.SECTION] if hasattr(module, "SECTION") else module.SECTIONS)
]
SECTIONS = {section.name: section for section in _ALL}
SECTION_OF_FILE = {section.file: section.name for section in _ALL if section.file}
JSON_FILES = tuple(dict.fromkeys([*files.CONFIG_FILES, *SECTION_OF_FILE, *files.CREDENTIAL_FILES]))
PROFILE_SCHEMA = profile_schema({section.name: section.shape for section in _ALL if section.shape})
load_profile = partial(loading.load_profile, schema=PROFILE_SCHEMA)


def ownership_of(profile: Profile) -> Ownership:
    rules = (rule for section in profile.mentions("ownership") for rule in section.fields().items())
    return Ownership([Rule(Pattern(text), Mode(mode.value), mode.layer.rank, mode.origin) for text, mode in rules])


def git_items_in(profile: Profile) -> dict[str, list[YamlValue]]:
    """What comes from a repository, by section. pi.lock pins it, and `update` moves it."""
    names = ["extends", *(section.name for section in _ALL if section.names_source((0, "git")))]
    return {
        name: [item for each in profile.mentions(name) for item in each.fields().values() if item.get("git")]
        for name in names
    }


def compile_profile(context: Context, subset: Subset) -> Desired:
    """Notices are left in `context`; the result is of use only if it has no errors."""
    context.section_names, context.section_of_file, context.subset = list(SECTIONS), SECTION_OF_FILE, subset
    if policy := read_policy(context):
        context.ownership = bound_ownership(context, policy)
        context.profile = bound_profile(context)
    setups.keep_keys_apart(context)
    pin.choose_target(context, subset)
    for name in SECTIONS:
        for written in context.profile.mentions(name):
            if written.is_reference:
                context.refuse_reference((name,), written)
    in_order = sorted(_ALL, key=lambda section: section.compiles_last)
    for section in in_order:
        context.compiled += list(project.claims_of(section, context) if context.project else section.claims(context))
    context.compiled = without_those_lacking_secrets(context, context.compiled)
    if context.live.is_real:
        settings.warn_of_dead_paths(context)
    pass_over_skipped_faults(context, subset)
    context.warnings += [each for layer in context.profile.layers if layer.imported for each in layer.imported.warnings]
    pruning = {layer.rank for layer in context.profile.layers if layer.prunes}
    claims = bound_claims(context, context.ownership.govern(_marked_as_pruned(context.compiled, pruning)))
    claims = _without_overlaps(context, dependencies.without_installed_code(claims))
    held = [*context.held, *(notice.address for notice in context.skipped)]
    swept = {rule.pattern.parts[0] for rule in context.ownership.rules if rule.mode.sweeps}
    if context.project:
        swept -= {section.name for section in _ALL if section.why_not_in_project}
    if swept:
        sweep = Sweep(dependencies.in_declared_folders(claims), context.ownership, context.live, held, subset)
        for section in in_order:
            if section.name in swept:
                for live_item in section.live_items(context):
                    sweep.visit(live_item)
        strays = bound_claims(context, sweep.claims, claims)
        claims = dependencies.without_swept_folders(claims, strays) + strays
        context.warnings += _about_what_stays(context, sweep.warnings)
    if context.live.target.setup:
        claims = setups.without_mains(context, claims)
    if policy:
        review(context, claims)
        held += _left_in_place(context)
        context.skipped += context.refused
    return Desired(claims, context.ownership, held, stands_alone, prunes=bool(pruning))


def _without_overlaps(context: Context, claims: list[Claim]) -> list[Claim]:
    """A file has one owner. A `files` entry may override a file in a copied folder; any other overlap is an error."""
    owners: dict[str, Claim] = {}
    losers: set[tuple[str, tuple[str, ...]]] = set()
    kinds = (*FILE_KINDS, Kind.BLOCK)
    for claim in (each for each in claims if each.location.kind in kinds or each.address[0] == "files"):
        file = claim.location.file
        other = owners.setdefault(file, claim)
        if other is claim or other.address[:2] == claim.address[:2]:
            continue
        winner, loser = sorted((claim, other), key=_depth_in_folder)
        if winner.address[0] == "files" and _depth_in_folder(winner) < _depth_in_folder(loser):
            owners[file] = winner
            losers.add((file, loser.address))
        else:
            _report_overlap(context, claim, other)
    folders = {file.rpartition("/")[0]: claim for file, claim in owners.items()}
    for folder, claim in folders.items():
        while folder and folder not in owners:
            folder = folder.rpartition("/")[0]
        if folder:
            _report_overlap(context, claim, owners[folder])
    return [claim for claim in claims if (claim.location.file, claim.address) not in losers] if losers else claims


def _depth_in_folder(claim: Claim) -> int:
    return len(claim.address) - 2 if claim.location.kind is Kind.FILE else 0


def _report_overlap(context: Context, claim: Claim, other: Claim) -> None:
    message = f"overlaps {'/'.join(other.address[:2])} ({other.origin}) at {other.location.file}"
    context.errors.append(Notice("overlap", message, claim.address[:2], claim.origin))


def _about_what_stays(context: Context, warnings: list[Notice]) -> list[Notice]:
    """A stray behind a link still goes if we wrote it there, since that is a drop."""
    if not warnings:
        return []
    entries = filter(None, map(context.undone_if_dropped, context.ledger.entries))
    ours = {entry.address[:length] for entry in entries for length in range(len(entry.address) + 1)}
    return [notice for notice in warnings if notice.code != "behind-link" or notice.address not in ours]


def _marked_as_pruned(claims: list[Claim], layers: set[int]) -> list[Claim]:
    """Mark the claims of the layers that say `prune`. pi itself and its launcher are never pruned."""
    if not layers:
        return claims
    marked = {traits: traits._replace(pruned=True) for traits in {claim.traits for claim in claims}}
    return [
        claim._replace(traits=marked[claim.traits]) if claim.layer in layers and claim.address[0] != "pi" else claim
        for claim in claims
    ]


def _left_in_place(context: Context) -> list[Address]:
    """What we once applied and `only` now forbids stays, as a violation, until `exact` or `absent` removes it."""
    ownership = context.ownership
    forbidden = [notice.address for notice in context.refused if ownership.policy.only_against(notice.address)]
    return [address for address in forbidden if not ownership.mode_of(address).sweeps]


def stands_alone(location: Location, remainder: Json) -> bool:
    name = SECTION_OF_FILE.get(location.file)
    return name is not None and SECTIONS[name].stands_alone(location, remainder)
