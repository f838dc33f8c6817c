"""Proving a profile: apply it in a throwaway home, then ask a real pi what it sees."""

import os
import pickle
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from reconciler.disk import Disk
from reconciler.engine.machine.live import EmptyMachine, Live
from reconciler.engine.model.claims import Claim
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Target
from reconciler.pi import probe
from reconciler.pi.locate import Pi
from reconciler.pi.probe import Resources, ask_loader
from reconciler.planning.plan import load, prepare
from reconciler.planning.planned import Planned, Request
from reconciler.planning.selection import checked_out, last_selection, select
from reconciler.planning.validate import validate
from reconciler.sections.context import Network
from reconciler.sections.evidence import NOT_STARTED, UNCONFIRMED, Evidence
from reconciler.sections.registry import SECTIONS
from reconciler.system import processes
from reconciler.system.errors import Address, Notice, Origin, ReconcileError
from reconciler.system.progress import Progress, silently
from reconciler.workflows.apply import converge
from reconciler.workflows.throwaway import (
    Throwaway,
    choose_release,
    copy_into,
    fetch_release,
    fill_secrets,
    install_packages,
    lend_npm_settings,
    log_in,
    moved_in,
    throwaway_home,
    with_real_sources,
)

_TIMEOUT_SECONDS = 3600
# The child gets our import path, since with another HOME it would not find what `pip install --user` put there.
_START = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import answer; answer(sys.argv[1])"


class Check(NamedTuple):
    address: Address
    status: str
    detail: str = ""
    origin: Origin | None = None


class Verdict(NamedTuple):
    version: str  # The version of the pi that was asked.
    checks: list[Check]
    dummies: list[str]  # The secrets and logins that dummies stood in for.
    skipped: list[Notice]
    warnings: list[Notice]
    errors: list[Notice]

    @property
    def faults(self) -> list[Notice]:
        """Why the profile is not verified."""
        failed = (check for check in self.checks if check.status == UNCONFIRMED)
        return [Notice(UNCONFIRMED, check.detail, check.address, check.origin) for check in failed] + self.errors


def _try_in(home: Throwaway, request: Request, environment: dict[str, str]) -> Verdict:
    """A child process applies there, and checks what is declared against pi's answers."""
    file = Path(home.home).with_name("trial.pickle")
    file.write_bytes(pickle.dumps((home, request)))
    command = [sys.executable, "-P", "-c", _START, str(file), *sys.path]
    finished = processes.run(command, env=environment, timeout=_TIMEOUT_SECONDS)
    if finished.returncode != 0:
        raise RuntimeError(f"the trial in a throwaway home crashed:\n{processes.last_words(finished)}")
    result: Verdict | Exception = pickle.loads(file.read_bytes())
    if isinstance(result, Exception):
        raise result
    return result


def answer(file: str) -> None:
    result: Verdict | Exception
    try:
        result = _try(*pickle.loads(Path(file).read_bytes()))
    except (ReconcileError, OSError) as error:
        result = error
    Path(file).write_bytes(pickle.dumps(result))


def _try(home: Throwaway, request: Request) -> Verdict:
    """There is no health check: a pi that does not start is a finding, and its files are the evidence."""
    moving = request if request.target.project else replace(request, move_claims=partial(moved_in, home=home))
    plans: list[Planned] = []

    def plan_and_note(request: Request, ledger: Ledger, live: Live, warnings: Sequence[Notice]) -> Planned:
        plans.append(prepare(request, ledger, live, warnings))
        return plans[-1]

    view = converge(replace(moving, health_check=False), plan=plan_and_note)
    plan, claims, errors = plans[-1].plan, plans[-1].desired.claims, view.errors + view.conflicts
    trial = Verdict(str(home.pi.version), [], [], list(plan.skipped), list(plan.warnings), errors)
    if view.status == "failed":
        return trial
    os.makedirs(request.target.root, exist_ok=True)
    if request.target.project:
        errors += install_packages(request)
    logins = log_in(plans[-1].context, claims)
    checks, faults = confirm(home.pi, request.target, claims)
    return trial._replace(checks=checks, dummies=logins, errors=errors + faults)


