import json
import subprocess

from reconciler import __version__
from tests.drift.support import until
from tests.support.machine import commit_all


def test_a_report_follows_the_machine_and_quotes_no_value(machine):
    assert (machine.run("report").code, machine.run("report").json["state"]) == (0, "error")
    machine.declare(settings={"theme": "value-one", "shellPath": "/value-two"})
    applied = commit_all(machine.folder)
    machine.put("pi.local.yaml", "apiVersion: 1\nsettings: {shellPath: /value-three}\n")
    machine.apply("--repo", machine.folder, "--ref", "main", "--host", "desk-7")
    report = machine.run("report", "--json").json
    assert report.pop("user") and report.pop("lastApply").endswith("+00:00") and report.pop("lastFetch")
    assert report == {
        "format": 1,
        "host": "desk-7",
        "versions": {"pi": None, "reconciler": __version__},
        "repo": str(machine.folder),
        "ref": "main",
        "appliedCommit": applied,
        "newestCommit": applied,
        "state": "in-sync",
        "reasons": [],
        "overrides": ["settings/shellPath"],
        "violations": [],
    }

    def state():
        results = [machine.run("report", "--format", form) for form in ("json", "prometheus")]
        assert all(result.code == 0 and "value-" not in result.text for result in results)
        assert results[0].json["reasons"] and f'state="{results[0].json["state"]}"}} 1' in results[1].out
        return results[0].json["state"]

    machine.put("pi.local.yaml", "apiVersion: 1\nsettings: {shellPath: /value-four}\n")
    assert state() == "pending"
    machine.edit(theme="value-five")
    assert state() == "drifted"
    newest = commit_all(machine.folder)
    assert machine.run("report").json["newestCommit"] == applied  # It has not asked the remote.
    machine.plan("--repo", machine.folder)
    assert state() == "behind" and machine.run("report").json["newestCommit"] == newest
    machine.run("rollback", "--force")
    assert state() == "paused"
    machine.put("pi.local.yaml", "apiVersion: value-six\n")
    assert state() == "error"


def test_watch_reports_at_the_start_and_on_a_change_and_a_hanging_command_stops_nothing(machine, watch, tmp_path):
    machine.apply(settings={"theme": "dark"})
    log, pid = tmp_path / "log", tmp_path / "pid"
    observer = watch("--report", f"cat >> {log}; exit 3")
    until(log.exists, observer.said, 120)
    machine.edit(theme="light")
    until(lambda: log.read_text().count("\n") == 2, observer.said)
    assert [json.loads(line)["state"] for line in log.read_text().splitlines()] == ["in-sync", "drifted"]
    assert observer.stop() == 0 and observer.said().count("--report command failed: exit status 3") == 1

    healer = watch("--heal", "--json", "--report", f"echo $$ > {pid}; exec sleep 200")
    healer.expect("applied")
    until(lambda: pid.exists() and pid.read_text())
    machine.edit(theme="light")
    healer.expect("applied")
    assert healer.stop() == 0
    assert "sleep 200" not in subprocess.getoutput(f"ps -o args= -p {pid.read_text()}")


def test_a_report_goes_out_every_interval_though_nothing_changes(machine, watch, tmp_path):
    machine.apply(settings={"theme": "dark"})
    log = tmp_path / "log"
    watcher = watch("--interval", "0.3", "--report", f"cat >> {log}", "--report-format", "prometheus")
    until(lambda: log.exists() and log.read_text().count('state="in-sync"} 1') >= 3, watcher.said, 120)


def test_options_that_contradict_each_other(machine):
    assert "goes with --report" in machine.run("watch", "--report-format", "json").text
    assert machine.run("report", "--json", "--format", "prometheus").code == 2
