"""Capturing, under `files`, whatever lies in the agent directory and belongs to no other section."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress

from reconciler.capture.copies import EXTENSION_CONFIG_FILES, MachineReader, target_name
from reconciler.capture.machine_state import EMPTY, kind_of_state
from reconciler.capture.tree import Capture, Copy
from reconciler.capture.trees import is_litter, others_in
from reconciler.disk import Disk
from reconciler.documents.values import Json
from reconciler.engine.installers.dependencies import INPUT_FILES
from reconciler.engine.machine.live import Live
from reconciler.engine.model.claims import LiveItem
from reconciler.engine.model.location import Kind, Location
from reconciler.engine.store import project_ledger, project_state
from reconciler.pi import discovery, files, mcp
from reconciler.pi.resource_kinds import KINDS
from reconciler.pi.sources import parse_source
from reconciler.profile import lockfile
from reconciler.profile.loading import DEFAULT_FILE, PERSONAL_FILE
from reconciler.sections import instructions
from reconciler.sections.context import Context
from reconciler.system import folders
from reconciler.system.errors import ReconcileError

_OURS = ("setups", PERSONAL_FILE, DEFAULT_FILE, lockfile.NAME)
# People write these, and no extension keeps its state in them.
_KNOWN = (*discovery.INSTRUCTION_FILES, *INPUT_FILES, "tsconfig.json", "bin")


def capture(reader: MachineReader) -> None:
    root = reader.live.root
    for name in reader.targets:
        reader.files.add_file(folders.absolute(name, root))
    loaded_from = _paths_that_pi_loads(reader)
    for entry in loose_entries(reader.live, {*reader.keyed_documents, *instructions.captured_files(reader).values()}):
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


def loose_entries(live: Live, of_sections: Collection[str]) -> list[os.DirEntry[str]]:
    """What lies in the agent directory beside the files `of_sections`, the resources' folders and our own files."""
    handled = {*of_sections, *(kind.folder for kind in KINDS), *_OURS}
    if live.target.project:
        handled.update((project_ledger.NAME, project_state.ATTRIBUTES))
    return [entry for entry in live.disk.listing(live.root) if entry.name not in handled and not is_litter(entry.name)]


def loose_items(context: Context) -> Iterator[LiveItem]:
    """What a capture takes under `files`. These are no `live_items`, since `exact` must not delete them."""
    live = context.live
    loose = loose_entries(live, {*context.section_of_file, *instructions.files_for(live).values()})
    for entry in (*loose, *filter(is_json_file, neighbours(live))):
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


def with_exclusions(captured: Capture, spelt: Json, folder: str) -> Json:
    """What lies in the profile's folder already, and was not captured, no entry may take in."""
    for name, copy in captured.tree["files"].items():
        if isinstance(copy, Copy):
            others = others_in(folder, copy.path, [copy])
            spelt[name] = {"source": copy.path, "exclude": others} if others else {"source": copy.path}
    return spelt


def neighbours(live: Live) -> list[os.DirEntry[str]]:
    """What lies in `~/.pi` beside the agent directory, if that is in its usual place."""
    if live.root != folders.usual_agent_dir():
        return []
    entries = discovery.visible_entries(live.disk, os.path.dirname(live.root))
    return [entry for entry in entries if entry.path != live.root and entry.name not in _OURS]


def is_json_file(entry: os.DirEntry[str]) -> bool:
    return entry.name.endswith(".json") and os.path.isfile(entry.path)


def _paths_that_pi_loads(reader: MachineReader) -> list[str]:
    """Local packages, and the paths in the settings."""
    arrays = (reader.live.document(files.SETTINGS).get((key,)) for key in files.RESOURCE_ARRAYS)
    entries = [entry for array in arrays for entry in discovery.entries_of(array) if entry[0] not in "!-"]
    sources = (parse_source(each.removeprefix("+"), reader.live.root) for each in (*entries, *reader.packages))
    return [source.name for source in sources if source.kind == "local"]


def _add(reader: MachineReader, path: str, *, is_code: bool) -> None:
    name = os.path.basename(path)
    is_merged = name in EXTENSION_CONFIG_FILES and not reader.dotfiles.hold(path)
    reader.files.add_file(path, whole=not is_merged, is_among_code=is_code)
    if not (is_code or name in EXTENSION_CONFIG_FILES or name in _KNOWN):
        reader.capture.defaults.append(("files", reader.files.name_of(path)))


def _add_neighbours(reader: MachineReader, loaded_from: list[str]) -> None:
    """Extensions keep their JSON config in `~/.pi` too. Whatever else is there is only named."""
    others = []
    for entry in neighbours(reader.live):
        is_code = any(folders.is_within(path, entry.path) for path in loaded_from)
        if is_code or is_json_file(entry):
            _add(reader, entry.path, is_code=is_code)
        elif entry.name not in INPUT_FILES and not reader.dotfiles.hold(entry.path):
            others.append(entry.name)
    if others:
        message = f"beside the agent directory, ~/.pi holds {', '.join(others)}"
        hint = "if an extension reads one, see `reconcile init --print files/~/.pi/NAME`"
        reader.capture.skip("not-captured", ("files",), message, hint)
