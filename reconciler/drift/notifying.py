"""Running the user's `--notify` command for each report, one at a time and without holding up the watch."""

import json
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from reconciler import processes
from reconciler.drift.status import one_line
from reconciler.errors import Notice, ReconcileError
from reconciler.report.view import PlanView
from reconciler.secrets.redactor import scrub

_PATIENCE = 30
# Warnings that the watch itself is not doing all that it was asked to.
_ALARMS = ("backing-off", "broken-commit", "git-fetch", "held-back", "paused")


def alarms(view: PlanView) -> list[Notice]:
    return [notice for notice in view.warnings if notice.code in _ALARMS]


class Notifier:
    def __init__(self, command: str, warn: Callable[[Notice], None]) -> None:
        self.command, self.warn = command, warn
        self._worker = ThreadPoolExecutor(1)

    def tell(self, view: PlanView) -> None:
        """What the plan says reaches the command as data, never as part of its text."""
        said = [one_line(view)]
        for notice in alarms(view)[:1]:
            subject = "/".join(notice.address) + " " * bool(notice.address)
            said.append(scrub(subject + notice.message).split("\n")[0].removesuffix(":"))
        variables = {"RECONCILE_STATUS": view.status, "RECONCILE_SUMMARY": "; ".join(said)}
        self._worker.submit(copy_context().run, self._run, json.dumps(view.to_json()) + "\n", variables)

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    def _run(self, plan: str, variables: dict[str, str]) -> None:
        try:
            command = ["/bin/sh", "-c", self.command]
            finished = processes.run(command, env=os.environ | variables, stdin=plan, timeout=_PATIENCE)
            complaint = processes.last_words(finished) if finished.returncode else ""
        except ReconcileError as error:
            complaint = str(error)
        if complaint:
            self.warn(Notice("notify", f"the --notify command failed: {complaint}"))
