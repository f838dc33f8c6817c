"""The example's playbook and role, under real ansible-core, on two hosts that are two homes on this machine."""

import hashlib
import json
import re
import subprocess
import sys
import venv
from importlib.util import find_spec

import pytest

from tests.support import tools
from tests.support.machine import RECONCILE, commit_all, snapshot, write

HOSTS = ("steady", "drifter")
SECRET = "a-key-for-the-gateway-0123456789"
PROFILE = """apiVersion: 1
settings: {theme: dark}
providers: {anthropic: {apiKey: {fromEnv: GATEWAY_KEY}}}
"""


class Fleet:
    def __init__(self, home):
        self.home, self.config = home, home / "config"
        write(self.config / "pi.yaml", PROFILE)
        write(self.config / "roles/quiet.yaml", "apiVersion: 1\nsettings: {quietStartup: true}\n")
        commit_all(self.config)
        hosts = {name: {"ansible_python_interpreter": str(self.python_in(name))} for name in HOSTS}
        variables = {
            "ansible_connection": "local",
            "ansible_pipelining": True,
            "pi_reconciler_source": str(tools.ROOT),
            "pi_reconciler_python": sys.executable,
            "pi_reconciler_repo": str(self.config),
            "pi_reconciler_environment": {"GATEWAY_KEY": SECRET},
        }
        hosts["drifter"]["pi_reconciler_source"] = tools.ROOT.as_uri()
        self.inventory = {"pi_machines": {"hosts": hosts, "vars": variables}}
        self.assign("steady", files=["pi.yaml", "roles/quiet.yaml"])

    def assign(self, host, **variables):
        self.inventory["pi_machines"]["hosts"][host] |= {f"pi_reconciler_{key}": at for key, at in variables.items()}
        write(self.home / "inventory.json", self.inventory)

    def python_in(self, host):
        """Stands in for a login: every module of this host runs with its own home.

        A module arrives on stdin with a zip of Ansible's library, which it would compile each time. Once `ansible` is
        imported, the same files come from the installed package, which has their bytecode.
        """
        (self.home / host).mkdir()
        command = f"{sys.executable} -c 'import ansible, sys; exec(sys.stdin.read())'"
        script = write(self.home / f"python-{host}", f"#!/bin/sh\nHOME={self.home / host} exec {command}\n")
        script.chmod(0o755)
        return script

    def begin_environment(self, host):
        """As an install that failed would leave it. Lending it our pip spares seconds, and the other host gets none."""
        folder = self.home / host / ".local/lib/pi-reconciler"
        venv.create(folder, symlinks=True)
        next(folder.glob("lib/*/site-packages")).joinpath("pip").symlink_to(
            find_spec("pip").submodule_search_locations[0]
        )
        (folder / "bin/pip").touch()

    def lend_installation(self, host):
        """As a whole install would leave it, but with the tests' own command."""
        group = self.inventory["pi_machines"]
        source = (group["vars"] | group["hosts"][host])["pi_reconciler_source"]
        folder = self.home / host / ".local/lib/pi-reconciler"
        write(folder / "installed-from", hashlib.sha256(source.encode()).hexdigest())
        for programs in (folder / "bin", self.home / host / ".local/bin"):
            programs.mkdir()
            (programs / "reconcile").symlink_to(RECONCILE)

    def settings(self, host):
        return self.home / host / ".pi/agent/settings.json"

    def play(self, *arguments):
        """Each host's verdict, from the recap."""
        command = ["ansible-playbook", "-i", "inventory.json", tools.ROOT / "examples/ansible/site.yaml", *arguments]
        finished = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        self.output = finished.stdout + finished.stderr
        print(self.output)
        assert SECRET not in self.output
        recap = re.findall(r"^(\w+) +: ok=\d+ +changed=(\d+) +unreachable=0 +failed=(\d+)", self.output, re.MULTILINE)
        assert (finished.returncode != 0) == any(failed != "0" for *_, failed in recap)
        return {
            host: " ".join(["changed"] * (changed != "0") + ["failed"] * (failed != "0")) or "ok"
            for host, changed, failed in recap
        }


