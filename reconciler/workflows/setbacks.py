"""What could not be applied on this machine, so that `watch` does not try it again and `status` can say why."""

import hashlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from reconciler.disk import REAL
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Kind
from reconciler.engine.store.state import DAMAGE, State
from reconciler.planning.planned import Planned
from reconciler.sections.packages import local_folders
from reconciler.system.errors import Notice

HEALTH_CHECK = "health-check"
MISSING_REF = "missing-ref"
_KEPT = 20


class Refusal(NamedTuple):
    """Something newer that `watch` has fetched and will not apply, or a ref that the repository lacks."""

    code: str  # The code of the first error that it has.
    ref: str | None
    commit: str | None  # None where the new commit is that of a git source, or the ref is missing.


class Setbacks(NamedTuple):
    commits: tuple[str, ...] = ()  # These commits of the profile's repository failed the health check.
    profiles: tuple[str, ...] = ()  # So did the profiles with these digests, where no new commit was to blame.
    refusal: Refusal | None = None

    def has_failed(self, planned: Planned) -> bool:
        """Whether this plan failed the health check before."""
        if planned.selection.commit in self.commits:
            return True
        return bool(self.profiles and planned.plan.changes) and _digest(planned) in self.profiles


def pause_of(ledger: Ledger) -> Notice:
    return Notice("paused", f"healing is paused after {ledger.paused}", hint="run `reconcile` to go on")


def path_of(state: State) -> str:
    return os.path.join(state.folder, "setbacks.json")


def load(state: State) -> Setbacks:
    """A damaged record is an empty one, which costs one more try."""
    try:
        stored = state.read(path_of(state))
        if stored is None:
            return Setbacks()
        refusal = Refusal(*stored["refusal"]) if stored["refusal"] else None
        return Setbacks(tuple(stored["commits"]), tuple(stored["profiles"]), refusal)
    except DAMAGE:
        return Setbacks()


def save(state: State, setbacks: Setbacks) -> None:
    """The caller holds the state's lock."""
    if setbacks != load(state):
        state.write(path_of(state), setbacks._asdict())


def note_outcome(state: State, planned: Planned, before: Ledger, *, was_rolled_back: bool) -> None:
    """Remember a run that failed the health check. A person's run that passes makes a fresh start."""
    known, commit = load(state), planned.selection.commit
    other_commits = tuple(each for each in known.commits if each != commit)
    if not was_rolled_back:
        if not planned.request.unattended:
            save(state, Setbacks(other_commits))
    elif commit and (before.last_apply is None or before.last_apply.commit != commit):
        save(state, known._replace(commits=(*other_commits, commit)[-_KEPT:]))
    else:
        save(state, known._replace(profiles=(*known.profiles, _digest(planned))[-_KEPT:]))


def _digest(planned: Planned) -> str:
    """It changes with the profile's values, its pins, and any file that it copies, links or names as a package."""
    context = planned.context
    layers = [layer.root.value for layer in context.profile.layers]
    packages = [claim.value for claim in planned.desired.claims if claim.location.kind in (Kind.PACKAGE, Kind.PATCHES)]
    digest = hashlib.sha256(ascii([layers, packages, planned.selection.commit, context.commits]).encode())
    for source in sorted({*context.sources, *local_folders(context)}):
        for path in _files_in(source):
            digest.update(os.fsencode(path) + hashlib.sha256(REAL.read(path) or b"").digest())
    return digest.hexdigest()


def _files_in(path: str) -> Iterator[str]:
    if REAL.is_file(path):
        yield path
        return
    for entry in REAL.listing(path):
        is_link_to_folder = entry.is_symlink() and entry.is_dir()
        if entry.name not in (".git", "node_modules") and not is_link_to_folder:
            yield from _files_in(entry.path)
