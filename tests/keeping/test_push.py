"""`sync --push`, with real git and a bare remote."""

import json
import os
import shutil
import subprocess

import pytest

from tests.keeping.laptops import NOTES, PROFILE
from tests.keeping.terminal import CTRL_C, at_terminal
from tests.support.forks import Fork
from tests.support.machine import commit_all, git, skill_text, snapshot, write


def test_an_edit_travels_and_then_there_is_nothing_to_do(pair):
    a, b = pair
    a.edit(theme="light")
    assert a.push().json["git"] == {"committed": 1, "pulled": 0, "pushed": 1}
    assert git(a.top, "log", "-1", "--format=%s") == f"Sync pi on {os.uname().nodename}: settings/theme"
    b.edit(quietStartup=False)
    assert b.push().json["git"] == {"committed": 1, "pulled": 1, "pushed": 1}
    a.push()
    assert a.read() == b.read() == {"theme": "light", "quietStartup": False, "enabledModels": ["a/one"]}
    assert a.run("sync", "--push").text.endswith("Nothing to keep. In sync.")
    assert git(a.top, "status", "--porcelain") == ""


def test_a_skill_from_git_that_lands_in_a_stowed_folder_is_not_committed(pair, home):
    a, b = pair
    write(home / "upstream/chart/SKILL.md", skill_text("chart"))
    commit_all(home / "upstream")
    shutil.rmtree(a.agent / "skills")
    (a.agent / "skills").symlink_to(a.folder / "skills")
    a.change("[skills/*]", f"[skills/*, {{git: '{home}/upstream', path: chart}}]")
    a.source("skills/review/notes.md", "Shorter.\n")
    a.push()
    assert git(a.top, "status", "--porcelain") == "?? pi/skills/chart/"
    b.push()
    assert (b.agent / "skills/chart/SKILL.md").exists() and a.published("skills/review/notes.md") == "Shorter."
    (a.folder / "skills/review/notes.md").unlink()
    a.push()
    assert git(a.top, "status", "--porcelain") == "?? pi/skills/chart/"


def test_neighbouring_keys_items_pins_and_comments_merge(pair):
    for laptop, name, old, new in zip(pair, "ab", ("dark", "true"), ("light", "false  # mine"), strict=True):
        laptop.change(old, new)
        laptop.change("a/one]", f"a/one, {name}/two]")
        laptop.change("settings:\n", f"settings:\n  {name}Own: 1\n")
        lock = {"format": 1, "git": {}, "packages": {f"npm:{name}": "1.0.0"}, "later": {"map": {name: {"x": 1}}}}
        laptop.source("pi.lock", lock | {"trees": {f"npm:{name}": {".": {"version": "1.0.0"}}}})
        commit_all(laptop.top)
    a, b = pair
    a.push(), b.push(), a.push()
    assert a.read() == b.read()
    assert a.read() | {"enabledModels": sorted(a.read()["enabledModels"])} == {
        "theme": "light",
        "quietStartup": False,
        "aOwn": 1,
        "bOwn": 1,
        "enabledModels": ["a/one", "a/two", "b/two"],
    }
    assert "# easy on the eyes" in a.published()
    assert "# mine" in a.published()
    lock = json.loads(a.published("pi.lock"))
    assert (list(lock["packages"]), list(lock["later"]["map"])) == (["npm:a", "npm:b"], ["a", "b"])
    assert list(lock["trees"]) == ["npm:a", "npm:b"]


def test_a_merge_of_two_new_locks_drops_the_pins_that_it_leaves_unused(pair, home):
    a, b = pair
    for name in ("old", "new"):
        write(home / name / name / "SKILL.md", skill_text(name))
        commit_all(home / name)
    a.change("[skills/*]", f"[skills/*, {{git: '{home}/old', path: old}}]")
    (a.folder / "pi.lock").unlink()
    commit_all(a.top)
    a.push(), b.push()
    b.change("/old', path: old", "/new', path: new")
    for laptop in pair:
        assert laptop.sit().run("lock").code == 0
        laptop.push()
    assert list(json.loads(b.published("pi.lock"))["git"]) == [f"{home}/new#HEAD"]
    assert b.run("--check", "--locked").code == 0


