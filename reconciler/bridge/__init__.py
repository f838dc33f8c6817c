"""Drive pi from Python. docs/python.md is the manual; only the names below are public."""

from reconciler.bridge.dialogs import Dialog, ToolCall
from reconciler.bridge.errors import BridgeError, CommandError, IdleTimeout, NotArmed, PiExited, ProviderError
from reconciler.bridge.messages import (
    Event,
    Image,
    MessageEnd,
    Model,
    Notification,
    Result,
    Retry,
    State,
    TextDelta,
    ThinkingDelta,
    ToolEnd,
    ToolStart,
    ToolUpdate,
    Usage,
)
from reconciler.bridge.options import Options
from reconciler.bridge.session import Session, SyncSession
from reconciler.bridge.turn import Turn

__all__ = [
    "BridgeError",
    "CommandError",
    "Dialog",
    "Event",
    "IdleTimeout",
    "Image",
    "MessageEnd",
    "Model",
    "NotArmed",
    "Notification",
    "Options",
    "PiExited",
    "ProviderError",
    "Result",
    "Retry",
    "Session",
    "State",
    "SyncSession",
    "TextDelta",
    "ThinkingDelta",
    "ToolCall",
    "ToolEnd",
    "ToolStart",
    "ToolUpdate",
    "Turn",
    "Usage",
]
