"""`update`: move pi.lock and the profile's pins, prove the result, and plan for what moved."""

from collections.abc import Sequence
from functools import partial

from reconciler.documents.values import Json
from reconciler.editing import pinning
from reconciler.editing.editor import address_named
from reconciler.editing.edits import BOTH_CHANGED
from reconciler.editing.files import is_downloaded
from reconciler.editing.run import UPDATE_FAILED, refusing_hidden_text
from reconciler.editing.session import Declared, Editing
from reconciler.editing.updating import moves
from reconciler.editing.updating.moves import Move, Prover, survey, tracked_by
from reconciler.engine.model.ownership import ABOVE_ALL, POLICY_CODE, Policy
from reconciler.planning.lock import resolve, version_here
from reconciler.planning.planned import Planned
from reconciler.planning.review import HIDDEN_TEXT
from reconciler.profile.lockfile import lock_key
from reconciler.report.view import PlanView
from reconciler.secrets.redactor import mask_text
from reconciler.sections import model_servers
from reconciler.sections.model_servers import Server, Trust
from reconciler.sections.upstream import Tracked
from reconciler.servers.listing import remember, summary
from reconciler.system.errors import Address, Notice, ReconcileError, lies_in
from reconciler.system.progress import silently

Refused = list[tuple[Move, list[Notice]]]
_HOLD_BACK = (BOTH_CHANGED, HIDDEN_TEXT)


def update(editing: Editing, addresses: Sequence[str], *, latest: bool, verify: bool) -> Planned:
    """Each update that is held back is among the run's errors. A dry run proves nothing, since that runs code."""
    before = editing.declared_now()
    if before.context.errors:
        raise ReconcileError(*before.context.errors)
    tracked = tracked_by(editing)
    chosen, chosen_servers = _named(tracked, _servers(before), addresses)
    found = survey([each for each in chosen if each.floats or (latest and each.written)], editing.progress)
    if found.errors:
        raise ReconcileError(*found.errors)
    best_first = [move for answer in found.answers for move in moves.moves_for(*answer, latest=latest)]
    if not addresses:
        best_first = [move for move in best_first if _policy_allows(editing, before.context.ownership.policy, move)]
    choices, refused = _with_trees(editing, chosen, best_first)
    taken = [choice[0] for choice in choices]
    _pin_the_rest(editing, tracked, taken)
    lists = _update_lists(editing, chosen_servers)
    with editing.trying():  # If a file cannot take the updates, the user need not first wait for the slow proof.
        moves.make(editing, taken)
        editing.files.writes(editing.live, editing.selection)
    if taken and verify and not editing.how.dry_run:
        prover = Prover(editing, choices)
        prover.prove()
        taken, refused = prover.taken, refused + prover.refused
    planned = _plan_what_passes(editing, before, taken, refused, [each.address for each in chosen_servers])
    left = [_shown(move, False) for move, _ in refused]
    editing.report["updates"] = [*(_shown(move, True) for move in taken), *lists, *left]
    editing.conclude = partial(_name_held_back, refused)
    return planned


def _with_trees(editing: Editing, chosen: list[Tracked], best_first: list[Move]) -> tuple[list[list[Move]], Refused]:
    """Each thing's moves, in the profile's order. One whose dependencies npm cannot resolve is refused."""
    resolved, refused = [], Refused()
    for tracked in chosen:
        progress = editing.progress if tracked.is_package else silently
        with progress(f"Resolving what {tracked.source} needs"):
            choice = []
            for move in (move for move in best_first if move.tracked is tracked):
                try:
                    choice.append(moves.with_tree(editing, move))
                except ReconcileError as error:
                    refused.append((move, list(error.notices)))
            resolved.append(choice or moves.of_dependencies(editing, tracked))
    return [choice for choice in resolved if choice], refused


def _plan_what_passes(
    editing: Editing, before: Declared, taken: list[Move], refused: Refused, also: list[Address]
) -> Planned:
    """Make the moves. One that hides text, or overlaps an edit on this machine, goes from `taken` to `refused`."""
    unmoved = editing.files
    while True:
        editing.files = unmoved.copy()
        moves.make(editing, taken)
        _pin_unpinned_lists(editing)
        planned = editing.plan_for_edit(before, [*(move.tracked.address for move in taken), *also])
        with editing.progress("Looking at what is new"):
            planned = refusing_hidden_text(planned.reviewed(editing.reviewer))
        found = [each for each in (*planned.plan.conflicts, *planned.plan.errors) if each.code in _HOLD_BACK]
        blamed = [(move, [each for each in found if _brings(move, each.address[:2], planned)]) for move in taken]
        if not any(faults for _, faults in blamed):
            return planned
        refused += [(move, faults) for move, faults in blamed if faults]
        taken[:] = [move for move, faults in blamed if not faults]


def _brings(move: Move, address: Address, planned: Planned) -> bool:
    """A new commit may bring a resource that the old one lacked."""
    return address in move.tracked.addresses or planned.context.commit_behind.get(address) == move.version


