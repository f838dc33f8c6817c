"""Starting pi once, offline and on a temporary copy of its configuration, to ask what it sees.

Its RPC mode tells the state, models and commands. Only its resource loader tells which files it drops, and why.
"""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from reconciler.disk import REAL
from reconciler.documents.values import Json
from reconciler.pi import facts, files
from reconciler.pi.locate import Pi
from reconciler.pi.project import FOLDER, TRUST_FLAG
from reconciler.pi.sources import parse_source
from reconciler.system import folders, native, processes
from reconciler.system.errors import ReconcileError, failure

_QUESTIONS = ("get_state", "get_available_models", "get_commands")
_LEFT_OUT = (files.MCP, files.MCP_AUTH, "mcp.log", "sessions", "tmp", "commands", "tools")
_PATIENCE = 120


class ProbeResult(NamedTuple):
    """What pi answered. Paths are those of the real agent directory."""

    started: bool
    complaints: str  # its stderr
    state: Json
    models: list[Json]
    commands: list[Json]
    timed_out: bool = False  # Then nothing is known: pi may only be slow.

    @property
    def is_up(self) -> bool:
        return self.started and bool(self.state)

    @property
    def last_words(self) -> str:
        """At most twelve lines of its complaints, with the cause first and any warnings last."""
        # An indented line belongs to the one before it.
        messages = re.split(r"\n(?=\S)", re.sub(r"\n\s+at .*", "", self.complaints))
        warnings = [each for each in messages if each.startswith("Warning")]
        others = [each for each in messages if not each.startswith("Warning")]
        cause = next((index for index, each in enumerate(others) if re.match(r"\w*Error\b", each)), -12)
        lines = "\n".join([*others[cause:], *warnings]).split("\n")
        return "\n".join([line for line in lines if line.strip()][:12])


def look(pi: Pi, agent_dir: str, project: str = "") -> ProbeResult:
    """Start pi and ask it for its state, models and commands. With a `project`, that project's code runs too."""
    command = [*pi.command, "--mode", "rpc", "--no-session"]
    if facts.has(pi.version or facts.OLDEST, "no-mcp-flag"):
        command.append("--no-mcp")
    if project:
        command.append(TRUST_FLAG)
    questions = "".join(json.dumps({"type": question}) + "\n" for question in _QUESTIONS)
    with _stand_ins(agent_dir, project) as (copy, folder, real_paths):
        env = pi.environment(copy) | {"PI_OFFLINE": "1", "NO_COLOR": "1"}
        # Without this, pi-mcp-adapter would also start the servers that files in the home folder name.
        env["PI_MCP_CONFIG_MODE"] = "exclusive"
        env["RECONCILE_PROBE"] = "1"  # For hooks.mjs: this is no session, so no hook runs.
        try:
            finished = processes.run(command, cwd=folder, env=env, stdin=questions, timeout=_PATIENCE)
        except ReconcileError as error:
            return ProbeResult(False, str(error), {}, [], [], timed_out=error.notices[0].code == "timeout")
    answers: dict[str, Json] = {question: {} for question in _QUESTIONS}
    for line in with_real_paths(finished.stdout, real_paths).split("\n"):
        with suppress(ValueError, KeyError, TypeError):
            record = json.loads(line)
            answers[record["command"]] = record["data"]
    return ProbeResult(
        finished.returncode == 0,
        with_real_paths(without_excerpts(finished.stderr), real_paths, is_json=False).strip(),
        answers["get_state"],
        answers["get_available_models"].get("models", []),
        answers["get_commands"].get("commands", []),
    )


def lend_compiled(original: str, copy: str, names: Iterable[str]) -> None:
    """Spare pi from compiling these files again in a copy of their folder. That is nearly all of a first start.

    Its loader, jiti, keeps each result in the temporary folder, named by a hash of the file's path. It uses one only
    if the source still has the hash at its end, so a result that is stale or of another format is passed over.
    """
    cache, (old, new) = f"{tempfile.gettempdir()}/jiti", (f"{os.path.realpath(each)}/" for each in (original, copy))
    if not re.fullmatch(r"[\w./:-]+", old + new, re.ASCII):  # Results hold the path, as text and in URLs.
        return

    def tag(path: str) -> str:
        return f".{hashlib.md5(os.fsencode(path), usedforsecurity=False).hexdigest()[:8]}."

    new_tags = {tag(old + name): tag(new + name) for name in names}
    with suppress(OSError):
        for entry in REAL.listing(cache):
            if new_tag := new_tags.get(old_tag := entry.name[-13:-3]):  # It ends in `.mjs` or `.cjs`.
                code = (REAL.read(entry.path) or b"").replace(old.encode(), new.encode())
                folders.replace_file(f"{cache}/{entry.name.replace(old_tag, new_tag)}", code)


