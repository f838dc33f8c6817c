"""Writing pi.lock, and keeping it in step with an edit of the profile."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict

from reconciler.documents.values import carry
from reconciler.editing.files import ProfileFiles, is_downloaded
from reconciler.editing.session import Editing, context_now
from reconciler.engine.machine.fence import disk_for, require_writable
from reconciler.engine.model.location import Location, Target
from reconciler.planning import lock
from reconciler.profile.layers import YamlValue
from reconciler.profile.lockfile import NAME, Lock, Locks, lock_key, lock_path, read_lock
from reconciler.sections import packages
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
    if written.layer.is_personal or lock_key(written) in _stored(editing, own).pins_for(written):
        return own
    return lock_path(editing.selection.paths()[0])


def pin(editing: Editing, written: YamlValue, version: str) -> None:
    """Creates the lock where there is none."""
    path = lock_for(editing, written)
    stored = _stored(editing, path)
    if stored.pins_for(written).get(lock_key(written)) != version:
        stored.pins_for(written)[lock_key(written)] = version
        editing.files.write(path, stored.text().encode())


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
    path = lock_path(editing.selection.paths()[0])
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
            del stored.pins_for(written)[key]
            editing.files.write(path, stored.text().encode())
    # `floating_now` leaves out the servers, and pi.local.yaml, whose pins lie beside it.
    if has_lock(editing) and _stored(editing, path := lock_path(editing.selection.paths()[0])).models:
        _narrow_model_pins(editing)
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
    return bool(Locks(editing.files.preview(), editing.selection.paths()[:1], editing.profile.layers).pin_of(written))


def _stored(editing: Editing, path: str) -> Lock:
    return read_lock(editing.files.preview(), path) or Lock()
