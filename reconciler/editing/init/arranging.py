"""Where a capture's files lie beside the profile: in the user's dotfiles where they are there already."""

import os

from reconciler.capture.copies import MachineReader
from reconciler.capture.tree import CopiedFile, Copy, walk
from reconciler.disk import REAL
from reconciler.documents.parsing import SIZE_LIMIT, decode
from reconciler.editing.init.writing import length_of
from reconciler.pi import files
from reconciler.profile.imports import IMPORTABLE, read_import
from reconciler.sections.registry import SECTION_OF_FILE
from reconciler.system import folders
from reconciler.system.errors import Address, Origin, ReconcileError, lies_in
from reconciler.system.wording import listed

_LONG = 30  # lines of YAML


def use_dotfiles(reader: MachineReader) -> None:
    capture, dotfiles = reader.capture, reader.dotfiles
    for address, copy in list(walk(capture.tree)):
        place = dotfiles.place_of(copy) if isinstance(copy, Copy) else None
        if place is None:
            continue
        if not _is_in_a_clone(reader, address, copy):
            capture.remove(address)
            continue
        copy.contents = {place + path[len(copy.path) :]: content for path, content in copy.contents.items()}
        copy.path, copy.is_in_place = place, True
        if copy.below and not f"/{place}".endswith(f"/{copy.below}"):
            # It has another name there, and only `files` can give a copy a name of its own.
            capture.remove(address)
            copy.below = ""
            capture.put("files", reader.files.name_of(copy.origin), copy)
    for address, copy in walk(capture.tree):
        if isinstance(copy, Copy):
            _warn_of_links_out(reader, address, copy)


def _is_in_a_clone(reader: MachineReader, address: Address, copy: Copy) -> bool:
    """A source that git ignores whole would stop every apply from a clone. One that it ignores in part is named."""
    ignored = [file for file in map(copy.live_path, copy.contents) if reader.dotfiles.ignore(file)]
    if not ignored:
        return True
    is_whole = len(ignored) == len(copy.contents)
    what = listed(list(map(folders.contract_home, [copy.origin] if is_whole else ignored)), 1)
    hint = "to take it along, add it with `git add --force`" + (", and declare it" if is_whole else "")
    note = reader.capture.skip if is_whole else reader.capture.warn
    note("git-ignored", address, f"git ignores {what}, so a clone will lack it", hint)
    return not is_whole


def _warn_of_links_out(reader: MachineReader, address: Address, copy: Copy) -> None:
    """A link that is among the dotfiles already stays, and no copy takes its place."""
    dotfiles = reader.dotfiles
    if not dotfiles.top:
        return
    for path in copy.contents:
        there = f"{dotfiles.folder}/{path}"
        if os.path.exists(there) and not dotfiles.hold(there):
            message = f"{path} leads out of this folder, to {folders.contract_home(os.path.realpath(there))}"
            hint = "put that at the same path there, or move it in here"
            reader.capture.warn("outside-link", address, message, hint)
            return


def choose_imports(reader: MachineReader, folder: str) -> None:
    """Import each of pi's files that lies among the dotfiles, and a copy of a long models.json."""
    capture, dotfiles = reader.capture, reader.dotfiles
    for file in IMPORTABLE:
        origin = reader.live.path(file)
        is_in_place = dotfiles.hold(origin) and not dotfiles.ignore(origin)
        is_long = file == files.MODELS and length_of(capture, SECTION_OF_FILE[file]) > _LONG
        path = dotfiles.relative(os.path.realpath(origin)) if is_in_place else file
        is_free = is_in_place or (is_long and not os.path.lexists(f"{folder}/{path}"))
        if is_free and path.lower().endswith(file) and (data := _data_if_it_travels(reader, file)):
            capture.imports[file] = Copy(origin, path, {path: CopiedFile(data, False)}, path, is_in_place=is_in_place)


def _data_if_it_travels(reader: MachineReader, file: str) -> bytes | None:
    """Its content, if the file as it is says just what was captured from it, and holds no secret."""
    capture, origin, parts = reader.capture, reader.live.path(file), IMPORTABLE[file]
    try:
        read_import(REAL, origin, file, Origin(file))
    except ReconcileError:
        return None
    data = REAL.read(origin, SIZE_LIMIT) or b""
    is_whole = not any(lies_in(notice.address, part) for notice in capture.skipped for part in parts)
    # A path into the home folder is written with `~` in a profile, and one of our key files as its `fromEnv`.
    names_this_machine = folders.home() in decode(data) or any(
        address[-1] == "fromEnv" and lies_in(address, part) for address, _ in walk(capture.tree) for part in parts
    )
    is_safe = is_whole and not names_this_machine and not reader.values.screen.in_file(origin, data)
    return data if is_safe and any(map(capture.has, parts)) else None
