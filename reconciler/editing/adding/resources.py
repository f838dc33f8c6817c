"""Declaring resources from a repository or a local path, with the files around them that skills refer to."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from reconciler import git
from reconciler.capture import trees
from reconciler.capture.claude.reading import is_plugin
from reconciler.disk import Disk
from reconciler.documents.values import Json
from reconciler.documents.yaml_edits import Append, Delete
from reconciler.documents.yaml_text import Node
from reconciler.editing.adding.claude import add_claude
from reconciler.editing.adding.sources import Added, Local, Repository, kind_at, spelt_for, warn_if_outside
from reconciler.editing.files import is_downloaded
from reconciler.editing.session import Editing
from reconciler.pi import discovery
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.pi.resource_kinds import SKILLS, Candidate, ResourceKind
from reconciler.profile.layers import YamlValue, keys_of, repository_name
from reconciler.profile.lockfile import git_key
from reconciler.sections.context import Context, Network
from reconciler.sections.registry import git_items_in
from reconciler.sections.resources import selection, sources
from reconciler.sections.resources.offers import Offer
from reconciler.sections.resources.sources import stray_links
from reconciler.system import folders
from reconciler.system.errors import Notice, failure
from reconciler.system.wording import listed

_EACH_SKILL = f"/*/{SKILL_FILE}"
_MOST_EXCLUSIONS = 10  # A folder with more than this beside its skills is not there for them.
_STRAY = "it is a link to nothing that can be copied"
_PATH_UPWARDS = re.compile(r"(?<![\w.])(?:\.\./)+[\w.@+/-]*\w")
Item = dict[str, Json]


class _Place(NamedTuple):
    """Where the resources come from."""

    offer: Offer
    shown: str
    spell: Callable[[str], Item]  # Gives the item that names a path.

    def relative(self, path: str) -> str:
        return os.path.relpath(path, self.offer.repository or self.offer.start)


class _Reference(NamedTuple):
    skill: Candidate
    path: str  # It lies outside that skill.


def add_local(editing: Editing, source: Local, kind: ResourceKind | None, names: Sequence[str]) -> Added:
    layer, shown, disk = editing.layer_for_new(), folders.contract_home(source.path), editing.live.sources
    disk.require_readable(source.path)
    warn_if_outside(editing, spelling := spelt_for(layer, source.path))
    offer = Offer(disk, folders.absolute(spelling, layer.folder), None, editing.context_now().version)
    kind = kind or _kind_of(offer, shown)
    if folders.is_within(source.path, editing.live.path(kind.folder)):
        raise failure("own-source", f"pi has {shown} already", hint="`reconcile keep` copies it into the profile")
    return _add(editing, _Place(offer, shown, lambda path: {"path": spelt_for(layer, path)}), kind, names)


def add_repository(editing: Editing, source: Repository, kind: ResourceKind | None, names: Sequence[str]) -> Added:
    context = editing.context_now()
    origin = {"git": _as_spelt_in_profile(context, source.url)} | ({"ref": source.ref} if source.ref else {})
    item = YamlValue(editing.layer_for_new(), Node(origin, (0, 0)))
    remote, key = git.Remote(origin["git"]), git_key(origin["git"], source.ref)
    # A repository that is in use stays at its commit, since moving it is the job of `update`.
    known = context.locks.pin_of(item) or context.applied_commits.get(key)
    commit = remote.known_commit(known or source.ref) if known or context.network is Network.OFFLINE else None
    if commit is None and context.network is Network.OFFLINE and remote.needs_network:
        raise failure("offline", f"{remote.url} is not in the cache yet", hint="run without --offline")
    if commit is None:
        with editing.progress(f"Fetching {remote.url}"):
            commit = remote.fetch(known or source.ref, list(context.applied_commits.values()))
    root = remote.checkout(commit)
    start = os.path.normpath(os.path.join(root, source.path))
    sources.require_inside(context.disk, start, root)
    offer = Offer(context.disk, start, root, context.version, repository_name(source.url))
    shown = remote.url if start == root else f"{source.path} in {remote.url}"
    shown += f" at {commit[:12]}" if known else ""
    if not context.disk.exists(start):
        moved = Offer(context.disk, root, root, context.version).new_place_of(source.path)
        raise failure("no-match", f"there is no {shown}", hint=f"it is at {moved}" if moved else "")

    def spell(path: str) -> Item:
        return origin if path == root else origin | {"path": os.path.relpath(path, root)}

    place = _Place(offer, shown, spell)
    if not kind and is_plugin(start):
        added = _add_plugin(editing, place)
    else:
        added = _add(editing, place, kind or (SKILLS if start == root else _kind_of(offer, shown)), names)
    editing.versions[key] = commit
    return added._replace(source=remote.url, version=commit)


def _add_plugin(editing: Editing, place: _Place) -> Added:
    """Skills that need no translation come from git, as those of any repository do, so that `update` moves them."""
    skills = [each for each in place.offer.held if each.is_folder]
    if not skills or any(each.fault or (each.as_read and b"${CLAUDE_" in each.as_read[0]) for each in skills):
        return add_claude(editing, place.offer.start)
    own, rest = _add(editing, place, SKILLS, ()), add_claude(editing, place.offer.start, with_skills=False)
    return rest._replace(contents={**own.contents, **rest.contents}, addresses=[*own.addresses, *rest.addresses])


def _as_spelt_in_profile(context: Context, url: str) -> str:
    """The URL with or without `.git`, as the profile already has it, so that one repository has one pin."""
    declared = [item.value["git"] for items in git_items_in(context.profile).values() for item in items]
    return next((each for each in declared if each.removesuffix(".git") == url.removesuffix(".git")), url)


def _kind_of(offer: Offer, shown: str) -> ResourceKind:
    return kind_at(offer.disk, offer.start, shown, holds_skills=any(each.is_folder for each in offer.held))


def _add(editing: Editing, place: _Place, kind: ResourceKind, names: Sequence[str]) -> Added:
    chosen = _named(place, names) if names else _whole(place, kind, editing.warnings)
    for each in _undeclared(editing, kind, chosen):
        _lift_exclusion(editing, kind, each.path)
    missing = _undeclared(editing, kind, chosen)
    is_whole = len(missing) == len(chosen) and not names
    unmet = (
        [each for each in _references(place.offer, missing) if not _is_met_by_copies(each, chosen)]
        if kind is SKILLS
        else []
    )
    groups = _groups(place, kind, chosen, unmet) if is_whole else {each.path: [each] for each in missing}
    items: list[Json] = []
    for path, members in groups.items():
        item, folder = place.spell(path), path.removesuffix(_EACH_SKILL)
        copied, unwanted = [each.path for each in members], _others_at(place, kind, path, chosen)
        needed = [each for each in unmet if each.skill in members and folders.is_within(each.path, path)]
        if needed and (unneeded := _left_out_of_tree(editing, path, needed)) is not None:
            unwanted, copied, item = unwanted + unneeded, [path], item | {"tree": True}
            unmet = [each for each in unmet if each not in needed or _is_below_any(each.path, unwanted)]
        strays = [link for link in _strays_in(place, copied) if not _is_below_any(link, unwanted)]
        editing.warnings += [_left_out(place, link, _STRAY) for link in strays]
        unwanted += strays
        if unwanted:
            item = item | {"exclude": sorted({os.path.relpath(each, folder) for each in unwanted})}
        items.append(item["path"] if list(item) == ["path"] and len(members) == 1 else item)
    if items:
        editing.files.edit(editing.layer_for_new(), *(Append((kind.section,), item) for item in items))
    editing.warnings += _dead_references(editing, place, unmet) if unmet else []
    found = [each.name for each in chosen]
    return Added(place.shown, {kind.section: found}, [(kind.section, name) for name in found])


def _named(place: _Place, names: Sequence[str]) -> list[Candidate]:
    chosen = []
    for name in names:
        found = place.offer.called(name)
        if not found:
            known = ", ".join(dict.fromkeys(each.name for each in place.offer.held)) or "none"
            raise failure("no-match", f"{place.shown} has no skill `{name}`", hint=f"it has: {known}")
        if len(found) > 1:
            hint = f"name one by its path: {', '.join(place.relative(each.path) for each in found)}"
            raise failure("ambiguous-source", f"{place.shown} has {len(found)} skills `{name}`", hint=hint)
        chosen += found
    return list({each.path: each for each in chosen}.values())


def _whole(place: _Place, kind: ResourceKind, warnings: list[Notice]) -> list[Candidate]:
    """All that is on offer and that pi can load. The rest is named in `warnings`."""
    offer = place.offer
    is_a_repository = offer.start == offer.repository
    if kind is SKILLS and (offer.held or is_a_repository):
        found, rest = offer.offered, offer.passed_over()
    else:
        found, rest = list(kind.candidates(offer.disk, offer.start, True)), []
    sound = {each.name: each for each in reversed(found) if not each.fault}
    chosen = [each for each in found if sound.get(each.name) is each] or found  # The plan names the faults.
    others = ", ".join(dict.fromkeys(each.name for each in rest if each.name not in sound and not each.fault))
    if not chosen:
        hint = f"expected {kind.looks_like}; --package takes a repository as a pi package"
        hint = f"--skill NAME takes one of those that it holds: {others}" if others else hint
        raise failure("no-match", f"{place.shown} offers no {kind.section}", hint=hint)
    warnings += [
        _left_out(place, each.path, str(each.fault or f"another {kind.noun} has its name"))
        for each in [*found, *(each for each in rest if each.name in sound)]
        if each not in chosen
    ]
    around = {os.path.dirname(each.path) for each in chosen if each.path != offer.start}
    warnings += [
        _left_out(place, link, _STRAY) for link in _strays_in(place, around) if os.path.dirname(link) in around
    ]
    if others:
        message = f"these skills are not among those on offer, and are passed over: {others}"
        warnings.append(Notice("left-out", message, hint="--skill NAME takes one"))
    if is_a_repository and (discovery.manifest_lists(offer.disk, offer.start) or {}).get("extensions"):
        warnings.append(Notice("left-out", "it has extensions for pi too", hint="--package takes it whole"))
    return chosen


def _left_out(place: _Place, path: str, reason: str) -> Notice:
    return Notice("left-out", f"{place.relative(path)} is left out: {reason}")


def _strays_in(place: _Place, paths: Iterable[str]) -> list[str]:
    offer = place.offer
    return sorted({link for path in paths for link in stray_links(offer.disk, path, offer.repository)})


def _groups(
    place: _Place, kind: ResourceKind, chosen: list[Candidate], unmet: list[_Reference]
) -> dict[str, list[Candidate]]:
    """The path of each item to write, and what it brings. An item for a folder also brings what is put there later."""
    offer = place.offer
    common = os.path.commonpath([os.path.dirname(each.path) for each in chosen])
    if len(chosen) > 1 and folders.is_within(common, offer.start) and common != offer.repository:
        there = {each.path for each in kind.candidates(offer.disk, common, True) if not each.fault}
        if there == {each.path for each in chosen}:
            return {common: chosen}
    by_folder: dict[str, list[Candidate]] = {}
    for each in chosen:
        by_folder.setdefault(os.path.dirname(each.path), []).append(each)
    groups: dict[str, list[Candidate]] = {}
    for folder, members in by_folder.items():
        is_within = folders.is_within(folder, offer.start) and folder != offer.repository
        has_shared_files = is_within and any(folders.is_within(each.path, folder) for each in unmet)
        if (len(members) == 1 and not has_shared_files) or any(
            os.path.basename(each.path).startswith(".") for each in members
        ):
            groups |= {each.path: [each] for each in members}
        elif kind is SKILLS and (folder == offer.repository or offer.disk.is_file(f"{folder}/{SKILL_FILE}")):
            groups[folder + _EACH_SKILL] = members  # The folder itself would bring its documents and fixtures.
        else:
            groups[folder] = members
    return groups


def _others_at(place: _Place, kind: ResourceKind, path: str, chosen: list[Candidate]) -> list[str]:
    """What an item with this path would bring, and should not."""
    disk, wanted = place.offer.disk, {each.path for each in chosen}
    folder = path.removesuffix(_EACH_SKILL)
    paths = [path] if folder == path else sources.expand(disk, folder, _EACH_SKILL[1:])
    return [each.path for at in paths for each in kind.candidates(disk, at, True) if each.path not in wanted]


def _references(offer: Offer, skills: Sequence[Candidate]) -> Iterator[_Reference]:
    """What the skills' pages name with `../`, and what those pages name in turn. A path that is not there is prose."""
    disk, root, own = offer.disk, offer.repository or os.path.dirname(offer.start), {each.path for each in skills}
    for skill in skills:
        pages, seen = list(_pages(disk, skill.path)), set()
        for page in pages:
            for text in _PATH_UPWARDS.findall(disk.read_text(page)):
                path = os.path.normpath(os.path.join(os.path.dirname(page), text))
                is_inside = folders.is_within(disk.real_path(path), disk.real_path(root))
                if path in seen or folders.overlap(path, skill.path) or not (is_inside and disk.exists(path)):
                    continue
                seen.add(path)
                yield _Reference(skill, path)
                if own.isdisjoint(folders.upwards(path)) and path.endswith(".md") and disk.is_file(path):
                    pages.append(path)


