"""What a capture points to or depends on, and does not bring: the next machine will lack it."""

import glob
import os
import re
from collections.abc import Iterator

from reconciler.capture.copies import MachineReader
from reconciler.capture.machine_state import INSTALLED, LOGINS
from reconciler.capture.tree import Capture, Copy, Merge, walk
from reconciler.disk import REAL
from reconciler.documents.values import Json, as_map
from reconciler.engine.installers import INSTALLERS
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Kind, Location
from reconciler.pi import discovery, files
from reconciler.pi.install import node_modules
from reconciler.pi.install.node_modules import CODE_SUFFIXES, FOLDER, MANIFEST
from reconciler.pi.locate import read_manifest
from reconciler.pi.sources import parse_source
from reconciler.system import folders
from reconciler.system.errors import Address, Notice
from reconciler.system.wording import listed

# These warnings are about something that the profile names, and that only this machine has.
_GAP_CODES = (
    *("local-package", "package-missing", "outside-path", "dead-path", "machine-path"),
    *("outside-link", "git-ignored", "local-changes", "outside-import"),
)
PUSH_THE_WORK = "push that work and name its commit in the package's source, or keep it as a patch"


def name_gaps(reader: MachineReader) -> None:
    capture = reader.capture
    brought = [copy.live_path(path) for copy in capture.copies for path in copy.contents]
    merged = [name for name, entry in as_map(capture.tree.get("files")).items() if isinstance(entry, Merge)]
    brought += [folders.absolute(name, reader.live.root) for name in merged]
    packages = _check_local_packages(reader, brought)
    _check_clones(reader)
    _check_dependencies(reader, brought, packages)
    _check_paths_in_settings(reader, brought)
    if not capture.is_project:  # What a project's extension imports travels with the repository.
        _name_outside_imports(reader, brought)
    for address, value in walk(capture.tree):
        if address[0] != "packages" and not isinstance(value, dict) and _names_home(value):
            message = "names this machine's home folder, in a place where `~` would not work"
            hint = "where the home folder differs, set it in an overlay or in pi.local.yaml"
            capture.warnings.append(Notice("machine-path", message, address, hint=hint))


def gaps_of(capture: Capture) -> list[Notice]:
    """Each thing that the next machine will lack, with what to do about it."""
    gaps = [*capture.skipped, *filter(is_gap, capture.warnings)]
    if logins := [name for name, kind in capture.passed_over.items() if kind == LOGINS]:
        message = f"your logins ({', '.join(logins)}), which are secret"
        gaps.append(Notice("secret", message, hint="log in again there, with /login in pi"))
    return [gap._replace(hint=gap.hint or "put it right here and capture it again, or set it up there") for gap in gaps]


def is_gap(warning: Notice) -> bool:
    return warning.code in _GAP_CODES


def _is_brought(path: str, brought: list[str]) -> bool:
    return any(folders.is_within(each, path) for each in brought)


def _check_local_packages(reader: MachineReader, brought: list[str]) -> dict[str, str]:
    """Returns the source of each local package by its folder. One among the dotfiles is named from the profile."""
    sources = {}
    for identity, fields in as_map(reader.capture.tree.get("packages")).items():
        source = parse_source(identity, reader.live.root)
        if source.kind != "local" or not os.path.exists(source.name):
            continue
        if reader.capture.is_project or not _is_brought(source.name, brought):
            if reader.dotfiles.top and folders.is_within(source.name, reader.dotfiles.top):
                relative = os.path.relpath(source.name, reader.dotfiles.folder)
                fields["source"] = relative if relative.startswith("../") else f"./{relative}".removesuffix("/.")
            else:
                message = "is a local package outside the agent directory, so its code is not captured"
                hint = "put it at the same path there, or move it beside the profile, or name it as a git: package"
                reader.capture.warnings.append(Notice("local-package", message, ("packages", identity), hint=hint))
        elif folders.is_within(source.name, reader.live.root) and reader.live.root != folders.usual_agent_dir():
            message = "is named by its path in this agent directory, which is not the usual one"
            hint = "use the same agent directory there, or set the package's path in an overlay"
            reader.capture.warnings.append(Notice("machine-path", message, ("packages", identity), hint=hint))
        sources[source.name] = fields["source"]
    return sources


