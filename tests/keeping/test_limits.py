"""`keep` and `sync` where the profile is translated or bound by a policy, and what they say of the rest."""

import shutil

import pytest

from tests.keeping.support import change_json, keep, profile
from tests.packages.support import QUICK
from tests.support.machine import commit_all, skill_text, snapshot, write

ADAPTER = "npm:pi-mcp-adapter@1.0.0"
POLICY = """
apiVersion: 1
settings: {theme: dark, editorPaddingX: 1}
providers: {gateway: {api: openai-chat, baseUrl: "https://llm.example.com/v1", apiKey: $KEY, models: [big]}}
policy:
  final: [settings/theme, settings/shellPath, providers/gateway/baseUrl]
  only: {templates: []}
"""


@pytest.fixture
def bound(machine):
    """The machine follows a team's repository, so all that it keeps goes to pi.local.yaml."""
    commit_all(write(machine.home / "team/pi.yaml", POLICY).parent)
    machine.apply("--repo", (machine.home / "team").as_uri())
    return machine


def test_an_edit_in_the_adapters_dialect_changes_the_field_that_the_profile_has(machine, old_pi):
    """With both `enabled: true` and `disabled: true`, a machine without the adapter would start the server."""
    machine.put("npm/node_modules/pi-mcp-adapter/package.json", {"name": "pi-mcp-adapter", "version": "1.0.0"})
    machine.edit(packages=[ADAPTER])
    fields = "enabled: true, timeout: 30, exposure: direct, env: {KEY: $ONE}"
    machine.declare(f"mcp:\n  docs: {{command: docs, {fields}}}", packages=[ADAPTER])
    machine.apply(QUICK)
    before = profile(machine)
    edited = {"disabled": True, "requestTimeoutMs": 1500, "directTools": False, "env": {"KEY": "${TWO}"}}
    change_json(machine.agent / "mcp.json", ("mcpServers", "docs"), {"command": "docs", **edited})
    keep(machine, QUICK)
    kept = 'enabled: false, timeout: 1.5, exposure: codemode, env: {KEY: "${TWO}"}'
    assert profile(machine) == before.replace(fields, kept)


def test_what_a_policy_forbids_is_not_kept_and_holds_nothing_else_up(bound):
    bound.edit(theme="light", editorPaddingX=2, shellPath="~/sh")
    bound.put("prompts/mine.md", "Mine.\n")
    result = bound.run("sync", "--new", "--json")
    assert (result.code, result.json["kept"]) == (0, ["settings/editorPaddingX"]), result.text
    left = {each["address"] for each in result.json["skipped"] if "the policy" in each["message"]}
    assert left == {"settings/theme", "settings/shellPath", "templates/mine"}
    assert (bound.agent / "pi.local.yaml").read_text() == "apiVersion: 1\nsettings:\n  editorPaddingX: 2\n"
    assert bound.read()["theme"] == "light"


def test_no_command_saves_a_line_that_the_policy_would_skip(bound):
    bound.edit(shellPath="~/sh")
    change_json(bound.agent / "models.json", ("providers", "gateway", "models", 0, "baseUrl"), "https://example.org")
    before = snapshot(bound.agent)
    for command in (("remove", "settings/theme"), ("keep", "settings/shellPath"), ("keep", "providers")):
        result = bound.run(*command)
        assert result.code == 2 and "the policy makes" in result.text, result.text
    assert snapshot(bound.agent) == before


def test_sync_names_the_files_and_shared_skills_that_new_takes(machine):
    machine.apply(settings={"theme": "dark"})
    for name in ("notes.txt", "sounds/done.txt", "../search.json"):
        machine.put(name, "{}")
    for name in ("auth.json", "sessions/a.jsonl", "debug.log", "empty/.DS_Store", "../other.txt"):
        machine.put(name, "{}")
    machine.put("bin/fd", b"\x7fELF")
    write(machine.home / ".agents/skills/shared/SKILL.md", skill_text("shared"))
    new = ["files/notes.txt", "files/sounds", "files/~/.pi/search.json", "skills/shared"]
    assert sorted(machine.run("sync", "--json").json["undeclared"]) == new
    assert sorted(keep(machine, "--new").json["kept"]) == new
    assert "undeclared" not in machine.run("sync", "--json").json


