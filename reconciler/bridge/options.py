"""How pi is launched."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.bridge.dialogs import Approver, DialogHandler
from reconciler.bridge.errors import BridgeError
from reconciler.bridge.messages import Event
from reconciler.pi import facts, locate, project
from reconciler.pi.sessions_format import Json, parse_line
from reconciler.system import folders
from reconciler.system.errors import Notice, ReconcileError

StrPath = str | os.PathLike[str]
EXTENSION = os.path.join(os.path.dirname(__file__), "extension.mjs")


@dataclass(frozen=True, kw_only=True)
class Options:
    """What is left out is pi's to decide."""

    cwd: StrPath = "."
    agent_dir: StrPath | None = None
    model: str | None = None  # `provider/id`, or any pattern that pi's --model takes
    thinking: str | None = None

    session: StrPath | None = None  # a session file to resume, in the folder that it names
    fork: StrPath | None = None  # a session file to copy
    session_id: str | None = None
    session_dir: StrPath | None = None
    save: bool = True

    tools: Sequence[str] | None = None  # only these; empty for none
    exclude_tools: Sequence[str] = ()
    extensions: Sequence[StrPath] = ()
    user_extensions: bool = True
    skills: bool = True
    templates: bool = True
    context_files: bool = True  # AGENTS.md
    trust: bool | None = None  # load the project's own resources; None follows the saved decision
    append_system_prompt: str = ""
    mcp_servers: Mapping[str, Json] = field(default_factory=dict, repr=False)  # entries as in mcp.json

    approve: Approver | None = None  # True allows a tool call; a string refuses it with that reason
    on_dialog: DialogHandler | None = None  # without it, dialogs are cancelled
    on_event: Callable[[Event], object] | None = None  # for events that belong to no turn

    idle_timeout: float | None = 360  # longer than pi's own limit on one request
    start_timeout: float | None = 120
    late_run_wait: float = 1  # how long a command that began no run is given to begin one
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    extra_args: Sequence[str] = ()

    def __post_init__(self) -> None:
        # A string is a sequence too, so without this "bash" would mean the tools b, a, s and h.
        for name in ("tools", "exclude_tools", "extensions"):
            value = getattr(self, name)
            if isinstance(value, str | os.PathLike):
                object.__setattr__(self, name, [value] if value else [])
        if self.extra_args and isinstance(self.extra_args, str):
            raise BridgeError("extra_args must be a list of arguments, not one string")
        for name in ("approve", "on_dialog", "on_event"):
            callback = getattr(self, name)
            if callback is not None and not callable(callback):
                raise BridgeError(f"{name} must be a function or None, not {callback!r}")


class Launch(NamedTuple):
    command: list[str]
    cwd: str
    env: dict[str, str]
    warnings: list[Notice]


def plan_launch(options: Options) -> Launch:
    agent_dir = folders.agent_dir(os.fspath(options.agent_dir or ""))
    try:
        pi = locate.require_pi(agent_dir)
    except ReconcileError as error:
        raise BridgeError(str(error), hint=error.notices[0].hint) from error
    if pi.version and not facts.is_supported(pi.version):
        raise BridgeError(f"pi {pi.version} is too old", hint=f"install {facts.OLDEST} or later")
    if options.fork:
        session_folder(options.fork)
    cwd = session_folder(options.session) if options.session else folders.absolute(os.fspath(options.cwd))
    if not os.path.isdir(cwd):
        raise BridgeError(f"pi cannot work in {cwd}: there is no such folder")

    warnings = []
    if untrusted := project.untrusted_notice(cwd, agent_dir, options.trust):
        warnings.append(untrusted)
    if options.mcp_servers and not facts.has(version := locate.version_of(pi) or facts.NEWEST_KNOWN, "mcp"):
        message = f"pi {version} has no MCP support, so these servers are not used: {', '.join(options.mcp_servers)}"
        warnings.append(Notice("no-mcp", message, hint=f"install pi {facts.SINCE['mcp']} or later"))

    command = [*pi.command, "--mode", "rpc"]
    if not options.user_extensions and facts.has(locate.version_of(pi) or facts.NEWEST_KNOWN, "builtin-extensions"):
        command += ["--extension", "builtin:llama.cpp"]  # --no-extensions would take this provider away too
    env = {**pi.environment(agent_dir), **options.env}
    config = {
        "approval": options.approve is not None,
        "systemPrompt": options.append_system_prompt,
        "mcpServers": dict(options.mcp_servers),
    }
    if any(config.values()):
        command += ["--extension", EXTENSION]
        env["RECONCILE_BRIDGE_CONFIG"] = json.dumps({**config, "path": EXTENSION})
    return Launch(command + _arguments(options), cwd, env, warnings)


def session_folder(path: StrPath) -> str:
    """The folder that a session file belongs to. pi itself takes a missing file for a new, empty session."""
    try:
        with open(folders.absolute(os.fspath(path)), "rb") as file:
            header = next(filter(None, map(parse_line, file)), {})
    except OSError as error:
        raise BridgeError(f"cannot open the session {path}: {error.strerror}") from error
    if header.get("type") != "session":
        raise BridgeError(f"{path} is not a pi session")
    return str(header.get("cwd") or os.getcwd())


def _arguments(options: Options) -> list[str]:
    paths = [("--session", options.session), ("--fork", options.fork), ("--session-dir", options.session_dir)]
    paths += [("--extension", path) for path in options.extensions]
    values = [
        ("--model", options.model),
        ("--thinking", options.thinking),
        ("--session-id", options.session_id),
        ("--tools", ",".join(options.tools or ())),
        ("--exclude-tools", ",".join(options.exclude_tools)),
        *((flag, folders.absolute(os.fspath(path))) for flag, path in paths if path),
    ]
    switches = {
        "--no-session": not options.save,
        "--no-tools": options.tools is not None and not options.tools,
        "--no-extensions": not options.user_extensions,
        "--no-skills": not options.skills,
        "--no-prompt-templates": not options.templates,
        "--no-context-files": not options.context_files,
        "--approve": options.trust is True,
        "--no-approve": options.trust is False,
    }
    arguments = [word for flag, value in values if value for word in (flag, value)]
    return [*arguments, *(flag for flag, is_on in switches.items() if is_on), *options.extra_args]
