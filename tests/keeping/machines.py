"""Machines that share a profile through git, what their user does on them, and what must hold after each step.

Every line and value that the user writes holds a mark of its own, such as `m0042`. So the oracle needs no model of a
merge: it only looks where each mark is.
"""

import json
import os
import re
import subprocess
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from reconciler.documents import yaml_text
from reconciler.engine.model.location import Target
from reconciler.engine.store.state import State
from reconciler.planning.planned import Request
from reconciler.secrets.scope import run_scope
from reconciler.system.errors import ReconcileError
from reconciler.workflows.apply import converge
from tests.keeping.support import change_json
from tests.support.machine import Machine, commit_all, git, skill_text, write

MARK = re.compile(r"\bm\d{4}\b")
# Each thing that has a mode of its own, with where it lies on a machine and, for text, in the profile.
FOLDERS = {"skills/notes": ("skills/notes", "skills/notes"), "files/memory": ("memory", "files/memory")}
TEXTS = {"templates/plan": ("prompts/plan.md", "prompts/plan.md"), "instructions/agents": ("AGENTS.md", "rules.md")}
MAPS = {
    "settings/own": ("settings.json", ("own",)),
    "mcp/docs": ("mcp.json", ("mcpServers", "docs", "env")),
    "providers/gateway": ("models.json", ("providers", "gateway", "headers")),
}
FROM_GIT = ("first", "second")
PROFILE = """\
apiVersion: 1
prune: {prune}
extends: base.yaml
skills:
  - skills/*
templates: [prompts/*.md]
instructions: {{agents: rules.md}}
files:
  memory: {{source: files/memory}}
settings:
  own:
    fixed: one
mcp:
  docs:
    command: docs-mcp
    env:
      fixed: one
providers:
  gateway:
    api: openai-completions
    baseUrl: https://llm.example.com/v1
    apiKey: none
    models: [small]
    headers:
      fixed: one
ownership: {ownership}
"""


def marks_in(*paths):
    files = [path for path in paths if path.is_file()]
    for folder, inner, names in (each for path in paths for each in os.walk(path)):
        inner[:] = set(inner) - {".git"}
        files += [Path(folder, name) for name in names]
    return {mark for file in files for mark in MARK.findall(file.read_text())}