def test_sync_does_not_offer_instructions_that_a_block_leaves_to_the_user(machine):
    machine.apply(instructions={"system": [{"content": "Be brief."}], "block": True})
    machine.put("AGENTS.md", "My own.\n")
    assert "undeclared" not in machine.run("sync", "--json").json


def test_hints_can_be_pasted_and_a_wiped_machine_gets_one(machine):
    machine.source("my plan.md", "Plan.\n")
    machine.apply(templates=["my plan.md"], settings={"theme": "dark"})
    assert "name it with its section: settings/theme" in machine.run("keep", "theme").text
    machine.put("keys.env", "API_KEY=sk-ant-api03-" + "Zq7xT2vLp9Kd4RmW8nYb3HcJ6fGs1AeU" * 2)
    assert "if it holds none, put it in the profile yourself" in machine.run("keep", "--new").text
    (machine.agent / "prompts/my plan.md").unlink()
    assert "`reconcile remove 'templates/my plan'`" in machine.run("keep").text
    shutil.rmtree(machine.agent)
    assert machine.run("keep").text.count("`reconcile sync` puts back") == 1


def test_sync_takes_away_the_link_to_a_dropped_file_and_not_the_file(machine):
    machine.skill("a", **{"notes.md": "Notes."})
    machine.put("skills/a/SKILL.md", skill_text("a"))
    dotfile = write(machine.home / "dotfiles/notes.md", "Notes.")
    (machine.agent / "skills/a/notes.md").symlink_to(dotfile)
    machine.apply(prune=True, skills=["skills/*"])
    (machine.folder / "skills/a/notes.md").unlink()
    assert (machine.run("sync").code, machine.run("--check").code) == (0, 0)
    assert [path.name for path in (machine.agent / "skills/a").iterdir()] == ["SKILL.md"]
    assert dotfile.read_text() == "Notes."


def test_keep_does_not_claim_to_take_a_linked_skill_that_the_profile_excludes(machine):
    machine.skill("a")
    machine.skill("b")
    (machine.agent / "skills").mkdir(parents=True)
    (machine.agent / "skills/a").symlink_to(machine.folder / "skills/a")
    machine.apply(skills=["skills/*", "!skills/a"])
    before = profile(machine)
    assert machine.run("keep", "skills/a", "--json").codes("errors") == ["not-kept"]
    assert "kept" not in machine.run("sync", "--new", "--json").json
    assert profile(machine) == before


@pytest.mark.parametrize("exclusion", ["!skills/draft-*", "!skills/draft-x"])
def test_keep_does_not_claim_to_take_a_new_skill_that_the_profile_would_exclude(machine, exclusion):
    machine.skill("a")
    machine.apply(skills=["skills/*", exclusion])
    machine.put("skills/draft-x/SKILL.md", skill_text("draft-x"))
    before = profile(machine)
    (error,) = machine.run("keep", "skills/draft-x", "--json").json["errors"]
    assert (error["code"], profile(machine)) == ("not-kept", before)
    assert "take that item out" in error["hint"]
    machine.declare(skills=["skills/*"])
    assert machine.run("keep", "skills/draft-x", "--json").json["kept"] == ["skills/draft-x"]


def test_sync_deletes_nothing_behind_a_folder_link_of_the_users(machine):
    machine.skill("a")
    notes = machine.source("skills/a/notes.md", "Notes.")
    own = shutil.copytree(machine.folder / "skills/a", machine.home / "own/a")
    (machine.agent / "skills").mkdir(parents=True)
    (machine.agent / "skills/a").symlink_to(own)
    machine.apply(skills=["skills/*"])
    notes.unlink()
    assert machine.run("sync").code == 0
    assert (own / "notes.md").read_text() == "Notes."
