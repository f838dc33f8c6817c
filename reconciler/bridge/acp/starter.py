"""Starts a pi for each session. One is kept running in advance, so that the first session opens sooner."""

import asyncio

from acp import RequestError

from reconciler.bridge.acp.backend import Backend
from reconciler.bridge.acp.login import login_required
from reconciler.bridge.errors import BridgeError
from reconciler.bridge.options import Options
from reconciler.bridge.state import State


class Starter:
    def __init__(self, spare: Backend) -> None:
        self._spare: Backend | None = spare
        self._closing: list[asyncio.Task[None]] = []

    async def start(self, options: Options, *, needs_model: bool) -> tuple[Backend, State]:
        """The spare pi if it fits, or else a new one."""
        spare = self._spare
        if spare and spare.options == options:
            self._spare = None
            started_earlier = spare.started.done()
            try:
                return spare, await self._state_once_ready(spare, needs_model)
            except (BridgeError, RequestError):
                if not started_earlier:
                    raise
                # Try afresh: the user may have installed pi or logged in since it started.
        self.keep_as_spare(None)
        backend = Backend(options)
        return backend, await self._state_once_ready(backend, needs_model)

    def keep_as_spare(self, backend: Backend | None) -> None:
        if self._spare:
            self._discard(self._spare)
        self._spare = backend

    async def close(self) -> None:
        self.keep_as_spare(None)
        await asyncio.gather(*self._closing)

    async def _state_once_ready(self, backend: Backend, needs_model: bool) -> State:
        try:
            session = await backend.started
            state = await session.state()
            if needs_model and state.model is None:
                raise login_required()
        except BaseException:
            self._discard(backend)
            raise
        return state

    def _discard(self, backend: Backend) -> None:
        """Closed in the background, because an extension can take many seconds to shut down."""
        self._closing.append(asyncio.create_task(backend.close()))
