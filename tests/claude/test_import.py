"""`init --from claude`, `add --from claude`, and `add` of a plugin."""

import json
import os
import shutil

import pytest

from reconciler.documents import yaml_text
from tests.bridge.support import calls
from tests.claude.conftest import run_pi
from tests.support import claude_code, tools
from tests.support.fake_llm import Reply
from tests.support.machine import commit_all, skill_text, snapshot, write

TOKEN = "ghp_" + "Zx81kQpL0mVn5RtY7uWc3HdJ9sAe2BfG6oIi"
AGENT = (
    "---\nname: scout\ndescription: Use when: lost\ntools: Read, Glob, Bash(ls *), WebFetch\nmodel: opus\n---\nSCOUT\n"
)
SKILL = "---\ndescription: Reads: PDFs\nargument-hint: [a] [b]\nuser-invocable: false\n---\nRun it.\n"
COMMAND = (
    "---\ndescription: Fix it\nargument-hint: [issue] [priority]\narguments: [issue]\n---\n"
    "BEGIN all=$ARGUMENTS first=$0 second=$ARGUMENTS[1] named=$issue absent=$7 price=\\$1.00 shell=$@ END\n"
)


def runs(command, event="PreToolUse", **group):
    return {event: [{**group, "hooks": [{"type": "command", "command": command}]}]}


def put(folder, files):
    for name, content in files.items():
        path = write(folder / name, content)
        path.chmod(0o755 if name.endswith(".sh") else 0o644)
    return folder


def profile(folder):
    return yaml_text.load((folder / "pi.yaml").read_bytes()).value


def reasons(result, kind="skipped"):
    assert result.code == 0, result.text
    return {each["address"]: each["message"] for each in result.json[kind] if "address" in each}


@pytest.fixture
def claude(machine):
    guard = '#!/bin/sh\n. "$(dirname "$0")/lib/say.sh"\ngrep -q forbidden && say\nexit 0\n'
    files = {
        "CLAUDE.md": "Be BRIEF. See @docs/style.md, and not `@docs/quoted.md`.\n",
        "docs/style.md": "Use TABS.\n@../CLAUDE.md\n",
        "docs/quoted.md": "QUOTED\n",
        "rules/go/errors.md": "---\npaths: ['**/*.go']\n---\nWrap ERRORS.\n",
        "skills/pdf/SKILL.md": SKILL,
        "skills/pdf/run.sh": "echo\n",
        "commands/git/fix.md": COMMAND,
        "agents/scout.md": AGENT,
        "hooks/guard.sh": guard,
        "hooks/lib/say.sh": "say() { echo GUARDED >&2; exit 2; }\n",
        "settings.json": {"hooks": runs('"$HOME"/.claude/hooks/guard.sh', matcher="Bash")},
    }
    return put(machine.home / ".claude", files)


def between(request, start="BEGIN", end="END"):
    text = json.dumps(request["messages"])
    return text[text.rindex(start) : text.rindex(end)]


