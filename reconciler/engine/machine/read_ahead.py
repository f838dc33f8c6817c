"""Reading part of a large setup on a second core, while this process reads the rest.

It takes a process: threads would wait for each other, since most of the time for a small file is spent in Python.
"""

import marshal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from reconciler.disk import trail
from reconciler.system import native

WORTH_A_FORK = 2000  # files
Found = TypeVar("Found")


@contextmanager
def in_a_child(files: int, read: Callable[[], dict[str, Found]]) -> Iterator[Callable[[], dict[str, Found]]]:
    """Start `read`, and give a function that awaits its result.

    The result is empty where a child is not worth it, not safe or failed, so the caller reads what it lacks itself.
    """
    if files < WORTH_A_FORK or trail.is_open() or threading.active_count() > 1:
        yield lambda: {}
        return
    with native.forked(lambda: marshal.dumps(read())) as answer:

        def result() -> dict[str, Found]:
            with suppress(EOFError):
                return dict(marshal.loads(answer()))
            return {}

        yield result
