"""The `dependencies` section, with real npm and a registry on loopback."""

import json
import os
import shutil
import signal
import subprocess
import time

import pytest

from tests.packages.support import QUICK, commands, extension
from tests.support.machine import RECONCILE, skill_text, snapshot, write

SECTIONS = {"extensions": ["fetch"], "dependencies": ["extensions/fetch"]}


@pytest.fixture
def published(registry):
    for version in ("1.0.0", "1.1.0"):
        scripts = {"postinstall": "echo built > built"}
        registry.publish("pad", version, {"index.js": "module.exports = 1;"}, scripts=scripts)
    for name in ("other", "tool", "peer"):
        registry.publish(name, "1.0.0", {"index.js": ""})
    return registry


def give_extension(machine, **dependencies):
    machine.source("fetch/index.js", 'import pad from "pad";\n' + extension("fetch"))
    lists = {"devDependencies": {"tool": "1"}, "peerDependencies": {"peer": "1"}}
    machine.source("fetch/package.json", {"name": "fetch", "dependencies": {"pad": "^1.0.0"} | dependencies, **lists})


def installed(folder):
    found = folder.glob("node_modules/*/package.json")
    return {path.parent.name: json.loads(path.read_text())["version"] for path in found}


def npm(folder, *arguments):
    subprocess.run(
        ["npm", *arguments, "--ignore-scripts", "--legacy-peer-deps"], cwd=folder, check=True, capture_output=True
    )


def test_they_are_installed_before_pi_starts_and_go_with_their_extension(machine, published, new_pi):
    give_extension(machine)
    machine.source("fetch/node_modules/stale/package.json", {"version": "0.0.1"})
    machine.apply(**SECTIONS, ownership={"extensions": "exact"})
    folder = machine.agent / "extensions/fetch"
    assert "fetch" in commands(machine)
    assert installed(folder) == {"pad": "1.1.0"}
    assert sorted(os.listdir(folder)) == ["index.js", "node_modules", "package.json"]
    assert not (folder / "node_modules/pad/built").exists()
    machine.declare()
    machine.apply(QUICK)
    assert snapshot(machine.agent) == {}
    published.requests.clear()
    assert machine.run("rollback").code == 0
    assert (installed(folder), published.requests) == ({"pad": "1.1.0"}, [])


def test_a_lock_file_decides_and_stays_as_it_is_and_a_rollback_undoes_each_step(machine, published):
    give_extension(machine)
    npm(machine.folder / "fetch", "install", "--package-lock-only", "--save-prefix=^", "pad@1.0.0")
    machine.apply(QUICK, extensions=["fetch"], dependencies=[{"path": "extensions/*", "scripts": True}])
    folder, first = machine.agent / "extensions/fetch", snapshot(machine.agent)
    assert (installed(folder), (folder / "node_modules/pad/built").exists()) == ({"pad": "1.0.0"}, True)
    give_extension(machine, other="1")
    machine.apply(QUICK)
    assert installed(folder) == {"pad": "1.0.0", "other": "1.0.0"}
    assert machine.run("rollback").code == 0
    assert snapshot(machine.agent) == first
    assert machine.run("rollback").code == 0
    assert not (machine.agent / "extensions").exists()


def test_what_meets_the_package_json_is_adopted_and_each_kind_of_change_is_drift(machine, published):
    manifest = write(machine.home / ".pi/package.json", {"dependencies": {"pad": "1.0.0"}})
    npm(manifest.parent, "install")
    assert machine.apply(QUICK, dependencies=["~/.pi"]).actions == {}
    for spoil in (
        lambda: write(manifest, {"dependencies": {"pad": "^1.0.0"}}),
        lambda: shutil.rmtree(manifest.parent / "node_modules/pad"),
        lambda: shutil.rmtree(manifest.parent / "node_modules"),
    ):
        time.sleep(0.1)
        spoil()
        assert [(each["address"], each["cause"]) for each in machine.plan().json["changes"]] == [
            ("dependencies/~/.pi", "drift")
        ]
        machine.apply(QUICK)
    npm(manifest.parent, "install", "other")
    assert machine.run("--check").code == 0