@pytest.mark.starts_first
def test_an_imported_setup_works_in_pi_where_there_is_no_claude_code(machine, claude, work, llm, new_pi, monkeypatch):
    with claude_code.ClaudeCode(plugin=False) as judge:
        judge('/git:fix 12 "very high"')
        expanded, given = between(judge.model.requests[-1]), json.dumps(judge.model.requests[-1])
    assert machine.run("init", "--from", "claude").code == 0
    shutil.rmtree(claude)
    package = tools.npm_tool("pi-subagents@0.88.1").parent / "lib/node_modules/pi-subagents"
    text = (machine.folder / "pi.yaml").read_text().replace("# runHooks", "runHooks")
    (machine.folder / "pi.yaml").write_text(text.replace("npm:pi-subagents", str(package)))
    machine.apply("--no-health-check")

    llm.script(
        calls("bash", command="touch forbidden"),
        calls("subagent", agent="scout", task="Look.", **{"async": False}),
        calls("bash", command="touch forbidden"),
        calls("bash", command="touch by-the-agent"),
        Reply(text="FOUND"),
    )
    monkeypatch.setenv("PATH", str(tools.node_bin()), prepend=os.pathsep)
    # pi keeps the extensions that it has compiled in the temporary folder, and this package takes long to compile.
    (compiled := tools.CACHE / "compiled-extensions").mkdir(exist_ok=True)
    (temporary := machine.home / "temporary").mkdir()
    (temporary / "jiti").symlink_to(compiled)
    monkeypatch.setenv("TMPDIR", str(temporary))
    run_pi(new_pi, work, "--exclude-tools", "subagents_enable", '/git-fix 12 "very high"')
    first, of_agent, last = llm.requests[0], llm.requests[3], llm.requests[-1]
    assert between(first) == expanded.replace('\\"', "")  # pi drops the quotes in $ARGUMENTS.
    for words in ("Be BRIEF", "Use TABS", "Reads: PDFs", "Use when: lost"):
        assert words in given and words in json.dumps(first)
    assert "QUOTED" not in given + json.dumps(first) and "Wrap ERRORS" in json.dumps(first)
    assert {"read", "find", "bash"} <= (offered := {tool["function"]["name"] for tool in of_agent["tools"]})
    assert "write" not in offered and "SCOUT" in json.dumps(of_agent) and "GUARDED" in json.dumps(of_agent)
    assert "GUARDED" in json.dumps(last) and "FOUND" in json.dumps(last)
    assert (work / "by-the-agent").exists() and not (work / "forbidden").exists()


def test_init_reads_only_and_names_what_it_leaves(machine, claude):
    assert "--from claude" in machine.run("init", "plain").text
    settings = {
        "statusLine": {"command": "x"},
        "permissions": {"allow": ["Read"], "deny": ["Bash(rm *)"]},
        "enabledPlugins": {"lost@shop": True, "off@shop": False},
        "hooks": runs("./gradlew check", "Stop") | runs("say", "Notification") | runs("~/.claude/lost.sh"),
    }
    put(claude, {"settings.json": settings, "agents/nameless.md": "Hi", "commands/old.md": "é".encode("utf-16")})
    before = snapshot(claude)
    left = reasons(machine.run("init", "--from", "claude", "--json"))
    assert next(iter(left)) == "permissions/deny" and "Bash(rm *)" in left["permissions/deny"]
    rest = "permissions/allow claude/statusLine plugins/lost@shop templates/old subagents/nameless hooks/notification"
    assert set(list(left)[1:]) == {*rest.split(), "hooks/pre-tool-use-lost"}
    assert profile(machine.folder)["hooks"] == {
        "stop": {"event": "Stop", "command": '"$CLAUDE_PROJECT_DIR"/gradlew check'}
    }
    assert "# runHooks: true" in (text := (machine.folder / "pi.yaml").read_text()) and "nothing to" not in text
    assert snapshot(claude) == before and not machine.agent.exists()
    assert [path.name for path in machine.state.iterdir()] == ["claude"]
    assert "user-invocable: false\n" in (machine.folder / "from-claude/skills/pdf/SKILL.md").read_text()
    assert machine.plan().codes("skipped") == ["no-hooks"]
    assert machine.run("init", "--from", "claude", "--json").json["files"] == []


