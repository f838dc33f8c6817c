"""The one pipeline from a profile and a machine to a checked plan: load, compile, observe, compare, stage, check.

Nothing is written, except to the download cache. What only some plans need is imported where it is used.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from reconciler import git
from reconciler.disk import trail
from reconciler.disk.overlay import Overlay
from reconciler.engine.machine.live import Live
from reconciler.engine.machine.sources import Sources
from reconciler.engine.model.changes import Action, Plan
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Kind, Location
from reconciler.engine.model.ownership import Subset
from reconciler.engine.observe.snapshot import observe
from reconciler.engine.plan.planner import Desired, make_plan
from reconciler.engine.stage.staging import Staged, stage
from reconciler.engine.store.project_state import state_of
from reconciler.engine.store.state import unfinished_run
from reconciler.planning.bases import Bases, ways_out
from reconciler.planning.planned import UNPINNED_TREE, Loaded, Planned, Request
from reconciler.planning.scope import require_scope, require_setup
from reconciler.planning.selection import Selection, broken_commit, checked_out, followed, select, switch_refusal
from reconciler.planning.setups import UNKNOWN_ADDRESS, SetupsFoundError
from reconciler.planning.signers import require_signed
from reconciler.profile.layers import Profile
from reconciler.profile.loading import PERSONAL_FILE, PartlySoundError, display_name
from reconciler.profile.lockfile import Locks
from reconciler.report.view import PlanView
from reconciler.secrets import redactor
from reconciler.secrets.scope import run_scope
from reconciler.sections.addresses import check_addresses
from reconciler.sections.context import Context, Network
from reconciler.sections.document_checks import check_documents
from reconciler.sections.registry import compile_profile, load_profile, ownership_of
from reconciler.sections.resources.sources import warn_of_submodules
from reconciler.system import folders, native, setups
from reconciler.system.errors import Notice, ReconcileError


@run_scope(join=True)
def dry_run(request: Request) -> PlanView:
    state = state_of(request.target)
    ledger, warnings = state.load_ledger()
    planned = prepare(request, ledger, Live(request.target), warnings + unfinished_run(state))
    # Only the collector frees a cycle, and the command turns that off. Freeing a large plan is a tenth of its cost.
    cycle: list[object] = [planned]
    cycle.append(cycle)
    return planned.view()


def prepare(request: Request, ledger: Ledger, live: Live, warnings: Sequence[Notice] = ()) -> Planned:
    """`warnings` are what the caller has found so far, and come first among the plan's."""
    selection = request.selection or select(request.choice, followed(request.target, ledger))
    selection = checked_out(selection, request.network, only_cached=request.only_cached)
    require_signed(selection, Selection.of(ledger.last_apply), request.network)
    try:
        with live.reading_ahead(ledger):
            context, desired = _compile(request, selection, live, ledger)
    except ReconcileError as error:
        raise ReconcileError(*error.notices, *(broken_commit(selection) if request.applying else ())) from None
    if request.prunes:
        desired = replace(desired, prunes=True)
    if request.choice.switch or switch_refusal(selection, Selection.of(ledger.last_apply), ledger, desired.claims):
        desired = replace(desired, prunes=False, switches=True)
    observed = _without_ignored(ledger, desired)
    snapshot = observe(live, desired.claims, observed, context.spared, prunes=desired.prunes)
    plan = make_plan(desired, snapshot, ledger, request.subset, force=request.force)
    _require_merged(plan, context)
    due_drops: frozenset[Location] = frozenset()
    if request.unattended:
        from reconciler.planning import heal_policy

        due_drops = heal_policy.drops_from_commits(plan, selection, context, _plan_as_applied)
        if plan.conflicts:
            rest = heal_policy.without_conflicting_units(request.subset, plan, desired.claims)
            plan = make_plan(desired, snapshot, ledger, rest)._replace(conflicts=plan.conflicts)
        plan = heal_policy.without_risky_drops(plan, due_drops)
    if request.target.project:
        from reconciler.planning.project_plan import for_a_clone

        plan = for_a_clone(plan, live, applying=request.applying)
    elif request.applying:
        from reconciler.planning.undeclared import with_parts_from_before

        plan = with_parts_from_before(plan, context, desired.claims)
    staged = stage(plan, snapshot.documents, ledger, live)
    plan = _with_notices(plan, request, context, desired, staged, warnings)
    return Planned(request, selection, context, desired, snapshot, plan, staged, due_drops=due_drops)


