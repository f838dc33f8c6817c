"""How the release made `fixtures/homes`. pytest runs this file only when it is named: see README.md."""

import subprocess
import sys

import pytest

from tests.released import homes, setting
from tests.support.fake_llm import Reply, ToolCall
from tests.support.machine import skill_text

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
