"""pi.lock pins the whole tree of each npm package. npm is real, and the registries are on loopback."""

import json
import os
import shutil
import subprocess
import time

import pytest

from reconciler.drift import stamp
from reconciler.pi import locate
from reconciler.pi.install import trees
from reconciler.pi.install.npm import Npm
from tests.packages.support import QUICK, npm_folder, package, version_of
from tests.support import tools
from tests.support.machine import snapshot, write
from tests.support.registry import Registry


def publish(registry):
    """`app` needs `lib`, which needs `leaf`, and one native package for each system."""
    natives = {f"native-{system}": "1.0.0" for system in ("linux", "darwin", "win32")}
    for name in natives:
        registry.publish(name, "1.0.0", os=[name.removeprefix("native-")])
    registry.publish("leaf", "1.0.0", {"index.js": "// As published."}, scripts={"postinstall": 'touch "$HOME/ran"'})
    registry.publish("@org/lib", "1.0.0", dependencies={"leaf": "^1"}, optionalDependencies=natives)
    registry.publish("app", "1.0.0", package("app"), dependencies={"@org/lib": "^1"})


def stored(machine):
    return json.loads((machine.folder / "pi.lock").read_text())


def leaf_of(machine):
    """The version that Node would load."""
    return version_of(machine, "app/node_modules/leaf") or version_of(machine, "leaf")


def become_a_new_machine(machine):
    for folder in (".pi", ".npm", ".local"):
        shutil.rmtree(machine.home / folder, ignore_errors=True)
    (machine.home / "ran").unlink(missing_ok=True)


def test_every_machine_gets_the_locked_tree_from_any_registry_or_nothing(machine, registry, new_pi, monkeypatch):
    publish(registry)
    machine.declare(packages=["npm:app@^1"])
    assert machine.run("lock").code == 0
    text, tree = (machine.folder / "pi.lock").read_text(), stored(machine)["trees"]["npm:app@^1"]
    assert list(tree) == [".", "@org/lib", "leaf", "native-darwin", "native-linux", "native-win32"]
    assert all(row["integrity"].startswith("sha512-") for row in tree.values())
    assert "127.0.0.1" not in text and text == json.dumps(stored(machine), indent=2, sort_keys=True) + "\n"
    assert not (machine.home / "ran").exists()

    registry.requests.clear()
    with monkeypatch.context() as patch:
        patch.setenv("npm_config_os", "win32")
        machine.apply("--locked", QUICK)
    assert [each.name for each in npm_folder(machine, "app/node_modules").glob("native-*")] == ["native-win32"]
    assert not {"app", "@org/lib", "leaf"} & {*registry.requests}  # No list of releases is needed.

    with Registry(tarball="download/{name}/{version}") as mirror:
        publish(mirror)
        mirror.publish("leaf", "1.1.0")
        monkeypatch.setenv("npm_config_registry", mirror.url)
        become_a_new_machine(machine)
        assert machine.apply("--locked", QUICK).codes("warnings") == []
        natives = [each.name for each in npm_folder(machine, "app/node_modules").glob("native-*")]
        assert (leaf_of(machine), len(natives), (machine.home / "ran").exists()) == ("1.0.0", 1, True)

    monkeypatch.setenv("npm_config_registry", registry.url)
    for swapped in (natives[0], "leaf"):  # npm itself would drop the optional one in silence.
        registry.publish(swapped, "1.0.0", scripts={"preinstall": 'touch "$HOME/swapped"'})
        become_a_new_machine(machine)
        machine.put("settings.json", {})
        before = snapshot(machine.agent)
        refused = machine.run(QUICK)
        assert refused.code == 2 and "not the bytes that were published or pinned" in refused.text
        assert snapshot(machine.agent) == before and not (machine.home / "swapped").exists()
    assert not (machine.home / "ran").exists()


