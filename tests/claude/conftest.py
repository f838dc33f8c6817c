import subprocess

import pytest

from reconciler.pi.locate import describe
from tests.support import tools


@pytest.fixture
def work(machine, llm):
    """A folder to run pi in, which uses the scripted model."""
    llm.write_pi_config(machine.agent)
    folder = machine.home.resolve() / "work"
    folder.mkdir()
    return folder


def run_pi(version, folder, *arguments, codes=(0,)):
    """In print mode, on the agent directory of the test's home."""
    command = [*describe(str(tools.real_pi(version))).command, "-p", *arguments]
    finished = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=200
    )
    assert finished.returncode in codes, finished.stderr
    return finished
