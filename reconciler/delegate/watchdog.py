"""Noticing a model that goes round in circles."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from reconciler.system.errors import failure

FAILED_EDITS = 3
REPEATS = 8
_SHORTEST_RUN = 4000  # long enough that a table's border is not mistaken for a loop
_LONGEST_BLOCK = 8000
_PROBE = 200


class Watchdog:
    """Its methods raise once the run should be stopped."""

    def __init__(self) -> None:
        self._text = ""
        self._unchecked = ""
        self._failed_edits: Counter[str] = Counter()

    def saw_text(self, delta: str) -> None:
        self._unchecked += delta
        if len(self._unchecked) < _PROBE:
            return
        text = self._text = (self._text + self._unchecked)[-REPEATS * _LONGEST_BLOCK :]
        self._unchecked = ""
        earlier = text.rfind(text[-_PROBE:], 0, -1)
        period = len(text) - _PROBE - earlier
        run = max(REPEATS * period, _SHORTEST_RUN)
        if earlier >= 0 and run <= len(text) and text[-run:-period] == text[period - run :]:
            raise failure("repeating-text", f"stopped: the model kept repeating {text[-period:][:80]!r}")

    def saw_edit(self, arguments: Mapping[str, Any], *, failed: bool) -> None:
        if not failed:
            self._failed_edits.clear()
            return
        edit = json.dumps(arguments, sort_keys=True)
        self._failed_edits[edit] += 1
        if self._failed_edits[edit] >= FAILED_EDITS:
            message = f"stopped: the same edit of {arguments.get('path')} failed {FAILED_EDITS} times"
            raise failure("repeating-edit", message)