def _check_clones(reader: MachineReader) -> None:
    for identity in as_map(reader.capture.tree.get("packages")):
        if work := INSTALLERS[Kind.PACKAGE].local_work(reader.live, Location(Kind.PACKAGE, identity), Ledger()):
            message = f"its clone holds work that is not captured: {listed(work, 5)}"
            reader.capture.warnings.append(Notice("local-changes", message, ("packages", identity), hint=PUSH_THE_WORK))


def _check_dependencies(reader: MachineReader, brought: list[str], packages: dict[str, str]) -> None:
    """Dependencies go with their package.json, and installed code that none of them brings back is named."""
    capture, restored = reader.capture, set()
    for name, item in list(as_map(capture.tree.get("dependencies")).items()):
        folder = folders.absolute(name, reader.live.root)
        if folder not in packages and f"{folder}/{MANIFEST}" not in brought:
            capture.remove(("dependencies", name))
            continue
        restored.add(f"{folder}/{FOLDER}")
        if packages.get(folder, "").startswith("."):
            scripts = {"scripts": True} if as_map(item).get("scripts") else {}
            capture.put("dependencies", name, {"package": packages[folder], **scripts})
    for name, kind in capture.passed_over.items():
        path = folders.absolute(name, reader.live.root)
        is_pis = name in files.INSTALLED_BY_PI
        if kind == INSTALLED and not is_pis and path not in restored and _is_in_use(path):
            message = f"{folders.contract_home(path)} is installed code, which the profile does not install"
            capture.skip("not-captured", ("files", name), message, "install it again there")


def _is_in_use(path: str) -> bool:
    """A node_modules that only holds what its package.json wants for development is not missed."""
    return os.path.basename(path) != FOLDER or not os.path.isfile(f"{os.path.dirname(path)}/{MANIFEST}")


def _check_paths_in_settings(reader: MachineReader, brought: list[str]) -> None:
    settings = as_map(reader.capture.tree.get("settings"))
    for key in files.RESOURCE_ARRAYS:
        for entry in discovery.entries_of(list(as_map(settings.get(key)))):
            path = folders.absolute(entry, reader.live.root)
            if reader.capture.is_project and folders.is_within(path, reader.live.target.project):
                continue  # It travels with the repository.
            if entry[0] not in "!+-" and os.path.exists(path) and not _is_brought(path, brought):
                address: Address = ("settings", key, entry)
                message = "lies outside the agent directory, so what it holds is not captured"
                name = reader.files.name_of(path)
                hint = f"put it at the same path there, or see `reconcile init --print files/{name}`"
                reader.capture.warnings.append(Notice("outside-path", message, address, hint=hint))


def _names_home(value: Json) -> bool:
    if isinstance(value, list | dict):
        return any(map(_names_home, value.values() if isinstance(value, dict) else value))
    home = folders.home().rstrip("/")
    return bool(home) and isinstance(value, str) and bool(re.search(rf"(?<![\w.]){re.escape(home)}(?![\w.-])", value))


def _name_outside_imports(reader: MachineReader, brought: list[str]) -> None:
    """What a captured extension imports from outside the capture. Without it, pi would not start on the next machine.

    A recent pi resolves an import from a file's real path. So an extension that is linked from its own repository may
    use anything there, and its copy may not.
    """
    # An import may name a folder, leave the suffix out, or say `.js` for `.ts`.
    reachable = {os.path.splitext(path)[0] for path in brought} | {os.path.dirname(path) for path in brought}
    for name, copy in as_map(reader.capture.tree.get("extensions")).items():
        if not isinstance(copy, Copy):
            continue
        lacking: list[str] = []
        for path, content in copy.contents.items():
            if path.endswith(CODE_SUFFIXES) and not content.link and not re.search(r"\.(test|spec)\.\w+$", path):
                file = copy.live_path(path)
                lacking += _lacking_files(file, content.data, reachable)
                lacking += _lacking_packages(file, content.data, os.path.dirname(reader.live.root))
        if lacking:
            message = (
                f"it imports {', '.join(dict.fromkeys(lacking))}, which its copy will not find, so pi will not start"
            )
            hint = "move that into the extension's folder, or install its repository as a package; else leave it out"
            reader.capture.warnings.append(Notice("outside-import", message, ("extensions", name), hint=hint))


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
            REAL.exists(f"{each}/{FOLDER}/{name}") or name in node_modules.required(read_manifest(each))
            for each in around
        )
        if not is_provided and node_modules.is_found_from(REAL, os.path.dirname(os.path.realpath(file)), name):
            yield name
