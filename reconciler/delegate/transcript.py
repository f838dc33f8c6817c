"""Reading a Claude Code transcript as a conversation in plain text, and writing that as a session for pi."""

import glob
import json
import os
import re
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from reconciler.delegate.guard.places import has_secret_name
from reconciler.delegate.jobs import now
from reconciler.documents.values import as_map
from reconciler.pi import project
from reconciler.pi.project import settings_in
from reconciler.pi.sessions import session_folder
from reconciler.pi.sessions_format import Json, blocks_of, well_formed
from reconciler.secrets.redactor import mask_text
from reconciler.system import folders
from reconciler.system.errors import Notice, failure
from reconciler.system.wording import counted

_SUMMARY_LENGTH = 400
_MAIN_ARGUMENTS = ("command", "file_path", "notebook_path", "pattern", "url", "query", "description")
_REJECTED_BY_USER = "The user doesn't want to"  # how a result starts when the user said no, perhaps with a reason
_ADDED_BY_CLAUDE_CODE = r"(?s)<(system-reminder|command-message|local-command-(?:stdout|stderr|caveat))>.*?</\1>"


@dataclass
class Message:
    role: str
    text: str


@dataclass
class Transcript:
    turns: list[Message]
    folder: str | None  # where it began, if that still exists
    warnings: list[Notice]