def _is_met_by_copies(reference: _Reference, skills: Sequence[Candidate]) -> bool:
    """Copies lie side by side under their names, so they reach each other if their sources do just that."""
    folder = os.path.dirname(reference.skill.path)
    return any(folders.is_within(reference.path, each.path) and each.path == f"{folder}/{each.name}" for each in skills)


def _pages(disk: Disk, path: str) -> Iterator[str]:
    if disk.is_file(path):
        yield path
        return
    for entry in disk.listing(path):
        if not entry.is_symlink() and entry.name != "node_modules" and (entry.is_dir() or entry.name.endswith(".md")):
            yield from _pages(disk, entry.path)


def _left_out_of_tree(editing: Editing, folder: str, needed: list[_Reference]) -> list[str] | None:
    """The shared files that no skill refers to. None if a tree would not do, as when another has its files' places."""
    context = editing.context_now()
    shared = list(trees.shared_in(context.disk, SKILLS, folder, trees.resources_in(context.disk, SKILLS, folder)))
    used = [each for each in shared if any(folders.overlap(each.path, reference.path) for reference in needed)]
    taken = selection.pick(context, SKILLS)
    if any(f"/{each.name}" in taken for each in used) or len(shared) - len(used) > _MOST_EXCLUSIONS:
        return None
    return [each.path for each in shared if each not in used]


