"""Writing pi.lock, and keeping it in step with an edit of the profile."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict

from reconciler.documents.values import carry
from reconciler.editing.files import ProfileFiles, is_downloaded
from reconciler.editing.session import Editing
from reconciler.engine.machine.fence import disk_for, require_writable
from reconciler.engine.model.location import Location, Target
from reconciler.pi.install.trees import Tree
from reconciler.pi.sources import Source
from reconciler.planning import lock
from reconciler.profile.layers import YamlValue
from reconciler.profile.lockfile import Lock, Locks, lock_key, lock_path, read_lock
from reconciler.sections import packages
from reconciler.sections.context import Network
from reconciler.sections.model_servers import Server, declared_in, pin_of
from reconciler.servers.listing import Models
from reconciler.system.errors import ReconcileError


def save_lock(target: Target, path: str, old: Lock | None, new: Lock) -> None:
    """Make the change from `old` to `new`. Asking the remotes took time, so what was pinned meanwhile stays."""
    files = ProfileFiles(disk_for(target))
    require_writable(target, os.path.realpath(path))
    with suppress(ReconcileError):  # A damaged lock is written afresh.
        if now := read_lock(files.disk, path):
            new = Lock(**carry(asdict(old or Lock()), asdict(new), asdict(now), overrule=lambda _path: False))
    files.write(path, new.text().encode())
    files.save()


def lock_for(editing: Editing, written: YamlValue, key: str = "") -> str:
    """The lock in which the pin of a source belongs, or with a `key` that of a server's models.

    pi.local.yaml has its own beside it, which stays on this machine.
    """
    own = lock_path(written.layer.file)
    if written.layer.is_personal or (key or lock_key(written)) in _stored(editing, own).names:
        return own
    return lock_path(editing.selection.paths()[0])


@contextmanager
def _changing(editing: Editing, path: str) -> Iterator[Lock]:
    """A change creates the lock where there is none."""
    stored = _stored(editing, path)
    before = stored.text()
    yield stored
    if (after := stored.text()) != before:
        editing.files.write(path, after.encode())


def pin(editing: Editing, written: YamlValue, version: str) -> None:
    with _changing(editing, lock_for(editing, written)) as stored:
        stored.pins_for(written)[lock_key(written)] = version


def pin_models(editing: Editing, server: Server, models: Models | None) -> None:
    if server.written and models is not None:
        with _changing(editing, lock_for(editing, server.written, server.lock_key)) as stored:
            stored.models[server.lock_key] = server.chosen(models)


def pin_tree(editing: Editing, written: YamlValue, tree: Tree | None) -> None:
    """No lock is created."""
    if tree is not None and _can_write(editing, path := lock_for(editing, written)):
        with _changing(editing, path) as stored:
            stored.trees[written.value] = tree


def tree_for(editing: Editing, written: YamlValue, release: Source) -> Tree | None:
    if release not in editing.trees:
        offline = editing.request.network is Network.OFFLINE
        editing.trees[release] = lock.tree_for(written, release, editing.request.target, afresh=False, offline=offline)
    return editing.trees[release]


def pin_missing_trees(editing: Editing, sources: Iterable[YamlValue]) -> None:
    locks = locks_now(editing)
    for written in sources:
        release = locks.release_of(written)
        if release and locks.tree_of(written) is None and _can_write(editing, lock_for(editing, written)):
            pin_tree(editing, written, tree_for(editing, written, release))


def floating_now(editing: Editing) -> lock.Floating:
    return lock.floating_in(editing.files.preview(), editing.selection)


def has_lock(editing: Editing) -> bool:
    """Whether the profile has a pi.lock that we can write."""
    return _can_write(editing, lock_path(editing.selection.paths()[0]))


def _can_write(editing: Editing, path: str) -> bool:
    return not is_downloaded(path) and editing.files.read(path) is not None


def follow_edit(editing: Editing) -> None:
    """Pin what floats at `editing.versions`, and drop the pins that the edit left unused. No lock is created."""
    paths = dict.fromkeys(lock_path(layer.file) for layer in editing.profile.layers)
    if not (writable := [path for path in paths if _can_write(editing, path)]):
        return
    before, now = lock.floating_in(editing.live.sources, editing.selection), floating_now(editing)
    if has_lock(editing):
        locks = locks_now(editing)
        for key, written in now.items():
            if key in editing.versions and not locks.pin_of(written):
                pin(editing, written, editing.versions[key])
        # A lock from an earlier release stays without trees, since one tree would make it stale for lack of the rest.
        if not before.from_npm or locks.pins_trees():
            with suppress(ReconcileError):  # The plan then says what the lock lacks.
                pin_missing_trees(editing, [each for key, each in now.from_npm.items() if key not in before.from_npm])
        if _stored(editing, lock_path(editing.selection.paths()[0])).models:
            _narrow_model_pins(editing)
    for path in writable:
        stored = _stored(editing, path)
        unused = lock.unused_pins(editing.files.preview(), stored, now, path)
        if unused := unused and unused - lock.unused_pins(editing.live.sources, stored, before, path):
            editing.files.write(path, stored.without(unused).text().encode())


def follow_keep(editing: Editing) -> list[Location]:
    """Pin what has come to float at the version that is installed here. Returns pi's entries that the pins rewrite."""
    before, rewritten = dict(lock.floating_in(editing.live.sources, editing.selection).items()), []
    for key, written in floating_now(editing).items() if has_lock(editing) else ():
        if key not in before and (version := lock.version_here(written, editing.live.target)):
            editing.versions[key] = version
            if isinstance(written.value, str):
                rewritten.append(packages.ROOT.below(packages.identity_of(editing.context, written), "source").location)
    follow_edit(editing)
    return rewritten


def _narrow_model_pins(editing: Editing) -> None:
    """`remove` excludes a discovered model, and the others stay as they were pinned."""
    pinnable = (server for server in declared_in(editing.profile) if server.is_pinnable)
    old = {(server.name, server.url): server for server in pinnable}
    for server in declared_in(editing.context_now().profile):
        before = old.get((server.name, server.url)) if server.is_pinnable else None
        if before and before.lock_key != server.lock_key:
            pin_models(editing, server, pin_of(before, editing.loaded.locks))


def locks_now(editing: Editing) -> Locks:
    return Locks(editing.files.preview(), editing.selection.paths()[:1], editing.profile.layers)


def _stored(editing: Editing, path: str) -> Lock:
    return read_lock(editing.files.preview(), path) or Lock()
