"""`tree`, `exclude`, links in a copied folder, and resources that are left out."""

import os
import subprocess

import pytest

from tests.support.machine import commit_all, skill_text, snapshot, write

BROKEN = "---\nname: broken\ndescription: Use when: anything\n---\n"


def names_in(folder):
    return sorted(name for name, (_, content) in snapshot(folder).items() if content is not None)


@pytest.fixture
def upstream(home):
    for name in ("tidy", "draft-one"):
        write(home / f"up/skills/{name}/SKILL.md", skill_text(name))
    write(home / "up/skills/broken/SKILL.md", BROKEN)
    commit_all(home / "up")
    return {"git": f"file://{home}/up", "path": "skills/*"}


def test_a_tree_keeps_its_layout_and_its_resources_keep_their_addresses(machine):
    machine.source("skills/group/a/SKILL.md", skill_text("alpha"))
    machine.source("skills/group/common.sh", "echo")
    machine.source("skills/lib/deep/x.py", "")
    machine.source("skills/loose.md", skill_text("loose"))
    (machine.folder / "skills/group/a/common.sh").symlink_to("../common.sh")
    (machine.folder / "skills/alias").symlink_to("group/a")
    machine.put("skills/group/stray.txt", "")
    result = machine.apply("--strict", skills=[{"path": "skills", "tree": True}], ownership={"skills": "exact"})
    assert snapshot(machine.agent / "skills") == snapshot(machine.folder / "skills")
    assert {"skills/alpha/SKILL.md", "skills/group/common.sh"} <= result.actions.keys()
    machine.apply(skills=[{"path": "skills", "tree": True}, "!skills/lib"], ownership={"skills/loose": "absent"})
    assert sorted(os.listdir(machine.agent / "skills")) == ["alias", "group"]


def test_a_tree_of_extensions_brings_what_they_share(machine):
    for name in ("a.ts", "b/index.ts", "lib/util.ts", "package.json"):
        machine.source(f"extensions/{name}", "{}")
    machine.apply("--no-health-check", extensions=[{"path": "extensions", "tree": True}])
    assert snapshot(machine.agent / "extensions") == snapshot(machine.folder / "extensions")


@pytest.mark.parametrize("item", [{"path": "skills/*"}, {"path": "skills", "tree": True}])
@pytest.mark.parametrize("prefix", ["skills/", ""])
def test_exclude_takes_resources_and_files_spelt_from_the_profile_or_the_item(machine, item, prefix):
    machine.skill("review", **{"tests/big.bin": "", "run.sh": ""})
    machine.source("skills/draft-x/SKILL.md", BROKEN)
    machine.apply(skills=[item | {"exclude": [f"{prefix}draft-*", f"{prefix}**/tests"]}])
    assert names_in(machine.agent / "skills") == ["review/SKILL.md", "review/run.sh"]


def test_exclude_works_in_files(machine):
    machine.source("sounds/a.wav", "")
    machine.source("sounds/a.bak", "")
    machine.apply(files={"sounds": {"source": "sounds", "exclude": ["*.bak"]}})
    assert names_in(machine.agent) == ["sounds/a.wav"]


def test_exclusions_reach_a_git_source_also_from_a_stronger_layer(machine, upstream):
    machine.declare(file="base.yaml", skills=[upstream | {"exclude": ["skills/draft-*"]}])
    machine.apply(extends="base.yaml", skills=["!skills/broken"])
    assert names_in(machine.agent / "skills") == ["tidy/SKILL.md"]


def test_a_list_can_still_take_from_git_the_path_that_it_excludes_locally(machine, upstream):
    machine.skill("tidy", **{"local.txt": ""})
    machine.apply(skills=["skills/*", "!skills/tidy", upstream | {"path": "skills/tidy"}])
    assert names_in(machine.agent / "skills") == ["tidy/SKILL.md"]


@pytest.mark.parametrize(
    ("mode", "flags"),
    [("omit", []), ("ignore", []), (None, ["--skip", "skills/broken"]), (None, ["--only", "skills/tidy"])],
)
def test_a_faulty_resource_that_is_left_out_stops_nothing(machine, upstream, mode, flags):
    machine.declare(file="base.yaml", skills=[upstream])
    machine.declare(extends="base.yaml")
    assert machine.plan().codes("errors") == ["invalid-resource"]
    machine.apply("--strict", *flags, extends="base.yaml", ownership={"skills/broken": mode} if mode else {})
    assert (machine.agent / "skills/tidy/SKILL.md").exists()
    assert not (machine.agent / "skills/broken").exists()


def test_a_link_inside_a_copied_folder_stays_a_link_and_still_runs(machine):
    machine.skill("tool", **{"node_modules/t/word": "found"})
    machine.source("skills/tool/node_modules/t/cli", '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/word"').chmod(
        0o755
    )
    (machine.folder / "skills/tool/node_modules/.bin").mkdir()
    (machine.folder / "skills/tool/node_modules/.bin/t").symlink_to("../t/cli")
    (machine.folder / "skills/tool/outer.txt").symlink_to(f"../../{machine.source('outer.txt', 'out').name}")
    machine.apply(skills=["skills/*"])
    assert subprocess.check_output(machine.agent / "skills/tool/node_modules/.bin/t") == b"found"
    assert not (machine.agent / "skills/tool/outer.txt").is_symlink()
    machine.drop_all()
    assert not (machine.agent / "skills").exists()


@pytest.mark.parametrize("prune", [False, True])
@pytest.mark.parametrize("was_there", [False, True])
def test_a_copy_becomes_a_link_without_force(machine, prune, was_there):
    machine.skill("review")
    machine.source("prompts/fix.md", "Fix.")
    if was_there:
        machine.put("skills/review/SKILL.md", skill_text("review"))
        machine.put("prompts/fix.md", "Fix.")
    for link in (False, True):
        skills, templates = ([{"path": path, "link": link}] for path in ("skills/review", "prompts/fix.md"))
        machine.apply(prune=prune, skills=skills, templates=templates)
        assert [(machine.agent / name).is_symlink() for name in ("skills/review", "prompts/fix.md")] == [link, link]


def test_a_copy_with_something_of_the_users_does_not(machine):
    machine.skill("review")
    machine.apply(skills=["skills/review"])
    machine.put("skills/review/mine.txt", "")
    machine.declare(skills=[{"path": "skills/review", "link": True}])
    assert machine.plan().codes("conflicts") == ["foreign-file"]


def test_a_dead_path_in_the_settings_is_a_warning_unless_the_profile_brings_it(machine):
    machine.skill("review")
    paths = ["~/gone", "~/coming", "!~/off", "-skills/x"]
    machine.declare(settings={"skills": paths}, skills=[{"path": "skills/review", "into": "~/coming"}])
    warnings = machine.plan().json["warnings"]
    assert [(each["code"], each["address"]) for each in warnings] == [("dead-path", "settings/skills/~/gone")]
    assert machine.run("validate", "--strict").code == 0
