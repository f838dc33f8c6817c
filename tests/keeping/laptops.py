"""Laptops that share a profile through a bare remote."""

from tests.support.machine import Machine, git, snapshot, write

PROFILE = """\
apiVersion: 1
settings:
  theme: dark  # easy on the eyes
  quietStartup: true
models:
  enabled: [a/one]
skills: [skills/*]
templates: [prompts/*.md]
"""
NOTES = "".join(f"line {number}\n" for number in range(20))


class Laptop(Machine):
    """Its dotfiles are a clone, with the profile in one folder of it."""

    def __init__(self, home, monkeypatch):
        home.mkdir()
        super().__init__(home)
        self.top, self.folder, self.monkeypatch = home / "dotfiles", home / "dotfiles/pi", monkeypatch
        git(home, "clone", "-q", "../origin.git", "dotfiles")
        self.sit().apply()

    def sit(self):
        self.monkeypatch.setenv("HOME", str(self.home))
        self.monkeypatch.chdir(self.folder)
        return self

    def push(self, *arguments, code=0):
        result = self.sit().run("sync", "--push", "--json", *arguments)
        assert result.code == code, result.text
        self.is_not_half_way()
        return result

    def is_not_half_way(self):
        left = [path.name for path in (self.top / ".git").iterdir()]
        assert not [name for name in left if name.startswith(("MERGE_", "rebase")) or name.endswith(".lock")]
        assert not git(self.top, "ls-files", "--unmerged")
        assert not any(b"<<<<<<<" in (content or b"") for _, content in snapshot(self.folder).values())

    def change(self, old, new, name="pi.yaml"):
        text = (self.folder / name).read_text()
        assert old in text
        self.source(name, text.replace(old, new))

    def hook(self, name, script):
        path = write(self.top / ".git/hooks" / name, f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    def published(self, name="pi.yaml"):
        return git(self.home / "../origin.git", "show", f"main:pi/{name}")
