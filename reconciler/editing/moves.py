"""One update, and making it in the profile and its lock."""

from collections.abc import Sequence
from typing import NamedTuple

from reconciler import git
from reconciler.documents.yaml_editor import Append, Set
from reconciler.editing import pinning
from reconciler.editing.declared import context_now
from reconciler.editing.files import is_downloaded, keys_of
from reconciler.editing.outdated import Tracked
from reconciler.editing.releases import Releases
from reconciler.editing.session import Editing
from reconciler.pi.resource_kinds import SKILLS
from reconciler.profile.layers import YamlValue, repository_url
from reconciler.sections import pin
from reconciler.sections.packages import source_of
from reconciler.sections.resources import sources
from reconciler.sections.resources.offers import Offer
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
        if written.get("git") and not is_downloaded(written.layer.file):
            _follow_skills(editing, written, move)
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


def _follow_skills(editing: Editing, item: YamlValue, move: Move) -> None:
    """Where the repository has moved all the skills that an item names, the item's `path` moves with them."""
    pattern, disk = item.value.get("path"), editing.live.sources
    if not pattern or SKILLS.section not in keys_of(item)[-2:]:
        return
    remote = git.Remote(repository_url(item))

    def offer_at(commit: str) -> Offer:
        root = remote.checkout(remote.known_commit(commit) or remote.fetch(commit, [move.tracked.current]))
        return Offer(disk, root, root, context_now(editing).version)

    def names_in(offer: Offer) -> list[str]:
        paths = filter(offer.is_inside, sources.expand(disk, offer.start, pattern))
        return [each.name for path in paths for each in SKILLS.candidates(disk, path, False)]

    new = offer_at(move.version)
    if names_in(new):
        return
    old = move.tracked.current and remote.known_commit(move.tracked.current)
    if place := new.new_place_of(pattern, names_in(offer_at(old)) if old else ()):
        editing.files.edit(item.layer, Set((*keys_of(item), "path"), place))
