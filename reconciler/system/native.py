"""This machine's operating system. Callers import this module, so it alone chooses the implementation."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if sys.platform == "win32":
    from reconciler.system.windows import *
else:
    from reconciler.system.posix import *

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


def on_stop(action: Callable[[], object], *, also_ctrl_c: bool = True) -> contextlib.ExitStack:
    """Within the block, a request to stop runs `action`. One that is ignored, as under nohup, stays ignored."""
    numbers = STOP_SIGNALS if also_ctrl_c else STOP_SIGNALS[1:]
    return _handled([each for each in numbers if signal.getsignal(each) != signal.SIG_IGN], lambda _: action())


def on_stop_in_loop(loop: "AbstractEventLoop", action: Callable[[], object], *, also_ctrl_c: bool = True) -> None:
    for number in STOP_SIGNALS if also_ctrl_c else STOP_SIGNALS[1:]:
        on_signal_in_loop(loop, number, action)


def take_termination_as_ctrl_c() -> None:
    """This also heeds Ctrl-C in a shell's background job, whose programs would otherwise inherit that it is ignored."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)


def ctrl_c_left_to_child() -> contextlib.ExitStack:
    return _handled([signal.SIGINT], lambda _: None)


@contextlib.contextmanager
def interrupts_held() -> Iterator[None]:
    """Put off interrupts to the end of the block. One that came inside `Popen` would leave its program unknown to us.

    Blocking the signals would not do, since the program would inherit that.
    """
    arrived: list[int] = []
    heeded = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    try:
        with _handled([number for number in heeded if callable(signal.getsignal(number))], arrived.append):
            yield
    finally:
        for number in arrived:
            signal.raise_signal(number)


def _handled(numbers: list[signal.Signals], handler: Callable[[int], object]) -> contextlib.ExitStack:
    with contextlib.ExitStack() as restore:
        for number in numbers:
            restore.callback(signal.signal, number, signal.getsignal(number))
            signal.signal(number, lambda sent, _: handler(sent))
        return restore.pop_all()
