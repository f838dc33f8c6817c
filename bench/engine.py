"""The engine beside chezmoi, pi and bare Python."""

from __future__ import annotations

import itertools
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from bench.job import build_job, many_models, write
from bench.timing import BARE_PYTHON, RECONCILE, Row, Trial, cpu_time, medians, process
from tests.support import tools

FIRST_RELEASE = "413588a"
# The least that a check must do, with one process for each folder.
_ONLY_READING = """
import hashlib, os, sys

def read(folder):
    for entry in os.scandir(folder):
        if entry.is_dir():
            read(entry.path)
        else:
            file = os.open(entry.path, os.O_RDONLY)
            hashlib.sha256(os.read(file, os.fstat(file).st_size)).hexdigest()
            os.close(file)

is_parent = os.fork()
read(sys.argv[1] if is_parent else sys.argv[2])
if is_parent:
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


class Job:
    def __init__(self, folder: Path, scale: int) -> None:
        build_job(folder, scale)
        self.folder = folder
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder / "home"),
            "RECONCILE_PI": str(tools.real_pi(tools.NEW_PI)),
        }
        self.ours = [RECONCILE, "--agent-dir", str(folder / "ours"), "-f", str(folder / "pi.yaml")]
        places = {
            "-S": "chezmoi-src",
            "-D": "theirs",
            "-c": "chezmoi.toml",
            "--persistent-state": "chezmoi.db",
            "--cache": "cache",
        }
        options = [word for option, name in places.items() for word in (option, str(folder / name))]
        self.theirs = [str(tools.conda_tool("chezmoi") / "chezmoi"), *options, "--no-pager", "--no-tty"]

    def first_apply(self, target: str, state: str, command: list[str]) -> Trial:
        def trial() -> float:
            for name in (target, state):  # moved, since deleting would load the disk during the next trial
                if (self.folder / name).exists():
                    (self.folder / name).rename(self.folder / f"spent-{time.time_ns()}")
            shutil.copytree(self.folder / "start", self.folder / target)
            os.sync()
            return process(command, self.env)()

        return trial

    def first_applies(self, *earlier_releases: str, rounds: int) -> list[float]:
        """Those of chezmoi, of these programs, and last ours, whose result stays."""
        ours = ([program, *self.ours[1:]] for program in (*earlier_releases, RECONCILE))
        theirs = self.first_apply("theirs", "chezmoi.db", [*self.theirs, "apply", "--force"])
        return medians(theirs, *(self.first_apply("ours", "home", command) for command in ours), rounds=rounds)


def seconds_and_megabytes(command: list[str], env: dict[str, str], exit_code: int = 0) -> tuple[float, float]:
    """Measured from a fresh small parent, since a child's peak starts at its parent's size."""
    script = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "code = subprocess.run(sys.argv[1:], capture_output=True).returncode;"
        "print(code, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    code, seconds, kilobytes = subprocess.check_output([sys.executable, "-c", script, *command], env=env).split()
    if int(code) != exit_code:
        raise subprocess.CalledProcessError(int(code), command)
    return float(seconds), int(kilobytes) * 1024 / 1e6


def refusals(folder: Path) -> list[Row]:
    """The worst of several inputs that are past a limit."""
    aliases = "".join(f"a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 9)}]\n" for level in range(1, 12))
    profiles = ["a0: &a0 [x]\n" + aliases, "a: " + "[" * 10**6, "a: [" + "1," * 2_000_000, "#" + "x" * (50 << 20)]
    documents = ['{"a":' + "[" * 10**6, '{"a":[' + "[]," * 2_500_000 + "[" * 200 + "]" * 201 + "}", " " * (50 << 20)]
    costs = []
    for profile, document in [
        *((each, "{}") for each in profiles),
        *(("settings: {a: 1}", each) for each in documents),
    ]:
        write(folder / "pi.yaml", f"apiVersion: 1\n{profile}")
        write(folder / ".pi/agent/settings.json", document)
        costs.append(seconds_and_megabytes([RECONCILE, "--check", "-f", str(folder)], {"HOME": str(folder)}, 2))
    seconds, megabytes = map(max, zip(*costs, strict=True))
    work = "refusing input past a limit"
    return [Row(work, "the limit", seconds, 2, 1), Row(f"{work}: memory", "the limit", megabytes, 300, 1, "MB")]


def everyday(folder: Path) -> list[Row]:
    job = Job(folder, 1)
    job.first_applies(rounds=1)
    time.sleep(3)  # `status` trusts no stamp of files that have only just changed
    commands = {
        "check": [*job.ours, "--check"],
        "pi": [job.env["RECONCILE_PI"], "--version"],
        "status": [RECONCILE, "status"],
        "verify": [*job.theirs, "verify"],
        "help": [RECONCILE, "--help"],
        "bare": BARE_PYTHON,
    }
    env = job.env | {"PI_CODING_AGENT_DIR": str(folder / "ours")}
    took = dict(
        zip(commands, medians(*(process(command, env) for command in commands.values()), rounds=15), strict=True)
    )
    return [
        Row("--check, everyday", "pi --version", took["check"], took["pi"], 0.8),
        Row("status, everyday", "chezmoi verify", took["status"], took["verify"], 1),
        Row("--help", "bare Python", took["help"], took["bare"], 6),
        status_out_of_sync(job, env),
    ]


def status_out_of_sync(job: Job, env: dict[str, str]) -> Row:
    """One of our files is edited. chezmoi's stay in sync, so that it checks them all."""
    write(min((job.folder / "ours" / "prompts").iterdir()), "An edited line.\n" * 5400)
    time.sleep(3)
    ours, theirs = process([RECONCILE, "status", "-q"], env, exit_code=1), process([*job.theirs, "verify"], env)
    return Row("status -q, everyday, out of sync", "chezmoi verify", *medians(ours, theirs, rounds=15), 0.6)


