"""git packages, cloned and moved by real git."""

import shlex
import shutil
import subprocess

import pytest

from reconciler.pi import locate
from reconciler.pi.sources import parse_source
from tests.packages.support import QUICK, clone_of, commands, head_of, package
from tests.support import tools
from tests.support.machine import commit_all, git, write

TOOL = "git:forge.invalid/team/tool"
ADDRESS = f"packages/{TOOL}"
HOSTS = ("Git.Example.com", "www.example.com", "github.com", "www.github.com", "GitHub.com", "WWW.GitLab.com")


def test_the_clone_follows_the_pin(machine, forge, old_pi):
    first = forge.push("tool", package("one"), "v1")
    machine.apply(QUICK, packages=["https://forge.invalid/team/tool"])
    second = forge.push("tool", package("two"), "v2")
    third = forge.push("tool", package("three"))
    assert (machine.run("--check").code, head_of(machine, "tool")) == (0, first)

    machine.edit(packages=[f"{TOOL}@v2"])
    machine.declare(packages=[f"{TOOL}@v2"])
    assert machine.plan().actions == {ADDRESS: "update"}
    machine.apply(QUICK)
    assert head_of(machine, "tool") == second

    # pi moved the local branch `main` to v2, which says nothing about the remote's.
    machine.apply(QUICK, packages=[f"{TOOL}@main"])
    assert (head_of(machine, "tool"), machine.read()["packages"]) == (third, [f"{TOOL}@main"])

    assert machine.run("rollback").code == 0
    machine.declare(packages=[f"{TOOL}@v2"])
    assert (machine.run("--check").code, head_of(machine, "tool")) == (0, second)

    machine.apply(QUICK, packages=[f"{TOOL}@{first[:8]}"])
    assert head_of(machine, "tool") == first


def test_a_first_clone_gets_the_settings_that_are_included_for_its_folder(machine, forge, new_pi):
    commit = forge.push("tool", package("one"))
    (machine.home / ".gitconfig").rename(machine.home / "personal.inc")
    write(
        machine.home / ".gitconfig", '[protocol "https"]\nallow = never\n[includeIf "gitdir:~/"]\npath = personal.inc\n'
    )
    machine.apply(QUICK, packages=[TOOL])
    assert head_of(machine, "tool") == commit
    assert [path.name for path in clone_of(machine, "tool").parent.iterdir()] == ["tool"]


@pytest.mark.parametrize("linked", ["forge.invalid/team", "forge.invalid/team/tool"])
def test_a_checkout_behind_a_link_is_neither_moved_nor_deleted(machine, forge, new_pi, linked):
    forge.push("tool", package("one"), "v1")
    newest = forge.push("tool", package("two"))
    git(machine.home, "clone", "-q", "https://forge.invalid/team/tool", "src/forge.invalid/team/tool")
    link = machine.agent / "git" / linked
    link.parent.mkdir(parents=True)
    link.symlink_to(machine.home / "src" / linked)
    machine.edit(packages=[TOOL])
    for sections in ({"packages": [f"{TOOL}@v1"]}, {"ownership": {"packages": "exact"}}):
        machine.declare(**sections)
        assert machine.run(QUICK, "--json").codes("conflicts") == ["local-changes"]
    machine.apply(QUICK, prune=True, packages=[TOOL])
    machine.apply(QUICK, prune=True)
    assert head_of(machine, "tool") == newest


def test_a_clone_that_we_made_behind_a_link_is_ours_to_remove(machine, forge, new_pi):
    forge.push("tool", package("one"))
    (machine.agent / "git").mkdir(parents=True)
    (machine.home / "src").mkdir()
    (machine.agent / "git/forge.invalid").symlink_to(machine.home / "src")
    machine.apply(QUICK, packages=[TOOL])
    assert machine.run("rollback").code == 0
    assert list((machine.home / "src").iterdir()) == []


