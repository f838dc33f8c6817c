"""From a section's list of paths, globs and repositories to its resources, by name."""

import fnmatch
import json
import os
from collections.abc import Iterable, Iterator

from reconciler.capture import trees
from reconciler.disk import Disk
from reconciler.pi import frontmatter, schemas
from reconciler.pi.resource_kinds import SKILLS, THEMES, Candidate, ResourceKind
from reconciler.profile.layers import YamlValue, repository_name
from reconciler.profile.loading import display_name
from reconciler.sections.context import Context
from reconciler.sections.policy.layers import bound_picks
from reconciler.sections.resources import sources
from reconciler.sections.resources.sources import Pick
from reconciler.system import folders
from reconciler.system.errors import Notice, Origin, ReconcileError, failure


class _NoMatchError(ReconcileError):
    """A glob or a tree beside the profile holds no resource. Its last one may just have been deleted."""


def pick(context: Context, kind: ResourceKind) -> dict[str, Pick]:
    """A stronger layer's resource replaces one of the same name whole; within a layer two are an error."""
    picks: dict[str, Pick] = {}
    emptied: list[tuple[YamlValue, Notice]] = []
    for mention in context.profile.mentions(kind.section):
        exclusions = list(filter(_is_exclusion, mention.each()))
        excluded = _Exclusions(context.disk, exclusions)
        layer: dict[str, Pick] = {}
        for item in (item for item in mention.each() if item not in exclusions):
            with context.reporting((kind.section,), item.origin):
                try:
                    for each in picks_of(context, kind, item):
                        if not excluded.cover(each):
                            _add(context, kind, layer, each)
                except _NoMatchError as error:
                    emptied.append((item, error.notices[0]))
        merged = {name: each for name, each in picks.items() if not excluded.cover(each)}
        for name, each in layer.items():
            if name not in merged or not _only_matches_our_copy(context, kind, each):
                merged[name] = each
        picks = bound_picks(context, kind.section, mention, picks, merged)
        for item in exclusions:
            if meant := fnmatch.filter(picks, item.value[1:]):
                message = f"this leaves nothing out, though it fits the name {meant[0]}"
                context.warn(
                    "no-match", message, (kind.section, meant[0]), item, "write the path, as in the other items"
                )
    for item, notice in emptied:
        _report_emptied(context, kind, item, notice, picks)
    return {name: sound for name, each in picks.items() if (sound := _without_strays(context, kind, each))}


def _without_strays(context: Context, kind: ResourceKind, chosen: Pick) -> Pick | None:
    """Someone else's repository may gain a link that no copy can follow. That must not stop everything else."""
    if not chosen.repository:
        return chosen
    links = sources.stray_links(context.disk, chosen.found.path, chosen.repository)
    strays = [link for link in links if not _lies_in(link, chosen.excluded)]
    for link in strays:
        message = f"{os.path.relpath(link, chosen.repository)} is left out: it is a link to nothing that can be copied"
        context.warn("left-out", message, (kind.section, chosen.found.name), chosen.item, "name it in `exclude`")
    return None if chosen.found.path in strays else chosen._replace(excluded=chosen.excluded.union(strays))


def _report_emptied(
    context: Context, kind: ResourceKind, item: YamlValue, notice: Notice, picks: dict[str, Pick]
) -> None:
    """With `prune`, deleting a folder's last resource is a removal like any other.

    git then takes the folder away too, which looks just like a misspelt path. That must not cost a whole collection,
    nor a resource whose source is still there, under a path much like this one.
    """
    owned = {entry.address[1] for entry in context.ledger.entries.values() if entry.address[0] == kind.section}
    going = owned - {each.found.name for each in picks.values()}
    pattern = item.value["path"] if isinstance(item.value, dict) else item.value
    disk = context.disk
    folder = sources.start_of(disk, item.layer.folder, pattern)
    is_empty = disk.is_dir(folder) and all(entry.name.startswith(".") for entry in disk.listing(folder))
    read = (context.ledger.last_apply and context.ledger.last_apply.reads) or ()
    unused = (path for path in read if os.path.basename(path).removesuffix(kind.suffix) in going and disk.exists(path))
    places = [os.path.relpath(os.path.dirname(path), item.layer.folder) for path in unused]
    if is_empty or (len(going) <= 1 and not _is_like(os.path.relpath(folder, item.layer.folder), places)):
        hint = "if none is left, you can take this item out; paths are relative to the file that names them"
        context.warn(notice.code, notice.message, (kind.section,), item, hint)
    else:
        hint = f"correct the path; or, to drop {len(going)} of the {kind.section}, take this item out"
        context.error(notice.code, notice.message, (kind.section,), item, hint)


def _is_like(name: str, others: list[str]) -> bool:
    from difflib import get_close_matches

    return bool(get_close_matches(name, others))


