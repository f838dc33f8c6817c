"""Holding a capture to the planner's own rules, so that none of them is written a second time.

It is planned against this machine and against an empty one. Whatever is refused, or would change anything, goes.
"""

import os
import tempfile

from reconciler.capture.tree import Capture
from reconciler.documents.values import MISSING, lookup
from reconciler.editing.init.saving import save
from reconciler.engine.machine.live import EmptyMachine, Live
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Kind, Target
from reconciler.pi import files
from reconciler.planning.plan import prepare
from reconciler.planning.planned import Request
from reconciler.planning.selection import Selection
from reconciler.profile.loading import DEFAULT_FILE
from reconciler.sections.context import Network
from reconciler.sections.packages import PUSH_THE_WORK
from reconciler.sections.project import for_every_clone
from reconciler.sections.registry import SECTION_OF_FILE, SECTIONS
from reconciler.system.errors import Address, Notice, ReconcileError

_PROVIDERS: Address = (SECTION_OF_FILE[files.MODELS],)


def prove(capture: Capture, target: Target) -> None:
    while True:
        with tempfile.TemporaryDirectory(prefix="reconcile-") as scratch:
            scratch = os.path.realpath(scratch)
            save(capture, scratch)
            selection = Selection((f"{scratch}/{DEFAULT_FILE}",))
            with_scratch = target._replace(twin=scratch) if target.project else Target.agent(target.root)
            request = Request(with_scratch, selection=selection, network=Network.UNNEEDED, personal=False)
            faults, warnings = _review(capture, request, on_empty=False)
            faults = faults or _review(capture, request, on_empty=True)[0]
        if not faults:
            break
        for address, notice in faults.items():
            if capture.has(address):
                capture.remove(address)
                capture.skipped.append(notice)
        capture.mend_links()
    for notice in dict.fromkeys(warnings):
        if notice.code == "unknown-setting" and notice.address[:-1] == (SECTION_OF_FILE[files.SETTINGS],):
            capture.allowed.append("/".join(notice.address))
        elif notice.address:
            capture.warnings.append(notice._replace(origin=None))


def _review(capture: Capture, request: Request, *, on_empty: bool) -> tuple[dict[Address, Notice], list[Notice]]:
    """What must go, with the reason for each; and the warnings about the rest."""
    machine = Live(request.target)
    if on_empty:
        pi, machine = machine.pi, EmptyMachine(request.target)
        machine.pi = pi  # It may be newer than any that we know, and take more.
    try:
        planned = prepare(request, Ledger(), machine)
    except ReconcileError as error:
        return _refused(capture, list(error.notices), on_empty), []
    plan = planned.plan
    if plan.errors or on_empty:
        return _refused(capture, list(plan.errors), on_empty), []
    faults: dict[Address, Notice] = {}
    warnings = [notice for notice in plan.warnings if notice.code != "pi-missing"] + list(plan.skipped)
    for change in plan.changes:
        if change.location.kind is Kind.PACKAGE and change.location.file.startswith(("npm:", "git:")):
            message = "is listed, but not installed as listed; the first apply installs it"
            warnings.append(Notice("not-installed", message, change.address))
        elif change.location.kind is Kind.DEPENDENCIES:
            message = "these are not installed as the package.json lists them; the first apply installs them"
            warnings.append(Notice("not-installed", message, change.address))
    work = {each.address: each for each in plan.conflicts if each.code == "local-changes"}
    changes = [each for each in plan.changes if each.location.kind not in (Kind.PACKAGE, Kind.DEPENDENCIES)]
    # The first apply in a project makes the absolute paths into it relative. That is no fault of the capture.
    paths = [each.before for each in changes if each.location.kind is Kind.VALUE and isinstance(each.before, str)]
    respelt = [text for old in paths if (new := for_every_clone(machine, old)) != old for text in (old, new)]
    differing = [each for each in changes if each.before not in respelt and each.after not in respelt]
    for origin in (each.origin for each in differing if each.traits.implied):
        address = next(claim.address for claim in planned.desired.claims if claim.origin == origin)
        message = "pi may pass over this default, since no entry of enabledModels surely matches it"
        faults[address] = Notice("dropped-by-pi", message, address)
    addresses = [each.address for each in differing if not each.traits.implied]
    for address in addresses + [conflict.address for conflict in plan.conflicts]:
        notice = Notice("not-captured", "a profile cannot say this as it stands here", address)
        if address in work:
            notice = work[address]._replace(origin=None, hint=PUSH_THE_WORK)
        is_divisible = not SECTIONS[address[0]].spelling.indivisible
        place = address if is_divisible and capture.has(address) else _unit(capture, notice)
        faults[place] = notice._replace(address=place)
    return faults, warnings


def _refused(capture: Capture, errors: list[Notice], on_empty: bool) -> dict[Address, Notice]:
    faults: dict[Address, Notice] = {}
    for error in errors:
        is_whole_file = error.code == "invalid-models" and not on_empty and capture.has(_PROVIDERS)
        place = _PROVIDERS if is_whole_file else _unit(capture, error)
        detail = "/".join(error.address[len(place) :])
        message = f"{detail}: {error.message}" if detail else error.message
        faults.setdefault(place, Notice("dropped-by-pi", message, place))
    return faults


def _unit(capture: Capture, notice: Notice) -> Address:
    """The provider, server, setting or resource that a notice is about."""
    file = os.path.basename(notice.origin.file) if notice.origin else ""
    address = notice.address[:2] or (SECTION_OF_FILE.get(file, ""),)
    section = lookup(capture.tree, address[:1])
    is_list = section is not MISSING and SECTIONS[address[0]].spelling.is_list(address[:1])
    if is_list and address[-1].isdigit() and address[-1] not in section:
        address = (address[0], list(section)[int(address[1])])  # the profile's model counts a list's items
    if address[0] in SECTIONS:
        address = address[: SECTIONS[address[0]].spelling.indivisible or None]
    if not capture.has(address):
        raise ReconcileError(notice)
    return address
