"""Running the user's `--notify` command for each piece of news, one at a time and without holding up the watch."""

import json
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from reconciler.drift.standing import Standing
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
