"""Which of a clone's changed files belong to the profile, and so may be committed."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from reconciler.capture.claude import found as claude
from reconciler.capture.trees import is_litter
from reconciler.disk import LARGEST_FILE, REAL, Disk, trail
from reconciler.disk.overlay import Overlay
from reconciler.editing.init.reading import machine_reader
from reconciler.engine.machine.live import EmptyMachine, Live
from reconciler.engine.model.ledger import Ledger, Tenure
from reconciler.engine.model.location import FILE_KINDS, Target
from reconciler.engine.store.project_state import state_of
from reconciler.git.clone import Blob, Clone
from reconciler.planning.plan import prepare
from reconciler.planning.planned import Request
from reconciler.planning.setups import each_setup
from reconciler.planning.validate import validate
from reconciler.profile.loading import display_name
from reconciler.sections.context import Context, Network
from reconciler.system import folders, setups
from reconciler.system.errors import Address, Notice, Origin, ReconcileError


class _Noting(Overlay):
    """Notes each file whose content is read."""

    def __init__(self, base: Disk) -> None:
        super().__init__(base)
        self.files: set[str] = set()

    def read_with_mode(self, path: str, limit: int = LARGEST_FILE, *, follow: bool = True) -> tuple[bytes, int] | None:
        self.files.add(self.real_path(path))
        return super().read_with_mode(path, limit, follow=follow)


def read_among(paths: list[str], request: Request, disk: Disk = REAL) -> tuple[list[str], list[Context]]:
    """Those of these real paths that the profile reads, on this machine or another, and each setup as compiled.

    An invalid profile raises.
    """
    noting, request = _Noting(disk), replace(request, network=Network.UNNEEDED, personal=False)
    if not request.target.project:  # A commit is of the whole profile, whichever setup it was made for.
        request = replace(request, target=Target.agent(setups.main_of(request.target.agent_dir)))

    def compiled(request: Request) -> list[Context]:
        return [prepare(request, Ledger(), EmptyMachine(request.target, noting)).context]

    with trail.Trail() as looked_at:
        main, others = each_setup(request, compiled, lambda _errors: [])
        contexts = [*main, *chain(*others.values())]
        with suppress(ReconcileError):  # An error in another machine's overlay need not stop this one.
            validate(replace(request, network=Network.OFFLINE), noting)
    for layer in (layer for context in contexts for layer in context.profile.layers):
        noting.read_or_empty(f"{layer.folder}/{claude.record_name(layer)}")  # The next import will, on any machine.
    links = {disk.real_path(path, follow=False) for path, _ in looked_at.signatures if disk.is_link(path)}
    # We read nothing of a local package or of a linked skill, and pi reads all of it.
    copies = (copy for context in contexts for each in context.copies.values() for copy in each)
    copied = {disk.real_path(copy.source) for copy in copies if copy.source}
    whole = {disk.real_path(path) for context in contexts for path in context.named_sources} - copied

    def is_in_a_whole(path: str) -> bool:
        folder = next((each for each in folders.upwards(path) if each in whole), None)
        return folder is not None and not any(map(is_litter, path.removeprefix(folder).split("/")))

    return [path for path in paths if path in noting.files or path in links or is_in_a_whole(path)], contexts


def files_to_commit(clone: Clone, changed: dict[str, str], request: Request) -> dict[str, str]:
    """The part of `changed` that the profile reads. A deleted file counts if the last commit's profile read it.

    It raises if one of them seems to hold a secret, before git has stored any.
    """
    names, committed = {os.path.join(clone.top, name): name for name in changed}, clone.files_in(clone.id_of("HEAD"))
    disk = _without_our_copies(clone.top, request.target)
    ours, now = read_among([path for path in names if os.path.lexists(path)], request, disk)
    _require_no_secret(clone, {path: committed.get(names[path]) for path in ours}, request)
    if deleted := [path for path in names if not os.path.lexists(path)]:
        as_committed = disk_with(clone, {names[path]: committed.get(names[path]) for path in (*ours, *deleted)}, disk)
        try:
            gone, before = read_among(deleted, request, as_committed)
        except ReconcileError:
            gone, before = [], []
        _require_not_wiped(before, now)
        ours += gone
    return {names[path]: changed[names[path]] for path in ours}


def _require_not_wiped(before: list[Context], now: list[Context]) -> None:
    """Where pi's folders are links into the clone, a wipe empties the profile. No other machine would apply that."""

    def things(contexts: list[Context]) -> set[Address]:
        return {claim.address[:2] for context in contexts for claim in context.compiled}

    gone = Counter(address[:1] for address in things(before) - things(now))
    known = {notice.message for context in before for notice in context.warnings}
    for notice in (notice for context in now for notice in context.warnings):
        if notice.code == "no-match" and notice.message not in known and gone[notice.address] > 1:
            hint = f"`git restore` brings them back; to drop {gone[notice.address]} of them, take this item out"
            raise ReconcileError(notice._replace(message=f"{notice.message}, so nothing was committed", hint=hint))


def _without_our_copies(top: str, target: Target) -> Overlay:
    """Where pi's folder lies in the clone, a glob also matches what we installed there. No other clone has that."""
    root, entries = Live(target).real_root, state_of(target).load_ledger()[0].entries
    copies = (
        entry.linked_to or os.path.join(root, location.file)
        for location, entry in entries.items()
        if location.kind in FILE_KINDS and entry.tenure is Tenure.CREATED
    )
    return Overlay.with_files(REAL, dict.fromkeys(path for path in copies if folders.is_within(path, top)))


def disk_with(clone: Clone, blobs: Mapping[str, Blob | None], base: Disk = REAL) -> Overlay:
    """The disk as it would be with these files checked out, or deleted."""
    files = {
        os.path.join(clone.top, name): (clone.read(blob) or b"", int(blob.mode, 8) & 0o777) if blob else None
        for name, blob in blobs.items()
        if blob is None or blob.is_file
    }
    return Overlay.with_files(base, files)


def _require_no_secret(clone: Clone, committed: Mapping[str, Blob | None], request: Request) -> None:
    """What a file's last commit holds already, its owner has let pass."""
    if not committed:
        return
    live, ledger = Live(request.target), state_of(request.target).load_ledger()[0]
    screen, errors = machine_reader(live, ledger, live.pi).values.screen, []
    for path, blob in committed.items():
        data = b"" if REAL.is_link(path) or REAL.is_dir(path) else REAL.read(path) or b""
        if claude.is_record(path):  # Its checksums can stand beside names such as `api-key`.
            data = re.sub(rb'"[0-9a-f]{64}"', b'""', data)
        found = set(screen.secrets_in(path, data))
        if found and found - set(screen.secrets_in(path, clone.read(blob) or b"")):
            origin = Origin(display_name(path), screen.first_line(path, data))
            hint = "take it out, or pass it with `fromEnv`; if it holds none, commit that file yourself"
            errors.append(Notice("secret", "seems to hold a secret, so nothing was committed", (), origin, hint))
    if errors:
        raise ReconcileError(*errors)
