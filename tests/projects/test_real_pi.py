"""A project as real pi and npm see it, trusted or not."""

import json
import subprocess

import pytest

from reconciler.pi import locate
from tests.packages.support import BROKEN, extension
from tests.support import tools
from tests.support.machine import skill_text, snapshot, write


def ask_pi(project):
    """Start pi in the project itself. A test may not let it go online, so it is told to install the package."""
    pi = locate.find_pi(str(project.user_dir))
    environment = pi.environment(str(project.user_dir))
    settings = (project.agent / "settings.json").read_bytes()
    subprocess.run([*pi.command, "install", "-l", "npm:team-kit@1.0.0"], env=environment, check=True)
    project.put("settings.json", settings)
    questions = '{"type":"get_state"}\n{"type":"get_commands"}\n'
    command = [*pi.command, "--mode", "rpc", "--no-session"]
    finished = subprocess.run(command, input=questions, env=environment, capture_output=True, text=True, check=True)
    records = [json.loads(line) for line in finished.stdout.splitlines() if line.startswith("{")]
    answers = {record["command"]: record["data"] for record in records if record["type"] == "response"}
    return answers["get_state"], {each["name"] for each in answers["get_commands"]["commands"]}


def declare_team_setup(project, registry, version):
    registry.publish("team-kit", "1.0.0", {"prompts/from-npm.md": "From npm."})
    project.skill("review")
    project.source("shared/lint/SKILL.md", skill_text("lint"))
    project.source("linked/live/SKILL.md", skill_text("live"))
    project.source("tools/kit/prompts/from-kit.md", "From the kit.")
    project.source("hello.js", extension("hello"))
    project.declare(
        pi={"version": version},
        settings={"steeringMode": "all"},
        skills=["skills/*", {"path": "shared/*", "into": "../.agents/skills"}, {"path": "linked/*", "link": True}],
        templates=[{"name": "recap", "content": "Sum up."}],
        extensions=["hello.js"],
        instructions={"agents": [{"content": "Be brief."}], "appendSystem": [{"content": "Be exact."}]},
        packages=["npm:team-kit@1.0.0", "./tools/kit"],
    )


def test_pi_sees_all_that_is_declared_and_the_home_folder_is_unchanged(project, registry, either_pi):
    declare_team_setup(project, registry, either_pi)
    write(project.user_dir / "settings.json", {"steeringMode": "one-at-a-time"})
    before = project.users_files()
    project.apply("--project", "--strict")
    assert project.users_files() == before and registry.requests == []

    project.trust()
    state, commands = ask_pi(project)
    assert state["steeringMode"] == "all"
    assert commands >= {"skill:review", "skill:lint", "skill:live", "recap", "hello", "from-npm", "from-kit"}
    assert project.run("--check", "--strict").code == 0


@pytest.mark.parametrize("version", [tools.OLD_PI, tools.NEW_PI])
def test_verify_proves_a_project_in_a_copy(project, registry, version):
    tools.real_pi(version)
    tools.lend_releases(project.home / ".cache/pi-reconciler/verify")
    declare_team_setup(project, registry, version)
    if version == tools.NEW_PI:  # One release gets a project that is applied already, and a skill that is switched off.
        project.apply()
        project.edit(skills=["!review"])
    before = snapshot(project.folder), project.users_files()
    result = project.run("verify", "--project", "--json")
    unconfirmed = [check["address"] for check in result.json["checks"] if check["status"] != "confirmed"]
    assert unconfirmed == (["skills/review"] if version == tools.NEW_PI else []), result.text
    assert len(result.json["checks"]) == 9 and result.code == 2 * len(unconfirmed)
    assert (snapshot(project.folder), project.users_files()) == before


def test_the_projects_code_runs_only_once_pi_trusts_the_folder(project, registry, new_pi, tmp_path):
    ran = tmp_path / "ran"
    ran.mkdir()
    registry.publish("helper", "1.0.0")
    manifest = {"dependencies": {"helper": "1"}, "scripts": {"postinstall": f"touch {ran}/script"}}
    project.source("tool/package.json", manifest)
    project.source(
        "tool/index.js", f'import fs from "node:fs"; fs.writeFileSync("{ran}/extension", "");\n{extension("a")}'
    )
    project.put("trust.json", {str(project.folder): True})
    project.put("settings.json", {"defaultProjectTrust": "always"})
    wrapper = ["sh", "-c", f'touch {ran}/npmCommand; exec "$@"', "--", "npm"]
    sections = {"extensions": ["tool"], "dependencies": [{"path": "extensions/tool", "scripts": True}]}
    result = project.apply(settings={"npmCommand": wrapper}, **sections)
    assert result.codes("warnings") == ["not-installed"] and snapshot(ran) == {} and registry.requests == []

    project.trust()
    checked = project.run("--check", "--strict", "--json")
    assert (checked.code, checked.codes("warnings"), snapshot(ran)) == (0, ["not-installed"], {})
    assert project.apply().json["warnings"] == []
    assert sorted(snapshot(ran)) == ["extension", "npmCommand", "script"]
    assert "dependencies" not in project.ledger.read_text()

    before = snapshot(project.agent)
    project.source("broken.js", BROKEN)
    project.declare(settings={"npmCommand": wrapper}, **sections | {"extensions": ["tool", "broken.js"]})
    assert project.run("--json").json["status"] == "rolled-back"
    assert snapshot(project.agent) == before
