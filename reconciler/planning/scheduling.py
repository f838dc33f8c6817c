"""From a checked plan to all that its run will do, and what that run records so that the next plan can tell."""

import os
from dataclasses import replace

from reconciler.engine.model.ledger import LastApply
from reconciler.engine.model.ownership import Subset
from reconciler.engine.plan.phases import phases_of
from reconciler.engine.stage.schedule import Schedule, make_schedule
from reconciler.engine.stage.staging import stage
from reconciler.planning.planned import HELD_BACK, Planned
from reconciler.system import folders


def schedule_of(planned: Planned) -> Schedule:
    plan, context, snapshot, writes = planned.plan, planned.context, planned.snapshot, planned.profile_writes
    phases, staged = phases_of(plan), planned.staged
    if phases.files is not plan:
        staged = stage(phases.files, snapshot.documents, context.ledger, context.live)
    ledger = replace(staged.ledger, last_apply=_last_apply(planned), paused="")
    phases = phases._replace(files=phases.files._replace(changes=writes.changes + phases.files.changes))
    steps = [*writes.steps, *staged.steps]
    return make_schedule(plan, phases, steps, ledger, snapshot.documents, context.spared, snapshot.local_work)


def _last_apply(planned: Planned) -> LastApply:
    selection, context, plan, subset = planned.selection, planned.context, planned.plan, planned.request.subset
    sweeps, last = context.ownership.sweeps(), context.ledger.last_apply
    if context.unattended and (not selection.repo or any(each.code == HELD_BACK for each in plan.warnings)):
        # A new `exact` or `absent` was held back, so next time it must still count as new.
        sweeps = last.sweeps if last else ()
    # A git source whose resources were all filtered out stays at the commit where it was.
    reached = {commit for address, commit in context.commit_behind.items() if subset.touches(address)}
    reached |= set(map(os.path.basename, context.cached_folders))  # Any part of a plan may come from a base.
    before = context.applied_commits
    sources = {key: commit if commit in reached else before.get(key, commit) for key, commit in context.commits.items()}
    cache = folders.cache_dir()
    reads = {path for path in context.named_sources if not folders.is_within(path, cache)}
    if last and (context.unattended or subset != Subset()):  # A drop may be left for later, and must spare its source.
        reads.update(last.reads or ())
    drops = tuple(sorted(planned.due_drops, key=str))
    return LastApply(**selection._asdict(), sweeps=sweeps, sources=sources, due_drops=drops, reads=tuple(sorted(reads)))
