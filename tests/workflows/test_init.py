import json
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.capture.tree import Capture
from reconciler.documents import yaml_text
from reconciler.editing.init.writing import fragment_text
from reconciler.pi import facts
from reconciler.pi.launcher import Launcher
from reconciler.pi.locate import describe
from tests.support import tools
from tests.support.machine import Machine, skill_text, snapshot, write

PROVIDER = {"api": "openai-completions", "baseUrl": "http://localhost:1/v1", "apiKey": "ollama"}
SUBAGENT = "---\nname: scout\ndescription: Looks around.\n---\nLook.\n"


def init(machine, *skipped):
    """Capture, which must change nothing else and give a profile that is valid and in sync."""
    before = snapshot(machine.home)
    result = machine.run("init", "--json")
    assert result.code == 0, result.text
    after = snapshot(machine.home)
    assert {path: after[path] for path in before} == before
    assert all(path.startswith("profile/") for path in after.keys() - before.keys())
    for command in (["validate"], ["--check", *(f"--skip={section}" for section in skipped)]):
        checked = machine.run(*command)
        assert checked.code == 0, checked.text
    return result


def profile(machine):
    return yaml_text.load((machine.folder / "pi.yaml").read_bytes()).value


def left_out(result):
    return {notice["address"]: notice["message"] for notice in result.json["skipped"]}


def furnish(machine):
    rows = [{"id": "small"}, {"id": "org/big:20b", "reasoning": True, "thinkingLevelMap": {"off": None}}]
    machine.put("models.json", {"providers": {"local": PROVIDER | {"models": rows}}})
    machine.edit(defaultProvider="local", defaultModel="org/big:20b", defaultThinkingLevel="off", theme="dusk")
    machine.edit(enabledModels=["local/**"], compaction={"reserveTokens": 100}, prompts=[], myExtension={"on": "1.10"})
    machine.put("keybindings.json", {"app.model.select": ["ctrl+l", "ctrl+shift+["]})
    machine.put("mcp.json", {"mcpServers": {"docs": {"command": "docs-mcp", "args": ["-y"], "env": {"A": "$A"}}}})
    machine.put("skills/review/SKILL.md", skill_text("review"))
    machine.put("skills/review/run.sh", "#!/bin/sh\n").chmod(0o755)
    machine.put("prompts/standup.md", "Summarise.\r\n")
    machine.put("prompts/README.md", "To pi, a template too.\n")
    machine.put("extensions/hello.ts", 'import "./lib/shared.ts";\n')
    machine.put("extensions/lib/shared.ts", "export {};\n")
    machine.put("extensions/tool/index.ts", "export default () => {};\n")
    machine.put("extensions/subagent/config.json", {"maxDepth": 2})
    machine.put("themes/dusk.json", {"name": "dusk", "colors": {}})
    machine.put("agents/scout.md", SUBAGENT)
    machine.put("AGENTS.md", "Be brief.")
    machine.put("APPEND_SYSTEM.md", "And kind.\n")
    write(machine.home / ".pi/web-search.json", {"workflow": "none"})
    write(machine.home / ".agents/skills/shared/SKILL.md", skill_text("shared"))


def values_in(home):
    found = {f"{top}/{path}": each for top in (".pi", ".agents") for path, each in snapshot(home / top).items()}
    return {
        path: (json.loads(data) if path.endswith(".json") else data, mode & 0o100)
        for path, (mode, data) in found.items()
        if data is not None
    }


def test_a_second_machine_gets_the_same_values(machine, monkeypatch, tmp_path):
    furnish(machine)
    result = init(machine)
    assert result.json["skipped"] == []
    assert machine.run("--check", "--strict").code == 0

    monkeypatch.setenv("HOME", str(tmp_path))
    Machine(tmp_path).apply("-f", machine.folder / "pi.yaml")
    assert values_in(tmp_path) == values_in(machine.home)


