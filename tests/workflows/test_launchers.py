"""Real pi, started by our launchers: on each setup, and in a home that was copied elsewhere."""

import asyncio
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.bridge.support import open_editor
from tests.support import tools
from tests.support.machine import skill_text, write

pytestmark = [pytest.mark.on_disk, pytest.mark.real_tools]
NOBODY = 65534
# It leaves a mark when pi starts it, and then answers as a server with no tools.
SERVER = """
require("fs").writeFileSync(process.argv[2], "");
require("readline").createInterface(process.stdin).on("line", (line) => {
  const { id, params } = JSON.parse(line), serverInfo = { name: "mark", version: "1" };
  const result = { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo, tools: [] };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
});
"""


def share(source, destination):
    """A copy that costs no time, where the two are on one disk."""
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)


def bring_private_pi(home):
    """What an apply would download: a Node, and pi. Their files may be the cache's, so they are never changed."""
    unused = shutil.ignore_patterns("*.map", "*.ts", "*.mts", "*.cts")  # These are half of the files.
    data = home / ".local/share/pi-reconciler"
    for name in ("bin", "lib"):
        node, pi = tools.node_bin().parent / name, tools.DATA / "pi" / tools.NEW_PI / name
        shutil.copytree(node, data / "node" / name, symlinks=True, copy_function=share, ignore=unused)
        shutil.copytree(pi, data / "pi" / tools.NEW_PI / name, symlinks=True, copy_function=share, ignore=unused)
    (data / "node/.complete").touch()


def provider(llm, model, key):
    return {"api": "openai-chat", "baseUrl": llm.base_url, "apiKey": key, "models": [model]}


def ask(llm, command, **options):
    """The model, the key and the text of the request that pi makes."""
    finished = subprocess.run([command, "-p", "hello"], stdin=subprocess.DEVNULL, capture_output=True, **options)
    assert (finished.returncode, finished.stdout) == (0, b"ok\n"), finished.stderr
    return llm.requests[-1]["model"], llm.authorizations[-1], json.dumps(llm.requests[-1])


def test_each_launcher_starts_pi_on_its_own_setup(machine, llm, monkeypatch):
    tools.real_pi(tools.NEW_PI)
    tools.lend_releases(machine.home / ".local/share/pi-reconciler")
    monkeypatch.setenv("PATH", str(machine.home / ".local/bin"), prepend=os.pathsep)
    server = str(machine.source("server.cjs", SERVER))

    def layer(name):
        monkeypatch.setenv(f"KEY_{name}", f"key-of-{name}")
        machine.skill(f"skill-{name}")
        return {
            "providers": {name: provider(llm, f"model-{name}", {"fromEnv": f"KEY_{name}"})},
            "models": {"default": f"{name}/model-{name}"},
            "skills": [f"skills/skill-{name}"],
            "mcp": {name: {"command": "node", "args": [server, str(machine.home / f"started-{name}")]}},
        }

    alone = {"ownership": dict.fromkeys(("mcp/main", "providers/main", "skills/skill-main"), "omit")}
    setups = {"work": layer("work"), "local": layer("local") | alone}
    machine.declare(pi={"version": tools.NEW_PI, "install": "private"}, **layer("main"), setups=setups)
    machine.apply("--no-health-check")
    machine.put("auth.json", {"work": {"type": "api_key", "key": "login-of-main"}})  # It would outrank the profile's.

    for command, name, has in (("pi", "main", []), ("pi-work", "work", ["main"]), ("pi-local", "local", [])):
        model, key, text = ask(llm, command)
        assert (model, key) == (f"model-{name}", f"Bearer key-of-{name}")
        assert [each for each in ("main", "work", "local") if f"skill-{each}" in text] == [*has, name]
        marks = sorted(machine.home.glob("started-*"))
        assert [mark.name for mark in marks] == [f"started-{each}" for each in (*has, name)]
        for mark in marks:
            mark.unlink()
    homes = sorted(path.parts[-4] for path in machine.home.glob(".pi/**/sessions/*/*.jsonl"))
    assert homes == ["agent", "local", "work"]

    # This is how direnv chooses a setup, and how a pi that pi-work starts stays in it.
    chosen = os.environ | {"PI_CODING_AGENT_DIR": str(machine.home / ".pi/setups/work")}
    assert ask(llm, "pi", env=chosen)[0] == "model-work"

    async def in_an_editor():
        async with open_editor("--setup", "work") as editor:
            await editor.say(await editor.new(machine.folder), "hello")

    def last_request():
        return llm.requests.pop()["model"], llm.authorizations.pop()

    assert machine.spawn("chat", "--setup", "local", "hello", stdin=subprocess.DEVNULL).code == 0
    assert last_request() == ("model-local", "Bearer key-of-local")
    llm.requests.clear()
    asyncio.run(in_an_editor())
    assert last_request() == ("model-work", "Bearer key-of-work")
    assert machine.run("delegate", "--setup", "local", "rescue", "hello").code == 0
    assert last_request() == ("model-local", "Bearer key-of-local")
    assert len(list(machine.agent.glob("sessions/*/*.jsonl"))) == 1


