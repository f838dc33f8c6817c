"""A pi that can start before the editor has opened a session. The session sets the callbacks when it takes over."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable
from dataclasses import replace

from reconciler.bridge.dialogs import Dialog, ToolCall
from reconciler.bridge.messages import Event
from reconciler.bridge.options import Options
from reconciler.bridge.session import Session

_EXTENSION = os.path.join(os.path.dirname(__file__), "editor.mjs")
_CHANNEL = "reconciler-editor"  # as in editor.mjs


class Backend:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.approve: Callable[[ToolCall], Awaitable[bool | str]] | None = None
        self.on_dialog: Callable[[Dialog], Awaitable[bool | str | None]] | None = None
        # Gets pi's session id and file when a session or a run begins, and returns the mode.
        self.on_report: Callable[[str, str], Awaitable[str]] | None = None
        self.enabled_models: list[str] = []  # what pi made of `enabledModels`; empty when all are enabled
        self.events_outside_turns: asyncio.Queue[Event] = asyncio.Queue()
        self.session = Session(
            replace(
                options,
                extensions=[*options.extensions, _EXTENSION],
                approve=self._approve,  # in every mode, since the mode can change at any time
                on_dialog=self._ask,
                on_event=self.events_outside_turns.put_nowait,
            )
        )
        self.started = asyncio.create_task(self.session.start())

    def take_waiting_events(self) -> list[Event]:
        return [self.events_outside_turns.get_nowait() for _ in range(self.events_outside_turns.qsize())]

    async def close(self) -> None:
        self.started.cancel()
        await asyncio.gather(self.started, return_exceptions=True)
        await self.session.close()

    async def _approve(self, call: ToolCall) -> bool | str:
        return await self.approve(call) if self.approve else False

    async def _ask(self, dialog: Dialog) -> bool | str | None:
        if dialog.title != _CHANNEL:
            return await self.on_dialog(dialog) if self.on_dialog else None
        report = json.loads(dialog.message)
        self.enabled_models = report["enabledModels"]
        if self.on_report is None:
            return None
        return await self.on_report(report["sessionId"], os.path.join(self.session.cwd, report["sessionFile"]))
