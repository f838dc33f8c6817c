"""Resources from git, pi.lock, --locked and --offline."""

import json
import shutil

import pytest

from tests.packages.support import QUICK, extension, head_of, package, version_of
from tests.support.machine import skill_text, write

KIT = "https://forge.invalid/team/kit"
TOOL = "git:forge.invalid/team/tool"


def kit(body):
    return {"review/SKILL.md": skill_text("review", body), "prompts/go.md": body, "ext/hi.js": extension("hi", body)}


def pins(machine):
    lock = json.loads((machine.folder / "pi.lock").read_text())
    return lock["packages"] | lock["git"]


def test_resources_from_git_follow_their_ref_and_are_cached(machine, forge):
    forge.push("kit", kit("one"), "v1")
    machine.declare(
        skills=[{"git": KIT, "path": "review"}],
        templates=[{"git": KIT, "ref": "v1", "path": "prompts/*.md"}],
        extensions=[{"git": KIT, "ref": "main", "path": "ext/hi.js"}],
    )
    assert machine.run("validate").code == 0
    assert set(machine.run("--offline", "--json").codes("errors")) == {"offline"}
    machine.apply()

    forge.push("kit", kit("two"))
    assert machine.run("--check", "--offline").code == 0
    assert set(machine.apply().actions) == {"skills/review/SKILL.md", "extensions/hi.js"}
    assert (machine.agent / "prompts/go.md").read_text() == "one"

    shutil.rmtree(forge.folder / "kit")
    shutil.rmtree(machine.agent / "skills")
    assert set(machine.apply().codes("warnings")) == {"git-fetch"}
    assert (machine.agent / "skills/review/SKILL.md").read_text() == skill_text("review", "two")


def test_with_the_lock_a_second_machine_gets_the_same_versions(machine, forge, registry, new_pi):
    registry.publish("alpha", "1.0.0", package("alpha"))
    registry.publish("alpha", "1.1.0", package("alpha"))
    registry.publish("alpha", "2.0.0-rc.1", package("alpha"), tag="next")
    tool, skills = forge.push("tool", package("tool")), forge.push("kit", kit("one"))
    machine.declare(
        packages=["npm:alpha@^1", TOOL],
        skills=[{"git": KIT, "path": "review"}],
        overlays=[{"when": {"host": "canary"}, "packages": ["npm:alpha@next"]}],
    )
    personal = machine.put("pi.local.yaml", "apiVersion: 1\npackages: [npm:personal]\n")
    assert set(machine.run("--locked", "--json").codes("errors")) == {"stale-lock"}
    assert machine.run("lock").code == 0
    locked = {"npm:alpha@^1": "1.1.0", "npm:alpha@next": "2.0.0-rc.1", TOOL: tool, f"{KIT}#HEAD": skills}
    assert pins(machine) == locked
    assert machine.plan("--locked").code == 0
    personal.unlink()

    registry.publish("alpha", "1.2.0", package("alpha"))
    newer = forge.push("tool", package("newer"))
    forge.push("kit", kit("two"))
    shutil.rmtree(machine.home / ".cache")
    assert machine.run("lock", "--json").json["changed"] is False
    machine.apply("--locked", QUICK)
    assert (version_of(machine, "alpha"), head_of(machine, "tool")) == ("1.1.0", tool)
    assert machine.read()["packages"] == ["npm:alpha@1.1.0", f"{TOOL}@{tool}"]
    assert (machine.agent / "skills/review/SKILL.md").read_text() == skill_text("review", "one")

    assert "~ npm:alpha@^1: 1.1.0 -> 1.2.0" in machine.run("lock", "--update").out
    assert pins(machine)[TOOL] == newer
    assert {"packages/npm:alpha", f"packages/{TOOL}", "skills/review/SKILL.md"} <= set(machine.plan().actions)

    machine.declare(packages=["npm:alpha@^3"])
    assert "stale-lock" in machine.plan().codes("warnings")
    assert machine.run("validate", "--locked").code == 2
    assert "no release of alpha matches ^3" in machine.run("lock").text
    assert pins(machine)[TOOL] == newer


def test_profiles_in_one_folder_keep_each_others_pins(machine, forge):
    commit = forge.push("kit", kit("one"), "v1")
    machine.declare(file="laptop.yaml", skills=[{"git": KIT, "ref": "v1", "path": "review"}])
    machine.declare(file="server.yaml", skills=[{"git": KIT, "ref": "main", "path": "review"}])
    machine.source("other.yaml", "not: a profile\n")
    for name in ("laptop.yaml", "server.yaml"):
        assert machine.run("lock", "--update", "-f", name).code == 0
    assert pins(machine) == {f"{KIT}#v1": commit, f"{KIT}#main": commit}

    assert machine.run("validate", "--locked", "server.yaml").code == 0

    machine.declare(file="laptop.yaml")
    assert machine.run("validate", "--strict", "server.yaml").code == 0
    assert f"pins {KIT}#v1, which no profile" in machine.run("validate", "--locked", "server.yaml").text
    machine.run("lock", "-f", "server.yaml")
    assert pins(machine) == {f"{KIT}#main": commit}
    assert machine.run("validate", "--locked", "server.yaml").code == 0


