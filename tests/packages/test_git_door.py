"""Repositories and git settings as people really have them."""

import os
import shutil
from pathlib import Path

import pytest

from reconciler.git import Remote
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
def test_what_a_used_source_lacks_is_named(machine, forge, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{tools.conda_tool('git-lfs')}")
    git(machine.home, "lfs", "install", "--skip-repo")
    machine.source(".gitattributes", "*.bin filter=lfs -text\n")
    machine.source("unused.bin", "large")
    machine.skill("review")
    publish(machine, "dark", skills=["skills/*"])
    forge.push("helpers", {"run.sh": ""})
    git(
        machine.folder,
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        forge.folder / "helpers",
        "skills/review/lib",
    )
    commit_all(machine.folder)
    (warning,) = machine.apply("--repo", machine.folder).json["warnings"]
    assert warning["message"].startswith("skills/review/lib is a submodule")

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


@pytest.mark.parametrize("sections", [{"skills": ["kit/*/*"]}, {"instructions": {"agents": ["kit/**/*.md"]}}])
def test_a_glob_that_enters_a_submodule_is_told_so(machine, forge, sections):
    forge.push("vendor", {"lint/SKILL.md": skill_text("lint")})
    machine.source("kit/own/review/SKILL.md", skill_text("review"))
    publish(machine, "dark", **sections)
    git(machine.folder, "-c", "protocol.file.allow=always", "submodule", "add", forge.folder / "vendor", "kit/vendor")
    commit_all(machine.folder)
    assert machine.apply("--repo", machine.folder).codes("warnings") == ["submodule"]
    publish(machine, "dark", allow=list(sections), **sections)
    machine.apply("--strict", "--repo", machine.folder)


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
