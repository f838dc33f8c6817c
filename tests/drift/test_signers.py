"""`--signers`, with real keys and signatures."""

import subprocess

import pytest

from tests.drift.support import codes
from tests.support.machine import commit_all, git, write


class Team:
    """A config repository, two keys, and a signers file that lists the first."""

    def __init__(self, machine):
        self.machine, self.home, self.repo = machine, machine.home, machine.home / "config"
        for name in ("release", "other"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.home / name], check=True)
        self.signers = self.trust("release")

    def entry(self, key):
        return f"{key}@example.com {(self.home / f'{key}.pub').read_text()}"

    def trust(self, key):
        return write(self.home / "allowed signers", self.entry(key))

    def git_as(self, key, *arguments):
        git(self.repo, "-c", "gpg.format=ssh", "-c", f"user.signingKey={self.home / key}", *arguments)

    def publish(self, theme, key=None):
        write(self.repo / "pi.yaml", f"apiVersion: 1\nsettings: {{theme: {theme}}}\n")
        commit_all(self.repo)
        if key:
            self.git_as(key, "commit", "--amend", "--no-edit", "--allow-empty", "-S")

    def apply(self, *arguments):
        return self.machine.run("--json", "--repo", self.repo, "--signers", self.signers, *arguments)


@pytest.fixture
def team(machine):
    return Team(machine)


def test_only_a_listed_key_is_taken_and_the_file_is_remembered(machine, team):
    team.publish("dark", "release")
    assert team.apply().code == 0
    for key in (None, "other"):
        team.publish("light", key)
        for arguments in ([], ["--dry-run"], ["--repo", team.repo, "-f", "pi.yaml", "--switch"]):
            result = machine.run("--json", *arguments)
            assert (result.code, result.codes("errors"), machine.read()) == (2, ["unsigned"], {"theme": "dark"})
    assert machine.run("--signers", "").code == 2
    assert machine.run("--signers", "none").code == 0 and machine.read() == {"theme": "light"}
    team.publish("dusk")
    assert machine.run().code == 0


def test_a_signed_tag_vouches_for_its_own_commit(machine, team):
    team.publish("dark")
    team.git_as("release", "tag", "-sm", "one", "signed")
    team.publish("light")
    team.git_as("other", "tag", "-sm", "two", "foreign")
    git(team.repo, "tag", "-am", "two", "annotated")
    git(team.repo, "tag", "plain")
    assert team.apply("--ref", "signed").code == 0
    for ref in ("foreign", "annotated", "plain", "main"):
        assert team.apply("--ref", ref).codes("errors") == ["unsigned"]
    assert machine.read() == {"theme": "dark"}


def test_a_rollback_keeps_the_signers(machine, team):
    for theme in ("dark", "dusk"):
        team.publish(theme, "release")
        machine.apply("--repo", team.repo)
    assert team.apply().code == 0 and machine.run("rollback").code == 0
    team.publish("light")
    assert machine.run("--json").codes("errors") == ["unsigned"]


def test_a_signers_file_as_people_save_it_and_bad_ones(machine, team):
    team.publish("dark", "release")
    entry = team.entry("release")
    bad = {"lists no signer": entry.partition(" ")[2], "no signer": f"# {entry}", "limit": "#" * (2 << 20)}
    for message, content in bad.items():
        write(team.signers, content)
        result = team.apply()
        assert result.codes("errors") == ["signers"] and message in result.text
    team.signers.unlink()
    for command in ([], ["watch"], ["service", "--print"]):
        result = machine.run(*command, "--repo", team.repo, "--signers", team.signers)
        assert result.code == 2 and "is missing" in result.text
    assert "goes with --repo" in machine.run("-f", team.repo, "--signers", team.signers).text
    assert not machine.agent.exists()
    with_options = entry.replace(" ", ' namespaces="git" ', 1)
    for content in (f"\ufeff# Keys\r\n\r\n{entry.strip()}\r\n", f"\ufeff{entry}", with_options.strip()):
        write(team.signers, content)
        assert team.apply("--dry-run").code == 0, content


def test_a_key_is_rotated_through_the_profile_itself(machine, team):
    def publish(signed_by, *trusted):
        write(team.repo / "allowed_signers", "".join(map(team.entry, trusted)))
        write(team.repo / "pi.yaml", "apiVersion: 1\nfiles: {~/allowed signers: {source: allowed_signers}}\n")
        commit_all(team.repo)
        team.git_as(signed_by, "commit", "--amend", "--no-edit", "--allow-empty", "-S")

    publish("release", "release")
    assert team.apply().code == 0
    for step in (("release", "release", "other"), ("other", "other")):
        publish(*step)
        assert machine.run().code == 0
    publish("release", "release")
    assert machine.run("--json").codes("errors") == ["unsigned"]


def test_watch_stays_on_the_last_signed_commit_and_heals_to_it(machine, team, watch):
    team.publish("dark", "release")
    watcher = watch("--heal", "--json", "--repo", team.repo, "--signers", team.signers, "--interval", "1s")
    watcher.expect("applied")
    team.publish("light")
    assert "unsigned" in codes(watcher.expect("pending", "broken-commit"))
    assert "is not signed by a trusted key" in machine.run("status").out
    team.trust("other")
    machine.edit(theme="mine")
    watcher.expect("applied")
    assert machine.read() == {"theme": "dark"}
    team.publish("dusk", "other")
    assert watcher.expect("applied")["state"] == "in-sync"


def test_a_service_gets_every_option_of_watch(machine, team, monkeypatch):
    monkeypatch.chdir(machine.home)
    options = ["--locked", "--strict", "--report=cat", "--report-format=prometheus"]
    unit = machine.run("service", "--print", "--repo", team.repo, "--signers", team.signers.name, *options).out
    assert all(option in unit for option in [*options, f"--signers={team.signers}"])