@pytest.mark.parametrize("text", ["", "<<<<<<< ours\n{}", '{"format": 1, "packages": {"npm:a": "--x"}, "git": {}}'])
def test_a_damaged_lock_is_named_and_can_be_written_afresh(machine, text):
    machine.declare()
    machine.source("pi.lock", text)
    assert machine.plan().codes("errors") == ["invalid-lock"]
    assert "pi.lock was written" in machine.run("lock", "--update").out
    assert (pins(machine), machine.plan().code) == ({}, 0)


def test_a_source_that_cannot_be_fetched_is_blamed_on_its_line(machine, forge):
    machine.declare(skills=[{"git": KIT}])
    (error,) = machine.run("lock", "--json").json["errors"]
    assert (error["code"], error["origin"]["line"]) == ("git-fetch", 3)
    assert not (machine.folder / "pi.lock").exists()


def test_a_layers_pins_come_from_its_own_lock(machine, forge):
    pinned = forge.push("kit", kit("one"))
    machine.declare(skills=[{"git": KIT, "path": "review"}])
    machine.run("lock")
    forge.push("kit", kit("two"))
    role = machine.declare(file="roles/backend.yaml", extends=["../pi.yaml"])
    assert machine.run("lock", "--update", "-f", role, "--json").json["git"] == {}
    machine.apply("--locked", "-f", role)
    assert (machine.agent / "skills/review/SKILL.md").read_text() == skill_text("review", "one")
    assert pins(machine) == {f"{KIT}#HEAD": pinned}


def test_npm_chooses_the_version(machine, registry):
    for name in ("young", "withdrawn", "real"):
        registry.publish(name, "1.0.0", package(name))
    registry.publish("young", "1.1.0", date="2024-06-01")
    registry.publish("withdrawn", "1.1.0", deprecated="it eats files")
    write(machine.home / ".npmrc", "before=2024-01-01\n")  # `min-release-age` sets this, in the npms that have it
    sources = ["npm:young", "npm:withdrawn@^1", "npm:nickname@npm:real@^1"]
    machine.declare(packages=sources)
    assert machine.run("lock").code == 0
    assert pins(machine) == dict.fromkeys(sources, "1.0.0")


def test_an_alias_is_installed_at_its_pin_and_comes_back_in_a_rollback(machine, registry, new_pi):
    registry.publish("real", "1.0.0", package("real"))
    machine.declare(packages=["npm:nickname@npm:real@^1"])
    machine.run("lock")
    registry.publish("real", "1.1.0", package("real"))
    machine.apply(QUICK)
    assert machine.read()["packages"] == ["npm:nickname@npm:real@1.0.0"]
    machine.declare()
    machine.apply(QUICK)
    assert (machine.run("rollback").code, version_of(machine, "nickname")) == (0, "1.0.0")


def test_a_first_lock_keeps_what_is_installed(machine, registry, forge, new_pi):
    registry.publish("alpha", "1.0.0", package("alpha"))
    tool, skills = forge.push("tool", package("tool")), forge.push("kit", kit("one"))
    machine.apply(QUICK, packages=["npm:alpha@^1", TOOL], skills=[{"git": KIT, "path": "review"}])
    registry.publish("alpha", "1.1.0", package("alpha"))
    forge.push("tool", package("newer"))
    forge.push("kit", kit("two"))
    machine.run("lock")
    assert pins(machine) == {"npm:alpha@^1": "1.0.0", TOOL: tool, f"{KIT}#HEAD": skills}
    machine.run("lock", "--update")
    assert pins(machine)["npm:alpha@^1"] == "1.1.0"


def test_versions_are_looked_up_with_the_npm_that_will_install_them(machine, registry):
    registry.publish("alpha", "1.0.0", package("alpha"))
    registry.publish("alpha", "1.1.0", package("alpha"), date="2022-01-01")
    machine.edit(npmCommand=["npm", "--before=2021-01-01"])
    machine.declare(packages=["npm:alpha@^1"])
    assert machine.run("lock").code == 0
    assert pins(machine) == {"npm:alpha@^1": "1.0.0"}
    assert machine.run("outdated", "--json").json["items"] == []


def test_a_profile_with_a_typo_keeps_its_pins(machine, forge):
    commit = forge.push("kit", kit("one"), "v1")
    server = machine.declare(file="server.yaml", skills=[{"git": KIT, "ref": "v1", "path": "review"}])
    machine.run("lock", "-f", server)
    server.write_text(server.read_text() + "settings: {\n")
    machine.declare()
    assert (machine.run("lock").code, pins(machine)) == (0, {f"{KIT}#v1": commit})


def test_a_pin_outside_its_range_is_stale_and_the_stores_npmrc_chooses_the_new_one(machine, registry):
    registry.publish("kit", "1.0.0")
    registry.publish("kit", "1.1.0", date="2024-06-01")
    machine.put("npm/.npmrc", "before=2024-01-01\n")
    machine.declare(packages=["npm:kit@^1"])
    machine.source("pi.lock", {"format": 1, "packages": {"npm:kit@^1": "2.0.0"}, "git": {}})
    assert machine.plan("--locked").codes("errors") == ["stale-lock"]
    assert (machine.run("lock").code, pins(machine)) == (0, {"npm:kit@^1": "1.0.0"})