def test_no_secret_reaches_the_profile_or_the_output(machine, claude):
    servers = {
        "hub": {"command": "hub", "args": ["${HOME}/x", "${MODE:-fast}"], "env": {"HUB_TOKEN": TOKEN, "ODD": "!a$b"}},
        "web": {"type": "http", "url": "https://web.example/mcp", "headers": {"Authorization": f"Bearer {TOKEN}"}},
        "kept": {"type": "http", "url": "https://kept.example/mcp", "headers": {"Authorization": "Bearer ${KEY}"}},
        "in-args": {"command": "x", "args": ["--token", TOKEN]},
        "old": {"type": "sse", "url": "https://old.example/sse"},
    }
    write(machine.home / ".claude.json", {"mcpServers": servers})
    leaks = {"docs/style.md": f"Use {TOKEN}\n", "skills/pdf/.env": f"KEY={TOKEN}\n", "commands/leak.md": TOKEN}
    put(claude, leaks | {"settings.json": {"hooks": runs(f"curl -H 'Authorization: Bearer {TOKEN}' x", "Stop")}})
    result = machine.run("init", "--from", "claude", "--json")
    assert TOKEN not in result.text + str(snapshot(machine.folder))
    assert {"mcp/in-args", "mcp/old", "templates/leak", "hooks/stop", "instructions/agents"} <= reasons(result).keys()
    assert profile(machine.folder)["mcp"] == {
        "hub": {"command": "hub", "args": ["~/x", "fast"], "env": {"HUB_TOKEN": "${HUB_TOKEN}", "ODD": "$!a$$b"}},
        "web": {"url": "https://web.example/mcp", "headers": {"Authorization": "Bearer ${WEB_AUTHORIZATION}"}},
        "kept": {"url": "https://kept.example/mcp", "headers": {"Authorization": "Bearer ${KEY}"}},
    }


@pytest.mark.parametrize(("size", "words"), [(0, ".claude.json:1:17 is not valid JSON"), (40 << 20, "limit of 32 MiB")])
def test_a_broken_or_huge_state_file_holds_back_only_the_servers(machine, claude, size, words):
    path = write(machine.home / ".claude.json", '{"mcpServers": {')
    if size:
        os.truncate(path, size)
    assert words in reasons(machine.run("init", "--from", "claude", "--json"))["mcp"]
    assert profile(machine.folder)["skills"] == ["from-claude/skills/pdf"]


def test_another_import_brings_what_changed_and_keeps_the_users_edits(machine, claude):
    (claude / "agents/scout.md").unlink()
    lines = "".join(f"Line {number} of $ARGUMENTS.\n" for number in range(9))
    put(claude, {f"commands/{name}.md": lines for name in ("apart", "same", "dropped", "gone")})
    state = write(machine.home / ".claude.json", {"mcpServers": {"docs": {"command": "docs", "args": ["1"]}}})
    machine.declare("# Mine.")
    assert (
        machine.run("add", "--from", "claude", "--dry-run").code == 0 and not (machine.folder / "from-claude").exists()
    )
    assert machine.run("add", "--from", "claude").code == 0

    prompts = machine.folder / "from-claude/prompts"
    put(prompts, {name: lines.replace("Line 0", "Mine 0") for name in ("apart.md", "same.md")})
    machine.source("pi.yaml", (machine.folder / "pi.yaml").read_text().replace("command: docs", "command: my-docs"))
    assert machine.run("remove", "templates/dropped").code == 0
    changed = {"apart": lines.replace("Line 8", "Theirs 8"), "same": lines.replace("Line 0", "Theirs 0"), "new": "New."}
    put(claude, {f"commands/{name}.md": text for name, text in changed.items()})
    for name in ("commands/gone.md", "skills/pdf/run.sh"):
        (claude / name).unlink()
    write(state, {"mcpServers": {"docs": {"command": "docs", "args": ["2"]}}})
    result = machine.run("add", "--from", "claude", "--json")
    assert "templates/same/same.md" in reasons(result, "warnings") and "templates/dropped" in reasons(result)
    installed = {path.stem: path.read_text() for path in (machine.agent / "prompts").iterdir()}
    assert installed.keys() == {"apart", "same", "new", "git-fix"}
    assert "Mine 0" in installed["apart"] and "Theirs 8" in installed["apart"] and "Mine 0" in installed["same"]
    assert machine.read("mcp.json")["mcpServers"] == {"docs": {"command": "my-docs", "args": ["2"]}}
    assert not (machine.agent / "skills/pdf/run.sh").exists() and machine.run("--check").code == 0

    # Neither a file that cannot be read nor another machine's setup takes anything out.
    write(state, "{")
    assert "mcp/docs" in reasons(machine.run("add", "--from", "claude", "--json"), "warnings")
    write(state, {})
    shutil.rmtree(machine.state / "claude")
    shutil.rmtree(claude / "skills")
    assert "skills/pdf" in reasons(machine.run("add", "--from", "claude", "--json"), "warnings")


