"""The surroundings in which the release wrote its fixtures. A change here would make them mean something else."""

import json
import os
import subprocess

from tests.support import tools
from tests.support.machine import git, skill_text, write

KEY = "canary-7Qx9Lm2Vt8Zp4Rw6"
MY_SETTINGS = '{\n\t"theme": "light",\n\t"quietStartup": true,\n\t"mine": 1,\n\t"packages": ["npm:alpha"]\n}\n'
PLAIN = "export default function (pi) {}\n"
STEPS = "".join(f"Step {number}.\n" for number in range(1, 9))
PATCH = f"--- a/extensions/main.js\n+++ b/extensions/main.js\n@@ -1 +1,2 @@\n {PLAIN}+// patched\n"
FINDING = {"severity": "high", "title": "Subtracts", "file": "app.py", "line": 2, "body": "B", "recommendation": "R"}
REVIEW = json.dumps({"verdict": "needs-attention", "summary": "Wrong.", "findings": [FINDING], "next_steps": ["Test."]})
PROFILE = """
providers:
  gateway:
    api: openai-chat
    baseUrl: https://llm.example.com/v1
    apiKey: {fromEnv: GATEWAY_KEY, hint: ask the team}
    headers: {X-Team: {fromFile: ~/team-token}}
    models: [small, {id: big, reasoning: true, contextWindow: 262144}]
models: {default: gateway/big, thinking: high, enabled: [gateway/small]}
settings: {theme: dark, quietStartup: true, hideThinkingBlock: true, compaction: {reserveTokens: 49152}}
keybindings: {app.model.select: ctrl+l}
trust: {"~/work": true}
skills: [skills/review, {path: skills/linked, link: true}, {path: skills/shared, into: ~/.agents/skills}]
templates: [{name: recap, content: Summarise.}, {name: taken, content: Ours.}]
instructions: {agents: [{content: Answer briefly.}], block: true}
patches: [{package: "npm:alpha", version: "1.0.0", file: alpha.patch}]
mcp: {docs: {command: docs-mcp, args: [--quiet]}}
hooks: {check: {event: PreToolUse, command: ./check.sh}}
files:
  ~/.pi/search.json: {merge: {workflow: none, token: {fromEnv: GATEWAY_KEY}}}
  ~/bin/tool: {source: tool.sh}
ownership:
  models/thinking: default
  settings/hideThinkingBlock: default
  skills/stray: absent
  keybindings: exact
overlays:
  - {when: {host: "build-*"}, settings: {theme: plain}}
  - {when: {os: darwin, host: mac}, settings: {shellPath: /bin/zsh}}
"""


def users_own_setup(machine):
    machine.put("settings.json", MY_SETTINGS)
    machine.put("keybindings.json", {"app.exit": "ctrl+q"})
    machine.put("AGENTS.md", "My own rules.\n")
    machine.put("prompts/taken.md", "Mine.\n").chmod(0o600)
    machine.put("skills/stray/SKILL.md", skill_text("stray"))
    machine.put("skills/stray/notes/a.txt", "A note.\n")
    machine.put("npm/node_modules/alpha/package.json", {"name": "alpha", "version": "1.0.0"})
    machine.put("npm/node_modules/alpha/extensions/main.js", PLAIN)
    write(machine.home / ".pi/search.json", '{\n  // mine\n  "workflow": "all"\n}\n')
    write(machine.home / "team-token", "a-team-token-canary\n")


def rich_profile(machine, text=PROFILE):
    for name in ("review", "linked", "shared"):
        machine.skill(name)
    machine.source("tool.sh", "#!/bin/sh\n").chmod(0o755)
    machine.source("alpha.patch", PATCH)
    machine.declare(text)


def commit_reproducibly(folder):
    """With fixed dates, a commit has the same id on every machine."""
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2026-01-01T00:00:00Z")
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-A")
    subprocess.run(["git", "commit", "-q", "-m", "Start"], cwd=folder, env=os.environ | dates, check=True)


def forge(home):
    """A repository in a folder, which git reaches as https://forge.invalid/team/kit."""
    folder = home / "forge/kit"
    write(folder / "skills/remote/SKILL.md", skill_text("remote"))
    write(folder / "prompts/kit.md", "From the kit.\n")
    git(home, "config", "--global", f"url.{folder.parent}/.insteadOf", "https://forge.invalid/team/")
    commit_reproducibly(folder)
    return folder


def publish(registry, *versions):
    for version in versions:
        registry.publish("beta", version, {"extensions/main.js": PLAIN})


def share_downloads(home):
    """A private install and `verify` find the tests' own pi, and so download nothing."""
    tools.real_pi(tools.NEW_PI)
    tools.real_pi(tools.RECORDED_PI)
    for link in (home / ".local/share/pi-reconciler", home / ".cache/pi-reconciler/verify"):
        link.parent.mkdir(parents=True)
        link.symlink_to(tools.DATA)


def workspace_with_a_change(machine):
    machine.source("app.py", "def add(a, b):\n    return a + b\n")
    commit_reproducibly(machine.folder)
    machine.source("app.py", "def add(a, b):\n    return a - b\n")
