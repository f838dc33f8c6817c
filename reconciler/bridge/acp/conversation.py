"""One open session of an editor: its pi, its turns, its approvals, and its pickers for mode, model and thinking."""

import asyncio
import contextlib
from dataclasses import replace
from typing import Any, Literal

from acp import schema

from reconciler.bridge import slash
from reconciler.bridge.acp import threads
from reconciler.bridge.acp.backend import Backend
from reconciler.bridge.acp.cards import Card
from reconciler.bridge.acp.inputs import invalid
from reconciler.bridge.acp.modes import MODES, judge, reach_of
from reconciler.bridge.acp.threads import Thread
from reconciler.bridge.acp.view import View
from reconciler.bridge.dialogs import ToolCall
from reconciler.bridge.errors import BridgeError, needs_login
from reconciler.bridge.messages import Image, Result, State, Usage
from reconciler.bridge.session import Session, restart, restart_if_dead, running_turn
from reconciler.pi.sessions_format import well_formed
from reconciler.report.notices import notice_text


class Approval:
    def __init__(self, session: Session, view: View, thread: Thread) -> None:
        self._session = session
        self._view = view
        self._thread = thread
        self._always: dict[str, bool] = {}  # the user's "always" answers, by what they cover

    async def decide(self, call: ToolCall) -> bool | str:
        """True, or the reason for refusing, which the model is told."""
        card = await self._view.card_for(call)
        cwd = self._session.cwd
        if judge(self._thread.mode, call, cwd) == "ask":
            if not await self._user_allows(call, card):
                return "The user declined this tool call."
            card = await self._view.card_for(call)  # the user may have saved the file while the question was open
        # Judged again, because the mode may have changed while the question was open.
        if judge(self._thread.mode, call, cwd) == "refuse":
            return "This session is read-only, so the tool call was refused. Only read, grep, find and ls can run."
        await self._view.send(card.started())
        return True

    async def _user_allows(self, call: ToolCall, card: Card) -> bool:
        covered = f"{call.name} {reach_of(call, self._session.cwd)}"
        if covered in self._always:
            return self._always[covered]
        choice = await self._view.choose(
            card.fields(),
            {
                "allow_once": ("Allow", "allow_once"),
                "allow_always": (f"Always allow {well_formed(covered)}", "allow_always"),
                "reject_once": ("Reject", "reject_once"),
                "reject_always": (f"Always reject {well_formed(covered)}", "reject_always"),
            },
        )
        is_allowed = choice in ("allow_once", "allow_always")
        if choice in ("allow_always", "reject_always"):
            self._always[covered] = is_allowed
        return is_allowed


_CHUNK_INTERVAL = 0.015  # about one frame: deltas that come faster than this are sent together
_STOP_REASONS: dict[str, Literal["max_tokens", "cancelled"]] = {"length": "max_tokens", "aborted": "cancelled"}
_STEER_COMMAND = {"steer": ("Add a message to the running turn", "message")}


class _PromptResponse(schema.PromptResponse):
    """The protocol has withdrawn its draft of `usage`, but programs read it from our responses."""

    usage: schema.Usage | None = None


