"""What in a profile floats, whether pi.lock pins it, and what that file should say."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain
from types import MappingProxyType
from typing import NamedTuple

from reconciler import git
from reconciler.disk import Disk
from reconciler.documents.parsing import SIZE_LIMIT
from reconciler.engine.machine.fence import disk_for
from reconciler.engine.machine.live import Live
from reconciler.engine.model.location import Target
from reconciler.engine.store.state import State
from reconciler.pi import files
from reconciler.pi.install import clones, npm, npm_store, packages, trees
from reconciler.pi.install.trees import Tree
from reconciler.pi.sources import Source, parse_source
from reconciler.planning.bases import Bases, require_no_local_repository
from reconciler.planning.planned import UNPINNED_TREE
from reconciler.planning.selection import Selection
from reconciler.profile.layers import YamlValue, repository_url
from reconciler.profile.loading import EVERY_SETUP, FindBase
from reconciler.profile.lockfile import NAME, Lock, Locks, exact_release, fits, git_key, lock_key, lock_path, read_lock
from reconciler.sections import model_servers
from reconciler.sections.context import Context
from reconciler.sections.model_servers import Server, Trust
from reconciler.sections.packages import declared, other_installer, source_of, sources_in
from reconciler.sections.registry import git_items_in, load_profile
from reconciler.sections.resources.sources import expand
from reconciler.system import setups
from reconciler.system.errors import Notice, ReconcileError
from reconciler.system.progress import Progress

_LOCK_IT = "run `reconcile lock`, and commit the result"


class Floating(NamedTuple):
    packages: dict[str, YamlValue]
    git: dict[str, YamlValue]
    servers: Mapping[str, Server] = MappingProxyType({})
    from_npm: Mapping[str, YamlValue] = MappingProxyType({})  # What these need floats, even at an exact version.
    is_whole: bool = True  # False where a base is not in the cache, so that what it names is unknown.

    def items(self) -> list[tuple[str, YamlValue]]:
        return [*self.packages.items(), *self.git.items()]


def floating_in(
    disk: Disk, selection: Selection, find_base: FindBase | None = None, setup: str = EVERY_SETUP
) -> Floating:
    """The sources without an exact version.

    Every overlay and setup counts, since one lock serves all machines. The personal layer does not.
    """
    find, found = find_base or Bases(disk, selection).find, []

    def find_and_note(item: YamlValue) -> str | None:
        found.append(folder := find(item))
        return folder

    profile = load_profile(disk, selection.paths(), lambda _when: True, selection.name_of, find_and_note, setup=setup)
    sources, items = sources_in(profile), chain(*git_items_in(profile).values())
    return Floating(
        {written.value: written for written in sources if not source_of(written).is_exact},
        {lock_key(item): item for item in items if not git.is_commit(item.value.get("ref"))},
        model_servers.to_pin_in(profile),
        {written.value: written for written in sources if trees.can_have_one(source_of(written))},
        all(found),
    )


def lock_faults(locks: Locks, bases: Bases, *, exact: bool) -> Iterator[Notice]:
    """Each pin that is missing or out of range. An `exact` lock holds no unused one either."""
    hint = _LOCK_IT
    disk, selection = bases.disk, bases.selection
    floating = floating_in(disk, selection, bases.find)
    for name, written in floating.items():
        if (pin := locks.pin_of(written)) is None:
            yield Notice("stale-lock", f"pi.lock does not pin {name}", (), written.origin, hint)
        elif _is_out_of_range(written, pin):
            yield Notice("stale-lock", f"pi.lock pins {name} at {pin}, outside its range", (), written.origin, hint)
    for server in floating.servers.values():
        if model_servers.pin_of(server, locks) is None:
            yield server.notice(f"pi.lock does not pin the models of {server.url}", hint, "stale-lock")
    if not exact:
        return
    path = lock_path(selection.paths()[0])
    for name in sorted(unused_pins(disk, locks.at(path) or Lock(), floating, path)):
        yield Notice("stale-lock", f"pi.lock pins {name}, which no profile beside it uses", hint=hint)


def tree_faults(context: Context) -> Iterator[Notice]:
    """For each package whose dependencies are not pinned, why. It is `stale-lock` where the lock should have them."""
    for identity, fields in declared(context).items():
        written, address = fields["source"], ("packages", identity)
        if written.layer.is_personal or not context.locks.release_of(written):
            continue
        tree, unpinned = context.locks.tree_of(written), "its checksum and its dependencies are not pinned"
        if installer := other_installer(context):
            yield Notice(UNPINNED_TREE, f"{unpinned}, since {installer} installs it", address, written.origin)
        elif tree is None and context.locks.pins_trees():
            yield Notice("stale-lock", f"pi.lock lacks the tree of {written.value}", (), written.origin, _LOCK_IT)
        elif tree is None:
            yield Notice(UNPINNED_TREE, unpinned, address, written.origin, _LOCK_IT)
        elif not tree:
            yield Notice(UNPINNED_TREE, f"{unpinned}, since it depends on a path", address, written.origin)


def _is_out_of_range(written: YamlValue, pin: str) -> bool:
    """A pre-release passes, since npm may choose one that no range covers."""
    source = None if isinstance(written.value, dict) else source_of(written)
    if source is None or source.kind != "npm" or packages.takes_any_version(source) or "-" in pin:
        return False
    import nodesemver

    return not nodesemver.satisfies(pin, source.wanted)


def resolve_lock(
    selection: Selection, target: Target, *, update: bool, progress: Progress
) -> tuple[str, Lock | None, Lock]:
    """Return the path, any sound old lock, and the new one.

    Without `update`, what is pinned already stays, and a new pin is what the target has installed, if that fits.
    A source that the lock beside its own layer pins is left to that lock.
    """
    disk, path = disk_for(target), lock_path(selection.files[0])
    try:
        stored = read_lock(disk, path)
    except ReconcileError as error:
        if not update or error.notices[0].code == "newer-state":
            raise
        stored = None
    old, own_locks = stored or Lock(), Locks(disk)
    base_commits: dict[str, str] = {}

    def pin_elsewhere(written: YamlValue) -> str | None:
        return own_locks.pin_of(written) if os.path.join(written.layer.folder, NAME) != path else None

    def find_base(item: YamlValue) -> str:
        """What floats inside a base is read from the commit that the base itself is about to be pinned at."""
        require_no_local_repository(item)
        name, remote, pin = lock_key(item), git.Remote(repository_url(item)), pin_elsewhere(item)
        if not (pin or update):
            pin = old.git.get(name) or version_here(item, target)
        with progress(f"Resolving {name}"):
            base_commits[name] = (pin and remote.known_commit(pin)) or remote.fetch(pin or item.value.get("ref"))
        return remote.checkout(base_commits[name])

    floating = floating_in(disk, selection, find_base)
    unused = unused_pins(disk, old, floating, path, base_commits)
    new = old.without(unused)
    if isinstance(target.agent_dir, setups.SetupDir) and not target.project:
        floating = floating_in(disk, selection, find_base, target.setup)
    for name, server in () if target.project else floating.servers.items():
        assert server.written
        is_left_to_another = os.path.join(server.written.layer.folder, NAME) != path
        if (name in new.models and not update) or (is_left_to_another and model_servers.pin_of(server, own_locks)):
            continue
        models = None if update else model_servers.current(server, own_locks)
        if models is None:
            with progress(f"Asking {server.url} for its models"):
                models = model_servers.chosen_now(server, model_servers.keys_for(server, Live(target), Trust.FULL))
        new.models[name] = models
    for name, written in floating.items():
        pins = new.pins_for(written)
        if (name in pins and not update and not _is_out_of_range(written, pins[name])) or pin_elsewhere(written):
            continue
        pin = (None if update else version_here(written, target)) or base_commits.get(name)
        if pin is None:
            with progress(f"Resolving {name}"):
                pin = resolve(written, target)
        pins[name] = pin
    for name, written in floating.from_npm.items():
        release = exact_release(written, pin_elsewhere(written) or new.packages.get(name))
        is_left_to_another = os.path.join(written.layer.folder, NAME) != path and own_locks.tree_of(written) is not None
        if not release or is_left_to_another:
            continue
        if name in new.trees and not fits(new.trees[name], release):
            del new.trees[name]
        if update or name not in new.trees:
            with progress(f"Resolving what {name} needs"):
                tree = tree_for(written, release, target, afresh=update)
            if tree is not None:
                new.trees[name] = tree
    return path, stored, new


def unused_pins(
    disk: Disk, lock: Lock, floating: Floating, path: str, base_commits: Mapping[str, str] | None = None
) -> set[str]:
    names = lock.names
    unreadable: list[bytes] = []
    for each in chain([floating], _floating_nearby(disk, os.path.dirname(path), base_commits or {}, unreadable)):
        names.difference_update(each.packages, each.git, each.servers, each.from_npm)
        if not (names and each.is_whole):
            return set()
    # A profile with a typo in it still uses the sources that it names.
    return {name for name in names if not any(name.partition("#")[0].encode() in text for text in unreadable)}


def _floating_nearby(
    disk: Disk, folder: str, base_commits: Mapping[str, str], unreadable: list[bytes]
) -> Iterator[Floating]:
    """The other profiles in a folder, and the layers one level below it, share its lock.

    `base_commits` are pins that are not in that lock yet. The text of any file that does not load goes to `unreadable`.
    """

    def find_base(bases: Bases, item: YamlValue) -> str | None:
        commit = base_commits.get(lock_key(item))
        return git.Remote(repository_url(item)).checkout(commit) if commit else bases.find(item)

    for pattern in ("*.yaml", "*.yml", "*/*.yaml", "*/*.yml"):
        for file in expand(disk, folder, pattern):
            try:
                yield floating_in(disk, Selection((file,)), partial(find_base, Bases(disk, Selection((file,)))))
            except ReconcileError:
                with suppress(ReconcileError, OSError):
                    unreadable.append(disk.read(file, SIZE_LIMIT) or b"")


def version_here(written: YamlValue, target: Target) -> str | None:
    """What this machine has of a package's source or a `git` item, if that meets it."""
    if written.layer.setup and not target.project:
        target = Target.agent(setups.setup_dir(setups.main_of(target.agent_dir), written.layer.setup))
    if isinstance(written.value, dict):
        last_apply = State(target.root).load_ledger()[0].last_apply
        return (
            last_apply.sources.get(git_key(repository_url(written), written.value.get("ref"))) if last_apply else None
        )
    if target.project:
        return None  # A clone could claim to have installed anything.
    source, agent_dir = source_of(written), target.root
    if not packages.is_satisfied(source, agent_dir) or packages.is_only_a_dependency(source, agent_dir):
        return None
    if source.kind == "git" and clones.own_commits(source.folder(agent_dir)):
        return None  # No other machine could fetch that commit.
    if packages.takes_any_version(source):
        # Any version meets a tag or no version, so only pi's settings can tell what this one was installed for.
        listed = files.read_document(agent_dir, files.SETTINGS).get(("packages", source.identity, "source"))
        if isinstance(listed, str) and parse_source(listed, agent_dir).wanted != source.wanted:
            return None
    return packages.installed(source, agent_dir)


def tree_for(
    written: YamlValue, release: Source, target: Target, *, afresh: bool, offline: bool = False
) -> Tree | None:
    """What is installed here, unless `afresh`, or else what npm would install. None where npm is not ours to run."""
    asked = npm.Npm.of(target.agent_dir, target.project)
    if target.project or asked.manager != "npm":
        return None
    try:
        installed = {} if afresh else npm_store.installed_tree(release, target.root)
        return installed or npm_store.resolve_tree(asked.offline() if offline else asked, release)
    except ReconcileError as error:
        raise ReconcileError(*(notice._replace(origin=written.origin) for notice in error.notices)) from None


def resolve(written: YamlValue, target: Target) -> str:
    """Ask the registry or the repository what a package's source or a `git` item means now."""
    try:
        if isinstance(written.value, dict):
            return git.Remote(repository_url(written)).fetch(written.value.get("ref"))
        source = source_of(written)
        if source.kind == "git":
            return git.Remote(source.clone_url).fetch(source.wanted)
        return npm.resolve(npm.Npm.of(target.agent_dir, target.project), source.alias_of or source.name, source.wanted)
    except ReconcileError as error:
        raise ReconcileError(*(notice._replace(origin=written.origin) for notice in error.notices)) from None
