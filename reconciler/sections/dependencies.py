"""The `dependencies` section: npm packages that extensions, skills and local packages need beside them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import takewhile

from reconciler.capture.copies import MachineReader
from reconciler.capture.tree import Capture
from reconciler.documents.values import MISSING, Json, as_map
from reconciler.engine.installers.dependencies import INPUT_FILES, state_for
from reconciler.engine.model import contents
from reconciler.engine.model.claims import Blocker, Claim, Conditions, Mode
from reconciler.engine.model.location import Kind, Location
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.pi.install import node_modules
from reconciler.pi.install.node_modules import CODE_SUFFIXES, FOLDER, MANIFEST
from reconciler.pi.locate import read_manifest
from reconciler.pi.resource_kinds import KINDS
from reconciler.profile.layers import YamlValue
from reconciler.sections import packages
from reconciler.sections.context import Context
from reconciler.sections.future_files import FutureFiles
from reconciler.sections.policy.resources import may_install_in
from reconciler.sections.resources.sources import expand, is_glob
from reconciler.sections.section import Section, Spelling, always, at_the_top
from reconciler.system import folders
from reconciler.system.errors import Notice, ReconcileError, failure
from reconciler.system.wording import counted


def claims(context: Context) -> Iterator[Claim]:
    future = FutureFiles(context)
    wanted: dict[str, YamlValue] = {}
    for item in context.profile.items("dependencies"):
        with context.reporting(("dependencies",), item.origin):
            for folder in _folders_of(context, future, item):
                if may_install_in(context, _name_of(context, folder), item, wanted.get(folder)):
                    wanted[folder] = item
    places = set()
    for folder, item in wanted.items():
        address = ("dependencies", _name_of(context, folder))
        places.update(future.places_for_packages(folder))
        if context.wants(address, item):
            with context.reporting(address, item.origin):
                for place in future.places_for_packages(folder):
                    yield from _claim(context, future, address, place, item)
    _warn_of_undeclared(context, future, places)


def _name_of(context: Context | MachineReader, folder: str) -> str:
    return "." if folder == context.live.root else folders.contract_home(context.live.file_key(folder))


def _folders_of(context: Context, future: FutureFiles, item: YamlValue) -> list[str]:
    path, package = item.get("path") or item, item.get("package")
    if isinstance(item.value, dict) and ("path" in item.value) == ("package" in item.value):
        raise failure("invalid-profile", "give exactly one of path and package")
    if package:
        source = packages.lasting_source(context, packages.source_of(package))
        if source.kind != "local":
            raise failure("invalid-profile", "this takes a local package; pi installs the dependencies of the others")
        return [source.name]
    if path.value.startswith("$"):
        raise failure("invalid-profile", "a path expands only a leading `~/`")
    pattern = context.resolve(path.value)
    if not is_glob(path.value) or future.has_manifest(pattern):
        return [pattern]
    # Only the item is a glob. The folder that it starts from may have any name.
    base = next(
        each for each in (context.root, folders.home(), folders.root_of(pattern)) if folders.is_within(pattern, each)
    )
    parts = os.path.relpath(pattern, base).split("/")
    declared = [each for each in future.declared_folders() if _matches(parts, os.path.relpath(each, base).split("/"))]
    present = expand(context.live.disk, base, "/".join(parts))
    return [
        each for each in sorted({*declared, *present}) if future.has_manifest(each) and FOLDER not in each.split("/")
    ]


def _matches(pattern: list[str], names: list[str]) -> bool:
    if not pattern or not names:
        return not names and set(pattern) <= {"**"}
    if pattern[0] == "**":
        return _matches(pattern[1:], names) or _matches(pattern, names[1:])
    return fnmatchcase(names[0], pattern[0]) and _matches(pattern[1:], names[1:])


def _claim(
    context: Context, future: FutureFiles, address: tuple[str, str], folder: str, item: YamlValue
) -> Iterator[Claim]:
    inputs = {name: future.content(f"{folder}/{name}") for name in INPUT_FILES}
    blocker = None
    if (manifest := inputs[MANIFEST]) is None:
        message = f"{folders.contract_home(folder)} has no package.json"
        hint = "declare that file too, under `files`; or, if the folder has been dropped, take this item out"
        blocker = Blocker(Notice("no-package-json", message, address, item.origin, hint))
    elif not node_modules.asks_for_anything(node_modules.parse_manifest(manifest)):
        return
    scripts = item.get("scripts")
    state = state_for(inputs, scripts=bool(scripts and scripts.value))
    location = Location(Kind.DEPENDENCIES, context.live.file_key(folder))
    yield Claim(address, location, state, item.origin, item.layer.rank, conditions=Conditions(blocker=blocker))


def _warn_of_undeclared(context: Context, future: FutureFiles, declared: set[str]) -> None:
    """An extension that imports a package which nothing installs keeps pi from starting."""
    lacking_by_folder: dict[str, list[str]] = {}
    for address, (origin, files) in future.extensions().items():
        code = [path for path in files if path.endswith(CODE_SUFFIXES) and f"/{FOLDER}/" not in path]
        start = os.path.commonpath([os.path.dirname(path) for path in code]) if code else "/"
        for folder in takewhile(
            lambda each: each != folders.home() and not folders.is_root(each), folders.upwards(start)
        ):
            if folder not in lacking_by_folder:
                lacking_by_folder[folder] = [] if folder in declared else _listed_in(future, folder)
            listed = [name for name in lacking_by_folder[folder] if not future.has_module(start, name)]
            if listed and (
                names := node_modules.imported_among(listed, (future.content(each) or b"" for each in code))
            ):
                message = f"it imports {', '.join(names)}, which nothing installs, so pi will not load it"
                hint = f'add `dependencies: ["{_name_of(context, folder)}"]` to the profile'
                context.warnings.append(Notice("missing-dependencies", message, address, origin, hint))
                break


def _listed_in(future: FutureFiles, folder: str) -> list[str]:
    with suppress(ReconcileError, OSError):
        return list(node_modules.required(node_modules.parse_manifest(future.content(f"{folder}/{MANIFEST}") or b"{}")))
    return []


def without_installed_code(claims: list[Claim]) -> list[Claim]:
    """A source may have a node_modules of its own. Where we install the dependencies, it is not copied or linked."""
    installed = tuple(f"{each.location.file}/{FOLDER}/" for each in claims if each.location.kind is Kind.DEPENDENCIES)

    def is_installed(claim: Claim) -> bool:
        leads_there = contents.is_link(claim.value) and f"{claim.value.detail}/" in installed
        return leads_there or claim.location.file.startswith(installed)

    return [claim for claim in claims if not is_installed(claim)] if installed else claims


def in_declared_folders(claims: list[Claim]) -> list[Claim]:
    """The claims, without those for dependencies in the user's own folders, which must not shield them from `exact`."""
    declared = {claim.location.file for claim in claims if claim.location.file.endswith(MANIFEST)}
    return [
        claim
        for claim in claims
        if claim.location.kind is not Kind.DEPENDENCIES or f"{claim.location.file}/{MANIFEST}" in declared
    ]


