"""Sources and edits that git has not finished merging."""

import os

import pytest

from reconciler.git.remote import conflict_line
from tests.keeping.support import sync
from tests.support.machine import commit_all, git, write

MARKERS = "<<<<<<< Updated upstream\nours\n=======\ntheirs\n>>>>>>> Stashed changes\n"


def test_a_source_that_git_has_not_merged_is_an_error_until_it_is_settled(machine):
    machine.skill("ship", **{"steps.md": "one\n"})
    machine.apply(skills=["skills/*"])
    steps = machine.folder / "skills/ship/steps.md"
    commit_all(machine.folder)
    for branch in ("left", "right"):
        git(machine.folder, "checkout", "-qb", branch, "main")
        write(steps, f"{branch}\n")
        commit_all(machine.folder)
    assert os.system(f"git -C {machine.folder} merge -q left >/dev/null")
    for command in ([], ["sync"], ["--dry-run"]):
        result = machine.run(*command, "--json")
        assert (result.codes("errors"), "skills/ship/steps.md" in result.out) == (["unmerged-source"], True)
    assert (machine.agent / "skills/ship/steps.md").read_text() == "one\n"
    commit_all(machine.folder)
    assert machine.run("--json").codes("errors") == ["unmerged-source"]
    write(steps, f"A conflict looks like this:\n```\n{steps.read_text()}```\n")
    machine.apply()
    assert "<<<<<<<" in (machine.agent / "skills/ship/steps.md").read_text()


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (MARKERS, 1),
        (f"Title\n=======\n```sh\nls\n```\n{MARKERS}".replace("\n", "\r\n"), 6),
        (MARKERS.replace("ours", "```sh\n||||||| base"), 1),
        (f"````md\n```\n{MARKERS}```\n````\n", None),
        (MARKERS.replace("Updated upstream", "SEARCH"), None),
        (MARKERS.replace("=======\n", ""), None),
    ],
)
def test_markers_are_told_from_a_text_about_them(text, line):
    assert conflict_line("ship/steps.md", text.encode()) == line
    assert conflict_line("ship/fixtures/steps.md", text.encode()) is None


def test_markers_on_the_machine_do_not_reach_the_profile(machine):
    source = machine.source("rules.md", "ours\n")
    machine.apply(instructions={"agents": "rules.md"})
    machine.put("AGENTS.md", MARKERS)
    assert ([each["code"] for each in sync(machine)["skipped"]], source.read_text()) == (["not-kept"], "ours\n")
