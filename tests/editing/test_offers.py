"""What `add` takes from a repository or a folder, as people really lay them out."""

import json

import pytest

from reconciler.disk import REAL
from reconciler.editing.adding.sources import kind_at
from reconciler.sections.resources.offers import Offer
from reconciler.sections.upstream import of_git
from reconciler.system.errors import ReconcileError
from tests.editing.test_add import URL, add, declared, installed, skills
from tests.support import tools
from tests.support.machine import commit_all, git, skill_text, write

PAGE = "---\nname: Design\ndescription: How it looks\n---\n"
AGENT = "---\nname: scout\ndescription: Looks around\n---\n"
INTERNAL = "---\nname: own\ndescription: Ours\nmetadata: {internal: true}\n---\n"
PLUGIN, MARKET = ".claude-plugin/plugin.json", ".claude-plugin/marketplace.json"


def name_at(place):
    return place.rpartition("/")[2].replace(".", "top")


def offer_of(root, places, files):
    for place in places.split():
        write(root / place / "SKILL.md", skill_text(name_at(place)))
    for name, content in files.items():
        write(root / name, content if isinstance(content, str) else json.dumps(content))
    return Offer(REAL, str(root), str(root), tools.NEW_PI)


@pytest.mark.parametrize(
    ("offered", "others", "files"),
    [
        (".cursor/skills/a", "", {"DESIGN.md": PAGE, "docs/start.md": PAGE}),
        ("skills/a skills/test", "tests/cases/b template .claude/skills/release", {"skills/README.md": PAGE}),
        ("a writing/b", "examples/c src/__fixtures__/d", {"own/SKILL.md": INTERNAL}),
        ("skills/.curated/a skills/.experimental/b", "skills/.system/c", {}),
        (".agents/skills/a .claude/skills/b", ".claude/skills/a", {}),
        (".pi/skills/a skills/b", "skills/a .claude/skills/a .claude/skills/b", {}),
        (".agents/skills/a", "plugin/skills/a codex/skills/a", {}),
        ("out/a", ".pi/skills/a skills/b out/c", {"package.json": {"pi": {"skills": ["./out", "!out/c"]}}}),
        (".", "skills/a", {}),
        ("skills/a skills/b", "examples/c .", {MARKET: {"plugins": [{"source": "./"}]}}),
        (". a b", "a/inner openclaw/skills/c", {}),
        ("skills/work/a", "skills/drafts/b", {PLUGIN: {"skills": ["./skills/work/a"]}}),
        ("kits/x/skills/a", "kits/y/skills/b", {MARKET: {"plugins": [{"source": "./kits/x"}, {"source": {}}]}}),
        ("skills/a", "", {MARKET: {"plugins": 3, "metadata": []}, "package.json": "{"}),
    ],
)
def test_what_a_layout_offers(tmp_path, offered, others, files):
    offer = offer_of(tmp_path, f"{offered} {others}", files)
    assert {each.path for each in offer.offered} == {str(tmp_path / place) for place in offered.split()}
    assert all(offer.called(name_at(place)) for place in others.split())


@pytest.mark.parametrize(
    ("files", "named", "kind"),
    [
        ({"commands/ship.md": "---\ndescription: Ships\n---\n"}, "commands", "templates"),
        ({"mine/ship.md": "---\ndescription: Ships\n---\n", "mine/plain.md": "Go."}, "mine", "templates"),
        ({"agents/scout.md": AGENT}, "agents", "subagents"),
        ({"agents/scout.md": AGENT}, "agents/scout.md", "subagents"),
        ({"mine/scout.md": AGENT}, "mine", "--as skill or --as template or --as subagent"),
        ({"mine/a.md": "Go.", "mine/b.ts": ""}, "mine", "--as template or --as extension"),
    ],
)
def test_the_kind_of_a_path(tmp_path, files, named, kind):
    offer_of(tmp_path, "", files)
    try:
        answer = kind_at(REAL, str(tmp_path / named), named, holds_skills=False).section
    except ReconcileError as error:
        answer = error.notices[0].hint.removeprefix("say which, with ")
    assert answer == kind


