"""Profiles and skills as people really write and save them."""

import pytest

from tests.support.machine import skill_text

CLEAN = (
    "apiVersion: 1\nmodels:\n  thinking: off\nsettings:\n  theme: no\n  mine: [1e3, 0755, 2026-01-02, 22:22, null]\n"
)
MEANT = {"defaultThinkingLevel": "off", "theme": "no", "mine": [1000, 755, "2026-01-02", "22:22", None]}


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        f"---\n{CLEAN}...\n".encode(),
        f"{CLEAN}---\n".encode(),
    ],
    ids=["clean", "bom", "utf-16", "crlf", "markers", "closing-dashes"],
)
def test_a_profile_means_the_same_however_it_is_saved(machine, saved):
    machine.source("pi.yaml", saved)
    machine.apply()
    assert machine.read() == MEANT


def test_anchors_and_merge_keys(machine):
    machine.declare("settings:\n  a: &shared {x: 1, y: 2}\n  b: {<<: *shared, y: 3}")
    machine.apply()
    assert machine.read()["b"] == {"x": 1, "y": 3}


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("pi:\n  version: 1.10", "3:12", 'write "1.10" in quotes'),
        ("pi:\n  version: latest", "3:3", "exact version"),
        ("providers:\n  g:\n    apiKey: !cat key", "4:13", "put quotes round it"),
        ("providers:\n  g:\n    apiKey: ! cat key", "4:13", "put quotes round it"),
        ("skills:\n  - !skills/draft", "3:5", "put quotes round it"),
        ("templates:\n  - *.md", "3:6", "put quotes round text"),
        ("settings:\n\ttheme: dark", "3:1", "a tab is used to indent"),
        ("settings:\n  theme: a\n  theme: b", "4:3", "duplicate key `theme`, first on line 3"),
        ("skils: []", "2:1", "did you mean `skills`?"),
        ("prompts: []", "2:1", "did you mean `templates`?"),
        ("models: {thinking: hihg}", "2:20", "did you mean `high`?"),
        ("models: {default: big}", "2:19", "provider/model"),
        ("skills: [{pth: x}]", "2:11", "did you mean `path`?"),
        ("providers: {g: {apiKey: {fromenv: X}}}", "2:26", "did you mean `fromEnv`?"),
        ("overlays: [{when: {hots: x}}]", "2:20", "did you mean `host`?"),
        ("skills: skills/*", "2:9", "expected a list"),
        ("skills: [nowhere/*]", "2:10", "matches no skills"),
        ("settings: {defaultModel: x}", "2:12", "use `models.default`"),
        ("settings: {x: {fromEnv: KEY}}", "2:12", "cannot take a secret reference"),
        ("files: {auth.json: {content: x}}", "2:9", "never written"),
        ("files: {~/.pi/agent/settings.json: {merge: {a: 1}}}", "2:9", "section of its own"),
        ("templates: [{name: ../escape, content: x}]", "2:13", "outside its folder"),
        ("templates: [{name: a, content: x}]\nfiles: {prompts/a.md: {content: y}}", "3:9", "pi.yaml:2"),
        ("extends: [pi.yaml]", "2:11", "extend each other"),
    ],
)
def test_a_mistake_is_named_with_its_place_and_its_fix(machine, text, place, words):
    machine.source("pi.yaml", f"apiVersion: 1\n{text}\n")
    result = machine.run("validate")
    assert result.code == 2
    assert f"pi.yaml:{place}:" in result.text
    assert words in result.text


def test_validate_finds_an_error_in_another_machines_overlay(machine):
    machine.declare(overlays=[{"when": {"host": "mbp-[0-9]*", "os": "darwin"}, "skills": ["missing"]}])
    assert machine.run("validate", "--json").codes("errors") == ["no-match"]
    assert machine.run("validate", "--host", "server").code == 0


def test_all_errors_come_at_once(machine):
    machine.declare(file="base.yaml", modles={})
    machine.declare("skils: []\nmodels: {thinking: 1}")
    assert len(machine.run("validate", "--json", "-f", "pi.yaml", "-f", "base.yaml").json["errors"]) == 3


def test_layers_merge_weakest_first_for_any_machine(machine):
    provider = {
        "baseUrl": "http://g.test",
        "api": "openai-chat",
        "apiKey": {"fromFile": "k", "hint": "old"},
        "models": [{"id": "a", "name": "A"}],
    }
    machine.declare(file="team/base.yaml", providers={"g": provider}, settings={"theme": "base"})
    overlay = {"when": {"host": "mbp-*", "os": "darwin"}, "settings": {"theme": "mac"}}
    own = {"apiKey": "$KEY", "models": [{"id": "a", "reasoning": True}, "b"]}
    machine.apply(extends=["team/base.yaml"], providers={"g": own}, overlays=[overlay])
    merged = machine.read("models.json")["providers"]["g"]
    assert (merged["apiKey"], merged["models"]) == ("$KEY", [{"id": "a", "name": "A", "reasoning": True}, {"id": "b"}])
    assert machine.plan("--host", "MBP-3.local", "--os", "darwin").json["changes"][0]["after"] == "mac"
    assert machine.plan("--host", "mbp-3", "--os", "linux").actions == {}


@pytest.mark.parametrize("saved", [skill_text("a").encode("utf-8-sig"), skill_text("a").replace("\n", "\r\n").encode()])
def test_a_skill_is_known_by_its_name_however_it_is_saved(machine, saved):
    machine.source("my skïlls [1]/folder/SKILL.md", saved)
    machine.apply(skills=["my skïlls [1]"])
    assert (machine.agent / "skills/a/SKILL.md").read_bytes() == saved


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("---\nname: a\ndescription: Use when: asked\n---\n", "SKILL.md:3:22"),
        ("---\nname: a\n---\n", "no `description`"),
        ("\n---\nname: a\ndescription: x\n---\n", "start the file with"),
        ("---\nname: a\nname: b\ndescription: x\n---\n", "duplicate key"),
        ("---\nname: ../../x\ndescription: x\n---\n", "outside its folder"),
        (skill_text("a").encode("utf-16"), "UTF-16"),
    ],
)
def test_a_skill_that_pi_would_drop_is_an_error(machine, text, words):
    machine.source("skills/a/SKILL.md", text)
    machine.declare(skills=["skills/*"])
    result = machine.run()
    assert (result.code, words in result.text) == (2, True), result.text


BOMB = "apiVersion: 1\nsettings:\n  a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(
    f"  a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 8)}]\n" for level in range(1, 12)
)


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("profile/pi.yaml", BOMB),
        ("profile/pi.yaml", "apiVersion: 1\nsettings: {a: " + "[" * 100_000),
        ("profile/pi.yaml", "apiVersion: 1\n#" + "x" * (5 << 20)),
        (".pi/agent/settings.json", '{"a": ' + "[" * 100_000),
        (".pi/agent/settings.json", '{"a": "' + "x" * (9 << 20) + '"}'),
    ],
    ids=["aliases", "profile-depth", "profile-size", "document-depth", "document-size"],
)
def test_input_past_a_limit_is_refused(machine, file, content):
    machine.declare(settings={"theme": "dark"})
    machine.source(f"../{file}", content)
    result = machine.run()
    assert (result.code, "limit of" in result.err) == (2, True), result.err


def test_a_non_breaking_space_is_found_though_a_comment_follows_it(machine):
    machine.source("pi.yaml", "apiVersion:\u00a01\n# ours\nsettings: {}\n")
    assert "pi.yaml:1:12: a non-breaking space" in machine.run("--dry-run").text
