"""Putting generated cases to a real pi and to our model of it.

A subject is a module with `generate(random, folder)`, which makes a case, and `compare(case, verdict, pi)`, which
returns the `Outcome`. `SEEDS` is how many cases the test suite tries.
"""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from random import Random
from unittest import mock

from reconciler.pi import facts, locate
from tests.conformance import frontmatter, mcp, models, resources, sources
from tests.support import tools

SUBJECTS = {module.__name__.rpartition(".")[2]: module for module in (frontmatter, resources, sources, models, mcp)}


class Judge:
    def __init__(self, pi, process):
        self.pi, self.process = pi, process

    def outcomes(self, name, seeds, folder):
        """The outcome of each seed. A case's files lie in a folder of its own, which is also its home."""
        found = {}
        for seed in seeds:
            home = Path(folder).resolve() / f"{name}-{seed}"
            home.mkdir(parents=True)
            case = SUBJECTS[name].generate(Random(seed), home)
            print(json.dumps([name, case]), file=self.process.stdin, flush=True)
            answer = self.process.stdout.readline()
            assert answer, f"pi {self.pi.version} gave no verdict on {name} {seed}: see its error above"
            with mock.patch.dict(os.environ, HOME=str(home)):
                found[seed] = SUBJECTS[name].compare(case, json.loads(answer), self.pi)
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
    return [f"seed {seed}: {outcome.difference}" for seed, outcome in outcomes.items() if outcome.difference]
