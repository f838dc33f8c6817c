"""Every registered section works in both directions, and a new one needs only what docs/architecture.md says."""

import json
import os
import re
import shutil
import textwrap
from pathlib import Path

import pytest

import reconciler
from reconciler.profile.schema import SECTION_SHAPES
from reconciler.sections.registry import SECTIONS
from tests.keeping.support import profile
from tests.support import tools
from tests.support.machine import commit_all, skill_text, snapshot

ARCHITECTURE = Path(__file__).parents[2] / "docs" / "architecture.md"
GATEWAY = {"api": "openai-completions", "baseUrl": "http://127.0.0.1:9/v1", "apiKey": "none", "models": ["small"]}
SOURCES = {
    "review/SKILL.md": skill_text("review"),
    "fix.md": "Fix it.\n",
    "hello.js": "export default () => {};\n",
    "dusk.json": {"name": "dusk", "colors": {}},
    "scout.md": skill_text("scout"),
    "pi-subagents/package.json": {"name": "pi-subagents"},
}
EXAMPLES = {
    "providers": {"gateway": GATEWAY},
    "models": {"thinking": "high", "enabled": ["openai/*"]},
    "settings": {"quietStartup": True},
    "keybindings": {"app.exit": "ctrl+q"},
    "trust": {"/srv/work": True},
    "packages": ["./pi-subagents"],
    "mcp": {"docs": {"command": "docs-mcp"}},
    "skills": ["review"],
    "templates": ["fix.md"],
    "extensions": ["hello.js"],
    "themes": ["dusk.json"],
    "subagents": ["scout.md"],
    "instructions": {"agents": "fix.md"},
    "files": {"presets.json": {"merge": {"fast": {"tools": ["read"]}}}},
}
# The fields that the manual only names. Each `v1` has a newer release, and `{git: URL}` is that repository's `text`.
FROM_ELSEWHERE = """
from reconciler.sections.resources.sources import checkout
from reconciler.sections.upstream import Releases, Tracked

def claims(context):
    for name, field in context.profile.merged("snippets").items():
        if field.get("git") and (folder := checkout(context, field, ("snippets", name))):
            field = field.standing_for(context.disk.read_text(f"{folder}/text"))
        yield from value_claims(context, ROOT.below(name), field)

def tracked(context, version_of):
    for name, field in context.profile.merged("snippets").items():
        if field.value == "v1":
            yield Tracked((("snippets", name),), name, (field,), "v1", False, lambda: Releases("v1", "v2", "v2"))

added = lambda text: (("snippets", "shared"), {"git": text}) if "/" in text else (("snippets", text), "v1")
SECTION = SECTION._replace(
    claims=claims,
    spelling=SECTION.spelling._replace(added=added, tracked=tracked),
    shape=map_of({"anyOf": [ANY_TEXT, {"type": "object"}]}),
    names_source=lambda keys: keys[1:] == ("git",),
)
"""
NEEDS = {"subagents": {"packages": EXAMPLES["packages"]}}


def test_the_registry_and_the_profile_schema_name_the_same_sections():
    in_a_setup_too = SECTIONS.keys() - {"setups"}
    assert in_a_setup_too == SECTION_SHAPES.keys() - {"ownership", "allow", "policy", "runHooks"}
    assert {name for name in in_a_setup_too if not SECTIONS[name].spelling.capture} == {"patches", "hooks"}


@pytest.mark.parametrize(
    "name",
    [name for name, section in SECTIONS.items() if section.spelling.capture and name not in ("pi", "dependencies")],
)
def test_a_section_is_applied_captured_and_applied_again(machine, name):
    for path, content in SOURCES.items():
        machine.source(path, content)
    applied = machine.apply(**{name: EXAMPLES[name]}, **NEEDS.get(name, {}))
    assert name in {change["path"][0] for change in applied.json["changes"]}
    captured = machine.run("init", "captured", "--json").json
    assert (name in captured["sections"], captured["skipped"]) == (True, [])
    assert machine.run("--check", "-f", "captured/pi.yaml", "--switch").code == 0

    other = machine.agent.with_name("other")
    assert machine.run("-f", "captured/pi.yaml", "--agent-dir", other).code == 0
    assert snapshot(other) == snapshot(machine.agent)


def test_the_pin_is_applied_captured_and_in_sync(machine, new_pi, monkeypatch):
    (machine.home / "bin").mkdir()
    (machine.home / "bin/pi").symlink_to(os.environ["RECONCILE_PI"])
    monkeypatch.setenv("PATH", str(machine.home / "bin"), prepend=os.pathsep)
    machine.apply(pi={"version": new_pi, "install": "external"})
    assert machine.run("init", "captured", "--json").json["sections"] == ["pi"]
    assert f'version: "{new_pi}"' in (machine.folder / "captured/pi.yaml").read_text()
    assert machine.run("--check", "-f", "captured/pi.yaml", "--switch").code == 0


