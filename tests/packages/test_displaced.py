"""Whatever an install displaces is found by content, and belongs to its run, whichever program displaced it."""

import json
import os
import shutil
import subprocess

import pytest

from reconciler.engine.store import history
from reconciler.pi import locate
from tests.packages.support import QUICK, clone_of, npm_folder, package, version_of
from tests.support import tools
from tests.support.machine import write

FIX = "// My fix.\n"


def saved(machine, text):
    return [path for path in machine.state.glob("saved/**/*.js") if path.is_file() and text in path.read_text()]


def edit_unseen(path):
    """The file keeps its size and its time, and is replaced, since pnpm and bun share it with their caches."""
    before = path.stat()
    path.unlink()
    write(path, FIX.ljust(before.st_size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def published(registry, new_pi, home):
    for version in ("1.0.0", "2.0.0"):
        registry.publish("inner", version, {"index.js": f"// This is inner {version}.\n"})
        registry.publish("outer", version, package("outer") | {"lib/a.js": ""}, dependencies={"inner": version})
    registry.publish("other", "1.0.0", package("other"))
    write(home / ".npmrc", f"registry={registry.url}\n")


@pytest.mark.parametrize("manager", ["npm@12", "pnpm@12", "bun@1"])
def test_an_edit_is_saved_and_a_deleted_file_comes_back(machine, published, manager, monkeypatch):
    monkeypatch.setenv("PATH", f"{tools.node_bin()}{os.pathsep}{os.environ['PATH']}")
    machine.put("settings.json", {"npmCommand": [str(tools.npm_tool(manager) / manager.partition("@")[0])]})
    machine.apply(QUICK, packages=["npm:outer@1.0.0"])
    edit_unseen(npm_folder(machine, "outer") / "extensions/main.js")
    assert machine.apply(QUICK, packages=["npm:outer@1.0.0", "npm:other"]).codes("warnings") == []
    machine.apply(QUICK, packages=["npm:outer@2.0.0"])
    # pnpm may leave the old version lying in its own folder, and then has displaced nothing.
    left = machine.agent / "npm/node_modules/.pnpm/outer@1.0.0/node_modules/outer/extensions/main.js"
    assert len(saved(machine, FIX)) == (0 if left.exists() else 1)

    shutil.rmtree(npm_folder(machine, "outer") / "lib")
    assert (machine.run("--check").code, machine.run("status").code) == (1, 1)
    assert machine.apply(QUICK).codes("warnings") == []
    assert (npm_folder(machine, "outer") / "lib/a.js").exists()


def test_what_pi_installed_is_compared_with_its_tarball_down_to_its_dependencies(machine, published, registry):
    registry.cache_control = "max-age=300"
    pi = locate.require_pi(str(machine.agent))
    subprocess.run([*pi.command, "install", "npm:outer@1.0.0"], env=pi.environment(str(machine.agent)), check=True)
    edit_unseen(npm_folder(machine, "inner") / "index.js")
    assert machine.apply(QUICK, packages=["npm:outer@2.0.0"]).codes("warnings") == ["set-aside"]
    assert [path.parent.name.rpartition("-")[0] for path in saved(machine, "")] == ["inner"]

    (warning,) = machine.run("rollback", "--dry-run", "--json").json["warnings"]
    assert saved(machine, "")[0].parent.name in warning["message"] and "puts it back" in warning["hint"]
    assert machine.run("rollback", "--json").codes("warnings") == []
    assert (FIX in (npm_folder(machine, "inner") / "index.js").read_text(), saved(machine, "")) == (True, [])
    assert machine.run("rollback", "2", "--json").codes("warnings") == ["set-aside"]  # It is still known for an edit.
    assert (version_of(machine, "inner"), len(saved(machine, FIX))) == ("2.0.0", 1)


def test_an_edit_in_the_node_modules_of_a_clone_is_saved(machine, published, forge):
    forge.push("tool", {"package.json": {"dependencies": {"inner": "1"}}}, "v1")
    forge.push("tool", package("two"), "v2")
    machine.apply(QUICK, packages=["git:forge.invalid/team/tool@v1"])
    edit_unseen(clone_of(machine, "tool") / "node_modules/inner/index.js")
    machine.apply(QUICK, packages=["git:forge.invalid/team/tool@v2"])
    assert len(saved(machine, FIX)) == 1


def test_a_purge_stops_for_an_edit_in_a_package_or_in_what_goes_with_it(machine, published):
    machine.apply(QUICK, packages=["npm:outer@1.0.0"])
    notes = write(npm_folder(machine, "outer") / "notes.js", FIX)
    assert machine.run("uninstall", "--purge", "--json").codes("conflicts") == ["only-copy"]
    assert version_of(machine, "outer") == "1.0.0"
    notes.rename(npm_folder(machine, "inner") / "notes.js")
    result = machine.run("uninstall", "--purge", "--json")
    assert (result.code, result.codes("conflicts"), version_of(machine, "outer")) == (2, ["only-copy"], "1.0.0")
    assert (npm_folder(machine, "inner") / "notes.js").exists()


def test_each_node_modules_stays_with_its_run_until_that_is_pruned(machine, published, monkeypatch):
    monkeypatch.setattr(history, "KEPT_RUNS", 1)
    monkeypatch.setattr(history, "_EXPIRE_AT", 2)
    kit = machine.home / "kit"
    write(kit / "node_modules/mine/index.js", "// First.")
    for number, version in enumerate(("1.0.0", "2.0.0", "1.0.0")):
        write(kit / "package.json", {"dependencies": {"inner": version}})
        machine.apply(QUICK, dependencies=["~/kit"])
        if number == 0:
            edit_unseen(kit / "node_modules/inner/index.js")
    for theme in ("dark", "light"):
        machine.apply(QUICK, dependencies=["~/kit"], settings={"theme": theme})

    def kept():
        return [len(saved(machine, text)) for text in ("// First.", FIX, "inner 2.0.0")]

    # Run 3 replaced only what we had installed, and so has expired.
    assert (kept(), json.loads((kit / "node_modules/inner/package.json").read_text())["version"]) == (
        [1, 1, 0],
        "1.0.0",
    )
    assert (machine.run("history", "prune", "--keep", "100", "--json").json["pruned"], kept()) == ([], [1, 1, 0])
    assert "node_modules" in machine.run("history", "prune", "--keep", "2").text
    assert kept() == [0, 1, 0]


def test_a_purge_looks_only_into_the_node_modules_that_goes(machine, published):
    write(machine.home / "kit/package.json", {"dependencies": {"inner": "1"}})
    write(machine.home / "kit/tools/node_modules/mine/index.js", FIX)
    machine.apply(QUICK, dependencies=["~/kit"])
    assert machine.run("uninstall", "--purge").code == 0
