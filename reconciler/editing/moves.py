"""One update, and making it in the profile and its lock."""

from collections.abc import Sequence
from typing import NamedTuple

from reconciler import git
from reconciler.documents.yaml_editor import Append, Set
from reconciler.editing import pinning
from reconciler.editing.files import is_downloaded, keys_of
from reconciler.editing.outdated import Tracked
from reconciler.editing.releases import Releases
from reconciler.editing.session import Editing
from reconciler.sections import pin
from reconciler.sections.packages import source_of
from reconciler.system.errors import ReconcileError, failure


class Move(NamedTuple):
    tracked: Tracked
    version: str  # Or a commit.
    spec: str | None = None  # What the profile is to say. Without it, only the lock moves.


def moves_for(tracked: Tracked, releases: Releases, *, latest: bool) -> list[Move]:
    """The best first. The second is for when the first does not work."""
    moves = []
    if latest and releases.spec and tracked.written:
        moves.append(Move(tracked, releases.latest, releases.spec))
    if tracked.floats and releases.wanted != tracked.current:
        moves.append(Move(tracked, releases.wanted))
    return moves


def make(editing: Editing, moves: Sequence[Move]) -> None:
    floating = pinning.floating_now(editing)
    for move in moves:
        try:
            _make(editing, move)
        except ReconcileError as error:
            raise ReconcileError(*(each._replace(address=move.tracked.address) for each in error.notices)) from None
    pinning.follow_edit(editing, floating, {})


def _make(editing: Editing, move: Move) -> None:
    for written in move.tracked.written:
        layer, section = editing.writable(written.layer), move.tracked.address[0]
        if move.spec is None:
            pinning.pin(editing, written, move.version)
        elif move.tracked.address == pin.ADDRESS:
            editing.files.edit(layer, Set(pin.ADDRESS, move.spec))
        elif section == "packages":
            text = source_of(written).at(move.spec)
            is_in_place = layer is written.layer
            editing.files.edit(layer, Set(keys_of(written), text) if is_in_place else Append((section,), text))
            new = written.standing_for(text)._replace(layer=layer)
            if not source_of(new).is_exact:
                pinning.pin(editing, new, move.version)
        elif is_downloaded(written.layer.file):
            hint = "run `reconcile update` in a clone of that repository, and push"
            raise failure("not-writable", "its `ref` is in a file that comes from git", hint=hint)
        else:
            editing.files.edit(layer, Set((*keys_of(written), "ref"), move.spec))
            if not git.is_commit(move.spec):
                pinning.pin(editing, written.standing_for(written.value | {"ref": move.spec}), move.version)
