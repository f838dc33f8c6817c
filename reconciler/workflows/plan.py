"""From a selected profile and a machine to a checked plan. Nothing is written, but for the download cache."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from reconciler import disk
from reconciler.engine.machine.live import Live
from reconciler.engine.machine.read_ahead import reading_ahead
from reconciler.engine.model.changes import Plan
from reconciler.engine.model.claims import Claim, Kind, Location, Mode
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.ownership import Pattern, Scope
from reconciler.engine.observe.snapshot import Observed, observe
from reconciler.engine.plan.planner import Desired, make_plan
from reconciler.engine.stage.staging import Staged, stage
from reconciler.engine.store.state import State, unfinished_run
from reconciler.errors import Notice, ReconcileError
from reconciler.profile.loading import PERSONAL_FILE, load_profile
from reconciler.profile.lockfile import Lock, lock_path, read_lock
from reconciler.report.view import PlanView, view_of
from reconciler.secrets import redactor
from reconciler.secrets.scope import run_scope
from reconciler.sections.addresses import check_addresses
from reconciler.sections.context import Context, Network
from reconciler.sections.document_checks import check_documents
from reconciler.sections.registry import compile_profile, ownership_of
from reconciler.workflows import heal_policy
from reconciler.workflows.lock import lock_faults
from reconciler.workflows.selection import Choice, Selection, broken_commit, checked_out, select

# What a plain CI runner lacks. In a dry run these are warnings that --strict lets pass.
PREREQUISITES = frozenset(
    {"missing-secret", "node-too-old", "pi-missing", "pi-mismatch", "other-installer", "not-on-path", "offline"}
)


@dataclass(frozen=True)
class Request:
    agent_dir: str
    choice: Choice = field(default_factory=Choice)
    selection: Selection | None = None  # in place of `choice`, when it is known already
    scope: Scope = field(default_factory=Scope)
    system: str | None = None
    network: Network = Network.REFRESH
    force: bool = False
    strict: bool = False
    locked: bool = False
    personal: bool = True  # with the agent directory's pi.local.yaml
    applying: bool = False
    unattended: bool = False  # as `watch` applies
    health_check: bool = True


class Prepared(NamedTuple):
    selection: Selection
    context: Context
    desired: Desired
    observed: Observed
    plan: Plan
    staged: Staged

    def view(self) -> PlanView:
        view = view_of(self.plan, self.staged.drafts, self.context.live.library)
        view.commit = self.selection.commit
        return view


@run_scope(join=True)
def dry_run(request: Request) -> PlanView:
    state = State(request.agent_dir)
    ledger, warnings = state.load_ledger()
    return with_verdict(request, prepare(request, ledger, warnings + unfinished_run(state)))


def with_verdict(request: Request, prepared: Prepared) -> PlanView:
    """The plan's view, failed where it has errors or where --strict finds fault."""
    view = prepared.view()
    if request.strict:
        allowed = [Pattern(item.value) for item in prepared.context.profile.items("allow")]
        faults = [
            notice
            for notice in view.skipped + view.warnings
            if not any(pattern.covers(notice.address) for pattern in allowed)
            and (request.applying or notice.code not in PREREQUISITES)
        ]
        if faults:
            names = ", ".join(dict.fromkeys("/".join(notice.address) or notice.code for notice in faults))
            view.errors.append(Notice("strict", f"--strict fails on {names}", hint="fix them, or list them in `allow`"))
    if view.errors:
        view.status = "failed"
    return view


def prepare(request: Request, ledger: Ledger, warnings: list[Notice], live: Live | None = None) -> Prepared:
    live = live or Live(request.agent_dir)
    selection = checked_out(
        request.selection or select(request.choice, Selection.from_json(ledger.selection)), request.network
    )
    try:
        with reading_ahead(live, ledger):
            context, desired = compile_selection(request, selection, live, ledger)
    except ReconcileError as error:
        notices = [_if_remembered(notice, request, selection) for notice in error.notices]
        raise ReconcileError(*notices, *(broken_commit(selection) if request.applying else ())) from None
    observed = observe(live, desired.claims, _without_ignored(ledger, desired), context.sources)
    return plan_from(request, selection, context, desired, observed, warnings)


def _if_remembered(notice: Notice, request: Request, selection: Selection) -> Notice:
    """A file that no one has named now, and that is gone."""
    names_fewer = len(selection.files) > max(len(request.choice.files), 1)
    if notice.code == "profile-missing" and not notice.origin and names_fewer:
        return notice._replace(hint="the last apply named it; to drop it, name the rest with -f, and add --switch")
    return notice


