"""The loop of `watch`: look, heal where that is asked for and safe, say what is new, and wait."""

import contextlib
import json
import math
import os
import stat
import time
from collections import ChainMap
from collections.abc import Callable
from dataclasses import replace

import watchfiles

from reconciler.disk import trail
from reconciler.drift import standing
from reconciler.drift.choosing import Chooser, Outlook
from reconciler.drift.healer import Healer
from reconciler.drift.pulling import Puller
from reconciler.drift.standing import Standing
from reconciler.drift.target import Orders
from reconciler.report.view import PlanView
from reconciler.secrets.scope import run_scope
from reconciler.system import folders, setups
from reconciler.system.errors import Notice, ReconcileError, notices_of
from reconciler.system.progress import Progress

Listener = Callable[[Standing], None]
_LOOK_AGAIN = 60.0  # Seconds to wait after a plan that failed, or that had to ask a program.


class Watcher:
    """`on_news` hears the state at the start and each result that differs. `on_round` hears how every round ends."""

    def __init__(self, orders: Orders, progress: Progress, on_news: Listener, on_round: Listener | None = None) -> None:
        self.orders, self.progress = orders, progress
        self.on_news, self.on_round = on_news, on_round
        self.puller = Puller(orders.agent_dir, orders.interval)
        self._first = _Watch(orders, self.puller, progress)
        self._others: dict[str, _Watch] = {}  # One for each further setup.

    def run(self) -> None:
        """Only an exception, such as Ctrl-C, ends it."""
        try:
            while True:
                self.round()
                wait(dict(ChainMap(*(each.trail.signatures for each in self._watches().values()))), self._is_due)
        finally:
            self.puller.stop()

    @run_scope()
    def round(self) -> None:
        is_complete = self._first.round()
        self._follow_the_profile()
        is_complete &= all([each.round() for each in self._others.values()])  # noqa: C419 (each must have its turn)
        while news := {name: each.news.pop(0) for name, each in self._watches().items() if each.news}:
            self.on_news(self._joined(news))
        if self.on_round and is_complete:
            self.on_round(self._joined({}))

    def _watches(self) -> dict[str, "_Watch"]:
        return {setups.MAIN: self._first, **self._others}

    def _follow_the_profile(self) -> None:
        """While the profile cannot be read, the same setups are watched."""
        main, planned = self.orders.agent_dir, self._first.standing.planned
        if planned and not isinstance(main, setups.SetupDir):
            names = [*planned.context.profile.setups(), *(each.name for each in setups.applied(main))]
            orders = {name: self.orders._replace(agent_dir=setups.setup_dir(main, name)) for name in names}
            self._others = {
                name: self._others.get(name) or _Watch(each, self.puller, self.progress)
                for name, each in orders.items()
            }

    def _joined(self, news: dict[str, Standing]) -> Standing:
        found = {name: each.standing for name, each in self._watches().items()} | news
        main = found.pop(setups.MAIN)
        return replace(main, setups=found, news=list(news)) if found else main

    def _is_due(self) -> bool:
        has_pulled = self.puller.has_news()
        return any([each.is_due(has_pulled=has_pulled) for each in self._watches().values()])  # noqa: C419


