"""`keep` and `sync` from start to end. Both save the profile and apply it as one run; `keep` applies only its edits."""

import shlex
from collections.abc import Iterable
from dataclasses import replace

from reconciler.documents.values import MISSING, same
from reconciler.editing import pinning
from reconciler.editing.editor import naming_layer, undeclare
from reconciler.editing.edits import BOTH_CHANGED, Edit, Findings, Outcome, Wishes
from reconciler.editing.files import is_downloaded
from reconciler.editing.init.reading import machine_reader
from reconciler.editing.keeping.edited_values import ValueKeeper
from reconciler.editing.keeping.guard import overwritten_edits, rebased
from reconciler.editing.keeping.texts import TextKeeper, can_hold_a_run_bit, copies_behind, is_writable
from reconciler.editing.merging import with_edits_spared
from reconciler.editing.run import How, edit_profile
from reconciler.editing.session import Editing
from reconciler.engine.model.changes import Plan
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Kind, Location
from reconciler.engine.model.ownership import Pattern, Subset, exact_spelling
from reconciler.engine.stage.staging import Staged
from reconciler.planning.lock import floating_in
from reconciler.planning.plan import prepare
from reconciler.planning.planned import Planned, Request
from reconciler.planning.undeclared import undeclared
from reconciler.report.view import PlanView, Show
from reconciler.secrets.redactor import mask_text
from reconciler.sections.context import Network
from reconciler.system.errors import Address, Notice, ReconcileError
from reconciler.system.progress import Progress, silently


def keep(
    request: Request, wishes: Wishes, how: How, show: Show = lambda _view: None, progress: Progress = silently
) -> PlanView:
    attempts: list[_Attempt] = []

    def decide(editing: Editing) -> Planned:
        attempts.append(_Attempt(editing, wishes))
        return attempts[-1].decide()

    view = edit_profile(request, decide, how, show, progress)
    if view.status not in ("failed", "rolled-back") and not view.conflicts:
        view.kept = _texts(attempts[-1].outcome.addresses)
        view.undeclared = _texts(attempts[-1].undeclared)
    return view


