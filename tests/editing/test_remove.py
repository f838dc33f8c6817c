"""`reconcile remove`, and that it undoes `add`."""

import json
import random

import pytest
import yaml

from tests.packages.support import diff
from tests.support.effort import cases
from tests.support.machine import commit_all, skill_text, snapshot

URL = "https://forge.invalid/team/kit"


def remove(machine, *arguments):
    result = machine.run("remove", *arguments, "--json")
    assert result.code == 0, result.text
    assert machine.run("--check").code == 0
    return result


def declared(machine):
    return yaml.safe_load((machine.folder / "pi.yaml").read_text())


def installed(machine):
    return sorted(path.name for path in machine.agent.glob("skills/*"))


def seeded_profile(dice):
    """The ways in which people lay out a profile, with and without the lists that `add` writes to."""
    indent = dice.choice(["", "  ", "    "])
    parts = ["settings: {theme: 'dark'}  # mine\n", "# A note.\n"]
    for section, item in (("skills", "skills/old"), ("templates", "old.md"), ("packages", "./old-kit")):
        parts.append(
            dice.choice(
                [
                    "",
                    f"{section}: []\n",
                    f"{section}: [{item}]  # one\n",
                    f'{section}: [ "{item}", ]\n',
                    f"{section}: [\n  {item},  # first\n]\n",
                    f"{section}:\n{indent}- {item}\n",
                    f"{section}:  # list\n{indent}# above\n{indent}- '{item}'  # beside\n{indent}# - later\n",
                ]
            )
        )
    dice.shuffle(parts)
    text = dice.choice(["", "---\n", "\ufeff"]) + "apiVersion: 1\n"
    text += dice.choice(["", "\n"]).join(filter(None, parts))
    return text.removesuffix(dice.choice(["", "\n"])).replace("\n", dice.choice(["\n", "\r\n"])).encode()


def test_add_and_then_remove_gives_back_the_profiles_bytes(machine, forge):
    forge.push("kit", {f"skills/{name}/SKILL.md": skill_text(name) for name in ("far", "away")})
    for name in ("skills/old", "skills/new", "many/one", "many/two"):
        machine.source(f"{name}/SKILL.md", skill_text(name.split("/")[1]))
    for name in ("old.md", "new.md", "old-kit/prompts/a.md", "new-kit/prompts/b.md"):
        machine.source(name, "Text.")
    brought = {
        "./skills/new": ["skills/new"],
        "./many": ["skills/one", "skills/two"],
        "./new.md": ["templates/new"],
        "./new-kit": ["./new-kit"],
        URL: ["skills/far", "skills/away"],
    }
    machine.declare()
    machine.run("lock")
    for seed in range(cases(30)):
        dice = random.Random(seed)
        machine.source("pi.yaml", seeded_profile(dice))
        before, sources = snapshot(machine.folder), dice.sample(list(brought), dice.randint(1, 3))
        assert machine.run("add", *sources).code == 0, seed
        assert snapshot(machine.folder) != before
        addresses = [address for source in sources for address in brought[source]]
        dice.shuffle(addresses)
        result = machine.run("remove", *addresses)
        assert (result.code, snapshot(machine.folder)) == (0, before), (seed, result.text)
        assert installed(machine) == []


@pytest.mark.parametrize("history", ["adopted", "never applied", "edited"])
def test_it_goes_though_we_did_not_write_it_and_rollback_brings_it_back(machine, history):
    machine.skill("review", **{"notes/a.md": "A."})
    provider = {"baseUrl": "http://127.0.0.1:9", "api": "openai-completions", "apiKey": "$KEY", "models": [{"id": "a"}]}
    machine.declare(
        skills=["skills/review"], settings={"theme": "dark", "quietStartup": True}, providers={"p": provider}
    )
    if history != "edited":
        machine.put("skills/review/SKILL.md", skill_text("review"))
        machine.put("skills/review/notes/a.md", "A.")
        machine.put("models.json", {"providers": {"p": provider}})
        machine.edit(theme="dark", quietStartup=True)
    if history != "never applied":
        machine.apply()
    if history == "edited":
        machine.put("skills/review/SKILL.md", skill_text("review", "Better."))
        machine.edit(theme="mine")
    before = snapshot(machine.folder), snapshot(machine.agent)
    remove(machine, "review", "settings/theme", "providers/p")
    assert declared(machine) == {"apiVersion": 1, "skills": [], "settings": {"quietStartup": True}, "providers": {}}
    assert (installed(machine), machine.read()) == ([], {"quietStartup": True})
    assert not (machine.agent / "models.json").exists() or machine.read("models.json") == {"providers": {}}
    assert (machine.folder / "skills/review/notes/a.md").exists()
    assert machine.run("rollback").code == 0
    assert (snapshot(machine.folder), snapshot(machine.agent)) == before


def test_a_source_behind_a_link_is_not_deleted(machine):
    machine.skill("review")
    (machine.agent / "skills").mkdir(parents=True)
    (machine.agent / "skills/review").symlink_to(machine.folder / "skills/review")
    machine.apply(skills=["skills/*"], prune=True)
    remove(machine, "skills/review")
    assert (machine.folder / "skills/review/SKILL.md").exists()


