"""What pi reports of its session and models. `raw` is pi's own object, with any newer fields."""

import os
from dataclasses import dataclass, field

from reconciler.pi.sessions_format import Json


@dataclass(frozen=True)
class Model:
    provider: str
    id: str
    name: str
    raw: Json = field(repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.provider}/{self.id}"


def read_model(raw: Json) -> Model:
    return Model(raw["provider"], raw["id"], raw.get("name") or raw["id"], raw)


@dataclass(frozen=True)
class State:
    session_id: str
    session_file: str | None  # pi chooses the path at once, but creates the file only with the first messages
    name: str | None
    model: Model | None
    thinking: str
    raw: Json = field(repr=False, compare=False)


def read_state(raw: Json, cwd: str) -> State:
    model, file = raw.get("model"), raw.get("sessionFile")
    has_model = model and model["provider"] != "unknown"  # with no login, pi reports a placeholder
    return State(
        raw["sessionId"],
        file and os.path.normpath(os.path.join(cwd, file)),
        raw.get("sessionName"),
        read_model(raw["model"]) if has_model else None,
        raw["thinkingLevel"],
        raw,
    )
