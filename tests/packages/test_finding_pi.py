"""pi as each installer leaves it, and a private pi on a Node that a version manager keeps."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from reconciler.disk import REAL
from reconciler.disk.trail import Trail, has_moved
from reconciler.pi import facts, locate
from tests.packages.support import QUICK, version_of
from tests.support import tools
from tests.support.machine import write

# The layout and the behaviour of the script from pi.dev/install.sh.
INSTALLERS_SCRIPT = """#!/bin/sh
self=$0
while [ -L "$self" ]; do self=$(readlink "$self"); done
agent=${self%/bin/pi}
read -r release < "$agent/install/current-version"
own_node=${XDG_DATA_HOME:-$HOME/.local/share}/pi-node/current/bin
[ -x "$own_node/node" ] && PATH=$own_node:$PATH
PI_MANAGED_INSTALL_ROOT=$agent/install
export PI_MANAGED_INSTALL_ROOT
program=$agent/install/releases/$release/node_modules/.bin/pi
exec "$program" "$@"
"""


def script(path, text):
    write(path, text).chmod(0o755)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def put_on_path(monkeypatch, *folders):
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


@pytest.fixture
def real_root(real_tools):
    return Path(locate.describe(str(tools.real_pi(tools.NEW_PI))).root)


@pytest.fixture
def small_pi(registry, monkeypatch):
    """A small package under pi's name, for real installers to install."""
    put_on_path(monkeypatch, tools.node_bin())
    for version in ("1.9.0", tools.NEW_PI):
        files = {"dist/bundle/cli.js": f'#!/usr/bin/env node\nconsole.log("{version}")\n'}
        registry.publish(facts.PACKAGE, version, files, bin={"pi": "dist/bundle/cli.js"})


def test_pi_from_its_own_installer_gets_every_check(machine, real_root, monkeypatch):
    modules = machine.agent / "install/releases" / tools.NEW_PI / "node_modules"
    link(modules / facts.PACKAGE, real_root)
    link(modules / ".bin/pi", f"../{facts.PACKAGE}/dist/bundle/cli.js")
    machine.put("install/current-version", f"{tools.NEW_PI}\n")
    link(machine.home / ".local/bin/pi", script(machine.agent / "bin/pi", INSTALLERS_SCRIPT))
    link(machine.home / ".local/share/pi-node/current", tools.node_bin().parent)
    put_on_path(monkeypatch, machine.home / ".local/bin")

    with Trail() as trail:
        pi = locate.find_and_identify(str(machine.agent))
    assert (pi.installer, pi.version, trail.complete) == (locate.OWN_INSTALLER, tools.NEW_PI, True)
    machine.declare(models={"default": "anthropic/no-such-model"})
    assert machine.plan("--strict").code == 2
    checks = {check["check"]: check for check in machine.run("doctor", "--json").json["checks"]}
    assert (checks["pi"]["status"], checks["node"]["status"]) == ("ok", "ok")
    assert "models" in checks
    assert "not checked" not in json.dumps(checks)
    assert "install/" not in machine.run("init", machine.home / "captured").text


@pytest.mark.parametrize("installer", ["pnpm", "bun", "mise"])
def test_pi_from_another_installer_is_read_from_the_disk(machine, small_pi, monkeypatch, installer):
    if installer == "pnpm":
        folder = machine.home / ".local/share/pnpm"
        monkeypatch.setenv("PNPM_HOME", str(folder))
        command = [tools.npm_tool("pnpm@10") / "pnpm", "add", "-g", facts.PACKAGE]
    elif installer == "bun":
        folder = machine.home / ".bun/bin"
        monkeypatch.setenv("BUN_INSTALL", str(folder.parent))
        command = [tools.conda_tool("bun") / "bun", "add", "-g", facts.PACKAGE]
    else:
        folder = machine.home / ".local/share/mise/shims"
        monkeypatch.setenv("MISE_USE_VERSIONS_HOST", "false")
        monkeypatch.setenv("MISE_NPM_PACKAGE_MANAGER", "npm")
        command = [tools.conda_tool("mise") / "mise", "use", "-g", f"npm:{facts.PACKAGE}"]
    put_on_path(monkeypatch, folder)
    signatures = None
    for version in ("1.9.0", tools.NEW_PI):
        output_of(*command[:-1], f"{command[-1]}@{version}")
        assert signatures is None or has_moved(signatures)
        with Trail() as trail:
            pi = locate.find_and_identify(str(machine.agent))
        assert (pi.installer, pi.version, trail.complete) == (installer, output_of("pi"), True)
        assert REAL.package_json(pi.root)["version"] == version
        signatures = trail.signatures


def test_any_other_wrapper_is_asked_where_pi_is(machine, real_root, monkeypatch):
    node = tools.node_bin() / "node"
    monkeypatch.setenv("WHERE", str(real_root))
    wrapper = script(machine.home / "bin/pi", f'#!/bin/sh\ncd "$WHERE" && {node} dist/bundle/cli.js "$@"\n')
    pi = locate.identify(locate.describe(str(wrapper)))
    assert (pi.version, pi.root, pi.node) == (tools.NEW_PI, str(real_root.resolve()), str(node.resolve()))


