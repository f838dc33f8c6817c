"""Work that must grow no faster than its size: each is timed at one size, and at a tenth of it."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

from bench.engine import seconds_and_megabytes
from bench.job import many_models, write
from bench.timing import RECONCILE, Row, Trial, medians, process

Command = list[str]


def environment(home: Path) -> dict[str, str]:
    return {"PATH": "/usr/bin:/bin", "HOME": str(home), "RECONCILE_PROFILE": str(home / "pi.yaml")}


def declare(home: Path, **sections: object) -> None:
    write(home / "pi.yaml", json.dumps({"apiVersion": 1} | sections, indent=1))


def apply(home: Path) -> None:
    process([RECONCILE], environment(home))()


def dropped_models(home: Path, count: int) -> Command:
    write(home / "pi.yaml", many_models(count + 1, 1000))
    apply(home)
    write(home / "pi.yaml", many_models(1, 128_000))
    return [RECONCILE, "--dry-run"]


def kept_models(home: Path, count: int) -> Command:
    """Each round first changes every model on the machine, to the value that the profile lacks."""
    rows = "".join(f"      - id: m{number}\n        contextWindow: 77777\n" for number in range(count))
    provider = "    api: openai-chat\n    baseUrl: https://llm.example.com/v1\n    apiKey: none\n"
    write(home / "pi.yaml", f"apiVersion: 1\nproviders:\n  team:\n{provider}    models:\n{rows}")
    apply(home)
    swap = "sed -i.old -e 's/77777/88888/;t' -e 's/88888/77777/' ~/.pi/agent/models.json"
    return ["sh", "-c", f'{swap} && "$0" keep | grep -q ^Kept', RECONCILE]


def ownership_rules(home: Path, count: int) -> Command:
    modes = ("default", "ignore", "enforce", "exact")
    ownership = {f"settings/own/key{number}": modes[number % 4] for number in range(count)}
    ownership |= {f"settings/own/old{number}": "absent" for number in range(count // 10)}
    declare(home, settings={"own": {f"key{number}": number for number in range(count)}}, ownership=ownership)
    apply(home)
    return [RECONCILE, "--check"]


def changed_lines(home: Path, count: int) -> Command:
    declare(home, files={"notes": {"source": "notes"}})
    write(home / "notes", "".join(f"line {number}\n" for number in range(count)))
    apply(home)
    write(home / "notes", "".join(f"line {number}{' changed' if number % 2 else ''}\n" for number in range(count)))
    return [RECONCILE, "--dry-run"]


def rollback_conflicts(home: Path, count: int) -> Command:
    declare(home, settings={"own": {f"key{number}": 1 for number in range(count)}})
    apply(home)
    write(home / ".pi/agent/settings.json", json.dumps({"own": {f"key{number}": 2 for number in range(count)}}))
    return [RECONCILE, "rollback", "--dry-run"]


def many_runs(home: Path, count: int) -> Command:
    """Two real runs that each overwrote an edit, and so never expire; the second is copied for the rest."""
    declare(home, settings={"theme": "dark"})
    for _ in range(2):
        write(home / ".pi/agent/settings.json", '{"theme": "light"}')
        apply(home)
    (second,) = home.glob(".local/state/*/agents/*/history/000002.*")
    record = json.loads(second.read_text())
    for number in range(3, count + 1):
        second.with_name(second.name.replace("000002", f"{number:06}")).write_text(json.dumps(record | {"id": number}))
    return [RECONCILE, "history"]


WORK: list[tuple[str, Callable[[Path, int], Command], int, int]] = [
    ("dropping 4,000 models", dropped_models, 4000, 0),
    ("keeping 900 changed models", kept_models, 900, 0),
    ("2,000 ownership rules", ownership_rules, 2000, 0),
    ("the diff of 8,000 lines", changed_lines, 8000, 0),
    ("2,000 rollback conflicts", rollback_conflicts, 2000, 2),
    ("10,000 runs in history", many_runs, 10_000, 0),
]


def run(scratch: Path) -> list[Row]:
    rows = []
    for work, prepare, size, exit_code in WORK:
        homes = {scratch / str(count): count for count in (size, size // 10)}
        commands = {home: prepare(home, count) for home, count in homes.items()}
        trials: list[Trial] = [process(each, environment(home), exit_code=exit_code) for home, each in commands.items()]
        rows.append(Row(work, "a tenth of that", *medians(*trials, rounds=3), 10))
        if prepare is many_runs:
            home, command = next(iter(commands.items()))
            rows.append(
                Row(f"{work}: memory", "the limit", seconds_and_megabytes(command, environment(home))[1], 100, 1, "MB")
            )
        shutil.rmtree(scratch)
    return rows