class _Exclusions:
    """The `"!…"` items of one list. Each is read from the profile's folder, and from each repository."""

    def __init__(self, disk: Disk, items: list[YamlValue]) -> None:
        self.disk, self.items = disk, items
        self._paths: dict[tuple[str, str], list[str]] = {}

    def cover(self, chosen: Pick) -> bool:
        if not self.items:
            return False
        return any(_lies_in(chosen.found.path, self._paths_of(item, chosen)) for item in self.items)

    def _paths_of(self, item: YamlValue, chosen: Pick) -> list[str]:
        base, pattern = chosen.repository or item.layer.folder, item.value[1:]
        if chosen.repository and chosen.option("path") == pattern and chosen.item.layer.rank == item.layer.rank:
            return []  # The list takes this very path from git, in place of the local one.
        if (base, pattern) not in self._paths:
            self._paths[base, pattern] = sources.expand(self.disk, base, pattern)
        return self._paths[base, pattern]


def is_excluded(disk: Disk, context: Context, section: str, path: str) -> bool:
    """Whether a `"!…"` item of the section covers this path. Its globs match only what `disk` finds."""
    exclusions = filter(_is_exclusion, context.profile.items(section))
    return any(_lies_in(path, sources.expand(disk, item.layer.folder, item.value[1:])) for item in exclusions)


def _is_exclusion(item: YamlValue) -> bool:
    return isinstance(item.value, str) and item.value.startswith("!")


def _lies_in(path: str, paths: Iterable[str]) -> bool:
    return any(folders.is_within(path, each) for each in paths)


def excluded_paths(disk: Disk, base: str, pattern: str, exclusions: Iterable[str]) -> frozenset[str]:
    """An exclusion may be spelt from `base`, as the item's `pattern` is, or from the folder that this starts in."""
    start = sources.start_of(disk, base, pattern)
    return frozenset(
        path for each in exclusions for folder in (base, start) for path in sources.expand(disk, folder, each)
    )


def _add(context: Context, kind: ResourceKind, layer: dict[str, Pick], new: Pick) -> None:
    name, address = new.found.name, (kind.section, new.found.name)
    old = layer.get(new.key)
    is_same_source = old and new.found.path and old.found.path == new.found.path
    if not context.wants(address, new.item):
        layer[new.key] = new  # It is never installed, so its faults do not matter. It still replaces a weaker one.
    elif not (new.found.has_usable_name or new.is_shared):
        message = f"the name {name!r} would lead outside its folder, or be hidden from pi"
        context.error("invalid-name", message, (kind.section,), new.item, "use letters, digits and hyphens")
    elif old and _only_matches_our_copy(context, kind, new):
        return
    elif old and not is_same_source and not _only_matches_our_copy(context, kind, old):
        places = [display_name(each.found.path) if each.found.path else "the profile" for each in (old, new)]
        clash = "would be copied to one place" if new.is_shared else "have the same name, and pi would use only one"
        message = f"{places[0]} ({old.item.origin}) and {places[1]} {clash}"
        context.error("duplicate", message, address, new.item, "leave one out with `exclude`")
    else:
        layer[new.key] = new


def _only_matches_our_copy(context: Context, kind: ResourceKind, chosen: Pick) -> bool:
    """Where the profile's folder is pi's too, a glob also matches what we installed there from somewhere else.

    An item that names such a copy outright means it.
    """
    if not chosen.found.path:
        return False
    named = chosen.item.value if isinstance(chosen.item.value, str) else chosen.option("path")
    if folders.is_within(chosen.item.resolve(named or "."), chosen.found.path):
        return False
    folder, name = os.path.split(chosen.found.path)
    path = f"{context.live.real_folder(folder)}/{name}"
    created = context.created_paths.get((kind.section, chosen.found.name), ())
    return any(folders.is_within(file, path) for file in created)


def check(context: Context, kind: ResourceKind, chosen: Pick) -> bool:
    """Whether pi would load it."""
    address, fault = (kind.section, chosen.found.name), chosen.found.fault
    if chosen.found.path:
        sources.require_inside(context.disk, chosen.found.path, chosen.repository)
    if chosen.is_shared:
        return True
    if chosen.found.caveat:
        context.warn("nonstandard", chosen.found.caveat, address, chosen.item)
    if kind is THEMES and not fault and (schema := context.release.schema("theme")):
        theme = json.loads(context.disk.read(chosen.found.path) or b"{}")
        if first_fault := next(schemas.faults(schema, theme), None):
            context.warn(
                "invalid-theme", f"pi will not load it: {schemas.fault_text(first_fault)}", address, chosen.item
            )
    if fault:
        path = chosen.found.main_file
        origin = Origin(display_name(path), *fault.position) if path else chosen.item.origin
        context.errors.append(Notice("invalid-resource", f"pi would drop it: {fault}", address, origin, fault.hint))
    return not fault


