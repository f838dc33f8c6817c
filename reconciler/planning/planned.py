"""What a plan is asked for with, and what comes of it: its report and its schedule."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from reconciler.disk import Disk
from reconciler.documents.values import MISSING, Json
from reconciler.engine.model.changes import Cause, Change, Plan, Snapshot
from reconciler.engine.model.claims import Claim
from reconciler.engine.model.ledger import Tenure
from reconciler.engine.model.location import Kind, Location, Target
from reconciler.engine.model.ownership import POLICY_CODE, Pattern, Subset
from reconciler.engine.model.step import Step
from reconciler.engine.plan.planner import Desired
from reconciler.engine.stage.staging import Staged
from reconciler.engine.store.project_ledger import NAME as RECORD
from reconciler.engine.store.project_ledger import SHARED_KINDS
from reconciler.planning.ignored import ignored_by_git
from reconciler.planning.selection import Choice, Selection
from reconciler.profile.layers import Profile
from reconciler.profile.lockfile import Locks
from reconciler.report import new_code
from reconciler.report.notices import with_project_flag
from reconciler.report.things import Entry
from reconciler.report.view import PlanView, view_of
from reconciler.secrets.redactor import mask_value
from reconciler.sections.context import Asked, Context, Network
from reconciler.sections.pin import unchecked
from reconciler.sections.policy.violations import violations_on_machine
from reconciler.sections.secret_references import OPTIONAL_SECRET
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, Origin
from reconciler.system.setups import MAIN

if TYPE_CHECKING:
    from reconciler.planning.review import Review, Reviewer

HELD_BACK, NOT_INSTALLED, UNPINNED_TREE = "held-back", "not-installed", "unpinned-tree"
_UNRECORDED = "unrecorded"  # This is a difference, and no fault of the profile.
# What a plain CI runner lacks. In a dry run these are warnings that --strict lets pass.
PREREQUISITES = frozenset(
    {
        "missing-secret",
        "model-server",
        "node-too-old",
        "pi-missing",
        "pi-mismatch",
        "other-installer",
        "not-on-path",
        "offline",
        NOT_INSTALLED,
    }
)


class Loaded(NamedTuple):
    """What was read from the profile's own files."""

    profile: Profile
    locks: Locks
    paths: Sequence[str] = ()
    lock_faults: Sequence[Notice] = ()
    base_commits: Sequence[tuple[str, str]] = ()  # Each with its `git_key`.
    warnings: Sequence[Notice] = ()


@dataclass
class Rehearsal:
    """A command that only plans, for its questions or a dry run. Each part of it leaves its edits here for the next."""

    sources: Disk | None = None


@dataclass(frozen=True)
class Request:
    target: Target
    choice: Choice = field(default_factory=Choice)
    selection: Selection | None = None  # If the profile is known already, this takes the place of `choice`.
    subset: Subset = field(default_factory=Subset)
    system: str | None = None
    assumed: tuple[Origin, ...] = ()  # `validate` takes these `when` conditions as met.
    network: Network = Network.REFRESH
    asked: Asked = field(default_factory=dict, compare=False)  # Every copy of this request shares it.
    only_cached: bool = False  # A shell prompt waits for `status`, so it fetches not even a local repository.
    force: bool = False
    strict: bool = False
    locked: bool = False
    personal: bool = True  # Whether the agent directory's pi.local.yaml is the last layer.
    applying: bool = False
    unattended: bool = False  # `watch` is healing, and no one is looking.
    health_check: bool = True
    for_review: bool = False  # The plan is for a pull request, and shows the text of new code.
    prunes: bool = False  # `remove` deletes what was adopted, whether or not the profile says `prune`.
    # For covering several setups; see planning/setups.py.
    stops_at_setups: bool = False
    is_one_of_several: bool = False  # An address on the command line may then be one that only another setup has.
    began: int = 0  # When the command began, which the runs of all its setups share.
    rehearsal: Rehearsal | None = None
    # `verify` brings a profile that it has rewritten, and moves every claim into its throwaway home.
    loaded: Loaded | None = None
    move_claims: Callable[[Context, list[Claim]], list[Claim]] | None = None


class ProfileWrites(NamedTuple):
    """What a run writes to the profile's own files. It goes into the transaction that writes pi's files."""

    changes: tuple[Change, ...] = ()
    steps: tuple[Step, ...] = ()
    shown: Entry | None = None  # The same for the report, with secrets masked.


