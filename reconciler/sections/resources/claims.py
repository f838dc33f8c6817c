"""The `skills`, `templates`, `extensions`, `themes` and `subagents` sections: files in the folders that pi reads."""

import os
from collections.abc import Callable, Iterator
from functools import partial

from reconciler.capture import trees
from reconciler.disk import REAL
from reconciler.documents.values import MISSING
from reconciler.engine.machine.fence import ProjectFence
from reconciler.engine.model import contents
from reconciler.engine.model.claims import UNCONDITIONAL, Claim, Conditions, LiveItem, Mode
from reconciler.engine.model.location import Kind, Location
from reconciler.engine.model.ownership import Subset
from reconciler.pi import discovery, facts
from reconciler.pi.filters import IGNORE_FILES, includes_among
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.pi.precedence import ACTIVE, SHADOWED, ConfigFolder, Search
from reconciler.pi.resource_kinds import (
    EXTENSIONS,
    KINDS,
    READS_SUBAGENTS,
    SKILLS,
    THEMES,
    ResourceKind,
    has_unicode_space,
)
from reconciler.pi.setup import Setup
from reconciler.sections import descriptions, packages
from reconciler.sections.context import Context, Copied
from reconciler.sections.evidence import UNCHECKED, Answer, Evidence
from reconciler.sections.resources import capture, copying, selection
from reconciler.sections.resources.copying import SourceFile, require_apart, require_unreserved
from reconciler.sections.resources.placement import Placement
from reconciler.sections.resources.sources import Pick
from reconciler.sections.section import Inspecting, Section, Spelling, always, at_the_top
from reconciler.sections.settings import resource_array
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, failure

_UNIT = (2,)
_NOWHERE = Location(Kind.FILE, "")


def claims(kind: ResourceKind, context: Context) -> Iterator[Claim]:
    picks = selection.pick(context, kind)
    context.commit_behind |= {
        (kind.section, each.found.name): os.path.basename(each.repository) for each in picks.values() if each.repository
    }
    context.named_sources.update(each.found.path for each in picks.values() if each.found.path)
    if picks and not _has_reader(context, kind):
        message = f"pi has no sub-agents; they need npm:{kind.read_by}, or its example extension `subagent`"
        for chosen in picks.values():
            context.skip("no-subagents", message, (kind.section, chosen.found.name), chosen.item)
    elif picks:
        with copying.reading_sources(context, picks) as files_of:
            yield from _placed(context, kind, picks, files_of)


def _has_reader(context: Context, kind: ResourceKind) -> bool:
    if not kind.read_by:
        return True
    extensions = [claim.address[1] for claim in context.compiled if claim.address[0] == EXTENSIONS.section]
    found = EXTENSIONS.candidates(context.live.disk, context.live.path(EXTENSIONS.folder), True)
    extensions += [each.name for each in found if (EXTENSIONS.section, each.name) not in context.created_paths]
    listed = includes_among(resource_array(context, EXTENSIONS.folder))
    return any(map(READS_SUBAGENTS.search, {*packages.after_apply(context), *extensions, *listed}))


