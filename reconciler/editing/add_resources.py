"""Declaring skills from a repository, and resources from a local path."""

import os
from collections.abc import Callable, Sequence

from reconciler import git
from reconciler.disk import Disk
from reconciler.documents.values import Json
from reconciler.documents.yaml_editor import Append, Delete
from reconciler.documents.yaml_text import Node
from reconciler.editing.additions import Added, spelt_for
from reconciler.editing.declared import context_now
from reconciler.editing.files import is_downloaded, keys_of
from reconciler.editing.session import Editing
from reconciler.editing.sources import Local, Repository
from reconciler.pi.resource_kinds import SKILLS, Candidate, ResourceKind
from reconciler.profile.layers import YamlValue, repository_name
from reconciler.profile.lockfile import git_key
from reconciler.sections.context import Context, Network
from reconciler.sections.resources import selection, sources
from reconciler.system import folders
from reconciler.system.errors import Notice, failure
from reconciler.system.progress import Progress

# Where other agents keep skills. A search passes over hidden folders, so these are tried if it finds nothing.
_HIDDEN_PLACES = (".agents/skills", ".claude/skills", ".pi/skills", "skills/.curated")
Spell = Callable[[str], dict[str, Json]]  # Gives the item that names a path.


def add_local(editing: Editing, source: Local, names: Sequence[str]) -> Added:
    kind, layer, shown = source.kind, editing.layer_for_new(), folders.contract_home(source.path)
    disk = editing.live.sources
    disk.require_readable(source.path)
    if folders.is_within(source.path, editing.live.path(kind.folder)):
        raise failure("own-source", f"pi has {shown} already", hint="`reconcile keep` copies it into the profile")
    spelling, warnings = spelt_for(layer, source.path)
    path = folders.absolute(spelling, layer.folder)
    chosen, left_out = _chosen(kind, list(kind.candidates(disk, path, True)), names, path, shown)
    _declare(editing, kind, chosen, left_out, None if names else path, lambda at: {"path": spelt_for(layer, at)[0]})
    return _added(kind, shown, chosen, warnings + _warnings(kind, left_out, path))


def add_repository(editing: Editing, source: Repository, names: Sequence[str], progress: Progress) -> Added:
    context = context_now(editing)
    origin = {"git": _as_spelt_in_profile(context, source.url)} | ({"ref": source.ref} if source.ref else {})
    item = YamlValue(editing.layer_for_new(), Node(origin, (0, 0)))
    remote, key = git.Remote(origin["git"]), git_key(origin["git"], source.ref)
    # A repository that is in use stays at its commit, since moving it is the job of `update`.
    known = context.locks.pin_of(item) or context.applied_commits.get(key)
    commit = remote.known_commit(known or source.ref) if known or context.network is Network.OFFLINE else None
    if commit is None and context.network is Network.OFFLINE and remote.needs_network:
        raise failure("offline", f"{remote.url} is not in the cache yet", hint="run without --offline")
    if commit is None:
        with progress(f"Fetching {remote.url}"):
            commit = remote.fetch(known or source.ref, list(context.applied_commits.values()))
    root = remote.checkout(commit)
    start, found = _skills_in(editing.live.sources, root, source)
    shown = remote.url if source.path == "." else f"{source.path} in {remote.url}"
    chosen, left_out = _chosen(SKILLS, found, names, root, shown + (f" at {commit[:12]}" if known else ""))

    def spell(path: str) -> dict[str, Json]:
        return origin if path == root else origin | {"path": os.path.relpath(path, root)}

    if source.path == "." and all(folders.is_within(each.path, f"{root}/skills") for each in found):
        start = start if start != root else f"{root}/skills"
    _declare(editing, SKILLS, chosen, left_out, None if names else start, spell)
    added = _added(SKILLS, remote.url, chosen, _warnings(SKILLS, left_out, root))
    return added._replace(version=commit, pins={key: commit})


