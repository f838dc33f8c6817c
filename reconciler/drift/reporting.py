"""Piping reports to the user's `--report` command, in a thread, so that a slow command never holds up healing."""

import os
import threading
from collections.abc import Callable

from reconciler.drift import fleet_report
from reconciler.drift.notifying import complaint_of
from reconciler.drift.pulling import DEFAULT_INTERVAL
from reconciler.drift.standing import Standing
from reconciler.drift.target import Orders
from reconciler.system import processes
from reconciler.system.errors import Notice, ReconcileError

_MARK = "RECONCILE_REPORT_RUN"
_SECONDS_TO_FINISH = 2


class Reporter:
    """Only the newest report waits for a command that is still running."""

    def __init__(self, orders: Orders, warn: Callable[[Notice], None]) -> None:
        self.orders, self.warn = orders, warn
        self._newest: fleet_report.Report = {}
        self._has_news = threading.Event()
        self._is_closed = False
        self._run_id = os.urandom(8).hex()
        self._thread = threading.Thread(target=self._keep_sending, daemon=True)
        self._thread.start()

    def update(self, standing: Standing) -> None:
        earlier = self._newest
        try:
            self._newest = fleet_report.report_of(self.orders.agent_dir, standing)
        except (ReconcileError, OSError) as error:
            self.warn(Notice("report", f"no report could be made: {error}"))
            return
        # Every pull moves this time, and the report of each interval carries it soon enough.
        if self._newest | {"lastFetch": None} != earlier | {"lastFetch": None}:
            self._has_news.set()

    def close(self) -> None:
        self._is_closed = True
        self._has_news.set()
        self._thread.join(_SECONDS_TO_FINISH)
        if self._thread.is_alive():
            processes.end_marked(f"{_MARK}={self._run_id}")

    def _keep_sending(self) -> None:
        self._has_news.wait()
        last_complaint = ""
        while not self._is_closed:
            self._has_news.clear()
            text = fleet_report.render(self._newest, self.orders.report_format or "json")
            complaint = complaint_of(str(self.orders.report), text, {_MARK: self._run_id})
            if self._is_closed:
                return
            if complaint and not last_complaint:  # A laptop that is offline for a day says so once.
                self.warn(Notice("report", f"the --report command failed: {complaint}"))
            last_complaint = complaint
            self._has_news.wait(self.orders.interval or DEFAULT_INTERVAL)