def test_a_first_apply_joins_the_instructions_that_were_captured(machine, claude):
    (claude / "agents/scout.md").unlink()
    machine.put("AGENTS.md", "My own.\n")
    assert machine.run("init", "--from", "claude").code == 0
    machine.put("AGENTS.md", "My own, and more.\n")
    assert machine.plan().codes("conflicts") == ["foreign-file"]
    machine.put("AGENTS.md", "My own.\n")
    machine.apply()
    assert (machine.agent / "AGENTS.md").read_text().startswith("My own.\n\nBe BRIEF")
    machine.put("AGENTS.md", "My own.\n")  # From now on that is an edit.
    machine.run("sync")
    assert (machine.agent / "AGENTS.md").read_text().strip() == "My own."


def test_hooks_keep_their_names_and_a_lost_plugin_holds_back_only_plugins(machine):
    def imports(*words):
        handlers = [{"type": "command", "command": f"echo {word}"} for word in words]
        settings = {"hooks": {"Stop": [{"hooks": handlers}]}, "enabledPlugins": {"lost@shop": True}}
        write(machine.home / ".claude/settings.json", settings)
        assert machine.run("add", "--from", "claude").code == 0
        return {name: hook["command"].removeprefix("echo ") for name, hook in profile(machine.folder)["hooks"].items()}

    machine.declare()
    assert imports("unwanted", "kept") == {"stop": "unwanted", "stop-2": "kept"}
    assert machine.run("remove", "hooks/stop").code == 0
    machine.source("pi.yaml", (machine.folder / "pi.yaml").read_text().replace("# runHooks", "runHooks"))
    assert imports("new", "unwanted", "kept") == {"stop-2": "kept", "stop-3": "new"}
    assert machine.run("--check").code == 0  # The extension that runs them has come too.
    assert imports("newer", "unwanted", "kept") == {"stop-2": "kept", "stop-3": "newer"}
    assert imports("newer", "unwanted") == {"stop-3": "newer"}

    assert "hooks" in reasons(machine.run("init", "plain", "--json"))
    assert "extensions" not in profile(machine.folder / "plain")


def test_a_new_hook_does_not_take_the_name_of_one_in_another_file_of_its_plugin(machine):
    def stop(word):
        return {"Stop": [{"hooks": [{"type": "command", "command": f"echo {word}"}]}]}

    machine.declare()
    write(machine.folder / "kit/.claude-plugin/plugin.json", {"name": "kit", "hooks": stop("old")})
    assert machine.run("add", "./kit").code == 0
    write(machine.folder / "kit/hooks/hooks.json", {"hooks": stop("new")})
    assert machine.run("add", "./kit").code == 0
    commands = {name: hook["command"] for name, hook in profile(machine.folder)["hooks"].items()}
    assert commands == {"kit-stop": "echo old", "kit-stop-2": "echo new"}


def test_what_is_in_the_way_holds_back_only_itself(machine, claude, monkeypatch):
    moved = claude.rename(machine.home / "elsewhere")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(moved))
    put(
        moved,
        {
            ".claude.json": {
                "mcpServers": {
                    "a": {"command": "x"},
                    "b": {"url": "no url"},
                    "c": {"command": "c"},
                    "d": {"command": "\ud800"},
                }
            }
        },
    )
    machine.put("prompts/git-fix.md", "Mine.")
    machine.put("AGENTS.md", "My own.\n")
    (machine.agent / "skills").symlink_to(moved / "skills")
    machine.declare(mcp={"a": {"command": "mine"}})
    before = snapshot(moved)
    assert {"mcp/a", "mcp/b", "templates/git-fix", "skills/pdf", "subagents/scout", "mcp/d"} <= reasons(
        machine.run("add", "--from", "claude", "--offline", "--json")
    ).keys()
    assert list(profile(machine.folder)["mcp"]) == ["a", "c"] and snapshot(moved) == before
    assert (text := (machine.agent / "AGENTS.md").read_text()).startswith("My own.") and "Use TABS" in text
    assert profile(machine.folder)["hooks"]["pre-tool-use-guard"]["command"] == "./from-claude/hooks/guard.sh"


