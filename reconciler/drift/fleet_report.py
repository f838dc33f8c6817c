"""What `report` says of a machine, as JSON or in Prometheus's text format. It holds no value from a config file."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from reconciler import __version__, git
from reconciler.drift.standing import STATES, Standing
from reconciler.engine.store.state import State
from reconciler.pi import locate
from reconciler.planning.overrides import overrides
from reconciler.profile.conditions import login_name
from reconciler.report.notices import notice_json
from reconciler.secrets.redactor import mask_text, visible
from reconciler.system import native
from reconciler.system.errors import ReconcileError

Report = dict[str, Any]
_PREFIX = "pi_reconciler_"


def report_of(agent_dir: str, standing: Standing) -> Report:
    wanted, ledger_path = standing.wanted, State(agent_dir).ledger_path
    repo = wanted.repo if wanted else None
    return {
        "format": 1,
        "host": (wanted and wanted.host) or native.host_name(),
        "user": (wanted and wanted.user) or login_name(),
        "versions": {"pi": _pi_version(agent_dir), "reconciler": __version__},
        "repo": mask_text(repo) if repo else None,
        "ref": wanted.ref if wanted else None,
        "appliedCommit": standing.applied_commit,
        "newestCommit": standing.newest_commit,
        "lastApply": _as_time(os.path.getmtime(ledger_path) if os.path.exists(ledger_path) else None),
        "lastFetch": _as_time(git.Remote(repo).last_fetch() if repo else None),
        "state": standing.state,
        "reasons": [notice_json(reason) for reason in standing.reasons],
        "overrides": overrides(standing.planned) if standing.planned else [],
        "violations": [notice_json(violation) for violation in standing.view.violations],
    }


def render(report: Report, form: str) -> str:
    if form == "json":
        return json.dumps(report) + "\n"
    return "".join(f"{line}\n" for line in _metrics(report))


def _pi_version(agent_dir: str) -> str | None:
    try:
        pi = locate.find_pi(agent_dir)
        return locate.version_of(pi) if pi else None
    except (ReconcileError, OSError):
        return None


def _as_time(seconds: float | None) -> str | None:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds") if seconds else None


def _metrics(report: Report) -> Iterator[str]:
    machine = {"host": report["host"], "user": report["user"]}
    about = {
        "pi_version": report["versions"]["pi"],
        "reconciler_version": report["versions"]["reconciler"],
        "repo": report["repo"],
        "ref": report["ref"],
        "applied_commit": report["appliedCommit"],
        "newest_commit": report["newestCommit"],
        "reasons": "; ".join(reason["message"] for reason in report["reasons"]),
    }
    yield from _heading("info", "What the machine runs and follows, and why it is not in sync.")
    yield _sample("info", machine | about, 1)
    yield from _heading("state", "1 for the state that the machine is in, and 0 for the others.")
    for state in STATES:
        yield _sample("state", machine | {"state": state}, int(state == report["state"]))
    gauges = (
        ("violations", "How many things are outside the policy.", len(report["violations"])),
        ("overrides", "How many addresses pi.local.yaml changes.", len(report["overrides"])),
        ("last_apply_timestamp_seconds", "When a run last recorded something.", _as_seconds(report["lastApply"])),
        ("last_fetch_timestamp_seconds", "When the repository was last reached.", _as_seconds(report["lastFetch"])),
        ("report_timestamp_seconds", "When this report was sent.", int(time.time())),
    )
    for name, meaning, value in gauges:
        if value is not None:
            yield from _heading(name, meaning)
            yield _sample(name, machine, value)


def _as_seconds(moment: str | None) -> int | None:
    return int(datetime.fromisoformat(moment).timestamp()) if moment else None


def _heading(name: str, meaning: str) -> list[str]:
    return [f"# HELP {_PREFIX}{name} {meaning}", f"# TYPE {_PREFIX}{name} gauge"]


def _sample(name: str, labels: Mapping[str, str | None], value: int) -> str:
    pairs = ",".join(f'{key}="{_escaped(text or "")}"' for key, text in labels.items())
    return f"{_PREFIX}{name}{{{pairs}}} {value}"


def _escaped(text: str) -> str:
    """Prometheus refuses a whole report for one label that is not UTF-8."""
    valid = visible(text).encode(errors="backslashreplace").decode()
    return valid.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