def test_the_users_own_node_modules_comes_back(machine, published):
    write(machine.home / "kit/package.json", {"dependencies": {"pad": "1"}})
    write(machine.home / "kit/node_modules/mine/index.js", "Edited by hand.")
    before = snapshot(machine.home / "kit")
    machine.apply(QUICK, dependencies=[{"package": "../kit"}])
    assert installed(machine.home / "kit") == {"pad": "1.1.0"}
    machine.declare()
    machine.apply(QUICK)
    assert snapshot(machine.home / "kit") == before


def test_a_failed_install_loses_nothing_and_is_tried_again(machine, published, monkeypatch):
    give_extension(machine)
    machine.apply(QUICK, **SECTIONS)
    folder = machine.agent / "extensions/fetch"
    give_extension(machine, later="1")
    assert machine.run(QUICK, "--json").codes("errors") == ["dependency-install"]
    with monkeypatch.context() as without_npm:
        without_npm.setenv("PATH", str(machine.home))
        assert "cannot run npm" in machine.run(QUICK).text
    assert (installed(folder), machine.run("--check").code) == ({"pad": "1.1.0"}, 1)
    published.publish("later", "1.0.0")
    machine.apply(QUICK)
    assert "later" in installed(folder)


def test_the_old_ones_are_kept_though_the_first_try_at_new_ones_did_not_end(machine, published):
    give_extension(machine)
    machine.apply(QUICK, **SECTIONS)
    write(machine.agent / "extensions/fetch/node_modules/pad/fix.js", "mine")
    give_extension(machine, later="1")
    assert machine.run(QUICK).code == 2
    published.publish("later", "1.0.0")
    machine.apply(QUICK)
    assert [path.read_text() for path in machine.state.rglob("fix.js")] == ["mine"]
    assert machine.run("rollback", "2").code == 0
    assert (machine.agent / "extensions/fetch/node_modules/pad/fix.js").exists()


def test_an_install_that_is_killed_is_drift_and_is_made_again(machine, registry):
    started, may_end = machine.home / "started", machine.home / "may-end"
    script = f"touch {started}; until [ -e {may_end} ]; do sleep 0.05; done; touch built"
    registry.publish("slow", "1.0.0", scripts={"postinstall": script})
    machine.skill("a", **{"package.json": {"dependencies": {"slow": "1"}}})
    machine.declare(skills=["skills/*"], dependencies=[{"path": "skills/*", "scripts": True}])
    with subprocess.Popen([RECONCILE, QUICK], stdout=subprocess.DEVNULL) as run:
        while not started.exists():
            assert run.poll() is None
            time.sleep(0.02)
        run.send_signal(signal.SIGKILL)
    assert machine.run("--check").code == 1
    may_end.touch()
    machine.apply(QUICK)
    assert (machine.agent / "skills/a/node_modules/slow/built").exists()


def test_a_linked_extension_gets_them_where_its_code_lies(machine, published):
    give_extension(machine)
    machine.apply(QUICK, extensions=[{"path": "fetch", "link": True}], dependencies=["extensions/*"])
    assert installed(machine.folder / "fetch") == {"pad": "1.1.0"}


@pytest.mark.parametrize("manifest", ["{", "[]", '{"dependencies": ["pad"]}'])
def test_an_invalid_package_json_is_an_error(machine, manifest):
    give_extension(machine)
    machine.source("fetch/package.json", manifest)
    machine.declare(**SECTIONS)
    assert (machine.run("--json").codes("errors"), snapshot(machine.agent)) == (["invalid-package-json"], {})


def test_a_glob_passes_over_what_needs_nothing_and_a_named_folder_does_not(machine):
    machine.skill("plain")
    machine.skill("tested", **{"package.json": {"devDependencies": {"tool": "1"}}})
    machine.put("skills/stray/package.json", {"dependencies": {"pad": "1"}})
    machine.put("skills/stray/SKILL.md", skill_text("stray"))
    result = machine.apply(skills=["skills/*"], dependencies=["skills/*"], ownership={"skills": "exact"})
    assert not [address for address in result.actions if address.startswith("dependencies")]
    machine.declare(dependencies=["skills/plain"])
    assert machine.plan().codes("warnings") == ["no-package-json"]


