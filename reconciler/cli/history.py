import glob
import shutil
from datetime import datetime
from typing import Any

import click

from reconciler.cli import options, output
from reconciler.engine.store.history import History, Record, chains
from reconciler.engine.store.state import State
from reconciler.errors import failure
from reconciler.report import text
from reconciler.report.notices import notice_json
from reconciler.report.view import PlanView, change_entry
from reconciler.secrets.redactor import mask_text
from reconciler.workflows.scope import target_here


@click.command("history")
@click.argument("which", required=False, metavar="[ID|prune]")
@click.option(
    "--keep", type=click.IntRange(min=0), metavar="N", help="With prune: keep the newest N runs, by default one."
)
@options.project_option
@options.json_option
@options.agent_dir_option
def command(which: str | None, keep: int | None, project: bool, as_json: bool, agent_dir: str) -> None:
    """List past applies and rollbacks, or show the changes of run ID.

    Old runs expire, except those that replaced something of yours. `prune` deletes those too, for good.
    """
    target = target_here(agent_dir, project=project)
    state = State(target.root)  # A project's history is on the machine too.
    if which == "prune":
        _prune(state, 1 if keep is None else keep, as_json)
        return
    if keep is not None:
        raise click.UsageError("--keep goes with prune")
    state.load_ledger()  # refuses state from a newer release
    records, warnings = History(state).load()
    in_force = chains(records)[0]
    runs = [_entry(record, in_force) for record in reversed(records) if which in (None, str(record.id))]
    if which and not runs:
        raise failure("no-history", f"there is no run {which}", hint="`reconcile history` lists them")
    if as_json:
        output.say_json({"format": 1, "runs": runs, "warnings": list(map(notice_json, warnings))})
        return
    output.say_notices("warning", warnings)
    if which:
        output.say_masked(text.plan_lines(PlanView(changes=runs[0]["changes"])))
    if runs:
        output.say_table(("ID", "When", "Profile", "Commit", "What changed"), map(_row, runs))
    else:
        output.say("Nothing has been applied here yet.")


def _entry(record: Record, in_force: list[int]) -> dict[str, Any]:
    is_apply = record.returns_to_before is None
    return {
        "id": record.id,
        "time": record.time,
        "kind": "apply" if is_apply else "rollback",
        "profile": mask_text(record.profile),
        "commit": record.commit,
        **({"undone": record.id not in in_force} if is_apply else {"returnsToBefore": record.returns_to_before}),
        "changes": [change_entry(change) for change in record.changes if not change.traits.hidden],
    }


def _row(run: dict[str, Any]) -> list[str]:
    things = list(dict.fromkeys("/".join(change["path"][:2]) for change in run["changes"]))
    what = ", ".join(things[:3]) + f" and {len(things) - 3} more" * (len(things) > 3)
    prefix = f"rollback of {run['returnsToBefore']}: " if run["kind"] == "rollback" else "(undone) " * run["undone"]
    when = datetime.fromisoformat(run["time"]).astimezone().strftime("%Y-%m-%d %H:%M")
    return [str(run["id"]), when, run["profile"], (run["commit"] or "")[:8], prefix + what]


def _prune(state: State, keep: int, as_json: bool) -> None:
    with state.locked(output.progress):
        state.load_ledger()
        history = History(state)
        numbers = list(history.paths())
        pruned = numbers[: max(len(numbers) - keep, 0)]
        history.forget(pruned)
        for folder in (state.clones_dir, *glob.glob(f"{glob.escape(state.folder)}/dependencies/*/*/")):
            shutil.rmtree(folder, ignore_errors=True)
    if as_json:
        output.say_json({"format": 1, "pruned": pruned})
    else:
        output.say(
            f"Deleted {len(pruned)} runs and the content that only they held; {len(numbers) - len(pruned)} stay."
        )