def find_transcript(workspace: str) -> str:
    """The transcript of the Claude Code session that runs us, else the newest of this folder or its repository."""
    projects = os.path.join(folders.expand_home(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"), "projects")
    if session := os.environ.get("CLAUDE_CODE_SESSION_ID"):
        patterns = [f"*/{glob.escape(session)}.jsonl"]
    else:
        patterns = [re.sub(r"[^A-Za-z0-9]", "-", folder) + "/*.jsonl" for folder in (os.getcwd(), workspace)]
    paths = [os.path.join(projects, name) for pattern in patterns for name in glob.glob(pattern, root_dir=projects)]
    if not paths:
        message = f"{folders.contract_home(projects)} has no transcript of this {'session' if session else 'folder'}"
        raise failure("no-transcript", message, hint="name one with --source FILE")
    return max(paths, key=os.path.getmtime)


def read_conversation(path: str) -> Transcript:
    """What Claude would see next: the live branch since the last compaction, without subagents or thinking."""
    entries, unreadable = _read_entries(path)
    results = {block.get("tool_use_id"): block for entry in entries for block in _blocks(entry, "tool_result")}
    turns: list[Message] = []
    for entry in _live_branch(entries):
        is_noise = entry.get("isMeta") or entry.get("isApiErrorMessage")
        if entry.get("type") not in ("user", "assistant") or is_noise:
            continue
        for text in filter(None, (_as_text(block, results) for block in _blocks(entry))):
            if turns and turns[-1].role == entry["type"]:
                turns[-1].text += f"\n\n{text}"
            else:
                turns.append(Message(entry["type"], text))
    if not turns:
        hint = "Claude Code keeps its transcripts in ~/.claude/projects, as UTF-8 with one JSON object a line"
        raise failure("not-a-transcript", f"{path} holds no Claude Code conversation", hint=hint)
    skipped = Notice("unreadable-lines", f"{path}: skipped {counted(unreadable, 'line')} of invalid JSON")
    folder = next((str(entry["cwd"]) for entry in entries if "cwd" in entry), "")
    return Transcript(turns, folder if os.path.isdir(folder) else None, [skipped] if unreadable else [])


def _read_entries(path: str) -> tuple[list[Json], int]:
    entries, unreadable = [], 0
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        for line in filter(str.strip, file):
            try:
                entry = json.loads(line)
            except (ValueError, RecursionError):
                unreadable += 1
                continue
            if isinstance(entry, dict) and not entry.get("isSidechain"):
                entries.append(_with_queued_message(entry))
    return entries, unreadable


def _with_queued_message(entry: Json) -> Json:
    """What the user types while Claude works is stored as an attachment. Turn that into an ordinary message."""
    attachment = entry.get("attachment")
    if not isinstance(attachment, dict) or attachment.get("type") != "queued_command":
        return entry
    if attachment.get("commandMode", "prompt") != "prompt" or attachment.get("isMeta"):
        return entry  # Claude Code queues its own notifications in the same way
    return {**entry, "type": "user", "message": {"role": "user", "content": attachment.get("prompt")}}


def _live_branch(entries: list[Json]) -> list[Json]:
    """A rewind leaves its old turns in the file, so walk back from the last message."""
    index_of = {str(entry["uuid"]): index for index, entry in enumerate(entries) if "uuid" in entry}
    index = max((index for index, entry in enumerate(entries) if "message" in entry), default=-1)
    chain = set()
    while index >= 0 and index not in chain:
        chain.add(index)
        parent = entries[index].get("parentUuid", "")
        index = -1 if parent is None else index_of.get(str(parent), index - 1)  # a lost parent does not end the history
    # Parallel tool calls are separate entries of one reply, and only one of them lies on the chain.
    replies = {as_map(entries[index].get("message")).get("id") for index in chain} - {None}
    return [
        entry
        for index, entry in enumerate(entries)
        if index in chain or as_map(entry.get("message")).get("id") in replies
    ]


def _blocks(entry: Json, kind: str | None = None) -> Iterator[Json]:
    return (block for block in blocks_of(as_map(entry.get("message"))) if kind in (None, block.get("type")))


def _as_text(block: Json, results: dict[Any, Json]) -> str:
    kind = block.get("type")
    if kind == "text":
        text = re.sub(_ADDED_BY_CLAUDE_CODE, "", str(block.get("text") or ""))
        return re.sub(r"</?command-(name|args)>", "", text).strip()
    if kind in ("image", "document"):
        return f"[{kind} left out]"
    if kind != "tool_use":
        return ""
    given = block.get("input")
    main = next((given[name] for name in _MAIN_ARGUMENTS if name in given), None) if isinstance(given, dict) else None
    call = f"[Tool call: {block.get('name')} {_shorten(str(main or json.dumps(given, ensure_ascii=False)))}]"
    result = results.get(block.get("id"))
    if result is None:
        return f"{call}\n[No result]"
    if isinstance(main, str) and any(has_secret_name(word) for word in main.split()):
        return f"{call}\n[Result left out: it may hold credentials]"
    output = "\n".join(_as_text(part, {}) for part in blocks_of(result))
    holds_users_words = block.get("name") == "AskUserQuestion" or output.startswith(_REJECTED_BY_USER)
    shown = mask_text(output) if holds_users_words else _shorten(output)
    return f"{call}\n[{'Error' if result.get('is_error') else 'Result'}: {shown}]"


def _shorten(text: str) -> str:
    """Masked before it is cut, since half a key no longer looks like one."""
    shown = mask_text(text[: 10 * _SUMMARY_LENGTH])[:_SUMMARY_LENGTH]
    if len(text) > _SUMMARY_LENGTH:
        shown += f"... ({len(text):,} characters in all)"
    return shown


PREFACE = (
    "The conversation below began in Claude Code. Its tool calls and their results are shortened to text in square "
    "brackets. Do not write such text yourself: call your own tools."
)
_NO_TOKENS = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
_NO_USAGE = {**_NO_TOKENS, "totalTokens": 0, "cost": {**_NO_TOKENS, "total": 0}}  # pi's statistics need one
_ANSWER = {"provider": "claude-code", "model": "transcript", "usage": _NO_USAGE, "stopReason": "stop"}


def write_session(turns: list[Message], cwd: str, agent_dir: str) -> tuple[str, str]:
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


def _entries(turns: list[Message], settings: Json) -> Iterator[Json]:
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