@pytest.mark.parametrize(
    "setting",
    [
        "export PI_CODING_AGENT_DIR=$HOME/.config/pi\n",
        'export PI_CODING_AGENT_DIR="${PI_CODING_AGENT_DIR:-${HOME}/.config/pi}"\n',
        "# PI_CODING_AGENT_DIR=~/old\nPI_CODING_AGENT_DIR=~/.config/pi ",
    ],
)
def test_a_wrapper_that_sends_pi_to_another_directory_is_named(machine, real_root, monkeypatch, setting):
    program = f"{tools.node_bin()}/node {real_root}/dist/bundle/cli.js"
    monkeypatch.setenv(
        "RECONCILE_PI", str(script(machine.home / "bin/pi", f'#!/bin/sh\n{setting}exec {program} "$@"\n'))
    )
    machine.declare(settings={"theme": "dark"})
    assert (
        machine.plan().codes("warnings") == machine.run("inventory", "--json").codes("warnings") == ["other-agent-dir"]
    )
    if setting.startswith("#"):  # doctor starts pi, and says the same for each spelling.
        assert "starts pi on ~/.config/pi," in machine.run("doctor").text
    assert machine.run("--strict").code == 2
    assert machine.apply("--strict", "--agent-dir", machine.home / ".config/pi").codes("warnings") == []


def test_a_wrapper_that_only_sometimes_chooses_another_directory_gets_no_warning(machine, real_root, monkeypatch):
    choice = 'case "$PWD" in ~/work/*) export PI_CODING_AGENT_DIR=~/.pi/work;; esac'
    text = f'#!/bin/sh\n{choice}\nexec {tools.node_bin()}/node {real_root}/dist/bundle/cli.js "$@"\n'
    monkeypatch.setenv("RECONCILE_PI", str(script(machine.home / "bin/pi", text)))
    assert machine.apply("--strict", settings={"theme": "dark"}).codes("warnings") == []


def test_a_check_that_could_not_run_says_so(machine, real_tools, monkeypatch):
    answers = '{"command": "get_state", "data": {"model": {}}}'
    text = f"#!/bin/sh\nif [ \"$1\" = --version ]; then echo {tools.NEW_PI}; else echo '{answers}'; fi\n"
    monkeypatch.setenv("RECONCILE_PI", str(script(machine.home / "pi", text)))
    machine.declare(settings={"theme": "dark"})
    result = machine.plan("--strict")
    assert (result.code, result.codes("warnings")) == (0, ["not-checked"])
    put_on_path(monkeypatch, tools.node_bin())
    assert "not checked" in machine.run("doctor").text


def test_a_private_pi_outlives_its_node_and_works_with_an_npm_that_finds_itself(
    machine, small_pi, registry, monkeypatch
):
    real = tools.node_bin()
    old = machine.home / "Cellar/node/22/bin"
    old.mkdir(parents=True)
    shutil.copy(real / "node", old)  # A link would lead Node back to where it came from.
    link(old.parent / "lib", real.parent / "lib")
    link(old / "real-npm", (real / "npm").resolve())
    script(old / "npm", '#!/bin/sh\nexec "$(dirname "$0")/real-npm" "$@"\n')
    put_on_path(monkeypatch, old)
    registry.publish("alpha", "1.0.0")
    machine.apply(QUICK, pi={"version": tools.NEW_PI, "install": "private"}, packages=["npm:alpha@1.0.0"])
    assert version_of(machine, "alpha") == "1.0.0"

    shutil.rmtree(old.parent)
    launcher = machine.home / ".local/bin/pi"
    finished = subprocess.run([launcher], capture_output=True, text=True)
    assert (finished.stdout.strip(), "run `reconcile`" in finished.stderr) == (tools.NEW_PI, True)
    assert machine.run("--check").code == 1
    machine.apply(QUICK)
    assert subprocess.run([launcher], capture_output=True, text=True).stderr == ""


def test_a_node_that_runs_another_script_on_a_windows_drive_goes_on(real_tools):
    as_on_windows = (
        'const p = require("path"), fs = require("fs"); p.dirname = p.win32.dirname; fs.existsSync = (at) =>'
    )
    as_on_windows += ' at === ""; fs.realpathSync = () => "C:/tools/shim.js";'
    preload = (Path(locate.__file__).parent / "whereabouts.cjs").read_text()
    command = [tools.node_bin() / "node", "-e", f"{{{as_on_windows}}} {{{preload}}}"]
    subprocess.run(command, env={"RECONCILE_PI_PACKAGES": "[]"}, timeout=20, check=True)


def test_a_wrapper_with_two_programs_is_asked_which_one_it_runs(machine, real_tools):
    old, new = tools.real_pi(tools.OLD_PI), tools.real_pi(tools.NEW_PI)
    wrapper = script(machine.home / "bin/pi", f'#!/bin/sh\nif true; then exec {old} "$@"; fi\nexec {new} "$@"\n')
    assert locate.identify(locate.describe(str(wrapper))).version == tools.OLD_PI
