"""The protocol's methods. Each session has a pi of its own, so none disturbs another."""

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
from reconciler.bridge.acp import threads
from reconciler.bridge.acp.backend import Backend
from reconciler.bridge.acp.conversation import Conversation
from reconciler.bridge.acp.inputs import invalid, read_mcp_servers, read_prompt
from reconciler.bridge.acp.modes import stricter
from reconciler.bridge.acp.starter import LOGIN_METHOD, Starter, auth_methods, login_required
from reconciler.bridge.acp.view import View
from reconciler.bridge.errors import BridgeError, needs_login
from reconciler.bridge.messages import Image
from reconciler.bridge.options import Options
from reconciler.pi import facts, locate
from reconciler.pi.sessions import list_sessions, summarise
from reconciler.pi.sessions_format import Json, well_formed
from reconciler.report.notices import notice_text
from reconciler.secrets.redactor import mask_text, scrub
from reconciler.system.errors import ReconcileError

_Servers = list[Any] | None


@contextlib.contextmanager
def _as_request_errors() -> Iterator[None]:
    try:
        yield
    except ReconcileError as error:
        if needs_login(error):
            raise login_required(well_formed(str(error).partition("\n")[0])) from error
        notice = error.notices[0]
        message = well_formed(mask_text(notice_text(notice)))
        raise RequestError(RequestError.internal_error().code, message, {"code": notice.code}) from error


