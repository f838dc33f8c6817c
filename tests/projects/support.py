"""A project in a test. It has the methods of a machine, with its `.pi` in the place of the agent directory."""

import json

from tests.support.machine import Machine, commit_all, git, snapshot, write


class Project(Machine):
    def __init__(self, home, folder, monkeypatch):
        self.home, self.folder, self.agent = home, folder, folder / ".pi"
        self.user_dir, self.monkeypatch = home / ".pi" / "agent", monkeypatch
        folder.mkdir(exist_ok=True)
        monkeypatch.chdir(folder)

    def declare(self, text="", *, file="pi.yaml", **sections):
        return super().declare(text, file=file, scope="project", **sections)

    def trust(self):
        write(self.user_dir / "trust.json", {str(self.folder): True})

    def commit(self):
        return commit_all(self.folder)

    def git(self, *arguments):
        return git(self.folder, *arguments)

    def clone(self, *options):
        """A colleague's, at another path and in a home of their own, which both become the current ones."""
        home = self.folder.with_name("colleague")
        home.mkdir()
        self.monkeypatch.setenv("HOME", str(home))
        git(home, "clone", "-q", *options, str(self.folder), "checkout")
        return Project(home, home / "checkout", self.monkeypatch)

    @property
    def ledger(self):
        return self.agent / "reconciled.json"

    def add_to_ledger(self, **row):
        stored = json.loads(self.ledger.read_text())
        stored["entries"].append({"kind": "file", "address": ["files", "x"], "tenure": "created"} | row)
        write(self.ledger, stored)

    def users_files(self):
        """All of the home folder but our history and the caches."""
        ours = (".local", ".cache", ".npm")
        return {name: found for name, found in snapshot(self.home).items() if not name.startswith(ours)}
