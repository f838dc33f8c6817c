"""Writing pi.lock, and keeping it in step with an edit of the profile."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict

from reconciler.documents.values import carry
from reconciler.editing.files import ProfileFiles, is_downloaded
from reconciler.editing.session import Editing, context_now
from reconciler.engine.machine.fence import disk_for, require_writable
from reconciler.engine.model.location import Location, Target
from reconciler.pi.install.trees import Tree
from reconciler.pi.sources import Source
from reconciler.planning import lock
from reconciler.profile.layers import YamlValue
from reconciler.profile.lockfile import NAME, Lock, Locks, lock_key, lock_path, read_lock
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


def lock_for(editing: Editing, written: YamlValue) -> str:
    """The lock in which a source's pin belongs. pi.local.yaml has its own beside it, which stays on this machine."""
    own = os.path.join(os.path.dirname(written.layer.file), NAME)
    stored = _stored(editing, own)
    if written.layer.is_personal or lock_key(written) in (*stored.pins_for(written), *stored.trees):
        return own
    return lock_path(editing.selection.paths()[0])


def pin(editing: Editing, written: YamlValue, version: str) -> None:
    """Creates the lock where there is none."""
    path = lock_for(editing, written)
    stored = _stored(editing, path)
    if stored.pins_for(written).get(lock_key(written)) != version:
        stored.pins_for(written)[lock_key(written)] = version
        editing.files.write(path, stored.text().encode())


def tree_for(editing: Editing, written: YamlValue, release: Source) -> Tree | None:
    if release not in editing.trees:
        offline = editing.request.network is Network.OFFLINE
        editing.trees[release] = lock.tree_for(written, release, editing.request.target, afresh=False, offline=offline)
    return editing.trees[release]


def pin_tree(editing: Editing, written: YamlValue, tree: Tree | None) -> None:
    """No lock is created."""
    path = lock_for(editing, written)
    if tree is not None and _can_write(editing, path):
        stored = _stored(editing, path)
        stored.trees[written.value] = tree
        editing.files.write(path, stored.text().encode())


def pin_missing_trees(editing: Editing, sources: Iterable[YamlValue]) -> None:
    locks = locks_now(editing)
    for written in sources:
        release = locks.release_of(written)
        if release and locks.tree_of(written) is None and _can_write(editing, lock_for(editing, written)):
            pin_tree(editing, written, tree_for(editing, written, release))


def from_npm_now(editing: Editing) -> list[YamlValue]:
    return list(lock.floating_in(editing.files.preview(), editing.selection).from_npm.values())


def _pin_new_trees(editing: Editing) -> None:
    """A lock from an earlier release stays without trees, since one tree would make it stale for lack of the rest."""
    if not (now := from_npm_now(editing)):
        return
    before = lock.floating_in(editing.live.sources, editing.selection).from_npm
    if not before or locks_now(editing).pins_trees():
        with suppress(ReconcileError):  # The plan then says what the lock lacks.
            pin_missing_trees(editing, [written for written in now if written.value not in before])


def lock_for_models(editing: Editing, server: Server) -> str:
    """As `lock_for`, for a server's models."""
    assert server.written
    own = os.path.join(os.path.dirname(server.written.layer.file), NAME)
    if server.written.layer.is_personal or server.lock_key in _stored(editing, own).models:
        return own
    return lock_path(editing.selection.paths()[0])


def pin_models(editing: Editing, server: Server, models: Models | None) -> None:
    path = lock_for_models(editing, server)
    stored = _stored(editing, path)
    if models is not None and stored.models.get(server.lock_key) != server.chosen(models):
        stored.models[server.lock_key] = server.chosen(models)
        editing.files.write(path, stored.text().encode())


def floating_now(editing: Editing) -> dict[str, YamlValue]:
    """The sources without an exact version, by `lock_key`, with the changes so far."""
    return dict(lock.floating_in(editing.files.preview(), editing.selection).items())


def has_lock(editing: Editing) -> bool:
    """Whether the profile has a pi.lock that we can write."""
    return _can_write(editing, lock_path(editing.selection.paths()[0]))


def _can_write(editing: Editing, path: str) -> bool:
    return not is_downloaded(path) and editing.files.read(path) is not None


def follow_edit(editing: Editing, before: Mapping[str, YamlValue], versions: Mapping[str, str]) -> None:
    """Pin what has come to float, at `versions`, and drop the pins that the edit left unused. No lock is created."""
    now = floating_now(editing)
    for key, written in now.items():
        if key in versions and has_lock(editing) and not is_pinned(editing, written):
            pin(editing, written, versions[key])
    for key, written in before.items():
        path = lock_for(editing, written)
        if key in now or is_downloaded(path) or key not in (stored := _stored(editing, path)).pins_for(written):
            continue
        # Other profiles share the lock.
        is_unused = key in lock.unused_pins(editing.files.preview(), stored, lock.Floating({}, {}), path)
        if is_unused:
            editing.files.write(path, stored.without({key}).text().encode())
    # `floating_now` leaves out the servers, exact versions, and pi.local.yaml, whose pins lie beside it.
    if has_lock(editing):
        _pin_new_trees(editing)
        if _stored(editing, lock_path(editing.selection.paths()[0])).models:
            _narrow_model_pins(editing)
    shared = (layer for layer in editing.profile.layers if not layer.is_personal)
    for path in dict.fromkeys(lock_path(layer.file) for layer in shared):
        if _can_write(editing, path) and ((stored := _stored(editing, path)).models or stored.trees):
            _drop_newly_unused(editing, path)
    if any(layer.is_personal for layer in editing.profile.layers):
        _drop_newly_unused(editing, os.path.join(os.path.dirname(editing.personal_layer().file), NAME))


def follow_keep(editing: Editing, before: Mapping[str, YamlValue]) -> list[Location]:
    """Pin what has come to float at the version that is installed here. Returns pi's entries that the pins rewrite."""
    new = {key: written for key, written in floating_now(editing).items() if key not in before}
    versions = {key: version for key in new if (version := lock.version_here(new[key], editing.live.target))}
    follow_edit(editing, before, versions)
    identities = [packages.identity_of(editing.context, new[key]) for key in versions if has_lock(editing)]
    return [packages.ROOT.below(identity, "source").location for identity in identities]


def _narrow_model_pins(editing: Editing) -> None:
    """`remove` excludes a discovered model, and the others stay as they were pinned."""
    pinnable = (server for server in declared_in(editing.profile) if server.is_pinnable)
    old = {(server.name, server.url): server for server in pinnable}
    for server in declared_in(context_now(editing).profile):
        before = old.get((server.name, server.url)) if server.is_pinnable else None
        if before and before.lock_key != server.lock_key:
            pin_models(editing, server, pin_of(before, editing.loaded.locks))


def _drop_newly_unused(editing: Editing, path: str) -> None:
    stored, nothing = _stored(editing, path), lock.Floating({}, {})
    unused = lock.unused_pins(editing.files.preview(), stored, nothing, path)
    if dropped := unused - lock.unused_pins(editing.live.sources, stored, nothing, path):
        editing.files.write(path, stored.without(dropped).text().encode())


def is_pinned(editing: Editing, written: YamlValue) -> bool:
    return bool(locks_now(editing).pin_of(written))


def locks_now(editing: Editing) -> Locks:
    return Locks(editing.files.preview(), editing.selection.paths()[:1], editing.profile.layers)


def _stored(editing: Editing, path: str) -> Lock:
    return read_lock(editing.files.preview(), path) or Lock()