def without_swept_folders(claims: list[Claim], removals: list[Claim]) -> list[Claim]:
    """A glob may match a folder of the user's that `exact` or `absent` is about to delete."""
    going = {each.location.file for each in removals if each.value is MISSING and each.mode is Mode.ABSENT}

    def goes(location: Location) -> bool:
        manifest = f"{location.file}/{MANIFEST}"
        return location.kind is Kind.DEPENDENCIES and any(folders.is_within(manifest, each) for each in going)

    return [claim for claim in claims if not goes(claim.location)] if going else claims


def capture(reader: MachineReader) -> None:
    """Declare each captured folder whose package.json is in use: it was installed, or pi's own folders hold it."""
    root = reader.live.root
    around = [os.path.dirname(root)] if root == folders.usual_agent_dir() else []
    for folder in around:
        if node_modules.asks_for_anything(read_manifest(folder)):
            for name in INPUT_FILES:
                if reader.live.disk.is_file(f"{folder}/{name}"):
                    reader.files.add_file(f"{folder}/{name}", whole=True)
    local = [os.path.normpath(folders.expand_home(name)) for name in reader.packages if folders.is_anchored(name)]
    captured = [os.path.dirname(path) for path in reader.files.live_paths() if os.path.basename(path) == MANIFEST]
    for folder in dict.fromkeys(captured + [each for each in local if reader.live.disk.is_dir(f"{each}/{FOLDER}")]):
        manifest = read_manifest(folder)
        holds_extensions = folder in (*around, root, f"{root}/extensions", *local)
        is_extension = os.path.dirname(folder) == f"{root}/extensions"
        is_skill = reader.live.disk.is_file(f"{folder}/{SKILL_FILE}")
        is_in_use = holds_extensions or is_extension or is_skill or reader.live.disk.is_dir(f"{folder}/{FOLDER}")
        if is_in_use and node_modules.asks_for_anything(manifest):
            name = _name_of(reader, folder)
            item = {"path": name, "scripts": True} if node_modules.has_install_scripts(folder) else name
            reader.capture.put("dependencies", name, item)


def _shortened(captured: Capture, _spelt: Json, _folder: str) -> list[Json]:
    """Those of skills and extensions become a glob, so that one which is later removed leaves no line behind."""
    resources = {
        f"{as_map(copy.item).get('into', kind.folder)}/{copy.below}"
        for kind in KINDS
        for copy in captured.tree.get(kind.section, {}).values()
    }
    items: list[Json] = []
    for name, item in captured.tree["dependencies"].items():
        parent = os.path.dirname(name)
        if item == name and name in resources and not is_glob(parent):
            item = f"{parent}/*"
        if item not in items:
            items.append(item)
    return sorted(items, key=lambda item: isinstance(item, dict))  # One with options overrides the glob before it.


SECTION = Section(
    "dependencies",
    claims,
    Spelling(
        capture,
        is_list=at_the_top,
        comment="npm installs what the package.json in each of these folders needs.",
        name_of_item=lambda _context, _folder, item: as_map(item).get("path", item),
        shortened=_shortened,
        summary=lambda things: f"the dependencies of {counted(len(things), 'folder')}",
    ),
    compiles_last=True,
    needs_restart=True,
    can_stop_pi=always,
    names_source=lambda keys: keys[1:] == ("package",),
)
