"""What a real pi said under `verify`, for each section to check its things against; and what `doctor` finds."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from reconciler.disk import REAL
from reconciler.documents.values import Json
from reconciler.engine.model.claims import Claim
from reconciler.engine.model.location import Kind
from reconciler.pi import files
from reconciler.pi.release import WITHOUT_CATALOG
from reconciler.system import folders
from reconciler.system.wording import counted

if TYPE_CHECKING:
    from reconciler.pi.probe import ProbeResult, Resources

CONFIRMED, UNCONFIRMED, UNCHECKED = "confirmed", "unconfirmed", "unchecked"
Answer = tuple[str, str]  # a status, and its detail
NOT_STARTED = (UNCHECKED, "pi does not start")
FROM_A_SERVER = (UNCHECKED, "this provider asks a server for its models, and the trial is offline")


OK, WARNING, FAULT = "ok", "warning", "fault"


class Finding(NamedTuple):
    check: str
    status: str
    message: str
    fix: str = ""
    facts: dict[str, str | None] | None = None  # The facts in the message, one by one, for programs.


class Evidence:
    def __init__(self, agent_dir: str, answers: ProbeResult, resources: Resources, *, is_project: bool = False) -> None:
        """For a project, `agent_dir` is its `.pi`."""
        self.is_project = is_project
        self.agent_dir, self.answers, self.diagnostics = agent_dir, answers, resources.diagnostics
        self.models = set(map(model_name, answers.models))
        self.settings = files.read_document(agent_dir, files.SETTINGS)
        self.loaded = {kind: set(map(REAL.real_path, paths)) for kind, paths in resources.loaded.items()}

    def paths_of(self, claims: list[Claim]) -> list[str]:
        locations = (claim.location for claim in claims)
        return [os.path.join(self.agent_dir, each.file) for each in locations if each.kind is not Kind.VALUE]

    def blame(self, paths: list[str]) -> Answer:
        """Where pi does not start, only what it names is known to be at fault."""
        spellings = [each + end for path in paths for each in (path, REAL.real_path(path)) for end in '/"']
        return (UNCONFIRMED, "stops pi from starting") if self.complaints_about(*spellings) else NOT_STARTED

    def complaints_about(self, *names: str) -> str:
        return "\n".join(line for line in self.answers.complaints.split("\n") if any(name in line for name in names))

    def offers(self, provider: str, model: str | None) -> Answer:
        """Whether pi offers this model, or without one, any model of the provider."""
        offered = sum(name.startswith(f"{provider}/") for name in self.models)
        if model is None and offered:
            return CONFIRMED, counted(offered, "model")
        if f"{provider}/{model}" in self.models:
            return CONFIRMED, ""
        if provider in WITHOUT_CATALOG:
            return FROM_A_SERVER
        reason = "pi has no such model" if offered else f"pi offers no model of {provider}: it has none, or no key"
        return UNCONFIRMED, self.complaints_about(f'"{provider}"', files.MODELS) or reason

    def loads(self, kind: str, paths: list[str], why_off: Iterable[str] = ()) -> Answer:
        """Whether pi's loader lists one of these files under `kind`."""
        places = [REAL.real_path(path) for path in paths]
        if any(folders.is_within(loaded, place) for loaded in self.loaded[kind] for place in places):
            return CONFIRMED, ""
        said = [
            f"pi says: {message}; another of that name comes first" if sort == "collision" else f"pi says: {message}"
            for sort, path, message in self.diagnostics
            if any(folders.is_within(REAL.real_path(path), place) for place in places)
        ]
        said += filter(None, why_off)
        return UNCONFIRMED, "\n".join(dict.fromkeys(said)) or f"pi does not load {os.path.commonpath(paths)}"


def model_name(model: Json) -> str:
    return f"{model.get('provider')}/{model.get('id')}"