class Planned(NamedTuple):
    request: Request
    selection: Selection
    context: Context
    desired: Desired
    snapshot: Snapshot
    plan: Plan
    staged: Staged  # The whole plan as steps, which shows what each document will become.
    profile_writes: ProfileWrites = ProfileWrites()
    due_drops: frozenset[Location] = frozenset()  # What `watch` may drop, because a commit asks for it.
    review: "Review | None" = None  # With one, the view names what can run.

    def view(self, *, with_diffs: bool = True) -> PlanView:
        """The plan as it is reported. It has failed if it has errors, or if --strict finds fault with it."""
        live = self.context.live
        view = view_of(self.plan, self.staged.drafts, live, self.context.ledger, with_diffs=with_diffs)
        view.has_pi = self.context.installed is not None
        if with_diffs and self.plan.changes:
            self._show_what_comes(view)
        view.commit, view.profile = self.selection.commit, self.profile_writes.shown
        if self.profile_writes.changes:
            view.status = "pending"
        if self.request.target.project and live.is_real:
            self._judge_the_record(view)
        view.warnings = list(map(self._without_needless_hint, view.warnings))
        view.is_project = bool(self.request.target.project)
        if view.is_project or view.setup:
            for notices in (view.skipped, view.conflicts, view.warnings):
                notices[:] = with_project_flag(notices, f"--setup {view.setup}" if view.setup else "--project")
        elif self.request.is_one_of_several:  # Choosing a side here must not choose it in the other setups too.
            view.conflicts = with_project_flag(view.conflicts, f"--setup {MAIN}")
        view.allowed = list(filter(self.is_allowed, view.warnings))
        view.violations = self.violations()
        if self.request.strict:
            view.warnings += self._sources_that_git_ignores()
            view.errors += self._strict_errors(view.skipped + view.warnings)
            view.warnings += unchecked(self.context)  # This is no fault of the profile, so it fails nothing.
        if view.errors:
            view.status = "failed"
        return view

    def reviewed(self, reviewer: "Reviewer") -> "Planned":
        """A package that is only put back brings nothing new."""
        changes = [change for change in self.plan.changes if change.cause is not Cause.DRIFT]
        return self._replace(review=reviewer.review(self.context, changes))

    def hidden_text(self) -> list[Notice]:
        from reconciler.planning.review import hidden_in_files

        in_packages = self.review.hidden if self.review else []
        return [*hidden_in_files(self.plan.changes, self.context.live.library), *in_packages]

    def add_warnings(self, view: PlanView, notices: Iterable[Notice]) -> None:
        found = list(map(self._without_needless_hint, notices))
        view.warnings += found
        view.allowed += filter(self.is_allowed, found)

    def _show_what_comes(self, view: PlanView) -> None:
        from reconciler.planning.review import Reviewer

        is_due = self.request.for_review and self.review is None
        planned = self.reviewed(Reviewer(leaves_no_trace=True)) if is_due else self
        view.warnings += [notice for notice in planned.hidden_text() if notice not in self.plan.errors]
        if planned.review is not None:
            library, view.packages = self.context.live.library, planned.review.news
            view.can_run = new_code.can_run(view.changes, view.packages, self._mcp_commands(), library)
            view.new_code, view.is_for_review = new_code.new_code(view.changes, library), self.request.for_review

    def _mcp_commands(self) -> dict[Address, list[Json]]:
        """A change of one argument is shown with the whole command."""
        claims = (claim for claim in self.desired.claims if claim.address[0] == "mcp" and claim.value is not MISSING)
        fields = {claim.address: mask_value(claim.value, claim.location.path) for claim in claims}
        arguments = {at[:2]: value for at, value in fields.items() if at[2:] == ("args",) and isinstance(value, list)}
        return {at[:2]: [word, *arguments.get(at[:2], ())] for at, word in fields.items() if at[2:] == ("command",)}

    def _sources_that_git_ignores(self) -> list[Notice]:
        """The command that writes such a file names it once. Asking git again at every plan would slow them all."""
        live, context = self.context.live, self.context
        copies = (live.path(each.location.file) for each in self.desired.claims if each.location.kind is Kind.FILE)
        sources = [
            copied.source + path[len(target) :]
            for path in copies
            for target in folders.upwards(path)
            for copied in context.copies.get(live.file_key(target), ())
            if copied.source and not (copied.item.layer.is_personal or context.is_cached(copied.source))
        ]
        return ignored_by_git(sources, self.selection.paths()[0])

    def _judge_the_record(self, view: PlanView) -> None:
        """Without a project's record, other clones cannot tell what a drop should remove."""
        live, ledger, request = self.context.live, self.context.ledger, self.request
        is_lacking = any(
            entry and entry.tenure is not Tenure.YIELDED and at.kind in SHARED_KINDS and at not in ledger.entries
            for at, entry in self.plan.records.items()
        )
        if is_lacking and view.status == "in-sync":
            view.status = "pending"
            if not request.applying:
                message = f".pi/{RECORD} does not list all that the profile declares"
                view.warnings.append(Notice(_UNRECORDED, message, hint="run `reconcile --project`, and commit it"))
        if self.staged.ledger.entries and (request.applying or request.strict or view.status != "in-sync"):
            view.warnings += ignored_by_git([live.path(RECORD)], self.selection.paths()[0])

    def violations(self) -> list[Notice]:
        """What is live and outside the policy at this moment, so after an apply it tells what is left."""
        return [each for each in violations_on_machine(self.context) if self.request.subset.touches(each.address)]

    def is_allowed(self, notice: Notice) -> bool:
        return any(Pattern(item.value).covers(notice.address) for item in self.context.profile.items("allow"))

    def _without_needless_hint(self, notice: Notice) -> Notice:
        return notice._replace(hint="") if "`allow`" in notice.hint and self.is_allowed(notice) else notice

    def _strict_errors(self, notices: list[Notice]) -> list[Notice]:
        personal = {layer.name for layer in self.context.profile.layers if layer.is_personal}
        faults = [
            "/".join(notice.address) or notice.code
            for notice in notices
            if not self.is_allowed(notice)
            and (self.request.applying or notice.code not in PREREQUISITES)
            and notice.code not in (HELD_BACK, OPTIONAL_SECRET, UNPINNED_TREE, _UNRECORDED)
            and not (notice.code == POLICY_CODE and notice.origin and notice.origin.file in personal)
        ]
        message = f"--strict fails on {', '.join(dict.fromkeys(faults))}"
        return [Notice("strict", message, hint="fix them, or list them in `allow`")] if faults else []
