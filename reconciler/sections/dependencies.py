"""The `dependencies` section: npm packages that extensions, skills and local packages need beside them."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import takewhile

from reconciler.capture.tree import Capture
from reconciler.capture.trees import INSTALLED
from reconciler.disk import REAL
from reconciler.documents.values import MISSING, Json, as_map
from reconciler.engine.model import contents
from reconciler.engine.model.claims import Blocker, Claim, Conditions, Mode
from reconciler.engine.model.location import Kind, Location
from reconciler.pi.files import INSTALLED_BY_PI
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.pi.install import node_modules
from reconciler.pi.install.node_modules import CODE_SUFFIXES, FOLDER, INPUT_FILES, MANIFEST
from reconciler.pi.resource_kinds import KINDS
from reconciler.pi.sources import parse_source
from reconciler.profile.layers import YamlValue
from reconciler.sections import packages
from reconciler.sections.context import Context
from reconciler.sections.future_files import FutureFiles
from reconciler.sections.policy.layers import may_install_in
from reconciler.sections.resources.sources import expand, is_glob
from reconciler.sections.section import MachineReader, Section, Spelling, always, at_the_top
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
    starts = (context.root, folders.home(), folders.root_of(pattern))
    base = next(each for each in starts if folders.is_within(pattern, each))
    parts = os.path.relpath(pattern, base).split("/")
    declared = [each for each in future.declared_folders() if _matches(parts, os.path.relpath(each, base).split("/"))]
    found = sorted({*declared, *expand(context.live.disk, base, "/".join(parts))})
    return [each for each in found if future.has_manifest(each) and FOLDER not in each.split("/")]


def _matches(pattern: list[str], names: list[str]) -> bool:
    if not pattern or not names:
        return not names and set(pattern) <= {"**"}
    if pattern[0] == "**":
        return _matches(pattern[1:], names) or _matches(pattern, names[1:])
    return fnmatchcase(names[0], pattern[0]) and _matches(pattern[1:], names[1:])


def _claim(
    context: Context, future: FutureFiles, address: tuple[str, str], folder: str, item: YamlValue
) -> Iterator[Claim]:
    from reconciler.engine.installers.dependencies import state_for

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
        for folder in takewhile(lambda each: each != folders.home(), folders.upwards(start)[:-1]):
            if folder not in lacking_by_folder:
                lacking_by_folder[folder] = [] if folder in declared else _listed_in(future, folder)
            listed = [name for name in lacking_by_folder[folder] if not future.has_module(start, name)]
            texts = (future.content(each) or b"" for each in code if listed)
            imported = {name for text in texts for name in node_modules.packages_imported_by(text)}
            if names := [name for name in listed if name in imported]:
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
        if node_modules.asks_for_anything(REAL.package_json(folder)):
            for name in INPUT_FILES:
                if reader.live.disk.is_file(f"{folder}/{name}"):
                    reader.files.add_file(f"{folder}/{name}", whole=True)
    local = [os.path.normpath(folders.expand_home(name)) for name in reader.packages if folders.is_anchored(name)]
    captured = [os.path.dirname(path) for path in reader.files.live_paths() if os.path.basename(path) == MANIFEST]
    for folder in dict.fromkeys(captured + [each for each in local if reader.live.disk.is_dir(f"{each}/{FOLDER}")]):
        manifest = REAL.package_json(folder)
        holds_extensions = folder in (*around, root, f"{root}/extensions", *local)
        is_extension = os.path.dirname(folder) == f"{root}/extensions"
        is_skill = reader.live.disk.is_file(f"{folder}/{SKILL_FILE}")
        is_in_use = holds_extensions or is_extension or is_skill or reader.live.disk.is_dir(f"{folder}/{FOLDER}")
        if is_in_use and node_modules.asks_for_anything(manifest):
            name = _name_of(reader, folder)
            item = {"path": name, "scripts": True} if node_modules.has_install_scripts(folder) else name
            reader.capture.put("dependencies", name, item)


def _name_gaps(reader: MachineReader) -> None:
    """Dependencies go with their package.json, and installed code that none of them brings back is named."""
    capture, root, restored = reader.capture, reader.live.root, set()
    sources = ((parse_source(name, root), fields) for name, fields in as_map(capture.tree.get("packages")).items())
    local = {source.name: fields["source"] for source, fields in sources if source.kind == "local"}
    for name, item in list(as_map(capture.tree.get("dependencies")).items()):
        folder = folders.absolute(name, root)
        if folder not in local and not reader.brings(f"{folder}/{MANIFEST}"):
            capture.remove(("dependencies", name))
            continue
        restored.add(f"{folder}/{FOLDER}")
        if local.get(folder, "").startswith("."):
            scripts = {"scripts": True} if as_map(item).get("scripts") else {}
            capture.put("dependencies", name, {"package": local[folder], **scripts})
    for name, kind in capture.passed_over.items():
        path = folders.absolute(name, root)
        # A node_modules that only holds what its package.json wants for development is not missed.
        is_unused = os.path.basename(path) == FOLDER and os.path.isfile(f"{os.path.dirname(path)}/{MANIFEST}")
        if kind == INSTALLED and not (name in INSTALLED_BY_PI or path in restored or is_unused):
            message = f"{folders.contract_home(path)} is installed code, which the profile does not install"
            capture.skip("not-captured", ("files", name), message, "install it again there")
    if not capture.is_project:  # What a project's extension imports travels with the repository.
        _name_outside_imports(reader)


def _name_outside_imports(reader: MachineReader) -> None:
    """What a captured extension imports from outside the capture. Without it, pi would not start on the next machine.

    A recent pi resolves an import from a file's real path. So an extension that is linked from its own repository may
    use anything there, and its copy may not.
    """
    # An import may name a folder, leave the suffix out, or say `.js` for `.ts`.
    reachable = {each for path in reader.brought for each in (os.path.splitext(path)[0], os.path.dirname(path))}
    for name, copy in as_map(reader.capture.tree.get("extensions")).items():
        lacking: list[str] = []
        for path, content in copy.contents.items():
            if path.endswith(CODE_SUFFIXES) and not content.link and not re.search(r"\.(test|spec)\.\w+$", path):
                file = copy.live_path(path)
                lacking += _lacking_files(file, content.data, reachable)
                lacking += _lacking_packages(file, content.data, os.path.dirname(reader.live.root))
        if names := ", ".join(dict.fromkeys(lacking)):
            message = f"it imports {names}, which its copy will not find, so pi will not start"
            hint = "move that into the extension's folder, or install its repository as a package; else leave it out"
            reader.capture.warn("outside-import", ("extensions", name), message, hint)


def _lacking_files(file: str, code: bytes, reachable: set[str]) -> Iterator[str]:
    for imported in node_modules.imports_in(code):
        if not imported.startswith(".") or FOLDER in imported.split("/"):
            continue
        from_copy = os.path.normpath(os.path.join(os.path.dirname(file), imported))
        if from_copy in reachable or os.path.splitext(from_copy)[0] in reachable:
            continue
        real = os.path.normpath(os.path.join(os.path.dirname(os.path.realpath(file)), imported))
        if os.path.exists(real) or glob.glob(glob.escape(os.path.splitext(real)[0]) + ".*"):
            yield folders.contract_home(real)


def _lacking_packages(file: str, code: bytes, top: str) -> Iterator[str]:
    """Those that Node finds here, though no folder from the file up to `top` has or lists them."""
    around = [folder for folder in folders.upwards(file)[1:-1] if folders.is_within(folder, top)]
    for name in node_modules.packages_imported_by(code):
        is_provided = any(
            REAL.exists(f"{each}/{FOLDER}/{name}") or name in node_modules.required(REAL.package_json(each))
            for each in around
        )
        if not is_provided and node_modules.find_from(REAL, os.path.dirname(os.path.realpath(file)), name):
            yield name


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
        name_gaps=_name_gaps,
        shortened=_shortened,
        summary=lambda things: f"the dependencies of {counted(len(things), 'folder')}",
    ),
    compiles_last=True,
    needs_restart=True,
    can_stop_pi=always,
    names_source=lambda keys: keys[1:] == ("package",),
)
