"""`history`, `rollback` and `uninstall`: what past runs did, and taking it back."""

import time
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

import click

from reconciler.cli import options, output
from reconciler.cli.plans import Flags, PlanPrinter, exit_code
from reconciler.engine.model.location import Target
from reconciler.engine.store.history import History, Record, runs_in_force
from reconciler.engine.store.state import State
from reconciler.pi.secret_files import learn_secrets
from reconciler.planning.planned import Rehearsal, Request
from reconciler.planning.scope import target_of_history
from reconciler.report import text
from reconciler.report.outline import one_line
from reconciler.report.things import by_thing, describe_whole_things
from reconciler.report.view import PlanView, Show, change_entry, learn_declared_secrets
from reconciler.secrets.redactor import mask_text
from reconciler.system import folders, setups
from reconciler.system.errors import failure
from reconciler.system.wording import counted, listed
from reconciler.workflows.setups import in_each, joined, roll_back_all, with_a_history


@click.command("history")
@click.argument("which", required=False, metavar="[ID|prune]")
@click.option("--keep", type=click.IntRange(0), metavar="N", help="With prune: keep the newest N runs, by default one.")
@options.project_option
@options.verbose_option
@options.json_and_agent_dir
def history_command(
    which: str | None, keep: int | None, project: bool, verbose: bool, as_json: bool, agent_dir: str
) -> None:
    """List past applies and rollbacks, or show the changes of run ID.

    Old runs expire, except those that replaced something of yours. `prune` deletes those too, for good.
    """
    target = target_of_history(agent_dir, project=project)
    state = State(target.root)  # A project's history is on the machine too.
    if which == "prune":
        _prune(target, 1 if keep is None else keep, as_json)
        return
    if keep is not None:
        raise click.UsageError("--keep goes with prune")
    ledger, notices = state.load_ledger()  # refuses state from a newer release
    learn_secrets(target.agent_dir, ledger.secrets().values())
    warnings = [notice for notice in notices if notice.code == "state-elsewhere"]
    runs = [
        _entry(record, with_changes=which == str(record.id) or (as_json and not which))
        for record in History(state).each(warnings)
    ]
    in_force = set(runs_in_force((run["id"], run.get("returnsToBefore")) for run in runs))
    for run in runs:
        if run["kind"] == "apply":
            run["undone"] = run["id"] not in in_force
    runs = [run for run in reversed(runs) if which in (None, str(run["id"]))]
    if which and not runs:
        raise failure("no-history", f"there is no run {which}", hint="`reconcile history` lists them")
    if as_json:
        output.say_result(runs=runs, warnings=warnings)
        return
    output.say_notices("warning", warnings)
    if which:
        view = PlanView(changes=runs[0]["changes"], descriptions=describe_whole_things(runs[0]["changes"]))
        output.say_masked(text.plan_lines(view, verbose=verbose))
    if runs:
        output.say_table(("ID", "When", "Profile", "Commit", "What changed"), map(_row, runs))
    else:
        output.say("The history is empty." if ledger.last_apply else "Nothing has been applied here yet.")


def _entry(record: Record, *, with_changes: bool) -> dict[str, Any]:
    """A listing needs only the names of the things that changed, which keeps a long history small in memory."""
    is_apply, changes = record.returns_to_before is None, [each for each in record.changes if not each.traits.hidden]
    things = dict.fromkeys(change.address[:2] for change in changes)
    learn_declared_secrets(changes)
    return {
        "id": record.id,
        "time": record.time,
        "kind": "apply" if is_apply else "rollback",
        "profile": mask_text(record.profile),
        "commit": record.commit,
        **({"undone": False} if is_apply else {"returnsToBefore": record.returns_to_before}),
        "changes": list(map(change_entry, changes)) if with_changes else [{"path": thing} for thing in things],
    }


def _row(run: dict[str, Any]) -> list[str]:
    things = list(dict.fromkeys("/".join(change["path"][:2]) for change in run["changes"]))
    what = listed(things, 3)
    if run["kind"] == "rollback":
        what = f"rollback of {run['returnsToBefore']}: {what}"
    elif run["undone"]:
        what = f"(undone) {what}"
    when = datetime.fromisoformat(run["time"]).astimezone().strftime("%Y-%m-%d %H:%M")
    return [str(run["id"]), when, run["profile"], (run["commit"] or "")[:8], what]


def _prune(target: Target, keep: int, as_json: bool) -> None:
    pruned = {}
    for root in (target.root, *with_a_history(target)):
        state, name = State(str(root)), setups.name_of(root)
        with state.locked(output.progress):
            state.load_ledger()
            history = History(state)
            numbers = list(history.paths())
            pruned[name] = going = numbers[: max(len(numbers) - keep, 0)]
            last = max(going, default=0)
            changes = (change for run in history.each([]) if run.id <= last for change in run.changes)
            replaced = dict.fromkeys("/".join(change.address) for change in changes if change.displaces)
            yours = [each.path for each in history.forget(going) if each.is_yours]
        if not as_json:
            if replaced:
                output.say_masked(
                    [(one_line(f"Deleted the runs that replaced your {listed(list(replaced), 12)}."), None)]
                )
            for path in yours:
                output.say(f"Deleted {folders.contract_home(path)}.")
            where = f"the history of {name}" if name else "the history"
            output.say(f"Deleted {counted(len(going), 'run')} from {where}, and kept {len(numbers) - len(going)}.")
    if as_json:
        output.say_result(pruned=pruned.pop(""), **({"setups": pruned} if pruned else {}))


