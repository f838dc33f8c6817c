"""What `sync --push` carries besides the files that an apply reads, and files whose line ends git changes."""

import shutil

import pytest

from reconciler.editing.pushing.merging import joined_records
from tests.keeping.laptops import NOTES
from tests.keeping.terminal import at_terminal
from tests.support.machine import commit_all, git, skill_text, write

HOOK = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "~/.claude/hooks/done.sh"}]}]}}


def import_commands(laptop, *names):
    for name in names:
        write(laptop.home / f".claude/commands/{name}.md", f"Do {name}.\n")
    assert laptop.sit().run("add", "--from", "claude").code == 0


def test_an_import_from_claude_code_travels_whole(pair):
    a, b = pair
    write(a.home / ".claude/hooks/done.sh", "#!/bin/sh\n").chmod(0o755)
    write(a.home / ".claude/settings.json", HOOK)
    import_commands(a, "go", "api-key", "password")
    assert a.run("remove", "templates/go").code == 0
    a.push(), b.push()
    assert git(a.top, "status", "--porcelain") == "?? pi/from-claude/prompts/go.md"
    import_commands(b, "go")
    assert not (b.agent / "prompts/go.md").exists()


def test_a_key_in_the_record_of_an_import_is_not_committed(pair):
    a, _ = pair
    import_commands(a, "go")
    a.change("Claude Code", "ghp_" + "Zp81TuVw4Yb6" * 3, "from-claude/imported.json")
    assert a.push(code=2).codes("errors") == ["secret"]


def test_an_import_needs_no_cache_to_bring_a_change(pair):
    a, _ = pair
    import_commands(a, "go")
    shutil.rmtree(a.home / ".cache", ignore_errors=True)
    write(a.home / ".claude/commands/go.md", "Newer.\n")
    assert a.run("add", "--from", "claude", "--json").actions == {"templates/go": "update"}


def test_imports_on_two_machines_merge(pair):
    a, b = pair
    import_commands(a, "go"), import_commands(b, "halt")
    a.push(), b.push(), a.push()
    for laptop in pair:
        assert sorted(path.stem for path in laptop.agent.glob("prompts/*")) == ["go", "halt", "plan"]


def test_an_import_brings_only_what_this_machines_claude_code_has_changed(pair):
    def imports(laptop, notes=None):
        write(laptop.home / ".claude/skills/pdf/SKILL.md", skill_text("pdf"))
        if notes:
            write(laptop.home / ".claude/skills/pdf/notes.md", notes)
        laptop.push()
        warnings = laptop.run("add", "--from", "claude", "--json").codes("warnings")
        laptop.push()
        return laptop.published("from-claude/skills/pdf/notes.md") + "\n", warnings

    a, b = pair
    newer = NOTES.replace("line 1\n", "A.\n")
    assert imports(a, NOTES) == imports(b) == imports(b, NOTES) == (NOTES, [])
    assert imports(a, newer) == imports(b) == (newer, [])
    assert git(b.top, "log", "-1", "--format=%H") == git(a.top, "log", "-1", "--format=%H")
    assert imports(b, NOTES.replace("line 9\n", "B.\n")) == (newer.replace("line 9\n", "B.\n"), [])


def test_a_first_import_spares_what_another_machine_imported(pair):
    for laptop in (*pair, pair[0]):
        write(laptop.home / ".claude/CLAUDE.md", f"Rules of {laptop.home.name}.\n")
        write(laptop.home / ".claude.json", {"mcpServers": {laptop.home.name: {"command": "cat"}}})
        laptop.push()
        assert laptop.run("add", "--from", "claude").code == 0
        laptop.push()
        assert (laptop.agent / "AGENTS.md").read_text() == "Rules of a.\n"
    assert sorted(laptop.read("mcp.json")["mcpServers"]) == ["a", "b"]


def test_new_line_ends_that_git_does_not_commit_block_no_pull(pair):
    a, b = pair
    git(a.top, "config", "core.autocrlf", "input")
    write(a.agent / "prompts/plan.md", b"Plan.\r\n")
    a.push()
    b.put("prompts/plan.md", "Plan more.\n")
    b.push(), a.push()
    assert (a.agent / "prompts/plan.md").read_text() == "Plan more.\n"


