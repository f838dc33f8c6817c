"""The `files` section: whole files and folders, or merged JSON, anywhere. It captures what no other section does."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress

from reconciler import git
from reconciler.capture.tree import Capture, Copy
from reconciler.capture.trees import EMPTY, is_litter, kind_of_state, others_in, target_name
from reconciler.disk import REAL, Disk, trail
from reconciler.documents.values import MISSING, Json
from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Change
from reconciler.engine.model.claims import Claim, LiveItem, Mode
from reconciler.engine.model.location import Kind, Location
from reconciler.engine.store import project_ledger, project_state
from reconciler.pi import discovery, files, mcp
from reconciler.pi.install.node_modules import INPUT_FILES
from reconciler.pi.resource_kinds import KINDS
from reconciler.pi.sources import parse_source
from reconciler.profile import lockfile
from reconciler.profile.layers import YamlValue, merge
from reconciler.profile.loading import DEFAULT_FILE, PERSONAL_FILE
from reconciler.sections import descriptions, instructions, packages, settings
from reconciler.sections.context import Context, Copied
from reconciler.sections.json_values import JsonPlace, value_claims
from reconciler.sections.resources.claims import link_claims
from reconciler.sections.resources.copying import (
    Bounds,
    copy_claims,
    read_source,
    require_apart,
    require_unreserved,
    why_reserved,
)
from reconciler.sections.resources.selection import excluded_paths
from reconciler.sections.secret_references import value_leaf
from reconciler.sections.section import Inspecting, MachineReader, Section, Spelling
from reconciler.system import folders
from reconciler.system.errors import Notice, ReconcileError, failure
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
    return location.file == files.MCP and location.kind is Kind.VALUE and location.path[0] != mcp.SERVERS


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
            reserved = frozenset([mcp.SERVERS] if file == files.MCP else [])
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
            found_files = read_source(context, source, is_folder, Bounds(source, None, excluded))
            yield from copy_claims(context, template, found_files, target)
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


_OURS = ("setups", PERSONAL_FILE, DEFAULT_FILE, lockfile.NAME)
# People write these, and no extension keeps its state in them.
_KNOWN = (*discovery.INSTRUCTION_FILES, *INPUT_FILES, "tsconfig.json", "bin")


def capture(reader: MachineReader) -> None:
    root = reader.live.root
    for name in reader.targets:
        reader.files.add_file(folders.absolute(name, root))
    loaded_from = _paths_that_pi_loads(reader)
    for entry in _loose_entries(reader.live, {*reader.keyed_documents, *instructions.captured_files(reader).values()}):
        is_code = any(folders.is_within(path, entry.path) for path in loaded_from)
        _add(reader, entry.path, is_code=is_code and entry.name not in files.OWN_STATE)
    _add_neighbours(reader, loaded_from)
    others = {key: value for key, value in reader.keyed_documents[files.MCP].items() if key != mcp.SERVERS}
    if others.keys() - {"$schema"}:
        reader.files.add_values(files.MCP, others)
    _name_empty_documents(reader)


def _name_empty_documents(reader: MachineReader) -> None:
    """To pi, one of its JSON files that says nothing is the same as none. So it stays behind, but not in silence."""
    for file, keyed in reader.keyed_documents.items():
        says_nothing = all(key == "$schema" or value == {} for key, value in keyed.items())
        if says_nothing and reader.live.disk.is_file(reader.live.path(file)):
            with suppress(ReconcileError):  # A broken file looks empty too, and has been named already.
                reader.live.document(file)
                reader.capture.passed_over[file] = EMPTY


def _loose_entries(live: Live, of_sections: Collection[str]) -> list[os.DirEntry[str]]:
    """What lies in the agent directory beside the files `of_sections`, the resources' folders and our own files."""
    handled = {*of_sections, *(kind.folder for kind in KINDS), *_OURS}
    if live.target.project:
        handled.update((project_ledger.NAME, project_state.ATTRIBUTES))
    return [entry for entry in live.disk.listing(live.root) if entry.name not in handled and not is_litter(entry.name)]