def picks_of(context: Context, kind: ResourceKind, item: YamlValue) -> Iterator[Pick]:
    options = item.value if isinstance(item.value, dict) else {"path": item.value}
    if problem := _problem(options):
        raise failure("invalid-profile", problem)
    if "content" in options:
        fault = frontmatter.read_header(options["content"].encode()).fault
        yield Pick(Candidate(options["name"], "", fault=fault), item)
        return
    repository = sources.checkout(context, item, (kind.section,)) if "git" in options else None
    if "git" in options and repository is None:
        return
    disk, pattern = context.disk, options.get("path", ".")
    base = repository or item.layer.folder
    excluded = excluded_paths(disk, base, pattern, options["exclude"]) if "exclude" in options else frozenset()
    paths = sources.expand(disk, base, pattern)
    context.searched[sources.start_of(disk, base, pattern)] = kind.section
    is_named = len(paths) == 1 and (not sources.is_glob(pattern) or paths[0].endswith(pattern))
    if is_named:
        sources.require_inside(disk, paths[0], repository)
    if options.get("tree") and paths and not (is_named and disk.is_dir(paths[0])):
        raise failure("invalid-profile", "with `tree`, `path` names one folder", hint="leave parts out with `exclude`")
    if options.get("tree") and paths and not trees.is_one_resource(disk, kind, paths[0]):
        yield from _tree_picks(disk, kind, Pick(Candidate("", paths[0]), item, repository, excluded, paths[0]))
        return
    found = [candidate for path in paths for candidate in _candidates(disk, kind, path, is_named, repository)]
    if not found:
        backslash = "paths use `/`, not `\\`" if "\\" in pattern else "paths are relative to the file that names them"
        hint = f"expected {kind.looks_like}" if paths else backslash
        if repository and kind is SKILLS:
            from reconciler.sections.resources.offers import Offer

            place = Offer(disk, repository, repository, context.version).new_place_of(pattern)
            hint = f"the repository has it at {place}; write that as `path`" if place else hint
        notice = Notice("no-match", f"{pattern} matches no {kind.section}", hint=hint)
        is_collection = options.get("tree") or (sources.is_glob(pattern) and not is_named)
        is_beside_profile = not (repository or folders.is_anchored(pattern) or "\\" in pattern)
        if item.layer.prunes and is_collection and is_beside_profile:
            raise _NoMatchError(notice)
        raise ReconcileError(notice)
    if excluded:
        found = [candidate for candidate in found if not _lies_in(candidate.path, excluded)]
    if "name" in options and len(found) > 1:
        raise failure("invalid-profile", f"one name cannot serve the {len(found)} files that {pattern} matches")
    for candidate in found:
        # The folder of a checkout is named for its commit, so a resource at its root takes the repository's name.
        if repository and os.path.basename(repository) == candidate.name:
            candidate = candidate._replace(name=repository_name(options["git"]))
        if "name" in options:
            candidate = candidate._replace(name=options["name"])
        yield Pick(candidate, item, repository, excluded)


def _candidates(
    disk: Disk, kind: ResourceKind, path: str, is_named: bool, repository: str | None
) -> Iterable[Candidate]:
    """What leads outside its repository is not read. It is left out later, with a warning."""
    try:
        sources.require_inside(disk, path, repository)
    except ReconcileError:
        return [Candidate(os.path.basename(path).removesuffix(kind.suffix), path)]
    return kind.candidates(disk, path, is_named)


def _tree_picks(disk: Disk, kind: ResourceKind, whole: Pick) -> Iterator[Pick]:
    resources = trees.resources_in(disk, kind, whole.tree)
    for found in resources:
        if not _lies_in(found.path, whole.excluded):
            yield whole._replace(found=found)
    into = whole.option("into")
    for found in trees.shared_in(disk, kind, whole.tree, resources):
        if disk.exists(found.path) and not _lies_in(found.path, whole.excluded):
            name = f"{into.rstrip('/')}/{found.name}" if into else found.name
            yield whole._replace(found=found._replace(name=name), is_shared=True)


def _problem(options: dict[str, object]) -> str | None:
    if "content" in options:
        is_sound = "name" in options and not options.keys() & {"path", "git", "ref", "link", "tree", "exclude"}
        return None if is_sound else "`content` needs a `name`, and goes without path, git, ref, link, tree and exclude"
    if options.get("tree") and "name" in options:
        return "a `tree` keeps the names of its files; leave `name` out"
    if "ref" in options and "git" not in options:
        return "`ref` needs `git`"
    if "git" not in options:
        return None if "path" in options else "`path` is required"
    if str(options.get("ref", "")).startswith(("-", "+")) or ":" in str(options.get("ref", "")):
        return "`ref` is a branch, a tag or a commit"
    return "a link cannot lead into the download cache; leave `link` out" if options.get("link") else None
