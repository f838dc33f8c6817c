"""What is behind, moving it in the profile and its lock, and finding the updates that a real pi accepts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from multiprocessing.pool import ThreadPool
from typing import NamedTuple

from reconciler import git
from reconciler.documents.yaml_edits import Set
from reconciler.editing import pinning
from reconciler.editing.editor import declare
from reconciler.editing.files import is_downloaded
from reconciler.editing.session import Editing
from reconciler.engine.model.ownership import Subset
from reconciler.pi.install.trees import Tree, releases
from reconciler.pi.resource_kinds import KINDS, SKILLS
from reconciler.planning.lock import tree_for, version_here
from reconciler.profile.layers import YamlValue, keys_of, repository_url
from reconciler.profile.lockfile import exact_release, lock_key
from reconciler.sections import model_servers
from reconciler.sections.context import Context
from reconciler.sections.evidence import UNCONFIRMED
from reconciler.sections.model_servers import Keys, Server, Trust, keys_for
from reconciler.sections.packages import source_of
from reconciler.sections.registry import SECTIONS, git_items_in
from reconciler.sections.resources import selection, sources
from reconciler.sections.resources.offers import Offer
from reconciler.sections.upstream import Releases, Tracked, of_git
from reconciler.servers.listing import summary
from reconciler.system.errors import Address, Notice, ReconcileError, failure
from reconciler.system.progress import Progress
from reconciler.workflows.verify import verify

_AT_ONCE = 8


class Survey(NamedTuple):
    answers: list[tuple[Tracked, Releases]]
    errors: list[Notice]

    @property
    def behind(self) -> list[tuple[Tracked, Releases]]:
        return [(each, found) for each, found in self.answers if not each.current == found.wanted == found.latest]


def tracked_by(editing: Editing) -> list[Tracked]:
    """What this machine's layers declare. Bases and resources may share a git source, so those are taken together."""
    context = editing.context_now()
    version_of = partial(_version_of, context)
    own = (each for section in SECTIONS.values() for each in section.spelling.tracked(context, version_of))
    return [*own, *_git_sources(context, editing.progress)]


def _version_of(context: Context, floating: YamlValue) -> str | None:
    return context.locks.pin_of(floating) or version_here(floating, context.live.target)


def tracked_servers(editing: Editing) -> Iterator[Tracked]:
    """One on loopback is left out, since each run takes its newest list."""
    context = editing.context_now()

    def ask(server: Server, keys: Keys) -> Releases:
        return Releases(now := summary(model_servers.chosen_now(server, keys)), now)

    for server in () if context.project else model_servers.declared_in(context.profile):
        if server.is_pinnable and server.written and context.wants(server.address, server.written):
            models, keys = model_servers.current(server, context.locks), keys_for(server, context.live, Trust.LOOKUP)
            current = None if models is None else summary(models)
            yield Tracked((server.address,), server.url, (server.written,), current, True, partial(ask, server, keys))


def survey(tracked: Sequence[Tracked], progress: Progress) -> Survey:
    """Ask all remotes side by side. One that fails is among the errors, and the rest are answered."""
    result = Survey([], [])
    with ThreadPool(_AT_ONCE) as pool:  # Unlike an executor's, its threads do not hold up Ctrl-C.
        pending = [pool.apply_async(each.ask) for each in tracked]
        for number, (each, answer) in enumerate(zip(tracked, pending, strict=True), 1):
            try:
                with progress(f"Asking about {each.source} ({number} of {len(tracked)})"):
                    result.answers.append((each, answer.get()))
            except ReconcileError as error:
                origin = each.written[0].origin if each.written else None
                result.errors.extend(notice._replace(address=each.address, origin=origin) for notice in error.notices)
    return result


def _git_sources(context: Context, progress: Progress) -> Iterator[Tracked]:
    items: dict[str, list[YamlValue]] = {}
    names: dict[str, list[Address]] = {}
    sections: dict[str, str] = {}
    for section, from_git in (by_section := git_items_in(context.profile)).items():
        for item in from_git:
            items.setdefault(lock_key(item), []).append(item)
            sections.setdefault(lock_key(item), section)
    for kind in (kind for kind in KINDS if by_section[kind.section]):
        with progress(f"Reading the {kind.section} that come from git"):
            picks = selection.pick(context, kind).values()
        for each in picks:
            address = (kind.section, each.found.name)
            if each.repository and not each.is_shared and context.wants(address, each.item):
                names.setdefault(lock_key(each.item), []).append(address)
    for key, written in items.items():
        first, ref = written[0], written[0].value.get("ref")
        current = ref if git.is_commit(ref) else _version_of(context, first)
        addresses = tuple(names.get(key) or [(sections[key], key.removesuffix("#HEAD"))])
        ask = partial(of_git, repository_url(first), ref)
        yield Tracked(addresses, key.removesuffix("#HEAD"), tuple(written), current, not git.is_commit(ref), ask)


class Move(NamedTuple):
    tracked: Tracked
    version: str  # Or a commit.
    spec: str | None = None  # What the profile is to say. Without it, only the lock moves.
    tree: Tree | None = None  # What an npm package needs. It may be all that moves.


def moves_for(tracked: Tracked, found: Releases, *, latest: bool) -> list[Move]:
    """The best first. The second is for when the first does not work."""
    moves = []
    if latest and found.spec and tracked.written:
        moves.append(Move(tracked, found.latest, found.spec))
    if tracked.floats and found.wanted != tracked.current:
        moves.append(Move(tracked, found.wanted))
    return moves


