"""The client for programs without an event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Concatenate, ParamSpec, Self, TypeVar

from reconciler.bridge.events import Event
from reconciler.bridge.messages import Image, Result
from reconciler.bridge.options import Options
from reconciler.bridge.session import Session
from reconciler.bridge.turn import Turn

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
