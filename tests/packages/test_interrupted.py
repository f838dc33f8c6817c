"""Installs that Ctrl-C or SIGKILL cuts short, with real npm and git, a registry and a git server on loopback.

`MOMENTS=50 pytest tests/packages/test_interrupted.py` tries more moments than the suite can afford.
"""

import os
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from reconciler import git as git_door
from reconciler.pi import facts
from reconciler.system import native, processes
from tests.packages.support import QUICK, clone_of, diff, npm_folder, version_of
from tests.support import tools
from tests.support.machine import RECONCILE, git, write

MOMENTS = int(os.environ.get("MOMENTS", 3))
BLOWS = ("Ctrl-C", "SIGKILL of everything", "SIGKILL that leaves orphans")
PARTS = 150


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def start(*arguments):
    return subprocess.Popen(
        [RECONCILE, QUICK, *arguments],
        env=os.environ | {"VICTIM_OF": os.environ["HOME"]},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job inherits it ignored.
    )


def survivors():
    return native.marked(f"VICTIM_OF={os.environ['HOME']}\0") if sys.platform == "linux" else set()


def strike(run, blow):
    run.send_signal(signal.SIGINT if blow == "Ctrl-C" else signal.SIGKILL)
    while blow == "SIGKILL of everything" and (pids := survivors()):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    run.communicate()


def built_package(version):
    """It works only if its build has ended, and if every file of the right version of its dependency is there."""
    check = f'if (require("./built") + require("helper") !== {2 * version}) throw new Error("stale");'
    build = f'[ ! -e "$HOME/hold" ] || {{ touch "$HOME/held"; sleep 100; }}; helper && echo {version} > built.json'
    fields = {"dependencies": {"helper": f"{version}.0.0"}, "scripts": {"postinstall": build}}
    return {"index.js": check} | {f"docs/{part}.md": str(version) for part in range(PARTS)}, fields


def works(folder, version):
    loads = subprocess.run(["node", "index.js"], cwd=folder, capture_output=True) if folder.is_dir() else None
    pages = [page.read_text() for page in folder.glob("docs/*.md")]
    return loads is not None and loads.returncode == 0 and pages == [str(version)] * PARTS


@pytest.fixture
def published(registry):
    for version in (1, 2):
        parts = {f"{part}.js": "" for part in range(PARTS)}
        index = f'for (let n = 0; n < {PARTS}; n++) require("./" + n); module.exports = {version};'
        files = {"index.js": index, "cli": "#!/bin/sh\nsleep 0.2"} | parts
        registry.publish("helper", f"{version}.0.0", files, bin={"helper": "cli"})
        files, fields = built_package(version)
        registry.publish("tool", f"{version}.0.0", files, **fields)
    registry.publish("bystander", "1.0.0", {"index.js": ""})


@pytest.fixture
def git_server(forge, home):
    for version in (1, 2):
        files, fields = built_package(version)
        forge.push("tool", files | {"package.json": {"name": "tool", **fields}}, f"{version}.0.0")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    git(home, "config", "--global", "--remove-section", f"url.{forge.folder}/")
    git(home, "config", "--global", f"url.git://127.0.0.1:{port}/.insteadOf", "https://forge.invalid/team/")
    options = ["--listen=127.0.0.1", f"--port={port}", f"--base-path={forge.folder}", "--export-all"]
    with subprocess.Popen([f"{git(home, '--exec-path')}/git-daemon", *options], stderr=subprocess.DEVNULL) as server:
        wait_for(lambda: git_door.run(str(home), "ls-remote", "https://forge.invalid/team/tool").returncode == 0)
        yield
        server.terminate()


@pytest.mark.parametrize("kind", ["npm", "git", *(["pnpm", "bun"] if "MOMENTS" in os.environ else [])])
@pytest.mark.timeout(3000)
def test_the_next_apply_ends_with_a_working_package(machine, published, git_server, new_pi, kind):
    name = "git:forge.invalid/team/tool" if kind == "git" else "npm:tool"
    folder = clone_of(machine, "tool") if kind == "git" else npm_folder(machine, "tool")
    if kind in ("pnpm", "bun"):
        program = tools.npm_tool("pnpm@10") / "pnpm" if kind == "pnpm" else tools.conda_tool("bun") / "bun"
        machine.put("settings.json", {"npmCommand": [str(program)]})
        allowed = {"trustedDependencies": ["tool"], "pnpm": {"onlyBuiltDependencies": ["tool"]}}
        machine.put("npm/package.json", {"name": "pi-extensions", "private": True, **allowed})
    machine.apply(QUICK, packages=["npm:bystander@1.0.0"])
    edit = write(npm_folder(machine, "bystander") / "mine.txt", "an edit by hand")

    def begin(version):
        machine.declare(packages=["npm:bystander@1.0.0", *([f"{name}@{version}.0.0"] if version else [])])
        run = start()
        assert run.stderr.readline().startswith((b"Installing", b"Removing"))
        return run, time.monotonic()

    def is_right(version):
        return works(folder, version) if version else not folder.exists()

    run, began = begin(1)
    run.communicate()
    duration, version, chance, cut_short = time.monotonic() - began, 1, random.Random(kind), 0
    for moment in range(MOMENTS):
        version = chance.choice([each for each in (None, 1, 1, 2, 2) if each != version])
        run, _ = begin(version)
        time.sleep(chance.uniform(0, duration if version else duration / 2))
        strike(run, BLOWS[moment % len(BLOWS)])
        if machine.run("--check").code == 0:
            assert is_right(version), moment
        else:
            cut_short += 1
        machine.apply(QUICK)
        assert is_right(version), moment
        assert edit.exists()
        assert not survivors()
    print(f"{kind}: {cut_short} of {MOMENTS} runs were cut short")