@click.command("rollback")
@click.argument("number", required=False, type=click.IntRange(min=1), metavar="[ID]")
@options.dry_run_option
@click.option("--force", is_flag=True, help="Also roll back values that were changed since.")
@options.offline_option
@options.project_option
@options.verbose_option
@options.json_and_agent_dir
def rollback_command(number: int | None, **shared: Any) -> int:
    """Return to before apply ID, by default the newest that is not yet undone.

    What you changed elsewhere since then stays. A rollback is recorded too, so it can be rolled back by its own ID.
    """
    from reconciler.engine.model.changes import Effects
    from reconciler.workflows.rollback import rolling_back, undo_interrupted
    from reconciler.workflows.run import preview, run

    flags = Flags(**shared)
    printer, rehearsal = PlanPrinter(flags), Rehearsal() if flags.dry_run else None
    target = target_of_history(flags.agent_dir, project=flags.project)
    if target.project and not flags.as_json:
        output.say(f"Project: {folders.contract_home(target.project)}\n", colour="bold")

    def roll_back(target: Target, number: int | None, show: Show, began: int = 0) -> PlanView:
        effects = Effects(flags.offline, output.progress)
        planner = rolling_back(number, effects, force=flags.force, began=began, rehearsal=rehearsal)
        return preview(target, planner, rehearsal.sources) if rehearsal else run(target, planner, show, output.progress)

    targets = [target, *map(Target.agent, with_a_history(target))] if number is None else []
    interrupted = undo_interrupted(targets, output.progress, dry_run=flags.dry_run)
    if interrupted.status != "in-sync":
        done = "Plan: roll back only the interrupted run." if flags.dry_run else "Rolled back the interrupted run."
        printer.finish(interrupted, lambda _view: done)
        return 0
    view = roll_back_all(target, number, roll_back, printer.show_plan)
    view.warnings += interrupted.warnings
    printer.finish(view, _closing)
    return exit_code(view)


def _closing(view: PlanView) -> str | None:
    if view.status != "rolled-back":
        return "Nothing to roll back." if view.setup and view.status == "in-sync" else None
    return f"Rolled back {counted(len(by_thing(view.changes)), 'change')}. The next apply follows the profile again."


_NOUNS = {
    "service": "the service",
    "keys": "key files",
    "cache": "downloads",
    "pi": "private pi",
    "state": "the ledger and the history",
}


@click.command("uninstall")
@click.option("--purge", is_flag=True, help="Also delete the ledger and the history, which can hold earlier keys.")
@click.option("--force", is_flag=True, help="With --purge: also where they hold the only copy of something of yours.")
@options.dry_run_option
@options.verbose_option
@options.json_and_agent_dir
def uninstall_command(purge: bool, force: bool, dry_run: bool, verbose: bool, as_json: bool, agent_dir: str) -> int:
    """Take back all that profiles put here, and remove the service, key files, caches and private pi.

    What you edited, what was here before and `default` values stay, and are named. No profile is needed.
    """
    from reconciler.drift.service import service_for
    from reconciler.engine.model.changes import Effects
    from reconciler.workflows.uninstall import Leaving, uninstall

    printer, effects = PlanPrinter(Flags(agent_dir, as_json, verbose=verbose)), Effects(False, output.progress)
    began = time.time_ns()

    def leave(request: Request, show: Show, dry_run: bool = dry_run) -> PlanView:
        service = service_for(request.target.root)
        unit = service.path if service.is_installed else None
        leaving = Leaving(request.target, purge, force, unit, service.uninstall, began)
        return uninstall(leaving, effects, show, dry_run=dry_run)

    # The main one goes first, with the service that would put the others back.
    main, *others = (Request(Target.agent(each)) for each in (agent_dir, *with_a_history(Target.agent(agent_dir))))
    # A purge cannot be undone, so it begins only if it is refused in no setup.
    plans = in_each([main, *others], partial(leave, dry_run=True), lambda _view: None) if purge and others else {}
    if not dry_run and (refused := [name for name, plan in plans.items() if plan.conflicts or plan.errors]):
        views = {name: replace(plans[name], status="failed", removed=[]) for name in refused}
        view = joined({setups.MAIN: PlanView("failed")} | views)
    elif others:
        view = joined(in_each([main, *others], leave, printer.show_plan))
    else:
        view = leave(main, printer.show_plan)
    for earlier in view.with_setups[:-1]:  # What they share goes with the last, or is named by it.
        earlier.stays = [notice for notice in earlier.stays if notice.code != "in-use"]
    if as_json:
        output.say_json(_departure_json(view))
    else:
        for each in view.with_setups:
            _print_departure(each, printer)
        printer.finish(view, _farewell)
    return exit_code(view)


def _departure_json(view: PlanView) -> dict[str, Any]:
    own = output.result(removed=[{"kind": kind, "path": path} for kind, path in view.removed], kept=view.stays)
    others = {name: _departure_json(each) for name, each in view.setups.items()}
    return view.to_json() | own | ({"setups": others} if others else {})


def _print_departure(view: PlanView, printer: PlanPrinter) -> None:
    if view.setup not in printer.shown:
        printer.show_plan(view)
    lines = [(mask_text(f"  - {folders.contract_home(path)}: {_NOUNS[kind]}"), "red") for kind, path in view.removed]
    output.say_masked(text.block("To remove" if view.status == "pending" else "Removed", lines))
    if view.status != "failed":
        output.say_masked(text.notice_lines("Stays", view.stays, None))


def _farewell(view: PlanView) -> str | None:
    if view.status == "applied" and view.setup not in ("", setups.MAIN):
        return "Uninstalled."
    closings = {
        "in-sync": "There is nothing to uninstall.",
        "applied": "Uninstalled. pi-reconciler itself goes as it came, with pipx, uv or pip.",
    }
    if view.removed and not view.changes:
        closings["pending"] = f"Plan: {len(view.removed)} to remove, and no change to pi's setup."
    return closings.get(view.status)
