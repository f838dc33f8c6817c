"""`outdated`: what a profile takes from elsewhere, and how far each of those is behind."""

from collections.abc import Iterator, Sequence
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import NamedTuple

from reconciler import git
from reconciler.editing.session import Editing
from reconciler.pi.resource_kinds import KINDS
from reconciler.planning.lock import version_here
from reconciler.profile.layers import YamlValue, repository_url
from reconciler.profile.lockfile import lock_key
from reconciler.sections import model_servers
from reconciler.sections.context import Context
from reconciler.sections.model_servers import Keys, Server, Trust, keys_for
from reconciler.sections.registry import SECTIONS
from reconciler.sections.resources import selection
from reconciler.sections.upstream import Releases, Tracked, of_git
from reconciler.servers.listing import summary
from reconciler.system.errors import Address, Notice, ReconcileError
from reconciler.system.progress import Progress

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
        current = ref if git.is_commit(ref) else _version_of(context, first)
        addresses = tuple(names.get(key) or [(sections[key], key.removesuffix("#HEAD"))])
        ask = partial(of_git, repository_url(first), ref)
        yield Tracked(addresses, key.removesuffix("#HEAD"), tuple(written), current, not git.is_commit(ref), ask)
