"""Writing a conversation as a session file that pi continues."""

import json
import os
import re
import time
import uuid
from collections.abc import Iterator

from reconciler.delegate.jobs import now
from reconciler.delegate.transcript import Turn
from reconciler.pi import project
from reconciler.pi.sessions import session_folder
from reconciler.pi.sessions_format import Json, well_formed
from reconciler.pi.trust import settings_in

PREFACE = (
    "The conversation below began in Claude Code. Its tool calls and their results are shortened to text in square "
    "brackets. Do not write such text yourself: call your own tools."
)
_NO_TOKENS = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
_NO_USAGE = {**_NO_TOKENS, "totalTokens": 0, "cost": {**_NO_TOKENS, "total": 0}}  # pi's statistics need one
_ANSWER = {"provider": "claude-code", "model": "transcript", "usage": _NO_USAGE, "stopReason": "stop"}


def write_session(turns: list[Turn], cwd: str, agent_dir: str) -> tuple[str, str]:
    """The new session's id and file."""
    session_id, created = str(uuid.uuid4()), now()
    records: list[Json] = [{"type": "session", "version": 3, "id": session_id, "timestamp": created, "cwd": cwd}]
    settings = settings_in(agent_dir) | settings_in(f"{cwd}/{project.FOLDER}")
    parent = None
    for number, entry in enumerate(_entries(turns, settings)):
        records.append({**entry, "id": f"{number:08x}", "parentId": parent, "timestamp": created})
        parent = records[-1]["id"]
    path = os.path.join(session_folder(agent_dir, cwd), f"{re.sub('[:.]', '-', created)}_{session_id}.jsonl")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return session_id, path


def _entries(turns: list[Turn], settings: Json) -> Iterator[Json]:
    yield {"type": "session_info", "name": "From Claude Code: " + well_formed(" ".join(turns[0].text.split())[:60])}
    yield {"type": "custom_message", "customType": "transfer", "content": PREFACE, "display": True}
    for turn in turns:
        content = [{"type": "text", "text": well_formed(turn.text)}]
        message = {"role": turn.role, "content": content, "timestamp": int(time.time() * 1000)}
        if turn.role == "assistant":
            message |= _ANSWER
        yield {"type": "message", "message": message}
    # Without this entry, pi would take the answers' placeholder for the session's model, and warn that it is unknown.
    if settings.get("defaultProvider") and settings.get("defaultModel"):
        yield {"type": "model_change", "provider": settings["defaultProvider"], "modelId": settings["defaultModel"]}
