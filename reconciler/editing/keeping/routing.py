"""Passing each edit to its keeper, and asking the person where both sides have changed."""

import json

from reconciler import git
from reconciler.documents.values import MISSING
from reconciler.editing.edits import BOTH_CHANGED, Edit, Findings, Outcome, Wishes
from reconciler.editing.init.reading import machine_reader
from reconciler.editing.joining import merged_text
from reconciler.editing.keeping import asking
from reconciler.editing.keeping.keepers import TextKeeper, ValueKeeper
from reconciler.editing.keeping.origins import copies_behind
from reconciler.editing.keeping.restored import older_versions
from reconciler.editing.session import Editing
from reconciler.engine.model.location import Kind
from reconciler.system.errors import Notice
from reconciler.workflows.questions import SKIP, Answers


class Router:
    def __init__(self, editing: Editing, findings: Findings, wishes: Wishes, outcome: Outcome, edits: list[Edit]):
        self.editing, self.findings, self.wishes, self.outcome = editing, findings, wishes, outcome
        self.context, self.edits, self.older = findings.context, edits, older_versions(edits, findings)

    def keep_all(self) -> None:
        reader = machine_reader(self.context.live, self.context.ledger, self.context.installed)
        values = ValueKeeper(self.editing, self.findings, reader, self.wishes, self.outcome)
        texts = TextKeeper(self.context, self.editing.files, reader.values.screen, self.outcome)
        for edit in self.edits:
            keeper = values if edit.location.kind in (Kind.VALUE, Kind.PI) else texts
            known = len(self.outcome.conflicts)
            self._keep(edit, keeper, force=self.wishes.force)
            if (answers := self.editing.how.answers) and self._needs_a_choice(edit, self.outcome.conflicts[known:]):
                del self.outcome.conflicts[known:]
                self._settle(edit, keeper, answers)
        self.editing.files.overrules |= self.wishes.force and any(edit.has_changed_in_profile for edit in self.edits)

    def _keep(self, edit: Edit, keeper: ValueKeeper | TextKeeper, *, force: bool) -> None:
        if (force or edit.is_addition) and self._is_a_setups_own(edit):
            self.outcome.set_apart.append(edit.address[:2])
        elif self.findings.is_second_name(edit):
            self.outcome.leave(edit, "not-kept", "it is a link to another declared file", "put a copy in its place")
        elif isinstance(keeper, TextKeeper) and self.wishes.names(edit.address) and self._is_meant_to_stay_here(edit):
            message = "is a file, whose edit can only go to its source"
            hint = "leave --to out, or give it the mode `ignore` in pi.local.yaml"
            self.outcome.errors.append(Notice("not-kept", message, edit.address, hint=hint))
        elif not force and edit.location in self.older and not self.wishes.names(edit.address):
            self.outcome.restored(edit)
        else:
            keeper.keep(edit, force=force)

    def _is_meant_to_stay_here(self, edit: Edit) -> bool:
        """Whether `--to pi.local.yaml` is given for a file of a shared layer."""
        is_shared = not self.context.profile.layers[edit.claim.layer].is_personal
        return is_shared and bool(self.editing.how.to) and self.editing.layer_for_new().is_personal

    def _is_a_setups_own(self, edit: Edit) -> bool:
        """Whether a setup has brought this file along, so that it is no edit of the shared one of that name."""
        request, layers = self.editing.request, (copy.item.layer for copy in copies_behind(self.context, edit))
        if edit.location.kind is not Kind.FILE or not request.target.setup:
            return False
        is_being_taken_in = self.wishes.new and self.wishes.force and not request.is_one_of_several
        is_shared = any(not (layer.setup or layer.is_personal) for layer in layers)
        return is_shared and (is_being_taken_in or self.findings.has_never_joined(edit))

    def _needs_a_choice(self, edit: Edit, conflicts: list[Notice]) -> bool:
        if edit.location in self.outcome.unwritable:  # A new version from git is merged into it, where it can be.
            is_text = edit.location.kind is not Kind.VALUE and edit.here is not MISSING
            return edit.has_changed_in_profile and not (is_text and merged_text(self.context.live, edit) is not None)
        return any(notice.code in (BOTH_CHANGED, "base-unknown") for notice in conflicts)

    def _settle(self, edit: Edit, keeper: ValueKeeper | TextKeeper, answers: Answers) -> None:
        live, can_keep = self.context.live, self.outcome.unwritable.pop(edit.location, None) is None
        letter, text = answers.to(asking.about_both_sides(live, edit, can_keep=can_keep))
        self.editing.files.overrules |= letter in "me"
        if letter == "m":
            self._keep(edit, keeper, force=True)
        elif letter == "t":
            self.outcome.given_up.append(edit)
        elif letter == SKIP:
            self.outcome.skip(edit.address, "differs here and in the profile, and both stay as they are")
        elif isinstance(keeper, ValueKeeper):
            keeper.keep_merged(edit, json.loads(text))
        elif texts := asking.texts_of(live, edit):
            keeper.keep_merged(edit, text if letter == "e" else git.joined_texts(*texts))