def test_a_clone_stays_for_its_work_tree_and_is_copied_for_its_hook(machine, forge, new_pi):
    forge.push("tool", package("one"))
    machine.apply(QUICK, packages=[TOOL])
    git(clone_of(machine, "tool"), "worktree", "add", "-q", "--detach", machine.home / "beside")
    write(clone_of(machine, "tool") / ".git/hooks/pre-push", "Mine.")
    machine.declare()
    assert set(machine.plan().actions.values()) == {"release"}
    shutil.rmtree(machine.home / "beside")
    assert machine.apply(QUICK).codes("warnings") == ["set-aside"]
    assert [hook.read_text() for hook in machine.state.glob("saved/*/yours/*/.git/hooks/pre-push")] == ["Mine."]


def test_a_clone_that_has_lost_its_dependencies_gets_them_again_and_keeps_its_edits(machine, forge, registry, new_pi):
    for name in ("pad", "typebox"):
        registry.publish(name, "1.0.0", {"index.js": ""})
    forge.push("tool", package("one") | {"package.json": {"dependencies": {"pad": "1", "typebox": "1"}}}, "v1")
    machine.apply(QUICK, packages=[f"{TOOL}@v1"])
    git(clone_of(machine, "tool"), "clean", "-fdxq")
    notes = write(clone_of(machine, "tool") / "notes.txt", "mine")
    assert machine.plan().actions == {ADDRESS: "update"}
    assert machine.apply(QUICK).codes("warnings") == []
    assert (clone_of(machine, "tool") / "node_modules/pad").is_dir()
    assert (machine.drop_all().codes("warnings"), notes.read_text()) == (["edited-since"], "mine")


def test_work_in_a_clone_is_never_lost(machine, forge, new_pi):
    first = forge.push("tool", package("one"), "v1")
    second = forge.push("tool", package("two"), "v2")
    machine.apply(QUICK, packages=[f"{TOOL}@v1"])
    clone = clone_of(machine, "tool")
    write(clone / "notes.txt", "mine")
    assert machine.run("--check").code == 0
    assert machine.run("rollback", "--json").codes("errors") == ["local-changes"]

    for sections in ({"ownership": {ADDRESS: "absent"}}, {"packages": [f"{TOOL}@v2"], "settings": {"theme": "dark"}}):
        machine.declare(**sections)
        refused = machine.run("--json", QUICK)
        assert (refused.code, refused.codes("conflicts")) == (2, ["local-changes"])
        assert "notes.txt" in refused.text
        assert (machine.read(), head_of(machine, "tool")) == ({"packages": [f"{TOOL}@v1"]}, first)

    assert machine.apply("--force", QUICK).codes("warnings") == ["set-aside"]
    assert head_of(machine, "tool") == second
    assert [path.read_text() for path in machine.state.rglob("notes.txt")] == ["mine"]

    write(clone / "notes.txt", "committed")
    commit_all(clone)
    assert "local commits" in machine.plan().json["conflicts"][0]["message"]
    assert machine.drop_all().codes("warnings") == ["edited-since"]
    assert ((clone / "notes.txt").read_text(), machine.read()["packages"]) == ("committed", [f"{TOOL}@v2"])


def test_init_and_rollback_name_the_work_in_a_clone(machine, forge, new_pi):
    forge.push("tool", package("one"), "v1")
    machine.apply(QUICK, packages=[f"{TOOL}@v1"])
    write(clone_of(machine, "tool") / "notes.txt", "mine")
    assert "its clone holds work that is not captured: notes.txt" in machine.run("init", "edited").text
    commit_all(clone_of(machine, "tool"))
    assert machine.run("init", "committed", "--json").codes("skipped") == ["local-changes"]
    refused = machine.run("rollback", "--json")
    assert (refused.codes("errors"), refused.codes("conflicts")) == (["local-changes"], [])


def test_files_that_git_ignores_are_no_conflict_but_are_kept(machine, forge, new_pi):
    forge.push("tool", package("one") | {".gitignore": ".env\nnode_modules\n"})
    machine.apply(QUICK, packages=[TOOL])
    write(clone_of(machine, "tool") / ".env", "mine")
    machine.declare()
    assert machine.apply(QUICK).codes("warnings") == ["set-aside"]
    assert not clone_of(machine, "tool").exists()
    assert [path.read_text() for path in machine.state.rglob(".env")] == ["mine"]

    machine.apply(QUICK, packages=[TOOL])
    write(clone_of(machine, "tool") / ".env", "later")
    assert machine.run("rollback", "--json").codes("warnings") == ["set-aside"]
    assert sorted(path.read_text() for path in machine.state.rglob(".env")) == ["later", "mine"]


