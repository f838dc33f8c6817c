import json
import os
import subprocess
import time

from tests.support.forks import Fork
from tests.support.machine import RECONCILE

# Far longer than any event takes, and shorter than the sweep, which would hide a missed one.
PATIENCE = 25


def until(condition, explain=lambda: "", patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"it never happened\n{explain()}"
        time.sleep(0.02)
    return value


def save_atomically(path, text):
    temporary = path.with_name(f".{path.name}.swap")
    temporary.write_text(text)
    os.replace(temporary, path)


def codes(plan, kind="warnings"):
    return [notice["code"] for notice in plan[kind]]


def addresses(plan):
    return [change["address"] for change in plan["changes"]]


class Watch:
    """A real `reconcile watch`, whose output goes to files outside the home."""

    def __init__(self, folder, arguments, *, forked=False):
        self.out, self.err, self.seen = folder / "out", folder / "err", 0
        with self.out.open("w") as out, self.err.open("w") as err:
            if forked:
                self.process = Fork(["watch", *arguments], self.out, self.err)
            else:
                self.process = subprocess.Popen([RECONCILE, "watch", *map(str, arguments)], stdout=out, stderr=err)

    def said(self):
        return self.out.read_text() + self.err.read_text()

    def plans(self):
        return [json.loads(line) for line in self.out.read_text().split("\n")[:-1]]

    def next(self):
        until(lambda: len(self.plans()) > self.seen, self.said, PATIENCE if self.seen else 120)
        self.seen += 1
        return self.plans()[self.seen - 1]

    def expect(self, status=None, warning=None):
        """The next report of this kind, whatever comes before it."""
        while True:
            plan = self.next()
            if status in (None, plan["status"]) and warning in (None, *codes(plan)):
                return plan

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)
