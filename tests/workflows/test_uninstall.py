import os
from pathlib import Path

import pytest

from reconciler.system import folders
from tests.support import tools
from tests.support.machine import commit_all, git, skill_text, snapshot, write

KEYS = {"GATEWAY_KEY": "first-key-0123456789", "SEARCH_KEY": "search-key-0123456789"}
ROTATED = "second-key-0123456789"
GATEWAY = {"api": "openai-chat", "baseUrl": "https://acme.example.com", "apiKey": {"fromEnv": "GATEWAY_KEY"}}


@pytest.fixture(autouse=True)
def service_manager(monkeypatch, tmp_path):
    """No test reaches a real one."""
    for name in ("systemctl", "launchctl"):
        script = '#!/bin/sh\necho "$*" >> "$0.calls"\ncase "$*" in *is-active*|print*) exit 1;; esac\n'
        write(tmp_path / "bin" / name, script).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")


def files_of(folder):
    return {path: found for path, found in snapshot(folder).items() if found[1] is not None}


def kept(result):
    return {each["address"]: each["code"] for each in result.json["kept"] if each["address"]}


def test_a_purge_leaves_the_users_files_and_names_all_else_that_stays(machine, monkeypatch, tmp_path):
    config = tmp_path / "config"
    for name in ("review", "edited", "shared"):
        write(config / f"skills/{name}/SKILL.md", skill_text(name, "The acme way."))
    write(config / "kit/package.json", {"name": "acme-kit"})
    write(config / "settings.json", {"theme": "acme", "editorPaddingX": 2})
    profile = {
        "apiVersion": 1,
        "prune": True,
        "import": ["settings.json"],
        "providers": {"gateway": GATEWAY | {"models": ["big"]}},
        "skills": ["skills/*"],
        "templates": [{"name": "standup", "content": "acme standup"}, {"name": "hello", "content": "acme hello"}],
        "packages": ["./kit"],
        "instructions": {"agents": [{"content": "Follow acme's rules."}], "block": True},
        "files": {"~/search.json": {"merge": {"key": {"fromEnv": "SEARCH_KEY"}}}},
        "ownership": {"templates/hello": "default", "files/~/search.json": "default"},
    }
    write(config / "pi.yaml", profile)
    commit_all(config)
    machine.put("settings.json", '{\n\t"theme": "light",\n\t"editorPaddingX": 2\n}\n')
    machine.put("models.json", '// mine\n{"providers": {"openai": {"baseUrl": "https://mine.example.com"}}}')
    machine.put("auth.json", {"openai": {"type": "api_key", "key": "my-own-key"}})
    machine.put("AGENTS.md", "My rules.\n")
    machine.put("prompts/standup.md", "My standup.")
    machine.put("skills/shared/SKILL.md", skill_text("shared", "The acme way."))
    write(machine.home / "search.json", '{"provider": "mine"}').chmod(0o600)
    before = files_of(machine.home)

    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    machine.apply("--repo", config, "--force", "--no-health-check")
    monkeypatch.setenv("GATEWAY_KEY", ROTATED)
    machine.apply()
    assert machine.run("service", "install", "--heal").code == 0
    machine.put("skills/edited/SKILL.md", skill_text("edited", "The acme way, and mine."))
    (config / "pi.yaml").unlink()  # Leaving needs no profile.

    installed = snapshot(machine.home)
    planned = machine.run("uninstall", "--purge", "--dry-run", "--json")
    assert (planned.code, planned.json["status"], snapshot(machine.home)) == (0, "pending", installed)
    result = machine.run("uninstall", "--purge", "--json")
    assert (result.code, result.json["status"], result.json["removed"]) == (0, "applied", planned.json["removed"])
    assert [each["kind"] for each in result.json["removed"]] == ["service", "keys", "cache", "state"]
    assert kept(result) == {
        "skills/edited": "edited-since",
        "skills/shared": "adopted",
        "settings/editorPaddingX": "adopted",
        "templates/hello": "default",
    }

    after = files_of(machine.home)
    assert {path: after.get(path) for path in before} == before
    assert after.keys() - before.keys() == {".pi/agent/skills/edited/SKILL.md", ".pi/agent/prompts/hello.md"}
    assert not any(key in str(after) + result.text + planned.text for key in (*KEYS.values(), ROTATED))
    assert not any("pi-reconciler" in path for path in snapshot(machine.home))

    purged = snapshot(machine.home)
    assert "nothing to uninstall" in machine.run("uninstall", "--purge").text and snapshot(machine.home) == purged


def test_without_purge_the_history_stays_and_can_bring_it_all_back(machine, monkeypatch):
    monkeypatch.setenv("GATEWAY_KEY", ROTATED)
    machine.apply(providers={"gateway": GATEWAY}, templates=[{"name": "go", "content": "Go."}])
    applied = snapshot(machine.agent)
    result = machine.run("uninstall")
    assert result.code == 0 and "Stays" in result.text and "--purge" in result.text
    assert not files_of(machine.home / ".pi") and not (machine.state / "keys").exists()
    assert "no profile has been applied" in machine.run("status").text

    assert machine.run("rollback").code == 0
    assert snapshot(machine.agent) == applied and machine.run("--check").code == 0