def test_a_move_whose_dependencies_failed_is_undone_and_tried_again(machine, forge, registry, new_pi):
    first = forge.push("tool", package("one"), "v1")
    second = forge.push("tool", {"package.json": {"name": "tool", "dependencies": {"late": "1.0.0"}}})
    machine.apply(QUICK, packages=[f"{TOOL}@v1"])
    machine.declare(packages=[f"{TOOL}@{second}"])
    assert machine.run(QUICK).code == 2
    assert (machine.read()["packages"], head_of(machine, "tool")) == ([f"{TOOL}@v1"], first)

    registry.publish("late", "1.0.0")
    machine.apply(QUICK)
    assert (clone_of(machine, "tool") / "node_modules/late").is_dir()
    assert machine.plan("--only", ADDRESS).json["conflicts"] == []


def test_a_first_clone_that_fails_leaves_no_folder(machine, forge, new_pi):
    machine.declare(packages=["git:forge.invalid/team/missing"])
    assert machine.run(QUICK, "--json").codes("errors") == ["package-install"]
    assert not (machine.agent / "git").exists()


def test_a_folder_that_is_no_clone_does_not_send_git_to_the_repository_around_it(machine, forge, new_pi):
    forge.push("tool", package("one"), "v1")
    dotfiles = machine.agent.parent
    write(clone_of(machine, "tool") / "copied.js", "")
    commit = commit_all(dotfiles)
    git(dotfiles, "remote", "add", "origin", "https://forge.invalid/team/tool")
    machine.declare(packages=[f"{TOOL}@v1"])
    result = machine.run(QUICK)
    assert (result.code, git(dotfiles, "rev-parse", "HEAD")) == (2, commit)
    assert "is not a git clone" in result.text


def test_a_clone_whose_pin_is_taken_off_moves_to_the_default_branch(machine, forge, either_pi):
    forge.push("tool", package("one"), "v1")
    newest = forge.push("tool", package("two"))
    machine.apply(QUICK, packages=["git:forge.invalid/team/tool@v1"])
    machine.apply(QUICK, packages=["git:forge.invalid/team/tool"])
    assert head_of(machine, "tool") == newest


@pytest.mark.parametrize(
    "commands_in_clone",
    [
        "git fetch -q ../../../../../../scratch main && git cherry-pick FETCH_HEAD",
        "git fetch -q ../../../../../../scratch main && git reset -q --hard FETCH_HEAD",
        "git revert --no-edit HEAD && rm -r .git/logs",
        "git branch side $(git commit-tree -m mine HEAD^{tree})",
    ],
)
def test_a_commit_that_the_remote_lacks_is_work_however_it_was_made(machine, forge, new_pi, commands_in_clone):
    forge.push("tool", package("one"), "v1")
    git(machine.home, "clone", "-q", forge.folder / "tool", "scratch")
    write(machine.home / "scratch/fix.txt", "mine")
    commit_all(machine.home / "scratch")
    machine.apply(QUICK, packages=[f"{TOOL}@v1"])
    subprocess.run(commands_in_clone, shell=True, cwd=clone_of(machine, "tool"), check=True, capture_output=True)
    assert machine.drop_all().codes("warnings") == ["edited-since"]
    assert clone_of(machine, "tool").exists()


def test_a_commit_that_only_the_reflog_remembers_is_set_aside(machine, forge, new_pi):
    forge.push("tool", package("one"), "v1")
    machine.apply(QUICK, packages=[f"{TOOL}@v1"])
    mine = commit_all(clone_of(machine, "tool"), "an experiment")
    git(clone_of(machine, "tool"), "checkout", "-q", "v1")
    machine.declare()
    assert machine.apply(QUICK).codes("warnings") == ["set-aside"]
    (copy,) = machine.state.glob("saved/*/yours/*")
    assert git(copy, "log", "-1", "--format=%s", mine) == "an experiment"