def _without_ignored(ledger: Ledger, desired: Desired) -> Ledger:
    """What is ignored is not even read, so it may be in any state."""
    if all(rule.mode is not Mode.IGNORE for rule in desired.ownership.rules):
        return ledger
    claimed = {claim.location for claim in desired.claims}
    entries = {
        location: entry
        for location, entry in ledger.entries.items()
        if location in claimed or desired.ownership.mode_of(entry.address) is not Mode.IGNORE
    }
    return replace(ledger, entries=entries)


def compile_selection(request: Request, selection: Selection, live: Live, ledger: Ledger) -> tuple[Context, Desired]:
    personal = os.path.join(request.agent_dir, PERSONAL_FILE)
    files = selection.paths() + [personal] * (request.personal and not live.blank and disk.exists(personal))
    profile = load_profile(files, selection.machine(request.system).matches, selection.name_of)
    lock = read_lock(lock_path(files[0]))
    refreshes = request.applying and not request.unattended
    context = Context(
        profile, live, ledger, ownership_of(profile), lock or Lock(), request.network, request.applying, refreshes
    )
    context.checkout = selection.checkout
    context.sources.update(os.path.realpath(file) for file in files)
    redactor.learn([layer.root.value for layer in profile.layers])
    redactor.learn_secret(*ledger.secrets().values())
    desired = compile_profile(context, request.scope)
    if not context.errors:
        check_addresses(context, desired.claims, request.scope)
    if lock is not None or request.locked:
        faults = lock_faults(selection, lock or Lock(), exact=request.locked)
        (context.errors if request.locked else context.warnings).extend(faults)
    if context.errors:
        raise ReconcileError(*dict.fromkeys(context.errors + _document_errors(context, desired.claims)))
    return context, desired


def _document_errors(context: Context, claims: list[Claim]) -> list[Notice]:
    """What pi would refuse among the sound values of a faulty profile, so that one run names both."""
    faulty = {notice.address[:2] for notice in context.errors}
    values = [claim for claim in claims if claim.location.kind is Kind.VALUE and claim.address[0] != "files"]
    sound, live = [claim for claim in values if claim.address[:2] not in faulty], context.live
    try:
        observed = observe(live, sound, Ledger(), set())
        plan = make_plan(Desired(sound), observed, Ledger(), Scope(), force=True)
        check_documents(context, sound, stage(plan, observed.documents, Ledger(), live).drafts, plan)
    except ReconcileError:
        return []
    return [notice for notice in plan.errors if notice.address and notice.origin and notice.origin.line]


def plan_from(
    request: Request,
    selection: Selection,
    context: Context,
    desired: Desired,
    observed: Observed,
    warnings: list[Notice],
) -> Prepared:
    scope, ledger, live = request.scope, context.ledger, context.live
    plan = make_plan(desired, observed, ledger, scope, force=request.force)
    heal_policy.blame_strays_on_drift(plan, desired.claims, context)
    if request.unattended:
        plan = heal_policy.holding_back(plan, _unpushed(request, selection, context, plan))
    plan.skipped = [notice for notice in context.skipped if scope.touches(notice.address)]
    plan.warnings = warnings + [notice for notice in context.warnings if scope.touches(notice.address)] + plan.warnings
    for blocker in dict.fromkeys(change.traits.blocker for change in plan.changes if change.traits.blocker):
        if not live.blank and (not request.applying or blocker.stops_run):
            (plan.errors if request.applying else plan.warnings).append(blocker.notice)
    staged = stage(plan, observed.documents, ledger, live)
    plan.errors += staged.errors
    looked_at = [claim for claim in desired.claims if claim.location.kind is Kind.VALUE and scope.covers(claim.address)]
    check_documents(context, looked_at, staged.drafts, plan)
    redactor.learn([document.view for document in live.documents.values()])
    redactor.learn_secret(*(claim.value for claim in looked_at if claim.traits.secret))
    return Prepared(selection, context, desired, observed, plan, staged)


def _unpushed(request: Request, selection: Selection, context: Context, plan: Plan) -> set[Location]:
    """The drops that no new commit brought: those that the commits last applied would plan too."""
    drops, last = heal_policy.dropped_places(plan), Selection.from_json(context.ledger.selection)
    is_new_profile = bool(selection.repo) and (last is None or last.commit != selection.commit)
    if not drops or not (is_new_profile or context.commits.items() - context.applied_commits.items()):
        return drops
    earlier = Request(request.agent_dir, selection=last if selection.repo else selection, network=Network.AS_APPLIED)
    try:
        return drops & heal_policy.dropped_places(prepare(earlier, context.ledger, []).plan)
    except ReconcileError:
        return set() if is_new_profile else drops
