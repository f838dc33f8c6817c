"""How slow work tells the user that it is under way."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

# Shows a message for as long as its `with` block runs.
Progress = Callable[[str], AbstractContextManager[object]]


def silently(_message: str) -> AbstractContextManager[object]:
    return nullcontext()
