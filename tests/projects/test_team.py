"""A team's life with a committed `.pi`: clones, branches and going back."""

import json
import os

import pytest

from tests.support.machine import Machine, commit_all, skill_text, snapshot, write


def declare_everything(project, **more):
    project.skill("review", **{"notes/style.md": "Be kind.\n"})
    project.skill("deploy")
    project.source("shared/lint/SKILL.md", skill_text("lint"))
    project.source("linked/live/SKILL.md", skill_text("live"))
    project.source("tools/kit/prompts/kit.md", "From the kit.\n")
    sections = {
        "skills": ["skills/*", {"path": "shared/*", "into": "../.agents/skills"}, {"path": "linked/*", "link": True}],
        "templates": [{"name": "recap", "content": "Sum up.\nBriefly.\n"}],
        "instructions": {"agents": [{"content": "Answer briefly.\n"}], "appendSystem": [{"content": "Be exact.\n"}]},
        "settings": {"steeringMode": "all", "shellPath": "/bin/sh"},
        "packages": ["npm:left-pad@1.3.0", "./tools/kit"],
        "mcp": {"docs": {"command": "docs-mcp", "env": {"TOKEN": "$DOCS_TOKEN"}}},
    }
    project.apply(**sections | more)


def test_a_fresh_clone_is_in_sync_and_prunes_what_was_dropped(project, monkeypatch):
    base = project.folder.with_name("base")
    write(base / "skills/triage/SKILL.md", skill_text("triage"))
    commit_all(base)
    declare_everything(project, themes=[], subagents=[])
    project.source(
        "pi.yaml",
        (project.folder / "pi.yaml")
        .read_text()
        .replace('"skills/*"', f'"skills/*", {{git: "{base}", path: "skills/*"}}'),
    )
    assert project.run("lock").code == 0
    project.apply()
    project.commit()
    text = project.ledger.read_text()
    assert str(project.folder.parent) not in text and "/bin/sh" not in text and os.uname().nodename not in text

    clone = project.clone()
    only_git = clone.home / "bin"
    only_git.mkdir()
    (only_git / "git").symlink_to(next(path for each in os.get_exec_path() if os.path.exists(path := f"{each}/git")))
    monkeypatch.setenv("PATH", str(only_git))
    assert clone.run("--project", "--check", "--locked", "--strict").code == 0
    assert not (clone.home / ".local").exists()
    assert clone.apply().json["changes"] == [] and clone.git("status", "--porcelain") == ""

    clone.put("skills/mine/SKILL.md", skill_text("mine"))
    clone.git("rm", "-rq", "skills/review")
    assert set(clone.apply().actions.values()) == {"delete"}
    assert sorted(os.listdir(clone.agent / "skills")) == ["deploy", "live", "mine", "triage"]
    clone.drop_all()
    assert sorted(snapshot(clone.agent)) == [
        ".gitattributes",
        "reconciled.json",
        "skills",
        "skills/mine",
        "skills/mine/SKILL.md",
    ]
    assert not (clone.folder / "AGENTS.md").exists() and not (clone.folder / ".agents").exists()


def test_a_clone_with_other_line_ends_and_modes_changes_nothing_and_still_prunes(project):
    declare_everything(project)
    project.commit()
    umask = os.umask(0o077)
    try:
        clone = project.clone("-c", "core.autocrlf=true")
        assert b"\r\n" in (clone.agent / "prompts/recap.md").read_bytes()
        assert clone.run("--check").code == 0
        clone.apply()
        assert clone.git("status", "--porcelain") == ""
        committed = clone.ledger.read_bytes()
        clone.source("skills/new/SKILL.md", skill_text("new").replace("\n", "\r\n"))
        clone.apply()
        assert clone.run("rollback").code == 0 and clone.ledger.read_bytes() == committed
        clone.git("rm", "-rq", "skills/review")
        clone.apply()
    finally:
        os.umask(umask)
    assert not (clone.agent / "skills/review").exists()
    clone.commit()
    project.git("pull", "-q", str(clone.folder))
    project.monkeypatch.chdir(project.folder)
    project.apply()
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("present", [[], ["a", "z"]], ids=["the first ones", "side by side"])
def test_two_branches_that_each_add_a_skill_merge_and_are_in_sync(project, present):
    for name in present:
        project.skill(name)
    project.source("skills/README.md", "Our skills.\n")
    project.declare(skills=[{"path": "skills", "tree": True, "exclude": ["README.md"]}])
    project.apply()
    start = project.commit()
    for name in ("m", "n"):
        project.git("checkout", "-qb", name, start)
        project.skill(name)
        project.apply()
        project.commit()
    project.git("merge", "-q", "m")
    assert project.run("--check").code == 0
    project.apply()
    assert project.git("status", "--porcelain") == ""
    project.drop_all()
    assert not (project.agent / "skills").exists()


