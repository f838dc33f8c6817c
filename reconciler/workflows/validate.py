"""Checking a profile alone, by planning it for an empty machine."""

import re
from dataclasses import replace

from reconciler.engine.machine.empty import EmptyMachine
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.stage.staging import Staged
from reconciler.errors import Notice, ReconcileError
from reconciler.profile.layers import YamlValue
from reconciler.profile.loading import load_profile
from reconciler.report.view import PlanView
from reconciler.sections.context import Network
from reconciler.workflows.plan import Request, prepare
from reconciler.workflows.selection import Selection, checked_out, select


def validate(request: Request) -> PlanView:
    """The profile's notices, without its changes. Unless a host or system is named, every overlay's errors count."""
    network = Network.REFRESH if request.choice.repo else Network.UNNEEDED
    selection = checked_out(request.selection or select(request.choice, None), network)
    request = replace(request, selection=selection, network=Network.UNNEEDED)
    others = [] if request.choice.host or request.system else _errors_on_other_machines(request, selection)
    try:
        planned = prepare(request, Ledger(), EmptyMachine(request.target))
    except ReconcileError as error:
        raise ReconcileError(*dict.fromkeys([*error.notices, *others])) from None
    notices = planned.plan._replace(changes=()).with_notices(errors=others)
    return planned._replace(plan=notices, staged=Staged(Ledger())).view()


def unmatched_overlays(selection: Selection, system: str | None) -> list[YamlValue]:
    machine = selection.machine(system)
    layers = load_profile(selection.paths(), lambda when: not machine.matches(when), selection.name_of).layers
    return [overlay for layer in layers if (overlay := YamlValue(layer, layer.root)).get("when")]


def _errors_on_other_machines(request: Request, selection: Selection) -> list[Notice]:
    errors: list[Notice] = []
    try:
        machines = [_machine_for(overlay, selection.host) for overlay in unmatched_overlays(selection, None)]
    except ReconcileError:
        return []  # The plan for this machine meets the same errors, and reports them with all the others.
    for host, system in dict.fromkeys(machines):
        elsewhere = replace(request, selection=selection._replace(host=host), system=system)
        try:
            errors += prepare(elsewhere, Ledger(), EmptyMachine(request.target)).plan.errors
        except ReconcileError as error:
            errors += error.notices
    return errors


def _machine_for(overlay: YamlValue, own_host: str) -> tuple[str, str | None]:
    """A host name and a system that the overlay matches."""
    first = {key: each.value for key, value in overlay.fields()["when"].fields().items() for each in value.each()[:1]}
    host = re.sub(r"\[(.)[^]]*]|[*?]", lambda found: found[1] or "x", first.get("host", own_host))
    return host, first.get("os")
