"""One pi process and its RPC protocol: JSON lines in and out, and an end that leaves nothing running."""

import asyncio
import inspect
import itertools
import json
import os
from collections.abc import Callable
from typing import Any, cast

from reconciler.bridge.dialogs import Dialogs
from reconciler.bridge.errors import BridgeError, CommandError, NotArmed, PiExited
from reconciler.bridge.messages import Event, EventReader
from reconciler.bridge.options import Launch, Options
from reconciler.pi.sessions_format import Json, parse_line
from reconciler.system import native

_STDERR_KEPT = 16_384
_GRACE = 3.0  # seconds that pi gets to obey each way of ending it
# Waking for each line of a fast stream costs more than parsing it, so we pause briefly after small reads.
_SMALL_READ = 32_768
_GATHER = 0.002
# pi stalls while its pipe is full, and a pipe of the default size fills up while we parse the last read.
_PIPE_SIZE = 1 << 20


class PiProcess(asyncio.SubprocessProtocol):
    _transport: asyncio.SubprocessTransport

    def __init__(self, on_record: Callable[[Json], None]) -> None:
        self._on_record = on_record
        self._partial: list[bytes] = []
        self._stderr = b""
        # pi detaches its tools. Once pi is dead, they can be found only by this variable, which they inherit.
        self._mark = f"RECONCILE_BRIDGE_{os.urandom(8).hex().upper()}"
        self._loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[PiExited] = self._loop.create_future()
        self._last_read = 0.0
        self.reads = 0
        self.paused = False

    async def start(self, launch: Launch) -> None:
        try:
            command, env = native.runnable(launch.command, {**launch.env, self._mark: "1"})
            # pi gets its own process session, since a terminal's Ctrl-C would kill it and leave its tools running.
            await self._loop.subprocess_exec(lambda: self, *command, cwd=launch.cwd, env=env, **native.OWN_GROUP)
        except OSError as error:
            raise BridgeError(f"cannot run {launch.command[0]}: {error.strerror}") from error

    @property
    def pid(self) -> int:
        return self._transport.get_pid()

    @property
    def stderr(self) -> str:
        return self._stderr.decode(errors="replace")

    def pause(self) -> None:
        """Stop reading, which stalls pi once the pipe is full."""
        if self._transport.get_returncode() is None:
            self.paused = True
            self._stdout.pause_reading()

    def resume(self) -> None:
        self.paused = False
        self._stdout.resume_reading()

    def send(self, record: Json) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(json.dumps(record).encode() + b"\n")

    def kill(self) -> None:
        self._signal(native.kill)

    async def ask_to_exit(self, timeout: float) -> bool:
        """Close pi's input, which makes it shut its extensions down. True if it has exited within `timeout`."""
        self.resume()
        self._stdin.close()
        await asyncio.wait([self.exited], timeout=timeout)
        return self.exited.done()

    async def stop(self) -> None:
        """End pi within seconds: by closing its input, then by SIGTERM, then by SIGKILL."""
        self.resume()
        try:
            for step in (self._stdin.close, lambda: self._signal(native.terminate), self.kill):
                step()
                await asyncio.wait([self.exited], timeout=_GRACE)
        finally:
            self.kill_all()

    def kill_all(self) -> None:
        """Kill pi and all that it started, without waiting."""
        if not self.exited.done():
            self.kill()
            self._kill_descendants()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
        self._stdout = cast(asyncio.ReadTransport, self._transport.get_pipe_transport(1))
        native.widen_pipe(self._stdout.get_extra_info("pipe").fileno(), _PIPE_SIZE)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._stderr = (self._stderr + data)[-_STDERR_KEPT:]
            return
        self.reads += 1
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial.clear()
        self._partial.append(rest)
        for record in _parse(lines):
            self._on_record(record)
        if len(data) < _SMALL_READ and self._loop.time() - self._last_read < 2 * _GATHER:
            self._stdout.pause_reading()
            self._loop.call_later(_GATHER, self._read_on)
        self._last_read = self._loop.time()

    def process_exited(self) -> None:
        self._kill_descendants()
        self.resume()
        self._loop.call_later(1, self._transport.close)  # in case something else still holds a pipe

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport.close()
        self.exited.set_result(PiExited(self._transport.get_returncode() or 0, self.stderr))

    def _read_on(self) -> None:
        if not self.paused:
            self._stdout.resume_reading()

    def _signal(self, send: Callable[[int], None]) -> None:
        if self._transport.get_returncode() is None:
            send(self.pid)

    def _kill_descendants(self) -> None:
        killed: set[int] = set()
        while found := native.marked(self._mark) - killed:
            killed |= found
            for pid in found:
                native.kill_group_of(pid)  # The group also takes in children that cleared their environment.


def _parse(lines: list[bytes]) -> list[Json]:
    """Parses all lines in one call, which halves the cost. If one is not JSON, they are parsed one by one."""
    try:
        records = json.loads(b"[%b]" % b",".join(lines))
    except ValueError:
        records = map(parse_line, lines)
    return [record for record in records if record and isinstance(record, dict)]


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
