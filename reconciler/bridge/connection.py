"""pi's RPC protocol: answers matched to requests, events passed on, and whether a run is under way."""

import asyncio
import inspect
import itertools
from collections.abc import Callable
from typing import Any

from reconciler.bridge.dialogs import Dialogs
from reconciler.bridge.errors import BridgeError, CommandError, NotArmed
from reconciler.bridge.events import Event, EventReader
from reconciler.bridge.options import Options
from reconciler.bridge.process import PiProcess
from reconciler.pi.sessions_format import Json

_STARTS_WORK = ("prompt", "steer", "follow_up")


class Connection:
    def __init__(self, options: Options) -> None:
        self.process = PiProcess(self._receive)
        self.process.exited.add_done_callback(lambda exited: self._fail(exited.result()))
        self.dialogs = Dialogs(self.process.send, options.approve, options.on_dialog)
        self.failure: BridgeError | None = None
        self.settled = asyncio.Event()
        self.settled.set()
        self.aborting = asyncio.Lock()
        self.listener: Callable[[Event], None] | None = None
        self._on_event = options.on_event
        self._callbacks: set[asyncio.Future[object]] = set()  # asyncio keeps only weak references to tasks
        self._events = EventReader()
        self._ids = itertools.count(1)
        self._pending: dict[str, asyncio.Future[Json | None]] = {}

    async def request(self, command: str, /, **fields: Any) -> Json:
        if self.failure:
            raise self.failure
        if command in _STARTS_WORK and self.dialogs.ungated:
            raise NotArmed
        key = str(next(self._ids))
        answer = self._pending[key] = asyncio.get_running_loop().create_future()
        given = {name: value for name, value in fields.items() if value is not None}
        try:
            self.process.send({**given, "id": key, "type": command})
            self.process.resume()
            response = await answer
        finally:
            del self._pending[key]
        if response is None:
            assert self.failure
            raise self.failure
        if not response.get("success"):
            raise CommandError(str(response.get("error")))
        return response.get("data") or {}

    def hold_back(self) -> None:
        """Stop reading pi's events, unless a request is waiting: its response comes down the same pipe."""
        if all(answer.done() for answer in self._pending.values()):
            self.process.pause()

    def _receive(self, record: Json) -> None:
        kind = record.get("type")
        if kind == "response":
            self._answer(record)
            return
        if kind == "extension_ui_request" and self.dialogs.take(record):
            return
        if kind == "agent_start":
            self.settled.clear()
            if self.dialogs.ungated:  # `request` refuses such prompts, so an extension began this run
                self.process.kill()
                self._fail(NotArmed())
        elif kind == "agent_settled":
            self.settled.set()
        event = self._events.read(record)
        if self.listener:
            self.listener(event)
        elif self._on_event:
            # Scheduled and not called here, so that an exception in it cannot lose the records that follow.
            asyncio.get_running_loop().call_soon(self._call_back, self._on_event, event)

    def _call_back(self, callback: Callable[[Event], object], event: Event) -> None:
        returned = callback(event)
        if inspect.isawaitable(returned):
            task = asyncio.ensure_future(returned)
            self._callbacks.add(task)
            task.add_done_callback(self._callbacks.discard)

    def _answer(self, response: Json) -> None:
        # Note a run's start at once. By the time the caller wakes up, `agent_settled` may have been read too.
        match response:
            case {"command": "prompt", "data": {"disposition": "started"}} | {"data": {"isStreaming": True}}:
                self.settled.clear()
        answer = self._pending.get(str(response.get("id")))
        if answer and not answer.done():
            answer.set_result(response)

    def _fail(self, failure: BridgeError) -> None:
        self.failure = self.failure or failure
        self.dialogs.cancel()
        self.settled.set()
        for answer in self._pending.values():
            if not answer.done():
                answer.set_result(None)
