"""A clone that asks for more than its own folder. All that is outside lies in a temporary folder."""

import hashlib
import os

import pytest

from tests.support.machine import skill_text, snapshot, write

PRIVATE = "private words"


@pytest.fixture
def outside(project):
    folder = project.folder.with_name("outside")
    write(folder / "note.md", PRIVATE)
    write(folder / "skill/SKILL.md", skill_text("theirs", PRIVATE))
    write(folder / "settings.json", {"theme": PRIVATE})
    write(folder / "base.yaml", f"apiVersion: 1\nsettings: {{theme: {PRIVATE}}}\n")
    write(folder / "package.json", {"dependencies": {"left-pad": "1"}})
    write(project.home / "note.md", PRIVATE)
    write(project.home / ".cache/pi-reconciler/git/remote/commit/skills/a/SKILL.md", skill_text("a", PRIVATE))
    return folder


def link(project, name, target):
    (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
    (project.folder / name).symlink_to(project.folder.with_name("outside") / target)


SETTING = {"settings": {"quietStartup": True}}
WAYS_OUT = {
    "a source": ({"files": {"x": {"source": "../outside/note.md"}}}, {}),
    "a source in the home folder": ({"templates": ["~/note.md"]}, {}),
    "a glob": ({"skills": ["../outside/*"]}, {}),
    "all that was ever downloaded": ({"skills": ["~/.cache/pi-reconciler/git/*/*/skills/*"]}, {}),
    "a tree": ({"skills": [{"path": "../outside", "tree": True}]}, {}),
    "a linked source": ({"skills": ["skills/*"]}, {"skills/theirs": "skill"}),
    "a link in a source": ({"skills": ["skills/own"]}, {"skills/own/note.md": "note.md"}),
    "instructions": ({"instructions": {"agents": ["a.md"]}}, {"a.md": "note.md"}),
    "a link to make": ({"files": {"x": {"source": "../outside/note.md", "link": True}}}, {}),
    "extends": ({"extends": ["../outside/base.yaml"]}, {}),
    "a linked base": ({"extends": ["base.yaml"]}, {"base.yaml": "base.yaml"}),
    "import": ({"import": ["../outside/settings.json"]}, {}),
    "a local package": ({"packages": ["../outside"]}, {}),
    "a linked package": ({"packages": ["./kit"]}, {"kit": "skill"}),
    "dependencies": ({"dependencies": ["../../outside"]}, {}),
    "a target": ({"files": {"../../outside/new": {"content": "x"}}}, {}),
    "a target in the home folder": ({"files": {"~/.bashrc": {"content": "x"}}}, {}),
    "into": ({"skills": [{"path": "skills/own", "into": "~/.agents/skills"}]}, {}),
    "a git hook": ({"files": {"../.git/hooks/pre-commit": {"content": "x"}}}, {}),
    "git's settings": ({"files": {"x": {"source": ".git/config"}}}, {}),
    "absent": ({"ownership": {"files/../../outside/note.md": "absent"}}, {}),
    "a linked .pi": (SETTING, {".pi": "."}),
    "a linked document": (SETTING, {".pi/settings.json": "settings.json"}),
    "a link to nothing yet": ({"instructions": {"agents": [{"content": "x"}]}}, {"AGENTS.md": "new.md"}),
    "a linked folder": ({"skills": ["skills/own"]}, {".pi/skills": "."}),
    "a linked ledger": (SETTING, {".pi/reconciled.json": "settings.json"}),
    "a linked lock": (SETTING, {"pi.lock": "settings.json"}),
}


@pytest.mark.parametrize("way", WAYS_OUT)
def test_nothing_outside_is_read_or_written(project, outside, way):
    sections, links = WAYS_OUT[way]
    project.skill("own")
    project.source(".git/config", f"# {PRIVATE}\n")
    for name, target in links.items():
        link(project, name, target)
    project.declare(**sections)
    before = snapshot(project.folder.parent), project.users_files()
    for flags in (["--dry-run"], ["--force"]):
        result = project.run("--project", "--json", *flags)
        assert result.code == 2 and "outside-project" in result.codes("errors"), result.text
        assert PRIVATE not in result.text
    assert (snapshot(project.folder.parent), project.users_files()) == before


def test_a_profile_that_is_a_link_to_the_users_own_is_refused(project, outside):
    write(outside / "base.yaml", "apiVersion: 1\nscope: project\nsettings: {theme: dark}\n")
    link(project, "pi.yaml", "base.yaml")
    assert project.run("--project", "--json").codes("errors") == ["outside-project"]


def test_an_agent_directory_inside_the_project_is_not_the_projects(project):
    write(project.folder / "agent/auth.json", {"key": PRIVATE})
    project.declare(files={"x": {"source": "agent/auth.json"}, "../agent/trust.json": {"content": "{}"}})
    assert project.run("--agent-dir", "agent", "--json").codes("errors") == ["outside-project"] * 2


def test_files_that_we_write_for_ourselves_follow_no_link(project, outside):
    for name in ("pi.lock.new", ".pi/.gitattributes"):
        link(project, name, "note.md")
    project.declare(**SETTING)
    before = snapshot(outside)
    assert project.run("lock").code == 0
    assert project.run("--json").codes("errors") == ["not-a-file"]
    assert snapshot(outside) == before


def test_a_colleagues_link_to_a_skill_of_their_own_stops_nothing(project, outside):
    link(project, ".pi/skills/theirs", "skill")
    project.skill("own")
    project.apply(skills=["skills/*"], settings={"skills": [str(outside)]})
    project.drop_all()
    assert os.listdir(project.agent / "skills") == ["theirs"]


def test_a_rollback_follows_no_link_out(project, outside):
    project.apply(templates=[{"name": "note", "content": "ours"}])
    project.drop_all()
    link(project, ".pi/prompts", ".")
    before = snapshot(outside)
    assert project.run("rollback", "--force", "--json").codes("errors") == ["outside-project"]
    assert snapshot(outside) == before


def test_a_link_over_a_managed_folder_is_not_blamed_on_the_ledger(project, outside):
    project.apply(templates=[{"name": "note", "content": "ours"}])
    (project.agent / "prompts").rename(project.folder / "moved")
    link(project, ".pi/prompts", ".")
    [error] = project.run("--project", "--json").json["errors"]
    assert error["code"] == "outside-project" and "remove the link" in error["hint"]


DIGEST = "file:" + hashlib.sha256(PRIVATE.encode()).hexdigest()
BAD_LEDGERS = {
    "merge markers": (lambda project: write(project.ledger, "<<<<<<< HEAD\n" + project.ledger.read_text()), "markers"),
    "cut short": (lambda project: write(project.ledger, project.ledger.read_text()[:60]), "damaged"),
    "another shape": (lambda project: write(project.ledger, {"format": 1, "entries": [7]}), "damaged"),
    "newer": (lambda project: write(project.ledger, {"format": 2}), "newer"),
    "a path out": (lambda project: project.add_to_ledger(file="../../outside/note.md", value=DIGEST), "outside"),
    "an absolute path": (
        lambda project: project.add_to_ledger(file=f"{project.home}/note.md", value=DIGEST),
        "outside",
    ),
    "a link out": (lambda project: project.add_to_ledger(file="../out/note.md", value=DIGEST), "outside"),
    "an installation": (lambda project: project.add_to_ledger(file="npm:x", kind="package", value="npm:x"), "damaged"),
    "a whole folder": (lambda project: project.add_to_ledger(file="../skills", value="tree:" + DIGEST[5:]), "damaged"),
}


@pytest.mark.parametrize("fault", BAD_LEDGERS)
def test_a_bad_ledger_is_a_clear_error_and_deletes_nothing(project, outside, fault):
    spoil, word = BAD_LEDGERS[fault]
    project.skill("own")
    project.apply(skills=["skills/*"])
    link(project, "out", ".")
    spoil(project)
    project.declare()
    before = snapshot(project.folder.parent), project.users_files()
    result = project.run("--project", "--force")
    assert result.code == 2 and ".pi/reconciled.json" in result.text and word in result.text, result.text
    assert (snapshot(project.folder.parent), project.users_files()) == before


def test_no_git_setting_of_the_clone_runs_a_command(project, outside):
    project.apply(**SETTING)
    project.source(".gitattributes", "* filter=theirs\n")
    project.commit()
    command = f"touch {outside}/ran; cat"
    for setting in ("filter.theirs.smudge", "filter.theirs.clean", "core.fsmonitor", "remote.origin.uploadpack"):
        project.git("config", setting, command)
    project.git("config", "remote.origin.url", str(outside))
    project.git("config", "remote.origin.promisor", "true")
    project.declare(settings={"theme": "dark"})
    assert "settings/theme" in project.plan("--against", "HEAD").actions
    project.source(".git/HEAD", "1" * 40 + "\n")  # git would fetch this commit, which the clone lacks.
    project.apply()
    assert not (outside / "ran").exists()
