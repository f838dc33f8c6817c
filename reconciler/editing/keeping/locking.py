"""Keeping pi.lock in step with the packages that were kept."""

from collections.abc import Iterator
from contextlib import contextmanager

from reconciler.editing import pinning
from reconciler.editing.keeping.model import Outcome
from reconciler.editing.session import Editing
from reconciler.planning.lock import version_here
from reconciler.sections import packages
from reconciler.sections.context import Context


@contextmanager
def lock_following(editing: Editing, context: Context, outcome: Outcome) -> Iterator[None]:
    """A source that comes to float in the block is pinned at the version that is installed here."""
    before = pinning.floating_now(editing)
    yield
    new = {key: written for key, written in pinning.floating_now(editing).items() if key not in before}
    versions = {key: version for key, written in new.items() if (version := version_here(written, context.live.target))}
    pinning.follow_edit(editing, before, versions)
    if pinning.has_lock(editing):
        # An apply writes the pinned version into pi's own entry.
        places = (packages.ROOT.below(packages.identity_of(context, new[key]), "source") for key in versions)
        outcome.merged.update(place.location for place in places)
