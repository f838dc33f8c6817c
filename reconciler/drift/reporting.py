"""Running the user's `--notify` and `--report` commands, in threads, so that a slow one never holds up healing."""

import json
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from reconciler.drift import fleet_report
from reconciler.drift.pulling import DEFAULT_INTERVAL
from reconciler.drift.standing import Standing
from reconciler.drift.target import Orders
from reconciler.secrets.redactor import scrub
from reconciler.system import native, processes
from reconciler.system.errors import Notice, ReconcileError

_TIMEOUT_SECONDS = 30
# Warnings that the watch itself is not doing all that it was asked to, and that the one-line summary leaves out.
_ALARMS = ("backing-off", "git-fetch", "other-profile")


def complaint_of(command: str, stdin: str, variables: dict[str, str]) -> str:
    """Run a command of the user's. Returns why it failed, or nothing."""
    try:
        finished = processes.run(
            native.shell_command(command), env=os.environ | variables, stdin=stdin, timeout=_TIMEOUT_SECONDS
        )
    except ReconcileError as error:
        return str(error)
    return processes.last_words(finished) if finished.returncode else ""


class Notifier:
    def __init__(self, command: str, warn: Callable[[Notice], None]) -> None:
        self.command, self.warn = command, warn
        self._worker = ThreadPoolExecutor(1)
        self._is_first = True

    def tell(self, standing: Standing) -> None:
        """What the plan says reaches the command as data, never as part of its text."""
        alarms = [notice for notice in standing.view.warnings if notice.code in _ALARMS]
        is_first, self._is_first = self._is_first, False
        if is_first and standing.status == "in-sync" and not alarms:
            return
        summary = standing.one_line()
        if alarms:
            summary += f"; {_first_line(alarms[0])}"
        variables = {
            "RECONCILE_STATUS": standing.status,
            "RECONCILE_STATE": standing.state,
            "RECONCILE_SUMMARY": summary,
        }
        self._worker.submit(copy_context().run, self._run, json.dumps(standing.to_json()) + "\n", variables)

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    def _run(self, plan: str, variables: dict[str, str]) -> None:
        if complaint := complaint_of(self.command, plan, variables):
            self.warn(Notice("notify", f"the --notify command failed: {complaint}"))


def _first_line(notice: Notice) -> str:
    text = f"{'/'.join(notice.address)} {notice.message}".lstrip()
    return scrub(text).split("\n")[0].removesuffix(":")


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
