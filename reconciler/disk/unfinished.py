"""A file that marks work by other programs as unfinished, from before it starts until after it has ended.

    variables = mark.begin()    # This first ends whatever a killed run left running.
    ...                         # Run the programs with `variables` in their environment.
    mark.end()                  # Only once they have succeeded, or their work is undone.

While `mark.is_set()`, what is on disk may be half made. It must count as drift, and be made afresh.
"""

import json
import os
from contextlib import suppress
from typing import Any, NamedTuple

from reconciler.disk import REAL
from reconciler.system import processes

_VARIABLE = "RECONCILE_ATTEMPT"


class Mark(NamedTuple):
    path: str

    def is_set(self) -> bool:
        return REAL.exists(self.path)

    def notes(self) -> dict[str, Any]:
        """What `begin` was given to remember. Empty if the mark is not set."""
        return dict(self._read().get("notes", {}))

    def begin(self, **notes: object) -> dict[str, str]:
        """Set the mark. Returns the variables by which a later run can find this run's programs."""
        self.stop_leftovers()
        attempt = os.urandom(8).hex()
        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        with open(self.path + ".new", "w") as file:
            json.dump({"attempt": attempt, "notes": notes}, file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, self.path)
        return {_VARIABLE: attempt}

    def end(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.path)

    def stop_leftovers(self) -> None:
        """End the programs of the run that set this mark. They outlive it if it was killed."""
        if attempt := self._read().get("attempt"):
            processes.end_marked(f"{_VARIABLE}={attempt}")

    def _read(self) -> dict[str, Any]:
        try:
            stored = json.loads(REAL.read(self.path) or b"{}")
        except ValueError:
            return {}
        return stored if isinstance(stored, dict) else {}
