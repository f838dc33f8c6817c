"""`init --project`."""

import shutil

from tests.support.machine import skill_text, snapshot, write


def test_a_captured_project_is_in_sync_and_can_be_made_again_in_a_clone(project):
    project.put(
        "settings.json", {"theme": "dark", "packages": ["npm:a@1.0.0", "../tools/kit", "./kit"], "skills": ["../docs"]}
    )
    project.put("mcp.json", {"mcpServers": {"docs": {"command": "docs-mcp"}, "personal": {"enabled": False}}})
    project.put("skills/review/SKILL.md", skill_text("review"))
    project.put("kit/prompts/a.md", "A.")
    for name in ("prompts/recap.md", "APPEND_SYSTEM.md", "notes/plan.md"):
        project.put(name, f"This is {name}.")
    for name in ("tools/kit/prompts/b.md", "docs/README.md", "skills/the-apps-own.txt", "AGENTS.md"):
        project.source(name, "The project's own.")
    write(project.home / ".agents/skills/personal/SKILL.md", skill_text("personal"))
    before = snapshot(project.agent)
    result = project.run("init", "--project", "--json")
    assert (result.code, result.json["skipped"], result.json["warnings"]) == (0, [], []), result.text
    assert all(name == "pi.yaml" or name.startswith("pi-sources/") for name in result.json["files"])
    assert snapshot(project.agent) == before and "personal/SKILL" not in result.text
    assert project.apply("--strict").actions == {}
    project.commit()
    clone = project.clone()
    shutil.rmtree(clone.folder / "pi-sources/skills/review")
    clone.source("pi-sources/skills/new/SKILL.md", skill_text("new"))
    assert clone.apply().actions == {"skills/review/SKILL.md": "delete", "skills/new/SKILL.md": "create"}
    shutil.rmtree(clone.agent)
    clone.apply()
    assert snapshot(clone.agent).keys() >= {name for name in before if "review" not in name}
    assert clone.read() == project.read() and clone.read("mcp.json") == project.read("mcp.json")


def test_nothing_from_outside_and_no_secret_is_captured(project):
    key = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    write(project.home / "private/SKILL.md", skill_text("private", "private words"))
    project.source(".agents/skills/shared/SKILL.md", skill_text("shared"))
    project.put("skills/own/SKILL.md", skill_text("own"))
    (project.agent / "skills/shared").symlink_to("../../.agents/skills/shared")
    (project.agent / "skills/private").symlink_to(project.home / "private")
    for name in ("skills/own/more.md", "SYSTEM.md"):
        (project.agent / name).symlink_to(project.home / "private/SKILL.md")
    project.put("settings.json", {"httpProxy": "http://example.com", "packages": ["~/private"]})
    project.put("models.json", {"providers": {"a": {"baseUrl": "https://example.com"}}})
    project.put("mcp.json", {"mcpServers": {"a": {"command": "a", "env": {"TOKEN": key}}}})
    result = project.run("init", "--project", "--json")
    assert result.code == 0 and result.codes("warnings").count("not-in-project") == 2, result.text
    assert sorted(result.json["files"]) == ["pi-sources/skills/own/SKILL.md", "pi.yaml"]
    text = (project.folder / "pi.yaml").read_text()
    assert "skills/private leads outside the project" in text and str(project.folder) not in text
    assert ".agents/skills/" in text and not any(word in text for word in (key, "fromEnv", "private words"))
    assert project.apply("--strict").actions == {}


def test_the_sources_are_not_written_through_a_link(project):
    project.put("prompts/recap.md", "Sum up.")
    (project.folder / "pi-sources").symlink_to(project.home)
    assert project.run("init", "--project", "--json").codes("errors") == ["outside-project"]
    assert project.users_files() == {}


def test_a_folder_with_no_setup_gets_a_starter(project):
    assert project.run("init", "--project", "--json").json["status"] == "starter"
    assert project.apply("--project").json["changes"] == [] and not project.agent.exists()


def test_an_absolute_path_into_the_project_is_made_relative(project):
    project.source("tools/kit/prompts/b.md", "B.")
    project.source("guides/style/SKILL.md", skill_text("style"))
    project.put("settings.json", {"packages": [f"{project.folder}/tools/kit"], "skills": [f"{project.folder}/guides"]})
    assert project.run("init", "--project").code == 0
    with open(project.folder / "pi.yaml", "a") as profile:
        profile.write("ownership: {settings: enforce}\n")
    project.apply()
    assert project.read() == {"packages": ["../tools/kit"], "skills": ["../guides"]}
    project.commit()
    assert str(project.folder) not in (project.folder / "pi.yaml").read_text() + str(project.read("reconciled.json"))
    assert project.clone().run("--project", "--check", "--strict").code == 0
