"""`doctor`, `show` and `inventory`, and that no secret comes out of them or of `verify`."""

import json
import os
import subprocess
import time

import pytest

from reconciler.pi import locate, probe
from tests.support import tools
from tests.support.machine import skill_text, snapshot, write

GATEWAY = {"api": "openai-completions", "baseUrl": "http://127.0.0.1:9/v1", "apiKey": "none", "models": [{"id": "m"}]}


def extension(command):
    return f'export default (pi) => pi.registerCommand("{command}", {{handler: async () => {{}}}});\n'


def findings(result, status):
    return [check for check in result.json["checks"] if check["status"] == status]


def items(machine):
    return machine.run("inventory", "--json").json["items"]


@pytest.fixture
def crowded(machine):
    """Something in every place that pi looks, with clashes between them."""
    home, project = machine.home, machine.folder
    machine.skill("managed")
    machine.source("linked/SKILL.md", skill_text("linked"))
    machine.apply(skills=["skills/managed", {"path": "linked", "link": True}])
    for path, name in {
        ".pi/agent/skills/group/folder-name": "header-name",
        ".pi/agent/skills/clash": "clash",
        ".pi/agent/skills/off": "off",
        ".pi/agent/skills/ignored": "ignored",
        ".agents/skills/clash": "clash",
        ".agents/skills/shared": "shared",
        "extra/named": "named",
        "kit/lib/in-kit": "in-kit",
        "kit/lib/shared": "shared",
        "kit/lib/draft": "draft",
        "kit/skills/unlisted": "unlisted",
        ".pi/agent/npm/node_modules/tools/skills/wanted": "wanted",
        ".pi/agent/npm/node_modules/tools/skills/unwanted": "unwanted",
        "profile/.pi/skills/clash": "clash",
        "profile/.agents/skills/of-project": "of-project",
    }.items():
        write(home / path / "SKILL.md", skill_text(name))
    machine.put("skills/.gitignore", "ignored\n")
    machine.put("skills/loose.md", skill_text("loose"))
    machine.put("skills/broken/SKILL.md", "---\nname: broken\n---\n")
    machine.put("prompts/standup.md", "Mine.")
    machine.put("prompts/deep/unseen.md", "Too deep.")
    machine.put("extensions/one.ts", extension("one"))
    machine.put("extensions/two/index.js", extension("two"))
    machine.put("npm/node_modules/tools/package.json", {"name": "tools", "version": "1.0.0"})
    machine.put("npm/node_modules/tools/prompts/sub/tool.md", "A tool's.")
    machine.put("npm/node_modules/tools/extensions/filtered.js", extension("filtered"))
    manifest = {"skills": ["./lib", "!draft"], "prompts": ["texts/*.md"], "extensions": ["./main.js"]}
    write(home / "kit/package.json", {"name": "kit", "pi": manifest})
    write(home / "kit/main.js", extension("kit"))
    write(home / "kit/texts/standup.md", "The kit's.")
    write(project / ".pi/prompts/local.md", "The project's.")
    filtered = {"source": "npm:tools@1.0.0", "skills": ["wanted"], "extensions": []}
    machine.edit(skills=["~/extra", "!off"], packages=["~/kit", filtered, "npm:absent"])
    return machine


@pytest.mark.parametrize("trusted", [True, False])
def test_inventory_agrees_with_what_real_pi_lists(crowded, any_pi, trusted):
    crowded.put("trust.json", {str(crowded.folder): trusted})
    before = snapshot(crowded.home)
    listed = items(crowded)
    assert snapshot(crowded.home) == before

    pi = locate.require_pi(str(crowded.agent))
    finished = subprocess.run(
        [*pi.command, "--mode", "rpc", "--no-session"],
        input='{"type":"get_commands"}\n',
        env=pi.environment(str(crowded.agent)),
        capture_output=True,
        text=True,
        check=True,
    )
    answer = next(record for record in map(json.loads, finished.stdout.splitlines()) if record["type"] == "response")
    commands = [each for each in answer["data"]["commands"] if each["sourceInfo"]["path"].startswith("/")]
    for kind, source in (("skill", "skill"), ("template", "prompt"), ("extension", "extension")):
        ours = {item["path"]: item["name"] for item in listed if (item["kind"], item["state"]) == (kind, "active")}
        theirs = {each["sourceInfo"]["path"]: each["name"] for each in commands if each["source"] == source}
        assert ours.keys() == theirs.keys()
        assert len(ours) >= 2
        assert kind == "extension" or ours == {path: name.removeprefix("skill:") for path, name in theirs.items()}


