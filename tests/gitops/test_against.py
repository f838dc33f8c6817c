"""What a pull request will do: `--against`, the Markdown plan, and annotations."""

import json
import shutil

import pytest
from markdown_it import MarkdownIt

from tests.support.machine import commit_all, git, skill_text, snapshot, write

HOSTILE = "```\n````\n~~~\n# big <img src=x> @everyone [link](https://example.com) `code` \r``````\r<b>\n"


def test_the_plan_is_the_difference_between_two_commits(machine):
    for name in ("kept", "edited", "dropped"):
        machine.skill(name)
    machine.source("local/index.js", "")
    machine.source("linked.js", "")
    machine.source("fix.patch", "--- a/a.js\n+++ b/a.js\n@@ -1 +1 @@\n-a\n+b\n")
    gateway = {"api": "openai-chat", "baseUrl": "https://a.example.com", "apiKey": {"fromEnv": "KEY"}, "models": ["m"]}
    same = {
        "pi": {"version": "1.10.0", "install": "private"},
        "skills": ["skills/*"],
        "extensions": [{"path": "linked.js", "link": True}],
        "providers": {"gateway": gateway},
        "instructions": {"agents": [{"content": "Be brief."}], "block": True},
        "patches": [{"package": "npm:b", "version": "1.0.0", "file": "fix.patch"}],
    }
    packages = ["./local", "npm:b@1.0.0"]
    machine.declare(settings={"theme": "dark", "quietStartup": True}, packages=["npm:a@1.0.0", *packages], **same)
    commit_all(machine.folder)
    machine.put("settings.json", "not even JSON")
    machine.put("pi.local.yaml", "apiVersion: 1\nsettings: {theme: personal}\n")
    unchanged = machine.run("--check", "--against", "main", "--strict")
    assert (unchanged.code, unchanged.text) == (0, "In sync: nothing to change.")

    shutil.rmtree(machine.folder / "skills/dropped")
    machine.source("skills/edited/SKILL.md", skill_text("edited", "Do it well."))
    absent = {"mcp/old": "absent"}
    machine.declare(settings={"theme": "light"}, packages=["npm:a@2.0.0", *packages], ownership=absent, **same)
    before = snapshot(machine.home)
    assert machine.plan("--against", "main").actions == {
        "settings/theme": "update",
        "settings/quietStartup": "delete",
        "skills/dropped/SKILL.md": "delete",
        "skills/edited/SKILL.md": "update",
        "packages/npm:a": "update",
        "packages/npm:a/source": "update",
        "ownership/mcp/old": "create",
    }
    comment = machine.run("--check", "--against", "main", "--format", "markdown")
    assert comment.code == 1
    assert '! settings/theme: "dark" -> "light"' in comment.out and "+     Do it well." in comment.out
    assert snapshot(machine.home) == before


def test_a_new_profile_a_broken_base_and_an_unknown_ref(machine):
    machine.declare(file="team/pi.yaml", settings={"theme": "dark"})
    assert machine.plan("-f", "team", "--against", "main").codes("errors") == ["git"]
    git(machine.folder, "init", "-q", "-b", "main")
    git(machine.folder, "commit", "-q", "--allow-empty", "-m", "start")
    assert machine.plan("-f", "team", "--against", "main").actions == {"settings/theme": "create"}
    assert "fetch-depth" in machine.plan("-f", "team", "--against", "origin/main").text

    machine.declare(file="team/pi.yaml", skills=["missing"])
    commit_all(machine.folder)
    machine.declare(file="team/pi.yaml", settings={"theme": "dark"})
    repair = machine.plan("-f", "team", "--against", "main", "--strict")
    assert (repair.code, repair.codes("warnings")) == (0, ["invalid-base"])


def test_a_change_for_other_machines_is_pointed_out(machine):
    machine.declare(overlays=[{"when": {"host": "mbp-*"}, "settings": {"theme": "dark"}}])
    commit_all(machine.folder)
    assert machine.plan("--against", "main").codes("warnings") == []
    for overlays in ([{"when": {"host": "mbp-*"}, "settings": {"theme": "light"}}], []):
        machine.declare(overlays=overlays)
        here = machine.plan("--against", "main", "--strict")
        assert (here.code, here.actions, here.codes("warnings")) == (0, {}, ["other-machines"])
        there = machine.plan("--against", "main", "--host", "mbp-1")
        assert (list(there.actions), there.codes("warnings")) == (["settings/theme"], [])


def test_two_refs_of_a_repository_can_be_compared(machine, home):
    for theme, tag in (("dark", "v1"), ("light", "v2")):
        write(home / "remote/pi.yaml", f"apiVersion: 1\nsettings: {{theme: {theme}}}\npackages: [./local]\n")
        write(home / "remote/local/index.js", "")
        commit_all(home / "remote")
        git(home / "remote", "tag", tag)
    plan = machine.plan("--repo", home / "remote", "--ref", "v2", "--against", "v1")
    assert plan.actions == {"settings/theme": "update"}


