"""Drive pi from Python. docs/python.md is the manual; only the names below are public."""

from reconciler.bridge.dialogs import Dialog, ToolCall
from reconciler.bridge.errors import BridgeError, CommandError, IdleTimeout, NotArmed, PiExited, ProviderError
from reconciler.bridge.events import (
    Event,
    MessageEnd,
    Notification,
    Retry,
    TextDelta,
    ThinkingDelta,
    ToolEnd,
    ToolStart,
    ToolUpdate,
)
from reconciler.bridge.messages import Image, Model, Result, State, Usage
from reconciler.bridge.options import Options
from reconciler.bridge.session import Session
from reconciler.bridge.sync import SyncSession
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
