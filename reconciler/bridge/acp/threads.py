"""What we remember of an editor's session (a "thread") beyond pi's session file.

A thread has the id of the pi session that it began with. An extension can move pi on to another session, while the
editor keeps using the first id. A thread that is in `auto` mode and has never moved needs no record.
"""

import contextlib
import json
import os
from dataclasses import dataclass, field

from reconciler.bridge.acp.modes import MODES
from reconciler.disk import REAL
from reconciler.pi.sessions_format import Json, conversation
from reconciler.system import folders

_MOVED = "\n\nAn extension moved pi to another session here.\n\n"


@dataclass
class Thread:
    id: str
    mode: str = "auto"
    later_sessions: list[str] = field(default_factory=list)  # ids, in the order in which pi moved to them

    @property
    def sessions(self) -> list[str]:
        """The ids of all its pi sessions. The last is the current one."""
        return [self.id, *self.later_sessions]


def load(thread_id: str) -> Thread:
    match REAL.read_object(_record_path(thread_id)):
        case {"mode": str(mode), "laterSessions": list(later)} if mode in MODES:
            return Thread(thread_id, mode, [str(session_id) for session_id in later])
    return Thread(thread_id)


def save(thread: Thread) -> None:
    _write(thread)
    # The current session is also listed under its own id, and must keep the mode when it is opened that way.
    current = load(thread.sessions[-1])
    current.mode = thread.mode
    _write(current)


def forget(thread_id: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(_record_path(thread_id))


def history(files: list[str | None]) -> list[Json]:
    """The messages of a thread's sessions, in order. None stands for a session that has no file."""
    messages: list[Json] = []
    earlier: set[str] = set()
    for file in files:
        if messages:
            messages.append({"role": "custom", "content": _MOVED})
        own = conversation(file) if file else []
        # A fork begins with copies of earlier messages. Messages carry a timestamp, so only a copy equals another.
        texts = [json.dumps(message, sort_keys=True) for message in own]
        messages += [message for message, text in zip(own, texts, strict=True) if text not in earlier]
        earlier.update(texts)
    return messages


def _write(thread: Thread) -> None:
    if thread != load(thread.id):
        record = {"format": 1, "mode": thread.mode, "laterSessions": thread.later_sessions}
        folders.replace_file(_record_path(thread.id), json.dumps(record).encode())


def _record_path(thread_id: str) -> str:
    return os.path.join(folders.state_dir(), "editor-sessions", f"{folders.short_name(thread_id)}.json")
