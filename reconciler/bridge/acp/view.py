"""One session as the editor sees it: pi's events and history as updates, and questions for the user."""

from __future__ import annotations

import asyncio
import contextlib
from collections import defaultdict
from itertools import groupby
from typing import Any, Literal

from acp import Client, schema

from reconciler.bridge import events
from reconciler.bridge.acp.cards import Card, content_block
from reconciler.bridge.dialogs import Dialog, ToolCall
from reconciler.pi.sessions_format import Json, blocks_of, well_formed
from reconciler.secrets.redactor import mask_text

_CARD_WAIT = 5.0
_Kind = Literal["allow_once", "allow_always", "reject_once", "reject_always"]


class View:
    def __init__(self, client: Client, abilities: schema.ClientCapabilities, session_id: str, cwd: str) -> None:
        self._client = client
        self._abilities = abilities
        self._session_id = session_id
        self._cwd = cwd
        self._cards: dict[str, Card] = {}
        self._announced: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._mid_message = False

    async def send(self, update: Any) -> None:
        await self._client.session_update(session_id=self._session_id, update=update)

    async def say(self, text: str) -> None:
        """A paragraph of its own among the model's words."""
        await self._chunk("\n\n" * self._mid_message + well_formed(text) + "\n\n")
        self._mid_message = False

    async def notify(self, text: str, level: str = "warning") -> None:
        text = well_formed(mask_text(text))
        if text and self._abilities.session and self._abilities.session.notices:
            await self.send(schema.SessionUpdateNotice(severity=level, title=text))
        else:
            await self.say(text if level == "info" else f"{level.capitalize()}: {text}")

    async def show(self, batch: list[events.Event]) -> None:
        """Deltas that arrived together go out as one chunk."""
        for kind, group in groupby(batch, type):
            run: list[Any] = list(group)
            if kind in (events.TextDelta, events.ThinkingDelta):
                await self._chunk("".join(delta.text for delta in run), thought=kind is events.ThinkingDelta)
            else:
                for event in run:
                    await self._show(event)

    async def end_turn(self) -> None:
        """No card is left spinning, however the turn ended."""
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
        """Waits for its announcement, which is queued behind the text that came before it."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._announced[call.id].wait(), _CARD_WAIT)
        if call.id in self._cards:  # pi may have tidied the arguments since
            self._cards[call.id] = Card(call, self._cwd)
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
        if not (self._abilities.elicitation and self._abilities.elicitation.form):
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

    async def _show(self, event: events.Event) -> None:
        match event:
            case events.ToolStart():
                await self._announce(ToolCall(event.id, event.name, event.input))
            case events.ToolUpdate() if event.output and event.id in self._cards:
                await self.send(self._cards[event.id].running(event.output))
            case events.ToolEnd():
                await self._finish(event.id, event.raw.get("result") or {}, event.is_error)
            case events.MessageEnd(role="custom"):
                await self.say(event.text)
            case events.Notification():
                await self.notify(event.text, event.level)
            case events.Retry():
                await self.notify(f"retrying after: {event.error}")
            case _ if event.type == "compaction_start":
                await self.notify("Compacting the conversation.", "info")
            case _ if event.type == "session_info_changed":
                await self.send(schema.SessionInfoUpdate(title=event.raw.get("name")))

    async def _replay_block(self, block: Json, role: str) -> None:
        if block.get("type") == "toolCall":
            arguments = block["arguments"] if isinstance(block.get("arguments"), dict) else {}
            await self._announce(ToolCall(str(block.get("id")), str(block.get("name")), arguments), replayed=True)
        elif content := content_block(block, verbatim=role == "bashExecution"):
            if role in ("user", "bashExecution"):
                await self.send(schema.UserMessageChunk(content=content))
            elif block["type"] == "thinking" or role.endswith("Summary"):
                await self.send(schema.AgentThoughtChunk(content=content))
            else:
                await self.send(schema.AgentMessageChunk(content=content))

    async def _announce(self, call: ToolCall, *, replayed: bool = False) -> None:
        card = self._cards[call.id] = Card(call, self._cwd, replayed=replayed)
        self._mid_message = False
        await self.send(schema.ToolCallStart(**card.fields()))
        self._announced[call.id].set()

    async def _finish(self, call_id: str, result: Json, failed: bool) -> None:
        self._announced.pop(call_id, None)
        if card := self._cards.pop(call_id, None):
            await self.send(card.finished(result, failed))
