import json

import pytest

from reconciler.delegate.guard import GuardRefusal
from reconciler.delegate.guard.places import AllowedPlaces
from reconciler.delegate.guard.tools import check_tool

ALL_TOOLS = ("read", "grep", "find", "ls", "write", "edit", "bash")


@pytest.fixture
def rule_for(project, agent_dir):
    def judge(tool, allowed=ALL_TOOLS, **arguments):
        try:
            check_tool(tool, arguments, allowed, AllowedPlaces(str(agent_dir), str(project)))
        except GuardRefusal as refusal:
            return refusal.rule
        return None

    return judge


@pytest.mark.parametrize(
    ("tool", "path", "rule"),
    [
        ("read", "notes.txt", None),
        ("read", "@notes.txt", None),
        ("read", "~/project/notes.txt", None),
        ("read", "~other", None),
        ("read", "way-out/../notes.txt", None),
        ("read", ".git/HEAD", None),
        ("ls", None, None),
        ("ls", ".env", None),
        ("write", "new/folder/file.txt", None),
        ("write", ".gitignore", None),
        ("write", ".env.example", None),
        ("read", "../other/notes.txt", "outside-workspace"),
        ("read", "@../other/notes.txt", "outside-workspace"),
        ("read", "@~/other/notes.txt", "outside-workspace"),
        ("read", "file:///etc/%70asswd", "outside-workspace"),
        ("write", "way-out/new/file.txt", "outside-workspace"),
        ("write", "../project-two/file.txt", "outside-workspace"),
        ("find", "~", "outside-workspace"),
        ("read", ".env", "credentials"),
        ("read", "@.env", "credentials"),
        ("read", "innocent-link", "credentials"),
        ("edit", "prod.env", "credentials"),
        ("read", "~/.ssh/id_rsa", "credentials"),
        ("read", "~/.pi/agent/auth.json", "credentials"),
        ("write", ".git/hooks/pre-commit", "git-folder"),
        ("edit", "@git-link/HEAD", "git-folder"),
        ("write", "@types/global.d.ts", None),
        ("write", ".git", "git-folder"),
        ("read", 5, "cannot-judge"),
        ("codemode", ".", "tool"),
    ],
)
def test_paths_are_resolved_as_pi_resolves_them(tool, path, rule, rule_for):
    assert rule_for(tool, path=path) == rule


def test_a_link_to_a_file_that_does_not_exist_yet_is_followed(rule_for, project):
    (project / "dangling").symlink_to("../other/new.txt")
    assert rule_for("write", path="dangling") == "outside-workspace"


@pytest.mark.parametrize(("on_disk", "asked"), [("a b", "a\u00a0b"), ("it\u2019s", "it's"), ("1\u202fPM.x", "1 PM.x")])
def test_other_spellings_that_pi_tries_are_followed(on_disk, asked, rule_for, project):
    (project / on_disk).symlink_to("../other/notes.txt")
    assert rule_for("read", path=asked) == "outside-workspace"


def test_a_tool_that_the_run_was_not_given_is_refused(rule_for):
    assert rule_for("write", allowed=("read",), path="notes.txt") == "tool"


def test_a_search_may_not_pass_through_credentials(rule_for, project, git):
    assert rule_for("grep", pattern="x") == "credentials"
    assert rule_for("grep", pattern="x", path="src") is None
    assert rule_for("grep", pattern="x", glob="*.py") is None
    assert rule_for("grep", pattern="x", glob="!*.env") is None
    (project / ".git/HEAD").unlink()
    git("init", "-q")
    (project / ".gitignore").write_text("*.env\n")
    assert rule_for("grep", pattern="x") is None
    assert rule_for("grep", pattern="x", glob="*.{py,env}") == "credentials"


@pytest.mark.parametrize(
    ("key", "path", "rule"),
    [
        ("marmalade7", "models.json", "credentials"),
        ("$KEY", "models.json", None),
        ("!cat {}/a.txt", "a.txt", "credentials"),
    ],
)
def test_a_key_of_pis_in_the_workspace_is_not_read(rule_for, project, agent_dir, key, path, rule):
    (project / "models.json").write_text(json.dumps({"providers": {"a": {"apiKey": key.format(project)}}}))
    (agent_dir / "models.json").symlink_to(project / "models.json")
    assert rule_for("read", path=path) == rule
