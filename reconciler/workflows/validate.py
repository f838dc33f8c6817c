"""Plans that need no machine: a profile alone, or against the same profile at an earlier commit."""

from __future__ import annotations

import json
import os
import re
import tempfile
from dataclasses import replace
from itertools import compress

from reconciler import folders
from reconciler.documents.document import Document
from reconciler.documents.values import MISSING
from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Action, Cause, Change
from reconciler.engine.model.claims import DOCUMENT_KINDS, Kind, Location
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.ownership import Scope
from reconciler.engine.observe.snapshot import observe
from reconciler.errors import Notice, ReconcileError, failure
from reconciler.profile.layers import Written
from reconciler.profile.loading import load_profile
from reconciler.report.view import PlanView
from reconciler.sections.context import Network
from reconciler.workflows.plan import Prepared, Request, compile_selection, plan_from, prepare, with_verdict
from reconciler.workflows.selection import Selection, checked_out, select


def validate(request: Request) -> PlanView:
    """The profile's notices on a blank machine. Unless a host or system is named, every overlay's errors count too."""
    network = Network.REFRESH if request.choice.repo else Network.UNNEEDED
    selection = checked_out(request.selection or select(request.choice, None), network)
    request = replace(request, selection=selection, network=Network.UNNEEDED)
    others: list[Notice] = []
    for host, system in () if request.choice.host or request.system else _other_machines(selection):
        elsewhere = replace(request, selection=selection._replace(host=host), system=system)
        try:
            others += prepare(elsewhere, Ledger(), [], Live(request.agent_dir, blank=True)).plan.errors
        except ReconcileError as error:
            others += error.notices
    try:
        prepared = prepare(request, Ledger(), [], Live(request.agent_dir, blank=True))
    except ReconcileError as error:
        raise ReconcileError(*dict.fromkeys([*error.notices, *others])) from None
    prepared.plan.changes.clear()
    prepared.staged.drafts.clear()
    prepared.plan.errors += others
    return with_verdict(request, prepared)


def _unmatched_overlays(selection: Selection, system: str | None) -> list[Written]:
    machine = selection.machine(system)
    layers = load_profile(selection.paths(), lambda when: not machine.matches(when), selection.name_of).layers
    return [overlay for layer in layers if (overlay := Written(layer, layer.root)).get("when")]


def _other_machines(selection: Selection) -> list[tuple[str, str | None]]:
    """A host name and a system for each overlay that this machine does not match."""
    machines = []
    for overlay in _unmatched_overlays(selection, None):
        first = {
            key: each.value for key, value in overlay.fields()["when"].fields().items() for each in value.each()[:1]
        }
        host = re.sub(r"\[(.)[^]]*]|[*?]", lambda found: found[1] or "x", first.get("host", selection.host))
        machines.append((host, first.get("os")))
    return list(dict.fromkeys(machines))


def plan_against(request: Request, ref: str) -> PlanView:
    """What the profile does to a machine that is in sync with it as it was at `ref`."""
    selection = checked_out(select(request.choice, None), request.network)
    live, warnings = Live(request.agent_dir, blank=True), []
    with tempfile.TemporaryDirectory(prefix="reconcile-") as scratch:
        scratch = os.path.realpath(scratch)
        old = None
        try:
            earlier = _as_of(selection, ref, scratch, request.network)
            if earlier.files:
                old_request = replace(request, selection=earlier, scope=Scope(), locked=False, network=_cached(request))
                live.aliases = {earlier.root: selection.root} if earlier.repo else {scratch: ""}
                old = prepare(old_request, Ledger(), [], live)
        except ReconcileError as error:
            if error.notices[0].code in ("git", "git-fetch"):
                raise
            message = f"the profile at {ref} is invalid, so all of this one is shown: {error.notices[0].message}"
            warnings.append(Notice("invalid-base", message.replace(scratch, "")))
        ledger = _machine_after(old, live) if old else Ledger()
        context, desired = compile_selection(request, selection, live, ledger)
        observed = observe(live, desired.claims, ledger, set())
        for location, entry in ledger.entries.items():
            if location.kind not in DOCUMENT_KINDS:
                observed.values[location] = entry.value
        prepared = plan_from(request, selection, context, desired, observed, [])
        prepared.plan.changes += _ownership_changes(old, prepared, request.scope)
        view = with_verdict(request, prepared)
        # These are no faults of the new profile, so --strict does not see them.
        view.warnings += warnings + _overlays_out_of_sight(old.selection if old else None, selection, request.system)
        return view


