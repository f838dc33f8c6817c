"""`reconcile add`."""

import json

import jsonschema_rs
import pytest
import yaml

from reconciler.disk import REAL
from reconciler.editing.adding.sources import PackageToAdd, Repository, read_source
from reconciler.engine.installers import INSTALLERS
from reconciler.engine.model.location import Kind
from tests.packages.support import BROKEN, QUICK, commands, extension, head_of, package, version_of
from tests.support import tools
from tests.support.machine import git, skill_text, snapshot, write

URL = "https://forge.invalid/team/kit"


def skills(*names, folder="skills"):
    return {f"{folder}/{name}/SKILL.md": skill_text(name) for name in names}


def declared(machine, file="pi.yaml"):
    return yaml.safe_load((machine.folder / file).read_text())


def installed(machine):
    return sorted(path.name for path in machine.agent.glob("skills/*"))


def add(machine, *arguments):
    result = machine.run("add", *arguments)
    assert result.code == 0, result.text
    assert machine.run("--check").code == 0
    return result


@pytest.mark.parametrize(
    ("text", "as_package", "meaning"),
    [
        ("npm:@acme/kit@^1", False, PackageToAdd("npm:@acme/kit@^1")),
        ("git:github.com/acme/kit@v1", False, PackageToAdd("git:github.com/acme/kit@v1")),
        ("acme/kit", False, Repository("https://github.com/acme/kit")),
        ("acme/kit#v1", False, Repository("https://github.com/acme/kit", "v1")),
        ("acme/kit#v1", True, PackageToAdd("git:github.com/acme/kit@v1")),
        ("acme/kit/docs/pdf#next/x", False, Repository("https://github.com/acme/kit", "next/x", "docs/pdf")),
        ("github.com/acme/kit/tree/v1/pdf", False, Repository("https://github.com/acme/kit", "v1", "pdf")),
        ("https://github.com/acme/kit/?tab=readme-ov-file#usage", False, Repository("https://github.com/acme/kit")),
        ("https://example.com/a/b#readme", False, Repository("https://example.com/a/b")),
        ("git@example.com:acme/kit.git#v2", False, Repository("git@example.com:acme/kit.git", "v2")),
        ("acme/kit", True, PackageToAdd("git:github.com/acme/kit")),
        ("git@example.com:acme/kit.git", False, Repository("git@example.com:acme/kit.git")),
        ("git@example.com:acme/kit.git", True, PackageToAdd("git:git@example.com:acme/kit.git")),
        ("ssh://git@example.com/acme/kit", False, Repository("ssh://git@example.com/acme/kit")),
        ("git://example.com/acme/kit", False, Repository("git://example.com/acme/kit")),
        ("https://example.com/a/tree/tree/v1/b%20c/", False, Repository("https://example.com/a/tree", "v1", "b c")),
        ("https://example.com/a/b/c/-/tree/v1/d?x=1", False, Repository("https://example.com/a/b/c", "v1", "d")),
        ("https://example.com/a/b/blob/v1/d/SKILL.md", False, Repository("https://example.com/a/b", "v1", "d")),
        ("https://example.com/a/b/tree/v1", True, PackageToAdd("https://example.com/a/b@v1")),
    ],
)
def test_the_forms_of_a_source(text, as_package, meaning):
    assert read_source(REAL, text, as_package=as_package, has_kind=False, offline=True) == meaning


def test_a_repository_of_skills_is_shown_pinned_and_applied(machine, forge):
    commit = forge.push("kit", skills("one", "two") | {"skills/bad/SKILL.md": "no header", "README.md": "Hello."})
    git(machine.home, "config", "--global", "--add", f"url.{forge.folder}/.insteadOf", "https://github.com/acme/")
    machine.apply(settings={"theme": "dark"})
    machine.run("lock")
    machine.edit(theme="mine")
    result = machine.run("add", "acme/kit")
    assert result.code == 0, result.text
    assert "Profile: ~/profile/pi.yaml" in result.text and "skills/bad is left out" in result.text
    assert result.text.index(f"({commit[:12]}) brings skills: one, two") < result.text.index("+ skills/one")
    assert declared(machine)["skills"] == [{"git": "https://github.com/acme/kit", "path": "skills", "exclude": ["bad"]}]
    assert declared(machine, "pi.lock")["git"] == {"https://github.com/acme/kit#HEAD": commit}
    assert installed(machine) == ["one", "two"]
    assert machine.read()["theme"] == "mine"