@pytest.mark.parametrize("was_committed", [False, True])
@pytest.mark.parametrize(("keys", "text"), [("b", "B\nA"), ("m", "B"), ("t", "A")])
def test_both_appended(pair, was_committed, keys, text):
    a, b = pair
    a.put("prompts/plan.md", "Plan.\nA\n")
    a.push()
    b.put("prompts/plan.md", "Plan.\nB\n")
    if was_committed:
        b.push("--offline")
    before = snapshot(b.folder), snapshot(b.agent), git(b.top, "rev-parse", "HEAD")
    b.sit()
    assert at_terminal("sync", "--push", types=[CTRL_C]).code == 2
    assert (snapshot(b.folder), snapshot(b.agent), git(b.top, "rev-parse", "HEAD")) == before
    assert b.push(code=2).codes("conflicts") == ["both-changed"]
    assert at_terminal("sync", "--push", types=[keys]).code == 0
    assert b.published("prompts/plan.md") == (b.agent / "prompts/plan.md").read_text().strip() == f"Plan.\n{text}"


def test_a_skipped_value_holds_back_only_itself(pair):
    a, b = pair
    a.edit(theme="light")
    a.put("prompts/plan.md", "New plan.\n")
    a.push()
    b.sit().edit(theme="solar", quietStartup=False)
    assert at_terminal("sync", "--push", types=["s"]).code == 0
    assert (b.read()["theme"], (b.agent / "prompts/plan.md").read_text()) == ("solar", "New plan.\n")
    assert "theme: light" in b.published()
    assert "quietStartup: false" in b.published()


@pytest.mark.parametrize(("keys", "theme"), [("m", "solar"), ("t", "light")])
def test_one_key_in_two_histories_is_one_question(pair, keys, theme):
    a, b = pair
    a.change("dark", "light")
    a.push()
    b.sit().change("dark", "solar")
    b.change("true", "false")
    assert "settings/theme in pi.yaml" in at_terminal("sync", "--push", types=[keys]).text
    assert b.published() == PROFILE.replace("dark", theme).replace("true", "false").strip()


def test_a_rename_meets_an_edit(pair):
    a, b = pair
    (a.folder / "skills/review").rename(a.folder / "skills/audit")
    a.source("skills/audit/SKILL.md", skill_text("audit"))
    a.push()
    assert git(a.top, "status", "--porcelain") == ""
    b.source("skills/review/notes.md", NOTES + "More.\n")
    b.push(), a.push()
    assert (a.agent / "skills/audit/notes.md").read_text() == NOTES + "More.\n"
    assert not (b.folder / "skills/review").exists()


def test_other_work_in_the_dotfiles_stays_as_it_is(pair):
    a, b = pair
    a.edit(theme="light")
    a.push()
    write(b.top / "vimrc", "staged\n"), write(b.top / "fresh", "staged and new\n")
    git(b.top, "add", "vimrc", "fresh")
    for name in ("vimrc", "zshrc", "untracked", "pi/todo.txt", "pi/skills/review/.DS_Store"):
        write(b.top / name, "dirty\n")
    (b.folder / "README.md").unlink()
    git(b.top, "config", "merge.autoStash", "true")
    before = [git(b.top, *each) for each in (["status", "--porcelain"], ["diff"], ["diff", "--cached"])]
    b.change("true", "false")
    b.put("prompts/plan.md", "New plan.\n")
    b.push()
    assert [git(b.top, *each) for each in (["status", "--porcelain"], ["diff"], ["diff", "--cached"])] == before
    assert git(b.top, "diff", "--name-only", "origin/main@{1}", "HEAD").split() == ["pi/pi.yaml", "pi/prompts/plan.md"]


def test_dirty_work_in_the_way_of_the_pull_stays(pair):
    a, b = pair
    write(a.top / "vimrc", "theirs\n")
    commit_all(a.top)
    a.push()
    write(b.top / "vimrc", "mine\n")
    assert b.push(code=2).codes("errors") == ["git"]
    assert (b.top / "vimrc").read_text() == "mine\n"


