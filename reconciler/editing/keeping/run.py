"""`keep` and `sync` from start to end. Both save the profile and apply it as one run; `keep` applies only its edits."""

import shlex
from collections.abc import Iterable
from dataclasses import replace

from reconciler.documents.values import MISSING
from reconciler.editing.files import is_downloaded
from reconciler.editing.init.machine_reader import machine_reader
from reconciler.editing.keeping.additions import Additions
from reconciler.editing.keeping.drafts import Drafts
from reconciler.editing.keeping.edited_values import ValueKeeper, naming_layer
from reconciler.editing.keeping.finding import Findings
from reconciler.editing.keeping.guard import overwritten_edits
from reconciler.editing.keeping.model import Edit, Outcome, Wishes
from reconciler.editing.keeping.rebasing import rebased
from reconciler.editing.keeping.texts import TextKeeper, copies_behind, is_writable
from reconciler.editing.keeping.undeclared import undeclared
from reconciler.editing.run import How, edit_profile
from reconciler.editing.session import Editing
from reconciler.engine.model.changes import Plan
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Kind
from reconciler.engine.model.ownership import Pattern, Subset, exact_spelling
from reconciler.engine.stage.staging import Staged
from reconciler.planning.plan import prepare
from reconciler.planning.planned import Planned, Request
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
        self.context, self.drafts = forced.context, Drafts(forced.context)

    def decide(self) -> Planned:
        editing, outcome = self.editing, self.outcome
        editing.layer_for_new()  # A mistyped --to is an error even where nothing is new.
        additions = Additions(self.findings)
        if not self.wishes.named:
            outcome.left += additions.links_out
        self._keep_edits([*self.findings.edits(), *additions.edits])
        if self.wishes.new or self.wishes.named:
            from reconciler.editing.keeping.new_things import NewThings

            NewThings(editing, self.findings, self.wishes, self.drafts, outcome).take()
        named_and_missing = self._note_missing_things()
        if outcome.errors:
            raise ReconcileError(*outcome.errors, *outcome.conflicts)
        if outcome.conflicts:
            return self._refused(outcome.conflicts)
        self._save(named_and_missing)
        dropped_parts = additions.dropped if self.wishes.then_apply else []
        planned = self._plan_after(rebased(self.findings, outcome.kept, self._is_asked_for, dropped_parts))
        if overwritten := list(overwritten_edits(planned, outcome)):
            return self._refused(overwritten)
        if self.wishes.then_apply:
            left = {notice.address for notice in outcome.left}
            self.undeclared = [address for address in undeclared(planned) if address not in left]
        plan = planned.plan.with_notices(warnings=outcome.warnings)
        return planned._replace(plan=plan._replace(skipped=(*plan.skipped, *outcome.left)))

    def _keep_edits(self, edits: list[Edit]) -> None:
        edits = list(filter(self._is_wanted, edits))
        if not edits:
            return
        reader = machine_reader(self.context.live, self.context.ledger, self.context.installed)
        values = ValueKeeper(self.editing, self.findings, reader, self.drafts, self.outcome)
        texts = TextKeeper(self.context, self.editing.files, reader.values.screen, self.drafts, self.outcome)
        for edit in edits:
            keeper = values if edit.location.kind in (Kind.VALUE, Kind.PI) else texts
            keeper.keep(edit, force=self.wishes.force)

    def _is_wanted(self, edit: Edit) -> bool:
        if self.wishes.names(edit.address):
            return True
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
        layers = self.context.profile.layers
        layer = naming_layer(layers, layers[claim.layer])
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
        """Collect the changes to the profile's YAML and its lock."""
        if not (to_remove or any(address[0] == "packages" for address in self.outcome.addresses)):
            self.drafts.save(self.editing.files)
            return
        from reconciler.editing.keeping.locking import lock_following
        from reconciler.editing.undeclaring import undeclare

        with lock_following(self.editing, self.context, self.outcome):
            self.drafts.save(self.editing.files)
            for thing in to_remove:
                undeclare(self.editing, thing)
        self.outcome.taken += to_remove

    def _plan_after(self, ledger: Ledger) -> Planned:
        skipped = [notice.address for notice in self.outcome.left if self._is_pending(notice.address)]
        if not self.wishes.then_apply:
            skipped = list(self._pending_beside_what_is_kept())
        if not (self.editing.files or skipped) and ledger is self.editing.ledger:
            return self.before
        patterns = tuple(Pattern(exact_spelling(address)) for address in dict.fromkeys(skipped))
        return self.editing.plan_after(Subset(skip=patterns), ledger)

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
