"""A running pi and the commands that it takes, for programs with an event loop and without."""

import asyncio
import contextlib
import logging
import os
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from reconciler.bridge.connection import Connection
from reconciler.bridge.errors import BridgeError, NotArmed, PiExited
from reconciler.bridge.messages import Event, Image, Model, Result, State, prompt_fields, read_model, read_state
from reconciler.bridge.options import Options, StrPath, plan_launch, session_folder
from reconciler.bridge.turn import Turn, stop_run
from reconciler.pi.sessions_format import Json
from reconciler.secrets.redactor import mask_text
from reconciler.system import folders
from reconciler.system.errors import Notice

_SLOW_SHUTDOWN = 3.0  # seconds after which we say why closing takes so long
_SHUTDOWN_LIMIT = 30.0
_log = logging.getLogger("reconciler.bridge")


class Session:
    """One pi process. Use it with `async with`, or call `start` and `close`."""

    def __init__(self, options: Options | None = None) -> None:
        self.options = options or Options()
        self.warnings: list[Notice] = []  # what pi left out or warned of at its start, and a slow shutdown
        self._started: Connection | None = None
        self._turn: Turn | None = None
        self.cwd = ""  # where pi works, once it has started

    async def __aenter__(self) -> Self:
        return await self.start()

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def start(self) -> Self:
        if self.alive:
            raise BridgeError("the session has already started")
        launch = plan_launch(self.options)
        connection = Connection(self.options)
        await connection.process.start(launch)
        self._started, self.cwd = connection, launch.cwd
        try:
            await self._await_readiness()
        except BaseException:
            connection.process.kill()
            await connection.process.stop()
            raise
        # A warning of pi's goes on in any indented lines that follow it.
        said = re.findall(r"(?m)^Warning: (.*(?:\n  .*)*)", connection.process.stderr)
        self.warnings = launch.warnings + [Notice("pi", mask_text(text)) for text in said]
        return self

    async def close(self) -> None:
        """Abort any run, so that pi saves it, then end pi and all that it started."""
        if self._started is None:
            return
        try:
            if self.alive and self.busy:
                await self.abort()
            await self._shut_down()
        finally:
            self._started.process.kill_all()

    @property
    def pid(self) -> int:
        return self._connection.process.pid

    @property
    def alive(self) -> bool:
        return self._started is not None and self._started.failure is None

    @property
    def busy(self) -> bool:
        return running_turn(self) is not None or not self._connection.settled.is_set()

    def prompt(self, text: str, images: Sequence[Image] = ()) -> Turn:
        """Begin a turn. `/name` runs an extension's command, a template or a skill."""
        if running_turn(self):
            raise BridgeError("a turn is already running", hint="await it, or use steer, follow_up or abort")
        prompt = prompt_fields(text, images)
        self._turn = Turn(self._connection, prompt, self.options.idle_timeout, self.options.late_run_wait)
        return self._turn

    async def steer(self, text: str, images: Sequence[Image] = ()) -> None:
        """Queue a message for the model to see once its current tools have run."""
        await self.request("steer", **prompt_fields(text, images))

    async def follow_up(self, text: str, images: Sequence[Image] = ()) -> None:
        """Queue a message for when the model has finished. The running turn covers it."""
        await self.request("follow_up", **prompt_fields(text, images))

    async def abort(self) -> None:
        """Stop the run, its tools and its dialogs, and drop what is queued."""
        if turn := running_turn(self):
            await turn.abort()
        else:
            await stop_run(self._connection)

    async def request(self, command: str, /, **fields: Any) -> Json:
        """Send any RPC command, and return its `data`."""
        return await self._connection.request(command, **fields)

    async def state(self) -> State:
        return read_state(await self.request("get_state"), self.cwd)

    async def models(self) -> list[Model]:
        return [read_model(raw) for raw in await self._list("get_available_models", "models")]

    async def set_model(self, model: Model | str) -> Model:
        """Takes `provider/id`. The thinking level may change with it."""
        provider, _, model_id = str(model).partition("/")
        return read_model(await self.request("set_model", provider=provider, modelId=model_id))

    async def thinking_levels(self) -> list[str]:
        return await self._list("get_available_thinking_levels", "levels")

    async def set_thinking(self, level: str) -> str:
        """Returns the level now in force: pi takes the nearest that the model has."""
        await self.request("set_thinking_level", level=level)
        return (await self.state()).thinking

    async def commands(self) -> list[Json]:
        return await self._list("get_commands", "commands")

    async def history(self) -> list[Json]:
        """The messages in the model's context."""
        return [message for message in await self._list("get_messages", "messages") if message["role"] != "system"]

    async def stats(self) -> Json:
        return await self.request("get_session_stats")

    async def set_name(self, name: str) -> None:
        await self.request("set_session_name", name=name)

    async def compact(self, instructions: str | None = None) -> Json:
        return await self.request("compact", customInstructions=instructions)

    async def bash(self, command: str, *, in_context: bool = True) -> Json:
        """Run the caller's own command, which needs no approval."""
        try:
            return await self.request("bash", command=command, excludeFromContext=not in_context)
        except asyncio.CancelledError:
            self._connection.process.send({"type": "abort_bash"})
            raise

    async def new(self) -> State:
        """Move this pi to a new, empty session."""
        return await self._move("new_session")

    async def switch(self, path: StrPath) -> State:
        """Move this pi to the session in that file."""
        return await self._move("switch_session", session_folder(path), sessionPath=folders.absolute(os.fspath(path)))

    async def fork_points(self) -> list[Json]:
        """The user's messages, each with its `entryId` and `text`."""
        return await self._list("get_fork_messages", "messages")

    async def fork(self, before: str | None = None) -> State:
        """Move this pi to a copy of the session: all of it, or what precedes one of the `fork_points`."""
        if before:
            return await self._move("fork", entryId=before)
        return await self._move("clone")

    @property
    def _connection(self) -> Connection:
        if self._started is None:
            raise BridgeError("the session has not started", hint="use `async with`, or await `start()`")
        return self._started

    async def _await_readiness(self) -> None:
        try:
            async with asyncio.timeout(self.options.start_timeout):
                await self.request("get_state")
        except TimeoutError:
            raise BridgeError(f"pi did not start within {self.options.start_timeout:g} s") from None
        if self._connection.dialogs.ungated:
            raise NotArmed

    async def _shut_down(self) -> None:
        """Extensions may save their work as pi exits, so a slow exit is waited for."""
        process = self._connection.process
        if await process.ask_to_exit(_SLOW_SHUTDOWN):
            return
        self._warn("slow-shutdown", f"pi or an extension is slow to shut down; waiting up to {_SHUTDOWN_LIMIT:g} s")
        if await process.ask_to_exit(_SHUTDOWN_LIMIT - _SLOW_SHUTDOWN):
            return
        self._warn("shutdown-cut-short", "pi did not shut down and is being killed; an extension may lose its work")
        await process.stop()

    def _warn(self, code: str, message: str) -> None:
        """Also logged, which by default prints it on stderr, because few callers look at a closed session."""
        self.warnings.append(Notice(code, message))
        _log.warning("warning: %s", message)

    async def _list(self, command: str, key: str) -> list[Any]:
        return list((await self.request(command))[key])

    async def _move(self, command: str, cwd: str | None = None, **fields: Any) -> State:
        if self.busy:
            await self.abort()
        if (await self.request(command, **fields)).get("cancelled"):
            raise BridgeError("an extension cancelled the change of session")
        self.cwd = cwd or self.cwd
        return await self.state()


