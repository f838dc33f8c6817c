"""`extends` from git."""

import os
import shutil

import pytest

from reconciler.disk import REAL
from reconciler.planning.bases import require_no_local_repository
from reconciler.profile.layers import Base, YamlValue
from reconciler.sections.registry import load_profile
from reconciler.system import folders
from reconciler.system.errors import ReconcileError
from tests.support.machine import commit_all, git, skill_text, snapshot, write


class Platform:
    """The repository of a base."""

    def __init__(self, folder):
        self.folder = folder
        self.item = {"git": str(folder), "ref": "main", "path": "base.yaml"}

    def publish(self, **sections):
        write(self.folder / "base.yaml", {"apiVersion": 1, **sections})
        return commit_all(self.folder)


@pytest.fixture
def platform(machine):
    platform = Platform(machine.home / "pi-base")
    machine.declare(extends=[platform.item])
    return platform


def test_a_base_brings_its_files_and_its_policy_and_nothing_points_into_the_cache(machine, platform):
    write(platform.folder / "skills/review/SKILL.md", skill_text("review"))
    write(platform.folder / "kit/package.json", {})
    write(platform.folder / "common.yaml", {"apiVersion": 1, "settings": {"theme": "dark"}})
    platform.publish(
        extends="common.yaml",
        skills=[{"path": "skills/*", "link": True}],
        packages=["./kit"],
        files={"kit.json": {"source": "kit/package.json", "link": True}},
        policy={"final": ["settings/theme"]},
    )
    machine.declare(extends=[platform.item], settings={"theme": "light"})
    assert machine.run("validate", "--json").codes("skipped") == ["policy"]
    applied = machine.apply("--no-health-check")
    assert "pi-base:base.yaml" in applied.json["skipped"][0]["message"]
    assert machine.read()["theme"] == "dark" and ".cache" not in str(snapshot(machine.agent))
    assert (machine.agent / machine.read()["packages"][0] / "package.json").is_file()


def test_a_manual_run_follows_the_ref_and_offline_stays_where_the_machine_is(machine, platform):
    platform.publish(settings={"theme": "dark"})
    machine.apply()
    platform.publish(settings={"theme": "light"})
    assert machine.run("status").code == 0
    assert machine.plan().actions == {"settings/theme": "update"}
    assert machine.run("--check", "--offline").code == 0
    machine.apply()
    shutil.rmtree(platform.folder)
    unreachable = machine.plan()
    assert (unreachable.code, unreachable.actions, unreachable.codes("warnings")) == (0, {}, ["git-fetch"])

    shutil.rmtree(folders.cache_dir())
    failed = machine.run("--json")
    assert (failed.code, failed.codes("errors"), machine.read()) == (2, ["git-fetch"], {"theme": "light"})
    assert machine.run("status").code == 2
    assert "checked without this base" in machine.run("validate").text


def test_validate_fetches_nothing_but_a_base_and_offline_not_even_that(machine, platform, monkeypatch, tmp_path):
    write(platform.folder / "review/SKILL.md", skill_text("review"))
    platform.publish(setings={})
    url, calls = "https://git.example.invalid/acme/base.git", tmp_path / "calls"
    git(machine.home, "config", "--global", f"url.{platform.folder}.insteadOf", url)
    spy = f'#!/bin/sh\necho "$*" >> {calls}\nexec {shutil.which("git")} "$@"\n'
    write(tmp_path / "bin/git", spy).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    calls.touch()

    machine.declare(skills=[{"git": url, "path": "review"}], packages=[url])
    assert machine.run("validate", "--strict").code == 0
    machine.declare(extends=[platform.item | {"git": url}])
    offline = machine.run("validate", "--offline", "--json")
    assert (offline.code, offline.codes("warnings")) == (0, ["git-fetch"])
    assert machine.run("validate", "--offline", "--strict").code == 2
    assert url not in calls.read_text()

    assert "setings" in machine.run("validate").text and url in calls.read_text()
    assert "setings" in machine.run("validate", "--offline").text