def test_the_profile_is_short_and_leaves_out_bookkeeping(machine):
    furnish(machine)
    machine.edit(lastChangelogVersion="1.0.0", deviceId="d", packages=["npm:pi-subagents@0.49.0"])
    machine.put("trust.json", {str(machine.home / "work"): True})
    machine.put("sessions/a.jsonl", "{}")
    result = init(machine, "packages")
    captured = profile(machine)
    assert captured["providers"]["local"]["models"][0] == "small"
    assert captured["models"] == {"default": "local/org/big:20b", "thinking": "off", "enabled": ["local/**"]}
    assert list(captured["settings"]) == ["theme", "compaction", "prompts", "myExtension"]
    assert captured["trust"] == {"~/work": True}
    assert captured["skills"] == ["skills/*", {"path": "shared-skills/*", "into": "~/.agents/skills"}]
    assert captured["subagents"] == ["agents/*.md"]
    assert captured["ownership"] == dict.fromkeys(["models/default", "models/thinking", "settings/theme"], "default")
    assert result.codes("warnings") == ["not-installed"]


def test_old_spellings_are_captured_as_new_ones_and_are_no_drift(machine):
    machine.edit(queueMode="all", websockets=True, showCacheMissNotices=False, retry={"maxDelayMs": 5})
    machine.edit(skills={"customDirectories": ["~/more"], "enableSkillCommands": False})
    machine.put("keybindings.json", {"selectModel": "ctrl+l", "undo": "a", "tui.editor.undo": "b"})
    init(machine)
    migrated = {
        "steeringMode": "all",
        "transport": "websocket",
        "notices": dict.fromkeys(("cacheMisses", "cacheWarming", "compactionCosts", "reasoningDrops"), False),
        "retry": {"provider": {"maxRetryDelayMs": 5}},
        "skills": ["~/more"],
        "enableSkillCommands": False,
    }
    assert profile(machine)["settings"] == migrated
    assert profile(machine)["keybindings"] == {"app.model.select": "ctrl+l", "tui.editor.undo": "b"}
    before = snapshot(machine.agent)
    machine.apply()
    assert snapshot(machine.agent) == before

    machine.put("settings.json", migrated)
    assert machine.run("--check").code == 0
    machine.put("settings.json", {key: migrated[key] for key in list(migrated)[1:]} | {"queueMode": "one-at-a-time"})
    assert machine.plan().actions == {"settings/steeringMode": "create"}


def test_a_local_package_keeps_its_place_however_it_was_spelt(machine):
    filtered = {"source": "npm:tool@^1", "skills": []}
    machine.put("../../code/ext/index.js", "")
    machine.put("git/host/a/b.ts", "")
    machine.edit(packages=["../../code/ext", "~/code/ext/", "git/host/a/b.ts", filtered])
    init(machine, "packages")
    assert profile(machine)["packages"] == ["~/code/ext", "~/.pi/agent/git/host/a/b.ts", filtered]
    assert machine.plan().actions.keys() == {"packages/npm:tool"}