def confirm(pi: Pi, target: Target, claims: list[Claim]) -> tuple[list[Check], list[Notice]]:
    """One check for each declared thing, and an error where pi does not start."""
    answers = probe.look(pi, target.agent_dir, target.project)
    resources = ask_loader(pi, target.agent_dir, target.project) if answers.is_up else Resources({}, [])
    evidence = Evidence(target.root, answers, resources, is_project=bool(target.project))
    checks = []
    for address, group in _things(claims).items():
        section = SECTIONS[address[0]]
        if ask := section.inspecting.confirm:
            answer = ask(evidence, address, group) if answers.is_up or section.can_stop_pi else NOT_STARTED
            checks.append(Check(address, *answer, group[0].origin))
    if answers.timed_out:
        return checks, [Notice("timeout", f"pi {pi.version} was too slow to be asked: {answers.last_words}")]
    said = answers.last_words or "it said nothing"
    return checks, [] if answers.is_up else [Notice("pi-unhealthy", f"pi {pi.version} does not start:\n{said}")]


def _things(claims: list[Claim]) -> dict[Address, list[Claim]]:
    """A thing that holds others, as a provider holds its models, is checked through them."""
    things: dict[Address, list[Claim]] = {}
    for claim in claims:
        if claim.wants_something and (address := SECTIONS[claim.address[0]].inspecting.thing_of(claim.address)):
            things.setdefault(address, []).append(claim)
    holders = {address[:2] for address in things if len(address) > 2}
    return {address: group for address, group in things.items() if address not in holders}


# These warnings are left out. Either they guess at what pi will do, and pi's own answer is better, or they are about
# things that only a real machine has.
_NOT_FOR_A_TRIAL = ("unknown-model", "no-key", "outranked", "unknown-address")


def verify(
    request: Request, wanted_pi: str | None = None, progress: Progress = silently, sources: Disk | None = None
) -> Verdict:
    agent_dir, offline = request.target.agent_dir, request.network is Network.OFFLINE
    selection = request.selection or select(request.choice, last_selection(request.target))
    selection = checked_out(selection, request.network)
    # The repository is left out of the choice, so that it is not fetched again.
    request = replace(request, selection=selection, choice=request.choice._replace(repo=None))
    if errors := validate(request, sources).errors:
        raise ReconcileError(*errors)
    loaded = load(request, selection, EmptyMachine(request.target, sources))
    version = choose_release(loaded.profile, wanted_pi, agent_dir, offline=offline)
    launcher = fetch_release(version, offline=offline, progress=progress)
    with throwaway_home(launcher, agent_dir) as (home, environment):
        profile, variables, stand_ins = fill_secrets(with_real_sources(loaded.profile), home)
        loaded = loaded._replace(profile=profile)
        real_root = request.target.root
        if request.target.project:  # `force` is safe here, since any files of the user's in the way are only copies.
            request = replace(request, target=copy_into(home, request, sources), force=True)
        else:
            request = replace(request, target=Target.agent(home.agent_dir), stops_at_setups=False)
        variables |= lend_npm_settings(real_root, request.target.root, home.home)
        request = replace(request, loaded=loaded, applying=True)
        with progress(f"Applying the profile in a throwaway home, and asking pi {version}"):
            trial = _try_in(home, request, environment | variables)

    def shortened(notices: list[Notice]) -> list[Notice]:
        return [notice._replace(message=home.shortened(notice.message)) for notice in dict.fromkeys(notices)]

    checks = [check._replace(detail=home.shortened(check.detail)) for check in trial.checks]
    warnings = [notice for notice in trial.warnings if notice.code not in _NOT_FOR_A_TRIAL]
    return Verdict(version, checks, stand_ins + trial.dummies, *map(shortened, (trial.skipped, warnings, trial.errors)))