def test_a_project_is_read_no_further_than_its_folder(machine):
    write(machine.home / "diary.md", "PRIVATE")
    files = {
        "CLAUDE.md": "Build with make.\n@docs/more.md\n@~/diary.md\n",
        "docs/more.md": "MORE\n",
        ".mcp.json": {"mcpServers": {"db": {"command": "db"}}},
        ".claude/commands/ship.md": "Ship.",
        ".claude/settings.json": {"hooks": runs('"$CLAUDE_PROJECT_DIR"/.claude/hooks/x.sh')},
        ".claude/settings.local.json": {},
    }
    project = put(machine.folder, files)
    (project / ".claude/commands/diary.md").symlink_to(machine.home / "diary.md")
    left = reasons(machine.run("init", "--project", "--from", "claude", "--json"))
    assert left.keys() == {"templates/diary", "instructions/agents", "claude/settings.local.json"}
    machine.apply("--project")
    assert "MORE" in (project / "AGENTS.md").read_text() and "PRIVATE" not in str(snapshot(project))
    write(project / ".claude/commands/test.md", "Test.")
    assert machine.run("add", "--project", "--from", "claude").code == 0
    assert (project / ".pi/prompts/test.md").read_text() == "Test.\n\nARGUMENTS: ${ARGUMENTS:-none}\n"


PLUGIN = {
    ".claude-plugin/plugin.json": {"name": "kit", "commands": ["./extra"]},
    ".mcp.json": {"db": {"command": "${CLAUDE_PLUGIN_ROOT}/bin/db.sh", "env": {"DATA": "${CLAUDE_PLUGIN_ROOT}"}}},
    "bin/db.sh": "exit 0\n",
    "extra/git-fix.md": "From the kit: $ARGUMENTS",
    "skills/lint/SKILL.md": skill_text("lint"),
    "hooks/hooks.json": {"hooks": runs("${CLAUDE_PLUGIN_ROOT}/bin/db.sh", matcher="mcp__plugin_kit_db__.*")},
}


@pytest.mark.parametrize("way", ["enabled", "folder", "repository"])
def test_a_plugin_brings_all_its_kinds(machine, claude, way):
    (claude / "agents/scout.md").unlink()
    plugin = put(claude / "plugins/cache/shop/kit/1.0.0", PLUGIN)
    installed = {"version": 2, "plugins": {"kit@shop": [{"scope": "user", "installPath": str(plugin)}]}}
    settings = {"enabledPlugins": {"kit@shop": way == "enabled"}}
    put(claude, {"plugins/installed_plugins.json": installed, "settings.json": settings})
    machine.declare(runHooks=True)
    assert machine.run("add", "--from", "claude").code == 0
    if way != "enabled":
        commit_all(plugin)
        added = machine.run("add", plugin if way == "folder" else plugin.as_uri())
        assert added.code == 0, added.text
    assert ("git" in profile(machine.folder)["skills"][-1]) == (way == "repository")
    assert (machine.agent / "skills/lint/SKILL.md").read_text() == skill_text("lint")
    assert (machine.agent / "prompts/kit-git-fix.md").read_text() == "From the kit: $ARGUMENTS"
    server = machine.read("mcp.json")["mcpServers"]["db"]
    assert os.access(os.path.expanduser(server["command"]), os.X_OK)
    assert os.path.isdir(os.path.expandvars(server["env"]["DATA"]))
    assert machine.read("extensions/reconcile-hooks/hooks.json")["kit-pre-tool-use-db"]["matcher"] == "mcp__db__.*"
    assert machine.run("--check").code == 0