def test_inventory_tells_origin_management_and_shadows(crowded):
    crowded.put("mcp.json", {"mcpServers": {"mine": {"url": "http://127.0.0.1:9", "enabled": False}}})
    crowded.apply(skills=["skills/managed", {"path": "linked", "link": True}], mcp={"docs": {"command": "docs"}})
    rows = {(item["kind"], item["name"], item["origin"]): item for item in items(crowded)}

    assert {key[1] for key, item in rows.items() if item["managed"]} == {"managed", "linked", "docs"}
    assert rows["skill", "clash", "shared"]["shadowedBy"] == str(crowded.agent / "skills/clash/SKILL.md")
    assert {key: item["state"] for key, item in rows.items() if item["state"] != "active"} == {
        ("skill", "clash", "project"): "untrusted",
        ("skill", "of-project", "project"): "untrusted",
        ("skill", "broken", "user"): "invalid",
        ("skill", "off", "user"): "disabled",
        ("skill", "ignored", "user"): "disabled",
        ("skill", "clash", "shared"): "shadowed",
        ("skill", "shared", "~/kit"): "shadowed",
        ("skill", "unwanted", "npm:tools"): "disabled",
        ("template", "local", "project"): "untrusted",
        ("template", "standup", "~/kit"): "shadowed",
        ("extension", "extensions/filtered.js", "npm:tools"): "disabled",
        ("package", "npm:absent", "user"): "missing",
        ("mcp", "mine", "user"): "disabled",
    }
    assert "skill clash shared no shadowed by ~/.pi/agent/skills/clash/SKILL.md" in crowded.run("inventory").text


def test_inventory_lists_no_server_from_a_file_that_pi_cannot_parse(machine, new_pi):
    machine.put("mcp.json", '{"mcpServers": {"docs": {"command": "docs-mcp"}}}  // mine')
    result = machine.run("inventory", "--json")
    assert (result.json["items"], result.codes("warnings")) == ([], ["invalid-document"])


def test_inventory_follows_the_old_spelling_of_the_skills_setting(machine):
    write(machine.home / "kit/review/SKILL.md", skill_text("review"))
    machine.edit(skills={"customDirectories": ["~/kit"]})
    assert [(item["name"], item["state"]) for item in items(machine)] == [("review", "active")]


def test_inventory_of_themes_and_of_an_index_that_hides_its_siblings(machine, new_pi):
    pi = locate.require_pi(str(machine.agent))
    with open(f"{pi.root}/dist/modes/interactive/theme/dark.json") as file:
        theme = json.load(file) | {"name": "night"}
    for path in ("themes/a.json", "themes/b.json"):
        machine.put(path, theme)
    for name in ("index", "sibling"):
        machine.put(f"extensions/{name}.ts", extension(name))

    listed, loaded = items(machine), probe.ask_loader(pi, str(machine.agent)).loaded

    assert [item["path"] for item in listed if item["state"] == "active"] == loaded["extensions"] + loaded["themes"]
    assert [(item["name"], os.path.basename(item["shadowedBy"])) for item in listed if "shadowedBy" in item] == [
        ("sibling.ts", "index.ts"),
        ("night", "a.json"),
    ]


