"""`sync --push` from start to end: pull, sync, commit and push.

The pull comes before this machine's edits are kept. So an edit that meets another machine's is a conflict of one
address, which can be skipped alone, and git has to merge only what was committed here and never pushed.
"""

import os
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from reconciler.editing.edits import Wishes
from reconciler.editing.keeping.run import keep
from reconciler.editing.session import How
from reconciler.engine.machine.live import Live
from reconciler.engine.model.location import Target
from reconciler.engine.store.project_state import state_of
from reconciler.git.clone import Clone
from reconciler.git.work_trees import WorkTrees
from reconciler.planning.bases import Bases
from reconciler.planning.plan import load
from reconciler.planning.planned import Rehearsal, Request
from reconciler.planning.selection import Selection, last_selection, select
from reconciler.profile.layers import Layer
from reconciler.profile.loading import EVERY_SETUP
from reconciler.report.view import PlanView, Show
from reconciler.secrets.redactor import scrub
from reconciler.sections.context import Network
from reconciler.sections.registry import load_profile
from reconciler.sections.secret_references import MISSING_SECRET
from reconciler.system import folders, setups
from reconciler.system.errors import Notice, ReconcileError, failure
from reconciler.system.wording import listed
from reconciler.workflows import run as frame
from reconciler.workflows.questions import DECLINED
from reconciler.workflows.setups import rehearse

NOT_PUSHED = "not-pushed"
_RACES = 5
_NAMED_IN_A_SUBJECT = 3


def sync_and_push(request: Request, wishes: Wishes, how: How, show: Show) -> PlanView:
    selection = select(request.choice, last_selection(request.target))
    trees = [] if selection.repo else WorkTrees().around(os.path.realpath(selection.files[0]))
    if not (trees or selection.repo or os.path.exists(selection.files[0])):
        load(request, selection, Live(request.target))  # It raises, and says what to do if the profile has moved.
    if request.target.project or not trees:
        message = f"--push is for your own profile in a git clone, and {selection.name} is not that"
        raise failure("usage", message, hint="plain `reconcile sync` leaves git alone")
    return _Loop(Clone(trees[0]), replace(request, selection=selection), selection, wishes, how).run(show)


