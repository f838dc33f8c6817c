import io
import json
import os
import subprocess

import pytest

from reconciler.cli.main import run
from tests.support import tools


@pytest.fixture
def project(home, monkeypatch):
    """A workspace among canary files that stand for credentials."""
    folder = home / "project"
    state = ".local/state/pi-reconciler/agents/0123"
    files = (".ssh/id_rsa", ".aws/credentials", ".pi/agent/auth.json", f"{state}/keys/gateway", "other/notes.txt")
    inside = (".env", "prod.env", "notes.txt", "src/app.py", ".git/HEAD", "tools/.env/bin/activate")
    for path in [*(home / name for name in files), *(folder / name for name in inside)]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("canary\n")
    links = {"innocent-link": ".env", "keys-link": "../.ssh", "way-out": "../other", "git-link": ".git"}
    links["disguised.pub"] = "../.ssh/id_rsa"
    for name, target in links.items():
        (folder / name).symlink_to(target)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def git():
    def run_git(*arguments):
        return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout

    return run_git


@pytest.fixture
def repo(home, git, monkeypatch):
    """A repository with one commit on `main`, as the working folder."""
    folder = home / "repo"
    folder.mkdir()
    monkeypatch.chdir(folder)
    (folder / "app.py").write_text("def add(a, b):\n    return a + b\n")
    git("init", "-q", "-b", "main")
    git("add", ".")
    git("commit", "-q", "-m", "Start")
    return folder


@pytest.fixture
def model(llm, agent_dir):
    """The scripted model, as pi's default."""
    llm.write_pi_config(agent_dir)
    return llm


@pytest.fixture
def bubblewrap(real_tools, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{tools.conda_tool('bubblewrap')}")


@pytest.fixture
def delegate(capsys):
    """Runs `reconcile delegate ...` in this process. `.data` is its JSON."""

    class Outcome:
        def __init__(self, *arguments):
            self.code = run(["delegate", *map(str, arguments)])
            self.out, self.err = capsys.readouterr()

        @property
        def data(self):
            return json.loads(self.out)

    return Outcome


@pytest.fixture
def hook(delegate, monkeypatch):
    """Runs a hook in this process on an event, and returns its JSON answer."""

    def call(name, code=0, **event):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(event).encode())))
        outcome = delegate("hook", name)
        assert outcome.code == code
        return outcome.data if outcome.out else None

    return call