class World:
    def __init__(self, home, rng, monkeypatch):
        self.home, self.rng, self.monkeypatch = home, rng, monkeypatch
        self.numbers, self.log = count(), []
        things = [*FOLDERS, *TEXTS, *MAPS, *(f"skills/{name}" for name in FROM_GIT)]
        self.modes = {thing: rng.choice(["enforce", "default", "default", "exact", "ignore"]) for thing in things}
        shared_text = rng.choice(list(TEXTS))
        self.modes[shared_text] = "default"
        self.modes |= {f"skills/{name}": rng.choice(["enforce", "default"]) for name in FROM_GIT}
        # Most edits go to two things, since what is hard to get right needs several edits of the same one.
        self.edited = things + 9 * [rng.choice(things), shared_text]
        self.written = {}  # Each mark that must not get lost, with the machine on which it was written.
        self.from_before = set()  # What the machines had before they joined. It must not get into the profile.
        self.asked_for = set()  # Unless the user names the thing that holds it.
        self.gone, self.deleted = {}, {}  # For each machine, the marks that left its clone, and that left its pi.
        self.machines = []
        self.publish_profile()
        for name in "abc"[: rng.choice([2, 3])]:
            self.join(name)

    def mark(self, machine=None):
        mark = f"m{next(self.numbers):04}"
        if machine:
            self.written[mark] = machine
        return mark

    def lines(self):
        """Spacers lie between the marks, so that most edits can be merged."""
        return "".join(f"{self.mark()}\nspacer {number}a\nspacer {number}b\n" for number in range(4))

    def publish_profile(self):
        for name in FROM_GIT:
            write(self.home / name / f"skills/{name}/SKILL.md", skill_text(name, self.lines()))
            write(self.home / name / f"skills/{name}/a.md", self.lines())
            commit_all(self.home / name)
        seed = self.home / "seed"
        ownership = self.modes | {"skills/banned": "absent", "settings/unwanted": "omit"}
        write(
            seed / "pi.yaml", PROFILE.format(prune=self.rng.choice(["true", "false"]), ownership=json.dumps(ownership))
        )
        write(seed / "base.yaml", "apiVersion: 1\nsettings: {unwanted: true}\n")
        write(seed / "pi.lock", {"format": 1, "git": {}, "packages": {}})
        write(seed / "skills/notes/SKILL.md", skill_text("notes", self.lines()))
        write(seed / "files/memory/index.md", self.lines())
        for path in [f"{folder}/{name}.md" for _, folder in FOLDERS.values() for name in "ab"]:
            write(seed / path, self.lines())
        for _, path in TEXTS.values():
            write(seed / path, self.lines())
        for key in "ab":
            text = (seed / "pi.yaml").read_text()
            write(
                seed / "pi.yaml",
                re.sub(r"( +)fixed: one\n", lambda at, k=key: f"{at[0]}{at[1]}{k}: {self.mark()}\n", text),
            )
        commit_all(seed)
        git(self.home, "clone", "-q", "--bare", "seed", "origin.git")

    def join(self, name):
        """A machine may have had the same files already, and some things of its own."""
        (self.home / name).mkdir()
        git(self.home / name, "clone", "-q", str(self.home / "origin.git"), "profile")
        machine = Machine(self.home / name)
        self.machines.append(machine)
        self.gone[machine], self.deleted[machine] = set(), set()
        if self.rng.random() < 0.6:
            for here, there in FOLDERS.values():
                for file in (machine.folder / there).iterdir():
                    machine.put(f"{here}/{file.name}", file.read_text())
            own = [self.mark(machine) for _ in range(4)]
            machine.put("skills/notes/own.md", f"{own[0]}\n")
            machine.put("skills/banned/SKILL.md", skill_text("banned"))
            machine.put("settings.json", {"own": {"a": own[1]}})
            machine.put("mcp.json", {"mcpServers": {"docs": {"command": "docs-mcp", "env": {"own": own[2]}}}})
            if self.modes["files/memory"] in ("default", "ignore"):
                machine.put("memory/a.md", f"{own[3]}\n")
            self.from_before.update(own)
            self.written = {mark: at for mark, at in self.written.items() if mark in self.marks_for(at)}
        self.apply(machine)

    # What the user does. Each of these is one step.

    def edit(self, machine, *, deletes=False):
        in_profile = self.rng.random() < 0.25
        root = machine.folder if in_profile else machine.agent
        before, clone = marks_in(root), marks_in(machine.folder)
        thing = self.rng.choice([thing for thing in self.edited if not (in_profile and thing[7:] in FROM_GIT)])
        self.log.append(f"  {thing}{' in the profile' if in_profile else ''}")
        if thing in MAPS:
            (self._edit_yaml if in_profile else self._edit_json)(machine, thing, deletes)
        elif thing in TEXTS:
            self._edit_text(machine, root / TEXTS[thing][in_profile], deletes)
        elif (folder := root / FOLDERS.get(thing, (thing, thing))[in_profile]).is_dir():
            file = self.rng.choice([*sorted(folder.iterdir()), folder / f"new{next(self.numbers)}.md"])
            if deletes and file.name not in ("SKILL.md", "index.md") and self.rng.random() < 0.5:
                file.unlink(missing_ok=True)
            elif file.exists():
                self._edit_text(machine, file, deletes)
            elif not deletes:
                write(file, f"{self.mark(machine)}\n")
        if not (machine.folder / "skills/notes/own.md").exists():  # It is no part of the profile, until it is named.
            self.from_before |= marks_in(machine.agent / "skills/notes/own.md")
        removed = before - marks_in(root)
        self.give_up(removed)
        self.gone[machine] |= clone - marks_in(machine.folder)
        if not in_profile:
            self.deleted[machine] |= removed

    def delete(self, machine):
        self.edit(machine, deletes=True)

    def _edit_text(self, machine, path, deletes):
        if not path.exists():
            return
        lines = path.read_text().splitlines(keepends=True)
        marked = [number for number, line in enumerate(lines) if MARK.search(line)]
        if not deletes:
            lines.insert(self.rng.randint(4 if path.name == "SKILL.md" else 0, len(lines)), f"{self.mark(machine)}\n")
        elif marked:
            del lines[self.rng.choice(marked)]
        path.write_text("".join(lines))

    def _edit_json(self, machine, thing, deletes):
        file, keys = MAPS[thing]
        if self.modes[thing] != "ignore" and (machine.agent / file).exists():
            change_json(
                machine.agent / file, (*keys, self.rng.choice("abc")), *([] if deletes else [self.mark(machine)])
            )

    def _edit_yaml(self, machine, thing, deletes):
        key, path = self.rng.choice("abc"), machine.folder / "pi.yaml"
        text = path.read_text()
        block = re.search(rf"(?m)^ +{MAPS[thing][1][-1]}:\n((?: +(?:fixed|own|[abc]): \w+\n)+)", text)
        lines = [line for line in block[1].splitlines(keepends=True) if not line.lstrip().startswith(f"{key}:")]
        if not deletes:
            lines.append(f"{lines[0].removesuffix(lines[0].lstrip())}{key}: {self.mark(machine)}\n")
        path.write_text(text[: block.start(1)] + "".join(lines) + text[block.end(1) :])

    def pull(self, machine):
        """Commit, pull and push. Where git finds a conflict, the user takes the other machines' side of that file."""
        folder = machine.folder
        commit_all(folder)
        before = marks_in(folder)
        if subprocess.run(
            ["git", "pull", "-q", "--no-rebase", "--no-edit"], cwd=folder, capture_output=True
        ).returncode:
            unmerged = git(folder, "diff", "--name-only", "--diff-filter=U").split()
            self._take_theirs(folder, unmerged)
        try:
            yaml_text.load((folder / "pi.yaml").read_bytes())
        except yaml_text.YamlError:  # git joined two lines for one key.
            self._take_theirs(folder, ["pi.yaml"])
        git(folder, "push", "-q")
        after = marks_in(folder)
        self.gone[machine] = (self.gone[machine] | before) - after
        self.deleted[machine] &= before

    def push(self, machine):
        """`sync --push`. Only what others have added since the last pull may come back, and not what they deleted."""
        origin, clone = self.home / "origin.git", marks_in(machine.folder)
        common = git(machine.folder, "merge-base", "HEAD", "origin/main")
        base, shared = (set(MARK.findall(git(origin, "grep", "-h", "", commit))) for commit in (common, "main"))
        self.gone[machine] -= shared - base
        self.deleted[machine] &= clone
        with self.watching(machine):
            result = self.run(machine, "sync", "--push")
        assert not result.json["errors"], result.text
        assert not git(machine.folder, "ls-files", "--unmerged")
        if result.code == 0:
            assert not marks_in(machine.folder) & (base - shared), "what another machine deleted is back"
            assert git(machine.folder, "rev-parse", "HEAD") == git(origin, "rev-parse", "main")
            assert not git(machine.folder, "status", "--porcelain")

    def _take_theirs(self, folder, names):
        ours = marks_in(*(folder / name for name in names))
        for name in names:
            if subprocess.run(
                ["git", "checkout", "-q", "origin/main", "--", name], cwd=folder, capture_output=True
            ).returncode:
                git(folder, "rm", "-qf", name)
        commit_all(folder)
        self.give_up(ours - marks_in(folder))

    def apply(self, machine):
        self.overwriting(machine, lambda: self.run(machine))

    def heal(self, machine):
        def heal():
            self.sit_at(machine)
            with run_scope(), suppress(ReconcileError):  # It is paused after a rollback.
                converge(Request(Target.agent(str(machine.agent)), unattended=True, health_check=False))

        self.overwriting(machine, heal)

    def overwriting(self, machine, run):
        """A plain apply is the user's choice of the profile's side, but only for what the profile enforces."""
        enforced = [thing for thing, mode in self.modes.items() if mode in ("enforce", "exact")]
        before = self.marks_of(machine, enforced)
        with self.watching(machine, lets_return=True):
            run()
            self.give_up(before - marks_in(machine.agent) - marks_in(machine.folder))

    def keep(self, machine):
        named = self.rng.choice([[], [self.rng.choice([*FOLDERS, *TEXTS, *MAPS])]])
        if not self.marks_of(machine, named):  # To name a thing that is gone would take it out of the profile.
            named = []
        self.asked_for |= self.marks_of(machine, named)
        self.merge(machine, "keep", *named)

    def sync(self, machine):
        return self.merge(machine, "sync")

    def add(self, machine):
        name = self.rng.choice(FROM_GIT)
        self.merge(machine, "add", f"file://{self.home / name}")

    def update(self, machine):
        name = self.rng.choice(FROM_GIT)
        self._edit_text(None, self.home / name / f"skills/{name}/{self.rng.choice(['SKILL', 'a'])}.md", False)
        commit_all(self.home / name)
        self.merge(machine, "update", "--no-verify")

    def rollback(self, machine):
        """The user asks for the old state, so what comes back has not come by itself."""
        self.run(machine, "rollback")
        self.gone[machine], self.deleted[machine] = set(), set()

    def merge(self, machine, *arguments):
        """Half of the conflicts are settled at once, each for a side that is drawn by lot."""
        with self.watching(machine):
            result = self.run(machine, *arguments)
        conflicts = result.json.get("conflicts", [])
        errors = {error["code"] for error in result.json["errors"]}
        assert result.code == 0 or conflicts or errors <= {"update-failed", "unknown-address"}, result.text
        if self.rng.random() < 0.5:
            for conflict in conflicts:
                self.settle(machine, conflict)
        return result

    def settle(self, machine, conflict):
        address = conflict["address"]
        thing = next(thing for thing in self.modes if f"{address}/".startswith(f"{thing}/"))
        before, clone = self.marks_of(machine, [thing]), marks_in(machine.folder)
        if conflict["code"] != "would-delete" and thing[7:] not in FROM_GIT and self.rng.random() < 0.5:
            self.run(machine, "keep", "--force", address)
        elif "delete it here" not in conflict.get("hint", ""):
            self.run(machine, "--only", address, "--reset", address, "--force")
        elif thing in MAPS:
            change_json(machine.agent / MAPS[thing][0], (*MAPS[thing][1], address.rpartition("/")[2]))
        else:
            (machine.agent / FOLDERS[thing][0] / address.rpartition("/")[2]).unlink()
        after = marks_in(machine.folder)
        self.give_up((before - marks_in(machine.agent) - after) | (clone - after))
        self.asked_for |= after
        self.gone[machine], self.deleted[machine] = (self.gone[machine] | clone) - after, set()

    # The oracle.

    def give_up(self, marks):
        """The user has deleted these, or has chosen the other side."""
        for mark in marks:
            self.written.pop(mark, None)

    @contextmanager
    def watching(self, machine, *, lets_return=False):
        clone = marks_in(machine.folder)
        self.sit_at(machine)
        if not State(str(machine.agent)).load_ledger()[0].entries:  # After a rollback of its first run, it joins anew.
            own = {mark for mark in marks_in(machine.agent) if self.written.get(mark) is machine}
            self.from_before |= own - clone
        yield
        after = marks_in(machine.folder)
        assert not after & self.gone[machine], "what was deleted is back in the profile"
        assert not after & self.from_before - self.asked_for, "what a machine had before it joined is in the profile"
        assert lets_return or not marks_in(machine.agent) & self.deleted[machine], "what was deleted here is back"
        self.gone[machine] |= clone - after
        self.deleted[machine] = set() if lets_return else self.deleted[machine] & after

    def check_that_nothing_is_lost(self):
        held = {machine: self.marks_for(machine) for machine in self.machines}
        if away := {mark for mark, machine in self.written.items() if mark not in held[machine]}:
            assert away <= set(MARK.findall(git(self.home / "origin.git", "grep", "-h", "", "main"))), "a mark is lost"

    def converge(self):
        """The user settles every conflict, and gives up what a machine had in the place of a declared value."""
        for _ in range(3):
            for machine in self.machines:
                self.pull(machine)
                for _ in range(20):
                    result = self.sync(machine)
                    yours = [each for each in result.json.get("yours", []) if result.code == 0]
                    for each in yours:
                        thing = each["address"].split("/")[1]
                        is_from_before = self.marks_of(machine, [each["address"]]) & self.from_before
                        assert is_from_before or thing in (*FROM_GIT, "memory"), f"this default was not kept: {each}"
                        self.settle(machine, each | {"code": "would-delete"})
                    if result.code == 0 and not yours:
                        break
                else:
                    raise AssertionError(f"sync does not settle: {result.text}")
                self.pull(machine)
                self.check_that_nothing_is_lost()
            shared = [thing for thing in [*FOLDERS, *TEXTS, *MAPS] if self.modes[thing] != "ignore"]
            setups = [self.marks_of(machine, shared) - self.from_before for machine in self.machines]
            # A setting that the profile lacks is a whole new thing, which `sync` leaves on its machine.
            new = set().union(*(self.marks_of(each, ["settings/own"]) for each in self.machines)) - marks_in(
                machine.folder
            )
            setups = [setup - new for setup in setups]
            if all(setup == setups[0] and setup <= marks_in(machine.folder) for setup in setups):
                return
        differing = set.union(*setups) - set.intersection(*setups)
        files = [path for path in self.home.glob("?/[.p][pr]*/**/*.*") if path.is_file() and ".git" not in path.parts]
        raise AssertionError(f"the machines differ in {[str(path) for path in files if marks_in(path) & differing]}")

    def marks_for(self, machine):
        return marks_in(machine.agent, machine.folder)

    def marks_of(self, machine, addresses):
        """What the machine has of the things that these addresses lie in."""
        things = [thing for thing in self.modes if any(f"{each}/".startswith(f"{thing}/") for each in addresses)]
        places = FOLDERS | TEXTS | MAPS
        return marks_in(*(machine.agent / places.get(thing, [thing])[0] for thing in things))

    def sit_at(self, machine):
        self.monkeypatch.setenv("HOME", str(machine.home))
        os.chdir(machine.folder)

    def run(self, machine, *arguments):
        self.sit_at(machine)
        result = machine.run(*arguments, "--json")
        self.log.append(f"  reconcile {' '.join(arguments)}: {result.code}")
        return result
