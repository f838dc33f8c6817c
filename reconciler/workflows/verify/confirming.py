"""Holding what a profile declares against what pi answers."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from reconciler import folders
from reconciler.documents.values import MISSING, Json
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.location import Kind
from reconciler.errors import Address, Notice, Origin
from reconciler.pi import files, probe
from reconciler.pi.diagnostics import Resources, ask_loader
from reconciler.pi.locate import Pi
from reconciler.pi.precedence import ConfigFolder, Search
from reconciler.pi.resource_kinds import LOADED_BY_PI
from reconciler.pi.sources import parse_source

CONFIRMED, UNCONFIRMED, UNCHECKED = "confirmed", "unconfirmed", "unchecked"
# The name of each section among what pi's loader lists.
_LOADED_AS = {
    "skills": "skills",
    "templates": "prompts",
    "extensions": "extensions",
    "themes": "themes",
    "instructions": "instructions",
}
_NOT_ASKED = {"mcp": "no server is started", "subagents": "installed; only pi-subagents reads it"}
_NOUNS = {"extensions": "extension", "skills": "skill", "prompts": "template", "themes": "theme"}

Answer = tuple[str, str]  # a status, and its detail


class Check(NamedTuple):
    address: Address
    status: str
    detail: str = ""
    origin: Origin | None = None


def confirm(pi: Pi, agent_dir: str, claims: list[Claim]) -> tuple[list[Check], list[Notice]]:
    """One check for each declared thing, and an error where pi does not start."""
    sight = probe.look(pi, agent_dir)
    started = sight.started and bool(sight.state)
    witness = _Witness(agent_dir, sight, ask_loader(pi, agent_dir) if started else Resources({}, []))
    checks = [
        Check(address, *(witness.answer if started else witness.blame)(address, group), group[0].origin)
        for address, group in _things(claims).items()
    ]
    said = sight.last_words or "it said nothing"
    return checks, [] if started else [Notice("pi-unhealthy", f"pi {pi.version} does not start:\n{said}")]


def _things(claims: list[Claim]) -> dict[Address, list[Claim]]:
    things: dict[Address, list[Claim]] = {}
    for claim in claims:
        if claim.value is not MISSING and claim.mode is not Mode.ABSENT and not claim.traits.ordering:
            for address in _thing_of(claim.address):
                things.setdefault(address, []).append(claim)
    with_models = {address[:2] for address in things if address[0] == "providers" and len(address) > 2}
    return {address: group for address, group in things.items() if address not in with_models}


def _thing_of(address: Address) -> Iterator[Address]:
    if address[0] == "providers" and len(address) > 3 and address[2] in ("models", "modelOverrides"):
        yield address[:4]
    elif address[:2] == ("models", "enabled"):
        yield from [address] * (len(address) == 3)
    elif address[0] in ("providers", "models", "packages", *_LOADED_AS, *_NOT_ASKED) and len(address) > 1:
        yield address[:2]


class _Witness:
    def __init__(self, agent_dir: str, sight: probe.Answers, resources: Resources) -> None:
        self.agent_dir, self.sight, self.resources = agent_dir, sight, resources
        self.models = {_name(model) for model in sight.models}
        self.settings = files.read_document(agent_dir, files.SETTINGS).get(())
        self.loaded = {kind: set(map(os.path.realpath, paths)) for kind, paths in resources.loaded.items()}

    def answer(self, address: Address, claims: list[Claim]) -> Answer:
        section = address[0]
        if section in _NOT_ASKED:
            return UNCHECKED, _NOT_ASKED[section]
        if section in _LOADED_AS:
            return self._resource(_LOADED_AS[section], self._paths(address, claims))
        if section == "packages":
            return self._package(address[1])
        if section == "providers":
            return self._model(address[1], address[3] if len(address) > 2 else None)
        return {"default": self._default, "thinking": self._thinking, "enabled": self._enabled}[address[1]](
            str(claims[0].value)
        )

    def blame(self, address: Address, claims: list[Claim]) -> Answer:
        """Where pi does not start, only what it names is known to be at fault."""
        paths = self._paths(address, claims) if address[0] in ("extensions", "packages") else []
        spellings = [each + end for path in paths for each in (path, os.path.realpath(path)) for end in '/"']
        if any(spelling in self.sight.complaints for spelling in spellings):
            return UNCONFIRMED, "stops pi from starting"
        return UNCHECKED, "pi does not start"

    def _paths(self, address: Address, claims: list[Claim]) -> list[str]:
        if address[0] == "packages":
            return [parse_source(address[1], self.agent_dir).folder(self.agent_dir)]
        return [
            os.path.join(self.agent_dir, claim.location.file)
            for claim in claims
            if claim.location.kind is not Kind.VALUE
        ]

    def _model(self, provider: str, model: str | None) -> Answer:
        offered = sum(name.startswith(f"{provider}/") for name in self.models)
        if model is None and offered:
            return CONFIRMED, _counted(offered, "model")
        if f"{provider}/{model}" in self.models:
            return CONFIRMED, ""
        reason = "pi has no such model" if offered else f"pi offers no model of {provider}: it has none, or no key"
        return UNCONFIRMED, self._said_of(f'"{provider}"', "models.json") or reason

    def _default(self, wanted: str) -> Answer:
        chosen = _name(self.sight.state.get("model") or {})
        if chosen == wanted:
            return CONFIRMED, wanted
        provider, _, model = wanted.partition("/")
        reason = self._model(provider, model)[1] or "enabledModels leaves it out"
        return UNCONFIRMED, f"pi starts with {chosen if chosen in self.models else 'no model'}, not {wanted}: {reason}"

    def _thinking(self, wanted: str) -> Answer:
        model, level = _name(self.sight.state.get("model") or {}), self.sight.state.get("thinkingLevel")
        if model != f"{self.settings.get('defaultProvider')}/{self.settings.get('defaultModel')}":
            return UNCHECKED, "it depends on the default model"
        if level == wanted:
            return CONFIRMED, wanted
        own_levels = self.settings.get("modelThinkingLevels")
        if isinstance(own_levels, dict) and own_levels.get(model) == level:
            return UNCHECKED, f"modelThinkingLevels sets {level} for {model}"
        reason = "has no such level" if self.sight.state["model"].get("reasoning") else "lacks `reasoning: true`"
        return UNCONFIRMED, f"pi starts at {level}, not {wanted}: {model} {reason}"

    def _enabled(self, pattern: str) -> Answer:
        said = self._said_of(f'pattern "{pattern}"')
        return (UNCONFIRMED, said) if said else (CONFIRMED, "")

    def _resource(self, kind: str, paths: list[str]) -> Answer:
        places = [os.path.realpath(path) for path in paths]
        if any(folders.is_within(loaded, place) for loaded in self.loaded[kind] for place in places):
            return CONFIRMED, ""
        said = [
            f"pi says: {each.message}" + "; another of that name comes first" * (each.type == "collision")
            for each in self.resources.diagnostics
            if any(folders.is_within(os.path.realpath(each.path), place) for place in places)
        ]
        for each in LOADED_BY_PI:
            if each.folder == kind:
                said += filter(
                    None, map(Search(each, ConfigFolder("user", self.agent_dir, self.settings)).why_off, paths)
                )
        return UNCONFIRMED, "\n".join(dict.fromkeys(said)) or f"pi does not load {os.path.commonpath(paths)}"

    def _package(self, identity: str) -> Answer:
        folder = os.path.realpath(parse_source(identity, self.agent_dir).folder(self.agent_dir))
        entry = files.read_document(self.agent_dir, files.SETTINGS).get(("packages", identity))
        if entry is MISSING or not os.path.exists(folder):
            return UNCONFIRMED, "it is not installed"
        counts = Counter(kind for kind in _NOUNS for path in self.loaded[kind] if folders.is_within(path, folder))
        if counts:
            return CONFIRMED, ", ".join(_counted(count, _NOUNS[kind]) for kind, count in counts.items())
        if isinstance(entry, dict) and len(entry) > 1:
            return UNCHECKED, "installed; its filters leave pi nothing to load"
        return UNCONFIRMED, "it is installed, and pi loads nothing from it"

    def _said_of(self, *names: str) -> str:
        return "\n".join(line for line in self.sight.complaints.split("\n") if any(name in line for name in names))


def _name(model: Json) -> str:
    return f"{model.get('provider')}/{model.get('id')}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