def test_a_value_that_pi_drops_is_left_out_and_a_file_that_it_drops_travels_with_a_warning(machine):
    machine.put("models.json", {"providers": {"good": PROVIDER, "bare": {"apiKey": "none", "models": [{"id": "m"}]}}})
    machine.edit(defaultProvider="good", defaultModel="m", enabledModels=["other/m"], defaultThinkingLevel="loud")
    machine.edit(httpIdleTimeoutMs="x", packages=[{"source": "npm:a", "odd": 1}, "npm:b"])
    machine.put("mcp.json", {"mcpServers": {"sse": {"type": "sse", "url": "http://localhost:1"}, "text": "x"}})
    machine.put("keybindings.json", "{,}")
    machine.put("skills/a/SKILL.md", skill_text("same"))
    machine.put("skills/b/SKILL.md", skill_text("same"))
    machine.put("skills/mute/SKILL.md", "No header.")
    machine.put("skills/draft/SKILL.md", skill_text("draft"))
    machine.put("skills/.gitignore", "draft\n")
    machine.put("themes/bad.json", "{")
    machine.put("notes.txt", "Mine.")
    (machine.agent / "skills/a/gone").symlink_to("nowhere")
    (machine.agent / "skills/a/up").symlink_to("..")
    machine.put("skills/a/node_modules/x/index.js", "")
    result = init(machine, "packages")
    assert left_out(result).keys() == {
        *("providers/bare", "models/default", "models/thinking", "settings/httpIdleTimeoutMs", "packages/npm:a"),
        *("mcp/sse", "mcp/text", "keybindings", "skills/same", "files/skills/a/node_modules"),
    }
    dropped = {each["address"] for each in result.json["warnings"] if each["code"] == "dropped-by-pi"}
    assert dropped == {"skills/same", "skills/mute", "skills/draft", "themes/bad"}
    assert profile(machine)["files"].keys() == {
        "skills/b",
        "skills/mute",
        "skills/draft",
        "themes/bad.json",
        "notes.txt",
    }
    assert list(profile(machine)["providers"]) == ["good"]
    assert sorted(snapshot(machine.folder / "skills")) == [".gitignore", "a", "a/SKILL.md"]
    assert "# Left out: providers/bare: pi would drop it" in (machine.folder / "pi.yaml").read_text()


def test_one_bad_cost_loses_every_provider_as_it_does_in_pi(machine):
    bad = PROVIDER | {"models": [{"id": "m", "cost": {"input": 1}}]}
    machine.put("models.json", {"providers": {"good": PROVIDER, "bad": bad}})
    assert "all of models.json" in left_out(init(machine))["providers"]
    assert "providers" not in profile(machine)


def test_unreadable_settings_are_an_error_and_nothing_is_written(machine):
    machine.put("settings.json", '{\n  "a": 1\n  "b": 2\n}')
    result = machine.run("init", "new")
    assert result.code == 2
    assert "settings.json:3:3" in result.text
    assert snapshot(machine.folder) == {}


def test_an_empty_machine_gets_a_starter_that_works_uncommented(machine):
    assert init(machine).json["status"] == "starter"
    blocks = (machine.folder / "pi.yaml").read_text().split("\n\n")
    examples = [block for block in blocks if any(line.endswith(":") for line in block.split("\n"))]
    lines = [line[2:] for block in examples for line in block.split("\n") if not line[2:3].isupper()]
    machine.declare("\n".join(lines))
    assert profile(machine).keys() == {"apiVersion", "pi", "providers", "models", "settings", "ownership"}
    assert machine.run("validate", "--strict").code == 0


@pytest.mark.parametrize("obstacle", ["pi.yaml", "prompts/standup.md", "skills/review/extra.md", "themes"])
def test_nothing_is_overwritten_and_nothing_is_half_written(machine, obstacle):
    furnish(machine)
    machine.source(obstacle, "Mine.")
    before = snapshot(machine.folder)
    result = machine.run("init")
    assert result.code == 2
    assert obstacle.partition("/")[0] in result.text
    assert snapshot(machine.folder) == before


def test_a_dotfiles_folder_is_used_as_it_is(machine):
    machine.skill("linked")
    machine.skill("unused")
    machine.put("skills/own/SKILL.md", skill_text("own"))
    (machine.agent / "skills/linked").symlink_to(machine.folder / "skills/linked")
    assert init(machine).json["files"] == ["skills/own/SKILL.md", "pi.yaml"]
    assert profile(machine)["skills"] == [{"path": "skills/*", "exclude": ["skills/unused"]}]