class PiAgent:
    def __init__(self, options: Options, mode: str, spare: Backend) -> None:
        self._options = options
        self._agent_dir = str(options.agent_dir)
        self._mode = mode
        self._starter = Starter(spare)
        self._capabilities = schema.ClientCapabilities()
        self._open: dict[str, Conversation] = {}
        self._opening: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        # Session files by id. Some requests name no folder, and a project's own `sessionDir` is not found without one.
        self._files: dict[str, str | None] = {}
        self._unrequested_turns: set[asyncio.Task[None]] = set()

    def on_connect(self, client: acp.Client) -> None:
        self._client = client

    async def serve(self) -> None:
        await acp.run_agent(cast(acp.Agent, self), use_unstable_protocol=True)

    async def close(self) -> None:
        await asyncio.gather(self._starter.close(), *(opened.close() for opened in self._open.values()))
        await asyncio.gather(*self._unrequested_turns, return_exceptions=True)

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        self._capabilities = client_capabilities or self._capabilities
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
            auth_methods=auth_methods(self._capabilities, self._agent_dir),
            field_meta={"steering": {"supported": True}},
        )

    async def authenticate(self, method_id: str, **_: Any) -> schema.AuthenticateResponse:
        """The login itself happens in a terminal, so this only checks that it has."""
        if method_id != LOGIN_METHOD:
            raise invalid(f"there is no login method {method_id!r}")
        with _as_request_errors():
            backend, _state = await self._starter.start(replace(self._options, cwd=os.getcwd()), needs_model=True)
        self._starter.keep_as_spare(backend)
        return schema.AuthenticateResponse()

    async def new_session(self, cwd: str, mcp_servers: _Servers = None, **_: Any) -> schema.NewSessionResponse:
        with _as_request_errors():
            opened = await self._start(self._options, cwd, mcp_servers, self._mode, needs_model=True)
            return schema.NewSessionResponse(session_id=opened.thread.id, **await opened.describe())

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: _Servers = None, **_: Any
    ) -> schema.LoadSessionResponse:
        with _as_request_errors():
            opened = await self._reopen(session_id, cwd, mcp_servers)
            files = await self._files_of(opened.thread, cwd)
            await opened.view.replay(await asyncio.to_thread(threads.history, files))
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
        source = self._open.get(session_id)
        thread = source.thread if source else self._saved_thread(session_id)
        files = await self._files_of(thread, cwd)
        if not source and not any(files):
            raise _unknown(session_id)
        options = replace(self._options, fork=files[-1], model=None, thinking=None) if files[-1] else self._options
        with _as_request_errors():
            opened = await self._start(options, cwd, mcp_servers, thread.mode)
            return schema.ForkSessionResponse(session_id=opened.thread.id, **await opened.describe())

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
        threads.forget(session_id)

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        with _as_request_errors():
            return await self._conversation(session_id).prompt(*read_prompt(prompt))

    async def ext_method(self, method: str, params: Json) -> Json:
        """`_session/steering`, the extension by which other ACP agents also take a message during a turn."""
        if method != "session/steering":
            raise RequestError.method_not_found(f"_{method}")
        request = schema.PromptRequest.model_validate(params)
        opened = self._conversation(request.session_id)
        text, images = read_prompt(request.prompt)
        with _as_request_errors():
            if await opened.steer(text, images):
                return {"outcome": "injected"}
        match request.field_meta:
            case {"steering": {"idleBehavior": "promptRequired"}}:
                return {"outcome": "promptRequired", "reason": "noRunningTurn"}
        turn = asyncio.create_task(_prompt_unrequested(opened, text, images))
        self._unrequested_turns.add(turn)
        turn.add_done_callback(self._unrequested_turns.discard)
        return {"outcome": "startedNewTurn"}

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

    async def _files_of(self, thread: threads.Thread, cwd: str) -> list[str | None]:
        return [await self._file_of(session_id, cwd) for session_id in thread.sessions]

    def _saved_thread(self, session_id: str) -> threads.Thread:
        """Reopening never allows more than either the saved mode or `--mode` does."""
        thread = threads.load(session_id)
        thread.mode = stricter(thread.mode, self._mode)
        return thread

    async def _reopen(self, session_id: str, cwd: str, servers: _Servers) -> Conversation:
        # Two pis on one file would each write a branch, and the turns of one would be lost from view.
        async with self._opening[session_id]:
            if opened := self._open.get(session_id):
                return opened
            thread = self._saved_thread(session_id)
            files = await self._files_of(thread, cwd)
            if not any(files):
                raise _unknown(session_id)
            current_id = thread.sessions[-1]
            if any(other.thread.sessions[-1] == current_id for other in self._open.values()):
                raise BridgeError("this conversation is already open in another thread", hint="close that one first")
            options = replace(self._options, session=files[-1], model=None, thinking=None)
            if not files[-1]:  # pi had moved to a new session, and nothing was said in it
                options = replace(self._options, session_id=current_id)
            opened = await self._start(options, cwd, servers, thread.mode, thread=thread)
            if summary := await asyncio.to_thread(summarise, next(filter(None, files))):
                await opened.view.set_title(summary.title)
            return opened

    async def _start(
        self,
        options: Options,
        cwd: str,
        servers: _Servers,
        mode: str,
        *,
        thread: threads.Thread | None = None,
        needs_model: bool = False,
    ) -> Conversation:
        if not os.path.isabs(cwd):
            raise invalid(f"cwd must be an absolute path, not {cwd!r}")
        entries, warnings = read_mcp_servers(servers)
        options = replace(options, cwd=os.path.realpath(cwd), mcp_servers=entries)
        backend, state = await self._starter.start(options, needs_model=needs_model)
        pi = backend.session
        self._files[state.session_id] = state.session_file
        pi.warnings += warnings
        for warning in pi.warnings:
            print(scrub(f"warning: {notice_text(warning)}"), file=sys.stderr)
        thread = thread or threads.Thread(state.session_id, mode)
        # Paths are shown as the editor spells the folder, symlinks and all.
        shown_cwd = cwd if os.path.realpath(pi.cwd) == options.cwd else pi.cwd
        view = View(self._client, self._capabilities, thread.id, shown_cwd)
        opened = self._open[thread.id] = Conversation(backend, view, state, thread)
        return opened


async def _prompt_unrequested(opened: Conversation, text: str, images: list[Image]) -> None:
    """A turn that no request is waiting for, so its failure is shown in the thread."""
    try:
        await opened.prompt(text, images)
    except BridgeError as error:
        await opened.view.notify(str(error), "error")


def _unknown(session_id: str) -> RequestError:
    return RequestError(RequestError.resource_not_found().code, f"there is no session {session_id!r}")