class _Watch:
    """The watch over one agent directory."""

    def __init__(self, orders: Orders, puller: Puller, progress: Progress) -> None:
        self.orders, self.puller = orders, puller
        self.healer = Healer(str(orders.agent_dir), progress)
        self.trail = trail.Trail()
        self.standing = Standing(PlanView(), [Notice("pending", "not looked at yet")])
        self.news: list[Standing] = []  # What is still to be told.
        self._folder = os.getcwd()
        self._due_at = math.inf
        self._last_said = ""
        self._failed_commits: dict[str | None, list[Notice]] = {}  # These get another try after the next pull.

    def round(self) -> bool:
        """False if it must start again."""
        self._due_at = math.inf
        outlook = self._heal(self._look())
        if outlook is None:
            self._look_again_at(0)
            return False
        self._schedule_next_look(outlook)
        if self.orders.heal and outlook.standing.wanted:
            with contextlib.suppress(OSError, ReconcileError):  # `status` then says less, and healing goes on.
                self.healer.note_refusal(outlook.refusal)
        self.standing = self._with_remarks(outlook)
        if (text := _as_text(self.standing)) != self._last_said:
            self._last_said = text
            self.news.append(self.standing)
        return True

    def _look(self) -> Outlook:
        with trail.Trail() as self.trail:
            try:
                # The folder that we started in may have been deleted, or made anew by a fresh clone.
                os.chdir(next(filter(os.path.isdir, (self._folder, folders.home(), os.sep))))
                trail.note(str(self.orders.agent_dir))
                chooser = Chooser(self.orders, self.puller, self._failed_commits)
                if self.orders.agent_dir == self.puller.agent_dir:  # One pull serves all setups.
                    self.puller.selection = chooser.wanted
                return chooser.outlook()
            except Exception as error:
                return Outlook(standing.failed(notices_of(error)))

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
        self.news.append(replace(after.standing, view=result).with_warnings(self._remarks(before)))
        is_over = after.request and result.status != "rolled-back" and not self.healer.contested(after.standing.view)
        self._last_said = _as_text(self._with_remarks(after)) if is_over else ""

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

    def is_due(self, *, has_pulled: bool) -> bool:
        if has_pulled:
            self._failed_commits.clear()
            self._look_again_at(0)
        return time.monotonic() >= self._due_at

    def _look_again_at(self, moment: float) -> None:
        self._due_at = min(self._due_at, moment)


def _as_text(found: Standing) -> str:
    """The standing as text to compare. The JSON patch is left out, since unrelated edits move its indexes."""
    return json.dumps(found.to_json() | {"jsonPatch": None}, sort_keys=True)


Signatures = dict[tuple[str, bool], trail.Signature]
_QUIET_MS = 100  # a save, a checkout or an `rm -r` is over once nothing has happened for this long
_BURST_MS = 300
_TICK_MS = 300
_SWEEP = 30.0  # We also look every so many seconds, since network file systems send no events.


def wait(signatures: Signatures, is_due: Callable[[], bool]) -> None:
    """Return once a signature has moved or `is_due`."""
    while not (is_due() or trail.has_moved(signatures)):
        try:
            _listen(signatures, is_due)
        except FileNotFoundError:  # a folder went just as its watch was set
            time.sleep(_QUIET_MS / 1000)
        except (OSError, RuntimeError, ValueError):  # the system is out of watches, or a name is not UTF-8
            until = time.monotonic() + _SWEEP
            while time.monotonic() < until and not (is_due() or trail.has_moved(signatures)):
                time.sleep(2 * _TICK_MS / 1000)


def _listen(signatures: Signatures, is_due: Callable[[], bool]) -> None:
    """The watches are set afresh each time, since one on a folder that was deleted and made again is silent."""
    watched, names, listed = _places(signatures)
    batches = watchfiles.watch(
        *watched,
        watch_filter=None,
        debounce=_BURST_MS,
        step=_QUIET_MS,
        rust_timeout=_TICK_MS,
        yield_on_timeout=True,
        recursive=False,
        ignore_permission_denied=True,
    )
    sweep_at = 0.0  # The first look is at once, since a change from before the watches were set sent no event.
    try:
        for events in batches:
            if is_due() or any(path in names or os.path.dirname(path) in listed for _, path in events):
                return
            if time.monotonic() >= sweep_at:
                if trail.has_moved(signatures):
                    return
                sweep_at = time.monotonic() + _SWEEP
    finally:
        batches.close()


def _places(signatures: Signatures) -> tuple[set[str], set[str], set[str]]:
    """The real paths of the folders to watch, of the entries that matter, and of the folders whose entries all do."""
    real = {folder: os.path.realpath(folder) for folder in {os.path.dirname(path) for path, _ in signatures}}
    home = os.path.realpath(folders.home())
    watched, names, listed = set(), set(), set()
    for (path, is_listed), signature in signatures.items():
        folder, name = os.path.split(path)
        names.add(os.path.join(real[folder], name))
        if is_listed:
            listed.add(os.path.realpath(path))
        # Folders such as /tmp and /Users are busy, and only lie on the way.
        if folders.is_within(real[folder], home) or not (signature and stat.S_ISDIR(signature[0])):
            watched.add(real[folder])
    return {each for each in watched | listed if os.path.isdir(each) and not folders.is_root(each)}, names, listed
