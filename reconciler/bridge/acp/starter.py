"""Starts a pi for each session, and has the user log in where it has no model.

One pi is kept running in advance, so that the first session opens sooner. A login happens in pi's own terminal.
"""

import asyncio
import os
import sys
from typing import Any

from acp import RequestError, schema

from reconciler.bridge.acp.backend import Backend
from reconciler.bridge.errors import BridgeError
from reconciler.bridge.messages import State
from reconciler.bridge.options import Options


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


LOGIN_METHOD = "pi-login"
_LOGIN_NAME = "Log in with pi"
_BY_HAND = "run `reconcile acp --login` in a terminal"
# By the protocol, an editor appends these to the agent's usual arguments. By the ACP registry's guide, it uses them
# instead of those. The command accepts a second `acp`, so that both work.
_LOGIN_ARGUMENTS = ["acp", "--login"]


def auth_methods(capabilities: schema.ClientCapabilities, agent_dir: str) -> list[Any]:
    """The protocol allows a terminal method only for a client that says it can open a terminal."""
    wants_command = (capabilities.field_meta or {}).get("terminal-auth")  # the older way to say so
    if not wants_command and not (capabilities.auth and capabilities.auth.terminal):
        return [schema.AuthMethodAgent(id=LOGIN_METHOD, name=_LOGIN_NAME, description=f"First {_BY_HAND}.")]
    method = schema.TerminalAuthMethod(
        id=LOGIN_METHOD,
        name=_LOGIN_NAME,
        description="Opens pi in a terminal, where you type /login.",
        args=_LOGIN_ARGUMENTS,
    )
    if wants_command:
        env = {"RECONCILE_PI": os.environ.get("RECONCILE_PI", "")}
        arguments = ["-P", "-m", "reconciler", *_LOGIN_ARGUMENTS, "--agent-dir", agent_dir]
        method.field_meta = {
            "terminal-auth": {"label": _LOGIN_NAME, "command": sys.executable, "args": arguments, "env": env}
        }
    return [method]


def login_required(cause: str = "pi is not logged in to any provider") -> RequestError:
    message = f"{cause.removesuffix('.')}: log in from the editor, or {_BY_HAND}"
    return RequestError(RequestError.auth_required().code, message, {"code": "login-required"})