@pytest.fixture
def with_snippets(tmp_path, monkeypatch):
    """A copy of the package with the manual's trial section, which every spawned command and its children import."""
    steps = ARCHITECTURE.read_text().partition("## Adding a section")[2]
    module, line = map(textwrap.dedent, re.findall(r"(?s)```\w+\n(.*?) *```", steps)[:2])
    package = shutil.copytree(Path(reconciler.__file__).parent, tmp_path / "reconciler")
    (package / "sections/snippets.py").write_text(module + FROM_ELSEWHERE)
    registry = package / "sections/registry.py"
    registry.write_text(registry.read_text().replace("_MODULES = [\n", f"_MODULES = [\n    {line}"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


def test_every_command_covers_a_section_that_is_added_as_the_manual_says(machine, new_pi, with_snippets):
    def ask(*arguments):
        result = machine.spawn(*arguments, "--json")
        assert result.code == 0, result.text
        return result.json

    tools.lend_releases(machine.home / ".cache/pi-reconciler/verify")
    machine.put("snippets.json", {"mine": ""})
    machine.declare(snippets={"greet": "Hello."})
    assert ask()["runningPiNeeds"] == "reload"
    assert machine.read("snippets.json") == {"mine": "", "greet": "Hello."}

    captured = ask("init", "captured")
    assert ("snippets" in captured["sections"], captured["skipped"]) == (True, [])
    assert 'snippets:\n  mine: ""\n  greet: Hello.\n' in (machine.folder / "captured/pi.yaml").read_text()

    checks = [(check["address"], check["status"]) for check in ask("verify")["checks"]]
    assert checks == [("snippets/greet", "unchecked")]
    items = [(item["kind"], item["name"], item["managed"]) for item in ask("inventory")["items"]]
    assert items == [("snippet", "mine", False), ("snippet", "greet", True)]
    said = [check["message"] for check in ask("doctor")["checks"] if check["check"] == "snippets.json"]
    assert said == ["the snippet mine is empty"]
    assert "Hello." in machine.spawn("show").out

    machine.put("snippets.json", {"mine": "", "greet": "Hi.", "bye": "Bye."})
    assert ask("keep", "snippets/greet", "snippets/bye")["kept"] == ["snippets/greet", "snippets/bye"]
    assert "{greet: Hi., bye: Bye.}" in profile(machine).replace('"', "")
    ask("remove", "snippets/bye")
    assert "bye" not in profile(machine)
    assert machine.read("snippets.json") == {"mine": "", "greet": "Hi."}

    ask("rollback")
    assert ("bye" in profile(machine), machine.read("snippets.json")["bye"]) == (True, "Bye.")
    ask("add", "motto", "--as", "snippet")
    behind = machine.spawn("outdated", "--json").json["items"]  # There is no registry to ask about pi itself.
    assert [(each["address"], each["latest"]) for each in behind] == [("snippets/motto", "v2")]
    ask("update", "snippets", "--latest", "--no-verify")
    assert (machine.declared()["snippets"]["motto"], machine.read("snippets.json")["motto"]) == ("v2", "v2")

    repository = machine.home / "shared"
    repository.mkdir()

    def publish(text):
        (repository / "text").write_text(text)
        return {f"{repository}#HEAD": commit_all(repository)}

    def pins():
        return json.loads((machine.folder / "pi.lock").read_text())["git"]

    first = publish("First.")
    ask("lock")
    ask("add", str(repository), "--as", "snippet")
    second = publish("Second.")
    assert (ask("--locked")["status"], pins(), machine.read("snippets.json")["shared"]) == ("in-sync", first, "First.")
    ask("update", "snippets", "--no-verify")
    assert (pins(), machine.read("snippets.json")["shared"]) == (second, "Second.")
    third = publish("Third.")
    assert ask("lock", "--update")["git"] == third
    (machine.folder / "pi.lock").unlink()

    machine.declare(file="team.yaml", snippets={"greet": "Hello."}, policy={"final": ["snippets/greet"]})
    machine.declare(extends="team.yaml", snippets={"greet": "Mine."})
    assert [notice["code"] for notice in ask()["skipped"]] == ["policy"]
    assert machine.read("snippets.json")["greet"] == "Hello."
    machine.declare(overlays=[{"when": {"host": "*"}, "snippets": {"greet": 1}}])
    assert "expected text" in machine.spawn("--dry-run").text
    machine.declare(files={"snippets.json": {"content": "{}"}})
    assert "has a section of its own: `snippets`" in machine.spawn("--dry-run").text