class Conversation:
    def __init__(self, backend: Backend, view: View, state: State, thread: threads.Thread) -> None:
        self.view = view
        self.thread = thread
        self._state = state
        self._backend = backend
        self._session = backend.session
        self._cancels = 0  # a prompt is cancelled if this has changed since the prompt arrived
        self._turn_lock = asyncio.Lock()
        self._restart_lock = asyncio.Lock()
        self._awaits_login = False
        self._commands: dict[str, tuple[str, str]] = {}
        self._relay: asyncio.Task[None] | None = None
        self._closed = False
        backend.approve = Approval(backend.session, view, thread).decide
        backend.on_dialog = view.ask
        backend.on_report = self._note_session

    async def describe(self) -> dict[str, Any]:
        """The fields of the response that opens a session. The commands and usage follow it, as updates."""
        options = await self.config_options()
        self._commands = {}
        if self._relay:
            self._relay.cancel()
        self._relay = asyncio.create_task(self._relay_between_turns())
        # For editors that know only the protocol's older way to offer modes.
        modes = [schema.SessionMode(id=key, name=name, description=text) for key, (name, text) in MODES.items()]
        older = schema.SessionModeState(current_mode_id=self.thread.mode, available_modes=modes)
        return {"modes": older, "config_options": options}

    async def close(self) -> None:
        self._closed = True
        self._cancels += 1
        if self._relay:
            self._relay.cancel()
        async with self._restart_lock:
            await self._backend.close()

    async def prompt(self, text: str, images: list[Image]) -> schema.PromptResponse:
        """Waits for any running turn, unless it is `/steer`."""
        cancels = self._cancels
        name, message = slash.split_command(text)
        if name == "steer" and not (self._session.alive and await slash.is_users_command(self._session, name)):
            if not message:
                raise invalid("/steer needs a message")
            text = message
            if await self.steer(text, images):
                async with self._turn_lock:  # an editor takes our response to mean that the work is over
                    return self._response(Result("", "handled", Usage()), cancels)
        async with self._turn_lock:
            try:
                result = await self._run(text, images, cancels)
            except BridgeError as error:
                self._awaits_login = needs_login(error)
                if cancels == self._cancels:
                    raise
                result = Result("", "aborted", Usage())
            finally:
                with contextlib.suppress(BridgeError, ConnectionError):
                    await self.view.end_turn()
                    await self._report_changes()
        return self._response(result, cancels)

    async def steer(self, text: str, images: list[Image]) -> bool:
        """Add a message to the running turn. False if there is none, and the message needs a turn of its own."""
        if slash.split_command(text)[0] in slash.BUILTINS:
            return False
        cancels = self._cancels
        # The lock is also held just before and after pi's turn, so retry until the turn has begun or the lock is free.
        while self._turn_lock.locked():
            if (turn := running_turn(self._session)) and await turn.steer(text, images):
                return True
            if cancels != self._cancels:
                return True  # it is dropped with the turn that it was meant for, as pi drops what is queued
            await asyncio.sleep(_CHUNK_INTERVAL)
        return False

    async def cancel(self) -> None:
        self._cancels += 1
        await self._session.abort()

    async def configure(self, option: str, value: str) -> None:
        if option == "mode":
            await self._set_mode(value)
            return
        if option not in ("model", "thinking"):
            raise invalid(f"there is no option {option!r}")
        await self._revive()
        try:
            if option == "model":
                await self._session.set_model(value)
            else:
                await slash.set_thinking_exactly(self._session, value)
        except BridgeError as error:
            raise invalid(str(error)) from error

    async def config_options(self) -> list[Any]:
        await self._revive()
        state = self._state = await self._session.state()
        models, levels = await asyncio.gather(self._session.models(), self._session.thinking_levels())
        options = [_picker("mode", "Mode", "mode", self.thread.mode, dict(MODES))]
        if state.model:
            by_name = {str(model): model for model in models}
            enabled = [by_name[name] for name in self._backend.enabled_models if name in by_name]
            offered = [*(enabled or models), state.model]
            choices: _Choices = {str(model): (f"{model.name} ({model.provider})", None) for model in offered}
            options.append(_picker("model", "Model", "model", str(state.model), choices))
        choices = {level: (level.capitalize(), None) for level in levels}
        return [*options, _picker("thinking", "Thinking", "thought_level", state.thinking, choices)]

    async def _set_mode(self, mode: str) -> None:
        if mode not in MODES:
            raise invalid(f"there is no mode {mode!r}; there are {', '.join(MODES)}")
        self.thread.mode = mode
        await self._save_thread()
        await self.view.send(schema.CurrentModeUpdate(current_mode_id=mode))

    async def _note_session(self, session_id: str, session_file: str) -> str:
        """pi has opened a session or is beginning a run. It is told the mode."""
        if session_id != self.thread.sessions[-1]:
            self.thread.later_sessions.append(session_id)
            self._state = replace(self._state, session_id=session_id, session_file=session_file)
        await self._save_thread()
        return self.thread.mode

    async def _save_thread(self) -> None:
        try:
            threads.save(self.thread)
        except OSError as error:
            await self.view.notify(f"this session's mode cannot be saved, so check it when you reopen it: {error}")

    async def _run(self, text: str, images: list[Image], cancels: int) -> Result:
        session = self._session
        await self.view.begin_turn()
        await self.view.show(self._backend.take_waiting_events())
        await self._revive(after_login=self._awaits_login)
        self._awaits_login = False
        while session.warnings:
            await self.view.notify(notice_text(session.warnings.pop(0)))
        try:
            said = await slash.run_builtin(session, text) if cancels == self._cancels else None
        finally:  # What a built-in command set off belongs to this prompt, and must not be held for the next.
            await self.view.show(self._backend.take_waiting_events())
        if said is not None:
            await self.view.say(said)
        if said is not None or cancels != self._cancels:
            return Result("", "handled", Usage())
        turn = session.prompt(text, images)
        try:
            async for batch in turn.batches():
                await self.view.show(batch)
                if not turn.done:
                    await asyncio.sleep(_CHUNK_INTERVAL)
        finally:
            await turn.abort()
        return await turn

    def _response(self, result: Result, cancels: int) -> schema.PromptResponse:
        usage = schema.Usage(
            total_tokens=result.usage.total,
            input_tokens=result.usage.input,
            output_tokens=result.usage.output,
            cached_read_tokens=result.usage.cache_read,
            cached_write_tokens=result.usage.cache_write,
        )
        reason = result.stop_reason if cancels == self._cancels else "aborted"
        return _PromptResponse(stop_reason=_STOP_REASONS.get(reason, "end_turn"), usage=usage)

    async def _revive(self, *, after_login: bool = False) -> None:
        async with self._restart_lock:
            if self._closed:
                raise BridgeError("the session is closed")
            if after_login:  # pi chooses its model as it starts, from the logins that it finds then
                await restart(self._session, self._state)
            else:
                await restart_if_dead(self._session, self._state)

    async def _report_changes(self) -> None:
        """Tell the editor of the model, thinking level, commands and usage, which any turn can change."""
        session, before = self._session, self._state
        self._state = await session.state()
        if (self._state.model, self._state.thinking) != (before.model, before.thinking):
            await self.view.send(schema.ConfigOptionUpdate(config_options=await self.config_options()))
        if (commands := _STEER_COMMAND | await slash.all_commands(session)) != self._commands:
            self._commands = commands
            listed = [
                {"name": name, "description": text, "input": {"hint": hint} if hint else None}
                for name, (text, hint) in commands.items()
            ]
            await self.view.send(schema.AvailableCommandsUpdate.model_validate({"availableCommands": listed}))
        match await session.stats():
            case {"contextUsage": {"tokens": int(used), "contextWindow": int(size)}, "cost": cost}:
                await self.view.send(
                    schema.UsageUpdate(used=used, size=size, cost=schema.Cost(amount=cost, currency="USD"))
                )

    async def _relay_between_turns(self) -> None:
        with contextlib.suppress(BridgeError, ConnectionError):
            await self._report_changes()
        with contextlib.suppress(ConnectionError):
            while first := await self._backend.events_outside_turns.get():
                await self.view.show([first, *self._backend.take_waiting_events()])


_Choices = dict[str, tuple[str, str | None]]  # the label and description of each value


def _picker(key: str, name: str, category: str, current: str, choices: _Choices) -> Any:
    options = [
        schema.SessionConfigSelectOption(value=value, name=label, description=text)
        for value, (label, text) in choices.items()
    ]
    return schema.SessionConfigOptionSelect(
        id=key, name=name, category=category, current_value=current, options=options
    )
