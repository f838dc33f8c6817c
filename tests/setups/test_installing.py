"""The packages of several setups, with real npm and pi."""

import json
import tempfile

from reconciler.pi import locate, probe
from tests.packages.support import BROKEN, QUICK, npm_folder
from tests.setups.support import LOCAL, WORK
from tests.support import tools
from tests.support.machine import snapshot


def test_a_new_setup_copies_the_same_packages_unless_they_were_edited(machine, registry, new_pi, monkeypatch):
    """The extension says where it lies, by a URL that pi writes into its compiled code."""
    monkeypatch.setattr(tempfile, "tempdir", str(cache := machine.home / "tmp"))
    monkeypatch.setenv("TMPDIR", str(cache))
    cache.mkdir()
    code = 'export default (pi: any) => pi.registerCommand("a", { description: import.meta.url, handler() {} });'
    registry.publish("leaf", "1.0.0")
    registry.publish("alpha", "1.0.0", {"extensions/main.ts": code}, dependencies={"leaf": "^1"})
    machine.declare(packages=["npm:alpha@^1"], setups={"work": {}, "local": {}})
    machine.run("lock")
    registry.publish("leaf", "1.1.0")
    machine.apply("--setup", "default")
    assert "Copying the same packages" in machine.apply("--setup", "work", QUICK, "--locked").err
    compiled, work = snapshot(cache / "jiti"), str(machine.home / ".pi/setups/work")
    said = [each["description"] for each in probe.look(locate.require_pi(work), work).commands if each["name"] == "a"]
    assert said == [f"file://{work}/npm/node_modules/alpha/extensions/main.ts"]
    assert (len(compiled), snapshot(cache / "jiti")) == (2, compiled)  # pi had nothing to compile.

    machine.put(f"{WORK}/npm/node_modules/alpha/extensions/main.ts", BROKEN)
    assert npm_folder(machine, "alpha/extensions/main.ts").read_text() == code
    assert not probe.look(locate.require_pi(work), work).is_up
    machine.put("npm/node_modules/alpha/extensions/main.ts", BROKEN)
    machine.apply("--setup", "local", QUICK)
    assert (machine.agent / LOCAL / "npm/node_modules/alpha/extensions/main.ts").read_text() == code
    leaves = machine.home.glob(".pi/**/node_modules/leaf/package.json")
    assert [json.loads(path.read_text())["version"] for path in leaves] == ["1.0.0"] * 3
    assert machine.run("uninstall", "--setup", "work").code == 0
    assert not (machine.agent / WORK / "npm/node_modules/alpha").exists()


def test_an_install_script_runs_for_each_setup(machine, registry, new_pi):
    registry.publish("alpha", "1.0.0", scripts={"postinstall": "pwd -P > built-in"})
    machine.apply(QUICK, packages=["npm:alpha@1.0.0"], setups={"work": {}})
    folder = machine.home / ".pi/setups/work/npm/node_modules/alpha"
    assert (folder / "built-in").read_text() == f"{folder}\n"


def test_verify_proves_each_setup(machine, new_pi):
    tools.lend_releases(machine.home / ".local/share/pi-reconciler")
    machine.skill("ticket")
    machine.declare(setups={"work": {"skills": ["skills/ticket"]}})
    result = machine.run("verify", "--json")
    assert result.code == 0, result.text
    checks = [(each["address"], each["status"]) for each in result.json["setups"]["work"]["checks"]]
    assert (result.json["checks"], checks) == ([], [("skills/ticket", "confirmed")])