def test_a_purge_that_would_lose_something_of_the_users_lists_it_and_needs_force(machine):
    machine.put("skills/mine/SKILL.md", skill_text("mine"))
    machine.put("settings.json", {"theme": "light"})
    machine.apply(
        settings={"theme": "dark"}, templates=[{"name": "go", "content": "Go."}], ownership={"skills": "exact"}
    )
    machine.put("prompts/go.md", "My edit, which the next apply overwrites.")
    machine.apply()
    installed = snapshot(machine.home)
    for arguments in (["--dry-run"], []):
        refused = machine.run("uninstall", "--purge", "--json", *arguments)
        assert [each["address"] for each in refused.json["conflicts"]] == ["skills/mine", "templates/go"]
        assert (refused.code, snapshot(machine.home)) == (2, installed)

    assert machine.run("uninstall").code == 0
    assert machine.run("uninstall", "--purge").code == 2
    assert machine.run("uninstall", "--purge", "--force").code == 0
    assert machine.read() == {"theme": "light"} and not machine.state.exists()


def test_packages_go_but_not_the_users_own_or_a_clone_with_their_work(machine, registry, old_pi):
    for name in ("acme-kit", "mine"):
        registry.publish(name, "1.0.0")
    for name in ("tools", "edited"):
        write(machine.home / f"upstream/{name}/prompts/go.md", "Go.")
        commit_all(machine.home / "upstream" / name)
    git(
        machine.home,
        "config",
        "--global",
        f"url.{machine.home}/upstream/.insteadOf",
        "https://git.example.invalid/acme/",
    )
    machine.put("npm/package.json", {"dependencies": {"mine": "1.0.0"}})
    machine.put("settings.json", {"packages": ["npm:mine@1.0.0"]})
    clones = [f"git:git.example.invalid/acme/{name}" for name in ("tools", "edited")]
    machine.apply("--no-health-check", packages=["npm:acme-kit@1.0.0", *clones])
    machine.put("git/git.example.invalid/acme/edited/prompts/go.md", "Go, my way.")
    machine.put("git/git.example.invalid/acme/tools/.git/info/exclude", ".env\n")
    ignored = machine.put("git/git.example.invalid/acme/tools/.env", "MINE=1\n")

    refused = machine.run("uninstall", "--purge", "--json")
    assert (refused.code, refused.codes("conflicts"), ignored.exists()) == (2, ["only-copy"], True)
    ignored.unlink()
    result = machine.run("uninstall", "--purge", "--json")
    assert result.code == 0 and result.codes("kept") == ["edited-since", "npm-cache"]
    assert machine.read() == {"packages": ["npm:mine@1.0.0", clones[1]]}
    assert (machine.agent / "npm/node_modules/mine/package.json").exists()
    assert "acme-kit" not in str(snapshot(machine.agent))
    assert os.listdir(machine.agent / "git/git.example.invalid/acme") == ["edited"]


def test_what_another_agent_directory_uses_stays_until_that_leaves_too(machine, real_tools, monkeypatch):
    """The release is real, and is lent to this home through links inside its own folder."""
    release = Path(folders.data_dir(), "pi", tools.NEW_PI)
    release.mkdir(parents=True)
    tools.real_pi(tools.NEW_PI)
    shared = tools.DATA / "pi" / tools.NEW_PI
    for name in ("bin", "lib"):
        (release / name).symlink_to(shared / name)
    if (tools.DATA / "node").exists():
        Path(folders.data_dir(), "node").symlink_to(tools.DATA / "node")
    other, config = machine.home / "other", machine.home / "config"
    pin = {"version": tools.NEW_PI, "install": "private"}
    write(config / "pi.yaml", {"apiVersion": 1, "pi": pin | {"launcher": "bin/pi"}})
    commit_all(config)
    machine.apply("--repo", config, "--agent-dir", other, "--no-health-check")
    machine.apply("--no-health-check", pi=pin)
    machine.drop_all()  # This releases the launcher, so the ledger no longer has it.

    first = machine.run("uninstall", "--purge")
    assert first.code == 0 and f"pi/{tools.NEW_PI} is still in use" in first.text
    assert not (machine.home / ".local/bin/pi").exists()
    assert machine.run("status", "--agent-dir", other).code == 0

    assert machine.run("uninstall", "--purge", "--agent-dir", other).code == 0
    assert not (other / "bin/pi").exists() and not any("pi-reconciler" in path for path in snapshot(machine.home))
    assert (shared / "bin/pi").exists()


@pytest.mark.parametrize("is_dropped_first", [False, True])
@pytest.mark.parametrize(("after", "conflicts"), [('"models": [', ["only-copy"]), ('"mine": {', [])])
def test_a_purge_stops_for_a_comment_that_goes_with_our_value(machine, after, conflicts, is_dropped_first):
    provider = {"api": "openai-completions", "baseUrl": "http://127.0.0.1:9", "apiKey": "$KEY"}
    file = machine.put("models.json", {"providers": {"mine": provider}})
    machine.apply(providers={"team": provider | {"models": ["a"]}})
    file.write_text(file.read_text().replace(after, f"{after}\n// Try the large one.\n"))
    if is_dropped_first:
        machine.drop_all()
    assert machine.run("uninstall", "--purge", "--json").codes("conflicts") == conflicts
