"""Checking what a profile declares against what pi answers."""

from typing import NamedTuple

from reconciler.engine.model.claims import Claim
from reconciler.engine.model.location import Target
from reconciler.pi import probe
from reconciler.pi.locate import Pi
from reconciler.pi.probe import Resources, ask_loader
from reconciler.sections.evidence import NOT_STARTED, Evidence
from reconciler.sections.registry import SECTIONS
from reconciler.system.errors import Address, Notice, Origin


class Check(NamedTuple):
    address: Address
    status: str
    detail: str = ""
    origin: Origin | None = None


def confirm(pi: Pi, target: Target, claims: list[Claim]) -> tuple[list[Check], list[Notice]]:
    """One check for each declared thing, and an error where pi does not start."""
    answers = probe.look(pi, target.agent_dir, target.project)
    resources = ask_loader(pi, target.agent_dir, target.project) if answers.is_up else Resources({}, [])
    evidence = Evidence(target.root, answers, resources, is_project=bool(target.project))
    checks = []
    for address, group in _things(claims).items():
        section = SECTIONS[address[0]]
        if section.inspecting.confirm:
            answer = (
                section.inspecting.confirm(evidence, address, group)
                if answers.is_up or section.can_stop_pi
                else NOT_STARTED
            )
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
