"""The interactive chat: what is done with each message that the user types."""

import asyncio
import os
import shutil
import sys
import textwrap
from collections import deque
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any

from prompt_toolkit.application import create_app_session
from prompt_toolkit.output import create_output

from reconciler import bridge
from reconciler.bridge import slash
from reconciler.bridge.session import restart_if_dead, running_turn
from reconciler.cli import output
from reconciler.cli.chat import turns
from reconciler.cli.chat.screen import ChatScreen
from reconciler.system import native
from reconciler.system.errors import ReconcileError

_COMMANDS = {
    "help": ("List the commands and keys", ""),
    "new": ("Start a new session", ""),
    "quit": ("Leave, as Ctrl-D does", ""),
}
_KEYS = """Enter sends; during a turn, that steers it. Alt-Enter adds a line.
Tab completes a command. Up and Ctrl-R find earlier messages.
Ctrl-C stops a turn, and Ctrl-D leaves."""


def chat(options: bridge.Options) -> None:
    with create_app_session(output=create_output(always_prefer_tty=True)):  # stdout may be a file
        conversation = _Chat()
        screen = conversation.screen
        options = replace(options, on_dialog=screen.ask, on_event=lambda event: screen.events([event]))
        with bridge.SyncSession(options) as pi:
            state = pi.call(conversation.run)
    if conversation.was_terminated:
        sys.exit(2)
    if state.session_file and os.path.exists(state.session_file):
        output.say(f"To go on: reconcile chat --session {state.session_id}", err=True)


class _Chat:
    def __init__(self) -> None:
        self.screen = ChatScreen(self._take_message, self._interrupt)
        self.was_terminated = False
        self._waiting: deque[str] = deque()
        self._is_working = False
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self, session: bridge.Session) -> bridge.State:
        """Returns when the user leaves."""
        self._session = session
        self._leaving: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        await self._refresh()
        self.screen.warnings(session.warnings)
        model = self._state.model or "No model"
        self.screen.aside(f"{model}. /help lists commands; Ctrl-C stops a turn; Ctrl-D leaves.", None)
        native.on_stop_in_loop(asyncio.get_running_loop(), self._terminate, also_ctrl_c=False)
        self._begin(self._read_keys())
        try:
            await self._leaving
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            self.screen.end_line()
        return self._state

    def _begin(self, work: Coroutine[Any, Any, None]) -> None:
        """Run it beside the keyboard. An unexpected exception ends the chat, and is reported like any other."""

        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()) and not self._leaving.done():
                self._leaving.set_exception(error)

        task = asyncio.create_task(work)
        task.add_done_callback(ended)
        self._tasks.add(task)

    async def _read_keys(self) -> None:
        await self.screen.read_keys()
        self._leave()

    def _leave(self) -> None:
        if not self._leaving.done():
            self._leaving.set_result(None)

    def _terminate(self) -> None:
        self.was_terminated = True
        self._leave()

    def _take_message(self, text: str) -> None:
        name, _argument = slash.split_command(text)
        if name in ("quit", "exit"):
            self._leave()
        elif not name and (turn := running_turn(self._session)):
            self._begin(self._steer(turn, text))
        else:
            self._queue(text)

    def _interrupt(self) -> bool:
        if not self._is_working and not (self._session.alive and self._session.busy):
            return False
        self._waiting.clear()
        self._begin(self._stop())
        return True

    async def _stop(self) -> None:
        await self._session.abort()
        self.screen.aside("[stopped]", "yellow")

    async def _steer(self, turn: bridge.Turn, text: str) -> None:
        try:
            if not await turn.steer(text):
                self._queue(text)
        except bridge.BridgeError as error:
            self.screen.errors(error.notices)

    def _queue(self, text: str) -> None:
        self._waiting.append(text)
        if not self._is_working:
            self._set_working(True)
            self._begin(self._work_through_queue())

    def _set_working(self, is_working: bool) -> None:
        self._is_working = is_working
        self.screen.set_working(is_working)

    async def _work_through_queue(self) -> None:
        while self._waiting:
            try:
                await self._respond(self._waiting.popleft())
            except ReconcileError as error:
                self.screen.errors(error.notices)
        self._set_working(False)

    async def _respond(self, text: str) -> None:
        session = self._session
        if await restart_if_dead(session, self._state):
            self.screen.warnings(session.warnings)
        await turns.refuse_unknown_command(session, text, _COMMANDS)
        name, _argument = slash.split_command(text)
        if name == "help":
            self._show_help()
        elif name == "new":
            self.screen.aside(f"Session {(await session.new()).session_id}", None)
        else:
            await turns.answer(session, text, (), self.screen)
        await self._refresh()

    async def _refresh(self) -> None:
        self._state = await self._session.state()
        self.screen.completer.commands = await slash.all_commands(self._session) | _COMMANDS

    def _show_help(self) -> None:
        lines = []
        width = max(shutil.get_terminal_size().columns, 60)
        for name, (description, hint) in self.screen.completer.commands.items():
            usage = f"/{name} [{hint}]" if hint else f"/{name}"
            words = " ".join(description.split())
            lines += textwrap.wrap(f"{usage:31} {words}", width, subsequent_indent=" " * 32)
        self.screen.aside("\n".join([*lines, "", _KEYS]), None)
