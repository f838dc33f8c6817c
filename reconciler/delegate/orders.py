"""What pi is asked to do, and within which limits."""

from dataclasses import dataclass

from reconciler.delegate.changes import Changes
from reconciler.pi.tools import READING_TOOLS

MODEL_VARIABLE = "PI_PLUGIN_MODEL"
TIME_LIMIT = 1800
IDLE_LIMIT = 240  # below pi's own 300 s, after which it would start the silent request again


@dataclass(frozen=True)
class Order:
    """A review has `changes`, and `text` is its focus. A task has none, and `text` is the task."""

    kind: str
    workspace: str
    agent_dir: str
    text: str = ""
    changes: Changes | None = None
    write: bool = False
    allow_bash: bool = False
    session_file: str | None = None
    session_model: str | None = None  # the model that this session has used so far
    model: str | None = None
    thinking: str | None = None
    sandbox: bool = False
    timeout: float = TIME_LIMIT
    idle_timeout: float = IDLE_LIMIT

    @property
    def tools(self) -> tuple[str, ...]:
        tools: tuple[str, ...] = READING_TOOLS
        if self.write:
            tools += ("write", "edit")
        is_sandboxed_review = self.sandbox and self.changes is not None
        if self.allow_bash or is_sandboxed_review:
            tools += ("bash",)
        return tools

    @property
    def title(self) -> str:
        title = ": ".join(filter(None, [self.changes.target if self.changes else "", " ".join(self.text.split())]))
        return title if len(title) <= 100 else f"{title[:97]}..."