@pytest.mark.real_tools
def test_the_install_mode_fits_the_installer(machine, monkeypatch, tmp_path):
    other_launcher = tools.real_pi(tools.OLD_PI)
    (tmp_path / "other").mkdir()
    (tmp_path / "other/pi").symlink_to(other_launcher)
    brewed = tmp_path / "Cellar/pi"
    write(brewed / "package.json", {"name": facts.PACKAGE, "version": "1.4.0"})
    write(brewed / "pi", "#!/bin/sh\n").chmod(0o755)
    (tmp_path / "pi").symlink_to(describe(str(other_launcher)).command[1])
    for folder, version, mode in (
        (tmp_path, tools.OLD_PI, "global"),
        (brewed, "1.4.0", "external"),
        (tmp_path / "other", tools.OLD_PI, "external"),
    ):
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
        init(machine)
        assert profile(machine)["pi"] == {"version": version, "install": mode}
        (machine.folder / "pi.yaml").unlink()


@pytest.mark.real_tools
def test_a_private_pi_is_pinned_with_its_launcher(machine):
    prefix = machine.home / ".local/share/pi-reconciler/pi" / tools.NEW_PI
    real = describe(str(tools.real_pi(tools.NEW_PI))).command[1]
    for link, target in (("bin/pi", real), ("runtime/node", f"{tools.node_bin()}/node")):
        (prefix / link).parent.mkdir(parents=True)
        (prefix / link).symlink_to(target)
    text = Launcher(str(prefix / "runtime/node"), str(prefix / "bin/pi"), str(machine.agent)).text()
    launcher = write(machine.home / "bin/work-pi", text)
    launcher.chmod(0o755)
    write(machine.state / "launcher", str(launcher))
    init(machine)
    assert profile(machine)["pi"] == {"version": tools.NEW_PI, "install": "private", "launcher": "~/bin/work-pi"}


def test_print_gives_only_what_is_named_and_writes_nothing(machine):
    furnish(machine)
    machine.put("other.json", {"a": {"b": 1}, "c": 2})
    machine.declare()
    before = snapshot(machine.home)
    addresses = ["providers/local/models/org/big:20b/reasoning", "settings/compaction", "files/other.json/a"]
    result = machine.run("init", "--print", *addresses, "skills/review/run.sh")
    assert yaml_text.load(result.out).value == {
        "providers": {"local": {"models": [{"id": "org/big:20b", "reasoning": True}]}},
        "settings": {"compaction": {"reserveTokens": 100}},
        "skills": ["skills/review"],
        "files": {"other.json": {"merge": {"a": {"b": 1}}}},
        "ownership": {"files/other.json": "default"},
    }
    assert "# Copy ~/.pi/agent/skills/review to skills/review" in result.out
    assert machine.run("init", "--print", "settings/theme", "--json").json["yaml"] == "settings:\n  theme: dusk\n"
    assert snapshot(machine.home) == before

    shutil.copytree(machine.agent / "skills", machine.folder / "skills")
    machine.declare(result.out)
    assert machine.run("--check").code == 0


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--print", "settings/them"], "did you mean `settings/theme`"),
        (["--print", "skills/mute"], "no `description`"),
        (["--print"], "needs an address"),
        (["a", "b"], "one folder"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(machine, arguments, said):
    machine.edit(theme="dark")
    machine.put("skills/mute/SKILL.md", "No header.")
    result = machine.run("init", *arguments)
    assert result.code == 2
    assert said in result.text


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=60) | st.sampled_from(
    ["null", "~", "1.10", "0x1f", "a: b", "a:", "*x", "!c", "<<", "a #b", "-"]
)
LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=4))


@given(VALUES)
def test_any_value_reads_back_as_it_was(value):
    tree = {"settings": {"key": value}}
    assert json.dumps(yaml_text.load(fragment_text(Capture(tree))).value) == json.dumps(tree)


def test_half_a_default_is_named(machine):
    machine.edit(defaultProvider="openai")
    result = init(machine)
    assert "both defaultProvider and defaultModel" in left_out(result)["models/default"]
