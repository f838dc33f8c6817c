"""Seeded mixes of edits, on one machine and on two that share a git repository."""

import json
import random
from contextlib import contextmanager

import pytest

from tests.keeping.support import change_json, declare_everything, keep
from tests.support.effort import cases
from tests.support.machine import Machine, commit_all, git, skill_text, snapshot, write

GATEWAY, DOCS = ("providers", "gateway"), ("mcpServers", "docs")
TEXTS = ["skills/review/SKILL.md", "skills/review/notes.md", "prompts/plan.md", "prompts/recap.md", "notes.md"]
# Each is a file, the keys of a value, and how a mark of the edit becomes a valid value there.
VALUES = [
    ("settings.json", ("theme",), str),
    ("settings.json", ("compaction", "reserveTokens"), int),
    ("settings.json", ("retry", "maxRetries"), int),
    ("models.json", (*GATEWAY, "baseUrl"), "https://llm.example.com/{}".format),
    ("models.json", (*GATEWAY, "headers", "X-Team"), "team-{}".format),
    ("models.json", (*GATEWAY, "models", 0, "maxTokens"), int),
    ("models.json", (*GATEWAY, "models", 1, "contextWindow"), int),
    ("mcp.json", (*DOCS, "args"), lambda mark: ["--port", str(mark)]),
    ("mcp.json", (*DOCS, "env", "LEVEL"), "level-{}".format),
    ("../search.json", ("limits", "pages"), int),
]
OTHER_VALUES = [
    ("settings.json", ("defaultModel",), "small"),
    ("settings.json", ("defaultThinkingLevel",), "low"),
    ("settings.json", ("enabledModels",), ["gateway/big"]),
    ("settings.json", ("enabledModels",), ["gateway/small", "gateway/big"]),
    ("settings.json", ("compaction", "enabled")),
    ("settings.json", ("retry", "enabled")),
    ("settings.json", ("packages",), [{"source": "~/profile/kit", "skills": []}]),
    ("settings.json", ("lastChangelogVersion",), "1.10.0"),
    ("keybindings.json", ("app.model.select",), ["ctrl+k", "ctrl+j"]),
    ("models.json", (*GATEWAY, "api"), "anthropic-messages"),
    ("models.json", (*GATEWAY, "headers")),
    ("models.json", (*GATEWAY, "models", 1, "reasoning")),
    ("mcp.json", (*DOCS, "enabled"), False),
    ("mcp.json", (*DOCS, "enabled")),
    ("mcp.json", (*DOCS, "env")),
    ("../search.json", ("workflow",), {"steps": [1, None]}),
    ("../search.json", ("limits", "depth")),
]


def insert_line(path, rng, mark):
    lines = path.read_text().splitlines(keepends=True)
    first = 4 if path.name == "SKILL.md" else 1
    lines.insert(rng.randint(first, max(first, len(lines) - 1)), f"edit {mark}\n")
    path.write_text("".join(lines))


def marked_edit(machine, rng, mark):
    """Returns the place that it sets, if a later edit of that place overwrites this one."""
    match rng.randrange(5):
        case 0 | 1:
            file, keys, value_of = rng.choice(VALUES)
            change_json(machine.agent / file, keys, value_of(mark))
            return keys
        case 2:
            machine.put(f"skills/review/more/{mark}.md", f"edit {mark}\n")
        case _:
            insert_line(machine.agent / rng.choice([*TEXTS, "AGENTS.md", "AGENTS.md"]), rng, mark)
    return None


def other_edit(machine, rng):
    match rng.randrange(8):
        case 0:
            (machine.agent / "skills/review/data/a.txt").unlink(missing_ok=True)
        case 1:
            machine.put("skills/review/run.sh", "#!/bin/sh\n").chmod(0o755)
        case 2:
            change_json(machine.agent / "trust.json", (str(machine.home / "work"),), rng.random() < 0.5)
        case _:
            file, keys, *value = rng.choice(OTHER_VALUES)
            change_json(machine.agent / file, keys, *value)


def setup_of(machine):
    """What pi reads, with no path of the machine in it."""
    found = {}
    for name, (mode, data) in snapshot(machine.home / ".pi").items():
        if data is not None:
            text = data.decode().replace(str(machine.home), "~")
            found[name] = (mode & 0o100, json.loads(text) if name.endswith(".json") else text)
    return found


