"""Reading part of a large setup on a second core, while this process reads the rest."""

from __future__ import annotations

import marshal
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from reconciler import disk
from reconciler.engine.machine.live import Live, read_node
from reconciler.engine.model import contents
from reconciler.engine.model.claims import Kind
from reconciler.engine.model.ledger import Ledger

WORTH_A_FORK = 2000  # files


@contextmanager
def in_a_child(files: int, read: Callable[[], dict[str, Any]]) -> Iterator[Callable[[], dict[str, Any]]]:
    """Start `read`, and give a function that awaits its result.

    The result is empty where a child is not worth it, not safe or failed, so the caller reads what it lacks itself.
    """
    if files < WORTH_A_FORK or disk.is_traced() or threading.active_count() > 1:
        yield dict
        return
    ours, theirs = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            os.closerange(0, theirs)  # our lock and our output must not outlive us in the child
            with open(theirs, "wb") as answer:
                answer.write(marshal.dumps(read()))
        finally:
            os._exit(0)
    os.close(theirs)

    def result() -> dict[str, Any]:
        with suppress(EOFError):
            return dict(marshal.loads(pipe.read()))
        return {}

    try:
        with open(ours, "rb") as pipe:
            yield result
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


@contextmanager
def reading_ahead(live: Live, ledger: Ledger) -> Iterator[None]:
    """Once the block ends, `live` knows the regular files in the ledger."""

    def read() -> dict[str, str]:
        files = (location.file for location in ledger.entries if location.kind is Kind.FILE)
        values = ((file, read_node(live.path(file), live.library)[0]) for file in files)
        return {file: value for file, value in values if contents.is_regular(value)}

    with in_a_child(0 if live.blank else len(ledger.entries), read) as result:
        yield
        live.take_in(result())
