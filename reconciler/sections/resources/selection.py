"""From a section's list of paths, globs and repositories to its resources, by name."""

import fnmatch
import json
import os
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from reconciler import disk, folders
from reconciler.errors import Notice, Origin, failure
from reconciler.pi import frontmatter, schemas
from reconciler.pi.resource_kinds import THEMES, Candidate, ResourceKind
from reconciler.profile.layers import YamlValue
from reconciler.profile.loading import display_name
from reconciler.sections.context import Context
from reconciler.sections.resources import sources


class Pick(NamedTuple):
    found: Candidate
    item: YamlValue
    repository: str | None = None  # the folder of the git source that it comes from

    def option(self, key: str) -> str | None:
        return self.item.value.get(key) if isinstance(self.item.value, dict) else None


def pick(context: Context, kind: ResourceKind) -> dict[str, Pick]:
    """A stronger layer's resource replaces one of the same name whole; within a layer two are an error."""
    picks: dict[str, Pick] = {}
    for mention in context.profile.mentions(kind.section):
        exclusions = [item for item in mention.each() if isinstance(item.value, str) and item.value.startswith("!")]
        excluded = {path for item in exclusions for path in sources.expand(item.layer.folder, item.value[1:])}
        layer: dict[str, Pick] = {}
        for item in (item for item in mention.each() if item not in exclusions):
            with context.reporting((kind.section,), item.origin):
                for each in _picks_of(context, kind, item):
                    if not _lies_in(each, excluded):
                        _add(context, kind, layer, each)
        picks = {name: each for name, each in picks.items() if not _lies_in(each, excluded)} | layer
        for item in exclusions:
            if meant := fnmatch.filter(picks, item.value[1:]):
                message = f"this leaves nothing out, though it fits the name {meant[0]}"
                context.warn(
                    "no-match", message, (kind.section, meant[0]), item, "write the path, as in the other items"
                )
    return picks


def _lies_in(chosen: Pick, paths: set[str]) -> bool:
    return any(folders.is_within(chosen.found.path, path) for path in paths)


def _add(context: Context, kind: ResourceKind, layer: dict[str, Pick], new: Pick) -> None:
    name, address = new.found.name, (kind.section, new.found.name)
    old = layer.get(name)
    if not new.found.has_usable_name:
        message = f"the name {name!r} would lead outside its folder, or be hidden from pi"
        context.error("invalid-name", message, (kind.section,), new.item, "use letters, digits and hyphens")
    elif old and (old.found.path != new.found.path or not new.found.path):
        places = [display_name(each.found.path) if each.found.path else "the profile" for each in (old, new)]
        message = f"{places[0]} ({old.item.origin}) and {places[1]} have the same name, and pi would use only one"
        context.error("duplicate", message, address, new.item)
    else:
        layer[name] = new


def check(context: Context, kind: ResourceKind, chosen: Pick) -> bool:
    """Whether pi would load it."""
    address, fault = (kind.section, chosen.found.name), chosen.found.fault
    if chosen.found.caveat:
        context.warn("nonstandard", chosen.found.caveat, address, chosen.item)
    if kind is THEMES and not fault and (schema := schemas.schema_for("theme", context.version, context.pi_root)):
        theme = json.loads(disk.read(chosen.found.path) or b"{}")
        for text in map(schemas.fault_text, islice(schemas.faults(schema, theme), 1)):
            context.warn("invalid-theme", f"pi will not load it: {text}", address, chosen.item)
    if fault:
        path = chosen.found.main_file
        origin = Origin(display_name(path), *fault.position) if path else chosen.item.origin
        context.errors.append(Notice("invalid-resource", f"pi would drop it: {fault}", address, origin, fault.hint))
    return not fault


def _picks_of(context: Context, kind: ResourceKind, item: YamlValue) -> Iterator[Pick]:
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
    pattern = options.get("path", ".")
    paths = sources.expand(repository or item.layer.folder, pattern)
    is_named = len(paths) == 1 and (not sources.is_glob(pattern) or paths[0].endswith(pattern))
    for path in paths:
        sources.require_inside(path, repository)
        if context.is_submodule(path, repository):
            message = "is a submodule, which is not fetched; name its repository with `git:`"
            context.skip("submodule", message, (kind.section, os.path.basename(path)), item)
    found = [candidate for path in paths for candidate in kind.candidates(path, is_named)]
    if not found:
        backslash = "paths use `/`, not `\\`" if "\\" in pattern else "paths are relative to the file that names them"
        hint = f"expected {kind.looks_like}" if paths else backslash
        raise failure("no-match", f"{pattern} matches no {kind.section}", hint=hint)
    if "name" in options and len(found) > 1:
        raise failure("invalid-profile", f"one name cannot serve the {len(found)} files that {pattern} matches")
    for candidate in found:
        sources.require_inside(candidate.path, repository)
        # The folder of a checkout is named for its commit, so a resource at its root takes the repository's name.
        if repository and os.path.basename(repository) == candidate.name:
            candidate = candidate._replace(name=options["git"].rstrip("/").rpartition("/")[2].removesuffix(".git"))
        yield Pick(candidate._replace(name=options.get("name", candidate.name)), item, repository)


def _problem(options: dict[str, object]) -> str | None:
    if "content" in options:
        is_sound = "name" in options and not options.keys() & {"path", "git", "ref", "link"}
        return None if is_sound else "`content` needs a `name`, and goes without path, git, ref and link"
    if "git" not in options:
        return "`ref` needs `git`" if "ref" in options else None if "path" in options else "`path` is required"
    if str(options.get("ref", "")).startswith(("-", "+")) or ":" in str(options.get("ref", "")):
        return "`ref` is a branch, a tag or a commit"
    return "a link cannot lead into the download cache; leave `link` out" if options.get("link") else None