def _loose_items(context: Context) -> Iterator[LiveItem]:
    """What a capture takes under `files`. These are no `live_items`, since `exact` must not delete them."""
    live = context.live
    loose = _loose_entries(live, {*context.section_of_file, *instructions.files_for(live).values()})
    for entry in (*loose, *filter(_is_json_file, _neighbours(live))):
        name = target_name(live, entry.path)
        if _holds_more_than_state(live.disk, entry.path, name):
            yield LiveItem(("files", name), Location(Kind.NODE, live.file_key(entry.path)))


def _holds_more_than_state(disk: Disk, path: str, name: str) -> bool:
    if kind_of_state(path, name, is_among_code=False):
        return False
    if disk.is_link(path) or not disk.is_dir(path):
        return disk.exists(path)
    entries = (entry for entry in disk.listing(path) if not is_litter(entry.name))
    return any(_holds_more_than_state(disk, entry.path, f"{name}/{entry.name}") for entry in entries)


def _with_exclusions(captured: Capture, spelt: Json, folder: str) -> Json:
    """What lies in the profile's folder already, and was not captured, no entry may take in."""
    for name, copy in captured.tree["files"].items():
        if isinstance(copy, Copy):
            others = others_in(folder, copy.path, [copy])
            spelt[name] = {"source": copy.path, "exclude": others} if others else {"source": copy.path}
    return spelt


def _neighbours(live: Live) -> list[os.DirEntry[str]]:
    """What lies in `~/.pi` beside the agent directory, if that is in its usual place."""
    if live.root != folders.usual_agent_dir():
        return []
    entries = discovery.visible_entries(live.disk, os.path.dirname(live.root))
    return [entry for entry in entries if entry.path != live.root and entry.name not in _OURS]


def _is_json_file(entry: os.DirEntry[str]) -> bool:
    return entry.name.endswith(".json") and os.path.isfile(entry.path)


def _paths_that_pi_loads(reader: MachineReader) -> list[str]:
    """Local packages, and the paths in the settings."""
    arrays = (reader.live.document(files.SETTINGS).get((key,)) for key in files.RESOURCE_ARRAYS)
    entries = [entry for array in arrays for entry in discovery.entries_of(array) if entry[0] not in "!-"]
    sources = (parse_source(each.removeprefix("+"), reader.live.root) for each in (*entries, *reader.packages))
    return [source.name for source in sources if source.kind == "local"]


def _add(reader: MachineReader, path: str, *, is_code: bool) -> None:
    name = os.path.basename(path)
    is_merged = name in files.EXTENSION_CONFIG_FILES and not reader.dotfiles.hold(path)
    reader.files.add_file(path, whole=not is_merged, is_among_code=is_code)
    if not (is_code or name in files.EXTENSION_CONFIG_FILES or name in _KNOWN):
        reader.capture.defaults.append(("files", reader.files.name_of(path)))


def _add_neighbours(reader: MachineReader, loaded_from: list[str]) -> None:
    """Extensions keep their JSON config in `~/.pi` too. Whatever else is there is only named."""
    others = []
    for entry in _neighbours(reader.live):
        is_code = any(folders.is_within(path, entry.path) for path in loaded_from)
        if is_code or _is_json_file(entry):
            _add(reader, entry.path, is_code=is_code)
        elif entry.name not in INPUT_FILES and not reader.dotfiles.hold(entry.path):
            others.append(entry.name)
    if others:
        message = f"beside the agent directory, ~/.pi holds {', '.join(others)}"
        hint = "if an extension reads one, see `reconcile init --print files/~/.pi/NAME`"
        reader.capture.skip("not-captured", ("files",), message, hint)


SECTION = Section(
    "files",
    claims,
    Spelling(
        capture,
        copies_files=True,
        comment="Relative targets are inside the agent directory.",
        keys_of=lambda address: (*address[:2], "merge", *address[2:]) if address[2:] else address,
        offers=lambda context: [*live_items(context), *_loose_items(context)],
        declaration=lambda _context, address, _copy, path: (address, {"source": path}),
        shortened=_with_exclusions,
        comment_in_project="Relative targets are inside .pi.",
        summary=lambda things: listed(list(things), 6),
    ),
    Inspecting(describe=descriptions.file_entry),
    live_items=live_items,
    can_stop_pi=_changes_code,
    names_source=lambda keys: keys[1:2] in (("source",), ("exclude",)),
)
