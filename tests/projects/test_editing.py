"""The commands that edit a profile, in a project."""

from tests.packages.support import Forge
from tests.support import tools
from tests.support.machine import Machine, skill_text, snapshot, write

TEAM = "https://forge.invalid/team"


def test_without_the_flag_they_mean_the_users_own_profile(project):
    machine = Machine(project.home)
    machine.declare(settings={"theme": "dark"})
    machine.apply("-f", machine.folder)
    project.apply(settings={"theme": "light"})
    before = snapshot(project.folder)
    assert project.run("remove", "settings/theme").code == 0
    assert snapshot(project.folder) == before and not (machine.agent / "settings.json").exists()
    assert project.run("remove", "-f", "pi.yaml", "settings/theme").code == 0
    assert "profile/pi.yaml" in project.run("history").text
    assert not (project.agent / "settings.json").exists()


def test_a_plain_rollback_after_an_edit_of_the_users_own_profile_does_not_guess(project):
    machine = Machine(project.home)
    machine.declare(settings={"theme": "dark"})
    machine.apply("-f", machine.folder)
    project.apply(settings={"theme": "light"})
    assert project.run("remove", "settings/theme").code == 0
    before = snapshot(project.folder), project.users_files()
    for command in (["rollback"], ["rollback", "1"], ["history", "prune"]):
        assert project.run(*command, "--json").codes("errors") == ["usage"]
    assert (snapshot(project.folder), project.users_files()) == before
    assert project.run("rollback", "--project").code == 0 and not project.agent.exists()


def test_in_a_subfolder_the_hints_lead_to_the_project(project):
    project.skill("review")
    project.apply(skills=["skills/*"])
    project.put("skills/review/SKILL.md", "Edited.")
    project.monkeypatch.chdir(project.folder / "skills")
    assert "`reconcile rollback --project 2`" in project.run("-f", "../pi.yaml").text
    for command in (["rollback", "2"], ["history"], ["--check"]):
        [error] = project.run(*command, "--project", "--json").json["errors"]
        assert error["hint"] == f"run this in the project's own folder, {project.folder}"


def test_add_update_and_remove(project, registry):
    tools.real_pi(tools.NEW_PI)
    tools.lend_releases(project.home / ".cache/pi-reconciler/verify")
    forge = Forge(project.home / "forge")
    forge.push("skills", {"skills/review/SKILL.md": skill_text("review", "Old.")})
    registry.publish("kit", "1.0.0", {"prompts/a.md": "A."})
    project.declare()
    project.run("lock", "--project")
    added = project.run("add", "--project", "npm:kit", f"{TEAM}/skills", "--json")
    assert added.code == 0 and added.json["profile"]["brings"][0]["contents"] == {"templates": ["a"]}, added.text
    assert project.read() == {"packages": ["npm:kit@1.0.0"]} and not (project.agent / "npm").exists()

    registry.publish("kit", "1.1.0", {"prompts/a.md": "A."})
    forge.push("skills", {"skills/review/SKILL.md": skill_text("review", "New.")})
    behind = project.run("outdated", "--project", "--json").json["items"]
    assert [item["address"] for item in behind] == ["packages/npm:kit", "skills/review"]
    updated = project.run("update", "--project")
    assert updated.code == 0, updated.text
    assert project.read() == {"packages": ["npm:kit@1.1.0"]}
    assert "New." in (project.agent / "skills/review/SKILL.md").read_text()
    assert project.run("--check", "--locked").code == 0

    before = snapshot(project.folder)
    assert project.run("remove", "--project", "skills/review", "packages/npm:kit").code == 0
    assert sorted(snapshot(project.agent)) == [".gitattributes", "reconciled.json"]
    assert project.run("rollback").code == 0 and snapshot(project.folder) == before
    assert not project.user_dir.exists()