def test_a_projects_mcp_entry_replaces_or_switches_off_the_users(machine):
    machine.put("trust.json", {str(machine.folder): True})
    machine.put("mcp.json", {"mcpServers": {"a": {"command": "a", "enabled": False}, "b": {"command": "b"}}})
    machine.source(".pi/mcp.json", {"mcpServers": {"a": {"url": "http://127.0.0.1:9"}, "b": {"enabled": False}}})
    assert [(item["name"], item["origin"], item["state"]) for item in items(machine)] == [
        ("a", "project", "active"),
        ("a", "user", "shadowed"),
        ("b", "user", "disabled"),
    ]


def test_doctor_finds_a_healthy_machine_healthy_and_changes_nothing(machine, any_pi, monkeypatch, tmp_path):
    monkeypatch.setenv("A_KEY", "some-key")
    machine.skill("review")
    providers = {"a": GATEWAY | {"apiKey": {"fromEnv": "A_KEY"}}, "b": GATEWAY | {"apiKey": f"!touch {tmp_path}/ran"}}
    server = {"command": "touch", "args": [f"{tmp_path}/started"]}
    machine.apply(providers=providers, models={"default": "a/m"}, skills=["skills/*"], mcp={"docs": server})
    before = snapshot(machine.home)

    result = machine.run("doctor", "--json")

    assert (result.code, result.json["status"]) == (0, "healthy"), result.text
    checks = {check["check"]: check for check in findings(result, "ok")}
    assert len(checks) == len(result.json["checks"]), result.text
    assert (checks["pi"]["version"], checks["pi"]["installer"]) == (any_pi, "private")
    assert checks["models"]["message"] == "2 available; pi starts with a/m"
    assert "skills: 1" in checks["start"]["message"]
    assert (snapshot(machine.home), snapshot(tmp_path)) == (before, {})


def test_doctor_names_each_fault_with_its_fix(machine, new_pi):
    write(machine.home / "my key", "loose-key").chmod(0o644)
    keys = {"a": "$UNSET_KEY", "b": '!cat "$HOME/gone"', "c": '!cat "$HOME/my key"'}
    machine.put("models.json", {"providers": {name: GATEWAY | {"apiKey": key} for name, key in keys.items()}})
    machine.edit(defaultProvider="a", defaultModel="m", packages=["npm:absent"])
    machine.put("keybindings.json", '{\n  "a": 1,\n}')
    machine.put("mcp.json", '// mine\n{"mcpServers": {}}')
    machine.put("trust.json.lock", "")
    (machine.agent / "settings.json.lock").mkdir()
    os.utime(machine.agent / "settings.json.lock", (time.time() - 600,) * 2)
    machine.put("skills/broken/SKILL.md", "---\nname: broken\n---\n")
    machine.source(".pi/prompts/local.md", "The project's.")

    result = machine.run("doctor", "--json")

    assert (result.code, result.json["status"]) == (2, "faulty")
    expected = [
        ("mcp.json", "cannot have comments", "by hand"),
        ("keybindings.json", "trailing comma", "by hand"),
        ("variables", "UNSET_KEY is not set", "export UNSET_KEY"),
        ("key files", "~/gone is missing", "put the key"),
        ("key files", "open to other users", "chmod 600 ~/'my key'"),
        ("locks", "is stale", "rmdir ~/.pi/agent/settings.json.lock"),
        ("locks", "is a file", "rm ~/.pi/agent/trust.json.lock"),
        ("packages", "npm:absent", "pi install"),
        ("models", "not the default a/m", "has a key"),
        ("resources", "description is required", "correct"),
    ]
    for fault, (check, message, fix) in zip(findings(result, "fault"), expected, strict=True):
        assert (fault["check"], message in fault["message"], fix in fault["fix"]) == (check, True, True), fault
    assert "is not trusted" in findings(result, "warning")[0]["message"]


def test_doctor_shows_why_pi_does_not_start(machine, new_pi):
    machine.put("extensions/bad.ts", "throw new Error('no luck');\n")
    result = machine.run("doctor")
    assert result.code == 2
    assert "pi does not start" in result.text
    assert "no luck" in result.text