def _placed(
    context: Context, kind: ResourceKind, picks: dict[str, Pick], files_of: Callable[[Pick], list[SourceFile]]
) -> Iterator[Claim]:
    placement = Placement(context, kind, picks.keys())
    for chosen in picks.values():
        address, item, origin = (kind.section, chosen.found.name), chosen.item, chosen.item.origin
        is_misread = kind is EXTENSIONS and not facts.has(context.version, "unicode-spaces-in-paths")
        if is_misread and has_unicode_space(chosen.found.name) and context.wants(address, item):
            message = f"pi {context.version} takes the Unicode space in this name for a plain one, and misses the file"
            context.error("invalid-name", message, address, item, "rename it, or use a newer pi")
        with context.reporting(address, origin):
            if not (context.wants(address, item) and selection.check(context, kind, chosen)):
                continue
            target = _place_in_tree(context, kind, chosen) if chosen.tree else placement.target_of(chosen)
            context.targets.add(target)
            if into := chosen.option("into"):
                if folders.is_root(context.resolve(into)):
                    raise failure("invalid-profile", "`into` names a folder that pi reads, and `/` is none")
                require_unreserved(context, target, Kind.FILE)
            is_link = chosen.option("link") and context.may_link_to(chosen.found.path)
            if chosen.found.is_folder and not is_link:
                require_apart(context, chosen.found.path, target)
            files = [] if is_link else files_of(chosen)
            may_ignore = bool(is_link) or any(path.endswith(IGNORE_FILES) for _, path, _ in files)
            hides = None if chosen.is_shared else placement.review(chosen, target, may_ignore)
            when = Conditions(hides=hides) if hides else UNCONDITIONAL
            template = Claim(address, _NOWHERE, MISSING, origin, item.layer.rank, _UNIT, conditions=when)
            if kind is SKILLS and not (chosen.found.is_folder or chosen.tree or target.endswith(".md")):
                target = f"{target}/{SKILL_FILE}"
            if is_link:
                yield from link_claims(context, template, chosen.found.path, target)
            else:
                copied = Copied(address, item, chosen.found.path, takes_additions=chosen.found.is_folder)
                context.copies[context.live.file_key(target)] = [copied]
                yield from copying.copy_claims(context, template, files, target)


def _place_in_tree(context: Context, kind: ResourceKind, chosen: Pick) -> str:
    return context.resolve(chosen.option("into") or kind.folder) + chosen.found.path.removeprefix(chosen.tree)


def pass_over_skipped_faults(context: Context, subset: Subset) -> None:
    """A faulty resource that `--only` or `--skip` leaves out stops nothing, and stays as it is on the machine."""
    sections = {kind.section for kind in KINDS}
    for error in list(context.errors):
        if len(error.address) > 1 and error.address[0] in sections and not subset.touches(error.address):
            context.errors.remove(error)
            context.skipped.append(error)


def link_claims(context: Context, template: Claim, source: str, target: str) -> Iterator[Claim]:
    """Any link that leads to `source` will do, however it is spelt."""
    live = context.live
    location = Location(Kind.NODE, live.file_key(target))
    found = live.node(location.file)
    leads_there = contents.is_link(found) and live.disk.real_path(target) == context.disk.real_path(source)
    text = live.lasting_path(source)
    if context.project:  # The link is committed, so it must lead there in every clone.
        ProjectFence(live.target).require_linkable(source)
        text = os.path.relpath(text, os.path.dirname(live.real_path(location)))
        leads_there = leads_there and not os.path.isabs(live.disk.link_text(target))
    if live.real_path(location) != context.disk.real_path(source):  # A target that is its own source needs no link.
        value = found if leads_there else contents.link_value(text)
        yield copying.as_link(context, template._replace(location=location, value=value), source)


def live_items(kind: ResourceKind, context: Context) -> Iterator[LiveItem]:
    """Each resource by its name, and whatever else lies in the folder by its file name."""
    live, root = context.live, f"{context.root}/{kind.folder}"
    if not (live.is_real and _has_reader(context, kind)):
        return
    found = discovery.find(live.disk, kind.folder, root) if kind in (SKILLS, THEMES) else []
    named = {each.path.removesuffix("/" + SKILL_FILE): each.name for each in found if not each.fault}
    groups = {path[:index] for path in named for index in range(len(root), len(path)) if path[index] == "/"}

    def is_removed_whole(group: str) -> bool:
        inside = [path for path in named.keys() | context.targets if folders.is_within(path, group)]
        addresses = [(kind.section,), *((kind.section, named.get(path, "")) for path in inside)]
        is_swept = all(context.ownership.mode_of(address).sweeps for address in addresses)
        return is_swept and context.targets.isdisjoint(inside)

    # A folder that cannot be read may hold anything, so it must not pass for one that holds nothing else.
    must_read = context.ownership.mode_of((kind.section,)).sweeps

    def visit(folder: str) -> Iterator[LiveItem]:
        for entry in discovery.visible_entries(live.disk, folder, must_read=must_read):
            if entry.path in groups and not entry.is_symlink() and not is_removed_whole(entry.path):
                yield from visit(entry.path)
                continue
            name = named.get(entry.path) or os.path.relpath(entry.path, root).removesuffix(kind.suffix)
            yield LiveItem((kind.section, name), Location(Kind.NODE, live.file_key(entry.path)))

    found_here = list(visit(root))
    _warn_of_absent_ones_that_stay(kind, context, {live_item.address for live_item in found_here})
    yield from found_here


