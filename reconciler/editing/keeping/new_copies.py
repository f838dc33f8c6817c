"""Giving new files a place beside the profile: where an item of its own would match them, or else with a new line."""

import os
from itertools import takewhile

from reconciler.capture.tree import Copy
from reconciler.disk import Disk
from reconciler.disk.overlay import Overlay
from reconciler.documents.values import as_map
from reconciler.editing.keeping.drafts import LayerDraft
from reconciler.editing.keeping.model import Outcome, Wishes
from reconciler.editing.session import Editing
from reconciler.engine.machine.live import Live
from reconciler.profile.layers import Profile
from reconciler.profile.loading import display_name
from reconciler.sections.context import Context, Network
from reconciler.sections.json_values import value_of
from reconciler.sections.registry import SECTIONS
from reconciler.sections.resources.selection import is_excluded
from reconciler.sections.resources.sources import is_glob
from reconciler.system import folders
from reconciler.system.errors import Address, Notice


def take_copies(
    copies: dict[Address, Copy], editing: Editing, context: Context, draft: LayerDraft, wishes: Wishes, outcome: Outcome
) -> None:
    placed: dict[Address, tuple[Copy, str]] = {}
    for address, copy in copies.items():
        path = _place_for(context.disk, address, copy, draft)
        if obstacle := _obstacle(address, copy, os.path.join(draft.layer.folder, path), context, draft):
            (outcome.errors if wishes.names(address) else outcome.left).append(obstacle)
        else:
            _write(address, copy, os.path.join(draft.layer.folder, path), editing, outcome)
            placed[address] = copy, path
    matched = _targets_after(editing, context, {address[0] for address in placed if SECTIONS[address[0]].glob})
    for address, (copy, path) in placed.items():
        if copy.origin not in matched:
            _declare(address, copy, path, context, draft)
        outcome.taken.append(address)


def _place_for(disk: Disk, address: Address, copy: Copy, draft: LayerDraft) -> str:
    """Where a new copy goes, as a path from the profile's folder."""
    if copy.is_in_place or not copy.below:
        return copy.path
    for item in Profile([draft.layer]).items(address[0]):
        options = as_map(item.value) or {"path": item.value}
        pattern = options.get("path", "!")
        is_for_others = pattern.startswith("!") or options.keys() & {"git", "link", "name"}
        if is_for_others or options.get("into") != as_map(copy.item).get("into"):
            continue
        if options.get("tree"):
            return f"{pattern}/{copy.below}"
        is_a_collection = disk.is_dir(item.resolve(pattern)) and not SECTIONS[address[0]].is_whole(
            item.resolve(pattern)
        )
        if not copy.is_shared and (is_glob(pattern) or is_a_collection):
            folder = "/".join(takewhile(lambda part: not is_glob(part), pattern.split("/")))
            if not folder.startswith(("/", "~")):  # A folder elsewhere on this machine does not travel.
                return os.path.normpath(os.path.join(folder, os.path.basename(copy.below)))
    return f"files/{copy.path}" if copy.is_shared else copy.path


def _obstacle(address: Address, copy: Copy, destination: str, context: Context, draft: LayerDraft) -> Notice | None:
    if draft.layer.is_personal:
        message = f"it needs a place beside the profile, and {os.path.basename(draft.layer.file)} has none"
        hint = "add it in a clone of the profile's repository, or leave it undeclared: it stays as it is"
        return Notice("not-kept", message, address, hint=hint)
    if address[0] == "instructions" and value_of(context.profile.merged("instructions").get("block")):
        return Notice("not-kept", "the profile owns only a block of each such file, and the rest is yours", address)
    if os.path.lexists(destination) and not copy.is_in_place:
        message = f"the profile's folder has {display_name(destination)} already, and does not use it"
        return Notice("not-kept", message, address, hint="declare that with `reconcile add`, or move it away")
    if SECTIONS[address[0]].glob and _would_be_excluded(context, address[0], copy, os.path.normpath(destination)):
        hint = "to keep it, take that item out of the profile or make it narrower"
        return Notice("not-kept", "the profile leaves it out with a `!` item", address, hint=hint)
    return None


def _would_be_excluded(context: Context, section: str, copy: Copy, destination: str) -> bool:
    """An exclusion may be a glob, so it is tried as if the new files were there already."""
    paths = (os.path.realpath(destination + path[len(copy.path) :]) for path in copy.contents)
    disk = Overlay.with_files(context.disk, dict.fromkeys(paths, (b"", 0o644)))
    return is_excluded(disk, context, section, destination)


def _write(address: Address, copy: Copy, destination: str, editing: Editing, outcome: Outcome) -> None:
    """A link to a file becomes that file, which compares equal to it."""
    if copy.is_in_place:
        return
    for path, content in copy.contents.items():
        if os.path.isdir(copy.live_path(path)):
            message = f"{folders.contract_home(copy.live_path(path))} is a link to a folder"
            outcome.left.append(Notice("not-kept", message, address, hint="make that link in the profile yourself"))
        else:
            editing.files.write(destination + path[len(copy.path) :], content.data, executable=content.is_program)


def _targets_after(editing: Editing, context: Context, sections: set[str]) -> set[str]:
    """Where the resources lie that the profile's present lines match, once the new files are beside it."""
    live = Live(context.live.target, editing.files.preview())
    trial = Context(context.profile, live, context.ledger, context.ownership, context.locks, Network.UNNEEDED)
    trial.section_of_file, trial.version = context.section_of_file, context.version
    for name in sections:
        trial.compiled += SECTIONS[name].claims(trial)
    return trial.targets


def _declare(address: Address, copy: Copy, path: str, context: Context, draft: LayerDraft) -> None:
    section, into = SECTIONS[address[0]], as_map(copy.item).get("into")
    if address[0] == "files":
        draft.set(address, {"source": path})
    elif not section.glob:
        draft.set(address, path)
    elif copy.is_shared or (into and copy.needs_tree):  # Only `files` can put these at their very path.
        draft.set(("files", folders.contract_home(context.live.file_key(copy.origin))), {"source": path})
    else:
        draft.append(section.name, {"path": path, "into": into} if into else path)