def running_turn(session: Session) -> Turn | None:
    return session._turn if session._turn and not session._turn.done else None


async def restart_if_dead(session: Session, state: State) -> bool:
    """Start a dead session again as it was in `state`, with a warning that says so."""
    with contextlib.suppress(PiExited, NotArmed):
        await session.state()  # a request finds out about a death that has not been noticed yet
        return False
    await restart(session, state)
    history = "with the saved conversation" if session.options.session else "with no history, as none had been saved"
    session.warnings = [Notice("restarted", f"pi had stopped, and was started again {history}")]
    return True


async def restart(session: Session, state: State) -> None:
    """Give the session a new pi with the conversation, model and thinking level of `state`."""
    await session.close()
    is_saved = bool(state.session_file and os.path.exists(state.session_file))
    session.options = replace(
        session.options,
        session=state.session_file if is_saved else None,
        session_id=None if is_saved else state.session_id,
        fork=None,
        model=str(state.model) if state.model else None,
        thinking=state.thinking if state.model else None,
    )
    await session.start()


P = ParamSpec("P")
T = TypeVar("T")


class SyncSession:
    """A `Session` whose calls block, and which Ctrl-C aborts. Use it with `with`."""

    def __init__(self, options: Options | None = None) -> None:
        self.session = Session(options)
        self._runner = asyncio.Runner()

    def __enter__(self) -> Self:
        try:
            self.call(Session.start)
        except BaseException:
            self._runner.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        with self._runner:
            self.call(Session.close)

    def call(self, method: Callable[Concatenate[Session, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        """Any method of `Session`, as in `pi.call(Session.set_name, "notes")`."""

        async def wait() -> T:
            return await method(self.session, *args, **kwargs)

        try:
            return self._runner.run(wait())
        except KeyboardInterrupt:
            if self.session.alive:
                self._runner.run(self.session.abort())
            raise

    def prompt(self, text: str, images: Sequence[Image] = ()) -> Result:
        return self.call(Session.prompt, text, images)

    def stream(self, text: str, images: Sequence[Image] = ()) -> Iterator[Event]:
        """The events of a turn. Leaving the loop early aborts it."""

        async def begin(session: Session) -> Turn:
            return session.prompt(text, images)

        turn = self.call(begin)
        batches = turn.batches()
        try:
            while batch := self.call(lambda _: anext(batches, None)):
                yield from batch
        finally:
            if not turn.done:
                self.call(Session.abort)
