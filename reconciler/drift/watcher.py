"""The loop of `watch`: look, heal where that is asked for and safe, say what is new, and wait."""

import contextlib
import json
import math
import os
import time
from collections.abc import Callable
from dataclasses import replace

from reconciler.disk import trail
from reconciler.drift import standing, waiting
from reconciler.drift.choosing import Chooser, Outlook
from reconciler.drift.healer import Healer
from reconciler.drift.pulling import Puller
from reconciler.drift.standing import Standing
from reconciler.drift.status import Explain
from reconciler.drift.target import Orders
from reconciler.report.view import PlanView
from reconciler.secrets.scope import run_scope
from reconciler.system import folders
from reconciler.system.errors import Notice, ReconcileError
from reconciler.system.progress import Progress

Listener = Callable[[Standing], None]
_LOOK_AGAIN = 60.0  # Seconds to wait after a plan that failed, or that had to ask a program.


class Watcher:
    """`on_news` hears the state at the start and each result that differs. `on_round` hears how every round ends."""

    def __init__(
        self, orders: Orders, explain: Explain, progress: Progress, on_news: Listener, on_round: Listener | None = None
    ) -> None:
        self.orders, self.explain, self.on_news, self.on_round = orders, explain, on_news, on_round
        self.puller = Puller(orders.agent_dir, orders.interval)
        self.healer = Healer(orders.agent_dir, explain, progress)
        self.trail = trail.Trail()
        self._folder = os.getcwd()
        self._due_at = math.inf
        self._last_said = ""
        self._failed_commits: dict[str | None, list[Notice]] = {}  # These get another try after the next pull.

    def run(self) -> None:
        """Only an exception, such as Ctrl-C, ends it."""
        try:
            while True:
                self.round()
                waiting.wait(self.trail.signatures, self._is_due)
        finally:
            self.puller.stop()

    @run_scope()
    def round(self) -> None:
        self._due_at = math.inf
        outlook = self._heal(self._look())
        if outlook is None:
            self._look_again_at(0)
            return
        self._schedule_next_look(outlook)
        if self.orders.heal and outlook.standing.wanted:
            with contextlib.suppress(OSError, ReconcileError):  # `status` then says less, and healing goes on.
                self.healer.note_refusal(outlook.refusal)
        found = self._with_remarks(outlook)
        if (text := _as_text(found)) != self._last_said:
            self._last_said = text
            self.on_news(found)
        if self.on_round:
            self.on_round(found)

    def _look(self) -> Outlook:
        with trail.Trail() as self.trail:
            try:
                # The folder that we started in may have been deleted, or made anew by a fresh clone.
                os.chdir(next(filter(os.path.isdir, (self._folder, folders.home(), os.sep))))
                trail.note(self.orders.agent_dir)
                chooser = Chooser(self.orders, self.puller, self._failed_commits, self.explain)
                self.puller.selection = chooser.wanted
                return chooser.outlook()
            except Exception as error:
                return Outlook(standing.failed(self.explain(error)))

    def _heal(self, before: Outlook) -> Outlook | None:
        """Apply the plan if that is worth while. Returns how things then stand, or None to start the round again."""
        plan = before.standing.view
        if before.request is None or not (before.is_new_commit or self.healer.is_worth_applying(plan)):
            return before
        result = self.healer.apply(before.request, plan, self.trail)
        if result is None:
            return None
        if result.errors and not result.run and before.is_new_commit:
            self._failed_commits[plan.commit] = result.errors
            return None
        is_news = bool(result.run or (result.errors and result.errors != self.healer.failure))
        # Our own writes have moved the trail, and the next wait must not take them for news.
        after = self._look() if trail.has_moved(self.trail.signatures) else before
        self.healer.take_stock(result, after.standing.view)
        if is_news:
            self._say_result(result, before, after)
        left = after.standing.view
        is_fresh_drift = left.changes and (result.run or left.changes != plan.changes)
        if is_fresh_drift and after.request and self.healer.is_worth_applying(left):
            self._last_said = ""
            return None  # The second look has seen an edit, so no event will announce it.
        return after

    def _say_result(self, result: PlanView, before: Outlook, after: Outlook) -> None:
        self.on_news(replace(after.standing, view=result).with_warnings(self._remarks(before)))
        says_it_all = (
            after.request and result.status != "rolled-back" and not self.healer.contested(after.standing.view)
        )
        self._last_said = _as_text(self._with_remarks(after)) if says_it_all else ""

    def _with_remarks(self, outlook: Outlook) -> Standing:
        return outlook.standing.with_warnings(self._remarks(outlook))

    def _remarks(self, outlook: Outlook) -> list[Notice]:
        return [*outlook.remarks, *map(self.healer.fights.notice, self.healer.contested(outlook.standing.view))]

    def _schedule_next_look(self, outlook: Outlook) -> None:
        """These are the reasons to look again that no file event will announce."""
        view = outlook.standing.view
        for address in self.healer.contested(view):
            self._look_again_at(self.healer.fights.ends_at(address))
        if self.healer.failure and outlook.request:
            self._look_again_at(max(self.healer.retry_at, time.monotonic() + 1))
        if view.errors or not self.trail.complete:
            self._look_again_at(time.monotonic() + _LOOK_AGAIN)

    def _is_due(self) -> bool:
        if self.puller.has_news():
            self._failed_commits.clear()
            self._look_again_at(0)
        return time.monotonic() >= self._due_at

    def _look_again_at(self, moment: float) -> None:
        self._due_at = min(self._due_at, moment)


def _as_text(found: Standing) -> str:
    """The standing as text to compare. The JSON patch is left out, since unrelated edits move its indexes."""
    return json.dumps(found.to_json() | {"jsonPatch": None}, sort_keys=True)
