"""Reading part of a large setup on a second core, while this process reads the rest.

It takes a process: threads would wait for each other, since most of the time for a small file is spent in Python.
"""

import marshal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, TypeVar

from reconciler.disk import trail
from reconciler.system import native

WORTH_A_FORK = 2000  # files
Found = TypeVar("Found", bound=list[Any] | dict[str, Any])


@contextmanager
def in_a_child(files: int, batches: Iterable[Found]) -> Iterator[Iterator[Found]]:
    """Have a child run through `batches`, and give each as it arrives. They hold only Python's own types.

    They end early where a child is not worth it, not safe or failed, so the caller reads what it lacks itself.
    """
    if files < WORTH_A_FORK or trail.is_open() or threading.active_count() > 1:
        yield iter(())
        return

    def send(pipe: IO[bytes]) -> None:
        for batch in batches:
            marshal.dump(marshal.dumps(batch), pipe)  # As one string, or it would be read back item by item.
            pipe.flush()

    def received(pipe: IO[bytes]) -> Iterator[Found]:
        with suppress(EOFError):
            while True:
                yield marshal.loads(marshal.load(pipe))

    with native.forked(send) as pipe:
        yield received(pipe)