class _Loop:
    def __init__(self, clone: Clone, request: Request, selection: Selection, wishes: Wishes, how: How) -> None:
        self.clone, self.request, self.selection, self.wishes, self.how = clone, request, selection, wishes, how
        self.head = self.upstream = ""  # The two commits that this round began with.
        self.done = {"committed": 0, "pulled": 0, "pushed": 0}
        self.left: list[Notice] = []  # Why the remote is out of reach, which is no error.
        self.conflicts: list[Notice] = []
        self.errors: list[Notice] = []

    def run(self, show: Show) -> PlanView:
        targets = [self.request.target, *map(Target.agent, setups.applied(self.request.target.agent_dir))]
        recovered = (
            [] if self.how.dry_run else [each for one in targets for each in frame.recover_only(one, self.how.progress)]
        )
        self._fetch()
        views = [self._round(show)]
        while self._may_go_on(views[-1]) and not (self.left or self.conflicts or self.errors):
            if self._push(may_retry=len(views) < _RACES):
                break
            views.append(self._round(show))
        view = views[-1]
        for earlier in reversed(views[:-1]):
            view.kept, view.changes = [*earlier.kept, *view.kept], [*earlier.changes, *view.changes]
            view.run, view.profile = view.run or earlier.run, view.profile or earlier.profile
        view.git = self.done
        view.warnings += recovered + self.left
        view.conflicts += self.conflicts
        view.errors += self.errors
        if view.status in ("in-sync", "applied") and not self.how.dry_run:
            view.status = "partial" if self.errors or self.conflicts else "applied" if view.run else "in-sync"
        return view

    def _fetch(self) -> None:
        clone, hint = self.clone, "`reconcile sync --push` goes on from here"
        if self.how.dry_run or self.request.network is Network.OFFLINE:
            reason = "--dry-run leaves git alone" if self.how.dry_run else "this run is offline"
        elif not clone.remote:
            reason, hint = f"{clone.branch} has no upstream", f"set one with `git push -u REMOTE {clone.branch}`"
        else:
            try:
                clone.fetch()
                return
            except ReconcileError as error:
                reason, hint = error.notices[0].message, error.notices[0].hint or hint
                self.request = replace(self.request, network=Network.AS_APPLIED)
        self.left.append(Notice(NOT_PUSHED, f"nothing was pulled or pushed: {reason}", hint=hint))

    def _round(self, show: Show) -> PlanView:
        """What git cannot do holds back only git's part."""
        self.head, self.upstream = self.clone.tips()
        if not self.left and (incoming := self.clone.count(self.upstream, self.head)):
            try:
                self._pull(self.head, incoming)
            except ReconcileError as error:
                if error.notices[0].code == DECLINED:
                    raise
                self.errors += error.notices
        view = keep(self.request, self.wishes, self.how, show)
        if self._may_go_on(view) and not (self.how.dry_run or self.errors):
            try:
                self._commit(self._profile_files(), [name for each in view.with_setups for name in each.kept])
            except ReconcileError as error:
                self.errors += error.notices
        return view

    @staticmethod
    def _may_go_on(view: PlanView) -> bool:
        """A profile that does not apply here is not passed on. A key that this machine lacks is no fault of it."""
        errors = (notice for each in view.with_setups for notice in each.errors)
        has_conflicts = any(each.conflicts for each in view.with_setups)
        return not has_conflicts and all(each.code == MISSING_SECRET for each in errors)

    def _pull(self, head: str, incoming: int) -> None:
        from reconciler.editing.pushing.reads import disk_with

        clone, files = self.clone, {}
        with suppress(ReconcileError):  # The pull may mend an invalid profile. If not, the sync says what is wrong.
            files = self._profile_files() if head else {}
        if self.how.answers:  # Every question comes before the first write.
            mine = clone.tree_with(head, files)
            tree = self._merged(head, mine) if head else self.upstream
            coming = {name: blob for name, (_, blob) in clone.differences(mine, tree or mine).items()}
            request = replace(self.request, rehearsal=Rehearsal(disk_with(clone, coming)))
            rehearse(request, lambda each, show: keep(each, self.wishes, self.how, show))
        self._commit(files, [])
        head, commit = clone.id_of("HEAD"), self.upstream
        if clone.count(head, self.upstream):
            if not (tree := self._merged(head, head)):
                return
            commit = clone.merge_commit(tree, head, self.upstream, f"Merge pi's setup on {self.selection.host}\n")
        clone.advance(commit)
        self.done["pulled"] += incoming

    def _merged(self, head: str, mine: str) -> str:
        """The tree that has both sides' changes. It is empty if a conflict is left."""
        from reconciler.editing.pushing.merging import Merger, without_unused_pins

        merger = Merger(self.clone, self._layers, Live(self.request.target).library, self.how.answers)
        tree, self.conflicts = merger.tree(head, mine, self.upstream), merger.conflicts
        return "" if self.conflicts else without_unused_pins(self.clone, self.selection, tree, mine, self.upstream)

    @cached_property
    def _layers(self) -> list[Layer]:
        """With those of other machines' overlays."""
        disk, selection = Live(self.request.target).sources, self.selection
        with suppress(ReconcileError):
            find = Bases(disk, selection).find
            paths, name_of = selection.paths(), selection.name_of
            return list(load_profile(disk, paths, lambda _when: True, name_of, find, setup=EVERY_SETUP).layers)
        return []

    def _profile_files(self) -> dict[str, str]:
        top, within = self.clone.top, []
        if top == os.path.realpath(folders.home()):  # Git would take very long to look through all of that.
            last = state_of(self.request.target).load_ledger()[0].last_apply
            named = (*map(os.path.dirname, self.selection.files), *((last and last.reads) or ()))
            around = {path for path in map(os.path.realpath, named) if folders.is_within(path, top)}
            within = [path for path in around if around.isdisjoint(folders.upwards(path)[1:])]
        if not (changed := self.clone.changed(within)):
            return {}
        from reconciler.editing.pushing.reads import files_to_commit

        return files_to_commit(self.clone, changed, self.request)

    def _commit(self, files: dict[str, str], kept: list[str]) -> None:
        if not files:
            return
        clone, head = self.clone, self.clone.id_of("HEAD")
        if differences := clone.differences(head, clone.tree_with(head, files)):
            subject = f"Sync pi on {self.selection.host}: {listed(kept or list(differences), _NAMED_IN_A_SUBJECT)}"
            body = "".join(f"- {name}\n" for name in dict.fromkeys([*kept, *differences]))
            clone.commit(files, scrub(f"{' '.join(subject.split())}\n\n{body}"))
            self.done["committed"] += 1
        else:
            clone.refresh(files)

    def _push(self, *, may_retry: bool) -> bool:
        """False where another machine pushed first."""
        clone = self.clone
        outgoing = clone.count("HEAD" if any(self.done.values()) else self.head, self.upstream)
        if outgoing and not clone.pushes_to_upstream():
            message = f"nothing was pushed: {clone.branch} follows a branch that `git push` does not go to"
            self.left.append(Notice(NOT_PUSHED, message, hint="push it yourself"))
        elif outgoing:
            try:
                clone.push()
                self.done["pushed"] = outgoing
            except ReconcileError as error:
                self._fetch()
                if may_retry and not self.left and clone.tips()[1] != self.upstream:
                    return False
                if not self.left:
                    self.errors += error.notices
        return True