def test_the_scripts_of_hooks_that_are_switched_off_travel(pair):
    a, _ = pair
    for name in ("hooks/done.sh", "hooks/helper.sh", "plugin/start.sh", "unrelated.sh", "../bin/other.sh"):
        a.source(name, "#!/bin/sh\n")
    a.change(
        "models:",
        "hooks: {done: {event: Stop, command: ./hooks/done.sh ./../bin/other.sh, pluginRoot: plugin}}\nmodels:",
    )
    a.push()
    assert git(a.top, "status", "--porcelain") == "?? bin/\n?? pi/unrelated.sh"


def test_a_wipe_through_a_link_into_the_clone_is_not_pushed(pair):
    a, b = pair
    a.skill("second"), a.source("prompts/one.md", "One."), a.source("prompts/two.md", "Two.")
    a.change("apiVersion: 1", "apiVersion: 1\nprune: true")
    a.change("[prompts/*.md]", "[prompts/*.md, empty/*.md]")
    a.push()
    (a.folder / "prompts/one.md").unlink(), (a.folder / "prompts/two.md").unlink()
    (a.folder / "empty").mkdir()
    shutil.rmtree(a.agent / "skills")
    (a.agent / "skills").symlink_to(a.folder / "skills")
    a.push(), b.push()
    for skill in list((a.agent / "skills").iterdir()):
        shutil.rmtree(skill)
    for _ in range(2):
        assert a.push(code=2).codes("errors") == ["no-match"]
    assert "second" in a.published("skills/second/SKILL.md")
    a.change("skills: [skills/*]\n", "")
    a.push(), b.push()
    assert not list(b.agent.glob("skills/*"))


def test_a_question_about_a_pin_shows_the_commits(pair, home):
    a, b = pair
    write(home / "up/chart/SKILL.md", skill_text("chart"))
    commit_all(home / "up")
    a.change("[skills/*]", f"[skills/*, {{git: '{home}/up', path: chart}}]")
    assert a.sit().run("lock").code == 0
    a.push(), b.push()
    for laptop in pair:
        write(home / "up/chart/notes.md", str(laptop.home))
        commit_all(home / "up")
        assert laptop.sit().run("lock", "--update").code == 0
    a.push(), b.sit()
    assert git(home / "up", "rev-parse", "HEAD")[:12] in at_terminal("sync", "--push", types=["s"]).out


@pytest.mark.parametrize(("mine", "choice", "winner"), [("3", "3", "3"), ("3", "2", "2"), (None, None, "2")])
def test_a_tree_in_the_lock_goes_whole_with_the_version_that_wins(mine, choice, winner):
    def lock(version):
        tree = {"": {"version": version, "integrity": f"sum {version}"}, f"only-in-{version}": {"version": "1"}}
        return {"packages": {"npm:kit": version}, "trees": {"npm:kit": tree}} if version else {"packages": {}}

    asked = []
    joined = joined_records(lock("1"), lock(mine), lock("2"), lambda keys, *_: asked.append(keys) or choice)
    assert (joined, asked) == (lock(winner), [("packages", "npm:kit")] if choice else [])
    bare = {"packages": {"npm:kit": "4"}}
    assert joined_records(lock("1"), bare, lock("2"), lambda *_: "4") == bare


@pytest.mark.parametrize(("before", "after"), [("\r\n", "\n"), ("\n", "\r\n")])
@pytest.mark.parametrize("converted", ["here", "in the profile"])
def test_distant_edits_merge_though_one_side_has_changed_its_line_ends(machine, before, after, converted):
    def save(top, text, end):
        write(top / "prompts/a.md", text.replace("\n", end).encode())

    save(machine.folder, NOTES, before)
    machine.apply(templates=["prompts/*"])
    save(machine.agent, NOTES.replace("line 1\n", "Mine.\n"), after if converted == "here" else before)
    save(machine.folder, NOTES.replace("line 9\n", "Theirs.\n"), before if converted == "here" else after)
    assert machine.run("sync").code == 0
    both = NOTES.replace("line 1\n", "Mine.\n").replace("line 9\n", "Theirs.\n").replace("\n", after).encode()
    assert [(top / "prompts/a.md").read_bytes() for top in (machine.agent, machine.folder)] == [both, both]