class _Attempt:
    def __init__(self, editing: Editing, wishes: Wishes) -> None:
        self.editing, self.wishes, self.outcome = editing, wishes, Outcome()
        self.undeclared: list[Address] = []
        self.before = editing.plan_before()
        if editing.request.network is Network.REFRESH:  # The remotes have been asked, and once is enough.
            editing.request = replace(editing.request, network=Network.IF_MISSING)
        forced = self.before
        if forced.plan.conflicts:
            request = replace(editing.request, loaded=editing.loaded, force=True)
            forced = prepare(request, editing.ledger, editing.live)
        self.findings = Findings(forced)
        self.context = forced.context

    def decide(self) -> Planned:
        editing, outcome = self.editing, self.outcome
        editing.layer_for_new()  # A mistyped --to is an error even where nothing is new.
        if not self.wishes.named:
            outcome.left += self.findings.links_out()
        parts = list(self.findings.parts())
        added, dropped_parts = self._sorted(parts)
        edits = [edit for edit in (*self.findings.edits(), *self.findings.run_bits(), *added) if self._is_wanted(edit)]
        if self.wishes.new or self.wishes.named:  # These come first, since an edit may refer to one of them.
            from reconciler.editing.keeping.new_things import NewThings

            settled = [edit.address for edit in edits] + [part.address for part in parts if part.base is not MISSING]
            NewThings(editing, self.findings, self.wishes, outcome, settled).take()
        self._keep_edits(edits)
        named_and_missing = self._note_missing_things()
        outcome.errors += [notice for notice in outcome.unwritable.values() if self.wishes.names(notice.address)]
        if outcome.errors:
            raise ReconcileError(*outcome.errors, *outcome.conflicts)
        if outcome.conflicts:
            return self._refused(outcome.conflicts)
        self._save(named_and_missing)
        planned = self._plan_after(rebased(self.findings, outcome.kept, self._is_asked_for, dropped_parts))
        outcome.left += [notice._replace(code="not-kept") for notice in outcome.unwritable.values()]
        if overlaps := [notice for notice in planned.plan.conflicts if notice.code == BOTH_CHANGED]:
            return self._refused(overlaps)
        if overwritten := list(overwritten_edits(planned, outcome)):
            return self._refused(overwritten)
        if self.wishes.then_apply:
            left = {notice.address for notice in outcome.left}
            new = dict.fromkeys(undeclared(planned))
            own = (edit.address for edit in added if edit.is_from_before and not self._is_wanted(edit))
            new |= {address: None for address in own if not any(address[:end] in new for end in range(len(address)))}
            self.undeclared = [address for address in new if address not in left]
        plan = planned.plan.with_notices(warnings=outcome.warnings)
        return planned._replace(plan=plan._replace(skipped=(*plan.skipped, *outcome.left)))

    def _sorted(self, parts: list[Edit]) -> tuple[list[Edit], list[Location]]:
        """What was added to a declared thing; and what is as we left it, and goes since the profile has dropped it."""
        added, dropped = [], []
        for part in parts:
            if not (same(part.here, part.base) or part.is_only_the_run_bit):
                added.append(part)
            elif any(pattern.reading(part.address) == part.address for pattern in self.wishes.named):
                added.append(part._replace(base=MISSING))  # It comes back only by its own name.
            elif self.wishes.then_apply:
                dropped.append(part.location)
        return added, dropped

    def _keep_edits(self, edits: list[Edit]) -> None:
        if not edits:
            return
        reader = machine_reader(self.context.live, self.context.ledger, self.context.installed)
        values = ValueKeeper(self.editing, self.findings, reader, self.outcome)
        texts = TextKeeper(self.context, self.editing.files, reader.values.screen, self.outcome)
        for edit in edits:
            keeper = values if edit.location.kind in (Kind.VALUE, Kind.PI) else texts
            keeper.keep(edit, force=self.wishes.force)
        self.editing.files.overrules = self.wishes.force and any(edit.has_changed_in_profile for edit in edits)

    def _is_wanted(self, edit: Edit) -> bool:
        if edit.is_only_the_run_bit and not can_hold_a_run_bit(self.context, edit):
            return False
        if self.wishes.names(edit.address):
            return True
        if edit.is_from_before and not (self.wishes.new and edit.is_addition):
            return False
        if not self.wishes.asks_for(edit.address) or self._is_default_of_a_base(edit.claim):
            return False
        # A file of your own inside a skill from git is in no one's way, and has no place in the profile.
        is_undeclared_file = edit.location.kind is Kind.FILE and edit.declared is MISSING
        return not is_undeclared_file or all(map(is_writable, copies_behind(self.context, edit)))

    def _is_asked_for(self, claim: Claim) -> bool:
        return self.wishes.asks_for(claim.address) and not self._is_default_of_a_base(claim)

    def _is_default_of_a_base(self, claim: Claim) -> bool:
        if claim.mode is not Mode.DEFAULT:
            return False
        layer = naming_layer(self.editing, self.context.profile.layers[claim.layer])
        return is_downloaded(layer.file) or layer.rank < self.editing.first_layer().rank

    def _note_missing_things(self) -> list[Address]:
        """Returns those that are named. Naming the section, or the provider around a model, is not enough."""
        named, staying = [], []
        for thing, claims in self.findings.missing_things().items():
            was_applied = any(claim.location in self.findings.entries for claim in claims)
            readings = [pattern.reading(claim.address) for pattern in self.wishes.named for claim in claims]
            if thing in readings:
                named.append(thing)
            elif was_applied and (not self.wishes.named or any(readings)):
                staying.append(thing)
        message = "is missing here, and stays declared"
        if self.wishes.then_apply:
            message = "is missing here and still declared, so it comes back"
        for thing in staying:
            # A wiped machine misses everything, and one hint will do.
            hint = _how_to_settle(staying, self.wishes) if thing == staying[-1] else ""
            self.outcome.warnings.append(Notice("missing", message, thing, None, hint))
        return named

    def _save(self, to_remove: list[Address]) -> None:
        """Take these out of the profile, and let its lock follow all changes."""
        editing = self.editing
        for thing in to_remove:
            undeclare(editing, thing)
        self.outcome.taken += to_remove
        if editing.files and editing.loaded.locks.exist():
            before = dict(floating_in(editing.live.sources, editing.selection).items())
            self.outcome.merged.update(pinning.follow_keep(editing, before))

    def _plan_after(self, ledger: Ledger) -> Planned:
        skipped = [notice.address for notice in self.outcome.left if self._is_pending(notice.address)]
        if not self.wishes.then_apply:
            skipped = list(self._pending_beside_what_is_kept())

        def spares(edit: Edit) -> bool:
            return edit.location in self.outcome.unwritable

        if not (self.editing.files or skipped) and ledger is self.editing.ledger:
            return with_edits_spared(self.before, spares) if self.outcome.unwritable else self.before
        patterns = tuple(Pattern(exact_spelling(address)) for address in dict.fromkeys(skipped))
        return self.editing.plan_after(Subset(skip=patterns), ledger, spares)

    def _is_pending(self, address: Address) -> bool:
        """What `exact` would delete is not skipped, since that is a conflict."""
        changes = (each for each in self.findings.planned.plan.changes if each.location in self.findings.claims)
        return any(change.address[: len(address)] == address for change in changes)

    def _pending_beside_what_is_kept(self) -> Iterable[Address]:
        """Each as the widest address that holds nothing kept, so that a wiped machine needs few."""
        kept = {*self.outcome.addresses, *self.outcome.implied}
        around_kept = {address[:length] for address in kept for length in range(1, len(address) + 1)}
        for change in self.findings.planned.plan.changes:
            prefixes = [change.address[:length] for length in range(1, len(change.address) + 1)]
            if kept.isdisjoint(prefixes):
                yield from [prefix for prefix in prefixes if prefix not in around_kept][:1]

    def _refused(self, conflicts: list[Notice]) -> Planned:
        self.editing.discard_changes()
        plan = Plan(conflicts=tuple(conflicts), skipped=tuple(self.outcome.left))
        return self.before._replace(plan=plan, staged=Staged(self.editing.ledger))


def _how_to_settle(missing: list[Address], wishes: Wishes) -> str:
    address = shlex.quote("/".join(missing[0])) if len(missing) == 1 else "ADDRESS"
    removing = f"`reconcile remove {address}` takes it out of the profile"
    return removing if wishes.then_apply else f"`reconcile sync` puts back what is missing, and {removing}"


def _texts(addresses: list[Address]) -> list[str]:
    return [mask_text("/".join(address)) for address in addresses]
