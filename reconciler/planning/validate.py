"""Checking a profile alone, by planning it for an empty machine."""

import re
from dataclasses import replace
from itertools import chain

from reconciler.disk import Disk
from reconciler.engine.machine.fence import disk_for
from reconciler.engine.machine.live import EmptyMachine
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.stage.staging import Staged
from reconciler.planning.bases import Bases, fetch_missing
from reconciler.planning.plan import prepare
from reconciler.planning.planned import Request
from reconciler.planning.selection import Selection, checked_out, last_selection, select
from reconciler.planning.setups import each_setup
from reconciler.profile.layers import YamlValue
from reconciler.report.view import PlanView
from reconciler.sections.context import Network
from reconciler.sections.registry import load_profile
from reconciler.system.errors import Notice, ReconcileError


def validate(request: Request, sources: Disk | None = None) -> PlanView:
    """The profile's notices, without its changes. Those of every setup count."""
    view, others = each_setup(request, lambda each: _validate(each, sources), lambda errors: PlanView(errors=errors))
    for kind in ("skipped", "warnings", "allowed", "errors") if others else ():
        setattr(view, kind, list(dict.fromkeys(chain(*(getattr(each, kind) for each in (view, *others.values()))))))
    return replace(view, status="failed" if view.errors else view.status)


def _validate(request: Request, sources: Disk | None) -> PlanView:
    """Unless a machine is named, every overlay's errors count."""
    disk = sources or disk_for(request.target)
    last = None if request.choice.names_a_profile() else last_selection(request.target)
    network = Network.REFRESH if request.choice.repo else Network.UNNEEDED
    selection = checked_out(request.selection or select(request.choice, last), network)
    # A profile says little without its bases, so these are fetched, unlike the git sources of its resources.
    unreached = fetch_missing(disk, selection, offline=request.network is Network.OFFLINE)
    request = replace(request, selection=selection, network=Network.UNNEEDED)
    is_one_machine = request.choice.host or request.choice.user or request.system
    others = [] if is_one_machine else _errors_on_other_machines(disk, request, selection)
    try:
        planned = prepare(request, Ledger(), EmptyMachine(request.target, disk), unreached)
    except ReconcileError as error:
        raise ReconcileError(*dict.fromkeys([*unreached, *error.notices, *others])) from None
    notices = planned.plan._replace(changes=()).with_notices(errors=others)
    return planned._replace(plan=notices, staged=Staged(Ledger())).view()


def unmatched_overlays(disk: Disk, selection: Selection, system: str | None) -> list[YamlValue]:
    """The overlays for other machines. In each, `extends` holds the contents of the files that it names."""
    machine = selection.machine(system)
    layers = load_profile(
        disk, selection.paths(), lambda _when: True, selection.name_of, Bases(disk, selection).find
    ).layers
    overlays = []
    for layer in layers:
        if layer.keys and not all(map(machine.matches, layer.conditions)):
            brought = [each.root.value for each in layers if any(layer.conditions[-1] is at for at in each.conditions)]
            overlays.append(YamlValue(layer, replace(layer.root, value=layer.root.value | {"extends": brought})))
    return overlays


def _errors_on_other_machines(disk: Disk, request: Request, selection: Selection) -> list[Notice]:
    errors: list[Notice] = []
    try:
        overlays = unmatched_overlays(disk, selection, None)
    except ReconcileError as error:
        return list(error.notices)
    for overlay in overlays:
        elsewhere = _for_machine_of(overlay, request, selection)
        try:
            errors += prepare(elsewhere, Ledger(), EmptyMachine(request.target, disk)).plan.errors
        except ReconcileError as error:
            errors += error.notices
    return list(dict.fromkeys(errors))


def _for_machine_of(overlay: YamlValue, request: Request, selection: Selection) -> Request:
    """The request of a machine that the overlay is for, so that the other overlays for such a machine count too."""
    conditions = overlay.layer.conditions
    fields = (field for when in conditions for field in when.fields().items())
    first = {key: each.value for key, value in fields for each in value.each()[:1]}
    host, user = _example_of(first.get("host", selection.host)), _example_of(first.get("user", selection.user))
    elsewhere, assumed = selection._replace(host=host, user=user), tuple(when.origin for when in conditions)
    return replace(request, selection=elsewhere, system=first.get("os"), assumed=assumed)


def _example_of(glob: str) -> str:
    return re.sub(r"\[(.)[^]]*]|[*?]", lambda found: found[1] or "x", glob)