def keeping(folder: Path) -> list[Row]:
    job = Job(folder, 1)
    job.first_applies(rounds=1)
    program, *options = job.ours

    def after_an_edit(command: str) -> Trial:
        run = process([program, command, *options], job.env)

        def trial() -> float:
            with (folder / "ours/skills/skill-7/notes.md").open("a") as file:
                file.write("One more line.\n")
            return run()

        return trial

    trials = after_an_edit("keep"), after_an_edit("sync"), process([*job.ours, "--check"], job.env)
    idle = process([program, "sync", *options], job.env)
    keep, sync, check, floor = medians(*map(cpu_time, (*trials, idle)), rounds=31)
    return [
        Row("keep of one edit, everyday: CPU time", "--check", keep, check, 1.5),
        Row("sync of one edit, everyday: CPU time", "--check", sync, check, 1.3),
        Row("its floor", "the same", floor, check, None),
    ]


def pushing(folder: Path) -> list[Row]:
    """The remote is a folder, so that a fetch is as cheap as it can be."""
    job = Job(folder, 1)
    program, *options = job.ours
    env = job.env | {f"GIT_{who}_{what}": "bench" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    write(folder / ".gitignore", "/start\n/ours\n/home\n/chezmoi*\n/origin.git\n")
    shutil.copytree(folder / "start", folder / "ours")
    time.sleep(2)  # Git reads anew, at every `status`, each file that is as young as its index.
    for step in (
        "init -b main",
        "init --bare origin.git",
        "remote add origin origin.git",
        "add -A",
        "commit -m job",
        "push -u origin main",
    ):
        process(["git", *step.split()], env, cwd=folder)()
    process(job.ours, env)()
    commands = [program, "sync", "--push", *options], [*job.ours, "--check"], ["git", "fetch"]
    push, check, fetch = medians(*(process(command, env, cwd=folder) for command in commands), rounds=31)
    return [Row("sync --push with nothing to do, everyday", "--check plus git fetch", push, check + fetch, 1.2)]


def large(folder: Path, scale: int, rounds: int, check_target: float) -> list[Row]:
    job, times = Job(folder, scale), f"{scale} times"
    first_release = tools.python_tool(f"git+{tools.ROOT.as_uri()}@{FIRST_RELEASE}") / "reconcile"
    theirs, earlier, ours = job.first_applies(str(first_release), rounds=rounds)
    check = [*job.ours, "--check"]
    os.sync()  # Otherwise the last apply's files would be written out during the first rounds.
    reading = [sys.executable, "-c", _ONLY_READING, str(folder / "src"), str(folder / "ours")]
    commands = check, [*job.theirs, "verify"], reading
    checked, verified, read = medians(*(process(command, job.env) for command in commands), rounds=21)
    return [
        Row(f"first apply, {times}", "chezmoi apply", ours, theirs, 0.5),
        Row("the same", f"our release {FIRST_RELEASE}", ours, earlier, 1.1),
        Row(f"--check, {times}", "chezmoi verify", checked, verified, check_target),
        Row("its floor", "the same", read, verified, None),
        Row(f"--check, {times}: memory", "the limit", seconds_and_megabytes(check, job.env)[1], 150, 1, "MB"),
    ]


def one_change(folder: Path, count: int) -> Trial:
    windows = itertools.count(1000)
    apply = process([RECONCILE, "-f", str(folder / "pi.yaml")], {"PATH": os.environ["PATH"], "HOME": str(folder)})

    def trial() -> float:
        write(folder / "pi.yaml", many_models(count, next(windows)))
        return apply()

    return trial


def run(scratch: Path) -> list[Row]:
    many, few = medians(one_change(scratch / "many", 5000), one_change(scratch / "few", 500), rounds=5)
    scaling = Row("one change among 5,000 models", "the same among 500", many, few, 10)
    daily = [*everyday(scratch / "everyday"), *keeping(scratch / "keeping"), *pushing(scratch / "pushing")]
    larger = [*large(scratch / "10", 10, 7, check_target=2), *large(scratch / "100", 100, 3, check_target=0.75)]
    return [*daily, *larger, scaling, *refusals(scratch / "refusals")]