def test_the_lock_pins_a_base_and_what_floats_inside_it(machine, platform):
    skills = machine.home / "skills"
    write(skills / "review/SKILL.md", skill_text("review"))
    skills_commit = commit_all(skills)
    first = platform.publish(settings={"theme": "dark"}, skills=[{"git": str(skills), "path": "review"}])
    assert machine.plan("--locked").codes("errors") == ["stale-lock", "stale-lock"]
    pins = machine.run("lock", "--json").json["git"]
    assert pins == {f"{platform.folder}#main": first, f"{skills}#HEAD": skills_commit}

    second = platform.publish(settings={"theme": "light"})
    shutil.rmtree(folders.cache_dir())
    machine.apply("--locked")
    assert machine.read() == {"theme": "dark"} and not machine.run("lock", "--json").json["changed"]
    assert machine.run("lock", "--update", "--json").json["git"] == {f"{platform.folder}#main": second}
    machine.apply("--locked")
    assert machine.read() == {"theme": "light"}


def test_another_roles_base_is_locked_but_never_fetched_for_this_machine(machine, platform):
    platform.publish(skills=[{"git": str(platform.folder), "path": "skills/*"}])
    machine.declare(overlays=[{"when": {"user": "backend"}, "extends": [platform.item]}])
    assert len(machine.run("lock", "--json").json["git"]) == 2
    shutil.rmtree(folders.cache_dir())
    shutil.rmtree(platform.folder)
    assert machine.plan("--locked", "--strict").code == 0


def test_a_base_cannot_name_this_machines_files(machine, platform):
    private = write(machine.home / "private/notes.md", "Private.").parent
    write(private / "more.yaml", "apiVersion: 1")
    write(private / "settings.json", {})
    write(platform.folder / "skills/review/SKILL.md", skill_text("review"))
    (platform.folder / "skills/review/notes.md").symlink_to(private / "notes.md")
    (platform.folder / "way-out").symlink_to(private)
    attempts = [
        {"extends": "~/private/more.yaml"},
        {"import": ["way-out/settings.json"]},
        {"templates": ["~/private/*.md"]},
        {"templates": ["way-*/notes.md"]},
        {"skills": ["skills/*"]},
        {"instructions": {"agents": "~/private/notes.md"}},
        {"files": {"copy": {"source": "../../../../../private"}}},
        {"packages": ["~/private"]},
        {"patches": [{"package": "npm:x", "version": "1.0.0", "file": str(private / "notes.md")}]},
    ]
    for sections in attempts:
        platform.publish(**sections)
        assert set(machine.plan().codes("errors")) == {"outside-repository"}, sections
    for sections in ({"trust": {".": True}}, {"providers": {"openai": {"apiKey": {"fromFile": "key"}}}}):
        platform.publish(**sections)
        assert "would point into the download cache" in machine.plan().text
    for item, said in (({"path": "../x.yaml"}, "outside its repository"), ({"ref": "--x"}, "expected a branch")):
        machine.declare(extends=[platform.item | item])
        assert said in machine.plan().text


def test_a_base_from_a_server_cannot_name_a_repository_on_this_machine(machine, platform):
    (layer,) = load_profile(REAL, [str(machine.folder / "pi.yaml")], lambda _when: True).layers
    layer = layer._replace(base=Base("https://example.com/pi-base.git", layer.folder))
    with pytest.raises(ReconcileError, match="a repository on this machine"):
        require_no_local_repository(YamlValue(layer, layer.root).get("extends").each()[0])


def test_a_plan_against_a_commit_shows_what_a_moved_pin_brings(machine, platform):
    platform.publish(settings={"theme": "dark"})
    machine.run("lock")
    commit_all(machine.folder)
    platform.publish(settings={"theme": "light"})
    machine.run("lock", "--update")
    (change,) = machine.plan("--against", "HEAD").json["changes"]
    assert (change["before"], change["after"]) == ("dark", "light")


def test_outdated_and_update_move_a_base(machine, platform):
    platform.publish(settings={"theme": "dark"})
    machine.run("lock")
    machine.apply()
    newest = platform.publish(settings={"theme": "light"})
    (item,) = machine.run("outdated", "--json").json["items"]
    assert item["address"].startswith("extends/") and newest.startswith(item["wanted"])
    updated = machine.run("update", "--no-verify")
    assert (updated.code, machine.read()) == (0, {"theme": "light"}), updated.text


def test_a_project_can_extend_a_base(machine, platform):
    platform.publish(settings={"theme": "dark"})
    machine.apply(scope="project", extends=[platform.item])
    assert "dark" in (machine.folder / ".pi/settings.json").read_text()
