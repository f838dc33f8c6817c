"""Repositories and git settings as people really have them."""

import os
import shutil
from pathlib import Path

import pytest

from reconciler.git import Remote
from reconciler.git.remote import url_of
from tests.packages.support import QUICK, diff, npm_folder
from tests.support import tools
from tests.support.machine import commit_all, git, skill_text, write

TUNED = """
[fetch]
    prune = true
    pruneTags = true
[safe]
    bareRepository = explicit
[core]
    autocrlf = true
    symlinks = false
    sparseCheckout = true
    hooksPath = ~/hooks
[clone]
    defaultRemoteName = upstream
[apply]
    ignoreWhitespace = change
[color]
    ui = always
"""


def publish(machine, theme, **sections):
    machine.declare(settings={"theme": theme}, **sections)
    return commit_all(machine.folder)


def test_no_setting_changes_a_result(machine, forge, registry, new_pi, monkeypatch):
    registry.publish("alpha", "1.0.0", {"a.js": "old\n"})
    forge.push("tool", {"prompts/a.md": "one\n"})
    machine.skill("review")
    (machine.folder / "skills/review/link.md").symlink_to("SKILL.md")
    machine.source("a.patch", diff("old\n", "new\n", "a.js"))
    sections = {
        "skills": ["skills/*"],
        "packages": ["git:forge.invalid/team/tool@main", "npm:alpha@1.0.0"],
        "patches": [{"package": "npm:alpha", "version": "1.0.0", "file": "a.patch"}],
    }
    publish(machine, "dark", **sections)
    write(machine.home / "hooks/post-checkout", "#!/bin/sh\nexit 1\n").chmod(0o755)
    write(machine.home / ".config/git/attributes", "* text eol=crlf\n")
    with open(machine.home / ".gitconfig", "a") as file:
        file.write(TUNED)
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    monkeypatch.setenv("GIT_NAMESPACE", "elsewhere")
    for _ in range(2):
        machine.apply(QUICK, "--repo", machine.folder, "--ref", "main")
    assert (machine.agent / "skills/review/link.md").read_bytes() == skill_text("review").encode()
    assert (machine.agent / "git/forge.invalid/team/tool/prompts/a.md").read_bytes() == b"one\n"
    assert (npm_folder(machine, "alpha") / "a.js").read_bytes() == b"new\n"


def test_url_rewriting_applies_also_from_an_include_for_that_remote(machine):
    commit = publish(machine, "dark")
    write(machine.home / "work.inc", f'[url "{machine.folder}"]\ninsteadOf = "https://work.invalid/\\"pi\\""\n')
    write(
        machine.home / ".gitconfig", '[includeIf "hasconfig:remote.*.url:https://work.invalid/**"]\npath = work.inc\n'
    )
    assert Remote('https://work.invalid/"pi"').fetch(None) == commit


@pytest.mark.parametrize("kind", ["shallow", "sha256"])
def test_an_unusual_repository_works_and_needs_no_network_if_it_is_local(machine, kind):
    git(machine.folder, "init", "-q", "-b", "main", f"--object-format={'sha256' if kind == 'sha256' else 'sha1'}")
    publish(machine, "light")
    commit = publish(machine, "dark")
    git(machine.home, "clone", "-q", *(["--depth=1"] if kind == "shallow" else []), f"file://{machine.folder}", "copy")
    assert machine.apply("--offline", "--repo", machine.home / "copy").json["commit"] == commit
    assert machine.read() == {"theme": "dark"}


