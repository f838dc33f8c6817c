"""The `files` section: whole files and folders, or merged JSON, anywhere."""

import os
from collections.abc import Iterator

from reconciler import git
from reconciler.disk import REAL, trail
from reconciler.documents.values import MISSING
from reconciler.engine.model.changes import Change
from reconciler.engine.model.claims import Claim, LiveItem, Mode
from reconciler.engine.model.location import Kind, Location
from reconciler.pi import files as pi_files
from reconciler.pi import mcp
from reconciler.pi.sources import parse_source
from reconciler.profile.layers import YamlValue, merge
from reconciler.sections import descriptions, other_files, packages, settings
from reconciler.sections.context import Context, Copied
from reconciler.sections.json_values import JsonPlace, value_claims
from reconciler.sections.reserved import require_apart, require_unreserved, why_reserved
from reconciler.sections.resources.claims import link_claims
from reconciler.sections.resources.copying import Bounds, copy_claims, read_source
from reconciler.sections.resources.selection import excluded_paths
from reconciler.sections.secret_references import value_leaf
from reconciler.sections.section import Inspecting, Section, Spelling
from reconciler.system import folders
from reconciler.system.errors import Notice, failure
from reconciler.system.wording import listed

_FORMS = ("source", "content", "merge")


def claims(context: Context) -> Iterator[Claim]:
    for target, (name, entry) in _entries(context).items():
        context.targets.add(target)
        with context.reporting(("files", name), entry.origin):
            if folders.is_root(target):
                require_unreserved(context, target, Kind.NODE)
            for claim in _claims_of(context, name, target, entry):
                if not _is_beside_servers(claim.location):
                    require_unreserved(context, context.live.path(claim.location.file), claim.location.kind)
                yield claim


def _is_beside_servers(location: Location) -> bool:
    """The `mcp` section owns only the servers of its file."""
    return location.file == pi_files.MCP and location.kind is Kind.VALUE and location.path[0] != mcp.SERVERS


def live_items(context: Context) -> Iterator[LiveItem]:
    """The paths that are declared or were applied, and any other that an `absent` or `exact` rule names."""
    known = {name: Kind.NODE if entry.merged is None else Kind.VALUE for name, entry in _entries(context).values()}
    for location, entry in context.ledger.entries.items():
        if entry.address[0] == "files":
            known.setdefault(entry.address[1], Kind.VALUE if location.kind is Kind.VALUE else Kind.NODE)
    for rule in context.ownership.rules:
        if rule.pattern.parts[0] != "files" or not rule.mode.sweeps:
            continue
        name = rule.pattern.text.partition("files/")[2].replace("~1", "/")
        is_new = name and not any(folders.is_within(name, each) for each in known)
        if is_new or (rule.mode is Mode.ABSENT and name in known):
            known[name] = Kind.NODE
        if name in known and (refusal := why_reserved(context, context.resolve(name), Kind.NODE)):
            context.errors.append(Notice("reserved-file", refusal, ("files", name), rule.origin))
    for name, kind in known.items():
        if kind is Kind.VALUE or not why_reserved(context, context.resolve(name), kind):
            file = context.live.file_key(context.resolve(name))
            reserved = frozenset([mcp.SERVERS] if file == pi_files.MCP else [])
            yield LiveItem(("files", name), Location(kind, file), reserved)


def _entries(context: Context) -> dict[str, tuple[str, YamlValue]]:
    """Each entry by its target. The keys of a `merge` merge across layers; any other form is replaced whole."""
    entries: dict[str, tuple[str, YamlValue]] = {}
    for section in context.profile.mentions("files"):
        for name, entry in section.fields().items():
            target, values = context.resolve(name), entry.get("merge")
            first_name, first = entries.get(target, (name, None))
            if first and first.layer.rank == entry.layer.rank:
                message = f"this is the same file as {first_name} ({first.origin})"
                context.error("overlap", message, ("files", name), entry)
            entries[target] = first_name, entry._replace(merged=merge(first, values).merged if values else None)
    return entries


def _claims_of(context: Context, name: str, target: str, entry: YamlValue) -> Iterator[Claim]:
    options, file = entry.value, context.live.file_key(target)
    needs_source = "link" in options or "exclude" in options
    if sum(form in options for form in _FORMS) != 1 or (needs_source and "source" not in options):
        raise failure("invalid-profile", "give exactly one of source, content and merge; link and exclude need source")
    if name.startswith(("$", "~")) and folders.expand_home(name) == name:
        raise failure("invalid-profile", "a target expands only a leading `~/`")
    template = Claim(("files", name), Location(Kind.FILE, file), MISSING, entry.origin, entry.layer.rank, (2,))
    if entry.merged is not None:
        place = JsonPlace(template.address, file, ())
        found = [
            each for key, at in entry.merged.items() for each in value_claims(context, place.below(key), at, value_leaf)
        ]
        if context.live.is_real and any(claim.traits.secret for claim in found):
            _refuse_if_tracked(target)
        yield from found
    elif "content" in options:
        context.copies[file] = [Copied(template.address, entry, "")]
        yield template._replace(value=context.live.library.keep_file(options["content"].encode()))
    elif "source" in options and context.disk.exists(source := entry.resolve(options["source"])):
        context.named_sources.add(context.disk.real_path(source))
        if options.get("link") and context.may_link_to(source):
            yield from link_claims(context, template, source, target)
        else:
            require_apart(context, source, target)
            is_folder = context.disk.is_dir(source)
            # One outside the agent directory, such as ~/.config, may hold anything else too, so it takes no additions.
            context.copies[file] = [Copied(template.address, entry, source, is_folder and not os.path.isabs(file))]
            excluded = excluded_paths(context.disk, entry.layer.folder, source, options.get("exclude", ()))
            files = read_source(context, source, is_folder, Bounds(source, None, excluded))
            yield from copy_claims(context, template, files, target)
    else:
        raise failure("no-match", f"{options.get('source', 'the map to merge')} does not exist")


def _refuse_if_tracked(target: str) -> None:
    for folder in folders.upwards(REAL.real_path(target))[1:]:
        trail.note(f"{folder}/.git/index")
        if REAL.is_file(f"{folder}/.git"):  # A linked work tree or a submodule keeps its index elsewhere.
            trail.note_untraceable()
    if git.is_tracked(target):
        hint = "take it out of git with `git rm --cached`, and ignore it"
        raise failure("tracked-secret", "git tracks this file, so a secret cannot be written into it", hint=hint)


def _changes_code(context: Context, changes: list[Change]) -> bool:
    entries = (parse_source(entry, context.root).name for entry in settings.resource_array(context, "extensions"))
    code = [context.live.path("extensions"), *entries, *packages.local_folders(context)]
    return any(folders.is_within(context.live.path(change.location.file), each) for change in changes for each in code)


SECTION = Section(
    "files",
    claims,
    Spelling(
        other_files.capture,
        copies_files=True,
        comment="Relative targets are inside the agent directory.",
        keys_of=lambda address: (*address[:2], "merge", *address[2:]) if address[2:] else address,
        offers=lambda context: [*live_items(context), *other_files.loose_items(context)],
        declaration=lambda _context, address, _copy, path: (address, {"source": path}),
        shortened=other_files.with_exclusions,
        comment_in_project="Relative targets are inside .pi.",
        summary=lambda things: listed(list(things), 6),
    ),
    Inspecting(describe=descriptions.file_entry),
    live_items=live_items,
    can_stop_pi=_changes_code,
    names_source=lambda keys: keys[1:2] in (("source",), ("exclude",)),
)