@pytest.mark.parametrize("holder", ["extensions/fetch", "extensions", "~/.pi"])
def test_an_extension_that_lacks_them_gets_the_line_to_add(machine, holder):
    machine.source("fetch/index.ts", 'import type A from "types";\nimport { B } from "typebox";\nimport "pad/more";\n')
    manifest = {"dependencies": {"pad": "1", "typebox": "1", "types": "1", "unused": "1"}}
    sections = {"extensions": ["fetch"], "files": {f"{holder}/package.json": {"content": json.dumps(manifest)}}}
    machine.declare(**sections)
    (warning,) = machine.plan().json["warnings"]
    assert "imports pad, which" in warning["message"]
    assert f'dependencies: ["{holder}"]' in warning["hint"]
    machine.declare(**sections, dependencies=[holder])
    assert machine.plan().json["warnings"] == []


def test_init_declares_them(machine, published):
    for folder in (machine.home / ".pi", machine.agent / "extensions/fetch"):
        write(folder / "package.json", {"dependencies": {"pad": "1.0.0"}})
        npm(folder, "install")
    machine.put("extensions/fetch/index.js", extension("fetch"))
    assert "dependencies" in machine.run("init", "--json").json["sections"]
    assert machine.run("--check").code == 0
    assert (
        machine.run(
            QUICK, "--only", "extensions", "--only", "dependencies/extensions/fetch", "--agent-dir", "other"
        ).code
        == 0
    )
    assert installed(machine.folder / "other/extensions/fetch") == {"pad": "1.0.0"}


def test_a_linked_tree_gets_them_where_each_pi_looks(machine, published, any_pi):
    machine.source("extensions/fetch.js", 'import pad from "pad";\nglobalThis.used = pad;\n' + extension("fetch"))
    machine.source("extensions/package.json", {"dependencies": {"pad": "1"}})
    for link in (False, True):
        machine.apply(
            QUICK, extensions=[{"path": "extensions", "tree": True, "link": link}], dependencies=["extensions"]
        )
        assert "fetch" in commands(machine)
    machine.declare()
    machine.apply(QUICK)
    assert not (machine.agent / "extensions/node_modules").exists()
    assert not (machine.folder / "extensions/node_modules").exists()


def give_skill_with_own_modules(machine, **dependencies):
    machine.skill("a", **{"package.json": {"dependencies": dependencies}})
    shutil.copytree(machine.folder / "skills", machine.agent / "skills")
    machine.declare(skills=["skills/a"], dependencies=[{"path": "skills/a", "scripts": True}])
    return machine.put("skills/a/node_modules/own/index.js", "mine")


def test_a_drop_after_an_interrupted_install_leaves_the_users_own_modules(machine, registry):
    started = machine.home / "started"
    registry.publish("slow", "1.0.0", scripts={"postinstall": f"touch {started}; sleep 60"})
    own = give_skill_with_own_modules(machine, slow="1")
    with subprocess.Popen([RECONCILE, QUICK], stdout=subprocess.DEVNULL) as run:
        while not started.exists():
            assert run.poll() is None
            time.sleep(0.02)
        run.send_signal(signal.SIGINT)
    assert machine.run("uninstall", "--purge").code == 0
    assert own.read_text() == "mine"


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_purge_stops_for_the_users_own_modules_unless_they_come_back(machine, published, comes_back):
    own = give_skill_with_own_modules(machine, other="1")
    machine.apply(QUICK)
    if not comes_back:
        machine.apply(QUICK, skills=["skills/a"], ownership={"dependencies": "ignore"})
    result = machine.run("uninstall", "--purge", "--json")
    assert (result.codes("conflicts"), own.exists()) == ([] if comes_back else ["only-copy"], comes_back)