def _warn_of_absent_ones_that_stay(kind: ResourceKind, context: Context, deletable: set[Address]) -> None:
    """pi also loads from packages, and from folders that other tools share. Nothing undeclared is deleted there."""
    rules = [rule for rule in context.ownership.rules if rule.pattern.parts[0] == kind.section]
    if kind.read_by or context.project or all(rule.mode is not Mode.ABSENT for rule in rules):
        return
    live, root = context.live, f"{context.root}/{kind.folder}"
    kept_packages = packages.after_apply(context)
    for item in Setup(context.root, None, context.installed, disk=live.disk).resources(kind):
        address = (kind.section, item.name)
        rule = context.ownership.rule_for(address)
        if rule is None or rule.mode is not Mode.ABSENT or item.state not in (ACTIVE, SHADOWED):
            continue
        is_here = folders.is_within(item.path, root)
        is_ours = Location(Kind.FILE, live.file_key(item.path)) in context.ledger.entries
        is_declared = any(folders.is_within(item.path, target) for target in context.targets)
        goes_with_its_package = item.package is not None and item.package not in kept_packages
        goes_with_its_group = is_here and context.ownership.mode_of((kind.section,)).sweeps
        if (is_here and address in deletable) or is_ours or is_declared or goes_with_its_package or goes_with_its_group:
            continue
        code, where = ("behind-link", "behind a link") if is_here else ("shared-place", "outside the agent directory")
        message = f"{folders.contract_home(item.path)} lies {where}, which other tools may use, so it is not deleted"
        hint = f"delete it yourself, or switch it off with `-PATH` in the `{kind.folder}` setting"
        if item.package:
            message, hint = f"it comes with {item.package}, so it stays", "leave it out with that package's filters"
        context.warnings.append(Notice(code, message, address, rule.origin, hint))


def _offers(kind: ResourceKind, context: Context) -> Iterator[LiveItem]:
    """A capture also takes the skills that other tools share, which `exact` must not delete."""
    yield from live_items(kind, context)
    if kind is SKILLS and not context.project:
        for skill in discovery.find(context.live.disk, kind.folder, discovery.shared_skills_dir()):
            if not skill.fault:
                yield LiveItem(
                    (kind.section, skill.name), Location(Kind.NODE, skill.path.removesuffix(f"/{SKILL_FILE}"))
                )


def confirm(kind: ResourceKind, evidence: Evidence, _address: Address, claims: list[Claim]) -> Answer:
    paths = evidence.paths_of(claims)
    if not evidence.answers.is_up:
        return evidence.blame(paths)
    if kind.read_by:
        return UNCHECKED, f"installed; only {kind.read_by} reads it"
    search = Search(kind, ConfigFolder("user", evidence.agent_dir, evidence.settings.get(())))
    return evidence.loads(kind.folder, paths, map(search.why_off, paths))


def _section_for(kind: ResourceKind) -> Section:
    return Section(
        kind.section,
        partial(claims, kind),
        Spelling(
            partial(capture.capture, kind),
            copies_files=True,
            is_list=at_the_top,
            has_globs=True,
            comment="Paths are relative to this file." if kind is SKILLS else "",
            is_whole=partial(trees.is_one_resource, REAL, kind),
            name_of_item=lambda _context, _folder, _item: None,
            offers=partial(_offers, kind),
            declaration=capture.declaration,
            removal=partial(capture.removal, kind),
            shortened=partial(capture.shortened, kind),
            summary=partial(capture.summary, kind),
        ),
        Inspecting(
            noun=kind.noun,
            describe=descriptions.resource,
            confirm=partial(confirm, kind),
            inventory=lambda setup: () if kind.read_by else setup.resources(kind),
        ),
        live_items=partial(live_items, kind),
        can_stop_pi=always if kind is EXTENSIONS else None,
        names_source=lambda keys: keys[1:2] in ((), ("path",), ("git",), ("exclude",)),
    )


SECTIONS = list(map(_section_for, KINDS))
