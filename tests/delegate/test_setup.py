import os

import pytest

from reconciler.delegate import gate, settings
from tests.support import tools


@pytest.fixture
def node_on_path(real_tools, home, monkeypatch):
    monkeypatch.setenv("PATH", os.pathsep.join([str(home / "npm-global/bin"), str(tools.node_bin()), os.defpath]))


def codes(outcome):
    return [notice["code"] for notice in outcome.data["errors"]]


def test_a_ready_machine_calls_no_model(either_pi, repo, model, delegate):
    outcome = delegate("setup", "--enable-review-gate", "--json")
    found = [outcome.data[name] for name in ("ready", "pi", "model", "review_gate")]
    assert (outcome.code, found, model.requests) == (0, [True, either_pi, "fake/fake-1", True], [])


def test_a_model_without_credentials_is_not_usable(new_pi, model, delegate):
    outcome = delegate("setup", "--model", "anthropic/claude-opus-4-5", "--json")
    assert (outcome.code, codes(outcome)) == (2, ["no-model"])


def test_a_missing_pi_is_installed_only_when_asked(node_on_path, home, delegate, registry):
    tools.publish_small_pi(registry)
    outcome = delegate("setup")
    assert (outcome.code, "setup --install" in outcome.err, (home / "npm-global/bin").exists()) == (2, True, False)

    outcome = delegate("setup", "--install", "--json")

    assert (outcome.data["pi"], codes(outcome)) == (tools.NEW_PI, ["no-model"])
    assert (home / "npm-global/bin/pi").exists()


def test_the_guard_is_set_without_pi_and_outside_the_repository(repo, git, delegate):
    assert delegate("setup", "--guard", "ask", "--guard-allow", "sudo apt *", "--guard-allow", "git clean *").code == 0
    data = delegate("setup", "--guard-allow", "sudo apt *", "--guard-remove", "git clean *", "--json").data
    assert (data["guard"], data["guard_allow"], data["sandbox"]) == ("ask", ["sudo apt *"], False)
    assert "  allows     sudo apt *" in delegate("setup").out
    assert git("status", "--porcelain", "--ignored") == ""


@pytest.mark.parametrize("option", ["--guard-allow=make && rm -rf build", "--guard-allow=", "--guard-remove=ls"])
def test_a_bad_pattern_changes_nothing(option, delegate):
    assert codes(delegate("setup", "--guard", "off", option, "--json")) == ["bad-pattern"]
    assert settings.load() == settings.Settings()


def test_a_pattern_is_the_same_however_it_is_quoted(delegate):
    delegate("setup", "--guard-allow", "rm -rf 'old é'", "--guard-allow", 'rm  -rf "old é"')
    assert settings.load().guard_allow == ("rm -rf 'old é'",)
    delegate("setup", "--guard-remove", r"rm -rf old\ é")
    assert settings.load().guard_allow == ()


def test_a_script_in_a_job_cannot_loosen_the_guard(delegate, monkeypatch):
    monkeypatch.setenv("RECONCILE_JOB", "5e1f00d1")
    assert codes(delegate("setup", "--guard", "off", "--json")) == ["loosens-guard"]


def test_setup_says_whether_the_sandbox_works(bubblewrap, delegate):
    assert "for --allow-bash (bubblewrap is available)" in delegate("setup").out
    data = delegate("setup", "--sandbox", "on", "--json").data
    assert (data["sandbox"], data["sandbox_available"]) == (True, True)


def test_a_missing_sandbox_is_a_problem_only_while_it_is_on(home, delegate, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    assert "sandbox-unavailable" in codes(delegate("setup", "--sandbox", "on", "--json"))
    outcome = delegate("setup", "--sandbox", "off")
    assert (outcome.code, "bwrap is not installed" in outcome.out) == (0, True)


def test_the_gate_needs_a_repository(delegate):
    assert codes(delegate("setup", "--enable-review-gate", "--json")) == ["not-a-repository"]


def test_the_gate_can_be_switched_off_where_nothing_works(repo, home, delegate, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    assert codes(delegate("setup", "--enable-review-gate", "--install", "--json")) == ["node-too-old", "pi-missing"]
    assert gate.is_enabled(str(repo))
    outcome = delegate("setup", "--disable-review-gate")
    assert (outcome.code, "review gate  off" in outcome.out, gate.is_enabled(str(repo))) == (0, True, False)