def test_a_kind_is_chosen_here_or_in_a_repository(machine, forge):
    forge.push("kit", {"commands/ship.md": "Ship.", "commands/land.md": "Land."})
    machine.declare()
    machine.source("mine/scout.md", AGENT)
    add(machine, "./mine", "--as", "template")
    add(machine, f"{URL}/tree/main/commands")
    assert sorted(path.name for path in machine.agent.glob("prompts/*")) == ["land.md", "scout.md", "ship.md"]


def test_a_suite_brings_no_document_and_names_what_it_passes_over(machine, forge):
    files = skills("plan", "ship", folder=".") | skills("extra", folder=".codex/skills")
    forge.push("kit", files | {"SKILL.md": skill_text("suite"), "DESIGN.md": PAGE})
    machine.declare()
    assert "passed over: extra" in add(machine, URL).text
    assert installed(machine) == ["plan", "ship", "suite"]
    add(machine, URL, "--skill", "extra")
    assert "extra" in installed(machine)


def test_stray_links_are_left_out_and_shared_files_come_along(machine, forge):
    files = {
        "skills/one/SKILL.md": skill_text("one", "Read `../common/rules.md` and ../../docs/faq.md, not ../nothing."),
        "skills/common/rules.md": "Run ../tools/lint.sh.",
        "skills/tools/lint.sh": "",
        "skills/NOTES.txt": "",
        "docs/faq.md": "",
    }
    forge.push("kit", files | skills("two"))
    links = {"skills/two/gone": "nowhere", "skills/two/home": machine.home, "skills/two/up": "..", "skills/three": "x"}
    for name, destination in links.items():
        (forge.folder / "kit" / name).symlink_to(destination)
    commit_all(forge.folder / "kit")
    machine.declare()
    result = add(machine, URL)
    assert installed(machine) == ["common", "one", "tools", "two"]
    assert [path.name for path in machine.agent.glob("skills/two/*")] == ["SKILL.md"]
    assert all(f"{name} is left out" in result.text for name in links)
    assert "will not find: docs/faq.md " in result.text


def test_a_lone_skill_brings_its_shared_files_too(machine, forge):
    forge.push("kit", {"skills/one/SKILL.md": skill_text("one", "Run ../lib/go.sh"), "skills/lib/go.sh": ""})
    machine.declare()
    add(machine, URL)
    assert installed(machine) == ["lib", "one"]


def test_a_skill_that_needs_another_names_it(machine, forge):
    forge.push("kit", skills("base") | {"skills/mail/SKILL.md": skill_text("mail", "[First](../base/SKILL.md)")})
    machine.declare()
    assert "add --skill base" in add(machine, URL, "--skill", "mail").text


@pytest.mark.parametrize(("old", "new"), [("skills/one", "skills/work/one"), ("skills", "plugin/skills")])
def test_an_apply_names_where_skills_have_moved_and_update_follows_them(machine, forge, old, new):
    forge.push("kit", skills("one", "two"))
    machine.apply(skills=[{"git": URL, "path": old}])
    (forge.folder / "kit" / new).parent.mkdir()
    git(forge.folder / "kit", "mv", old, new)
    commit_all(forge.folder / "kit")
    assert f"has it at {new};" in machine.run().text
    assert machine.run("update", "--no-verify").code == 0
    assert declared(machine)["skills"] == [{"git": URL, "path": new}]
    assert machine.run("--check").code == 0


def test_a_tag_that_is_spelt_in_full_falls_behind_too(forge):
    old, new = forge.push("kit", {"a": "1"}, tag="v3.1"), forge.push("kit", {"a": "2"}, tag="v3.2")
    assert of_git(URL, "refs/tags/v3.1") == (old, new, "refs/tags/v3.2")
