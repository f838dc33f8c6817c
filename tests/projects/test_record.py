"""Other clones depend on a project's record, and on each file that a command adds to a profile."""

from tests.support.machine import git, skill_text


def test_a_check_fails_until_the_record_is_written(project):
    project.put("settings.json", {"theme": "dark"})
    project.declare(settings={"theme": "dark"})
    result = project.run("--project", "--check", "--json")
    assert (result.code, result.json["status"], result.codes("warnings")) == (1, "pending", ["unrecorded"])
    assert project.apply("--project").json["status"] == "applied"
    assert "theme" in project.ledger.read_text()


def test_an_ignored_record_is_named_with_its_rule_and_fails_strict(project):
    project.source(".gitignore", "node_modules\n*.json\n!settings.json\n")
    project.git("init", "-q")
    (warning,) = project.apply("--project", settings={"theme": "dark"}).json["warnings"]
    assert warning["message"] == "git ignores .pi/reconciled.json, by the rule `*.json` in .gitignore:2"
    assert project.run("--project", "--check", "--strict").code == 2
    project.git("add", "--force", ".pi")
    assert project.run("--project", "--check", "--strict").code == 0


def test_keep_names_a_new_file_that_git_ignores(machine):
    machine.source(".gitignore", "data/\n")
    git(machine.folder, "init", "-q")
    machine.apply(settings={"theme": "dark"})
    machine.put("skills/maps/SKILL.md", skill_text("maps"))
    machine.put("skills/maps/data/towns.csv", "Ely\n")
    (warning,) = machine.run("keep", "--new", "--json").json["warnings"]
    assert warning["message"] == "git ignores skills/maps/data/towns.csv, by the rule `data/` in .gitignore:1"
    strict = machine.run("--check", "--strict", "--json")
    assert (strict.code, strict.json["warnings"]) == (2, [warning])
    git(machine.folder, "add", "--force", "skills")
    assert machine.run("--check", "--strict").code == 0


def test_init_names_a_file_that_git_ignores(machine):
    machine.source(".git/info/exclude", "*.csv\n")
    git(machine.folder, "init", "-q")
    machine.put("skills/maps/SKILL.md", skill_text("maps"))
    machine.put("skills/maps/towns.csv", "Ely\n")
    assert "git ignores skills/maps/towns.csv, by the rule `*.csv` in .git/info/exclude:1" in machine.run("init").text
