"""One session as the editor sees it: pi's events and history as updates, and questions for the user."""

import asyncio
import contextlib
from collections import defaultdict, deque
from itertools import groupby
from typing import Any, Literal

from acp import Client, schema

from reconciler.bridge import messages
from reconciler.bridge.acp.cards import Card, TerminalCard, content_block
from reconciler.bridge.dialogs import Dialog, ToolCall
from reconciler.pi.sessions import as_title
from reconciler.pi.sessions_format import Json, blocks_of, well_formed
from reconciler.secrets.redactor import mask_text

_CARD_WAIT = 5.0
_MOST_HELD = 50
_Kind = Literal["allow_once", "allow_always", "reject_once", "reject_always"]


class View:
    def __init__(self, client: Client, capabilities: schema.ClientCapabilities, session_id: str, cwd: str) -> None:
        self._client = client
        self._capabilities = capabilities
        self._session_id = session_id
        self._cwd = cwd
        self._cards: dict[str, Card] = {}
        self._announced: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._mid_message = False
        self._in_prompt = False
        self._in_run = False  # an extension can begin a run without a prompt
        self._held: deque[str] = deque(maxlen=_MOST_HELD)
        self._title = ""

    async def send(self, update: Any) -> None:
        await self._client.session_update(session_id=self._session_id, update=update)

    async def say(self, text: str) -> None:
        """A paragraph of its own. Between turns it is held for the next, since editors may drop it or misplace it."""
        if not (self._in_prompt or self._in_run):
            self._held.append(text)
            return
        separator = "\n\n" if self._mid_message else ""
        await self._chunk(f"{separator}{well_formed(text)}\n\n")
        self._mid_message = False

    async def set_title(self, text: str) -> None:
        title = mask_text(as_title(text))
        if title and title != self._title:
            self._title = title
            await self.send(schema.SessionInfoUpdate(title=title))

    async def notify(self, text: str, level: str = "warning") -> None:
        text = well_formed(mask_text(text))
        if text and self._capabilities.session and self._capabilities.session.notices:
            await self.send(schema.SessionUpdateNotice(severity=level, title=text))
        else:
            await self.say(text if level == "info" else f"{level.capitalize()}: {text}")

    async def show(self, batch: list[messages.Event]) -> None:
        """Deltas that arrived together go out as one chunk."""
        for kind, group in groupby(batch, type):
            run: list[Any] = list(group)
            if kind in (messages.TextDelta, messages.ThinkingDelta):
                await self._chunk("".join(delta.text for delta in run), thought=kind is messages.ThinkingDelta)
            else:
                for event in run:
                    await self._show(event)

    async def begin_turn(self) -> None:
        self._in_prompt = True
        while self._held:
            await self.say(self._held.popleft())

    async def end_turn(self) -> None:
        """No card is left spinning, however the turn ended."""
        self._in_prompt = self._in_run = False
        for call_id in list(self._cards):
            await self._finish(call_id, {}, failed=True)
        self._mid_message = False

    async def replay(self, messages: list[Json]) -> None:
        for message in messages:
            if message["role"] == "toolResult":
                await self._finish(str(message.get("toolCallId")), message, bool(message.get("isError")))
                continue
            for block in blocks_of(message):
                await self._replay_block(block, message["role"])
        await self.end_turn()

    async def card_for(self, call: ToolCall) -> Card:
        """Waits until the card is announced: pi's request for approval overtakes the events that are still unread."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._announced[call.id].wait(), _CARD_WAIT)
        if call.id in self._cards:  # made afresh, because pi may have corrected the arguments since
            self._cards[call.id] = self._new_card(call)
        return self._cards.get(call.id) or Card(call, self._cwd)

    async def choose(self, card: Json, choices: dict[str, tuple[str, _Kind]]) -> str | None:
        """The id of the choice that the user made."""
        options = [
            schema.PermissionOption(option_id=key, name=name, kind=kind) for key, (name, kind) in choices.items()
        ]
        answer = await self._client.request_permission(
            session_id=self._session_id, tool_call=schema.ToolCallUpdate(**card), options=options
        )
        chosen = answer.outcome.option_id if isinstance(answer.outcome, schema.AllowedOutcome) else None
        return chosen if chosen in choices else None

    async def ask(self, dialog: Dialog) -> bool | str | None:
        """An extension's dialog. Choices can be put to any editor; free text needs one with forms."""
        question = well_formed("\n".join(filter(None, [dialog.title, dialog.message])))
        if dialog.method in ("input", "editor"):
            return await self._ask_for_text(question)
        choices: dict[str, tuple[str, _Kind]] = {option: (option, "allow_once") for option in dialog.options}
        if dialog.method == "confirm":
            choices = {"yes": ("Yes", "allow_once"), "no": ("No", "reject_once")}
        card = {"tool_call_id": f"dialog-{dialog.raw['id']}", "title": question, "kind": "other"}
        await self.send(schema.ToolCallStart.model_validate(card))
        try:
            chosen = await self.choose(card, choices)
        finally:
            await self.send(schema.ToolCallProgress(tool_call_id=card["tool_call_id"], status="completed"))
        return chosen == "yes" if dialog.method == "confirm" else chosen

    async def _ask_for_text(self, question: str) -> str | None:
        if not (self._capabilities.elicitation and self._capabilities.elicitation.form):
            await self.notify(f"this editor cannot take typed answers, so a question was cancelled: {question}")
            return None
        form = schema.ElicitationSchema.model_validate({"type": "object", "properties": {"answer": {"type": "string"}}})
        mode = schema.ElicitationFormSessionMode(session_id=self._session_id, requested_schema=form)
        answer = await self._client.create_elicitation(message=question, mode=mode)
        is_accepted = isinstance(answer, schema.AcceptElicitationResponse)
        return str((answer.content or {}).get("answer", "")) if is_accepted else None

    async def _chunk(self, text: str, *, thought: bool = False) -> None:
        if text:
            self._mid_message = not thought
            chunk = schema.AgentThoughtChunk if thought else schema.AgentMessageChunk
            await self.send(chunk(content=schema.TextContentBlock(text=text)))

    async def _show(self, event: messages.Event) -> None:
        match event:
            case messages.ToolStart():
                await self._announce(ToolCall(event.id, event.name, event.input))
            case messages.ToolUpdate() if event.output and event.id in self._cards:
                await self.send(self._cards[event.id].progressed(event.raw["partialResult"]))
            case messages.ToolEnd():
                await self._finish(event.id, event.raw.get("result") or {}, event.is_error)
            case messages.MessageEnd(role="custom"):
                await self.say(event.text)
            case messages.MessageEnd(role="user") if not self._title:
                await self.set_title(event.text)
            case messages.Notification():
                await self.notify(event.text, event.level)
            case messages.Retry():
                await self.notify(f"retrying after: {event.error}")
            case messages.Event(type="agent_start" | "agent_settled"):
                self._in_run = event.type == "agent_start"
            case messages.Event(type="compaction_start"):
                await self.notify("Compacting the conversation.", "info")
            case messages.Event(type="session_info_changed"):
                await self.set_title(event.raw.get("name") or "")

    async def _replay_block(self, block: Json, role: str) -> None:
        if block.get("type") == "toolCall":
            arguments = block["arguments"] if isinstance(block.get("arguments"), dict) else {}
            await self._announce(ToolCall(str(block.get("id")), str(block.get("name")), arguments), replayed=True)
        elif content := content_block(block, is_output=role == "bashExecution"):
            if role in ("user", "bashExecution"):
                await self.send(schema.UserMessageChunk(content=content))
            elif block["type"] == "thinking" or role.endswith("Summary"):
                await self.send(schema.AgentThoughtChunk(content=content))
            else:
                await self.send(schema.AgentMessageChunk(content=content))

    def _new_card(self, call: ToolCall, *, replayed: bool = False) -> Card:
        if call.name == "bash" and (self._capabilities.field_meta or {}).get("terminal_output"):
            return TerminalCard(call, self._cwd)
        return Card(call, self._cwd, replayed=replayed)

    async def _announce(self, call: ToolCall, *, replayed: bool = False) -> None:
        card = self._cards[call.id] = self._new_card(call, replayed=replayed)
        self._mid_message = False
        await self.send(card.announced())
        self._announced[call.id].set()

    async def _finish(self, call_id: str, result: Json, failed: bool) -> None:
        self._announced.pop(call_id, None)
        if card := self._cards.pop(call_id, None):
            await self.send(card.finished(result, failed))
