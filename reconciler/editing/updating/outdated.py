"""`outdated`: what a profile takes from elsewhere, and how far each of those is behind."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import NamedTuple

import nodesemver

from reconciler import git
from reconciler.editing.session import Editing
from reconciler.pi import facts
from reconciler.pi.install import npm
from reconciler.pi.install.npm import Npm
from reconciler.pi.resource_kinds import KINDS
from reconciler.pi.sources import EXACT_VERSION
from reconciler.planning.lock import version_here
from reconciler.profile.layers import YamlValue, repository_url
from reconciler.profile.lockfile import lock_key
from reconciler.sections import model_servers, packages, pin
from reconciler.sections.context import Context
from reconciler.sections.model_servers import Keys, Server, Trust, keys_for
from reconciler.sections.resources import selection
from reconciler.servers.listing import summary
from reconciler.system.errors import Address, Notice, ReconcileError, failure
from reconciler.system.progress import Progress

_VERSION_TAG = re.compile(r"(.*?)(\d+(?:\.\d+)*)")


class Releases(NamedTuple):
    """The newest release that a source allows, and the newest of all. Each is a version or a commit."""

    wanted: str
    latest: str
    spec: str | None = None  # The version, range or ref to write in order to get `latest`, if that is not `wanted`.


def of_npm(asked: npm.Npm, name: str, spec: str | None, current: str | None) -> Releases:
    """A tag such as `next` is followed as it is. No answer is older than what is in use."""
    exact = EXACT_VERSION.fullmatch(spec or "")
    wanted = exact[1] if exact else npm.resolve(asked, name, spec)
    if spec is None or nodesemver.valid_range(spec, False) is None:
        return Releases(wanted, wanted)
    if current and nodesemver.satisfies(current, spec) and nodesemver.gt(current, wanted, False):
        wanted = current
    latest = npm.resolve(asked, name, None)
    if not nodesemver.gt(latest, wanted, False):
        return Releases(wanted, wanted)
    operator = "" if exact else "~" if spec.startswith("~") else "^"
    return Releases(wanted, latest, operator + latest)


def of_git(url: str, ref: str | None) -> Releases:
    """A branch has no release beyond its head. After a tag comes the highest of its kind; after a commit, `HEAD`."""
    remote = git.Remote(url)
    refs = remote.refs()
    tags = {name.removeprefix("refs/tags/"): commit for name, commit in refs.items() if name.startswith("refs/tags/")}
    tag = re.sub(r"^(refs/)?tags/", "", ref or "")
    if ref and tag in tags:
        newest = _highest_like(tag, list(tags))
        spec = ref.removesuffix(tag) + newest  # It is spelt as the old one is.
        return Releases(tags[tag], tags[newest], spec if tags[newest] != tags[tag] else None)
    if head := refs.get(ref or "HEAD") or refs.get(f"refs/heads/{ref}") or refs.get(f"refs/{ref}"):
        return Releases(head, head)
    if not re.fullmatch(r"[0-9a-f]{7,64}", ref or ""):
        raise failure("git-fetch", f"{url} has no branch or tag {ref or 'HEAD'}")
    wanted = str(ref) if git.is_commit(ref) else remote.fetch(ref)
    latest = refs.get("HEAD", wanted)
    return Releases(wanted, latest, latest if latest != wanted else None)


def _highest_like(tag: str, tags: list[str]) -> str:
    """Of the tags with the same prefix and as many numbers, so `v1.2.0` never leads to `v2` or `v2.0.0-rc.1`."""
    parsed = {name: found for name in tags if (found := _VERSION_TAG.fullmatch(name))}
    if tag not in parsed:
        return tag
    prefix, length = parsed[tag][1], parsed[tag][2].count(".")
    alike = [name for name, found in parsed.items() if found[1] == prefix and found[2].count(".") == length]
    return max(alike, key=lambda name: [int(number) for number in parsed[name][2].split(".")])


_AT_ONCE = 8


class Tracked(NamedTuple):
    """pi, a package, a git source or a server's list of models."""

    addresses: tuple[Address, ...]  # A git source has one for each resource that it brings.
    source: str
    written: tuple[YamlValue, ...]  # pi's version, a package's source, or each item that names the git source.
    current: str | None  # What the profile or its lock pins, or else what this machine has.
    floats: bool  # Whether it is for pi.lock to pin.
    ask: Callable[[], Releases]

    @property
    def address(self) -> Address:
        return self.addresses[0]

    @property
    def is_package(self) -> bool:
        return self.address[0] == packages.SECTION.name


class Survey(NamedTuple):
    answers: list[tuple[Tracked, Releases]]
    errors: list[Notice]

    @property
    def behind(self) -> list[tuple[Tracked, Releases]]:
        return [(each, found) for each, found in self.answers if not each.current == found.wanted == found.latest]


def tracked_by(editing: Editing) -> list[Tracked]:
    """What this machine's layers declare. A local package has no releases, and is left out."""
    context = editing.context_now()
    return [*_pi(context), *_packages(context), *_git_sources(context, editing.progress)]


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


def _pi(context: Context) -> Iterator[Tracked]:
    written = tuple(filter(None, [context.wanted(pin.ADDRESS)]))
    found = context.live.pi
    installed = found.version if found else None
    spec = written[0].value if written else installed
    if written or (spec and not context.project):  # The pi on this machine is not a project's to update.
        spec = str(spec)
        current = spec if pin.is_exact(spec) else installed
        ask = partial(of_npm, Npm.for_pi_itself(), facts.PACKAGE, spec, current)
        yield Tracked((pin.ADDRESS,), "pi", written, current, False, ask)


def _packages(context: Context) -> Iterator[Tracked]:
    for identity, fields in packages.declared(context).items():
        written = fields["source"]
        source = packages.source_of(written)
        if source.kind == "local":
            continue
        if source.is_exact:
            current = source.wanted and source.wanted.removeprefix("v")
        else:
            current = context.locks.pin_of(written) or version_here(written, context.live.target)
        if source.kind == "git":
            ask = partial(of_git, source.clone_url, source.wanted)
        else:
            npm = Npm.of(context.live.target.agent_dir, context.project)
            ask = partial(of_npm, npm, source.alias_of or source.name, source.wanted, current)
        yield Tracked((("packages", identity),), written.value, (written,), current, not source.is_exact, ask)


def _git_sources(context: Context, progress: Progress) -> Iterator[Tracked]:
    items: dict[str, list[YamlValue]] = {}
    names: dict[str, list[Address]] = {}
    sections: dict[str, str] = {}
    for section, kind in {"extends": None, **{kind.section: kind for kind in KINDS}}.items():
        from_git = [item for item in context.profile.items(section) if item.get("git")]
        for item in from_git:
            items.setdefault(lock_key(item), []).append(item)
            sections.setdefault(lock_key(item), section)
        if not (kind and from_git):
            continue
        with progress(f"Reading the {kind.section} that come from git"):
            picks = selection.pick(context, kind).values()
        for each in picks:
            address = (kind.section, each.found.name)
            if each.repository and not each.is_shared and context.wants(address, each.item):
                names.setdefault(lock_key(each.item), []).append(address)
    for key, written in items.items():
        first, ref = written[0], written[0].value.get("ref")
        current = ref if git.is_commit(ref) else context.locks.pin_of(first) or version_here(first, context.live.target)
        addresses = tuple(names.get(key) or [(sections[key], key.removesuffix("#HEAD"))])
        ask = partial(of_git, repository_url(first), ref)
        yield Tracked(addresses, key.removesuffix("#HEAD"), tuple(written), current, not git.is_commit(ref), ask)