def _servers(declared: Declared) -> list[Server]:
    """Those that take effect here."""
    providers = {claim.address[:2] for claim in declared.claims if claim.wants_something}
    return [each for each in model_servers.declared_in(declared.context.profile) if each.address in providers]


def _named(tracked: list[Tracked], lists: list[Server], texts: Sequence[str]) -> tuple[list[Tracked], list[Server]]:
    known = [*(address for each in tracked for address in each.addresses), *(each.address for each in lists)]
    what = "pi, a package, a provider with `discover` or a resource from git in this profile"
    named = [address_named(text, known, what) for text in texts]

    def is_named(*addresses: Address) -> bool:
        return not texts or any(lies_in(address, prefix) for address in addresses for prefix in named)

    return [each for each in tracked if is_named(*each.addresses)], [each for each in lists if is_named(each.address)]


def _policy_allows(editing: Editing, policy: Policy, move: Move) -> bool:
    """A new pin for a profile from git goes into a stronger file, which a `final` binds. That is noted as a warning."""
    tracked = move.tracked
    if move.spec is None or not any(is_downloaded(each.layer.file) for each in tracked.written):
        return True
    for address in tracked.addresses:
        if clause := policy.final_over(address, ABOVE_ALL) or policy.final_inside(address, ABOVE_ALL):
            message, hint = f"stays, though {move.version} is out: {clause}", "update it in that repository"
            editing.warnings.append(Notice(POLICY_CODE, message, address, hint=hint))
            return False
    return True


def _pin_the_rest(editing: Editing, tracked: list[Tracked], moving: list[Move]) -> None:
    """Pin all that floats where it is, so that a trial moves only what it means to, and the lock is whole."""
    unknown = {lock_key(move.tracked.written[0]) for move in moving if move.tracked.floats}
    here = {lock_key(each.written[0]): each.written[0] for each in tracked if each.floats}
    for key, written in (dict(pinning.floating_now(editing).items()) | here).items():
        if pinning.locks_now(editing).pin_of(written) or is_downloaded(pinning.lock_for(editing, written)):
            continue
        version = version_here(written, editing.request.target)
        if version is None and key not in unknown:
            with editing.progress(f"Resolving {key}"):
                version = resolve(written, editing.request.target)
        if version:
            pinning.pin(editing, written, version)
    moved = {move.tracked.address for move in moving}
    staying = [each.written[0] for each in tracked if each.is_package and each.address not in moved]
    pinning.pin_missing_trees(editing, staying)  # `moves.make` does not see those of pi.local.yaml.


def _name_held_back(refused: Refused, view: PlanView) -> None:
    for move, faults in refused:
        said = "\n".join(": ".join(filter(None, ["/".join(each.address), each.message])) for each in faults)
        message, origin = f"the update to {move.version} is held back:\n{said}", move.tracked.written[0].origin
        view.errors.append(Notice(UPDATE_FAILED, message, move.tracked.address, origin, faults[0].hint))
    if refused and view.status in ("applied", "in-sync"):
        view.status = "partial" if view.run else "failed"


def _shown(move: Move, is_taken: bool) -> dict[str, Json]:
    entry = {"address": mask_text("/".join(move.tracked.address)), "before": move.tracked.current}
    return {key: value for key, value in entry.items() if value} | {"after": move.version, "taken": is_taken}


def _update_lists(editing: Editing, named: Sequence[Server]) -> list[dict[str, Json]]:
    """Ask these afresh, and pin their answers. Returns the moves. A server that fails only gives a warning."""
    context, trust, moved = editing.context_now(), editing.trust, []
    with editing.progress("Asking the model servers"):
        keyed = [(server, model_servers.keys_for(server, editing.live, trust)) for server in named]
        answers = model_servers.ask_with_keys(keyed, may_load=trust is Trust.FULL)
    for server, answer in zip(named, answers, strict=True):
        assert server.written
        before = model_servers.current(server, context.locks)
        if isinstance(answer, Notice):
            editing.warnings.append(answer)
            continue
        after = server.chosen(answer.models)
        if server.is_pinnable and not is_downloaded(pinning.lock_for(editing, server.written, server.lock_key)):
            pinning.pin_models(editing, server, after)
        elif model_servers.pin_of(server, context.locks) not in (None, after):
            message = "its models have changed, but a pi.lock from git pins them"
            editing.warnings.append(server.notice(message, "update them there"))
            continue
        remember(server.list_name, server.url, answer)
        if after != before:
            move = {"address": "/".join(server.address), "after": summary(after), "taken": True}
            moved.append(move if before is None else move | {"before": summary(before)})
    return moved


def _pin_unpinned_lists(editing: Editing) -> None:
    """Pin each at its last answer, so that a lock which `update` has begun is whole."""
    context = editing.context_now()
    for server in model_servers.declared_in(context.profile):
        if server.is_pinnable and pinning.has_lock(editing) and model_servers.pin_of(server, context.locks) is None:
            pinning.pin_models(editing, server, model_servers.current(server, context.locks))
