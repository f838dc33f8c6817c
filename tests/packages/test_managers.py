"""npm 10 and 12, pnpm and bun, each real, with registries on loopback."""

import json
import os

import pytest

from reconciler.pi.install import npm
from reconciler.system.errors import ReconcileError
from tests.packages.support import QUICK, package, version_of
from tests.support import tools
from tests.support.machine import snapshot, write
from tests.support.registry import Registry

MANAGERS = ["npm@10", "npm@12", "pnpm@12", "bun@1"]
BUILDS = {"postinstall": "echo yes > built"}


@pytest.fixture(params=MANAGERS)
def manager(request, machine, registry, monkeypatch):
    program = tools.npm_tool(request.param) / request.param.partition("@")[0]
    monkeypatch.setenv("PATH", f"{tools.node_bin()}{os.pathsep}{os.environ['PATH']}")
    write(machine.home / ".npmrc", f"registry={registry.url}\n")
    machine.put("settings.json", {"npmCommand": [str(program)]})
    return npm.Npm.of(str(machine.agent))


def test_a_shrinkwrap_and_the_choice_about_scripts_are_followed(manager, registry, home):
    for version in ("3.0.0", "3.4.0"):
        registry.publish("native", version, scripts=BUILDS)
    manifest = {"name": "tool", "version": "1.0.0", "dependencies": {"native": "^3.0.0"}}
    pinned = {"version": "3.0.0", "resolved": f"{registry.url}/native/-/native-3.0.0.tgz", "hasInstallScript": True}
    lock = {"name": "tool", "lockfileVersion": 3, "packages": {"": manifest, "node_modules/native": pinned}}
    for scripts in (False, True):
        folder = write(home / f"tool-{scripts}/package.json", manifest).parent
        write(folder / "npm-shrinkwrap.json", lock)
        before = snapshot(folder)
        npm.require(manager.install_as_locked(str(folder), scripts=scripts), "the install failed")
        installed = folder / "node_modules/native"
        assert json.loads((installed / "package.json").read_text())["version"] == "3.0.0"
        assert (installed / "built").exists() == scripts
        assert {path: each for path, each in snapshot(folder).items() if not path.startswith("node_modules")} == before


@pytest.mark.parametrize("manager", MANAGERS[1:], indirect=True)
def test_a_script_that_the_folder_denies_stays_denied(manager, registry, home):
    registry.publish("native", "1.0.0", scripts=BUILDS)
    denials = {"allowScripts": {"native": False}, "trustedDependencies": []}
    folder = write(home / "tool/package.json", {"dependencies": {"native": "1"}} | denials).parent
    write(folder / "pnpm-workspace.yaml", "allowBuilds: {native: false}\n")
    npm.require(manager.install_as_locked(str(folder), scripts=True), "the install failed")
    assert os.listdir(folder / "node_modules/native") == ["package.json"]


def test_offline_no_registry_is_asked(manager, registry, home):
    registry.publish("uncached", "1.0.0")
    folder = write(home / "tool/package.json", {"dependencies": {"uncached": "1"}}).parent
    assert manager.offline().install_as_locked(str(folder), scripts=False).returncode != 0
    assert registry.requests == []


@pytest.mark.parametrize("manager", [pytest.param("npm@10", marks=pytest.mark.long), *MANAGERS[1:]], indirect=True)
def test_lookups_and_installs_go_to_the_registry_of_the_store(manager, machine, registry, new_pi, monkeypatch):
    monkeypatch.delenv("npm_config_registry")
    with Registry() as private:
        private.publish("@inner/kit", "2.1.0", package("kit"))
        machine.put("npm/.npmrc", f"@inner:registry={private.url}/\n")
        machine.declare()
        added = machine.run("add", "npm:@inner/kit@^2", QUICK)
        assert (added.code, version_of(machine, "@inner/kit")) == (0, "2.1.0"), added.text
        with pytest.raises(ReconcileError, match="@inner/kit"):
            npm.resolve(npm.Npm.of(str(machine.agent)), "@inner/kit", "^3")
    assert not [path for path in registry.requests if "inner" in path]


def test_verify_installs_from_the_registry_of_the_store(machine, registry, new_pi, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(machine.home / "data"))
    tools.lend_releases(machine.home / "data/pi-reconciler")
    with Registry() as private:
        private.publish("@inner/kit", "2.1.0", package("kit"))
        machine.put("npm/.npmrc", f"@inner:registry={private.url}/\n")
        machine.declare(packages=["npm:@inner/kit@2.1.0"])
        verified = machine.run("verify")
    assert (verified.code, registry.requests) == (0, []), verified.text


@pytest.mark.parametrize("is_trusted", [True, False])
def test_an_untrusted_project_names_only_its_registries(machine, is_trusted):
    project = machine.home / "project"
    lines = ["@inner:registry=https://npm.invalid/", "registry=https://npm.invalid/${TOKEN}", "git=./mine"]
    write(project / ".pi/npm/.npmrc", "\n".join(lines))
    write(project / ".pi/settings.json", {"npmCommand": ["./mine"]})
    machine.put("trust.json", {str(project): is_trusted})
    found = npm.Npm.of(str(machine.agent), str(project))
    assert (found.command, found.npmrc.split()) == ((("./mine",), lines) if is_trusted else (("npm",), lines[:1]))
