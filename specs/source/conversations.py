"""The outputs of `sessions`, `chat` and `delegate`."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from specs.source.common import OPEN, Notice, Output, optional


class SessionSummary(BaseModel):
    id: str
    title: str
    name: str | None
    cwd: str
    created: str = Field(description="ISO 8601.")
    updated: str = Field(description="ISO 8601.")
    file: str
    parent: str | None


class Sessions(Output):
    sessions: list[SessionSummary] = Field(description="The newest comes first.")


class Session(Output):
    session: SessionSummary
    messages: list[dict[str, Any]] = Field(description="pi's own messages on the active branch, with secrets masked.")


class Exported(Output):
    """From `sessions export -o FILE`."""

    file: str


class PiEvent(Output):
    """One of pi's own RPC events, whose other fields are pi's to define."""

    model_config = ConfigDict(extra="allow")
    type: str = Field(json_schema_extra={"not": {"enum": ["warning", "result"]}})


class ChatWarning(Output, Notice):
    type: Literal["warning"]


class Usage(BaseModel):
    input: int
    output: int
    cacheRead: int
    cacheWrite: int
    cost: float


class ChatResult(Output):
    """The last line of a turn."""

    type: Literal["result"]
    text: str
    stopReason: str
    usage: Usage
    sessionId: str | None
    sessionFile: str | None


class ReviewFinding(BaseModel):
    severity: str = Field(description="The model is asked for critical, high, medium or low.")
    title: str
    file: str | None
    line: int | None
    body: str
    recommendation: str


class Refusal(BaseModel):
    tool: str
    rule: str
    reason: str


class _Delegated(BaseModel):
    warnings: list[Notice]
    errors: list[Notice]


class _Review(_Delegated):
    kind: str = Field(description=f"review, adversarial-review, stop-review or rescue. {OPEN}")
    verdict: str | None = optional(f"Of a review: approve or needs-attention, or null while it has none. {OPEN}")
    summary: str | None = optional("Of a review.")
    findings: list[ReviewFinding] = optional("Of a review.")
    next_steps: list[str] = optional("Of a review.")


class JobRecord(_Review):
    id: str
    status: str = Field(description=f"running, completed, failed or cancelled. {OPEN}")
    workspace: str
    title: str
    created_at: str = Field(description="ISO 8601.")
    finished_at: str | None
    pid: int | None
    activity: str
    model: str | None
    sandbox: bool
    session_id: str | None
    session_file: str | None
    text: str = Field(description="The model's answer.")
    changed_files: list[str]
    refusals: list[Refusal] = Field(description="The tool calls that the guard refused.")


class Job(JobRecord, Output):
    pass


class NothingToReview(_Review, Output):
    status: Literal["empty"]


class Jobs(_Delegated, Output):
    """From `delegate status` without an ID."""

    workspace: str
    jobs: list[JobRecord]


class Transfer(_Delegated, Output):
    status: str
    source: str
    session_id: str
    session_file: str
    messages: int
    command: str = Field(description="It continues the conversation in pi.")


class DelegateSetup(_Delegated, Output):
    status: str = Field(description=f"completed or failed. {OPEN}")
    ready: bool
    node: str | None
    pi: str | None
    model: str | None
    review_gate: bool
    guard: str = Field(description=f"deny, ask or off. {OPEN}")
    guard_allow: list[str]
    sandbox: bool = Field(description="Whether every job uses the sandbox.")
    sandbox_mode: str = Field(description=f"auto, on or off. {OPEN}")
    sandbox_available: bool