def test_what_only_another_machine_reads_is_committed_and_a_key_file_is_not(pair):
    a, _ = pair
    a.source("there.md", "There.\n"), a.source("gateway", "correct horse")
    provider = "{api: openai-chat, baseUrl: 'https://example.com', apiKey: {fromFile: gateway}, models: [m]}"
    overlay = "overlays: [{when: {host: far}, templates: [there.md]}]"
    a.source("pi.yaml", f"{PROFILE}providers: {{g: {provider}}}\n{overlay}\n")
    a.sit().run("sync", "--push")
    assert (a.published("there.md"), git(a.top, "status", "--porcelain")) == ("There.", "?? pi/gateway")


def test_a_rejected_push_goes_on_next_time(pair, home):
    a, _ = pair
    hook = write(home / "origin.git/hooks/pre-receive", "#!/bin/sh\necho closed today >&2; exit 1\n")
    hook.chmod(0o755)
    a.edit(theme="light")
    assert "closed today" in a.push(code=2).text
    hook.unlink()
    a.push()
    assert "light" in a.published()


def test_a_lost_race_is_tried_again(pair):
    a, b = pair
    b.change("true", "false")
    commit_all(b.top)
    a.hook("pre-push", f'rm "$0"; git -C {b.top} push -q')
    a.edit(theme="light")
    assert a.push().json["kept"] == ["settings/theme"]
    assert a.published() == PROFILE.replace("dark", "light").replace("true", "false").strip()
    assert a.read()["quietStartup"] is False


@pytest.mark.parametrize("cause", [["remote", "set-url", "origin", "../gone.git"], ["branch", "--unset-upstream"]])
def test_without_a_remote_the_local_part_is_done(pair, cause):
    a, _ = pair
    git(a.top, *cause)
    a.edit(theme="light")
    result = a.sit().run("sync", "--push")
    assert (result.code, "nothing was pulled or pushed" in result.text, "In sync" in result.text) == (0, True, False)
    assert "light" in git(a.top, "show", "HEAD:pi/pi.yaml")


def test_a_detached_head_and_a_dry_run_change_nothing(pair):
    a, _ = pair
    a.edit(theme="light")
    before = snapshot(a.top)
    a.push("--dry-run")
    assert snapshot(a.top) == before
    git(a.top, "checkout", "-q", "--detach")
    before = snapshot(a.top)
    assert "on no branch" in a.push(code=2).text
    assert snapshot(a.top) == before


def test_a_failing_hook_or_a_secret_commits_nothing(pair):
    a, _ = pair
    head, hook = git(a.top, "rev-parse", "HEAD"), a.hook("pre-commit", "echo not tidy >&2; exit 1")
    a.edit(theme="light")
    assert "not tidy" in a.push(code=2).text
    assert git(a.top, "diff", "--cached") == ""
    hook.unlink()
    key = "sk-ant-api03-" + "Zq8vT3kLm9Xw2RbN7cYd" * 4
    a.source("prompts/new.md", f"Use {key}\n")
    result = a.push(code=2)
    assert (result.codes("errors"), key in result.text, git(a.top, "rev-parse", "HEAD")) == (["secret"], False, head)
    assert key.encode() not in subprocess.check_output(["git", "cat-file", "--batch-all-objects", "--batch"], cwd=a.top)
    a.source("prompts/new.md", "Use $KEY\n")
    a.push()
    assert "light" in a.published()


def test_a_profile_that_does_not_apply_is_not_pushed(pair):
    a, _ = pair
    a.change("skills/*", "missing")
    a.push(code=2)
    assert a.published() == PROFILE.strip()


def test_commits_and_merges_are_signed(pair):
    a, b = pair
    key = b.home / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    signers = write(b.home / "signers", f"* {key.with_suffix('.pub').read_text()}")
    settings = {
        "commit.gpgSign": "yes",
        "gpg.format": "ssh",
        "user.signingKey": key,
        "gpg.ssh.allowedSignersFile": signers,
    }
    for name, value in settings.items():
        git(b.top, "config", "--file", b.home / ".gitconfig", name, value)
    a.edit(theme="light")
    a.push()
    b.change("true", "false")
    b.push()
    assert git(b.top, "log", "-2", "--first-parent", "--format=%G?").split() == ["G", "G"]


