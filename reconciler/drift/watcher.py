"""The loop of `watch`: plan, heal where that is asked for and safe, report, and wait."""

import json
import math
import os
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from reconciler import disk, folders
from reconciler.drift import backoff, target, waiting
from reconciler.drift.pulling import Puller
from reconciler.drift.target import Orders
from reconciler.engine.model.location import Target
from reconciler.engine.model.ownership import Subset, escape
from reconciler.engine.store.state import State
from reconciler.errors import Address, Notice
from reconciler.progress import Progress
from reconciler.report.view import PlanView
from reconciler.secrets.scope import run_scope
from reconciler.sections.context import Network
from reconciler.workflows.apply import converge
from reconciler.workflows.plan import Request, dry_run
from reconciler.workflows.selection import Selection, switch_refusal

Explain = Callable[[Exception], Sequence[Notice]]
_LOOK_AGAIN = 60.0  # seconds, after a plan that failed or that asked a program


class _Sight(NamedTuple):
    view: PlanView
    request: Request | None = None  # the one that heals it, if it may be healed
    remarks: Sequence[Notice] = ()  # why the plan is not all that it might be
    is_new_commit: bool = False

    @property
    def report(self) -> PlanView:
        return _with(self.view, self.remarks)


class Watcher:
    def __init__(self, orders: Orders, explain: Explain, progress: Progress) -> None:
        self.orders, self.explain, self.progress = orders, explain, progress
        self.puller = Puller(orders.agent_dir, orders.interval)
        self.fights = backoff.Fights()
        self.trail = disk.Trail()
        self._folder = os.getcwd()
        self._due_at = math.inf
        self._said = ""
        self._refused: dict[str | None, list[Notice]] = {}  # commits that failed to apply since the last pull
        self._made: dict[str, str] = {}  # the last change made at each address
        self._stuck: set[str] = set()  # the changes that the last apply failed to make
        self._failure: list[Notice] = []
        self._retry_at = self._retry_rest = 0.0

    def reports(self) -> Generator[PlanView, None, None]:
        """For ever: the state at the start, and then each result that differs from the one before."""
        try:
            while True:
                yield from self.round()
                waiting.wait(self.trail.signatures, self._is_due)
        finally:
            self.puller.stop()

    def round(self) -> Iterator[PlanView]:
        with run_scope():  # it is still open while the caller prints each report
            yield from self._round()

    def _round(self) -> Iterator[PlanView]:
        self._due_at = math.inf
        sight = self._look()
        resting = self.fights.resting(self._undone(sight.view), time.monotonic())
        if sight.request and self._is_worth_applying(sight.view, resting):
            result = self._apply(sight.request, resting)
            if result is None:
                self._look_again_at(0)
                return
            if result.errors and not result.run and sight.is_new_commit:
                self._refused[sight.view.commit] = result.errors
                self._look_again_at(0)
                return
            is_news = bool(result.run or (result.errors and result.errors != self._failure))
            if is_news:
                yield _with(result, [*sight.remarks, *map(self.fights.notice, resting)])
            if disk.has_moved(self.trail.signatures):  # by our own writes, which the next wait must not see
                sight = self._look()
            resting = self.fights.resting(self._undone(sight.view), time.monotonic())
            self._take_stock(result, sight.view)
            if result.run and sight.request and sight.view.changes and self._is_worth_applying(sight.view, resting):
                self._said = ""
                self._look_again_at(0)  # undone already
                return
            if is_news and sight.request and not resting:  # the result has said it all
                self._said = _fingerprint(sight.report)
            elif is_news:
                self._said = ""
        for address in resting:
            self._look_again_at(self.fights.ends_at(address))
        if self._failure and sight.request:
            self._look_again_at(max(self._retry_at, time.monotonic() + 1))
        if sight.view.errors or not self.trail.complete:
            self._look_again_at(time.monotonic() + _LOOK_AGAIN)
        report = _with(sight.report, list(map(self.fights.notice, resting)))
        if (said := _fingerprint(report)) != self._said:
            self._said = said
            yield report

    def _is_due(self) -> bool:
        if self.puller.has_news():
            self._refused.clear()
            self._look_again_at(0)
        return time.monotonic() >= self._due_at

    def _look_again_at(self, moment: float) -> None:
        self._due_at = min(self._due_at, moment)

    def _look(self) -> _Sight:
        with disk.Trail() as self.trail:
            try:
                # The folder that we started in may have been deleted, or made anew by a fresh clone.
                os.chdir(next(filter(os.path.isdir, (self._folder, folders.home(), os.sep))))
                disk.note(self.orders.agent_dir)
                return self._choose()
            except Exception as error:
                return _Sight(self._failed(error))

    def _choose(self) -> _Sight:
        """The plan for the newest commit if that can be applied, else for the last good one."""
        ledger, _ = State(self.orders.agent_dir).load_ledger()
        last = Selection.of(ledger.last_apply)
        wanted = self.puller.selection = self.orders.selection(last)
        good = target.last_good(wanted, last)
        newest = target.newest_fetched(wanted) if self.puller.has_pulled else None
        remarks = list(self.puller.trouble)
        if self.orders.heal and ledger.paused:
            remarks.append(
                Notice("paused", f"healing is paused after {ledger.paused}", hint="run `reconcile` to go on")
            )
        refusal = switch_refusal(wanted, last) if self.orders.heal else None
        remarks += filter(None, [refusal])
        heals = self.orders.heal and not (ledger.paused or refusal)
        if good and newest and newest != good:
            sight = self._plan(newest, heals)
            faults = self._refused.get(newest.commit) or sight.view.errors + sight.view.conflicts * heals
            if not faults:
                return sight._replace(remarks=remarks, is_new_commit=True)
            message = f"commit {newest.commit:.12} cannot be applied, so this machine stays on {good.commit:.12}"
            sight = self._plan(good, heals)
            if own_faults := [fault for fault in faults if fault not in sight.view.errors + sight.view.conflicts]:
                remarks += [Notice("broken-commit", message), *own_faults]
            return sight._replace(remarks=remarks)
        if wanted.repo and not (good or self.puller.has_pulled):  # what the cache holds may be of any age
            return self._plan(wanted, heals, refresh=True)._replace(remarks=remarks)
        if wanted.repo and not (good or newest) and self.puller.trouble:
            return _Sight(PlanView("failed", errors=self.puller.trouble))
        return self._plan(good or newest or wanted, heals)._replace(remarks=remarks)

    def _plan(self, selection: Selection, heals: bool, *, refresh: bool = False) -> _Sight:
        network = Network.IF_MISSING if refresh or self.puller.has_pulled else Network.AS_APPLIED
        request = Request(Target.agent(self.orders.agent_dir), selection=selection, network=network, unattended=heals)
        try:
            view = dry_run(replace(request, network=Network.REFRESH) if refresh else request)
        except Exception as error:
            return _Sight(self._failed(error))
        if not heals or view.errors or view.conflicts:
            return _Sight(view)
        planned = selection._replace(commit=view.commit)
        return _Sight(view, replace(request, selection=planned))

    def _is_worth_applying(self, view: PlanView, resting: list[Address]) -> bool:
        """An in-sync plan is applied too, so that the ledger adopts what matches and remembers the commit."""
        wanted = {_fingerprint_of(change) for change in view.changes if tuple(change["path"]) not in resting}
        if self._failure and time.monotonic() < self._retry_at:
            return bool(wanted - self._stuck) or (bool(self._stuck) and not view.changes)
        return bool(wanted or not resting)

    def _apply(self, request: Request, resting: list[Address]) -> PlanView | None:
        """None where another run came first, which may have chosen another profile or paused us."""
        skipped = tuple("/" + "/".join(map(escape, address)) for address in resting)
        state = State(self.orders.agent_dir)
        try:
            with state.locked(self.progress):
                if self.trail.signatures.get((state.ledger_path, False)) != disk.signature(state.ledger_path, False):
                    return None
            result = converge(replace(request, subset=Subset.of((), skipped)), progress=self.progress)
        except Exception as error:
            return self._failed(error)
        if result.run:
            self.fights.healed(self._undone(result), time.monotonic())
            self._made |= {each["address"]: _fingerprint_of(each) for each in result.changes}
        return result

    def _undone(self, view: PlanView) -> list[Address]:
        """What drifted, or needs the very change that was last made there, whatever its cause."""
        return [
            tuple(each["path"])
            for each in view.changes
            if each.get("done", True)
            and (each["cause"] == "drift" or self._made.get(each["address"]) == _fingerprint_of(each))
        ]

    def _take_stock(self, result: PlanView, after: PlanView) -> None:
        self._failure = list(result.errors)
        made = {change["address"] for change in result.changes if result.run and change.get("done", True)}
        left = [change for change in after.changes if result.errors and change["address"] not in made]
        self._stuck = set(map(_fingerprint_of, left))
        self._retry_rest = backoff.longer(self._retry_rest) if result.errors else 0
        self._retry_at = time.monotonic() + self._retry_rest

    def _failed(self, error: Exception) -> PlanView:
        return PlanView("failed", errors=list(self.explain(error)))


def _with(view: PlanView, warnings: Sequence[Notice]) -> PlanView:
    return replace(view, warnings=[*warnings, *view.warnings])


def _fingerprint(view: PlanView) -> str:
    """Without the patch, whose indexes move with what else a file holds."""
    return _fingerprint_of(view.to_json() | {"jsonPatch": None})


def _fingerprint_of(data: object) -> str:
    return json.dumps(data, sort_keys=True)
