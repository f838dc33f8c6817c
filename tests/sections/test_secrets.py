import json
import stat
import subprocess

import pytest

from tests.support.machine import commit_all, write


def gateway(key):
    return {"g": {"api": "openai-chat", "baseUrl": "http://g.test", "apiKey": key, "models": ["a"]}}


def key_as_pi_reads_it(machine):
    command = machine.read("models.json")["providers"]["g"]["apiKey"]
    assert command.startswith('!cat "$HOME/')
    return subprocess.run(command[1:], shell=True, capture_output=True, text=True).stdout


def test_a_key_file_is_private_refreshed_by_an_apply_and_drift_only_when_missing(machine, monkeypatch):
    monkeypatch.setenv("KEY", "first")
    machine.apply(providers=gateway({"fromEnv": "KEY"}))
    (key_file,) = (machine.state / "keys").iterdir()
    assert (stat.S_IMODE(key_file.stat().st_mode), key_as_pi_reads_it(machine)) == (0o600, "first")
    monkeypatch.setenv("KEY", "second")
    assert machine.run("--check").code == 0
    machine.apply()
    monkeypatch.delenv("KEY")
    machine.apply()
    assert key_as_pi_reads_it(machine) == "second"
    key_file.unlink()
    assert machine.run("--check").code == 1


def test_a_path_stays_text_in_the_command(machine):
    write(machine.home / 'a "b" $(c) `d` é/key', "secret")
    machine.apply(providers=gateway({"fromFile": '~/a "b" $(c) `d` é/key'}))
    assert key_as_pi_reads_it(machine) == "secret"


def test_a_missing_secret_leaves_a_working_key_and_ends_partial(machine):
    machine.put("models.json", {"providers": {"g": {"baseUrl": "http://g.test", "apiKey": "$WORKS"}}})
    machine.declare(providers=gateway({"fromEnv": "KEY", "hint": "ask the platform team"}), settings={"theme": "dark"})
    result = machine.run("--json")
    assert (result.code, result.json["status"]) == (2, "partial")
    assert [error["hint"] for error in result.json["errors"]] == ["ask the platform team"]
    assert [change["address"] for change in result.json["changes"] if not change["done"]] == [
        "providers/g/apiKey",
        "providers/g/apiKey/keyFile",
    ]
    assert (machine.read(), machine.read("models.json")["providers"]["g"]["apiKey"]) == ({"theme": "dark"}, "$WORKS")


def test_a_merged_secret_makes_its_file_private_and_never_goes_into_git(machine, monkeypatch):
    monkeypatch.setenv("KEY", "short")
    target = write(machine.home / "dotfiles/search.json", "{}")
    result = machine.apply(files={"~/dotfiles/search.json": {"merge": {"exa": {"login": {"fromEnv": "KEY"}}}}})
    assert "short" not in result.text
    target.chmod(0o644)
    machine.apply()
    assert (json.loads(target.read_text()), stat.S_IMODE(target.stat().st_mode)) == ({"exa": {"login": "short"}}, 0o600)
    commit_all(target.parent)
    assert machine.run("--json").codes("errors") == ["tracked-secret"]


@pytest.mark.parametrize("is_empty", [False, True])
def test_a_key_that_works_stays_until_its_file_is_there(machine, is_empty):
    machine.put("models.json", {"providers": {"openai": {"apiKey": "working"}}})
    if is_empty:
        machine.source("key", "")
    machine.declare(providers={"openai": {"apiKey": {"fromFile": "key"}}})
    assert machine.run("--json").codes("errors") == ["missing-secret"]
    assert machine.read("models.json")["providers"]["openai"] == {"apiKey": "working"}
    machine.source("key", "newer")
    assert machine.apply().actions == {"providers/openai/apiKey": "update"}
