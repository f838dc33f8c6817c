"""One machine in a test: a profile folder, an agent directory, and `reconcile` run on them."""

import io
import json
import os
import subprocess
import sys
import tempfile
import textwrap
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import yaml

from reconciler.cli.main import run
from reconciler.system.state_folders import state_folder_of
from tests.support.forks import Fork

RECONCILE = str(Path(sys.executable).with_name("reconcile"))


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def text(self):
        """All output, with wrapped lines joined."""
        return " ".join((self.out + self.err).split())

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def actions(self):
        return {change["address"]: change["action"] for change in self.json["changes"]}

    def codes(self, kind):
        return [notice["code"] for notice in self.json[kind]]


def write(path, content):
    """Text, bytes, or anything else as JSON."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, str | bytes):
        content = json.dumps(content, indent=2)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def skill_text(name, body="Do it."):
    return f"---\nname: {name}\ndescription: Use for {name}.\n---\n{body}\n"


def snapshot(folder):
    """Every path below `folder`, with its mode and its content or link target."""
    found = {}
    for parent, directories, files in os.walk(folder):
        for path in (Path(parent, name) for name in directories + files):
            content = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
            found[path.relative_to(folder).as_posix()] = (path.lstat().st_mode, content)
    return found


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def commit_all(folder, message="change"):
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", message)
    return git(folder, "rev-parse", "HEAD")


class Machine:
    """The working directory is the profile's folder, so `./pi.yaml` is found."""

    def __init__(self, home):
        self.home = home
        self.agent = home / ".pi" / "agent"
        self.folder = home / "profile"
        self.folder.mkdir(exist_ok=True)

    @property
    def state(self):
        return Path(state_folder_of(str(self.agent)))

    def declare(self, text="", *, file="pi.yaml", **sections):
        """Write the profile, from YAML text or from sections. `apiVersion` is added."""
        lines = [f"{name}: {json.dumps(value)}" for name, value in sections.items()]
        return write(self.folder / file, "\n".join(["apiVersion: 1", textwrap.dedent(text).strip("\n"), *lines, ""]))

    def declared(self, file="pi.yaml"):
        return yaml.safe_load((self.folder / file).read_text())

    def source(self, name, content):
        return write(self.folder / name, content)

    def skill(self, name, **files):
        for file, content in {"SKILL.md": skill_text(name), **files}.items():
            self.source(f"skills/{name}/{file}", content)

    def put(self, name, content):
        return write(self.agent / name, content)

    def read(self, name="settings.json"):
        return json.loads((self.agent / name).read_bytes())

    def edit(self, name="settings.json", **values):
        """Save as pi does: the whole file, in its own layout."""
        self.put(name, (self.read(name) if (self.agent / name).exists() else {}) | values)

    def run(self, *arguments):
        """In this process, which is fast. `fork` gives it a process of its own, and `spawn` starts the real command."""
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err):
            code = run([str(argument) for argument in arguments])
        result = Result(code, out.getvalue(), err.getvalue())
        assert "this is a bug" not in result.text, result.text
        return result

    def fork(self, *arguments):
        with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
            return Result(Fork(arguments, out.name, err.name).wait(), out.read(), err.read())

    def spawn(self, *arguments, **options):
        finished = subprocess.run([RECONCILE, *map(str, arguments)], capture_output=True, text=True, **options)
        return Result(finished.returncode, finished.stdout, finished.stderr)

    def plan(self, *arguments):
        return self.run("--dry-run", "--json", *arguments)

    def apply(self, *arguments, **sections):
        """Declare any sections, then apply, which must succeed and leave nothing to do."""
        if sections:
            self.declare(**sections)
        result = self.run("--json", *arguments)
        assert result.code == 0, result.text
        again = self.run("--check", *(argument for argument in arguments if argument != "--switch"))
        assert again.code == 0, again.text
        return result

    def drop_all(self):
        self.declare()
        return self.apply()