def _dead_references(editing: Editing, place: _Place, unmet: list[_Reference]) -> Iterator[Notice]:
    picks = selection.pick(editing.context_now(), SKILLS).values()
    declared = [each.found for each in picks]
    paths = sorted({each.path for each in unmet if not _is_met_by_copies(each, declared)})
    owners = {path: each.name for each in place.offer.held for path in paths if folders.is_within(path, each.path)}
    if paths:
        shown = listed(list(map(place.relative, paths)), 3)
        around = os.path.commonpath([*paths, *(each.skill.path for each in unmet)])
        hint = f"an item with `path: {place.spell(around).get('path', '.')}` and `tree: true` keeps the layout"
        if around == place.offer.repository and place.offer.disk.is_dir(f"{around}/skills"):
            hint = "--package takes the whole repository as it is laid out"
        if lacking := sorted(set(owners.values()) - {each.name for each in declared}):
            hint = f"add {' '.join(f'--skill {name}' for name in lacking)}"
        yield Notice("left-out", f"the skills refer to what their copies will not find: {shown}", hint=hint)


def _is_below_any(path: str, paths: list[str]) -> bool:
    return any(folders.is_within(path, each) for each in paths)


def _undeclared(editing: Editing, kind: ResourceKind, chosen: list[Candidate]) -> list[Candidate]:
    declared = {os.path.realpath(each.found.path) for each in selection.pick(editing.context_now(), kind).values()}
    return [each for each in chosen if os.path.realpath(each.path) not in declared]


def _lift_exclusion(editing: Editing, kind: ResourceKind, path: str) -> None:
    """Take back the exclusion of exactly this path, as `remove` writes it."""
    context = editing.context_now()
    for item in reversed(context.profile.items(kind.section)):
        if is_downloaded(item.layer.file):
            continue
        if exclusions := item.get("exclude"):
            base = sources.checkout(context, item, (kind.section,)) if item.get("git") else item.layer.folder
            spelt = [(each, each.value) for each in exclusions.each()]
        else:
            base = item.layer.folder
            spelt = [(item, item.value[1:])] if isinstance(item.value, str) and item.value[0] == "!" else []
        for written, text in reversed(spelt):
            if base and folders.absolute(text, base) == path:
                is_the_last = exclusions is not None and len(spelt) == 1
                keys = keys_of(written)[:-1] if is_the_last else keys_of(written)
                editing.files.edit(item.layer, Delete(keys, prune=True))