def test_pi_works_beside_it_and_a_tree_that_left_the_lock_is_repaired(machine, registry, new_pi):
    publish(registry)
    machine.apply(QUICK, packages=["npm:app@1.0.0"])
    machine.source("pi.lock", {"format": 1, "packages": {}, "git": {}})  # As earlier releases wrote it.
    assert machine.plan("--locked", "--strict").code == 0
    assert machine.plan("--locked").codes("warnings") == ["unpinned-tree"]

    registry.publish("leaf", "1.1.0")
    registry.publish("mine", "1.0.0", package("mine"), dependencies={"leaf": "1.1.0"})
    registry.requests.clear()
    assert machine.run("lock").code == 0 and registry.requests == []  # What is installed here is what gets pinned.
    assert machine.apply("--locked", QUICK).actions == {}

    def pi(*arguments):
        found = locate.require_pi(str(machine.agent))
        subprocess.run([*found.command, *arguments], env=found.environment(str(machine.agent)), check=True)

    shutil.rmtree(machine.agent / "npm")
    machine.apply(QUICK)
    pi("install", "npm:mine")
    assert leaf_of(machine) == "1.1.0"  # npm lets both share the newer one.
    (change,) = machine.plan().json["changes"]
    assert (change["cause"], change["diff"]) == ("drift", "+leaf@1.0.0\n-leaf@1.1.0")
    machine.apply(QUICK)
    assert (leaf_of(machine), version_of(machine, "leaf"), version_of(machine, "mine")) == ("1.0.0", "1.1.0", "1.0.0")

    pi("remove", "npm:mine")
    pi("update", "--extensions")
    assert machine.run("status").out == "in sync\n"
    time.sleep(0.15)  # No stamp is made of a file that was written just now.
    assert machine.run("status").code == stamp.fresh_answer(None)[0] == 0
    write(npm_folder(machine, "app/node_modules/@org/lib/node_modules/leaf/package.json"), {"version": "1.2.0"})
    assert stamp.fresh_answer(None) is None and machine.run("status").code == 1
    machine.put("pi.local.yaml", "apiVersion: 1\npackages: [npm:mine]\n")
    machine.apply(QUICK)  # Our own install of an unpinned package leaves the tree as it is.
    assert leaf_of(machine) == "1.0.0"

    updated = machine.run("update", "packages/npm:app", "--no-verify", QUICK)
    assert "the dependencies of 1.0.0" in updated.out and leaf_of(machine) == "1.1.0", updated.text
    assert machine.run("rollback").code == 0 and leaf_of(machine) == "1.0.0"
    assert machine.run("remove", "packages/npm:app", QUICK).code == 0
    assert "trees" not in stored(machine) and not npm_folder(machine, "app").exists()


ROW = {"version": "1.0.0", "integrity": "sha512-AA=="}


@pytest.mark.parametrize("manager", ["npm@12", "pnpm@12", "bun@1"])
def test_other_managers_follow_the_tree_or_are_named(machine, registry, new_pi, manager, monkeypatch):
    publish(registry)
    machine.declare(packages=["npm:other@npm:app@1.0.0"])
    assert machine.run("lock").code == 0
    registry.publish("leaf", "1.1.0")
    monkeypatch.setenv("PATH", f"{tools.node_bin()}{os.pathsep}{os.environ['PATH']}")
    write(machine.home / ".npmrc", f"registry={registry.url}\n")
    name = manager.partition("@")[0]
    machine.put("settings.json", {"npmCommand": [str(tools.npm_tool(manager) / name)]})
    warnings = [each["message"] for each in machine.apply("--locked", QUICK).json["warnings"]]
    if name == "npm":
        assert (warnings, version_of(machine, "other/node_modules/leaf")) == ([], "1.0.0")
    else:
        assert warnings == [f"its checksum and its dependencies are not pinned, since {name} installs it"]


@pytest.mark.parametrize(
    ("tree", "code"),
    [
        ({".": ROW | {"version": "0.9.0"}}, "stale-lock"),
        ({".": ROW | {"name": "another"}}, "stale-lock"),
        ({".": ROW | {"dependencies": {"lost": "^1"}}}, "stale-lock"),
        ({".": ROW, "../outside": ROW}, "invalid-lock"),
        ({".": []}, "invalid-lock"),
    ],
)
def test_a_tree_that_is_not_the_packages_own_fails_locked(machine, tree, code):
    machine.declare(packages=["npm:app@1.0.0"])
    machine.source("pi.lock", {"format": 1, "packages": {}, "git": {}, "trees": {"npm:app@1.0.0": tree}})
    assert machine.plan("--locked").codes("errors") == [code]


@pytest.mark.real_tools
@pytest.mark.parametrize(
    ("setting", "address"),
    [
        ("@other:registry=http://own.invalid", "http://all.invalid/npm/@org/lib/-/lib-1.0.0.tgz"),
        ("@org:registry=http://own.invalid", "http://own.invalid/@org/lib/-/lib-1.0.0.tgz"),
        ("@org:registry=http://me:secret@own.invalid", ""),
        ("before=2024-01-01", ""),
    ],
)
def test_a_tarball_is_sought_only_in_its_own_registry(tmp_path, monkeypatch, setting, address):
    monkeypatch.setenv("npm_config_registry", "http://all.invalid/npm/")
    write(tmp_path / ".npmrc", setting)
    assert Npm().preferring(str(tools.node_bin())).usual_address(str(tmp_path))("@org/lib", "1.0.0") == address


def test_only_an_address_outside_any_registry_is_kept():
    needs = {"a": "^1", "b": "https://files.invalid/b.tgz", "c": "team/c"}
    rows = {
        "node_modules/app": ROW | {"dependencies": needs, "resolved": "https://registry.invalid/app.tgz"},
        "node_modules/a": ROW | {"resolved": "https://registry.invalid/a.tgz"},
        "node_modules/b": ROW | {"resolved": needs["b"]},
        "node_modules/c": ROW | {"resolved": "git+ssh://forge.invalid/team/c.git#1234"},
        "node_modules/unrelated": ROW,
    }
    tree = trees.tree_in(rows, "app")
    assert {place: "resolved" in row for place, row in tree.items()} == {".": False, "a": False, "b": True, "c": True}
    harmless = trees.without_git(tree)
    assert (list(harmless), list(harmless["."]["dependencies"])) == ([".", "a", "b"], ["a", "b"])