def _overlays_out_of_sight(old: Selection | None, new: Selection, system: str | None) -> list[Notice]:
    """A change for other machines must not pass for no change."""
    before, after = _unmatched_overlays(old, system) if old else [], _unmatched_overlays(new, system)
    added = [each for each in after if all(each.value != other.value for other in before)]
    conditions = [each.value["when"] for each in after]
    removed = [each for each in before if each.value["when"] not in conditions]
    return [
        Notice(
            "other-machines",
            f"the overlay for {json.dumps(each.value['when'])} {verb}, which this plan does not show",
            origin=each.origin if verb == "changed" else None,
            hint="plan for such a machine with --host or --os",
        )
        for verb, found in (("changed", added), ("is gone", removed))
        for each in found
    ]


def _cached(request: Request) -> Network:
    return Network.OFFLINE if request.network is Network.OFFLINE else Network.IF_MISSING


def _as_of(selection: Selection, ref: str, scratch: str, network: Network) -> Selection:
    """The selection at `ref`, with only the files that existed then."""
    from reconciler import git

    if selection.repo:
        earlier = checked_out(selection._replace(ref=ref, commit=None), network)
        return earlier._replace(files=tuple(compress(earlier.files, map(os.path.exists, earlier.paths()))))
    root = _work_tree(selection)
    commit = git.commit_of(root, ref)
    if commit is None:
        raise failure("git", f"git knows no commit `{ref}`", hint="in CI, fetch the history first (fetch-depth: 0)")
    git.export(root, commit, _stand_in(root, scratch))
    paths = [os.path.realpath(file) for file in selection.files]
    paths = [scratch + path if folders.is_within(path, root) else path for path in paths]
    return selection._replace(files=tuple(filter(os.path.exists, paths)))


def _stand_in(root: str, scratch: str) -> str:
    """An empty folder from which `..` leads to all that it leads to from `root`."""
    os.makedirs(scratch + root, exist_ok=True)
    folder = root
    while folder != "/":
        folder = os.path.dirname(folder)
        for path in (os.path.join(folder, name) for name in (os.listdir(folder) if os.access(folder, os.R_OK) else ())):
            if not folders.is_within(root, path):
                os.symlink(path, scratch + path)
    return scratch + root


def _work_tree(selection: Selection) -> str:
    from reconciler import git

    root = git.ask(os.path.dirname(os.path.realpath(selection.files[0])), "rev-parse", "--show-toplevel")
    if root is None:
        raise failure("git", "--against needs a profile that is in a git repository")
    return root


def _machine_after(old: Prepared, live: Live) -> Ledger:
    """Leave `live` with the documents that the old profile makes, and return its ledger."""
    for key, draft in old.staged.drafts.items():
        data = draft.data()
        live.documents[key] = Document(draft.format, data, draft.format.read(data), 0o600)
    return old.staged.ledger


def _ownership_changes(old: Prepared | None, new: Prepared, scope: Scope) -> list[Change]:
    """A mode acts on what each machine has of its own, so only the mode itself can be shown."""
    before, after = (
        {rule.pattern.text: rule for rule in each.context.ownership.rules} if each else {} for each in (old, new)
    )
    changes = []
    for text in before | after:
        was, now = (rules[text].mode.value if text in rules else MISSING for rules in (before, after))
        if was != now and scope.covers(tuple(text.split("/"))):
            action = Action.CREATE if was is MISSING else Action.DELETE if now is MISSING else Action.UPDATE
            origin = after[text].origin if text in after else None
            location = Location(Kind.VALUE, origin.file if origin else "pi.yaml")
            changes.append(Change(("ownership", text), location, action, Cause.PROFILE, was, now, origin))
    return changes
