"""The health check, and the sections that depend on a package."""

import json
import subprocess
import time

from reconciler.pi import probe
from tests.packages.support import BROKEN, QUICK, commands, diff, extension, package, version_of
from tests.support import tools
from tests.support.machine import RECONCILE, snapshot, write


def test_an_extension_that_stops_pi_is_rolled_back(machine, old_pi):
    machine.put("extensions/mine.js", extension("mine"))
    machine.put("settings.json", '{"theme":"light"}')
    before = snapshot(machine.agent)
    machine.source("broken.js", BROKEN)
    machine.declare(extensions=["broken.js"], settings={"theme": "dark"})
    result = machine.run("--json")
    assert (result.code, result.json["status"], result.codes("errors")) == (2, "rolled-back", ["health-check"])
    assert "the flux capacitor is missing" in result.text
    assert snapshot(machine.agent) == before
    assert "mine" in commands(machine)

    machine.apply(QUICK)
    machine.source("good.js", extension("good"))
    assert machine.apply(extensions=["broken.js", "good.js"]).codes("warnings") == ["pi-unhealthy"]


def test_an_upgrade_or_a_patch_that_stops_pi_is_rolled_back(machine, registry, old_pi):
    registry.publish("alpha", "1.0.0", package("alpha"))
    registry.publish("alpha", "2.0.0", {"extensions/main.js": BROKEN})
    machine.apply(QUICK, packages=["npm:alpha@1.0.0"])
    machine.declare(packages=["npm:alpha@2.0.0"])
    result = machine.run()
    assert result.code == 2
    assert "rolled back" in result.text
    assert "the flux capacitor is missing" in result.text
    assert (version_of(machine, "alpha"), machine.read()) == ("1.0.0", {"packages": ["npm:alpha@1.0.0"]})

    machine.source("bad.patch", diff(extension("alpha"), BROKEN))
    patches = [{"package": "npm:alpha", "version": "1.0.0", "file": "bad.patch"}]
    machine.declare(packages=["npm:alpha@1.0.0"], patches=patches)
    assert machine.run("--json").json["status"] == "rolled-back"
    assert "alpha" in commands(machine)


def test_what_a_failed_check_cannot_undo_is_said(machine, registry, old_pi):
    registry.publish("alpha", "2.0.0", {"extensions/main.js": BROKEN})
    machine.put("npm/node_modules/alpha/package.json", {"name": "alpha", "version": "1.0.0"})  # since unpublished
    machine.put("settings.json", {"packages": ["npm:alpha@1.0.0"]})
    machine.declare(packages=["npm:alpha@2.0.0"])
    result = machine.run("--json")
    assert (result.code, result.codes("errors")) == (2, ["health-check", "not-undone"])
    assert machine.read()["packages"] == ["npm:alpha@1.0.0"]


def test_the_check_starts_no_mcp_server_and_leaves_nothing_behind(machine, new_pi):
    marker = machine.home / "started"
    machine.source("good.js", extension("good"))
    result = machine.apply(extensions=["good.js"], mcp={"probe": {"command": "touch", "args": [str(marker)]}})
    assert result.err.count("Checking that pi starts") == 1
    assert not marker.exists()
    assert set(snapshot(machine.agent)) == {"extensions", "extensions/good.js", "mcp.json"}


def test_mcp_and_subagents_wait_for_their_packages(machine, registry, old_pi):
    for name in ("pi-mcp-adapter", "pi-subagents"):
        registry.publish(name, "1.0.0", package(name))
    machine.source("agents/scout.md", "---\nname: scout\ndescription: Looks around.\n---\nLook.\n")
    server = {"command": "docs-mcp", "env": {"TOKEN": "$DOCS_TOKEN"}, "enabled": False, "timeout": 5}
    sections = {"mcp": {"docs": server}, "subagents": ["agents/*.md"]}
    assert machine.apply(**sections).codes("skipped") == ["no-mcp", "no-subagents"]
    assert snapshot(machine.agent) == {}

    result = machine.apply(QUICK, packages=["npm:pi-mcp-adapter@1.0.0", "npm:pi-subagents@1.0.0"], **sections)
    assert result.json["skipped"] == []
    in_dialect = {"command": "docs-mcp", "env": {"TOKEN": "${DOCS_TOKEN}"}, "disabled": True, "requestTimeoutMs": 5000}
    assert machine.read("mcp.json") == {"mcpServers": {"docs": in_dialect}}
    assert (machine.agent / "agents/scout.md").exists()

    machine.declare(**sections)
    dropped = machine.plan()
    assert dropped.codes("skipped") == ["no-mcp", "no-subagents"]
    assert all(address.startswith("packages/") for address in dropped.actions)


def test_the_users_own_adapter_sets_the_dialect_until_it_is_made_absent(machine, new_pi):
    machine.put("settings.json", {"packages": ["npm:pi-mcp-adapter"]})
    mcp = {"docs": {"command": "docs-mcp", "enabled": False}}
    machine.apply(mcp=mcp)
    assert machine.read("mcp.json")["mcpServers"] == {"docs": {"command": "docs-mcp", "disabled": True}}
    machine.apply(QUICK, mcp=mcp, ownership={"packages/npm:pi-mcp-adapter": "absent"})
    assert machine.read("mcp.json")["mcpServers"] == mcp