@contextmanager
def _stand_in(agent_dir: str) -> Iterator[str]:
    """A private folder with copies of the agent directory's files and links to its folders, without MCP servers."""
    with tempfile.TemporaryDirectory(prefix="reconcile-") as scratch:
        copy = os.path.realpath(scratch)
        for entry in REAL.listing(agent_dir):
            name, path = entry.name, entry.path
            if name in _LEFT_OUT or name.endswith((".lock", ".jsonl")):
                continue
            if os.path.isdir(path):
                native.link_or_copy(path, os.path.join(copy, name))
            elif os.path.isfile(path):
                shutil.copyfile(path, os.path.join(copy, name))
        with suppress(ReconcileError):
            document = files.read_document(agent_dir, files.SETTINGS)
            with open(os.path.join(copy, files.SETTINGS), "w") as file:
                json.dump(_anchored(document.get(()), agent_dir), file)
        yield copy


@contextmanager
def _stand_ins(agent_dir: str, project: str) -> Iterator[tuple[str, str, dict[str, str]]]:
    """That of the agent directory, an empty working folder or that of a project, and the real path for each."""
    with _stand_in(agent_dir) as copy, tempfile.TemporaryDirectory(prefix="reconcile-") as scratch:
        folder = os.path.realpath(scratch)
        if not project:
            yield copy, folder, {copy: agent_dir}
            return
        for entry in REAL.listing(project):
            if entry.name != FOLDER:
                native.link_or_copy(entry.path, os.path.join(folder, entry.name))
        with _stand_in(config := os.path.join(project, FOLDER)) as config_copy:
            native.link_or_copy(config_copy, os.path.join(folder, FOLDER))
            yield copy, folder, {copy: agent_dir, folder: project, config_copy: config}


def with_real_paths(text: str, real_paths: dict[str, str], *, is_json: bool = True) -> str:
    for temporary, real in real_paths.items():
        for spelt in dict.fromkeys((temporary, folders.to_native(temporary))):
            old, new = (json.dumps(path, ensure_ascii=False)[1:-1] if is_json else path for path in (spelt, real))
            text = text.replace(old, new)
    return text


def without_excerpts(text: str) -> str:
    """Node's JSON errors quote the text around the fault, which may be part of a key."""
    return re.sub(
        r"(?s)(?:Unexpected token '.', )?(?:\.\.\.)?\".{0,45}?\"(?:\.\.\.)? is not valid JSON", "not JSON", text
    )


def _anchored(settings: Json, agent_dir: str) -> Json:
    """The settings with each path that climbs out of the agent directory made absolute."""

    def anchor(entry: Json) -> Json:
        text = files.package_source(entry)
        if text is None or not os.path.normpath(text).startswith(".."):
            return entry
        path = parse_source(text, agent_dir).name
        return entry | {"source": path} if isinstance(entry, dict) else path

    arrays = [key for key in ("packages", *files.RESOURCE_ARRAYS) if isinstance(settings.get(key), list)]
    return settings | {key: [anchor(entry) for entry in settings[key]] for key in arrays}


_SCRIPT = os.path.join(os.path.dirname(__file__), "diagnostics.mjs")


class Resources(NamedTuple):
    """Paths are those of the real agent directory."""

    loaded: dict[str, list[str]]  # the files of skills, prompts, themes, extensions and instructions
    diagnostics: list[tuple[str, str, str]]  # each a `warning`, `error` or `collision`, with its path and message


def can_ask(pi: Pi) -> bool:
    """A standalone binary has no library to import."""
    return pi.root is not None and os.path.isfile(f"{pi.root}/dist/bundle/index.js")


def ask_loader(pi: Pi, agent_dir: str, project: str = "") -> Resources:
    with _stand_ins(agent_dir, project) as (copy, folder, real_paths):
        command = [pi.node or "node", _SCRIPT, str(pi.root), copy]
        finished = processes.run(command, cwd=folder, env=pi.environment(copy) | {"PI_OFFLINE": "1"}, timeout=_PATIENCE)
    if finished.returncode != 0:
        said = without_excerpts(processes.last_words(finished))
        raise failure("pi-loader", f"pi's resource loader failed:\n{said}")
    last_line = finished.stdout.strip().rpartition("\n")[2]
    answer = json.loads(with_real_paths(last_line, real_paths))
    # Only the first paragraph of a message is kept, since a YAML error goes on to quote the file.
    diagnostics = [
        (kind, folders.from_native(path), without_excerpts(message).partition("\n\n")[0].strip().rstrip(":"))
        for kind, path, message in answer["diagnostics"]
    ]
    loaded = {kind: list(map(folders.from_native, paths)) for kind, paths in answer["loaded"].items()}
    return Resources(loaded, diagnostics)
