"""What in a profile floats, whether pi.lock pins it, and writing that file."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from reconciler import folders
from reconciler.errors import Notice, ReconcileError
from reconciler.pi.resource_kinds import KINDS
from reconciler.profile.layers import YamlValue
from reconciler.profile.loading import load_profile
from reconciler.profile.lockfile import Lock, git_key, lock_path, read_lock
from reconciler.progress import Progress
from reconciler.sections.packages import source_of
from reconciler.sections.resources.sources import expand, repository_url
from reconciler.workflows.selection import Selection


class Floating(NamedTuple):
    packages: dict[str, YamlValue]
    git: dict[str, YamlValue]


def floating_in(selection: Selection) -> Floating:
    """In every overlay, since one lock serves all machines; but not in the personal layer."""
    from reconciler.git import is_commit

    profile = load_profile(selection.paths(), lambda _when: True, selection.name_of)
    sources = (item.get("source") or item for item in profile.items("packages"))
    items = (item for kind in KINDS for item in profile.items(kind.section) if item.get("git"))
    return Floating(
        {written.value: written for written in sources if not source_of(written).is_exact},
        {
            git_key(item.value["git"], item.value.get("ref")): item
            for item in items
            if not is_commit(item.value.get("ref"))
        },
    )


def lock_faults(selection: Selection, lock: Lock, *, exact: bool) -> Iterator[Notice]:
    """Each pin that is missing. An `exact` lock holds no unused one either."""
    hint = "run `reconcile lock`, and commit the result"
    floating = floating_in(selection)
    for wanted, pinned in ((floating.packages, lock.packages), (floating.git, lock.git)):
        for name, written in wanted.items():
            if name not in pinned:
                yield Notice("stale-lock", f"pi.lock does not pin {name}", (), written.origin, hint)
    for name in sorted(_unused(lock, floating, lock_path(selection.paths()[0]))) if exact else ():
        yield Notice("stale-lock", f"pi.lock pins {name}, which no profile beside it uses", hint=hint)


def write_lock(selection: Selection, *, update: bool, progress: Progress) -> tuple[str, Lock | None, Lock]:
    """Return the path, any sound old lock, and the new one. Without `update`, what is pinned already stays."""
    path = lock_path(selection.files[0])
    try:
        stored = read_lock(path)
    except ReconcileError as error:
        if not update or error.notices[0].code == "newer-state":
            raise
        stored = None
    old, floating = stored or Lock(), floating_in(selection)
    unused = _unused(old, floating, path)
    new = Lock(*({name: pin for name, pin in pins.items() if name not in unused} for pins in (old.packages, old.git)))
    for wanted, pins, resolve in (
        (floating.packages, new.packages, _resolve_package),
        (floating.git, new.git, _resolve_ref),
    ):
        for name, written in wanted.items():
            if name in pins and not update:
                continue
            try:
                with progress(f"Resolving {name}"):
                    pins[name] = resolve(written)
            except ReconcileError as error:
                raise ReconcileError(*(notice._replace(origin=written.origin) for notice in error.notices)) from None
    if new != stored:
        with open(os.path.realpath(path) + ".new", "w", encoding="utf-8") as file:
            file.write(new.text())
        os.replace(file.name, os.path.realpath(path))
    return path, stored, new


def _unused(lock: Lock, floating: Floating, path: str) -> set[str]:
    names = {*lock.packages, *lock.git}.difference(*floating)
    for other in _floating_nearby(os.path.dirname(path)) if names else ():
        names.difference_update(*other)
    return names


def _floating_nearby(folder: str) -> Iterator[Floating]:
    """The other profiles in a folder, and the layers one level below it, share its lock."""
    for pattern in ("*.yaml", "*.yml", "*/*.yaml", "*/*.yml"):
        for file in expand(folder, pattern):
            with suppress(ReconcileError):
                yield floating_in(Selection((file,)))


def _resolve_ref(item: YamlValue) -> str:
    from reconciler.git import Remote

    return Remote(repository_url(item)).fetch(item.value.get("ref"))


def _resolve_package(written: YamlValue) -> str:
    from reconciler.git import Remote
    from reconciler.pi import npm

    source = source_of(written)
    if source.kind == "git":
        return Remote(source.clone_url).fetch(source.wanted)
    return npm.resolve(source.alias_of or source.name, source.wanted, [folders.data_dir()])