def test_a_local_package_that_the_profile_itself_writes(machine, old_pi):
    machine.source("index.js", extension("mine"))
    machine.apply(QUICK, files={"~/kit/index.js": {"source": "index.js"}}, packages=["~/kit"])
    machine.source("index.js", BROKEN)
    assert machine.run("--json").json["status"] == "rolled-back"
    assert "mine" in commands(machine)


def test_the_cause_comes_before_any_warnings(machine, new_pi):
    machine.source("needy.js", 'import "a-module-that-is-not-there";\n' + extension("needy"))
    machine.put("settings.json", {"enabledModels": [f"nobody/model-{number}" for number in range(15)]})
    machine.declare(extensions=["needy.js"])
    (error,) = machine.run("--json").json["errors"]
    assert "a-module-that-is-not-there" in error["message"].split("\n")[1]


def test_slow_is_not_broken(machine, new_pi, monkeypatch):
    monkeypatch.setattr(probe, "_PATIENCE", 0.5)
    machine.source("slow.js", "await new Promise((done) => setTimeout(done, 60000));\n" + extension("slow"))
    result = machine.apply(extensions=["slow.js"])
    assert (result.json["status"], result.codes("warnings")) == ("applied", ["health-unknown"])
    checks = machine.run("doctor", "--json").json["checks"]
    assert [check["status"] for check in checks if check["check"] == "start"] == ["warning"]


def test_a_pi_that_never_starts_is_not_blamed_on_its_first_extension(machine, monkeypatch):
    pi = write(machine.home / "pi", "#!/bin/sh\necho 'SyntaxError: this Node is too old' >&2; exit 1\n")
    pi.chmod(0o755)
    monkeypatch.setenv("RECONCILE_PI", str(pi))
    machine.source("good.js", extension("good"))
    assert machine.apply(extensions=["good.js"]).codes("warnings") == ["pi-unhealthy"]


def test_a_first_apply_is_undone_in_reverse_order(machine, registry):
    """The package has to go while the private pi and the `npmCommand` that installed it are still there."""
    tools.real_pi(tools.NEW_PI)
    data = machine.home / ".local/share/pi-reconciler"
    (data / "pi" / tools.NEW_PI).mkdir(parents=True)
    for name in ("node", f"pi/{tools.NEW_PI}/bin", f"pi/{tools.NEW_PI}/lib"):
        if (tools.DATA / name).exists():
            (data / name).symlink_to(tools.DATA / name)
    logger = write(machine.home / "logger", '#!/bin/sh\nshift; echo $2 >> "$HOME/log"; exec "$@"\n')
    logger.chmod(0o755)
    registry.publish("alpha", "1.0.0", {"extensions/main.js": BROKEN})
    machine.declare(
        pi={"version": tools.NEW_PI, "install": "private"},
        packages=["npm:alpha@1.0.0"],
        settings={"npmCommand": [str(logger), "--", "npm"]},
    )
    result = machine.run("--json")
    assert (result.json["status"], result.codes("errors")) == ("rolled-back", ["health-check"])
    assert (version_of(machine, "alpha"), (machine.home / "log").read_text()) == (None, "install\nuninstall\n")
    assert not (machine.home / ".local/bin/pi").exists()


def killed_in_the_check(machine, code):
    """Apply an extension that holds up pi's start, and kill the run while it waits there."""
    hold, started = write(machine.home / "hold", ""), machine.home / "started"
    waiting = f"""import fs from "node:fs";
        fs.writeFileSync({json.dumps(str(started))}, "");
        while (fs.existsSync({json.dumps(str(hold))})) await new Promise((done) => setTimeout(done, 20));
    """
    machine.source("new.js", waiting + code)
    machine.declare(extensions=["new.js"])
    with subprocess.Popen([RECONCILE], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        while not started.exists():
            assert run.poll() is None
            time.sleep(0.02)
        run.kill()
    hold.unlink()
    assert machine.plan().codes("warnings") == ["unfinished-run"]
    assert machine.run("status").code == 1


def test_a_run_that_was_killed_before_its_check_is_undone_if_it_broke_pi(machine, old_pi):
    killed_in_the_check(machine, BROKEN)
    machine.declare(extensions=["new.js"], settings={"theme": "dark"})
    result = machine.run("--json")
    assert (result.code, result.json["status"], result.codes("errors")) == (2, "rolled-back", ["health-check"])
    assert "the flux capacitor is missing" in result.text
    assert snapshot(machine.agent) == {}
    assert machine.plan().codes("warnings") == []


def test_a_run_that_was_killed_before_its_check_is_checked_once(machine, old_pi):
    killed_in_the_check(machine, extension("new"))
    assert [machine.apply().err.count("Checking that pi starts") for _ in range(2)] == [1, 0]
    assert machine.run("status").code == 0


def test_a_rollback_settles_the_check_that_a_killed_run_owed(machine, old_pi):
    killed_in_the_check(machine, BROKEN)
    assert machine.run("rollback").code == 0
    assert machine.plan().codes("warnings") == []


def test_a_pi_that_leaves_at_once_without_an_error_has_not_started(machine, new_pi):
    machine.source("leave.js", "process.exit(0);\nexport default function () {}\n")
    machine.declare(extensions=["leave.js"])
    assert machine.run("--json").json["status"] == "rolled-back"
