"""One prompt and all that follows from it, until pi has settled."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Generator, Sequence
from typing import Any

from reconciler.bridge.connection import Connection
from reconciler.bridge.errors import BridgeError, IdleTimeout, ProviderError
from reconciler.bridge.messages import (
    Event,
    Image,
    MessageEnd,
    Result,
    StopReason,
    TextDelta,
    ToolEnd,
    ToolStart,
    Usage,
    add_usage,
    prompt_fields,
)
from reconciler.pi.sessions_format import Json

_BACKLOG = 1000  # unread events at which pi is made to wait
_ABORT_GRACE = 10.0
_IDLE_CHECKS = 10
# Events that begin (True) or end (False) a stretch in which pi's silence does not count as idle.
_PAUSES = {"compaction_start": True, "compaction_end": False, "auto_retry_start": True, "agent_start": False}


class Turn:
    """Iterate over it for the events, await it for the result, or do one and then the other."""

    def __init__(
        self, connection: Connection, prompt: Json, idle_timeout: float | None, late_run_wait: float = 0
    ) -> None:
        self._connection = connection
        self._idle_timeout = idle_timeout
        self._late_run_wait = late_run_wait
        self._unread: deque[Event] = deque()
        self._changed = asyncio.Event()
        self._accepted = asyncio.Event()
        self._run_began = asyncio.Event()
        self._steering = asyncio.Lock()  # held while a message is on its way, so the turn cannot end without it
        self._ending = False
        self._answer: MessageEnd | None = None
        self._usage = Usage()
        self._tools: set[str] = set()
        self._pausing = False
        self._stopping: asyncio.Task[None] | None = None
        self._error: BridgeError | None = None
        self._task = asyncio.create_task(self._run(prompt))
        self._task.add_done_callback(lambda _: self._changed.set())

    @property
    def done(self) -> bool:
        return self._task.done()

    async def __aiter__(self) -> AsyncIterator[Event]:
        while await self._has_more():
            yield self._unread.popleft()

    def __await__(self) -> Generator[Any, None, Result]:
        return self._result().__await__()

    async def batches(self) -> AsyncIterator[list[Event]]:
        """The same events, as many at a time as have arrived."""
        while await self._has_more():
            batch = list(self._unread)
            self._unread.clear()
            yield batch

    async def steer(self, text: str, images: Sequence[Image] = ()) -> bool:
        """Add a message to this turn. False means that it was too late, and nothing was sent."""
        await self._accepted.wait()
        async with self._steering:
            if self._ending or self._stopping:
                return False
            # Unlike pi's `steer` command, this begins a new run if the last one has only just ended.
            await self._send(prompt_fields(text, images), "steer")
            if self._stopping:  # the abort may have overtaken the message
                await stop_run(self._connection)
            return True

    async def abort(self) -> None:
        """Stop the turn and wait until it has. It then ends as `aborted`."""
        if not self.done:
            self._stop()
            await asyncio.wait([self._task])

    async def _has_more(self) -> bool:
        while not self._unread and not self.done:
            self._connection.process.resume()
            self._changed.clear()
            await self._changed.wait()
        if not self._unread and (error := self._task.exception() or self._error):
            raise error
        return bool(self._unread)

    async def _result(self) -> Result:
        async for _ in self.batches():
            pass
        return self._task.result()

    async def _run(self, prompt: Json) -> Result:
        connection = self._connection
        connection.listener = self._take
        watchdog = asyncio.create_task(self._watch(self._idle_timeout))
        try:
            if not self._stopping:
                await self._converse(prompt)
        except BridgeError as error:
            if not self._stopping:
                self._error = error
        finally:
            watchdog.cancel()
            self._ending = True
            self._accepted.set()
            if self._stopping:
                await self._stopping
            connection.listener = None
            connection.process.resume()
        return self._conclude()

    async def _converse(self, prompt: Json) -> None:
        connection = self._connection
        async with connection.aborting:
            pass  # wait for any earlier abort to finish, or it would stop this prompt
        # Sent as a follow-up, the prompt joins any run that an extension began. pi would otherwise refuse it.
        await self._send(prompt, "followUp")
        if connection.settled.is_set() and self._answer is None:
            # A command can begin its run from a timer or behind a slow hook, and pi does not say that one is coming.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._run_began.wait(), self._late_run_wait)
        while not self._ending:
            await connection.settled.wait()
            async with self._steering:
                self._ending = connection.settled.is_set() or connection.failure is not None
        if connection.failure:
            raise connection.failure

    async def _send(self, prompt: Json, behaviour: str) -> None:
        """When this returns, `connection.settled` tells whether a run is under way."""
        accepted = await self._connection.request("prompt", **prompt, streamingBehavior=behaviour)
        self._accepted.set()
        if accepted.get("disposition") != "started":
            await self._connection.request("get_state")

    def _conclude(self) -> Result:
        message = self._answer.raw["message"] if self._answer else {}
        reason: StopReason = "stop" if message else "handled"
        if self._stopping or message.get("stopReason") == "aborted":
            reason = "aborted"
        elif message.get("stopReason") == "length":
            reason = "length"
        elif message.get("stopReason") == "error":
            self._error = self._error or ProviderError(message.get("errorMessage") or "the provider gave no reason")
        return Result(self._answer.text if self._answer else "", reason, self._usage)

    def _take(self, event: Event) -> None:
        if not isinstance(event, TextDelta):
            self._note(event)
        self._unread.append(event)
        self._changed.set()
        if len(self._unread) >= _BACKLOG and not self._stopping:
            self._connection.hold_back()

    def _note(self, event: Event) -> None:
        match event:
            case MessageEnd(role="assistant"):
                self._answer = event
            case ToolStart():
                self._tools.add(event.id)
            case ToolEnd():
                self._tools.discard(event.id)
            case Event(type="agent_start"):
                self._run_began.set()
        self._pausing = _PAUSES.get(event.type, self._pausing)
        match event.raw:
            case {"type": "message_end", "message": {"usage": dict(usage)}} | {
                "type": "compaction_end",
                "result": {"usage": dict(usage)},
            }:
                self._usage = add_usage(self._usage, usage)

    async def _watch(self, idle_timeout: float | None) -> None:
        """Stops a silent turn. It counts checks, not clock time, so a blocked event loop is not taken for silence."""
        if idle_timeout is None:
            return
        process, silent = self._connection.process, 0
        while silent < _IDLE_CHECKS:
            reads = process.reads
            await asyncio.sleep(idle_timeout / _IDLE_CHECKS)
            is_excused = self._tools or self._pausing or self._connection.dialogs.open or process.paused
            silent = 0 if is_excused or process.reads != reads else silent + 1
        if not self._stopping:
            self._error = IdleTimeout(idle_timeout)
            self._stop()

    def _stop(self) -> None:
        self._run_began.set()  # ends any wait for a late run
        self._stopping = self._stopping or asyncio.create_task(stop_run(self._connection, self._accepted))


async def stop_run(connection: Connection, accepted: asyncio.Event | None = None) -> None:
    """Abort whatever pi is doing. A pi that will not stop is ended."""
    async with connection.aborting:
        try:
            with connection.dialogs.refused(), contextlib.suppress(BridgeError):
                async with asyncio.timeout(_ABORT_GRACE):
                    if accepted and not accepted.is_set():
                        await connection.request("abort")  # ends a compaction that holds the prompt up
                        await accepted.wait()  # an abort before this point can be lost
                    await connection.request("clear_queue")  # older releases would run what is queued
                    await connection.request("abort")
                    await connection.settled.wait()
        except TimeoutError:
            await connection.process.stop()
