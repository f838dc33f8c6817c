"""`update`: move pi.lock and the profile's pins, prove the result, and plan for what moved."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

from reconciler.documents.values import Json
from reconciler.editing import moves, pinning, servers
from reconciler.editing.editor import address_named
from reconciler.editing.edits import BOTH_CHANGED
from reconciler.editing.files import is_downloaded
from reconciler.editing.moves import Move, Prover
from reconciler.editing.outdated import Tracked, survey, tracked_by
from reconciler.editing.run import How, edit_profile, refusing_hidden_text
from reconciler.editing.session import Declared, Editing, declared_now, plan_for_edit
from reconciler.editing.setups import edit_setups
from reconciler.engine.model.ownership import ABOVE_ALL, POLICY_CODE, Policy
from reconciler.planning.lock import resolve, version_here
from reconciler.planning.planned import Planned, Request
from reconciler.planning.review import HIDDEN_TEXT
from reconciler.profile.lockfile import lock_key
from reconciler.report.view import PlanView, Show
from reconciler.secrets.redactor import mask_text
from reconciler.sections.model_servers import Server, Trust, declared_in
from reconciler.system.errors import Address, Notice, ReconcileError
from reconciler.system.progress import Progress

Refused = list[tuple[Move, list[Notice]]]
_HOLD_BACK = (BOTH_CHANGED, HIDDEN_TEXT)


class WantedUpdates(NamedTuple):
    addresses: Sequence[str] = ()
    latest: bool = False
    verify: bool = True


def update(request: Request, wanted: WantedUpdates, how: How, show: Show, progress: Progress) -> PlanView:
    """Each update that was held back is among the view's errors. A dry run proves nothing, since that runs code."""
    return edit_setups(request, lambda each, show: _update(each, wanted, how, show, progress), how, show, progress)


def _update(request: Request, wanted: WantedUpdates, how: How, show: Show, progress: Progress) -> PlanView:
    held_back: list[Notice] = []

    def decide(editing: Editing) -> Planned:
        before = declared_now(editing)
        if before.context.errors:
            raise ReconcileError(*before.context.errors)
        tracked = tracked_by(editing, progress)
        chosen, chosen_servers = _named(tracked, _servers(before), wanted.addresses)
        found = survey([each for each in chosen if each.floats or (wanted.latest and each.written)], progress)
        if found.errors:
            raise ReconcileError(*found.errors)
        choices = [moves.moves_for(each, releases, latest=wanted.latest) for each, releases in found.answers]
        if not wanted.addresses:
            policy = before.context.ownership.policy
            choices = [[move for move in choice if _policy_allows(editing, policy, move)] for choice in choices]
        choices, refused = _with_trees(editing, chosen, choices, progress)
        _pin_the_rest(editing, tracked, [choice[0] for choice in choices], progress)
        lists = servers.update_lists(editing, chosen_servers, Trust.DRY_RUN if how.dry_run else Trust.FULL, progress)
        taken = [choice[0] for choice in choices]
        _require_writable(editing, taken)
        if taken and wanted.verify and not how.dry_run:
            prover = Prover(editing, choices, progress)
            prover.prove()
            taken, refused = prover.taken, refused + prover.refused
        also = [each.address for each in chosen_servers]
        planned = _plan_what_passes(editing, before, taken, refused, also, progress)
        held_back[:] = [_held_back(move, faults) for move, faults in refused]
        editing.report["updates"] = [
            *(_shown(move, True) for move in taken),
            *lists,
            *(_shown(move, False) for move, _ in refused),
        ]
        return planned

    view = edit_profile(request, decide, how, show, progress)
    view.errors += held_back
    if held_back and view.status in ("applied", "in-sync"):
        view.status = "partial" if view.run else "failed"
    return view


def _with_trees(
    editing: Editing, chosen: list[Tracked], choices: list[list[Move]], progress: Progress
) -> tuple[list[list[Move]], Refused]:
    """Each thing's moves, in the profile's order. One whose dependencies npm cannot resolve is refused."""
    by_address = {choice[0].tracked.address: choice for choice in choices if choice}
    resolved, refused = [], Refused()
    for tracked in chosen:
        with progress(f"Resolving what {tracked.source} needs") if tracked.address[0] == "packages" else nullcontext():
            choice = []
            for move in by_address.get(tracked.address, ()):
                try:
                    choice.append(moves.with_tree(editing, move))
                except ReconcileError as error:
                    refused.append((move, list(error.notices)))
            resolved.append(choice or moves.of_dependencies(editing, tracked))
    return [choice for choice in resolved if choice], refused


