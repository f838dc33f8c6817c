"""These tests run on Windows's own Python, real or under Wine, with node, npm, pi, bash and git on PATH."""

import io
import json
import os
import subprocess
import time
from contextlib import redirect_stderr, redirect_stdout

import psutil
import pytest

from reconciler.cli import main
from reconciler.system import native
from tests.support.fake_llm import FakeLLM
from tests.support.registry import Registry

KEY = "sk-test-3f9a1c7e5b2d8046"


def pytest_configure(config):
    config.addinivalue_line("markers", "short: `make test-windows-short` runs it")


class Computer:
    def __init__(self, home):
        self.home, self.agent_dir, self.folder = home, home / ".pi/agent", home / "profile"
        self.folder.mkdir(parents=True)

    def write(self, path, text):
        path = self.folder / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    def declare(self, **sections):
        self.write("pi.yaml", json.dumps({"apiVersion": 1, **sections}, indent=2))

    def skill(self, name, body="Do it.\n"):
        return self.write(f"skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: Does {name}.\n---\n{body}")

    def settings(self):
        return json.loads((self.agent_dir / "settings.json").read_bytes())

    def start(self, *command, **options):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, cwd=self.folder, **streams | options)

    def call(self, *command, code=0):
        process = self.start(*command)
        said = process.communicate(timeout=500)[0].decode(errors="replace")
        assert process.returncode == code, said
        return said

    def run(self, *arguments, code=0):
        """In this process, since Python is slow to start under Wine."""
        said = io.StringIO()
        with redirect_stdout(said), redirect_stderr(said):
            assert main.run(list(arguments)) == code, said.getvalue()
        return said.getvalue()

    def apply(self, *arguments, code=0):
        return self.run("--yes", "--no-health-check", *arguments, code=code)

    def prompt_of_pi(self, llm):
        """What pi tells the model, such as the skills that it has loaded. This replaces the settings."""
        llm.write_pi_config(self.agent_dir)
        self.call("pi.cmd", "-p", "Hello")
        return json.dumps(llm.requests[-1]["messages"])

    @staticmethod
    def wait_for(is_done):
        deadline = time.monotonic() + 120
        while not is_done():
            assert time.monotonic() < deadline
            time.sleep(0.05)


@pytest.fixture(autouse=True)
def pc(tmp_path, monkeypatch):
    home = tmp_path / "Zoë & Łu"  # Neither of a Western console's code pages has both letters.
    for name in list(os.environ):
        if name.startswith(("XDG_", "PI_", "RECONCILE_", "PYTHONUTF8", "PYTHONIO")) or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    variables = {"USERPROFILE": home, "APPDATA": home / "roaming", "LOCALAPPDATA": home / "local", "HOME": tmp_path}
    variables |= {"npm_config_prefix": home / "npm", "PI_OFFLINE": 1, "RECONCILE_DEBUG": 1, "TEAM_KEY": KEY}
    for role in ("AUTHOR", "COMMITTER"):
        variables |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.invalid"}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    computer = Computer(home)
    monkeypatch.chdir(computer.folder)
    yield computer
    for child in psutil.Process().children():
        native.kill(child.pid)


@pytest.fixture
def llm():
    with FakeLLM() as server:
        yield server


@pytest.fixture
def with_model(llm):
    """The sections that send pi to the scripted model, with a key that it must read from a key file."""
    provider = {"baseUrl": llm.base_url, "api": "openai-completions", "apiKey": {"fromEnv": "TEAM_KEY"}}
    return {
        "providers": {"team": provider | {"models": [{"id": "small"}]}},
        "models": {"default": "team/small"},
    }


@pytest.fixture
def registry(monkeypatch):
    with Registry() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
