"""Laptops that nobody touches, seen through the monitoring in examples/fleet."""

import json
import os
import plistlib
import subprocess
import time

import pytest

from tests.drift.support import Watch
from tests.fleet.monitoring import EXAMPLE, Monitoring, promtool
from tests.support.effort import cases
from tests.support.machine import commit_all

HOSTS = {f"laptop-{number}" for number in range(max(cases(5), 2))}


@pytest.fixture
def monitoring(real_tools, tmp_path):
    with Monitoring(tmp_path, silent_after=12) as started:
        started.start()
        yield started


@pytest.fixture
def enrol(machine, monitoring, monkeypatch):
    """Gives a new home the profile, and starts there the very command that the example's service runs."""
    watchers = []

    def start(host):
        home = machine.home / host
        home.mkdir()
        with monkeypatch.context() as patch:
            patch.setenv("HOME", str(home))
            patch.chdir(home)
            assert machine.run("--repo", machine.folder, "--host", host).code == 0
            script = [EXAMPLE / "install-service.sh", machine.folder, f"http://{monitoring.pushgateway}"]
            options = ["--interval=5s", "--print", "--os=darwin"]
            unit = subprocess.check_output([*script, *options], env=os.environ | {"INSTANCE": host})
            command = plistlib.loads(unit)["ProgramArguments"]
            watchers.append(Watch(home, command[command.index("watch") + 1 :]))
        return watchers[-1]

    yield start
    for watcher in watchers:
        watcher.process.terminate()
    assert [watcher.process.wait(60) for watcher in watchers] == [0] * len(watchers)


@pytest.mark.starts_first
def test_all_homes_get_a_good_commit_a_broken_one_and_its_fix(machine, monitoring, enrol, new_pi):
    def publish(theme, **sections):
        machine.declare(settings={"theme": theme}, **sections)
        return commit_all(machine.folder)

    def wait_for(hosts, expression):
        deadline = time.monotonic() + 240
        while monitoring.hosts(expression) != hosts:
            assert time.monotonic() < deadline, "\n".join([expression, *(each.said() for each in watchers.values())])
            time.sleep(0.3)

    def themes():
        return {json.loads((machine.home / host / ".pi/agent/settings.json").read_text())["theme"] for host in HOSTS}

    publish("light")
    watchers = {host: enrol(host) for host in sorted(HOSTS)}
    good = publish("dark")
    wait_for(HOSTS, f'pi_reconciler_info{{applied_commit="{good}", reasons=""}}')

    machine.source("tool.ts", "export default function (\n")
    broken = publish("dusk", extensions=["tool.ts"])
    why = 'reasons=~".*failed the health check"'
    wait_for(HOSTS, f'pi_reconciler_info{{applied_commit="{good}", newest_commit="{broken}", {why}}}')
    assert monitoring.hosts('pi_reconciler_state{state="behind"} == 1') == HOSTS and themes() == {"dark"}
    wait_for(HOSTS, 'ALERTS{alertname="PiBehind", alertstate="firing"}')
    for panel in json.loads((EXAMPLE / "dashboard.json").read_text())["panels"]:
        assert monitoring.query(panel["targets"][0]["expr"]), panel["title"]

    machine.source("tool.ts", "export default function () {}\n")
    fix = publish("dusk", extensions=["tool.ts"])
    wait_for(HOSTS, f'pi_reconciler_info{{applied_commit="{fix}", reasons=""}}')
    assert monitoring.hosts('pi_reconciler_state{state="in-sync"} == 1') == HOSTS and themes() == {"dusk"}
    assert [watcher.said().count("Rolled back") for watcher in watchers.values()] == [1] * len(HOSTS)

    assert watchers["laptop-1"].stop() == 0
    wait_for({"laptop-1"}, 'ALERTS{alertstate="firing"} and on (host) ALERTS{alertname="PiSilent"}')


def test_promtool_accepts_the_example_and_a_report_with_awkward_names(machine, real_tools):
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "alerts.test.yml")
    machine.apply("--host", 'a "b" \\ \n\x1b \udcff é', settings={"theme": "dark"})
    promtool("check", "metrics", stdin=machine.spawn("report", "--format", "prometheus").out)