@pytest.mark.parametrize(
    ("item", "source", "after"),
    [
        ("skills/*", ["./skills/one"], ["skills/*", "!skills/one"]),
        (
            {"path": "skills", "tree": True},
            ["./skills/one"],
            [{"path": "skills", "tree": True, "exclude": ["skills/one"]}],
        ),
        ({"git": URL}, [URL, "--skill", "one"], [{"git": URL, "exclude": ["skills/one"]}]),
    ],
)
def test_one_of_many_is_excluded_and_add_takes_that_back(machine, forge, item, source, after):
    forge.push("kit", {f"skills/{name}/SKILL.md": skill_text(name) for name in ("one", "two")})
    machine.skill("one")
    machine.skill("two")
    machine.apply(skills=[item])
    before = snapshot(machine.folder)
    remove(machine, "skills/one")
    assert (declared(machine)["skills"], installed(machine)) == (after, ["two"])
    assert machine.run("add", *source).code == 0
    assert (snapshot(machine.folder), installed(machine)) == (before, ["one", "two"])


def test_every_section_and_every_layer(machine):
    machine.source("pi/settings.json", {"theme": "blue", "compaction": {"enabled": False}, "quietStartup": True})
    machine.source("rules.md", "Be brief.")
    machine.declare(file="base.yaml", settings={"theme": "light"})
    provider = {"baseUrl": "http://127.0.0.1:9", "api": "openai-chat", "apiKey": "$KEY"}
    machine.declare(
        "import: [pi/settings.json]",
        extends="base.yaml",
        settings={"theme": "dark"},
        providers={"p": provider | {"models": ["a", {"id": "b/c"}]}},
        models={"thinking": "high"},
        trust={"~/code": True},
        mcp={"docs": {"command": "docs"}},
        instructions={"agents": "rules.md"},
        templates=[{"name": "hi", "content": "Hi."}],
        files={"a/b.txt": {"content": "b"}, "c.json": {"merge": {"d": 1, "e": 2}}},
    )
    machine.apply()
    values = ["settings/theme", "settings/compaction/enabled", "providers/p/models/b/c", "models/thinking"]
    others = ["trust/~/code", "mcp/docs", "instructions/agents", "templates/hi", "files/a/b.txt", "files/c.json/d"]
    remove(machine, *values, *others)
    assert {key: value for key, value in declared(machine).items() if value} == {
        "apiVersion": 1,
        "import": ["pi/settings.json"],
        "extends": "base.yaml",
        "providers": {"p": provider | {"models": ["a"]}},
        "files": {"c.json": {"merge": {"e": 2}}},
    }
    assert json.loads((machine.folder / "pi/settings.json").read_text()) == machine.read() == {"quietStartup": True}
    assert sorted(snapshot(machine.agent)) == ["c.json", "models.json", "settings.json"]


def test_what_the_rest_needs_stays(machine):
    machine.declare(providers={"p": {"baseUrl": "http://127.0.0.1:9", "api": "openai-chat", "models": ["a"]}})
    before = snapshot(machine.folder)
    result = machine.run("remove", "providers/p/baseUrl", "--json")
    assert (result.code, result.codes("errors")[-1], snapshot(machine.folder)) == (2, "still-needed", before)


def test_a_package_takes_its_patches_along(machine):
    machine.source("fix.patch", diff("old\n", "new\n"))
    machine.declare(
        packages=["npm:kit@1.0.0"], patches=[{"package": "npm:kit", "version": "1.0.0", "file": "fix.patch"}]
    )
    remove(machine, "npm:kit")
    assert declared(machine) == {"apiVersion": 1, "packages": [], "patches": []}


def test_a_faulty_skill_can_be_removed(machine):
    machine.source("skills/bad/SKILL.md", "no header")
    machine.skill("good")
    machine.apply(skills=["skills/good"])
    machine.declare(skills=["skills/good", "skills/bad"])
    remove(machine, "skills/bad")
    assert declared(machine)["skills"] == ["skills/good"]


def test_what_a_repository_declares_is_omitted_on_this_machine(machine, monkeypatch):
    machine.skill("review")
    machine.declare(skills=["skills/*"], settings={"theme": "dark", "quietStartup": True})
    commit_all(machine.folder)
    monkeypatch.chdir(machine.home)
    machine.apply("--repo", machine.folder)
    remove(machine, "skills/review", "settings/theme")
    personal = yaml.safe_load((machine.agent / "pi.local.yaml").read_text())
    assert personal["ownership"] == {"skills/review": "omit", "settings/theme": "omit"}
    assert (installed(machine), machine.read()) == ([], {"quietStartup": True})


@pytest.mark.parametrize(
    ("address", "code"),
    [
        ("review", "ambiguous-address"),
        ("skills/reveiw", "unknown-address"),
        ("skills", "usage"),
        ("skills/review/SKILL.md", "usage"),
    ],
)
def test_a_clear_error_changes_nothing(machine, address, code):
    machine.skill("review")
    machine.apply(skills=["skills/*"], templates=[{"name": "review", "content": "Review."}])
    before = snapshot(machine.folder), snapshot(machine.agent)
    result = machine.run("remove", "templates/review", address, "--json")
    assert (result.code, result.codes("errors")) == (2, [code])
    assert (snapshot(machine.folder), snapshot(machine.agent)) == before


def test_a_line_of_a_policy_is_not_a_thing_to_remove(machine):
    machine.declare(file="team.yaml", policy={"only": {"skills": ["team-*"]}})
    machine.declare(extends="team.yaml", policy={"only": {"skills": ["mine"]}})
    assert machine.run("remove", "policy/only", "--json").codes("errors") == ["unknown-address"]
