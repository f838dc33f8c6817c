"""Putting generated cases to a real pi and to our model of it.

A subject is a module with `generate(random, folder, shipped)`, which makes a case, and `compare(case, verdict, pi)`,
which returns the `Outcome`. `SEEDS` is how many cases `make test-long` tries. One with `from_example(document, folder,
shipped)` is also offered each JSON example of the release's docs, and makes a case of those that are its own.
"""

import json
import os
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from random import Random
from unittest import mock

from reconciler.pi import facts, locate
from tests.conformance import frontmatter, keybindings, mcp, models, paths, resources, settings, sources
from tests.conformance.shipped import Shipped
from tests.support import tools

_MODULES = (frontmatter, resources, sources, models, settings, keybindings, mcp, paths)
SUBJECTS = {module.__name__.rpartition(".")[2]: module for module in _MODULES}


class Judge:
    def __init__(self, pi, process):
        self.pi, self.process, self.shipped = pi, process, Shipped(pi)

    def outcomes(self, name, seeds, folder):
        """The outcome of each seed and example. A case's files lie in a folder of its own, which is also its home."""
        subject, found = SUBJECTS[name], {}
        makers = {f"seed {seed}": partial(subject.generate, Random(seed)) for seed in seeds}
        if hasattr(subject, "from_example"):
            makers |= {place: partial(subject.from_example, each) for place, each in self.shipped.examples.items()}
        for label, make in makers.items():
            home = Path(folder).resolve() / f"{name}-{label.removeprefix('seed ')}"
            home.mkdir(parents=True)
            if (case := make(home, self.shipped)) is None:
                continue
            print(json.dumps([name, case]), file=self.process.stdin, flush=True)
            answer = self.process.stdout.readline()
            assert answer, f"pi {self.pi.version} gave no verdict on {name}, {label}: see its error above"
            with mock.patch.dict(os.environ, HOME=str(home)):
                found[label] = subject.compare(case, json.loads(answer), self.pi)
        return found


@contextmanager
def judge_of(version, home):
    """One Node process, which has this release's modules loaded."""
    launcher = tools.real_pi(version)
    prefix = tools.DATA / "pi" / version
    root = str(prefix / "lib/node_modules" / facts.PACKAGE)
    command = [prefix / "runtime/node", "--no-warnings", Path(__file__).with_name("judge.mjs"), root]
    environment = {"HOME": str(home), "PI_OFFLINE": "1", "NODE_COMPILE_CACHE": str(tools.CACHE / "node-compile")}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, cwd=home, encoding="utf-8") as process:
        yield Judge(locate.Pi(str(launcher), (str(launcher),), "private", version, root), process)


def differences(outcomes):
    return [f"{label}: {outcome.difference}" for label, outcome in outcomes.items() if outcome.difference]
