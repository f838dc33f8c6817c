"""Answers the questions that extensions ask, including our own extension's requests to approve a tool call."""

import asyncio
import contextlib
import inspect
import json
import logging
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar, cast

from reconciler.pi.sessions_format import Json
from reconciler.pi.tools import with_plain_path

CHANNEL = "reconciler-approval"  # as in extension.mjs
_ASKING = ("confirm", "select", "input", "editor")
_CANCELLED: Json = {"cancelled": True}
_log = logging.getLogger("reconciler.bridge")
T = TypeVar("T")


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    input: Json


@dataclass(frozen=True)
class Dialog:
    method: str  # confirm, select, input or editor
    title: str
    message: str  # the question, the placeholder or the text to edit
    options: tuple[str, ...]
    raw: Json = field(repr=False)


Approver = Callable[[ToolCall], Awaitable[bool | str] | bool | str]
DialogHandler = Callable[[Dialog], Awaitable[bool | str | None] | bool | str | None]


async def result_of(returned: Awaitable[T] | T) -> T:
    """What a callback returned, whether it is async or not."""
    if inspect.isawaitable(returned):
        return cast(T, await returned)
    return returned


class Dialogs:
    """Every question gets an answer, since an open one blocks pi, even its abort."""

    def __init__(self, send: Callable[[Json], None], approve: Approver | None, handler: DialogHandler | None) -> None:
        self._send = send
        self._approve = approve
        self._handler = handler
        self._armed = False
        self.open: set[asyncio.Task[Json]] = set()
        self._refusing = False

    @property
    def ungated(self) -> bool:
        """Approval was asked for, and pi would run tools without it."""
        return self._approve is not None and not self._armed

    def take(self, request: Json) -> bool:
        """Deal with an extension's request. False leaves it to be passed on as an event."""
        if request.get("statusKey") == CHANNEL:
            self._armed = request.get("statusText") == "armed"
            return True
        if request.get("method") not in _ASKING:
            return False

        def reply(task: asyncio.Task[Json]) -> None:
            self.open.discard(task)
            answer = _CANCELLED if task.cancelled() else task.result()
            self._send({"type": "extension_ui_response", "id": request["id"], **answer})

        task = asyncio.create_task(self._judge(request) if request.get("title") == CHANNEL else self._ask(request))
        task.add_done_callback(reply)
        self.open.add(task)
        if self._refusing:
            task.cancel()
        return True

    def cancel(self) -> None:
        for task in self.open:
            task.cancel()

    @contextlib.contextmanager
    def refused(self) -> Iterator[None]:
        """Cancels the open dialogs, and any that open meanwhile."""
        self._refusing = True
        self.cancel()
        try:
            yield
        finally:
            self._refusing = False

    async def _judge(self, request: Json) -> Json:
        verdict: bool | str = False
        correction: Json = {}
        try:
            asked = json.loads(request["placeholder"])
            arguments = with_plain_path(asked["name"], asked["input"], asked["cwd"])
            if arguments != asked["input"]:
                correction = {"path": arguments["path"]}
            if self._approve:
                verdict = await result_of(self._approve(ToolCall(asked["id"], asked["name"], arguments)))
        except Exception as error:
            _log.exception("the approve callback failed, so the tool call is refused")
            verdict = f"The tool call could not be judged, so it was refused: {error!r}"
        reason = verdict if verdict and isinstance(verdict, str) else "The tool call was refused."
        return {"value": json.dumps({"allow": verdict is True, "reason": reason, **correction})}

    async def _ask(self, request: Json) -> Json:
        if self._handler is None:
            return _CANCELLED
        message = request.get("message") or request.get("placeholder") or request.get("prefill") or ""
        dialog = Dialog(request["method"], request.get("title", ""), message, (*request.get("options", ()),), request)
        # pi gives up on a dialog with a time-out and does not say so.
        limit = asyncio.timeout(request["timeout"] / 1000 if request.get("timeout") else None)
        try:
            async with limit:
                answer: bool | str | None = await result_of(self._handler(dialog))
        except Exception:
            if not limit.expired():
                _log.exception("the dialog callback failed, so the dialog is cancelled")
            return _CANCELLED
        if dialog.method == "confirm":
            return {"confirmed": answer is True}
        is_valid = answer in dialog.options if dialog.method == "select" else isinstance(answer, str)
        return {"value": answer} if is_valid else _CANCELLED
