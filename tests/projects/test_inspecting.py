"""`inventory` and `doctor` in a project."""

from tests.support.machine import Machine


def test_they_say_what_the_project_overrides_and_what_breaks_the_policy(project):
    machine = Machine(project.home)
    machine.skill("review")
    machine.declare(
        skills=["skills/*"],
        settings={"theme": "dark", "compaction": {"enabled": True}},
        mcp={"docs": {"command": "mine"}},
        policy={"final": ["settings/compaction"], "only": {"mcp": ["docs"]}},
    )
    machine.apply("-f", machine.folder)
    project.skill("review")
    project.apply(
        skills=["skills/*"],
        settings={"theme": "light", "quietStartup": True, "compaction": {"enabled": True, "reserveTokens": 1}},
        mcp={"docs": {"command": "theirs"}, "other": {"command": "other"}},
    )
    listed = project.run("inventory", "--json").json
    assert listed["overrides"] == ["settings/theme", "skills/review", "mcp/docs"]
    assert [each["address"] for each in listed["violations"]] == ["mcp/other", "settings/compaction/reserveTokens"]
    assert all(item["managed"] for item in listed["items"]) and len(listed["items"]) == 5
    assert "Once trusted, this project overrides your settings/theme" in project.run("inventory").text

    def findings(name):
        return [each for each in project.run("doctor", "--json").json["checks"] if each["check"] == name]

    assert [each["status"] for each in findings("policy")] == ["warning"] * 2
    project.trust()
    assert [each["status"] for each in findings("policy")] == ["fault"] * 2
    assert findings("project")[-1]["message"] == "it overrides your settings/theme, skills/review, mcp/docs"
    project.ledger.write_text("{")
    assert "reconciled.json" in findings("project")[1]["message"]


def test_a_projects_own_policy_judges_the_project_alone(project):
    Machine(project.home).put("mcp.json", {"mcpServers": {"personal": {"command": "mine"}}})
    project.apply(policy={"only": {"mcp": ["docs"]}})
    project.put("mcp.json", {"mcpServers": {"stray": {"command": "stray"}}})
    result = project.run("--check", "--json")
    assert (result.code, [each["address"] for each in result.json["violations"]]) == (1, ["mcp/stray"])