def test_doctor_without_pi_or_node_still_checks_the_files(machine, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    machine.put("models.json", {"providers": {"a": GATEWAY | {"apiKey": ""}}})
    result = machine.run("doctor", "--json")
    assert [fault["check"] for fault in findings(result, "fault")] == ["pi", "node", "models.json"]


def test_show_prints_values_and_hides_logins(machine):
    machine.edit(theme="dark", defaultProvider="a", defaultModel="m")
    machine.put("models.json", {"providers": {"a": GATEWAY | {"apiKey": "$A_KEY"}, "b": {"apiKey": "hunter2"}}})
    machine.put("auth.json", {"anthropic": {"type": "api_key", "key": "k"}})

    assert machine.run("show", "settings").json == machine.read()
    providers = machine.run("show", "models.json").json["providers"]
    assert providers == {"a": GATEWAY | {"apiKey": "$A_KEY"}, "b": {"apiKey": "(hidden)"}}
    files = machine.run("show", "--json").json["files"]
    assert [(os.path.basename(file["path"]), file["hidden"]) for file in files] == [
        ("settings.json", False),
        ("models.json", False),
        ("auth.json", True),
    ]
    assert "anthropic" not in machine.run("show").text
    missing = machine.run("show", "model.json")
    assert (missing.code, "models.json" in missing.err) == (2, True)


@pytest.mark.parametrize("content", ["", "[1]", "null", '{"packages": 3, "skills": [null, ""], "mcpServers": [1]}'])
def test_odd_files_get_an_answer_from_every_view(machine, content):
    for name in ("settings.json", "models.json", "mcp.json", "auth.json", "trust.json"):
        os.utime(machine.put(name, content), (0, 0))
    for view, key in (("doctor", "checks"), ("show", "files"), ("inventory", "items")):
        assert key in machine.run(view, "--json").json


def canary(place):
    """Plain words, so that only its place can give it away."""
    return f"canary{place}tweet"


def assert_silent(machine, *commands):
    for arguments in commands:
        for form in ([], ["--json"]):
            result = machine.run(*arguments, *form)
            assert result.out
            assert "canary" not in result.text and "tweet" not in result.text, result.text


def test_no_secret_comes_out_of_any_view_or_of_verify(machine, new_pi, monkeypatch):
    tools.lend_releases(machine.home / ".cache/pi-reconciler/verify")
    for name in ("FROM_ENV", "BY_NAME", "MERGED"):
        monkeypatch.setenv(name, canary(name.lower()))
    write(machine.home / "plain.json", json.dumps({"value": canary("file")}))
    machine.source("loud.ts", "throw new Error(`${process.env.BY_NAME}`);\n")
    sections = {
        "providers": {
            "env": GATEWAY | {"apiKey": {"fromEnv": "FROM_ENV"}},
            "file": GATEWAY | {"apiKey": {"fromFile": "~/plain.json"}},
            "named": GATEWAY | {"apiKey": "$BY_NAME", "headers": {"X-Custom": canary("header")}},
            "literal": GATEWAY | {"apiKey": canary("key"), "baseUrl": f"http://me:{canary('url')}@127.0.0.1:9"},
            "dollar": GATEWAY | {"apiKey": f"a${canary('dollar')}"},
            "echo": GATEWAY | {"apiKey": f"!echo {canary('echo')}"},
        },
        "settings": {"httpProxy": f"http://me:{canary('proxy')}@127.0.0.1:9"},
        "mcp": {
            "local": {"command": "x", "args": ["--token", canary("flag"), canary("bare")], "env": {"A": canary("env")}},
            "remote": {
                "url": f"http://127.0.0.1:9/?key={canary('query')}",
                "headers": {"Authorization": f"Bearer {canary('bearer')}"},
                "oauth": {"clientSecret": canary("client")},
            },
        },
        "files": {"web-search.json": {"merge": {"engine": {"fromEnv": "MERGED"}}}},
        "extensions": ["loud.ts"],
    }
    machine.declare(**sections)
    assert machine.run("--no-health-check").code == 0
    machine.edit(packages=[f"https://me:{canary('clone')}@git.example.invalid/team/kit"])
    models = (machine.agent / "models.json").read_text()
    machine.put("models.json", f"// was {canary('comment')}\n{models}")
    logins = {"a": {"type": "oauth", "access": canary("access"), "refresh": canary("refresh"), "expires": 2**52}}
    machine.put("auth.json", logins)
    machine.put("auth.backup.json", {"a": {"access": canary("backup")}})
    machine.put("mcp-auth.json", {"remote": {"verifier": canary("mcp")}})
    machine.put("notes.txt", canary("text"))
    (machine.agent / "innocent.json").symlink_to("mcp-auth.json")
    named = ["auth.json", "auth.backup.json", "innocent.json", "notes.txt", "web-search.json", "~/plain.json"]
    named += [*(machine.state / "keys").iterdir(), machine.state / "ledger.json"]

    assert_silent(machine, ["doctor"], ["inventory"], ["show"], ["verify"], *(["show", name] for name in named))
    assert "(hidden)" in machine.run("doctor").text  # the extension did put its secret into pi's error


def test_a_file_that_does_not_parse_is_not_quoted(machine, either_pi):
    machine.put("settings.json", f'{{"apiKeys": {{"a": {canary("settings")}}}}}')
    machine.put("models.json", f'{{"providers": {{"a": {{"apiKey": {canary("models")}}}}}}}')
    machine.put("auth.json", f'{{"a": {{"key": {canary("auth")}}}}}')
    machine.put("mcp.json", f'{{"mcpServers": {{"a": {{"env": {{"A": "{canary("mcp")}"}}')
    for file in machine.agent.iterdir():
        os.utime(file, (0, 0))
    assert_silent(machine, ["doctor"], ["inventory"], ["show"])
    assert machine.run("show").code == 2


def test_a_server_that_pi_drops_is_invalid_and_a_fault(machine, new_pi):
    machine.put("mcp.json", {"mcpServers": {"s": {"command": "x", "env": {"PORT": 8080}}}})
    assert [item["state"] for item in machine.run("inventory", "--json").json["items"]] == ["invalid"]
    doctor = machine.run("doctor")
    assert (doctor.code, "pi drops the server s: env/PORT" in doctor.text) == (2, True)


@pytest.mark.parametrize(("package", "has_mcp"), [("my-pi-mcp-adapter-notes", False), ("pi-mcp-adapter", True)])
def test_the_plan_inventory_and_doctor_agree_on_whether_there_is_mcp(machine, old_pi, package, has_mcp):
    machine.put(f"npm/node_modules/{package}/package.json", {"name": package, "version": "1.0.0"})
    machine.put("settings.json", {"packages": [f"npm:{package}"]})
    machine.put("mcp.json", {"mcpServers": {"docs": {"command": "docs-mcp"}}})
    machine.declare(mcp={"docs": {"command": "docs-mcp"}})
    assert machine.plan().codes("skipped") == ([] if has_mcp else ["no-mcp"])
    states = [item["state"] for item in items(machine) if item["kind"] == "mcp"]
    assert states == ["active" if has_mcp else "unsupported"]
    (check,) = [check for check in machine.run("doctor", "--json").json["checks"] if check["check"] == "mcp.json"]
    assert check["message"] == ("parses" if has_mcp else "pi 0.85.1 has no MCP, and ignores this file")


@pytest.mark.parametrize(("filters", "state"), [([], "shadowed"), (["!**/extra/review"], "active")])
def test_the_plan_and_inventory_agree_on_what_outranks_a_skill(machine, filters, state):
    machine.put("extra/review/SKILL.md", skill_text("review"))
    machine.put("settings.json", {"skills": ["extra", *filters]})
    machine.skill("review")
    warnings = machine.apply(skills=["skills/review"]).codes("warnings")
    assert [item["state"] for item in items(machine) if item["managed"]] == [state]
    assert ("outranked" in warnings) == (state == "shadowed")