@pytest.mark.parametrize("seed", range(6, 6 + cases(6)))
def test_after_any_mix_of_edits_keep_leaves_nothing_to_apply(machine, seed):
    rng = random.Random(seed)
    declare_everything(machine)
    machine.apply()
    for round_number in range(3):
        for number in range(6):
            marked_edit(machine, rng, 70000 + 10 * round_number + number)
            other_edit(machine, rng)
        edited = setup_of(machine)
        settings = edited["agent/settings.json"][1]
        if (default := f"gateway/{settings['defaultModel']}") not in settings["enabledModels"]:
            settings["enabledModels"].append(default)  # Otherwise pi would pass it over.
        keep(machine)
        assert setup_of(machine) == edited
    assert "# The team's gateway." in (machine.folder / "pi.yaml").read_text()
    assert keep(machine).json["profile"]["changes"] == []


@pytest.fixture
def sit_at(monkeypatch):
    @contextmanager
    def sit_at(machine):
        with monkeypatch.context() as patch:
            patch.setenv("HOME", str(machine.home))
            patch.chdir(machine.folder)
            yield machine

    return sit_at


@pytest.fixture
def two_homes(home, sit_at):
    git(home, "init", "-q", "--bare", "-b", "main", "origin.git")
    machines = []
    for name in ("laptop", "desktop"):
        (home / name).mkdir()
        git(home / name, "clone", "-q", str(home / "origin.git"), "profile")
        with sit_at(Machine(home / name)) as machine:
            if not machines:
                declare_everything(machine)
                publish(machine)
            machine.apply()
        machines.append(machine)
    return machines


def publish(machine):
    commit_all(machine.folder)
    git(machine.folder, "push", "-q", "origin", "main")


def take_turn(machine):
    """Pull, sync, commit and push. Returns the addresses in conflict, in which this machine's side then wins."""
    git(machine.folder, "pull", "-q", "--ff-only", "origin", "main")
    before = snapshot(machine.home / ".pi"), snapshot(machine.folder)
    result = machine.run("sync", "--new", "--json")
    conflicts = [conflict["address"] for conflict in result.json["conflicts"]]
    assert result.code == (2 if conflicts else 0), result.text
    if conflicts:
        assert (snapshot(machine.home / ".pi"), snapshot(machine.folder)) == before
        assert machine.run("keep", "--force", *conflicts).code == 0
        result = machine.run("sync", "--new")
        assert result.code == 0, result.text
    publish(machine)
    return conflicts


def holder_of(mark, machine):
    return next((name for name, (_, content) in setup_of(machine).items() if str(mark) in str(content)), None)


@pytest.mark.parametrize("seed", range(cases(4)))
def test_two_homes_end_the_same_and_lose_no_edit_without_a_conflict(two_homes, sit_at, seed):
    rng, marks = random.Random(seed), iter(range(70000, 80000))
    for _ in range(2):
        edits = {}  # For each place, the last mark that a machine put there and the file that holds it.
        for machine in two_homes:
            for mark in (next(marks) for _ in range(5)):
                place = marked_edit(machine, rng, mark) or mark
                edits[machine.home, place] = mark, holder_of(mark, machine)
            write(machine.agent / f"skills/new-{mark}/SKILL.md", skill_text(f"new-{mark}"))
        (two_homes[1].agent / "skills/review/data/a.txt").unlink(missing_ok=True)
        conflicts = []
        for machine in (*two_homes, two_homes[0]):
            with sit_at(machine):
                conflicts += take_turn(machine)
        laptop, desktop = two_homes
        assert setup_of(laptop) == setup_of(desktop)
        assert not (laptop.agent / "skills/review/data/a.txt").exists()
        for (where, place), (mark, file) in edits.items():
            if not holder_of(mark, laptop):
                name = place[-1] if isinstance(place, tuple) else file.rpartition("/")[2].removesuffix(".md")
                assert where == laptop.home, "the side that was forced must win"
                assert any(name.lower() in address.lower() for address in conflicts), (place, file, conflicts)
    assert len(list(two_homes[0].agent.glob("skills/new-*"))) == 4