@pytest.fixture
def fleet(real_tools, home, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    monkeypatch.setenv("ANSIBLE_MODULE_COMPRESSION", "ZIP_STORED")  # The modules cross no network.
    monkeypatch.setenv("ANSIBLE_REMOTE_TMP", str(home / "ansible-tmp"))  # Its default lies in the real home.
    # By default Ansible looks for a task's result a thousand times a second.
    monkeypatch.setenv(
        "ANSIBLE_CONFIG", str(write(home / "ansible.cfg", "[defaults]\ninternal_poll_interval = 0.02\n"))
    )
    return Fleet(home)


def test_one_play_changes_one_host_and_fails_on_the_other(fleet):
    for host in HOSTS:
        fleet.lend_installation(host)
    write(fleet.settings("drifter"), "{broken")
    assert fleet.play() == {"steady": "changed", "drifter": "failed"}
    assert json.loads(fleet.settings("steady").read_text()) == {"theme": "dark", "quietStartup": True}


@pytest.mark.long
@pytest.mark.starts_first
def test_changed_and_failed_are_told_truthfully(fleet, offline_pip):
    assert fleet.play("--check", "--limit", "steady") == {"steady": "changed"}
    assert not snapshot(fleet.home / "steady")

    fleet.begin_environment("drifter")
    assert fleet.play() == {"steady": "changed", "drifter": "changed"}
    for host in HOSTS:
        role = {"quietStartup": True} if host == "steady" else {}
        assert json.loads(fleet.settings(host).read_text()) == {"theme": "dark", **role}
        assert subprocess.run([fleet.home / host / ".local/bin/reconcile", "--version"]).returncode == 0

    drifted = write(fleet.settings("drifter"), '{"theme": "light", "mine": 1}')
    assert fleet.play("--check") == {"steady": "ok", "drifter": "changed"}
    assert "settings/theme" in fleet.output and "light" in drifted.read_text()
    fleet.assign("steady", files=["pi.yaml"])
    assert fleet.play() == {"steady": "changed", "drifter": "changed"}
    assert json.loads(fleet.settings("steady").read_text()) == {"theme": "dark"}
    assert drifted.read_text() == '{"theme": "dark", "mine": 1}'

    # One host has a file in the way, so nothing is done; the other lacks a secret, so the rest is.
    more = "templates: [{name: go, content: Go.}]\nfiles: {search.json: {merge: {key: {fromEnv: SEARCH_KEY}}}}\n"
    write(fleet.config / "pi.yaml", PROFILE + more)
    commit_all(fleet.config)
    write(drifted.parent / "prompts/go.md", "Mine.")
    assert fleet.play() == {"steady": "changed failed", "drifter": "failed"}
    assert "foreign-file" in fleet.output and "SEARCH_KEY" in fleet.output

    # One host leaves. On the other, a purge would lose the edit that was overwritten above, so it is refused.
    leaving = {"pi_reconciler_state": "absent", "pi_reconciler_uninstall_args": ["--purge"]}
    assert fleet.play("-e", json.dumps(leaving)) == {"steady": "changed", "drifter": "failed"}
    assert "only-copy" in fleet.output and (fleet.home / "drifter/.local/bin/reconcile").exists()
    left = [path for path, (_, content) in snapshot(fleet.home / "steady").items() if content is not None]
    assert [path for path in left if path.startswith((".pi/", ".local/")) or "pi-reconciler" in path] == []


def test_a_bare_package_name_is_refused(fleet):
    assert fleet.play("--check", "-e", "pi_reconciler_source=pi-reconciler") == dict.fromkeys(HOSTS, "failed")
    assert "never a package name" in fleet.output