def sources_as_applied(live: Live, ledger: Ledger) -> tuple[Sources, bool]:
    """What the last applied profile read then and reads now, and whether either of the two is known.

    If neither is, the profile's folders stand in. One that holds the root would spare everything.
    """
    named, selection = ledger.last_apply.reads if ledger.last_apply else (), Selection.of(ledger.last_apply)
    if selection:
        request = Request(live.target, selection=selection, network=Network.OFFLINE, only_cached=True)
        with suppress(ReconcileError, OSError):
            selection = checked_out(selection, request.network, only_cached=True)
            named = (*(named or ()), *_compile(request, selection, Live(live.target), ledger)[0].named_sources)
    around = map(os.path.dirname, selection.files) if selection and not selection.repo else ()
    stand_ins = [folder for folder in around if not folders.overlap(folder, live.root)]
    return Sources(live, stand_ins if named is None else named, with_links_inside=True), named is not None


def load(request: Request, selection: Selection, live: Live, ledger: Ledger | None = None) -> Loaded:
    paths, personal = selection.paths(), live.path(PERSONAL_FILE)
    if request.personal and not request.target.project and live.disk.exists(personal):
        paths.append(personal)
    machine = selection.machine(request.system)._replace(assumed=request.assumed)
    bases = Bases(live.sources, selection, request.network, ledger)
    setup = request.target.setup
    try:
        profile = load_profile(live.sources, paths, machine.matches, selection.name_of, bases.find, setup=setup)
    except ReconcileError as error:
        error.notices = tuple(_with_hint_if_remembered(notice, request, selection) for notice in error.notices)
        raise
    require_scope(profile, paths, request.target)
    profile = _for_setup(profile, request, selection, live)
    if errors := list(ways_out(live.sources, profile)):
        raise ReconcileError(*dict.fromkeys(errors))
    locks = Locks(live.sources, paths[:1], profile.layers)
    faults = []
    if locks.exist() or request.locked:
        from reconciler.planning.lock import lock_faults

        faults = list(lock_faults(locks, bases.cached(), exact=request.locked))
    return Loaded(profile, locks, paths, faults, list(bases.commits.items()), bases.warnings)


def _for_setup(profile: Profile, request: Request, selection: Selection, live: Live) -> Profile:
    """A setup that the profile has dropped gets an empty one, and so gives back all that is ours and no more."""
    chosen, name, declared = request.target.agent_dir, request.target.setup, profile.setups()
    if request.stops_at_setups:
        # A link from its old name leads to a renamed setup, which must not be emptied as a dropped one.
        wanted = {live.real_folder(str(setups.setup_dir(chosen, each))) for each in declared}
        applied = setups.applied(chosen) if live.is_real else []
        here = [each.name for each in applied if live.real_folder(str(each)) not in wanted]
        if declared or here:
            raise SetupsFoundError(selection, sorted({*declared, *here}))
    if not name or name in declared:
        return profile
    if not (request.is_one_of_several or setups.is_applied(chosen)):
        require_setup(profile, request.target)
    return Profile([layer._replace(root=layer.root.with_children({}), prunes=False) for layer in profile.layers])


