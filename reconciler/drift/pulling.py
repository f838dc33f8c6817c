"""Fetching at an interval. A dry run in another process fills the cache, so a slow remote never holds up healing."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from typing import IO

from reconciler.planning.selection import Selection
from reconciler.system import native
from reconciler.system.errors import Notice

# -P keeps the working directory off the import path.
RECONCILE = (sys.executable, "-P", "-m", "reconciler")
DEFAULT_INTERVAL = 300.0
_MISSING_REF = re.compile(r"(?i)couldn't find remote ref (\S+)")


class Puller:
    def __init__(self, agent_dir: str, interval: float | None) -> None:
        self.agent_dir, self.interval = agent_dir, interval
        self.selection: Selection | None = None
        self.has_pulled = False
        self.trouble: list[Notice] = []  # what the last pull could not fetch
        self._missing_refs: set[str] = set()  # The remote answered that it has none of these.
        self._ended_at: float | None = None
        self._running: tuple[subprocess.Popen[bytes], IO[bytes]] | None = None

    def has_news(self) -> bool:
        """Start a pull if one is due. True, once, when a pull has ended."""
        if self._running is None:
            if self.selection and self._is_due(self.selection):
                self._start(self.selection)
            return False
        process, answer = self._running
        if process.poll() is None:
            return False
        with answer:
            answer.seek(0)
            trouble = _fetch_failures(answer.read())
        if _subjects(trouble) != _subjects(self.trouble):  # git's own words differ from one try to the next
            self.trouble = trouble
        if trouble:  # A ref that was missing still counts as missing while the remote cannot be reached.
            self._missing_refs.update(ref for notice in trouble for ref in _MISSING_REF.findall(notice.message))
        else:
            self._missing_refs.clear()
        self._running, self._ended_at, self.has_pulled = None, time.time(), True
        return True

    def has_lost_ref(self, selection: Selection) -> bool:
        """Whether the repository answered, and has no such branch or tag. No commit will ever arrive then."""
        return bool(selection.repo) and (selection.ref or "HEAD") in self._missing_refs

    def is_first_pull_awaited(self, selection: Selection) -> bool:
        return not self.has_pulled and self._is_due(selection)

    def stop(self) -> None:
        if self._running:
            process, answer = self._running
            if process.poll() is None:
                native.interrupt(process.pid)  # It then ends its git processes too.
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()
            answer.close()

    def _is_due(self, selection: Selection) -> bool:
        """Whether it is time to pull. This goes by the wall clock, which runs on while a laptop sleeps."""
        interval = self.interval or (DEFAULT_INTERVAL if selection.repo else None)
        return interval is not None and (self._ended_at is None or abs(time.time() - self._ended_at) >= interval)

    def _start(self, selection: Selection) -> None:
        named = {"agent-dir": self.agent_dir, "repo": selection.repo, "ref": selection.ref, "host": selection.host}
        named["signers"] = selection.signers  # What an unsigned commit names is not even fetched.
        named["user"] = selection.user
        options = [f"--{name}={value}" for name, value in named.items() if value]
        command = [*RECONCILE, "--dry-run", "--json", *options, *(f"--file={file}" for file in selection.files)]
        answer, nothing = tempfile.TemporaryFile(), subprocess.DEVNULL  # noqa: SIM115
        with native.interrupts_held():
            self._running = subprocess.Popen(command, stdin=nothing, stdout=answer, stderr=nothing, cwd=os.sep), answer


def _subjects(notices: list[Notice]) -> list[str]:
    return [notice.message.partition("\n")[0] for notice in notices]


def _fetch_failures(answer: bytes) -> list[Notice]:
    try:
        plan = json.loads(answer)
    except ValueError:
        return [Notice("git-fetch", "the pull ended without an answer")]
    return [
        Notice("git-fetch", notice["message"], hint="this machine stays on what it last fetched")
        for notice in plan["errors"] + plan["warnings"]
        if notice["code"] in ("git-fetch", "git", "timeout", "cannot-run")
    ]