def test_a_setup_runs_the_users_pi_or_a_release_of_its_own(machine, monkeypatch):
    monkeypatch.setenv("PATH", f"{tools.DATA}/pi/{tools.NEW_PI}/bin:{tools.node_bin()}", prepend=os.pathsep)
    tools.real_pi(tools.OLD_PI)
    old = machine.home / ".local/share/pi-reconciler/pi" / tools.OLD_PI
    old.mkdir(parents=True)
    for name in ("bin", "lib"):
        (old / name).symlink_to(tools.DATA / "pi" / tools.OLD_PI / name)
    setups = {"same": {}, "old": {"pi": {"version": tools.OLD_PI}}}
    machine.apply("--no-health-check", pi={"version": tools.NEW_PI, "install": "external"}, setups=setups)
    launchers = sorted(machine.home.glob(".local/bin/*"))
    versions = {path.name: subprocess.check_output([path, "--version"], text=True).strip() for path in launchers}
    assert versions == {"pi-old": tools.OLD_PI, "pi-same": tools.NEW_PI}


@pytest.fixture
def elsewhere():
    """A folder that another user can enter."""
    folder = Path(tempfile.mkdtemp(dir="/tmp")).resolve()
    folder.chmod(0o755)
    yield folder
    for parent, _, _ in os.walk(folder):
        os.chmod(parent, 0o755)
    shutil.rmtree(folder)


def make_read_only(home, user):
    """pi writes its locks and sessions into the agent directory itself, so only that stays writable."""
    for parent, _, files in os.walk(home):
        for path in (parent, *(() if "share/pi-reconciler" in parent else (Path(parent, each) for each in files))):
            if not os.path.islink(path):
                os.chown(path, user, -1)
                os.chmod(path, os.stat(path).st_mode & ~0o222)
    for agent_dir in (".pi/agent", ".pi/setups/work"):
        (home / agent_dir).chmod(0o700)


def test_a_copied_home_starts_pi_read_only_and_without_python(machine, llm, registry, elsewhere, monkeypatch):
    bring_private_pi(machine.home)
    registry.publish("alpha", "1.0.0", {"skills/packaged/SKILL.md": skill_text("packaged")})
    write(machine.home / "code/.pi/skills/trusted/SKILL.md", skill_text("trusted"))
    monkeypatch.setenv("BAKED", "key-from-the-build")
    later = provider(llm, "two", {"fromFile": str(elsewhere / "mounted"), "later": True})
    machine.apply(
        "--no-health-check",
        pi={"version": tools.NEW_PI, "install": "private"},
        providers={"baked": provider(llm, "one", {"fromEnv": "BAKED"}), "later": later},
        models={"default": "baked/one"},
        packages=["npm:alpha@1.0.0"],
        trust={"~/code": True},
        setups={"work": {"models": {"default": "later/two"}}},
    )

    home, user = elsewhere / "other home", os.getuid() or NOBODY  # Nothing is read-only to root.
    shutil.copytree(machine.home, home, symlinks=True, copy_function=share)
    for name in (".local", ".pi", "code"):
        shutil.rmtree(machine.home / name)
    make_read_only(home, user)
    write(elsewhere / "mounted", "key-from-the-mount")
    (elsewhere / "bin").mkdir()
    for name in ("sh", "cat"):
        (elsewhere / "bin" / name).symlink_to(shutil.which(name))
    env = {"HOME": str(home), "PATH": f"{home}/.local/bin:{elsewhere}/bin", "PI_OFFLINE": "1"}
    options = {"env": env, "cwd": home / "code", "user": user}
    assert subprocess.run(["/bin/sh", "-c", ': > "$HOME/.local/bin/pi"'], capture_output=True, **options).returncode

    for command, expected in (("pi", ("one", "build")), ("pi-work", ("two", "mount"))):
        model, key, text = ask(llm, command, **options)
        assert (model, key) == (expected[0], f"Bearer key-from-the-{expected[1]}")
        assert "Use for packaged." in text
        assert "Use for trusted." in text