def _as_spelt_in_profile(context: Context, url: str) -> str:
    """The URL with or without `.git`, as the profile already has it, so that one repository has one pin."""
    declared = [item.value["git"] for item in context.profile.items(SKILLS.section) if item.get("git")]
    return next((each for each in declared if each.removesuffix(".git") == url.removesuffix(".git")), url)


def _skills_in(disk: Disk, root: str, source: Repository) -> tuple[str, list[Candidate]]:
    """The folder that holds the skills, and those skills."""
    found: list[Candidate] = []
    for place in (".", *_HIDDEN_PLACES):
        start = os.path.normpath(os.path.join(root, source.path, place))
        sources.require_inside(disk, start, root)
        if found := list(SKILLS.candidates(disk, start, True)):
            break
    name = repository_name(source.url)
    return start, [each._replace(name=name) if each.name == os.path.basename(root) else each for each in found]


def _chosen(
    kind: ResourceKind, found: list[Candidate], names: Sequence[str], base: str, source: str
) -> tuple[list[Candidate], list[Candidate]]:
    """What to take, and what to leave out. Without `names`, only namesakes and what pi would drop are left out."""
    if not found:
        hint = f"expected {kind.looks_like}; --package takes a repository as a pi package"
        raise failure("no-match", f"{source} holds no {kind.section}", hint=hint)
    by_name: dict[str, list[Candidate]] = {}
    for each in found:
        by_name.setdefault(each.name, []).append(each)
    for name in names:
        if name not in by_name:
            raise failure("no-match", f"{source} has no skill `{name}`", hint=f"it has: {', '.join(by_name)}")
        if len(by_name[name]) > 1:
            hint = f"name one by its path: {', '.join(os.path.relpath(each.path, base) for each in by_name[name])}"
            raise failure("ambiguous-source", f"{source} has {len(by_name[name])} skills `{name}`", hint=hint)
    if names:
        return [by_name[name][0] for name in dict.fromkeys(names)], []
    sound = {each.name: each for each in reversed(found) if not each.fault}
    chosen = [each for each in found if sound.get(each.name) is each] or found  # The plan names the faults.
    return chosen, [each for each in found if each not in chosen]


def _warnings(kind: ResourceKind, left_out: list[Candidate], base: str) -> list[Notice]:
    reasons = {each.path: each.fault or f"another {kind.noun} has its name" for each in left_out}
    return [Notice("left-out", f"{os.path.relpath(path, base)} is left out: {why}") for path, why in reasons.items()]


def _declare(
    editing: Editing,
    kind: ResourceKind,
    chosen: list[Candidate],
    left_out: list[Candidate],
    folder: str | None,
    spell: Spell,
) -> None:
    """One item for a whole `folder`, or else one for each resource. What the profile has already needs none."""
    for each in _undeclared(editing, kind, chosen):
        _lift_exclusion(editing, kind, each.path)
    missing = _undeclared(editing, kind, chosen)
    items: list[Json] = [spell(each.path) for each in missing]
    items = [item["path"] if list(item) == ["path"] else item for item in items]
    if folder and len(missing) == len(chosen) > 1:
        excluded = [os.path.relpath(each.path, folder) for each in left_out]
        items = [spell(folder) | ({"exclude": excluded} if excluded else {})]
    if items:
        editing.files.edit(editing.layer_for_new(), *(Append((kind.section,), item) for item in items))


def _undeclared(editing: Editing, kind: ResourceKind, chosen: list[Candidate]) -> list[Candidate]:
    declared = {os.path.realpath(each.found.path) for each in selection.pick(context_now(editing), kind).values()}
    return [each for each in chosen if os.path.realpath(each.path) not in declared]


def _lift_exclusion(editing: Editing, kind: ResourceKind, path: str) -> None:
    """Take back the exclusion of exactly this path, as `remove` writes it."""
    context = context_now(editing)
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


def _added(kind: ResourceKind, source: str, chosen: list[Candidate], warnings: list[Notice]) -> Added:
    names = [each.name for each in chosen]
    return Added(source, None, {kind.section: names}, [(kind.section, name) for name in names], {}, warnings)
