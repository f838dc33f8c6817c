"""`reconcile` on a real pseudo-terminal."""

import os
import select
import time

from tests.support.forks import Fork
from tests.support.machine import Result

ENTER, END_OF_INPUT, CTRL_C = "", "\x04", "\x03"


def at_terminal(*arguments, types=()):
    """Each of `types` answers one prompt. A function is called while its prompt waits, and gives the keys."""
    ours, theirs = os.openpty()
    process, left, screen, answered = Fork(arguments, terminal=os.ttyname(theirs)), list(types), "", 0
    deadline = time.monotonic() + 60
    try:
        while True:
            has_ended = process.has_ended()
            if select.select([ours], [], [], 0.01)[0]:
                screen += os.read(ours, 1 << 16).decode(errors="replace").replace("\r", "")
            elif has_ended:
                break
            if screen.count("Answer [") > answered:
                assert left, f"one question too many:\n{screen}"
                keys, answered = left.pop(0), answered + 1
                keys = keys() if callable(keys) else keys
                os.write(ours, (keys if keys in (END_OF_INPUT, CTRL_C) else f"{keys}\n").encode())
            assert time.monotonic() < deadline, screen
    finally:
        process.terminate()
        os.close(ours)
        os.close(theirs)
    assert not left, f"too few questions:\n{screen}"
    assert "this is a bug" not in " ".join(screen.split()), screen
    return Result(process.wait(), screen, "")