def test_a_removal_merges_with_a_change_on_the_next_line(project):
    for name in "ab":
        project.skill(name)
    project.apply(skills=["skills/*"])
    start = project.commit()
    project.git("rm", "-rq", "skills/a")
    project.apply()
    project.commit()
    project.git("checkout", "-qb", "other", start)
    project.source("skills/b/SKILL.md", skill_text("b", "Newer."))
    project.apply()
    project.commit()
    project.git("merge", "-q", "main")
    assert project.run("--check").code == 0
    project.drop_all()
    assert not (project.agent / "skills").exists()


def test_the_machine_and_the_project_keep_apart(project, monkeypatch):
    machine = Machine(project.home)
    machine.declare(settings={"theme": "dark"})
    machine.apply("-f", machine.folder)
    write(project.agent / "pi.local.yaml", "apiVersion: 1\nsettings: {quietStartup: true}\n")
    before = snapshot(machine.state), project.users_files()
    project.apply(settings={"theme": "light"})
    assert project.read() == {"theme": "light"}
    assert (snapshot(machine.state), project.users_files()) == before
    assert project.run("status").code == 0

    monkeypatch.setenv("RECONCILE_PROFILE", str(machine.folder / "pi.yaml"))
    assert project.run("--project", "--check").code == 0
    assert project.run("--project", "-f", machine.folder, "--json").codes("errors") == ["wrong-scope"]
    machine.declare(extends=[str(project.folder / "pi.yaml")])
    assert project.run("--json").codes("errors") == ["wrong-scope"]


def test_history_and_rollback_take_the_ledger_along(project):
    project.put("settings.json", {"theme": "light"})
    project.skill("review")
    project.declare(skills=["skills/*"], settings={"theme": "dark"})
    untouched = snapshot(project.folder)
    project.apply()
    first = snapshot(project.agent)
    project.drop_all()
    assert project.read() == {"theme": "light"}
    assert [run["id"] for run in project.run("history", "--project", "--json").json["runs"]] == [2, 1]
    assert project.run("rollback", "--project").code == 0
    assert snapshot(project.agent) == first
    project.declare(skills=["skills/*"], settings={"theme": "dark"})
    assert project.run("rollback").code == 0
    assert snapshot(project.folder) == untouched


def test_a_run_that_fails_leaves_the_ledger_as_it_was(project, monkeypatch):
    project.apply(settings={"theme": "dark"})
    project.declare(settings={"theme": "light"})
    before = snapshot(project.folder)

    def full_disk(*_arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("reconciler.engine.store.state.State.save_ledger", full_disk)
    assert project.run().code == 2
    assert snapshot(project.folder) == before


def test_what_pi_does_not_read_from_a_project_is_skipped_with_the_reason(project):
    result = project.apply(
        pi={"version": "1.11.0", "install": "private"},
        providers={"gateway": {"baseUrl": "https://example.com", "apiKey": {"fromEnv": "KEY"}}},
        keybindings={"app.exit": "ctrl+q"},
        trust={".": True},
        settings={"defaultProjectTrust": "always", "httpProxy": "http://example.com", "theme": "dark"},
        patches=[{"package": "npm:a", "version": "1.0.0", "file": "../a.patch"}],
        models={"default": "gateway/big"},
        mcp={"personal": {"enabled": True}},
    )
    skipped = {notice["address"] for notice in result.json["skipped"]}
    assert skipped == {
        *("pi/install", "providers/gateway", "keybindings/app.exit", "trust/.", "patches"),
        *("settings/defaultProjectTrust", "settings/httpProxy"),
    }
    assert result.json["warnings"] == [] and project.users_files() == {}
    assert sorted(os.listdir(project.agent)) == [".gitattributes", "mcp.json", "reconciled.json", "settings.json"]
    assert project.read("mcp.json") == {"mcpServers": {"personal": {"enabled": True}}}


@pytest.mark.parametrize("reference", [{"fromEnv": "TOKEN"}, {"fromFile": "~/token"}])
def test_a_secret_reference_is_an_error_that_points_to_a_variable(project, reference):
    project.declare(mcp={"a": {"command": "a", "env": {"T": reference}}}, files={"a.json": {"merge": {"k": reference}}})
    errors = project.run("validate", "--json").json["errors"]
    assert len(errors) == 2 and all('write "$' in error["hint"] for error in errors)


def test_the_ledger_holds_no_key_and_a_clone_drops_it_all_the_same(project):
    key = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    project.put("mcp.json", {"mcpServers": {"a": {"command": "a", "env": {"OLD_TOKEN": key[::-1]}}}})
    project.apply(mcp={"a": {"command": "a", "env": {"TOKEN": key, "OLD_TOKEN": "$T"}}})
    assert key not in project.ledger.read_text() and key[::-1] not in project.ledger.read_text()
    project.commit()
    clone = project.clone()
    clone.drop_all()
    assert key not in json.dumps(clone.read("mcp.json"))


def test_a_pull_request_is_planned_against_its_base(project):
    declare_everything(project)
    project.commit()
    project.skill("new")
    project.git("rm", "-rq", "skills/deploy")
    result = project.plan("--project", "--against", "HEAD")
    assert result.actions == {"skills/new/SKILL.md": "create", "skills/deploy/SKILL.md": "delete"}
    assert result.json["warnings"] == []
