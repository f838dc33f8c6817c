"""`keep` and `sync` from start to end. Both save the profile and apply it as one run; `keep` applies only its edits."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace

from reconciler.documents.values import MISSING, same
from reconciler.editing.editor import naming_layer, set_mode, undeclare
from reconciler.editing.edits import BOTH_CHANGED, Edit, Findings, Outcome, Wishes
from reconciler.editing.files import is_downloaded
from reconciler.editing.joining import with_edits_spared
from reconciler.editing.keeping import asking
from reconciler.editing.keeping.asking import difference, name_of
from reconciler.editing.keeping.guard import overwritten_edits, rebased
from reconciler.editing.keeping.origins import as_keepable, copies_behind, is_writable
from reconciler.editing.run import edit_profile, edit_setups
from reconciler.editing.session import Editing, How
from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Action, Cause, Change, Edited, Plan, action_between
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Kind, Location
from reconciler.engine.model.ownership import Subset
from reconciler.engine.stage.staging import Staged
from reconciler.planning.plan import prepare
from reconciler.planning.planned import Planned, Request
from reconciler.planning.review import Reviewer
from reconciler.planning.undeclared import is_key, is_left_out, undeclared
from reconciler.report.view import PlanView, Show
from reconciler.secrets.redactor import mask_text
from reconciler.system.errors import Address, Notice, ReconcileError, lies_in, prefixes
from reconciler.system.progress import Progress
from reconciler.workflows.apply import converge, with_consent
from reconciler.workflows.questions import SKIP, Answers, Question, Topic


def keep(request: Request, wishes: Wishes, how: How, show: Show = lambda _view: None) -> PlanView:
    reviewer = Reviewer()
    editors: set[str | None] = set()

    def decide(editing: Editing) -> Planned:
        # What is named may have been dropped by another setup, in this very command.
        setup = editing.request.target.setup
        planned = _Attempt(editing, wishes._replace(revives=editors <= {setup})).decide()
        if editing.files:
            editors.add(setup)
        is_held = (editing.request.rehearsal and not how.dry_run) or planned.plan.conflicts or planned.plan.errors
        return planned.reviewed(reviewer) if wishes.then_apply and not is_held else planned

    def in_one(request: Request, show: Show) -> PlanView:
        if how.answers and wishes.then_apply:
            request = with_consent(request, how.answers, force=True)
        return edit_profile(request, decide, how, show)

    return edit_setups(request, in_one, how, show)


class _Attempt:
    def __init__(self, editing: Editing, wishes: Wishes) -> None:
        self.editing, self.wishes, self.outcome = editing, wishes, Outcome()
        self.undeclared: list[Address] = []
        self.passed_over: list[Address] = []  # New things that the person has skipped or ignored.
        self.before = editing.plan_before()
        editing.request = replace(editing.request, network=editing.request.network.once_asked)
        forced = self.before
        if forced.plan.conflicts:
            request = replace(editing.request, loaded=editing.loaded, force=True)
            forced = prepare(request, editing.ledger, editing.live)
        self.findings = Findings(forced)
        self.context = forced.context
        editing.conclude = self._name_what_was_kept

    def _name_what_was_kept(self, view: PlanView) -> None:
        if view.status not in ("failed", "rolled-back") and not view.conflicts:
            view.kept = [mask_text("/".join(address)) for address in self.outcome.addresses]
            view.undeclared = [mask_text("/".join(address)) for address in self.undeclared]

    def decide(self) -> Planned:
        editing, outcome = self.editing, self.outcome
        editing.layer_for_new()  # A mistyped --to is an error even where nothing is new.
        if not self.wishes.named:
            outcome.left += self.findings.links_out()
        parts = list(self.findings.parts())
        added, dropped_parts = self._sorted(parts)
        answers = editing.how.answers
        if answers:
            self.before.view(with_diffs=False)  # This learns the secrets that a question must mask.
        to_remove = self._ask_about_things(answers, added) if answers and self.wishes.then_apply else None
        found = as_keepable(self.context, (*self.findings.edits(), *self.findings.run_bits(), *added))
        edits = list(filter(self._is_wanted, found))
        if self.wishes.new or self.wishes.named or self.wishes.added:  # First, since an edit may refer to one.
            from reconciler.editing.keeping.new_things import NewThings

            settled = [edit.address for edit in edits] + [part.address for part in parts if part.base is not MISSING]
            NewThings(editing, self.findings, self.wishes, outcome, settled).take()
        if edits:
            from reconciler.editing.keeping.routing import Router

            Router(editing, self.findings, self.wishes, outcome, edits).keep_all()
        if answers:
            answers.require_all()
        if outcome.set_apart:
            from reconciler.editing.keeping.new_things import NewThings

            NewThings(editing, self.findings, self.wishes, outcome, []).set_apart()
        if to_remove is None:
            to_remove = self._note_missing_things()
        outcome.errors += [notice for notice in outcome.unwritable.values() if self.wishes.names(notice.address)]
        if outcome.errors:
            raise ReconcileError(*outcome.errors, *outcome.conflicts)
        if outcome.conflicts:
            return self._refused(outcome.conflicts)
        self._save(to_remove)
        planned = self._plan_after(rebased(self.findings, outcome, self._is_asked_for, dropped_parts))
        outcome.left += [notice._replace(code="not-kept") for notice in outcome.unwritable.values()]
        if overlaps := [notice for notice in planned.plan.conflicts if notice.code == BOTH_CHANGED]:
            return self._refused(overlaps)
        if overwritten := list(overwritten_edits(planned, outcome)):
            return self._refused(overwritten)
        if self.wishes.then_apply:
            left = {notice.address for notice in outcome.left}
            self.undeclared = [address for address in self._new_things(planned, added) if address not in left]
        plan = planned.plan.with_notices(warnings=outcome.warnings)
        return planned._replace(plan=plan._replace(skipped=(*plan.skipped, *outcome.left)))

    def _new_things(self, planned: Planned, added: list[Edit]) -> list[Address]:
        new = dict.fromkeys(undeclared(planned))
        offered = (edit for edit in added if not is_key(edit.address, edit.here))
        own = (edit.address for edit in offered if edit.is_from_before and not self._is_wanted(edit))
        own = (address for address in own if not is_left_out(planned.context, address))
        return [*new, *(address for address in own if new.keys().isdisjoint(prefixes(address)))]

    def _ask_about_things(self, answers: Answers, added: list[Edit]) -> list[Address]:
        """Ask about each whole thing that is gone or new here. Returns those to take out of the profile."""
        editing, findings = self.editing, self.findings
        new = self._new_things(findings.planned, added)
        to_remove: list[Address] = []
        to_add: set[Address] = set()
        for thing, claims in findings.missing_things().items():
            entries = filter(None, (findings.entries.get(claim.location) for claim in claims))
            if all(entry.base is MISSING for entry in entries):
                continue
            new_name = asking.new_name_of(thing, claims, new, findings)
            letter = answers.to(asking.about_deleted(thing, claims, new_name)).letter
            if letter == "r":
                to_remove.append(thing)
            elif letter == SKIP:
                self.outcome.skip(thing, "is missing here, and stays declared")
            if new_name and letter != "p":
                new.remove(new_name)
                (to_add.add if letter == "r" else self.passed_over.append)(new_name)
        for address in () if self.wishes.new else new:
            letter = answers.to(asking.about_new(address, can_ignore=not self.context.project)).letter
            if letter == "a":
                to_add.add(address)
            elif letter == "i":
                set_mode(editing, editing.personal_layer(), address, Mode.IGNORE)
            else:
                self.passed_over.append(address)
        self.wishes = self.wishes._replace(added=frozenset(to_add))
        return to_remove

    def _sorted(self, parts: list[Edit]) -> tuple[list[Edit], list[Location]]:
        """What was added to a declared thing; and what is as we left it, and goes since the profile has dropped it."""
        added, dropped = [], []
        for part in parts:
            if not (same(part.here, part.base) or part.is_only_the_run_bit):
                added.append(part)
            elif self.wishes.revives and any(each.reading(part.address) == part.address for each in self.wishes.named):
                added.append(part._replace(base=MISSING))  # It comes back only by its own name.
            elif self.wishes.then_apply:
                dropped.append(part.location)
        return added, dropped

    def _is_wanted(self, edit: Edit) -> bool:
        if self.wishes.names(edit.address):
            return True
        if edit.is_from_before and not (self.wishes.asks_for_new(edit.address) and edit.is_addition):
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
        yours = {change.address[:2] for change in self.findings.planned.plan.yours}  # A deleted default stays away.
        for thing in staying:
            message = "is missing here, and stays declared"
            if self.wishes.then_apply and thing[:2] not in yours:
                message = "is missing here and still declared, so it comes back"
            # A wiped machine misses everything, and one hint will do.
            hint = _how_to_settle(staying, self.wishes) if thing == staying[-1] else ""
            self.outcome.warnings.append(Notice("missing", message, thing, None, hint))
        return named

    def _save(self, to_remove: list[Address]) -> None:
        """Take these out of the profile, and let its lock follow all changes."""
        editing = self.editing
        layer, missing = editing.layer_for_new(), self.findings.missing_things() if editing.how.to else {}
        for thing in to_remove:
            if (
                thing in missing
                and self.wishes.names(thing)
                and all(each.layer < layer.rank for each in missing[thing])
            ):
                set_mode(editing, layer, thing, Mode.OMIT)
            else:
                undeclare(editing, thing)
        self.outcome.taken += to_remove
        if editing.files and editing.loaded.locks.exist():
            from reconciler.editing import pinning

            self.outcome.merged.update(pinning.follow_keep(editing))

    def _plan_after(self, ledger: Ledger) -> Planned:
        skipped = [notice.address for notice in self.outcome.left if self._is_pending(notice.address)]
        # `exact` would delete these, and the person has said to leave them.
        strays = (change.address for change in self.findings.planned.plan.changes)
        skipped += [stray for stray in strays for address in self.passed_over if lies_in(stray, address)]
        if not self.wishes.then_apply:
            skipped = list(self._pending_beside_what_is_kept())

        def spares(edit: Edit) -> bool:
            return edit.location in self.outcome.unwritable

        reset = [edit.address for edit in self.outcome.given_up if edit.claim.mode is Mode.DEFAULT]
        if not (self.editing.files or skipped or reset) and ledger is self.editing.ledger:
            return with_edits_spared(self.before, spares) if self.outcome.unwritable else self.before
        return self.editing.plan_after(Subset.exactly(skip=dict.fromkeys(skipped), reset=reset), ledger, spares)

    def _is_pending(self, address: Address) -> bool:
        """What `exact` would delete is not skipped, since that is a conflict."""
        changes = (each for each in self.findings.planned.plan.changes if each.location in self.findings.claims)
        return any(lies_in(change.address, address) for change in changes)

    def _pending_beside_what_is_kept(self) -> Iterable[Address]:
        """Each as the widest address that holds nothing kept, so that a wiped machine needs few."""
        kept = {*self.outcome.addresses, *self.outcome.implied, *(edit.address for edit in self.outcome.given_up)}
        around_kept = {outer for address in kept for outer in prefixes(address)}
        for change in self.findings.planned.plan.changes:
            if kept.isdisjoint(around := prefixes(change.address)):
                yield from [outer for outer in around if outer not in around_kept][:1]

    def _refused(self, conflicts: list[Notice]) -> Planned:
        self.editing.discard_changes()
        plan = Plan(conflicts=tuple(conflicts), skipped=tuple(self.outcome.left), warnings=self.before.plan.warnings)
        return self.before._replace(plan=plan, staged=Staged(self.editing.ledger))


def _how_to_settle(missing: list[Address], wishes: Wishes) -> str:
    address = shlex.quote("/".join(missing[0])) if len(missing) == 1 else "ADDRESS"
    removing = f"`reconcile remove {address}` takes it out of the profile"
    return removing if wishes.then_apply else f"`reconcile sync` puts back what is missing, and {removing}"


class _KeepFirstError(Exception):
    """Every question is answered, and some edits go into the profile before the apply."""


def apply_as_answered(request: Request, answers: Answers, show: Show, show_kept: Show, progress: Progress) -> PlanView:
    """An apply with a person at hand, who is asked before an edit is overwritten."""
    request = with_consent(request, answers)
    to_keep: list[Address] = []

    def plan(request: Request, ledger: Ledger, live: Live, warnings: Sequence[Notice]) -> Planned:
        planned = prepare(request, ledger, live, warnings)
        edited = [each for each in planned.plan.changes if _loses_an_edit(each, planned)]
        if not edited or planned.plan.errors or planned.plan.conflicts:
            return planned
        planned.view(with_diffs=False)  # This learns the secrets that a question must mask.
        # An edit that could not be kept stays as it is, like one that is skipped.
        letters = {
            each.address: "s" if each.address in to_keep else answers.to(_about(each, live)).letter for each in edited
        }
        answers.require_all()
        if not to_keep and "k" in letters.values():
            to_keep.extend(address for address, letter in letters.items() if letter == "k")
            raise _KeepFirstError
        staying = [address for address, letter in letters.items() if letter != "o"]
        if not staying:
            return planned
        subset = request.subset._replace(skip=(*request.subset.skip, *Subset.exactly(staying).only))
        request = replace(request, subset=subset, selection=planned.selection, network=request.network.once_asked)
        planned = prepare(request, ledger, live, warnings)
        skipped = (Notice("skipped", "was edited here, and stays as it is", address) for address in staying)
        return planned._replace(plan=planned.plan._replace(skipped=(*planned.plan.skipped, *skipped)))

    try:
        return converge(request, show, progress, plan)
    except _KeepFirstError:
        keeping = replace(request, subset=Subset(), force=False, network=request.network.once_asked)
        kept = keep(keeping, Wishes(Subset.exactly(to_keep).only), How(progress=progress, answers=answers))
    if kept.errors or kept.conflicts:
        return kept
    if not request.rehearsal:
        show_kept(kept)
    view = converge(request, show, progress, plan)
    view.has_edited_profile = kept.has_edited_profile
    return view


def _loses_an_edit(change: Change, planned: Planned) -> bool:
    """What was made here and `exact` would delete counts too. What `--reset` names is given up already."""
    is_stray = change.action is Action.DELETE and change.cause is Cause.DRIFT and change.displaces
    is_swept = is_stray and planned.context.ownership.mode_of(change.address) is Mode.EXACT
    return bool(change.edited or is_swept) and not planned.request.subset.resets(change.address)


def _about(change: Change, live: Live) -> Question:
    where = "here, and changed in the profile" if change.edited is Edited.BOTH else "here"
    edit = change._replace(action=action_between(change.after, change.before), before=change.after, after=change.before)
    lines = difference("From the profile's to yours", edit, live.library)
    heading = f"{name_of(change.address)} was edited {where}"
    if not change.edited:
        heading = f"{name_of(change.address)} is new here, and `exact` would delete it"
    return Question(Topic.OVERWRITE, heading, repr((change.before, change.after)), lines)