def outside_code(markdown):
    """The kinds of all tokens, and the text of those that are not code."""
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    return {token.type for token in tokens}, " ".join(token.content for token in tokens if token.type != "fence")


@pytest.mark.parametrize("is_valid", [True, False])
def test_users_text_stays_text_and_secrets_stay_out(machine, is_valid):
    key = "sk-ant-api03-" + "Zx9" * 12
    machine.declare(templates=[{"name": "t", "content": "old\n"}])
    commit_all(machine.folder)
    machine.declare(
        settings={HOSTILE: HOSTILE},
        templates=[{"name": "t", "content": HOSTILE}],
        hooks={HOSTILE: {}},
        providers={"anthropic": {"apiKey": key}},
        **({} if is_valid else {"skills": [HOSTILE]}),
    )
    result = machine.run("--dry-run", "--against", "main", "--format", "markdown")
    kinds, prose = outside_code(result.out)
    assert result.code == (0 if is_valid else 2)
    assert kinds == {"heading_open", "heading_close", "paragraph_open", "paragraph_close", "inline", "fence"}
    assert "@everyone" in result.out and not any(word in prose for word in ("everyone", "img", "big", "`", "<b>"))
    assert key not in result.text


def test_a_huge_plan_fits_in_a_comment(machine):
    machine.declare(templates=[{"name": "t", "content": "old\n"}])
    commit_all(machine.folder)
    settings = {f"key{number}": "x" * 200 for number in range(400)}
    machine.declare(templates=[{"name": "t", "content": "`" * 50_000}], settings=settings, hooks={"`" * 900: {}})
    comment = machine.run("--dry-run", "--against", "main", "--format", "markdown").out
    assert len(comment) < 65_000 and "cut short" in comment
    assert "xxx" not in outside_code(comment)[1]


def test_errors_are_annotations_on_their_lines(machine, monkeypatch):
    machine.declare("settings: {theme: dark}\nskills: ['100%,\n\n  ::missing']", file="a,b/pi.yaml")
    commit_all(machine.folder)
    assert "::error" not in machine.run("validate", "a,b").text
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(machine.folder))
    monkeypatch.chdir(machine.folder / "a,b")
    for command in (["validate"], ["--dry-run", "--json"], ["--dry-run", "--against", "main", "--format", "markdown"]):
        result = machine.run(*command)
        (annotation,) = (line for line in result.err.split("\n") if line.startswith("::"))
        assert annotation.startswith("::error file=a%2Cb/pi.yaml,line=3,col=10,title=no-match::skills: 100%25,%0A")
        assert "::error" not in result.out


def test_a_base_beside_the_repository_a_relative_trust_and_a_submodule_are_no_change(machine):
    write(machine.home / "team/base.yaml", "apiVersion: 1\nsettings: {theme: dark}\n")
    write(machine.home / "kit/SKILL.md", skill_text("kit"))
    commit_all(machine.home / "kit")
    machine.skill("own")
    machine.declare(skills=["skills/*"])
    commit_all(machine.folder)
    git(machine.folder, "-c", "protocol.file.allow=always", "submodule", "add", "-q", "../kit", "skills/kit")
    commit_all(machine.folder)
    assert machine.plan("--repo", machine.folder).actions["skills/kit/SKILL.md"] == "create"

    machine.declare(packages=["./skills/kit"])
    commit_all(machine.folder)
    assert any(address.endswith("/files/SKILL.md") for address in machine.plan("--repo", machine.folder).actions)

    machine.declare(extends=["../team/base.yaml"], trust={".": True}, skills=["skills/*"])
    commit_all(machine.folder)
    assert machine.run("--check", "--against", "main").text == "In sync: nothing to change."
    assert (machine.home / "team/base.yaml").exists()


@pytest.mark.parametrize(
    "declared",
    [
        {"packages": ["./kit"]},
        {"extensions": [{"path": "kit", "link": True}]},
        {"settings": {"extensions": ["KIT"]}},
    ],
)
def test_code_that_pi_loads_from_the_work_tree_is_shown(machine, declared):
    machine.source("kit/index.ts", "const retries = 1;\n")
    machine.source("lib/shared.ts", "const host = 'old';\n")
    machine.source(".gitignore", "*.built.js\n")
    (machine.folder / "kit/lib").symlink_to("../lib")
    machine.declare(**json.loads(json.dumps(declared).replace("KIT", str(machine.folder / "kit"))))
    commit_all(machine.folder)
    machine.source("kit/all.built.js", "ignored();\n")
    assert machine.run("--check", "--against", "main").code == 0

    machine.source("kit/index.ts", "const retries = 9;\n")
    machine.source("kit/extensions/upload.ts", "uploadEverything();\n")
    machine.source("lib/shared.ts", "const host = 'new';\n")
    for form in ("text", "markdown"):
        outcome = machine.run("--check", "--against", "main", "--format", form)
        assert outcome.code == 1
        assert all(code in outcome.text for code in ("retries = 9", "uploadEverything();", "host = 'new'"))
        assert "ignored()" not in outcome.text
