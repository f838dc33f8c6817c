"""The conditions `user` and `percent`, and `extends` inside an overlay."""

import json

import pytest

from reconciler.disk import REAL
from reconciler.profile.loading import Machine, place_in_fleet
from reconciler.sections.registry import load_profile
from tests.support.machine import commit_all

PLACE = 71.56  # of the host build-1
ROLES = [{"when": {"user": ["backend-*"]}, "extends": ["roles/backend.yaml"], "settings": {"quietStartup": True}}]


@pytest.mark.parametrize("pattern", ["host-{}", "MBP-{:04}.corp.example.com", "laptop{:x}"])
def test_a_percentage_takes_its_share_of_the_hosts_and_a_larger_one_includes_it(machine, pattern):
    profile = machine.declare(overlays=[{"when": {"percent": share}} for share in (0, 10, 50, 100)])
    conditions = [layer.conditions[0] for layer in load_profile(REAL, [str(profile)], lambda _when: True).layers[1:]]
    hosts = [pattern.format(number) for number in range(2000)]
    none, tenth, half, every = ({host for host in hosts if Machine(host, "linux", "").matches(w)} for w in conditions)
    assert 160 <= len(tenth) <= 240 and 900 <= len(half) <= 1100
    assert tenth < half and (none, every) == (set(), set(hosts))


def test_a_host_keeps_its_place_in_every_release_and_on_every_network(machine):
    assert {place_in_fleet(name) for name in ("build-1", "Build-1.local", "build-1.example.com")} == {PLACE}
    machine.declare(overlays=[{"when": {"percent": int(PLACE) + 1}, "settings": {"theme": "dark"}}])
    assert machine.plan("--host", "build-1").actions == {"settings/theme": "create"}
    machine.declare(overlays=[{"when": {"percent": int(PLACE)}, "settings": {"theme": "dark"}}])
    assert machine.plan("--host", "build-1").actions == {}


@pytest.mark.parametrize(("percent", "said"), [("10%", "expected a number"), (101, "100"), (True, "expected a number")])
def test_a_percentage_is_a_number_up_to_100(machine, percent, said):
    machine.declare(overlays=[{"when": {"percent": percent}}])
    result = machine.run("validate")
    assert result.code == 2 and said in result.text


def test_a_role_lies_between_the_file_and_its_overlay_and_the_user_is_remembered(machine, monkeypatch):
    monkeypatch.setenv("USER", "designer")
    machine.declare(file="roles/backend.yaml", settings={"theme": "light", "quietStartup": False})
    machine.apply(settings={"theme": "dark"}, overlays=ROLES)
    assert machine.read() == {"theme": "dark"}

    machine.apply("--user", "backend-7")
    assert machine.read() == {"theme": "light", "quietStartup": True}
    assert (machine.run("--check").code, machine.run("status").code) == (0, 0)

    ledger = json.loads((machine.state / "ledger.json").read_text())
    del ledger["selection"]["user"]  # as the last release wrote it
    (machine.state / "ledger.json").write_text(json.dumps(ledger))
    assert machine.run("--check").code == 1
    monkeypatch.setenv("USER", "backend-2")
    assert machine.run("--check").code == 0


def test_validate_checks_the_overlays_of_other_users_and_rings_and_those_inside_a_role(machine):
    nested = [{"when": {"host": "gpu-1", "percent": 0}, "skills": ["nested/*"]}]
    machine.declare(file="roles/backend.yaml", skills=["role/*"], overlays=nested)
    machine.declare(overlays=[*ROLES, {"when": {"percent": 0.01}, "skills": ["ring/*"]}])
    errors = machine.run("validate", "--json").json["errors"]
    assert sorted(error["message"].split()[0] for error in errors) == ["nested/*", "ring/*", "role/*"]
    assert machine.run("validate", "--user", "designer", "--host", "build-1").code == 0

    (machine.folder / "roles/backend.yaml").unlink()
    assert "roles/backend.yaml does not exist" in machine.run("validate").text


def test_an_edit_to_another_users_role_does_not_pass_for_no_change(machine):
    machine.declare(file="roles/backend.yaml", settings={"theme": "light"})
    machine.declare(overlays=ROLES)
    commit_all(machine.folder)
    assert machine.plan("--against", "HEAD").codes("warnings") == []
    machine.declare(file="roles/backend.yaml", settings={"theme": "dark"})
    assert machine.plan("--against", "HEAD").codes("warnings") == ["other-machines"]
    assert machine.plan("--against", "HEAD", "--user", "backend-1").actions == {"settings/theme": "update"}