def _compile(request: Request, selection: Selection, live: Live, ledger: Ledger) -> tuple[Context, Desired]:
    try:
        profile, locks, paths, faults, commits, warnings = request.loaded or load(request, selection, live, ledger)
    except PartlySoundError as error:
        raise ReconcileError(*error.notices, *_errors_in_sound_part(error, request, selection, live, ledger)) from None
    profile = profile.seen_from(live.root)
    context = Context(profile, live, ledger, ownership_of(profile), locks, request.network, request.applying)
    context.unattended, context.checkout = request.unattended, selection.checkout
    context.is_trial, context.asked = request.move_claims is not None, request.asked
    context.is_for_windows = (request.system or native.system_name()) == "windows"
    context.commits, context.warnings = dict(commits), list(warnings)
    context.named_sources.update(map(os.path.abspath, (*paths, *(layer.file for layer in profile.layers))))
    if request.target.setup and not profile.setups() and ledger.last_apply:  # A dropped setup spares its sources too.
        context.named_sources.update(ledger.last_apply.reads or ())
    redactor.learn([layer.root.value for layer in profile.layers])
    redactor.learn_secret(*ledger.secrets().values())
    desired = compile_profile(context, request.subset)
    warn_of_submodules(context)
    if context.is_for_windows:
        from reconciler.planning.portability import check_for_windows

        check_for_windows(context, (claim for claim in desired.claims if request.subset.covers(claim.address)))
    if not context.errors:
        check_addresses(context, desired.claims, request.subset)
        if request.is_one_of_several:
            context.errors[:] = [notice for notice in context.errors if notice.code != UNKNOWN_ADDRESS]
    of_trees = []
    if request.locked or locks.pins_trees():
        from reconciler.planning.lock import tree_faults

        of_trees = list(tree_faults(context))
    faults = [*faults, *(notice for notice in of_trees if notice.code != UNPINNED_TREE)]
    (context.errors if request.locked else context.warnings).extend(faults)
    context.warnings += [notice for notice in of_trees if notice.code == UNPINNED_TREE and request.locked]
    if context.errors:
        raise ReconcileError(*dict.fromkeys(context.errors + _document_errors(context, desired.claims)))
    if request.move_claims:
        desired = replace(desired, claims=request.move_claims(context, desired.claims))
    return context, desired


def _errors_in_sound_part(
    error: PartlySoundError, request: Request, selection: Selection, live: Live, ledger: Ledger
) -> list[Notice]:
    """The errors in the rest of a partly faulty profile, so that one run names them all.

    An error that may only be a result of leaving out a faulty entry is not reported.
    """
    if errors := list(ways_out(live.sources, error.sound)):
        return errors
    request = replace(
        request, loaded=Loaded(error.sound, Locks(live.sources)), network=Network.UNNEEDED, subset=Subset()
    )
    try:
        context, desired = _compile(request, selection, live, ledger)
        found = _document_errors(context, desired.claims)
    except ReconcileError as more:
        found = list(more.notices)
    left_out = set(error.left_out)
    if any(address[0] == "packages" for address in left_out):
        left_out.add(("patches",))  # A patch may be for the package that was left out.
    return [notice for notice in found if left_out.isdisjoint((notice.address[:1], notice.address[:2]))]


def _require_merged(plan: Plan, context: Context) -> None:
    """Only git can tell a conflict's markers from a text that explains them. It is asked only if a copy differs."""
    disk, differing = context.disk, {change.address[:2] for change in (*plan.changes, *plan.yours)}
    copies = (copy for each in context.copies.values() for copy in each if copy.source and copy.address in differing)
    real_path = Overlay(disk).real_path  # This resolves each folder only once, for all that lies in it.
    sources = {real_path(copy.source): copy for copy in copies if not context.is_cached(copy.source)}
    errors = []
    for top in sorted(folder for folder in folders.all_upwards(set(sources)) if disk.exists(f"{folder}/.git")):
        trail.note(f"{top}/.git/index")
        for file in git.unmerged_files(top):
            if copy := next((sources[each] for each in folders.upwards(file) if each in sources), None):
                message = f"{display_name(file)} has a conflict that git has not merged"
                hint = "finish the merge in that file, and `git add` it"
                errors.append(Notice("unmerged-source", message, copy.address, copy.item.origin, hint))
    if errors:
        raise ReconcileError(*errors)