@pytest.mark.parametrize("cloned_by", ["pi", "us"])
def test_the_remotes_commits_are_no_work_though_no_branch_leads_to_them(machine, forge, new_pi, cloned_by):
    first = forge.push("tool", package("one"))
    for tag in ("v1", "v2"):
        forge.push("tool", package(tag), tag)
        git(forge.folder / "tool", "reset", "-q", "--hard", first)
    git(machine.home, "config", "--global", "core.autocrlf", "true")
    if cloned_by == "pi":
        pi = locate.require_pi(str(machine.agent))
        subprocess.run([*pi.command, "install", f"{TOOL}@v1"], env=pi.environment(str(machine.agent)), check=True)
        (clone_of(machine, "tool") / "extensions/main.js").touch()
    for ref in ("v1", "v2", "main"):
        assert machine.apply(QUICK, packages=[f"{TOOL}@{ref}"]).codes("warnings") == []
    assert "one" in commands(machine)


@pytest.mark.parametrize("manager", ["pnpm", "bun"])
def test_what_another_package_manager_and_a_build_write_is_no_work(machine, forge, registry, new_pi, manager):
    program = tools.npm_tool("pnpm@10") / "pnpm" if manager == "pnpm" else tools.conda_tool("bun") / "bun"
    registry.publish("helper", "1.0.0", package("helper"))
    manifest = {"name": "tool", "dependencies": {"helper": "1.0.0"}, "scripts": {"postinstall": "echo a > built"}}
    forge.push("tool", package("one") | {"package.json": manifest}, "v1")
    forge.push("tool", package("two"), "v2")
    machine.put("settings.json", {"npmCommand": [str(program)]})
    machine.apply(QUICK, packages=[f"{TOOL}@v1", "npm:helper@1.0.0"])
    clone = clone_of(machine, "tool")
    assert {"built", "pnpm-lock.yaml" if manager == "pnpm" else "bun.lock"} <= {path.name for path in clone.iterdir()}
    assert {"one", "helper"} <= commands(machine)

    machine.declare(packages=[f"{TOOL}@v2"])
    assert machine.plan().json["conflicts"] == []
    write(clone / "built", "edited")
    assert machine.plan().codes("conflicts") == ["local-changes"]


def test_a_wrapper_that_fixes_the_agent_directory_changes_nothing(machine, forge, new_pi, monkeypatch):
    commit = forge.push("tool", package("one"))
    command = shlex.join(locate.require_pi(str(machine.agent)).command)
    wrapper = write(machine.home / "pi", f'#!/bin/sh\nPI_CODING_AGENT_DIR={machine.agent} exec {command} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("RECONCILE_PI", str(wrapper))
    result = machine.apply(QUICK, packages=[TOOL])
    assert (result.json["run"], result.actions[ADDRESS], head_of(machine, "tool")) == (1, "create", commit)
    assert machine.run("rollback").code == 0
    assert not clone_of(machine, "tool").exists()


def test_a_clone_lies_where_pi_looks_for_it(machine, new_pi):
    sources = [
        *(f"{form}{host}/Team/Tool" for form in ("git:", "https://", "ssh://git@", "git://") for host in HOSTS),
        *(f"git:git@{host}:Team/Tool.git@v1" for host in HOSTS),
    ]
    pi = locate.require_pi(str(machine.agent))
    script = f"""
        import {{ parseGitUrl }} from "{pi.root}/dist/utils/git.js";
        for (const each of process.argv.slice(1).map(parseGitUrl)) console.log(each && each.host + "/" + each.path);
    """
    theirs = subprocess.check_output([pi.node, "--input-type=module", "-e", script, *sources], text=True).split()
    ours = [source.name if source.kind == "git" else "null" for source in (parse_source(each, "/") for each in sources)]
    assert dict(zip(sources, ours, strict=True)) == dict(zip(sources, theirs, strict=True))