def test_an_orphaned_build_is_ended_and_an_unfinished_package_can_be_dropped(machine, published, new_pi):
    write(machine.home / "hold", "")
    machine.declare(packages=["npm:tool@1.0.0"])
    run = start()
    wait_for((machine.home / "held").exists)
    strike(run, "SIGKILL that leaves orphans")
    assert version_of(machine, "tool") == "1.0.0"
    assert (machine.run("--check").code, machine.run("status").code) == (1, 1)

    machine.declare()
    machine.apply(QUICK)
    assert not survivors()
    assert (version_of(machine, "tool"), version_of(machine, "helper")) == (None, None)


def test_an_edit_in_a_half_installed_clone_is_kept(machine, published, git_server, new_pi):
    hold = write(machine.home / "hold", "")
    machine.declare(packages=["git:forge.invalid/team/tool@1.0.0"])
    run = start()
    wait_for((machine.home / "held").exists)
    strike(run, "SIGKILL that leaves orphans")
    assert machine.run("--check").code == 1
    hold.unlink()
    write(clone_of(machine, "tool") / "notes.txt", "mine")
    write(clone_of(machine, "tool") / ".git/index.lock", "")
    assert machine.apply(QUICK).codes("warnings") == ["set-aside"]
    assert works(clone_of(machine, "tool"), 1)
    assert [path.read_text() for path in machine.state.rglob("notes.txt")] == ["mine"]

    assert machine.run("rollback").code == 0
    assert not clone_of(machine, "tool").exists()


TIDY_SCRIPT = "(trap 'sleep 0.5; touch tidied; exit' INT; touch ready; for _ in {1..999}; do sleep 0.05; done) | cat"


def test_an_interrupt_while_a_program_is_being_started_reaches_it(home, monkeypatch):
    class InterruptedAtItsStart(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            wait_for((home / "ready").exists)
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(subprocess, "Popen", InterruptedAtItsStart)
    with pytest.raises(KeyboardInterrupt):
        processes.run(["bash", "-c", TIDY_SCRIPT])
    assert (home / "tidied").exists()


def test_a_grandchild_gets_time_to_tidy_up(home):
    program = f"from reconciler.system import processes; processes.run(['bash', '-c', {TIDY_SCRIPT!r}])"
    run = subprocess.Popen(
        [sys.executable, "-c", program],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for((home / "ready").exists)
    strike(run, "Ctrl-C")
    assert (home / "tidied").exists()


def test_a_patch_that_is_killed_between_two_files_is_finished(machine, registry, new_pi):
    registry.publish("tool", "1.0.0", {"a.js": "old\n", "b.js": "old\n"})
    machine.apply(QUICK, packages=["npm:tool@1.0.0"])
    for name in ("a", "b"):
        machine.source(f"{name}.patch", diff("old\n", "new\n", f"{name}.js"))
    patches = [{"package": "npm:tool", "version": "1.0.0", "file": f"{name}.patch"} for name in ("a", "b")]
    machine.declare(packages=["npm:tool@1.0.0"], patches=patches)
    # Each patch is one run of git. The kill comes as the second is about to change the package.
    program = (
        "import os, pathlib, sys; from reconciler.cli.main import run\n"
        f"first = pathlib.Path({str(npm_folder(machine, 'tool') / 'a.js')!r})\n"
        "sys.addaudithook(lambda name, _: name == 'subprocess.Popen' and 'new' in first.read_text() and os._exit(9))\n"
        f"run([{QUICK!r}])"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 9

    def contents():
        return {path.name: path.read_text() for path in npm_folder(machine, "tool").glob("?.js*")}

    assert (contents()["a.js"], contents()["b.js"], machine.run("--check").code) == ("new\n", "old\n", 1)
    machine.apply(QUICK)
    assert contents() == {"a.js": "new\n", "b.js": "new\n"}


@pytest.mark.parametrize("how", ["global", "private"])
@pytest.mark.timeout(3000)
def test_the_next_apply_ends_with_a_working_pi(machine, registry, monkeypatch, how):
    """A small package under pi's name stands in for pi, whose own install takes too long to repeat."""
    parts = {f"{part}.js": "" for part in range(PARTS)}
    for version in ("1.9.0", "1.10.0"):
        registry.publish("helper", version, parts)
        text = (
            f'#!/usr/bin/env node\nfor (let n = 0; n < {PARTS}; n++) require("helper/" + n); console.log("{version}")'
        )
        registry.publish(facts.PACKAGE, version, {"pi.js": text}, bin={"pi": "pi.js"}, dependencies={"helper": version})
    folders = [machine.home / "npm-global/bin", machine.home / ".local/bin", tools.node_bin(), os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    chance, duration = random.Random(how), None
    for moment in range(MOMENTS):
        version = ("1.9.0", "1.10.0")[moment % 2]
        subprocess.run(["rm", "-rf", machine.home / ".local/share/pi-reconciler/pi" / version], check=True)
        machine.declare(pi={"version": version, "install": how})
        run = start()
        assert run.stderr.readline().startswith(b"Installing")
        if duration is None:
            began = time.monotonic()
            run.communicate()
            duration = time.monotonic() - began
            continue
        time.sleep(chance.uniform(duration / 2, duration))
        strike(run, BLOWS[moment % len(BLOWS)])
        if machine.run("--check").code != 0:
            machine.apply(QUICK)
        assert subprocess.run(["pi"], capture_output=True, text=True).stdout.strip() == version, moment