def with_tree(editing: Editing, move: Move) -> Move:
    """The move, with the newest dependencies that its package allows."""
    written = move.tracked.written[0]
    release = exact_release(written, move.version) if move.tracked.is_package else None
    return move._replace(tree=tree_for(written, release, editing.request.target, afresh=True)) if release else move


def of_dependencies(editing: Editing, tracked: Tracked) -> list[Move]:
    """The move for a package that stays at its version, while something that it needs has a newer one."""
    if not tracked.is_package or not tracked.current:
        return []
    pinned = pinning.locks_now(editing).tree_of(tracked.written[0])
    if not pinned or is_downloaded(pinning.lock_for(editing, tracked.written[0])):
        return []
    move = with_tree(editing, Move(tracked, tracked.current))
    return [move] if move.tree and releases(move.tree).keys() != releases(pinned).keys() else []


def make(editing: Editing, moves: Sequence[Move]) -> None:
    for move in moves:
        try:
            _make(editing, move)
        except ReconcileError as error:
            raise ReconcileError(*(each._replace(address=move.tracked.address) for each in error.notices)) from None
    pinning.pin_missing_trees(editing, pinning.floating_now(editing).from_npm.values())
    pinning.follow_edit(editing)


def _make(editing: Editing, move: Move) -> None:
    for written in move.tracked.written:
        layer = editing.writable(written.layer, for_all=True)
        if written.get("git") and not is_downloaded(written.layer.file):
            _follow_skills(editing, written, move)
        if move.spec is None:
            if move.tracked.floats:
                pinning.pin(editing, written, move.version)
            pinning.pin_tree(editing, written, move.tree)
        elif move.tracked.is_package:
            text = source_of(written).at(move.spec)
            declare(editing, (*move.tracked.address, "source"), text, layer)
            new = written.standing_for(text)._replace(layer=layer)
            if not source_of(new).is_exact:
                pinning.pin(editing, new, move.version)
            pinning.pin_tree(editing, new, move.tree)
        elif not written.get("git"):
            declare(editing, move.tracked.address, move.spec, layer)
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
        return Offer(disk, root, root, editing.context_now().version)

    def names_in(offer: Offer) -> list[str]:
        paths = filter(offer.is_inside, sources.expand(disk, offer.start, pattern))
        return [each.name for path in paths for each in SKILLS.candidates(disk, path, False)]

    new = offer_at(move.version)
    if names_in(new):
        return
    old = move.tracked.current and remote.known_commit(move.tracked.current)
    if place := new.new_place_of(pattern, names_in(offer_at(old)) if old else ()):
        editing.files.edit(item.layer, Set((*keys_of(item), "path"), place))


class Prover:
    """`choices` holds, for each thing, its moves from the best down."""

    def __init__(self, editing: Editing, choices: Sequence[list[Move]]) -> None:
        self._editing, self._choices = editing, choices
        self.taken: list[Move] = []
        self.refused: list[tuple[Move, list[Notice]]] = []

    def prove(self) -> None:
        """All at once, so one trial is usually enough. A group that fails is halved until the faulty one is alone."""
        self._take(self._choices)
        if not self.taken and (errors := [each for each in self._without_updates if each.code != UNCONFIRMED]):
            message = "the profile fails `reconcile verify` without any update too, so none can be proved"
            raise ReconcileError(*errors, Notice("unproved", message, hint="--no-verify updates all the same"))

    def _take(self, group: Sequence[list[Move]], known_faults: list[Notice] | None = None) -> list[Notice]:
        """Returns the faults of the group as a whole."""
        best = [choice[0] for choice in group]
        faults = known_faults or self._faults_of(best)
        if not faults:
            self.taken += best
        elif len(group) > 1:
            half = len(group) // 2
            # If the first half passes, the second on top of it is the very trial that has just failed.
            self._take(group[half:], None if self._take(group[:half]) else faults)
        else:
            self.refused.append((best[0], faults))
            if group[0][1:]:
                self._take([group[0][1:]])
        return faults

    def _faults_of(self, more: list[Move]) -> list[Notice]:
        """What pi does not confirm even without the updates is not their fault."""
        names = more[0].tracked.source if len(more) == 1 else f"{len(more)} updates"
        faults = self._trial([*self.taken, *more], names)
        if errors := [each for each in faults if each.code != UNCONFIRMED]:
            return errors
        return [each for each in faults if each.address not in {old.address for old in self._without_updates}]

    @cached_property
    def _without_updates(self) -> list[Notice]:
        return self._trial([], "the profile as it is")

    def _trial(self, made: list[Move], what: str) -> list[Notice]:
        editing = self._editing
        # What is neither pinned nor installed has no version to stay at, so a trial that holds it back leaves it out.
        absent = [choice[0].tracked for choice in self._choices if choice[0].tracked.current is None]
        held = [each for each in absent if each.floats and all(move.tracked is not each for move in made)]
        subset = Subset.exactly(skip=(each.address for each in held if each.is_package))
        try:
            with editing.trying():
                make(editing, made)
                with editing.progress(f"Proving {what} on a real pi"):
                    verdict = verify(
                        replace(editing.request, subset=subset, applying=False), sources=editing.files.preview()
                    )
        except ReconcileError as error:
            return list(error.notices)
        return [each for each in verdict.faults if each.code != UNCONFIRMED or subset.covers(each.address)]
