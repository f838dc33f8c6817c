import difflib
import json

from reconciler.pi import locate, probe
from tests.support.machine import commit_all, git, write

QUICK = "--no-health-check"
BROKEN = 'throw new Error("the flux capacitor is missing");\n'


class Forge:
    """Repositories in a folder, which git reaches as https://forge.invalid/team/NAME."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        git(folder, "config", "--global", f"url.{folder}/.insteadOf", "https://forge.invalid/team/")

    def push(self, name, files, tag=None):
        for path, content in files.items():
            write(self.folder / name / path, content)
        commit = commit_all(self.folder / name)
        if tag:
            git(self.folder / name, "tag", "-a", "-m", tag, tag)
        return commit


def extension(command, note="first"):
    """pi loads this form as it is. For `export`, it would first load its compiler, a quarter of a second's work."""
    return (
        f"// {note}\n\n\n\n\n\n\n\nmodule.exports = function (pi) {{\n"
        f'  pi.registerCommand("{command}", {{ description: "a test", handler: async () => {{}} }});\n}}\n'
    )


def package(command, note="first"):
    return {"extensions/main.js": extension(command, note)}


def diff(old, new, path="extensions/main.js"):
    return "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), f"a/{path}", f"b/{path}"))


def commands(machine):
    """What real pi offers, which must start."""
    sight = probe.look(locate.require_pi(str(machine.agent)), str(machine.agent))
    assert sight.started, sight.complaints
    return {command["name"] for command in sight.commands}


def npm_folder(machine, name):
    return machine.agent / "npm/node_modules" / name


def version_of(machine, name):
    manifest = npm_folder(machine, name) / "package.json"
    return json.loads(manifest.read_text())["version"] if manifest.exists() else None


def clone_of(machine, name):
    return machine.agent / "git/forge.invalid/team" / name


def head_of(machine, name):
    return git(clone_of(machine, name), "rev-parse", "HEAD")
