"""`keep` and `sync` in a project."""

from tests.support.machine import skill_text


def test_a_projects_edits_are_kept_only_when_it_is_named(project):
    project.skill("review")
    project.apply(settings={"theme": "dark"}, skills=["skills/*"])
    project.edit(theme="light")
    project.put("skills/review/SKILL.md", skill_text("review", "Mine.\n\nMore."))
    project.source("skills/review/SKILL.md", skill_text("review").replace("name:", "# A note.\nname:"))
    project.put("prompts/new.md", "New.")
    users_files = project.users_files()

    assert project.run("keep").code == 2
    result = project.run("sync", "--project", "--new", "--json")
    assert result.json.get("kept") == ["settings/theme", "skills/review/SKILL.md", "templates/new"], result.text
    assert project.run("--check").code == 0
    merged = (project.folder / "skills/review/SKILL.md").read_text()
    assert "Mine." in merged
    assert "# A note." in merged
    assert project.users_files() == users_files
