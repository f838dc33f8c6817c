"""No test reaches a real service manager: `systemctl` and `launchctl` are scripts that keep a log."""

import json
import os
import plistlib
import subprocess
import sys
from pathlib import Path

import pytest

from reconciler.drift import service
from tests.support import tools
from tests.support.machine import write

AWKWARD = """say "it's 100%h $HOME ${X}" \\ ; é <&>\nExecStartPre=/bin/false\t"""
MANAGER = """#!/bin/sh
echo "$*" >> "$HOME/calls"
[ -s "$HOME/refuse" ] && echo "Failed to connect to bus" >&2 && exit 1
case "$*" in
  *restart*|bootstrap*) echo yes > "$HOME/running";;
  *disable*|bootout*) : > "$HOME/running";;
  *is-active*|print*) [ -s "$HOME/running" ] && echo "\tstate = running";;
esac
"""


@pytest.fixture(autouse=True)
def managers(machine, monkeypatch):
    for name in ("systemctl", "launchctl"):
        write(machine.home / "bin" / name, MANAGER).chmod(0o755)
    monkeypatch.setenv("PATH", str(machine.home / "bin"))
    machine.declare(settings={"theme": "dark"})


def as_systemd_reads(unit, folder):
    """The words of the command and the variables, from the dump that `verify` makes of a unit that it accepts."""
    path = write(folder / "checked.service", unit)
    analyze, env = tools.systemd_analyze()
    command = [analyze, "--user", "--man=no", "--generators=no", "verify", str(path)]
    env |= {"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)}
    checked = subprocess.run(command, env=env, capture_output=True, text=True)
    assert checked.returncode == 0 and "checked.service" not in checked.stderr, checked.stderr
    dump = subprocess.run(command, env=env | {"SYSTEMD_LOG_LEVEL": "debug"}, capture_output=True, text=True).stdout
    assert dump.count("Command Line: ") == 1
    return dump.partition("Command Line: ")[2].partition("\n")[0], dump


@pytest.mark.real_tools
@pytest.mark.skipif(sys.platform != "linux", reason="systemd runs only on Linux")
def test_systemd_reads_users_text_as_text(machine, monkeypatch, tmp_path):
    monkeypatch.setenv("RECONCILE_PI", AWKWARD)
    unit = machine.run("service", "install", "--print", "--heal", "--interval=2m", "--notify", AWKWARD).out
    line, dump = as_systemd_reads(unit, tmp_path)
    # The dump quotes as a shell does. `$$` becomes `$` when the command is run.
    notify = r'''"--notify=say \"it's 100%h \$\$HOME \$\${X}\" \\ ; é <&>\nExecStartPre=/bin/false\t"'''
    places = f"--agent-dir={machine.agent} --file={machine.folder}/pi.yaml"
    assert line.endswith(f"-m reconciler watch --heal {places} --interval=120 {notify}")
    assert f"Environment: RECONCILE_PI={AWKWARD}\n" in dump
    assert not (machine.home / "calls").exists() and not (machine.home / ".config").exists()


@pytest.mark.real_tools
@pytest.mark.skipif(sys.platform != "linux", reason="systemd runs only on Linux")
@pytest.mark.parametrize("folder", ["my tools 100%", "o'brien $x"])
def test_systemd_finds_a_program_in_an_awkward_folder(tmp_path, folder):
    program = write(tmp_path / folder / "python", "#!/bin/sh\n")
    program.chmod(0o755)
    assert as_systemd_reads(service.systemd_unit([str(program), "watch"], {}), tmp_path)[0].endswith('/python" watch')


def test_the_launchd_agent_holds_a_command_that_heals_and_no_secret(machine, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "abcdefgh12345678")
    text = machine.run("service", "--print", "--os", "darwin", "--heal", "--notify", f"#{AWKWARD}").out
    agent = plistlib.loads(text.encode())
    assert agent["ProgramArguments"][-1] == f"--notify=#{AWKWARD}" and agent["RunAtLoad"]
    assert set(agent["EnvironmentVariables"]) == {"HOME", "PATH"}
    command, env = agent["ProgramArguments"][:-1], agent["EnvironmentVariables"]
    with subprocess.Popen(command, env=env, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        try:
            assert b"Applied" in process.stdout.readline()
        finally:
            process.terminate()
    assert machine.read() == {"theme": "dark"}
    refused = machine.run("service", "--print", "--os", "darwin", "--notify", "a\rb")
    assert refused.code == 2 and "control character" in refused.err


@pytest.mark.parametrize(
    ("system", "unit", "start"),
    [
        ("linux", ".config/systemd/user/pi-reconciler.service", "--user enable pi-reconciler.service"),
        ("darwin", "Library/LaunchAgents/local.pi-reconciler.plist", f"bootstrap gui/{os.getuid()} "),
    ],
)
def test_install_status_and_uninstall(machine, monkeypatch, system, unit, start):
    def state(*arguments):
        answer = machine.run("service", *arguments, "--json").json
        return answer["installed"], answer["running"]

    path = machine.home / unit
    assert state("status") == (False, False)
    monkeypatch.setattr(sys, "platform", system)
    assert state("install") == state("install", "--heal") == state("status") == (True, True)
    assert "--heal" in path.read_text() and path.stat().st_mode & 0o777 == 0o600
    assert start in (machine.home / "calls").read_text()
    assert state("status", "--agent-dir", "other") == (False, False)
    assert "stopped and removed" in machine.run("service", "uninstall").out
    assert not path.exists() and (machine.home / "running").read_text() == ""
    assert "not installed" in machine.run("service", "uninstall").out

    path.write_text("mine")
    for action in ("install", "uninstall"):
        assert machine.run("service", action, "--json").codes("errors") == ["foreign-unit"]
    assert path.read_text() == "mine"


def test_a_manager_that_refuses_is_an_error_and_the_unit_can_still_be_removed(machine):
    write(machine.home / "refuse", "yes")
    result = machine.run("service", "install")
    assert result.code == 2 and "Failed to connect to bus" in result.err
    path = Path(machine.run("service", "status", "--json").json["path"])
    assert "but not running" in machine.run("service", "status").out
    assert machine.run("service", "uninstall").code == 0 and not path.exists()


def test_a_service_that_could_never_heal_is_not_installed(machine):
    machine.apply("-f", machine.declare(settings={"theme": "dusk"}, file="other.yaml"))
    assert machine.run("service", "install", "--heal", "--json").codes("errors") == ["other-profile"]
    assert not (machine.home / "calls").exists()


def test_beside_a_projects_profile_the_service_follows_the_last_applied_one(machine):
    machine.apply("-f", machine.declare(settings={"theme": "dusk"}, file="other.yaml"))
    machine.declare(scope="project")
    result = machine.run("service", "--print", "--heal")
    assert (result.code, "--heal" in result.out, "--file" in result.out) == (0, True, False)


def test_a_token_in_the_url_is_not_printed(machine):
    answer = machine.run("service", "--print", "--json", "--repo", "https://me:hunter2hunter2@example.invalid/pi.git")
    assert "example.invalid" in answer.json["unit"] and "hunter2" not in json.dumps(answer.json)


@pytest.mark.parametrize("words", ["", "status --heal", "uninstall --print", "install --os darwin"])
def test_options_that_would_be_ignored_are_refused(machine, words):
    assert machine.run("service", "--json", *words.split()).codes("errors") == ["usage"]


def test_the_unit_finds_node_and_settings_after_this_shell_is_gone(machine, monkeypatch):
    version = machine.home / "fnm/node-versions/v22/installation"
    (version / "bin").mkdir(parents=True)
    alias, of_this_shell = machine.home / "fnm/default", machine.home / "fnm_multishell_123"
    alias.symlink_to(version)
    of_this_shell.symlink_to(alias)
    monkeypatch.setenv("PATH", f"{of_this_shell}/bin")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(machine.home / "config"))
    machine.apply(settings={"theme": "dark"})
    unit = machine.run("service", "--print").out
    assert f"PATH={of_this_shell}/bin:{alias}/bin:{version}/bin\n" in unit
    assert f"XDG_CONFIG_HOME={machine.home}/config\n" in unit
