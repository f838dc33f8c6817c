"""`extends` from git: finding a base's commit as a git source's is found, and keeping it inside its repository."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from reconciler import git
from reconciler.disk import Disk
from reconciler.documents.values import KeyPath
from reconciler.engine.machine.live import EmptyMachine
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Target
from reconciler.engine.model.ownership import Ownership
from reconciler.pi.resource_kinds import KINDS
from reconciler.planning.selection import Selection
from reconciler.profile.layers import Profile, YamlValue, repository_url
from reconciler.profile.loading import EVERY_SETUP
from reconciler.profile.lockfile import Locks
from reconciler.sections import packages
from reconciler.sections.context import Context, Network
from reconciler.sections.registry import SECTIONS, load_profile
from reconciler.sections.resources import sources
from reconciler.system import folders
from reconciler.system.errors import Notice, ReconcileError, failure

_RESOURCES = {kind.section for kind in KINDS}


class Bases:
    """The remote bases of one profile. What it has found, and its warnings, are in `commits` and `warnings`."""

    def __init__(
        self, disk: Disk, selection: Selection, network: Network = Network.UNNEEDED, ledger: Ledger | None = None
    ) -> None:
        self.disk, self.selection, self.network, self.ledger = disk, selection, network, ledger or Ledger()
        self.commits: dict[str, str] = {}
        self.warnings: list[Notice] = []

    @cached_property
    def _context(self) -> Context:
        locks, nowhere = Locks(self.disk, self.selection.paths()), EmptyMachine(Target.agent(os.devnull))
        context = Context(Profile([]), nowhere, self.ledger, Ownership(), locks, self.network)
        context.checkout, context.commits, context.warnings = self.selection.checkout, self.commits, self.warnings
        return context

    def find(self, item: YamlValue) -> str | None:
        """The folder of the base's commit; None where it is not in the cache and may not be fetched."""
        require_no_local_repository(item)
        return sources.checkout(self._context, item, ("extends",))

    def cached(self) -> "Bases":
        """Bases that keep to the same commits and fetch nothing, for looking at other machines' overlays."""
        other = Bases(self.disk, self.selection)
        other.commits.update(self.commits)
        return other


def fetch_missing(disk: Disk, selection: Selection, *, offline: bool) -> list[Notice]:
    """Bring the bases of every overlay into the cache. Returns a warning for each that cannot be reached."""
    bases = Bases(disk, selection, Network.OFFLINE if offline else Network.IF_MISSING)

    def find(item: YamlValue) -> str | None:
        try:
            return bases.find(item)
        except ReconcileError as error:
            if error.notices[0].code not in ("git-fetch", "offline"):
                raise
            message = f"the profile is checked without this base: {error}"
            bases.warnings.append(Notice("git-fetch", message, ("extends",), item.origin))
            return None

    with suppress(ReconcileError):  # The plan meets the same errors, and reports them with all the others.
        load_profile(disk, selection.paths(), lambda _when: True, selection.name_of, find, setup=EVERY_SETUP)
    return bases.warnings


def require_no_local_repository(item: YamlValue) -> None:
    base = item.layer.base
    is_from_afar = base is not None and git.Remote(base.url).needs_network
    if is_from_afar and not git.Remote(repository_url(item)).needs_network:
        raise failure("outside-repository", "a base from git cannot name a repository on this machine")


def ways_out(disk: Disk, profile: Profile) -> Iterator[Notice]:
    """Someone else's repository must not copy this machine's files, nor leave pi pointing into the cache."""
    for layer in profile.layers:
        if layer.base is None or layer.imported:
            continue
        for name, section in YamlValue(layer, layer.root).fields().items():
            if name not in SECTIONS:
                continue
            for keys, parent, written in _texts_in(section):
                try:
                    _check_text(disk, name, keys, parent, written, layer.base.folder)
                except ReconcileError as error:
                    yield from (each._replace(address=(name,), origin=written.origin) for each in error.notices)
        if trust := YamlValue(layer, layer.root).get("trust"):
            for folder, decision in trust.fields().items():
                if folders.is_within(decision.resolve(folder), layer.base.folder):
                    yield _into_the_cache(folder)._replace(address=("trust",), origin=decision.origin)


def _texts_in(parent: YamlValue, keys: KeyPath = ()) -> Iterator[tuple[KeyPath, YamlValue, YamlValue]]:
    for key, node in parent.node.children.items():
        child = YamlValue(parent.layer, node)
        if isinstance(child.value, str):
            yield (*keys, key), parent, child
        else:
            yield from _texts_in(child, (*keys, key))


def _check_text(
    disk: Disk, section: str, keys: KeyPath, parent: YamlValue, written: YamlValue, repository: str
) -> None:
    text = written.value
    if keys[-1] == "fromFile" and folders.is_within(written.resolve(text), repository):
        raise ReconcileError(_into_the_cache(text))
    is_exclusion = keys[1:2] == ("exclude",) or (text.startswith("!") and section in _RESOURCES and len(keys) == 1)
    if is_exclusion or not SECTIONS[section].names_source(keys):
        return
    if keys[-1] == "git":
        require_no_local_repository(parent)
    elif section in ("packages", "dependencies"):
        if (source := packages.source_of(written)).kind == "local":
            _require_all_inside(disk, source.name, repository)
    elif not parent.get("git"):
        for path in (written.resolve(text), *sources.expand(disk, written.layer.folder, text)):
            _require_all_inside(disk, path, repository)


def _require_all_inside(disk: Disk, path: str, repository: str) -> None:
    """The path itself, and all that the links below it lead to."""
    unread, seen = [path], set()
    while unread:
        path = unread.pop()
        sources.require_inside(disk, path, repository)
        if disk.is_dir(path) and (real := disk.real_path(path)) not in seen:
            seen.add(real)
            unread += [entry.path for entry in disk.listing(path) if entry.is_symlink() or entry.is_dir()]


def _into_the_cache(path: str) -> Notice:
    message = f"{path} would point into the download cache, since this file comes from git"
    return Notice("invalid-profile", message, hint="write an absolute path, or start it with ~/")
