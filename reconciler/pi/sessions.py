"""Finding pi's sessions on disk. Files are only read: opening one in pi can rewrite it."""

import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from reconciler.pi import project
from reconciler.pi.project import settings_in
from reconciler.pi.sessions_format import Json, conversation, parse_line, text_of, well_formed
from reconciler.system import folders
from reconciler.system.errors import failure

_TITLE_LENGTH = 100
_SHORT_ID = 13  # this many characters of a session id hold its creation time, to the millisecond


class Summary(NamedTuple):
    id: str
    path: str
    cwd: str
    name: str
    first_message: str
    created: datetime
    updated: datetime
    parent: str | None

    @property
    def title(self) -> str:
        return self.name or self.first_message


def list_sessions(agent_dir: str, cwd: str | None = None, session_dir: str | None = None) -> list[Summary]:
    """Newest first. With `cwd`, only that folder's; with `session_dir`, only those kept there."""
    places = [session_dir] if session_dir else _session_folders(agent_dir, cwd or os.getcwd())
    paths = [path for place in places for path in _children(place) if path.endswith(".jsonl")]
    found = list(filter(None, map(summarise, paths)))
    if cwd:
        wanted = os.path.realpath(cwd)
        spellings = {folder for folder in {summary.cwd for summary in found} if _is_folder(folder, wanted)}
        found = [summary for summary in found if summary.cwd in spellings]
    return sorted(found, key=lambda summary: (summary.updated, summary.path), reverse=True)


def find_session(reference: str, agent_dir: str, session_dir: str | None = None) -> Summary:
    """By its file, its id, or a part of its id."""
    if "/" in folders.from_native(reference) or reference.endswith(".jsonl"):
        path = folders.absolute(reference)
        if summary := summarise(path):
            return summary
        raise failure("no-session", f"{reference} {'is not a pi session' if os.path.exists(path) else 'is missing'}")
    known = list_sessions(agent_dir, session_dir=session_dir)
    matches = (
        [summary for summary in known if summary.id == reference]
        or [summary for summary in known if summary.id.startswith(reference)]
        or [summary for summary in known if reference in summary.id]
    )
    if not matches or not reference:
        raise failure("no-session", f"no session has the id {reference!r}", hint="`reconcile sessions` lists them")
    if len(matches) > 1:
        paths = "".join(f"\n{folders.contract_home(summary.path)}" for summary in matches[:5])
        hint = "give more of the id, or the file"
        raise failure("ambiguous-session", f"{len(matches)} sessions match {reference!r}:{paths}", hint=hint)
    return matches[0]


def short_ids(sessions: list[Summary]) -> dict[str, str]:
    """For each id, a beginning that no other id has. `pi --session` takes the beginning of an id, but no other part."""
    ids = sorted({summary.id for summary in sessions})
    lengths = dict.fromkeys(ids, _SHORT_ID)
    for neighbours in pairwise(ids):
        needed = len(os.path.commonprefix(neighbours)) + 1  # noqa: RUF071 - these are not paths
        for session_id in neighbours:
            lengths[session_id] = max(lengths[session_id], needed)
    return {session_id: session_id[:length] for session_id, length in lengths.items()}


def mentions(summary: Summary, words: str) -> bool:
    """Whether the title or the active branch's text has every word, in any case."""
    text = "\n".join([summary.name, *map(text_of, conversation(summary.path))]).casefold()
    return all(word in text for word in words.casefold().split())


def summarise(path: str) -> Summary | None:
    """Parses only the few lines that it needs. None for anything that is not a readable session."""
    try:
        if not os.path.isfile(path):
            return None
        with open(path, "rb", buffering=0) as file:
            data = file.read()
    except OSError:
        return None
    header = next(_records(data, b"{"), {})
    if header.get("type") != "session" or not isinstance(header.get("id"), str):
        return None
    named = (entry for entry in _records(data, b'"session_info"', last=True) if entry.get("type") == "session_info")
    asked = (text_of(entry["message"]) for entry in _records(data, b'"user"') if _role(entry) == "user")
    spoken = (entry for entry in _records(data, b'"role"', last=True) if _role(entry) in ("user", "assistant"))
    created = _time(header) or datetime.fromtimestamp(os.path.getmtime(path), UTC)
    return Summary(
        well_formed(header["id"]),
        path,
        str(header.get("cwd") or ""),
        as_title(str(next(named, {}).get("name") or "")),
        as_title(next(filter(None, asked), "")),
        created,
        _time(next(spoken, {})) or created,
        header.get("parentSession"),
    )


def session_folder(agent_dir: str, cwd: str) -> str:
    """Where pi saves the sessions of a project: a folder of its own, unless all are redirected to a flat one."""
    settings = map(settings_in, (os.path.join(cwd, project.FOLDER), agent_dir))
    choices = [os.environ.get("PI_CODING_AGENT_SESSION_DIR"), *(values.get("sessionDir") for values in settings)]
    if chosen := next((choice for choice in choices if choice and isinstance(choice, str)), None):
        return folders.absolute(chosen, cwd)
    return os.path.join(agent_dir, "sessions", "--" + re.sub(r"[/\\:]", "-", cwd.removeprefix("/")) + "--")


def _session_folders(agent_dir: str, cwd: str) -> list[str]:
    places = [*_children(os.path.join(agent_dir, "sessions")), session_folder(agent_dir, cwd)]
    return list({os.path.realpath(place): place for place in places}.values())


def _children(folder: str) -> list[str]:
    try:
        return [os.path.join(folder, name) for name in os.listdir(folder)]
    except OSError:
        return []


def _is_folder(folder: str, real_path: str) -> bool:
    return os.path.isabs(folder) and "\0" not in folder and os.path.realpath(well_formed(folder)) == real_path


def _records(data: bytes, needle: bytes, *, last: bool = False) -> Iterator[Json]:
    """The records on the lines that hold `needle`, from the first or from the last."""
    low, high = 0, len(data)
    while (hit := data.rfind(needle, low, high) if last else data.find(needle, low, high)) >= 0:
        start, end = data.rfind(b"\n", 0, hit) + 1, data.find(b"\n", hit) + 1 or len(data)
        low, high = (low, start) if last else (end, high)
        if record := parse_line(data[start:end]):
            yield record


def _role(entry: Json) -> object:
    message = entry.get("message")
    return message.get("role") if entry.get("type") == "message" and isinstance(message, dict) else None


def _time(record: Json) -> datetime | None:
    try:
        return datetime.fromisoformat(record["timestamp"]).astimezone(UTC)
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def as_title(text: str) -> str:
    """One short line. It is cut between words, because half a secret would no longer be recognised and masked."""
    line = " ".join(text.split(maxsplit=_TITLE_LENGTH)[:_TITLE_LENGTH])
    if len(line) > _TITLE_LENGTH:
        line = (line[:_TITLE_LENGTH].rpartition(" ")[0] or line[:_TITLE_LENGTH]) + "…"
    return well_formed(line)