def _plan_what_passes(
    editing: Editing, before: Declared, taken: list[Move], refused: Refused, also: list[Address], progress: Progress
) -> Planned:
    """Make the moves. One that hides text, or overlaps an edit on this machine, goes from `taken` to `refused`."""
    unmoved = editing.files
    while True:
        editing.files = unmoved.copy()
        moves.make(editing, taken)
        servers.pin_unpinned_lists(editing)
        planned = plan_for_edit(editing, before, [*(move.tracked.address for move in taken), *also])
        with progress("Looking at what is new"):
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
    return [each for each in declared_in(declared.context.profile) if each.address in providers]


def _named(tracked: list[Tracked], lists: list[Server], texts: Sequence[str]) -> tuple[list[Tracked], list[Server]]:
    known = [*(address for each in tracked for address in each.addresses), *(each.address for each in lists)]
    what = "pi, a package, a provider with `discover` or a resource from git in this profile"
    named = [address_named(text, known, what) for text in texts]

    def is_named(*addresses: Address) -> bool:
        return not texts or any(address[: len(prefix)] == prefix for address in addresses for prefix in named)

    return [each for each in tracked if is_named(*each.addresses)], [each for each in lists if is_named(each.address)]


def _policy_allows(editing: Editing, policy: Policy, move: Move) -> bool:
    """A new pin for a profile from git goes into a stronger file, which a `final` binds. That is noted as a warning."""
    tracked = move.tracked
    if move.spec is None or not any(is_downloaded(each.layer.file) for each in tracked.written):
        return True
    for address in tracked.addresses:
        if clause := policy.final_over(address, ABOVE_ALL) or policy.final_inside(address, ABOVE_ALL):
            message, hint = f"stays, though {move.version} is out: {clause}", "update it in that repository"
            editing.warnings = [*editing.warnings, Notice(POLICY_CODE, message, address, hint=hint)]
            return False
    return True


def _pin_the_rest(editing: Editing, tracked: list[Tracked], moving: list[Move], progress: Progress) -> None:
    """Pin all that floats where it is, so that a trial moves only what it means to, and the lock is whole."""
    unknown = {lock_key(move.tracked.written[0]) for move in moving if move.tracked.floats}
    here = {lock_key(each.written[0]): each.written[0] for each in tracked if each.floats}
    for key, written in (pinning.floating_now(editing) | here).items():
        if pinning.is_pinned(editing, written) or is_downloaded(pinning.lock_for(editing, written)):
            continue
        version = version_here(written, editing.request.target)
        if version is None and key not in unknown:
            with progress(f"Resolving {key}"):
                version = resolve(written, editing.request.target)
        if version:
            pinning.pin(editing, written, version)
    moved = {move.tracked.address for move in moving}
    staying = [each.written[0] for each in tracked if each.address[0] == "packages" and each.address not in moved]
    pinning.pin_missing_trees(editing, staying)  # `moves.make` does not see those of pi.local.yaml.


def _require_writable(editing: Editing, taken: list[Move]) -> None:
    """Raise if a file cannot take the updates, so that the user does not first wait for the slow proof."""
    saved = editing.files
    editing.files = saved.copy()
    moves.make(editing, taken)
    editing.files.writes(editing.live, editing.selection)
    editing.files = saved


def _held_back(move: Move, faults: list[Notice]) -> Notice:
    said = "\n".join(f"{'/'.join(each.address)}: {each.message}" if each.address else each.message for each in faults)
    message = f"the update to {move.version} is held back:\n{said}"
    return Notice("update-failed", message, move.tracked.address, move.tracked.written[0].origin, faults[0].hint)


def _shown(move: Move, is_taken: bool) -> dict[str, Json]:
    entry = {"address": mask_text("/".join(move.tracked.address)), "before": move.tracked.current}
    return {key: value for key, value in entry.items() if value} | {"after": move.version, "taken": is_taken}
