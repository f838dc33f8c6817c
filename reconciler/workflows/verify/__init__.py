"""Proving a profile: apply it in a throwaway home, then ask a real pi what it sees."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace

from reconciler.engine.apply.execute import postponed
from reconciler.engine.installations import Effects
from reconciler.engine.machine.live import Live
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.observe.snapshot import observe
from reconciler.engine.stage.staging import stage
from reconciler.engine.store.state import State
from reconciler.errors import Notice, ReconcileError
from reconciler.profile.layers import Profile
from reconciler.profile.loading import load_profile
from reconciler.profile.lockfile import Lock, lock_path, read_lock
from reconciler.progress import Progress, silently
from reconciler.sections.context import Context, Network
from reconciler.sections.registry import compile_profile, ownership_of
from reconciler.workflows import running
from reconciler.workflows.plan import Prepared, Request, plan_from
from reconciler.workflows.selection import Selection, checked_out, select
from reconciler.workflows.validate import validate
from reconciler.workflows.verify import dummies, releases
from reconciler.workflows.verify.confirming import UNCONFIRMED, Check, confirm
from reconciler.workflows.verify.moving import moved_in, with_real_sources
from reconciler.workflows.verify.throwaway import Throwaway, throwaway_home

# Guesses at what pi will do, which pi's own answer replaces.
_FORECASTS = ("unknown-model", "no-key", "outranked")


@dataclass
class Verdict:
    version: str  # of the pi that was asked
    checks: list[Check]
    dummies: list[str]
    skipped: list[Notice]
    warnings: list[Notice]
    errors: list[Notice]

    @property
    def is_verified(self) -> bool:
        return not self.errors and all(check.status != UNCONFIRMED for check in self.checks)


def verify(request: Request, wanted_pi: str | None = None, progress: Progress = silently) -> Verdict:
    """This swaps the process's environment while it works, so nothing else may run beside it."""
    last = Selection.from_json(State(request.agent_dir).load_ledger()[0].selection)
    selection = checked_out(select(request.choice, last), request.network)
    # Before anything is downloaded. `validate` would fetch a repository that the choice names a second time.
    validation = validate(replace(request, selection=selection, choice=request.choice._replace(repo=None)))
    if validation.errors:
        raise ReconcileError(*validation.errors)
    profile = load_profile(selection.paths(), selection.machine(request.system).matches, selection.name_of)
    lock = read_lock(lock_path(selection.paths()[0])) or Lock()
    offline = request.network is Network.OFFLINE
    version = releases.choose(profile, wanted_pi, request.agent_dir, offline=offline)
    launcher = releases.fetch(version, offline=offline, progress=progress)
    profile = with_real_sources(profile)

    with throwaway_home(launcher, request.agent_dir) as home:
        profile, stand_ins = dummies.fill_secrets(profile, home)
        prepared = _plan(replace(request, agent_dir=home.agent_dir, applying=True), selection, profile, lock, home)
        plan = prepared.plan
        warnings = [notice for notice in plan.warnings if notice.code not in _FORECASTS]
        warnings += [notice for notice in validation.warnings if notice.code == "stale-lock"]
        errors = plan.errors + plan.conflicts
        checks: list[Check] = []
        if not errors:
            errors = _apply(prepared, Effects(offline, progress))
            stand_ins += dummies.log_in(prepared.context, prepared.desired.claims)
            with progress(f"Asking pi {version}"):
                checks, failures = confirm(home.pi, home.agent_dir, prepared.desired.claims)
            errors += failures
        return Verdict(
            version,
            [check._replace(detail=home.shortened(check.detail)) for check in checks],
            stand_ins,
            *(
                [notice._replace(message=home.shortened(notice.message)) for notice in dict.fromkeys(notices)]
                for notices in (plan.skipped, warnings, errors)
            ),
        )


def _plan(request: Request, selection: Selection, profile: Profile, lock: Lock, home: Throwaway) -> Prepared:
    live, ledger = Live(home.agent_dir), Ledger()
    context = Context(profile, live, ledger, ownership_of(profile), lock, request.network, applying=True)
    context.checkout = selection.checkout
    desired = compile_profile(context, request.scope)
    if context.errors:
        raise ReconcileError(*dict.fromkeys(context.errors))
    desired = replace(desired, claims=moved_in(context, desired.claims, home))
    return plan_from(request, selection, context, desired, observe(live, desired.claims, ledger, set()), [])


def _apply(prepared: Prepared, effects: Effects) -> list[Notice]:
    """Without the health check: a pi that does not start is a finding, and its files are the evidence."""
    plan, live, documents = prepared.plan, prepared.context.live, prepared.observed.documents
    os.makedirs(live.agent_dir, exist_ok=True)
    state, ledger = State(live.agent_dir), prepared.context.ledger
    with state.locked(effects.progress):
        run = running.start_run(state, ledger, prepared.selection.name, None)
        staged = stage(plan.without(postponed(plan)), documents, ledger, live)
        return running.carry_out(run, plan, staged, documents, live, effects)
