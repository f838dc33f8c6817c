"""Random histories, checked against a simple model of the ownership rules."""

import json
import os
import random
import re
import shutil
import tempfile
from pathlib import Path

import pytest
import yaml
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from reconciler.engine.store import history
from tests.packages.support import Forge, clone_of
from tests.support.effort import cases
from tests.support.machine import Machine, skill_text, snapshot, write

SETTINGS = ("one", "nest/a", "nest/b")
TEMPLATES = ("t", "u")
names = st.sampled_from(SETTINGS + TEMPLATES)
values = st.sampled_from(["x", "y", "z"])
ADOPTED = object()


class Story(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        os.environ["HOME"] = self.folder.name
        self.machine = Machine(Path(self.folder.name))
        self.declared, self.live = {}, {}
        self.ledger = {}  # name: (our value, what it replaced or None, or ADOPTED)
        self.runs = []  # the values before and after each run in force, and the ledger before it

    def teardown(self):
        self.folder.cleanup()

    def on_disk(self):
        agent = self.machine.agent
        saved = self.machine.read() if (agent / "settings.json").exists() else {}
        found = {"one": saved.get("one")} | {f"nest/{key}": value for key, value in saved.get("nest", {}).items()}
        found |= {path.stem: path.read_text() for path in agent.glob("prompts/*.md")}
        return {name: value for name, value in found.items() if value}

    @rule(name=names, value=st.none() | values)
    def declare_or_drop(self, name, value):
        self.declared = changed(self.declared, name, value)

    @rule(name=names, value=st.none() | values)
    def user_edit(self, name, value):
        self.live = changed(self.live, name, value)
        if name in SETTINGS:
            self.machine.put("settings.json", nested(self.live))
        elif value:
            self.machine.put(f"prompts/{name}.md", value)
        else:
            (self.machine.agent / f"prompts/{name}.md").unlink(missing_ok=True)

    @rule(version=st.integers(0, 9))
    def pi_save(self, version):
        self.machine.put("settings.json", json.dumps({"lastChangelogVersion": str(version)} | nested(self.live)))

    @rule(force=st.booleans())
    def apply(self, force):
        templates = [{"name": name, "content": value} for name, value in self.declared.items() if name in TEMPLATES]
        profile = self.machine.declare(settings=nested(self.declared), templates=templates)
        result = self.machine.run("-f", profile, "--json", *["--force"] * force)
        foreign = [
            name
            for name in TEMPLATES
            if name in self.declared
            and name not in self.ledger
            and self.live.get(name) not in (None, self.declared[name])
        ]
        assert result.code == (2 if foreign and not force else 0), result.text
        if result.code:
            return
        before, old_ledger = dict(self.live), dict(self.ledger)
        for name in self.ledger.keys() - self.declared.keys():
            ours, prior = self.ledger.pop(name)
            if prior is not ADOPTED and self.live.get(name) == ours:
                self.live = changed(self.live, name, prior)
        for name, value in self.declared.items():
            found = self.live.get(name)
            ours, prior = self.ledger.get(name, (None, ADOPTED if found == value else found))
            if prior is ADOPTED and ours not in (None, value) and found != value:
                prior = found if name in TEMPLATES else ours
            self.ledger[name], self.live[name] = (value, prior), value
        assert bool(result.json["changes"]) == (self.live != before or bool(old_ledger.keys() - self.declared.keys()))
        if result.json["changes"]:
            touched = [name for name in old_ledger | self.ledger if old_ledger.get(name) != self.ledger.get(name)]
            self.runs.append((before, dict(self.live), {name: old_ledger.get(name) for name in touched}))
        assert self.machine.run("-f", profile, "--check").code == 0

    @precondition(lambda self: self.runs)
    @rule()
    def rollback(self):
        before, after, old_entries = self.runs[-1]
        moved = [name for name in before | after if before.get(name) != after.get(name)]
        clashes = [name for name in moved if self.live.get(name) not in (before.get(name), after.get(name))]
        result = self.machine.run("rollback", "--json")
        assert (result.code, len(result.json["conflicts"])) == (2 * bool(clashes), len(clashes)), result.text
        if not clashes:
            self.runs.pop()
            for name in moved:
                self.live = changed(self.live, name, before.get(name))
            for name, entry in old_entries.items():
                self.ledger = changed(self.ledger, name, entry)

    @invariant()
    def disk_agrees(self):
        assert self.on_disk() == self.live


def changed(mapping, name, value):
    return {key: item for key, item in (mapping | {name: value}).items() if item is not None}


def nested(flat):
    inner = {name[5:]: value for name, value in flat.items() if name.startswith("nest/")}
    return changed(changed({}, "one", flat.get("one")), "nest", inner or None)


def test_any_history_follows_the_rules(machine):
    run_state_machine_as_test(Story, settings=settings(max_examples=cases(40), stateful_step_count=30))


class Household:
    """A user who writes words of their own, links and stows things, and runs any command but a forced purge.

    No model says where each word ends up. It only must be somewhere, though the history keeps very few runs.
    """

    def __init__(self, machine, chance):
        self.machine, self.chance, self.words, self.count, self.log = machine, chance, set(), 0, []
        self.kit = write(machine.home / "kit/package.json", {"dependencies": {"pad": "file:../pad"}}).parent
        write(machine.home / "pad/package.json", {"name": "pad", "version": "1.0.0"})
        for name in SKILLS:
            machine.skill(name)
        machine.declare(skills=[f"skills/{name}" for name in SKILLS], settings={"theme": "dark"})

    def word(self):
        self.count += 1
        self.words.add(f"word{self.count}x")
        return f"word{self.count}x"

    def profile(self):
        return yaml.safe_load((self.machine.folder / "pi.yaml").read_text())

    def declare(self, section, value):
        sections = changed(self.profile(), section, value)
        self.machine.declare(**changed(sections, "apiVersion", None))

    def write_a_word(self):
        machine, skill = self.machine, f"skills/{self.chance.choice(SKILLS)}"
        places = [top / skill / name for top in (machine.agent, machine.folder) for name in ("SKILL.md", "notes.md")]
        places += [self.kit / "node_modules/mine/index.js", clone_of(machine, "tool") / "ignored.txt"]
        path = self.chance.choice([each for each in places if each.parent.is_dir() or each.suffix == ".js"])
        self.log.append(path)
        if path.exists() or not path.is_symlink():
            write(path, (path.read_text() if path.exists() else skill_text(path.parent.name)) + self.word() + "\n")

    def set_the_theme_in_pi(self):
        settings = self.machine.agent / "settings.json"
        self.words -= words_in(settings.read_text() if settings.exists() else "")
        self.machine.edit(theme=self.word())

    def set_the_theme_in_the_profile(self):
        self.words -= words_in(self.profile().get("settings"))
        self.declare("settings", {"theme": self.word()})

    def choose_skills(self):
        picks = [{"path": f"skills/{name}", "link": self.chance.random() < 0.2} for name in SKILLS]
        self.declare("skills", self.chance.sample(picks, self.chance.randint(0, 2)))

    def choose_installs(self):
        self.declare("packages", self.chance.choice([None, [f"{TOOL}@v1"], [f"{TOOL}@v2"]]))
        self.declare("dependencies", self.chance.choice([None, None, ["~/kit"]]))

    def sweep_or_stop_sweeping(self):
        self.declare("ownership", None if "ownership" in self.profile() else {"skills": "exact"})

    def break_or_mend_the_profile(self):
        self.declare("skils", None if "skils" in self.profile() else [])

    def link_a_source_to_its_copy(self):
        name = f"skills/{self.chance.choice(SKILLS)}"
        source, copy = self.machine.folder / name, self.machine.agent / name
        is_declared = name in str(self.profile().get("skills"))
        is_a_copy = (copy / "SKILL.md").is_file() and source.resolve() != copy.resolve()
        if is_declared and is_a_copy and self.machine.run("--check").code < 2:
            self.words -= words_in(snapshot(source)) - words_in(snapshot(copy))
            shutil.rmtree(source)
            source.symlink_to(copy)

    def stow_the_skills(self):
        skills, dotfiles = self.machine.agent / "skills", self.machine.home / "dotfiles"
        if skills.is_dir() and not dotfiles.exists():
            skills.symlink_to(skills.rename(dotfiles))

    def run_a_command(self):
        command = self.chance.choice(COMMANDS)
        self.log.append((command, self.machine.run(*command.split()).code))
        files = [each for name, each in snapshot(self.machine.home).items() if not name.endswith("bases.sqlite")]
        assert not self.words - words_in(files), "\n".join(map(str, self.log))


def words_in(anything):
    return set(re.findall(r"word\d+x", str(anything)))


SKILLS, TOOL = ("review", "notes"), "git:forge.invalid/team/tool"
COMMANDS = [f"{words} --no-health-check" for words in ("", "", "--force", "--force", "keep", "keep --force", "sync")]
COMMANDS += ["rollback", "rollback --force", "uninstall", "uninstall --purge", "history prune --keep 100"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", cases(10)))))
def test_the_users_words_stay_recoverable(machine, new_pi, monkeypatch, seed):
    monkeypatch.setattr(history, "KEPT_RUNS", 1)
    monkeypatch.setattr(history, "_EXPIRE_AT", 2)
    forge = Forge(machine.home / "forge")
    for tag in ("v1", "v2"):
        forge.push("tool", {"prompts/tool.md": tag, ".gitignore": "ignored.txt\n"}, tag)
    chance = random.Random(seed)
    user = Household(machine, chance)
    acts = [user.set_the_theme_in_pi, user.set_the_theme_in_the_profile, user.choose_skills, user.choose_installs]
    acts += [user.sweep_or_stop_sweeping, user.link_a_source_to_its_copy, user.stow_the_skills]
    acts += [user.write_a_word] * 5 + [user.run_a_command] * 10
    for _ in range(60):
        is_broken = "skils" in user.profile()
        act = user.break_or_mend_the_profile if chance.random() < (0.25 if is_broken else 0.04) else chance.choice(acts)
        user.log.append(act.__name__)
        act()
