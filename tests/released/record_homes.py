"""How the releases made `fixtures/homes`. pytest runs this file only when it is named: see README.md."""

import os
import subprocess
import sys
import time

import pytest

from tests.released import homes, setting
from tests.support.fake_llm import Reply, ToolCall
from tests.support.machine import git, skill_text, write

pytestmark = pytest.mark.usefixtures("usual_umask")

KILLED_BEFORE_A_RENAME = """
import os, sys
target, rename = sys.argv.pop(1), os.replace
def replace(source, destination, **options):
    if target in str(destination):
        os.kill(os.getpid(), 9)
    rename(source, destination, **options)
os.replace = replace
from reconciler.__main__ import main
main()
"""


def freeze(name, machine, left_out=(), **places):
    more = {"{{" + key + "}}": value for key, value in places.items()}
    homes.freeze(name, machine.home, homes.placeholders(machine.home) | more, left_out)


def test_laptop(machine, monkeypatch):
    monkeypatch.setenv("GATEWAY_KEY", setting.KEY)
    setting.users_own_setup(machine)
    setting.rich_profile(machine)
    machine.apply("--force", "--host", "laptop")
    # Run 2 heals two edits, and notes that the user has made a default their own.
    machine.edit(theme="solar", defaultThinkingLevel="low")
    machine.put("skills/review/SKILL.md", skill_text("review", "My edit."))
    machine.apply()
    # Run 3 drops a template, and run 4 undoes that.
    machine.declare(setting.PROFILE.replace(", {name: taken, content: Ours.}", ""))
    machine.apply()
    assert machine.run("rollback").code == 0
    # Run 5 changes a value, the block and the key.
    monkeypatch.setenv("GATEWAY_KEY", setting.KEY + "-second")
    machine.declare(setting.PROFILE.replace("49152", "32768").replace("briefly", "at length"))
    machine.apply()
    freeze("laptop", machine)


@pytest.mark.parametrize(("name", "target"), [("uncommitted", "ledger.json"), ("committed", "history/")])
def test_killed(machine, name, target):
    machine.put("settings.json", {"theme": "light", "mine": 1})
    machine.put("prompts/taken.md", "Mine.\n")
    machine.apply("--host", "laptop", settings={"quietStartup": True})
    machine.declare(settings={"theme": "dark"}, templates=[{"name": "taken", "content": "Ours."}])
    assert subprocess.run([sys.executable, "-c", KILLED_BEFORE_A_RENAME, target, "--force"]).returncode == -9
    freeze(f"killed-{name}", machine)


def test_packages(machine, registry):
    setting.share_downloads(machine.home)
    setting.forge(machine.home)
    setting.publish(registry, "1.0.0")
    machine.source("beta.patch", setting.PATCH)
    machine.source("local/prompts/near.md", "From a local package.\n")
    machine.declare("""
        pi: {version: "1.10.0", install: private}
        packages: ["npm:beta", "git:forge.invalid/team/kit", ./local]
        patches: [{package: "npm:beta", version: "1.0.0", file: beta.patch}]
        skills: [{git: "https://forge.invalid/team/kit", ref: main, path: skills/remote}]
    """)
    assert machine.run("lock").code == 0
    machine.apply("--locked", "--host", "laptop")
    freeze("packages", machine, ["git/forge.invalid/team/kit"], registry=registry.url)


def test_jobs(machine, new_pi, llm):
    llm.write_pi_config(machine.agent)
    setting.workspace_with_a_change(machine)
    llm.script(
        Reply(tool_calls=[ToolCall("read", {"path": ".env"})]),
        Reply(text=setting.REVIEW),
        Reply(status=400, error="no such model"),
        Reply(tool_calls=[ToolCall("write", {"path": "notes.txt", "content": "Noted.\n"})]),
        Reply(text="The codeword is heron."),
    )
    assert machine.run("delegate", "review").code == 0
    assert machine.run("delegate", "adversarial-review", "overflow").code == 2
    assert machine.run("delegate", "rescue", "--write", "Write notes").code == 0
    assert machine.run("delegate", "setup", "--enable-review-gate").code == 0
    freeze("jobs", machine, ["models.json", "settings.json", "auth.json", "models-store.json"])


