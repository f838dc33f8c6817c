"""What a pull request's plan shows beyond the changes: new code, moved sources and rules that delete."""

import pytest

from tests.support.machine import commit_all, skill_text, write

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_new_extensions_and_scripts_are_shown_masked_and_bounded(machine, form):
    machine.source("extensions/old.ts", "const unchanged = 1\n")
    machine.declare(extensions=["extensions/*.ts"])
    commit_all(machine.folder)
    machine.source("extensions/hello.ts", f'const token = "{TOKEN}"\nrun("\x1b[2J")\n')
    machine.source("extensions/long.ts", "".join(f"line({number})\n" for number in range(1, 251)))
    machine.skill("deploy", **{"notes.md": "Only prose.", "scripts/ship": "#!/bin/sh\ngit push\n"})
    machine.declare(extensions=["extensions/*.ts"], skills=["skills/*"])
    out = machine.run("--dry-run", "--against", "main", "--format", form).out
    assert '+const token = "(hidden)"' in out and '+run("\\x1b[2J")' in out and "ghp_" not in out
    assert "skills/deploy/scripts/ship" in out and "+git push" in out
    assert "+line(200)" in out and "(50 more lines)" in out and "+line(201)" not in out
    assert "unchanged" not in out and "Only prose" not in out
    assert "git push" not in machine.run("--dry-run").out


def test_each_source_that_moved_has_its_range(machine):
    repository = machine.home / "shared"
    write(repository / "a/SKILL.md", skill_text("a"))
    first = commit_all(repository)
    write(repository / "README.md", "A change that no skill shows.")
    second = commit_all(repository)

    def declare(commit, tag):
        skills = [{"git": repository.as_uri(), "ref": commit, "path": "a"}]
        machine.declare(skills=skills, packages=[f"git:example.com/team/kit@{tag}", "git:example.com/team/same@v1"])

    declare(first, "v1")
    commit_all(machine.folder)
    assert "moved" not in machine.run("--dry-run", "--against", "main").out
    declare(second, "v2")
    for form in ("text", "markdown"):
        out = machine.run("--dry-run", "--against", "main", "--format", form).out
        assert f"{repository.as_uri()}: {first[:12]}..{second[:12]}" in out
        assert "git:example.com/team/kit: v1..v2" in out and "team/same" not in out


def test_a_new_rule_that_deletes_is_a_warning_that_strict_lets_pass(machine):
    machine.declare(ownership={"themes": "exact", "skills": "enforce"})
    commit_all(machine.folder)
    machine.declare(ownership={"themes": "exact", "skills": "exact", "mcp/old": "absent", "templates": "ignore"})
    result = machine.plan("--against", "main", "--strict")
    assert result.code == 0
    warnings = [(each["code"], each["address"], each["origin"]["line"]) for each in result.json["warnings"]]
    assert warnings == [("unseen-deletions", "skills", 3), ("unseen-deletions", "mcp/old", 3)]