def test_skills_are_picked_by_name_or_by_a_forges_page(machine, forge):
    forge.push("kit", skills("one", "two", "three", folder=".claude/skills"))
    git(forge.folder / "kit", "branch", "feature/x")
    machine.declare()
    add(machine, URL, "--skill", "two")
    add(machine, f"{URL}.git", "--skill", "one", "--skill", "two")
    add(machine, f"{URL}/tree/feature/x/.claude/skills/three")
    assert declared(machine)["skills"] == [
        {"git": URL, "path": ".claude/skills/two"},
        {"git": URL, "path": ".claude/skills/one"},
        {"git": URL, "ref": "feature/x", "path": ".claude/skills/three"},
    ]
    assert installed(machine) == ["one", "three", "two"]


def test_adding_from_a_repository_in_use_does_not_move_it(machine, forge):
    forge.push("kit", skills("one", "two"))
    machine.apply(skills=[{"git": URL, "path": "skills/one"}])
    forge.push("kit", {"skills/one/SKILL.md": skill_text("one", "Newer.")})
    assert machine.run("add", URL, "--skill", "two", "--json").actions == {"skills/two/SKILL.md": "create"}


def test_each_kind_of_local_path(machine):
    machine.declare()
    machine.skill("review")
    machine.source("standup.md", "Say what happened.")
    machine.source("tool.ts", extension("tool"))
    machine.source("kit/prompts/hello.md", "Hello.")
    write(machine.home / "elsewhere/far/SKILL.md", skill_text("far"))
    paths = ["./skills/review/SKILL.md", "./standup.md", machine.folder / "tool.ts", "./kit", "~/elsewhere/far"]
    result = add(machine, *paths, "--json")
    assert declared(machine) == {
        "apiVersion": 1,
        "skills": ["skills/review", "~/elsewhere/far"],
        "templates": ["standup.md"],
        "extensions": ["tool.ts"],
        "packages": ["./kit"],
    }
    assert result.codes("warnings") == ["outside-profile"]
    assert result.json["profile"]["brings"][3] == {"source": "./kit", "contents": {"templates": ["hello"]}}
    jsonschema_rs.validate(json.loads((tools.ROOT / "specs/plan.schema.json").read_text()), result.json)
    assert "have this already" in add(machine, *paths).text


def test_what_a_glob_matches_needs_no_line_and_to_picks_the_file(machine):
    machine.skill("old")
    machine.declare(file="base.yaml")
    machine.apply(extends="base.yaml", skills=["skills/*"])
    before = (machine.folder / "pi.yaml").read_bytes()
    machine.skill("new")
    machine.source("more/other/SKILL.md", skill_text("other"))
    add(machine, "./skills/new", "./more/other", "--to", "base.yaml")
    assert (machine.folder / "pi.yaml").read_bytes() == before
    assert declared(machine, "base.yaml")["skills"] == ["more/other"]
    assert installed(machine) == ["new", "old", "other"]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["left-pad"], "invalid-source"),
        (["./nothing"], "no-match"),
        (["skills/taken"], "ambiguous-source"),
        (["https://forge.invalid/team/gone"], "git-fetch"),
        (["https://me:hunter2hunter2@forge.invalid/team/kit"], "secret"),
        ([URL, "--skill", "other"], "no-match"),
        ([URL, "--skill", "twin"], "ambiguous-source"),
        ([URL, "--skill", "banned"], "left-out"),
        ([URL, "--skill", "one", "--to", "other.yaml"], "usage"),
        (["./skills/taken"], "foreign-file"),
        ([f"{URL}#--upload-pack=x"], "invalid-source"),
        ([URL, "--skill", "one", "--as", "theme"], "usage"),
        ([URL, "--package"], "pi-missing"),
    ],
)
def test_a_clear_error_changes_nothing(machine, forge, arguments, code):
    forge.push("kit", skills("one", "banned") | skills("twin", folder="new") | skills("twin", folder="old"))
    machine.skill("taken")
    machine.put("skills/taken/SKILL.md", skill_text("taken", "Mine."))
    machine.declare(ownership={"skills/banned": "absent"})
    before = snapshot(machine.folder), snapshot(machine.agent)
    result = machine.run("add", *arguments, "--json")
    assert (result.code, result.codes("errors") + result.codes("conflicts")) == (2, [code])
    assert (snapshot(machine.folder), snapshot(machine.agent)) == before
    assert "hunter2" not in result.text