# Release 60ebb7a recorded the rest.


def killed(target, *arguments):
    assert subprocess.run([sys.executable, "-c", KILLED_BEFORE_A_RENAME, target, *arguments]).returncode == -9


def test_60ebb7a_saved_folders(machine, registry, new_pi):
    setting.publish(registry, "1.0.0", "2.0.0")
    machine.source("skills/review/SKILL.md", skill_text("review", setting.STEPS))
    for name in ("kit", "tools"):
        write(machine.home / name / "package.json", {"dependencies": {"beta": "1.0.0"}})
    write(machine.home / "tools/node_modules/mine/index.js", "// My own module.\n")
    sections = {"skills": ["skills/review"], "dependencies": ["~/kit", "~/tools"], "settings": {"theme": "dark"}}
    # Run 1 replaces the user's node_modules.
    machine.apply("--no-health-check", **sections, packages=["npm:beta@1.0.0"])
    # Run 2 replaces our own node_modules, and a package that the user has edited.
    os.utime(machine.put("npm/node_modules/beta/extensions/main.js", "// My fix.\n"), (2**32, 2**32))
    write(machine.home / "kit/package.json", {"dependencies": {"beta": "2.0.0"}})
    machine.declare(**sections, packages=["npm:beta@^2"])
    assert machine.run("lock").code == 0
    assert machine.apply("--no-health-check").codes("warnings") == ["set-aside"]
    # Run 3 keeps an edit.
    machine.edit(theme="solar")
    assert machine.run("keep").code == 0
    freeze("60ebb7a-saved-folders", machine, registry=registry.url)


def test_60ebb7a_project(machine):
    git(machine.folder, "init", "-q")
    machine.source(".pi/settings.json", {"theme": "light"})
    machine.skill("review")
    machine.apply("--project", scope="project", settings={"theme": "dark"}, skills=["skills/review"])
    machine.apply("--project", scope="project", settings={"theme": "solar"}, skills=["skills/review"])
    freeze("60ebb7a-project", machine)


def test_60ebb7a_killed_keep(machine):
    machine.skill("review")
    machine.apply(settings={"theme": "dark"}, skills=["skills/review"])
    machine.edit(theme="solar")
    machine.put("skills/review/SKILL.md", skill_text("review", "My edit."))
    killed("ledger.json", "keep")
    freeze("60ebb7a-killed-keep", machine)


def test_60ebb7a_killed_patch(machine):
    machine.put("settings.json", {"packages": ["npm:alpha"]})
    machine.put("npm/node_modules/alpha/package.json", {"name": "alpha", "version": "1.0.0"})
    for name in ("main", "other"):
        machine.put(f"npm/node_modules/alpha/extensions/{name}.js", setting.PLAIN)
    machine.source("alpha.patch", setting.PATCH + setting.PATCH.replace("main.js", "other.js"))
    machine.declare(patches=[{"package": "npm:alpha", "version": "1.0.0", "file": "alpha.patch"}])
    killed("other.js", "--no-health-check")
    freeze("60ebb7a-killed-patch", machine)


@pytest.mark.parametrize("what", ["dependencies", "package"])
def test_60ebb7a_killed_install(machine, registry, new_pi, tmp_path, what):
    pid = tmp_path / "pid"
    script = f"touch half-built; kill -9 $(cat {pid})"
    registry.publish("beta", "1.0.0", {"extensions/main.js": setting.PLAIN}, scripts={"postinstall": script})
    if what == "package":
        machine.declare(packages=["npm:beta@1.0.0"])
    else:
        write(machine.home / "kit/package.json", {"dependencies": {"beta": "1.0.0"}})
        write(machine.home / "kit/node_modules/mine/index.js", "// My own module.\n")
        machine.declare(dependencies=[{"path": "~/kit", "scripts": True}])
    command = f"echo $$ > {pid}; exec {sys.executable} -m reconciler --no-health-check"
    assert subprocess.run(command, shell=True, capture_output=True).returncode == -9
    time.sleep(3)  # npm outlives the run, and must be at rest.
    freeze(f"60ebb7a-killed-{what}", machine, registry=registry.url, scratch=str(tmp_path))