def _with_notices(
    plan: Plan, request: Request, context: Context, desired: Desired, staged: Staged, first: Sequence[Notice]
) -> Plan:
    """Add what the sections found, what this machine lacks, and what pi would make of the merged documents."""
    subset, live = request.subset, context.live
    warnings = [*first, *(notice for notice in context.warnings if subset.touches(notice.address)), *plan.warnings]
    errors: list[Notice] = []
    for notice, is_for_this_machine in _writes_into_imports(plan, context, desired.claims):
        (errors if is_for_this_machine and not request.force else warnings).append(notice)
    blockers = dict.fromkeys(change.conditions.blocker for change in plan.changes if change.conditions.blocker)
    if request.applying:
        errors += [blocker.notice for blocker in blockers if blocker.stops_run]
    elif live.is_real:
        warnings += [blocker.notice for blocker in blockers]
    values = [claim for claim in desired.claims if claim.location.kind is Kind.VALUE and subset.covers(claim.address)]
    redactor.learn_secret(*(str(claim.value) for claim in values if claim.traits.secret))
    skipped = tuple(notice for notice in context.skipped if subset.touches(notice.address))
    plan = plan._replace(skipped=skipped, warnings=tuple(warnings), errors=(*errors, *staged.errors))
    plan = check_documents(context, values, staged.drafts, plan)
    redactor.learn([document.keyed for document in live.documents.values()])
    return plan


def _writes_into_imports(plan: Plan, context: Context, claims: list[Claim]) -> Iterator[tuple[Notice, bool]]:
    """Where pi's file is a link to one that the profile imports, a change to it is a change to the profile.

    With each comes whether it was meant only for some machines, since all would get it.
    """
    imports = {layer.file: layer.name for layer in context.profile.layers if layer.imported}
    if not imports:
        return
    layers = {claim.location: context.profile.layers[claim.layer] for claim in claims}
    for change in plan.shown:
        is_write = change.location.kind is Kind.VALUE and change.action is not Action.RELEASE
        if is_write and (name := imports.get(context.live.real_path(change.location))):
            message = f"this also changes {name}, which the profile imports, so only `rollback` undoes it"
            hint = "to keep the two apart, replace pi's link to that file with a copy"
            layer = layers.get(change.location)
            if is_local := bool(layer and (layer.is_personal or layer.conditions)):
                message = f"this would go into {name}, which the profile imports, and so to every machine"
                hint += "; `reconcile --force` writes it all the same"
            yield Notice("own-source", message, change.address[:2], hint=hint), is_local


def _with_hint_if_remembered(notice: Notice, request: Request, selection: Selection) -> Notice:
    """Add a hint where a missing file was named only by the last apply, since the user may not know of it."""
    names_fewer = len(selection.files) > max(len(request.choice.files), 1)
    if notice.code != "profile-missing" or notice.origin:
        return notice
    if names_fewer:
        return notice._replace(hint="the last apply named it; to drop it, name the rest with -f, and add --switch")
    if not (request.choice.files or selection.repo):
        return notice._replace(hint="the last apply named it; if it has moved, name its new place with -f")
    return notice


def _without_ignored(ledger: Ledger, desired: Desired) -> Ledger:
    """What is ignored is not even read, so it may be in any state."""
    if all(rule.mode is not Mode.IGNORE for rule in desired.ownership.rules):
        return ledger
    claimed = {claim.location for claim in desired.claims}
    entries = {
        location: entry
        for location, entry in ledger.entries.items()
        if location in claimed or not desired.ignores(location, entry)
    }
    return replace(ledger, entries=entries)


def _document_errors(context: Context, claims: list[Claim]) -> list[Notice]:
    """What pi would refuse among the sound values of a faulty profile, so that one run names both kinds of error."""
    faulty = {notice.address[:2] for notice in context.errors}
    values = [claim for claim in claims if claim.location.kind is Kind.VALUE and claim.address[0] != "files"]
    sound, live = [claim for claim in values if claim.address[:2] not in faulty], context.live
    try:
        snapshot = observe(live, sound, Ledger(), Sources(live))
        plan = make_plan(Desired(sound), snapshot, Ledger(), Subset(), force=True)
        plan = check_documents(context, sound, stage(plan, snapshot.documents, Ledger(), live).drafts, plan)
    except ReconcileError:
        return []
    return [notice for notice in plan.errors if notice.address and notice.origin and notice.origin.line]


def _plan_as_applied(selection: Selection, context: Context) -> Plan:
    target = context.live.target
    return prepare(Request(target, selection=selection, network=Network.AS_APPLIED), context.ledger, Live(target)).plan