def test_packages_on_real_pi(machine, new_pi, registry, forge):
    files = package("from-npm") | skills("helper")
    registry.publish("kit", "1.0.0", files, scripts={"postinstall": "true"})
    commit = forge.push("tools", package("from-git"))
    machine.declare("# Mine.")
    machine.run("lock")
    before = snapshot(machine.folder)

    result = add(machine, "npm:kit@^1", "https://forge.invalid/team/tools", "--package", QUICK)
    assert "(1.0.0) brings skills: helper extensions: extensions/main.js" in result.text
    assert "packages/npm:kit: new install script kit (postinstall: true)" in result.text
    pins = {"npm:kit@^1": "1.0.0", "https://forge.invalid/team/tools": commit}
    assert declared(machine, "pi.lock")["packages"] == pins
    assert head_of(machine, "tools") == commit
    assert {"from-npm", "from-git"} <= commands(machine)

    assert machine.run("remove", "kit", "https://forge.invalid/team/tools", QUICK).code == 0
    assert (snapshot(machine.folder), version_of(machine, "kit")) == (before, None)


@pytest.mark.parametrize(
    ("arguments", "code"), [(["./broken.js"], "health-check"), (["npm:kit", QUICK], "apply-failed")]
)
def test_what_fails_leaves_the_profile_as_it_was(machine, new_pi, registry, arguments, code):
    registry.publish("kit", "1.0.0", scripts={"install": "exit 1"})
    machine.source("broken.js", BROKEN)
    machine.apply(settings={"theme": "dark"})
    before = snapshot(machine.folder)
    result = machine.run("add", *arguments, "--json")
    assert (result.code, result.json["status"], result.codes("errors")[-1]) == (2, "rolled-back", code)
    assert (snapshot(machine.folder), machine.read(), version_of(machine, "kit")) == (before, {"theme": "dark"}, None)
    assert machine.run("status").code == 0


def test_ctrl_c_during_an_install_leaves_the_profile_as_it_was(machine, new_pi, forge, monkeypatch):
    def interrupted(*_arguments):
        raise KeyboardInterrupt

    forge.push("kit", package("hello"))
    machine.declare()
    before = snapshot(machine.folder)
    monkeypatch.setattr(INSTALLERS[Kind.PACKAGE], "install", interrupted)
    assert machine.run("add", URL, "--package", QUICK, "--json").codes("errors") == ["interrupted"]
    assert snapshot(machine.folder) == before
    assert machine.run("--check").code == 0


def test_verbose_gives_each_file_of_what_is_added_a_line(machine):
    machine.declare()
    machine.skill("review")
    arguments = ("add", "./skills/review", "--dry-run")
    assert "+ skills/review/SKILL.md" not in machine.run(*arguments).out
    assert "+ skills/review/SKILL.md" in machine.run(*arguments, "--verbose").out


def test_the_history_names_the_profiles_file_from_its_folder(machine):
    machine.declare()
    machine.skill("review")
    assert machine.run("add", "./skills/review").code == 0
    assert "  ~ profile/pi.yaml" in machine.run("history", "1").out