@pytest.mark.real_tools
def test_a_used_file_in_lfs_is_named(machine, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{tools.conda_tool('git-lfs')}")
    git(machine.home, "lfs", "install", "--skip-repo")
    machine.source(".gitattributes", "*.bin filter=lfs -text\n")
    machine.source("unused.bin", "large")
    machine.skill("review")
    publish(machine, "dark", skills=["skills/*"])
    machine.apply("--repo", machine.folder)

    machine.source("skills/review/model.bin", "large")
    commit_all(machine.folder)
    refused = machine.run("--repo", machine.folder)
    assert refused.code == 2
    assert "skills/review/model.bin is stored in Git LFS" in refused.text
    assert not (machine.agent / "skills/review/model.bin").exists()


def test_the_locks_of_a_killed_fetch_do_not_stop_the_next(machine):
    remote = Remote(str(machine.folder))
    publish(machine, "light")
    remote.fetch("main")
    for name in (remote.mirrored_ref("main"), "config", "shallow"):
        write(Path(remote.mirror, f"{name}.lock"), "")
    write(Path(remote.folder, "scratch/half.txt"), "")
    commit = publish(machine, "dark")
    assert remote.fetch("main") == commit
    assert os.listdir(remote.checkout(commit)) == ["pi.yaml"]


def test_the_cache_is_bounded_and_a_dropped_commit_comes_back_offline(machine):
    remote = Remote(f"file://{machine.folder}")
    commits = []
    for number in range(8):
        publish(machine, f"theme-{number}")
        commits.append(remote.fetch(None, in_use=commits[:1]))
    assert [commit for commit in commits if os.path.isdir(remote.checkout(commit))] == [commits[0], *commits[-4:]]
    shutil.rmtree(machine.folder / ".git")
    assert remote.known_commit(commits[1]) == commits[1]
    assert "theme-1" in Path(remote.checkout(commits[1]), "pi.yaml").read_text()


def test_a_repository_of_another_user_is_named_with_its_remedy(machine, monkeypatch):
    publish(machine, "dark")
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    (error,) = machine.plan("--against", "HEAD").json["errors"]
    assert "dubious ownership" in error["message"]
    assert "safe.directory" in error["hint"]
    git(machine.home, "config", "--global", "safe.directory", str(machine.folder))
    assert machine.plan("--against", "HEAD").code == 0


def record_submodule(repository, path, url, commit):
    git(repository, "config", "-f", ".gitmodules", f"submodule.{path}.path", path)
    git(repository, "config", "-f", ".gitmodules", f"submodule.{path}.url", url)
    git(repository, "update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    (repository / path).mkdir(parents=True, exist_ok=True)
    return commit_all(repository)


def test_submodules_come_at_their_recorded_commits_at_any_depth(machine, forge):
    helpers = forge.push("helpers", {"run.sh": "recorded"})
    forge.push("helpers", {"run.sh": "newer"})
    forge.push("vendor", {"lint/SKILL.md": skill_text("lint")})
    vendor = record_submodule(forge.folder / "vendor", "lint/lib", "../helpers", helpers)
    publish(machine, "dark", skills=["skills/*"])
    machine.source("skills/.keep", "")
    (machine.folder / "skills/lint").symlink_to("../vendor/lint")
    record_submodule(machine.folder, "unused", "https://forge.invalid/team/private", "3" * 40)
    commit = record_submodule(machine.folder, "vendor", "https://forge.invalid/team/vendor", vendor)
    machine.apply("--strict", "--repo", machine.folder)
    assert (machine.agent / "skills/lint/lib/run.sh").read_text() == "recorded"

    remote = Remote(str(machine.folder))
    shutil.rmtree(remote.checkout(commit))
    shutil.rmtree(forge.folder)
    assert Path(remote.checkout(remote.known_commit(commit)), "vendor/lint/lib/run.sh").read_text() == "recorded"
    record_submodule(machine.folder, "vendor", "https://forge.invalid/team/vendor", "1" * 40)
    assert machine.run("--repo", machine.folder, "--json").codes("errors")[0] == "git-fetch"
    assert (machine.agent / "skills/lint/SKILL.md").exists()


def test_a_submodule_out_of_reach_is_named_and_comes_later_at_the_same_commit(machine, forge):
    inner = forge.push("away", {"lint/SKILL.md": skill_text("lint")})
    private = forge.push("private", {"own/SKILL.md": skill_text("private")})
    forge.push("kit", {"skills/own/SKILL.md": skill_text("own")})
    record_submodule(forge.folder / "kit", "skills/local", str(forge.folder / "private"), private)
    commit = record_submodule(forge.folder / "kit", "skills/team", "../team", inner)
    item = {"git": "https://forge.invalid/team/kit", "ref": commit, "path": "skills"}
    assert machine.apply(skills=[item]).codes("warnings") == ["submodule", "submodule"]
    (forge.folder / "away").rename(forge.folder / "team")
    assert machine.apply().codes("warnings") == ["submodule"]
    assert sorted(os.listdir(machine.agent / "skills")) == ["lint", "own"]


@pytest.mark.parametrize(
    ("parent", "written", "url"),
    [
        ("https://example.com/a/b.git", "../c.git", "https://example.com/a/c.git"),
        ("git@example.com:a/b", "../../c/d", "git@example.com:c/d"),
        ("https://example.com/a/b", "../../../../srv/c", "https://example.com/srv/c"),
        ("file:///srv/a", "../b", "file:///srv/b"),
        ("/srv/a", "/srv/b", "/srv/b"),
        ("/srv/a", "ext::helper", None),
        ("https://example.com/a/b", "/srv/c", None),
        ("https://example.com/a/b", "file:///srv/c", None),
        ("https://example.com/a/b", "C:/srv/c", None),
        ("https://example.com/a/b", "~/c", None),
        ("https://example.com/a/b", "c/d:e", None),
    ],
)
def test_a_repository_from_afar_names_no_submodule_on_this_machine(parent, written, url):
    assert url_of(written, parent) == url


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("")], ids=["deleted", "emptied"])
def test_a_damaged_file_in_the_cache_is_written_again_and_changes_nothing(machine, damage):
    machine.skill("review", **{"run.sh": "true"})
    commit = publish(machine, "dark", skills=["skills/*"])
    machine.apply("--repo", machine.folder)
    (cached,) = machine.home.glob(f".cache/**/{commit}/skills/review/run.sh")
    damage(cached)
    assert machine.run("status").code == 0
    assert machine.apply("--repo", machine.folder).actions == {}
    assert cached.read_text() == "true"


def test_a_git_that_takes_only_named_bare_repositories_serves(machine, forge, monkeypatch):
    """That is the default from git 3.0 on."""
    forge.push("kit", {"notes/SKILL.md": skill_text("notes")}, "v1")
    script = f'#!/bin/sh\nexec {shutil.which("git")} -c safe.bareRepository=explicit "$@"\n'
    write(machine.home / "bin/git", script).chmod(0o755)
    monkeypatch.setenv("PATH", f"{machine.home}/bin{os.pathsep}{os.environ['PATH']}")
    machine.apply(skills=[{"git": "https://forge.invalid/team/kit", "ref": "v1", "path": "notes"}])
    assert (machine.agent / "skills/notes/SKILL.md").exists()
    assert machine.run("outdated").code == 0
    commit_all(machine.folder)
    assert machine.run("--check", "--against", "main").code == 0
