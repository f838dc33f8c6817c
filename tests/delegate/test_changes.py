import os

import pytest

from reconciler.delegate.changes import Changes, collect
from reconciler.delegate.guard.places import AllowedPlaces
from reconciler.system.errors import ReconcileError


@pytest.fixture
def changes(repo, agent_dir):
    return lambda base=None: collect(str(repo), base, AllowedPlaces(str(agent_dir)))


def test_the_working_tree_has_staged_unstaged_and_untracked_files(repo, git, changes):
    (repo / ".gitignore").write_text("ignored.txt\n")
    (repo / "ignored.txt").write_text("ignored")
    (repo / "staged é.py").write_text("staged = 1\n")
    git("add", "staged é.py")
    (repo / "app.py").write_text("diff --git a/x b/x\n")
    (repo / "new dir").mkdir()
    (repo / "new dir/latin.txt").write_bytes(b"caf\xe9\r\nlast")
    (repo / "image.png").write_bytes(b"\x89PNG\0\0")
    (repo / "link").symlink_to("/etc/hostname")
    patches = changes().patches
    assert sorted(patches) == [".gitignore", "app.py", "image.png", "link", "new dir/latin.txt", "staged é.py"]
    assert "-    return a + b\n+diff --git a/x b/x\n" in patches["app.py"]
    assert patches["new dir/latin.txt"].endswith("@@ -0,0 +1,2 @@\n+caf\ufffd\r\n+last\n")
    assert patches["image.png"].endswith("A binary file\n")
    assert patches["link"].endswith("A symbolic link to /etc/hostname\n")


def test_the_users_git_settings_change_nothing_and_the_index_is_not_written(repo, git, changes):
    (repo / "app.py").write_text("changed\n")
    plain = changes().patches
    for setting in ("color.ui always", "diff.noprefix true", "diff.external false", "diff.mnemonicPrefix true"):
        git("config", *setting.split())
    assert changes().patches == plain
    git("checkout", "app.py")
    os.utime(repo / "app.py", (1, 1))
    index = (repo / ".git/index").read_bytes()
    assert changes().is_empty
    assert (repo / ".git/index").read_bytes() == index


@pytest.mark.parametrize("scope", ["--global", "--local"])
def test_settings_that_shape_a_diff_or_hide_files_do_not_thin_a_review(scope, repo, git, changes):
    (repo / "app.py").write_text("def add(a, b):\n    return a - b\n")
    plain = changes().patches
    git("commit", "-qam", "Subtract")
    (repo / "draft.py").write_text("x = 2\n")
    for setting in ("diff.context 0", "diff.orderFile missing", "status.showUntrackedFiles no"):
        git("config", scope, *setting.split())
    found = changes("HEAD~")
    assert (found.patches, [notice.code for notice in found.warnings]) == (plain, ["uncommitted"])


def test_a_review_from_a_git_hook_looks_at_the_workspace(repo, home, git, changes, monkeypatch):
    git("init", "-q", str(home / "other"))
    monkeypatch.setenv("GIT_DIR", str(home / "other/.git"))
    assert changes().is_empty


def test_files_are_compared_as_the_user_would_commit_them(repo, home, git, changes):
    git("config", "--global", "core.autocrlf", "input")
    git("config", "--global", "filter.strip.clean", "grep -v ^output")
    (home / ".config/git").mkdir(parents=True)
    (home / ".config/git/attributes").write_text("*.py filter=strip\n")
    (repo / "app.py").write_bytes(b"def add(a, b):\r\n    return a - b\r\noutput: 3\r\n")
    assert changes().patches["app.py"].endswith(" def add(a, b):\n-    return a + b\n+    return a - b\n")


def test_a_base_that_does_not_exist_points_to_the_default_branch(repo, git, delegate):
    git("config", "--global", "init.defaultBranch", "stable")
    git("branch", "-m", "stable")
    [error] = delegate("review", "--base", "main", "--json").data["errors"]
    assert "no such branch" in error["message"]
    assert "the default branch here is stable" in error["hint"]


def test_a_repository_without_commits(home, git, agent_dir, monkeypatch):
    git("init", "-q", "new")
    monkeypatch.chdir(home / "new")
    for name in ("staged", "untracked"):
        (home / "new" / name).write_text("text\n")
    git("add", "staged")
    assert sorted(collect(str(home / "new"), None, AllowedPlaces(str(agent_dir))).patches) == ["staged", "untracked"]


def test_a_branch_is_compared_with_where_it_left_its_base(repo, git, changes):
    git("branch", "topic")
    for branch in ("main", "topic"):
        git("checkout", "-q", branch)
        (repo / f"{branch}.py").write_text("x = 1\n")
        git("add", ".")
        git("commit", "-q", "-m", branch)
    (repo / "draft.py").write_text("x = 2\n")
    found = changes("main")
    assert (list(found.patches), [notice.code for notice in found.warnings]) == (["topic.py"], ["uncommitted"])


@pytest.mark.parametrize("base", ["missing", "--output=leak", ""])
def test_a_base_that_is_no_commit_is_an_error(base, repo, changes):
    with pytest.raises(ReconcileError, match="cannot compare this branch"):
        changes(base)
    assert not (repo / "leak").exists()


def test_a_clean_branch_says_how_to_review_it_and_auto_finds_the_default_branch(repo, home, git, changes, delegate):
    assert "give --base REF" in delegate("review").out
    git("checkout", "-q", "-b", "topic")
    git("commit", "-q", "--allow-empty", "-m", "Work")
    assert "1 commit ahead of main. To review that, add --base auto" in delegate("review").out
    assert changes("auto").target == "this branch since main"

    git("branch", "-m", "main", "stable")
    with pytest.raises(ReconcileError, match="cannot tell which branch"):
        changes("auto")
    git("remote", "add", "origin", str(repo))
    git("fetch", "-q", "origin")
    git("remote", "set-head", "origin", "stable")
    git("branch", "main")
    assert changes("auto").target == "this branch since origin/stable"
    git("branch", "auto")
    assert changes("auto").target == "this branch since auto"


def test_credentials_are_withheld_and_named(repo, git, changes):
    for name in (".env", ".env.local", ".env.example"):
        (repo / name).write_text(f"VALUE=in{name}\n")
    git("add", ".env")
    found = changes()
    assert list(found.patches) == [".env.example"]
    assert found.warnings[0].message.endswith(": .env, .env.local")


def test_what_does_not_fit_is_cut_at_a_line_and_named():
    found = Changes("", {"big": "line\n" * 100, "bigger": "more\n" * 200, "small": "tiny\n"}, unread=["huge"])
    assert found.within(17) == (
        "line\nline\n[the rest of this file's diff is left out]\ntiny\n",
        ["big", "bigger", "huge"],
    )
