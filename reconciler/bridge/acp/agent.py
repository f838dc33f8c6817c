"""The protocol's methods. Each session has a pi of its own, so none disturbs another."""

from __future__ import annotations

import asyncio
import contextlib
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import acp
from acp import RequestError, schema

from reconciler import __version__
from reconciler.bridge.acp.backend import Backend
from reconciler.bridge.acp.conversation import Conversation
from reconciler.bridge.acp.inputs import invalid, read_mcp_servers, read_prompt
from reconciler.bridge.acp.view import View
from reconciler.bridge.options import Options
from reconciler.errors import ReconcileError
from reconciler.pi import facts, locate
from reconciler.pi.sessions import list_sessions
from reconciler.pi.sessions_format import conversation, well_formed
from reconciler.report.notices import notice_text
from reconciler.secrets.redactor import mask_text, scrub

_Servers = list[Any] | None


@contextlib.contextmanager
def _as_request_errors() -> Iterator[None]:
    try:
        yield
    except ReconcileError as error:
        notice = error.notices[0]
        message = well_formed(mask_text(notice_text(notice)))
        raise RequestError(RequestError.internal_error().code, message, {"code": notice.code}) from error


class PiAgent:
    def __init__(self, options: Options, mode: str, spare: Backend) -> None:
        self._options = options
        self._agent_dir = str(options.agent_dir)
        self._mode = mode
        self._spare: Backend | None = spare
        self._abilities = schema.ClientCapabilities()
        self._open: dict[str, Conversation] = {}
        self._opening: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._files: dict[str, str | None] = {}  # by id, as a project's own `sessionDir` is found only from there

    def on_connect(self, client: acp.Client) -> None:
        self._client = client

    async def serve(self) -> None:
        await acp.run_agent(cast(acp.Agent, self), use_unstable_protocol=True)

    async def close(self) -> None:
        owners: list[Conversation | Backend | None] = [*self._open.values(), self._spare]
        await asyncio.gather(*(owner.close() for owner in owners if owner))

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        self._abilities = client_capabilities or self._abilities
        with _as_request_errors():
            pi = locate.find_pi(self._agent_dir)
        has_mcp = facts.has((pi and pi.version) or facts.NEWEST_KNOWN, "mcp")
        capabilities = {
            "loadSession": True,
            "promptCapabilities": {"image": True, "embeddedContext": True},
            "mcpCapabilities": {"http": has_mcp},
            "sessionCapabilities": {name: {} for name in ("list", "resume", "fork", "close", "delete")},
        }
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_capabilities=schema.AgentCapabilities.model_validate(capabilities),
            agent_info=schema.Implementation(name="pi-reconciler", title="pi", version=__version__),
            auth_methods=[],
        )

    async def new_session(self, cwd: str, mcp_servers: _Servers = None, **_: Any) -> schema.NewSessionResponse:
        with _as_request_errors():
            opened = await self._start(cwd, mcp_servers)
            return schema.NewSessionResponse(session_id=opened.state.session_id, **await opened.describe())

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: _Servers = None, **_: Any
    ) -> schema.LoadSessionResponse:
        with _as_request_errors():
            opened = await self._reopen(session_id, cwd, mcp_servers)
            if path := await self._file_of(session_id, cwd):
                await opened.view.replay(await asyncio.to_thread(conversation, path))
            return schema.LoadSessionResponse(**await opened.describe())

    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: _Servers = None, **_: Any
    ) -> schema.ResumeSessionResponse:
        with _as_request_errors():
            opened = await self._reopen(session_id, cwd, mcp_servers)
            return schema.ResumeSessionResponse(**await opened.describe())

    async def fork_session(
        self, cwd: str, session_id: str, mcp_servers: _Servers = None, **_: Any
    ) -> schema.ForkSessionResponse:
        path = await self._file_of(session_id, cwd)
        if not path and session_id not in self._open:
            raise _unknown(session_id)
        with _as_request_errors():
            source = self._open.get(session_id)
            opened = await self._start(cwd, mcp_servers, mode=source.mode if source else None, fork=path)
            return schema.ForkSessionResponse(session_id=opened.state.session_id, **await opened.describe())

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        found = await asyncio.to_thread(list_sessions, self._agent_dir, cwd)
        self._files |= {summary.id: summary.path for summary in reversed(found)}
        sessions = [
            schema.SessionInfo(
                session_id=summary.id,
                cwd=cwd or well_formed(summary.cwd),
                title=mask_text(summary.title) or None,
                updated_at=summary.updated.isoformat(),
            )
            for summary in found
        ]
        return schema.ListSessionsResponse(sessions=sessions)

    async def close_session(self, session_id: str, **_: Any) -> None:
        async with self._opening[session_id]:
            if opened := self._open.pop(session_id, None):
                await opened.close()

    async def delete_session(self, session_id: str, **_: Any) -> None:
        await self.close_session(session_id)  # first, since closing can write the file
        if path := await self._file_of(session_id):
            os.unlink(path)

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        with _as_request_errors():
            return await self._conversation(session_id).prompt(*read_prompt(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if opened := self._open.get(session_id):
            await opened.cancel()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        answer = await self.set_config_option("mode", session_id, mode_id)
        await self._conversation(session_id).view.send(schema.ConfigOptionUpdate(config_options=answer.config_options))

    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        opened = self._conversation(session_id)
        with _as_request_errors():
            await opened.configure(config_id, str(value))
            return schema.SetSessionConfigOptionResponse(config_options=await opened.config_options())

    def _conversation(self, session_id: str) -> Conversation:
        if session_id not in self._open:
            raise _unknown(session_id)
        return self._open[session_id]

    async def _file_of(self, session_id: str, cwd: str | None = None) -> str | None:
        known = self._files.get(session_id)
        if known and os.path.exists(known):
            return known
        for folder in dict.fromkeys([cwd, None]):
            for summary in await asyncio.to_thread(list_sessions, self._agent_dir, folder):
                if summary.id == session_id:
                    return summary.path
        return None

    async def _reopen(self, session_id: str, cwd: str, servers: _Servers) -> Conversation:
        async with self._opening[session_id]:  # two pis on one file would each write a branch
            if opened := self._open.get(session_id):
                return opened
            if path := await self._file_of(session_id, cwd):
                return await self._start(cwd, servers, session=path)
        raise _unknown(session_id)

    async def _start(
        self,
        cwd: str,
        servers: _Servers,
        *,
        mode: str | None = None,
        session: str | None = None,
        fork: str | None = None,
    ) -> Conversation:
        if not os.path.isabs(cwd):
            raise invalid(f"cwd must be an absolute path, not {cwd!r}")
        entries, warnings = read_mcp_servers(servers)
        model = None if session or fork else self._options.model
        options = replace(
            self._options, cwd=os.path.realpath(cwd), session=session, fork=fork, model=model, mcp_servers=entries
        )
        spare, self._spare = self._spare, None
        # One that failed to start is tried afresh: the user may have put things right since.
        is_usable = spare and spare.options == options and (spare.session.alive or not spare.started.done())
        backend = spare if spare and is_usable else Backend(options)
        try:
            if spare and spare is not backend:
                await spare.close()
            pi = await backend.started
            state = await pi.state()
        except BaseException:
            await backend.close()
            raise
        self._files[state.session_id] = state.session_file
        pi.warnings += warnings
        for warning in pi.warnings:
            print(scrub(f"warning: {notice_text(warning)}"), file=sys.stderr)
        # Paths are shown as the editor spells the folder, symlinks and all.
        view = View(
            self._client, self._abilities, state.session_id, cwd if os.path.realpath(pi.cwd) == options.cwd else pi.cwd
        )
        opened = self._open[state.session_id] = Conversation(backend, view, state, mode or self._mode)
        return opened


def _unknown(session_id: str) -> RequestError:
    return RequestError(RequestError.resource_not_found().code, f"there is no session {session_id!r}")
