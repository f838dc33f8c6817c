"""Which plan `watch` follows: that of the newest commits which can be applied, else that of the ones last applied."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from reconciler import git
from reconciler.drift import standing
from reconciler.drift.pulling import Puller
from reconciler.drift.standing import Standing, try_plan
from reconciler.drift.target import Orders
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Target
from reconciler.engine.store.state import State
from reconciler.planning.planned import Planned, Request
from reconciler.planning.selection import Selection, followed, switch_refusal
from reconciler.report.view import PlanView
from reconciler.sections.context import Network
from reconciler.system.errors import Notice
from reconciler.workflows import setbacks
from reconciler.workflows.setbacks import HEALTH_CHECK, MISSING_REF, Refusal

_UNHEALTHY = Notice(
    HEALTH_CHECK,
    "pi did not start when this was last applied, so it is not tried again",
    hint="healing goes on with the next change to the profile; `reconcile` tries it now",
)


class Outlook(NamedTuple):
    """What one look at the machine found."""

    standing: Standing
    remarks: Sequence[Notice] = ()  # Warnings that say why the watch is not doing all that it was asked to.
    request: Request | None = None  # The apply that heals the machine, if it may be healed.
    is_new_commit: bool = False  # The plan is for a newer commit, and there is an older one to stay on.
    refusal: Refusal | None = None


class _Trial(NamedTuple):
    request: Request
    view: PlanView
    planned: Planned | None
    faults: Sequence[Notice]  # Why it cannot be applied.


class Chooser:
    """Made anew for each look. `failed_commits` are those that planned well and then failed to apply."""

    def __init__(self, orders: Orders, puller: Puller, failed_commits: Mapping[str | None, Sequence[Notice]]) -> None:
        self.orders, self.puller, self.failed_commits = orders, puller, failed_commits
        state = State(str(orders.agent_dir))
        self.ledger, self.state_warnings = state.load_ledger()
        self.setbacks = setbacks.load(state)
        self.last = followed(Target.agent(orders.agent_dir), self.ledger)
        self.wanted = orders.selection(self.last)
        self.obstacles = list(_obstacles(self.ledger, self.wanted, self.last)) if orders.heal else []
        self.heals = orders.heal and not self.obstacles
        self.applied = self._applied_commit()

    def outlook(self) -> Outlook:
        trials = []
        for request in self._candidates():
            trials.append(self._try(request))
            if not trials[-1].faults:
                break
        if not trials:
            unfetched = PlanView("failed", errors=self.puller.trouble)
            return Outlook(standing.assess(unfetched, None, self.wanted, self.ledger, self.setbacks))
        first, chosen = trials[0], trials[-1]
        remarks = [*self.puller.trouble, *self.obstacles]
        refusal = None
        if own_faults := [fault for fault in first.faults if fault not in chosen.faults]:
            commit = self._new_commit_of(first)
            refusal = Refusal(own_faults[0].code, self.wanted.ref, commit)
            remarks += [self._staying_behind(commit), *own_faults]
        elif self.puller.has_lost_ref(self.wanted):
            refusal = Refusal(MISSING_REF, self.wanted.ref, None)
        remarks += [fault for fault in chosen.faults if fault not in chosen.view.errors]
        if self.puller.is_first_pull_awaited(self.wanted):  # Until then, what the last watch found still holds.
            refusal = self.setbacks.refusal
        known = self.setbacks._replace(refusal=refusal)
        found = standing.assess(chosen.view, chosen.planned, self.wanted, self.ledger, known)
        if not self.heals or chosen.faults or chosen.planned is None:
            return Outlook(found, remarks, refusal=refusal)
        # The apply takes the very commit that was planned, and asks no remote again.
        healing = replace(chosen.request, selection=chosen.planned.selection, network=chosen.request.network.once_asked)
        return Outlook(found, remarks, healing, self._new_commit_of(chosen) is not None, refusal)

    def _applied_commit(self) -> Selection | None:
        """The commit of the wanted repository that the machine is on."""
        if self.last and self.wanted.repo and self.last.repo == self.wanted.repo and self.last.commit:
            return self.last._replace(signers=self.wanted.signers)
        return None

    def _candidates(self) -> Iterator[Request]:
        """The newest comes first. There is none where the repository has never been reached."""
        wanted, applied = self.wanted, self.applied
        if not self.puller.has_pulled:
            # What the cache holds may be of any age, so a repository that is new here is fetched first.
            is_new_here = wanted.repo and not applied
            yield self._request(applied or wanted, Network.REFRESH if is_new_here else Network.AS_APPLIED)
            return
        newest = git.Remote(wanted.repo).known_commit(wanted.ref) if wanted.repo else None
        if wanted.repo and not (applied or newest) and self.puller.trouble:
            return
        if newest and wanted._replace(commit=newest) != applied:
            yield self._request(wanted._replace(commit=newest), Network.IF_MISSING)
            if not applied:
                return
        yield self._request(applied or wanted, Network.IF_MISSING)
        if self.ledger.last_apply and self.ledger.last_apply.sources:
            yield self._request(applied or wanted, Network.AS_APPLIED)

    def _request(self, selection: Selection, network: Network) -> Request:
        return Request(
            Target.agent(self.orders.agent_dir),
            selection=selection,
            network=network,
            strict=self.orders.strict,
            locked=self.orders.locked,
            unattended=self.heals,
        )

    def _try(self, request: Request) -> _Trial:
        view, planned = try_plan(request, self.ledger, self.state_warnings)
        faults = self.failed_commits.get(view.commit) or view.errors
        if not faults and self.heals and planned and self.setbacks.has_failed(planned):
            faults = [_UNHEALTHY]
        return _Trial(request, view, planned, faults)

    def _new_commit_of(self, trial: _Trial) -> str | None:
        selection = trial.request.selection
        if selection and self.applied and selection.commit != self.applied.commit:
            return selection.commit
        return None

    def _staying_behind(self, commit: str | None) -> Notice:
        if commit and self.applied:
            message = f"commit {commit:.12} cannot be applied, so this machine stays on {self.applied.commit:.12}"
        else:
            message = "a git source's newest commit cannot be applied, so this machine stays on the one before"
        return Notice("broken-commit", message)


def _obstacles(ledger: Ledger, wanted: Selection, last: Selection | None) -> Iterator[Notice]:
    """What stops all healing until a person acts."""
    if ledger.paused:
        yield setbacks.pause_of(ledger)
    if refusal := switch_refusal(wanted, last):
        yield refusal