def test_the_first_push_of_a_bare_repository_for_the_home_folder(machine, home):
    git(home, "init", "-q", "--bare", "-b", "main", "origin.git")
    git(home, "init", "-q", "--bare", "-b", "main", ".dots")
    dots = ("--git-dir=.dots", "--work-tree=.")
    machine.apply(settings={"theme": "dark"})
    git(home, *dots, "add", "profile/pi.yaml")
    git(home, *dots, "remote", "add", "origin", str(home / "origin.git"))
    git(home, *dots, "config", "branch.main.remote", "origin")
    git(home, *dots, "config", "branch.main.merge", "refs/heads/main")
    assert machine.run("sync", "--push").code == 0
    assert git(home / "origin.git", "ls-tree", "-r", "--name-only", "main") == "profile/pi.yaml"


@pytest.mark.parametrize("writes", range(5))
def test_a_sync_that_was_killed_is_not_committed_half_written(pair, writes):
    a, b = pair
    b.edit(quietStartup=False)
    b.put("skills/review/notes.md", NOTES + "B\n")
    assert Fork(["sync", "--push"], kill_at=(["replace", "rename"], writes)).wait() == -9
    a.edit(theme="light")
    a.put("skills/review/notes.md", "A\n" + NOTES)
    a.push(), b.push()
    assert b.published() == PROFILE.replace("dark", "light").replace("true", "false").strip()
    assert (b.published("skills/review/notes.md"), git(b.top, "status", "--porcelain")) == (f"A\n{NOTES}B", "")


def test_a_rename_elsewhere_leaves_an_edited_copy_here(pair):
    a, b = pair
    (a.agent / "skills/review").rename(a.agent / "skills/audit")
    a.sit().put("skills/audit/SKILL.md", skill_text("audit"))
    assert at_terminal("sync", "--push", types=["r"]).code == 0
    b.put("skills/review/notes.md", NOTES + "More.\n")
    assert "skills/review" in [each["address"] for each in b.push().json["warnings"]]
    assert [(b.agent / f"skills/{name}/notes.md").read_text() for name in ("audit", "review")] == [
        NOTES,
        NOTES + "More.\n",
    ]


def test_a_kill_after_each_step_of_git_loses_nothing(pair, home, monkeypatch):
    a, b = pair
    a.edit(theme="light")
    a.push()
    b.sit().change("true", "false")
    b.put("prompts/plan.md", "New plan.\n")
    write(b.top / "vimrc", "staged\n")
    git(b.top, "add", "vimrc")
    # This git kills its caller after the numbered one of the steps that change the clone or the remote.
    script = f"""#!/bin/sh
{shutil.which("git")} "$@"; code=$?
case "$1 ${{GIT_INDEX_FILE:+own}} $2" in "update-index  "*|fetch*|commit*|merge\\ *|push*|*\\ reset)
  echo >> {home}/steps; [ "$(wc -l < {home}/steps)" = "$KILL_AT" ] && kill -9 $PPID
esac
exit $code
"""
    write(home / "bin/git", script).chmod(0o755)
    for name in ("b", "origin.git"):
        shutil.copytree(home / name, home / "saved" / name, symlinks=True)
    for step in range(1, 20):
        for name in ("b", "origin.git"):
            shutil.rmtree(home / name)
            shutil.copytree(home / "saved" / name, home / name, symlinks=True)
        b.sit(), write(home / "steps", "")
        with monkeypatch.context() as patch:
            patch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
            patch.setenv("KILL_AT", str(step))
            code = Fork(["sync", "--push"]).wait()
        b.is_not_half_way()
        b.push()
        assert b.published() == PROFILE.replace("dark", "light").replace("true", "false").strip()
        assert (b.published("prompts/plan.md"), git(b.top, "status", "--porcelain")) == ("New plan.", "M  vimrc")
        if code == 0:
            break
    assert (step, code) == (11, 0)