def test_nothing_from_outside_is_added_or_kept(project):
    private = write(project.home / "private/SKILL.md", skill_text("private", "private words"))
    project.skill("review")
    project.apply(skills=["skills/*"])
    before = snapshot(project.folder)
    for source in (["~/private"], ["--package", "~/private"]):
        assert project.run("add", "--project", "--json", *source).codes("errors") == ["outside-project"]
    assert snapshot(project.folder) == before

    (project.agent / "skills/private").symlink_to(private.parent)
    (project.agent / "skills/review/more.md").symlink_to(private)
    project.run("keep", "--project", "--new")
    (project.agent / "skills/review/SKILL.md").unlink()
    (project.agent / "skills/review/SKILL.md").symlink_to(private)
    assert project.run("keep", "--project").code == 2
    assert "private words" not in str(snapshot(project.folder))


def test_keep_and_sync(project):
    project.put("skills/review/SKILL.md", skill_text("review"))
    project.put("settings.json", {"theme": "dark"})
    project.run("init", "--project")
    project.apply()
    project.commit()
    clone = project.clone()
    clone.edit(theme="light", quietStartup=True)
    clone.put("skills/review/SKILL.md", skill_text("review", "Edited."))
    clone.put("skills/new/SKILL.md", skill_text("new"))
    clone.put("prompts/recap.md", "Sum up.")
    assert "`reconcile keep --project`" in clone.run("--dry-run").text
    kept = clone.run("keep", "--project")
    assert kept.code == 0 and "Edited." in (clone.folder / "pi-sources/skills/review/SKILL.md").read_text(), kept.text
    synced = clone.run("sync", "--project", "--new")
    assert synced.code == 0, synced.text
    sources = [name for name, found in snapshot(clone.folder / "pi-sources").items() if found[1]]
    assert sorted(sources) == ["prompts/recap.md", "skills/new/SKILL.md", "skills/review/SKILL.md"]
    assert "quietStartup" in (clone.folder / "pi.yaml").read_text() and "skills/new" in clone.ledger.read_text()
    assert clone.run("--check", "--strict").code == 0 and clone.users_files().keys() == {
        "checkout",
        *(f"checkout/{name}" for name in snapshot(clone.folder)),
    }


def test_an_edit_of_the_projects_own_instructions_is_kept(project):
    project.source("rules.md", "Be brief.\n")
    project.apply(instructions={"agents": ["rules.md"]})
    project.source("AGENTS.md", "Be kind.\n")
    assert project.run("keep", "--project").code == 0
    assert (project.folder / "rules.md").read_text() == "Be kind.\n"

    project.source("AGENTS.md", "Be exact.\n")
    project.source("rules.md", "Be quick.\n")
    assert "reconcile keep --project --force" in project.run("keep", "--project").text


def test_repositories_share_a_base_from_git(project):
    forge = Forge(project.folder.with_name("forge"))
    base = "apiVersion: 1\nskills: [skills/*]\npackages: [./kit]\nsettings: {theme: dark}\nkeybindings: {app.exit: q}\n"
    files = {f"skills/{name}/SKILL.md": skill_text(name) for name in ("review", "lint")}
    forge.push("base", files | {"base.yaml": base, "kit/prompts/a.md": "A."})
    project.declare(extends=[{"git": str(forge.folder / "base"), "path": "base.yaml"}])
    assert project.run("lock", "--project").code == 0
    assert project.apply("--locked").codes("skipped") == ["not-in-project"]
    assert (project.agent / project.read()["packages"][0] / "prompts/a.md").read_text() == "A."
    project.commit()
    forge.push("base", {"base.yaml": "apiVersion: 1\n"})

    clone = project.clone()
    assert clone.run("--project", "--check", "--locked").code == 0
    assert clone.run("remove", "--project", "skills/lint").code == 0
    assert "skills/lint: omit" in (clone.folder / "pi.yaml").read_text()
    assert [each.name for each in (clone.agent / "skills").iterdir()] == ["review"]
    assert str(clone.home) not in clone.ledger.read_text()

    forge.push("base", {"base.yaml": f"apiVersion: 1\nfiles: {{x: {{source: {project.folder}/pi.yaml}}}}\n"})
    clone.run("lock", "--project", "--update")
    assert clone.run("--project").code == 2 and not (clone.agent / "x").exists()
