"""Telling others of a machine: the fleet report, and the user's `--notify` and `--report` commands.

A report is JSON or Prometheus's text format, and holds no value from a config file. The commands run in threads, so
that a slow one never holds up healing.
"""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from datetime import UTC, datetime
from typing import Any

from reconciler import __version__, git
from reconciler.drift.pulling import DEFAULT_INTERVAL
from reconciler.drift.standing import STATES, Standing
from reconciler.drift.target import Orders
from reconciler.engine.store.state import State
from reconciler.pi import locate
from reconciler.planning.overrides import overrides
from reconciler.profile.loading import login_name
from reconciler.report.notices import notice_json
from reconciler.secrets.redactor import mask_text, scrub, visible
from reconciler.system import native, processes
from reconciler.system.errors import Notice, ReconcileError
from reconciler.system.setups import MAIN, setup_dir

Report = dict[str, Any]
_PREFIX = "pi_reconciler_"


def report_of(agent_dir: str, standing: Standing) -> Report:
    wanted, ledger_path = standing.wanted, State(str(agent_dir)).ledger_path
    repo = wanted.repo if wanted else None
    others = {name: report_of(setup_dir(agent_dir, name), each) for name, each in standing.setups.items()}
    return {
        "format": 1,
        "host": (wanted and wanted.host) or native.host_name(),
        "user": (wanted and wanted.user) or login_name(),
        "versions": {"pi": _pi_version(agent_dir), "reconciler": __version__},
        "repo": mask_text(repo) if repo else None,
        "ref": wanted.ref if wanted else None,
        "appliedCommit": standing.applied_commit,
        "newestCommit": standing.newest_commit,
        "lastApply": _as_time(os.path.getmtime(ledger_path) if os.path.exists(ledger_path) else None),
        "lastFetch": _as_time(git.Remote(repo).last_fetch() if repo else None),
        "state": standing.state,
        "reasons": [notice_json(reason) for reason in standing.reasons],
        "overrides": overrides(standing.planned) if standing.planned else [],
        "violations": [notice_json(violation) for violation in standing.view.violations],
    } | ({"setups": others} if others else {})


def render(report: Report, form: str) -> str:
    if form == "json":
        return json.dumps(report) + "\n"
    return "".join(f"{line}\n" for line in _metrics(report))


def _pi_version(agent_dir: str) -> str | None:
    try:
        pi = locate.find_pi(agent_dir)
        return locate.version_of(pi) if pi else None
    except (ReconcileError, OSError):
        return None


def _as_time(seconds: float | None) -> str | None:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds") if seconds else None


def _metrics(report: Report) -> Iterator[str]:
    machine = {"host": report["host"], "user": report["user"]}
    reports = {MAIN: report, **report.get("setups", {})}
    worst = min((each["state"] for each in reports.values()), key=STATES.index)
    about = {
        "pi_version": report["versions"]["pi"],
        "reconciler_version": report["versions"]["reconciler"],
        "repo": report["repo"],
        "ref": report["ref"],
        "applied_commit": report["appliedCommit"],
        "newest_commit": report["newestCommit"],
        "reasons": "; ".join(reason["message"] for reason in report["reasons"]),
    }

    def gauge(name: str, meaning: str, *samples: tuple[Mapping[str, str | None], int]) -> Iterator[str]:
        yield from (f"# HELP {_PREFIX}{name} {meaning}", f"# TYPE {_PREFIX}{name} gauge")
        for labels, value in samples:
            pairs = ",".join(f'{key}="{_escaped(text or "")}"' for key, text in {**machine, **labels}.items())
            yield f"{_PREFIX}{name}{{{pairs}}} {value}"

    yield from gauge("info", "What the machine runs and follows, and why it is not in sync.", (about, 1))
    states = (({"state": state}, int(state == worst)) for state in STATES)
    yield from gauge("state", "1 for the state that the machine is in, and 0 for the others.", *states)
    if "setups" in report:
        states = (({"setup": name, "state": each["state"]}, 1) for name, each in reports.items())
        yield from gauge(
            "setup_state", "1 for the state that a setup is in. The machine's is the worst of these.", *states
        )
    violations = sum(len(each["violations"]) for each in reports.values())
    yield from gauge("violations", "How many things are outside the policy.", ({}, violations))
    yield from gauge("overrides", "How many addresses pi.local.yaml changes.", ({}, len(report["overrides"])))
    for name, meaning, moment in (
        ("last_apply", "When a run last recorded something.", report["lastApply"]),
        ("last_fetch", "When the repository was last reached.", report["lastFetch"]),
        ("report", "When this report was sent.", _as_time(time.time())),
    ):
        if moment:
            yield from gauge(
                f"{name}_timestamp_seconds", meaning, ({}, int(datetime.fromisoformat(moment).timestamp()))
            )


def _escaped(text: str) -> str:
    """Prometheus refuses a whole report for one label that is not UTF-8."""
    valid = visible(text).encode(errors="backslashreplace").decode()
    return valid.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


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
        warnings = (notice for each in standing.by_name.values() for notice in each.view.warnings)
        alarms = [notice for notice in warnings if notice.code in _ALARMS]
        is_first, self._is_first = self._is_first, False
        if is_first and all(each.status == "in-sync" for each in standing.by_name.values()) and not alarms:
            return
        summary = standing.one_line()
        if alarms:
            summary += f"; {_first_line(alarms[0])}"
        variables = {
            "RECONCILE_STATUS": standing.worst.status,
            "RECONCILE_STATE": standing.worst.state,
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


def _without_last_fetch(report: Report) -> Report:
    others = {name: _without_last_fetch(each) for name, each in report.get("setups", {}).items()}
    return report | {"lastFetch": None, "setups": others}


class Reporter:
    """Only the newest report waits for a command that is still running."""

    def __init__(self, orders: Orders, warn: Callable[[Notice], None]) -> None:
        self.orders, self.warn = orders, warn
        self._newest: Report = {}
        self._has_news = threading.Event()
        self._is_closed = False
        self._run_id = os.urandom(8).hex()
        self._thread = threading.Thread(target=self._keep_sending, daemon=True)
        self._thread.start()

    def update(self, standing: Standing) -> None:
        earlier = self._newest
        try:
            self._newest = report_of(self.orders.agent_dir, standing)
        except (ReconcileError, OSError) as error:
            self.warn(Notice("report", f"no report could be made: {error}"))
            return
        # Every pull moves this time, and the report of each interval carries it soon enough.
        if _without_last_fetch(self._newest) != _without_last_fetch(earlier):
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
            text = render(self._newest, self.orders.report_format or "json")
            complaint = complaint_of(str(self.orders.report), text, {_MARK: self._run_id})
            if self._is_closed:
                return
            if complaint and not last_complaint:  # A laptop that is offline for a day says so once.
                self.warn(Notice("report", f"the --report command failed: {complaint}"))
            last_complaint = complaint
            self._has_news.wait(self.orders.interval or DEFAULT_INTERVAL)
