"""How an editor's user logs in. pi does the work, in a terminal of its own."""

import os
import sys
from typing import Any

from acp import RequestError, schema

METHOD_ID = "pi-login"
_NAME = "Log in with pi"
_BY_HAND = "run `reconcile acp --login` in a terminal"
# By the protocol, an editor appends these to the agent's usual arguments. By the ACP registry's guide, it uses them
# instead of those. The command accepts a second `acp`, so that both work.
_ARGUMENTS = ["acp", "--login"]


def auth_methods(capabilities: schema.ClientCapabilities, agent_dir: str) -> list[Any]:
    """The protocol allows a terminal method only for a client that says it can open a terminal."""
    wants_command = (capabilities.field_meta or {}).get("terminal-auth")  # the older way to say so
    if not wants_command and not (capabilities.auth and capabilities.auth.terminal):
        return [schema.AuthMethodAgent(id=METHOD_ID, name=_NAME, description=f"First {_BY_HAND}.")]
    method = schema.TerminalAuthMethod(
        id=METHOD_ID, name=_NAME, description="Opens pi in a terminal, where you type /login.", args=_ARGUMENTS
    )
    if wants_command:
        env = {"RECONCILE_PI": os.environ.get("RECONCILE_PI", "")}
        arguments = ["-P", "-m", "reconciler", *_ARGUMENTS, "--agent-dir", agent_dir]
        method.field_meta = {
            "terminal-auth": {"label": _NAME, "command": sys.executable, "args": arguments, "env": env}
        }
    return [method]


def login_required(cause: str = "pi is not logged in to any provider") -> RequestError:
    message = f"{cause.removesuffix('.')}: log in from the editor, or {_BY_HAND}"
    return RequestError(RequestError.auth_required().code, message, {"code": "login-required"})
